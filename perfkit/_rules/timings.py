"""Times of some choices at some points, as plain arrays, and what lies between the points."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from perfkit._rules.rule import Choice

Floats = NDArray[np.float64]

_LINE_POINTS, _MAP_COLUMNS, _MAP_ROWS = 2000, 128, 48


class Timings(NamedTuple):
    """`logs`, `doubts` and `errors` are choices x points. Only differences in `logs` matter."""

    choices: Sequence[Choice]
    x: NDArray[Any]
    logs: Floats  # of times; NaN where a choice failed or was not timed
    doubts: Floats  # how much of a choice's lag may be noise
    errors: Floats  # the standard error of that lag
    weights: Floats
    y: NDArray[Any] | None = None

    def at(self, xs: NDArray[Any]) -> "Timings":
        """Interpolated along x. Beside a point where a choice did not run, it does not either."""
        timed = ~np.isnan(self.logs).all(axis=0)
        knots, which = np.unique(self.x[timed], return_inverse=True)

        def along(table: Floats) -> Floats:
            means = [np.bincount(which, row[timed]) / np.bincount(which) for row in table]
            return _blend(knots, np.array(means), xs)

        y = self.y if self.y is None else along(self.y[None])[0]
        logs, doubts, errors = map(along, (self.logs, self.doubts, self.errors))
        return Timings(self.choices, xs, logs, doubts, errors, _widths(knots, xs), y)


class Demand(NamedTuple):
    """How often calls have which x, or which x and y."""

    points: Floats  # points x axes
    counts: Floats


def measured(choices: Sequence[Choice], x: Any, logs: Floats, *noise: Floats) -> Timings:
    """Along one number, of which each octave weighs the same. `noise` is doubts and errors."""
    timed, weights = ~np.isnan(logs).all(axis=0), np.zeros(len(x))
    weights[timed] = octave_widths(x[timed])
    doubts, errors = noise or np.zeros((2, *logs.shape))
    return Timings(choices, x, logs, doubts, errors, weights)


def stacked(rows: Sequence[Timings]) -> Timings:
    """The rows of a map as one table. Each has its `y`."""
    heights = octave_widths([np.median(np.asarray(row.y)) for row in rows])
    rows = [r._replace(weights=r.weights * h) for r, h in zip(rows, heights, strict=True)]
    columns: list[Any] = list(zip(*rows, strict=True))[1:]
    return Timings(rows[0].choices, *(np.concatenate(parts, axis=-1) for parts in columns))


def at_points(rows: Sequence[Timings], points: NDArray[Any]) -> Timings:
    """Interpolated in one row, or between a map's. Beyond them, the nearer end holds."""
    lines = [row.at(points[:, 0]) for row in rows]
    if rows[0].y is None:
        return lines[0]
    levels = np.array([np.median(np.asarray(row.y)) for row in rows])
    shares = _blend(np.sort(levels), np.eye(len(rows))[:, levels.argsort()], points[:, 1])[:, None]
    tables = zip(*((line.logs, line.doubts, line.errors) for line in lines), strict=True)
    logs, doubts, errors = (np.sum(shares * np.array(t), 0, where=shares > 0) for t in tables)
    return lines[0]._replace(logs=logs, doubts=doubts, errors=errors, y=points[:, 1])


def points_of(timings: Timings) -> NDArray[Any]:
    return np.column_stack([axis for axis in (timings.x, timings.y) if axis is not None])


def seconds_of(rows: Sequence[Timings], demand: Demand) -> Floats:
    """What the calls at each point take with the fastest choice; 0 outside the measured range."""
    known = np.concatenate([points_of(row)[row.weights > 0] for row in rows])
    inside = ((known.min(axis=0) <= demand.points) & (demand.points <= known.max(axis=0))).all(1)
    fastest = np.exp(np.fmin.reduce(at_points(rows, demand.points).logs, axis=0))
    return np.asarray(np.nan_to_num(demand.counts * fastest) * inside)


def gathered(places: NDArray[Any], points: NDArray[Any], weights: Floats) -> Floats:
    """Each point's weight, moved to the place that is nearest in proportion."""
    both = np.concatenate([places, points]).astype(float)
    both = np.log(both, out=both, where=both.min(axis=0) > 0)
    both /= np.maximum(np.ptp(both, axis=0), 1e-300)
    places, points = both[: len(places)], both[len(places) :]
    nearest = [np.square(places - point).sum(axis=1).argmin() for point in points]
    return np.asarray(np.bincount(nearest, weights, len(places)), float)


