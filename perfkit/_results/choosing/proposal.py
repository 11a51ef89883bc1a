"""What the reports on a new constant and on a new rule share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from perfkit._machine.facts import in_full
from perfkit._machine.privacy import anonymous
from perfkit._results.calls import doubts
from perfkit._results.choosing.choices import has_own_work
from perfkit._results.choosing.decision import Decided
from perfkit._results.choosing.parts import Part
from perfkit._results.choosing.regret import Regret
from perfkit._results.choosing.replacing import Chooser, saved_time
from perfkit._results.choosing.workload import Workload
from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._results.warning import reworded
from perfkit._results.wording.answer import Answer
from perfkit._results.wording.sharing import shared_warnings
from perfkit._results.wording.sheet import Sheet, markdown_table, markdown_text
from perfkit._results.wording.units import format_size


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Proposal(Decided):
    """A subclass gives `answer`, and the members at the end."""

    _parts: Sequence[Part]
    _workloads: Sequence[Workload]
    _tolerance: float
    _decision: Any  # a Decision, or None without `current`
    _memory: str  # a clause, if the change takes more
    _bounds: str  # a sentence, if `max_memory` rules anything out

    @property
    def answer(self) -> str:
        """What to do, and why."""
        raise NotImplementedError

    def to_markdown(self) -> str:
        """For a pull request: old against new on each machine, and how to reproduce it."""
        return self._markdown(self._answer, self._to_reproduce())

    def __repr__(self) -> str:
        return "\n".join(self._answer.lines(repr(Sheet(self._lines()))))

    def _repr_html_(self) -> str:
        return self._answer.html(Sheet(self._lines())._repr_html_())

    def _markdown(self, answer: Answer, more: Sequence[str]) -> str:
        sweeps = (markdown_text(f"{name}: {_conditions(found)}") for name, _, found in self._parts)
        parts = [
            f"**{markdown_text(answer.lead)}**",
            markdown_table(self._lines()),
            *map(markdown_text, answer.lines()[1:]),
            *more,
            "\n".join(f"- {each}" for each in sweeps),
        ]
        return "\n\n".join(parts) + "\n"

    @property
    def _answer(self) -> Answer:
        warnings: list[str] = [
            reworded(each, f"On {name}: {each}" if self._parts[1:] else each)
            for name, _, found in self._parts
            for each in shared_warnings(found, found.machine)
        ]
        if calls := self._workloads[0].calls:
            expected = float(np.mean([each.seconds(self._old(each)) for each in self._workloads]))
            outside = max(each.outside for each in self._workloads)
            warnings += map(anonymous, doubts(calls, expected, outside))
        scopes = [(name, text) for name, _, own in self._parts if (text := " ".join(own._scope))]
        said = [f"{name}: {text}" for name, text in scopes]
        said = [scopes[0][1]] if len({text for _, text in scopes}) == 1 else said
        return Answer(self.answer, [*self._notes(), *said], warnings)

    def _why_change(self) -> str:
        _, gain, reason = self._decision
        if saved := saved_time(self._workloads, self._old, gain):
            return f"This {saved}."
        return reason or f"The new one {gain._in_words('the old', self._workloads[0].calls)}."

    def _how_time_counts(self) -> str:
        if self._workloads[0].calls:
            return "The mean is over the recorded calls, by their time."
        return "In the mean, each doubling of the work weighs the same."

    def _to_reproduce(self) -> list[str]:
        return []

    @property
    def _old(self) -> Chooser:
        raise NotImplementedError

    def _lines(self) -> list[list[str]]:
        raise NotImplementedError

    def _notes(self) -> list[str]:
        raise NotImplementedError


def cost_in_brief(cost: Regret | None) -> str:
    if cost is None:
        return "no call was in range"
    size = format_size(cost.worst_size)
    if math.isinf(cost.worst):
        return f"its kernel failed or was skipped at size {size}"
    return f"{cost.mean:.1%}, {cost.worst:.1%}" + (f" at size {size}" if cost.worst else "")


def _conditions(found: Result | Map) -> str:
    if isinstance(found, Map):
        axes = (found.xlabel, found._map_winners.x_ends), (found.ylabel, found._map_winners.y_ends)
        spans = [f"{name} from {format_size(a)} to {format_size(b)}" for name, (a, b) in axes]
        return ", ".join([*spans, in_full(found.machine)])
    sizes = found.n_range
    span = f"{len(sizes)} sizes from {format_size(sizes[0])} to {format_size(sizes[-1])}"
    if has_own_work(found):
        span += f" (work {format_size(found.work[0])} to {format_size(found.work[-1])})"
    return ", ".join(filter(None, [span, found.xlabel, in_full(found.machine)]))
