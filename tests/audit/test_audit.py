import linecache
import math
import subprocess
import sys
from types import ModuleType

import numpy as np
import pytest

import perfkit as pk
from perfkit._audit.script import Script
from tests.audit import library
from tests.audit.library import LIMIT  # a copy, which the library does not read
from tests.simulation import SimulatedMachine

NAME = "tests.audit.library.LIMIT"
SIZES = pk.sizes(1000, 4_000_000)
SIMULATED = {"clock": library.machine.clock, "processes": None, "memory": False, "budget": 6}


def audit(call=library.work, sizes=SIZES, **options):
    return pk.audit(call, sizes, **{"constant": NAME, **SIMULATED, **options})


def recorded(counts, call=library.work):
    with pk.record(call, size_of=lambda n: n) as calls:
        start = library.machine.seconds
        for size, count in counts.items():
            for _ in range(count):
                call(size)
    calls.seconds = library.machine.seconds - start
    return calls


def test_a_constant_is_forced_restored_and_judged():
    found = audit()
    assert (found.decision, found.current, found.switches_at) == ("change", 10**6, 10**6 + 1)
    assert found.value == pytest.approx(20_000, rel=0.1)
    assert found.answer.startswith("Change LIMIT from 1,000,000 to ")
    assert "library.py:26: return other(n) if n > LIMIT" in repr(found)
    assert (found.result.work == found.result.n_range - 1).all()
    again = pk.best_threshold(found.result, current=LIMIT)
    assert (again.value, again.gain, library.LIMIT) == (found.value, found.gain, LIMIT)


