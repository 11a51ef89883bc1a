"""The time that a measurement may take."""

import math
import time

from perfkit._measure.job import Clock


class Budget:
    """Seconds from now. A part of a `whole` shares its clock, and what it leaves out."""

    def __init__(
        self,
        total: float = math.inf,
        clock: Clock = time.perf_counter_ns,
        whole: "Budget | None" = None,
    ) -> None:
        self.total = total
        self._clock: Clock = whole._clock if whole else clock
        self._whole: Budget = whole._whole if whole else self
        self._started_ns, self._excluded = self._clock(), 0.0
        self._excluded_before = self._whole._excluded

    def wall(self) -> float:
        return float(self._clock() - self._started_ns) * 1e-9

    def elapsed(self) -> float:
        return self.wall() - (self._whole._excluded - self._excluded_before)

    def left(self) -> float:
        return self.total - self.elapsed()

    def exclude(self, seconds: float) -> None:
        """A hung call or a new process must not use up the time for measuring."""
        self._whole._excluded += seconds
