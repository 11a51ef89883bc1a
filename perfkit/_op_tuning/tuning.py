"""`tune`: race each operation's candidates, and put in force what new timings confirm."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from perfkit._machine.facts import this_machine, with_versions
from perfkit._machine.progress import drawn_progress
from perfkit._machine.threads import get_num_threads, libraries_use, limit_threads
from perfkit._measure.job import checked_seconds
from perfkit._op_tuning import doubts, waking
from perfkit._op_tuning.report import Tuned, Tuning, judge
from perfkit._op_tuning.schedule import Schedule, Subject, Trial
from perfkit._ops.checks import name_of
from perfkit._ops.dispatch import wake_of
from perfkit._ops.operation import FLOATS
from perfkit._ops.registry import OPERATIONS, find_dtype, find_operation
from perfkit._results import Result
from perfkit._results.calls import Calls, checked_calls
from perfkit._rules import book
from perfkit._rules.rule import Rule
from perfkit._tuning.report import TuningReport

Op = str | Callable[..., Any]


def tune(
    ops: Op | Iterable[Op] | None = None,
    budget: float = 60,
    save: bool = True,
    *,
    dtypes: DTypeLike | Iterable[DTypeLike] = FLOATS,
    show_progress: bool = True,
    weights: Calls | None = None,
) -> Tuning:
    """Measure this machine, put in force the rules that show a gain, and store them.

    `budget` is in seconds and does not count compilation. Ctrl-C keeps the rules that are done.
    With a record as `weights`, one operation's rules are fitted to those calls and confirmed on
    them. The record's `size_of` must give the work: elements, or multiply-adds for a product.
    """
    subjects = list(dict.fromkeys(subjects_of(ops, dtypes)))
    if checked_calls(weights, 1) and len({operation.name for operation, _ in subjects}) > 1:
        raise ValueError("a record holds the calls of one operation, so name that one in ops")
    seconds = checked_seconds("budget", budget) or math.inf
    done: dict[Subject, Tuned] = {}
    path = None
    with ExitStack() as stack:
        is_foreground = threading.current_thread() is threading.main_thread()
        if is_foreground:
            stack.enter_context(limit_threads(get_num_threads()))
        # A limit on other libraries would reach other cells too, so it is set in a worker.
        in_worker = not (is_foreground or libraries_use(get_num_threads()))
        draw = stack.enter_context(drawn_progress(show_progress))
        schedule = Schedule(subjects, weights, seconds, in_worker, draw, stack)
        stack.enter_context(schedule.catching_interrupts())
        for trial in schedule.finished():
            (operation, dtype), key = trial.subject, (trial.subject[0].name, trial.subject[1])
            report = trial.tuning_run.report()
            if not isinstance(report.result, Result):
                continue
            doubt = ""
            if not report.gain.low > get_num_threads():  # more than free cores could take back
                doubt = doubts.machine_doubt(report.result, median(trial.speedups))
            if not doubt and report.decision == "undecided":
                doubt = doubts.timing_doubt(report.result, report.warnings)
            if doubt and trial.subject not in done:
                schedule.try_again(trial.subject)
            if (rule := _adopted(trial, report, schedule, doubt)) is not None:
                book.change({key: rule})
                path = book.save(key) if save else None
            before = trial.tuning_run.problem.in_force
            done[trial.subject] = judge(operation, dtype, before, report, doubt)
    rows = tuple(done[s] for s in subjects if s in done)
    machine = with_versions(this_machine({}), (row.result.machine for row in rows))
    return Tuning(rows, machine, path, schedule.interrupted)


def _adopted(trial: Trial, report: TuningReport, schedule: Schedule, doubt: str) -> Rule | None:
    """The rule to put in force. A heuristic that the timings bear out becomes a tuned rule."""
    result = report.result
    assert isinstance(result, Result)
    (operation, dtype), problem = trial.subject, trial.tuning_run.problem
    rule, wake = report.rule, problem.in_force.wake
    if doubt and not (rule.source == "heuristic" and report.proposal == rule):
        return None
    old = max(wake_of(problem.in_force, operation, dtype), rule.threshold())
    if schedule.wakings and rule.threshold() < math.inf and not (schedule.interrupted or doubt):
        new = waking.work_taking(result, median(schedule.wakings))
        if waking.is_gain(operation, problem, old, max(new, rule.threshold())):
            wake = new
    is_borne_out = report.decision == "keep" and rule.source != "set"
    if not (report.decision == "change" or wake != problem.in_force.wake or is_borne_out):
        return None
    evidence = {
        "date": time.strftime("%Y-%m-%d"),
        "doubt": doubt,
        "work": result.work.tolist(),
        "seconds": {
            label: [None if np.isnan(t) else float(f"{t:.4g}") for t in row]
            for label, row in zip(result.labels, result.timings_s, strict=True)
        },
    }
    return Rule(rule, "tuned", wake, evidence)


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
