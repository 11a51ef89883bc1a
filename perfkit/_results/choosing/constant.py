"""The one constant that serves several machines best."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np

from perfkit._results.choosing.choices import as_result, fitted
from perfkit._results.choosing.constant_decision import decide
from perfkit._results.choosing.constant_report import Threshold
from perfkit._results.choosing.regret import checked_threshold, pair_timings, regret, sides
from perfkit._results.result import Result
from perfkit._results.warning import require_right
from perfkit._results.wording.sharing import by_name
from perfkit._rules.fitting import TOLERANCE, cut_costs, plateau
from perfkit._rules.regret import regrets
from perfkit._rules.timings import Floats, Timings, fine_values


def best_threshold(
    results: Any,
    *,
    current: float | None = None,
    below: str | None = None,
    above: str | None = None,
    tolerance: float = TOLERANCE,
) -> Threshold:
    """The roundest constant, in work, with about the least worst-case regret over all results.

    Each result is judged by its own timings alone, so their machines and sizes may differ. For
    one result it is the threshold that `dispatcher` and `export` use.

    Args:
        results: One result, a list, or a dict that names them.
        current: The constant in use. The answer then has a `decision` on replacing it, and the
            `gain` from that. It does not change `value`.
        below, above: Labels, as for `regret`.
        tolerance: How much more regret than the least still counts as being as good.
    """
    named = _named(results)
    each = [result for _, result in named]
    current = None if current is None else checked_threshold("current", current)
    tolerance = checked_threshold("tolerance", tolerance)
    below, above = sides(each, below, above)
    tables = []
    for name, result in named:
        try:
            require_right(result.warnings, (below, above))
            tables.append(pair_timings(result, below, above))
        except ValueError as error:
            raise ValueError(f"in {name!r}, {error}" if named[1:] else str(error)) from None
    values = fine_values(np.concatenate([result.work for result in each]))
    cuts = sorted({0, *values.tolist(), math.inf})
    costs = np.array([_costs(table, values, cuts) for table in tables])
    worst, mean = costs[:, 0].max(axis=0), costs[:, 1].mean(axis=0)
    if worst.min() == math.inf:
        raise ValueError(
            f"every threshold sends some size to a kernel that failed or was skipped there; "
            f"check that below={below!r} and above={above!r} are the right way round"
        )
    value, low, high = plateau(cuts, worst, mean, tolerance)
    if len(each) == 1:
        with suppress(ValueError):  # no rule fits, so there is none to agree with
            value = _as_fitted(each[0], (below, above), (value, low, high), tolerance)
        low, high = min(low, value), max(high, value)
    at_value = tuple(regret(result, value, below=below, above=above) for result in each)
    decision = None
    if current is not None:
        decision = decide(each, (below, above), current, value, low <= current <= high, tolerance)
    return Threshold(
        value, (low, high), below, above, current, at_value, named, tolerance, decision
    )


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


def _named(results: Any) -> list[tuple[str, Result]]:
    several = isinstance(results, Iterable) and not isinstance(results, str)
    given = results.values() if isinstance(results, Mapping) else results if several else [results]
    if not (each := list(map(as_result, given))):
        raise ValueError("there must be at least one result")
    return list(by_name(each, results if isinstance(results, Mapping) else ()).items())
