"""Whether the machine was fit to be measured."""

import time
from collections.abc import Iterable

import numpy as np

from perfkit._kernels.probes import arithmetic_probe
from perfkit._machine import load
from perfkit._machine.threads import get_num_threads
from perfkit._ops.operation import OWN
from perfkit._results import Result, ResultWarning
from perfkit._results.result import ratios
from perfkit._runtime import pool

_LEAST_SPEEDUP, _CONVINCING_SIZES = 1.3, 3
_PROBE_FLOPS = 10_000_000
_LOADED_SHARE = 0.25
_NOISY_RATIO = 0.35


def second_core_speedup() -> float:
    """About 2. For seconds at a time a hypervisor may put both threads on one core, unseen."""
    probe, scratch, seconds = arithmetic_probe("float32").call, np.zeros(64, np.float32), []
    for threads in (1, 2, 2):  # the first parallel call wakes the worker
        start = time.perf_counter()
        probe(scratch, _PROBE_FLOPS, min(threads, get_num_threads()) | pool.WAKE)
        seconds.append(time.perf_counter() - start)
    return seconds[0] / seconds[-1]


def machine_doubt(result: Result, speedup: float) -> str:
    """A passing state in which even a confirmed gain would not last; empty if there was none."""
    # Where samples cannot tell, a few glances must.
    is_busy = not load.reports_waiting() and all(load.others_use_cores() for _ in range(3))
    # A browser's brief work only widens the intervals at the few sizes that met it.
    loaded = [any(cell._lacked_cores for cell in own) for own in zip(*result.samples, strict=True)]
    if is_busy or np.mean(loaded) > _LOADED_SHARE:
        return "other programs were using the cores"
    high = ratios(result, "serial")[2]
    # The probe is brief, and also reads low where other tenants only load the arithmetic units.
    threads_paid = "parallel" in result.labels and (
        np.count_nonzero(high[result.labels.index("parallel")] < 1 / _LEAST_SPEEDUP)
        >= _CONVINCING_SIZES
    )
    if result.machine.threads > 1 and speedup < _LEAST_SPEEDUP and not threads_paid:
        return "two threads ran hardly faster than one, even on pure arithmetic"
    return ""


def timing_doubt(result: Result, warnings: Iterable[ResultWarning]) -> str:
    _, low, high = ratios(result, "serial")
    own = [k for k, label in enumerate(result.labels) if label in OWN]
    if any(warning.kind == "budget" for warning in warnings):
        return "the budget did not cover every size"
    if np.nanmedian(np.sqrt(high / low)[own[-1]]) > 1 + _NOISY_RATIO:
        return "the timings were noisy"
    return ""
