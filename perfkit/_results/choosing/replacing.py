"""Whether the timings that suggest a new choice also show that it beats the one in use."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from perfkit._results.choosing.decision import NO_CORES, Decision, Gain, gain_of, undecided
from perfkit._results.choosing.workload import Choices, Term, Workload
from perfkit._results.stats.interval import MISS, equal_limit
from perfkit._results.warning import falsely_timed
from perfkit._results.wording.units import format_size, join_words
from perfkit._rules.timings import Timings, points_of

Chooser = Callable[[Workload], Choices]

NEVER_NEAR = "Your calls never come near this threshold."


def by_threshold(threshold: float) -> Chooser:
    return lambda workload: (workload.timings.x >= threshold).astype(np.intp)


def gain(workloads: Sequence[Workload], old: Chooser, new: Chooser) -> Gain:
    """Choices that agree at the measured points are one candidate, and this may be the best."""
    terms = _terms(workloads, old, new)
    candidates = {p for w in workloads for row in w.rows for p in _timed_points(row)}
    weights = [term.weight / len(workloads) for term in terms]
    return gain_of([term.ratio for term in terms], weights, MISS / len(candidates))


def saved_time(workloads: Sequence[Workload], old: Chooser, found: Gain) -> str:
    """What a gain means for the recorded program, if there is one and its old time is known."""
    calls, expected = workloads[0].calls, float(np.mean([w.seconds(old(w)) for w in workloads]))
    if not (calls and 0 < expected < math.inf and math.isfinite(found.value)):
        return ""
    return found._for_calls(calls, expected, max(each.outside for each in workloads))


def decide(
    workloads: Sequence[Workload],
    current: Chooser,
    new: Chooser,
    rivals: Iterable[Chooser],
    worsts: tuple[float, float],
    is_as_good: bool,
    tolerance: float,
    noun: str = "value",
) -> Decision:
    """`worsts` are the worst regrets of the two, and `rivals` all else that might be chosen."""
    found, labels = gain(workloads, current, new), workloads[0].labels
    results = [result for workload in workloads for result in workload.results]
    if untrue := [name for w in workloads for name in falsely_timed(w.found.warnings, labels)]:
        names = join_words([f"'{name}'" for name in dict.fromkeys(untrue)])
        cure = "follow the warnings, and sweep anew"
        return undecided(f"The times of {names} may leave out the work, so {cure}.", found)
    if found.value == math.inf:
        reason = f"The current {noun} sends some size to a kernel that failed there."
        return Decision("change", found, reason)
    is_shown = found.low > 0 and not is_as_good
    losses = [t for k in range(len(labels)) for t in _terms(workloads, current, _always(k))]
    if not all(term.ratio.has_spread for term in losses):
        reason = "These timings have no spread, so measure the same sizes with perfkit's sweep."
        plain = Gain(found.value)
        return Decision("change", plain) if is_shown else undecided(reason, plain)
    if is_shown:
        return Decision("change", found)
    limit = equal_limit(max(result._ranking.band for result in results))
    is_recorded = workloads[0].calls is not None
    for workload in workloads if is_recorded else ():
        is_losing = workload.under(current(workload), workload.regrets) > math.expm1(limit)
        # Past the range, only a threshold's outer side can be taken to go on winning.
        is_open = (
            workload.is_beyond == (current(workload) == 0)
            if noun == "value"
            else workload.is_beyond
        )
        if points := workload.points((is_losing | is_open) & (workload.shares == 0)):
            where = f"such as {format_size(max(points))}"
            return undecided(f"Measure the sizes of your calls too, {where}.", found)
    doubts = [t for t in losses if t.ratio.value + t.ratio.margin(elsewhere=True) > limit]
    if is_recorded and not (doubts or any(t.ratio.value > 0 for t in losses)):
        return Decision(
            "keep", found, "At the measured sizes, it picks the fastest for your calls."
        )
    if not is_recorded and worsts[0] <= math.expm1(limit) and not doubts:
        text = (
            f"The current {noun} is shown to lose less than {math.expm1(limit):.0%} at every size."
        )
        return Decision("keep", found, text)
    if (is_recorded or worsts[0] - worsts[1] <= math.expm1(limit)) and all(
        gain(workloads, current, rival).high <= tolerance for rival in rivals
    ):
        reason = f"No other {noun} could save more than {100 * tolerance:g}% of the time."
        return Decision("keep", found, reason)
    if any(cell._lacked_cores for r in results for k in labels for cell in r.samples[r._index(k)]):
        return undecided(NO_CORES, found)
    if not (sizes := [term.size for term in _terms(workloads, current, new) or doubts]):
        return undecided(f"Measure more sizes around the current {noun}, with refine=True.", found)
    first, last = format_size(min(sizes)), format_size(max(sizes))
    where = f"size {first}" if first == last else f"sizes {first} to {last}"
    return undecided(f"To decide, measure {where} for longer: raise budget=.", found)


def _terms(workloads: Sequence[Workload], old: Chooser, new: Chooser) -> list[Term]:
    return [term for each in workloads for term in each.terms(old(each), new(each))]


def _always(kernel: int) -> Chooser:
    return lambda workload: np.full(len(workload.sizes), kernel, np.intp)


def _timed_points(row: Timings) -> Iterable[tuple[float, ...]]:
    return map(tuple, points_of(row)[row.weights > 0].tolist())
