"""A short rule in place of a function that chooses, on one size or two."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from perfkit._results.calls import checked_calls
from perfkit._results.choosing import memory
from perfkit._results.choosing.choices import has_own_work
from perfkit._results.choosing.parts import Part
from perfkit._results.choosing.proposal import Proposal, cost_in_brief
from perfkit._results.choosing.regret import Regret, labelling, regret_of
from perfkit._results.choosing.replacing import Chooser, decide
from perfkit._results.choosing.workload import Choices, Weights, Workload
from perfkit._results.map import Map
from perfkit._results.warning import require_right
from perfkit._results.wording.recommendation import as_conditions, in_words
from perfkit._results.wording.units import format_loss, format_size, join_words
from perfkit._rules.fitting import fit
from perfkit._rules.rule import Rule, leaves
from perfkit._rules.timings import Timings


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class NewRule(Proposal):
    """A rule for the code that `current` chooses for now.

    Attributes:
        value: The rule, whose `choose(x, y)` gives a label.
        regrets: What `value` costs in each result.
    """

    value: Rule
    current: Callable[..., Any]
    _choosers: tuple[Chooser, Chooser]  # the old, and the new
    _subject: str = "the current rule"

    @property
    def regrets(self) -> tuple[Regret | None, ...]:
        return self._regrets(self._choosers[1])

    @property
    def answer(self) -> str:
        word, _, reason = self._decision
        if word == "change":
            lead = (
                f"Replace {self._subject} by {self._in_words}{self._memory}. {self._why_change()}"
            )
        elif word == "keep":
            lead = f"Keep {self._subject}. {reason}"
        else:
            lead = f"Cannot tell whether to replace {self._subject}. {reason}"
        worst = max(filter(None, self._regrets(self._old)), key=lambda r: r.worst, default=None)
        if word != "keep" and worst and 0.1 <= worst.worst < math.inf:
            loss, size = format_loss(worst.worst), format_size(worst.worst_size)
            lead += f" At worst, today's choice takes {loss}, at size {size}."
        return f"{lead} {self._bounds}".rstrip()

    @property
    def _in_words(self) -> str:
        found = self._parts[0].found
        if isinstance(found, Map):
            names = {"x": found.xlabel, "y": found.ylabel}
            axes = [f"{axis} is {name}" for axis, name in names.items() if name != axis]
            return as_conditions(self.value) + f" ({join_words(axes)})" * bool(axes)
        if len(leaves(self.value)) > 3:
            return as_conditions(self.value)
        return in_words(self.value, "work " * has_own_work(found))

    @property
    def _old(self) -> Chooser:
        return self._choosers[0]

    def _regrets(self, chooser: Chooser) -> tuple[Regret | None, ...]:
        return tuple(regret_of(w, chooser(w)) if w.shares.any() else None for w in self._workloads)

    def _lines(self) -> list[list[str]]:
        lines = [["result", "old: time lost, mean and worst", "95% interval of that mean"]]
        lines[0].append("new: time lost, mean and worst")
        for part, old, new in zip(self._parts, self._regrets(self._old), self.regrets, strict=True):
            limits = f"{old.low:.1%} to {old.high:.1%}" if old and old.high < math.inf else "-"
            lines.append([part.name, cost_in_brief(old), limits, cost_in_brief(new)])
        return lines

    def _notes(self) -> list[str]:
        notes = []
        if self.decision == "undecided" and math.isfinite(self.gain.value):
            gain = self.gain._in_words(self._subject, self._workloads[0].calls)
            notes.append(f"The best fit runs {self._in_words}{self._memory}. It {gain}.")
        return [*notes, f"Time lost is against the fastest kernel. {self._how_time_counts()}"]


def by_function(function: Callable[..., Any]) -> Chooser:
    """Of the work, or of x and y."""

    def chooser(workload: Workload) -> Choices:
        choose, labels = labelling(function, workload.labels), workload.labels
        return np.array([labels.index(choose(*point).name) for point in workload.points()])

    return cache(chooser)


def best_rule(
    parts: Sequence[Part],
    current: Callable[..., Any],
    old: Chooser,
    tolerance: float,
    weights: Weights,
    limit: float | None,
) -> NewRule:
    """Each result offers the rule that fits it, and the one that suits all of them best wins."""
    labels = parts[0].found.labels
    for name, _, found in parts:
        require_right(found.warnings, labels)
        if set(found.labels) != set(labels) or type(found) is not type(parts[0].found):
            raise ValueError(f"{name!r} must have the same kernels and axes as {parts[0].name!r}")
    workloads = [Workload(part.found, labels, weights) for part in parts]
    everywhere = [Workload(part.found, labels) for part in parts] if weights else workloads
    demand = checked_calls(workloads[0].calls, 1 + isinstance(parts[0].found, Map))

    def too_heavy(workload: Workload) -> Any:
        if limit is None:
            return np.zeros(workload.regrets.shape, bool)
        return ~(memory.factors(workload, old(workload)) <= limit)

    def costs(chooser: Chooser) -> tuple[bool, float, float]:
        is_heavy = any(w.under(chooser(w), too_heavy(w))[w.shares > 0].any() for w in everywhere)
        each = [regret_of(w, chooser(w)) for w in workloads if w.shares.any()]
        return (
            is_heavy,
            max((r.mean for r in each), default=0),
            max((r.worst for r in each), default=0),
        )

    def fastest(workload: Workload) -> Choices:
        return np.asarray(np.where(too_heavy(workload), np.inf, workload.regrets).argmin(axis=0))

    rules = [fit(_without(w.rows, too_heavy(w)), None, tolerance, demand) for w in everywhere]
    offers = {rule: by_function(rule.choose) for rule in rules}
    rule = min(offers, key=lambda each: costs(offers[each]))
    (_, mean_now, worst_now), (is_heavy, mean, worst) = costs(old), costs(new := offers[rule])
    is_as_good = is_heavy or mean_now <= mean + tolerance
    decision = decide(
        workloads, old, new, [fastest], (worst_now, worst), is_as_good, tolerance, "rule"
    )
    is_bound = any(too_heavy(each).any() for each in everywhere)
    return NewRule(
        value=rule,
        current=current,
        _choosers=(old, new),
        _parts=parts,
        _workloads=workloads,
        _tolerance=tolerance,
        _decision=decision,
        _memory=memory.clause(everywhere, old, new),
        _bounds=f"max_memory={limit:g} rules out some choices." if is_bound else "",
    )


def _without(rows: Sequence[Timings], banned: Any) -> list[Timings]:
    each = np.split(banned, np.cumsum([len(row.x) for row in rows])[:-1], axis=1)
    return [
        r._replace(logs=np.where(own, np.nan, r.logs)) for r, own in zip(rows, each, strict=True)
    ]
