"""The state and logic of an operation's tuner, with no widget in sight."""

import math
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import traitlets
from numpy.typing import DTypeLike

from perfkit._machine.cpu import usable_cores
from perfkit._machine.threads import checked_count, get_num_threads, libraries_use
from perfkit._measure import Event
from perfkit._op_tuning.doubts import machine_doubt, second_core_speedup, timing_doubt
from perfkit._op_tuning.problems import candidates
from perfkit._ops import rulebook
from perfkit._ops.checks import name_of
from perfkit._ops.operation import OWN, Operation
from perfkit._ops.registry import OPERATIONS, find_dtype, find_operation
from perfkit._plots.threshold import ThresholdPicture, placeholder
from perfkit._results import Result, ResultWarning
from perfkit._rules import book
from perfkit._rules.book import at_threads
from perfkit._rules.rule import Choice, Rule, checked_work, leaves
from perfkit._widgets import turns
from perfkit._widgets.rule_model import RuleModel, same
from perfkit._widgets.tuner_rules import Rules
from perfkit._widgets.tuner_scores import SweepScores

# A drawing waits this many times its own duration. The sweep's clock runs on meanwhile, so the
# budget is raised by that share.
_TIMING_PER_DRAWING = 3

_OVERLAP = ResultWarning(
    "Another cell ran during this sweep and may have slowed it. Press Run again.", "noise"
)
_RUNNING = ResultWarning("This is only a part, since the sweep was still running.", "interrupted")


