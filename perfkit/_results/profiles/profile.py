"""What `profile` returns."""

import math
import os
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from perfkit._machine.services import serve
from perfkit._results.explaining.prediction import (
    ASSUMED_ERROR,
    Prediction,
    checked_size,
    errors_of,
)
from perfkit._results.profiles import wording
from perfkit._results.profiles.line import OTHER_LINES, Line
from perfkit._results.result import Result
from perfkit._results.stats.growth import LEAST_SPAN, Figure, if_telling
from perfkit._results.warning import ResultWarning
from perfkit._results.wording.answer import Answer, Options
from perfkit._rules.timings import Floats

HORIZON = 100  # times the largest size: there the lines are ranked, and up to there they take over
_MOST_HELD = 6  # lines whose memory is followed, of which the one with the peak may change


class Profile:
    """One function's time and memory by line, at each size.

    Attributes:
        lines: The one that matters most as the size grows comes first. Their times add up to
            `seconds`, so they include one for garbage collection and one for all that are small.
        result: The untraced timings, as a sweep of the one function.
    """

    _kind = "profile"
    _options: Options | None = None  # those of the magic that made it

    def __init__(self, result: Result, lines: Iterable[Line]) -> None:
        self.result, self.lines = result, tuple(lines)
        if not self.lines:
            return
        sizes = np.geomspace(self._least, HORIZON * self.n_range[-1], 400)
        times = self._times_at(sizes)
        for line, own in zip(self.lines, times / times.sum(axis=0), strict=True):
            start = max(np.flatnonzero(own <= 0.5), default=-1) + 1
            if self._has_growth and start < len(sizes) and line.text != OTHER_LINES:
                vars(line)["dominates_from"] = float(f"{sizes[start]:.2g}")
        far = dict(zip(self.lines, times[:, -1], strict=True))
        self.lines = tuple(sorted(far, key=lambda line: (line.text == OTHER_LINES, -far[line])))

    @property
    def n_range(self) -> NDArray[Any]:
        """The sizes that were traced."""
        return self.result.n_range

    @property
    def seconds(self) -> Floats:
        """What an untraced call takes at each size."""
        return np.asarray(self.result.timings_s[0])

    @property
    def peak_bytes(self) -> Floats:
        """The most memory that a call held at once; NaN where there was no time to weigh it."""
        return np.max([line._held_bytes for line in self.lines] or [self.seconds * np.nan], axis=0)  # type: ignore[no-any-return]

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        return self.result.warnings

    @property
    def interrupted(self) -> bool:
        return self.result.interrupted

    @property
    def answer(self) -> str:
        """The line that will hurt, in a sentence."""
        return self._answer.lead

    @property
    def verdict(self) -> str:
        """The answer, then why that line grows, how it is reached, and which takes most memory."""
        return " ".join([self.answer, *self._answer.details])

    def predict(self, size: float) -> Prediction:
        """The time and peak memory of a call, as the sum of what each line is expected to take."""
        size = checked_size(size)
        if not (self._has_growth and size >= self._least):
            return Prediction(size, None, None)
        # How the time is shared among the lines is less sure than their sum.
        error = math.hypot(errors_of(self.result, 0)[-1], ASSUMED_ERROR)
        timed = (line._time.limits(size, error) for line in self.lines if line.seconds[-1])
        limits = np.sum(list(timed), axis=0)
        largest = sorted(self.lines, key=lambda line: -line._last_known(line.peak_bytes))
        # A line's own memory may show a growth that is still hidden in all that is held.
        growths = (each for line in largest[:_MOST_HELD] for each in (line._held, line._memory))
        peaks = [growth.at(size) for growth in growths]
        known = [each for each in peaks if each]
        peak = Figure(*np.max(known, axis=0).tolist()) if peaks[0] else None
        return Prediction(size, if_telling(Figure(*limits.tolist())), peak)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a .json file, which `load` reads, or an .html report, a .png or an .svg."""
        serve("save", self, path)

    def __repr__(self) -> str:
        table = repr(wording.table(self)) if self.lines else ""
        return "\n".join(filter(None, [self.result.title, *self._answer.lines(table)]))

    def _ipython_display_(self) -> None:
        serve("display profile", self)

    @cached_property
    def _answer(self) -> Answer:
        return wording.answer(self).for_options(self._options)

    @property
    def _scope(self) -> list[str]:
        return self.result._scope

    @property
    def _least(self) -> float:
        return float(min(self.n_range[self.n_range > 0], default=1))

    @property
    def _has_growth(self) -> bool:
        sizes = self.n_range[self.n_range > 0]
        return bool(self.lines) and len(sizes) >= 3 and sizes[-1] >= LEAST_SPAN * sizes[0]

    def _times_at(self, sizes: ArrayLike) -> Floats:
        """Lines x sizes."""
        return np.array([line._time.values(sizes) for line in self.lines])
