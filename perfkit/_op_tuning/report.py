"""What `tune` reports."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from perfkit._machine.facts import Machine, in_full
from perfkit._ops.dispatch import model_of, rule_for
from perfkit._ops.operation import OWN, Operation
from perfkit._results import Result, ResultWarning
from perfkit._results.choosing.choices import timings_of
from perfkit._results.choosing.decision import Decided, Decision, undecided
from perfkit._results.wording.answer import Answer
from perfkit._results.wording.sheet import Sheet
from perfkit._results.wording.units import MISSING, format_size, join_words
from perfkit._rules.regret import cost
from perfkit._rules.rule import Choice, Rule, moved
from perfkit._tuning.report import TuningReport


@dataclass(frozen=True)
class Tuned(Decided):
    """One operation and dtype.

    `replaced` says whether its rule changed, and `doubt` why the measurement is distrusted.
    `interval` holds the 95% limits, in work, of where threads begin to pay. `gains` says how much
    less mean regret `rule` has than the heuristic and each customary constant, on the timings in
    `result`. `decision` and `gain` are about the fitted rule, and rest on new timings.
    """

    operation: str
    dtype: str
    rule: Rule
    interval: tuple[float, float] | None
    gains: Mapping[str, float]
    doubt: str
    replaced: bool
    result: Result
    _decision: Decision
    _saved: str  # as in a `TuningReport`
    _about_calls: tuple[ResultWarning, ...]


@dataclass(frozen=True, repr=False)
class Tuning:
    """The outcome of `tune`: `rows` for each operation and dtype, and the saved `path`."""

    rows: tuple[Tuned, ...]
    machine: Machine
    path: Path | None  # where the rules were saved
    interrupted: bool

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        stopped = ResultWarning("Interrupted; the rules that were done are kept.", "interrupted")
        found = [stopped] if self.interrupted else []
        groups: dict[str, list[str]] = {}
        for row in self.rows:
            if row.doubt:
                groups.setdefault(row.doubt, []).append(f"{row.operation} {row.dtype}")
        for doubt, names in groups.items():
            text = (
                f"For {join_words(names)}, {doubt}, so the rules in force were kept. Close other "
                "programs or raise the budget, and tune again."
            )
            found.append(ResultWarning(text, "noise"))
        about_calls = dict.fromkeys(each for row in self.rows for each in row._about_calls)
        return (*found, *about_calls)

    def __repr__(self) -> str:
        return "\n".join(self._answer.lines(repr(self._sheet())))

    def _repr_html_(self) -> str:
        return self._answer.html(self._sheet()._repr_html_())

    @property
    def _answer(self) -> Answer:
        words = [row.decision for row in self.rows]
        lead = f"{words.count('change')} of {len(words)} rules were replaced by faster ones."
        if doubts := words.count("undecided"):
            lead += f" {doubts} stay since the timings could not tell, and more budget may decide."
        for row in self.rows:
            if row.decision == "change" and row._saved:
                lead += f" The rule for {row.dtype} {row._saved}."
        return Answer(lead, (), self.warnings)

    def _sheet(self) -> Sheet:
        head = [
            "operation",
            "dtype",
            "rule",
            "crossover (95%)",
            "occasional calls",
            "fitted rule",
            "against the old rule",
        ]
        notes = [
            f"Measured on {in_full(self.machine)}.",
            "Each gain is from new timings at new sizes.",
            f"Saved to {self.path}" if self.path else "Nothing was saved.",
        ]
        return Sheet([head, *map(_cells, self.rows)], notes)


def _cells(row: Tuned) -> list[str]:
    threaded, wake = row.rule.threshold() < math.inf, row.rule.wake
    gain, outcome = (
        row.gain,
        {"change": "adopted", "keep": "no better"}.get(row.decision, "unproven"),
    )
    is_known = math.isfinite(gain.value) and (gain.low or gain.high)
    return [
        row.operation,
        row.dtype,
        str(row.rule) + (", never threads" if not threaded else ""),
        " to ".join(map(format_size, row.interval)) if row.interval else MISSING,
        f"from {format_size(wake)}" if threaded and wake and wake < math.inf else MISSING,
        outcome,
        gain._in_brief() if is_known else MISSING,
    ]


def rival_rules(operation: Operation, dtype: str) -> dict[str, Rule]:
    """The heuristic, and the customary constants, which wake the workers for any call."""
    serial = Rule([(0, "serial")], wake=0)
    constants = {name: moved(serial, "parallel", t) for name, t in operation.customary.items()}
    return {"heuristic": model_of(operation, dtype).rule(), **constants}


def judge(
    operation: Operation, dtype: str, before: Rule, report: TuningReport, doubt: str
) -> Tuned:
    """A `doubt` has kept the rule from before in force."""
    result = report.result
    assert isinstance(result, Result)
    rule, timings, gains = rule_for(operation, dtype), timings_of(result, result.labels), {}

    def mean_regret(each: Rule) -> float:
        return cost(lambda work: Choice(str(each.choice(work))), timings).mean

    for name, rival in rival_rules(operation, dtype).items():
        if math.isfinite(gain := mean_regret(rival) - mean_regret(rule)):
            gains[name] = gain
    interval = None
    for crossover in result.crossovers(*OWN) if "parallel" in result.labels else ():
        low, high = operation.work(int(crossover.low)), operation.work(int(crossover.high))
        if crossover.above == "parallel" and low <= rule.threshold() < math.inf:
            interval = (low, high)
    replaced = (rule, rule.wake) != (before, before.wake)
    decision = undecided(doubt, report.gain) if doubt else report._decision
    private = decision, report._saved, report._about_calls
    return Tuned(operation.name, dtype, rule, interval, gains, doubt, replaced, result, *private)
