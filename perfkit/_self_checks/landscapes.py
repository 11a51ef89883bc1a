"""Tuning on a simulated clock, where every candidate's true time is known."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from perfkit._machine.grid import sizes
from perfkit._measure import sweep
from perfkit._rules.regret import Cost, cost
from perfkit._rules.timings import measured
from perfkit._tuning.decorator import tunable
from perfkit._tuning.functions import problem_of
from perfkit._tuning.tunable import Tunable

GRID = {"block": [2**k for k in range(3, 13)], "threads": [1, 2, 4, 8], "unroll": [1, 2, 4, 8, 16]}
N_RANGE = sizes(1e3, 1e6, 10)
NOISE = 0.05

Nanoseconds = Callable[[int, int, int, int], float]  # of the size, block, threads and unroll


def smooth(seed: int, roughness: float = 0.0) -> Nanoseconds:
    """The best block grows with the size, and threads pay only at large ones."""
    rng = random.Random(seed)
    shift, launch, unrolled = rng.uniform(-1, 1), rng.uniform(2e4, 2e5), rng.uniform(0, 4)
    own = cache(lambda *params: random.Random(f"{seed}{params}").lognormvariate(0, roughness))

    def nanoseconds(n: int, block: int, threads: int, unroll: int) -> float:
        misfit = 0.04 * (math.log2(block * threads**0.5) - 0.5 * math.log2(n) - shift) ** 2
        misfit += 0.03 * (math.log2(unroll) - unrolled) ** 2
        serial = 100 * n * (1 + misfit) * own(block, threads, unroll)
        return float(serial / threads**0.8 + launch * (threads - 1))

    return nanoseconds


def unrelated(seed: int) -> Nanoseconds:
    """A candidate's parameters say nothing about its fixed cost, or its cost for each element."""

    def nanoseconds(n: int, *params: int) -> float:
        rng = random.Random(f"{seed}{params}")
        return 1e6 * rng.lognormvariate(0, 0.6) + 50 * n * rng.lognormvariate(0, 0.6)

    return cache(nanoseconds)


def equal(seed: int) -> Nanoseconds:
    return lambda n, *params: 100.0 * n


LANDSCAPES: dict[str, Callable[[int], Nanoseconds]] = {
    "smooth": smooth,
    "rugged": partial(smooth, roughness=0.15),
    "unrelated": unrelated,
}


class Simulation:
    def __init__(self, nanoseconds: Nanoseconds, seed: int) -> None:
        self.now, self._nanoseconds, rng = 0, nanoseconds, random.Random(seed)

        def work(n: int, *, block: int = 64, threads: int = 1, unroll: int = 1) -> None:
            self.now += round(nanoseconds(n, block, threads, unroll) * rng.lognormvariate(0, NOISE))

        self.function: Tunable = tunable(params=GRID, n_range=N_RANGE)(work)
        self.function.reset(save=False)

    def clock(self) -> int:
        return self.now

    def tune(self, budget: float) -> tuple[str, float]:
        """The decision, and the seconds that it took."""
        start = self.now
        report = self.function.tune(budget, save=False, clock=self.clock, show_progress=False)
        return report.decision, (self.now - start) * 1e-9

    def sweep_seconds(self) -> float:
        """What a default sweep of every candidate takes, with no added sizes."""
        start, kernels = self.now, problem_of(self.function).kernels
        sweep(kernels, list(N_RANGE), clock=self.clock, show_progress=False)
        return (self.now - start) * 1e-9

    def regret(self) -> Cost:
        """Of the rule in force on the true times, at the given sizes and halfway between them."""
        choices, ns = (
            self.function._candidates,
            sizes(N_RANGE[0], N_RANGE[-1], 2 * len(N_RANGE) - 1),
        )
        times = [[self._nanoseconds(int(n), *c.params.values()) for n in ns] for c in choices]
        return cost(self.function.choose, measured(choices, np.array(ns), np.log(times)), False)


@dataclass(frozen=True)
class Searched:
    landscape: str
    share: float  # of the time that sweeping every candidate takes
    untuned: float
    mean: float
    worst: float


def measure_search(seeds: int, on_progress: Callable[[float, str], None]) -> list[Searched]:
    found = []
    for place, (name, landscape) in enumerate(LANDSCAPES.items()):
        for seed in range(seeds):
            on_progress((place + seed / seeds) / len(LANDSCAPES), name)
            simulation = Simulation(landscape(seed), seed)
            whole, untuned = simulation.sweep_seconds(), simulation.regret().mean
            seconds = simulation.tune(whole / 10.5)[1]
            found.append(Searched(name, seconds / whole, untuned, *simulation.regret()[:2]))
    return found


def measure_equal(seeds: int, on_progress: Callable[[float, str], None]) -> list[str]:
    """The decisions where all candidates are equal."""
    decisions = []
    for seed in range(seeds):
        on_progress(seed / seeds, "equal candidates")
        decisions.append(Simulation(equal(seed), seed).tune(15)[0])
    return decisions
