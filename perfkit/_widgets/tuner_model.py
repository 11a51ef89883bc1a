"""The state and logic of an operation's tuner, with no widget in sight."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, cast

import traitlets
from numpy.typing import DTypeLike

from perfkit._machine.cpu import usable_cores
from perfkit._machine.threads import checked_count, get_num_threads, libraries_use
from perfkit._measure import Event
from perfkit._op_tuning.doubts import machine_doubt, second_core_speedup
from perfkit._op_tuning.problems import candidates, problem_of
from perfkit._ops import rulebook
from perfkit._ops.checks import name_of
from perfkit._ops.dispatch import wake_of
from perfkit._ops.operation import OWN, Operation
from perfkit._ops.registry import OPERATIONS, find_dtype, find_operation
from perfkit._plots.picture import Picture
from perfkit._plots.pointers import Pointers
from perfkit._plots.regret_strip import Strip
from perfkit._results import Result, ResultWarning
from perfkit._results.calls import Calls, checked_calls
from perfkit._results.choosing.decision import Decision
from perfkit._results.result import so_far
from perfkit._results.wording.recommendation import called
from perfkit._rules import book
from perfkit._rules.book import at_threads
from perfkit._rules.rule import Choice, Rule, checked_work, leaves
from perfkit._studies.definition import Study
from perfkit._tuning.problem import Problem
from perfkit._widgets import turns
from perfkit._widgets.model import OVERLAP, Stopped, T
from perfkit._widgets.rule_model import RuleModel
from perfkit._widgets.threshold_scale import Scale
from perfkit._widgets.trial import Trial, same
from perfkit._widgets.tuner_rules import Rules
from perfkit._widgets.tuner_scores import SweepScores

# A drawing waits this many times its own duration. The sweep's clock runs on meanwhile, so the
# budget is raised by that share.
_TIMING_PER_DRAWING = 3


class TunerModel(RuleModel):
    """One operation, dtype and thread count; their measurements; and a rule on trial."""

    operation = traitlets.Unicode()
    dtype = traitlets.Unicode()
    threads = traitlets.Int()

    def __init__(
        self, op: rulebook.Op, dtype: DTypeLike, threads: int | None, budget: float,
        calls: Calls | None = None,
    ) -> None:  # fmt: skip
        operation = find_operation(op)
        checked_calls(calls, 1)
        self._records = {operation.name: calls}
        self.operation, self.dtype = operation.name, name_of(find_dtype(operation, dtype))
        self.threads = get_num_threads() if threads is None else checked_count(threads, "threads")
        super().__init__(budget)
        self.operations = tuple(OPERATIONS)
        self.thread_counts = sorted(
            {*range(1, usable_cores() + 1), get_num_threads(), self.threads}
        )

        self._trials: dict[tuple[str, str, int], Trial] = {}
        self._tuned: dict[tuple[str, str, int], Rule] = {}  # kept when Apply replaces one
        self._landmarks: dict[str, float] = {}  # as they are drawn
        self._speedups: list[float] = []
        self._timed_choices: list[Any] = []  # of the sweep that runs
        self._next_drawing, self._is_sweeping = 0.0, False

        self._select()
        self.observe(self._select, ["operation", "dtype", "threads"])

    @property
    def title(self) -> str:
        return f"{self.operation} of {self.dtype}, threads={self.threads}"

    @property
    def rule(self) -> Rule:
        return Rule(self.trial.rule, wake=self.trial.wake)

    @property
    def wake(self) -> float:
        with at_threads(self.threads):
            return wake_of(self.rule, self._operation, self.dtype)

    @property
    def best(self) -> Rule | None:
        return self._scores.best if self._scores else None

    @property
    def findings(self) -> list[str]:
        return self._scores.findings if self._scores else []

    @property
    def warnings(self) -> tuple[str, ...]:
        return (*filter(None, [self.note]), *super().warnings)

    @property
    def dtypes(self) -> tuple[str, ...]:
        return self._operation.dtypes

    @property
    def scale(self) -> Scale:
        low, high = map(self._operation.work, self._operation.sizes)
        wake = self._rules.rivals["heuristic"].wake or 0
        return Scale(low, max(high, 4 * wake if wake < math.inf else 0))

    @property
    def names(self) -> dict[str, str]:
        choices = self._scores.timings.choices if self._scores else ()
        return {str(c): str(c) + (" via perfkit" if c.name not in OWN else "") for c in choices}

    @property
    def measured_sizes(self) -> list[float]:
        return list(self._scores.over_work.n_range.tolist()) if self._scores else []

    def move_threads(self, work: float) -> None:
        """Move the first threshold of `parallel`."""
        impls = [choice.name for choice, _ in self.trial.starts]
        if "parallel" not in impls:
            raise ValueError("on 1 thread nothing runs in parallel; choose more threads")
        self.move(impls.index("parallel"), work)

    def move_wake(self, work: float) -> None:
        self._require_idle()
        work = checked_work(work)
        self.trial.wake = self.trial.in_force.wake if work == self._rules.wake else work
        self._try_rule()

    def _put_in_force(self) -> None:
        with at_threads(self.threads):
            # Unmoved sliders leave a tuned rule its evidence, and a heuristic its freedom.
            if not same(self.rule, self.trial.in_force):
                rulebook.set(self.operation, self.dtype, self.rule)

    def _store(self) -> Path:
        with at_threads(self.threads):
            return book.save((self.operation, self.dtype))

    def _withdraw(self) -> None:
        with at_threads(self.threads):
            rulebook.reset(self.operation, self.dtype)

    @property
    def _said_of_rules(self) -> str:
        return f"{self.overview!r}{self.note}"

    def _decision(self) -> tuple[Decision, str]:
        assert self._scores
        return self._scores.decision(self.trial.in_force), called(self.trial.in_force)

    @traitlets.validate("operation", "dtype", "threads")
    def _valid(self, proposal: Any) -> Any:
        self._require_idle()
        return proposal.value

    @property
    def _operation(self) -> Operation:
        return OPERATIONS[self.operation]

    @property
    def _choice(self) -> tuple[str, str, int]:
        return self.operation, self.dtype, self.threads

    @property
    def _scores(self) -> SweepScores | None:
        return cast(SweepScores | None, super()._scores)

    def _select(self, _change: object = None) -> None:
        if self.dtype not in self.dtypes:
            self.dtype = self.dtypes[0]
        if self._choice not in self._trials:
            self._trials[self._choice] = Trial(self._read_rules(), base=Choice("serial"))
        self.calls = self._records.get(self.operation)
        self.trial, self.unit = self._trials[self._choice], self._operation.unit
        self.window, self.hidden, self._is_stale = None, frozenset(), True
        self._follow_rules()

    def _read_rules(self) -> Rule:
        self._rules = Rules(self._operation, self.dtype, self.threads)
        if self._rules.tuned is not None:
            self._tuned[self._choice] = self._rules.tuned
        self.overview, self.note = self._rules.overview, self._rules.note
        return self._rules.in_force

    def _worth_trying(self) -> list[Choice]:
        winners = self._scores.winners() if self._scores and self.best else []
        return ([Choice("parallel")] if self.threads > 1 else []) + winners

    def _references(self) -> dict[str, Rule]:
        rules = {
            "best here": self.best,
            "tuned": self._tuned.get(self._choice),
            **self._rules.rivals,
        }
        return {name: rule for name, rule in rules.items() if rule is not None}

    def _others(self) -> dict[str, Rule]:
        constants = self._operation.customary
        return {
            n + (" (constant)" if n in constants else ""): r for n, r in self._references().items()
        }

    def _checked(self, work: float) -> float:
        return checked_work(work)

    @property
    def _pointers(self) -> Pointers:
        return super()._pointers._replace(wake=self.wake if self.threads > 1 else math.inf)

    def _draw(self) -> None:
        landmarks = {name: each.threshold() for name, each in self._references().items()}
        self._is_stale |= landmarks != self._landmarks
        self._landmarks = landmarks
        super()._draw()

    def _new_picture(self) -> Picture | str:
        if self._scores is None:
            waiting = "Waiting for the first points…" if self._is_sweeping else ""
            return waiting or f"Press Run to measure {self.operation} of {self.dtype}"
        result = self._scores.over_work
        title = "a part of a sweep" if result.interrupted else ""
        panels = [panel._replace(title=title) for panel in self._times_and_ratios(result, OWN)]
        keys = ["its choice", *(["threshold", "occasional calls"] if self.threads > 1 else [])]
        look = self._look._replace(logx=True)
        return Picture(panels, look, keys, strip=Strip(self.unit, self._landmarks))

    def _compiled(self, prepare: Callable[..., T], extra: list[Choice]) -> T:
        def step() -> T:
            with at_threads(self.threads):
                return prepare(self._operation, self.dtype, extra, self._heed_stop)

        self.status = "Compiling…"
        return self._aside(step)

    def _problem(self, rule: Rule) -> tuple[Problem, Mapping[str, Any], int | None]:
        return *self._compiled(partial(problem_of, calls=self.calls), leaves(rule)), self.threads

    def _measure(self) -> None:
        self._next_drawing, self._speedups, self._latest = 0.0, [], None
        outcome, kept = "Not measured.", self._scores
        is_finished = kept is not None and not kept.result.interrupted
        try:
            self._is_sweeping = True
            self._changed(curves=kept is None)
            with turns.timing():
                tuned = [each for each in leaves(self.trial.in_force) if each.params]
                study = self._compiled(candidates, tuned)
                self._timed_choices = list(study.kernels)
                self.status = "Measuring…" + (
                    " Interrupt the kernel to stop." if not self._in_background else ""
                )
                try:
                    result = self._timed(lambda: self._sweep(study))
                except Stopped:
                    kept = kept if is_finished else self._scores
                    raise
                if _has_curves(result) and not (result.interrupted and is_finished):
                    doubt = machine_doubt(result, median(self._speedups or [2]))
                    notes = [OVERLAP] if self._overlap else []
                    if doubt and not any(each.kind == "load" for each in result.warnings):
                        notes.append(ResultWarning(f"During this sweep, {doubt}.", "noise"))
                    result = replace(result, warnings=(*result.warnings, *notes))
                    kept = SweepScores(
                        result, self._timed_choices, self._operation, doubt, self.calls
                    )
            sizes = sum(map(any, zip(*result.samples, strict=True)))
            outcome = f"{'Stopped after' if result.interrupted else 'Measured'} {sizes} sizes."
            if result.interrupted and is_finished:
                outcome += " The last finished sweep stays."
            self._latest = result
        finally:
            self.trial.scores = {"": kept} if kept else {}
            self._is_sweeping, self._is_stale = False, True
            self.trial.lay_out(self.rule, self._worth_trying())
            self._follow_rules()
            self.status = outcome

    def _sweep(self, study: Study) -> Result:
        budget = self.budget and self.budget * (1 + 1 / _TIMING_PER_DRAWING)
        with at_threads(self.threads):
            result: Result = study.run(budget=budget, on_event=self._hear, **self._limit())
        return result

    def _limit(self) -> dict[str, Any]:
        """A limit on other libraries would reach other cells too, so it is set in a worker."""
        if not self._in_background:
            return {"threads": self.threads}
        return {} if libraries_use(self.threads) else {"threads": self.threads, "processes": 1}

    def _hear(self, event: Event) -> None:
        """Called by the sweep between two timings: the only place where a sweep draws."""
        if self._stopping or self._is_left_behind():
            event.stop()
            return
        if self._moves_progress(event.progress):  # first: showing it keeps the browser busy
            self._speedups.append(second_core_speedup())
        self._attend(event)
        start = time.perf_counter()
        if event.stage != "done" and event.size is not None and start >= self._next_drawing:
            result = event.result()
            if _has_curves(result):
                scores = SweepScores(so_far(result), self._timed_choices, self._operation)
                self.trial.scores = {"": scores}
                self._changed(curves=True)
                turns.pause()
                end = time.perf_counter()
                self._next_drawing = end + _TIMING_PER_DRAWING * (end - start)


def _has_curves(result: Result) -> bool:
    return len(result.n_range) > 1 and any(map(any, result.samples))
