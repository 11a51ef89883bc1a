"""The state and logic of a tunable function's tuner."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from perfkit._plots import maps
from perfkit._plots.render import render
from perfkit._plots.threshold import ThresholdPicture, placeholder
from perfkit._results.choices import has_own_work
from perfkit._results.map import Map
from perfkit._results.regret import checked_threshold
from perfkit._rules.fitting import TOLERANCE
from perfkit._rules.rule import Rule, leaves
from perfkit._rules.timings import stacked
from perfkit._tuning.course import Course, run
from perfkit._tuning.functions import problem_of
from perfkit._tuning.report import TuningReport
from perfkit._tuning.tunable import Tunable
from perfkit._widgets import turns
from perfkit._widgets.explorer_data import map_of_only, only
from perfkit._widgets.model import PROGRESS_STEP
from perfkit._widgets.rule_model import RuleModel
from perfkit._widgets.tuner_scores import Scores

_MOST_CURVES = 7
_OVERLAP = "Another cell ran meanwhile and may have slowed the timings. Press Run again."


class FunctionModel(RuleModel):
    """Run does what `tune` does, but leaves it to Use best and Apply to change the rule."""

    def __init__(self, function: Tunable, budget: float) -> None:
        super().__init__(budget)
        self._function = function
        self._sizes = problem_of(function).grids[0].given
        self._report: TuningReport | None = None
        self._found: Scores | None = None
        self._drawn: ThresholdPicture | None = None
        self._was_disturbed = False
        self._lay_out(function.rule)
        self._try_rule()

    @property
    def title(self) -> str:
        return self._function._name

    @property
    def unit(self) -> str:
        return ""

    @property
    def rule(self) -> Rule:
        """Unmoved sliders leave a rule its evidence."""
        moved = Rule(self._steps(), on="x") if self.starts else self._laid_out
        return self._laid_out if moved == self._laid_out else moved

    @property
    def work_range(self) -> tuple[float, float]:
        known = self._found.timings.x.tolist() if self._found else self._sizes
        return min(known), max(known)

    @property
    def warnings(self) -> tuple[str, ...]:
        found = (*self._report.dropped[:5], *self._report.warnings) if self._report else ()
        return (*found, *[_OVERLAP] * self._was_disturbed)

    def apply(self) -> None:
        self._require_idle()
        self._function.rule = self.rule
        self._try_rule()
        self._tell_other_tuners()
        self.status = "Applied in this process. Save makes it last."

    def save(self) -> Path:
        self.apply()
        path = self._function.save()
        self.status = "Saved. New processes on this machine follow it too."
        return path

    def reset(self) -> None:
        self._require_idle()
        self._function.reset(save=False)
        self._show_in_force()
        self._try_rule()
        self._tell_other_tuners()
        self.status = "Back to the defaults in this process. Save makes it last."

    @property
    def _scores(self) -> Scores | None:
        return self._found

    @property
    def _in_force(self) -> Rule:
        return self._function.rule

    @property
    def _has_sliders(self) -> bool:
        """They are logarithmic, and move a cut along one number."""
        return not self._function._is_map and self.work_range[0] > 0

    def _checked(self, work: float) -> float:
        return checked_threshold("a threshold", work)

    def _lay_out(self, rule: Rule) -> None:
        self._laid_out, self._first, self.starts = rule, leaves(rule)[0], ()
        if self._has_sliders:
            self._place_sliders(rule, leaves(self.best) if self.best else ())

    def _others(self) -> dict[str, Rule]:
        defaults = Rule([(0, self._function._default)], on="x")
        return {**({"best here": self.best} if self.best else {}), "defaults": defaults}

    def _draw(self) -> None:
        if self._found is None:
            self.picture = placeholder(f"Press Run to tune {self.title}")
            return
        result, rule = self._found.result, self.rule
        wanted = [self._function._default, *leaves(self.best or rule), *leaves(self._in_force)]
        labels = [str(c) for c in dict.fromkeys(wanted + self._found.winners())]
        labels = [label for label in labels if label in result.labels][:_MOST_CURVES]
        if isinstance(result, Map):
            self.picture = maps.render(map_of_only(result, labels) or result)
        elif not (self._has_sliders and (np.diff(result.work) > 0).all() and result.work[1:].size):
            self.picture = render(only(result, labels) or result)
        else:
            if self._drawn is None:
                shown = replace(result, n_range=result.work) if has_own_work(result) else result
                pair = labels[0], ""
                self._drawn = ThresholdPicture(
                    only(shown, labels) or shown, pair, "size", lone=False
                )
            thresholds = [start for start, _ in rule[1:]]
            self.picture = self._drawn.png(thresholds, rule.choice, self._found.regret(rule))

    def _measure(self) -> None:
        outcome = "Not measured."
        try:
            with turns.timing():
                self.status = "Measuring…"
                problem, limits = problem_of(self._function), (None, TOLERANCE)
                course = Course(problem, self._budget or math.inf, limits, {}, self._hear)
                report = run(course)
            outcome, self._latest = "Stopped." if report.interrupted else "Measured.", report.result
            if report.result is not None and not (report.interrupted and self._found):
                rows = course.timings()
                timings = stacked(rows) if self._function._is_map else rows[0]
                best = report.rule if report.decision == "change" else report.proposal
                self._report, self._was_disturbed = report, bool(self._overlap)
                self._found, self._drawn = Scores(report.result, timings, best), None
                self.findings = [_VERDICTS[report.decision], *report._reasons()]
        finally:
            self._lay_out(self.rule)
            self._try_rule()
            self.status = outcome

    def _hear(self, done: float) -> None:
        if self._stopping:
            raise KeyboardInterrupt
        if done - self.progress >= PROGRESS_STEP:
            self.progress = done
        turns.pause()


_VERDICTS = {
    "change": "The best rule here is confirmed: press Use best, then Apply or Save.",
    "keep": "Keep the rule in force.",
    "undecided": "The best rule here is not shown to beat the one in force.",
}
