"""Timing in one new pair of workers after another, until each row is settled.

docs/method.md says how the chance of a wrong answer is shared among the rows and the looks.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import cast

from perfkit._diff.pair import AFTER, BEFORE, SIDES, Pair, SideFailed
from perfkit._diff.survey import Row, Survey
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.sampling.sampler import Effort, Sampler
from perfkit._measure.sampling.table import Table
from perfkit._measure.sampling.trust import Trust
from perfkit._measure.scheduling.advice import lost_process
from perfkit._measure.timing.bench import Bench, Checked, Turn
from perfkit._measure.timing.local_bench import SHORT_NS
from perfkit._measure.timing.timer import Batch
from perfkit._results import Process, ResultWarning, Samples
from perfkit._results.comparing.changes import Change, change
from perfkit._results.stats.estimates import Estimates
from perfkit._results.stats.interval import FEWEST_BLOCKS, MISS, mean

# The numbers of pairs at which a row may be settled. These looks share half of the chance to miss,
# and the last look, wherever the budget puts it, has the other half.
LOOKS = (FEWEST_BLOCKS, 6, 10, 16, 24, 36, 54)
MOST_PAIRS, MOST_ROUNDS = 80, 100
# Rounds get about as long as starting and setting up, unless fewer pairs than this would then fit.
_WANTED_PAIRS = 9
_DOUBTED_PAIRS = 20  # what it takes to show a modest change among many rows
_MORE_SAMPLES = 8  # as many as two turns hold
_RESERVE = 1.8  # a pair starts only if this many times its cost is left


class _Sides:
    """The bench for one row. Its two arms are the versions."""

    def __init__(self, pair: Pair, row: Row) -> None:
        self._pair, self._row = pair, row

    def load(self, size: float) -> None:
        for side in self._pair.order():
            self._pair.ask(side, *self._row.preparation)

    def check(self, side: int, within: float) -> Checked:
        return Checked(self._row.before_s)  # the survey has done it

    def time(self, side: int, count: int, within: float, waits: bool) -> Turn:
        count = 1 if self._row.renewal_s > 1e-9 * SHORT_NS else count
        batches = self._pair.ask(side, count * self._row.patience, "time", count)
        return Turn([Batch(*each) for each in batches])


def new_sampler(budget: Budget) -> Sampler:
    return Sampler(Table(), Trust(), budget, lambda: None)


def time_row(sampler: Sampler, pair: Pair, row: Row, process: str, seconds: float) -> None:
    """One visit, with rounds for about that long. It brings the row's cost up to date."""
    try:
        _visit(sampler, pair, row, process, seconds)
    except SideFailed as failure:
        if not row.entry or row.is_single or failure.is_fatal:
            raise
        # A test that passed may not be made for more calls. That must then hold before as well.
        for side in SIDES:
            pair.ask(side, row.patience, "finish")
        if failure.side == AFTER and _repeats(pair, row, len(sampler.table.times(AFTER, row.size))):
            raise
        row.is_single = True
        _visit(sampler, pair, row, process, seconds)


def _repeats(pair: Pair, row: Row, taken: int) -> bool:
    """Whether the old side lasts for more samples than the new one did."""
    count = min(taken, MOST_ROUNDS) + _MORE_SAMPLES
    with suppress(SideFailed):
        try:
            pair.ask(BEFORE, *row.preparation)
            return bool(pair.ask(BEFORE, count * row.patience, "time", count))
        finally:
            pair.ask(BEFORE, row.patience, "finish")
    return False


def _visit(sampler: Sampler, pair: Pair, row: Row, process: str, seconds: float) -> None:
    sampler.begin(cast(Bench, _Sides(pair, row)), Process(process, None))
    sampler.load(row.size)
    for side in SIDES:
        sampler.check(side, row.size, math.inf)
    sampler.time(row.size, SIDES, Effort(MOST_ROUNDS, 1, seconds), math.inf)
    for side in SIDES if row.entry else ():
        pair.ask(side, row.patience, "finish")
    calls_s = 2 * sum(sampler.pace(side, row.size) for side in SIDES)
    row.cost_s = sampler.setup_s[row.size] + row.renewal_s + calls_s


