"""Everything that a sweep has found so far."""

import math
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real

from perfkit._machine.facts import this_machine
from perfkit._machine.grid import Grid
from perfkit._measure.job import Job
from perfkit._measure.sampling.table import Cell, Table
from perfkit._measure.sampling.trust import Trust
from perfkit._results import Result, Samples


class Record:
    def __init__(self, job: Job, grid: Grid) -> None:
        self.job, self.grid, self.labels = job, grid, job.subject.labels
        self.table, self.trust = Table(), Trust()
        self.machine = this_machine({})
        self.threads: int | None = None  # as asked for
        self.visits: Counter[float] = Counter()  # by the present process
        self.durations: dict[float, float] = {}  # of the last visit to each size
        self.slowest_first_call = 0.0
        self.changed_input: dict[int, set[float]] = defaultdict(set)
        self.peak_bytes: dict[Cell, float] = {}
        self._per_size = {size: self._quantities(size) for size in grid.given}

    @property
    def sizes(self) -> list[float]:
        """The given sizes, and the added ones that have been timed."""
        return sorted(self._per_size)

    @property
    def work(self) -> list[float]:
        return [self._per_size[size].get("work", size) for size in self.sizes]

    def begin(self, threads: int | None) -> None:
        """In the next process. What has worked in one may have failed in another by chance."""
        self.threads, self.visits = threads, Counter()
        self.trust.retried = {cell for cell in self.trust.dropped if self.has_worked(*cell)}

    def has_worked(self, who: int | None, size: float) -> bool:
        return size in self.table.points() if who is None else (who, size) in self.table

    def has_worked_around(self, who: int | None, size: float) -> bool:
        """Only then does a failure at an added size say that the size is to blame."""
        place = bisect(self.grid.given, size)
        return all(self.has_worked(who, n) for n in self.grid.given[max(place - 1, 0) : place + 1])

    def runnable(self, size: float) -> list[int]:
        kernels = range(len(self.labels)) if self.trust.allows(None, size) else ()
        return [kernel for kernel in kernels if self.trust.allows(kernel, size)]

    def expected_duration(self, size: float) -> float:
        """As the last visit to this size, or else to the next larger one."""
        if size not in self.durations:
            size = min((known for known in self.durations if known > size), default=size)
        return self.durations.get(size, 0.0)

    def add_size(self, size: float) -> None:
        if size not in self._per_size:
            self._per_size[size] = self._quantities(size)

    def samples(self) -> list[list[Samples]]:
        sizes = self.sizes
        return [[self.table.cell(k, size) for size in sizes] for k in range(len(self.labels))]

    def result(self, warnings: Iterable[str], interrupted: bool = False) -> Result:
        job, sizes = self.job, self.sizes
        columns = {name: [self._per_size[size][name] for size in sizes] for name in job.per_size}
        kernels = range(len(self.labels))
        peaks = [[self.peak_bytes.get((k, size), math.nan) for size in sizes] for k in kernels]
        versions = {**self.machine.versions, **dict(sorted(self.trust.libraries.items()))}
        return Result(
            self.labels,
            sizes,
            self.samples(),
            work=columns.get("work"),
            flops=columns.get("flops"),
            bytes=columns.get("bytes"),
            peak_bytes=peaks if job.memory else None,
            xlabel=job.xlabel,
            title=job.title,
            warnings=warnings,
            machine=replace(self.machine, versions=versions),
            noise_band=job.noise_band,
            interrupted=interrupted,
        )

    def _quantities(self, size: float) -> dict[str, float]:
        values = {name: function(size) for name, function in self.job.per_size.items()}
        for name, value in values.items():
            if not isinstance(value, Real) or not math.isfinite(value):
                raise ValueError(f"{name}({size}) must be a finite number, got {value!r}")
        return values
