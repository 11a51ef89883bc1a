"""Suites for asv and pytest, in each command that takes one."""

import json
import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

import perfkit as pk
from perfkit._cli import app
from perfkit._diff.history.bisection import Bisection
from perfkit._measure.suites.finding import is_selected, suite_at
from tests.diff.repository import library

TIMER = "import clock\ndef timer(): return 1e-9 * clock.now\n"
ASV = f"""{TIMER}
import lib, os
from asv_runner.benchmarks.mark import skip_for_params

class Sized:
    params, param_names = ([1, 10], ["a", "<b>"]), ["n", "kind"]
    def setup_cache(self):
        open("made", "x").close()
        return 3
    def setup(self, cache, n, kind):
        assert os.path.exists("made") and not hasattr(self, "once")
        if kind != "a" and n == 1:
            raise NotImplementedError
        self.once = [n * cache]
    def teardown(self, *_):
        del self.once
    def time_f(self, cache, n, kind):
        lib.f(self.once.pop())
    def mem_f(self, *_): pass

def time_same(): clock.spend(1e6)
def time_new(): lib.added()
def time_hangs(): lib.waits()
time_hangs.timeout = 2
"""
PYTEST = f"""{TIMER}
import itertools, lib, pytest
pytestmark = pytest.mark.benchmark(timer=timer)

@pytest.mark.parametrize("n", [1, 4, 16])
def test_f(benchmark, n, table):
    assert benchmark(lambda: lib.f(n) or table.execute("select 1").fetchone()) == (1,)

def test_answer(codspeed_benchmark):
    assert codspeed_benchmark(lambda k: clock.spend(1e6) or lib.ANSWER + k, k=1) == 2

def test_pedantic(benchmark):
    take = lambda items: clock.spend(items.pop())
    benchmark.pedantic(take, setup=lambda: (([1e6],), {{}}), rounds=5)

def test_single(benchmark):
    items = [1e6]
    assert benchmark.pedantic(lambda: clock.spend(items.pop()) or 7, rounds=1) == 7

def test_marked(table): clock.spend(1e6)

def test_counted(benchmark):
    items = [1e6] * 3
    benchmark.pedantic(lambda: clock.spend(items.pop()), rounds=3)

def test_repeats(benchmark):
    items = itertools.islice(itertools.repeat(1e6), None if lib.ANSWER == 1 else 2)
    benchmark(lambda: clock.spend(next(items)))

@pytest.mark.parametrize("path", [__file__])
def test_path(benchmark, path): benchmark(clock.spend, 1e6)

@pytest.mark.skip
def test_skipped(benchmark): pass
"""
CONFTEST = """
import sqlite3, pytest
@pytest.fixture(scope="module")
def table():
    yield sqlite3.connect(":memory:")  # which only its own thread may use
"""


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)))


@pytest.mark.slow
def test_an_asv_suite_judges_code_that_is_older_than_itself(repo):
    repo.commit({"lib.py": library(more="def waits(): pass"), "helper.py": ""})
    more = "import time\ndef added(): pass\ndef waits(): time.sleep(600)"
    repo.write({"lib.py": library(2, more), "asv.conf.json": '{"benchmark_dir": "asv", // !\n}'})
    repo.write({"asv/__init__.py": "", "asv/sub/__init__.py": "", "asv/sub/a.py": ASV})
    repo.write({"asv/later.py": "from lib import added\ndef time_it(): added()"})
    before = repo.state()
    found = pk.diff(str(repo.folder / "asv.conf.json"), budget=1)
    assert {row.label: round(row.ratio, 3) for row in found.changes} == {
        "sub.a.Sized.time_f(1, 'a')": 2,
        "sub.a.Sized.time_f(10, 'a')": 2,
        "sub.a.Sized.time_f(10, '<b>')": 2,
        "sub.a.time_same": 1,
    }
    assert found.changes[0].before_s == pytest.approx(3e-4)
    assert [row.label for row in found.failures] == ["sub.a.time_hangs"]
    assert sorted(name for each in found.warnings for name in each.kernels) == [
        "asv.later",
        "sub.a.Sized.mem_f",
        "sub.a.Sized.time_f(1, '<b>')",
        "sub.a.time_new",
    ]
    lead, folded = found.to_markdown().split("<details>")
    assert (r"time\_f" in lead, r"time\_same" in lead, r"time\_same" in folded) == (
        True,
        False,
        True,
    )
    assert ("<b>" in lead + folded, repo.state()) == (False, before)


@pytest.mark.slow
def test_the_manuals_recipe_gates_a_pytest_suite_and_names_the_line(repo, monkeypatch):
    files = {"benchmarks/test_a.py": PYTEST, "conftest.py": CONFTEST}
    files["benchmarks/test_b.py"] = (
        "from lib import ANSWER, OLD\ndef test_it(benchmark): benchmark(int)"
    )
    files["benchmarks/sub/conftest.py"] = "from lib import OLD"
    files["benchmarks/sub/test_c.py"] = "def test_it(benchmark): benchmark(int)"
    files["pytest.ini"] = "[pytest]\naddopts = -x -n 2 --benchmark-sort min\ntimeout = 0.001"
    repo.commit({**files, "lib.py": library(more="ANSWER = OLD = 1")})
    repo.git("checkout", "-b", "change")
    repo.commit(
        {
            "lib.py": library(
                more="    spend(1e5 * n * len(bytes(10**6 * n) * 2) / 10**6)\nANSWER = 2"
            )
        }
    )
    repo.git("checkout", "main")
    repo.git("merge", "--no-ff", "change", "--message=merge")
    monkeypatch.chdir(repo.folder)
    page = (Path(__file__).parents[2] / "docs/diff.md").read_text()
    (recipe,) = re.findall(r"run: perfkit (diff .*)", page)
    done = command(*shlex.split(recipe), "--budget=1", "--json")
    assert done.exit_code == 1, done.stderr
    found = json.loads(done.stdout)
    ratios = {row["label"].partition("::test_")[2]: row["ratio"] for row in found["changes"]}
    equal = dict.fromkeys(
        ["pedantic", "single", "marked", "counted", "path[benchmarks/test_a.py]"], 1
    )
    assert ratios == pytest.approx({"f[1]": 3, "f[4]": 9, "f[16]": 33, **equal})
    assert sorted(row["label"].partition("::")[2] for row in found["failures"]) == [
        "test_answer",
        "test_it",
        "test_it",
        "test_repeats",
    ]
    assert [(each["file"], each["number"]) for each in found["lines"]] == [("lib.py", 4)]
    assert found["lines"][0]["growth_after"]
    assert Path("comment.md").read_text().startswith("**Failed: no longer runs")


