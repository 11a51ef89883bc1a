"""What a kernel used at one size, besides time. A figure is NaN where nothing was recorded."""

import math
from operator import truediv
from statistics import median

from perfkit._results.samples import Samples, lower_quartile

_PLAIN_FAULTS = 16
HELPED_SHARE = 0.05  # of a call's time, from which other threads count as working for it


def cores(cell: Samples) -> float:
    """How many were busy in a typical call."""
    return median(map(truediv, cell.cpu_seconds, cell.seconds)) if cell.cpu_seconds else math.nan


def is_helped(cell: Samples) -> bool:
    """By threads in most calls, even if they mostly sleep and so hardly raise the cores in use."""
    return median(cell.helper_seconds or [0]) > HELPED_SHARE * cell.median


def page_faults(cell: Samples) -> float:
    """Of a typical call."""
    return median(cell.page_faults) if cell.page_faults else math.nan


def changes(low: Samples, high: Samples) -> bool:
    """Whether page faults or threads plainly begin between two sizes."""
    begin_faults = page_faults(low) < 1 and lower_quartile(high.page_faults or [0]) >= _PLAIN_FAULTS
    return begin_faults or (is_helped(high) and not is_helped(low))


def gc_seconds(cell: Samples) -> float:
    """Of the quicker calls, like the curve in which cliffs are found."""
    return lower_quartile(cell.gc_seconds) if cell.gc_seconds else math.nan
