"""Before a rule goes into force, each branch is checked at the sizes where code tends to break."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from perfkit._machine.grid import Grid
from perfkit._measure.sampling.trust import Drop
from perfkit._rules.rule import Rule, leaves, way
from perfkit._rules.timings import converted
from perfkit._tuning.problem import Point
from perfkit._tuning.search import Search
from perfkit._tuning.trials import Trials

_FIRST = 3  # of each branch's sizes are checked before any other's
_FURTHEST = 1024  # times the range's end, for a threshold that was set beyond it
_NOT_CHECKED = Drop("unchecked", "there was no time, or nothing to compare it with, in its branch")


def check_rule(search: Search, rule: Rule, seconds: float, most_seconds: float) -> set[int]:
    """The candidates that the rule must not choose where it does. `trials.dropped` says why.

    The first few sizes of each branch may take `most_seconds` in all, and the rest `seconds`.
    """
    trials = search.trials
    if not (cases := trials.problem.cases):
        return failing(trials, rule)
    branches = _awkward_points(search, rule)
    for setup in cases[1:]:
        with closing(trials.twin(replace(trials.problem, setup=setup))) as other:
            _visit(search, other, branches, seconds / len(cases), most_seconds / len(cases))
        trials.adopt(other)
    tried = _visit(search, trials, branches, seconds / len(cases), most_seconds / len(cases))
    for (path, candidate), points in branches.items():
        compared = (p for p, found in trials.compared.items() if candidate in found)
        is_checked = any(way(rule, *trials.features(p) or ()) == path for p in compared)
        is_right = any(candidate in found for found in trials.agreed.values())
        is_dropped = candidate in trials.banned | failing(trials, rule)
        if not (is_dropped or (is_checked and is_right and (path, candidate) in tried)):
            trials.exclude(candidate, points[0], _NOT_CHECKED)
    chosen = set(map(trials.choices.index, leaves(rule)))
    return failing(trials, rule) | (chosen & trials.banned)


def failing(trials: Trials, rule: Rule) -> set[int]:
    """Those that were dropped at a size which the rule gives them."""
    return {
        who
        for who, point in trials.dropped
        if who and (at := trials.features(point)) and rule.choice(*at) == trials.choices[who]
    }


_Branch = tuple[tuple[int, ...], int]  # the way to it, and its candidate


def _visit(
    search: Search,
    trials: Trials,
    branches: dict[_Branch, list[Point]],
    seconds: float,
    most_seconds: float,
) -> set[_Branch]:
    """Returns the branches for which there was time."""
    start, tried, slowest = trials.now(), set[_Branch](), (0.0, 1.0)
    queue = [
        (place >= _FIRST, math.prod(point), point, branch)
        for branch, points in branches.items()
        for place, point in enumerate(points)
    ]
    for is_later, size, point, branch in sorted(queue):
        began, candidate = trials.now(), branch[1]
        left = start + (seconds if is_later else most_seconds) - began
        witnesses = [k for k in search.references(point, left / 4) if k != candidate][:1]
        cost = sum(search.expected_seconds(k, point) for k in (candidate, *witnesses))
        if candidate in trials.compared[point]:
            tried.update([branch] * (not is_later))
        elif max(cost, is_later * slowest[0] * size / slowest[1]) < left:
            trials.try_out(point, candidate, witnesses)
            tried.add(branch)
            slowest = trials.now() - began, size or 1  # which includes setup
    return tried


def _awkward_points(search: Search, rule: Rule) -> dict[_Branch, list[Point]]:
    """For each branch but those of the defaults, the smallest first."""
    trials, grids = search.trials, search.trials.problem.grids
    seen = [point for point in search.points if point in trials.setup_s]
    known = np.array([trials.features(point) for point in seen]).T
    is_direct = np.array_equal(known, np.array(seen).T)

    def way_at(point: Point) -> _Branch:
        """It runs no setup, so it may be a little off."""
        axes = zip(point, np.array(seen).T, known, strict=True)
        at = point if is_direct else [converted([n], old, new)[0] for n, old, new in axes]
        return way(rule, *at), trials.choices.index(rule.choice(*at))

    blocks = {v for choice in leaves(rule) for v in _flat(choice.params.values()) if v > 1}
    points = set(search.given)
    for axis, grid in enumerate(grids):
        ends = [grid.given[0], grid.given[-1]]
        if is_direct and not grids[1:]:
            ends += [t + side for t, _ in rule[1:] for side in (-1, 1) if t > 1]
        low, high = min(ends), min(max(ends), _FURTHEST * grid.given[-1])
        for others in {point[:axis] + point[axis + 1 :] for point in search.given}:

            def at(n: float, axis: int = axis, others: Point = others) -> Point:
                return (*others[:axis], n, *others[axis:])

            sizes = _awkward_sizes(grid, low, high, blocks, lambda n: way_at(at(n)))
            points.update(map(at, sizes))
    branches: dict[_Branch, list[Point]] = defaultdict(list)
    # The given sizes come last, since the search has been there.
    for point in sorted(points, key=lambda p: (p in search.given, math.prod(p), p)):
        branches[way_at(point)].append(point)
    return {branch: own for branch, own in branches.items() if branch[1]}


def _flat(values: Iterable[Any]) -> list[int]:
    nested = (_flat(v) if type(v) is tuple else [v] * (type(v) is int) for v in values)
    return [each for inner in nested for each in inner]


def _awkward_sizes(
    grid: Grid, low: float, high: float, blocks: set[int], way_at: Callable[[float], _Branch]
) -> set[float]:
    """Primes, and the sizes around each threshold, power of two and multiple of a block."""
    if not grid.refine:
        return set()
    step = grid.multiple_of or (1 if grid.whole else float(f"{(low or high) / 100:.1g}"))
    first, last = math.ceil(low / step), math.floor(high / step)

    def size(count: int) -> float:
        return count * step if grid.whole else round(float(count * step), 12)

    powers = [1 << k for k in range(max(last, 0).bit_length()) if 1 << k > first]
    ladder = sorted({first, *powers, *(round(n / step) for n in grid.given), last})
    starts = [first, *_changes(ladder, lambda count: way_at(size(count)))]
    middles = [*starts, *powers]
    for block in (max(round(each / step), 1) for each in blocks):
        middles += [(start // block + k) * block for start in starts for k in (1, 2)]
    counts = {n + side for n in middles for side in (-1, 0, 1)}
    counts.update(_prime_from(n) for n in [*starts, *(3 * power // 2 for power in powers)])
    return {size(count) for count in counts if first <= count <= last}


def _changes(ladder: Sequence[int], way_at: Callable[[int], _Branch]) -> Iterator[int]:
    """The first count of each branch."""
    for low, end in itertools.pairwise(ladder):
        while (before := way_at(low)) != way_at(high := end):
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if way_at(middle) == before else (low, middle)
            yield (low := high)


def _prime_from(n: int) -> int:
    """By Fermat's test, which is quick at any size and seldom wrong."""
    return next(k for k in itertools.count(max(n, 5) | 1, 2) if pow(2, k - 1, k) == 1)
