"""What a new rule gains over the one in use, and whether that is shown. See docs/method.md."""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from perfkit._results.calls import Calls, saving, timed_part
from perfkit._results.samples import Samples
from perfkit._results.stats.estimates import Estimates
from perfkit._results.stats.interval import MISS, Estimate, weighted
from perfkit._results.wording.units import format_share, format_speed, format_speed_limits

NO_CORES = "Other programs were using the cores, so measure again when they are free."


@dataclass(frozen=True)
class Gain:
    """The mean regret that a new threshold saves: a `value` of 0.05 is five percentage points.

    Attributes:
        low, high: 95% limits that allow for having picked the best of many thresholds. They are
            NaN for timings with no spread.
    """

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def _in_words(self, other: str, is_for_calls: object = False) -> str:
        """What the new choice does, as in "is 4.2 times as fast as" the `other`."""
        speed = format_speed(self._factors()[0], other)
        limits = f" (95% interval {format_speed_limits(*self._factors())})"
        scope = " on the recorded calls" if is_for_calls else ", averaged over sizes"
        return speed + scope + limits * math.isfinite(self.low + self.high)

    def _in_brief(self) -> str:
        """For a table: "4.2 times as fast (3.8 to 4.9)"."""
        speed = format_speed(self._factors()[0], "").split()[1:-1]
        return f"{' '.join(speed)} ({format_speed_limits(*self._factors())})"

    def _share(self) -> float:
        """Of the old choice's time."""
        return 1 - 1 / self._factors()[0]

    def _for_calls(self, calls: Calls, expected: float, outside: float) -> str:
        """As `saving`, and then "(15%, with a 95% interval of 12% to 18%)"."""
        part = timed_part(calls, expected, outside)
        share, low, high = (format_share(part * (1 - 1 / factor)) for factor in self._factors())
        limits = f", with a 95% interval of {low} to {high}" * math.isfinite(self.low + self.high)
        return f"{saving(calls, part * self._share())} ({share}{limits})"

    def _factors(self) -> list[float]:
        return [1 + each if each >= 0 else 1 / (1 - max(each, -1e99)) for each in astuple(self)]


class Decision(NamedTuple):
    word: str  # "change", "keep" or "undecided"
    gain: Gain
    reason: str = ""


BEST_FIT = Decision("keep", Gain(0.0, 0.0, 0.0), "At the sizes that were timed, none fits better.")


def undecided(reason: str, gain: Gain | None = None) -> Decision:
    return Decision("undecided", gain or Gain(), reason)


class Decided:
    """A report that rests on a `Decision`."""

    _decision: Decision

    @property
    def decision(self) -> str:
        """Whether to replace what is in use: "change", "keep" or "undecided"."""
        return self._decision and self._decision.word

    @property
    def gain(self) -> Gain:
        """The mean regret that replacing it saves."""
        return self._decision and self._decision.gain


def gain_of(ratios: Sequence[Estimate], weights: Sequence[float], miss: float = MISS) -> Gain:
    """From the log of the old choice's time over the new one's, at each size where they differ."""
    values = np.array([ratio.value for ratio in ratios])
    if not len(values) or np.isinf(values).any():
        certain = float(min(values[np.isinf(values)], default=0))
        return Gain(certain, certain, certain)
    slopes = np.array(weights) * np.exp(np.minimum(np.abs(values), 100))
    margins = np.array([ratio.margin(miss, elsewhere=True) for ratio in ratios])
    # Errors partly cancel, so each size moves by only a share of its own margin.
    together = weighted(ratios, slopes.tolist()).margin(miss, elsewhere=True)
    shifts = margins * together / (slopes @ margins or 1)
    return Gain(*(_saved(values + side * shifts, weights) for side in (0, -1, 1)))


def confirm(
    old: Sequence[Samples],
    new: Sequence[Samples],
    weights: Sequence[float],
    tolerance: float,
    is_sample: bool = False,
    miss: float = MISS,
) -> Decision:
    """On timings that played no part in choosing `new`, a plain 95% interval holds.

    Otherwise `miss` must allow for having picked the best of many.
    `is_sample` says that the sizes stand for a range, over which they are evenly spaced in order.
    """
    estimates = Estimates([old, new], range(len(old)), tolerance, fills=False)
    ratios = [ratio for index in range(len(old)) if (ratio := estimates.ratio(0, 1, index))]
    lows = np.array([ratio.value - ratio.margin(miss, elsewhere=True) for ratio in ratios])
    gain = gain_of(_widened(ratios) if is_sample and ratios[1:] else ratios, weights, miss)
    if (lows > 0).all():  # however much the sizes differ, none of them speaks against it
        gain = Gain(gain.value, max(gain.low, _saved(lows, weights)), gain.high)
    if gain.low > 0 and gain.value >= tolerance / 4:
        return Decision("change", gain)
    if gain.high <= tolerance:
        reason = f"A gain of more than {100 * tolerance:g}% is ruled out."
        return Decision("keep", gain, reason)
    lacks_cores = any(cell._lacked_cores for cell in (*old, *new))
    return undecided(NO_CORES if lacks_cores else "To decide, raise budget=.", gain)


def _saved(logs: np.ndarray, weights: Sequence[float]) -> float:
    return float(np.dot(weights, np.sign(logs) * np.expm1(np.minimum(np.abs(logs), 100))))


def _widened(ratios: Sequence[Estimate]) -> list[Estimate]:
    """By how far a size nearby may lie from each: by the trend, and by the roughness about it."""
    values = [ratio.value for ratio in ratios]
    bends = np.diff(values, min(2, len(values) - 1))
    between = np.sqrt(np.gradient(values) ** 2 / 12 + np.mean(bends**2) / 6)
    # Neighbouring bends share their sizes, so they hold about half as much as their number.
    terms = (Estimate(0.0, error, max(len(values) // 2 - 1, 2)) for error in between.tolist())
    return [weighted(both, [1, 1]) for both in zip(ratios, terms, strict=True)]
