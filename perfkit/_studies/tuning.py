"""`tune`: measure each operation's implementations, and put the best rule in force."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from perfkit._machine.facts import this_machine
from perfkit._machine.threads import get_num_threads, limit_threads
from perfkit._measure import Event
from perfkit._measure.job import checked_seconds
from perfkit._measure.progress import Draw, drawn_progress
from perfkit._ops.checks import name_of
from perfkit._ops.operation import FLOATS, Operation
from perfkit._ops.registry import OPERATIONS, find_dtype, find_operation
from perfkit._results import Result
from perfkit._rules import book
from perfkit._rules.fitting import best_rule
from perfkit._rules.rule import Rule
from perfkit._studies import trials
from perfkit._studies.tuning_report import Tuned, Tuning, judge

Op = str | Callable[..., Any]

_WAKING_SHARE, _MOST_WAKING_S = 0.1, 2.0
_MOST_TRIAL_S, _LEAST_TRIAL_S = 5.0, 0.2
_RETRY_SHARE = 0.15
_USABLE_SHARE = 0.93  # a sweep may run a little over its budget


def tune(
    ops: Op | Iterable[Op] | None = None,
    budget: float = 60,
    save: bool = True,
    *,
    dtypes: DTypeLike | Iterable[DTypeLike] = FLOATS,
    show_progress: bool = True,
) -> Tuning:
    """Measure this machine, put the best rules in force, and store them.

    `budget` is in seconds and does not count compilation. Ctrl-C keeps the rules that are done.
    A measurement that is in doubt does not replace a rule that was set or soundly tuned.
    """
    subjects = list(dict.fromkeys(_subjects(ops, dtypes)))
    left = (checked_seconds("budget", budget) or math.inf) * _USABLE_SHARE
    done: dict[tuple[Operation, str], Tuned] = {}
    path, interrupted, waking_s = None, False, math.inf
    try:
        with limit_threads(get_num_threads()), drawn_progress(show_progress) as draw:
            if get_num_threads() > 1:
                draw(0, "Timing how long the workers take to wake")
                waking_budget = min(left * _WAKING_SHARE, _MOST_WAKING_S)
                waking_s, left = trials.waking_time(waking_budget), left - waking_budget
            # Whatever was in doubt goes to the back of the queue, once, while time is left.
            queue, reserve = deque(subjects), left * _RETRY_SHARE
            while queue and (len(done) < len(subjects) or left > _LEAST_TRIAL_S):
                subject = operation, dtype = queue.popleft()
                key, again = (operation.name, dtype), subject in done
                report = partial(_report, draw, len(done) / len(subjects), 1 / len(subjects), key)
                report(None)
                start = time.perf_counter()
                study = trials.candidates(operation, dtype)
                start = max(start, time.perf_counter() - _LEAST_TRIAL_S)  # the rest is compilation
                share = (
                    left / (len(queue) + 1)
                    if again
                    else (left - reserve) / (len(subjects) - len(done))
                )
                share = min(max(share, _LEAST_TRIAL_S), _MOST_TRIAL_S)
                trial = trials.run_trial(operation, dtype, study, share, report)
                left -= time.perf_counter() - start
                if trial.doubt and again:
                    continue
                if trial.doubt:
                    queue.append(subject)
                rule = _choose(book.lasting().get(key), trial, waking_s)
                if rule is not None:
                    book.change({key: rule})
                    path = book.save(key) if save else None
                done[subject] = judge(operation, dtype, trial, replaced=rule is not None)
    except KeyboardInterrupt:
        interrupted = True
    return Tuning(tuple(done.values()), this_machine(), path, interrupted)


def _choose(previous: Rule | None, trial: trials.Trial, waking_s: float) -> Rule | None:
    """The new rule, or None to keep the one in force."""
    result = trial.result
    timed = np.isfinite(result.timings_s[result.labels.index("serial")])
    if timed.sum() < 2 or (trial.doubt and previous and not previous.evidence.get("doubt")):
        return None
    work, times = result.work[timed].astype(float), result.timings_s[:, timed]
    evidence = {
        "date": time.strftime("%Y-%m-%d"),
        "doubt": trial.doubt,
        "work": result.work.tolist(),
        "seconds": {
            label: [None if np.isnan(t) else float(f"{t:.4g}") for t in row]
            for label, row in zip(result.labels, result.timings_s, strict=True)
        },
    }
    return Rule(
        best_rule(result.labels, work, times), "tuned", _work_taking(result, waking_s), evidence
    )


def _work_taking(result: Result, seconds: float) -> float:
    """Where the serial time reaches `seconds`; past the last size, at that size's rate."""
    times = result.timings_s[result.labels.index("serial")]
    work, times = result.work[np.isfinite(times)], np.maximum.accumulate(times[np.isfinite(times)])
    seconds += times[0]  # what every call costs in Python is no work for threads
    if seconds >= times[-1]:
        return float(work[-1] * seconds / times[-1])
    return float(np.interp(seconds, times, work))


def _subjects(ops: Any, dtypes: Any) -> Iterator[tuple[Operation, str]]:
    """With no operations named, each dtype goes to those that have a kernel for it."""

    def several(value: Any) -> list[Any]:
        return (
            list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        )

    for dtype in several(dtypes):
        if ops is not None:
            operations = [find_operation(op) for op in several(ops)]
        else:
            name = name_of(find_dtype(OPERATIONS["add"], dtype))
            operations = [each for each in OPERATIONS.values() if name in each.dtypes]
        for operation in operations:
            yield operation, name_of(find_dtype(operation, dtype))


def _report(
    draw: Draw, done: float, share: float, key: tuple[str, str], event: Event | None
) -> None:
    progress = done + share * (event.progress if event else 0)
    draw(min(progress, 1), f"Tuning {key[0]} {key[1]}")
