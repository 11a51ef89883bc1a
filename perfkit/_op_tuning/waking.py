"""From which work an occasional call should wake the parked workers."""

import math
from dataclasses import replace

import numpy as np

from perfkit._machine.grid import sizes
from perfkit._measure.timing.occasional import occasional_sweep
from perfkit._op_tuning.problems import size_for
from perfkit._ops.operation import OWN, Operation
from perfkit._ops.registry import OPERATIONS
from perfkit._results import Result
from perfkit._results.choosing.choices import fitted
from perfkit._results.choosing.decision import confirm
from perfkit._rules.fitting import TOLERANCE
from perfkit._rules.rule import Choice
from perfkit._studies.operations import operation_study
from perfkit._tuning.problem import Problem

_CONFIRMING_SIZES, _CONFIRMING_ROUNDS = 3, 7
_LEAST_MOVE = 1.3


def waking_time(budget: float) -> float:
    """The seconds of a hot serial call from which an occasional one gains by waking the pool.

    It belongs to the machine more than to an operation, so it is measured on `add` alone.
    """
    study = operation_study(OPERATIONS["add"])
    kernels = {name: study.kernels[name] for name in OWN}
    n_range = [int(n) for n in sizes(30_000, 3_000_000, 9)]
    rounds = int(np.clip(budget / 0.06, 3, 31))
    rule = fitted(occasional_sweep(kernels, n_range, study.setup, rounds), OWN)
    work = min(max(rule.threshold(), n_range[0]), 2 * n_range[-1])  # a long call hides any wake-up
    hot = replace(study, kernels={"serial": kernels["serial"]})
    timed = hot.run(n_range=[int(work)], budget=0.2, show_progress=False, fresh=False)
    return float(timed.timings_s[0, 0]) if timed.samples[0][0] else math.inf


def work_taking(result: Result, seconds: float) -> float:
    """Where the serial time reaches `seconds`; past the last size, at that size's rate."""
    times = result.timings_s[result.labels.index("serial")]
    work, times = result.work[np.isfinite(times)], np.maximum.accumulate(times[np.isfinite(times)])
    seconds += times[0]  # what every call costs in Python is no work for threads
    if seconds >= times[-1]:
        return float(f"{work[-1] * seconds / times[-1]:.2g}")
    return float(f"{np.interp(seconds, times, work):.2g}")


def is_gain(operation: Operation, problem: Problem, old: float, new: float) -> bool:
    """Whether occasional calls between two waking thresholds are quicker under the new one."""
    low, high = sorted(min(each, operation.work(operation.sizes[1])) for each in (old, new))
    if not high > _LEAST_MOVE * low:
        return False
    amounts = np.geomspace(max(low, 1), high, 2 * _CONFIRMING_SIZES + 1)[1::2]
    n_range = sorted({size_for(operation, amount) for amount in amounts})
    kernels = {name: problem.kernels[Choice(name)] for name in (OWN if new < old else OWN[::-1])}
    before, after = occasional_sweep(kernels, n_range, problem.setup, _CONFIRMING_ROUNDS).samples
    return confirm(before, after, [1 / len(n_range)] * len(n_range), TOLERANCE).word == "change"
