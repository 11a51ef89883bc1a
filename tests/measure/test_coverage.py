"""How often intervals hold, on seeded simulated machines."""

from functools import cache
from statistics import median

import pytest

from perfkit._measure import sizes
from tests import simulation
from tests.simulation import BUDGET, SCENARIOS, SEEDS, SimulatedMachine

pytestmark = pytest.mark.slow
answers = cache(simulation.answers)


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_interval_holds_the_planted_value(name):
    hits = sum(c.low <= SCENARIOS[name].planted <= c.high for c in answers(name))
    assert hits >= 0.9 * len(SEEDS)


def test_the_interval_is_narrow_at_two_percent_noise():
    assert median(c.high / c.low for c in answers("smooth")) < 1.15


@pytest.mark.parametrize("name", ["smooth", "jump", "drift"])
def test_the_crossover_is_found_within_five_percent(name):
    close = sum(abs(c.size / SCENARIOS[name].planted - 1) < 0.05 for c in answers(name))
    assert close >= 0.95 * len(SEEDS)


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ({"noise": 0.02, "load": lambda t: 1 + t}, "A tie"),
        ({"noise": 0.1, "visit_noise": 0.1, "outliers": 0.1}, "unclear whether"),
    ],
    ids=["drift", "wild"],
)
def test_identical_kernels_have_no_winner(machine, words):
    twins = {"a": lambda n: 20 * n, "b": lambda n: 20 * n}
    results = [
        SimulatedMachine(seed, **machine).sweep(twins, sizes(1e3, 1e5, 15), budget=BUDGET)
        for seed in range(100)
    ]
    assert sum(r.verdict.startswith(("A tie", "Too noisy")) for r in results) >= 95
    assert sum(words in r.verdict for r in results) >= 80
