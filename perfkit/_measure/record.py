"""Everything that a sweep has found so far."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from numbers import Real

from perfkit._machine.facts import this_machine
from perfkit._measure.grid import Grid
from perfkit._measure.job import Job
from perfkit._results import Result, Samples

_NOTHING = Samples()


class Record:
    def __init__(self, job: Job, grid: Grid) -> None:
        self.job = job
        self.grid = grid
        self.labels = job.subject.labels
        self.machine = this_machine()
        self.visits: Counter[float] = Counter()
        # Causes, by kernel (None for setup) and size.
        self.failures: dict[int | None, dict[float, str]] = defaultdict(dict)
        # The size from which a kernel (or setup) is no longer run, and why.
        self.limits: dict[int | None, tuple[float, str]] = {}
        self.changed_input: dict[int, set[float]] = defaultdict(set)
        self.peak_bytes: dict[tuple[int, float], int] = {}
        self.crowded: set[float] = set()
        self.notes: dict[str, None] = {}  # warnings, in order and without repeats
        self._per_size = {size: self._quantities(size) for size in grid.given}
        self._raw: dict[tuple[int, float], tuple[list[float], list[int], list[int]]] = {}
        self._frozen: dict[tuple[int, float], Samples] = {}

    @property
    def sizes(self) -> list[float]:
        """The given sizes, and the added ones that have been timed."""
        return sorted(self._per_size)

    @property
    def is_empty(self) -> bool:
        return not self._raw

    def runnable(self, size: float) -> list[int]:
        def allowed(who: int | None) -> bool:
            below_limit = who not in self.limits or size < self.limits[who][0]
            return below_limit and size not in self.failures.get(who, ())

        return [k for k in range(len(self.labels)) if allowed(k)] if allowed(None) else []

    def limit(self, who: int | None, size: float, cause: str) -> None:
        self.limits[who] = min(self.limits.get(who, (math.inf, "")), (size, cause))

    def add(self, kernel: int, size: float, times: Sequence[float], visit: int, first: int) -> None:
        """Keep the times of consecutive rounds, starting with round `first`."""
        if not times:
            return
        if size not in self._per_size:
            self._per_size[size] = self._quantities(size)
        seconds, visits, rounds = self._raw.setdefault((kernel, size), ([], [], []))
        self._frozen.pop((kernel, size), None)
        visits += [visit] * len(times)
        rounds += range(first, first + len(times))
        seconds += times  # last, so that Ctrl-C cannot leave a time without its visit and round

    def times(self, kernel: int, size: float) -> Sequence[float]:
        return self._raw[kernel, size][0] if (kernel, size) in self._raw else ()

    def samples(self) -> list[list[Samples]]:
        for cell in self._raw.keys() - self._frozen.keys():
            seconds, visits, rounds = self._raw[cell]
            self._frozen[cell] = Samples(seconds, visits[: len(seconds)], rounds[: len(seconds)])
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
            machine=self.machine,
            noise_band=job.noise_band,
            interrupted=interrupted,
        )

    def _quantities(self, size: float) -> dict[str, float]:
        values = {name: function(size) for name, function in self.job.per_size.items()}
        for name, value in values.items():
            if not isinstance(value, Real) or not math.isfinite(value):
                raise ValueError(f"{name}({size}) must be a finite number, got {value!r}")
        return values
