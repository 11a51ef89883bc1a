"""The jumps in one kernel's timings. docs/method.md gives the reasons for each test."""

import math
from collections.abc import Sequence
from itertools import chain, islice

import numpy as np

from perfkit._results import usage
from perfkit._results.explaining.steps import (
    BEYOND_DRIFT,
    LEAST,
    SUSPECT,
    Jump,
    Step,
    is_beyond_doubt,
    paired_height,
)
from perfkit._results.samples import Samples
from perfkit._results.stats.curve import Curve
from perfkit._results.stats.estimates import Estimates
from perfkit._results.stats.interval import FEWEST_BLOCKS, Estimate, difference

_SPANS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)  # in gaps
_BACKED_MISS = 0.2
_MOST_JUMPS, _MOST_SUSPECTS = 32, 4


def jumps(
    row: Sequence[Samples], amounts: Sequence[float], estimates: Estimates, kernel: int
) -> list[Jump]:
    """Those beyond doubt, by rising size. `amounts` rises, and has an entry for each cell."""

    def unpaired_height(step: Step) -> Estimate:
        apart = difference(
            *filter(None, (estimates.time(kernel, i) for i in (step.high, step.low)))
        )
        return apart._replace(value=math.copysign(1, step.height) * (apart.value - step.trend))

    def is_sure(step: Step) -> bool:
        if (height := paired_height(row, step)).blocks >= FEWEST_BLOCKS:
            return height.value >= LEAST and is_beyond_doubt(height)
        height = unpaired_height(step)
        least = BEYOND_DRIFT if row[step.low].rounds else LEAST
        return height.value >= least and is_beyond_doubt(height, len(row))

    def is_backed(step: Step) -> bool:
        """Where a cause begins, the place was not picked for its times, and less proof will do."""
        if not usage.changes(row[step.low], row[step.high]):
            return False
        heights = paired_height(row, step), unpaired_height(step)
        return any(each.blocks and each.value > each.margin(_BACKED_MISS) for each in heights)

    def as_jump(step: Step) -> Jump:
        height = paired_height(row, step)
        is_paired = height.blocks >= FEWEST_BLOCKS
        return Jump((step,), math.copysign(height.value, step.height) if is_paired else step.height)

    curve = Curve(row, amounts)
    found = [*curve.take_odd_sizes(1, is_sure), *curve.take_odd_sizes(-1, is_sure)]
    steps = islice(
        chain(curve.take_backed(is_backed), curve.take_steps(LEAST, _SPANS, is_sure)), _MOST_JUMPS
    )
    return sorted([*found, *map(as_jump, steps)])


def suspects(row: Sequence[Samples], amounts: Sequence[float]) -> list[Step]:
    """Gaps that may hold a jump, the steepest first."""
    return list(islice(Curve(row, amounts).take_steps(SUSPECT, (1, 2), None), _MOST_SUSPECTS))


def rising(work: Sequence[float], sizes: Sequence[float]) -> Sequence[float]:
    """What a curve's trend is taken over: the work, unless that does not follow the size."""
    return work if work[-1] > 0 and (np.diff(work) > 0).all() else sizes
