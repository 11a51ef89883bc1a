"""A time holds rare slow calls, and leaves out what other programs take."""

import itertools
import random
import time
from dataclasses import replace

import numpy as np
import pytest

import perfkit as pk
from perfkit._machine import load, usage
from perfkit._measure.timing.contest import Contest
from perfkit._measure.timing.other_threads import OtherThreads
from perfkit._measure.timing.timer import Batch, Timer
from perfkit._results import Samples
from perfkit._results.choosing.choices import fitted
from tests.simulation import LINEAR, SimulatedMachine
from tests.tuning.test_search import Case

RARE = [(10, 50e6), (50, 150e6)]  # 5.9 and 3.98 ms on average


def uneven(gap, slow_ns, is_regular=True):
    calls, draw = itertools.count(1), random.Random(0).randrange
    return lambda n: 1e6 if (next(calls) % gap if is_regular else draw(gap)) else slow_ns


@pytest.mark.parametrize(("gap", "slow_ns"), RARE)
@pytest.mark.parametrize("n_range", [[1], [1, 2, 3], pk.sizes(10, 1e5)])
@pytest.mark.parametrize("is_regular", [True, False])
def test_a_sweep_counts_a_cost_that_few_calls_pay(gap, slow_ns, n_range, is_regular):
    costs = {"uneven": uneven(gap, slow_ns, is_regular), "steady": lambda n: 2e6}
    result = SimulatedMachine(noise=0.02).sweep(costs, n_range)
    assert "faster" not in [row.outcome for row in result.table("steady").rows]
    assert result.timings_s[0].mean() == pytest.approx(
        1e-3 + (1e-9 * slow_ns - 1e-3) / gap, rel=0.5
    )
    assert [name for _, name in fitted(result, result.labels)] == ["steady"]
    assert not is_regular or "'steady' is fastest" in result.verdict


@pytest.mark.parametrize(("gap", "slow_ns"), RARE)
@pytest.mark.parametrize("order", ["us", "su"])
def test_tuning_counts_it_too(gap, slow_ns, order):
    costs = {"u": uneven(gap, slow_ns), "s": lambda n: 2e6}
    case = Case({way: costs[way] for way in order}, n_range=[10, 100, 1000])
    assert case.tune(15).decision == ("change" if order == "us" else "keep")
    assert case.ways(10, 100, 1000) == "sss"


def every(*costs):
    """Each cost is the calls from one slow call to the next, its factor, and its only size."""
    calls = itertools.count(1)

    def cost(n):
        k = next(calls)
        return 1e6 * max([1, *(f for gap, f, size in costs if not k % gap and size in (n, None))])

    return cost


@pytest.mark.parametrize(
    ("a", "b"),
    [([(10, 3, None)], [(10, 3, None), (50, 100, None)]), ([(10, 50, 1)], [(10, 50, 2)])],
)
def test_slow_calls_that_only_look_alike_do_not_cancel(a, b):
    result = SimulatedMachine().sweep({"a": every(*a), "b": every(*b)}, [1, 2], budget=20)
    assert result.table("a").rows[-1].outcome == "slower"


def test_slow_calls_at_a_small_size_say_nothing_of_far_longer_calls():
    rare = every((10, 50, 1))
    costs = {"a": lambda n: rare(n) if n == 1 else 1e9, "b": lambda n: 2e6 if n == 1 else 2e9}
    result = SimulatedMachine().sweep(costs, [1, 2], budget=30)
    assert 0.5 < result.low_s[0, 1] < result.high_s[0, 1] < 2


def test_without_waiting_they_count_beside_a_kernel_that_has_none():
    result = SimulatedMachine().sweep({"uneven": uneven(10, 50e6), "steady": lambda n: 2e6}, [1])
    cells = [[replace(cell, waited_seconds=None)] for (cell,) in result.samples]
    assert replace(result, samples=cells).verdict.startswith("'steady' is fastest")
    assert pk.Result(["uneven"], [1], cells[:1]).timings_s[0, 0] == pytest.approx(1e-3)


def test_a_kernel_that_fails_while_it_is_timed_at_an_added_size_leaves_no_hole():
    given, seen = pk.sizes(1e4, 1e6, 4), set()

    def fails_later(n):
        assert n in given or n not in seen
        seen.add(n)
        return LINEAR["B"](n)

    result = SimulatedMachine().sweep({**LINEAR, "B": fails_later}, given, budget=0.3)
    assert result.n_range.tolist() == list(given)


def test_one_stall_is_no_such_cost():
    calls = itertools.count()
    result = SimulatedMachine().sweep({"a": lambda n: 3e8 if next(calls) == 40 else 1e6}, [1])
    assert result.timings_s[0, 0] == pytest.approx(1e-3)


@pytest.mark.parametrize(
    ("sleeps", "ready", "is_taken_out"), [(0, 1, True), (1, 99, True), (1, 1, False)]
)
def test_waiting_is_taken_out_unless_the_call_may_have_caused_it(
    monkeypatch, sleeps, ready, is_taken_out
):
    counts = {"waited": 0, "sleeps": 0}

    def held_up():
        start = time.perf_counter_ns()
        time.sleep(0.05)
        counts["waited"] += time.perf_counter_ns() - start - 10**7
        counts["sleeps"] += sleeps

    monkeypatch.setattr(load, "reports_waiting", lambda: True)
    monkeypatch.setattr(load, "waited_ns", lambda: counts["waited"])
    monkeypatch.setattr(load, "ready_threads", lambda: ready)
    monkeypatch.setattr(usage, "_sleeps", lambda: counts["sleeps"])
    batch = Timer(time.perf_counter_ns).repeated(held_up, None, [], 1)
    assert batch.seconds >= 0.01
    assert batch.seconds + batch.waited_seconds >= 0.05
    assert (batch.waited_seconds > 0) == is_taken_out


