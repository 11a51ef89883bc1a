"""Seeded random cases of every operation; `properties/checking.py` has what must hold for them.

PERFKIT_TEST_SEEDS=3000 runs more seeds, and PERFKIT_TEST_SEEDS=17:18 repeats one.
"""

import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import perfkit as pk
from perfkit._ops.registry import OPERATIONS, PREPARERS
from tests.ops.properties.checking import THREAD_COUNTS, Case, Checker, assert_equal
from tests.ops.properties.drawing import FENCED_SEEDS, QUICK_SEEDS, Draw, Operand
from tests.ops.properties.running import GENERATORS, check_seeds, seeds_in

CHOSEN_SEEDS = os.environ.get("PERFKIT_TEST_SEEDS")
needs_fences = pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
pytestmark = pytest.mark.filterwarnings("error")


def check_behind_fences(names):
    """In a process of its own, since a stray read ends it."""
    program = ("-m", "tests.ops.properties.running")
    done = subprocess.run(
        [sys.executable, *program, CHOSEN_SEEDS or str(FENCED_SEEDS), *names],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        check=False,
    )
    started = [line.split() for line in done.stdout.splitlines()]
    assert started, done.stderr
    name, seed = started[-1]
    again = f"python {' '.join(program)} {seed}:{int(seed) + 1} {name}"
    assert done.returncode == 0, f"{done.stderr}\nStatus {done.returncode}. Repeat with: {again}"
    return {name for name, _ in started}


def test_every_operation_has_a_generator():
    assert set(OPERATIONS) <= set(GENERATORS)
    drawn = {
        generator(Draw(name, seed)).function
        for name, generator in GENERATORS.items()
        for seed in range(3)
    }
    assert {f for f in PREPARERS if f.__name__ in pk.__all__} <= drawn


@pytest.mark.parametrize("name", GENERATORS)
def test_properties_hold_between_guard_values(name):
    reached = check_seeds(name, seeds_in(CHOSEN_SEEDS or str(QUICK_SEEDS)))
    if not CHOSEN_SEEDS:  # small cases get few threads, whatever is asked for
        rules = {name} if name in OPERATIONS else {rule for rule, _ in reached}
        assert {threads for rule, threads in reached if rule in rules} >= set(THREAD_COUNTS)


@pytest.mark.slow
@needs_fences
def test_properties_hold_against_inaccessible_pages():
    # Most of the time goes into compiling, on one core. These halves share few kernels.
    products = [name for name in GENERATORS if re.search("mat|spm|spadd", name)]
    halves = products, [name for name in GENERATORS if name not in products]
    with ThreadPoolExecutor() as processes:
        assert set.union(*processes.map(check_behind_fences, halves)) == set(GENERATORS)


@needs_fences
def test_a_kernel_that_reads_one_element_too_far_faults(python):
    program = """
        import os, resource, numpy as np, perfkit as pk
        from numpy.lib.stride_tricks import as_strided
        from tests.ops.properties.fence import END, START, call_fenced, fence

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with fence(START):
            first = np.ones(101, np.float32)
        with fence(END):
            last = np.ones(101, np.float32)
        result = call_fenced(END, lambda: pk.add(last, last, impl="serial"))
        for x in (first[::-1], last, result):
            assert pk.sum(x, impl="serial") == x.sum()
            if (child := os.fork()) == 0:
                pk.sum(as_strided(x, [102]), impl="serial")
                os._exit(0)
            print(-os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    statuses = python(program).split()
    assert [int(status) in (signal.SIGSEGV, signal.SIGBUS) for status in statuses] == [True] * 3


@pytest.mark.slow
def test_code_compiled_without_bounds_checking_is_not_reused_with_it(python, tmp_path):
    program = """
        from perfkit._runtime.jit import jit
        entry = jit("int")(lambda n: n + 1)
        print(entry.call(1), int("_dispatcher" not in vars(entry)))
    """
    runs = [python(program, PERFKIT_HOME=str(tmp_path), NUMBA_BOUNDSCHECK=on) for on in "011"]
    assert runs == ["2 0", "2 0", "2 1"]


_A, _B = np.ones((4, 3)), np.ones(3)
VECTOR_CALLS = {
    "addmm": lambda x, **options: pk.addmm(x, _A, _B, **options),
    "alpha=0": lambda x, **options: pk.addmm(x, _A, _B, alpha=0, **options),
    "transpose": pk.transpose,
    "evaluate": lambda x, **options: pk.evaluate("x", x=x, **options),
}


@pytest.mark.parametrize("impl", [None, "numpy"])
@pytest.mark.parametrize("name", VECTOR_CALLS)
def test_a_vector_may_be_spread_over_its_own_memory(name, impl):
    # NumPy's `out[...] = x` is wrong here: with one axis it copies in place, whatever the strides.
    call, memory = VECTOR_CALLS[name], np.arange(1.0, 9)
    expected = call(memory[:4], impl=impl)
    assert call(memory[:4], out=memory[::2], impl=impl).tolist() == expected.tolist()


def _beside(x, items):
    """The element that lies this many after the first in memory."""
    return np.lib.stride_tricks.as_strided(x, (2,), (items * x.itemsize,), writeable=True)[1:]


def _copy_forwards(x, out):
    for i in range(len(x)):
        out[i] = x[i]


FAULTS = {
    "in or around out": lambda x, out: _beside(out, -1).fill(0),
    "byte .* in or around out": lambda x, out: _beside(out, 1).__iadd__(1),  # in a gap
    "in or around x": lambda x, out: x.flags.writeable and x.fill(0),
    r"at \(8,\).*nan": lambda x, out: out[-1:].__iadd__(0 * _beside(x, len(x))),
    "5 threads": lambda x, out: pk.get_num_threads() == 5 and np.nextafter(out, 9, out=out),
    r"shared=\('out', 'x'": None,
}


@pytest.mark.parametrize(("message", "fault"), FAULTS.items(), ids=range(len(FAULTS)))
def test_the_checks_notice_a_faulty_kernel(message, fault, monkeypatch):
    def copy(x, out=None, impl=None):
        result = np.empty_like(x) if out is None else out
        _copy_forwards(x.copy() if fault else x, result)
        if fault and out is not None and not np.may_share_memory(x, out):
            fault(x, out)
        return result

    monkeypatch.setitem(PREPARERS, copy, PREPARERS[pk.relu])
    values = np.arange(9.0)
    operands = {"x": Operand(values, (8,)), "out": Operand(np.zeros(9), (16,))}
    case = Case(copy, operands, lambda x: ((x,), {}), lambda y, own: assert_equal(y, values))
    with pytest.raises(AssertionError, match=message):
        Checker(np.random.default_rng(0), fenced=False).check(case)


def test_parallel_for_covers_any_range_once_in_chunks_that_are_long_enough():
    for seed in seeds_in(CHOSEN_SEEDS or str(QUICK_SEEDS)):
        draw = Draw("parallel_for", seed)
        n, least = draw.near(draw.amount(100, 10**12)), max(1, draw.near(draw.amount(30, 10**6)))
        for threads in THREAD_COUNTS:
            pk.set_num_threads(threads)
            chunks = []
            pk.parallel_for(n, lambda *chunk, seen=chunks: seen.append(chunk), min_chunk=least)
            edges = [0, *(stop for _, stop in sorted(chunks))]
            assert [*(start for start, _ in sorted(chunks)), n] == edges, seed
            assert all(stop - start >= max(1, min(least, n)) for start, stop in chunks), seed
