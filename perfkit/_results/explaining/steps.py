"""A step between two sizes of one kernel, and how sure the timings are of its height."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from perfkit._results.samples import Samples, lower_quartile
from perfkit._results.stats.interval import Estimate, estimate, moderated

# Heights, as logs of a factor: worth a closer look, worth reporting, and beyond a machine's drift.
SUSPECT, LEAST, BEYOND_DRIFT = math.log(1.2), math.log(1.3), math.log(2.5)
SURELY_ABOVE, _MISS = math.log(1.1), 0.01
_PAIR_SPREAD = 0.06  # of a pair of visits, assumed until the data can say
_BARE_MARGIN = 0.15  # for timings that have no spread


class Step(NamedTuple):
    """Between the sizes with these indices, the log time changes by `trend` plus `height`."""

    low: int
    high: int
    height: float
    trend: float


class Jump(NamedTuple):
    """One step; or two in opposite directions, around a size that is slow or fast by itself."""

    steps: tuple[Step, ...]
    height: float


def paired_height(row: Sequence[Samples], step: Step) -> Estimate:
    """In the step's own direction, from visits to its two ends that followed each other.

    The machine's speed drifts, and only those share it. `blocks` counts the pairs.
    """
    sign = math.copysign(1, step.height)
    heights = [sign * (rise - step.trend) for rise in _rises(row[step.low], row[step.high])]
    if not heights:
        return Estimate(0.0, blocks=0, has_spread=False)
    return moderated(estimate(dict(enumerate(heights))), _PAIR_SPREAD**2, lent=1)


def is_beyond_doubt(height: Estimate, among: int = 1) -> bool:
    """Bare values get no second look, so their chance to miss is shared `among` the sizes."""
    is_bare = not height.has_spread
    margin = max(height.margin(_MISS / among), _BARE_MARGIN) if is_bare else height.margin(_MISS)
    return height.value - margin > SURELY_ABOVE


@lru_cache(maxsize=256)
def _rises(low: Samples, high: Samples) -> list[float]:
    """Log ratios of visits to the two sizes with no visit to either between. Each counts once."""
    if not (low.rounds and high.rounds and low.visits and high.visits):
        return []  # only perfkit's sweeps number their visits in the order of time
    times: dict[tuple[int, int], list[float]] = {}
    for sign, visits, cell in ((-1, low.visits, low), (1, high.visits, high)):
        for visit, seconds in zip(visits, cell.seconds, strict=True):
            times.setdefault((visit, sign), []).append(seconds)
    order, rises = sorted(times), []
    while len(order) > 1:
        last = order.pop()
        if order[-1][1] != last[1]:
            rises.append(
                sum(key[1] * math.log(lower_quartile(times[key])) for key in (last, order.pop()))
            )
    return rises
