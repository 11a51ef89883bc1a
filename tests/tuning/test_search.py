"""Tuning users' functions, on a simulated clock wherever that can be."""

import functools
import math
import os
import random
import threading
import time
from itertools import count

import numpy as np
import pytest

import perfkit as pk
from perfkit._rules.rule import leaves
from perfkit._self_checks import landscapes
from perfkit._tuning import tuning_run
from perfkit._tuning.functions import problem_of
from perfkit._tuning.trials import Trials
from tests.simulation import SimulatedMachine

N_RANGE = pk.sizes(1e3, 1e6, 7)
NUMBERS = count()


class Case:
    """`way` names one of the costs. The first is the default."""

    def __init__(self, costs, answer=lambda way, *sizes: 0, noise=0.03, seed=0, **options):
        self.machine, self.calls = SimulatedMachine(seed, noise=noise), []
        kernels = {way: self.machine.kernel(lambda s, c=c: c(*s)) for way, c in costs.items()}
        first = next(iter(costs))

        def work(*sizes, way=first):
            self.calls.append((way, *sizes))
            kernels[way](sizes)
            return answer(way, *sizes)

        options = {"n_range": N_RANGE, "name": f"case {next(NUMBERS)}", **options}
        self.f = pk.tunable(params={"way": list(costs)}, **options)(work)

    def tune(self, budget=5, **options):
        return self.f.tune(budget, clock=self.machine.clock, **options)

    def ways(self, *sizes):
        return "".join(self.f.choose(n).params["way"] for n in sizes)


CROSSING = {"a": lambda n: 20 * n, "b": lambda n: 500_000 + 10 * n}  # at 50,000


@pytest.fixture
def ample(monkeypatch):
    """A real budget that no load can use up, and of which none goes to idling."""
    monkeypatch.setattr(tuning_run, "_LONGEST_SPREAD_S", 0)
    return 600


def test_a_planted_crossover_is_found_confirmed_and_stored():
    case = Case(CROSSING)
    report = case.tune()
    pk.thresholds.load()
    assert (report.decision, report.rule, report.rule.source) == ("change", case.f.rule, "tuned")
    assert case.ways(10, 45_000, 56_000, 10**9) == "aabb"
    ns = np.geomspace(1e3, 1e6, 999)
    assert report.gain.low < np.maximum(20 * ns / (5e5 + 10 * ns) - 1, 0).mean() < report.gain.high
    assert case.machine.seconds < 5
    assert (report.dropped, report.warnings, report.path.exists()) == ((), (), True)
    assert case.tune().decision == "keep"


def test_a_branch_that_the_confirmation_shows_to_be_slower_is_given_up(monkeypatch):
    is_confirming, confirm = [], tuning_run.TuningRun.confirm
    monkeypatch.setattr(
        tuning_run.TuningRun, "confirm", lambda run: is_confirming.append(1) or confirm(run)
    )
    costs = {
        "a": lambda n: 20 * n,
        "b": lambda n: (10 if n < 30_000 else 40) * n,
        "c": lambda n: (10 if n > 30_000 and not is_confirming else 40) * n,
    }
    report = (case := Case(costs)).tune()
    assert (report.decision, case.ways(2000, 10**6)) == ("change", "ba")
    assert report.gain.value == pytest.approx(0.5, abs=0.1)


def test_the_confirmation_times_sizes_that_the_fit_did_not_see():
    # It wins only at the listed sizes, as a block does that suits powers of two.
    costs = {"a": lambda n: 20 * n, "b": lambda n: (10 if n in N_RANGE else 30) * n}
    case = Case(costs)
    report = case.tune()
    assert [choice.params for choice in leaves(report.proposal)] == [{"way": "b"}]
    assert (report.decision, report.path, case.f.rule.source) == ("keep", None, "default")
    assert report.gain.high < 0
    only_listed = Case(costs, refine=False)
    assert "timed known sizes again" in only_listed.tune().warnings[0]
    assert {n for _, n in only_listed.calls} == set(N_RANGE)


@pytest.mark.slow
def test_the_confirmation_is_spread_over_real_time():
    moments = []

    def work(n, nap=0.002):
        moments.append((n, time.monotonic()))
        time.sleep(nap)

    report = pk.tunable(params={"nap": [0.002, 0]}, n_range=[10, 1000])(work).tune(3)
    new = [moment for n, moment in moments if n not in report.result.n_range]
    assert np.ptp(new) > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("name", landscapes.LANDSCAPES)
