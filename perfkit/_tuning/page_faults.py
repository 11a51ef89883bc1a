"""What memory costs a call that gets it fresh from the system.

An allocator keeps large blocks once it has served them, so after the largest size no candidate pays
for fresh pages any more. A program that only meets smaller sizes does pay, up to several times the
call. Only a new process shows that.
"""

import mmap
import time
from collections.abc import Sequence
from functools import cache
from statistics import median

_PROBED_PAGES = 128
_NOTABLE_SHARE = 0.25


def could_decide(peaks: Sequence[float], seconds: float) -> bool:
    """Whether candidates with these needs, in bytes, may rank otherwise in a new process."""
    pages = (max(peaks, default=0) - min(peaks, default=0)) / mmap.PAGESIZE
    return pages >= _PROBED_PAGES / 8 and pages * _seconds_per_fault() > _NOTABLE_SHARE * seconds


@cache
def _seconds_per_fault() -> float:
    times = []
    for _ in range(5):
        start = time.perf_counter()
        with mmap.mmap(-1, _PROBED_PAGES * mmap.PAGESIZE, access=mmap.ACCESS_COPY) as block:
            block[:: mmap.PAGESIZE] = bytes(_PROBED_PAGES)
        times.append(time.perf_counter() - start)
    return median(times) / _PROBED_PAGES
