"""The steps of one sweep: survey each size, then spend the rest where it tells the most."""

import math
from collections.abc import Callable, Sequence
from itertools import chain

from perfkit._machine.grid import Grid
from perfkit._measure.events import Reporter
from perfkit._measure.job import Job
from perfkit._measure.scheduling import advice
from perfkit._measure.scheduling.allowance import SweepBudget, TimeAllowance
from perfkit._measure.scheduling.planner import LaterPlanner, Planner
from perfkit._measure.scheduling.record import Record
from perfkit._measure.scheduling.share import Share
from perfkit._measure.scheduling.visits import SuspectFailed, Visitor
from perfkit._results import Result, ResultWarning

SURVEY_SHARE = 0.2
# How the time after the survey is shared among the purposes that want visits.
SHARES = {"pressing": 4, "routine": 2, "cliffs": 2}
# However steady the first visits look, they may all lie in one burst of load. So visits go on for
# this share of the budget, or up to this many.
LEAST_SHARE = 0.5
PLENTY_OF_VISITS = 400
# Listeners hear of every visit, and this often during a long one.
EVENT_INTERVAL_S = 0.1


class Engine:
    """Gathers the samples of one sweep, from one process after another."""

    def __init__(self, job: Job, reporter: Reporter, is_slice: bool = False) -> None:
        self._is_slice = is_slice  # of a map, which has no time to narrow cliffs
        self._job = job
        self._reporter = reporter
        self._record = Record(job, job.grid)
        self._stage = "survey"
        self._size: float | None = None
        self._is_first = True
        self.survey_s = 0.0
        self.total_s = 0.0  # the time that all processes were given

    @property
    def error(self) -> BaseException | None:
        """Why nothing could be timed; None if something was, or nothing failed."""
        return None if self._record.table else self._record.trust.first_error

    def measure(self, share: Share, allowance: TimeAllowance) -> None:
        if self.error:
            return  # it would only fail again
        self._share = share
        self._budget = budget = SweepBudget(self._job, share.budget, allowance)
        self._bench = share.bench(self._job)
        self._survey_end: float | None = None
        try:
            self._tell()
            self._survey()
            budget.survey_done(self._is_first)
            self._stage, self._survey_end = "refine", budget.elapsed()
            self.survey_s, self.total_s = budget.elapsed(), self.total_s + budget.total
            self._refine()
        finally:
            self._bench.close()
            self._is_first = False

    def partial(self) -> Result:
        return self._record.result(advice.incidents(self._record))

    def final(self, notes: Sequence[ResultWarning], interrupted: bool) -> Result:
        if self.error and not interrupted:
            self.error.add_note(advice.nothing_timed(self._record))
            raise self.error
        return self.result(notes, interrupted)

    def result(self, notes: Sequence[ResultWarning], interrupted: bool) -> Result:
        record, lacks = self._record, []
        if not interrupted:
            allowed = "This slice's share" if self._is_slice else "The budget"
            seconds = self.total_s if self._is_slice else self._job.budget or self.total_s
            lacks = advice.shortfalls(record, allowed, seconds, Planner(record).unrefined())
        warnings = chain(notes, lacks, advice.incidents(record), advice.doubts(record))
        return record.result(warnings, interrupted)

    def _survey(self) -> None:
        """Visit each given size. Sizes such as np.logspace's become ints if only those work."""
        given = self._record.grid
        whole = given.truncated() if self._is_first else None
        try:
            self._visit_each({None, *range(len(self._record.labels))} if whole else set())
        except SuspectFailed as failure:
            try:
                self._visit_each({failure.who}, anew=whole)
            except SuspectFailed:
                self._visit_each(set(), anew=given)

    def _visit_each(self, suspects: set[int | None], anew: Grid | None = None) -> None:
        if anew:
            self._record = Record(self._job, anew)
        self._record.begin(self._share.threads)
        self._visitor = Visitor(self._record, self._bench, self._budget, self._share, self._pause)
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
        allowance = SURVEY_SHARE * budget.expected() / max(len(self._record.grid.given), 4)
        spent = dict.fromkeys(SHARES, 0.0)  # seconds for each share
        planning_s = 0.0  # the result takes about as long to analyse as a plan does
        while budget.left() > 2 * planning_s and self._record.table:
            start, planner = budget.elapsed(), self._planner()
            budget.make_room(planner.seconds_for_rare_calls())
            cliffs = list if self._is_slice else planner.for_cliffs
            plans: dict[str, Callable[[], list[float]]] = {
                "pressing": planner.pressing,
                "routine": planner.routine,
                "cliffs": cliffs,
            }
            for purpose in sorted(spent, key=spent.__getitem__):
                if sizes := self._feasible(plans[purpose]()):
                    break
                spent[purpose] = max(spent.values())  # it saves nothing up
            else:
                sizes = self._feasible(planner.for_other_pairs() + planner.routine(precise=True))
                if not (sizes := sizes or self._filler()):
                    return
            planning_s = budget.elapsed() - start
            due = max(spent.values()) + allowance
            for size in sizes:
                spent[purpose] += self._revisit(size, allowance, planning_s) / SHARES[purpose]
                if purpose == "routine" and spent[purpose] > due:
                    break

    def _planner(self) -> Planner:
        if self._is_first:
            return Planner(self._record)
        return LaterPlanner(self._record, may_add=self._share.number + 1 < self._share.count)

    def _filler(self) -> list[float]:
        """Visits that only spread the samples over more time."""
        visits, sizes = self._record.visits.total(), self._feasible(self._record.sizes)
        kernels = {kernel for size in sizes for kernel in self._record.runnable(size)}
        share = 1 if any(self._record.table.rare_calls(k).is_open for k in kernels) else LEAST_SHARE
        spare = share * self._budget.expected() - self._budget.elapsed()
        if not sizes or spare <= 0 or visits >= PLENTY_OF_VISITS:
            return []
        # A single size gets many visits between analyses, which would otherwise take all the time.
        affordable = spare / max(self._record.expected_duration(sizes[0]), 1e-9)
        return sizes if len(sizes) > 1 else sizes * math.ceil(min(visits / 2, affordable))

    def _feasible(self, sizes: list[float], reserve: float = 0.0) -> list[float]:
        left, known = self._budget.left() - reserve, self._record.sizes
        return [
            size
            for size in sizes
            if self._record.expected_duration(size) < left
            and self._record.runnable(size)
            and (self._record.grid.refine or size in known)
        ]

    def _revisit(self, size: float, allowance: float, reserve: float) -> float:
        start = self._budget.elapsed()
        if self._feasible([size], reserve):
            self._visit(size, allowance, self._budget.left())
        return self._budget.elapsed() - start

    def _visit(self, size: float, allowance: float, ceiling: float) -> None:
        if self._record.runnable(size):
            self._size = size
            self._visitor.visit(size, allowance, ceiling)
            self._tell()

    def _pause(self) -> None:
        if self._reporter.silence_s() > EVENT_INTERVAL_S:
            self._tell()

    def _tell(self) -> None:
        elapsed, total = self._budget.elapsed(), self._budget.total
        if self._survey_end is None:
            surveyed = len(self._record.visits) / len(self._record.grid.given) * self._is_first
            fraction = max(SURVEY_SHARE * surveyed, elapsed / total)
        else:
            refined = (elapsed - self._survey_end) / max(total - self._survey_end, 1e-9)
            fraction = SURVEY_SHARE + (1 - SURVEY_SHARE) * refined
        self._reporter.tell(self._stage, fraction, self._size)