class Pairing:
    """One that `confirms` a change may use the running pair, and need not wait for rare calls."""

    def __init__(
        self, pair: Pair, survey: Survey, limit: float, budget: Budget, confirms: bool = False
    ) -> None:
        self._confirms = confirms
        self._pair, self._survey, self._budget = pair, survey, budget
        self._band, self._limit = math.log1p(survey.noise_band), math.log1p(limit)
        self._samplers = {row.label: new_sampler(budget) for row in survey.rows}
        self._counts = len(survey.rows), len(self._samplers)
        self._settled: set[Row] = set()
        self._doubts: dict[str, bool] = {}  # by kernel, until it has another pair
        self._pairs = Counter[str]()  # in which each kernel has taken part
        self.count, self._owed_s = 0, 0.0  # pairs so far, and the least that slower rows need
        self.notes: list[ResultWarning] = []

    def run(self, on_progress: Callable[[], None]) -> None:
        """A slow row costs only itself: far quicker ones have their share of the budget first."""
        waiting = sorted(self._survey.rows, key=lambda row: row.cost_s)
        for rows in _groups(list(waiting)):
            share = len(rows) / len(waiting)
            del waiting[: len(rows)]
            seconds = share * (self._budget.left() + sum(row.checked_s for row in waiting))
            self._owed_s = FEWEST_BLOCKS * _cost(waiting)
            in_order = [row for row in self._survey.rows if row in rows]
            self._settle(in_order, Budget(seconds, whole=self._budget), on_progress)

    def cell(self, row: Row, side: int) -> Samples:
        return self._samplers[row.label].table.cell(side, row.size)

    def changes(self) -> tuple[tuple[Change, ...], tuple[Change, ...]]:
        """At each size, and for each kernel over all its sizes."""
        at_sizes, overall = [], []
        for rows in _kernels(self._survey.rows):
            is_last = [row not in self._settled for row in rows]
            *own, whole = self._changes(rows, [*is_last, all(is_last)])
            at_sizes += own
            overall.append(replace(whole, size=None))
        return tuple(at_sizes), tuple(overall)

    def _settle(self, rows: list[Row], budget: Budget, on_progress: Callable[[], None]) -> None:
        """The fewest pairs run in any case."""
        start_s, done, waiting = 0.0, 0, rows
        while waiting and done < MOST_PAIRS:
            rows = self._next(waiting, budget.left() / max(_DOUBTED_PAIRS - done, 4) - start_s)
            least_s, began = start_s + _cost(rows), budget.elapsed()
            if done >= FEWEST_BLOCKS and budget.left() < _RESERVE * least_s:
                return
            try:
                start = (
                    self._pair.require if self._confirms and not self.count else self._pair.start
                )
                start([row.entry for row in rows if row.entry])
            except RuntimeError as error:
                self.notes.append(lost_process(error))
                if len(self.notes) <= FEWEST_BLOCKS:
                    continue
                if self.count < FEWEST_BLOCKS:
                    raise
                for row in rows if done < FEWEST_BLOCKS else ():
                    self._survey.leave_out(row, f"no process would start for it: {error}")
                return
            start_s = budget.elapsed() - began
            spare_s = budget.left() / max(_WANTED_PAIRS - done, 1.1) - least_s
            for row in rows:
                on_progress()
                seconds = min(max(start_s / len(rows) / 2, row.cost_s), spare_s / len(rows))
                try:
                    time_row(self._samplers[row.label], self._pair, row, f"p{self.count}", seconds)
                except SideFailed as failure:
                    self._survey.lose(row, failure)
            self.count, done = self.count + 1, done + 1
            kept = set(self._survey.rows)
            for own in _kernels(row for row in rows if row in kept):
                self._look_at(own)
            waiting = [row for row in waiting if row in kept and row not in self._settled]

    def _next(self, rows: list[Row], seconds: float) -> list[Row]:
        """Kernels that may have changed take part in every pair, and the rest as time allows."""
        kernels = {own[0].label: own for own in _kernels(rows)}
        if 2 * _cost(rows) < seconds or min(map(self._pairs.__getitem__, kernels)) < FEWEST_BLOCKS:
            return rows
        self._doubts |= {
            k: self._is_doubted(own) for k, own in kernels.items() if k not in self._doubts
        }
        chosen = {label for label in kernels if self._doubts[label]}
        if not chosen:
            return rows
        for label in sorted(kernels, key=lambda k: (k not in chosen, self._pairs[k])):
            chosen.update([label] * (seconds > 0))
            seconds -= 2 * _cost(kernels[label])  # its rounds take as long again
        return [row for row in rows if row.label in chosen]

    def _is_doubted(self, rows: list[Row]) -> bool:
        """Whether it looks changed, and may yet be on either side of a line that matters."""
        least = min(self._band, self._limit)
        found = self._changes(rows, [True] * (len(rows) + 1))
        return any(self._straddles(c) and abs(math.log(c.ratio)) > least for c in found)

    def _straddles(self, found: Change) -> bool:
        low, high = math.log(found.low), math.log(found.high)
        return any(low < line < high for line in (-self._band, self._band, self._limit))

    def _look_at(self, rows: list[Row]) -> None:
        """At one kernel's, after a pair."""
        self._pairs[label := rows[0].label] += 1
        self._doubts.pop(label, None)
        if self._pairs[label] in LOOKS:
            self._settled.update(self._newly_settled(rows))

    def _newly_settled(self, rows: list[Row]) -> list[Row]:
        """A kernel's sizes all go on while the change over all of them is not settled."""
        table = self._samplers[rows[0].label].table
        if not self._confirms and any(table.rare_calls(side).is_open for side in SIDES):
            return []
        timed = [r for r in self._survey.rows if r.label == rows[0].label and self.cell(r, AFTER)]
        *own, whole = map(self._is_settled, self._changes(timed, [False] * (len(timed) + 1)))
        is_free = whole or any(row in self._settled for row in timed)
        return [row for row, is_settled in zip(timed, own, strict=True) if is_settled and is_free]

    def _is_settled(self, found: Change) -> bool:
        """The interval is narrow enough to quote, and on one side of every line that matters."""
        low, value, high = map(math.log, (found.low, found.ratio, found.high))
        if self._owed_s > max(self._budget.left(), 0):  # an answer will do, to overrun less
            return found.outcome != "unclear" and not low < self._limit < high
        return not self._straddles(found) and high - value <= max(self._band, abs(value) / 4)

    def _changes(self, rows: list[Row], is_last: list[bool]) -> list[Change]:
        """Of one kernel at each size, and then over all of them."""
        cells = [[self.cell(row, side) for row in rows] for side in SIDES]
        estimates, found = (
            Estimates(cells, range(len(rows)), self._survey.noise_band, fills=False),
            [],
        )
        ratios = [ratio for i in range(len(rows)) if (ratio := estimates.ratio(AFTER, BEFORE, i))]
        before = [math.log(estimates.seconds(BEFORE, index)) for index in range(len(rows))]
        sizes = [*(row.size for row in rows), None]
        terms = zip(
            sizes, [*before, sum(before) / len(rows)], [*ratios, mean(ratios)], is_last, strict=True
        )
        for size, before_log, ratio, last in terms:
            count = self._counts[size is None and len(rows) > 1]
            margin = ratio.margin(MISS / 2 / (1 if last else len(LOOKS)) / count)
            each = change(rows[0].label, size, before_log, ratio.value, margin, self._band)
            is_open = each.outcome == "same" and ratio.value + margin > self._limit
            found.append(replace(each, outcome="unclear") if is_open else each)
        return found


def _cost(rows: Iterable[Row]) -> float:
    return sum(row.cost_s for row in rows)


def _groups(by_cost: list[Row]) -> Iterator[list[Row]]:
    """A row begins a new group if it takes a second longer than all of the last together."""
    group: list[Row] = []
    for row in by_cost:
        if group and row.cost_s > 1 + _cost(group):
            yield group
            group = []
        group.append(row)
    yield from filter(None, [group])


def _kernels(rows: Iterable[Row]) -> list[list[Row]]:
    found: dict[str, list[Row]] = {}
    for row in rows:
        found.setdefault(row.label, []).append(row)
    return list(found.values())
