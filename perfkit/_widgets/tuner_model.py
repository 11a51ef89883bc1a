"""The tuner's state and logic, with no widget in sight."""

import math
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import traitlets
from numpy.typing import DTypeLike

from perfkit._machine.cpu import usable_cores
from perfkit._machine.threads import checked_count, get_num_threads
from perfkit._measure import Event
from perfkit._op_tuning.trials import candidates, doubt_about, second_core_speedup
from perfkit._ops import rulebook
from perfkit._ops.checks import name_of
from perfkit._ops.operation import OWN, Operation
from perfkit._ops.registry import OPERATIONS, find_dtype, find_operation
from perfkit._plots.threshold import ThresholdPicture, placeholder
from perfkit._results import Result, ResultWarning
from perfkit._rules import book
from perfkit._rules.rule import Rule, checked_work
from perfkit._widgets import turns
from perfkit._widgets.model import Model
from perfkit._widgets.tuner_rules import Rules, at_threads, same, starts_of
from perfkit._widgets.tuner_scores import Scores, comparison

# A drawing waits this many times its own duration. The sweep's clock runs on meanwhile, so the
# budget is raised by that share.
_TIMING_PER_DRAWING = 3

_OVERLAP = ResultWarning(
    "Another cell ran during this sweep and may have slowed it. Press Run again.", "noise"
)


