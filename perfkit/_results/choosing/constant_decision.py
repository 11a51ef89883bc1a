"""Whether the timings that suggest a new threshold also show that it beats the one in use."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from perfkit._results.choosing.decision import NO_CORES, Decision, Gain, gain_of, undecided
from perfkit._results.choosing.regret import pair_timings, regret
from perfkit._results.result import Result
from perfkit._results.stats.interval import BEYOND_NOISE, MISS, SAMPLE_SPREAD, Estimate, equal_limit
from perfkit._results.warning import falsely_timed
from perfkit._results.wording.units import format_size, join_words


class _Point(NamedTuple):
    size: float
    work: float
    weight: float
    ratio: Estimate  # of the kernel below to the one above; infinite where just one ran

    def loss(self, threshold: float) -> Estimate:
        return self.ratio.mirrored() if self.work >= threshold else self.ratio


def decide(
    results: Sequence[Result],
    sides: tuple[str, str],
    current: float,
    value: float,
    is_on_plateau: bool,
    tolerance: float,
) -> Decision:
    points = [point for result in results for point in _points(result, sides, 1 / len(results))]
    # Thresholds with the same measured sizes on each side are one candidate.
    candidates = {point.work for point in points}

    def between(other: float) -> list[_Point]:
        return [point for point in points if (point.work >= other) != (point.work >= current)]

    def gain_at(other: float) -> Gain:
        moved, miss = between(other), MISS / len(candidates)
        return gain_of([p.loss(current) for p in moved], [p.weight for p in moved], miss)

    gain = gain_at(value)
    if untrue := [name for r in results for name in falsely_timed(r.warnings, sides)]:
        names = join_words([f"'{name}'" for name in dict.fromkeys(untrue)])
        cure = "follow the warnings, and sweep anew"
        return undecided(f"The times of {names} may leave out the work, so {cure}.", gain)
    if gain.value == math.inf:
        reason = "The current value sends some size to a kernel that failed there."
        return Decision("change", gain, reason)
    is_shown = gain.low > 0 and not is_on_plateau
    if not all(point.ratio.has_spread for point in points):
        reason = "These timings have no spread, so measure the same sizes with perfkit's sweep."
        return (
            Decision("change", Gain(gain.value))
            if is_shown
            else undecided(reason, Gain(gain.value))
        )
    if is_shown:
        return Decision("change", gain)
    worst_now, worst_new = (
        max(regret(result, t, below=sides[0], above=sides[1]).worst for result in results)
        for t in (current, value)
    )
    limit = equal_limit(max(result._ranking.band for result in results))
    doubts = [p for p in points if p.loss(current).value + p.ratio.margin(elsewhere=True) > limit]
    if worst_now <= math.expm1(limit) and not doubts:
        text = (
            f"The current value is shown to lose less than {math.expm1(limit):.0%} at every size."
        )
        return Decision("keep", gain, text)
    if worst_now - worst_new <= math.expm1(limit) and all(
        gain_at(other).high <= tolerance for other in [*candidates, math.inf]
    ):
        reason = f"No other value could save more than {100 * tolerance:g}% of the time."
        return Decision("keep", gain, reason)
    if any(cell._lacked_cores for r in results for s in sides for cell in r.samples[r._index(s)]):
        return undecided(NO_CORES, gain)
    if not (sizes := [point.size for point in between(value) or doubts]):
        reason = f"Measure more sizes around work {format_size(current)}, with refine=True."
        return undecided(reason, gain)
    first, last = format_size(min(sizes)), format_size(max(sizes))
    where = f"size {first}" if first == last else f"sizes {first} to {last}"
    return undecided(f"To decide, measure {where} for longer: raise budget=.", gain)


def _points(result: Result, sides: tuple[str, str], share: float) -> list[_Point]:
    timings, points = pair_timings(result, *sides), []
    below, above = map(result._index, sides)
    for index in np.flatnonzero(timings.weights).tolist():
        ratio = result._ranking.estimates.ratio(below, above, index, of_all=True)
        ratio = ratio or Estimate(_least_gap(result, sides, index), unseen=SAMPLE_SPREAD)
        ratio = ratio if ratio.has_spread else ratio._replace(slack=BEYOND_NOISE)
        weight = share * timings.weights[index] / timings.weights.sum()
        points.append(
            _Point(result.n_range[index].item(), result.work[index].item(), weight, ratio)
        )
    return points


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
