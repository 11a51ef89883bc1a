"""What a constant threshold costs."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from perfkit._machine.octaves import octave_widths
from perfkit._results.choices import as_result
from perfkit._results.crossovers import Crossover
from perfkit._results.result import Result
from perfkit._results.sheet import one_line
from perfkit._results.territory import Floats, scaled
from perfkit._results.units import format_size

Weights = Iterable[float] | Mapping[Any, float] | Callable[[Any], float] | None


@dataclass(frozen=True, repr=False)
class Regret:
    """The cost of running `above` where `work >= threshold`, and `below` elsewhere.

    Attributes:
        mean, worst: The chosen kernel's time over that of the faster of the two, less one: 0.25
            is 25% slower. Infinite if a size goes to a kernel that failed or was skipped there.
            Without weights, `worst` includes the interpolated cost at the threshold itself.
        worst_size: The size, not the work, at which the regret is `worst`.
    """

    threshold: float
    below: str
    above: str
    mean: float
    worst: float
    worst_size: float

    def __repr__(self) -> str:
        rule = describe(self.threshold, self.below, self.above)
        size = format_size(self.worst_size)
        if math.isinf(self.worst):
            return f"{rule}: size {size} goes to a kernel that failed or was skipped there"
        where = f", at size {size}" if self.worst else ""
        return f"{rule}: mean regret {self.mean:.1%}, worst {self.worst:.1%}{where}"


def regret(
    result: Any,
    threshold: float,
    *,
    below: str | None = None,
    above: str | None = None,
    weights: Weights = None,
) -> Regret:
    """What the code `above if work >= threshold else below` loses against the faster one.

    Args:
        threshold: In work. 0 is always and `math.inf` is never.
        below, above: Labels. They may be left out for "serial" and "parallel", or where the result
            has one crossover.
        weights: How often each size occurs: one number for each of `result.n_range`, a function
            that gives those, or a dict of size to weight, whose sizes may lie between measured
            ones. By default each octave of work weighs the same.
    """
    result, t = as_result(result), checked_threshold("threshold", threshold)
    below, above = sides([result], below, above)
    sizes, work, gaps, shares = _mix(result, log_ratios(result, below, above), weights)
    losses = np.expm1(np.maximum(np.where(work >= t, -gaps, gaps), 0))
    worst = int(np.argmax(losses))
    mean = float(np.average(losses, weights=shares))
    if weights is None:
        logs = np.array([gaps, np.zeros_like(gaps)])
        (cost,), (where,) = at_thresholds(work, logs, 0, 1, np.array([t], float))
        if cost > losses[worst]:
            return Regret(t, below, above, mean, float(cost), _size_at(where, work, sizes))
    return Regret(t, below, above, mean, float(losses[worst]), sizes[worst])


def at_thresholds(
    work: Floats, logs: Floats, below: int, above: int, thresholds: Floats
) -> tuple[Floats, Floats]:
    """The regret on the worse side of each threshold, and the work there.

    `logs` holds log times as kernels x sizes. Without this cost, a coarse grid would make a wide
    gap between two sizes look free.
    """
    known = np.flatnonzero(np.isfinite(logs[[below, above]]).all(axis=0))
    known = known[np.argsort(work[known])]
    costs = np.zeros((2, len(thresholds)))
    places = np.array([thresholds, thresholds])
    if work.dtype.kind == "i":
        places = np.ceil(places) - [[1], [0]]
    if len(known):
        ends = work[known[0]], work[known[-1]]
        inside = (ends[0] < thresholds) & (thresholds <= ends[1])
        for side, kernel in enumerate((below, above)):
            at, knots = scaled(places[side, inside], ends), scaled(work[known], ends)
            times = np.array([np.interp(at, knots, row[known]) for row in logs])
            costs[side, inside] = np.expm1(times[kernel] - np.fmin.reduce(times, axis=0))
    worse = costs.argmax(axis=0), np.arange(len(thresholds))
    return costs[worse], places[worse]


def _size_at(amount: float, work: Floats, sizes: Sequence[float]) -> float:
    order = np.argsort(work)
    logarithmic = min(work.min(), *sizes) > 0
    there, back = (np.log, np.exp) if logarithmic else (np.asarray, np.asarray)
    size = float(back(np.interp(there(amount), there(work[order]), there(sizes)[order])))
    return round(size) if isinstance(sizes[0], int) else float(f"{size:.12g}")


def describe(threshold: float, below: str, above: str) -> str:
    if threshold == math.inf:
        return one_line(f"always '{below}', never '{above}'")
    if threshold == 0:
        return one_line(f"always '{above}', never '{below}'")
    return one_line(f"'{above}' where work >= {format_size(threshold)}, else '{below}'")


def checked_threshold(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number (math.inf is never), got {value!r}")
    if not float(value) >= 0:
        raise ValueError(f"{name} must be 0 or more (math.inf is never), got {value!r}")
    return int(value) if isinstance(value, int | np.integer) else float(value)


def log_ratios(result: Result, below: str, above: str) -> Floats:
    """Positive where `above` is faster; infinite where just one ran, and NaN where neither did.

    Times are paired by round, so that a drift which both kernels share cancels.
    """
    pair = result._index(below), result._index(above)
    a, b = result.timings_s[list(pair)]
    if not np.isfinite(a * b).any():
        raise ValueError(f"{below!r} and {above!r} were not both timed at any size")
    if result.work.min() < 0:
        raise ValueError(f"work must not be negative, got {result.work.min()}")
    ratios = (result._contest.estimates.overall(*pair, index) for index in range(len(a)))
    gaps = np.array([ratio.value if ratio else np.nan for ratio in ratios])
    gaps[np.isnan(a) & ~np.isnan(b)] = np.inf
    gaps[np.isnan(b) & ~np.isnan(a)] = -np.inf
    return np.asarray(gaps)


def sides(results: Sequence[Result], below: str | None, above: str | None) -> tuple[str, str]:
    """The labels on either side of the threshold, inferred only where there is no doubt."""
    first = results[0]
    below, above = (None if s is None else first.labels[first._index(s)] for s in (below, above))
    if below is not None and above is not None:
        if below == above:
            raise ValueError(f"below and above must differ, but both are {below!r}")
        return below, above
    labels = [label for label in first.labels if all(label in each.labels for each in results)]
    if len(labels) < 2:
        raise ValueError(f"a threshold needs two kernels that every result has, got {labels}")
    if len(labels) == 2 and (below, above) != (None, None):
        pairs = {(labels[0], labels[1]), (labels[1], labels[0])}
    elif {"serial", "parallel"} <= set(labels):
        pairs = {("serial", "parallel")}
    else:
        pairs = {in_work(each, c)[:2] for each in results for c in each.crossovers()}
    fitting = [(a, b) for a, b in pairs if below in (None, a) and above in (None, b)]
    if len(fitting) != 1:
        raise ValueError(
            "cannot tell which kernel your code runs on each side of the threshold: "
            f"pass below= and above=, from the labels {labels}"
        )
    return fitting[0]


def in_work(result: Result, crossover: Crossover) -> tuple[str, str, float, float]:
    """A crossover's `below`, `above`, `low` and `high` by rising work, which may fall with size."""
    low, high = result.work[np.searchsorted(result.n_range, [crossover.low, crossover.high])]
    if low > high:
        return crossover.above, crossover.below, high, low
    return crossover.below, crossover.above, low, high


