"""`best_threshold` changes a constant only on a shown gain, and "tie" is shown equality."""

import math

import numpy as np
import pytest

import perfkit as pk
from perfkit._results import Process, Samples
from perfkit._results.choosing.decision import confirm
from perfkit._self_checks.decisions import simulate
from tests.simulation import LINEAR, SimulatedMachine


def noisy(rows, sizes, noise, samples=5, seed=0):
    draws = np.random.default_rng(seed).lognormal(0, noise, (len(rows), len(sizes), samples))
    return pk.Result(list("ABC")[: len(rows)], sizes, np.array(rows)[..., None] * draws)


def swept(seed=0):
    return SimulatedMachine(seed, noise=0.02).sweep(LINEAR, pk.sizes(1e4, 1e6), budget=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("samples", [1, 2, 5, 50])
def test_identical_kernels_are_not_a_reason_to_change(samples):
    assert simulate(1, 0.4, samples, seeds=60).count("change") <= 3
    sizes = [10**k for k in range(7)]
    unpaired = (noisy([sizes, sizes], sizes, 0.4, samples, seed) for seed in range(60))
    found = [pk.best_threshold(r, current=1e6, below="A").decision for r in unpaired]
    assert found.count("change") <= 3


def test_a_real_loss_is_a_reason_to_change():
    assert simulate(1.3, 0.05, 5, seeds=40).count("change") >= 38


def test_the_gain_is_the_regret_saved_and_its_interval_holds_the_truth():
    result = swept()
    best = pk.best_threshold(result, current=20_000)
    saved = pk.regret(result, 20_000).mean - best.regrets[0].mean
    exact = pk.Result(
        ["A", "B"], result.n_range, [list(map(f, result.n_range)) for f in LINEAR.values()]
    )
    truth = pk.regret(exact, 20_000).mean - pk.regret(exact, best.value).mean
    assert (best.decision, best.gain.value) == ("change", pytest.approx(saved))
    assert 0 < best.gain.low < truth < best.gain.high < 1.5 * truth
    assert repr(best).startswith("Change the threshold from 20,000 to 100,000.")
    assert best.to_markdown().startswith("**Change")


def test_keep_undecided_and_no_question():
    assert pk.best_threshold(swept(), current=99_000).decision == "keep"
    best = pk.best_threshold(swept())
    assert best.decision is best.gain is None
    sizes = [1, 10, 100, 1000]
    rough = noisy([[1, 1, 1.5, 1.5], [1.5, 1.5, 1, 1]], sizes, 0.5)
    best = pk.best_threshold(rough, current=math.inf, below="A")
    assert best.decision == "undecided"
    assert best.gain.low < 0 < best.gain.high
    assert repr(best).startswith("Cannot tell")
    assert "To decide, measure size" in repr(best)


def test_bare_values_decide_nothing_but_a_failure_does():
    sizes = [1, 10, 100]
    best = pk.best_threshold(pk.Result(["A", "B"], sizes, [sizes, [5] * 3]), current=math.inf)
    assert (best.decision, math.isnan(best.gain.low)) == ("undecided", True)
    failing = pk.Result(["A", "B"], sizes, [[1, 10, None], [5] * 3])
    assert pk.best_threshold(failing, current=math.inf).decision == "change"


def test_pairing_cancels_a_drift_that_both_kernels_share():
    machine = SimulatedMachine(noise=0.01, load=lambda t: 2 + math.sin(40 * t))
    result = machine.sweep(LINEAR, pk.sizes(1e4, 1e6), budget=0.5)
    assert pk.best_threshold(result, current=50_000).decision == "change"


def test_the_worst_regret_includes_the_threshold_itself():
    result = pk.Result(["A", "B"], [1, 100], [[1, 100], [10, 10]])
    cost = pk.regret(result, 51)
    assert (cost.mean, cost.worst, cost.worst_size) == (0, pytest.approx(4), 50)
    assert pk.regret(result, 2).worst == pytest.approx(4)
    assert pk.regret(result, 51, weights={1: 1, 100: 1}).worst == 0
    assert "400.0% at size 50" in repr(pk.best_threshold(result, current=51))
    jump = pk.Result(["A", "B"], [1, 7, 8, 20], [[1, 1, 9, 9], [3] * 4])
    assert pk.regret(jump, 8).worst == 0


@pytest.mark.parametrize("noise", [0.01, 0.05, 0.3])
def test_no_row_contradicts_its_own_numbers(noise):
    sizes, seen = list(range(1, 41)), set()
    result = noisy([np.ones(40), np.geomspace(0.5, 2, 40)], sizes, noise, samples=8)
    other = noisy([np.geomspace(0.5, 2, 40)], sizes, noise, samples=8, seed=1)
    rows = [
        (r.ratio_low, r.ratio_high, r.outcome) for r in result.table("A").rows if r.label == "B"
    ]
    rows += [(c.low, c.high, c.outcome) for c in pk.compare(result, other).changes]
    for low, high, outcome in rows:
        equal = "tie" if low >= 1 / 1.1 and high <= 1.1 else "unclear"
        expected = "slower" if low > 1.03 else "faster" if high < 1 / 1.03 else equal
        assert outcome.replace("same", "tie") == expected
        seen.add(expected)
    assert len(seen) > 1


def test_a_wide_interval_is_never_a_tie_or_the_same():
    before, after = ([[[1e-3 * t for t in row]]] for row in ([1, 3, 0.5], [2, 6, 1.1]))
    found = pk.compare(*(pk.Result(["f"], [1], cells) for cells in (before, after)))
    assert found.changes[0].outcome == "unclear"
    assert "No change" not in found.verdict
    steady = noisy(np.ones((2, 5)), range(1, 6), 0.01)
    cells = [[*row[:4], [0.5, 1, 2]] for row in steady.samples]
    partly = pk.Result(["A", "B"], range(1, 6), cells)
    assert steady.verdict.startswith("A tie")
    assert "unclear whether 'A' and 'B' differ at size 5" in partly.verdict
    assert pk.Map([1, 2], [steady, steady]).verdict.startswith("A tie")
    assert "unclear" in pk.Map([1, 2], [steady, partly]).verdict
    assert pk.Result(["A", "B"], [1], [[1.0], [1.01]]).table().rows[1].outcome == "unclear"


def test_passing_max_time_is_no_proof_of_a_gain():
    def decision(seed, slowdown):
        costs = {"A": lambda n: n, "B": lambda n: slowdown * n}
        sizes, machine = [10**4, 10**5, 3 * 10**5, 10**6], SimulatedMachine(seed, noise=0.02)
        result = machine.sweep(costs, sizes, max_time=3e-4, budget=0.1)
        return pk.best_threshold(result, current=1e5, below="A").decision

    assert "change" not in [decision(seed, 1) for seed in range(20)]
    assert decision(0, 5) == "change"


@pytest.mark.parametrize(("shift", "word"), [(0, "change"), (0.6, "undecided")])
def test_a_rules_gain_varies_with_whole_processes_and_not_with_their_single_sizes(shift, word):
    rng = np.random.default_rng(0)
    processes = [Process(f"p{k}", None) for k in range(3)]
    offsets = shift * np.array([-1, 0, 1])

    def cell(logs):
        return Samples(np.exp(logs), range(3), range(3), None, processes)

    old = [cell(0.4 + offsets + rng.normal(0, 0.3, 3)) for _ in range(32)]
    assert confirm(old, [cell(np.zeros(3))] * 32, [1 / 32] * 32, 0.02).word == word
