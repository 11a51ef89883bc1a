"""The tuner's state and logic, with no widget in sight."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import traitlets
from numpy.typing import DTypeLike

from perfkit._machine.cpu import usable_cores
from perfkit._machine.threads import checked_count, get_num_threads, set_num_threads
from perfkit._measure import Event
from perfkit._measure.job import checked_seconds
from perfkit._ops import rulebook
from perfkit._ops.checks import name_of
from perfkit._ops.operation import OWN, Operation
from perfkit._ops.registry import OPERATIONS, find_dtype, find_operation
from perfkit._plots.threshold import ThresholdPicture, placeholder
from perfkit._results import Result
from perfkit._rules import book, store
from perfkit._rules.rule import Rule, checked_work
from perfkit._studies.trials import candidates, doubt_about, second_core_speedup
from perfkit._studies.tuning_report import rival_rules
from perfkit._widgets import turns
from perfkit._widgets.tuner_scores import Scores, comparison, overview, wake_of

# A drawing waits this many times its own duration. The sweep's clock runs on meanwhile, so the
# budget is raised by that share.
_TIMING_PER_DRAWING = 3
_PROGRESS_STEP = 0.02

_OVERLAP = "Another cell ran during this sweep and may have slowed it. Press Run again."


class TunerModel(traitlets.HasTraits):
    """One operation, dtype and thread count; their measurements; and a rule on trial."""

    operation = traitlets.Unicode()
    dtype = traitlets.Unicode()
    threads = traitlets.Int()
    # One (impl, work) for each slider; math.inf is never. Below them all, serial runs.
    starts = traitlets.Tuple()
    wake = traitlets.Any()

    running = traitlets.Bool()
    progress = traitlets.Float()
    picture = traitlets.Bytes()
    status = traitlets.Unicode()
    error = traitlets.Unicode()
    regret = traitlets.Unicode()  # of the rule on trial, in words
    note = traitlets.Unicode()
    comparison = traitlets.Any()  # sheets: this rule beside others, and every operation's
    overview = traitlets.Any()
    findings = traitlets.List(traitlets.Unicode())  # sentences: what the measurements say

    def __init__(self, op: rulebook.Op, dtype: DTypeLike, threads: int | None, budget: float):
        super().__init__()
        operation = find_operation(op)
        self.operation, self.dtype = operation.name, name_of(find_dtype(operation, dtype))
        self.threads = get_num_threads() if threads is None else checked_count(threads, "threads")
        self.operations = tuple(OPERATIONS)
        self.thread_counts = sorted(
            {*range(1, usable_cores() + 1), get_num_threads(), self.threads}
        )

        self._budget = checked_seconds("budget", budget)
        self._scores: dict[tuple[str, str, int], Scores] = {}
        self._tuned: dict[tuple[str, str, int], Rule] = {}  # kept when Apply replaces one
        self._drawn: tuple[object, ThresholdPicture] | None = None
        self._speedups: list[float] = []
        self._worker: threading.Thread | None = None
        self._stopping = self._disturbed = False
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
        wake = self._in_force.wake if self.wake == self._wake_in_force else self.wake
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
        wake = self._rivals["heuristic"].wake or 0
        return low, max(high, 4 * wake if wake < math.inf else 0)

    def attempt(self, action: Callable[[], object]) -> None:
        """Run an action that has no caller to raise to, and keep its error for display."""
        self.error = ""
        try:
            action()
        except Exception as error:
            self.error = " ".join([str(error) or repr(error), *getattr(error, "__notes__", ())])

    def run(self) -> Result:
        """Measure in this thread, or wait for the sweep that `start` began."""
        if self.running and self._worker is not None:
            try:
                self._worker.join()
            except KeyboardInterrupt:
                self.stop()
                self._worker.join()
            if self.result is not None and not self.error:
                return self.result
        self._begin()
        try:
            return self._measure("Measuring… Interrupt the kernel to stop.")
        finally:
            self.running = False

    def start(self) -> None:
        """Measure in the background, which leaves the kernel free to hear Stop."""

        def work() -> None:
            self.attempt(lambda: self._measure("Measuring…"))
            self.running = False

        self._begin()
        self._worker = threading.Thread(target=work, name="perfkit-tuner", daemon=True)
        self._worker.start()

    def stop(self) -> None:
        self._stopping = True

    def note_disturbance(self) -> None:
        self._disturbed = True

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
        with self._at_chosen_threads():
            # Unmoved sliders leave a tuned rule its evidence, and a heuristic its freedom.
            if not _same(rule, rulebook.get(self.operation, self.dtype)):
                rulebook.set(self.operation, self.dtype, rule)
        self.refresh()
        self.status = "Applied in this process. Save makes it last."

    def save(self) -> Path:
        self.apply()
        with self._at_chosen_threads():
            path = book.save(only=(self.operation, self.dtype))
        self.status = "Saved. New processes on this machine follow it too."
        return path

    def reset(self) -> None:
        self._require_idle()
        with self._at_chosen_threads():
            rulebook.reset(self.operation, self.dtype)
        self._select()
        self.status = "Back to the heuristic in this process. Save makes it last."

    def refresh(self) -> None:
        """Read the rules again: a cell may have changed them."""
        if not self.running:
            before, status = self._in_force, self.status
            self._read_rules()
            self._try_rule()
            if _same(before, self._in_force):
                self.status = status

    @traitlets.validate("operation", "dtype", "threads")
    def _valid(self, proposal: Any) -> Any:
        self._require_idle()
        return proposal.value

    def _require_idle(self) -> None:
        if self.running:
            raise RuntimeError("the tuner is measuring; stop it, or wait until it is done")

    @property
    def _operation(self) -> Operation:
        return OPERATIONS[self.operation]

    @property
    def _choice(self) -> tuple[str, str, int]:
        return self.operation, self.dtype, self.threads

    @contextmanager
    def _at_chosen_threads(self) -> Iterator[None]:
        """Rules belong to the thread count in force, which the tuner must leave as it was."""
        before = get_num_threads()
        if before != self.threads:
            set_num_threads(self.threads)
        try:
            yield
        finally:
            if before != self.threads:
                set_num_threads(before)

    def _select(self, _change: object = None) -> None:
        if self.dtype not in self.dtypes:
            self.dtype = self.dtypes[0]
        self._read_rules()
        self._read_result()
        self.wake = self._wake_in_force
        self._lay_out(self._in_force)
        self._try_rule()

    def _read_rules(self) -> None:
        with self._at_chosen_threads():
            self._in_force = rulebook.get(self.operation, self.dtype)
            self._wake_in_force = wake_of(self._in_force, self._operation, self.dtype)
            self._rivals = rival_rules(self._operation, self.dtype)
            stored = store.read_own().get((self.operation, self.dtype))
            self.overview = overview()
        if self.threads == 1:  # the constants are all about threads
            self._rivals = {"heuristic": self._rivals["heuristic"]}
        for rule in (stored, self._in_force):
            if rule is not None and rule.source == "tuned":
                self._tuned[self._choice] = rule
        self.note = (
            f"perfkit is using {_threads(get_num_threads())}, which has its own rules; "
            f"these hold after set_num_threads({self.threads})."
        ) * (self.threads != get_num_threads())

    def _lay_out(self, rule: Rule) -> None:
        """A slider for each step, and one at never for whatever else is worth a try."""
        starts: list[tuple[str, float]] = [(i, w) for w, i in rule if (w, i) != (0, "serial")]
        worth_trying = ["parallel"] * (self.threads > 1)
        if self.best is not None:
            worth_trying += self._scores[self._choice].winners()
        shown = {"serial", *(impl for impl, _ in starts)}
        starts += [(impl, math.inf) for impl in dict.fromkeys(worth_trying) if impl not in shown]
        self.starts = tuple(starts)

    def _references(self) -> dict[str, Rule]:
        rules = {"best here": self.best, "tuned": self._tuned.get(self._choice), **self._rivals}
        return {name: rule for name, rule in rules.items() if rule is not None}

    def _try_rule(self) -> None:
        turns.draw(self._draw)  # first, since it is what the eye waits for
        rule, scores = self.rule, self._scores.get(self._choice)
        self.regret = scores.sentence(rule) if scores else ""
        self.status = "" if _same(rule, self._in_force) else "Not applied yet."
        ours = {"sliders": rule, f"in force ({self._in_force.source})": self._in_force}
        others = {
            name + " (constant)" * (name in self._operation.customary): each
            for name, each in self._references().items()
        }
        self.comparison = comparison({**ours, **others}, scores)

    def _read_result(self) -> None:
        scores = self._scores.get(self._choice)
        if scores is None:
            self.findings = []
            return
        result = scores.over_work
        findings = [result.verdict]
        # Where threads begin to pay matters even if another library is faster than both.
        overall = [(c.below, c.above) for c in result.crossovers()]
        for crossover in result.crossovers(*OWN)[-1:] if "parallel" in result.labels else ():
            if (crossover.below, crossover.above) not in overall:
                findings = [f"{crossover}.", f"Among all implementations: {result.verdict}"]
        if result is not scores.result:
            size = f"; warnings give sizes ({self._operation.size_name})" * bool(result.warnings)
            findings.append(f"These numbers count {self.unit}{size}.")
        self.findings = findings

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

    def _begin(self) -> None:
        self._require_idle()
        self._stopping = self._disturbed = False
        self._next_drawing = self.progress = 0.0
        self._speedups = []
        self.error = ""
        self.running = True

    def _measure(self, status: str) -> Result:
        outcome = "Not measured."
        try:
            with turns.timing():
                self.status = "Compiling…"
                if self.result is None:
                    self.picture = placeholder("Waiting for the first points…")
                with self._at_chosen_threads():
                    study = candidates(self._operation, self.dtype)
                self.status = status
                budget = self._budget and self._budget * (1 + 1 / _TIMING_PER_DRAWING)
                result: Result = study.run(threads=self.threads, budget=budget, on_event=self._hear)
                if _has_curves(result):  # or an early Stop would wipe out the last sweep
                    result = replace(result, warnings=(*result.warnings, *self._doubts(result)))
                    self._scores[self._choice] = Scores(result)
            sizes = sum(map(any, zip(*result.samples, strict=True)))
            outcome = f"{'Stopped after' if result.interrupted else 'Measured'} {sizes} sizes."
            return result
        finally:
            self._read_rules()
            self._read_result()
            self._lay_out(self.rule)
            self._try_rule()
            self.status = outcome

    def _doubts(self, result: Result) -> list[str]:
        doubts = [_OVERLAP] * self._disturbed
        # The sweep itself warns of other programs, so every core counts as free here.
        if self._speedups and not result.interrupted:
            doubt = doubt_about(result, math.inf, median(self._speedups))
            doubts += [f"A rule from this sweep is in doubt: {doubt}. Run again."] * bool(doubt)
        return doubts

    def _hear(self, event: Event) -> None:
        """Called by the sweep between two timings: the only place where a sweep draws."""
        if self._stopping:
            event.stop()
        if event.progress - self.progress >= _PROGRESS_STEP:
            self._speedups.append(second_core_speedup())
            self.progress = event.progress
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


def _same(a: Rule, b: Rule) -> bool:
    return a == b and a.wake == b.wake


def _has_curves(result: Result) -> bool:
    return len(result.n_range) > 1 and any(map(any, result.samples))


def _threads(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"