def filled(rows: Sequence[Timings]) -> Timings:
    """A fine grid over one row, or over the rows of a map, that includes the measured points."""
    every_x = np.concatenate([row.x[row.weights > 0] for row in rows])
    if rows[0].y is None:
        return rows[0].at(fine_values(every_x))
    xs = fine_values(every_x, _MAP_COLUMNS)
    by_level = {np.asarray(row.y)[len(row.x) // 2].item(): row.at(xs) for row in rows}
    levels = np.array(sorted(by_level))
    lines, ys = [by_level[level] for level in levels.tolist()], fine_values(levels, _MAP_ROWS)

    def across(tables: Sequence[Any]) -> Floats:
        blended = _blend(levels, np.stack(tables, axis=-1), ys)
        return blended.swapaxes(1, 2).reshape(len(blended), -1)

    y = np.repeat(ys, len(xs))
    if levels.all() and any(np.ptp(np.asarray(row.y)) for row in rows):  # as a real density does
        y = y * across([[np.asarray(r.y) / at] for r, at in zip(lines, levels, strict=True)])[0]
    tables = zip(*((line.logs, line.doubts, line.errors) for line in lines), strict=True)
    logs, doubts, errors = map(across, tables)
    weights = np.outer(_widths(levels, ys), _widths(np.unique(every_x), xs)).ravel()
    return Timings(rows[0].choices, np.tile(xs, len(ys)), logs, doubts, errors, weights, y)


def fine_values(values: NDArray[Any], count: int = _LINE_POINTS) -> NDArray[Any]:
    """These values, their nearest neighbours, and about `count` round numbers between them."""
    known = np.unique(values)
    near = [known - 1, known + 1]
    if known.dtype.kind == "f":
        near = [np.nextafter(known, side) for side in (-math.inf, math.inf)]
    every: NDArray[Any] = np.unique(np.concatenate([known, *near, round_numbers(known, count)]))
    return np.asarray(every[(known[0] <= every) & (every <= known[-1])])


def round_numbers(values: NDArray[Any], count: int) -> NDArray[Any]:
    """The number with the fewest digits in each of `count` parts of the values' range."""
    low, high = float(values.min()), float(values.max())
    ends = np.linspace(low, high, count + 1)
    if low >= 0 < high:
        ends = np.geomspace(float(values[values > 0].min()), high, count + 1)
    found = []
    for start, stop in pairwise(ends.tolist()):
        shortened = (float(f"{(start + stop) / 2:.{digits}g}") for digits in range(1, 18))
        found.append(next((number for number in shortened if start <= number <= stop), start))
    return np.array(found) if values.dtype.kind == "f" else np.round(found).astype(values.dtype)


def converted(values: Any, old: Any, new: Any) -> list[float]:
    """From one measure of size to another, as a power law where there can be one."""
    order, logarithmic = np.argsort(old), min(old.min(), new.min()) > 0
    there, back = (np.log, np.exp) if logarithmic else (np.asarray, np.asarray)
    exact = back(np.interp(there(values), there(old[order]), there(new[order])))
    # Rounding must not move work that equals the threshold to its other side.
    return [float(f"{value:.13g}") for value in exact]


def octave_widths(work: ArrayLike) -> Floats:
    """How many octaves each size stands for, so that crowded sizes do not count for more.

    Sizes with the same work share their width. Work of 0 lies one octave below the next amount,
    and with negative work, which has no octaves, the scale is linear.
    """
    amounts, which, counts = np.unique(work, return_inverse=True, return_counts=True)
    return np.asarray((_widths(amounts, amounts) / counts)[which])


def _widths(knots: NDArray[Any], xs: NDArray[Any]) -> Floats:
    if len(knots) < 2:
        return np.ones(len(xs))
    places = knots if knots[0] < 0 else np.log2([knots[0] or knots[1] / 2, *knots[1:]])
    places = _blend(knots, places[None].astype(float), xs)[0]
    return np.diff([places[0], *(places[1:] + places[:-1]) / 2, places[-1]])


def _blend(knots: NDArray[Any], table: Floats, xs: NDArray[Any]) -> Floats:
    """Along the last axis. Where no choice ran at both ends, those at the upper one hold."""
    lower = np.maximum(np.searchsorted(knots, xs, "right") - 1, 0)
    upper = np.minimum(np.searchsorted(knots, xs), len(knots) - 1)
    places = np.array([knots[lower], xs, knots[upper]], float)
    low, here, high = np.log(places, out=places, where=places.min(axis=0) > 0)
    share = np.divide(here - low, high - low, out=np.zeros(len(xs)), where=high > low)
    blended = table[..., lower] + share * (table[..., upper] - table[..., lower])
    return np.where(np.isnan(blended).all(axis=0), table[..., upper], blended)
