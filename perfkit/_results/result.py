"""What a sweep measured."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any
from warnings import warn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from perfkit._machine.facts import Machine, is_this_machine
from perfkit._machine.missing_numba import is_about_numba
from perfkit._machine.services import serve
from perfkit._results.explaining.analysis import Analysis, analyse
from perfkit._results.explaining.cliffs import Cliff, find_cliffs, summary
from perfkit._results.explaining.limits import has_amounts
from perfkit._results.explaining.prediction import Prediction, predict
from perfkit._results.roofs import Roofs
from perfkit._results.samples import Process, Samples, processes_of
from perfkit._results.shown import Shown
from perfkit._results.stats.crossovers import Crossover, locate
from perfkit._results.stats.estimates import Estimates
from perfkit._results.stats.ranking import Ranking
from perfkit._results.warning import ResultWarning, as_warnings, distrust, lacking_cores
from perfkit._results.wording.scope import MEDIANS, scope
from perfkit._results.wording.table import Table, tabulate
from perfkit._results.wording.verdict import verdict
from perfkit._rules.fitting import TOLERANCE

NOISE_BAND = 0.03

Cell = Samples | float | Iterable[float] | None


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Result(Shown):
    """Timings of kernels over sizes. Frozen; `dataclasses.replace` makes a changed copy.

    `sweep` returns one. To build one from other timings, give `samples` as kernels x sizes, where
    a cell is a list of independent times in seconds, one time, None or NaN, or a cell of another
    result.

    Attributes:
        answer, verdict, advice: What to do, all the findings, and the thresholds, in words.
        timings_s, low_s, high_s: Seconds per call, kernels x sizes, with their 95% limits. NaN
            where a kernel was skipped.
        machine, processes: Where it was measured.
        labels: The kernels' names.
        n_range: The sizes in rising order, refined ones included.
        samples: The raw timings, as `samples[kernel][size]`.
        work: For each size, the number that code tests against a threshold; by default the size.
        flops, bytes: For each size, the operations and memory traffic of one call, or None.
        peak_bytes: The memory that one call took, kernels x sizes; None without `memory=True`.
        marks: Named sizes that plots point out, such as a threshold in use.
        warnings: What a reader should know before trusting the numbers, each with its cure.
        noise_band: The relative difference that a win must exceed.
        interrupted: Whether Ctrl-C or a listener stopped the sweep.
        roofs: The limits of the machine that measured, as a saved result keeps them. Without them,
            a result from this machine uses `perfkit.roofs()`.
    """

    _kind = "sweep"

    labels: tuple[str, ...]
    n_range: NDArray[Any]
    samples: tuple[tuple[Samples, ...], ...]
    work: NDArray[Any]
    flops: NDArray[Any] | None
    bytes: NDArray[Any] | None
    peak_bytes: NDArray[np.float64] | None
    marks: tuple[tuple[str, float], ...]
    xlabel: str
    title: str
    warnings: tuple[ResultWarning, ...]
    machine: Machine
    noise_band: float
    interrupted: bool
    roofs: Roofs | None

    def __init__(
        self,
        labels: Iterable[str],
        n_range: ArrayLike,
        samples: Iterable[Iterable[Cell]],
        *,
        work: ArrayLike | None = None,
        flops: ArrayLike | None = None,
        bytes: ArrayLike | None = None,
        peak_bytes: ArrayLike | None = None,
        marks: Iterable[tuple[str, float]] = (),
        xlabel: str | None = None,
        title: str | None = None,
        warnings: Iterable[str] = (),
        machine: Machine | None = None,
        noise_band: float = NOISE_BAND,
        interrupted: bool = False,
        roofs: Roofs | None = None,
    ) -> None:
        if not isinstance(roofs, Roofs | None):
            raise TypeError(f"roofs must be what perfkit.roofs() returns, got {roofs!r}")
        names = checked_labels(labels)
        sizes = checked_numbers("n_range", n_range)
        if len(set(sizes.tolist())) < len(sizes):
            raise ValueError("n_range must not repeat a size")
        rows = [[_as_samples(cell) for cell in row] for row in samples]
        if [len(row) for row in rows] != [len(sizes)] * len(names):
            raise ValueError(
                f"samples must have {len(names)} rows (kernels) of {len(sizes)} cells (sizes), "
                f"got rows of {[len(row) for row in rows]}"
            )
        order = np.argsort(sizes)
        peaks = None if peak_bytes is None else np.array(peak_bytes, np.float64)
        if peaks is not None and peaks.shape != (len(names), len(sizes)):
            raise ValueError(f"peak_bytes must be kernels x sizes, got shape {peaks.shape}")

        def per_size(name: str, values: ArrayLike) -> NDArray[Any]:
            numbers = checked_numbers(name, values)
            if len(numbers) != len(sizes):
                raise ValueError(f"{name} has {len(numbers)} entries for {len(sizes)} sizes")
            return read_only(numbers[order])

        vars(self).update(
            labels=names,
            n_range=per_size("n_range", sizes),
            samples=tuple(tuple(row[index] for index in order) for row in rows),
            work=per_size("work", sizes if work is None else work),
            flops=None if flops is None else per_size("flops", flops),
            bytes=None if bytes is None else per_size("bytes", bytes),
            peak_bytes=None if peaks is None else read_only(peaks[:, order]),
            marks=tuple((str(name), checked_numbers("marks", [n]).item()) for name, n in marks),
            xlabel=str(xlabel or ""),
            title=str(title or ""),
            warnings=as_warnings(warnings),
            machine=machine or Machine(),
            noise_band=checked_noise_band(noise_band),
            interrupted=bool(interrupted),
            roofs=roofs,
        )

    @cached_property
    def timings_s(self) -> NDArray[np.float64]:
        """The seconds that a call takes, kernels x sizes; NaN where a kernel was skipped."""
        seconds, sizes = self._ranking.estimates.seconds, range(len(self.n_range))
        return read_only(np.array([[seconds(k, i) for i in sizes] for k in self._ranking.kernels]))

    @cached_property
    def low_s(self) -> NDArray[np.float64]:
        """The lower 95% limit of each of `timings_s`; NaN where the spread is unknown."""
        return self._limits(1)

    @cached_property
    def high_s(self) -> NDArray[np.float64]:
        """The upper 95% limit of each of `timings_s`; NaN where the spread is unknown."""
        return self._limits(2)

    @cached_property
    def verdict(self) -> str:
        """The findings in words: the crossovers, one winner, a tie, or unclear; then cliffs."""
        opening, cliffs = distrust(self.warnings, self.labels), self.cliffs()
        return " ".join(
            [*opening, self._findings, *self._scope, *summary(cliffs, self.crossovers())]
        )

    @cached_property
    def advice(self) -> str:
        """The thresholds that `export` and `dispatcher` use, in words; empty with no crossover."""
        return str(serve("advice", self))

    @cached_property
    def processes(self) -> tuple[Process, ...]:
        """The processes that measured, the earliest first; empty where that was not recorded."""
        return processes_of(self.samples)

    def crossovers(self, a: str | None = None, b: str | None = None) -> list[Crossover]:
        """The changes of the fastest kernel by rising size, or the changes between `a` and `b`.

        One is reported only if each side wins somewhere by more than the noise band.
        """
        if a is None and b is None:
            return self._crossovers_among(range(len(self.labels)))
        if a is None or b is None or self._index(a) == self._index(b):
            raise ValueError(f"give two different labels or none, got {a!r} and {b!r}")
        return self._crossovers_among([self._index(a), self._index(b)])

    def cliffs(self) -> list[Cliff]:
        """The places where one kernel's cost jumps, by rising size, each with its cause."""
        return list(self._cliffs)

    def table(self, relative_to: str | int | None = None) -> Table:
        """Time, ratio and added time with intervals, against one kernel or else the fastest."""
        baseline = None if relative_to is None else self._index(relative_to)
        rows = tabulate(self._ranking, self.labels, self.n_range.tolist(), baseline)
        return Table(rows, self.xlabel)

    def analysis(self) -> Analysis:
        """Each kernel's fixed overhead, cost per element, growth order, throughput and memory.

        With `flops=` or `bytes=` it also says what bounds each, for which it needs the roofs.
        """
        try:
            return analyse(self._with_roofs(measure=True))
        except ImportError as error:
            if not is_about_numba(error):
                raise
            warn(f"the roofs cannot be measured: {error}", stacklevel=2)
            return analyse(self)

    def predict(self, size: float) -> dict[str, Prediction]:
        """By label, the time and peak memory of a call at a size, also beyond the range."""
        return predict(self, size)

    def export(
        self,
        language: str = "python",
        *,
        name: str = "choose",
        unit: str = "",
        max_branches: int | None = None,
        tolerance: float = TOLERANCE,
    ) -> str:
        """The fitted rule, in work, as "python" or "c" source that needs no perfkit."""
        return str(serve("export", self, language, name, unit, max_branches, tolerance))

    def plot(self, ax: Any = None, relative_to: str | int | None = None, **options: Any) -> Any:
        """Draw the curves, and return the matplotlib Axes. One size becomes ranked bars.

        Args:
            ax: By default pyplot's current axes if they are empty, and else a new figure.
            relative_to: A kernel's label or position; every curve is divided by that kernel's.
            view: "time", "ratio" (to the first kernel, unless `relative_to` says), "throughput",
                "per-element", "memory", "faults", "cores" or "roofline".
            time_unit: "s", "ms", "us" or "ns". With "auto", each tick has the unit that suits it.
            rate: What throughput counts: "flops", "bytes" or "work", by default the first given.
            logx, logy: True, False or "auto". For bars, `logy` is the scale of their length.
            title, xlabel: Replace those of the result.
            legend: Whether to name the curves.
        """
        return serve("plot sweep", self, ax=ax, relative_to=relative_to, **options)

    def show(self, *, relative_to: str | int | None = None, **options: Any) -> None:
        """Draw as `plot` does, and show the figure."""
        super().show(relative_to=relative_to, **options)

    def to_perfplot(self) -> Any:
        """The times as perfplot's own `PerfplotData`."""
        return serve("to perfplot", self)

    def to_pandas(self, relative_to: str | int | None = None) -> Any:
        """The rows of `table` as a DataFrame, with each size's work, flops and bytes."""
        try:
            import pandas
        except ImportError as error:
            raise ImportError("to_pandas() needs pandas: pip install pandas") from error
        frame = pandas.DataFrame([asdict(row) for row in self.table(relative_to).rows])
        for name in ("work", "flops", "bytes"):
            if (values := getattr(self, name)) is not None:
                frame[name] = np.repeat(values, len(self.labels))
        return frame

    def __repr__(self) -> str:
        return self._printed(repr(self.table()))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Result.__init__(self, **state)  # a copied array would be writeable again

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking(Estimates(self.samples, self.n_range.tolist(), self.noise_band))

    @cached_property
    def _cliffs(self) -> list[Cliff]:
        return find_cliffs(self)

    def _with_roofs(self, measure: bool) -> "Result":
        """Its own, or else this machine's if it was measured here and has flops or bytes."""
        if self.roofs or not has_amounts(self) or not is_this_machine(self.machine):
            return self
        known = serve("measured roofs" if measure else "stored roofs")
        return replace(self, roofs=known) if known else self

    @cached_property
    def _findings(self) -> str:
        return verdict(self._ranking, self.labels, self.n_range.tolist(), self.crossovers())

    @cached_property
    def _scope(self) -> list[str]:
        return scope(self.samples)

    @property
    def _conditions(self) -> list[ResultWarning]:
        """What a report that shows no verdict must still say of these timings."""
        medians = [ResultWarning(MEDIANS, "conditions")] * (MEDIANS in self._scope)
        return lacking_cores(self.labels, self.n_range.tolist(), self.samples) + medians

    def _only_at(self, indices: Any) -> "Result":
        arrays = {
            name: getattr(self, name)
            for name in ("n_range", "work", "flops", "bytes", "peak_bytes")
        }
        return replace(
            self,
            samples=tuple(tuple(row[index] for index in indices) for row in self.samples),
            **{name: values[..., indices] for name, values in arrays.items() if values is not None},
        )

    def _crossovers_among(self, kernels: Iterable[int]) -> list[Crossover]:
        ranking, chosen = self._ranking, sorted(kernels)
        if len(chosen) < len(self.labels):
            ranking = ranking.among(chosen)
        sizes, work = self.n_range.tolist(), self.work.tolist()
        return [locate(ranking, bracket, self.labels, sizes, work) for bracket in ranking.brackets]

    def _limits(self, side: int) -> NDArray[np.float64]:
        limits = np.full(self.timings_s.shape, np.nan)
        for kernel, index in np.ndindex(limits.shape):
            if estimate := self._ranking.estimates.time(kernel, index):
                band = estimate.band()
                limits[kernel, index] = self.timings_s[kernel, index] * (band[side] / band[0])
        return read_only(limits)

    def _index(self, kernel: str | int) -> int:
        """A kernel's row, from its label or, as in perfplot, its position."""
        if str(kernel) in self.labels:
            return self.labels.index(str(kernel))
        if isinstance(kernel, int | np.integer) and -len(self.labels) <= kernel < len(self.labels):
            return int(kernel) % len(self.labels)
        raise ValueError(f"no kernel is labelled {kernel!r}; the labels are {list(self.labels)}")


