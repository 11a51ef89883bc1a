"""Kernels that are quick because they do not do the work."""

import asyncio
import functools
import io
import itertools
import math
import os
import re
import sqlite3
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import Future
from contextlib import closing

import numpy as np
import pytest

import perfkit as pk
from perfkit._machine.grid import make_grid
from perfkit._measure.checks.caches import CacheFinder, Pace
from perfkit._measure.job import checked_job
from tests.simulation import SimulatedMachine

SIZES = [10**4, 10**5, 10**6, 10**7]


def named(result, kind):
    return [label for each in result.warnings if each.kind == kind for label in each.kernels]


def test_an_answer_that_pandas_remembers_on_the_input():
    pandas = pytest.importorskip("pandas")
    kernels = {
        "property": lambda index: index.is_unique,
        "second reader": lambda index: not index.has_duplicates,
        "honest": lambda index: len(np.unique(index.to_numpy())) == len(index),
    }

    def run(**options):
        def setup(n):
            return pandas.Index(np.random.default_rng(0).permutation(n))

        return pk.sweep(kernels, [100_000], setup, target_time_per_measurement=0.1, **options)

    result = run()
    assert named(result, "cached") == ["property", "second reader"]
    assert "seems cached on its input" in result.warnings[0]
    assert result.verdict.startswith("The times of 'property' and 'second reader' may leave out")
    assert named(run(fresh=True), "cached") == []


def test_a_cache_on_the_input_that_a_slower_reader_shares():
    machine, seen = SimulatedMachine(), weakref.WeakSet()

    class Box:
        pass

    def reader(nanoseconds):
        def read(box):
            machine.spend(nanoseconds if box in seen else 1e7)
            seen.add(box)

        return read

    kernels = {"first": reader(100), "second": reader(900)}
    result = machine.run(kernels, [1], setup=lambda n: Box(), budget=1)
    assert named(result, "cached") == ["first", "second"]


def by_dict(function):
    known = {}
    return lambda n: known[n] if n in known else known.setdefault(n, function(n))


def behind_a_lambda(function):
    cached = functools.lru_cache(function)
    return lambda n: cached(n)


@pytest.mark.parametrize("remember", [functools.cache, behind_a_lambda, by_dict])
@pytest.mark.parametrize("answer", [lambda n: n / 3, lambda n: n > 0, np.ones_like])
def test_an_answer_that_the_kernel_remembers(remember, answer):
    machine = SimulatedMachine()

    def work(n):
        machine.spend(10 * n)
        return answer(n)

    recall = remember(work)
    kernels = {"cached": recall, "honest": work}
    machine.clock = lambda: machine.spend(1000) or machine.now
    result = machine.run(kernels, SIZES, budget=3)
    assert named(result, "cached") == ["cached"]
    assert pk.best_threshold(result, current=0, below="cached").decision == "undecided"


def test_the_first_touch_of_an_output_is_no_cache():
    machine, touched = SimulatedMachine(), set()

    def fill(out):
        machine.spend(2000 if len(out) in touched else 100 * len(out))
        touched.add(len(out))
        return out

    result = machine.run({"fill": fill}, [1000, 4000, 16_000, 64_000], setup=np.zeros, budget=0.2)
    assert named(result, "cached") == []


def test_a_cache_that_an_earlier_sweep_filled_is_still_found():
    total, in_dict = (cache(lambda n: sum(range(n))) for cache in (functools.cache, by_dict))
    for _ in range(2):
        kernels = {"direct": total, "wrapped": lambda n: total(n), "dict": in_dict}
        result = pk.sweep(kernels, [1000], budget=0.3)
        assert named(result, "cached") == list(kernels)


@pytest.mark.parametrize("per_shape", [False, True])
@pytest.mark.parametrize("n_range", [[1000], SIZES])
@pytest.mark.parametrize("returns", ["new", "buffer", "input", "nothing"])
def test_a_kernel_that_compiles_gets_no_warning(per_shape, n_range, returns):
    machine, compiled, buffer = SimulatedMachine(), set(), np.zeros(3)

    def kernel(n, items):
        machine.spend(2000 if n * per_shape in compiled else 5e7)
        compiled.add(n * per_shape)
        return {"new": n / 3, "buffer": buffer, "input": items[0], "nothing": None}[returns]

    result = machine.run([kernel], n_range, setup=lambda n: (n, [n / 7]), budget=1)
    assert result.warnings == ()


@pytest.mark.parametrize(
    "make",
    [
        lambda n: (k for k in range(n)),
        lambda n: map(abs, (k for k in range(n))),
        lambda n: {"items": (k for k in range(n))},
    ],
)
def test_an_input_that_is_used_up_is_set_up_for_each_call(make):
    machine, lengths = SimulatedMachine(), set()

    def count(given):
        items = list(given["items"] if isinstance(given, dict) else given)
        lengths.add(len(items))
        machine.spend(1e5 * len(items))
        return sum(items)

    result = machine.run([count, count], [3, 30], setup=make, budget=0.2, memory=True)
    np.testing.assert_allclose(result.timings_s, [[3e-4, 3e-3]] * 2)
    assert (lengths, [each.kind for each in result.warnings]) == ({3, 30}, ["changed input"])