def test_200_candidates_need_a_small_part_of_a_sweep(name):
    simulation = landscapes.Simulation(landscapes.LANDSCAPES[name](0), 0)
    decision, seconds = simulation.tune(20)
    mean, worst, *_ = simulation.regret()
    assert (decision, seconds <= 20.2, mean < 0.03, worst < 0.1) == ("change", True, True, True)


@pytest.mark.slow
def test_equal_candidates_leave_the_defaults():
    assert landscapes.measure_equal(12, lambda *_: None).count("change") == 0


@pytest.mark.parametrize(("held_up", "factor"), [([2], 3000), (range(2, 8), 20), (range(1, 8), 8)])
def test_a_stall_does_not_make_the_winner_a_loser(held_up, factor):
    calls = count(1)

    def winner(n):
        return 10 * n * (factor if n == 1000 and next(calls) in held_up else 1) + n * n // 100

    case = Case(
        {"a": lambda n: 60 * n, "b": winner, "c": lambda n: 50_000 + 5 * n},
        n_range=[1000, 10**4, 10**5],
    )
    assert case.tune().decision == "change"
    assert case.ways(1000, 10**5) == "bc"


def test_a_stalled_leader_does_not_make_a_newcomer_look_quick():
    stall = [1]
    case = Case({"a": lambda n: 10 * n * stall[0], "b": lambda n: 30 * n})
    trials = Trials(problem_of(case.f), {"clock": case.machine.clock}, lambda: None)
    trials.visit((1000,), [0], 3, math.inf)
    stall[0] = 30
    trials.visit((1000,), [0, 1], 1, math.inf)
    assert trials.seconds((1000,)) == pytest.approx([10e-6, 30e-6], rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_a_drifting_machine_does_not_pick_the_winner(seed):
    """The drift is four times the winner's lead."""
    costs = {str(k): lambda n, k=k: (20 if k != 7 else 17) * n for k in range(10)}
    case = Case(costs, seed=seed, n_range=pk.sizes(1e3, 1e5, 5))
    case.machine._load = lambda t: 1.5 + 0.5 * math.sin(40 * t)
    case.tune(2)
    assert case.ways(2000, 50_000) == "77"


@pytest.mark.parametrize(
    ("fault", "ways", "text"),
    [(lambda: 1 / 0, "bbaa", "ZeroDivisionError"), (lambda: 1, "aaaa", "used nowhere")],
)
def test_raising_is_a_limit_and_a_wrong_answer_a_ban(fault, ways, text):
    costs = {"a": lambda n: 20 * n, "b": lambda n: 10 * n}
    case = Case(costs, lambda way, n: fault() if way == "b" and n > 40_000 else 0)
    report = case.tune()
    (dropped,) = report.dropped
    assert case.ways(1000, 31_000, 40_001, 10**6) == ways
    assert dropped.kernels == ("work(way='b')",)
    assert min(dropped.sizes) > 40_000
    assert text in repr(report)
    assert report.warnings == ()


def test_one_that_is_wrong_between_the_sizes_is_used_nowhere():
    costs = {"a": lambda n: 20 * n, "b": lambda n: 5 * n, "c": lambda n: 10 * n}
    case = Case(costs, lambda way, n: way == "b" and n not in N_RANGE)
    report = case.tune()
    assert (report.decision, case.ways(*N_RANGE)) == ("change", "c" * 7)
    assert "used nowhere" in report.dropped[0]


@pytest.mark.parametrize("budget", [5, 0.01])
def test_a_rule_in_force_that_has_come_to_fail_is_withdrawn(budget, monkeypatch):
    case = Case(CROSSING, lambda way, n: way == "b" and "BROKEN" in os.environ)
    case.f.rule = [(0, pk.Choice("work", {"way": "b"}))]
    case.f.save()
    monkeypatch.setenv("BROKEN", "1")
    assert case.tune(budget).rule == case.f.rule
    pk.thresholds.load()
    assert case.ways(10**6) == "a"


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: 1])
def test_a_failure_counts_where_the_default_is_too_slow_to_time(fault):
    costs = {"a": lambda n: n * n, "b": lambda n: 10 * n, "c": lambda n: 30 * n}
    case = Case(costs, lambda way, n: fault() if way == "b" and n > 200_000 else 0)
    report = case.tune(30)
    assert ("b" in case.ways(1000), "b" in case.ways(200_001, 316_228, 10**7)) == (True, False)
    assert {each.kernels for each in report.dropped if each.kind != "unchecked"} <= {
        ("work(way='b')",)
    }


