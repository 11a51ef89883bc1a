"""What a constant threshold, or a rule written by hand, costs on a sweep or a map."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from perfkit._machine.text import one_line
from perfkit._results.choosing.choices import as_result, rows_of, timings_of
from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._results.stats.crossovers import Crossover
from perfkit._results.wording.units import format_loss, format_size, format_speed
from perfkit._rules.regret import cost
from perfkit._rules.rule import Choice
from perfkit._rules.timings import Floats, Timings, converted, stacked

Weights = Iterable[float] | Mapping[Any, float] | Callable[..., float] | None

_UNSEEN = 0.0005  # a loss that rounds to nothing


@dataclass(frozen=True, repr=False)
class Regret:
    """The cost of a function, or of running `above` where `work >= threshold`, else `below`.

    Attributes:
        threshold, below, above: None for a function.
        mean, worst: The chosen kernel's time over that of the fastest, less one: 0.25 is 25%
            slower. Infinite if a size goes to a kernel that failed or was skipped there. On a
            sweep without weights, `worst` includes the interpolated cost at each threshold.
        worst_size: The size, not the work, at which the regret is `worst`. On a map, (x, y).
    """

    threshold: Any
    below: Any
    above: Any
    mean: float
    worst: float
    worst_size: Any

    def __repr__(self) -> str:
        rule = "" if self.below is None else describe(self.threshold, self.below, self.above) + ": "
        size = format_size(self.worst_size)
        if math.isinf(self.worst):
            return f"{rule}size {size} goes to a kernel that failed or was skipped there"
        return f"{rule}it {loss_in_words(self.mean, self.worst, f'size {size}')}"


def loss_in_words(mean: float, worst: float, where: str) -> str:
    if worst < _UNSEEN:
        return "loses nothing against the fastest at any size"
    average = format_speed(1 / (1 + mean), "the fastest") if mean >= _UNSEEN else "loses nothing"
    return f"{average} on average, and at worst takes {format_loss(worst)}, at {where}"


def regret(
    result: Any,
    threshold: float | Callable[..., str],
    *,
    below: str | None = None,
    above: str | None = None,
    weights: Weights = None,
) -> Regret:
    """What the code `above if work >= threshold else below` loses, or what a function does.

    Args:
        threshold: In work. 0 is always and `math.inf` is never. Or a function of the work, or of
            a map's x and y, that returns a label; it is judged against all the kernels.
        below, above: Labels. They may be left out for "serial" and "parallel", or where the result
            has one crossover.
        weights: How often each size occurs: one number for each of `result.n_range`, a function
            that gives those, or a dict of size to weight, whose sizes may lie between measured
            ones. On a map, a function of x and y. By default each octave weighs the same.
    """
    found = result if callable(threshold) and isinstance(result, Map) else as_result(result)
    if callable(threshold):
        if (below, above) != (None, None):
            raise TypeError("below= and above= go with a threshold; a function returns the label")
        rows, t, choose = rows_of(found, found.labels), None, _labelling(threshold, found.labels)
    else:
        t = checked_threshold("threshold", threshold)
        pair = below, above = sides([as_result(found)], below, above)
        rows, choose = [pair_timings(as_result(found), *pair)], lambda x: Choice(pair[x >= t])
    if isinstance(found, Map):
        if not (weights is None or callable(weights)):
            raise TypeError("on a map, weights must be a function of x and y")
        timings = stacked(rows)
        sizes: list[Any] = list(
            zip(timings.x.tolist(), np.asarray(timings.y).tolist(), strict=True)
        )
        timings = _weighted(timings, [weights(*point) for point in sizes]) if weights else timings
    else:
        sizes, timings = _mix(found, rows[0], weights)
    mean, worst, work, index = cost(choose, timings, at_thresholds=weights is None)
    size = converted([work], timings.x, np.array(sizes))[0] if index is None else sizes[index]
    return Regret(t, below, above, mean, worst, round(size) if type(sizes[0]) is int else size)


def _labelling(function: Callable[..., Any], labels: Sequence[str]) -> Callable[..., Choice]:
    def choose(*point: float) -> Choice:
        answer = function(*point)
        # An exported tunable returns a name and parameters.
        label = str(Choice(*answer) if isinstance(answer, tuple) and answer[1:] else answer)
        if label not in labels:
            raise ValueError(
                f"the function returned {answer!r} for {format_size(point)}, and the labels are "
                f"{list(labels)}"
            )
        return Choice(label)

    return choose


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


def pair_timings(result: Result, below: str, above: str) -> Timings:
    timings = timings_of(result, (below, above))
    if np.isnan(timings.logs).any(axis=0).all():
        raise ValueError(f"{below!r} and {above!r} were not both timed at any size")
    if result.work.min() < 0:
        raise ValueError(f"work must not be negative, got {result.work.min()}")
    return timings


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


def _mix(result: Result, timings: Timings, weights: Any) -> tuple[list[Any], Timings]:
    """The sizes that count, and the timings at them."""
    sizes = result.n_range.tolist()
    if weights is None:
        return sizes, timings
    if not hasattr(weights, "items"):
        return sizes, _weighted(timings, map(weights, sizes) if callable(weights) else weights)
    mix = dict(weights.items())  # a pandas Series of counts, too
    shares, known = _checked_weights(mix.values()), result.n_range[timings.weights > 0]
    wanted = np.array(list(mix))[shares > 0]
    if wanted.dtype.kind not in "iuf":
        raise TypeError(f"the keys of weights must be sizes, got {wanted.tolist()[0]!r}")
    for size in wanted[~((known[0] <= wanted) & (wanted <= known[-1]))]:
        low, high = format_size(known[0]), format_size(known[-1])
        raise ValueError(f"weights has size {size}, outside the measured {low} to {high}")
    work = np.array(converted(wanted, result.n_range, result.work))
    between = timings._replace(x=result.n_range).at(wanted)
    return wanted.tolist(), between._replace(x=work, weights=shares[shares > 0])


def _weighted(timings: Timings, weights: Any) -> Timings:
    if len(shares := _checked_weights(weights)) != len(timings.x):
        raise ValueError(
            f"weights has {len(shares)} entries for {len(timings.x)} sizes (refined ones "
            "included); a dict of size to weight may have any number"
        )
    if not (shares := shares * (timings.weights > 0)).any():
        raise ValueError("no size with a weight above 0 was timed")
    return timings._replace(weights=shares)


def _checked_weights(weights: Any) -> Floats:
    try:
        shares = np.array([float(weight) for weight in weights])
    except (TypeError, ValueError) as error:
        raise TypeError(f"weights must be a list, dict or function of numbers: {error}") from error
    if not (np.isfinite(shares) & (shares >= 0)).all() or not shares.any():
        raise ValueError("weights must be finite and not negative, and not all 0")
    return shares
