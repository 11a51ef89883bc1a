"""The state and logic of a tunable function's tuner."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from perfkit._plots.names import short_names
from perfkit._plots.panels import Panel
from perfkit._plots.picture import Picture
from perfkit._plots.pointers import Pointers, nearest
from perfkit._plots.regret_strip import Strip
from perfkit._results import Result
from perfkit._results.calls import Calls, checked_calls
from perfkit._results.choosing.choices import has_own_work
from perfkit._results.choosing.decision import Decision, undecided
from perfkit._results.map import Map
from perfkit._results.wording.units import format_size
from perfkit._rules.fitting import TOLERANCE
from perfkit._rules.rule import Choice, Rule, leaves
from perfkit._tuning.edits import redefined
from perfkit._tuning.functions import Version, problem_of
from perfkit._tuning.problem import Problem
from perfkit._tuning.report import OPTIONS as TUNE_OPTIONS
from perfkit._tuning.report import TuningReport
from perfkit._tuning.tunable import Tunable
from perfkit._tuning.tuning_run import TuningRun, run
from perfkit._widgets import turns
from perfkit._widgets.explorer_data import map_of_only, only
from perfkit._widgets.model import OVERLAP
from perfkit._widgets.rule_model import RuleModel
from perfkit._widgets.scores import Scores
from perfkit._widgets.threshold_scale import Scale
from perfkit._widgets.trial import Trial
from perfkit._widgets.trial_model import OPTIONS

_MOST_CURVES = 7
_OUT_OF_DATE = "The function has changed since the last run. Press Run to check it again."


class FunctionModel(RuleModel):
    """Run does what `tune` does, but leaves it to Use best and Apply to change the rule."""

    def __init__(
        self,
        function: Tunable,
        budget: float,
        options: Mapping[str, Any],
        calls: Calls | None = None,
    ) -> None:
        checked_calls(calls, 1 + function._is_map)
        super().__init__(budget)
        self.calls = calls
        self._function, self._given = function, options
        self._options = {**TUNE_OPTIONS, **OPTIONS, "processes": ""}
        self._sizes = problem_of(function).grids[0].given
        self._report: TuningReport | None = None
        self._rival: Rule | None = None  # which was in force during that run
        self._finalists: Result | Map | None = None  # the few that are drawn
        self._cut = math.nan  # the y of a map's slice
        self._was_disturbed, self._notice = False, ""
        self._version: Version | None = None  # the code that the last run checked
        self.trial = Trial(function._standing.rule, has_thresholds=not function._is_map)
        self._follow_rules()

    @property
    def title(self) -> str:
        return self._function._name

    @property
    def best(self) -> Rule | None:
        if (report := self._report) is None or report.interrupted:
            return None
        return report.rule if report.decision == "change" else report.proposal

    @property
    def findings(self) -> list[str]:
        return self._report._notes() if self._report else []

    @property
    def scale(self) -> Scale:
        known = self._scores.timings.x.tolist() if self._scores else self._sizes
        return Scale(min(known), max(known))

    @property
    def warnings(self) -> tuple[str, ...]:
        found = (*self._report.dropped, *self._report.warnings) if self._report else ()
        notices = [f"It runs on its defaults, because {self._notice}."] * bool(self._notice)
        return (*notices, *found, *([OVERLAP] if self._was_disturbed else []))

    @property
    def names(self) -> dict[str, str]:
        return short_names(self._finalists.labels if self._finalists else ())

    @property
    def measured_sizes(self) -> list[float]:
        return list(self._curves.n_range.tolist())

    def pick_slice(self, x: float, y: float) -> None:
        assert isinstance(self._finalists, Map)
        cuts = self._finalists.y_range
        self._cut, self.window = cuts[nearest(cuts, y)].item(), None
        self._changed(curves=True)

    def _put_in_force(self) -> None:
        self._require_current()
        Version(self._function, self._given)  # the check follows its options
        with turns.timing():
            self._function.rule = self.rule

    def _store(self) -> Path:
        return self._function.save()

    def _withdraw(self) -> None:
        self._follow_code()
        self._version = self._version if self._report else None  # the defaults need no run
        self._function.reset(save=False)

    @property
    def _said_of_rules(self) -> str:
        return self._notice

    def _lead(self) -> str:
        return _OUT_OF_DATE if self._version and not self._report else super()._lead()

    def _decision(self) -> tuple[Decision, str]:
        assert self._report
        found, in_force = self._report._decision, self.trial.in_force
        if found.word == "change" and self.best == in_force:
            effect = found.gain._in_words(self._report._old, self.calls)
            found = Decision("keep", found.gain, f"It {effect}.")
        elif in_force != self._rival:
            found = undecided("It has changed since the run: press Confirm, or Run again.")
        return found, self._report._old

    def refresh(self) -> None:
        if not self.running:
            self._follow_code()
        super().refresh()

    def _read_rules(self) -> Rule:
        rule, self._notice, _ = self._function._standing
        return rule

    def _follow_code(self) -> None:
        """Turn to the function as it is now, and drop what was measured on other code."""
        old, self._function = self._function, redefined(self._function)
        is_edited = self._report and self._version and not self._version.is_current()
        if is_edited or old is not self._function:
            self._report = self._finalists = None
            self.trial = Trial(
                self._function._standing.rule, has_thresholds=not self._function._is_map
            )
            self._follow_rules()
            self._changed(curves=True)

    def _require_current(self) -> None:
        self._follow_code()
        if self._version and not self._report:
            raise ValueError(_OUT_OF_DATE)

    def _worth_trying(self) -> list[Choice]:
        return leaves(self.best) if self.best else []

    def _others(self) -> dict[str, Rule]:
        defaults = Rule([(0, self._function._default)], on="x")
        return {**({"best here": self.best} if self.best else {}), "defaults": defaults}

    def _problem(self, rule: Rule) -> tuple[Problem, Mapping[str, Any], int | None]:
        self._require_current()
        version = Version(self._function, self._given)
        return version.problem(self.calls), version.options, None

    @property
    def _curves(self) -> Result:
        """Over the number that the rule tests, where that rises with the size."""
        found = self._finalists
        assert found is not None
        if isinstance(found, Map):
            return found.slice(y=self._cut)
        rises = has_own_work(found) and (np.diff(found.work) > 0).all()
        return replace(found, n_range=found.work) if rises else found

    @property
    def _pointers(self) -> Pointers:
        is_map = isinstance(self._finalists, Map)
        return Pointers(cut=("y", self._cut)) if is_map else super()._pointers

    def _new_picture(self) -> Picture | str:
        found = self._finalists
        if found is None:
            return f"Press Run to tune {self.title}"
        if isinstance(found, Map):
            panel = Panel(f"{found.ylabel} = {format_size(self._cut)}", self._curves)
            return Picture([panel], self._look, ["slice"], found)
        default = str(self._function._default)
        pair = default if default in found.labels else found.labels[0], ""
        panels = self._times_and_ratios(self._curves, pair)
        return Picture(panels, self._look, ["its choice", "threshold"], strip=Strip("size", {}))

    def _measure(self) -> None:
        outcome, self._latest = "Not measured.", None
        self._follow_code()
        try:
            with turns.timing():
                self.status = "Measuring…"
                version, budget = Version(self._function, self._given), self.budget or math.inf
                problem, limits = version.problem(self.calls), (None, TOLERANCE)
                self._sizes = problem.grids[0].given
                hear = self._hear_fraction
                tuning_run = TuningRun(problem, budget, limits, version.options, hear)
                report = self._timed(lambda: run(tuning_run))
                version.learn(tuning_run.trials, None)
            outcome, self._latest = "Stopped." if report.interrupted else "Measured.", report.result
            if report.result is not None and not (report.interrupted and self.best):
                self._report, self._was_disturbed = report, bool(self._overlap)
                self._version, self._rival = version, self._read_rules()
                self._keep(Scores(report.result, tuning_run.timings(), self.calls))
        finally:
            self.trial.lay_out(self.rule, self._worth_trying())
            self._follow_rules()
            self.status = outcome

    def _keep(self, scores: Scores) -> None:
        found, function = scores.result, self._function
        wanted = [
            function._default,
            *leaves(self.best or self.rule),
            *leaves(function._standing.rule),
        ]
        labels = [str(choice) for choice in dict.fromkeys(wanted + scores.winners())]
        labels = [label for label in labels if label in found.labels][:_MOST_CURVES]
        if isinstance(found, Map):
            self._finalists = map_of_only(found, labels)
            self._cut = found.y_range[len(found.y_range) // 2].item()
        else:
            self._finalists = only(found, labels) or found
        self.trial.scores = {"": scores}
        self.window, self.hidden, self._is_stale = None, frozenset(), True
