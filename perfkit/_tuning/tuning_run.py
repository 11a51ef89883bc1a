"""One tuning from start to end: search, fit, confirm."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import Any

from perfkit._machine.facts import this_machine
from perfkit._measure.job import checked_seconds
from perfkit._results import Result, ResultWarning
from perfkit._results.calls import doubts
from perfkit._results.choosing.decision import Gain, undecided
from perfkit._results.map import Map
from perfkit._results.warning import FALSE_TIMES, as_warnings
from perfkit._results.wording.recommendation import called
from perfkit._rules.fitting import NoRuleError, check_limits
from perfkit._rules.rule import Rule
from perfkit._rules.timings import Timings, seconds_of
from perfkit._tuning.checking import check_rule, failing
from perfkit._tuning.confirmation import Confirmation
from perfkit._tuning.gaps import gaps
from perfkit._tuning.problem import Limits, Problem
from perfkit._tuning.report import TuningReport, dropped_warnings, evidence
from perfkit._tuning.search import Search
from perfkit._tuning.tables import finalists_timings, rivals_of
from perfkit._tuning.trials import Trials

CONFIRMING_SHARE = 0.25
_CHECKING_SHARE = 0.06  # which comes out of that
_VISITS, _ATTEMPTS = 20, 3
_LONGEST_SPREAD_S, _NAP_S = 10.0, 0.1
_LONGEST_S = 1e9
_SCREENING_S = 3.0  # for a rule that is only checked, and as long again for the less needed sizes
CONFIRMING_PROCESSES = 5
_NO_WORKER = ResultWarning(
    "The candidates differ in their need for fresh memory, which this process now reuses. The "
    "timings leave that out, since the function could not be sent to a new process.",
    "memory",
)


class TuningRun:
    """Call `propose`, then `confirm` or the confirmation's own `visit`, then `report`."""

    def __init__(
        self,
        problem: Problem,
        budget: float,
        limits: Limits,
        options: Mapping[str, Any],
        listen: Callable[[float], None],
        threads: int | None = None,
        points: int = 32,
    ) -> None:
        check_limits(*limits)
        self.budget = min(checked_seconds("budget", budget) or math.inf, _LONGEST_S)
        options = {**options, "budget": self.budget}
        if options.get("isolate") and options.get("timeout") is None:
            options["timeout"] = min(max(self.budget / 6, 2), 60)
        self.problem, self._limits, self._points = problem, limits, points  # the most to confirm at
        self._on_progress = listen
        self.trials = Trials(problem, options, self._listen, threads)
        self.search = Search(self.trials)
        self.confirmation: Confirmation | None = None
        self._obstacle = ""

    def propose(self) -> None:
        self._search(self.budget * (1 - CONFIRMING_SHARE))
        self._prepare_confirmation()

    def confirm(self) -> None:
        """A candidate that fails at a size where the fit trusted it is not trusted anywhere."""
        for attempt in range(1, _ATTEMPTS + 1):
            if not (self.confirmation and self.confirmation.is_needed):
                return
            self._visit_over_time(self.confirmation)
            if attempt == _ATTEMPTS or not (unreliable := self.confirmation.unreliable()):
                return
            self.trials.ban(unreliable)
            self.search.hold_finals((2 * self.trials.now() + self.budget) / 3)
            self._prepare_confirmation()

    def check(self, rule: Rule) -> Confirmation:
        """Confirm a rule that was chosen elsewhere. A short search finds how long calls take."""
        self.search.screen(self.budget * CONFIRMING_SHARE)
        self.search.hold_finals(self.budget * CONFIRMING_SHARE)
        self._require_timings()
        confirmation = Confirmation(self.search, rule, self._left(), self._points)
        if confirmation.is_needed:
            self._visit_over_time(confirmation)
        return confirmation

    def refusals(self, rule: Rule) -> list[ResultWarning]:
        """Where a rule that was chosen elsewhere is wrong, fails or cannot be checked."""
        self.search.screen(min(self.budget / 2, _SCREENING_S))
        self._require_timings()
        refused = check_rule(self.search, rule, min(self._left() / 2, _SCREENING_S), self._left())
        labels = {str(self.trials.choices[k]) for k in refused}
        dropped = [w for w in dropped_warnings(self.trials) if labels.intersection(w.kernels)]
        # Beside defaults that are lazy themselves, that is no fault.
        return [w for w in dropped if not (w.kind in FALSE_TIMES and self.trials.distrust())]

    def close(self) -> None:
        self.trials.close()
        self.problem.close()

    def timings(self) -> list[Timings]:
        return [timings for _, _, timings in finalists_timings(self.search)]

    def fitted(self) -> Rule | None:
        if not ((rows := self.timings()) and self.trials.table):
            self._obstacle = "Nothing was timed: raise the budget."
            return None
        if reason := self.trials.distrust():
            self._obstacle = reason
            return None
        try:
            rule = self.problem.fit(rows, *self._limits, self.problem.demand)
        except NoRuleError as error:
            self._obstacle = f"No rule could be fitted: {error}."
            return None
        # A failure at a size of a check or a confirmation is in no row.
        self.trials.ban(failed := failing(self.trials, rule))
        return self.fitted() if failed else rule

    def result(self) -> Result | Map | None:
        """The finalists' timings."""
        if not (rows := finalists_timings(self.search)):
            return None
        if not rows[0][0]:
            return rows[0][1]
        return Map([y[0] for y, _, _ in rows], [row for _, row, _ in rows], title=self.problem.name)

    def report(self, interrupted: bool = False) -> TuningReport:
        """With the rule that should be in force now."""
        confirmation, in_force = self.confirmation, self.problem.in_force
        if confirmation and (self.trials.distrust() or confirmation.unreliable()):
            self.trials.ban(confirmation.unreliable())
            confirmation, self._obstacle = None, "The proposed rule failed at a new size."
        if confirmation:
            confirmation.give_up_doubtful_branches(self._limits[1])
        proposal = confirmation.proposal if confirmation else self.fitted()
        decision = undecided(self._obstacle)
        if confirmation:
            decision = confirmation.decide(self._limits[1])
        kinds = {drop.kind for drop in self.trials.dropped.values()}
        if decision.word == "keep" and kinds & {"unchecked", *FALSE_TIMES}:
            reason = "A candidate that could not be checked or timed is never chosen."
            decision = undecided(reason)
        if interrupted and math.isnan(decision.gain.value):
            decision = decision._replace(reason="It was interrupted before a rule was confirmed.")
        warnings = gaps(self.search, proposal, interrupted)
        if confirmation:
            warnings += dict.fromkeys(confirmation.warnings)
        result, labels = (
            self.result(),
            {str(self.trials.choices[k]) for k in rivals_of(self.search)},
        )
        warnings += [w for w in self.trials.trust.notes.values() if labels.issuperset(w.kernels)]
        for row in result.slices[-1:] if isinstance(result, Map) else filter(None, [result]):
            warnings += row._conditions
        saved, about_calls = self._for_calls(decision.gain)
        warnings += as_warnings(about_calls)
        report = TuningReport(
            name=self.problem.name,
            rule=in_force,
            proposal=proposal,
            dropped=dropped_warnings(self.trials),
            warnings=tuple(warnings),
            result=result,
            machine=this_machine(self.trials.trust.libraries),
            interrupted=interrupted,
            path=None,
            _decision=decision,
            _tried=(
                len({candidate for candidate, _ in self.trials.table.data}),
                len(self.trials.choices),
            ),
            _old=called(in_force),
            _saved=saved,
            _about_calls=tuple(as_warnings(about_calls)),
            _processes=confirmation.new_processes() if confirmation else 0,
        )
        if proposal is None or decision.word != "change":
            return report
        rule = Rule(proposal, "tuned", proposal.wake, evidence(report), proposal.on)
        return replace(report, rule=rule)

    def _for_calls(self, gain: Gain) -> tuple[str, list[str]]:
        """What the gain means for a recorded program, and why the timings may not stand for it."""
        if not ((calls := self.problem.calls) and (rows := self.timings())):
            return "", []
        seconds, is_known = seconds_of(rows, calls._demand), math.isfinite(gain.value)
        outside = float(calls._demand.counts @ (seconds == 0))
        # The rule in force may be no finalist, so its time is known only through the gain.
        expected = seconds.sum() / (1 - gain._share()) if is_known else 0
        saved = gain._for_calls(calls, expected, outside) if expected else ""
        return saved, doubts(calls, expected, outside)

    def _search(self, deadline: float) -> None:
        trials, count = self.trials, 0
        self.search.screen(deadline)
        if trials.depends_on_memory:
            groups = self.search.line_up(deadline)
            with trials.in_workers(CONFIRMING_PROCESSES, compares=False) as has_started:
                began = trials.now()
                while has_started and count < 3 * CONFIRMING_PROCESSES:
                    if (trials.now() - began) / (count or 1) >= deadline - trials.now():
                        break  # it would not reach the large sizes
                    if count:
                        trials.new_process()
                    self.search.ascend(groups, deadline)
                    count += 1
        if not count:
            self.search.hold_finals(deadline)
        self._require_timings()

    def _require_timings(self) -> None:
        self.trials.release()
        if self.trials.trust.first_error and not self.trials.table:
            self.trials.trust.first_error.add_note(
                f"No candidate of {self.problem.name} could be timed."
            )
            raise self.trials.trust.first_error

    def _listen(self) -> None:
        self._on_progress(min(self.trials.now() / self.budget, 1))

    def _prepare_confirmation(self) -> None:
        self.confirmation = None
        share = _CHECKING_SHARE * self.budget
        deadline = self.trials.now() + share
        while proposal := self.fitted():
            seconds = max(deadline - self.trials.now(), share / 4)
            if not (refused := check_rule(self.search, proposal, seconds, self._left() / 2)):
                self.confirmation = Confirmation(self.search, proposal, self._left(), self._points)
                return
            self.trials.ban(refused)

    def _left(self) -> float:
        return max(self.budget - self.trials.now(), CONFIRMING_SHARE * self.budget / 2)

    def _visit_over_time(self, confirmation: Confirmation) -> None:
        trials = self.trials
        moves = trials.depends_on_memory or trials.job.processes
        with trials.in_workers(CONFIRMING_PROCESSES) if moves else nullcontext() as has_started:
            confirmation.warnings += [_NO_WORKER] if moves and not has_started else []
            processes, began = trials.job.processes, trials.now()
            deadline, count = began + self._left(), processes or _VISITS
            for number in range(count):
                self._idle_until(began + min(deadline - began, _LONGEST_SPREAD_S) * number / count)
                if trials.now() >= deadline:
                    return
                if processes and number:
                    trials.new_process()  # each goes up through the sizes while its memory is new
                if not confirmation.visit(deadline, bool(processes)) or confirmation.unreliable():
                    return

    def _idle_until(self, moment: float) -> None:
        while self.trials.is_real and (left := moment - self.trials.now()) > 0:
            self._listen()
            time.sleep(min(left, _NAP_S))


def run(tuning_run: TuningRun) -> TuningReport:
    with closing(tuning_run):
        try:
            tuning_run.propose()
            tuning_run.confirm()
        except KeyboardInterrupt:
            return tuning_run.report(interrupted=True)
        return tuning_run.report()
