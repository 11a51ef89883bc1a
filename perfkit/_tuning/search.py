"""The search for the best candidate at each size. docs/method.md describes it.

Screening goes up through the sizes, and at each tries the most promising candidates first. The
finals then time the few that matter at every size in turns, here or in new processes.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from perfkit._machine.grid import distance
from perfkit._measure.sampling.sampler import FEWEST_ROUNDS, ROUNDS
from perfkit._measure.timing.timer import BATCH_NS
from perfkit._results.stats.interval import FEWEST_BLOCKS
from perfkit._rules.timings import Floats
from perfkit._tuning.guesses import Layout
from perfkit._tuning.problem import Point
from perfkit._tuning.trials import Trials

_SCREENING_SHARE, _TRYING_SHARE = 0.7, 0.7  # of the search, and of the screening at one point
_GROUP, _CARRIED, _SEMIFINALISTS = 8, 3, 48
# These are logs of time ratios.
_NEAR, _HOPELESS, _WORTH_A_SIZE, _UNTIMED = 0.3, 1.0, 0.05, 0.05
_FADING = 0.8  # of a lag that was not measured again, so that an old loser gets another try
_CHEAP_S = 0.001
_MOST_FINALISTS, _MOST_VISITS = 20, 32
_LOSERS_SHARE, _DEFAULT_SHARE = 0.003, 0.05  # of a point's time, for one call of a far slower one
_SECOND_LOOK_SHARE = 0.03  # of a point's time, for one call each of those that lost on one sample
_NARROWEST = 0.3


class Search:
    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        grids = trials.problem.grids
        self.given: list[Point] = list(itertools.product(*(grid.given for grid in grids)))
        self.points = list(self.given)
        self._layout = Layout(trials.choices)
        self._all = range(len(trials.choices))
        self._beliefs: dict[Point, Floats] = {}  # lags, measured or guessed
        self._finalists: list[int] = []

    def screen(self, deadline: float) -> None:
        trials = self.trials
        screened_by = trials.now() + _SCREENING_SHARE * (deadline - trials.now())
        if len(self._all) <= _GROUP:
            screened_by = deadline  # each is tried once everywhere, whatever that takes
        for place, point in enumerate(self.given):
            share = (screened_by - trials.now()) / (len(self.given) - place)
            self._screen(point, trials.now() + share, deadline)

    def finalists(self) -> list[int]:
        """A few that between them are about the best everywhere. The first is the best alone."""
        return self._finalists or self._best_few()

    def _best_few(self) -> list[int]:
        if not self._beliefs:
            return list(self._all)[:_MOST_FINALISTS]
        lags = np.transpose([self._believed(point) for point in self._beliefs])
        losses = np.expm1(np.nan_to_num(np.minimum(lags, 5), nan=10))
        chosen = [int(losses.sum(axis=1).argmin())]
        for _ in range(2):  # the second round brings the runners-up
            left, least = losses.copy(), np.full(lags.shape[1], np.inf)
            left[chosen[1:] and chosen] = np.inf
            while len(chosen) < _MOST_FINALISTS:
                totals = np.minimum(left, least).sum(axis=1)
                if not totals.min() < least.sum():
                    break
                chosen.append(int(totals.argmin()))
                least = np.minimum(least, left[chosen[-1]])
        in_force = (self._in_force(point) for point in self._beliefs)
        few = self._all if len(self._all) <= _GROUP else ()
        variants = {self._layout.variants[k]: k for k in reversed(_ranked(losses.sum(axis=1)))}
        return list(
            dict.fromkeys([*chosen, 0, *in_force, *few, *list(variants.values())[-_GROUP:]])
        )

    def expected_seconds(self, candidate: int, point: Point) -> float:
        """For one call, also at a point that has not been visited; 0 if nothing says."""
        if not math.isnan(seconds := self.trials.seconds(point)[candidate]):
            return float(seconds)
        if (near := self._nearest(point)) is None:
            return 0.0
        best = self._best_seconds(point, near)
        own = self._along_row(point, near, lambda seconds: seconds[candidate], 2)
        # Its own trend shows a fixed cost or a steeper growth, which its lag does not.
        if point[1:] == near[1:] and own > 0:
            return max(own, best / 10)
        return best * math.exp(np.nan_to_num(self._beliefs[near][candidate]))

    def references(self, point: Point, seconds: float) -> list[int]:
        """The default gives the right answer. Where it is too slow, one that has agreed with it."""
        near = self._nearest(point)
        ranked = [] if near is None else _ranked(self._believed(near))[:_CARRIED]
        return ([0] if self.expected_seconds(0, point) <= seconds else []) + [
            k for k in ranked if k
        ]

    def _screen(self, point: Point, due: float, deadline: float) -> None:
        trials, start, near = self.trials, self.trials.now(), self._nearest(point)
        earlier = np.zeros(len(self._all)) if near is None else self._beliefs[near]
        ranked, left = _ranked(earlier), deadline - start
        if trials.features(point) is None or 3 * self.expected_seconds(ranked[0], point) > left:
            return
        earlier = np.nan_to_num(earlier) + self._trend(point)
        variants = {self._layout.variants[k]: k for k in reversed(_ranked(earlier))}
        group = [0, self._in_force(point), *ranked[:_CARRIED], *variants.values()]
        group += self._all if len(self._all) <= _GROUP else ()
        group = [k for k in group if k == ranked[0] or self.expected_seconds(k, point) < left / 6]
        references, tried = self.references(point, left / 3), set(group)
        while group:
            trials.visit(point, group, 1, deadline, references=references, hopeless=math.exp(_NEAR))
            references = _ranked(lags := self._lags(point))[:1] or references
            guesses, hope = self._layout.guess(lags, earlier)
            self._beliefs[point] = np.where(np.isnan(lags), _FADING * np.maximum(guesses, 0), lags)
            seconds = start + _TRYING_SHARE * (due - start) - trials.now()
            group = self._next_group(point, guesses - hope, tried, seconds)
            tried.update(group)
            if group:
                group += references
        if np.isnan(self._lags(point)).all():
            del self._beliefs[point]
            return
        count = _SEMIFINALISTS if len(self._all) > _GROUP else 0
        while count >= _CARRIED:
            lags = self._lags(point)
            margin = _NEAR * (2 if count == _SEMIFINALISTS else 1)  # one sample can be far out
            group = [k for k in _ranked(lags)[:count] if lags[k] < margin]
            if len(group) > _CARRIED - 1 and self._cost(point, group, 2) < (due - trials.now()) / 2:
                trials.visit(point, group, 2, deadline)
            count //= 2
        lags = self._lags(point)
        self._beliefs[point] = np.where(np.isnan(lags), self._beliefs[point], lags)
        group = [self._in_force(point), *(k for k in _ranked(lags)[:_GROUP] if lags[k] < _NEAR)]
        if self._cost(point, group, ROUNDS) < due - start:  # tracing slows a call down
            trials.weigh(point, group)

    def _trend(self, point: Point) -> Floats:
        """One that gained on the leader over the last two sizes is expected to go on gaining."""
        row = [self._lags(p) for p in self._beliefs if p[1:] == point[1:]][-2:]
        return np.asarray(np.fmin(row[1] - row[0], 0) if row[1:] else np.zeros(len(self._all)))

    def _next_group(
        self, point: Point, hoped: Floats, tried: set[int], seconds: float
    ) -> list[int]:
        """The leader's neighbours, then the most promising of the rest, while time is left."""
        leaders = _ranked(self._lags(point))[:1]
        best = self.trials.seconds(point)[leaders[0]] if leaders else 0.0
        beside = [k for leader in leaders for k in self._layout.neighbours(leader)]
        beside.sort(key=hoped.__getitem__)
        seconds -= self.trials.setup_s.get(point, 0) + 2 * best
        group: list[int] = []
        for k in dict.fromkeys(
            [*[k for k in beside if k not in tried][: _GROUP // 2], *_ranked(hoped)]
        ):
            call = best * math.exp(max(hoped[k], 0))
            is_hopeless = hoped[k] > _HOPELESS and call > _CHEAP_S
            if k in tried or is_hopeless or 2 * call > seconds or not self.trials.may_run(k, point):
                continue
            group.append(k)
            seconds -= 2 * call
            if len(group) == max(_GROUP, len(self._all) // 50):
                break
        return group

    def hold_finals(self, deadline: float) -> None:
        """The point that has had the least time goes next, until each is settled.

        The machine's state changes over seconds, so each point's visits are spread over them all.
        """
        self._finalists = self._best_few()
        trials, spent = self.trials, dict.fromkeys(self._beliefs, 0.0)
        visits: Counter[Point] = Counter()
        least_s = (deadline - trials.now()) / max(len(spent), 1) / _MOST_VISITS
        while spent:
            point, left = min(spent, key=spent.__getitem__), deadline - trials.now()
            fair = left / len(spent)
            group = self._entrants(point, visits[point], fair)
            affordable = (
                n for n in (ROUNDS, FEWEST_ROUNDS) if self._cost(point, group, n * n) < fair
            )
            rounds = next(affordable, 1)
            if (
                not group
                or visits[point] == _MOST_VISITS
                or self._cost(point, group, rounds) > left
            ):
                del spent[point]
            else:
                references = self.references(point, fair / 2)
                trials.visit(point, group, rounds, deadline, references=references)
                spent[point] += max(left - (deadline - trials.now()), least_s)
                visits[point] += 1
            is_known = {p for p in self._beliefs if p not in spent or visits[p] >= FEWEST_BLOCKS}
            spent |= dict.fromkeys(
                self._added_beside(point, is_known), min(spent.values(), default=0) / 2
            )

    def line_up(self, deadline: float) -> dict[Point, list[int]]:
        """Check and time the finalists once, also halfway between the sizes. Returns who passed."""
        self._finalists, trials, known = self._best_few(), self.trials, set(self._beliefs)
        for point in sorted(known):
            list(self._added_beside(point, known, only_at_changes=False))
        fair = (deadline - trials.now()) / len(self._beliefs)
        groups = {point: self._entrants(point, 0, fair) for point in sorted(self._beliefs)}
        for point, group in groups.items():
            trials.visit(point, group, 1, deadline, references=self.references(point, fair / 2))
        groups = {p: [k for k in self._entrants(p, 0, 0) if trials.cell(k, p)] for p in groups}
        return {point: group for point, group in groups.items() if group[1:]}

    def ascend(self, groups: dict[Point, list[int]], deadline: float) -> None:
        """A new process must go up through the sizes, while its memory is new."""
        fair = (deadline - self.trials.now()) / max(len(groups), 1)
        for point, group in groups.items():
            rounds = FEWEST_ROUNDS if self._cost(point, group, FEWEST_ROUNDS**3) < fair else 1
            self.trials.visit(point, group, rounds, deadline)

    def _entrants(self, point: Point, visits: int, seconds: float) -> list[int]:
        """The finalists that could be the choice here or next door. None once that is settled."""
        around = self._around(point)
        lags = np.fmin.reduce([self._believed(p) for p in around])
        margin = _WORTH_A_SIZE + _NEAR / math.sqrt(1 + visits)
        able = [k for k in self._finalists if self.trials.may_run(k, point)]
        group = [k for k in able if lags[k] < margin]
        # A finalist with no timing here could not be chosen across this point.
        missing = [
            k
            for k in able
            if (k, point) not in self.trials.table
            and (
                k == self._finalists[0]
                or self.expected_seconds(k, point)
                < seconds * (_LOSERS_SHARE if k else _DEFAULT_SHARE)
            )
        ]
        if not visits:
            missing += self._lost_on_one_sample(point, set(able) - {*group, *missing}, seconds)
            group = list(dict.fromkeys(group + missing))
        # One that leads by far may yet have rare slow calls.
        is_open = any(self.trials.table.rare_calls(k).is_open for k in group[:1])
        return group if len(group) > 1 or is_open or (missing and not visits) else []

    def _lost_on_one_sample(self, point: Point, losers: set[int], seconds: float) -> list[int]:
        """The quickest of them. It may have been the machine that was slow."""
        times = self.trials.seconds(point)
        unsure = [k for k in _ranked(times) if k in losers and len(self.trials.cell(k, point)) < 2]
        return unsure[: np.searchsorted(np.cumsum(times[unsure]), _SECOND_LOOK_SHARE * seconds)]

    def _around(self, point: Point) -> list[Point]:
        row = sorted(p for p in self._beliefs if p[1:] == point[1:])
        return row[max(row.index(point) - 1, 0) : row.index(point) + 2]

    def _added_beside(
        self, point: Point, known: set[Point], only_at_changes: bool = True
    ) -> Iterator[Point]:
        """Halfway between two sizes, where the leader of each clearly loses at the other."""
        for low, high in pairwise(self._around(point)):
            size = self.trials.problem.grids[0].between(low[0], high[0])
            if size is None or not {low, high} <= known or distance(low[0], high[0]) < _NARROWEST:
                continue
            new, lags = (size, *low[1:]), np.array([self._lags(low), self._lags(high)])
            is_full = len(self.points) >= 2 * len(self.given)
            one_serves_both = (
                only_at_changes and (lags[:, self._finalists] < _WORTH_A_SIZE).all(axis=0).any()
            )
            if is_full or one_serves_both or new in self.points or np.isnan(lags).all(axis=1).any():
                continue
            self.points.append(new)
            if self.trials.features(new) is not None:
                self._beliefs[new] = np.fmin(self._believed(low), self._believed(high))
                yield new

    def _lags(self, point: Point) -> Floats:
        logs = np.log(self.trials.seconds(point))
        return np.asarray(logs - np.fmin.reduce(logs))

    def _believed(self, point: Point) -> Floats:
        """NaN only for a candidate that was dropped there."""
        lags = self._lags(point)
        lags = np.where(np.isnan(lags), self._beliefs[point] / _FADING + _UNTIMED, lags)
        return np.where(self.trials.allowed(point), lags, np.nan)

    def _in_force(self, point: Point) -> int:
        choice = self.trials.problem.in_force.choice(*self.trials.features(point) or ())
        return self.trials.choices.index(choice)

    def _nearest(self, point: Point) -> Point | None:
        if point in self._beliefs:
            return point

        def gap(other: Point) -> float:
            pairs = (sorted(pair) for pair in zip(point, other, strict=True))
            return sum(distance(low, high) for low, high in pairs if low < high)

        return min(self._beliefs, key=gap, default=None)

    def _best_seconds(self, point: Point, near: Point) -> float:
        if (own := np.fmin.reduce(self.trials.seconds(point))) > 0:
            return float(own)
        return float(np.nan_to_num(self._along_row(point, near, np.fmin.reduce, 1)))

    def _along_row(
        self, point: Point, near: Point, pick: Callable[[Floats], Any], fewest: int
    ) -> float:
        """A power law through the sizes around this one, in the row of the nearest point."""
        timed = ((p[0], pick(self.trials.seconds(p))) for p in self._beliefs if p[1:] == near[1:])
        row = sorted((size, seconds) for size, seconds in timed if seconds > 0)
        if len(row) < fewest:
            return math.nan
        if len(row) < 2 or min(row[0][0], point[0]) <= 0:
            return float(row[-1][1])
        place = min(max(sum(size < point[0] for size, _ in row), 1), len(row) - 1)
        (x0, t0), (x1, t1) = row[place - 1 : place + 1]
        power = min(max(math.log(t1 / t0) / math.log(x1 / x0), 0), 4)
        return float(t1 * (point[0] / x1) ** power)

    def _cost(self, point: Point, group: list[int], rounds: int) -> float:
        least = BATCH_NS * 1e-9 * self.trials.is_real
        calls = sum(max(self.expected_seconds(k, point), least) for k in group)
        return self.trials.setup_s.get(point, 0) + (rounds + 1) * calls


def _ranked(lags: Floats) -> list[int]:
    order = np.argsort(lags, kind="stable")
    return [int(k) for k in order[~np.isnan(lags[order])]]
