"""What `tune` reports."""

from dataclasses import dataclass
from pathlib import Path

from perfkit._machine.facts import Machine
from perfkit._ops.dispatch import model_of
from perfkit._ops.operation import Operation
from perfkit._results import Result
from perfkit._rules.fitting import mean_regret
from perfkit._rules.rule import Rule


@dataclass(frozen=True)
class Tuned:
    operation: str
    dtype: str
    rule: Rule
    gain: float
    result: Result


@dataclass(frozen=True, repr=False)
class Tuning:
    rows: tuple[Tuned, ...]
    machine: Machine
    path: Path | None
    interrupted: bool

    def __repr__(self) -> str:
        lines = [
            f"{row.operation} {row.dtype}: {row.rule} ({row.gain:.0%} faster than the heuristic)"
            for row in self.rows
        ]
        ending = f"Saved to {self.path}" if self.path else "Not saved."
        return "\n".join([f"Rules for {self.machine}", *lines, ending])


def judge(operation: Operation, dtype: str, rule: Rule, result: Result) -> Tuned:
    measured = result.labels, result.work.astype(float), result.timings_s
    heuristic = mean_regret(model_of(operation, dtype).rule(), *measured)
    return Tuned(operation.name, dtype, rule, heuristic - mean_regret(rule, *measured), result)
