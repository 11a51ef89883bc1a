"""What a change of choice does to the peak memory of a call."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from perfkit._results.choosing.replacing import Chooser
from perfkit._results.choosing.workload import Choices, Workload
from perfkit._results.wording.units import format_bytes, format_size
from perfkit._rules.timings import Floats

_WORTH_SAYING = 1.5  # times
_LEAST_BYTES = 64 << 10  # of a difference that counts
_MOST_FACTOR = 10_000  # a larger one was meant as bytes


def checked_limit(limit: Any, current: object) -> float | None:
    if limit is None:
        return None
    if (
        isinstance(limit, bool)
        or not isinstance(limit, Real)
        or not 1 <= float(limit) <= _MOST_FACTOR
    ):
        raise ValueError(
            f"max_memory is a multiple of today's memory, from 1 to {_MOST_FACTOR:,}, got {limit!r}"
        )
    if current is None:
        raise TypeError("max_memory is a multiple of today's memory, so it needs current=")
    return float(limit)


def factors(workload: Workload, current: Choices) -> Floats:
    """Each kernel's memory over the current choice's, at each point. NaN where that is unknown."""
    if (peaks := workload.peaks) is None:
        raise ValueError("max_memory needs results that were measured with memory=True")
    now = workload.under(current, peaks)
    found = np.where(peaks - now < _LEAST_BYTES, 1, peaks / now)
    found[current, np.arange(len(current))] = 1
    found[:, np.isinf(workload.under(current, workload.regrets))] = 1  # it does not run at all
    return found


def clause(workloads: Sequence[Workload], old: Chooser, new: Chooser) -> str:
    """For the sentence that advises the change; empty if it takes about as much, or less."""
    most, text = _WORTH_SAYING, ""
    for each in workloads:
        if each.peaks is None:
            continue
        own = each.under(new(each), factors(each, old(each)))
        text = text or ", though its memory is unknown" * bool(np.isnan(own).any())
        if (own := np.nan_to_num(own)).max() >= most:
            most, peaks = own.max(), each.under(new(each), each.peaks)
            place = int(np.where(own > 0.995 * most, peaks, 0).argmax())  # the largest of equals
            after, before = (format_bytes(each.peaks[c(each)[place], place]) for c in (new, old))
            text = (
                f", which takes up to {most:,.{int(most < 9.95)}f} times the memory "
                f"({after} against {before} at size {format_size(each.sizes[place])})"
            )
    return text
