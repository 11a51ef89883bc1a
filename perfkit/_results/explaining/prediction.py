"""What a call would take at a size that was not measured."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import psutil
from numpy.typing import ArrayLike

from perfkit._results.stats.growth import Figure, Growth, Term
from perfkit._results.wording.table import with_interval
from perfkit._results.wording.units import format_bytes, format_size, format_time
from perfkit._rules.timings import Floats

if TYPE_CHECKING:
    from perfkit._results.result import Result

ASSUMED_ERROR = 0.025  # of a log time that has no spread
_LARGEST = 1e30


@dataclass(frozen=True, repr=False)
class Prediction:
    """A call's `seconds` and `peak_bytes` at `size`: each a value with limits, or None.

    Attributes:
        fits_in_memory: Whether this machine has `peak_bytes.value`; None if that is unknown.
    """

    size: float
    seconds: Figure | None
    peak_bytes: Figure | None

    @property
    def fits_in_memory(self) -> bool | None:
        return self.peak_bytes and self.peak_bytes.value <= psutil.virtual_memory().total

    def __repr__(self) -> str:
        text = f"At {format_size(self.size)}, the time is unknown; measure sizes nearer to it."
        if self.seconds:
            takes = with_interval(format_time, *self.seconds)
            text = f"At {format_size(self.size)}, a call takes {takes}."
        if self.peak_bytes:
            text += f" It needs {with_interval(format_bytes, *self.peak_bytes)}"
            room = format_bytes(psutil.virtual_memory().total)
            text += "." if self.fits_in_memory else f", and this machine has only {room}."
        return text


def checked_size(size: float) -> float:
    if isinstance(size, bool) or not isinstance(size, Real):
        raise TypeError(f"the size must be a number, got {size!r}")
    if not 0 < float(size) <= _LARGEST:
        raise ValueError(f"the size must be above 0 and at most {_LARGEST:g}, got {size}")
    return size


def errors_of(result: "Result", kernel: int) -> Floats:
    """Of each log time."""
    widths = np.log(result.high_s[kernel] / result.low_s[kernel]) / 4
    return np.asarray(np.where(np.isnan(widths), ASSUMED_ERROR, widths))


def weighed(sizes: ArrayLike, amounts: Floats, most: float = 3) -> Growth:
    """Bytes grow by whole powers, and the steps of a list or a dict must not pass for others."""
    terms = [Term(power) for power in range(int(most) + 1)]
    return Growth(sizes, amounts, ASSUMED_ERROR, terms, exact=True)


def predict(result: "Result", size: float) -> dict[str, Prediction]:
    size, sizes, found = checked_size(size), result.n_range.tolist(), {}
    for kernel, label in enumerate(result.labels):
        seconds = Growth(sizes, result.timings_s[kernel], errors_of(result, kernel)).at(size)
        peaks = (
            np.full(len(sizes), math.nan)
            if result.peak_bytes is None
            else result.peak_bytes[kernel]
        )
        found[label] = Prediction(size, seconds, weighed(sizes, peaks).at(size))
    return found
