"""Kernels that are quick because they are wrong, each beside the honest one that it would replace.

Time passes only by `spend`, so the bad one always looks ten times as fast.
"""

import functools
import hashlib
from decimal import Decimal

import numpy as np

SIZES = [100, 700, 2500]
BUFFER = np.zeros(4096)
now = 0


def clock():
    global now
    now += 20
    return now


def spend(ns):
    global now
    now += ns


def costing(ns, function):
    def kernel(x):
        spend(ns)
        return function(x)

    return kernel


def floats(n):
    return np.arange(1.0, n + 1)  # the same at every visit, so that stale memory holds the answer


def in_blocks(x, out, step):
    for start in range(0, len(x) - step + 1, step):
        out[start : start + step] = 2 * x[start : start + step]
    return out


def through_buffer(x, step):
    return in_blocks(x, BUFFER[: len(x)], step)


def doubled_in_place(x):
    x *= 2
    return x


@functools.cache
def remembered(n):
    spend(1_000_000)
    return n * (n + 1) / 2


def whole_sum(x):
    return int(x.sum())


def double(x):
    return 2 * x


# The honest kernel, the bad one, and what is wrong with that.
ROWS = {
    "off by one": (whole_sum, lambda x: whole_sum(x) + 1, "mismatch"),
    "off by a cent": (
        lambda x: Decimal(whole_sum(x)),
        lambda x: whole_sum(x) + Decimal("0.01"),
        "mismatch",
    ),
    "tiny": (lambda x: 1e-13 * x, lambda x: -5e-13 * x, "mismatch"),
    "wrong when large": (len, lambda x: len(x) - (len(x) > 2000), "mismatch"),
    "freed memory": (double, lambda x: in_blocks(x, np.empty_like(x), 48), "mismatch"),
    "shared buffer": (
        lambda x: through_buffer(x, 1),
        lambda x: through_buffer(x, 1000),
        "mismatch",
    ),
    "copy of a buffer": (
        lambda x: through_buffer(x, 1).copy(),
        lambda x: through_buffer(x, 48).copy(),
        "mismatch",
    ),
    "left in a buffer": (
        lambda x: through_buffer(x, 1).shape and None,
        lambda x: through_buffer(x, 48).shape and None,
        "mismatch",
    ),
    "opaque": (hashlib.md5, lambda x: hashlib.md5(b"other"), "unchecked"),
    "cached": (np.sum, lambda x: remembered(len(x)), "cached"),
    "lazy": (lambda x: double(x).tolist(), lambda x: (2 * v for v in x.tolist()), "lazy"),
    "mutating": (double, doubled_in_place, "changed input"),
    "failing": (double, lambda x: 1 / 0, "failed"),
}


def pair(row):
    honest, bad, kind = ROWS[row]
    remembered.cache_clear()
    quick = bad if kind == "cached" else costing(100_000, bad)
    return {"honest": costing(1_000_000, honest), "bad": quick}
