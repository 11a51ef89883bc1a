"""Times, ratios and added times with their intervals, as text and as HTML."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from perfkit._results.stats.ranking import Ranking
from perfkit._results.wording.sheet import Sheet
from perfkit._results.wording.units import MISSING, format_ratio, format_size, format_time

_UNKNOWN = (math.nan, math.nan, math.nan)
_ROUNDING = 0.02  # what three printed numbers can differ by


@dataclass(frozen=True)
class Row:
    """One kernel's `time_s` at one size. Each `low` and `high` is a 95% limit; NaN is unknown.

    `ratio` is this kernel's time over that of the kernel `relative_to`, and `added_s` is their
    difference. The ratio's limits decide `outcome`: "faster", "slower", "tie" (shown to be equal)
    or "unclear". It is also "baseline" or "skipped", and empty where the baseline was skipped.
    """

    size: float
    label: str
    relative_to: str
    time_s: float
    time_low_s: float
    time_high_s: float
    ratio: float
    ratio_low: float
    ratio_high: float
    added_s: float
    added_low_s: float
    added_high_s: float
    outcome: str


@dataclass(frozen=True, repr=False)
class Table:
    """The kernels at each size, fastest first, in `rows`. Prints as text, or as HTML."""

    rows: tuple[Row, ...]
    _xlabel: str = ""

    def __repr__(self) -> str:
        return repr(self._sheet())

    def _repr_html_(self) -> str:
        return self._sheet()._repr_html_()

    def _sheet(self) -> Sheet:
        lines = [[self._xlabel or "size", "kernel", "time (95%)", "ratio", "added time", ""]]
        for row in self.rows:
            time = with_interval(format_time, row.time_s, row.time_low_s, row.time_high_s)
            ratio = with_interval(format_ratio, row.ratio, row.ratio_low, row.ratio_high)
            added = with_interval(_signed_time, row.added_s, row.added_low_s, row.added_high_s)
            if row.outcome == "baseline":
                ratio, added = format_ratio(1), ""
            lines.append([format_size(row.size), row.label, time, ratio, added, row.outcome])
        one_size = len({row.size for row in self.rows}) == 1
        return Sheet([line[one_size:] for line in lines], why_ratios_differ(self.rows))


def why_ratios_differ(rows: Sequence[Row]) -> list[str]:
    """A sentence, if a ratio is visibly not the quotient of its two times."""
    bases = {row.size: row.time_s for row in rows if row.label == row.relative_to}
    gaps = (row.ratio * bases.get(row.size, math.nan) / row.time_s - 1 for row in rows)
    text = "A ratio compares calls that took turns, so it can differ from that of the two times."
    return [text] * any(abs(gap) > _ROUNDING for gap in gaps)


def tabulate(
    ranking: Ranking, labels: Sequence[str], sizes: Sequence[float], baseline: int | None
) -> tuple[Row, ...]:
    rows = []
    for index, size in enumerate(sizes):
        ranked = ranking.by_size.get(index, [])
        base = next(iter(ranked), 0) if baseline is None else baseline
        base_time = ranking.estimates.time(base, index)
        for kernel in [*ranked, *(k for k in ranking.kernels if k not in ranked)]:
            time = ranking.estimates.time(kernel, index)
            ratio = ranking.estimates.ratio(kernel, base, index)
            seconds = ranking.estimates.seconds(kernel, index)
            times = (seconds, *time.band()[1:]) if time else _UNKNOWN
            ratios = ratio.band(ranking.miss_for(ratio)) if ratio else _UNKNOWN
            added = _added(ratios, base_time.band()) if base_time else _UNKNOWN
            outcome = _outcome(ranking, kernel, base, index)
            rows.append(Row(size, labels[kernel], labels[base], *times, *ratios, *added, outcome))
    return tuple(rows)


def _added(
    ratio: tuple[float, float, float], base: tuple[float, float, float]
) -> tuple[float, float, float]:
    """From the paired ratio, since a drift that both kernels share cancels there."""
    corners = [(r - 1) * time for r in ratio[1:] for time in base[1:]]
    return (ratio[0] - 1) * base[0], min(corners), max(corners)


def _outcome(ranking: Ranking, kernel: int, base: int, index: int) -> str:
    if not ranking.samples[kernel][index]:
        return "skipped"
    if kernel == base:
        return "baseline"
    return ranking.outcome(kernel, base, index) or ""


def with_interval(show: Callable[[float], str], value: float, low: float, high: float) -> str:
    if math.isnan(value):
        return MISSING
    return show(value) if math.isnan(low) else f"{show(value)} ({show(low)} to {show(high)})"


def _signed_time(seconds: float) -> str:
    return ("+" if seconds > 0 else "") + format_time(seconds)
