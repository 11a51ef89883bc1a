"""The time that a sweep may take."""

import math

from perfkit._measure.job import Job

# Without a budget: this long for up to this many kernels times sizes, and more in proportion.
DEFAULT_S = 2.4
DEFAULT_CELLS = 30
# Slow kernels get further time: twice that of the survey, or after a long one just as much again.
LONG_SURVEY_S = 10.0
# The share of a budget by which a round may overrun, so that its pairs are complete.
GRACE = 0.05


class Budget:
    """A given budget is a hard limit. The default one is set once the survey shows the costs."""

    def __init__(self, job: Job, started_ns: float) -> None:
        self._clock = job.subject.clock
        self._started_ns = started_ns
        self._forgiven = 0.0
        cells = len(job.subject.kernels) * len(job.grid.given)
        default = DEFAULT_S * max(1.0, cells / DEFAULT_CELLS)
        if job.time_per_cell is not None:
            default = job.time_per_cell * cells
        self.is_given = job.budget is not None
        self.nominal = job.budget or default
        self.total = job.budget or math.inf

    def elapsed(self) -> float:
        return float(self._clock() - self._started_ns) * 1e-9

    def left(self) -> float:
        return self.total - self.elapsed()

    def left_with_grace(self) -> float:
        return self.total * (1 + GRACE) - self.elapsed()

    def forgive(self, seconds: float) -> None:
        """Compilation says nothing about how long measuring takes."""
        self._forgiven += seconds

    def excuse(self, seconds: float) -> None:
        """A hung call must not use up the time of the kernels that work."""
        self._started_ns += seconds * 1e9

    def survey_done(self) -> None:
        if not self.is_given:
            survey = self.elapsed() - self._forgiven
            enough = 2 * survey + min(survey, LONG_SURVEY_S)
            # Brief first calls are paid from the default, so that it keeps to its time.
            excess = self._forgiven if self._forgiven > self.nominal / 4 else 0.0
            self.total = max(self.nominal + excess, enough + self._forgiven)
