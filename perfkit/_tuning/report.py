"""What tuning one function reports."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from perfkit._machine.facts import Machine, in_full
from perfkit._machine.privacy import anonymous
from perfkit._measure.sampling.trust import Drop
from perfkit._results import Result, ResultWarning
from perfkit._results.choosing.decision import Decided, Decision
from perfkit._results.map import Map
from perfkit._results.warning import reworded
from perfkit._results.wording.answer import Answer, merged
from perfkit._results.wording.recommendation import in_words, rule_lines
from perfkit._results.wording.sheet import Sheet
from perfkit._results.wording.units import format_size, format_sizes
from perfkit._rules.rule import Rule
from perfkit._tuning.problem import as_size
from perfkit._tuning.stored import coverage
from perfkit._tuning.trials import BANNING, Trials

# The options of `sweep` that `tune` has too.
_SHARED = ("budget", "processes", "equality_check", "fresh", "sync", "clock", "isolate", "timeout")
OPTIONS = {name: name + "={}" for name in _SHARED}


@dataclass(frozen=True, repr=False, eq=False)
class TuningReport(Decided):
    """The outcome of a tunable's `tune`.

    Attributes:
        decision: "change" if the proposal showed a gain and is now in force, "keep" if it cannot
            gain more than the tolerance, and otherwise "undecided".
        gain: The mean regret that the proposal saves, on new timings at new sizes.
        rule: The rule in force now.
        proposal: The rule that was fitted; None if there was too little to fit.
        dropped: A warning for each candidate that failed or gave another answer, with the sizes.
        result: The finalists' timings, to which the proposal was fitted.
        path: The file that was written, if any.
        cases: A report for each of the function's `cases`. The other attributes are the first's.
    """

    name: str
    rule: Rule
    proposal: Rule | None
    dropped: tuple[ResultWarning, ...]
    warnings: tuple[ResultWarning, ...]
    result: Result | Map | None
    machine: Machine
    interrupted: bool
    path: Path | None
    _decision: Decision
    _tried: tuple[int, int]
    _processes: int
    _old: str  # the rule that was in force, as in "the defaults"
    _saved: str = ""  # what the gain means for a recorded program
    _about_calls: tuple[ResultWarning, ...] = ()  # why the timings may not stand for it
    cases: Mapping[str, "TuningReport"] = field(default_factory=dict)

    @property
    def answer(self) -> str:
        """What became of the rule and why, in a sentence."""
        (word, gain, reason), old, name = self._decision, self._old, self.name.rpartition(":")[2]
        why = f"{reason[:1].lower()}{reason[1:]}"
        if word == "change":
            effect = self._saved or gain._in_words(old)
            return f"{name} now runs {in_words(self.rule)}; {why or f'that {effect}.'}"
        if word == "keep":
            return f"{name} keeps {old}; {why}"
        return f"Cannot tell whether a rule is better, so {name} keeps {old}; {why}"

    def __repr__(self) -> str:
        return "\n\n".join("\n".join(r._answer.lines(repr(r._sheet()))) for r in self._distinct())

    def _repr_html_(self) -> str:
        return "".join(r._answer.html(r._sheet()._repr_html_()) for r in self._distinct())

    def _distinct(self) -> list["TuningReport"]:
        return list(dict.fromkeys(self.cases.values())) or [self]

    @property
    def _answer(self) -> Answer:
        notes = [*self._notes(), f"Saved to {self.path}" if self.path else "Nothing was saved."]
        return Answer(self.answer, notes, self._shared_warnings()).for_options(OPTIONS)

    def _notes(self) -> list[str]:
        notes = [coverage(self.rule)]
        if self.proposal and self.proposal != self.rule:
            notes.append(f"The fitted rule, which is not in force: {self.proposal}.")
            if math.isfinite(self.gain.value) and (self.gain.low or self.gain.high):
                notes.append(f"It {self.gain._in_words(self._old, self._saved)}.")
        if math.isfinite(self.gain.value) and (self.gain.low or self.gain.high):
            places = ["this process", "a new process", f"{self._processes} new processes"]
            notes.append(f"The gain rests on new timings in {places[min(self._processes, 2)]}.")
        tried = "{} of {} candidates ran".format(*self._tried)
        return list(filter(None, [*notes, f"{tried} on {in_full(self.machine)}."]))

    def _shared_warnings(self) -> list[ResultWarning]:
        every = (*self.dropped, *self.warnings)
        labels = [label for each in every for label in each.kernels]
        return [reworded(each, anonymous(each, [self.machine.host], labels)) for each in every]

    def _sheet(self) -> Sheet:
        return Sheet([["where", "runs"], *rule_lines(self.rule)])


def evidence(report: TuningReport) -> dict[str, Any]:
    """What is stored with a confirmed rule. `about` goes into exported source."""
    assert report.result is not None
    rows = report.result.slices if isinstance(report.result, Map) else [report.result]
    work = sorted({amount for row in rows for amount in row.work.tolist()})
    date, gain = time.strftime("%Y-%m-%d"), report.gain
    why = report._decision.reason or f"It {gain._in_words(report._old, report._saved)}."
    about = [
        f"Run {in_words(report.proposal or report.rule)}. {why}",
        *(f"Warning: {each}" for each in merged(report._shared_warnings())),
        f"Tuned on {date}. Machine: {in_full(report.machine)}.",
        f"Measured for x from {format_size(work[0])} to {format_size(work[-1])}. The last branch "
        "also holds above that.",
    ]
    limits = [each if math.isfinite(each) else None for each in (gain.value, gain.low, gain.high)]
    return {"date": date, "gain": limits, "work": work, "about": "\n".join(about)}


def dropped_warnings(trials: Trials) -> tuple[ResultWarning, ...]:
    """One for each candidate, by what counts most against it."""
    groups: dict[int | None, list[tuple[Any, Drop]]] = defaultdict(list)
    for (who, point), drop in trials.dropped.items():
        groups[who].append((as_size(point), drop))
    found = []
    for who, drops in groups.items():
        labels = [] if who is None else [str(trials.choices[who])]
        first = min(
            (drop for _, drop in drops), key=lambda d: (d.kind != "mismatch", d.kind not in BANNING)
        )
        sizes = sorted(size for size, drop in drops if drop.kind == first.kind)
        name, at = f"'{labels[0]}'" if labels else "setup", format_sizes(sizes)
        text = f"{name} {'failed' if first.kind == 'failed' else 'is unused'} at {at}"
        if first.kind == "mismatch":
            text = f"{name} gave another answer at {at}, so it is used nowhere"
        elif first.kind in BANNING:
            text = f"{name} is used nowhere"
        elif who in trials.banned:
            text += ", between sizes where it had worked, so it is used nowhere"
        elif any(drop.holds_above for _, drop in drops):
            text += ", and was not tried at larger ones"
        kind = "unchecked" if first.kind == "disputed" else first.kind
        found.append(ResultWarning(f"{text}: {first.cause}", kind, labels, sizes, first.cause))
    return tuple(found)
