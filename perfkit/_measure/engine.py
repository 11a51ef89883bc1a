"""The course of one sweep: survey each size, then spend the rest where it tells the most."""

import math
from collections.abc import Callable
from itertools import chain

from perfkit._measure import advice
from perfkit._measure.bench import Bench
from perfkit._measure.budget import Budget
from perfkit._measure.equality import MismatchError
from perfkit._measure.events import Event, Listener
from perfkit._measure.grid import Grid
from perfkit._measure.job import Job
from perfkit._measure.planner import Planner
from perfkit._measure.record import Record
from perfkit._measure.visits import SuspectFailed, Visitor
from perfkit._results import Result

SURVEY_SHARE = 0.2
# Time for routine visits, for each second of pressing ones.
ROUTINE_PER_PRESSING = 0.5
# However steady the first visits look, they may all lie in one burst of load. So visits go on for
# this share of the budget, or up to this many.
LEAST_SHARE = 0.5
PLENTY_OF_VISITS = 400
# Listeners hear of every visit, and this often during a long one.
EVENT_INTERVAL_S = 0.1
_SURVEY_PROGRESS = 0.25


class _Stopped(Exception):
    """A listener has asked for the end."""


class Engine:
    def __init__(self, job: Job, bench: Bench, listener: Listener | None, started_ns: float):
        self._job = job
        self._bench = bench
        self._listener = listener
        self._budget = Budget(job, started_ns)
        self._stage = "survey"
        self._size: float | None = None
        self._progress = 0.0
        self._survey_end = 0.0
        self._last_event = 0.0
        self.stopping = False
        self._begin(job.grid)

    def run(self) -> Result:
        ending = None
        try:
            self._emit(self._partial)
            self._survey()
            self._refine()
        except KeyboardInterrupt:
            ending = advice.INTERRUPTED
        except _Stopped:
            ending = advice.STOPPED
        except MismatchError as error:
            error.result = self._partial()
            raise
        finally:
            self._bench.close()
        if self._record.is_empty and self._visitor.first_error and not ending:
            incidents = " ".join(advice.incidents(self._record))
            self._visitor.first_error.add_note(f"{advice.NOTHING_TIMED} {incidents}")
            raise self._visitor.first_error
        result = self._final(ending)
        self._stage, self._progress = "done", 1.0
        self._emit(lambda: result)
        return result

    def _begin(self, grid: Grid) -> None:
        self._record = Record(self._job, grid)
        self._visitor = Visitor(self._record, self._bench, self._budget, self._pause)

    def _survey(self) -> None:
        """Visit each given size. Sizes such as np.logspace's become ints if only those work."""
        given = self._record.grid
        whole = given.truncated()
        try:
            self._visit_each({None, *range(len(self._record.labels))} if whole else set())
        except SuspectFailed as failure:
            try:
                self._begin(whole or given)
                self._visit_each({failure.who})
            except SuspectFailed:
                self._begin(given)
                self._visit_each(set())
        self._budget.survey_done()
        self._stage, self._survey_end = "refine", self._budget.elapsed()

    def _visit_each(self, suspects: set[int | None]) -> None:
        budget, given = self._budget, self._record.grid.given
        allowance = SURVEY_SHARE * budget.nominal / len(given)
        for place, size in enumerate(given):
            if budget.left() <= 0:
                break
            # The first size is often whole, and passes where the second does not.
            self._visitor.suspects = suspects if place < 2 else set()
            self._visit(size, allowance, budget.left() / (len(given) - place))
        self._visitor.suspects = set()

    def _refine(self) -> None:
        budget = self._budget
        allowance = SURVEY_SHARE * budget.total / max(len(self._record.grid.given), 4)
        backlog: list[float] = []
        credit = 0.0  # seconds that routine visits have earned
        while budget.left() > 0 and not self._record.is_empty:
            planner = Planner(self._record)
            pressing = self._feasible(planner.pressing())
            backlog = self._feasible(backlog) or self._feasible(planner.routine(precise=False))
            if not pressing and not backlog:
                pressing = self._feasible(planner.for_other_pairs())
                backlog = self._feasible(planner.routine(precise=True)) or self._filler()
            if not pressing and not backlog:
                return
            for size in pressing:
                credit += ROUTINE_PER_PRESSING * self._revisit(size, allowance)
            backlog.sort(key=self._visitor.expected_duration, reverse=True)
            while backlog and (
                not pressing or self._visitor.expected_duration(backlog[-1]) < credit
            ):
                credit -= self._revisit(backlog.pop(), allowance) * bool(pressing)

    def _filler(self) -> list[float]:
        """Visits that only spread the samples over more time."""
        visits, sizes = self._record.visits.total(), self._feasible(self._record.sizes)
        spare = LEAST_SHARE * self._budget.total - self._budget.elapsed()
        if not sizes or spare <= 0 or visits >= PLENTY_OF_VISITS:
            return []
        # A lone size gets many visits between analyses, which would otherwise take all the time.
        affordable = spare / max(self._visitor.expected_duration(sizes[0]), 1e-9)
        return sizes if len(sizes) > 1 else sizes * math.ceil(min(visits / 2, affordable))

    def _feasible(self, sizes: list[float]) -> list[float]:
        left, known = self._budget.left(), self._record.sizes
        return [
            size
            for size in sizes
            if self._visitor.expected_duration(size) < left
            and self._record.runnable(size)
            and (self._record.grid.refine or size in known)
        ]

    def _revisit(self, size: float, allowance: float) -> float:
        start = self._budget.elapsed()
        if self._feasible([size]):
            self._visit(size, allowance, self._budget.left())
        return self._budget.elapsed() - start

    def _visit(self, size: float, allowance: float, ceiling: float) -> None:
        if self._record.runnable(size):
            self._size = size
            self._visitor.visit(size, allowance, min(ceiling, 1e9))
            self._emit(self._partial)

    def _pause(self) -> None:
        if self._listener and self._budget.elapsed() - self._last_event > EVENT_INTERVAL_S:
            self._emit(self._partial)

    def _emit(self, result: Callable[[], Result]) -> None:
        if self._listener is None:
            return
        elapsed = self._budget.elapsed()
        self._progress = max(self._progress, min(self._fraction(elapsed), 0.99))
        self._listener(Event(self._stage, self._progress, self._size, elapsed, result, self._stop))
        self._last_event = self._budget.elapsed()
        if self.stopping and self._stage != "done":
            raise _Stopped

    def _fraction(self, elapsed: float) -> float:
        if self._stage == "survey":
            surveyed = len(self._record.visits) / len(self._record.grid.given)
            return max(_SURVEY_PROGRESS * surveyed, elapsed / self._budget.total)
        rest = max(self._budget.total - self._survey_end, 1e-9)
        return _SURVEY_PROGRESS + (1 - _SURVEY_PROGRESS) * (elapsed - self._survey_end) / rest

    def _stop(self) -> None:
        self.stopping = True

    def _partial(self) -> Result:
        return self._record.result(advice.incidents(self._record))

    def _final(self, ending: str | None) -> Result:
        record, visitor = self._record, self._visitor
        if ending:
            unfinished = [ending]
        else:
            unrefined = Planner(record).unrefined()
            total = self._budget.total
            unfinished = advice.shortfalls(record, total, unrefined, visitor.slowest_first_call)
        warnings = chain(unfinished, advice.incidents(record), advice.doubts(record))
        return record.result(warnings, interrupted=ending is not None)
