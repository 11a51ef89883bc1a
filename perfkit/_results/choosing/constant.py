"""The one constant that serves several machines, or several kinds of input, best."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any, overload

import numpy as np

from perfkit._results.choosing import memory
from perfkit._results.choosing.choices import fitted
from perfkit._results.choosing.constant_report import Threshold
from perfkit._results.choosing.decision import undecided
from perfkit._results.choosing.new_rule import NewRule, best_rule, by_function
from perfkit._results.choosing.parts import Part, parts_of
from perfkit._results.choosing.regret import checked_threshold, pair_timings, regret, sides
from perfkit._results.choosing.replacing import NEVER_NEAR, by_threshold, decide, gain
from perfkit._results.choosing.workload import Weights, Workload
from perfkit._results.result import Result
from perfkit._results.warning import require_right
from perfkit._results.wording.units import format_size
from perfkit._rules.fitting import TOLERANCE, cut_costs, plateau
from perfkit._rules.regret import regrets
from perfkit._rules.timings import Demand, Floats, Timings, fine_values

_NEAR = 2  # times a threshold, or that part of it


@overload
def best_threshold(
    results: Any,
    *,
    current: float | None = ...,
    below: str | None = ...,
    above: str | None = ...,
    tolerance: float = ...,
    weights: Weights = ...,
    max_memory: float | None = ...,
) -> Threshold: ...
@overload
def best_threshold(
    results: Any,
    *,
    current: Callable[..., str],
    tolerance: float = ...,
    weights: Weights = ...,
    max_memory: float | None = ...,
) -> NewRule: ...
def best_threshold(
    results: Any,
    *,
    current: float | Callable[..., str] | None = None,
    below: str | None = None,
    above: str | None = None,
    tolerance: float = TOLERANCE,
    weights: Weights = None,
    max_memory: float | None = None,
) -> Threshold | NewRule:
    """The roundest constant, in work, with about the least worst-case regret over all results.

    Each result is judged by its own timings alone, so their machines and sizes may differ. For
    one result it is the threshold that `dispatcher` and `export` use.

    Args:
        results: One result or set of cases, a list of them, or a dict that names them.
        current: The constant in use. The answer then has a `decision` on replacing it, and the
            `gain` from that. Or the function in use, as for `regret`: the results may then be
            maps, and `value` is a rule.
        below, above, weights: As for `regret`.
        tolerance: How much more regret than the least still counts as being as good.
        max_memory: No size may take more than this multiple of its memory under `current`.
    """
    parts, tolerance = (
        parts_of(results, callable(current)),
        checked_threshold("tolerance", tolerance),
    )
    limit = memory.checked_limit(max_memory, current)
    if callable(current):
        if (below, above) != (None, None):
            raise TypeError("below= and above= go with a threshold; a function returns the label")
        return best_rule(parts, current, by_function(current), tolerance, weights, limit)
    current = None if current is None else checked_threshold("current", current)
    pair = sides([part.found for part in parts], below, above)
    if not (weights is None or callable(weights) or hasattr(weights, "items")):
        weights = list(weights)
    return best_constant(parts, pair, current, tolerance, weights, limit)


def best_constant(
    parts: Sequence[Part],
    pair: tuple[str, str],
    current: float | None,
    tolerance: float,
    weights: Weights,
    limit: float | None,
    may_be_zero: bool = True,
) -> Threshold:
    workloads, each = [], [part.found for part in parts]
    for name, _, result in parts:
        try:
            require_right(result.warnings, pair)
            pair_timings(result, *pair)
            workloads.append(Workload(result, pair, weights))
        except ValueError as error:
            raise ValueError(f"in {name!r}, {error}" if parts[1:] else str(error)) from None
    values = fine_values(np.concatenate([result.work for result in each]))
    weighed = [result for result in each if limit or result.peak_bytes is not None]
    everywhere = [_at_all(result, pair, values, current) for result in weighed]
    least, most, bounds = 0.0, math.inf, ""
    if current is not None:
        least, most, bounds = _allowed(workloads, everywhere, current, limit)
    cuts = sorted({0, *values.tolist(), math.inf})
    if (least, most) != (0, math.inf):
        cuts = sorted({cut for cut in cuts if least < cut <= most or cut == least == 0} | {current})
    costs = np.array([_costs(workload.rows[0], values, cuts) for workload in workloads])
    worst, mean = costs[:, 0].max(axis=0), costs[:, 1].mean(axis=0)
    if worst.min() == math.inf:
        raise ValueError(
            f"every threshold sends some size to a kernel that failed or was skipped there; "
            f"check that below={pair[0]!r} and above={pair[1]!r} are the right way round"
        )
    value, low, high = plateau(cuts, worst, mean, tolerance)
    if weights is not None:
        called = np.array([_called_costs(workload, cuts) for workload in workloads])
        called[:, np.isinf(worst)] = np.inf
        _, low, high = plateau(cuts, called.max(axis=0), called.mean(axis=0), tolerance)
        # Among the values that suit these calls, the other sizes choose.
        _, first, last = plateau(cuts, called.max(axis=0), called.mean(axis=0), tolerance / 4)
        is_off = (np.array(cuts) < first) | (np.array(cuts) > last)
        value = plateau(cuts, np.where(is_off, np.inf, worst), mean, tolerance)[0]
    elif len(each) == 1 and not bounds:
        with suppress(ValueError):  # no rule fits, so there is none to agree with
            value = _as_fitted(each[0], pair, (value, low, high), tolerance)
    if not (value or may_be_zero):
        value = values[0].item()
    low, high, decision, more_memory = min(low, value), max(high, value), None, ""
    cost = partial(regret, below=pair[0], above=pair[1])
    if current is not None:
        old, new = by_threshold(current), by_threshold(value)
        works = {n for own in workloads for n in own.rows[0].x[own.rows[0].weights > 0].tolist()}
        rivals = [by_threshold(n) for n in {*works, most} if least < n <= most]
        now, then = (max(cost(result, t).worst for result in each) for t in (current, value))
        is_as_good = low <= current <= high
        decision = decide(workloads, old, new, rivals, (now, then), is_as_good, tolerance)
        if decision.word == "keep" and _is_far(workloads[0], current, value):
            decision = decision._replace(reason=NEVER_NEAR)
        more_memory = memory.clause(everywhere, old, new)
        if everywhere and not values[0] <= current <= values[-1]:  # so it also moves other sizes
            more_memory += " and perhaps more at sizes that were not measured" * (
                "times" in more_memory
            )
            if limit and decision.word == "change":
                reason = "To check max_memory, measure sizes on both sides of the current value."
                decision = undecided(reason, decision.gain)
    again = partial(
        best_constant,
        pair=pair,
        current=current,
        tolerance=tolerance,
        weights=weights,
        limit=limit,
        may_be_zero=may_be_zero,
    )
    return Threshold(
        value=value,
        plateau=(low, high),
        below=pair[0],
        above=pair[1],
        current=current,
        _parts=parts,
        _workloads=workloads,
        _weights=weights,
        _tolerance=tolerance,
        _decision=decision,
        _memory=more_memory,
        _bounds=bounds,
        _without_outliers=partial(_without_outliers, parts, again),
    )


def _without_outliers(
    parts: Sequence[Part], best: Callable[[Sequence[Part]], Threshold], whole: Threshold
) -> tuple[Threshold, dict[str, float]]:
    """The answer for the cases that one value can serve, and the best value of each other case."""
    cases = list(dict.fromkeys(part.case for part in parts))
    if whole.current is None or not cases[1:] or "" in cases:
        return whole, {}
    own = {case: best([part for part in parts if part.case == case]) for case in cases}
    work = np.concatenate([part.found.work for part in parts], dtype=float)
    ends = work[work > 0].min(initial=1e100) / _NEAR**2, work.max() * _NEAR**2
    places = {case: math.log(np.clip(each.value, *ends)) for case, each in own.items()}
    rest, today = whole, math.log(np.clip(whole.current, *ends))
    while cases[1:] and any(
        gain(own[c]._workloads, by_threshold(rest.value), by_threshold(own[c].value)).low
        > whole._tolerance
        for c in cases
    ):
        middle = np.median([today, *(places[case] for case in cases)])
        cases.remove(max(cases, key=lambda case: abs(places[case] - middle)))
        rest = best([part for part in parts if part.case in cases])
    return rest, {case: each.value for case, each in own.items() if case not in cases}


def _at_all(result: Result, pair: tuple[str, str], values: Any, current: float | None) -> Workload:
    """Also between the measured sizes, since memory may be greatest right at a threshold."""
    values = np.unique([*values, *[current] * (current is not None)])
    inside = values[(result.work.min() <= values) & (values <= result.work.max())]
    return Workload(result, pair, Demand(inside[:, None].astype(float), np.ones(len(inside))))


def _allowed(
    workloads: Sequence[Workload],
    everywhere: Sequence[Workload],
    current: float,
    limit: float | None,
) -> tuple[float, float, str]:
    """A new value lies above the first number and up to the second; and what says so.

    It moves no recorded call that was not timed, and no size past the limit on memory.
    """
    untimed = [own.timings.x[own.shares == 0] for own in workloads if own.calls]
    heavy = [
        own.timings.x[~(memory.factors(own, by_threshold(current)(own)) <= limit).all(axis=0)]
        for own in everywhere
        if limit
    ]
    fixed, said = np.concatenate([[], *untimed, *heavy]), ""
    least = fixed[fixed < current].max(initial=0)
    most = fixed[fixed >= current].min(initial=math.inf)
    if any(map(len, heavy)):
        ends = [f"above {format_size(least)}"] * bool(least)
        ends += [f"up to {format_size(most)}"] * bool(most < math.inf)
        said = f"max_memory={limit:g} allows only thresholds {' and '.join(ends)}."
    return float(least), float(most), said


def _is_far(workload: Workload, current: float, value: float) -> bool:
    x, low, high = workload.timings.x, min(current, value), max(current, value)
    return bool(workload.calls) and not ((low / _NEAR <= x) & (x <= high * _NEAR)).any()


def _as_fitted(
    result: Result, pair: tuple[str, str], own: tuple[float, float, float], tolerance: float
) -> float:
    """The fitted rule's threshold, if that rule is one that the pair's code can express."""
    value, low, high = own
    rule = fitted(result, sorted(pair, key=result.labels.index), None, tolerance)
    names = tuple(name for _, name in rule)
    if len(result.labels) > 2:
        for before, (start, name) in pairwise(fitted(result, result.labels, None, tolerance)):
            if (before[1], name) == pair and (names == pair or low <= start <= high):
                return start
    if names == pair:
        return rule[1][0]
    # With no crossover nothing is recommended, and the value is a candidate for `decide` to test.
    unbranched = {pair[:1]: math.inf, pair[1:]: 0} if result.crossovers(*pair) else {}
    return unbranched.get(names, value)


def _costs(timings: Timings, values: Any, cuts: list[float]) -> tuple[Floats, Floats]:
    """The worst and the mean regret of each cut, over the range in which one result has timings."""
    known = timings.x[timings.weights > 0]
    table = timings.at(values[(known.min() <= values) & (values <= known.max())])
    losses = regrets(table)
    losses[:, np.isinf(losses).any(axis=0) & ~np.isin(table.x, known)] = 0  # nothing says
    return cut_costs(table.x, table.weights / table.weights.sum(), losses, cuts)


def _called_costs(workload: Workload, cuts: list[float]) -> Floats:
    losses = np.nan_to_num(workload.regrets, posinf=0)  # failures are ruled out over all sizes
    return cut_costs(workload.timings.x, workload.shares, losses, cuts)[1]
