"""The measurements that the tuner makes."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels.probes import arithmetic_probe
from perfkit._machine.load import watch_other_programs
from perfkit._machine.threads import get_num_threads
from perfkit._measure import Event, sizes
from perfkit._measure.lone import lone_sweep
from perfkit._ops.dispatch import model_of
from perfkit._ops.operation import OWN, Operation
from perfkit._ops.registry import OPERATIONS
from perfkit._results import Result
from perfkit._results.choices import fitted, timings_of
from perfkit._results.result import ratios
from perfkit._rules.fitting import fit
from perfkit._rules.rule import Rule
from perfkit._rules.timings import Timings, measured
from perfkit._runtime import pool
from perfkit._studies.definition import Study
from perfkit._studies.operations import operation_study

_SCREENING_SHARE = 0.35
_SCREENING_SIZES = 4
_CONTENDER = 0.95  # another library joins in if it once takes less than this share of our time
_BELOW, _ABOVE = 12, 40  # how far around the heuristic's threshold the real one is sought
_BUSY_CORES = 0.4
_LEAST_SPEEDUP, _CONVINCING_SIZES = 1.3, 3
_GAUGE_FLOPS, _GAUGE_INTERVAL_S = 10_000_000, 0.05
_NOISY_RATIO = 0.35
# Handing work over can cost a microsecond more once the scheduler has moved a thread further away.
# Just past the crossover threads gain little and would then lose much, so they must save this.
_HANDOVER_MARGIN_S = 3e-7
_OTHER_LIBRARY_PRICE = 0.03  # within the noise, perfkit's own kernel stays


class Trial(NamedTuple):
    result: Result
    doubt: str  # why the result should not be relied on; empty if it can


def second_core_speedup() -> float:
    """About 2. For seconds at a time a hypervisor may put both threads on one core, unseen."""
    probe, scratch, seconds = arithmetic_probe("float32").call, np.zeros(64, np.float32), []
    for threads in (1, 2, 2):  # the first parallel call wakes the worker
        start = time.perf_counter()
        probe(scratch, _GAUGE_FLOPS, min(threads, get_num_threads()) | pool.WAKE)
        seconds.append(time.perf_counter() - start)
    return seconds[0] / seconds[-1]


class _Gauge:
    """A listener that samples the speed-up between a sweep's timings, and passes events on."""

    def __init__(self, listen: Callable[[Event], Any]) -> None:
        self.speedups: list[float] = []
        self._listen, self._due_s = listen, 0.0

    def __call__(self, event: Event) -> None:
        if event.elapsed_s >= self._due_s:
            self._due_s = event.elapsed_s + _GAUGE_INTERVAL_S
            self.speedups.append(second_core_speedup())
        self._listen(event)


def candidates(operation: Operation, dtype: str) -> Study:
    """What a rule may choose, called as a rule would call it, and compiled."""
    study = operation_study(operation, dtype=dtype, dispatched=True)
    kernels = {
        name: f for name, f in study.kernels.items() if name in OWN or not operation.own_only
    }
    if get_num_threads() == 1:
        del kernels["parallel"]
    options = {**study._options, "equality_check": None, "fresh": False, "show_progress": False}
    study = replace(study, kernels=kernels, _options=options, _is_compiled=True)
    second_core_speedup()
    # Larger inputs may take other code paths.
    for n in sizes(*operation.sizes, 5):
        arguments = study.setup(n)
        for kernel in kernels.values():
            kernel(*arguments)
    return study


def size_for(operation: Operation, work: float) -> int:
    """The least size with this much work, within the operation's range."""
    low, high = operation.sizes
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if operation.work(middle) >= work else (middle + 1, high)
    return low


