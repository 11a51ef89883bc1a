"""What `tune` reports."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from perfkit._machine.facts import Machine
from perfkit._op_tuning.trials import Trial, own_timings
from perfkit._ops.dispatch import model_of, rule_for
from perfkit._ops.operation import OWN, Operation
from perfkit._results import Result, ResultWarning
from perfkit._results.sheet import Sheet
from perfkit._results.units import MISSING, format_size, join_words
from perfkit._rules.regret import cost
from perfkit._rules.rule import Rule, moved


@dataclass(frozen=True)
class Tuned:
    """One operation and dtype.

    `interval` holds the 95% limits, in work, of where threads begin to pay. `gains` says how much
    less mean regret `rule` has than the heuristic and each customary constant, on these timings.
    """

    operation: str
    dtype: str
    rule: Rule
    interval: tuple[float, float] | None
    gains: Mapping[str, float]
    doubt: str
    replaced: bool
    result: Result


@dataclass(frozen=True, repr=False)
class Tuning:
    """The outcome of `tune`. Prints as a table."""

    rows: tuple[Tuned, ...]
    machine: Machine
    path: Path | None  # where the rules were saved
    interrupted: bool

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        stopped = ResultWarning("Interrupted; the rules that were done are kept.", "interrupted")
        found = [stopped] * self.interrupted
        groups: dict[tuple[str, bool], list[str]] = {}
        for row in self.rows:
            if row.doubt:
                groups.setdefault((row.doubt, row.replaced), []).append(
                    f"{row.operation} {row.dtype}"
                )
        for (doubt, replaced), names in groups.items():
            outcome = "these rules are doubtful" if replaced else "the rules in force were kept"
            text = (
                f"For {join_words(names)}, {doubt}, so {outcome}. Close other programs or raise "
                "the budget, and tune again."
            )
            found.append(ResultWarning(text, "noise"))
        return tuple(found)

    def __repr__(self) -> str:
        return repr(self._sheet())

    def _repr_html_(self) -> str:
        return self._sheet()._repr_html_()

    def _sheet(self) -> Sheet:
        head = [
            "operation",
            "dtype",
            "rule",
            "crossover (95%)",
            "lone calls",
            "gain: heuristic",
            "constants",
        ]
        notes = [
            f"Measured on {self.machine}. Gains are in mean regret, near the threshold.",
            *(f"Warning: {warning}" for warning in self.warnings),
            f"Saved to {self.path}" if self.path else "Nothing was saved.",
        ]
        return Sheet([head, *map(_cells, self.rows)], notes)


def _cells(row: Tuned) -> list[str]:
    threaded, wake = row.rule.threshold() < math.inf, row.rule.wake
    constants = [gain for name, gain in row.gains.items() if name != "heuristic"]
    ends = dict.fromkeys(f"{end(constants):z.0%}" for end in (min, max) if constants)
    return [
        row.operation,
        row.dtype,
        str(row.rule) + ", never threads" * (not threaded),
        " to ".join(map(format_size, row.interval)) if row.interval else MISSING,
        f"from {format_size(wake)}" if threaded and wake and wake < math.inf else MISSING,
        f"{row.gains['heuristic']:z.0%}" if row.gains else MISSING,
        " to ".join(ends) or MISSING,
    ]


def rival_rules(operation: Operation, dtype: str) -> dict[str, Rule]:
    """The heuristic, and the customary constants, which wake the workers for any call."""
    serial = Rule([(0, "serial")], wake=0)
    constants = {name: moved(serial, "parallel", t) for name, t in operation.customary.items()}
    return {"heuristic": model_of(operation, dtype).rule(), **constants}


def judge(operation: Operation, dtype: str, trial: Trial, replaced: bool) -> Tuned:
    result, rule = trial.result, rule_for(operation, dtype)
    timings, gains = own_timings(result), {}
    for name, rival in rival_rules(operation, dtype).items() if timings.weights.any() else ():
        if math.isfinite(
            gain := cost(rival.choice, timings).mean - cost(rule.choice, timings).mean
        ):
            gains[name] = gain
    interval = None
    for crossover in result.crossovers(*OWN) if "parallel" in result.labels else ():
        low, high = operation.work(int(crossover.low)), operation.work(int(crossover.high))
        if crossover.above == "parallel" and low <= rule.threshold() < math.inf:
            interval = (low, high)
    return Tuned(operation.name, dtype, rule, interval, gains, trial.doubt, replaced, result)