@pytest.mark.parametrize(
    ("call", "name", "sizes", "switch", "value"),
    [
        (library.by_class, "Options.limit", SIZES, 10**6, 20_000),
        (library.by_square, "LIMIT", pk.sizes(100, 1e5), 578, 3 * 20_000**2),
        (library.by_share, "SHARE", SIZES, 10**6 + 1, 20_000 / 1e8),
    ],
)
def test_the_advice_is_in_the_constants_own_unit(call, name, sizes, switch, value):
    found = audit(call, sizes, constant=f"tests.audit.library.{name}")
    assert (found.switches_at, found.value) == (switch, pytest.approx(value, rel=0.2))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_the_value_is_restored_whatever_happens(error):
    def failing(n):
        if library.LIMIT != LIMIT:
            raise error

    with pytest.raises(error):
        audit(failing)
    assert (library.LIMIT, sys.gettrace()) == (LIMIT, None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"call": library.by_default}, "no effect.*ran the same Python code"),
        ({"constant": f"{__name__}.LIMIT"}, f"no effect.*audit {NAME}"),
        ({"call": library.halving}, "takes both sides"),
        ({"call": library.in_parts}, "takes both sides"),
        ({"constant": NAME + "S"}, "there is no constant"),
        ({"constant": "tests.audit.library.work"}, "must be a number"),
        ({"chooser": len}, "either constant="),
        ({"y_range": [1, 2]}, "y_range goes with chooser"),
        ({"max_memory": 50e6}, "a multiple of today's"),
        ({"weights": {10: 1}}, "what perfkit.record gave"),
        ({"constant": None, "call": [abs, int], "chooser": str}, "the chooser returned '1000'"),
    ],
)
def test_what_cannot_be_audited_is_refused(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        audit(**options)


def test_a_case_that_disagrees_is_excluded(monkeypatch):
    monkeypatch.setattr(library, "LIMIT", 20_000)
    calls = {"+": library.work, "/": library.work, "**": lambda n: library.work(n, library.slow)}
    found = audit({**calls, "//": library.small}, budget=12)
    assert (found.decision, found.excluded) == ("keep", {"**": math.inf})
    assert found.answer.startswith(
        "The cases disagree, so exclude '**' (best: always 'below'). For '+' and '/', keep LIMIT"
    )
    assert "no effect for '//'" in repr(found)
    whole = pk.best_threshold([found.result] * 2, current=20_000, below="below", above="above")
    assert (whole.value, whole.excluded) == (math.inf, found.excluded)
    assert audit({"+": library.work, "/": library.work}).excluded == {}


@pytest.mark.parametrize("other", [np.full(2, 1.5), np.ones(2, "f4")])
def test_answers_that_differ_stop_a_change(other):
    def work(n):
        library.work(n)
        return other if n > library.LIMIT else np.ones(2)

    found = audit(work)
    assert found.decision == "undecided"
    assert found.answer.startswith("The answers differ")
    assert "By time alone: Change" in repr(found)
    assert audit(work, equality_check=lambda a, b: True).decision == "change"


def test_memory_is_in_the_sentence_or_a_limit():
    def work(n):
        library.work(n)
        return len(bytearray(20 * n if n > library.LIMIT else n + 200_000)) > 0

    found = audit(work, memory=True)
    assert "17 times the memory (19" in found.answer.split(". ")[0]
    limited = audit(work, memory=True, max_memory=20, results=found.results)
    assert limited.value == found.value
    limited = audit(work, memory=True, max_memory=4, results=found.results)
    assert (limited.decision, limited.value) == ("keep", LIMIT) or limited.value > 990_000
    short = audit(work, pk.sizes(1000, 50_000), memory=True, max_memory=6)
    assert (short.decision, "To check max_memory" in short.answer) == ("undecided", True)
    assert "max_memory=4 allows only thresholds above" in limited.answer


def test_the_saving_is_that_of_a_replay(monkeypatch):
    counts = {3000: 500, 50_000: 300, 700_000: 40, 1_000_000: 5, 3_000_000: 10}
    found = audit(weights=(calls := recorded(counts)))
    monkeypatch.setattr(library, "LIMIT", found.value)
    saved = calls.seconds - recorded(counts).seconds
    assert found.gain.low < saved / (calls.seconds - saved) < found.gain.high
    said = float(found.answer.split("would save ")[1].split(" ms of the ")[0])
    assert said == pytest.approx(1000 * saved, rel=0.05)
    assert "Warning" not in found.answer


@pytest.mark.parametrize("counts", [{10: 9}, {2000: 9, 3_500_000: 1}])
def test_calls_that_never_come_near(counts):
    found = audit(weights=recorded(counts))
    assert found.answer == "Keep LIMIT at 1,000,000. Your calls never come near this threshold."


def test_calls_that_were_not_timed_decide_nothing():
    found = audit(sizes=pk.sizes(1000, 100_000), weights=recorded({500_000: 9}))
    assert found.decision == "undecided"
    assert "Measure the sizes of your calls too" in found.answer


def test_calls_between_the_range_and_the_threshold_decide_nothing():
    found = audit(sizes=pk.sizes(1000, 10_000), weights=recorded({900_000: 9}))
    assert found.decision == "undecided"


@pytest.mark.parametrize(("size", "decision"), [(131_072, "keep"), (131_071, "change")])
def test_calls_right_at_the_switch_count_on_their_own_side(size, decision, monkeypatch):
    def work(n):
        return library.large(n) if 8 * n >= library.LIMIT else library.small(n)

    monkeypatch.setattr(library, "LIMIT", 2**20)
    assert audit(work, weights=recorded({size: 20}, work)).decision == decision


@pytest.mark.parametrize("today", [LIMIT, 0])
def test_zero_may_turn_a_threshold_off(today, monkeypatch):
    def work(n):
        return library.large(n) if library.LIMIT and n > library.LIMIT else library.small(n)

    monkeypatch.setattr(library, "LIMIT", today)
    found = audit(work, pk.sizes(50_000, 4e6))
    assert (found.decision, found.current, found.value) == ("change", today or math.inf, 49_999)


def test_an_inherited_constant_stays_inherited():
    def work(n):
        return library.large(n) if n > library.Special.limit else library.small(n)

    assert audit(work, constant="tests.audit.library.Special.limit").decision == "change"
    assert "limit" not in vars(library.Special)


def test_a_side_may_fail_at_some_sizes_but_not_at_all():
    def work(n, least=2000):
        return library.work(n) if n >= least or n <= library.LIMIT else 1 / 0

    assert audit(work).value == pytest.approx(20_000, rel=0.1)
    with pytest.raises(ZeroDivisionError, match="LIMIT = 1"):
        audit(lambda n: work(n, math.inf), pk.sizes(10, 1000))
    with pytest.raises(ValueError, match=r"timed at no size.*ZeroDivisionError"):
        audit({"a": library.small, "b": lambda n: 1 / 0}, constant=None, chooser=lambda n: "a")


def test_no_seconds_are_given_for_what_was_not_timed():
    calls = recorded({500_000: 100})
    said = audit(weights=calls).answer.partition(" of the")[0]
    calls.seconds, calls.missed = 1.8 * calls.seconds, 28
    assert audit(weights=calls).answer.startswith(said[:-6])
    assert "would save" not in audit(weights=recorded({900_000: 1}), max_time=1e-3).answer


def test_a_chooser_with_one_switch_is_a_threshold():
    kernels = {"large": library.large, "small": library.small}
    found = audit(kernels, constant=None, chooser=lambda n: "large" if n > 25e4 else "small")
    assert (found.decision, found.current) == ("change", 250_001)
    assert found.value == pytest.approx(20_000, rel=0.1)


def on_two_sizes(chooser, fft=lambda x, y: 1000 * (x + y), seed=0, **options):
    machine = SimulatedMachine(seed, noise=0.03, visit_noise=0.03)
    direct, other = (
        machine.kernel(lambda s: 5e4 + 5 * s[0] * s[1]),
        machine.kernel(lambda s: 5e4 + fft(*s)),
    )
    kernels = {"direct": lambda *s: direct(s), "fft": lambda *s: other(s)}
    sizes = pk.sizes(30, 3000, 5)
    options = {**SIMULATED, "clock": machine.clock, "y_range": sizes, "budget": 5, **options}
    return pk.audit(kernels, sizes, lambda *s: machine.setup(s), chooser=chooser, **options)


def test_a_chooser_on_two_sizes_gets_a_rule_and_an_interval():
    def chooser(x, y):
        return "fft" if min(x, y) > 2000 else "direct"

    found = on_two_sizes(chooser)
    assert (found.decision, found.current) == ("change", chooser)
    assert (found.value.choose(1500, 1500), found.value.choose(50, 3000)) == ("fft", "direct")
    assert found.answer.startswith("Replace chooser by 'fft' where")
    cost = pk.regret(found.result, chooser)
    assert 0.05 < cost.low < cost.mean < cost.high
    assert pk.best_threshold(found.result, current=chooser).gain == found.gain
    with pk.record(chooser, size_of=lambda x, y: (x, y)) as calls:
        chooser(40, 50)
    assert on_two_sizes(chooser, weights=calls, results=found.results).decision == "keep"
    assert len(found.plot().axes[0].findobj(lambda each: each.get_gid() == "loss")) == 1


@pytest.mark.parametrize("seed", range(3))
def test_noise_replaces_no_chooser(seed):
    found = on_two_sizes(lambda x, y: "fft" if x > y else "direct", lambda x, y: 5 * x * y, seed)
    assert found.decision != "change"


CELL = """
import functools, operator, os.path
import numpy as np
LIMIT, rng, weights = 3000, np.random.default_rng(1), np.array([1, 2], "f4")

class Scale:
    factor = 5

    def __call__(self, x: "Missing"):
        return x * len(weights) * self.factor

Scale.factor = 1

@functools.cache
def offset():
    return float("inf") > 0

def total(x, add=operator.add):
    return add(Scale()(np.sum(x) if len(x) > LIMIT else sum(x)), offset())

def maker(scale):
    def setup(n):
        return rng.random(n) * scale * len(os.path.basename("a/b"))
    return setup

pair = {k: lambda k=k: (lambda: k)() for k in "ab"}, functools.partial(maker, scale=2)
"""


def test_a_script_makes_a_notebooks_code_again(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, CELL.splitlines(True), "<cell>"))
    monkeypatch.setitem(sys.modules, "notebook", ModuleType("notebook"))
    exec(compile(CELL, "<cell>", "exec"), notebook := vars(sys.modules["notebook"]))
    script, names = Script("notebook", "", ()), {}
    written = [script.expression(notebook[name]) for name in ("total", "pair")]
    setup = script.expression(notebook["maker"](3))
    exec(script.source(), names)
    total, (lambdas, maker) = (eval(each, names) for each in written)
    assert (total([1, 2]), [each() for each in lambdas.values()]) == (7, ["a", "b"])
    draws = np.random.default_rng(1).random(2)
    assert [*eval(setup, names)(1), *maker()(1)] == [3 * draws[0], 2 * draws[1]]


