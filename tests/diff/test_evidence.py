"""The statistics of `diff`, on simulated pairs of processes."""

import math
import random
from types import SimpleNamespace

import pytest

from perfkit._diff.pairing import Pairing
from perfkit._diff.survey import Row
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.timing.timer import Batch


class SimulatedPair:
    """Each process has a pace of its own for each row, and now and then a far slower one."""

    def __init__(self, factors, seed, spread, rare_calls, setups):
        self._factors, self._random, self._spread = factors, random.Random(seed), spread
        self._paces, self._rare_calls, self._setups = {}, rare_calls, setups
        self.seconds = 0

    def order(self):
        return [0, 1]

    def start(self, wanted):
        self._machine = self._random.lognormvariate(0, 0.3)
        self.seconds += 0.5

    def ask(self, side, patience, method, *arguments):
        if method == "time":
            return [Batch(self._call(side)) for _ in range(*arguments)]
        odd = 1.5 if self._random.random() < 0.03 else 1
        own = odd * self._random.lognormvariate(0, self._spread)
        self._paces[side] = 1e-3 * self._machine * own * self._factors[arguments[:2]] ** side
        self.seconds += self._setups.get(arguments[0], 0)
        return None

    def _call(self, side):
        gap, factor = self._rare_calls
        is_slow = side and self._random.random() < 1 / gap
        seconds = self._paces[side] * self._random.lognormvariate(0, 0.01) * factor**is_slow
        self.seconds += seconds
        return seconds


@pytest.fixture
def few_rounds(monkeypatch):
    monkeypatch.setattr("perfkit._diff.pairing.MOST_ROUNDS", 2)
    monkeypatch.setattr("perfkit._measure.sampling.table.ENOUGH_SAMPLES", 0)
    monkeypatch.setattr("perfkit._results.stats.blocks.ENOUGH_SAMPLES", 0)


def run(
    factors,
    seed,
    limit=0.05,
    spread=0.02,
    rare_calls=(1, 1),
    setups=None,
    budget=math.inf,
    band=0.03,
):
    setups = setups or {}
    rows = [Row(label, size, 1e-3, 2 * setups.get(label, 0.002)) for label, size in factors]
    pair = SimulatedPair(factors, seed, spread, rare_calls, setups)
    survey = SimpleNamespace(rows=rows, noise_band=band)
    pairing = Pairing(pair, survey, limit, Budget(budget, lambda: 1e9 * pair.seconds))
    pairing.run(lambda: None)
    at_sizes, overall = pairing.changes()
    return [*at_sizes, *overall], [len(set(pairing.cell(row, 0).processes)) for row in rows]


def everywhere(factor, kernels=1):
    return {(str(kernel), size): factor for kernel in range(kernels) for size in (1, 2, 3)}


@pytest.mark.slow
def test_repeated_looks_at_many_rows_rarely_fail_a_change_at_the_limit(few_rounds):
    found = [run(everywhere(1.05, kernels=4), seed)[0] for seed in range(60)]
    assert sum(any(row.low > 1.05 for row in rows) for rows in found) <= 3
    assert sum(all(row.low < 1.05 < row.high for row in rows) for rows in found) >= 54


@pytest.mark.parametrize(("factor", "word"), [(1, "same"), (1.1, "slower"), (0.8, "faster")])
def test_a_planted_change_is_named(factor, word, few_rounds):
    found = [run(everywhere(factor), seed)[0] for seed in range(20)]
    assert sum({row.outcome for row in rows} == {word} for rows in found) >= 19
    assert sum(rows[-1].low > 1.05 for rows in found) == 20 * (factor > 1)


@pytest.mark.parametrize(("gap", "factor"), [(10, 5), (10, 50), (50, 100)])
def test_rare_slow_calls_fail_the_gate_though_the_usual_call_is_the_same(gap, factor):
    found = [
        run(everywhere(1), seed, rare_calls=(gap, factor), budget=15)[0][-1] for seed in range(5)
    ]
    assert all(row.low > 1.05 for row in found)
    assert sum(row.low < 1 + (factor - 1) / gap < row.high for row in found) >= 4


def test_a_size_that_settled_early_is_not_judged_by_its_neighbours(few_rounds):
    rows, counts = run({("f", 1): 1.05, ("f", 2): 4, ("f", 3): 1.05}, 0, spread=0.005)
    assert counts[1] < counts[0]
    assert 3 < rows[1].low < 4 < rows[1].high


def test_a_slow_setup_costs_only_its_own_row():
    quick = everywhere(1, kernels=6)
    alone, beside = (
        run(rows, 0, limit=0.1, setups={"slow": 2}, budget=20)
        for rows in (quick, {("slow", 1): 1, **quick})
    )
    assert {row.outcome for row in alone[0]} == {"same"}
    assert {row.outcome for row in beside[0] if row.label != "slow"} == {"same"}
    assert beside[1][0] >= 3


def test_noisy_pairs_show_a_small_change_and_seldom_invent_one(monkeypatch, few_rounds):
    monkeypatch.setattr("perfkit._diff.pairing.MOST_PAIRS", 12)
    small, none = (
        [run(everywhere(factor), seed, band=0.01)[0][-1].outcome for seed in range(40, 80)]
        for factor in (1.04, 1)
    )
    assert small.count("slower") >= 36
    assert none.count("slower") + none.count("faster") <= 1


def test_timing_goes_on_only_where_the_interval_holds_the_limit(few_rounds):
    _, counts = run({("clear", 1): 3, ("equal", 1): 1, ("close", 1): 1.05}, 0, spread=0.005)
    assert counts[0] <= counts[1] <= 16
    assert counts[2] == 80


def test_a_row_that_may_be_past_the_limit_is_never_the_same(few_rounds):
    rows, _ = run({("f", 1): 1.01}, 0, limit=0.01, spread=0.005)
    assert [row.outcome for row in rows] == ["unclear"] * 2
