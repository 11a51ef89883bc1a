"""Audits of six real choices, the cost of recording, and a predicted saving against the true one.

`python -m tests.benchmarks.audits [CHECK...]`. They need pandas, scikit-learn and PyTorch.
"""

import math
import operator
import sys
import time
import timeit
from statistics import median

import numpy as np

import perfkit as pk

rng = np.random.default_rng()


def pandas_operators(**options):
    import pandas as pd

    return pk.audit(
        {"+": operator.add, "/": operator.truediv, "**": operator.pow},
        pk.sizes(3e4, 5e6),
        lambda n: (pd.Series(rng.random(n) + 1), pd.Series(rng.random(n))),
        constant="pandas.core.computation.expressions._MIN_ELEMENTS",
        labels=["numpy", "numexpr"],
        **options,
    )


def pandas_isin(**options):
    import pandas as pd

    return pk.audit(
        lambda series: series.isin(range(10)),
        pk.sizes(100, 4e6),
        lambda n: pd.Series(rng.integers(1000, size=n)),
        constant="pandas.core.algorithms._MINIMUM_COMP_ARR_LEN",
        labels=["hash table", "np.isin"],
        **options,
    )


def scipy_convolve(**options):
    from scipy import signal

    return pk.audit(
        {m: lambda a, b, m=m: signal.convolve(a, b, method=m) for m in ("direct", "fft")},
        pk.sizes(10, 30_000),
        lambda n, m: (rng.random(n), rng.random(m)),
        y_range=pk.sizes(10, 10_000),
        chooser=signal.choose_conv_method,
        **options,
    )


def numpy_isin(**options):
    return pk.audit(
        {kind: lambda a, b, kind=kind: np.isin(a, b, kind=kind) for kind in ("table", "sort")},
        pk.sizes(1, 5000),
        lambda ratio: tuple(rng.integers(ratio * 200_000, size=(2, 100_000))),
        chooser=lambda a, b: "table" if np.ptp(b) <= 6 * (a.size + b.size) else "sort",
        xlabel="range of the values over their number",
        **options,
    )


def sklearn_neighbors(**options):
    from sklearn.neighbors import NearestNeighbors

    def by(name):
        return lambda x: NearestNeighbors(algorithm=name).fit(x).kneighbors(x[:500])[1]

    return pk.audit(
        {name: by(name) for name in ("kd_tree", "brute")},
        pk.sizes(100, 10_000, 5),
        lambda *shape: rng.random(shape),
        y_range=[2, 4, 6, 8, 11, 15, 16, 24],
        chooser=lambda x: NearestNeighbors(algorithm="auto").fit(x)._fit_method,
        **options,
    )


def torch_cdist(**options):
    import torch

    modes = {"direct": "donot_use_mm_for_euclid_dist", "product": "use_mm_for_euclid_dist"}
    return pk.audit(
        {name: lambda x, m=mode: torch.cdist(x, x, compute_mode=m) for name, mode in modes.items()},
        pk.sizes(4, 400),
        lambda n: 1000 + torch.rand(n, 16),
        chooser=lambda x: "product" if len(x) > 25 else "direct",
        **options,
    )


def recording():
    """The nanoseconds that it adds to a call."""

    def python(values, more=None):
        return values

    def cost(statement):
        names = {"python": python, "math": math, "values": [1.0], "sizes": sizes}
        return min(timeit.repeat(statement, globals=names, number=100_000, repeat=9)) * 1e4

    sizes = iter(range(10**9))
    rows = {
        "a Python function": (python, len, "python(values)"),
        "two sizes": (python, lambda a, b: (len(a), len(b)), "python(values, values)"),
        "a compiled function": (math.fsum, len, "math.fsum(values)"),
        "a new size in every call": (python, abs, "python(next(sizes))"),
    }
    for name, (function, size_of, statement) in rows.items():
        before = cost(statement)
        with pk.record(function, size_of):
            print(f"{name}: {cost(statement) - before:.0f} ns")


def replay():
    """A program calls pandas' `isin`, and runs again under the constant that the audit advises."""
    import pandas as pd
    from pandas.core import algorithms

    lengths = np.clip(rng.lognormal(math.log(100_000), 1.5, 300), 100, 4e6).astype(int)
    columns = [pd.Series(rng.integers(1000, size=n)) for n in lengths]

    def program():
        start = time.perf_counter()
        for column in columns * 5:
            column.isin(range(10))
        return time.perf_counter() - start

    program()
    with pk.record(pd.Series.isin) as calls:
        program()
    audit, today, saved = pandas_isin(weights=calls), algorithms._MINIMUM_COMP_ARR_LEN, []
    for _ in range(9):
        before, algorithms._MINIMUM_COMP_ARR_LEN = program(), audit.value
        after, algorithms._MINIMUM_COMP_ARR_LEN = program(), today
        saved.append(before - after)
    return f"{audit.answer}\nThe replay saved {median(saved):.3g} s."


AUDITS = [pandas_operators, pandas_isin, scipy_convolve, numpy_isin, sklearn_neighbors, torch_cdist]
CHECKS = {check.__name__: check for check in [*AUDITS, recording, replay]}

if __name__ == "__main__":
    for name in sys.argv[1:] or CHECKS:
        start = time.monotonic()
        print(f"{CHECKS[name]() or ''}\n{name}: {time.monotonic() - start:.0f} s\n", flush=True)
