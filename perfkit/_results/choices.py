"""From measurements to a decision: which kernel gets which work."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from perfkit._results.crossovers import locate
from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._results.territory import Territory

# A map's axes are cut into this many cells, besides the cuts at measured points.
_X_CELLS = 384
_Y_CELLS = 96


class Step(NamedTuple):
    """`label` runs from `start` on. The first step starts at minus infinity."""

    start: float
    label: str
    interval: tuple[float, float] | None = None  # in work, where `start` is a measured crossover
    has_spread: bool = True


class Band(NamedTuple):
    """The steps along x that hold from this y on."""

    start: float
    steps: list[Step]


def as_result(data: Any) -> Result:
    if isinstance(data, Result):
        return data
    if isinstance(data, Map):
        raise TypeError("a map has no single threshold: pass map.slice(y=...) or map.slices")
    if not hasattr(data, "timings_s"):
        raise TypeError(
            f"expected one result of sweep(), load() or perfplot.bench(), got {type(data).__name__}"
        )
    from perfkit._formats.perfplot_bridge import from_perfplot

    return from_perfplot(data)


def has_own_work(result: Result) -> bool:
    return not np.array_equal(result.work, result.n_range)


def just_above(value: float) -> float:
    return value + 1 if isinstance(value, int) else math.nextafter(value, math.inf)


def by_work(result: Result, labels: Sequence[str]) -> Result:
    """These kernels, by strictly rising work, at the sizes where any of them was timed."""
    rows = [result.samples[result._index(label)] for label in labels]
    groups: dict[float, list[int]] = {}
    for index, work in enumerate(result.work.tolist()):
        if any(row[index] for row in rows):
            groups.setdefault(work, []).append(index)
    if not groups:
        raise ValueError(f"the result has no timings of {list(labels)}")
    amounts = sorted(groups)
    if len(amounts) == 1 and len(groups[amounts[0]]) > 1:
        raise ValueError(f"the work is {amounts[0]} at every size, so no threshold can part them")
    sizes = result.n_range[[groups[work][-1] for work in amounts]]
    cells = []
    for members in map(groups.__getitem__, amounts):
        # Of sizes with equal work, the one that the fewest kernels got through speaks for all.
        index = min(reversed(members), key=lambda i: sum(bool(row[i]) for row in rows))
        cells.append([row[index] for row in rows])
    return Result(
        labels,
        sizes if (np.diff(sizes) > 0).all() else amounts,
        zip(*cells, strict=True),
        work=amounts,
        noise_band=result.noise_band,
    )


def steps(result: Result, labels: Sequence[str]) -> list[Step]:
    """The leaders between the crossovers, except where a leader is not known to run."""
    result = by_work(result, labels)
    work, times = result.work.tolist(), result.timings_s
    leaders = _leaders(result)
    starts = [step.start for step in leaders]
    found: list[Step] = []
    for cut in sorted({*starts, *work, *map(just_above, work)}):
        lower = max(bisect_right(work, cut) - 1, 0)
        upper = min(bisect_left(work, cut), len(work) - 1)
        cost = times[:, lower] * times[:, upper]
        if np.isnan(cost).all():
            cost = times[:, upper]
        leader = leaders[bisect_right(starts, cut) - 1]
        label = leader.label
        if np.isnan(cost[result.labels.index(label)]):
            label = result.labels[np.nanargmin(cost)]
        if not found or found[-1].label != label:
            found.append(leader if (cut, label) == leader[:2] else Step(cut, label))
    return found


def _leaders(result: Result) -> list[Step]:
    contest, labels = result._contest, result.labels
    sizes, work = result.n_range.tolist(), result.work.tolist()
    found = [Step(-math.inf, labels[contest.reigns[0].leader])]
    for before, after in pairwise(contest.reigns):
        if bracket := contest._bracket(before, after):
            crossover = locate(contest, bracket, labels, sizes, work)
            start = max(crossover.work, just_above(work[bracket.low]))
            interval = work[bracket.low], work[bracket.high]
            step = Step(start, crossover.above, interval, crossover.has_spread)
        else:
            step = Step(work[after.indices[0]], labels[after.leader])
        while found[-1].start >= step.start:  # estimates with wide intervals can pass each other
            found.pop()
        found.append(step)
    return found


def bands(map_: Map, labels: Sequence[str]) -> list[Band]:
    """The winner in each cell of a fine grid, with equal neighbours joined."""
    ys, rows = [], []
    for y, row in zip(map_.y_range.tolist(), map_.slices, strict=True):
        if any(any(row.samples[row._index(label)]) for label in labels):
            ys.append(y)
            rows.append(by_work(replace(row, work=row.n_range), labels))
    if not rows:
        raise ValueError(f"the map has no timings of {list(labels)}")
    xs = np.unique(np.concatenate([row.n_range for row in rows])).tolist()
    (x_cuts, at_x), (y_cuts, at_y) = _cells(xs, _X_CELLS), _cells(ys, _Y_CELLS)
    standing, _, lag, _ = Territory(np.array(ys), rows).judge(at_x, at_y)
    # How far each kernel is from having run at all the measured points around a cell.
    missing = np.empty(lag.shape)
    for k in range(len(labels)):
        along_x = [np.interp(at_x, row.n_range, np.isnan(row.timings_s[k]) * 1.0) for row in rows]
        missing[k] = np.transpose([np.interp(at_y, ys, column) for column in np.transpose(along_x)])
    safe = missing == missing.min(axis=0)
    unbeaten = (standing & safe).all(axis=(1, 2))
    if unbeaten.any():  # ties must not draw borders out of noise
        only = np.argmin(np.where(unbeaten, lag.sum(axis=(1, 2)), np.inf))
        return [Band(-math.inf, [Step(-math.inf, labels[int(only)])])]
    found: list[Band] = []
    for y, winners in zip(y_cuts, np.where(safe, lag, np.inf).argmin(axis=0), strict=True):
        changes = np.flatnonzero(np.diff(winners, prepend=-1))
        line = [Step(x_cuts[i], labels[winners[i]]) for i in changes]
        if not found or found[-1].steps != line:
            found.append(Band(y, line))
    return found


def _cells(measured: list[float], count: int) -> tuple[list[float], list[float]]:
    """Where each cell starts, and a point inside it. A measured value is a cell of its own."""
    low, high = measured[0], measured[-1]
    grid = (np.geomspace if low > 0 else np.linspace)(low, high, count).tolist()
    tidy = [round(x) if isinstance(low, int) else float(f"{x:.4g}") for x in grid]
    cuts = sorted(x for x in {*measured, *map(just_above, measured), *tidy} if low <= x <= high)
    inside = [a if b == just_above(a) else (a + b) / 2 for a, b in pairwise(cuts)]
    return [-math.inf, *cuts[1:]], [*inside, high]
