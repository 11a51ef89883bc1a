"""Measures the roofs, with the probes that the race also runs beside its rows."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from operator import mul
from typing import Any

import numpy as np
import psutil

from perfkit._kernels.probe_calls import Calls, arithmetic_probes, traffic_probes
from perfkit._machine.cpu import cache_counts, caches, reported_caches, usable_cores
from perfkit._machine.threads import set_num_threads
from perfkit._measure.timing.timer import Timer
from perfkit._results.roofs import ARITHMETIC, MEMORY, Roof

# Other programs only ever slow a probe, so its best batch counts, and passes lie apart in time.
_PASSES, _BATCHES = 5, 3
_BYTES_PER_CALL, _FLOPS_PER_THREAD = 32 << 20, 20_000_000  # enough to hide the call
_LEAST_MEMORY = 256 << 20
# Arrays that are read, and those that are written: a sum, an update in place, a copy, an addition.
_MIXES = (((0,), ()), ((0,), (0,)), ((0,), (1,)), ((0, 1), (2,)))

_Probes = Iterator[tuple[float, Calls]]  # each with the bytes or flops of one call


class Probing:
    """Each step runs the probes of one roof."""

    def __init__(self) -> None:
        self._timer = Timer(time.perf_counter_ns)
        self._memory = _memory_bytes()
        self._block = np.ones(self._memory, np.uint8)
        self._probes: dict[Roof, Callable[[], _Probes]] = {}
        for threads in sorted({1, usable_cores()}):
            self._plan(threads)
        self._best = dict.fromkeys(self._probes, 0.0)
        self._steps = list(self._probes) * _PASSES
        self._done = 0

    def step(self) -> float:
        """Returns the share of the steps that are done."""
        roof = self._steps[self._done]
        set_num_threads(roof.threads)
        for amount, calls in self._probes[roof]():
            for call in calls.values():
                batches = (self._timer.repeated(call, None, (), 1) for _ in range(_BATCHES))
                rate = amount / min(batch.seconds for batch in batches)
                self._best[roof] = max(self._best[roof], rate)
        self._done += 1
        return self._done / len(self._steps)

    def roofs(self) -> list[Roof]:
        return [roof._replace(per_second=rate) for roof, rate in self._best.items()]

    def _plan(self, threads: int) -> None:
        above = 0
        levels = zip(reported_caches() or caches(), cache_counts(), strict=False)
        for level, (size, count) in enumerate(levels, 1):
            capacity = size * min(threads, count)
            # Just past the level above, since other programs may hold much of a shared cache.
            held = min(capacity // 2, 3 * above or capacity)
            roof = Roof(f"L{level} cache", threads, 0, capacity)
            self._probes[roof], above = partial(self._traffic, held), above + capacity
        self._probes[Roof(MEMORY, threads, 0)] = partial(self._traffic, self._memory)
        for dtype, name in ARITHMETIC.items():
            self._probes[Roof(name, threads, 0)] = partial(_arithmetic, dtype, threads)

    def _traffic(self, held: int) -> _Probes:
        repeats = max(_BYTES_PER_CALL // held, 1)
        for reads, writes in _MIXES:
            count = len({*reads, *writes})
            length = held // count // 64 * 64
            arrays: list[Any] = [self._block[k * length : (k + 1) * length] for k in range(count)]
            calls = traffic_probes([arrays[k] for k in reads], [arrays[k] for k in writes], repeats)
            yield repeats * length * (len(reads) + len(writes)), calls


def _arithmetic(dtype: str, threads: int) -> _Probes:
    flops = _FLOPS_PER_THREAD * threads
    yield flops, arithmetic_probes(flops, np.dtype(dtype))


def _memory_bytes() -> int:
    """Far more than all caches hold, if the machine can spare that."""
    cached = sum(map(mul, reported_caches() or caches(), cache_counts()))
    return int(min(max(6 * cached, _LEAST_MEMORY), psutil.virtual_memory().available // 4))