def test_nothing_is_saved_without_a_script(tmp_path):
    held = object()
    found = audit(lambda n: library.work(n) and held)
    with pytest.raises(ValueError, match="uses a value of type object"):
        found.save(tmp_path / "case")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_reviewer_adds_a_machine(tmp_path):
    """In real processes, which must force the constant of a script as its functions see it."""
    (tmp_path / "mine.py").write_text(
        "import numpy as np, perfkit as pk\nLIMIT = 30_000\n"
        "def total(x): return float(np.sum(x) if len(x) > LIMIT else sum(x))\n"
        "with pk.record(total) as calls: total(np.ones(20_000))\n"
        "found = pk.audit(total, [10, 5000, 50_000], np.ones, constant='LIMIT', weights=calls,\n"
        "                 budget=1, processes=2)\n"
        "found.save('case')\n"
    )
    subprocess.run([sys.executable, "mine.py"], cwd=tmp_path, check=True)
    (tmp_path / "mine.py").unlink()
    subprocess.run([sys.executable, "case/reproduce.py"], cwd=tmp_path, check=True)
    runs = [pk.load(each) for each in (tmp_path / "case").glob("data-*.json")]
    assert [(run.machine.host, len(run.processes)) for run in runs] == [("", 2)] * 2
    assert all(run.timings_s[0, -1] > 10 * run.timings_s[1, -1] for run in runs)
    assert pk.best_threshold(runs, current=30_000, below="below").value < 5000
    text = (tmp_path / "case/pull-request.md").read_text()
    assert ("machine 2" in text, "that your program spent here" in text) == (True, True)
    assert (tmp_path / "case/plot.png").read_bytes().startswith(b"\x89PNG")
