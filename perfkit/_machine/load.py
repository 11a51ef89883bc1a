"""What other programs take from this one. Linux reports it exactly, and other systems do not."""

import os
import time
from functools import cache

from perfkit._machine.cpu import usable_cores

_GLANCE_S, _QUIET_CORES = 0.05, 0.3

own_cores = cache(usable_cores)  # finding a container's quota is too slow for every batch


@cache
def reports_waiting() -> bool:
    """Some sandboxes have the file, but count nothing in it."""
    return bool(_number("/proc/self/schedstat", 2))


def waited_ns() -> int:
    """How long this thread has been ready to run, and had no core."""
    return _number("/proc/thread-self/schedstat", 1)


def ready_threads() -> int:
    """Those of all programs that run or wait for a core at this moment; 0 if that is unknown."""
    return _number("/proc/loadavg", 3)


def others_use_cores() -> bool:
    """By a glance at the processor's counts, which every system keeps."""
    before = _others_s()
    time.sleep(_GLANCE_S)
    return _others_s() - before >= _QUIET_CORES * _GLANCE_S


def wait_for_other_programs(most_s: float) -> None:
    """Until they have left the processor alone for a moment."""
    deadline = time.perf_counter() + most_s
    while time.perf_counter() < deadline and others_use_cores():
        pass


def _others_s() -> float:
    import psutil

    cores, names = psutil.cpu_times(percpu=True), ("user", "nice", "system", "steal")
    if hasattr(os, "sched_getaffinity"):  # cores that this process may not use do not matter
        own = os.sched_getaffinity(0)
        cores = [times for number, times in enumerate(cores) if number in own]
    used = sum(getattr(times, name, 0) for times in cores for name in names)
    return float(used - time.process_time())


def _number(path: str, place: int) -> int:
    try:
        file = os.open(path, os.O_RDONLY)
    except OSError:
        return 0
    try:
        return int(os.read(file, 128).replace(b"/", b" ").split()[place])
    finally:
        os.close(file)
