"""What the pairs of processes show, however often one looks. docs/diff.md gives the model."""

import math
from collections.abc import Sequence
from statistics import fmean, median

from perfkit._results.comparison_changes import Change
from perfkit._results.estimates import MISS, trimmed, winsorised_variance
from perfkit._results.outcome import outcome
from perfkit._results.student import MOST_DEGREES, t_quantile

# The numbers of pairs at which a row may be settled. These looks share half of the chance to miss,
# and the last look, wherever the budget puts it, has the other half.
LOOKS = (3, 6, 10, 16, 24, 36, 54)
FEWEST_PAIRS, MOST_PAIRS = LOOKS[0], 80
# A few pairs may agree by chance, and two copies of one program differ by their place on disk.
_LEAST_SPREAD, _UNSEEN = 0.005, 0.005

Times = tuple[Sequence[float], Sequence[float]]  # of one pair's rounds, before and after


class Judge:
    """`band` and `limit` are fractions. The intervals of all rows hold together."""

    def __init__(self, band: float, limit: float, rows: int, kernels: int) -> None:
        self._band, self._limit = math.log1p(band), math.log1p(limit)
        self._rows, self._kernels = rows, kernels

    def change(
        self, label: str, size: float | None, rows: Sequence[Sequence[Times]], is_last: bool
    ) -> Change:
        """Of one size, or of all of a kernel's over the pairs that timed them all."""
        pairs = list(zip(*rows, strict=False))
        logs = [fmean(map(_log_ratio, pair)) for pair in pairs]
        miss = MISS / 2 / (1 if is_last else len(LOOKS))
        miss /= self._kernels if size is None else self._rows
        kept = trimmed(logs)
        error = math.sqrt(max(winsorised_variance(logs), _LEAST_SPREAD**2) / len(logs))
        reach = t_quantile(miss, min(len(kept) - 1, MOST_DEGREES)) * error
        value, margin = fmean(kept), min(math.hypot(reach, _UNSEEN), 100.0)
        word = outcome(value, margin, self._band)
        if word == "tie":
            word = "same" if value + margin <= self._limit else "unclear"
        old = median(fmean(math.log(median(before)) for before, _ in pair) for pair in pairs)
        numbers = (old, old + value, value, value - margin, value + margin)
        before_s, after_s, ratio, low, high = map(math.exp, numbers)
        return Change(label, size, before_s, after_s, ratio, low, high, word)

    def is_settled(self, change: Change) -> bool:
        """The interval is narrow enough to quote, and on one side of every line that matters."""
        low, value, high = map(math.log, (change.low, change.ratio, change.high))
        straddles = any(low < line < high for line in (-self._band, self._band, self._limit))
        return not straddles and high - value <= max(self._band, abs(value) / 4)


def _log_ratio(times: Times) -> float:
    return median(math.log(after / before) for before, after in zip(*times, strict=True))