def test_an_open_file_is_read_from_its_start(tmp_path):
    (tmp_path / "lines").write_text("a\nb\n")
    machine, seen, opened = SimulatedMachine(), set(), []

    def setup():
        opened.append((tmp_path / "lines").open())
        return opened[-1]

    machine.run([machine.taking(1e6, lambda f: seen.add(f.read()))], setup=setup, budget=0.02)
    assert seen == {"a\nb\n"}
    for file in opened:
        file.close()


def test_a_generator_that_setup_cannot_renew_is_an_error():
    only = (k for k in range(9))
    with pytest.raises(TypeError, match="same generator every time"):
        SimulatedMachine().run([sum], [1], setup=lambda n: only)


def test_random_generators_are_not_called_a_mismatch_but_wrong_kernels_are():
    machine, rng = SimulatedMachine(), np.random.default_rng(0)
    total = machine.taking(1e6, sum)
    result = machine.run(
        [total, total], [5], setup=lambda n: (x for x in rng.random(n)), budget=0.1
    )
    assert [each.kind for each in result.warnings] == ["changed input", "unchecked"]
    with pytest.raises(pk.MismatchError):
        machine.run([total, max], [5], setup=lambda n: (k for k in range(n)))


def test_kernels_that_write_random_data_to_an_argument_are_no_mismatch_either():
    machine, rng = SimulatedMachine(), np.random.default_rng(0)
    fill = machine.taking(1e6, lambda items, out: np.copyto(out, list(items)))

    def setup(n):
        return (x for x in rng.random(n)), np.zeros(n)

    result = machine.run([fill, fill], [5], setup=setup, budget=0.1)
    assert "unchecked" in [each.kind for each in result.warnings]


def test_only_what_reading_uses_up_is_set_up_for_each_call(tmp_path):
    (tmp_path / "text").write_text("ab")
    with (
        (tmp_path / "log").open("w") as log,
        (tmp_path / "text").open() as text,
        closing(sqlite3.connect(":memory:")) as database,
    ):
        for shared, kind in [
            (log, "uncopied input"),
            (database.cursor(), "uncopied input"),
            ((k for k in itertools.count()), "changed input"),
        ]:
            machine = SimulatedMachine()
            result = machine.run([machine.taking(1e5, id)], setup=lambda x=shared: x, budget=0.02)
            assert [each.kind for each in result.warnings] == [kind]
        with pytest.raises(TypeError, match="same TextIOWrapper every time"):
            SimulatedMachine().run([lambda file: file.read()], setup=lambda: text)


def test_a_cached_truth_value_is_found_at_one_size_and_for_every_thread_count():
    machine = SimulatedMachine()
    is_big = functools.cache(lambda n: machine.spend(1e6) or n > 0)
    kernels = {"wrapped": lambda n: is_big(n), "by dict": by_dict(is_big.__wrapped__)}
    machine.clock = lambda: machine.spend(1000) or machine.now
    assert named(machine.run(kernels, [1], budget=0.03), "cached") == ["wrapped"]
    for result in machine.run(kernels, [2, 3], threads=[1, 2], budget=0.05):
        assert named(result, "cached") == ["wrapped", "by dict"]


def test_a_kernel_that_only_caches_its_tools_gets_no_warning():
    buffer, pattern = functools.cache(np.empty), functools.cache(re.compile)
    kernels = [
        lambda x: np.multiply(x, 2, out=buffer(len(x))),
        lambda x: pattern("a").match("a") is not None,
        lambda x: x * buffer(1).size,
    ]
    result = pk.sweep(kernels, [10, 10**6], np.ones, equality_check=None, budget=0.5)
    assert named(result, "cached") == []


def test_every_call_starts_with_no_gradient():
    torch = pytest.importorskip("torch")
    machine, found = SimulatedMachine(), []

    def gradient(x):
        found.append(x.grad)
        (x * x).sum().backward()
        return x.grad

    def through_a_model(model, optimiser):
        found.append(model.weight.grad)
        model(torch.ones(1)).backward()
        optimiser.step()
        assert optimiser.param_groups[0]["params"][0] is model.weight

    def training(n):
        model = torch.nn.Linear(1, 1)
        return model, torch.optim.SGD(model.parameters(), 0.1)

    for kernel, setup in (
        (gradient, lambda n: torch.ones(n, requires_grad=True)),
        (through_a_model, training),
    ):
        result = machine.run([machine.taking(1e6, kernel)] * 2, [3], setup=setup, budget=0.15)
        assert [each.kind for each in result.warnings] == ["changed input"]
    assert set(found) == {None}


