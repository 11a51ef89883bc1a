"""The tuner's state and logic, with no widget in sight."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import traitlets
from numpy.typing import DTypeLike

from perfkit._machine.cpu import usable_cores
from perfkit._machine.threads import checked_count, get_num_threads, set_num_threads
from perfkit._measure import Event
from perfkit._measure.job import checked_seconds
from perfkit._ops import rulebook
from perfkit._ops.checks import name_of
from perfkit._ops.operation import OWN
from perfkit._ops.registry import OPERATIONS, find_dtype, find_operation
from perfkit._plots.threshold import ThresholdPicture, placeholder
from perfkit._results import Crossover, Result
from perfkit._results.units import format_size
from perfkit._rules import book
from perfkit._rules.rule import Rule, checked_work, moved
from perfkit._studies import study
from perfkit._widgets import turns

# Drawing is paid from the sweep's budget, so it waits this many times its own duration.
_TIMING_PER_DRAWING = 3
_PROGRESS_STEP = 0.02

_OVERLAP = "Another cell ran during this sweep and may have slowed it. Press Run again."


class TunerModel(traitlets.HasTraits):
    """One operation, dtype and thread count; their measurements; and a threshold on trial."""

    operation = traitlets.Unicode()
    dtype = traitlets.Unicode()
    threads = traitlets.Int()
    threshold = traitlets.Any()  # whole work, or math.inf for never

    running = traitlets.Bool()
    progress = traitlets.Float()
    picture = traitlets.Bytes()
    status = traitlets.Unicode()
    error = traitlets.Unicode()
    rules = traitlets.List(traitlets.Unicode())  # sentences: the rule in force, and the slider's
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
        self.crossover: Crossover | None = None  # from which threads pay

        self._budget = checked_seconds("budget", budget)
        self._results: dict[tuple[str, str, int], Result] = {}
        self._drawn: tuple[Result, ThresholdPicture] | None = None
        self._worker: threading.Thread | None = None
        self._stopping = self._disturbed = False
        self._next_drawing = 0.0

        self._select()
        self.observe(self._select, ["operation", "dtype", "threads"])
        self.observe(self._try_threshold, "threshold")

    @property
    def result(self) -> Result | None:
        return self._results.get(self._choice)

    @property
    def dtypes(self) -> tuple[str, ...]:
        return OPERATIONS[self.operation].dtypes

    @property
    def unit(self) -> str:
        return OPERATIONS[self.operation].unit

    @property
    def work_range(self) -> tuple[int, int]:
        operation = OPERATIONS[self.operation]
        return operation.work(operation.sizes[0]), operation.work(operation.sizes[1])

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

    def enter_threshold(self, text: str) -> None:
        """Take a threshold as typed: 50,000 or 50_000 or 5e4, or never."""
        digits = text.strip().lower().replace(",", "")
        try:
            work = math.inf if digits == "never" else float(digits)
        except ValueError:
            raise ValueError(
                f"a threshold is a number such as 50,000, or 'never'; got {text!r}"
            ) from None
        self.threshold = work

    def use_crossover(self) -> None:
        if self.crossover is None:
            raise ValueError("no size was found from which threads pay; press Run to measure")
        self.threshold = self.crossover.work

    def apply(self) -> None:
        self._require_idle()
        with self._at_chosen_threads():
            # An unmoved slider leaves a tuned rule its evidence, and a heuristic its freedom.
            if self.threshold != rulebook.get(self.operation, self.dtype).threshold():
                rulebook.set(self.operation, self.dtype, self.threshold)
        self._try_threshold()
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

    @traitlets.validate("operation", "dtype", "threads", "threshold")
    def _valid(self, proposal: Any) -> Any:
        self._require_idle()
        value = proposal.value
        return checked_work(value) if proposal.trait.name == "threshold" else value

    def _require_idle(self) -> None:
        if self.running:
            raise RuntimeError("the tuner is measuring; stop it, or wait until it is done")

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

    def _rule_in_force(self) -> Rule:
        with self._at_chosen_threads():
            return rulebook.get(self.operation, self.dtype)

    def _select(self, _change: object = None) -> None:
        if self.dtype not in self.dtypes:
            self.dtype = self.dtypes[0]
        self._read_result()
        self.threshold = self._rule_in_force().threshold()
        self._try_threshold()

    def _try_threshold(self, _change: object = None) -> None:
        rule = self._rule_in_force()
        unmoved = self.threshold == rule.threshold()
        self._trial = rule if unmoved else moved(rule, "parallel", self.threshold)
        subject = f"{self.operation} of {self.dtype} on {_threads(self.threads)}"
        rules = [f"In force for {subject} ({rule.source}): {rule}."]
        if not unmoved:
            rules.append(f"With this threshold: {self._trial}.")
        if self.threads != get_num_threads():
            rules.append(
                f"perfkit is using {_threads(get_num_threads())}, which has its own rules; "
                f"this one holds after set_num_threads({self.threads})."
            )
        self.rules = rules
        self.status = "" if unmoved else "Not applied yet."
        turns.draw(self._draw)

    def _read_result(self) -> None:
        result = self.result
        if result is None:
            self.crossover, self.findings = None, []
            return
        overall = result.crossovers()
        # The pair comes first: a rule may not be allowed to choose another library.
        candidates = [*result.crossovers(*OWN)[-1:], *overall[-1:]]
        self.crossover = next((c for c in candidates if c.above == "parallel"), None)
        findings = [result.verdict]
        if self.crossover is not None and not any(
            (c.below, c.above) == (self.crossover.below, "parallel") for c in overall
        ):
            findings = [f"{self.crossover}.", f"Among all implementations: {result.verdict}"]
        self.findings = findings

    def _draw(self) -> None:
        result = self.result
        if result is None:
            self.picture = placeholder(f"Press Run to measure {self.operation} of {self.dtype}")
            return
        if self._drawn is None or self._drawn[0] is not result:
            self._drawn = result, ThresholdPicture(result, OWN, self.unit)
        self.picture = self._drawn[1].png(self.threshold, self._trial.choose)

    def _begin(self) -> None:
        self._require_idle()
        self._stopping = self._disturbed = False
        self._next_drawing = self.progress = 0.0
        self.error = ""
        self.running = True

    def _measure(self, status: str) -> Result:
        outcome = "Not measured."
        try:
            with turns.timing():
                self.status = "Compiling…"
                if self.result is None:
                    self.picture = placeholder("Waiting for the first points…")
                # Other libraries are timed through perfkit, since that is how a rule calls them.
                chosen = study(self.operation, dtype=self.dtype, dispatched=True)
                for kernel in chosen.kernels.values():  # here, or compiling would use up the budget
                    kernel(*chosen.setup(min(chosen.n_range)))
                self.status = status
                result = chosen.run(
                    threads=self.threads,
                    budget=self._budget,
                    show_progress=False,
                    on_event=self._hear,
                )
                if self._disturbed:
                    result = replace(result, warnings=(*result.warnings, _OVERLAP))
                if _has_curves(result):  # or an early Stop would wipe out the last sweep
                    self._results[self._choice] = result
            sizes = sum(map(any, zip(*result.samples, strict=True)))
            outcome = f"{'Stopped after' if result.interrupted else 'Measured'} {sizes} sizes."
            return result
        finally:
            self._read_result()
            turns.draw(self._draw)
            self.status = outcome

    def _hear(self, event: Event) -> None:
        """Called by the sweep between two timings: the only place where a sweep draws."""
        if self._stopping:
            event.stop()
        if event.progress - self.progress >= _PROGRESS_STEP:
            self.progress = event.progress
        start = time.perf_counter()
        if event.stage != "done" and event.size is not None and start >= self._next_drawing:
            result = event.result()
            if _has_curves(result):
                self._results[self._choice] = result
                self.findings = []  # a verdict waits for the whole sweep
                turns.draw(self._draw)
                turns.pause()
                end = time.perf_counter()
                self._next_drawing = end + _TIMING_PER_DRAWING * (end - start)
        turns.pause()


def threshold_text(work: float) -> str:
    return "never" if work == math.inf else format_size(work)


def _has_curves(result: Result) -> bool:
    return len(result.n_range) > 1 and any(map(any, result.samples))


def _threads(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"
