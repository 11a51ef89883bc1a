"""`diff` never passes code that it did not run."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import perfkit as pk
from perfkit._diff.scratch import scratch_folder
from tests.diff.repository import BENCH, FINDER, bare_python, command, library

pytestmark = pytest.mark.slow


def outcomes(found):
    failed = {row.label: row.outcome for row in found.failures}
    return failed | {row.label: round(row.ratio, 2) for row in found.overall}


CHILDREN = """
import concurrent.futures, functools, multiprocessing, os, subprocess, sys

def pool(method, function=lib.answer):
    with multiprocessing.get_context(method).Pool(1) as made:
        return made.apply(function)

def output(*words, **options):
    return subprocess.check_output(words, **options)

def of_the_benchmark(): return lib.answer()

@functools.cache
def executor():
    return concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

differing = {
    **{m: functools.partial(pool, m) for m in ("spawn", "forkserver", "fork")},
    "its own function": lambda: pool("spawn", of_the_benchmark),
    "-m": lambda: output(sys.executable, "-m", "lib"),
    "shell": lambda: output(f'"{sys.executable}" tool.py', shell=True),
}
kernels = {name: lambda f=f: clock.spend(1e8) or f() for name, f in differing.items()}
slower = {"executor": lambda: clock.spend(executor().submit(lib.cost).result())}
one = of("", kernels=kernels | slower, n_range=None, fresh=False)
"""


def test_child_processes_run_their_own_sides_code(repo, tmp_path, monkeypatch):
    code = "def answer(): return {0}\ndef cost(): return 5e7 * {0}\n"
    main = "import lib, sitecustomize; print(lib.answer(), sitecustomize.MARK)"
    files = {"python/lib/__main__.py": main, "tool.py": main, "bench.py": BENCH + CHILDREN}
    repo.commit({"python/lib/__init__.py": code.format(1), **files})
    repo.write({"python/lib/__init__.py": code.format(2)})
    finder = FINDER.format(file=f"{repo.folder}/python/lib/__init__.py")
    installed = {"lib.pth": "import finder", "finder.py": finder, "sitecustomize.py": "MARK = 1"}
    python = bare_python(tmp_path / "env", installed)
    monkeypatch.chdir(repo.folder)
    state, found = repo.state(), pk.diff(repo.target(), "main", (python, python), budget=0.1)
    ways = ["spawn", "forkserver", "fork", "its own function", "-m", "shell"]
    assert outcomes(found) == dict.fromkeys(ways, "differs") | {"executor": 2}
    assert repo.state() == state


FILES = """
import os, subprocess
from pathlib import Path