def _mix(
    result: Result, gaps: Floats, weights: Weights
) -> tuple[list[float], Floats, Floats, Floats]:
    """The sizes that count, with their work, log ratios and weights."""
    sizes, work = result.n_range, result.work
    timed = ~np.isnan(gaps)
    if weights is None:
        return sizes[timed].tolist(), work[timed], gaps[timed], octave_widths(work[timed])
    if hasattr(weights, "items"):  # a pandas Series of counts, too
        mix = dict(weights.items())
        shares = _checked_weights(mix.values())
        sizes, shares = np.array(list(mix))[shares > 0], shares[shares > 0]
        work, gaps = _between(result, gaps, sizes)
    elif callable(weights):
        shares = _checked_weights(map(weights, sizes.tolist()))
    elif len(shares := _checked_weights(weights)) != len(sizes):
        raise ValueError(
            f"weights has {len(shares)} entries for {len(sizes)} sizes (refined ones included); "
            "a dict of size to weight may have any number"
        )
    counted = (shares > 0) & ~np.isnan(gaps)
    if not counted.any():
        raise ValueError("no size with a weight above 0 was timed")
    return sizes[counted].tolist(), work[counted], gaps[counted], shares[counted]


def _checked_weights(weights: Any) -> Floats:
    try:
        shares = np.array([float(weight) for weight in weights])
    except (TypeError, ValueError) as error:
        raise TypeError(f"weights must be a list, dict or function of numbers: {error}") from error
    if not (np.isfinite(shares) & (shares >= 0)).all() or not shares.any():
        raise ValueError("weights must be finite and not negative, and not all 0")
    return shares


def _between(result: Result, gaps: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The work and log ratio at any sizes in the measured range."""
    timed = ~np.isnan(gaps)
    known, work = result.n_range[timed], result.work[timed]
    ends = known[0].item(), known[-1].item()
    if sizes.dtype.kind not in "iuf":
        raise TypeError(f"the keys of weights must be sizes, got {sizes.tolist()[0]!r}")
    for size in sizes.tolist():
        if not ends[0] <= size <= ends[1]:
            low, high = map(format_size, ends)
            raise ValueError(f"weights has size {size}, outside the measured {low} to {high}")
    at, knots = scaled(sizes, ends), scaled(known, ends)
    if work.min() > 0 and ends[0] > 0:
        amounts = np.exp(np.interp(at, knots, np.log(work)))
    else:
        amounts = np.interp(sizes, known, work)
    # Rounding must not move work that equals the threshold to its other side.
    amounts = np.array([float(f"{amount:.13g}") for amount in amounts])
    return amounts, np.interp(at, knots, gaps[timed])
