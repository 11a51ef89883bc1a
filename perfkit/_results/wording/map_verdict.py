"""A map's answer in words."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfkit._results.result import Result
from perfkit._results.stats.interval import equal_limit
from perfkit._results.stats.map_winners import BoundaryPoint, MapWinners, scaled
from perfkit._results.wording.units import format_limits, format_percent, format_size, join_words
from perfkit._results.wording.verdict import NO_SPREAD, disagreements

_SAME_BORDER_STEPS = 1.5  # of the grid


Borders = list[list[BoundaryPoint]]  # each is the points between two kernels, along one axis


def lead(map_winners: MapWinners, borders: Borders, xlabel: str, ylabel: str) -> str:
    """What to do, by the longest border."""
    if not (rows := [row for row in map_winners.slices if row._ranking.by_size]):
        return "Nothing was timed."
    if not borders:
        return _no_border(rows)

    def length(points: Sequence[BoundaryPoint]) -> float:
        """The share of the other axis that it runs along."""
        ends = map_winners.y_ends if points[0].along == "x" else map_winners.x_ends
        return float(
            np.ptp(scaled([_along(p)[1] for p in points], ends)) / (np.ptp(scaled(ends, ends)) or 1)
        )

    first = (points := max(borders, key=length))[0]
    moving, fixed = (xlabel, ylabel) if first.along == "x" else (ylabel, xlabel)
    ends = (map(format_size, _along(point)) for point in [first, points[-1]][: len(points)])
    places = join_words([f"{size} for {fixed} = {where}" for size, where in ends])
    more = ", and the map shows where else the winner changes" if borders[1:] else ""
    return (
        f"Use '{first.below}' where {moving} is small and '{first.above}' where it is large: "
        f"they cross at {places}{more}."
    )


def verdict(map_winners: MapWinners, borders: Borders, xlabel: str, ylabel: str) -> str:
    rows = [row for row in map_winners.slices if row._ranking.by_size]
    if not rows:
        return "Nothing was timed."
    sentences = [_border(points, xlabel, ylabel) for points in borders] or [_no_border(rows)]
    if split := [
        format_size(y)
        for y, row in zip(map_winners.y_range.tolist(), map_winners.slices, strict=True)
        if disagreements(row._ranking, row.labels, row.n_range.tolist())
    ]:
        sentences.append(
            f"The processes fall into groups that disagree at {ylabel} = {join_words(split)}."
        )
    if len(rows) < len(map_winners.slices) or not all(map(_is_complete, rows)):
        sentences.append("Not every kernel was timed at every point.")
    if not all(row._ranking.has_spread for row in rows):
        sentences.append(NO_SPREAD)
    return " ".join(sentences)


def borders_of(
    boundary: Sequence[BoundaryPoint], x_range: NDArray[Any], y_range: NDArray[Any]
) -> Borders:
    """A slanted border is crossed along both axes. The one that crosses it most tells of it."""
    places = np.column_stack(
        [
            np.interp([getattr(point, axis) for point in boundary], grid, np.arange(len(grid)))
            for axis, grid in (("x", x_range), ("y", y_range))
        ]
    )
    axes = np.array([point.along for point in boundary])
    groups: dict[tuple[str, str, str], list[BoundaryPoint]] = defaultdict(list)
    for point, place in zip(boundary, places, strict=True):
        pair = np.array([{p.below, p.above} == {point.below, point.above} for p in boundary])
        main = max("xy", key=axes[pair].tolist().count)
        steps = np.abs(places[pair & (axes == main)] - place).max(axis=1).min()
        if point.along == main or steps > _SAME_BORDER_STEPS:
            groups[point.along, point.below, point.above].append(point)
    return list(groups.values())


def _border(points: Sequence[BoundaryPoint], xlabel: str, ylabel: str) -> str:
    first = points[0]
    moving, fixed = (xlabel, ylabel) if first.along == "x" else (ylabel, xlabel)
    places = join_words([_place(point, fixed) for point in [first, points[-1]][: len(points)]])
    return (
        f"'{first.below}' is faster at smaller {moving} and '{first.above}' at larger: "
        f"they cross at {moving} = {places}."
    )


def _along(point: BoundaryPoint) -> tuple[float, float]:
    """Its place on the axis along which it was found, and then on the other."""
    return (point.x, point.y) if point.along == "x" else (point.y, point.x)


def _place(point: BoundaryPoint, fixed: str) -> str:
    size, where = _along(point)
    limits = format_limits(point.low, point.high, point.has_spread)
    return f"{format_size(size)} ({limits}) for {fixed} = {format_size(where)}"


def _no_border(rows: Sequence[Result]) -> str:
    labels = rows[0].labels
    cells = [
        (row._ranking, index, ranked)
        for row in rows
        for index, ranked in row._ranking.by_size.items()
        if len(ranked) > 1 and index not in row._ranking.spikes
    ]
    if not cells:
        return "No two kernels were timed at the same point."
    standing = [set(ranked) - ranking.beaten[index] for ranking, index, ranked in cells]
    compared = {kernel for _, _, ranked in cells for kernel in ranked}
    level = compared.difference(*(ranking.beaten[index] for ranking, index, _ in cells))
    names = join_words([f"'{labels[k]}'" for k in sorted(level or set().union(*standing))])
    if not level:
        return f"No boundary could be placed, though each of {names} leads somewhere."
    if len(level) == 1:
        if all(each == level for each in standing):
            return f"No boundary on this map: {names} is fastest at every point."
        return f"No boundary on this map: {names} is never clearly beaten, and each other one is."
    kernels = sorted(level)
    if not any(len(level.intersection(ranked)) > 1 for _, _, ranked in cells):
        return f"No boundary on this map: {names} were never timed at the same point."
    if unclear := sum(not ranking.tie(kernels, [index]) for ranking, index, _ in cells):
        return (
            f"Too noisy to say: it is unclear whether {names} differ at {unclear} of "
            f"{len(cells)} points. Measure for longer, or on a quieter machine."
        )
    limit = format_percent(equal_limit(rows[0]._ranking.band))
    return f"A tie: {names} differ by less than {limit} at every point."


def _is_complete(row: Result) -> bool:
    return all(cell for cells in row.samples for cell in cells)
