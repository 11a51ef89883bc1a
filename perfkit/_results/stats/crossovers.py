"""Where inside its bracket a change of leader lies."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from perfkit._results.stats.ranking import Bracket, Ranking
from perfkit._results.wording.units import format_limits, format_size

Point = tuple[float, float, float]  # size or its log, log ratio, weight


@dataclass(frozen=True)
class Crossover:
    """A measured change of winner.

    Attributes:
        size: Where the ratio of the two times passes 1. With whole sizes, the first at which
            `above` is the faster.
        low, high: A 95% interval for that point. Both are sizes that were measured.
        below, above: The labels of the faster kernel at smaller and at larger sizes.
        work: The work at `size`: the threshold for code that tests `work >= threshold`.
        has_spread: False for timings without a known error, such as perfplot's. `low` and `high`
            then only bracket the change, and noise may have caused it.
    """

    size: float
    low: float
    high: float
    below: str
    above: str
    work: float
    has_spread: bool = field(default=True, repr=False)

    def __str__(self) -> str:
        size, interval = format_size(self.size), format_limits(self.low, self.high, self.has_spread)
        work = f", work {format_size(self.work)}" if self.work != self.size else ""
        return (
            f"'{self.below}' is faster below {size} and '{self.above}' from there on "
            f"({interval}{work})"
        )


def locate(
    ranking: Ranking,
    bracket: Bracket,
    labels: Sequence[str],
    sizes: Sequence[float],
    work: Sequence[float],
) -> Crossover:
    low, high = sizes[bracket.low], sizes[bracket.high]
    size = min(max(_crossing(ranking, bracket, sizes), low), high)
    if isinstance(low, int):
        size = max(math.ceil(round(size, 6)), low + 1)
    below, above = labels[bracket.below], labels[bracket.above]
    ends = (ranking.estimates.ratio(bracket.below, bracket.above, i) for i in bracket[2:])
    has_spread = all(ratio.has_spread for ratio in ends if ratio)
    return Crossover(size, low, high, below, above, _work_at(size, sizes, work), has_spread)


def _crossing(ranking: Ranking, bracket: Bracket, sizes: Sequence[float]) -> float:
    """The zero of a rising fit to the log ratios in the bracket."""
    below, above, low, high = bracket
    logarithmic = sizes[low] > 0
    points: list[Point] = []
    for index in range(low, high + 1):
        ratio = ranking.estimates.ratio(below, above, index, of_all=True)
        if ratio and index not in ranking.spikes:
            x = math.log(sizes[index]) if logarithmic else sizes[index]
            # The floor keeps a size that happens to look exact from taking all the weight.
            points.append((x, ratio.value, 1 / ((ratio.error + ratio.slack) ** 2 + 0.002**2)))
    if len(points) < 2:
        return (sizes[low] + sizes[high]) / 2
    if high == low + 1 and (size := _crossing_of_lines(ranking, bracket, sizes)) is not None:
        return size
    zero = (points[0][0] + points[-1][0]) / 2
    for (x0, y0, _), (x1, y1, _) in pairwise(_straight_fit(points) or _rising_fit(points)):
        if y0 < 0 <= y1:
            zero = x0 - y0 * (x1 - x0) / (y1 - y0)
    return math.exp(zero) if logarithmic else zero


def _straight_fit(points: list[Point]) -> list[Point]:
    """The ends of the weighted least-squares line, if it fits and crosses zero; else nothing."""
    total = sum(weight for _, _, weight in points)
    mean_x = sum(weight * x for x, _, weight in points) / total
    mean_y = sum(weight * y for _, y, weight in points) / total
    covariance = sum(weight * (x - mean_x) * y for x, y, weight in points)
    slope = covariance / sum(weight * (x - mean_x) ** 2 for x, _, weight in points)
    line = [(x, mean_y + slope * (x - mean_x), weight) for x, _, weight in points]
    misfit = sum(weight * (y - on[1]) ** 2 for (_, y, weight), on in zip(points, line, strict=True))
    fits = misfit < 2 * (len(points) - 2) and line[0][1] < 0 < line[-1][1]
    return [line[0], line[-1]] if fits else []


def _rising_fit(points: list[Point]) -> list[Point]:
    """Centred isotonic regression: pool neighbours that fall."""
    blocks: list[Point] = []
    for x, y, weight in points:
        while blocks and blocks[-1][1] >= y:
            x0, y0, weight0 = blocks.pop()
            share = weight0 / (weight0 + weight)
            x, y, weight = x + share * (x0 - x), y + share * (y0 - y), weight0 + weight
        blocks.append((x, y, weight))
    return blocks


def _crossing_of_lines(ranking: Ranking, bracket: Bracket, sizes: Sequence[float]) -> float | None:
    """Where straight lines in size cross, if they predict the next sizes better than powers do.

    On a coarse grid the choice matters: a fixed cost plus a cost per element is no power law.
    """
    below, above, low, high = bracket
    near = range(max(low - 1, 0), min(high + 2, len(sizes)))
    rows = [{i: ranking.estimates.seconds(k, i) for i in near} for k in (below, above)]
    x0, x1 = sizes[low], sizes[high]
    line_error = power_error = 0.0
    for index in (low - 1, high + 1):
        if 0 <= index < len(sizes) and min(x0, sizes[index]) > 0:
            for row in (row for row in rows if not math.isnan(row[index])):
                ends = (x0, row[low]), (x1, row[high])
                line_error += abs(_on_line(sizes[index], *ends) / row[index] - 1)
                power_error += abs(_on_power_law(sizes[index], *ends) / row[index] - 1)
    gap0, gap1 = (rows[0][index] - rows[1][index] for index in (low, high))
    if line_error < power_error and gap0 < 0 < gap1:
        return _on_line(0.0, (gap0, x0), (gap1, x1))
    return None


def _work_at(size: float, sizes: Sequence[float], work: Sequence[float]) -> float:
    index = bisect_left(sizes, size)
    if sizes[index] == size:
        return work[index]
    ends = (sizes[index - 1], work[index - 1]), (sizes[index], work[index])
    if all(x == y for x, y in ends):
        return size
    value = (_on_power_law if min(*ends[0], *ends[1]) > 0 else _on_line)(size, *ends)
    return round(value) if isinstance(work[index], int) else value


def _on_line(x: float, start: tuple[float, float], end: tuple[float, float]) -> float:
    return start[1] + (end[1] - start[1]) * (x - start[0]) / (end[0] - start[0])


def _on_power_law(x: float, start: tuple[float, float], end: tuple[float, float]) -> float:
    power = math.log(end[1] / start[1]) / math.log(end[0] / start[0])
    return start[1] * math.exp(min(power * math.log(x / start[0]), 100.0))