def test_one_that_was_wrong_is_never_the_reference():
    costs = {"a": lambda n: n * n, "b": lambda n: 10 * n, "c": lambda n: 30 * n}
    case = Case(costs, lambda way, n: int(way == "b" and n > 5000))
    report = case.tune(30)
    assert case.machine.seconds < 33
    assert case.ways(1000, 5001, 10**5, 10**6) == "cccc"
    assert any(each.kind == "unchecked" and 10**6 in each.sizes for each in report.warnings)


def test_where_two_disagree_and_the_default_is_too_slow_neither_is_used():
    costs = {"a": lambda n: n * n, "b": lambda n: 10 * n, "c": lambda n: 30 * n}
    case = Case(costs, lambda way, n: int(way == "b" and n > 200_000))
    report = case.tune(30)
    assert (report.decision, case.ways(1000, 316_228, 10**7)) == ("change", "baa")
    assert "two candidates disagree" in report.dropped[0]


@pytest.mark.slow
def test_the_gain_allows_for_sizes_that_differ_by_chance():
    def changes(seed):
        def cost(way):
            return lambda n: 100 * n * random.Random(f"{seed}{way}{n}").lognormvariate(0, 0.1)

        return Case({way: cost(way) for way in "abcd"}).tune(save=False).decision == "change"

    assert sum(map(changes, range(16))) <= 1


def test_the_gain_of_a_steep_rule_lies_in_its_interval():
    gain = Case({"a": lambda n: n * n / 1e4, "b": lambda n: 10 * n}).tune(60).gain
    assert gain.low < np.maximum(np.geomspace(1e3, 1e6, 9999) / 1e5 - 1, 0).mean() < gain.high


def test_too_small_a_budget_is_no_reason_to_keep():
    assert Case(CROSSING).tune(0.05).decision != "keep"


def test_a_large_fixed_cost_does_not_hide_a_late_winner():
    costs = {"a": lambda n: 100 * n, "b": lambda n: 2e8 + 10 * n}
    case = Case(costs, n_range=pk.sizes(100, 1e7, 4))
    assert case.tune(40).proposal.choice(10**7).params == {"way": "b"}