def run_trial(
    operation: Operation,
    dtype: str,
    study: Study,
    budget: float,
    listen: Callable[[Event], Any],
    whole_range: bool,
) -> Trial:
    """Other libraries are screened first. If none can win, the time goes to our own crossover."""
    free_cores, deadline = watch_other_programs(), time.perf_counter() + budget
    kernels, n_range, gauge = dict(study.kernels), study.n_range, _Gauge(listen)
    if rivals := [name for name in kernels if name not in OWN]:
        few = list(sizes(*operation.sizes, _SCREENING_SIZES))
        screening = study.run(n_range=few, budget=budget * _SCREENING_SHARE, on_event=listen)
        if screening.interrupted:
            raise KeyboardInterrupt
        times = dict(zip(screening.labels, screening.timings_s, strict=True))
        ours = np.fmin.reduce([row for name, row in times.items() if name in OWN])
        for name in rivals:
            if not (times[name] < _CONTENDER * ours).any():
                del kernels[name]
    expected = model_of(operation, dtype).rule().threshold()
    narrowed = kernels.keys() == set(OWN) and not whole_range
    if narrowed:
        n_range = sizes(
            size_for(operation, expected / _BELOW), size_for(operation, expected * _ABOVE)
        )
    left = max(deadline - time.perf_counter(), budget / 3)
    result = replace(study, kernels=kernels).run(n_range=n_range, budget=left, on_event=gauge)
    if result.interrupted:
        raise KeyboardInterrupt
    doubt = doubt_about(result, free_cores(), median(gauge.speedups))
    if narrowed and (steps := steps_for(result)) and steps.threshold() == math.inf:
        doubt = doubt or "threads did not pay at the sizes tried, and larger ones were not reached"
    return Trial(result, doubt)


def steps_for(result: Result, margin_s: float = _HANDOVER_MARGIN_S) -> Rule | None:
    """The rule for an operation, from the sizes that were timed; None if those are too few."""
    timings, serial_s = own_timings(result), result.timings_s[result.labels.index("serial")]
    if np.count_nonzero(timings.weights) < 2:
        return None
    logs = timings.logs - timings.logs[result.labels.index("serial")]
    for row, choice in zip(logs, timings.choices, strict=True):
        row += _OTHER_LIBRARY_PRICE * (choice.name not in OWN)
        if choice.name == "parallel":
            row[:] = np.log(np.exp(row) + margin_s / serial_s)
    (_, first), *rest = fit([timings._replace(logs=logs)]).branches
    # Below the smallest size nothing was measured, and there the serial kernel is the safe guess.
    return Rule([(0, "serial"), (timings.x[timings.weights > 0].min(), first), *rest], "tuned")


def own_timings(result: Result) -> Timings:
    """Without the sizes at which a stopped sweep timed only some of perfkit's kernels."""
    choices, work, logs, doubts, *_ = timings_of(result, result.labels, cautious=False)
    logs[:, np.isnan(logs[[choice.name in OWN for choice in choices]]).any(axis=0)] = np.nan
    return measured(choices, work, logs, doubts)


def doubt_about(result: Result, free_cores: float, speedup: float) -> str:
    if free_cores < result.machine.threads - _BUSY_CORES:
        return "other programs were using the cores"
    _, low, high = ratios(result, "serial")
    # The gauge is brief, and also reads low where other tenants only load the arithmetic units.
    threads_paid = "parallel" in result.labels and (
        np.count_nonzero(high[result.labels.index("parallel")] < 1 / _LEAST_SPEEDUP)
        >= _CONVINCING_SIZES
    )
    if result.machine.threads > 1 and speedup < _LEAST_SPEEDUP and not threads_paid:
        return "two threads ran hardly faster than one, even on pure arithmetic"
    own = [k for k, label in enumerate(result.labels) if label in OWN]
    if np.isnan(result.timings_s[own]).any():
        return "the budget did not cover every size"
    if np.nanmedian(np.sqrt(high / low)[own[-1]]) > 1 + _NOISY_RATIO:
        return "the timings were noisy"
    return ""


def waking_time(budget: float) -> float:
    """The serial time of a hot call, in seconds, from which a lone call gains by waking the pool.

    It belongs to the machine more than to an operation, so it is measured on `add` alone.
    """
    operation = OPERATIONS["add"]
    study = operation_study(operation)
    kernels = {name: study.kernels[name] for name in OWN}
    n_range = [int(n) for n in sizes(30_000, 3_000_000, 9)]
    rounds = int(np.clip(budget / 0.06, 3, 31))
    lone = lone_sweep(kernels, n_range, study.setup, rounds)
    work = max(fitted(lone, OWN).threshold(), n_range[0])
    if work == math.inf:
        work = 2 * n_range[-1]  # a long enough call hides any wake-up
    hot = replace(study, kernels={"serial": kernels["serial"]})
    timed = hot.run(n_range=[int(work)], budget=0.2, show_progress=False, fresh=False)
    return float(timed.timings_s[0, 0]) if timed.samples[0][0] else math.inf
