"""A proposed rule against the one in force, on timings that played no part in proposing it."""

import itertools
import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from perfkit._machine.grid import Grid
from perfkit._results import ResultWarning, Samples
from perfkit._results.choosing.decision import (
    BEST_FIT,
    NO_CORES,
    Decision,
    Gain,
    confirm,
    undecided,
)
from perfkit._results.wording.units import format_sizes
from perfkit._rules.rule import Rule
from perfkit._rules.timings import Floats, converted, gathered, octave_widths, seconds_of
from perfkit._tuning.problem import Point, as_size
from perfkit._tuning.search import Search
from perfkit._tuning.tables import finalists_timings

_SPOTS = (601, 23)  # for one size, and for each of two
_POINTS_IN_A_VISIT, _CALLS_AT_A_POINT = 8, 12

Cells = dict[Point, list[Samples]]  # of the old rule's choice, and of the new one's


class Confirmation:
    """Call `visit` at several moments, then `decide`."""

    def __init__(self, search: Search, proposal: Rule, seconds: float, points: int) -> None:
        self.proposal, self.warnings = proposal, list[ResultWarning]()
        self._search, self._trials = search, search.trials
        self._since, self._seconds = self._trials.table.visit_count + 1, seconds
        self._pairs: dict[Point, tuple[int, int]] = {}
        self._durations: dict[Point, float] = {}
        self._weights: dict[Point, float] = {}  # the share of the range that each stands for
        self._is_sample, self._visits, self.in_workers = False, 0, False
        seen = sorted(self._trials.table.points().intersection(search.points))
        self._called: tuple[Floats, Floats] | None = None  # recorded points, and their seconds
        if (demand := self._trials.problem.demand) is not None:
            rows = [timings for _, _, timings in finalists_timings(search)]
            self._called = demand.points, seconds_of(rows, demand)
        # A program's own sizes are the ones to confirm at, whether or not they were seen.
        self._choose_points([*self._unseen(seen), *seen * bool(demand)], seen, points)
        if not (self._pairs or demand):
            self._choose_points(seen, seen, points)
            text = "The rules differ at no new size, so the confirmation timed known sizes again."
            if self._pairs:
                self.warnings.append(ResultWarning(text, "unchecked"))
        for point in search.points:
            if (pair := self._pair(point)) and pair[0] and self._is_dropped(pair[0], point):
                self._pairs[point] = pair  # a rule in force that has come to fail must not stay

    @property
    def is_needed(self) -> bool:
        return bool(self._pairs)

    def visit(self, deadline: float, is_only_one: bool = False) -> bool:
        """Time some of the points, or all if the process gets no other visit. False if none."""
        trials, search, timed = self._trials, self._search, False
        fair, self._visits = self._seconds / len(self._pairs), self._visits + 1
        stride = 1 if is_only_one else max(len(self._pairs) // _POINTS_IN_A_VISIT, 1)
        for point in sorted(list(self._pairs)[self._visits % stride :: stride]):
            start, calls = trials.now(), self._call_seconds(point, self._pairs[point])
            if self._durations.get(point, 2 * calls) < deadline - start:
                rounds, references = 1 + 2 * (20 * calls < fair), search.references(point, fair)
                pair = self._pairs[point]
                trials.visit(
                    point, pair, rounds, deadline, references=references, is_confirming=True
                )
                self._durations[point], timed = trials.now() - start, True
                self.in_workers = trials.job.in_worker
        trials.release()
        return timed

    def new_processes(self) -> int:
        cells = (self._trials.cell(k, p, self._since) for p, (_, k) in self._pairs.items())
        return len({each for cell in cells for each in cell.processes or ()}) * self.in_workers

    def unreliable(self) -> set[int]:
        """Those that the proposal chose, and that then failed."""
        return {new for p, (_, new) in self._pairs.items() if new and self._is_dropped(new, p)}

    def give_up_doubtful_branches(self, tolerance: float) -> None:
        """Those that are shown to be slower, or that load leaves open, if the rest is a gain."""
        old, whole, pairs = self._trials.problem.in_force, self.proposal, self._pairs
        if not whole[1:] or self._trials.problem.grids[1:]:
            return
        timed = {point: both for point, both in self._cells().items() if all(both)}
        steps = []
        for (start, to), (end, _) in itertools.pairwise([*whole.branches, (math.inf, whole)]):
            own = {
                p: c for p, c in timed.items() if start <= (self._trials.features(p) or p)[0] < end
            }
            found = self._compare(own, tolerance, False) if own else BEST_FIT
            if found.gain.high < 0 or found.reason == NO_CORES:
                steps += [
                    (start, old.choice(start)),
                    *(b for b in old.branches if start < b[0] < end),
                ]
            else:
                steps.append((start, to))
        self.proposal = Rule(steps, whole.source, whole.wake, on=whole.on)
        self._pairs = {point: pair for point in pairs if (pair := self._pair(point))}
        if self.proposal == whole or self.decide(tolerance).word != "change":
            self.proposal, self._pairs = whole, pairs

    def decide(self, tolerance: float) -> Decision:
        trials = self._trials
        if not self._pairs and self._called:
            if not self._called[1].any():
                return undecided("None of the recorded calls lies within n_range.")
            return BEST_FIT._replace(reason="Your calls never come where another rule would gain.")
        if not self._pairs:
            return BEST_FIT
        if self.unreliable():
            return undecided("The proposed rule failed at a new size.")
        if reason := trials.distrust():
            return undecided(reason)
        cells = self._cells()
        if any(
            old and self._is_dropped(old, p) and (cells[p][1] or not new)
            for p, (old, new) in self._pairs.items()
        ):
            reason = "The rule in force chooses something that fails."
            return Decision("change", Gain(math.inf, math.inf, math.inf), reason)
        paired = {point: both for point, both in cells.items() if all(both)}
        if not paired:
            if any(cells[p][1] and self._is_dropped(0, p) for p in cells):
                return undecided("The defaults fail where the rules differ.")
            return undecided("Nothing could be confirmed: raise the budget.")
        if missing := sorted(as_size(p) for p in cells.keys() - paired.keys()):
            text = f"The gain leaves out {format_sizes(missing)}, where a rule was not timed."
            self.warnings.append(ResultWarning(text, "budget", sizes=missing))
        decision = self._compare(paired, tolerance, self._is_sample)
        if missing and decision.word == "keep":
            return undecided("Not every size could be timed.", decision.gain)
        return decision

    def _cells(self) -> Cells:
        cell = self._trials.cell
        return {p: [cell(k, p, self._since) for k in pair] for p, pair in self._pairs.items()}

    def _compare(self, cells: Cells, tolerance: float, is_sample: bool) -> Decision:
        olds, news = zip(*cells.values(), strict=True)
        return confirm(olds, news, [self._weights.get(p, 0.0) for p in cells], tolerance, is_sample)

    def _call_seconds(self, point: Point, pair: Iterable[int]) -> float:
        """One with rare slow calls is called many times in each turn."""
        each = ((k, self._search.expected_seconds(k, point)) for k in pair)
        return sum(s * max(self._trials.table.rare_calls(k).at(s).gap / 3, 1) for k, s in each if s)

    def _is_dropped(self, candidate: int, point: Point) -> bool:
        return (candidate, point) in self._trials.dropped or candidate in self._trials.banned

    def _pair(self, point: Point) -> tuple[int, int] | None:
        """The candidates of the two rules, if they differ."""
        if (numbers := self._trials.features(point)) is None:
            return None
        rules = self._trials.problem.in_force, self.proposal
        old, new = (self._trials.choices.index(rule.choice(*numbers)) for rule in rules)
        return None if old == new else (old, new)

    def _unseen(self, seen: Sequence[Point]) -> list[Point]:
        grids, count = self._trials.problem.grids, _SPOTS[len(seen[0]) - 1]
        axes = [_spread(grid, [p[a] for p in seen], count) for a, grid in enumerate(grids)]
        # A second attempt gets sizes that the first did not see either.
        return [p for p in itertools.product(*axes) if p not in self._trials.setup_s]

    def _choose_points(self, spots: Sequence[Point], seen: Sequence[Point], most: int) -> None:
        """Evenly over the octaves in which the rules differ. Finding those runs no setup."""
        if not (spots := sorted(spots)):
            return
        known = np.array([self._trials.features(point) for point in seen]).T
        numbers = [
            converted(*each)
            for each in zip(np.array(spots).T, np.array(seen).T, known, strict=True)
        ]
        old, new = self._trials.problem.in_force, self.proposal
        at, choices = list(zip(*numbers, strict=True)), self._trials.choices
        differs = [old.choice(*each) != new.choice(*each) for each in at]
        order = list(range(len(spots)))
        if len(numbers) > 1:
            random.Random(0).shuffle(order)
        widths = np.prod([_widths(axis) for axis in numbers], axis=0)
        whole = widths.sum()
        if self._called:
            called, seconds = self._called
            is_moved = np.array(
                [old.choice(*each) != new.choice(*each) for each in called.tolist()]
            )
            widths, whole = np.zeros(len(spots)), seconds.sum()
            if any(differs):  # a call beside a threshold must not count on its other side
                widths[differs] = gathered(np.array(at)[differs], called, seconds * is_moved)
            differs = (widths > 0).tolist()
        total = np.cumsum((widths * differs)[order])
        if not total[-1]:
            return
        count = most
        while True:
            wanted = np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
            places = Counter(order[place] for place in wanted)
            pairs = (map(choices.index, (r.choice(*at[k]) for r in (old, new))) for k in places)
            calls = sum(map(self._call_seconds, (spots[k] for k in places), pairs))
            if count <= _POINTS_IN_A_VISIT or _CALLS_AT_A_POINT * calls < self._seconds:
                break
            count //= 2
        is_range = self._trials.problem.grids[0].refine and not self._called
        self._is_sample = is_range or len(places) < sum(differs)
        share = float(total[-1] / whole)
        self._weights = {spots[k]: share * times / count for k, times in places.items()}
        self._pairs = {point: pair for point in self._weights if (pair := self._pair(point))}


def _widths(values: Sequence[float]) -> np.ndarray:
    distinct, which = np.unique(values, return_inverse=True)
    return octave_widths(distinct)[which]


def _spread(grid: Grid, sizes: Sequence[float], count: int) -> list[float]:
    """Sizes that `setup` may be given, over the range of these."""
    low, high = min(sizes), max(sizes)
    if not grid.refine:
        return sorted(set(sizes))
    values = (np.geomspace if low > 0 else np.linspace)(low, high, count).tolist()
    if step := grid.multiple_of or (1 if grid.whole else None):
        values = [round(round(value / step) * step, 12) for value in values]
    return sorted({value for value in values if low <= value <= high})
