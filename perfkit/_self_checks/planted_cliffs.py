"""How often a sweep finds a planted cliff on a simulated clock, and how often it makes one up."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

from perfkit._machine.progress import Draw as Progress
from perfkit._measure import sizes, sweep
from perfkit._results.explaining.cliffs import Cliff

NOISE, WITHIN = 0.05, 0.05
_SEEDS = 100
_RANGE = (100, 1_000_000)
_SPELL_S, _SLOWED = 0.05, 1.6  # how long a neighbour stays busy or idle on average, and its cost

# Nanoseconds at a size.
CURVES: dict[str, Callable[[float], float]] = {
    "linear with an overhead": lambda n: 20_000 + 2 * n,
    "n log n": lambda n: 20_000 + n * math.log(n) / 4,
    "quadratic": lambda n: 20_000 + n * n / 500_000,
}


@dataclass(frozen=True)
class Planted:
    curve: str
    factor: float  # 1 plants nothing
    has_neighbour: bool
    runs: int
    found: int  # with the right factor, and within 5% of the place
    false: int  # runs with a cliff at any other place


def simulate(
    curve: str, factor: float, has_neighbour: bool, seed: int, budget: float | None = None
) -> tuple[float, list[Cliff]]:
    """The planted size, and the cliffs that a refining sweep finds."""
    rng, now, slowed, spell_ends = random.Random(seed), 0, 1.0, 0.0
    place = _RANGE[0] * (_RANGE[1] / _RANGE[0]) ** rng.uniform(0.02, 0.98)

    def kernel(n: int) -> None:
        nonlocal now, slowed, spell_ends
        if has_neighbour and now >= spell_ends:
            slowed, spell_ends = _SLOWED / slowed, now + 1e9 * rng.expovariate(1 / _SPELL_S)
        cost = CURVES[curve](n) * (factor if n >= place else 1) * slowed
        now += round(cost * rng.lognormvariate(0, NOISE))

    result = sweep([kernel], sizes(*_RANGE), clock=lambda: now, budget=budget, show_progress=False)
    return place, result.cliffs()


def score(curve: str, factor: float, has_neighbour: bool, runs: int) -> Planted:
    found = false = 0
    for seed in range(runs):
        place, cliffs = simulate(curve, factor, has_neighbour, seed)
        there = [cliff for cliff in cliffs if factor != 1 and cliff.low < place <= cliff.high]
        found += any(
            abs(cliff.size / place - 1) <= WITHIN and abs(math.log(cliff.factor / factor)) < 0.2
            for cliff in there
        )
        false += len(cliffs) > len(there)
    return Planted(curve, factor, has_neighbour, runs, found, false)


def measure_planted(on_progress: Progress) -> list[Planted]:
    rows = [(c, f, busy) for busy in (False, True) for f in (1.5, 1 / 1.5, 3, 1) for c in CURVES]
    found = []
    for place, row in enumerate(rows):
        on_progress(place / len(rows), row[0])
        found.append(score(*row, _SEEDS))
    return found
