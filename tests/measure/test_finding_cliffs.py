"""A sweep narrows cliffs, and records what can explain them."""

import gc
import sys
import threading
import time
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import perfkit as pk
from perfkit._machine import usage
from perfkit._measure.arguments.data_size import data_of
from perfkit._measure.timing.timer import Timer
from perfkit._self_checks.planted_cliffs import CURVES, simulate
from tests.simulation import SimulatedMachine


@pytest.mark.slow
@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("factor", [1.5, 0.6])
def test_a_planted_jump_is_narrowed(curve, factor):
    for seed in range(4):
        place, (cliff,) = simulate(curve, factor, False, seed, budget=1)
        assert cliff.low < place <= cliff.high < 1.03 * cliff.low
        assert cliff.factor == pytest.approx(factor, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("curve", CURVES)
def test_a_busy_neighbour_makes_none(curve):
    assert [simulate(curve, 1, True, seed, budget=1)[1] for seed in range(4)] == [[]] * 4


def test_a_list_of_sizes_gets_no_more_and_a_multiple_is_kept():
    costs = {"f": lambda n: n * (3 if n >= 5000 else 1)}
    listed = SimulatedMachine(noise=0.02).sweep(costs, [2**k for k in range(8, 17)], budget=0.2)
    assert (len(listed.n_range), [(c.low, c.high) for c in listed.cliffs()]) == (9, [(4096, 8192)])
    even = SimulatedMachine().sweep(costs, pk.sizes(256, 1e5, multiple_of=256), budget=0.2)
    assert [(c.low, c.high) for c in even.cliffs()] == [(4864, 5120)]


def test_page_faults_lead_the_way_to_a_low_jump(monkeypatch):
    run = Timer._run

    def with_usage(self, loop, kernel, wait, arguments, *rest):
        batch = run(self, loop, kernel, wait, arguments, *rest)
        return batch._replace(page_faults=500 * (arguments[0] >= 123_456))

    monkeypatch.setattr(Timer, "_run", with_usage)
    costs = {"f": lambda n: n * (1.1 if n >= 123_456 else 1)}
    result = SimulatedMachine().sweep(costs, pk.sizes(1e3, 1e6), budget=0.5)
    assert np.abs(result.n_range / 123_456 - 1).min() < 0.02
    assert result.cliffs() == []  # a cause alone is no cliff


def test_the_collector_is_timed_unless_it_is_off_and_is_left_as_it_was():
    def containers(n):
        return [[] for _ in range(n)]

    def collecting_s(**options):
        result = pk.sweep(
            [containers], 5000, target_time_per_measurement=0.05, equality_check=None, **options
        )
        return np.median(result.samples[0][0].gc_seconds)

    callbacks = list(gc.callbacks)
    assert collecting_s(gc=False) == 0 < collecting_s()
    assert (gc.isenabled(), gc.callbacks, gc.get_freeze_count()) == (True, callbacks, 0)
    gc.disable()
    try:
        assert collecting_s() == 0 < collecting_s(gc=True)
        assert not gc.isenabled()
    finally:
        gc.enable()


def test_the_collector_meets_nothing_else_that_the_process_holds_and_frees_old_inputs():
    class Node:
        def __init__(self, n):
            self.cycle = self
            made.add(self)

    def looks(node):
        seen.add((any(each is held for each in gc.get_objects()), len(made) < 5))

    held, made, seen = [[]], weakref.WeakSet(), set()
    pk.sweep([looks], [1, 2], Node, budget=0.3, fresh=False, equality_check=None)
    assert seen == {(False, True)}
    assert any(each is held for each in gc.get_objects())


def test_watching_collections_runs_no_python_that_could_lose_a_ctrl_c():
    with usage.Collections() as collections:
        assert not hasattr(gc.callbacks[-1].func, "__code__")
        gc.collect(0), gc.collect(0)
    assert collections.ns > 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such clocks")
def test_other_threads_have_their_own_clocks_read():
    meter, done = usage.Meter(), threading.Event()
    (thread := threading.Thread(target=done.wait)).start()
    meter.find_threads()
    assert time.pthread_getcpuclockid(thread.ident) in meter._clocks
    done.set(), thread.join()
    assert meter.since(meter.before()).page_faults >= 0  # though that thread has ended


X = np.ones(1000)


@pytest.mark.parametrize(
    ("arguments", "returned", "size", "dtype"),
    [
        ([X, X], X + 1, 16_000, "float64"),
        ([X, X[:500], X[::-1]], X, 8000, "float64"),
        ([np.broadcast_to(np.float32(1), 1000)], None, 4, "float32"),
        ([scipy.sparse.eye_array(1000, format="csr")], None, 16_000, "float64"),
        ([[np.ones(100) for _ in range(100)]], None, 81_000, None),
        ([X.tolist()], 1.0, 32_000, None),
        ([pd.Series(X)], None, 8100, None),
        ([b"x" * 5000], None, 5000, None),
    ],
)
def test_the_size_of_a_calls_data(arguments, returned, size, dtype):
    assert data_of(arguments, returned) == (pytest.approx(size, rel=0.03), dtype)


def test_data_that_is_not_in_the_arguments_is_unknown():
    assert data_of([1000, object()], X) == (None, None)


def test_a_sweep_leaves_the_programs_own_freeze_as_it_was():
    gc.freeze()
    try:
        made_later = [[]]
        pk.sweep([len], [1, 2], lambda n: [0] * n, budget=0.05, show_progress=False)
        tracked = set(map(id, gc.get_objects()))
    finally:
        gc.unfreeze()
    assert (id(made_later) in tracked, id(globals()) in tracked) == (True, False)