def test_without_the_systems_help_times_are_medians_and_that_is_said_once(monkeypatch):
    monkeypatch.setattr(load, "reports_waiting", lambda: False)
    result = pk.sweep([abs, int], [1, 2], target_time_per_measurement=0.02)
    assert result.timings_s[0].tolist() == [cell.median for cell in result.samples[0]]
    assert repr(result).count("times are medians") == 1


@pytest.mark.parametrize(
    ("helper", "ready", "lacks"), [(1, 99, True), (0, 99, False), (1, 1, False)]
)
def test_only_threads_can_lack_cores_and_only_beside_other_programs(
    monkeypatch, helper, ready, lacks
):
    monkeypatch.setattr(load, "ready_threads", lambda: ready)
    monkeypatch.setattr(load, "own_cores", lambda: 2)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr(OtherThreads, "running", lambda _: set())
    (contest := Contest(OtherThreads())).before_turn()
    (batch,) = contest.marked(0, 1, [Batch(3.0, cpu_seconds=2.0, helper_seconds=helper)])
    assert batch.load_seconds == (2 if lacks else 0)


def starved(result, slowdown):
    """As if kernel B had threads, which other programs slowed."""

    def slowed(cell):
        seconds = np.array(cell.seconds)
        return replace(cell, seconds=slowdown * seconds, load_seconds=(slowdown - 0.9) * seconds)

    return replace(result, samples=[result.samples[0], list(map(slowed, result.samples[1]))])


def test_threads_that_lack_cores_leave_a_comparison_undecided_for_that_reason():
    result = starved(SimulatedMachine(noise=0.02).sweep(LINEAR, pk.sizes(1e3, 1e6), budget=0.5), 3)
    outcomes = [row.outcome for row in result.table("A").rows if row.label == "B"]
    assert (outcomes[0], outcomes[-1]) == ("slower", "unclear")  # no load explains the first
    assert "other programs were using the cores that 'B' needed" in result.verdict
    best = pk.best_threshold(result, current=1e5, below="A")
    assert (best.decision, "Other programs were using the cores" in repr(best)) == (
        "undecided",
        True,
    )


def test_threads_that_lack_cores_show_no_cliff():
    costs = {"A": lambda n: n, "B": lambda n: n * (4 if n > 30_000 else 1)}
    result = SimulatedMachine().sweep(costs, pk.sizes(1e3, 1e6), budget=0.5)
    assert (len(result.cliffs()), starved(result, 2).cliffs()) == (1, [])


@pytest.mark.parametrize("noise", [0.3, 1.0])
def test_noise_adds_no_branch(noise):
    sizes = pk.sizes(10, 1e6, 12)
    for seed in range(10):
        draws = np.random.default_rng(seed).lognormal(0, noise, (5, len(sizes), 4))
        cells = [[Samples(cell, range(4), range(4)) for cell in row] for row in draws]
        assert len(fitted(pk.Result(list("abcde"), sizes, cells), list("abcde"))) == 1


def test_tuning_fits_the_rule_that_its_timings_advise():
    costs = {"a": lambda n: 20 * n, "b": lambda n: 5e5 + 10 * n, "c": lambda n: 3e6 + n}
    report = Case(costs, noise=0.1).tune()
    advised = fitted(report.result, report.result.labels)
    assert [(n, str(to)) for n, to in report.proposal.branches] == list(advised)


@pytest.mark.parametrize("budget", [0.5, 5])
def test_a_gain_of_100_times_is_never_undecided(budget):
    costs = {"a": lambda n: 1e4 * n, "b": lambda n: 100 * n}
    assert Case(costs, noise=0.5, n_range=pk.sizes(1, 100, 4)).tune(budget).decision == "change"
    bare = pk.Result(["a", "b"], [1, 2], [[100, 200], [1, 2]])
    assert pk.best_threshold(bare, current=np.inf, below="a").decision == "change"


def test_a_thousand_tied_single_values_have_no_crossover():
    times = np.random.default_rng(0).lognormal(0, 0.05, (2, 1000)) * np.arange(1, 1001)
    result = pk.Result(["a", "b"], range(1, 1001), times)
    assert (result.crossovers(), len(result.verdict) < 300) == ([], True)


def test_one_noisy_process_of_each_side_cannot_show_a_change_that_processes_make():
    def run(seed, factor):
        machine = SimulatedMachine(seed, noise=0.05, visit_noise=0.1)
        return machine.sweep({"f": lambda n: factor * 1e6}, [1], budget=0.1)

    assert pk.compare(run(0, 1), run(1, 1.79)).changes[0].outcome == "unclear"
    assert pk.compare(run(0, 1), run(1, 3)).regressions()
    assert pk.compare(
        [run(k, 1) for k in range(3)], [run(k, 1.79) for k in range(3, 6)]
    ).regressions()
