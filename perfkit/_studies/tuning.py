"""`tune`: measure each operation's implementations, and put the best rule in force."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from perfkit._machine.facts import this_machine
from perfkit._measure import Event
from perfkit._measure.job import checked_seconds
from perfkit._measure.progress import Draw, drawn_progress
from perfkit._ops.checks import name_of
from perfkit._ops.operation import FLOATS, OWN, Operation
from perfkit._ops.registry import OPERATIONS, find_dtype, find_operation
from perfkit._results import Result
from perfkit._rules import book
from perfkit._rules.fitting import best_rule
from perfkit._rules.rule import Rule
from perfkit._studies.definition import Study
from perfkit._studies.operations import operation_study
from perfkit._studies.tuning_report import Tuned, Tuning, judge

Op = str | Callable[..., Any]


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
    """
    subjects = list(_subjects(ops, dtypes))
    left = checked_seconds("budget", budget) or 60
    done: list[Tuned] = []
    path, interrupted = None, False
    try:
        with drawn_progress(show_progress) as draw:
            for place, (operation, dtype) in enumerate(subjects):
                label = f"{operation.name} {dtype}"
                draw(place / len(subjects), f"Compiling {label}")
                study = _compiled_study(operation, dtype)
                start = time.perf_counter()
                report = _reporter(draw, place, len(subjects), label)
                share = max(left, 0.1) / (len(subjects) - place)
                result = study.run(budget=min(share, 6), on_event=report, show_progress=False)
                left -= time.perf_counter() - start
                if result.interrupted:
                    raise KeyboardInterrupt
                rule = fit(result)
                book.change({(operation.name, dtype): rule})
                path = book.save((operation.name, dtype)) if save else None
                done.append(judge(operation, dtype, rule, result))
    except KeyboardInterrupt:
        interrupted = True
    return Tuning(tuple(done), this_machine(), path, interrupted)


def fit(result: Result) -> Rule:
    """The rule with the least regret on a sweep whose labels are implementations."""
    rule = best_rule(result.labels, result.work.astype(float), result.timings_s)
    evidence = {
        "date": time.strftime("%Y-%m-%d"),
        "work": result.work.tolist(),
        "seconds": {
            label: [None if np.isnan(t) else float(f"{t:.4g}") for t in row]
            for label, row in zip(result.labels, result.timings_s, strict=True)
        },
    }
    return Rule(rule, "tuned", evidence=evidence)


def _subjects(ops: Any, dtypes: Any) -> Iterator[tuple[Operation, str]]:
    def several(value: Any) -> list[Any]:
        return (
            list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        )

    for op in OPERATIONS if ops is None else several(ops):
        operation = find_operation(op)
        for dtype in several(dtypes):
            yield operation, name_of(find_dtype(operation, dtype))


def _compiled_study(operation: Operation, dtype: str) -> Study:
    study = operation_study(operation, dtype=dtype, dispatched=True)
    kernels = {n: f for n, f in study.kernels.items() if n in OWN or not operation.own_only}
    study = replace(study, kernels=kernels)
    study._compile()
    return study


def _reporter(draw: Draw, place: int, count: int, label: str) -> Callable[[Event], None]:
    return lambda event: draw((place + event.progress) / count, f"Tuning {label}")
