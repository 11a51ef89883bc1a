"""One line of a profile, and how its cost grows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfkit._results.explaining.prediction import ASSUMED_ERROR, weighed
from perfkit._results.stats.growth import TERMS, Figure, Growth
from perfkit._rules.timings import Floats

COLLECTING, OTHER_LINES = "garbage collection", "all other lines"

BENT_LINE = 1.4  # the highest power that caches make of a linear cost
# Caches make each element dearer too. They seldom do so by these factors, over the last three
# doublings and in each of the last two, or to more than this time for each line that runs.
_BEYOND_CACHES, _STILL_RISING, _MISS_S = math.log(3), math.log(1.3), 4e-7


class Step(NamedTuple):
    """A line of source: its `file`, `number`, `function` and `text`, or only a text."""

    file: str
    number: int
    function: str
    text: str

    @property
    def _where(self) -> str:
        """A notebook cell's file has no name worth reading."""
        name = PureWindowsPath(self.file).name  # which knows both separators
        is_cell = name.removesuffix(".py").isdigit() or name.startswith("<")
        return f"line {self.number}" + ("" if is_cell else f" of {name}")

    def __str__(self) -> str:
        return f"{self._where}, `{self.text}`" if self.file else self.text


@dataclass(frozen=True, eq=False, repr=False)
class Line:
    """Its arrays have a value for each size, and include the library code that it calls.

    Attributes:
        file, number, text: Where it is. Garbage collection and all other lines have no file.
        path: The lines through which it was reached, from the profiled function's to itself.
        inner: The line of a library in which much of its time is spent, if there is one.
        peak_bytes: The most that it took at once, or added to the call's peak; NaN if not weighed.
        seconds, hits: Its time, and how often it ran.
        dominates_from: The size from which it takes over half of the time; None if it never does.
    """

    path: tuple[Step, ...]
    inner: Step | None
    _source: Mapping[int, str]  # its neighbours, by number
    _sizes: NDArray[Any]
    seconds: Floats
    hits: Floats
    _errors: Floats  # of its log times
    _events: Floats  # the lines that ran within it
    _event_seconds: Floats  # of one of those, for the one that takes the most time in all
    peak_bytes: Floats
    _held_bytes: Floats  # the most that the whole call held during it
    _taken_bytes: Floats  # the sum of what it allocated
    dominates_from: float | None = field(default=None, init=False)

    @property
    def file(self) -> str:
        """Empty for garbage collection, and for the rest of the lines together."""
        return self.path[-1].file

    @property
    def number(self) -> int:
        return self.path[-1].number

    @property
    def text(self) -> str:
        return self.path[-1].text

    @property
    def growth(self) -> Figure | None:
        """The exponent p in time ~ size**p of its leading term; None if the sizes cannot tell."""
        return None if self._time.obstacle else self._time.order

    def __repr__(self) -> str:
        return f"<{self.path[-1]}>"

    @cached_property
    def _time(self) -> Growth:
        counts = self._counted(self._events), self._taken
        power = round(max([1, *(each.leading.power for each in counts if not each.obstacle)]))
        power += self._outgrows(power)
        terms = [term for term in TERMS if term.power <= max(power + 0.2, BENT_LINE)]
        return Growth(self._sizes, self.seconds, self._errors, terms)

    def _counted(self, counts: Floats) -> Growth:
        return Growth(self._sizes, counts, ASSUMED_ERROR, exact=True)

    def _outgrows(self, power: int) -> bool:
        """Whether its time grows faster than that, by more than caches could fake."""
        known = (self._sizes > 0) & (self.seconds > 0)
        if not known[-1] or self._event_seconds[-1] < _MISS_S:
            return False
        x, y = np.log(self._sizes[known]), np.log(self.seconds[known])
        logs = np.interp(x[-1] - np.log([8, 4, 2, 1]), x, y - power * x)
        return bool(
            logs[-1] - logs[0] >= _BEYOND_CACHES and min(np.diff(logs[1:])) >= _STILL_RISING
        )

    @cached_property
    def _runs(self) -> Growth:
        return self._counted(self.hits)

    @cached_property
    def _memory(self) -> Growth:
        """It grows no faster than all that it allocates, or than a total that it is much of."""
        is_much = 3 * self._last_known(self.peak_bytes) > self._last_known(self._held_bytes)
        bounds = [self._taken, *[self._held] * is_much]
        most = min((each.leading.power for each in bounds if not each.obstacle), default=3)
        return weighed(self._sizes, self.peak_bytes, most)

    @cached_property
    def _taken(self) -> Growth:
        return weighed(self._sizes, self._taken_bytes)

    @cached_property
    def _held(self) -> Growth:
        return weighed(self._sizes, self._held_bytes)

    def _last_known(self, values: Floats) -> float:
        return float(np.append(0, values[~np.isnan(values)])[-1])
