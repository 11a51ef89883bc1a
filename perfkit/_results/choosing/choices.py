"""A sweep or a map as the plain arrays that rules are fitted to."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from perfkit._machine.services import serve
from perfkit._results.cases import Cases
from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._results.stats.interval import MISS
from perfkit._results.warning import require_right, unfit
from perfkit._rules.fitting import TOLERANCE, fit
from perfkit._rules.rule import Choice, Rule
from perfkit._rules.timings import Timings, measured


def as_result(data: Any) -> Result:
    if isinstance(data, Result):
        return data
    if isinstance(data, Map):
        raise TypeError("a map has no single threshold: pass map.slice(y=...) or map.slices")
    if isinstance(data, Cases):
        first = next(iter(data))
        raise TypeError(
            f"this takes one case at a time: pass cases[{first!r}], or a file that it was saved to"
        )
    if not hasattr(data, "timings_s"):
        raise TypeError(
            f"expected one result of sweep(), load() or perfplot.bench(), got {type(data).__name__}"
        )
    return cast(Result, serve("from perfplot", data))


def has_own_work(result: Result) -> bool:
    return not np.array_equal(result.work, result.n_range)


def timings_of(result: Result, labels: Sequence[str]) -> Timings:
    """Over work. Times are paired by visit, so that a drift which kernels share cancels.

    A lag behind the fastest is in doubt by a margin that holds at all sizes, unless it is a loss.
    """
    kernels = [result._index(label) for label in labels]
    ranking = result._ranking.among(kernels)
    logs = np.full((len(kernels), len(result.work)), np.nan)
    doubts, errors = noise = np.zeros((2, *logs.shape))
    for index, ranked in ranking.by_size.items():
        cells = {kernel: result.samples[kernel][index] for kernel in ranked}
        base = max(ranked, key=lambda kernel: len(cells[kernel]))  # it shares the most rounds
        for row, kernel in enumerate(kernels):
            if ratio := ranking.estimates.ratio(kernel, base, index, of_all=True):
                logs[row, index] = ratio.value + math.log(result.timings_s[base, index])
        best = kernels[int(np.nanargmin(logs[:, index]))]
        for row, kernel in enumerate(kernels):
            if ratio := ranking.estimates.ratio(kernel, best, index, of_all=True):
                doubts[row, index] = ratio.margin(MISS / len(ranking.by_size))
                errors[row, index] = ratio.error + ratio.slack
        # Or a rule would pass over a crossover that the verdict names.
        doubts[[kernel in ranking.beaten[index] for kernel in kernels], index] = 0
    noise[..., list(ranking.spikes)] = 100
    return measured([Choice(label) for label in labels], result.work, logs, *noise)


def rows_of(found: Result | Map, labels: Sequence[str]) -> list[Timings]:
    """One row for a sweep. For a map, one for each slice with timings, over x and not work."""
    if isinstance(found, Result):
        rows = [timings_of(found, labels)]
    else:
        rows = [
            measured(own.choices, row.n_range, own.logs, own.doubts, own.errors)._replace(
                y=np.full(len(row.n_range), y)
            )
            for y, row in zip(found.y_range, found.slices, strict=True)
            for own in [timings_of(row, labels)]
        ]
    if not (rows := [row for row in rows if row.weights.any()]):
        raise ValueError(f"there are no timings of {list(labels)}")
    return rows


def usable(found: Result | Map, labels: Sequence[str]) -> tuple[list[str], list[str]]:
    """The kernels that a rule may choose from, and a sentence on each of the others."""
    causes = unfit(found.warnings, labels)
    if not (kept := [label for label in labels if label not in causes]):
        kept = [labels[0]]  # then the timings play no part
        require_right(found.warnings, kept)
    others = (label for label in labels if label not in kept)
    return kept, [f"'{label}' is never chosen, since {causes[label]}." for label in others]


def fitted(
    found: Result | Map,
    labels: Sequence[str],
    max_branches: int | None = None,
    tolerance: float = TOLERANCE,
) -> Rule:
    rows = rows_of(found, labels)
    if len(amounts := rows[0].x[rows[0].weights > 0]) > 1 and not np.ptp(amounts):
        raise ValueError(f"the work is {amounts[0]} at every size, so no threshold can part them")
    return fit(rows, max_branches, tolerance)
