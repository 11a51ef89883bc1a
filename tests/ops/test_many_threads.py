"""Large calls of the usual shapes have a piece for each of 64 threads, and keep their bits."""

import numpy as np
import pytest
import scipy.sparse

import perfkit as pk
from perfkit._runtime import pool
from perfkit._studies.samples import power_law, stencil

THREADS = 64


def values(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def product(m, k, n):
    return pk.matmul, values(m, k), values(k, n)


def with_one_heavy_row():
    heavy = scipy.sparse.csr_array(values(1, 500_000))
    return scipy.sparse.vstack([scipy.sparse.eye_array(99, 500_000, dtype="f4"), heavy], "csr")


CALLS = {
    "add": lambda: (pk.add, values(2_000_000), values(2_000_000)),
    "add to few rows": lambda: (pk.add, values(2, 1_000_000), values(1_000_000)),
    "sum": lambda: (pk.sum, values(4_000_000)),
    "sum of few rows": lambda: (pk.sum, values(3, 2_000_000), 1),
    "sum of few columns": lambda: (pk.sum, values(2_000_000, 3), 0),
    "sum down a square": lambda: (pk.sum, values(2000, 2000), 0),
    "softmax of one row": lambda: (pk.softmax, values(4_000_000)),
    "transpose": lambda: (pk.transpose, values(2000, 2000)),
    "square product": lambda: product(512, 512, 512),
    "few rows": lambda: product(12, 2048, 4096),
    "one row": lambda: product(1, 2048, 4096),
    "one column": lambda: product(4096, 2048, 1),
    "long inner dimension": lambda: product(16, 300_000, 16),
    "long inner dimension, wider": lambda: product(100, 100_000, 100),
    "long inner dimension, one column": lambda: product(8, 1_000_000, 1),
    "batch": lambda: (pk.matmul, values(500, 32, 32), values(500, 32, 32)),
    "graph by a vector": lambda: (pk.matmul, power_law(50_000).astype("f4"), values(50_000)),
    "one heavy row": lambda: (pk.matmul, with_one_heavy_row(), values(500_000)),
    "banded CSC": lambda: (pk.matmul, stencil(300_000).astype("f4").tocsc(), values(300_000)),
    "sparse by sparse": lambda: (pk.matmul, *[stencil(20_000).astype("f4")] * 2),
}
# These wait for memory, which fewer threads keep busy.
FEWER = {"sum down a square": 16, "transpose": 32}


def threads_in_the_last_job():
    goals = pool._memory[pool._SLOTS + pool._GOAL :: pool._SLOT_WORDS]
    return goals.count(pool._memory[pool._DONE])


@pytest.mark.parametrize("name", CALLS)
def test_there_is_a_piece_for_each_thread(name):
    function, *arguments = CALLS[name]()
    alone = function(*arguments, impl="serial")
    pk.set_num_threads(THREADS)
    everyone = [(0, pk.Choice("parallel", {"threads": THREADS}))]
    before, rule = pool._memory[pool._DONE], pk.explain(function, *arguments).rule
    with pk.thresholds.override(rule, "float32", pk.thresholds.Rule(everyone, wake=0)):
        shared = function(*arguments)
    assert pool._memory[pool._DONE] > before
    assert threads_in_the_last_job() >= 0.9 * FEWER.get(name, THREADS)
    assert not (shared != alone).sum()
