import gc
import inspect
import subprocess
import sys
import time
import weakref
from collections import deque

import numexpr
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import perfkit as pk
from perfkit._machine.threads import get_num_threads
from perfkit._measure import sizes, sweep
from tests.simulation import LINEAR, SimulatedMachine


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def thread_counts():
    pools = [pool["num_threads"] for pool in threadpool_info()]
    return get_num_threads(), numexpr.get_num_threads(), pools


def test_the_arguments_of_perfplot_come_first_and_in_order():
    # In another process, because perfplot changes matplotlib's style on import.
    theirs = python(
        "import inspect, perfplot; print(*inspect.signature(perfplot.bench).parameters)"
    )
    names = theirs.stdout.split()
    assert list(inspect.signature(sweep).parameters)[: len(names)] == names


def test_a_real_sweep_prints_nothing_and_loads_nothing_heavy():
    done = python(
        "import sys, perfkit\n"
        "result = perfkit.sweep([abs, int], [1, 2], budget=1)\n"
        "assert (result.timings_s > 0).all() and result.verdict\n"
        "assert not {'numba', 'matplotlib', 'scipy', 'ipywidgets'} & set(sys.modules)"
    )
    assert done.stdout == done.stderr == ""


def test_what_the_result_holds():
    result = SimulatedMachine().sweep(
        LINEAR,
        sizes(1e4, 1e6),
        work=lambda n: 8 * n,
        flops=lambda n: 2 * n,
        bytes=lambda n: 4 * n,
        xlabel="n",
        title="t",
        budget=0.5,
    )
    (crossover,) = result.crossovers()
    n = result.n_range
    assert crossover.size == pytest.approx(100_000, rel=0.001)
    assert crossover.work == 8 * crossover.size
    np.testing.assert_allclose(result.timings_s * 1e9, [n, 50_000 + n / 2], rtol=1e-4)
    np.testing.assert_array_equal([result.flops, result.bytes], [2 * n, 4 * n])
    assert (result.labels, result.xlabel, result.title) == (("A", "B"), "n", "t")
    assert result.machine.cores > 0
    assert result.warnings == ()
    assert result.samples[0][0].rounds == result.samples[1][0].rounds
    assert len(set(result.samples[0][0].visits)) >= 3


def test_three_lambdas_get_three_labels():
    machine = SimulatedMachine()
    kernels = [lambda n: machine.spend(1e6) for _ in range(3)]
    assert machine.run(kernels, [1]).labels == ("lambda #1", "lambda #2", "lambda #3")


def test_without_sizes_there_is_a_ranked_table():
    machine = SimulatedMachine()
    result = machine.run({"slow": lambda: machine.spend(3e6), "fast": lambda: machine.spend(1e6)})
    assert [row.label for row in result.table().rows] == ["fast", "slow"]
    assert result.verdict.startswith("'fast' is fastest: 'slow' takes 3.00x as long.")


def test_each_kernel_may_have_its_own_setup():
    machine = SimulatedMachine()
    kernels = {"a": machine.spend, "b": lambda x, y: machine.spend(x + y)}
    result = machine.run(kernels, [10**6], setup=[lambda n: n, lambda n: (n, 2 * n)])
    np.testing.assert_allclose(result.timings_s, [[1e-3], [3e-3]])


def test_kernels_run_on_the_latest_setup_and_one_size_is_alive():
    machine, state, alive, faults = SimulatedMachine(), {}, weakref.WeakValueDictionary(), []

    def setup(n):
        faults.extend(alive)
        state["n"] = n
        alive[n] = array = np.zeros(1)
        return n, array

    def kernel(cost):
        def run(n, _):
            faults.extend([n] * (state["n"] != n))
            machine.spend(cost(n))

        return run

    kernels = {label: kernel(cost) for label, cost in LINEAR.items()}
    assert machine.run(kernels, sizes(1e4, 1e6), setup=setup, budget=0.3).crossovers()
    assert faults == []
    assert not alive


def test_crossover_over_density():
    costs = {"dense": lambda d: 100e3, "sparse": lambda d: 10e3 + 900e3 * d}
    for n_range in (sizes(0.001, 1), [0.01, 0.05, 0.3, 0.9]):
        (crossover,) = SimulatedMachine(noise=0.01).sweep(costs, n_range, budget=0.5).crossovers()
        assert crossover.size == pytest.approx(0.1, rel=0.02)
        assert crossover.below == "sparse"