class TunerModel(Model):
    """One operation, dtype and thread count; their measurements; and a rule on trial."""

    name = "tuner"

    operation = traitlets.Unicode()
    dtype = traitlets.Unicode()
    threads = traitlets.Int()
    # One (impl, work) for each slider; math.inf is never. Below them all, serial runs.
    starts = traitlets.Tuple()
    wake = traitlets.Any()

    regret = traitlets.Unicode()  # of the rule on trial, in words
    note = traitlets.Unicode()
    comparison = traitlets.Any()  # sheets: this rule beside others, and every operation's
    overview = traitlets.Any()
    findings = traitlets.List(traitlets.Unicode())  # sentences: what the measurements say

    def __init__(self, op: rulebook.Op, dtype: DTypeLike, threads: int | None, budget: float):
        super().__init__(budget)
        operation = find_operation(op)
        self.operation, self.dtype = operation.name, name_of(find_dtype(operation, dtype))
        self.threads = get_num_threads() if threads is None else checked_count(threads, "threads")
        self.operations = tuple(OPERATIONS)
        self.thread_counts = sorted(
            {*range(1, usable_cores() + 1), get_num_threads(), self.threads}
        )

        self._scores: dict[tuple[str, str, int], Scores] = {}
        self._tuned: dict[tuple[str, str, int], Rule] = {}  # kept when Apply replaces one
        self._drawn: tuple[object, ThresholdPicture] | None = None
        self._speedups: list[float] = []
        self._latest: Result | None = None  # even if it was stopped too early to keep
        self._next_drawing = 0.0

        self._select()
        self.observe(self._select, ["operation", "dtype", "threads"])

    @property
    def result(self) -> Result | None:
        scores = self._scores.get(self._choice)
        return scores.result if scores else None

    @property
    def best(self) -> Rule | None:
        scores = self._scores.get(self._choice)
        return scores.best if scores else None

    @property
    def rule(self) -> Rule:
        """What the sliders say. Of two at the same work, the lower on the page holds."""
        steps = {0: "serial", **{work: impl for impl, work in self.starts}}
        wake = self._rules.in_force.wake if self.wake == self._rules.wake else self.wake
        return Rule(sorted(steps.items()), wake=wake)

    @property
    def dtypes(self) -> tuple[str, ...]:
        return self._operation.dtypes

    @property
    def unit(self) -> str:
        return self._operation.unit

    @property
    def work_range(self) -> tuple[float, float]:
        low, high = map(self._operation.work, self._operation.sizes)
        wake = self._rules.rivals["heuristic"].wake or 0
        return low, max(high, 4 * wake if wake < math.inf else 0)

    def run(self) -> Result:
        """Measure in this thread, or wait for the sweep that `start` began."""
        if not self.wait() or self.error:
            self.measure()
        assert self._latest is not None
        return self._latest

    def move(self, slider: int, work: float) -> None:
        self._require_idle()
        starts = list(self.starts)
        starts[slider] = starts[slider][0], checked_work(work)
        self.starts = tuple(starts)
        self._try_rule()

    def move_threads(self, work: float) -> None:
        """Move the first slider of `parallel`."""
        impls = [impl for impl, _ in self.starts]
        if "parallel" not in impls:
            raise ValueError("on 1 thread nothing runs in parallel; choose more threads")
        self.move(impls.index("parallel"), work)

    def move_wake(self, work: float) -> None:
        self._require_idle()
        self.wake = checked_work(work)
        self._try_rule()

    def use_best(self) -> None:
        self._require_idle()
        if self.best is None:
            raise ValueError("there are no measurements to choose from; press Run")
        self._lay_out(self.best)
        self._try_rule()

    def apply(self) -> None:
        self._require_idle()
        rule = self.rule
        with at_threads(self.threads):
            # Unmoved sliders leave a tuned rule its evidence, and a heuristic its freedom.
            if not same(rule, rulebook.get(self.operation, self.dtype)):
                rulebook.set(self.operation, self.dtype, rule)
        self.refresh()
        self.status = "Applied in this process. Save makes it last."

    def save(self) -> Path:
        self.apply()
        with at_threads(self.threads):
            path = book.save(only=(self.operation, self.dtype))
        self.status = "Saved. New processes on this machine follow it too."
        return path

    def reset(self) -> None:
        self._require_idle()
        with at_threads(self.threads):
            rulebook.reset(self.operation, self.dtype)
        self._select()
        self.status = "Back to the heuristic in this process. Save makes it last."

    def refresh(self) -> None:
        """Read the rules again: a cell may have changed them."""
        if not self.running:
            before, status = self._rules.in_force, self.status
            self._read_rules()
            self._try_rule()
            if same(before, self._rules.in_force):
                self.status = status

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

    def _select(self, _change: object = None) -> None:
        if self.dtype not in self.dtypes:
            self.dtype = self.dtypes[0]
        self._read_rules()
        self._read_result()
        self.wake = self._rules.wake
        self._lay_out(self._rules.in_force)
        self._try_rule()

    def _read_rules(self) -> None:
        self._rules = Rules(self._operation, self.dtype, self.threads)
        if self._rules.tuned is not None:
            self._tuned[self._choice] = self._rules.tuned
        self.overview, self.note = self._rules.overview, self._rules.note

    def _lay_out(self, rule: Rule) -> None:
        winners = [] if self.best is None else self._scores[self._choice].winners()
        self.starts = starts_of(rule, ["parallel"] * (self.threads > 1) + winners)

    def _references(self) -> dict[str, Rule]:
        rules = {
            "best here": self.best,
            "tuned": self._tuned.get(self._choice),
            **self._rules.rivals,
        }
        return {name: rule for name, rule in rules.items() if rule is not None}

    def _try_rule(self) -> None:
        turns.draw(self._draw)  # first, since it is what the eye waits for
        rule, scores = self.rule, self._scores.get(self._choice)
        self.regret = scores.sentence(rule) if scores else ""
        self.status = "" if same(rule, self._rules.in_force) else "Not applied yet."
        ours = {"sliders": rule, f"in force ({self._rules.in_force.source})": self._rules.in_force}
        others = {
            name + " (constant)" * (name in self._operation.customary): each
            for name, each in self._references().items()
        }
        self.comparison = comparison({**ours, **others}, scores)

    def _read_result(self) -> None:
        scores = self._scores.get(self._choice)
        self.findings = scores.findings(self._operation) if scores else []

    def _draw(self) -> None:
        scores, rule = self._scores.get(self._choice), self.rule
        if scores is None:
            self.picture = placeholder(f"Press Run to measure {self.operation} of {self.dtype}")
            return
        landmarks = {name: each.threshold() for name, each in self._references().items()}
        if self._drawn is None or self._drawn[0] != (scores, landmarks):
            picture = ThresholdPicture(scores.over_work, OWN, self.unit, landmarks)
            self._drawn = (scores, landmarks), picture
        thresholds = [work for work, _ in rule[1:]]
        self.picture = self._drawn[1].png(thresholds, rule.choose, scores.regret(rule), self.wake)

    def _measure(self) -> None:
        self._next_drawing, self._speedups = 0.0, []
        outcome = "Not measured."
        try:
            with turns.timing():
                self.status = "Compiling…"
                if self.result is None:
                    self.picture = placeholder("Waiting for the first points…")
                with at_threads(self.threads):
                    study = candidates(self._operation, self.dtype)
                self.status = "Measuring…" + " Interrupt the kernel to stop." * (
                    not self._in_background
                )
                budget = self._budget and self._budget * (1 + 1 / _TIMING_PER_DRAWING)
                result: Result = study.run(threads=self.threads, budget=budget, on_event=self._hear)
                if _has_curves(result):  # or an early Stop would wipe out the last sweep
                    result = replace(result, warnings=(*result.warnings, *self._doubts(result)))
                    self._scores[self._choice] = Scores(result)
            sizes = sum(map(any, zip(*result.samples, strict=True)))
            outcome = f"{'Stopped after' if result.interrupted else 'Measured'} {sizes} sizes."
            self._latest = result
        finally:
            self._read_rules()
            self._read_result()
            self._lay_out(self.rule)
            self._try_rule()
            self.status = outcome

    def _doubts(self, result: Result) -> list[ResultWarning]:
        doubts = [_OVERLAP] * bool(self._overlap)
        # The sweep itself warns of other programs, so every core counts as free here.
        if self._speedups and not result.interrupted:
            doubt = doubt_about(result, math.inf, median(self._speedups))
            text = f"A rule from this sweep is in doubt: {doubt}. Run again."
            doubts += [ResultWarning(text, "noise")] * bool(doubt)
        return doubts

    def _hear(self, event: Event) -> None:
        """Called by the sweep between two timings: the only place where a sweep draws."""
        if self._moves_progress(event):  # first: showing it keeps a core busy in the browser
            self._speedups.append(second_core_speedup())
        self._attend(event)
        start = time.perf_counter()
        if event.stage != "done" and event.size is not None and start >= self._next_drawing:
            result = event.result()
            if _has_curves(result):
                self._scores[self._choice] = Scores(result)
                self.findings, self.regret = [], ""  # conclusions wait for the whole sweep
                self.comparison = None
                turns.draw(self._draw)
                turns.pause()
                end = time.perf_counter()
                self._next_drawing = end + _TIMING_PER_DRAWING * (end - start)
        turns.pause()


def _has_curves(result: Result) -> bool:
    return len(result.n_range) > 1 and any(map(any, result.samples))