@pytest.mark.slow
def test_a_suite_is_swept_and_profiled_over_its_numeric_parameter(repo, monkeypatch):
    monkeypatch.chdir(repo.folder)
    repo.write({"lib.py": library(), "test_a.py": PYTEST, "conftest.py": CONFTEST})
    suite = "def time_a(n):\n    [0] * n\ndef time_b(n):\n    bytes(n)\nparams = [10, 100, 1000]\n"
    raw = (
        "def timeraw_c(n):\n    return 'time.sleep(1e-3)', 'import time'\ntimeraw_c.params = [1, 2]"
    )
    repo.write({"benchmarks/__init__.py": "", "benchmarks/m.py": suite + raw})
    done = command("sweep", "benchmarks", "--budget=3", "--json")
    both, fresh = json.loads(done.stdout)
    assert [each["label"] for each in both["kernels"]] == ["time_a", "time_b"]
    assert min(fresh["kernels"][0]["samples"][0]["seconds"]) > 1e-3
    done = command("profile", "test_a.py", "--budget=3", "-o", "p.json")
    found = pk.load("p.json")
    assert found.seconds == pytest.approx([1e-4, 4e-4, 16e-4])
    assert ("no numeric parameter" in done.stderr, found.result.xlabel) == (True, "n")


@pytest.mark.slow
def test_bisect_looks_inside_a_merge_skips_a_broken_commit_and_goes_on(repo, monkeypatch, tmp_path):
    suite = f"{TIMER}import lib, part\ndef time_f():\n    lib.f(part.N)\n"
    first = repo.commit({"lib.py": library(), "part.py": "N = 10"})
    repo.git("checkout", "-b", "side")
    inside = repo.commit({"part.py": "N = 5"})
    repo.git("checkout", "main")
    broken = repo.commit({"lib.py": "import <b>"})
    slower = repo.commit({"lib.py": library(2)})
    repo.git("merge", "side", "--message=merge")
    repo.write({"benchmarks/m.py": suite})
    before, probed, probe = repo.state(), [], Bisection._probe

    def interrupted(self, move):
        probed.append(move.commit)
        if len(probed) == 2:
            raise KeyboardInterrupt
        probe(self, move)

    monkeypatch.setattr(Bisection, "_probe", interrupted)
    assert command("bisect", repo.folder / "benchmarks", f"{first}..").exit_code == 130
    found = pk.bisect(str(repo.folder / "benchmarks"), first)
    assert {s.commit: (s.parent, s.skipped, round(s.changes[0].ratio, 3)) for s in found.steps} == {
        inside: (first, (), 0.5),
        slower: (first, (broken,), 2),
    }
    assert (list(found.skipped), found.interrupted, repo.state()) == ([broken], False, before)
    assert "SyntaxError" in repr(found)
    assert len(found.plot().lines) > 2
    for suffix in ("md", "json", "svg"):
        found.save(file := tmp_path / f"history.{suffix}")
        assert slower[:7] in file.read_text()


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        ("SORT", True),
        ("time_sort(10, 'a')", True),
        ("not (x or 20) and 10", True),
        ("a and z", False),
    ],
)
def test_k_selects_by_parts_of_the_label(select, expected):
    assert is_selected(select, "m.time_sort(10, 'a')") is expected


@pytest.mark.parametrize("select", ["a and", "a b or c", "a or f(1)", "a or ()", "or"])
def test_k_refuses_what_is_no_expression(select):
    with pytest.raises(ValueError, match="-k takes"):
        is_selected(select, "")


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "not a configuration of asv"), ("[]", "not a configuration"), ("{}", "is no folder")],
)
def test_a_bad_configuration_is_named(text, message, tmp_path):
    (tmp_path / "asv.conf.json").write_text(text)
    with pytest.raises((ValueError, OSError), match=message):
        suite_at(str(tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test_f.py", "import pytest\n@pytest.mark.benchmark(timer=timer)\ndef test_f(): lib.f(9)"),
        ("benchmarks.py", "def time_f(): lib.f(9)"),
    ],
)
def test_a_package_that_holds_its_benchmarks_stays_each_sides_own(name, text, repo):
    files = {"__init__.py": "", "lib.py": library(), name: "def (", "conftest.py": "1 / 0"}
    repo.commit({f"perf/{path}": own for path, own in files.items()})
    repo.git("rm", "perf/conftest.py")
    repo.write({"perf/lib.py": library(3), f"perf/{name}": f"{TIMER}from . import lib\n{text}"})
    (row,) = pk.diff(str(repo.folder / "perf" / name), budget=1).changes
    assert row.ratio == pytest.approx(3)