def ratios(result: Result, relative_to: str | int) -> NDArray[np.float64]:
    """Each kernel's paired time ratio to one of them: (ratio, low, high) x kernels x sizes."""
    baseline = result._index(relative_to)
    bands = np.full((3, *result.timings_s.shape), np.nan)
    for kernel, index in np.ndindex(result.timings_s.shape):
        if ratio := result._ranking.estimates.ratio(kernel, baseline, index):
            bands[:, kernel, index] = ratio.band()
    return bands


def checked_labels(labels: Iterable[object]) -> tuple[str, ...]:
    if isinstance(labels, str):
        raise TypeError(f"labels must be a list with one name for each kernel, got {labels!r}")
    names = tuple(map(str, labels))
    if not names:
        raise ValueError("there must be at least one kernel")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"labels must differ, but {name!r} is used {count} times")
    return names


def checked_noise_band(noise_band: float) -> float:
    if not isinstance(noise_band, Real) or not 0 <= float(noise_band) < 1:
        raise ValueError(
            f"noise_band must be a fraction from 0 to below 1 (0.03 is 3%), got {noise_band!r}"
        )
    return float(noise_band)


def _as_samples(cell: Cell) -> Samples:
    if isinstance(cell, Samples):
        return cell
    if isinstance(cell, Iterable):
        return Samples(cell)
    return Samples() if cell is None or math.isnan(cell) else Samples([cell])


def checked_numbers(name: str, values: ArrayLike) -> NDArray[Any]:
    array = np.asarray(values)
    if array.dtype == object and all(isinstance(value, Real) for value in array.flat):
        array = array.astype(float)  # whole numbers beyond 64 bits
    if array.ndim != 1 or not array.size or array.dtype.kind not in "iuf":
        raise ValueError(f"{name} must be a list of one or more numbers, got {values!r}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, got {values!r}")
    return array.astype(np.int64 if np.can_cast(array.dtype, np.int64) else np.float64)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def so_far(result: Result) -> Result:
    """What a running sweep has measured, marked as a part wherever it goes."""
    running = ResultWarning(
        "This is only a part, since the sweep was still running.", "interrupted"
    )
    return replace(result, interrupted=True, warnings=(running, *result.warnings))
