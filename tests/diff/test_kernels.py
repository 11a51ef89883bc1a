"""What `diff` does with kernels that fail, differ or depend on their inputs."""

import pytest
from typer.testing import CliRunner

import perfkit as pk
from perfkit._cli import app
from tests.diff.repository import BENCH, library

pytestmark = pytest.mark.slow

SAME = "raises = crashes = hangs = crawls = differs = f\n"
BROKEN = """
import os, time
def raises(n): return f(n) if n < 100 else 1 / 0
def crashes(n): return f(n) if n < 100 else os._exit(3)
def hangs(n): time.sleep(600)
def crawls(n): spend(1e10)
def differs(n): return f(n) or "other"
added = f
"""


def test_the_gate_fails_closed(repo):
    repo.commit({"lib.py": library(more=SAME + "removed = f")})
    names = "f raises crashes hangs crawls differs added"
    bench = f"one = of({names!r} + ' removed' * hasattr(lib, 'removed'), timeout=3)"
    repo.write({"lib.py": library(more=BROKEN), "bench.py": BENCH + bench})
    found = pk.diff(repo.target(), budget=0.1)
    assert sorted((row.label, row.size, row.outcome) for row in found.regressions()) == [
        ("crashes", 100, "failed"),
        ("crawls", 10, "failed"),
        ("crawls", 100, "failed"),
        ("differs", 10, "differs"),
        ("differs", 100, "differs"),
        ("hangs", 10, "failed"),
        ("hangs", 100, "failed"),
        ("raises", 100, "failed"),
    ]
    for words in ("ZeroDivisionError", "exit status 3", "hung", "cut off for slowness", "another"):
        assert words in found.verdict
    assert [w.kernels for w in found.warnings if w.kind == "left out"] == [("removed",), ("added",)]
    assert "were not compared" in found.verdict
    assert [row.label for row in found.overall] == ["f", "raises", "crashes"]


def test_a_failure_needs_no_option_to_fail_the_command(repo):
    repo.commit({"lib.py": library()})
    repo.write({"lib.py": "def f(n): raise ValueError('<b>|\\x1b')"})
    done = CliRunner().invoke(app, ["diff", repo.target(), "--markdown"])
    assert (done.exit_code, done.stdout.startswith("**Failed: no longer runs")) == (1, True)
    assert ("<b>" in done.stdout, "\x1b" in done.stdout) == (False, False)


INPUTS = """
import os, random

class Box:
    def __init__(self, values): self.values = values

def seeded(n):
    return lib.Index([random.random(), np.random.rand(), np.random.default_rng().random()])

kernels = {
    "seeded": lambda index: Box(index.total()),
    "unseeded": lambda data: clock.spend(1e6) or data.sum(),
    "in place": lambda x: clock.spend(1e6) or lib.scale(x),
    "fickle": lambda _: clock.spend(1e6) or os.urandom(8),
    "unsendable": lambda _: clock.spend(1e6) or (lambda: 0),
    "per process": lambda _: clock.spend(1e6) or str(os.getpid()),
    "fickle, then none": lambda _: clock.spend(1e6) or lib.KEPT.get("old") and os.urandom(8),
    "new form": lambda made: clock.spend(1e6) or lib.use(made),
    "new field": lambda _: clock.spend(1e6) or lib.marked(Box(1)),
}
setups = [seeded, lambda n: np.frombuffer(os.urandom(n), "u1"), np.ones]
setups += [None, None, None, None, lib.make, None]
one = of("", kernels=kernels, setup=setups, n_range=[50])
"""
INDEX = """
class Index:
    def __init__(self, values): self.{kept} = values
    def total(self): return spend(1e6) or sum(self.{kept})
def scale(x): x *= {factor}
KEPT = dict({kept}=1)
def make(n): return KEPT
def use(made): return made["{kept}"]
def marked(box): return box if "old" in KEPT else setattr(box, "error", "failed") or box
"""


def test_both_sides_get_the_same_inputs_and_their_answers_are_compared(repo):
    repo.commit({"lib.py": library(more=INDEX.format(kept="old", factor=2))})
    repo.write(
        {"lib.py": library(more=INDEX.format(kept="new", factor=3)), "bench.py": BENCH + INPUTS}
    )
    found = pk.diff(repo.target(), budget=0.1)
    assert [(row.label, row.outcome) for row in found.failures] == [
        (label, "differs") for label in ("in place", "fickle, then none", "new field")
    ]
    assert "argument 1[0]: 2.0 and 3.0" in found.verdict
    assert {(w.kind, *w.kernels) for w in found.warnings if w.kernels} == {
        ("conditions", "unseeded"),
        ("unchecked", "fickle"),
        ("unchecked", "unsendable"),
        ("unchecked", "per process"),
        ("conditions", "new form"),
    }


