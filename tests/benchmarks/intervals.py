"""How often the interval from `processes=8` holds the crossover that other such sweeps find.

`python -m tests.benchmarks.intervals [RUNS]` adds NumPy against numexpr to the race's six pairs.
"""

import sys

import numexpr
import numpy as np

from perfkit._cli.output import print_table
from perfkit._cli.race_answers import _coverage
from perfkit._self_checks.coverage import measure_coverage
from perfkit._self_checks.pairs import PAIRS, Pair

if __name__ == "__main__":
    PAIRS["NumPy or numexpr: 2*a + 3*b*a"] = Pair(
        lambda a, b: 2 * a + 3 * b * a,
        lambda a, b: numexpr.evaluate("2*a + 3*b*a", {"a": a, "b": b}),
        lambda n: tuple(np.random.default_rng(n).random((2, n))),
        (50_000, 10_000_000),
    )
    runs = int(sys.argv[1]) if sys.argv[1:] else 20
    print_table(_coverage(measure_coverage("processes", runs, lambda *_: None)))
