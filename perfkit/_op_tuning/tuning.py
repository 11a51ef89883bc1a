"""`tune`: measure each operation's implementations, and put the best rule in force."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from perfkit._machine.facts import this_machine
from perfkit._machine.threads import get_num_threads, limit_threads
from perfkit._measure import Event
from perfkit._measure.job import checked_seconds
from perfkit._measure.progress import Draw, drawn_progress
from perfkit._op_tuning import trials
from perfkit._op_tuning.report import Tuned, Tuning, judge
from perfkit._ops.checks import name_of
from perfkit._ops.dispatch import model_of
from perfkit._ops.operation import FLOATS, Operation
from perfkit._ops.registry import OPERATIONS, find_dtype, find_operation
from perfkit._results import Result
from perfkit._rules import book
from perfkit._rules.rule import Rule

Op = str | Callable[..., Any]
Subject = tuple[Operation, str]

_WAKING_SHARE, _MOST_WAKING_S, _ONE_WAKING_S = 0.1, 5.0, 0.8
_MOST_TRIAL_S, _LEAST_TRIAL_S = 5.0, 0.2
_RETRY_SHARE = 0.15
_PLAUSIBLE = 10  # times the heuristic's threshold
_USABLE_SHARE = 0.9  # a sweep may run a little over its budget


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
    subjects = list(dict.fromkeys(subjects_of(ops, dtypes)))
    seconds = min(checked_seconds("budget", budget) or math.inf, 1e9)
    done: dict[Subject, Tuned] = {}
    accepted: dict[Subject, trials.Trial] = {}
    wakings: list[float] = []
    path, interrupted = None, False

    def adopt(subject: Subject, trial: trials.Trial) -> None:
        nonlocal path
        (operation, dtype), rule = subject, _fitted(trial, median(wakings or [math.inf]))
        if rule and (not trial.doubt or _is_worth_a_doubt(operation, dtype, rule)):
            book.change({(operation.name, dtype): rule})
            path = book.save((operation.name, dtype)) if save else None
            accepted[subject] = trial
        done[subject] = judge(operation, dtype, trial, replaced=subject in accepted)

    try:
        with limit_threads(get_num_threads()), drawn_progress(show_progress) as draw:
            for subject, trial in _trials(subjects, seconds, draw, wakings):
                adopt(subject, trial)
            if len(set(wakings)) > 1:  # the early rules rest on the first timings alone
                for subject, trial in accepted.items():
                    adopt(subject, trial)
    except KeyboardInterrupt:
        interrupted = True
    return Tuning(tuple(done.values()), this_machine(), path, interrupted)


def _trials(
    subjects: list[Subject], budget: float, draw: Draw, wakings: list[float]
) -> Iterator[tuple[Subject, trials.Trial]]:
    """Each subject's trial. Those in doubt get a second one while time is left.

    Waking the pool costs twice as much in one second as in another, so it is timed between trials
    throughout, into `wakings`.
    """
    left = budget * _USABLE_SHARE
    waking_s = min(left * _WAKING_SHARE, _MOST_WAKING_S) if get_num_threads() > 1 else 0
    turns = min(len(subjects), math.ceil(waking_s / _ONE_WAKING_S))
    waking_places = {turn * len(subjects) // turns for turn in range(turns)}
    left -= waking_s
    queue = subjects
    for again, reserve in ((False, left * _RETRY_SHARE), (True, 0)):
        doubted = []
        for place, (operation, dtype) in enumerate(queue):
            if again and left < _LEAST_TRIAL_S:
                return
            done = 1 if again else place / len(queue)
            report = partial(_report, draw, done, 1 / len(queue), (operation.name, dtype))
            report(None)
            if not again and place in waking_places:
                wakings.append(trials.waking_time(waking_s / turns))
            start = time.perf_counter()
            study = trials.candidates(operation, dtype)
            start = max(start, time.perf_counter() - _LEAST_TRIAL_S)  # the rest is compilation
            weights = [_weight(each) for each, _ in queue[place:]]
            share = (left - reserve) * weights[0] / sum(weights)
            share = min(max(share, _LEAST_TRIAL_S), _MOST_TRIAL_S)
            trial = trials.run_trial(operation, dtype, study, share, report, whole_range=again)
            left -= time.perf_counter() - start
            if trial.doubt:
                doubted.append((operation, dtype))
            if not (again and trial.doubt):
                yield (operation, dtype), trial
        queue = doubted


def _weight(operation: Operation) -> int:
    """Beside BLAS, much of the time goes to waiting for its threads to stop spinning."""
    return 2 if operation.unit == "multiply-adds" else 1


def _is_worth_a_doubt(operation: Operation, dtype: str, rule: Rule) -> bool:
    """A doubtful rule may replace another one, or a heuristic that it roughly confirms."""
    previous = book.lasting().get((operation.name, dtype))
    if previous and not previous.evidence.get("doubt"):
        return False
    return rule.threshold() <= _PLAUSIBLE * model_of(operation, dtype).rule().threshold()


def _fitted(trial: trials.Trial, waking_s: float) -> Rule | None:
    result, steps = trial.result, trials.steps_for(trial.result)
    if steps is None:
        return None
    evidence = {
        "date": time.strftime("%Y-%m-%d"),
        "doubt": trial.doubt,
        "work": result.work.tolist(),
        "seconds": {
            label: [None if np.isnan(t) else float(f"{t:.4g}") for t in row]
            for label, row in zip(result.labels, result.timings_s, strict=True)
        },
    }
    return Rule(steps, "tuned", _work_taking(result, waking_s), evidence)


def _work_taking(result: Result, seconds: float) -> float:
    """Where the serial time reaches `seconds`; past the last size, at that size's rate."""
    times = result.timings_s[result.labels.index("serial")]
    work, times = result.work[np.isfinite(times)], np.maximum.accumulate(times[np.isfinite(times)])
    seconds += times[0]  # what every call costs in Python is no work for threads
    if seconds >= times[-1]:
        return float(work[-1] * seconds / times[-1])
    return float(np.interp(seconds, times, work))


def subjects_of(ops: Any, dtypes: Any) -> Iterator[Subject]:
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
