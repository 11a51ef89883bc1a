"""The shape of one kernel's curve: where it leaves the trend on both sides."""

import math
from collections.abc import Callable, Iterator, Sequence
from statistics import median
from typing import Any

import numpy as np

from perfkit._results.explaining.steps import LEAST, SURELY_ABOVE, Jump, Step, paired_height
from perfkit._results.samples import Samples

# Widths, as logs of a ratio of work: of one gap, of a rise over several, and of a side's trend.
_WIDEST_GAP, _WIDEST_RISE, _TREND = math.log(16.5), math.log(4.1), math.log(1.4)
_NARROW = 0.05  # below this, being narrower earns a stretch no higher rank
_STEEPEST = 30  # the slope that a curve may have where neither side shows it
_USUAL_STEEPEST = 3  # cubic growth
_MOST_TESTS = 24  # of stretches, for each step that is found


class Curve:
    """Log time over log work. What is found is taken out, so that it hides nothing beside it."""

    def __init__(self, row: Sequence[Samples], amounts: Sequence[float]) -> None:
        self._row = row
        self._taken: list[int] = []  # gaps
        # Threads that lack cores make jumps of their own.
        self._indices = [
            i for i, c in enumerate(row) if c and amounts[i] > 0 and not c._lacked_cores
        ]
        self._x = np.log([float(amounts[i]) for i in self._indices])
        self._y = np.log([row[i]._undisturbed for i in self._indices])
        self._keep(np.diff(self._x, prepend=-np.inf) > 0)  # huge sizes can share a logarithm

    def take_odd_sizes(self, sign: int, is_sure: Callable[[Step], bool]) -> list[Jump]:
        """Those that are slower (1) or faster (-1) than the sizes on both sides."""
        x, y, found = self._x, self._y, []
        kept, falls = np.ones(len(x), bool), y[:-1] - y[1:] >= LEAST
        # One of its two steps is a fall of the time itself, and the other must exceed the growth.
        for i in (np.flatnonzero(falls[1:] if sign > 0 else falls[:-1]) + 1).tolist():
            chord = (y[i + 1] - y[i - 1]) / (x[i + 1] - x[i - 1])
            outer = [
                (y[k + 1] - y[k]) / (x[k + 1] - x[k]) if 0 <= k < len(x) - 1 else 1
                for k in (i - 2, i + 1)
            ]
            fall, rise = (i, i - 1) if sign > 0 else (i - 1, i)
            growth = max(0, chord, *outer) * (x[rise + 1] - x[rise])
            steps = self._step(rise, rise + 1, growth), self._step(fall, fall + 1, 0)
            if steps[0].height >= LEAST and all(map(is_sure, steps)):
                kept[i], height = False, y[i] - y[i - 1] - chord * (x[i] - x[i - 1])
                found.append(Jump(tuple(sorted(steps)), float(height)))
        self._keep(kept)
        return found

    def take_backed(self, is_backed: Callable[[Step], bool]) -> Iterator[Step]:
        """Single gaps, on the strength of other evidence than times."""
        if len(self._x) < 3:
            return
        low, width = np.arange(len(self._x) - 1), np.diff(self._x)
        _, height, steepest = self._heights(low, low + 1, width, may_bend=False)
        beyond = np.sign(height) * (np.diff(self._y) - steepest * width)
        is_high = (np.abs(height) >= LEAST) & (beyond > SURELY_ABOVE) & (width <= _WIDEST_GAP)
        for i in np.flatnonzero(is_high).tolist():
            if is_backed(self._step(i, i + 1, steepest[i] * width[i])):
                yield (step := self._step(i, i + 1, self._typical_slope(i, i + 1) * width[i]))
                self._y[i + 1 :] -= step.height
                self._taken.append(i)

    def take_steps(
        self, least: float, spans: Sequence[int], is_sure: Callable[[Step], bool] | None
    ) -> Iterator[Step]:
        """The steepest first. Without `is_sure`, a mere hint of one is enough."""
        x, y = self._x, self._y
        if len(x) < 3:
            return
        low = np.concatenate([np.arange(len(x) - span) for span in spans])
        high = np.concatenate([np.arange(span, len(x)) for span in spans])
        width = x[high] - x[low]
        widest_rise = _WIDEST_RISE if is_sure else _WIDEST_GAP
        is_open = width <= np.where(high - low == 1, _WIDEST_GAP, widest_rise)
        for gap in self._taken:
            is_open &= (high <= gap) | (low > gap)
        while is_open.any():
            low, high, width = low[is_open], high[is_open], width[is_open]
            slope, height, steepest = self._heights(low, high, width, may_bend=True)
            sure_height = np.where(height < 0, -1, 1) * (y[high] - y[low] - steepest * width)
            shown = sure_height if is_sure else np.abs(height)
            # Two gaps of a smooth curve can bend by more than a hint is worth.
            shown = np.where(high - low > 1, sure_height, shown)
            scores = shown / np.sqrt(width + _NARROW)
            candidates = np.flatnonzero(shown >= least)
            for k in candidates[np.argsort(-scores[candidates])][:_MOST_TESTS]:
                i, j = low[k], high[k]
                step = self._step(i, j, slope[k] * width[k])
                if not is_sure:
                    break
                sign = np.sign(height[k])
                least_step = self._step(
                    i, j, self._steepest_around(i, j, steepest[k], sign) * width[k]
                )
                if least_step.height * sign > 0 and self._lasts(i, j, sign) and is_sure(least_step):
                    step = self._step(i, j, self._typical_slope(i, j) * width[k])
                    break
            else:
                return
            yield step
            # A low and wide hint may only be the effect of a jump beside it.
            if is_sure or width[k] < _TREND or abs(step.height) > 2 * LEAST:
                y[i:j] = y[i] + step.trend * (x[i:j] - x[i]) / width[k]
                y[j:] -= step.height
            is_open = (high <= i) | (low >= j)

    def _anchors(self, low: Any, high: Any) -> tuple[Any, Any]:
        """The points out to which the trend on each side of a stretch is taken."""
        x = self._x
        reach = np.maximum((x[high] - x[low]) / 2, _TREND)
        before = np.maximum(np.searchsorted(x, x[low] - reach, "right") - 1, 0)
        return before, np.minimum(np.searchsorted(x, x[high] + reach), len(x) - 1)

    def _sides(self, low: Any, high: Any) -> Any:
        """The slopes before and after a stretch; NaN where too little was measured there."""
        x, y, (before, after) = self._x, self._y, self._anchors(low, high)
        runs = np.array([x[low] - x[before], x[after] - x[high]])
        rises = np.array([y[low] - y[before], y[after] - y[high]])
        return rises / np.where(runs >= (x[high] - x[low]) / 3, runs, np.nan)

    def _around(self, i: int, j: int) -> list[tuple[int, int]]:
        """The two stretches on each side, as far as they are long enough to show a trend."""
        x, (before, after) = self._x, self._anchors(i, j)
        earlier, later = self._anchors(before, after)
        stretches = ((earlier, before), (before, i), (j, after), (after, later))
        return [(a, b) for a, b in stretches if x[b] - x[a] >= (x[j] - x[i]) / 3]

    def _typical_slope(self, i: int, j: int) -> float:
        """One stretch that holds a jump of its own must not make this one look higher."""
        x, y = self._x, self._y
        slopes = [(y[b] - y[a]) / (x[b] - x[a]) for a, b in self._around(i, j)] or [1]
        sign = np.sign(y[j] - y[i] - median(slopes) * (x[j] - x[i]))
        if len(slopes) > 2:
            return float(median(slopes))
        return float(max(*slopes, 0) if sign > 0 else min(*slopes, _USUAL_STEEPEST))

    def _steepest_around(self, i: int, j: int, steepest: float, sign: float) -> float:
        """A second look at the trend, in case drift or an unseen jump has flattened a side."""
        x, y, slopes = self._x, self._y, [sign * steepest]
        for a, b in self._around(i, j):
            low, high = self._indices[a], self._indices[b]
            whole = math.log(self._row[high]._undisturbed / self._row[low]._undisturbed)
            rise = paired_height(self._row, Step(low, high, sign, whole - (y[b] - y[a])))
            most = rise.value + rise.error if rise.blocks else sign * (y[b] - y[a])
            slopes.append(most / (x[b] - x[a]))
        return sign * max(slopes)

    def _heights(self, low: Any, high: Any, width: Any, may_bend: bool) -> tuple[Any, Any, Any]:
        """For each stretch: the slope beside it, its height over that, and the slope that a smooth
        curve could have within it, which is as steep as the steeper side.
        """
        y, sides = self._y, self._sides(low, high)
        slope = np.nan_to_num((np.fmin(*sides) + np.fmax(*sides)) / 2, nan=1.0)
        height = y[high] - y[low] - slope * width
        sign = np.where(height < 0, -1, 1)
        steepest = np.maximum(np.nan_to_num(np.fmax(*(sign * sides)), nan=_STEEPEST), 0)
        if may_bend:  # at an end of the range, a curve may only be leaving its overhead behind
            is_first, is_last = np.isnan(sides)
            x, before = self._x, np.maximum(low - 1, 0)
            latest = sign * (y[low] - y[before]) / np.maximum(x[low] - x[before], width)
            bent = 1.5 * np.maximum(steepest, latest) * np.exp(width) + 1
            bent = np.maximum(bent, _USUAL_STEEPEST * (sign > 0))
            steepest = np.where(is_last, bent, np.where(is_first, 2 * steepest + 1, steepest))
            # A rise over several gaps is a cliff only if it is seen to begin and to end.
            steepest = np.where((is_first | is_last) & (high - low > 1), np.inf, steepest)
        return slope, height, sign * steepest

    def _lasts(self, i: int, j: int, sign: float) -> bool:
        """Whether the next sizes on each side keep its level, as they do not by an odd size."""
        x, y = self._x, self._y
        slope = np.nan_to_num(np.fmax(*(sign * self._sides(i, j))))
        below = [k for k in (i - 1, i - 2) if k >= 0 and (k == i - 1 or x[i] - x[k] < _TREND)]
        above = [k for k in (j + 1, j + 2) if k < len(x) and (k == j + 1 or x[k] - x[j] < _TREND)]
        wider = [*((k, j) for k in below), *((i, k) for k in above)]
        return all(sign * (y[b] - y[a]) - slope * (x[b] - x[a]) > SURELY_ABOVE for a, b in wider)

    def _step(self, i: int, j: int, trend: float) -> Step:
        height = float(self._y[j] - self._y[i] - trend)
        return Step(self._indices[i], self._indices[j], height, float(trend))

    def _keep(self, kept: Any) -> None:
        self._indices = [
            index for index, is_kept in zip(self._indices, kept, strict=True) if is_kept
        ]
        self._x, self._y = self._x[kept], self._y[kept]