HIDDEN = """
import os, runpy
tool = runpy.run_path(os.path.dirname(__file__) + "/tool.py")
one = of("", kernels=[lib.f, lib.g, tool["h"], lib.litters, lib.use], n_range=[100])
one["setup"] = [None] * 4 + [lib.make]
"""
HIDING = """
calls = 0
def g(n):
    global calls
    calls += 1
    spend(1e5 * (1 + 100 * (calls % 10 == 0)))
def other(n): spend(2e5 * n)
f = other
def h(n): spend(3e6)
def litters(n): spend(1e6 * (1 + gc.isenabled()))
def make(n): return [0] * 4
"""
PLAIN = """
import gc
def g(n): spend(1e5)
def h(n): spend(1e6)
def litters(n): spend(1e6)
def make(n): return [0]
def use(made): spend(1e6 * len(made))
"""


def test_no_change_hides_behind_a_name_a_path_or_the_usual_call(repo):
    repo.commit({"lib.py": library(more=PLAIN), "tool.py": library(more=PLAIN)})
    new = library(more=PLAIN + HIDING)
    repo.write({"lib.py": new, "tool.py": new, "bench.py": BENCH + HIDDEN})
    found = pk.diff(repo.target(), budget=600)
    assert [row.label for row in found.regressions()] == ["f", "g", "h", "litters", "use"]
    assert [row.ratio for row in found.changes] == pytest.approx([2, 11, 3, 2, 4], rel=0.4)
    assert [warning[:28] for warning in found.warnings] == [
        "'f' is compared with 'other'",
        "'use': The sides' setups gav",
        "'g': after the change, a few",
    ]


UNPROVEN = """
import functools, os, random, threading, time
async def waits(n): pass
def lazy(n): yield n
@functools.cache
def cached(n): return f(n) or [n]
def unsendable(n): return f(n) or threading.Lock()
def fickle(n): return f(n) or os.urandom(8)
def seeded(n): return 1 / (random.random() != random.Random(0).random())
def status(n): return f(n) or os.system("exit 3")
def lasts(n): time.sleep(600)
def broken(n): raise ValueError
"""


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("waits", "time it, though a plain call of it works: TypeError.*coroutine"),
        ("seeded", "time it, though a plain call of it works: ZeroDivisionError"),
        ("lasts", "time it, since it outlasts the budget"),
        ("lazy", "time its work.*iterator"),
        ("cached", "time its work.*cached"),
        ("status", "time its work.*exit status"),
    ],
)
def test_what_perfkit_cannot_time_does_not_pass(repo, monkeypatch, name, message):
    if name == "lasts":
        monkeypatch.setattr("perfkit._diff.survey._LEAST_PATIENCE_S", 1)
    bench = f"one = of('', kernels=[lib.{name}, lib.f], n_range=[100])"
    repo.commit({"lib/__init__.py": library(more=UNPROVEN), "bench.py": BENCH + bench})
    state = repo.state()
    with pytest.raises(ValueError, match=f"'{name}' at size 100: perfkit could not {message}"):
        pk.diff(repo.target(), budget=0.1)
    assert repo.state() == state


def test_the_users_own_failures_and_choices_are_only_warnings(repo):
    names = "f broken new lazy cached fickle"
    bench = f"one = of({names!r}, n_range=[100], sync=False, fresh=False)"
    repo.commit({"lib.py": library(more=UNPROVEN), "bench.py": BENCH + bench})
    repo.write({"lib.py": library(more=UNPROVEN + "new = f")})
    found = pk.diff(repo.target(), budget=0.1)
    assert [w.kernels for w in found.warnings if w.kind == "left out"] == [("broken",), ("new",)]
    assert [row.label for row in found.changes] == ["f", "lazy", "cached", "fickle"]


def test_a_crossover_moves_and_threads_are_limited(repo):
    more = "import os\ndef g(n): spend(3e6 * int(os.environ['OMP_NUM_THREADS']))"
    repo.commit(
        {"lib.py": library(more=more), "bench.py": BENCH + "def two(names): return of(names)"}
    )
    repo.write({"lib.py": library(0.1, more)})
    options = {"n_range": [10, 50, 200, 500], "threads": 1, "settings": {"names": "f g"}}
    found = pk.diff(repo.target("two"), budget=0.1, **options)
    (move,) = found.moves
    assert (move.before.size, move.after.size) == pytest.approx((30, 300), rel=0.05)
    assert (move.outcome, found.overall[1].before_s) == ("up", pytest.approx(0.003))


def test_a_budget_that_is_far_too_short_is_refused(repo, monkeypatch):
    monkeypatch.setattr("perfkit._diff.diffing._GRACE_S", 0)
    repo.commit({"lib.py": library()})
    with pytest.raises(ValueError, match=r"a budget of 1.* ms is too short"):
        pk.diff(repo.target(), budget=0.001)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("one = 3", "must be a dict"),
        ("one = of('f', y_range=[1])", "is a map"),
        ("one = of('f', sizes=[1])", "has the key 'sizes'"),
        ("one = of('f', kernels=[abs], equality_check=lambda a, b: a.b)", "equality_check raised"),
        ("one = of('absent')", "nothing could be compared: before .main.: AttributeError"),
    ],
)
def test_a_bad_benchmark_is_named(repo, text, message):
    repo.commit({"lib.py": library(), "bench.py": BENCH + text})
    with pytest.raises((RuntimeError, ValueError), match=message):
        pk.diff(repo.target())