def lazy_results():
    polars, pandas = pytest.importorskip("polars"), pytest.importorskip("pandas")
    yield polars.DataFrame({"x": [1]}).lazy()
    yield {"plans": [polars.DataFrame({"x": [1]}).lazy()]}
    yield pandas.DataFrame({"x": [1]}).groupby("x")
    yield pytest.importorskip("dask.array").ones(3)
    yield 1, Future()
    yield 1, iter([1])


def test_a_lazy_result_gets_a_warning():
    for plan in lazy_results():
        machine = SimulatedMachine()
        kernels = {"lazy": machine.taking(1e5, lambda plan=plan: plan)}
        kernels["eager"] = machine.taking(1e6, lambda: plan if isinstance(plan, tuple) else 1)  # noqa: B023
        result = machine.run(kernels, budget=0.02)
        assert "lazy" in named(result, "lazy")
        assert "may leave out the work" in result.verdict


def test_a_plan_that_sync_collects_is_compared_and_gets_no_warning():
    polars = pytest.importorskip("polars")
    machine, frame = SimulatedMachine(), polars.DataFrame({"x": [1, 2]})
    plans = [machine.taking(1e6, plan) for plan in (frame.lazy, frame.reverse().lazy)]
    options = {"sync": polars.LazyFrame.collect, "budget": 0.2}
    assert "only making the plan was timed" in machine.run(plans, budget=0.2).warnings[0]
    assert machine.run(plans[:1] * 2, **options).warnings == ()
    with pytest.raises(pk.MismatchError):
        machine.run(plans, **options)


def test_what_only_looks_lazy_gets_no_warning():
    eager = type("DataArray", (), {"__dask_graph__": lambda self: None})()
    for value in (eager, io.BytesIO(), range(3)):
        machine = SimulatedMachine()
        assert machine.run([machine.taking(1e6, lambda v=value: v)], budget=0.02).warnings == ()


def test_a_failed_command_is_a_failure_with_its_status(tmp_path):
    def exits(status):
        return subprocess.run([sys.executable, "-S", "-c", f"raise SystemExit({status})"])

    kernels = {
        "fails": lambda: exits(3),
        "works": lambda: exits(0),
        "works too": lambda: subprocess.run(["true"]),
        "fails later": lambda: subprocess.run(["mkdir", tmp_path / "once"], stderr=subprocess.PIPE),
    }
    result = pk.sweep(kernels, target_time_per_measurement=0.05)
    assert np.isfinite(result.timings_s[:, 0]).tolist() == [False, True, True, False]
    failed = {w.kernels: w.cause for w in result.warnings if w.kind == "failed"}
    assert "exit status 3" in failed["fails",]
    assert "exit status 1" in failed["fails later",]


def test_a_bare_exit_status_gets_a_warning():
    kernels = {"bad": lambda: os.system("exit 1"), "good": lambda: os.system("exit 0")}
    result = pk.sweep(kernels, equality_check=None, target_time_per_measurement=0.05)
    assert named(result, "exit status") == ["bad"]


def test_a_cancelled_kernel_is_skipped():
    def cancelled(n):
        if n == 3:
            raise asyncio.CancelledError
        return 1e6

    result = SimulatedMachine().sweep({"a": cancelled, "b": lambda n: 1e6}, [1, 2, 3], budget=0.2)
    assert np.isfinite(result.timings_s).tolist() == [[True, True, False], [True] * 3]
    assert result.warnings[0].cause == "CancelledError"


def test_the_items_of_an_iterator_are_dropped_unless_they_are_compared():
    machine = SimulatedMachine()
    kernel = machine.taking(1e6, lambda: (np.empty(2**17) for _ in range(1000)))
    tracemalloc.start()
    try:
        machine.run([kernel, kernel], equality_check=None, budget=0.01)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("kernels", "words"),
    [
        ([math.factorial, lambda n: math.factorial(n + 1)], "5,736 digits and .* 5,739 digits"),
        ([lambda n: [{math.factorial(n): 1}], lambda n: [{}]], "5,736 digits"),
        ([np.ones, lambda n: None], "the second returned None"),
        ([lambda n: None, np.ones], "the first returned None"),
    ],
)
def test_a_mismatch_is_described(kernels, words):
    with pytest.raises(pk.MismatchError, match=words):
        SimulatedMachine().run(kernels, [2000])


@pytest.mark.parametrize(("sizes", "grows"), [([1, 2, 4, 8], True), ([900, 20, 30, 25], False)])
def test_slow_first_calls_show_a_cache_only_if_they_grow_with_the_size(sizes, grows):
    finder = CacheFinder(checked_job(abs, make_grid(sizes, False, None), None, None).subject)
    for place, size in enumerate(sizes):
        finder.suspects(size, {0: Pace(3**place * 1e6, 5000)})
    assert bool(finder.examine(0, size, [1], lambda _: (None, 5000), True)) == grows
