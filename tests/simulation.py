"""Simulated machines: kernels that advance a clock by a planted cost instead of doing work."""

import math
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import median

from perfkit._measure import sizes, sweep


class SimulatedMachine:
    """A clock in nanoseconds that moves only when one of its kernels runs.

    Each noise is the standard deviation of a log time: `noise` is drawn for each call,
    `visit_noise` for each kernel at each setup, and `process_noise` once for each kernel.
    `outliers` is the share of calls that are held up, by a Pareto factor. `load` maps the time in
    seconds to a slowdown.
    """

    def __init__(
        self, seed=0, noise=0.0, visit_noise=0.0, process_noise=0.0, outliers=0.0, load=None
    ):
        self.now = 0
        self.calls = 0
        self._random = random.Random(seed)
        self._noise = noise
        self._visit_noise = visit_noise
        self._process_noise = process_noise
        self._outliers = outliers
        self._load = load
        self._visit_bias = {}

    def clock(self):
        return self.now

    @property
    def seconds(self):
        return self.now * 1e-9

    def spend(self, nanoseconds):
        self.now += round(nanoseconds)

    def setup(self, n):
        self._visit_bias = {}
        return n

    def kernel(self, cost):
        """A kernel of the size that takes `cost(n)` nanoseconds, and returns None."""
        gauss = self._random.gauss
        process_bias = gauss(0, self._process_noise)

        def run(n):
            if run not in self._visit_bias:
                self._visit_bias[run] = process_bias + gauss(0, self._visit_noise)
            time = cost(n) * math.exp(gauss(self._visit_bias[run], self._noise))
            if self._outliers and self._random.random() < self._outliers:
                time *= self._random.paretovariate(1.5)
            self.calls += 1
            self.now += round(time * self._load(self.seconds) if self._load else time)

        return run

    def sweep(self, costs, n_range, **options):
        """Sweep kernels made from a dict of label to cost function."""
        kernels = {label: self.kernel(cost) for label, cost in costs.items()}
        return self.run(kernels, n_range, **{"setup": self.setup, **options})

    def run(self, kernels, n_range=None, **options):
        """Sweep any kernels on this machine's clock."""
        return sweep(kernels, n_range, clock=self.clock, **options)

    def taking(self, nanoseconds, function):
        """`function`, at a fixed simulated cost."""

        def run(*arguments):
            self.spend(nanoseconds)
            return function(*arguments)

        return run


LINEAR = {"A": lambda n: n, "B": lambda n: 50_000 + n / 2}


@dataclass(frozen=True)
class Scenario:
    """Two costs that cross once, at `planted`, on a machine with the given noise."""

    costs: dict[str, Callable]
    planted: float
    machine: dict = field(default_factory=dict)

    def run(self, seed, **options):
        # The grid moves with the seed, so that no result owes anything to where its sizes fall.
        shift = 2 ** random.Random(seed).random()
        n_range = sizes(round(self.planted / 10 / shift), round(self.planted * 10 / shift), 7)
        return SimulatedMachine(seed, **self.machine).sweep(self.costs, n_range, **options)


SCENARIOS = {
    "smooth": Scenario(LINEAR, 100_000, {"noise": 0.02}),
    "jump": Scenario(
        {"A": lambda n: 3 * n if n < 35_000 else 9 * n, "B": lambda n: 5 * n},
        35_000,
        {"noise": 0.02},
    ),
    "near-parallel": Scenario(
        {"A": lambda n: n, "B": lambda n: n * (n / 100_000) ** -0.05}, 100_000, {"noise": 0.02}
    ),
    "heavy tails": Scenario(LINEAR, 100_000, {"noise": 0.05, "outliers": 0.2}),
    "drift": Scenario(
        LINEAR,
        100_000,
        {"noise": 0.02, "load": lambda t: 1.2 + 0.2 * math.sin(30 * t) + 0.5 * t},
    ),
    "visits and processes": Scenario(
        LINEAR, 100_000, {"noise": 0.02, "visit_noise": 0.04, "process_noise": 0.01}
    ),
}

SEEDS = range(200)
# A tenth of the default: quicker to simulate, and harder, since there are fewer samples.
BUDGET = 0.24


def answers(name):
    """The crossover of each seed that found exactly one."""
    found = (SCENARIOS[name].run(seed, budget=BUDGET).crossovers() for seed in SEEDS)
    return [crossovers[0] for crossovers in found if len(crossovers) == 1]


if __name__ == "__main__":
    for name in sys.argv[1:] or SCENARIOS:
        planted, found = SCENARIOS[name].planted, answers(name)
        held = sum(c.low <= planted <= c.high for c in found)
        width = median(c.high / c.low for c in found)
        error = median(abs(c.size / planted - 1) for c in found)
        print(f"| {name} | {len(found)} | {held} | {width:.2f} | {error:.1%} |")
