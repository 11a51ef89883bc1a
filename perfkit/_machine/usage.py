"""What this process uses besides time, over all of its threads."""

import gc
import os
import sys
import threading
import time
from contextlib import suppress
from functools import cache, partial
from operator import sub
from typing import Any, NamedTuple

from perfkit._machine import load

if sys.platform == "win32":
    import psutil

    _PROCESS = psutil.Process()

    def _page_faults() -> int:
        return int(_PROCESS.memory_info().num_page_faults)

else:
    import resource

    def _page_faults() -> int:
        usage = resource.getrusage(resource.RUSAGE_SELF)
        return usage.ru_minflt + usage.ru_majflt


_COARSE_TICK_NS = 15_625_000  # Windows counts CPU time 64 times a second, and some sandboxes 100
_FEWEST_TICKS = 8


class Used(NamedTuple):
    """Over a stretch of time."""

    own_ns: int  # on the wall, less this thread's waiting for a core that other programs held
    page_faults: int
    cpu_ns: int  # of all threads
    helper_ns: int  # the part of that which other threads used


class Collections:
    """Times the garbage collections within a `with` block."""

    def __enter__(self) -> "Collections":
        self._stamps: list[int] = []
        # A callback in Python would take a Ctrl-C that came during the collection, and lose it. So
        # this one is made of builtins: `min` calls its key on both arguments, and each call stamps.
        stamping = map(id, map(self._stamps.append, iter(time.perf_counter_ns, None)))
        self._callback: Any = partial(min, key=partial(next, stamping))
        gc.callbacks.append(self._callback)
        return self

    def __exit__(self, *_: object) -> None:
        if self._callback in gc.callbacks:  # or the measured code has cleared the list
            gc.callbacks.remove(self._callback)

    @property
    def ns(self) -> int:
        """There are two stamps as a collection starts, and two as it stops."""
        return sum(map(sub, self._stamps[2::4], self._stamps[1::4]))


class Meter:
    """Reads the system's counts before and after a batch of calls."""

    def __init__(self) -> None:
        self.counts_faults = _page_faults() > 0  # no process gets this far without one
        self._clocks: list[int] = []
        # Over a shorter stretch, the CPU time would only tell whether a tick fell into it.
        self.shortest_ns = _FEWEST_TICKS * _COARSE_TICK_NS if _cpu_clock_is_coarse() else 0
        self._calibrate()

    def find_threads(self) -> None:
        """Linux brings a running thread's CPU time up to date only every few milliseconds, or when
        that thread's own clock is read. This finds those clocks, as pthread_getcpuclockid does.
        """
        if sys.platform != "linux":
            return
        with suppress(OSError):
            threads = set(map(int, os.listdir("/proc/self/task")))  # noqa: PTH208 (pathlib is slow)
            clocks = [~thread << 3 | 6 for thread in sorted(threads - {threading.get_native_id()})]
            if clocks != self._clocks:
                self._clocks = clocks
                self._calibrate()

    def before(self) -> tuple[int, ...]:
        """The wall is read first and last, so that all the waiting lies within its stretch."""
        now, waited = time.perf_counter_ns(), load.waited_ns()
        return now, waited, _sleeps(), _page_faults(), time.thread_time_ns(), self._cpu_ns()

    def since(self, start: tuple[int, ...]) -> Used:
        then, had_waited, had_slept, had_faults, had_thread_ns, had_cpu_ns = start
        cpu_ns = max(self._cpu_ns() - had_cpu_ns - self._own_ns, 0)
        thread_ns = min(time.thread_time_ns() - had_thread_ns, cpu_ns)
        faults, sleeps = _page_faults() - had_faults, _sleeps() - had_slept
        # Waiting behind its own threads is a cost of the call. So is waiting behind a process that
        # works for it, which is the likely cause if it slept and nobody else wants a core now.
        waited = max(load.waited_ns() - had_waited - (cpu_ns - thread_ns), 0)
        wall_ns = time.perf_counter_ns() - then
        if waited and sleeps and load.ready_threads() <= load.own_cores():
            waited = 0
        return Used(max(wall_ns - waited, thread_ns), faults, cpu_ns, cpu_ns - thread_ns)

    def _calibrate(self) -> None:
        self._own_ns = 0
        self._own_ns = min(self.since(self.before()).cpu_ns for _ in range(8))

    def _cpu_ns(self) -> int:
        for clock in self._clocks:
            try:  # noqa: SIM105 (suppress would double the time)
                time.clock_gettime_ns(clock)
            except OSError:  # the thread has ended
                pass
        return time.process_time_ns()


def _sleeps() -> int:
    if sys.platform == "linux":
        return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    return 0


@cache
def _cpu_clock_is_coarse() -> bool:
    for _ in range(3):
        before, until = time.process_time_ns(), time.perf_counter_ns() + 100_000
        while time.perf_counter_ns() < until:
            pass
        if time.process_time_ns() == before:
            return True
    return False
