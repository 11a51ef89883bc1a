"""The steps of one map: a sweep over x for each y, then more where the boundary moves."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from perfkit._machine.facts import this_machine, with_versions
from perfkit._machine.grid import Grid
from perfkit._measure.checks.outcomes import MismatchError
from perfkit._measure.events import Reporter
from perfkit._measure.job import Function, Job
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.scheduling import advice
from perfkit._measure.scheduling.allowance import TimeAllowance
from perfkit._measure.scheduling.engine import SURVEY_SHARE, Engine
from perfkit._measure.scheduling.share import Share
from perfkit._measure.scheduling.slices import merged_warnings, next_slice
from perfkit._results import Result, ResultWarning
from perfkit._results.map import Map
from perfkit._results.wording.units import format_size

# This many slices may be added, or as many as were given if that is more.
ADDED_SLICES = 12
# A slice gets time for at least this many visits to each point, while the budget lasts.
LEAST_VISITS = 4


class Mapper:
    """`job` has the values of x as its sizes, and its functions take x and y."""

    def __init__(self, ys: Grid, ylabel: str, title: str | None, job: Job, reporter: Reporter):
        self._ys, self._ylabel, self._title = ys, ylabel, title
        self._job = job
        self._reporter = reporter
        self._machine = this_machine({})
        self._most_added = max(ADDED_SLICES, len(ys.given)) if ys.refine else 0
        self._engines: dict[float, Engine] = {}
        self._slices: dict[float, Result] = {}  # as each was when its engine last rested
        self._in_hand: float | None = None
        self._visit_s: dict[float, float] = {}  # what one visit to all of a slice's points took
        self._notes: list[ResultWarning] = []
        self._lacks: dict[str, str] = {}  # what the budget has not covered so far, by stage

    @property
    def error(self) -> BaseException | None:
        errors = [engine.error for engine in self._engines.values()]
        return errors[0] if errors and all(errors) else None

    def measure(self, share: Share, allowance: TimeAllowance) -> None:
        self._share, self._allotment = share, allowance
        self._budget = Budget(allowance.planned or math.inf, whole=share.budget)
        if share.number:
            ys = sorted({*self._ys.given, *self._engines})
            for place, y in enumerate(ys):
                self._measure(y, place, len(ys))
        else:
            self._survey()
        # A slice that is added late would rest on too few processes.
        if 2 * share.number < share.count and not self._notes:
            self._refine()

    def partial(self) -> Map:
        slices = dict(self._slices)
        if self._in_hand is not None:
            slices[self._in_hand] = self._engines[self._in_hand].partial()
        return self._map(slices, [], interrupted=False)

    def final(self, notes: Sequence[ResultWarning], interrupted: bool) -> Map:
        if self.error:
            next(iter(self._engines.values())).final([], interrupted)  # which raises it
        if untimed := [y for y in self._ys.given if y not in self._engines]:
            self._lacks["survey"] = f"nothing was timed from {self._at(untimed[0])} on"
        lacks = [advice.too_short(self._job.budget or 0, lack) for lack in self._lacks.values()]
        slices = {
            y: engine.result([], interrupted and y == self._in_hand)
            for y, engine in self._engines.items()
        }
        return self._map(slices, [*notes, *([] if interrupted else lacks)], interrupted)

    def _survey(self) -> None:
        planned = len(self._ys.given) + self._most_added
        # Values such as np.logspace's become ints if only those work, as the sizes of a sweep do.
        if self._first_two_fail(planned) and (whole := self._ys.truncated()):
            before = self._ys, self._engines, self._slices
            self._ys, self._engines, self._slices = whole, {}, {}
            if self._first_two_fail(planned):
                self._ys, self._engines, self._slices = before
        for place, y in enumerate(self._ys.given[2:], 2):
            self._measure(y, place, planned)

    def _first_two_fail(self, planned: int) -> bool:
        for place, y in enumerate(self._ys.given[:2]):
            self._measure(y, place, planned)
        return any(engine.error for engine in self._engines.values())

    def _refine(self) -> None:
        planned = len(self._ys.given) + self._most_added
        self._lacks.pop("refine", None)
        for place in range(len({*self._ys.given, *self._engines}), planned):
            y = next_slice(self.partial(), self._ys)
            if y is None:
                return
            if self._budget.left() <= self._need(y):
                self._lacks["refine"] = f"refinement along {self._ylabel} was cut short"
                return
            expected = set.intersection(*(_timed(self._slices[s]) for s in self._neighbours(y)))
            self._measure(y, place, planned)
            if y in self._engines and (
                self._engines[y].error or expected - _timed(self._slices[y])
            ):
                # Without a kernel that its neighbours have, the slice would show a false winner.
                del self._slices[y]
                dropped = self._engines.pop(y).result([], interrupted=False)
                text = (
                    f"Refinement stopped because not every kernel could be timed at the added "
                    f"{self._at(y)}. Restrict it with multiple_of=, or pass refine=False."
                )
                missing = [dropped.labels[kernel] for kernel in sorted(expected - _timed(dropped))]
                text = " ".join([text, *dropped.warnings])
                self._notes.append(ResultWarning(text, "refinement", missing))
                return

    def _measure(self, y: float, place: int, planned: int) -> None:
        if (limit := self._allotment.limit - self._budget.elapsed()) <= 0:
            return
        seconds = self._seconds_for(y, place, planned)
        if self._share.count == 1 and seconds is not None:
            limit = seconds
        if y not in self._engines:
            self._engines[y] = Engine(self._job_at(y), self._reporter, is_slice=True)
        engine = self._engines[y]
        self._in_hand = self._reporter.y = y
        stage = "survey" if y in self._ys.given and not self._share.number else "refine"
        try:
            with self._reporter.part(place, planned, stage):
                engine.measure(self._share, TimeAllowance(seconds, limit, self._allotment.scale))
        except MismatchError as error:
            error.args = (f"At {self._at(y)}: {error}",)
            raise
        row = self._slices[y] = engine.partial()
        self._in_hand = None
        # A survey that overran its allowance shows costs that timings leave out, such as setup.
        overran = seconds is not None and engine.survey_s > 1.5 * SURVEY_SHARE * seconds
        timed_s = float(np.nansum(row.timings_s[:, np.isin(row.n_range, self._job.grid.given)]))
        self._visit_s[y] = max(timed_s, overran * engine.survey_s / 3)

    def _job_at(self, y: float) -> Job:
        job = self._job
        setups = {id(each): partial(_at_y, each or _both, y) for each in job.subject.setups}
        return replace(
            job,
            subject=replace(job.subject, setups=tuple(setups[id(s)] for s in job.subject.setups)),
            per_size={name: partial(_at_y, f, y) for name, f in job.per_size.items()},
        )

    def _seconds_for(self, y: float, place: int, planned: int) -> float | None:
        """Equal shares, but a slow slice may borrow from those that might be added later."""
        if self._allotment.planned is None:
            return None
        left, waiting = self._budget.left(), max(len(self._ys.given) - place, 1)
        borrowed = 0 if self._share.number else min(self._need(y), left / waiting)
        return max(left / (planned - place), borrowed, 1e-9)

    def _need(self, y: float) -> float:
        """The seconds that a useful slice takes, to judge by those beside it."""
        sides = self._neighbours(y)
        growth = min(y / sides[0], 10) if len(sides) == 1 and 0 < sides[0] < y else 1
        return LEAST_VISITS * growth * max((self._visit_s[side] for side in sides), default=0.0)

    def _neighbours(self, y: float) -> list[float]:
        known = sorted(side for side in self._slices if not self._engines[side].error)
        return [side for side in known if side < y][-1:] + [side for side in known if side > y][:1]

    def _at(self, y: float) -> str:
        return f"{self._ylabel} = {format_size(y)}"

    def _map(
        self, slices: dict[float, Result], notes: Sequence[ResultWarning], interrupted: bool
    ) -> Map:
        # A slice that was added a moment ago and has no timing yet would only leave a hole.
        slices = {y: row for y, row in slices.items() if y in self._ys.given or _timed(row)}
        for y in set(self._ys.given) - slices.keys():
            empty = Engine(self._job_at(y), self._reporter).partial()
            slices[y] = replace(empty, machine=self._machine)
        return Map(
            list(slices),
            slices.values(),
            xlabel=self._job.xlabel,
            ylabel=self._ylabel,
            title=self._title,
            warnings=[*notes, *self._notes, *merged_warnings(slices, self._ylabel)],
            machine=with_versions(self._machine, (row.machine for row in slices.values())),
            interrupted=interrupted,
        )


def _at_y(function: Function, y: float, x: float) -> Any:
    return function(x, y)


def _both(x: float, y: float) -> tuple[float, float]:
    return x, y


def _timed(row: Result) -> set[int]:
    return {kernel for kernel, cells in enumerate(row.samples) if any(cells)}
