"""The course of one map: a sweep over x for each y, then more where the boundary moves."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from perfkit._measure import advice
from perfkit._measure.engine import SURVEY_SHARE
from perfkit._measure.equality import MismatchError
from perfkit._measure.events import Event
from perfkit._measure.grid import Grid, Sizes
from perfkit._measure.job import (
    Clock,
    Function,
)
from perfkit._measure.map_events import Herald
from perfkit._measure.slices import merged_warnings, next_slice
from perfkit._measure.sweeping import sweep
from perfkit._results import Result
from perfkit._results.map import Map
from perfkit._results.result import NOISE_BAND
from perfkit._results.units import format_size, format_time

# This many slices may be added, or as many as were given if that is more.
ADDED_SLICES = 12
# A slice gets time for at least this many visits to each point, while the budget lasts.
LEAST_VISITS = 4


@dataclass(frozen=True)
class Plan:
    """What `sweep2d` was asked to do, checked."""

    labels: tuple[str, ...]
    kernels: tuple[Function, ...]
    setups: tuple[Function | None, ...]
    xs: Grid
    ys: Grid
    per_point: dict[str, Function]  # those of work, flops and bytes that were given
    xlabel: str
    ylabel: str
    title: str | None
    clock: Clock
    options: dict[str, Any]  # for `sweep`


class Mapper:
    def __init__(self, plan: Plan, threads: int | None, budget: float, herald: Herald) -> None:
        self._plan = plan
        self._threads = threads
        self._herald = herald
        self._budget = budget
        self._deadline = herald.elapsed() + budget
        self._ys = plan.ys
        self._most_added = max(ADDED_SLICES, len(plan.ys.given)) if plan.ys.refine else 0
        self._slices: dict[float, Result] = {}
        self._in_hand: tuple[float, Callable[[], Result]] | None = None
        self._visit_s: dict[float, float] = {}  # what one visit to all of a slice's points took
        self._failures: dict[float, Exception] = {}
        self._notes: list[str] = []

    def run(self) -> Map:
        ending = None
        try:
            self._survey()
            self._refine()
        except KeyboardInterrupt:
            ending = advice.INTERRUPTED
        except _Ended as ended:
            ending = str(ended)
        if not self._slices and self._failures and not ending:
            raise next(iter(self._failures.values()))
        return self._map(ending)

    def _survey(self) -> None:
        self._measure_given(0)
        # Values such as np.logspace's become ints if only those work, as the sizes of a sweep do.
        if len(self._ys.given) > 1:
            self._measure_given(1)
        if self._failures and (whole := self._ys.truncated()):
            before = self._ys, self._slices, self._failures
            self._ys, self._slices, self._failures = whole, {}, {}
            for place in range(min(2, len(whole.given))):
                self._measure_given(place)
            if self._failures:
                self._ys, self._slices, self._failures = before
        for place in range(2, len(self._ys.given)):
            self._measure_given(place)
        tried = self._slices.keys() | self._failures.keys()
        if untimed := [y for y in self._ys.given if y not in tried]:
            self._too_short(f"nothing was timed from {self._at(untimed[0])} on")

    def _measure_given(self, place: int) -> None:
        if self._left() > 0:
            self._measure(self._ys.given[place], place, "survey")

    def _refine(self) -> None:
        for added in range(self._most_added):
            y = next_slice(self._map(), self._ys)
            if y is None:
                return
            if self._left() <= self._need(y):
                self._too_short(f"refinement along {self._plan.ylabel} was cut short")
                return
            sides = self._neighbours(y)
            expected = set.intersection(*(_timed(self._slices[side]) for side in sides))
            self._measure(y, len(self._ys.given) + added, "refine")
            if y not in self._slices or expected - _timed(self._slices[y]):
                # Without a kernel that its neighbours have, the slice would show a false winner.
                dropped = self._slices.pop(y, None)
                cause = " ".join(dropped.warnings) if dropped else _cause(self._failures.pop(y))
                self._notes.append(
                    f"Refinement stopped because not every kernel could be timed at the added "
                    f"{self._at(y)}. Restrict it with multiple_of=, or pass refine=False. {cause}"
                )
                return

    def _measure(self, y: float, place: int, stage: str) -> None:
        plan, herald = self._plan, self._herald
        planned = len(self._ys.given) + self._most_added
        budget = self._share(y, place, planned)
        survey_s = 0.0

        def listen(event: Event) -> None:
            nonlocal survey_s
            self._in_hand = y, event.result
            survey_s = event.elapsed_s if event.stage == "survey" else survey_s
            herald.tell(stage, (place + event.progress) / planned, event.size, y, self._map)
            if herald.stopping:
                event.stop()

        setups = {id(each): partial(_at_y, each or _both, y) for each in plan.setups}
        amounts: dict[str, Any] = {name: partial(_at_y, f, y) for name, f in plan.per_point.items()}
        try:
            row: Result = sweep(
                plan.kernels,
                Sizes(plan.xs.given),
                [setups[id(each)] for each in plan.setups],
                labels=plan.labels,
                xlabel=plan.xlabel,
                show_progress=False,
                threads=self._threads,
                budget=budget,
                refine=plan.xs.refine,
                multiple_of=plan.xs.multiple_of,
                clock=plan.clock,
                on_event=listen,
                **amounts,
                **plan.options,
            )
        except MismatchError as error:
            error.args = (f"At {self._at(y)}: {error}",)
            error.result = cast(Any, self._map())
            raise
        except (Exception, SystemExit) as error:
            notes = getattr(error, "__notes__", ())
            if not any(note.startswith(advice.NOTHING_TIMED) for note in notes):
                raise  # a mistake in the arguments or in a listener, which every slice would meet
            self._failures[y], self._in_hand = cast(Exception, error), None
            return
        self._slices[y], self._in_hand = row, None
        # A survey that overran its allowance shows costs that timings leave out, such as setup.
        overran = budget is not None and survey_s > 1.5 * SURVEY_SHARE * budget
        shared = np.isin(row.n_range, plan.xs.given)
        self._visit_s[y] = max(float(np.nansum(row.timings_s[:, shared])), overran * survey_s / 3)
        if herald.stopping:
            raise _Ended(advice.STOPPED)
        if row.interrupted:
            raise _Ended(row.warnings[0])

    def _share(self, y: float, place: int, planned: int) -> float | None:
        """Equal shares, but a slow slice may borrow from those that might be added later."""
        if self._budget == math.inf:
            return None
        left, waiting = self._left(), max(len(self._ys.given) - place, 1)
        return max(left / (planned - place), min(self._need(y), left / waiting), 1e-9)

    def _need(self, y: float) -> float:
        """The seconds that a useful slice takes, to judge by those beside it."""
        sides = self._neighbours(y)
        growth = min(y / sides[0], 10) if len(sides) == 1 and 0 < sides[0] < y else 1
        return LEAST_VISITS * growth * max((self._visit_s[side] for side in sides), default=0.0)

    def _neighbours(self, y: float) -> list[float]:
        known = sorted(self._slices)
        return [side for side in known if side < y][-1:] + [side for side in known if side > y][:1]

    def _left(self) -> float:
        return self._deadline - self._herald.elapsed()

    def _at(self, y: float) -> str:
        return f"{self._plan.ylabel} = {format_size(y)}"

    def _too_short(self, lack: str) -> None:
        budget = format_time(max(self._budget, 0))
        self._notes.append(f"The budget of {budget} was too short: {lack}. Raise budget=.")

    def _map(self, ending: str | None = None) -> Map:
        plan, slices = self._plan, dict(self._slices)
        if self._in_hand:
            slices[self._in_hand[0]] = self._in_hand[1]()
        # A slice that was added a moment ago and has no timing yet would only leave a hole.
        slices = {y: row for y, row in slices.items() if y in self._ys.given or _timed(row)}
        machine = next((row.machine for row in slices.values()), None)
        for y in set(self._ys.given) - slices.keys():
            amounts: dict[str, Any] = {
                name: [f(x, y) for x in plan.xs.given] for name, f in plan.per_point.items()
            }
            slices[y] = Result(
                plan.labels,
                plan.xs.given,
                [[None] * len(plan.xs.given)] * len(plan.labels),
                xlabel=plan.xlabel,
                warnings=[_cause(self._failures[y])] if y in self._failures else [],
                machine=machine,
                noise_band=plan.options.get("noise_band", NOISE_BAND),
                **amounts,
            )
        return Map(
            list(slices),
            slices.values(),
            xlabel=plan.xlabel,
            ylabel=plan.ylabel,
            title=plan.title,
            warnings=filter(None, [ending, *self._notes, *merged_warnings(slices, plan.ylabel)]),
            machine=machine,
            interrupted=ending is not None,
        )


class _Ended(Exception):
    """Ctrl-C or a listener has ended a slice. The message says which."""


def _at_y(function: Function, y: float, x: float) -> Any:
    return function(x, y)


def _both(x: float, y: float) -> tuple[float, float]:
    return x, y


def _timed(row: Result) -> set[int]:
    return {kernel for kernel, cells in enumerate(row.samples) if any(cells)}


def _cause(error: Exception) -> str:
    return error.__notes__[-1]
