import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import perfkit
from perfkit._runtime.jit import jit

VARIANTS = """
    import sys
    from perfkit._runtime.jit import jit

    def make(k):
        @jit
        def helper(x):
            return x + k

        @jit("int")
        def entry(x):
            return 2 * helper(x)

        return entry

    entries = [make(k) for k in {}]
    print([e.call(1) for e in entries], sum("_dispatcher" not in vars(e) for e in entries))
"""


def test_variants_of_a_factory_hit_the_cache_and_keep_their_own_bodies(python, tmp_path):
    def run(constants):
        return python(VARIANTS.format(constants), PERFKIT_HOME=str(tmp_path))

    with ThreadPoolExecutor() as processes:
        outputs = list(processes.map(run, [[1], [2], [1], [2]]))
    assert [output[:3] for output in outputs] == ["[4]", "[6]", "[4]", "[6]"]
    assert run([2, 1]) == "[6, 4] 2"

    for entry in tmp_path.glob("cache/*/*"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert run([1, 2]) == "[4, 6] 0"
    other_options = python(VARIANTS.format([1]), PERFKIT_HOME=str(tmp_path), NUMBA_OPT="1")
    assert other_options == "[4] 0"


def test_cached_code_needs_no_compiler(python):
    program = """
        import sys, numpy as np, perfkit as pk
        x = np.ones((40, 40))
        print(pk.matmul(pk.add(x, 1), x)[0, 0], pk.evaluate("sum(x**x)"), "numba" in sys.modules)
    """
    assert [python(program) for _ in range(2)][1] == "80.0 1600.0 False"


def test_with_nowhere_to_write_it_still_compiles(python, tmp_path):
    (tmp_path / "file").touch()
    assert python(VARIANTS.format([1]), PERFKIT_HOME=str(tmp_path / "file" / "home")) == "[4] 0"


def test_an_edited_helper_in_another_file_is_compiled_again(tmp_path):
    shutil.copytree(Path(perfkit.__file__).parent, tmp_path / "perfkit")
    kernels = tmp_path / "perfkit" / "_kernels"
    header = "from perfkit._runtime.jit import jit\n"
    (kernels / "outer.py").write_text(
        f"{header}from perfkit._kernels.inner import f\ng = jit('int')(lambda x: f(x))"
    )
    for body, expected in [("x + 1", "2"), ("x + 100", "101")]:
        (kernels / "inner.py").write_text(f"{header}f = jit(lambda x: {body})")
        command = [sys.executable, "-c", "from perfkit._kernels.outer import g; print(g.call(1))"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == expected


def test_a_lambda_is_stored_under_a_name_that_every_system_allows(monkeypatch, tmp_path):
    monkeypatch.setenv("PERFKIT_HOME", str(tmp_path))
    assert jit("int")(lambda n: n + 3).call(1) == 4
    (stored,) = tmp_path.glob("cache/*/*")
    assert re.fullmatch(r"lambda_[0-9a-f]+", stored.name)


def test_a_captured_value_that_the_key_cannot_describe_is_refused():
    mutable = [1]
    with pytest.raises(TypeError, match="captures a list"):
        jit("int")(lambda x: x + mutable[0])