class TunerModel(RuleModel):
    """One operation, dtype and thread count; their measurements; and a rule on trial."""

    operation = traitlets.Unicode()
    dtype = traitlets.Unicode()
    threads = traitlets.Int()
    wake = traitlets.Any()
    overview = traitlets.Any()  # a sheet of every operation's rule

    def __init__(self, op: rulebook.Op, dtype: DTypeLike, threads: int | None, budget: float):
        super().__init__(budget)
        operation = find_operation(op)
        self.operation, self.dtype = operation.name, name_of(find_dtype(operation, dtype))
        self.threads = get_num_threads() if threads is None else checked_count(threads, "threads")
        self.operations = tuple(OPERATIONS)
        self.thread_counts = sorted(
            {*range(1, usable_cores() + 1), get_num_threads(), self.threads}
        )

        self._sweeps: dict[tuple[str, str, int], SweepScores | None] = {}
        self._tuned: dict[tuple[str, str, int], Rule] = {}  # kept when Apply replaces one
        self._trials: dict[tuple[str, str, int], Any] = {}  # sliders that are not applied yet
        self._drawn: tuple[object, ThresholdPicture] | None = None
        self._speedups: list[float] = []
        self._timed: list[Any] = []  # the choices in the sweep that runs
        self._next_drawing = 0.0

        self._select()
        self.observe(self._select, ["operation", "dtype", "threads"])

    @property
    def title(self) -> str:
        return f"{self.operation} of {self.dtype}, threads={self.threads}"

    @property
    def rule(self) -> Rule:
        wake = self._rules.in_force.wake if self.wake == self._rules.wake else self.wake
        return Rule(self._steps(), wake=wake)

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

    def move_threads(self, work: float) -> None:
        """Move the first slider of `parallel`."""
        impls = [choice.name for choice, _ in self.starts]
        if "parallel" not in impls:
            raise ValueError("on 1 thread nothing runs in parallel; choose more threads")
        self.move(impls.index("parallel"), work)

    def move_wake(self, work: float) -> None:
        self._require_idle()
        self.wake = checked_work(work)
        self._try_rule()

    def apply(self) -> None:
        self._require_idle()
        rule = self.rule
        with at_threads(self.threads):
            # Unmoved sliders leave a tuned rule its evidence, and a heuristic its freedom.
            if not same(rule, rulebook.get(self.operation, self.dtype)):
                rulebook.set(self.operation, self.dtype, rule)
        self.refresh()
        self._tell_other_tuners()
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
        self._trials.pop(self._choice, None)
        self._select()
        self._tell_other_tuners()
        self.status = "Back to the heuristic in this process. Save makes it last."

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
        return self._sweeps.get(self._choice)

    @property
    def _in_force(self) -> Rule:
        return self._rules.in_force

    def _select(self, _change: object = None) -> None:
        if self.dtype not in self.dtypes:
            self.dtype = self.dtypes[0]
        self._read_rules()
        self._read_result()
        if self._choice in self._trials:
            self.starts, self.wake = self._trials[self._choice]
        else:
            self._show_in_force()
        self._try_rule()

    def _show_in_force(self) -> None:
        self.wake = self._rules.wake
        super()._show_in_force()

    def _try_rule(self) -> None:
        super()._try_rule()
        if same(self.rule, self._in_force):
            self._trials.pop(self._choice, None)
        else:
            self._trials[self._choice] = self.starts, self.wake

    def _read_rules(self) -> None:
        self._rules = Rules(self._operation, self.dtype, self.threads)
        if self._rules.tuned is not None:
            self._tuned[self._choice] = self._rules.tuned
        self.overview, self.note = self._rules.overview, self._rules.note

    def _lay_out(self, rule: Rule) -> None:
        winners = self._scores.winners() if self._scores and self.best else []
        self._place_sliders(rule, [Choice("parallel")] * (self.threads > 1) + winners)

    def _references(self) -> dict[str, Rule]:
        rules = {
            "best here": self.best,
            "tuned": self._tuned.get(self._choice),
            **self._rules.rivals,
        }
        return {name: rule for name, rule in rules.items() if rule is not None}

    def _others(self) -> dict[str, Rule]:
        constants = self._operation.customary
        return {n + " (constant)" * (n in constants): r for n, r in self._references().items()}

    def _checked(self, work: float) -> float:
        return checked_work(work)

    def _read_result(self) -> None:
        scores = self._scores
        self.findings = scores.findings(self._operation) if scores else []

    def _draw(self) -> None:
        scores, rule = self._scores, self.rule
        if scores is None:
            self.picture = placeholder(f"Press Run to measure {self.operation} of {self.dtype}")
            return
        landmarks = {name: each.threshold() for name, each in self._references().items()}
        if self._drawn is None or self._drawn[0] != (scores, landmarks):
            picture = ThresholdPicture(scores.over_work, OWN, self.unit, landmarks)
            self._drawn = (scores, landmarks), picture
        thresholds = [work for work, _ in rule[1:]]
        self.picture = self._drawn[1].png(thresholds, rule.choice, scores.regret(rule), self.wake)

    def _measure(self) -> None:
        self._next_drawing, self._speedups = 0.0, []
        outcome, kept = "Not measured.", self._scores
        try:
            with turns.timing():
                self.status = "Compiling…"
                if self.result is None:
                    self.picture = placeholder("Waiting for the first points…")
                with at_threads(self.threads):
                    tuned = [each for each in leaves(self._in_force) if each.params]
                    study = candidates(self._operation, self.dtype, tuned)
                self._timed = list(study.kernels)
                self.status = "Measuring…" + " Interrupt the kernel to stop." * (
                    not self._in_background
                )
                budget = self._budget and self._budget * (1 + 1 / _TIMING_PER_DRAWING)
                with at_threads(self.threads):
                    result: Result = study.run(budget=budget, on_event=self._hear, **self._limit())
                is_worse = result.interrupted and kept and not kept.result.interrupted
                if _has_curves(result) and not is_worse:
                    result = replace(result, warnings=(*result.warnings, *self._doubts(result)))
                    kept = SweepScores(result, self._timed)
            sizes = sum(map(any, zip(*result.samples, strict=True)))
            outcome = f"{'Stopped after' if result.interrupted else 'Measured'} {sizes} sizes."
            outcome += " The last finished sweep stays." * bool(is_worse)
            self._latest = result
        finally:
            self._sweeps[self._choice] = kept
            self._read_rules()
            self._read_result()
            self._lay_out(self.rule)
            self._try_rule()
            self.status = outcome

    def _limit(self) -> dict[str, Any]:
        """A limit on other libraries would reach other cells too, so it is set in a worker."""
        if not self._in_background:
            return {"threads": self.threads}
        return {} if libraries_use(self.threads) else {"threads": self.threads, "processes": 1}

    def _doubts(self, result: Result) -> list[ResultWarning]:
        doubts = [_OVERLAP] * bool(self._overlap)
        # The sweep itself warns of other programs, so every core counts as free here.
        if self._speedups and not result.interrupted:
            doubt = machine_doubt(result, math.inf, median(self._speedups)) or timing_doubt(
                result, result.warnings
            )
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
                result = replace(result, interrupted=True, warnings=(_RUNNING, *result.warnings))
                self._sweeps[self._choice] = SweepScores(result, self._timed)
                self.findings, self.regret = [], ""  # conclusions wait for the whole sweep
                self.comparison = None
                turns.draw(self._draw)
                turns.pause()
                end = time.perf_counter()
                self._next_drawing = end + _TIMING_PER_DRAWING * (end - start)
        turns.pause()


def _has_curves(result: Result) -> bool:
    return len(result.n_range) > 1 and any(map(any, result.samples))
