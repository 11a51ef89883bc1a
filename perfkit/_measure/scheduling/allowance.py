"""The time that a sweep gets in one process, with or without a given budget."""

import math
import time
from typing import NamedTuple

from perfkit._measure.job import Job
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.sampling.sampler import GRACE

# Without a budget: this long for up to this many kernels times sizes, and more in proportion.
DEFAULT_S = 2.4
DEFAULT_CELLS = 30
# Slow kernels get further time: twice that of the survey, or after a long one just as much again.
LONG_SURVEY_S = 10.0
# Analysing the result takes about this long for each kernel and size, which measuring leaves free.
ANALYSIS_S = 1e-4


class TimeAllowance(NamedTuple):
    """The time for one process's part in a sweep."""

    planned: float | None  # None without a budget
    limit: float  # how long the survey may take, which is more if later processes can give way
    scale: float = 1.0  # of the default


class SweepBudget(Budget):
    """A given budget is a hard limit. The default one is set once the survey shows the costs."""

    def __init__(self, job: Job, whole: Budget, allowance: TimeAllowance) -> None:
        super().__init__(allowance.limit, whole=whole)
        self._compiling_s = 0.0
        self._planned = allowance.planned
        self._in_new_process = job.processes is not None
        cells = len(job.subject.kernels) * len(job.grid.given)
        default = DEFAULT_S * max(1.0, cells / DEFAULT_CELLS)
        if job.time_per_cell is not None:
            default = job.time_per_cell * cells
        is_finite = self._planned is not None and self._planned < math.inf
        self.nominal = self._planned if self._planned and is_finite else default * allowance.scale
        if job.subject.clock is time.perf_counter_ns:
            self.total -= min(ANALYSIS_S * cells, GRACE * self.total)

    def expected(self) -> float:
        """The total to plan with, which is finite."""
        return self.total if self.total < math.inf else max(self.nominal, self.elapsed())

    def note_compilation(self, seconds: float) -> None:
        """Compilation says nothing about how long measuring takes."""
        if self._in_new_process:
            self.exclude(seconds)  # the user cannot compile beforehand there
        else:
            self._compiling_s += seconds

    def make_room(self, seconds: float) -> None:
        """The default stretches for a kernel whose rare slow calls take this long to measure."""
        if self._planned is None:
            self.total = max(self.total, min(seconds, LONG_SURVEY_S))

    def survey_done(self, is_first: bool) -> None:
        """Only the first process has to find the crossovers by itself."""
        if self._planned is not None:
            self.total = min(self.total, self._planned)
            return
        survey = self.elapsed() - self._compiling_s
        enough = 2 * survey + min(survey, LONG_SURVEY_S) if is_first else 1.5 * survey
        # Brief first calls are paid from the default, so that it keeps to its time.
        excess = self._compiling_s if self._compiling_s > self.nominal / 4 else 0.0
        self.total = max(self.nominal + excess, enough + self._compiling_s)
