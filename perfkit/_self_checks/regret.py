"""What rules cost against the best choice at each size, on sizes that the tuner did not measure."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from perfkit._machine.threads import get_num_threads, limit_threads
from perfkit._measure.timing.occasional import occasional_sweep
from perfkit._op_tuning import problems
from perfkit._op_tuning.report import rival_rules
from perfkit._op_tuning.tuning import tune
from perfkit._ops.dispatch import rule_for
from perfkit._ops.operation import OWN, Operation
from perfkit._ops.registry import OPERATIONS, find_operation
from perfkit._results.choosing.choices import timings_of
from perfkit._rules.regret import cost
from perfkit._rules.rule import Choice, Rule, leaves
from perfkit._rules.timings import Floats, measured
from perfkit._studies.definition import Study

_PER_OCTAVE = 4
_NEAR = (0.9, 0.97, 1.03, 1.1)
_SECONDS_PER_SIZE, _OCCASIONAL_ROUNDS = 0.04, 5
_AGAIN = 5  # times the effort, for a size that looks the worst
_MOST_RETIMED = 12


@dataclass(frozen=True)
class Regret:
    operation: str
    dtype: str
    calls: str  # "hot" or "occasional"
    rule: str  # "heuristic", "tuned" or a customary constant
    mean: float
    worst: float
    worst_work: int


def measure_regret(
    ops: Sequence[str], dtype: str, on_progress: Callable[[float, str], None]
) -> list[Regret]:
    """If none of the operations has a tuned rule, they are tuned first; nothing is stored."""
    if get_num_threads() == 1:
        raise ValueError("regret compares serial with parallel calls, so it needs two threads")
    operations = [find_operation(op) for op in ops or OPERATIONS]
    if all(rule_for(op, dtype).source != "tuned" for op in operations):
        untuned = [op.name for op in operations]
        tuning = tune(untuned, 1.5 * len(untuned) + 2, False, dtypes=dtype, show_progress=False)
        if tuning.interrupted:
            raise KeyboardInterrupt
    found: list[Regret] = []
    with limit_threads(get_num_threads()):
        for place, operation in enumerate(operations):
            on_progress(place / len(operations), operation.name)
            found += _regrets(operation, dtype)
    return found


def fresh_sizes(operation: Operation, rules: Sequence[Rule], measured: Sequence[int]) -> list[int]:
    low, high = map(operation.work, operation.sizes)
    steps = np.arange(0.37, _PER_OCTAVE * math.log2(high / low))
    edges = [edge for rule in rules for edge in (*(work for work, _ in rule), rule.wake or 0)]
    wanted = [*(low * 2 ** (steps / _PER_OCTAVE)), *np.outer(edges, _NEAR).ravel()]
    chosen = {problems.size_for(operation, work) for work in wanted if low <= work <= high}
    return sorted(n for n in chosen if operation.work(n) not in measured)


def chosen(rule: Rule, work: float, occasional: bool) -> Choice:
    choice = rule.choice(work)
    stays_asleep = occasional and choice.name == "parallel" and work < (rule.wake or 0)
    return Choice("serial") if stays_asleep else choice


def _regrets(operation: Operation, dtype: str) -> Iterator[Regret]:
    tuned = rule_for(operation, dtype)
    rules = {"tuned": tuned, **rival_rules(operation, dtype)}
    n_range = fresh_sizes(operation, [tuned, rules["heuristic"]], tuned.evidence.get("work", ()))
    work = np.array([operation.work(n) for n in n_range], float)
    study = problems.candidates(operation, dtype, leaves(tuned))
    # A library that is well behind at every size can never be the best.
    few = study.run(n_range=n_range[:: max(1, len(n_range) // 5)] + n_range[-1:], budget=1.5)
    behind = np.nanmin(few.timings_s / np.nanmin(few.timings_s, axis=0), axis=1, initial=np.inf)
    used: set[Any] = {*map(Choice, OWN), *leaves(tuned)}
    names: list[Any] = [
        name
        for name, ratio in zip(study.kernels, behind, strict=True)
        if ratio < 1.2 or name in used
    ]
    study = replace(study, kernels={name: study.kernels[name] for name in names})
    for calls, occasional in (("hot", False), ("occasional", True)):
        logs = _logs(study, n_range, occasional, 1)
        timings, retimed = measured(names, work, logs), set()
        choosers = {
            name: partial(chosen, rule, occasional=occasional) for name, rule in rules.items()
        }
        for choose in choosers.values():
            # The worst of many noisy figures is mostly noise, until it has been timed again.
            for _ in range(_MOST_RETIMED):
                if (worst := cost(choose, timings, False).point or 0) in retimed:
                    break
                logs[:, worst] = _logs(study, [n_range[worst]], occasional, _AGAIN)[:, 0]
                retimed.add(worst)
        for name, choose in choosers.items():
            mean, most, where, _ = cost(choose, timings, False)
            yield Regret(operation.name, dtype, calls, name, mean, most, int(where))


def _logs(study: Study, n_range: list[int], occasional: bool, effort: int) -> Floats:
    if occasional:
        result = occasional_sweep(
            {str(name): f for name, f in study.kernels.items()},
            n_range,
            study.setup,
            _OCCASIONAL_ROUNDS * effort,
        )
    else:
        per_kernel = _SECONDS_PER_SIZE * effort / len(study.kernels)
        result = study.run(n_range=n_range, target_time_per_measurement=per_kernel)
    if result.interrupted:
        raise KeyboardInterrupt
    return timings_of(result, result.labels).logs
