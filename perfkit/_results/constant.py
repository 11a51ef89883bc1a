"""The one constant that serves several machines best."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from perfkit._machine.octaves import octave_widths
from perfkit._results.choices import as_result, just_above
from perfkit._results.constant_report import TOLERANCE, Threshold
from perfkit._results.decision import decide
from perfkit._results.regret import (
    at_thresholds,
    checked_threshold,
    log_ratios,
    regret,
    sides,
)
from perfkit._results.result import Result
from perfkit._results.territory import Floats


def best_threshold(
    results: Any,
    *,
    current: float | None = None,
    below: str | None = None,
    above: str | None = None,
    tolerance: float = TOLERANCE,
) -> Threshold:
    """The roundest constant, in work, with about the least worst-case regret over all results.

    Each result is judged by its own timings alone, so their machines and sizes may differ.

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
    curves = [(result.work, log_ratios(result, below, above)) for result in each]
    values = _candidates(each)
    costs = np.array([_costs(*curve, np.array(values, float)) for curve in curves])
    worst, mean = costs[:, 0].max(axis=0), costs[:, 1].mean(axis=0)
    if worst.min() == math.inf:
        raise ValueError(
            f"every threshold sends some size to a kernel that failed or was skipped there; "
            f"check that below={below!r} and above={above!r} are the right way round"
        )
    # Where one size sets the worst case whatever the constant, the mean still tells them apart.
    good = worst <= worst.min() + tolerance
    first = last = int(np.argmin(np.where(good, mean, np.inf)))
    good &= mean <= mean[first] + tolerance
    while first > 0 and good[first - 1]:
        first -= 1
    while last + 1 < len(values) and good[last + 1]:
        last += 1
    value = values[min(range(first, last + 1), key=lambda i: (_clutter(values[i]), worst[i]))]
    regrets = tuple(regret(result, value, below=below, above=above) for result in each)
    plateau = values[first], values[last]
    decision = None
    if current is not None:
        is_on_plateau = plateau[0] <= current <= plateau[1]
        decision = decide(each, (below, above), current, value, is_on_plateau, tolerance)
    return Threshold(value, plateau, below, above, current, regrets, named, tolerance, decision)


def _named(results: Any) -> list[tuple[str, Result]]:
    if isinstance(results, Mapping):
        named = [(str(name), as_result(result)) for name, result in results.items()]
    else:
        several = isinstance(results, Iterable) and not isinstance(results, str)
        each = map(as_result, results if several else [results])
        named = [(", ".join(filter(None, [str(r.machine), r.title])), r) for r in each]
    if not named:
        raise ValueError("there must be at least one result")
    names = [name for name, _ in named]
    return [
        (f"{name} ({place + 1})" if names.count(name) > 1 else name, result)
        for place, (name, result) in enumerate(named)
    ]


def _candidates(results: Sequence[Result]) -> list[float]:
    """Always, never, both sides of each measured work, and the three-digit numbers in range."""
    measured = np.concatenate([result.work for result in results]).tolist()
    low, high = min((work for work in measured if work > 0), default=1), max(measured)
    powers = range(math.floor(math.log10(low)) - 2, math.ceil(math.log10(max(low, high))))
    numbers = [float(f"{digits}e{power}") for power in powers for digits in range(100, 1000)]
    if isinstance(low, int):
        numbers = [int(number) for number in numbers if number.is_integer()]
    inside = (number for number in numbers if low <= number <= high)
    return sorted({0, *measured, *map(just_above, measured), *inside, math.inf})


def _costs(work: Floats, gaps: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
    """The worst and the mean regret of each threshold in one result."""
    order = [index for index in np.argsort(work) if not np.isnan(gaps[index])]
    work, gaps = work[order], gaps[order]
    shares = octave_widths(work) / octave_widths(work).sum()
    late, early = np.expm1(np.maximum(gaps, 0)), np.expm1(np.maximum(-gaps, 0))
    split = np.searchsorted(work, thresholds)

    def combined(how: np.ufunc, left: Floats, right: Floats) -> Floats:
        before = how.accumulate(np.append(0, left))
        after = how.accumulate(np.append(0, right[::-1]))[::-1]
        return np.asarray(how(before, after)[split])

    at_edge, _ = at_thresholds(work, np.array([gaps, np.zeros_like(gaps)]), 0, 1, thresholds)
    worst = np.maximum(combined(np.maximum, late, early), at_edge)
    return worst, combined(np.add, late * shares, early * shares)


def _clutter(value: float) -> tuple[int, bool, bool]:
    """Least for no threshold at all; then few digits, and of those 1, then a final 5."""
    if value in (0, math.inf):
        return 0, value == 0, False
    digits = repr(float(value)).partition("e")[0].replace(".", "").strip("0")
    return len(digits), digits != "1", digits[-1] != "5"
