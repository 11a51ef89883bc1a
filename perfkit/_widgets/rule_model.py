"""What the tuners of operations and of functions share: the rule on trial can be put in force."""

import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from perfkit._plots.panels import Panel
from perfkit._results.choosing.decision import Decision
from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._results.wording.answer import Answer, Options, spelled
from perfkit._results.wording.recommendation import called, in_words
from perfkit._rules.fitting import TOLERANCE
from perfkit._rules.rule import Rule, leaves
from perfkit._tuning.problem import Problem
from perfkit._tuning.tuning_run import CONFIRMING_PROCESSES, TuningRun
from perfkit._widgets import cells, turns
from perfkit._widgets.model import OVERLAP, open_models
from perfkit._widgets.scores import Scores, comparison
from perfkit._widgets.trial import same
from perfkit._widgets.trial_model import OPTIONS, TrialModel

_CONFIRMATIONS = {"change": "Confirmed.", "keep": "Not confirmed.", "undecided": "Cannot tell."}


class RuleModel(TrialModel):
    name = "tuner"
    _options: Options = OPTIONS
    _latest: Any = None  # even if it was stopped too early to keep

    def __init__(self, budget: float) -> None:
        super().__init__(budget)
        cells.after_each.add(self)

    @property
    def result(self) -> Result | Map | None:
        return self._scores.result if self._scores else None

    @property
    def costs(self) -> list[str]:
        return [] if self._is_growing else super().costs

    @property
    def answer(self) -> Answer:
        if self._is_growing:
            return Answer("")
        in_force = self.trial.in_force
        rules = {"sliders": self.rule, f"in force ({in_force.source})": in_force, **self._others()}
        table = comparison(rules, self._scores)
        return Answer(self._lead(), self.findings, self.warnings, [table]).for_options(
            self._options
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.result.warnings if self.result else ()

    @property
    def why_no_confirming(self) -> str:
        is_same = self.rule == self.trial.in_force
        return "this rule is in force already, so there is no gain to confirm" if is_same else ""

    def run(self) -> Any:
        """Measure in this thread, or wait for what `start` began."""
        if not self.wait() or self.error:
            self.measure()
        return self._latest

    def apply(self) -> None:
        self._require_idle()
        self.refresh()
        try:
            self._put_in_force()
        finally:
            self.refresh()  # a check may also have withdrawn the rule in force
        self._follow_rules()
        self._tell_other_tuners()
        self.status = self._done("Applied", "in this process") + " Save makes it last."

    def save(self) -> Path:
        self.apply()
        path = self._store()
        self.status = self._done("Saved", "for this machine")
        return path

    def reset(self) -> None:
        self._require_idle()
        self._withdraw()
        self._follow_rules(always=True)
        self._tell_other_tuners()
        self.status = f"Back to {called(self.trial.in_force)} in this process. Save makes it last."

    def refresh(self) -> None:
        """Read the rules again, since a cell or another tuner may have changed them."""
        if self.running:
            return
        before, status, said = self.trial.in_force, self.status, self._said_of_rules
        is_same = same(before, now := self._read_rules())
        if not (is_same and before.source == now.source and said == self._said_of_rules):
            self._follow_rules()
            self.status = status if is_same else self.status

    def _lead(self) -> str:
        if (best := self.best) is None:
            return "Cannot tell from a part of a run; press Run again." if self.result else ""
        (word, gain, reason), old = self._decision()
        if word == "change":
            why = reason or f"It {gain._in_words(old, self._scores and self._scores.called)}."
            return f"Press Use best, then Apply or Save, to run {in_words(best)}. {why}"
        if word == "keep":
            return f"Keep the rule in force, {in_words(self.trial.in_force)}. {reason}"
        return f"Cannot tell whether another rule is better, so keep the one in force. {reason}"

    def _done(self, verb: str, where: str) -> str:
        rule = self.trial.in_force
        is_behind = self.best and self._decision()[0].word == "change"
        hint = " That is not the recommended rule, for which you press Use best first."
        return f"{verb} {called(rule)} {where}: {in_words(rule)}." + hint * bool(is_behind)

    def _follow_rules(self, always: bool = False) -> None:
        self.trial.follow(self._read_rules(), self._worth_trying(), always)
        self._try_rule()

    def _tell_other_tuners(self) -> None:
        for other in list(open_models):
            if isinstance(other, RuleModel) and other is not self and other.title == self.title:
                other.refresh()

    @property
    def _scores(self) -> Scores | None:
        return self.trial.scores.get("")

    @property
    def _is_growing(self) -> bool:
        """Conclusions wait for the whole sweep."""
        return bool(self.running and self.result and self.result.interrupted)

    @property
    def _why_no_best(self) -> str:
        return "there is no finished sweep to choose from; press Run"

    def _times_and_ratios(self, result: Result, pair: tuple[str, str]) -> list[Panel]:
        return [Panel("", result), Panel("", result, pair)]

    def _try_rule(self) -> None:
        super()._try_rule()
        self.status = "" if same(self.rule, self.trial.in_force) else "Not applied yet."

    def _hear_fraction(self, done: float) -> None:
        if self._stopping or self._is_left_behind():
            raise KeyboardInterrupt
        self._show_progress(done)

    def _confirm(self) -> None:
        """Time the rule against the one in force, as `tune` does before it changes one."""
        rule, outcome = self.rule, "Nothing was confirmed."
        try:
            with turns.timing():
                problem, options, threads = self._problem(rule)
                used = {next(iter(problem.kernels)), *leaves(rule), *leaves(problem.in_force)}
                if unknown := used - problem.kernels.keys():
                    raise ValueError(f"{min(map(str, unknown))} is no longer a candidate")
                kernels = {choice: f for choice, f in problem.kernels.items() if choice in used}
                problem = replace(problem, kernels=kernels)
                self.status = f"Timing in {CONFIRMING_PROCESSES} new processes…"
                finding = self._timed(lambda: self._check(rule, problem, options, threads))
            if finding:
                self.trial.confirm(finding + (f" {OVERLAP}" if self._overlap else ""))
            outcome = "" if finding else "Stopped."
        finally:
            self._try_rule()
            self.status = outcome or self.status

    def _check(
        self, rule: Rule, problem: Problem, options: Mapping[str, Any], threads: int | None
    ) -> str:
        """What came of it, in words; empty if it was stopped."""
        options, limits = {**options, "processes": CONFIRMING_PROCESSES}, (None, TOLERANCE)
        budget = self.budget or math.inf
        try:
            tuning_run = TuningRun(problem, budget, limits, options, self._hear_fraction, threads)
            with closing(tuning_run):
                confirmation = tuning_run.check(rule)
        except KeyboardInterrupt:
            return ""
        if not confirmation.is_needed:
            return "Not confirmed. At the sizes that can be timed, both rules choose the same."
        word, gain, reason = confirmation.decide(TOLERANCE)
        where = f"In {confirmation.new_processes()} new processes"
        saving = f"{where}, this rule {gain._in_words(called(problem.in_force), problem.calls)}."
        parts = [_CONFIRMATIONS[word], saving * math.isfinite(gain.value), reason]
        return spelled(" ".join(filter(None, [*parts, *confirmation.warnings])), self._options)

    # A subclass gives the rest.
    @property
    def title(self) -> str:
        raise NotImplementedError

    @property
    def findings(self) -> list[str]:
        """What the measurements say."""
        raise NotImplementedError

    @property
    def _said_of_rules(self) -> str:
        """What the view shows of the last `_read_rules`, besides the rule."""
        raise NotImplementedError

    def _decision(self) -> tuple[Decision, str]:
        """On `best`, and what it is compared with."""
        raise NotImplementedError

    def _put_in_force(self) -> None:
        raise NotImplementedError

    def _store(self) -> Path:
        raise NotImplementedError

    def _withdraw(self) -> None:
        raise NotImplementedError

    def _read_rules(self) -> Rule:
        """Returns the one in force."""
        raise NotImplementedError

    def _others(self) -> dict[str, Rule]:
        raise NotImplementedError

    def _problem(self, rule: Rule) -> tuple[Problem, Mapping[str, Any], int | None]:
        """With the options of `sweep` that it needs, and its thread count."""
        raise NotImplementedError
