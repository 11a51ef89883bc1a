"""A map's answer in words."""

from collections import defaultdict
from collections.abc import Sequence

from perfkit._results.result import Result
from perfkit._results.territory import BoundaryPoint, Territory
from perfkit._results.units import format_limits, format_size, join_words
from perfkit._results.verdict import NO_SPREAD


def verdict(
    territory: Territory, boundary: Sequence[BoundaryPoint], xlabel: str, ylabel: str
) -> str:
    rows = [row for row in territory.slices if row._contest.ranking]
    if not rows:
        return "Nothing was timed."
    sentences = _borders(boundary, xlabel, ylabel) or [_no_border(rows)]
    if len(rows) < len(territory.slices) or not all(map(_is_complete, rows)):
        sentences.append("Not every kernel was timed at every point.")
    if not all(row._contest.has_spread for row in rows):
        sentences.append(NO_SPREAD)
    return " ".join(sentences)


def _borders(boundary: Sequence[BoundaryPoint], xlabel: str, ylabel: str) -> list[str]:
    """For each pair of kernels, the border as seen along the axis that shows it the most."""
    groups: dict[tuple[str, str, str], list[BoundaryPoint]] = defaultdict(list)
    for point in boundary:
        groups[point.along, point.below, point.above].append(point)
    sentences = []
    for (along, below, above), points in groups.items():
        pair = [p.along for p in boundary if {p.below, p.above} == {below, above}]
        if along != max("xy", key=pair.count):
            continue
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
        (row._contest, index, ranked)
        for row in rows
        for index, ranked in row._contest.ranking.items()
        if len(ranked) > 1 and index not in row._contest.spikes
    ]
    if not cells:
        return "No two kernels were timed at the same point."
    standing = [set(ranked) - contest.beaten[index] for contest, index, ranked in cells]
    compared = {kernel for _, _, ranked in cells for kernel in ranked}
    level = compared.difference(*(contest.beaten[index] for contest, index, _ in cells))
    names = join_words([f"'{labels[k]}'" for k in sorted(level or set().union(*standing))])
    if not level:
        return f"No boundary could be placed, though each of {names} leads somewhere."
    if len(level) == 1:
        if all(each == level for each in standing):
            return f"No boundary on this map: {names} is fastest at every point."
        return f"No boundary on this map: {names} is never clearly beaten, and each other one is."
    a, b = sorted(level)[:2]
    ratios = (contest.estimates.ratio(a, b, index) for contest, index, _ in cells)
    unseen = sorted(ratio.reach() for ratio in ratios if ratio)
    if not unseen:
        return f"No boundary on this map: {names} were never timed at the same point."
    if unseen[len(unseen) // 2] > rows[0]._contest.large:
        return (
            f"Too noisy to say: {names} tie, but a large difference could have gone unseen. "
            "Measure for longer, or on a quieter machine."
        )
    band = f"{100 * rows[0].noise_band:.3g}%"
    return f"A tie: {names} do not clearly differ by more than {band} at any point."


def _is_complete(row: Result) -> bool:
    return all(cell for cells in row.samples for cell in cells)
