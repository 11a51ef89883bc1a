"""Log times and log ratios for a table of samples. docs/method.md gives the model."""

import math
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import combinations
from statistics import fmean, median

import numpy as np

from perfkit._results.samples import Process, Samples, most_processes
from perfkit._results.stats.blocks import RareCalls, blocks, rare_calls
from perfkit._results.stats.interval import (
    ASSUMED_DEGREES,
    BLOCK_SPREAD,
    SAMPLE_SPREAD,
    Estimate,
    difference,
    equal_limit,
    estimate,
    moderated,
    variance,
)

# Sizes on each side that lend their variance, and the most degrees of freedom that it counts for.
NEIGHBOURS, LENT_DEGREES = 3, 4
# The machine forgets its state over about this many seconds.
DRIFT_S = 60.0
# From this many sizes on, a curve of bare values bends by its noise alone.
_MANY_SIZES = 32
_MEDIAN_SQUARE = 0.455  # of a standard normal value

Kernels = tuple[int, ...]  # one for its time, or two for their ratio


class Estimates:
    """For kernels x sizes, made on first use. With several processes, each is a block."""

    def __init__(
        self,
        samples: Sequence[Sequence[Samples]],
        sizes: Sequence[float],
        noise_band: float,
        fills: bool = True,
    ) -> None:
        """`fills` says that a process may be interpolated at a size that it lacks."""
        self.samples, self.band = samples, math.log1p(noise_band)
        self._places = [math.log(size) for size in sizes] if sizes[0] > 0 else sizes
        timed = (cell for row in samples for cell in row if cell)
        self.by_process = len(most_processes(samples)) > 1 and all(c.processes for c in timed)
        self._fills, self.rare = fills, [rare_calls(row) for row in samples]
        # Waiting that is left in looks like rare slow calls, unless some kernel shows none.
        even = [
            sum(map(len, row)) for row, r in zip(samples, self.rare, strict=True) if not r.share
        ]
        is_steady = max(even, default=0) > 3 * max(rare.gap for rare in self.rare)
        self._counts_rare = (is_steady and len(even) < len(samples)) or all(
            c.waited_seconds for row in samples for c in row if c
        )
        self.rare = self.rare if self._counts_rare else [RareCalls()] * len(samples)
        self._ratios: dict[tuple[Kernels, int, bool], Estimate | None] = {}
        self._alone: dict[tuple[Kernels, int], Estimate | None] = {}
        self._roughnesses: dict[Kernels, float] = {}
        self._curves: dict[Kernels, dict[Hashable, np.ndarray]] = {}

    def seconds(self, kernel: int, index: int) -> float:
        """What a call takes; NaN if the kernel was skipped. Without its waiting, the median."""
        cell = self.samples[kernel][index]
        is_mean = cell.waited_seconds or self._rare(kernel, index).share
        seen = self._seen((kernel,), index) if is_mean else None
        return math.exp(seen.value) if seen else cell.median

    def time(self, kernel: int, index: int) -> Estimate | None:
        """The log of that; None if the kernel was skipped."""
        if not (cell := self.samples[kernel][index]):
            return None
        value = math.log(self.seconds(kernel, index))
        if cell.error is not None:
            return Estimate(value, cell.error / cell.median, unseen=self._unseen(0))
        if not cell._has_spread:
            rough = self._roughness((kernel,)) if len(self._places) >= _MANY_SIZES else 0
            return Estimate(value, math.sqrt(rough), has_spread=False, unseen=self._unseen(0))
        found = self._estimate((kernel,), index, False)
        return found and found._replace(value=value)

    def ratio(self, a: int, b: int, index: int, of_all: bool = False) -> Estimate | None:
        """The log of a's time over b's, so negative where `a` is faster.

        With `of_all`, processes that timed only the sizes around this one count too.
        """
        key = (a, b), index, of_all and self.by_process
        if key not in self._ratios:
            self._ratios[key] = self._ratio(a, b, index, key[2])
        return self._ratios[key]

    def groups(self, a: int, b: int, index: int) -> tuple[int, int] | None:
        """In how many processes `a` is the faster, and `b`, if they form groups that disagree."""
        values = sorted(self._filled((a, b), index).values()) if self.by_process else []
        low, high = [x for x in values if x < 0], [x for x in values if x >= 0]
        # One odd process among many is an outlier, which the estimate leaves out.
        if min(len(low), len(high)) <= max(len(values) // 5, 1):
            return None
        within = max(low[-1] - low[0], high[-1] - high[0])
        is_apart = high[0] - low[-1] > max(equal_limit(self.band), 2 * within)
        return (len(low), len(high)) if is_apart and min(-low[-1], high[0]) > self.band else None

    def _ratio(self, a: int, b: int, index: int, of_all: bool) -> Estimate | None:
        if not (self.samples[a][index] and self.samples[b][index]):
            return None
        if a == b:
            return Estimate(0.0)
        if a > b:
            mirror = self.ratio(b, a, index, of_all)
            return mirror and mirror.mirrored()
        if paired := self._estimate((a, b), index, of_all):
            return paired
        first, second = self.time(a, index), self.time(b, index)
        assert first
        assert second
        return difference(first, second)._replace(unseen=max(first.unseen, second.unseen))

    def _estimate(self, kernels: Kernels, index: int, of_all: bool) -> Estimate | None:
        if not (seen := self._seen(kernels, index)):
            return None
        alike, is_uneven = 1.0, self._terms(kernels, index)[2]
        if self.by_process:
            # The spread comes from all processes, so a size that few of them timed is no surer.
            filled = self._filled(kernels, index)
            every = estimate(filled, trims=not is_uneven)
            error = math.sqrt(variance(every) / seen.blocks)
            seen = every if of_all else seen._replace(error=error, degrees=every.degrees)
            alike = _alike(tuple(filled))
        found = moderated(seen, *self._assumed(kernels, index, seen))
        cells = [(self.samples[kernel][index], kernel) for kernel in kernels]
        doubts = [self._rare(k, index).doubt(cell) for cell, k in cells if is_uneven]
        slack = sum(self._load(k, index) for cell, k in cells if cell._lacked_cores)
        if self._cancel(kernels, index):  # but not exactly
            slack += abs(self.rare[kernels[0]].recurring - self.rare[kernels[1]].recurring)
        return found._replace(
            error=math.hypot(found.error, *doubts),
            unseen=self._unseen(variance(found), alike),
            slack=slack,
        )

    def _unseen(self, between_blocks: float, alike: float = 1.0) -> float:
        """What blocks share cannot be seen. It is taken to be less than what they do not share."""
        return math.sqrt(alike * ((0.4 * self.band) ** 2 + between_blocks / 3))

    def _load(self, kernel: int, index: int) -> float:
        """How much lower its log time might be with free cores."""
        cell = self.samples[kernel][index]
        least = min(np.subtract(cell.seconds, cell.load_seconds or 0))
        return abs(math.log(self.seconds(kernel, index) / least)) if least > 0 else 100.0

    def _rare(self, kernel: int, index: int) -> RareCalls:
        """A size with few samples may not have met the slow calls that other sizes show."""
        if not ((cell := self.samples[kernel][index]) and self._counts_rare):
            return RareCalls()
        own, row = _own_rare_calls(cell), self.rare[kernel]
        return row.at(cell.median) if row.share and not own.share else own

    def _assumed(self, kernels: Kernels, index: int, seen: Estimate) -> tuple[float, int]:
        """The variance of a block that other evidence suggests, and what that counts for."""
        # A few blocks cannot agree better than the samples within them allow.
        cells = [self.samples[kernel][index] for kernel in kernels if seen.blocks < 3]
        least = seen.blocks * sum(map(_variance_of_mean, cells))
        if self.by_process:  # a process shifts all sizes together, so they know no more
            return max(least, BLOCK_SPREAD**2), 0
        near = range(max(index - NEIGHBOURS, 0), min(index + NEIGHBOURS + 1, len(self._places)))
        others = filter(None, (self._seen(kernels, other) for other in near if other != index))
        lenders = [each for each in others if each.degrees]
        if (degrees := sum(each.degrees for each in lenders)) <= LENT_DEGREES:
            least = max(least, BLOCK_SPREAD**2)
        if not lenders:
            if len(self.samples[kernels[0]][index]) > 1:
                return least, 0
            return max(least, self._roughness(kernels)), ASSUMED_DEGREES
        # The divisor is the median of chi-squared over its degrees (Wilson and Hilferty).
        typical = median(variance(each) / (1 - 2 / (9 * each.degrees)) ** 3 for each in lenders)
        return max(least, typical), min(degrees, LENT_DEGREES)

    def _roughness(self, kernels: Kernels) -> float:
        """The variance that would explain how far the curve departs from straight lines."""
        if kernels not in self._roughnesses:
            logs = np.log([[cell.median for cell in self.samples[kernel]] for kernel in kernels])
            curve = logs[0] - logs[1:].sum(axis=0)
            squares = np.diff(curve[~np.isnan(curve)], 2) ** 2
            # Each bend has six variances.
            self._roughnesses[kernels] = (
                float(np.median(squares)) / (6 * _MEDIAN_SQUARE) if len(squares) > 1 else 0.0
            )
        return self._roughnesses[kernels]

    def _seen(self, kernels: Kernels, index: int) -> Estimate | None:
        """What one size says by itself."""
        if (kernels, index) not in self._alone:
            self._alone[kernels, index] = _seen(*self._terms(kernels, index))
        return self._alone[kernels, index]

    def _terms(self, kernels: Kernels, index: int) -> tuple[tuple[Samples, ...], bool, bool]:
        """If one kernel's slow calls count, so must those of the other."""
        cells = tuple(self.samples[kernel][index] for kernel in kernels)
        is_uneven = any(self._rare(kernel, index).share for kernel in kernels)
        return cells, self.by_process, is_uneven and not self._cancel(kernels, index)

    def _cancel(self, kernels: Kernels, index: int) -> bool:
        rows = [self.rare[kernel] for kernel in kernels]
        here = (_own_rare_calls(self.samples[kernel][index]) for kernel in kernels)
        both = len(kernels) > 1 and all(row.share for row in rows)
        return both and RareCalls.is_like(*rows) and RareCalls.is_like(*here)

    def _filled(self, kernels: Kernels, index: int) -> dict[Hashable, float]:
        """A process that did not time this size counts by the line between its nearest ones."""
        if not self._fills:
            return blocks(*self._terms(kernels, index))
        if kernels not in self._curves:
            curves: dict[Hashable, dict[float, float]] = {}
            for other, place in enumerate(self._places):
                terms = self._terms(kernels, other)
                for process, value in blocks(*terms).items() if all(terms[0]) else ():
                    curves.setdefault(process, {})[place] = value
            self._curves[kernels] = {
                process: np.interp(self._places, [*curve], [*curve.values()], np.nan, np.nan)
                for process, curve in curves.items()
            }
        found = {process: float(curve[index]) for process, curve in self._curves[kernels].items()}
        return {process: x for process, x in found.items() if not math.isnan(x)}


@lru_cache(maxsize=4096)
def _seen(cells: tuple[Samples, ...], by_process: bool, is_uneven: bool) -> Estimate | None:
    is_paired = by_process or not cells[1:] or all(cell.rounds for cell in cells)
    if not (all(cells) and is_paired and (values := blocks(cells, by_process, is_uneven))):
        return None
    found = estimate(values, trims=not is_uneven)  # which would cut off the very calls that count
    # Visits to different sizes are independent, even where another tool gave them one number.
    return found if by_process else found._replace(parts={})


@lru_cache(maxsize=1024)
def _own_rare_calls(cell: Samples) -> RareCalls:
    return rare_calls([cell])


@lru_cache(maxsize=1024)
def _variance_of_mean(cell: Samples) -> float:
    if len(cell) < 3:
        return max(SAMPLE_SPREAD**2 / 2 / len(cell), ((cell.error or 0) / cell.median) ** 2)
    # Gaps between successive samples see neither a drift nor the odd outlier.
    return float(np.median(np.diff(np.log(cell.seconds)) ** 2)) / (2 * _MEDIAN_SQUARE) / len(cell)


@lru_cache(maxsize=64)
def _alike(processes: Iterable[Process]) -> float:
    """Over all pairs, the mean correlation of what they met."""

    def shared(a: Process, b: Process) -> float:
        if a.started is None or b.started is None or a.interpreter == b.interpreter:
            return 1.0
        return math.exp(-abs(a.started - b.started) / DRIFT_S)

    return fmean([shared(*pair) for pair in combinations(processes, 2)] or [1])
