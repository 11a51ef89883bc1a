"""Everything that a sweep has found so far."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

from perfkit._machine.facts import this_machine
from perfkit._machine.grid import Grid
from perfkit._measure.job import Job
from perfkit._measure.scheduling.share import Share
from perfkit._measure.timing.bench import Checked
from perfkit._measure.timing.timer import Batch
from perfkit._results import Process, Result, ResultWarning, Samples
from perfkit._results.samples import joined
from perfkit._results.warning import reworded

_NOTHING = Samples()

Cell = tuple[int, float]  # a kernel and a size


class Limit(NamedTuple):
    """The size from which a kernel, or setup, is no longer run."""

    size: float
    kind: str  # of its warning
    cause: str


class _Entry(NamedTuple):
    batch: Batch
    visit: int
    round: int


class Record:
    def __init__(self, job: Job, grid: Grid) -> None:
        self.job = job
        self.grid = grid
        self.labels = job.subject.labels
        self.machine = this_machine({})
        self.threads: int | None = None  # as asked for
        self.visits: Counter[float] = Counter()  # by the present process
        self.visit_count = self.round_count = 0
        self.durations: dict[float, float] = {}  # of the last visit to each size
        self.first_error: BaseException | None = None
        self.slowest_first_call = 0.0
        # Causes, by kernel (None for setup) and size.
        self.failures: dict[int | None, dict[float, str]] = defaultdict(dict)
        self._skipped: set[tuple[int | None, float]] = set()
        self.limits: dict[int | None, Limit] = {}
        self.changed_input: dict[int, set[float]] = defaultdict(set)
        self.peak_bytes: dict[Cell, float] = {}
        self.first_calls: dict[Cell, Checked] = {}
        self.libraries: dict[str, str] = {}
        self.crowded: set[float] = set()
        self.notes: dict[str, ResultWarning] = {}  # by their text, which many sizes may share
        self._per_size = {size: self._quantities(size) for size in grid.given}
        self._process = Process("", None)
        self._entries: dict[Cell, list[_Entry]] = {}  # of the present process
        self._times: dict[Cell, list[float]] = {}  # their seconds, which every round asks for
        self._earlier: dict[Cell, Samples] = {}  # of those before it
        self._frozen: dict[Cell, Samples] = {}

    @property
    def sizes(self) -> list[float]:
        """The given sizes, and the added ones that have been timed."""
        return sorted(self._per_size)

    @property
    def work(self) -> list[float]:
        return [self._per_size[size].get("work", size) for size in self.sizes]

    @property
    def is_empty(self) -> bool:
        return not self._entries and not self._earlier

    def begin(self, share: Share) -> None:
        """What is added from now on comes from this process."""
        self.samples()
        self._earlier, self._entries, self._times = dict(self._frozen), {}, {}
        self._process, self.threads = share.process, share.threads
        self.visits = Counter()
        # What has worked in one process may have failed in another by chance.
        self._skipped -= {*self._earlier, *((None, size) for _, size in self._earlier)}

    def fail(self, who: int | None, size: float, cause: str) -> None:
        has_worked = any(n == size and who in (None, kernel) for kernel, n in self._earlier)
        self.failures[who][size] = cause + (" (in a later process)" if has_worked else "")
        self._skipped.add((who, size))

    def runnable(self, size: float) -> list[int]:
        def allowed(who: int | None) -> bool:
            below_limit = who not in self.limits or size < self.limits[who].size
            return below_limit and (who, size) not in self._skipped

        return [k for k in range(len(self.labels)) if allowed(k)] if allowed(None) else []

    def expected_duration(self, size: float) -> float:
        """As the last visit to this size, or else to the next larger one."""
        if size not in self.durations:
            size = min((known for known in self.durations if known > size), default=size)
        return self.durations.get(size, 0.0)

    def limit(self, who: int | None, size: float, kind: str, cause: str) -> None:
        if who not in self.limits or size < self.limits[who].size:
            self.limits[who] = Limit(size, kind, cause)

    def note(self, warnings: Iterable[ResultWarning], size: float) -> None:
        for warning in warnings:
            sizes = {*self.notes.get(warning, warning).sizes, size}
            self.notes[warning] = reworded(warning, warning, sizes)

    def add(self, kernel: int, size: float, batches: Sequence[Batch]) -> None:
        """Keep the batches of consecutive rounds of the present visit."""
        if not batches:
            return
        if size not in self._per_size:
            self._per_size[size] = self._quantities(size)
        numbered = enumerate(batches, self.round_count)
        entries = [_Entry(batch, self.visit_count, round_) for round_, batch in numbered]
        self._entries.setdefault((kernel, size), []).extend(entries)
        self._times.setdefault((kernel, size), []).extend(batch.seconds for batch in batches)
        self._frozen.pop((kernel, size), None)

    def times(self, kernel: int, size: float) -> Sequence[float]:
        """Those of the present process."""
        return self._times.get((kernel, size), ())

    def samples(self) -> list[list[Samples]]:
        for cell in self._entries.keys() - self._frozen.keys():
            self._frozen[cell] = joined([self._earlier.get(cell, _NOTHING), self._own(cell)])
        sizes = self.sizes
        return [
            [self._frozen.get((kernel, size), _NOTHING) for size in sizes]
            for kernel in range(len(self.labels))
        ]

    def result(self, warnings: Iterable[str], interrupted: bool = False) -> Result:
        job, sizes = self.job, self.sizes
        columns = {name: [self._per_size[size][name] for size in sizes] for name in job.per_size}
        kernels = range(len(self.labels))
        peaks = [[self.peak_bytes.get((k, size), math.nan) for size in sizes] for k in kernels]
        versions = {**self.machine.versions, **dict(sorted(self.libraries.items()))}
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

    def _own(self, cell: Cell) -> Samples:
        batches, visits, rounds = zip(*self._entries[cell], strict=True)
        seconds, *used = zip(*batches, strict=True)
        cpu, faults, collecting = (None if None in column else column for column in used)
        processes, data = [self._process] * len(seconds), self.first_calls[cell].data
        return Samples(seconds, visits, rounds, None, processes, cpu, faults, collecting, *data)

    def _quantities(self, size: float) -> dict[str, float]:
        values = {name: function(size) for name, function in self.job.per_size.items()}
        for name, value in values.items():
            if not isinstance(value, Real) or not math.isfinite(value):
                raise ValueError(f"{name}({size}) must be a finite number, got {value!r}")
        return values
