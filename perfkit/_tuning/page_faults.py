"""What a candidate's temporary arrays cost in a new process.

An allocator that has once served large blocks keeps them, so after the largest size no candidate
pays for fresh pages any more. A program that only meets smaller sizes does pay, up to several times
the call. Either may be the user's program, so later timings are charged half of the faults that
were counted on the way up.
"""

import math
import mmap
import time
from collections import defaultdict
from functools import cache
from statistics import fmean, median

import numpy as np

from perfkit._measure.timing.timer import Batch
from perfkit._tuning.problem import Point

_PROBED_PAGES, _FEWEST_PAGES = 128, 16
_CHARGED_SHARE = 0.5


class PageFaults:
    def __init__(self) -> None:
        self.is_ascending = True
        self.peaks: dict[tuple[int, Point], int] = {}  # in bytes
        self._counts: dict[int, dict[Point, list[float]]] = defaultdict(dict)

    def charged(self, candidate: int, point: Point, batches: list[Batch]) -> list[Batch]:
        """On the way up their faults are counted, and later they pay for those that they lack."""
        if self.is_ascending:
            counts = [batch.page_faults for batch in batches if batch.page_faults is not None]
            self._counts[candidate].setdefault(point, []).extend(counts)
            return batches
        return [b._replace(seconds=b.seconds + self._spared(candidate, point, b)) for b in batches]

    def extra_seconds(self, candidate: int, other: int, point: Point) -> float:
        """By how much a new process may change the gain of replacing `candidate` by `other`."""
        own, others = (median(self._counts[k].get(point) or [0]) for k in (candidate, other))
        peak, least = (self.peaks.get((k, point), math.nan) for k in (candidate, other))
        pages = float(np.fmax(abs(own - others), (peak - least) / mmap.PAGESIZE))
        return pages * _seconds_per_fault() if pages >= _FEWEST_PAGES else 0.0

    def _spared(self, candidate: int, point: Point, batch: Batch) -> float:
        """The charge for the faults that this batch's calls would have had on the way up."""
        if batch.page_faults is None:
            return 0.0
        row = {
            p: counts
            for p, counts in self._counts[candidate].items()
            if p[1:] == point[1:] and counts
        }
        below = max((p for p in row if p <= point), default=None)
        above = min((p for p in row if p >= point), default=None)
        if below is None or above is None:
            return 0.0
        spared = fmean(median(row[p]) for p in (below, above)) - batch.page_faults
        return _CHARGED_SHARE * spared * _seconds_per_fault() if spared >= 1 else 0.0


@cache
def _seconds_per_fault() -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        with mmap.mmap(-1, _PROBED_PAGES * mmap.PAGESIZE, access=mmap.ACCESS_COPY) as block:
            block[:: mmap.PAGESIZE] = bytes(_PROBED_PAGES)
        times.append(time.perf_counter() - start)
    return median(times) / _PROBED_PAGES