def test_every_crossover_of_three_kernels_is_refined():
    costs = {**LINEAR, "C": lambda n: 450_000 + n / 10}
    result = SimulatedMachine(noise=0.01).sweep(costs, sizes(1e4, 3e6), budget=4)
    found = [*result.crossovers(), *result.crossovers("A", "C")]
    assert [c.size for c in found] == pytest.approx([1e5, 1e6, 5e5], rel=0.03)
    assert all(c.high / c.low < 1.25 for c in found)


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("freak_calls", [1, 12, 10**9])
def test_a_freak_win_is_no_crossover(place, freak_calls):
    n_range, calls = sizes(5e3, 1e6), []

    def freakish(n):
        calls.extend([n] * (n == n_range[place]))
        return n / 2 if n == n_range[place] and len(calls) <= freak_calls else LINEAR["B"](n)

    machine = SimulatedMachine(noise=0.02)
    (crossover,) = machine.sweep({**LINEAR, "B": freakish}, n_range, budget=0.5).crossovers()
    assert 85_000 < crossover.low < 100_000 < crossover.high < 115_000


def test_one_function_twice_ties_while_the_machine_slows():
    machine = SimulatedMachine(load=lambda t: 1 + 0.2 * min(t, 1))
    kernel = machine.kernel(lambda n: 100 * n)
    result = machine.run([kernel, kernel], sizes(1e3, 5e4, 15))
    assert result.crossovers() == []
    assert result.verdict.startswith("A tie")


def test_max_time_skips_a_kernel_from_then_on():
    machine, seen = SimulatedMachine(), []
    kernels = {
        "slow": machine.taking(2e9, lambda n: seen.append(n) or n),
        "a": machine.taking(1e6, int),
        "b": machine.taking(2e6, int),
    }
    result = machine.run(kernels, [1, 2, 3], max_time=1)
    assert seen == [1, 1]
    np.testing.assert_allclose(result.timings_s, [[2, np.nan, np.nan], [1e-3] * 3, [2e-3] * 3])
    assert "'slow' passed max_time" in result.warnings[0]
    kernels["b"] = machine.taking(2e6, lambda n: min(n, 2))
    with pytest.raises(ValueError, match="'a' and 'b' differ at size 3"):
        machine.run(kernels, [1, 2, 3], max_time=1)


def failing(error, where):
    def cost(n):
        if where(n):
            raise error
        return 1e6

    return cost


@pytest.mark.parametrize(
    ("error", "timed", "words"),
    [
        (KeyError("k"), [True, False, True], "'bad' failed at size 2 and was skipped: KeyError"),
        (SystemExit(1), [True, False, True], "SystemExit"),
        (MemoryError(), [True, False, False], "'bad' ran out of memory"),
    ],
)
def test_the_rest_goes_on_when_a_kernel_raises(error, timed, words):
    costs = {"bad": failing(error, lambda n: n == 2), "good": lambda n: 2e6}
    result = SimulatedMachine().sweep(costs, [1, 2, 3])
    assert np.isfinite(result.timings_s).tolist() == [timed, [True] * 3]
    assert words in result.warnings[0]
    assert gc.isenabled()


def test_samples_survive_a_later_failure():
    machine = SimulatedMachine()
    costs = {"bad": failing(OSError("gone"), lambda n: machine.calls > 50), "good": lambda n: 2e6}
    result = machine.sweep(costs, [1])
    assert 0 < len(result.samples[0][0]) < len(result.samples[1][0])
    assert "OSError: gone" in result.warnings[0]


def test_a_failing_setup_skips_its_size():
    result = SimulatedMachine().sweep({"a": lambda n: 1e6}, [0, 1], setup=lambda n: 1 / n)
    assert np.isfinite(result.timings_s).tolist() == [[False, True]]
    assert "setup failed at size 0" in result.warnings[0]


def test_ctrl_c_keeps_what_was_measured():
    costs = {"a": lambda n: 1e6, "b": failing(KeyboardInterrupt(), lambda n: n == 3)}
    result = SimulatedMachine().sweep(costs, [1, 2, 3])
    assert np.isfinite(result.timings_s).tolist() == [[True, True, False]] * 2
    assert result.interrupted
    assert "Ctrl-C" in result.warnings[0]


