"""What the tuners of operations and of functions share: a rule on sliders, and what it costs."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from weakref import WeakSet

import traitlets

from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._rules.rule import Choice, Rule
from perfkit._widgets import turns
from perfkit._widgets.model import Model
from perfkit._widgets.tuner_scores import Scores, comparison

_open: "WeakSet[RuleModel]" = WeakSet()


class RuleModel(Model):
    name = "tuner"

    # One (choice, work) for each slider; math.inf is never. Below them all, `_first` runs.
    starts = traitlets.Tuple()
    regret = traitlets.Unicode()  # of the rule on trial, in words
    note = traitlets.Unicode()
    comparison = traitlets.Any()  # a sheet: this rule beside others
    findings = traitlets.List(traitlets.Unicode())  # sentences: what the measurements say

    _first = Choice("serial")
    _latest: Any = None  # even if it was stopped too early to keep
    _last_in_force: Rule  # as the widget shows it

    @property
    def result(self) -> Result | Map | None:
        return self._scores.result if self._scores else None

    @property
    def best(self) -> Rule | None:
        """A part of a sweep supports none."""
        return self._scores.best if self._scores and not self._scores.result.interrupted else None

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.result.warnings if self.result else ()

    def run(self) -> Any:
        """Measure in this thread, or wait for what `start` began."""
        if not self.wait() or self.error:
            self.measure()
        return self._latest

    def move(self, slider: int, work: float) -> None:
        self._require_idle()
        starts = list(self.starts)
        starts[slider] = starts[slider][0], self._checked(work)
        self.starts = tuple(starts)
        self._try_rule()

    def use_best(self) -> None:
        self._require_idle()
        if self.best is None:
            raise ValueError("there is no finished sweep to choose from; press Run")
        self._lay_out(self.best)
        self._try_rule()

    def refresh(self) -> None:
        """Read the rules again, since a cell or another tuner may have changed them."""
        if self.running:
            return
        before, status = self._last_in_force, self.status
        is_unmoved = same(self.rule, before)
        self._read_rules()
        is_changed = not same(before, self._in_force)
        if is_changed and is_unmoved:
            self._show_in_force()
        self._try_rule()
        if not is_changed:
            self.status = status

    def _tell_other_tuners(self) -> None:
        for other in list(_open):
            if other is not self and other.title == self.title:
                other.refresh()

    def _read_rules(self) -> None:
        """For a subclass that keeps a copy of them."""

    def _show_in_force(self) -> None:
        self._lay_out(self._in_force)

    def _steps(self) -> list[tuple[float, Choice]]:
        """Of two sliders at the same work, the lower on the page holds."""
        return sorted({0: self._first, **{work: choice for choice, work in self.starts}}.items())

    def _place_sliders(self, rule: Rule, worth_trying: Iterable[Choice]) -> None:
        """One for each step, and one at never for whatever else is worth a try."""
        steps = ((to, max(work, 0)) for work, to in rule.branches)
        starts = [step for step in steps if step != (self._first, 0)]
        shown = {self._first, *(choice for choice, _ in starts)}
        starts += [(each, math.inf) for each in dict.fromkeys(worth_trying) if each not in shown]
        self.starts = tuple(starts)

    def _try_rule(self) -> None:
        turns.draw(self._draw)  # first, since it is what the eye waits for
        rule, in_force, scores = self.rule, self._in_force, self._scores
        self._last_in_force = in_force
        _open.add(self)
        self.regret = scores.sentence(rule) if scores else ""
        self.status = "" if same(rule, in_force) else "Not applied yet."
        ours = {"sliders": rule, f"in force ({in_force.source})": in_force}
        self.comparison = comparison({**ours, **self._others()}, scores)

    # A subclass gives the rest.
    @property
    def title(self) -> str:
        raise NotImplementedError

    @property
    def unit(self) -> str:
        raise NotImplementedError

    @property
    def rule(self) -> Rule:
        raise NotImplementedError

    @property
    def work_range(self) -> tuple[float, float]:
        raise NotImplementedError

    @property
    def _scores(self) -> Scores | None:
        raise NotImplementedError

    @property
    def _in_force(self) -> Rule:
        raise NotImplementedError

    def apply(self) -> None:
        raise NotImplementedError

    def save(self) -> Path:
        raise NotImplementedError

    def reset(self) -> None:
        raise NotImplementedError

    def _checked(self, work: float) -> float:
        raise NotImplementedError

    def _lay_out(self, rule: Rule) -> None:
        raise NotImplementedError

    def _others(self) -> dict[str, Rule]:
        raise NotImplementedError

    def _draw(self) -> None:
        raise NotImplementedError


def same(a: Rule, b: Rule) -> bool:
    return a == b and a.wake == b.wake