def number(path): return float(Path(path).read_text())
costs = {
    "current folder": lambda: number("cost.txt"),
    "beside": lambda: number(Path(__file__).resolve().with_name("cost.txt")),
    "variable": lambda: number(os.environ["COST"]),
    "program": lambda: float(subprocess.check_output(["sh", "tool.sh"])),
    "new setting": lib.setting,
    "new data": lambda: number("new/data.txt"),
    "ignored data": lambda: sum(map(number, Path().rglob("data.csv"))),
    "the library's data": lib.data,
    "output": lambda: sum(Path(to).write_text("x") for to in ("large/log", "empty/log")) / 2,
}
one = of("", kernels={k: lambda f=f: clock.spend(1e8 * f()) for k, f in costs.items()})
one["n_range"] = None
"""


def test_each_side_has_its_own_files_and_both_have_the_benchmarks_data(repo, monkeypatch):
    setting = "import os\ndef setting(): return 1 + os.path.exists('slow.cfg')"
    setting += "\ndef data(): return float(open(__file__[:-6] + 'large/cache/data.csv').read())"
    files = {"cost.txt": "1", "tool.sh": "cat cost.txt", ".gitignore": "large"}
    repo.commit({"lib.py": setting, "large/cache/data.csv": "1", "large/log": "mine", **files})
    (repo.folder / "empty").mkdir()
    repo.write({"cost.txt": "2", "slow.cfg": "", "new/data.txt": "1", "bench.py": BENCH + FILES})
    monkeypatch.chdir(repo.folder)
    monkeypatch.setenv("COST", str(repo.folder / "cost.txt"))
    state, found = repo.state(), pk.diff("bench.py:one", budget=0.1)
    own = dict.fromkeys(["current folder", "beside", "variable", "program", "new setting"], 2)
    alike = dict.fromkeys(["new data", "ignored data", "the library's data", "output"], 1)
    assert (outcomes(found), repo.state()) == (own | alike, state)


def test_a_change_that_nothing_shared_could_come_from_passes(repo, monkeypatch):
    code = "import lib._built, subprocess\nopen('roads.csv').close()\n"
    code += "subprocess.run(['echo', '-I/include/python3.11', '-I/include'], capture_output=True)"
    files = {"lib/_built.py": "", "roads.csv": "", ".gitignore": "_built.py\nroads.csv"}
    repo.commit({"lib/__init__.py": library(more=code), **files})
    repo.write(dict.fromkeys(["LICENSE", ".gitlab-ci.yml", "lib/cli.py", "roads.py"], "changed"))
    monkeypatch.chdir(repo.folder)
    assert outcomes(pk.diff(repo.target(), budget=0.1)) == {"f": 1}
    repo.write({"lib/__init__.py": library(more=code + "\nWRITES = '_built.py'")})
    with pytest.raises(ValueError, match=r"_built\.py, which may be made from lib/__init__\.py"):
        pk.diff(repo.target(), budget=0.1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("open(TREE + '/table.in').close()", "table.in in the working tree"),
        ("run('cat *.in', shell=True, cwd=TREE).stdout", "in the working tree, though table.in"),
        ("run([sys.executable, '-I', '-c', '']).stdout", "cannot lead that Python"),
        ("run([sys.executable, '-c', ''], env={}).stdout", "cannot lead that Python"),
        ("run(['sh', 'job.sh']).stdout", "cannot lead that Python"),
        ("__import__('lib._table') and 0", "_table.py, which may be made from table.in"),
        ("run('build/tool').stdout", "build/tool, which may be made from table.in"),
    ],
)
def test_a_change_behind_what_both_sides_share_is_refused(repo, monkeypatch, call, message):
    bench = f"import sys\nfrom subprocess import run\nTREE = {str(repo.folder)!r}\n"
    bench += f"one = of('', kernels=[lambda n: lib.f(n) or {call}], n_range=[100])"
    files = {"lib/__init__.py": library(), "lib/_table.py": "", "build/tool": "#!/bin/sh"}
    files["job.sh"] = f"PYTHONPATH=. '{sys.executable}' -c ''"
    repo.commit({**files, "table.in": "", ".gitignore": "_table.py\nbuild"})
    repo.write({"table.in": "changed", "bench.py": BENCH + bench})
    (repo.folder / "build/tool").chmod(0o755)
    monkeypatch.chdir(repo.folder)
    done = command(repo.target())
    assert (done.exit_code, message in done.stderr) == (2, True)


def test_an_extension_that_no_checkout_built_is_refused_if_its_source_changed(
    repo, tmp_path, monkeypatch
):
    from numpy.linalg import lapack_lite  # any small extension will do

    (outside := tmp_path / "outside").mkdir()
    shutil.copy(lapack_lite.__file__, outside)
    monkeypatch.setenv("PYTHONPATH", str(outside))
    optional = "try: import lapack_lite\nexcept ImportError: pass"
    repo.commit({"lib.py": library(more=optional), "src/module.c": "PyInit_lapack_lite(void)"})
    repo.write({"lib.py": library(2, optional), "README.md": "", "other.py": ""})
    assert outcomes(pk.diff(repo.target(), budget=0.1)) == {"f": 2}
    repo.write({"src/inner.h": ""})
    with pytest.raises(ValueError, match=r"inner\.h changed, but lapack_lite is from .*outside"):
        pk.diff(repo.target())
    monkeypatch.delenv("PYTHONPATH")
    with pytest.raises(ValueError, match="lapack_lite is nowhere to be found; give a --build"):
        pk.diff(repo.target())


MAKE = """
import os, shutil
for name in ("left", "tracked"):
    source, made = f"{name}.in", f"{name}.py"
    if not os.path.exists(made) or os.path.getmtime(made) < os.path.getmtime(source):
        shutil.copy(source, made)
