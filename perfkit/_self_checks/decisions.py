"""How often `best_threshold` says "change", on simulated timings whose truth is known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from perfkit._results import Result, Samples
from perfkit._results.choosing.constant import best_threshold

SEEDS = 200
_SIZES = [2**power for power in range(8, 21)]
_COUNTS = (1, 2, 3, 5, 10, 20, 50)
_CROSSOVER = 2**13


@dataclass(frozen=True)
class Decisions:
    """How many seeds gave each decision."""

    case: str
    noise: float
    samples: int
    change: int
    keep: int
    undecided: int


def simulate(slowdown: float, noise: float, samples: int, seeds: int = SEEDS) -> list[str]:
    """Each kernel is `slowdown` times slower on the other's side of the crossover.

    The current constant lies two octaves too high, or beyond all sizes if the kernels are equal.
    """
    sizes, found = np.array(_SIZES), []
    costs = sizes * 1e-9 * slowdown ** np.array([sizes >= _CROSSOVER, sizes < _CROSSOVER])
    current = 4 * _CROSSOVER if slowdown > 1 else 1e7
    for seed in range(seeds):
        draws = np.random.default_rng(seed).lognormal(0, noise, (*costs.shape, samples))
        cells = [
            [Samples(cell, range(samples), range(samples)) for cell in row]
            for row in costs[..., None] * draws
        ]
        result = Result(["below", "above"], sizes, cells)
        found.append(best_threshold(result, current=current, below="below").decision)
    return found


def measure_decisions(on_progress: Callable[[float, str], None]) -> list[Decisions]:
    cases = [("identical", 1, 0.05), ("identical", 1, 0.4), ("30% slower", 1.3, 0.05)]
    rows: list[Decisions] = []
    for name, slowdown, noise in cases:
        for samples in _COUNTS:
            on_progress(len(rows) / len(cases) / len(_COUNTS), f"decisions: {name}")
            found = simulate(slowdown, noise, samples)
            counts = [found.count(word) for word in ("change", "keep", "undecided")]
            rows.append(Decisions(name, noise, samples, *counts))
    return rows
