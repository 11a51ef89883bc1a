"""A map's answer in words."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfkit._results.result import Result
from perfkit._results.stats.interval import equal_limit
from perfkit._results.stats.map_winners import BoundaryPoint, MapWinners
from perfkit._results.wording.units import format_limits, format_percent, format_size, join_words
from perfkit._results.wording.verdict import NO_SPREAD, disagreements

_SAME_BORDER_STEPS = 1.5  # of the grid


def verdict(
    map_winners: MapWinners,
    boundary: Sequence[BoundaryPoint],
    x_range: NDArray[Any],
    xlabel: str,
    ylabel: str,
) -> str:
    rows = [row for row in map_winners.slices if row._ranking.by_size]
    if not rows:
        return "Nothing was timed."
    points = _without_repeats(boundary, x_range, map_winners.y_range)
    sentences = _borders(points, xlabel, ylabel) or [_no_border(rows)]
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


def _without_repeats(
    boundary: Sequence[BoundaryPoint], x_range: NDArray[Any], y_range: NDArray[Any]
) -> list[BoundaryPoint]:
    """A slanted border is crossed along both axes. The one that crosses it most tells of it."""
    places = np.column_stack(
        [
            np.interp([getattr(point, axis) for point in boundary], grid, np.arange(len(grid)))
            for axis, grid in (("x", x_range), ("y", y_range))
        ]
    )
    axes, kept = np.array([point.along for point in boundary]), []
    for point, place in zip(boundary, places, strict=True):
        pair = np.array([{p.below, p.above} == {point.below, point.above} for p in boundary])
        main = max("xy", key=axes[pair].tolist().count)
        steps = np.abs(places[pair & (axes == main)] - place).max(axis=1).min()
        if point.along == main or steps > _SAME_BORDER_STEPS:
            kept.append(point)
    return kept


def _borders(boundary: Sequence[BoundaryPoint], xlabel: str, ylabel: str) -> list[str]:
    groups: dict[tuple[str, str, str], list[BoundaryPoint]] = defaultdict(list)
    for point in boundary:
        groups[point.along, point.below, point.above].append(point)
    sentences = []
    for (along, below, above), points in groups.items():
        moving, fixed = (xlabel, ylabel) if along == "x" else (ylabel, xlabel)
        ends = [points[0], points[-1]][: len(points)]
        places = join_words([_place(point, fixed) for point in ends])
        sentences.append(
            f"'{below}' is faster at smaller {moving} and '{above}' at larger: "
            f"they cross at {moving} = {places}."
        )
    return sentences


def _place(point: BoundaryPoint, fixed: str) -> str:
    size, where = (point.x, point.y) if point.along == "x" else (point.y, point.x)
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
