"""What a constant threshold, or a rule written by hand, costs on a sweep or a map."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from perfkit._machine.text import one_line
from perfkit._results.calls import doubts, saving, timed_part
from perfkit._results.choosing.choices import as_result, timings_of
from perfkit._results.choosing.workload import Choices, Weights, Workload
from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._results.stats.crossovers import Crossover
from perfkit._results.wording.units import (
    format_loss,
    format_size,
    format_speed,
    format_speed_limits,
)
from perfkit._rules.regret import beside_thresholds
from perfkit._rules.rule import Choice
from perfkit._rules.timings import Timings, converted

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
        low, high: The 95% limits of `mean`; NaN for timings with no spread.
    """

    threshold: Any
    below: Any
    above: Any
    mean: float
    worst: float
    worst_size: Any
    low: float = math.nan
    high: float = math.nan
    _spent: str = ""  # what that means for a recorded program

    def __repr__(self) -> str:
        rule = "" if self.below is None else describe(self.threshold, self.below, self.above) + ": "
        size = format_size(self.worst_size)
        if math.isinf(self.worst):
            return f"{rule}size {size} goes to a kernel that failed or was skipped there"
        loss = loss_in_words(self.mean, self.worst, f"size {size}", (self.low, self.high))
        return f"{rule}it {loss}{self._spent}"


def loss_in_words(mean: float, worst: float, where: str, limits: Sequence[float] = ()) -> str:
    if worst < _UNSEEN:
        return "loses nothing against the fastest at any size"
    average = "loses nothing on average"
    if mean >= _UNSEEN:
        average = f"{format_speed(1 / (1 + mean), 'the fastest')} on average"
        if limits and math.isfinite(sum(limits)):
            speeds = (1 / (1 + each) for each in (mean, limits[1], limits[0]))
            average += f" (95% interval {format_speed_limits(*speeds)})"
    return f"{average}, and at worst takes {format_loss(worst)}, at {where}"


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
            ones. On a map, a function of x and y. Or what `record` gave, whose calls then weigh
            by their time. By default each octave weighs the same.
    """
    found = result if callable(threshold) and isinstance(result, Map) else as_result(result)
    if callable(threshold):
        if (below, above) != (None, None):
            raise TypeError("below= and above= go with a threshold; a function returns the label")
        labels, t, choose = found.labels, None, labelling(threshold, found.labels)
    else:
        t = checked_threshold("threshold", threshold)
        labels = below, above = sides([as_result(found)], below, above)
        pair_timings(as_result(found), below, above)

        def choose(*point: float) -> Choice:
            return Choice(labels[point[0] >= t])

    workload = Workload(found, labels, weights)
    timings, sizes = workload.timings, workload.sizes
    if not (counted := timings.weights > 0).any():
        raise ValueError("no recorded call lies within the measured sizes")
    choices = np.zeros(len(sizes), np.intp)
    choices[counted] = [labels.index(choose(*point).name) for point in workload.points(counted)]
    cost = replace(regret_of(workload, choices), threshold=t, below=below, above=above)
    for work, worst in beside_thresholds(choose, timings) if weights is None else ():
        if worst > cost.worst:
            (size,) = converted([work], timings.x, np.array(sizes))
            size = round(size) if type(sizes[0]) is int else size
            cost = replace(cost, worst=worst, worst_size=size)
    return cost


def regret_of(workload: Workload, choices: Choices) -> Regret:
    """At the workload's own points, of which some have a weight."""
    counted = workload.shares > 0
    each = np.where(counted, workload.under(choices, workload.regrets), 0)
    mean, worst = float(each @ workload.shares), int(np.where(counted, each, -1).argmax())
    low, high, spent = mean, mean, ""
    if mean < math.inf:
        low, high = workload.limits(choices)
    if workload.calls and mean < math.inf:
        seconds = workload.seconds(choices)
        part = timed_part(workload.calls, seconds, workload.outside)
        best = saving(workload.calls, part * mean / (1 + mean))
        warnings = doubts(workload.calls, seconds, workload.outside)
        spent = " ".join([f". The fastest choices {best}.", *warnings]).removesuffix(".")
    size, limits = workload.sizes[worst], (min(low, mean), max(high, mean))
    return Regret(None, None, None, mean, float(each[worst]), size, *limits, spent)


def labelling(function: Callable[..., Any], labels: Sequence[str]) -> Callable[..., Choice]:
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
