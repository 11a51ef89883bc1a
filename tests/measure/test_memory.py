import mmap
import sys
import tracemalloc

import numpy as np
import pytest

import perfkit as pk
from tests.simulation import SimulatedMachine


def test_temporaries_count_and_inputs_and_their_copies_do_not():
    machine, traced = SimulatedMachine(), []

    def in_place(x):
        traced.append(tracemalloc.is_tracing())
        machine.spend(10**9 if traced[-1] else 10**6)
        x += 1
        return x

    kernels = {"temporary": machine.taking(10**6, lambda x: x + 1), "in place": in_place}
    result = machine.run(kernels, [10**4, 10**5], setup=np.ones, memory=True, budget=3)
    assert result.peak_bytes[0] == pytest.approx([8e4, 8e5], rel=0.05)
    assert result.peak_bytes[1].max() < 4000
    assert sum(traced) == 2
    assert max(result.samples[1][0].seconds) == pytest.approx(1e-3)
    assert not tracemalloc.is_tracing()
    assert machine.run(kernels, [10], setup=np.ones, budget=0.1).peak_bytes is None


@pytest.mark.skipif(sys.platform != "linux", reason="needs the resident peak")
def test_memory_that_python_does_not_trace_is_seen():
    def maps(n):
        with mmap.mmap(-1, n) as block:
            np.frombuffer(block, np.uint8)[::4096] = 1

    result = pk.sweep([maps], [64 << 20], memory=True, budget=2)
    assert result.peak_bytes[0, 0] == pytest.approx(64 << 20, rel=0.1)
