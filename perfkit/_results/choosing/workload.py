"""The calls on which choices are judged in one sweep or map, and what each kernel takes there."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfkit._results.calls import Calls, checked_calls
from perfkit._results.choosing.choices import rows_of
from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._results.stats.interval import BEYOND_NOISE, SAMPLE_SPREAD, Estimate
from perfkit._results.wording.units import format_size
from perfkit._rules.regret import regrets
from perfkit._rules.timings import (
    Demand,
    Floats,
    Timings,
    at_points,
    converted,
    points_of,
    seconds_of,
    stacked,
)

Weights = Iterable[float] | Mapping[Any, float] | Callable[..., float] | None
Choices = NDArray[np.intp]  # a kernel for each point of a workload


class Term(NamedTuple):
    ratio: Estimate  # of two kernels at a measured point; infinite where just one ran
    weight: float
    size: Any


class Workload:
    """`weights` are as for `regret`, or a `Demand` in work.

    Attributes:
        timings: At each point, with its weight. A recorded call weighs its time with the fastest
            kernel, and nothing if it lies outside the measured range.
        sizes: Those of the points, as `setup` takes them.
    """

    def __init__(self, found: Result | Map, labels: Sequence[str], weights: Any = None) -> None:
        self.found, self.labels, self.rows = found, labels, rows_of(found, labels)
        self.calls = weights if isinstance(weights, Calls) else None
        self._ratios: dict[tuple[int, int, int], Estimate] = {}
        self._between: tuple[Sequence[Timings], Floats] | None = None  # if points are not measured
        if isinstance(found, Map):
            self._measured = stacked(self.rows)
            by_y = dict(zip(found.y_range.tolist(), found.slices, strict=True))
            self.results = [by_y[np.asarray(row.y)[0].item()] for row in self.rows]
            self.sizes: list[Any] = [
                (x, y)
                for r in self.rows
                for x, y in zip(r.x.tolist(), np.asarray(r.y).tolist(), strict=True)
            ]
        else:
            self._measured, self.results, self.sizes = self.rows[0], [found], found.n_range.tolist()
        self._cells = [(each, k) for each in self.results for k in range(len(each.n_range))]
        self.timings, self._measured_sizes = self._measured, self.sizes
        demand = weights if isinstance(weights, Demand) else None
        if demand := demand or checked_calls(self.calls, 1 + isinstance(found, Map)):
            if self.calls and self.calls._are_sizes and isinstance(found, Result):
                demand = demand._replace(points=_as_work(found, demand.points[:, 0])[:, None])
            self._move_to(self.rows, demand.points, seconds_of(self.rows, demand))
            self.sizes = self._sizes_at(demand.points)
        elif weights is not None:
            self._weigh(weights)

    @cached_property
    def shares(self) -> Floats:
        return np.asarray(self.timings.weights / (self.timings.weights.sum() or 1))

    @cached_property
    def regrets(self) -> Floats:
        return regrets(self.timings)

    @cached_property
    def peaks(self) -> Floats | None:
        """The bytes that each kernel takes at each point, if memory was measured."""
        if any(each.peak_bytes is None for each in self.results):
            return None
        rows = [np.asarray(r.peak_bytes)[[r._index(k) for k in self.labels]] for r in self.results]
        logs = np.log(np.maximum(np.concatenate(rows, axis=1), 1))
        if self._spread is not None:
            is_unknown = np.isnan(logs) @ self._spread > 0
            logs = np.where(is_unknown, np.nan, np.nan_to_num(logs) @ self._spread)
        return np.asarray(np.exp(logs))

    @property
    def outside(self) -> float:
        """The number of recorded calls that no timing covers."""
        return float(self.calls._demand.counts @ (self.shares == 0)) if self.calls else 0

    @property
    def is_beyond(self) -> NDArray[np.bool_]:
        """Whether each point lies above the measured range."""
        most = points_of(self._measured)[self._measured.weights > 0].max(axis=0)
        return np.asarray((points_of(self.timings) > most).any(axis=1))

    def points(self, which: Any = slice(None)) -> list[tuple[float, ...]]:
        """As a rule tests them."""
        axes = (axis for axis in (self.timings.x, self.timings.y) if axis is not None)
        return list(zip(*(axis[which].tolist() for axis in axes), strict=True))

    def under(self, choices: Choices, table: Floats) -> Floats:
        return table[choices, np.arange(len(choices))]

    def seconds(self, choices: Choices) -> float:
        """What recorded calls take with these choices; infinite if one of them was not timed."""
        counted = self.shares > 0
        return float(
            self.timings.weights[counted] @ (1 + self.under(choices, self.regrets)[counted])
        )

    def terms(self, old: Choices, new: Choices) -> list[Term]:
        """The old choice against the new one, at the measured points around where they differ."""
        shares = self.shares
        if self.calls and shares.any():  # so that the gain is the ratio of the two sums, less one
            total = self.timings.weights @ (
                1 + np.nan_to_num(self.under(new, self.regrets), posinf=0)
            )
            least = np.minimum(self.under(old, self.regrets), self.under(new, self.regrets))
            shares = self.timings.weights * (1 + np.nan_to_num(least, posinf=0)) / total
        pairs = sorted(set(zip(old[old != new].tolist(), new[old != new].tolist(), strict=True)))
        return [
            Term(self._ratio(a, b, cell), weight, self._measured_sizes[cell])
            for a, b in pairs
            for cell, weight in self._by_cell(shares * (old == a) * (new == b))
        ]

    def limits(self, choices: Choices) -> tuple[float, float]:
        """Of their mean regret. They hold even if all sizes err in the same direction."""
        limits = np.zeros(2)
        for kernel in np.unique(choices[self.shares > 0]).tolist():
            others = np.nan_to_num(self._measured.logs, nan=np.inf)
            others[kernel] = np.inf
            for cell, weight in self._by_cell(self.shares * (choices == kernel)):
                if others[:, cell].min() < np.inf:
                    ratio = self._ratio(kernel, int(others[:, cell].argmin()), cell)
                    margin = ratio.margin() if ratio.has_spread else math.nan
                    lags = np.clip([ratio.value - margin, ratio.value + margin], 0, 100)
                    limits += weight * np.expm1(lags)
        return float(limits[0]), float(limits[1])

    def _by_cell(self, shares: Floats) -> list[tuple[int, float]]:
        weights = shares if self._spread is None else self._spread @ shares
        return [(cell, weights[cell].item()) for cell in np.flatnonzero(weights).tolist()]

    @cached_property
    def _spread(self) -> Floats | None:
        """How much each measured point says about each of ours."""
        if self._between is None:
            return None
        given, points = self._between
        ends, rows = np.cumsum([len(row.x) for row in given]), []
        for row, own in zip(given, np.split(np.eye(ends[-1]), ends[:-1], axis=1), strict=True):
            own = np.where(row.weights > 0, own, np.nan)
            rows.append(row._replace(logs=own, doubts=own[:1], errors=own[:1]))
        return at_points(rows, points).logs

    def _ratio(self, a: int, b: int, cell: int) -> Estimate:
        if a > b:
            return self._ratio(b, a, cell).mirrored()
        if (a, b, cell) not in self._ratios:
            (result, index), pair = self._cells[cell], (self.labels[a], self.labels[b])
            first, second = map(result._index, pair)
            ratio = result._ranking.estimates.ratio(first, second, index, of_all=True)
            ratio = ratio or Estimate(_least_gap(result, pair, index), unseen=SAMPLE_SPREAD)
            self._ratios[a, b, cell] = (
                ratio if ratio.has_spread else ratio._replace(slack=BEYOND_NOISE)
            )
        return self._ratios[a, b, cell]

    def _move_to(self, rows: Sequence[Timings], points: Floats, weights: Floats) -> None:
        self._between, self.timings = (
            (rows, points),
            at_points(rows, points)._replace(weights=weights),
        )

    def _sizes_at(self, points: Floats) -> list[Any]:
        """Within the measured range, and whole numbers where the measured ones are."""
        if isinstance(found := self.found, Result):
            axes = [found.n_range]
            points = np.array([converted(points[:, 0], found.work, found.n_range)]).T
        else:
            axes = [np.array(axis) for axis in zip(*self.sizes, strict=True)]
        sizes = [
            [
                round(n) if known.dtype.kind == "i" else n
                for n in np.clip(own, known.min(), known.max()).tolist()
            ]
            for own, known in zip(points.T, axes, strict=True)
        ]
        return list(zip(*sizes, strict=True)) if sizes[1:] else sizes[0]

    def _weigh(self, weights: Any) -> None:
        found, timings = self.found, self.timings
        if isinstance(found, Map):
            if not callable(weights):
                raise TypeError("on a map, weights must be a record, or a function of x and y")
            weights = [weights(*point) for point in self.sizes]
        elif hasattr(weights, "items"):
            mix = dict(weights.items())  # a pandas Series of counts, too
            shares, known = _checked(mix.values()), found.n_range[timings.weights > 0]
            wanted = np.array(list(mix))[shares > 0]
            if wanted.dtype.kind not in "iuf":
                raise TypeError(f"the keys of weights must be sizes, got {wanted.tolist()[0]!r}")
            for size in wanted[~((known[0] <= wanted) & (wanted <= known[-1]))]:
                low, high = format_size(known[0]), format_size(known[-1])
                raise ValueError(f"weights has size {size}, outside the measured {low} to {high}")
            work = np.array(converted(wanted, found.n_range, found.work))
            self._move_to([timings._replace(x=found.n_range)], wanted[:, None], shares[shares > 0])
            self.sizes, self.timings = wanted.tolist(), self.timings._replace(x=work)
            return
        shares = _checked(map(weights, self.sizes) if callable(weights) else weights)
        if len(shares) != len(timings.x):
            raise ValueError(
                f"weights has {len(shares)} entries for {len(timings.x)} sizes (refined ones "
                "included); a dict of size to weight may have any number"
            )
        if not (shares := shares * (timings.weights > 0)).any():
            raise ValueError("no size with a weight above 0 was timed")
        self.timings = timings._replace(weights=shares)


def _as_work(result: Result, sizes: Floats) -> Floats:
    """Beyond the range, it goes on in proportion to the size, or to its inverse."""
    known, work = result.n_range, np.array(converted(sizes, result.n_range, result.work))
    beyond = np.maximum(sizes, 1e-100) / np.clip(sizes, max(known[0], 1e-100), known[-1])
    inside = np.floor(work) if result.work.dtype.kind == "i" else work
    return np.where(beyond == 1, inside, work * beyond ** np.sign(result.work[-1] - result.work[0]))


def _checked(weights: Any) -> Floats:
    try:
        shares = np.array([float(weight) for weight in weights])
    except (TypeError, ValueError) as error:
        raise TypeError(f"weights must be a list, dict or function of numbers: {error}") from error
    if not (np.isfinite(shares) & (shares >= 0)).all() or not shares.any():
        raise ValueError("weights must be finite and not negative, and not all 0")
    return shares


def _least_gap(result: Result, sides: tuple[str, str], index: int) -> float:
    """Where one kernel passed `max_time`, it is only known to take no less than it last did."""
    sign = -1 if result.samples[result._index(sides[0])][index] else 1
    (missing, ran), size = sides[::sign], result.n_range[index]
    if not any(
        w.kind == "too slow" and missing in w.kernels and size in w.sizes for w in result.warnings
    ):
        return sign * math.inf
    times, others = (result.timings_s[result._index(label)] for label in (missing, ran))
    last = times[:index][~np.isnan(times[:index])][-1:]
    return sign * float(np.log(last / others[index]).max(initial=0))
