"""Tuning users' functions, on a simulated clock wherever that can be."""

import functools
import math
import os
import time
from itertools import count

import numpy as np
import pytest

import perfkit as pk
from perfkit._race import landscapes
from perfkit._rules.rule import leaves
from tests.simulation import SimulatedMachine

N_RANGE = pk.sizes(1e3, 1e6, 7)


class Case:
    """`way` names one of the costs. The first is the default."""

    def __init__(self, costs, answer=lambda way, *sizes: 0, noise=0.03, **options):
        self.machine, self.calls = SimulatedMachine(noise=noise), []
        kernels = {way: self.machine.kernel(lambda s, c=c: c(*s)) for way, c in costs.items()}
        first = next(iter(costs))

        def work(*sizes, way=first):
            self.calls.append((way, *sizes))
            kernels[way](sizes)
            return answer(way, *sizes)

        self.f = pk.tunable(params={"way": list(costs)}, **{"n_range": N_RANGE, **options})(work)

    def tune(self, budget=5, **options):
        return self.f.tune(budget, clock=self.machine.clock, **options)

    def ways(self, *sizes):
        return "".join(self.f.choose(n).params["way"] for n in sizes)


CROSSING = {"a": lambda n: 20 * n, "b": lambda n: 500_000 + 10 * n}  # at 50,000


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


def test_the_confirmation_is_spread_over_real_time():
    moments = []

    def work(n, nap=0.002):
        moments.append((n, time.monotonic()))
        time.sleep(nap)

    report = pk.tunable(params={"nap": [0.002, 0]}, n_range=[10, 1000])(work).tune(3)
    new = [moment for n, moment in moments if n not in report.result.n_range]
    assert np.ptp(new) > 0.3


@pytest.mark.parametrize("name", landscapes.LANDSCAPES)
def test_200_candidates_need_a_small_part_of_a_sweep(name):
    simulation = landscapes.Simulation(landscapes.LANDSCAPES[name](0), 0)
    decision, seconds = simulation.tune(20)
    mean, worst, *_ = simulation.regret()
    assert (decision, seconds <= 20.2, mean < 0.03, worst < 0.1) == ("change", True, True, True)


def test_equal_candidates_leave_the_defaults():
    assert landscapes.measure_equal(12, lambda *_: None).count("change") == 0


def test_a_drifting_machine_does_not_pick_the_winner():
    costs = {str(k): lambda n, k=k: (20 if k != 31 else 17) * n for k in range(40)}
    case = Case(costs)
    case.machine._load = lambda t: 1.5 + 0.5 * math.sin(40 * t)
    case.tune(20)
    assert case.ways(2000, 500_000) == "3131"


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: 1])
def test_one_that_raises_or_differs_is_dropped_at_those_sizes(fault):
    costs = {"a": lambda n: 20 * n, "b": lambda n: 10 * n}
    case = Case(costs, lambda way, n: fault() if way == "b" and n > 40_000 else 0)
    report = case.tune()
    (dropped,) = report.dropped
    assert case.ways(1000, 31_000, 40_001, 10**6) == "bbaa"
    assert dropped.kernels == ("work(way='b')",)
    assert min(dropped.sizes) > 40_000
    assert ("ZeroDivisionError" if dropped.kind == "failed" else "another answer") in repr(report)


def test_one_that_is_wrong_between_the_sizes_is_used_nowhere():
    costs = {"a": lambda n: 20 * n, "b": lambda n: 5 * n, "c": lambda n: 10 * n}
    case = Case(costs, lambda way, n: way == "b" and n not in N_RANGE)
    report = case.tune()
    assert (report.decision, case.ways(*N_RANGE)) == ("change", "c" * 7)
    assert "used nowhere" in report.dropped[0]


def test_a_rule_in_force_that_has_come_to_fail_is_replaced():
    case = Case(CROSSING, lambda way, n: way == "b")
    case.f.rule = [(0, pk.Choice("work", {"way": "b"}))]
    assert (case.tune().decision, case.ways(10**6)) == ("change", "a")


def test_a_cached_answer_is_no_gain():
    machine = SimulatedMachine()
    f = pk.tunable(n_range=N_RANGE)(machine.kernel(lambda n: 100 * n))
    f.variant(functools.cache(lambda n: machine.spend(100 * n)), name="recalls")
    report = f.tune(5, clock=lambda: machine.spend(50) or machine.now)
    assert (report.decision, f.rule.source) == ("undecided", "default")
    assert "seems cached" in repr(report)


def test_a_crash_and_a_hang_are_survived_in_a_worker():
    def work(n, way="slow"):
        time.sleep({"slow": 0.004, "hangs": 60 * (n > 50)}.get(way, 0.0005))
        return os._exit(3) if way == "crashes" else n

    ways = ["slow", "hangs", "crashes", "sound"]
    f = pk.tunable(params={"way": ways}, n_range=[10, 100], refine=False)(work)
    report = f.tune(8, isolate=True, timeout=1)
    causes = {each.kernels[0]: each.cause for each in report.dropped}
    assert "hung" in causes["work(way='hangs')"]
    assert "exit status 3" in causes["work(way='crashes')"]
    assert report.proposal.choice(100).params == {"way": "sound"}


def test_new_processes_confirm(tmp_path):
    def work(n, nap=0.003):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(nap)

    report = pk.tunable(params={"nap": [0.003, 0]}, n_range=[10, 100])(work).tune(2, processes=3)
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