"""


def test_a_build_does_not_keep_stale_generated_files(repo):
    old, new = (library(more=f"    return {answer}") for answer in (1, 2))
    lib = "from left import f as left\nfrom tracked import f as tracked"
    files = {"make.py": MAKE, "lib.py": lib, "bench.py": BENCH + "one = of('left tracked')"}
    repo.commit({"left.in": old, "tracked.in": old, "tracked.py": old, **files})
    repo.write({"left.in": new, "tracked.in": new, "left.py": old, "tracked.py": old})
    found = pk.diff(repo.target(), build="python make.py", budget=0.1)
    assert outcomes(found) == {"left": "differs", "tracked": "differs"}


def test_the_manuals_recipe_passes_after_main_has_moved(repo, tmp_path, monkeypatch):
    repo.commit({"lib.py": library(2), "bench.py": BENCH + "totals = one"})
    repo.git("switch", "--create", "request")
    repo.commit({"README.md": ""})
    repo.git("switch", "--create", "merged", "main")
    repo.git("merge", "--no-ff", "--no-edit", "request")
    repo.git("switch", "main")
    repo.commit({"lib.py": library(1)})
    manual = (Path(__file__).parents[2] / "docs/diff.md").read_text()
    depth = int(re.search(r"fetch-depth: (\d+)", manual)[1]) or 99
    clone = ["--no-single-branch", f"--depth={depth}", "--branch=merged", repo.folder.as_uri()]
    repo.git("clone", *clone, tmp_path / "job")
    monkeypatch.chdir(tmp_path / "job")
    options = shlex.split(re.search(r"run: perfkit diff benchmarks/ (.*)", manual)[1])
    done = command("bench.py:totals", *options, "--budget", 0.1)
    assert (done.exit_code, Path("comment.md").read_text()[:8]) == (0, "**Passed")


def pointer(content):
    digest = hashlib.sha256(content.encode()).hexdigest()
    return digest, f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize 1\n"


def test_lfs_files_are_alike_on_both_sides_and_nothing_is_written(repo, monkeypatch):
    """One is absent, one is only in the store, and one is only in the working tree."""
    code = """
def f(n):
    texts = [open(f"{name}.bin").read() for name in ("absent", "stored", "filled")]
    assert texts[1:] == ["2", "3"]
    return spend(1e8) or texts
"""
    files = {f"{k}.bin": pointer(v)[1] for k, v in {"absent": "1", "stored": "2"}.items()}
    files |= {"filled.bin": pointer("3")[1], ".gitattributes": "*.bin filter=lfs"}
    repo.git("config", "filter.lfs.process", "")  # in case Git LFS is installed
    repo.git("config", "filter.lfs.required", "false")
    repo.commit({"lib.py": library(more=code), **files})
    digest = pointer("2")[0]
    repo.write({f".git/lfs/objects/{digest[:2]}/{digest[2:4]}/{digest}": "2", "filled.bin": "3"})
    repo.git("config", "--unset", "filter.lfs.process")
    for way in ("smudge", "clean"):
        repo.git("config", f"filter.lfs.{way}", "touch .git/lfs/written; echo downloaded")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.chdir(repo.folder)
    state, found = repo.state(), pk.diff(repo.target(), budget=0.1)
    assert (outcomes(found), repo.state()) == ({"f": 1}, state)
    repo.write({"absent.bin": "4"})
    with pytest.raises(ValueError, match=r"absent\.bin changed, and is only a Git LFS pointer"):
        pk.diff(repo.target())


def test_a_shallow_submodule_is_named(repo, tmp_path):
    part = type(repo)(tmp_path / "part")
    old, _ = part.commit({}), part.commit({"new.txt": ""})
    add = ["-c", "protocol.file.allow=always", "submodule", "add", "--depth=1"]
    repo.git(*add, part.folder.as_uri(), "part")
    repo.git("update-index", "--cacheinfo", f"160000,{old},part")
    repo.git("commit", "--message=old")
    with pytest.raises(ValueError, match=f"submodule part lacks the commit.* fetch origin {old}"):
        pk.diff(repo.target())


def test_a_killed_diff_ends_its_build_and_a_later_one_clears_its_copies(repo, tmp_path):
    mark, scratch = tmp_path / "pid", Path(os.environ["TMPDIR"])
    repo.commit({})
    build = f"sleep 60 & echo $! > '{mark}'; wait"
    words = [sys.executable, "-m", "perfkit", "diff", repo.target(), "--build", build]
    with subprocess.Popen(words) as process:
        while process.poll() is None and not (mark.exists() and mark.read_text()):
            time.sleep(0.05)
        building = psutil.Process(int(mark.read_text()))
        with scratch_folder():
            count = len(list(scratch.glob("*/lock")))
        process.kill()
    deadline = time.monotonic() + 10
    while is_alive(building) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert (is_alive(building), count, len(list(scratch.iterdir()))) == (False, 2, 1)
    assert command(repo.target(), "--git", "nowhere").exit_code == 2
    assert list(scratch.iterdir()) == []


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