def test_threads_are_limited_and_restored_even_after_an_error():
    before, inside = thread_counts(), []

    def kernel(n):
        inside.append(thread_counts())
        raise RuntimeError("boom")

    with pytest.raises(RuntimeError, match="boom") as caught:
        SimulatedMachine().run([kernel], [1], threads=1)
    assert "Nothing could be timed" in caught.value.__notes__[0]
    assert inside == [(1, 1, [1] * len(before[2]))]
    assert thread_counts() == before


def test_a_list_of_thread_counts_gives_a_result_each_within_one_budget():
    machine, events = SimulatedMachine(), []
    costs = {"a": lambda n: 2e6 / get_num_threads()}
    results = machine.sweep(costs, [1, 2], threads=[1, 2], budget=0.1, on_event=events.append)
    assert [result.machine.threads for result in results] == [1, 2]
    assert [result.timings_s[0, 0] for result in results] == pytest.approx([2e-3, 1e-3])
    assert machine.seconds < 0.12
    assert [event.stage for event in events].count("done") == 1
    assert [event.progress for event in events] == sorted(event.progress for event in events)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernels": []}, "at least one kernel"),
        ({"kernels": {"a": 3}}, "kernel 'a' must be a function"),
        ({"labels": ["a", "b"]}, "1 kernels but 2 labels"),
        ({"labels": "a"}, "labels must be a list"),
        ({"n_range": []}, "n_range is empty"),
        ({"n_range": [1, np.nan]}, "must be finite"),
        ({"n_range": "12"}, "must be a number"),
        ({"setup": [int, int]}, "1 kernels but 2 setup"),
        ({"setup": 3}, "setup must be a function"),
        ({"budget": 0}, "budget must be more than 0"),
        ({"budget": np.nan}, "budget must be more than 0"),
        ({"max_time": "1"}, "max_time must be a number"),
        ({"threads": 0}, "threads must be from 1"),
        ({"threads": []}, "threads is an empty list"),
        ({"work": lambda n: None}, r"work\(1\) must be a finite number"),
        ({"flops": 3}, "flops must be a function"),
        ({"multiple_of": -1}, "multiple_of must be positive"),
        ({"noise_band": 3}, "noise_band must be a fraction"),
        ({"fresh": "yes"}, "fresh must be True, False or None"),
        ({"equality_check": "no"}, "equality_check must be a function"),
        ({"clock": time.perf_counter}, "perf_counter_ns"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sweep(**{"kernels": [abs], "n_range": [1], **options})


def test_a_bracket_of_consecutive_whole_sizes_is_fully_refined():
    costs = {"a": lambda n: 1000 * n, "b": lambda n: 10_900}
    result = SimulatedMachine().sweep(costs, sizes(1, 100), budget=30)
    assert [(c.low, c.high) for c in result.crossovers()] == [(10, 12)]
    assert result.warnings == ()


def test_each_kernel_runs_under_its_own_setup():
    machine, options = SimulatedMachine(), {}
    setups = [lambda n, ns=ns: options.update(ns=ns) or n for ns in (100_000, 220_000)]
    kernels = {label: lambda n: machine.spend(options["ns"]) for label in "ab"}
    result = machine.run(kernels, [1, 2], setup=setups, budget=0.1, memory=True)
    assert result.timings_s.ravel() == pytest.approx([1e-4, 1e-4, 2.2e-4, 2.2e-4])


@pytest.mark.parametrize("sync", [list, tuple, set, lambda items: deque(items, 0)])
def test_sync_runs_through_a_generator_whose_items_are_compared(sync):
    machine = SimulatedMachine()

    def counting(ns, start=0):
        return lambda n: (machine.spend(ns) or k for k in range(start, n))

    result = machine.run({"a": counting(1000), "b": counting(20_000)}, [10], sync=sync, budget=0.1)
    assert (result.timings_s.ravel(), result.warnings) == (pytest.approx([1e-5, 2e-4]), ())
    with pytest.raises(pk.MismatchError):
        machine.run([counting(1000), counting(1000, 1)], [10], sync=sync, budget=0.1)
    idle = machine.run([counting(1000)], [10], sync=lambda: machine.spend(1e5), budget=0.1)
    assert [each.kind for each in idle.warnings] == ["lazy"]


def test_a_kernel_that_always_fails_does_not_prolong_a_settled_sweep():
    machine = SimulatedMachine()
    machine.sweep({"A": abs, "B": lambda n: 3 * n, "C": lambda n: 1 / 0}, [1e4, 1e5], budget=0.5)
    assert machine.seconds < 0.4