def test_recursion_is_tuned_only_where_it_passes_its_parameters_on():
    machine = SimulatedMachine()

    @pk.tunable(params={"cutoff": [10**9, 2000]}, n_range=pk.sizes(1e3, 1e5))
    def work(n, cutoff=10**9):
        if n <= cutoff:
            return machine.spend(n * n / 100)
        return work(n // 2, cutoff) or work(n - n // 2, cutoff)

    @work.variant
    def halves(n):
        return work(n // 2) or work(n - n // 2)

    report = work.tune(10, clock=machine.clock)
    assert "leaves the choice to the rule" in report.dropped[0].cause
    assert (work.choose(10**5), work(10**5)) == (("work", {"cutoff": 2000}), None)


def test_a_variant_that_calls_could_never_reach_is_an_error():
    f = pk.tunable(n_range=[1, 2], setup=lambda n: ([0] * n, []))(lambda a, out=None: 0)
    f.variant(lambda x, res=None: 0, name="quick")
    with pytest.raises(ValueError, match="quick must take out under the same name"):
        f.tune(1)


def test_a_failed_save_keeps_the_report(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PERFKIT_HOME", str(tmp_path / "file"))
    report = (case := Case(CROSSING)).tune()
    assert (report.path, case.ways(10**6)) == (None, "b")
    assert "was not saved" in report.warnings[-1]


@pytest.mark.slow
def test_a_cost_that_only_a_new_process_pays_decides_the_rule(ample, monkeypatch):
    monkeypatch.setattr(tuning_run, "CONFIRMING_PROCESSES", 2)
    home = os.getpid()

    def work(n, way="plain"):
        naps = {"plain": 12, "frugal": 2.2, "wasteful": 2 if os.getpid() == home else 8}
        time.sleep(naps[way] / 2000)
        return np.empty(10**9 if way == "wasteful" else 1, np.uint8).ndim

    f = pk.tunable(params={"way": ["frugal", "wasteful"]}, n_range=[10, 20])(work)
    assert f.tune(ample).proposal.choice(15).params == {"way": "frugal"}


@pytest.mark.slow
@pytest.mark.parametrize("can_be_sent", [True, False])
def test_a_gain_in_memory_is_confirmed_in_new_processes(can_be_sent, ample, monkeypatch):
    monkeypatch.setattr(tuning_run, "CONFIRMING_PROCESSES", 2)
    held = None if can_be_sent else threading.Lock()

    def work(n, way="wasteful"):
        time.sleep(0.0005)
        return np.empty(10**9 if way == "wasteful" else 1, np.uint8).ndim or held

    report = pk.tunable(params={"way": ["frugal"]}, n_range=[10, 20])(work).tune(ample)
    assert ("could not be sent" in repr(report)) != can_be_sent
    assert ("new timings in this process" in repr(report)) != can_be_sent


def test_a_cached_answer_is_no_gain():
    machine = SimulatedMachine()
    f = pk.tunable(n_range=N_RANGE)(machine.kernel(lambda n: 100 * n))
    f.variant(functools.cache(lambda n: machine.spend(100 * n)), name="recalls")
    report = f.tune(5, clock=lambda: machine.spend(50) or machine.now)
    assert (report.decision, f.rule.source) == ("undecided", "default")
    assert "seems cached" in repr(report)


@pytest.mark.slow
def test_a_crash_and_a_hang_are_survived_in_a_worker(ample):
    def work(n, way="slow"):
        time.sleep({"slow": 0.004, "hangs": 60 * (n > 50)}.get(way, 0.0005))
        return os._exit(3) if way == "crashes" else n

    ways = ["slow", "hangs", "crashes", "sound"]
    f = pk.tunable(params={"way": ways}, n_range=[10, 100], refine=False)(work)
    report = f.tune(ample, isolate=True, timeout=2)
    causes = {each.kernels[0]: each.cause for each in report.dropped}
    assert "hung" in causes["work(way='hangs')"]
    assert "exit status 3" in causes["work(way='crashes')"]
    assert report.proposal.choice(100).params == {"way": "sound"}


@pytest.mark.slow
def test_new_processes_confirm(tmp_path, ample):
    def work(n, nap=0.003):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(nap)

    report = pk.tunable(params={"nap": [0.003, 0]}, n_range=[10, 100])(work).tune(
        ample, processes=3
    )
    assert len({path.name for path in tmp_path.iterdir()} - {str(os.getpid())}) == 1 + 3
    assert "3 new processes" in repr(report)


@pytest.mark.parametrize("calls", [0, 3, 40, 300])
def test_ctrl_c_keeps_what_is_known_and_changes_nothing_unconfirmed(calls):
    made = count()

    def answer(way, n):
        if next(made) == calls:
            raise KeyboardInterrupt

    case = Case(CROSSING, answer)
    report = case.tune()
    assert (report.interrupted, report.decision, case.f.rule.source) == (
        True,
        "undecided",
        "default",
    )
    assert "Interrupted" in repr(report)
    if calls == 300:
        assert [c.params["way"] for c in leaves(report.proposal)] == ["a", "b"]
        assert np.isfinite(report.result.timings_s).all()


def test_sizes_beyond_the_budget_are_named():
    case = Case({"a": lambda n: 2 * n**2, "b": lambda n: n**2})
    report = case.tune(10)
    assert case.machine.seconds < 11
    assert (report.decision, report.warnings[0].kind) == ("change", "budget")
    assert 10**6 in report.warnings[0].sizes


def test_the_rule_tests_what_size_of_returns_and_keeps_to_its_limits():
    case = Case({**CROSSING, "c": lambda n: 3e6 + n}, size_of=lambda n: 8 * n)
    case.tune()
    assert case.ways(8 * 40_000, 8 * 100_000, 8 * 10**6) == "abc"
    case.f.reset()
    assert len(case.tune(max_branches=2).rule) == 2


def test_two_sizes_give_a_tree():
    costs = {"a": lambda x, y: 20 * x, "b": lambda x, y: 30_000 + 200 * x * y}
    case = Case(costs, y_range=pk.sizes(0.001, 1, 5))
    report = case.tune(30)
    pk.thresholds.load()
    points = [(1000, 0.001), (10**5, 0.003), (10**6, 0.05), (10**6, 0.2)]
    assert [case.f.choose(*point).params["way"] for point in points] == list("abba")
    names = {}
    exec(case.f.export(), names)
    assert pk.regret(report.result, names["choose"]).mean < 0.03


@pytest.mark.parametrize(
    ("made", "asked", "message"),
    [
        ({"n_range": None}, {}, "n_range="),
        ({"size_of": lambda n: "big"}, {}, "size_of must return one number"),
        ({"size_of": lambda n: 5}, {}, "gives 5 at every size"),
        ({"setup": lambda n: int("x")}, {}, "invalid literal"),
        ({}, {"budget": 0}, "budget must be more"),
        ({}, {"max_branches": 0}, "max_branches"),
        ({}, {"processes": 2}, "clock= cannot be shared"),
    ],
)
def test_bad_input_is_named_and_nothing_is_stored(made, asked, message, home):
    with pytest.raises((TypeError, ValueError), match=message):
        Case(CROSSING, **made).tune(**asked)
    assert not (home / "rules").exists()
