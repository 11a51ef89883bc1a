"""The sizes with which a program called a function."""

import math
import os
from collections.abc import Iterator, Mapping
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfkit._machine.services import serve
from perfkit._results.wording.answer import Answer
from perfkit._results.wording.units import format_size, format_time
from perfkit._rules.timings import Demand

MOST_SIZES = 4096
_AS_EXPECTED = 2  # times


class Calls(Mapping[Any, int]):
    """How often each size, or each (x, y), occurred. `record` gives one.

    Attributes:
        function: The name of what was called.
        seconds: The time during which at least one call was running.
        missed: The number of calls for which `size_of` gave no size.
        warnings: Why it gave none.
    """

    _kind = "record"

    def __init__(self, function: str) -> None:
        self.function, self.seconds, self.missed = function, 0.0, 0
        self.warnings: tuple[str, ...] = ()
        self._demand = Demand(np.zeros((0, 1)), np.zeros(0))
        self._counts: dict[Any, int] = {}
        self._are_sizes = False  # and not work

    @property
    def total(self) -> int:
        """The number of calls that have a size."""
        return sum(self.values())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .json file, which `load` reads."""
        serve("save", self, path)

    def __getitem__(self, size: Any) -> int:
        return self._counts[size]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)

    def __repr__(self) -> str:
        text = f"No call of {self.function} was recorded."
        if self:
            least, most = (format_size(tuple(f(self._demand.points, 0))) for f in (np.min, np.max))
            usual = max(self, key=self.__getitem__)
            sizes = f"sizes from {least} to {most}, most often " if len(self) > 1 else "size "
            times = f"{self.total:,} times" if self.total > 1 else "once"
            text = (
                f"{self.function} was called {times} in {format_time(self.seconds)}, "
                f"with {sizes}{format_size(usual)}."
            )
        return "\n".join(Answer(text, warnings=self.warnings).lines())

    def _changed(self, most: int = MOST_SIZES, are_sizes: bool = False) -> "Calls":
        other = copy(self)._holding(merged(*self._demand, most))
        other._are_sizes = are_sizes
        return other

    def _holding(self, demand: Demand) -> "Calls":
        self._demand, self._counts = demand, {}
        for point, count in zip(demand.points.tolist(), demand.counts.tolist(), strict=True):
            sizes = tuple(int(n) if n.is_integer() else n for n in point)
            self._counts[sizes if sizes[1:] else sizes[0]] = int(count)
        return self


def checked_calls(calls: object, axes: int) -> Demand | None:
    """For timings over one size, or over two."""
    if calls is None:
        return None
    if not isinstance(calls, Calls):
        raise TypeError(f"weights must be what perfkit.record gave, got {type(calls).__name__}")
    if not calls:
        raise ValueError(
            " ".join([f"weights= holds no call of {calls.function}.", *calls.warnings])
        )
    if calls._demand.points.shape[1] != axes:
        wanted = "(x, y)" if axes > 1 else "one number"
        raise ValueError(f"for these timings, the record's size_of must return {wanted}")
    return calls._demand


def merged(points: NDArray[Any], counts: NDArray[Any], most: int = MOST_SIZES) -> Demand:
    """Equal points become one. Past `most`, so do close ones, at the mean of their calls.

    It calls few functions of NumPy, since they may be the ones that are being recorded.
    """
    for bits in (None, *range(8, -12, -1)):
        bins = points
        if bits is not None:
            bins = np.sign(points) * np.ceil((np.log2(abs(points) + 1e-300) + 1e3) * 2.0**bits)
        keys = bins[:, 0] + 1j * bins[:, 1] if bins.shape[1] > 1 else bins[:, 0]
        order = keys.argsort()
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[order[1:]] != keys[order[:-1]]
        starts, own, weights = is_first.nonzero()[0], points[order], counts[order]
        if not len(starts):
            break
        points, counts = own[starts], np.add.reduceat(weights, starts)
        if bits is not None:
            shifts = (own - points[is_first.cumsum() - 1]) * weights[:, None]
            means = points + np.add.reduceat(shifts, starts) / counts[:, None]
            points = np.where((own % 1 == 0).all(axis=0), means.round(), means)
        if len(points) <= most:
            break
    return Demand(points, counts)


def timed_part(calls: Calls, expected: float, outside: float) -> float:
    """How much of the recorded time the timings stand for, which give `expected` seconds."""
    ratio = calls.seconds / expected
    # The program may have run at another pace, but much more time than expected is other work.
    return 1 if ratio < _AS_EXPECTED and not (outside or calls.missed) else 1 / max(ratio, 1)


def saving(calls: Calls, share: float) -> str:
    """As in "would save 2.1 s of the 14 s that your program spent here"."""
    saved, spent = format_time(abs(share) * calls.seconds), format_time(calls.seconds)
    change = f"save {saved} of" if share >= 0 else f"add {saved} to"
    return f"would {change} the {spent} that your program spent here"


def left_out(calls: Calls, outside: float) -> list[str]:
    where = "recorded calls lie outside the measured sizes, and are left out."
    return [f"{round(outside):,} of the {calls.total:,} {where}"] if outside else []


def doubts(calls: Calls, expected: float, outside: float) -> list[str]:
    """Why the timings may not stand for the calls, of which some lie `outside` them."""
    found = [*calls.warnings, *left_out(calls, outside)]
    ratio = calls.seconds / expected if 0 < expected < math.inf else 1
    if ratio < 1 / _AS_EXPECTED or (ratio > _AS_EXPECTED and not (outside or calls.missed)):
        found.append(
            f"The recorded calls took {format_time(calls.seconds)}, and by these timings they "
            f"would take {format_time(expected)}. The timed inputs may be unlike your program's."
        )
    return found
