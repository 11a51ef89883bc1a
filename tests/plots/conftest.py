import numpy as np
import pytest

from perfkit._results import Result

SIZES = [10**power for power in range(1, 8)]


def _simulate(costs, sizes=SIZES, **fields):
    """A result from cost functions in nanoseconds, with 1% noise. A cost of None is skipped."""
    noise = np.random.default_rng(0)
    samples = [
        [cost(n) and 1e-9 * cost(n) * noise.lognormal(0, 0.01, 9) for n in sizes]
        for cost in costs.values()
    ]
    return Result(costs, sizes, samples, **fields)


@pytest.fixture
def simulate():
    return _simulate


@pytest.fixture
def crossing():
    """'small' wins below 20,000 and 'large' above."""
    costs = {"small": lambda n: 100 + n, "large": lambda n: 10_100 + n / 2}
    return _simulate(costs, bytes=[8 * n for n in SIZES], xlabel="elements", title="A sum")
