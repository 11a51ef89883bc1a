"""What a sweep over two parameters measured."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from perfkit._machine.facts import Machine
from perfkit._machine.services import serve
from perfkit._results.result import Result, checked_numbers, read_only
from perfkit._results.samples import renumbered
from perfkit._results.shown import Shown
from perfkit._results.stats.map_winners import BoundaryPoint, MapWinners
from perfkit._results.warning import ResultWarning, as_warnings, distrust
from perfkit._results.wording.map_verdict import Borders, borders_of, verdict
from perfkit._results.wording.scope import scope
from perfkit._results.wording.units import format_size
from perfkit._rules.fitting import TOLERANCE

_VISITS_APART = 1_000_000


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Map(Shown):
    """Timings of kernels over two parameters: one `Result` over x for each y. Frozen.

    `sweep2d` returns one.

    Attributes:
        y_range: The y of each slice in rising order, added slices included.
        slices: For each y, a `Result` over x with its raw samples.
        warnings: What a reader should know before trusting the numbers, each with its cure.
        interrupted: Whether Ctrl-C or a listener stopped the sweep.
    """

    _kind = "map"

    y_range: NDArray[Any]
    slices: tuple[Result, ...]
    xlabel: str
    ylabel: str
    title: str
    warnings: tuple[ResultWarning, ...]
    machine: Machine
    interrupted: bool

    def __init__(
        self,
        y_range: ArrayLike,
        slices: Iterable[Result],
        *,
        xlabel: str | None = None,
        ylabel: str | None = None,
        title: str | None = None,
        warnings: Iterable[str] = (),
        machine: Machine | None = None,
        interrupted: bool = False,
    ) -> None:
        ys, rows = checked_numbers("y_range", y_range), tuple(slices)
        if len(set(ys.tolist())) < len(ys):
            raise ValueError("y_range must not repeat a value")
        if len(rows) != len(ys):
            raise ValueError(f"there are {len(rows)} slices for {len(ys)} values in y_range")
        for row in rows:
            if not isinstance(row, Result):
                raise TypeError(f"each slice must be a Result, got {type(row).__name__}")
            for name in ("labels", "noise_band"):
                first, other = getattr(rows[0], name), getattr(row, name)
                if first != other:
                    raise ValueError(f"slices must have the same {name}, got {first} and {other}")
        order = np.argsort(ys)
        vars(self).update(
            y_range=read_only(ys[order]),
            slices=tuple(rows[index] for index in order),
            xlabel=str(xlabel or "x"),
            ylabel=str(ylabel or "y"),
            title=str(title or ""),
            warnings=as_warnings(warnings),
            machine=machine or rows[0].machine,
            interrupted=bool(interrupted),
        )

    @property
    def labels(self) -> tuple[str, ...]:
        """The kernels' names."""
        return self.slices[0].labels

    @property
    def noise_band(self) -> float:
        """The relative difference that a win must exceed."""
        return self.slices[0].noise_band

    @cached_property
    def x_range(self) -> NDArray[Any]:
        """The values of x that all slices share, or if there are none, those that any has."""
        each = [set(row.n_range.tolist()) for row in self.slices]
        return read_only(np.array(sorted(set.intersection(*each) or set.union(*each))))

    @cached_property
    def verdict(self) -> str:
        """The answer in words: who wins where, a tie, or too noisy to say."""
        found = verdict(self._map_winners, self._borders, self.xlabel, self.ylabel)
        return " ".join([*distrust(self.warnings, self.labels), found, *self._scope])

    def boundary(self, a: str | None = None, b: str | None = None) -> list[BoundaryPoint]:
        """Where the fastest kernel changes, or where `a` and `b` change places.

        These are the crossovers along x in each slice, then those along y at each of `x_range`.
        """
        along_x = [
            BoundaryPoint(c.size, y, "x", c.low, c.high, c.below, c.above, c.work, c.has_spread)
            for y, row in zip(self.y_range.tolist(), self.slices, strict=True)
            for c in row.crossovers(a, b)
        ]
        along_y = [
            BoundaryPoint(x, c.size, "y", c.low, c.high, c.below, c.above, c.work, c.has_spread)
            for x, column in self._columns.items()
            for c in column.crossovers(a, b)
        ]
        return along_x + along_y

    def contenders(self, x: float, y: float) -> tuple[str, ...]:
        """The kernels that nothing clearly beats at a point, the likeliest fastest first.

        Between measured points, time ratios are interpolated. Empty where nothing was timed.
        """
        map_winners = self._map_winners
        for name, value, ends in (("x", x, map_winners.x_ends), ("y", y, map_winners.y_ends)):
            if not ends[0] <= _checked(name, value) <= ends[1]:
                low, high = map(format_size, ends)
                raise ValueError(f"{name}={value} is outside the map, which spans {low} to {high}")
        standing, _, lag = (table[:, 0, 0] for table in map_winners.judge([x], [y])[:3])
        return tuple(self.labels[k] for k in np.argsort(lag, kind="stable") if standing[k])

    def winner(self, x: float, y: float) -> str | None:
        """The fastest kernel at a point; None where none clearly is, or nothing was timed."""
        best = self.contenders(x, y)
        return best[0] if len(best) == 1 else None

    def slice(self, *, x: float | None = None, y: float | None = None) -> Result:
        """The timings over y at a measured `x`, or over x at a measured `y`."""
        if x is not None and y is None:
            every = sorted({size for row in self.slices for size in row.n_range.tolist()})
            value = _measured("x", x, every)
            title = self._title_at(self.xlabel, value)
            column = self._column(value)
            # Each slice numbered its own visits, which must not pass for neighbours in time.
            apart = tuple(
                tuple(renumbered(cell, _VISITS_APART * place, 0) for place, cell in enumerate(row))
                for row in column.samples
            )
            return replace(column, samples=apart, title=title, warnings=self.warnings)
        if y is not None and x is None:
            ys: list[float] = self.y_range.tolist()
            value = _measured("y", y, ys)
            title = self._title_at(self.ylabel, value)
            return replace(self.slices[ys.index(value)], xlabel=self.xlabel, title=title)
        raise TypeError("slice() takes either x= or y=")

    def to_pandas(self, relative_to: str | int | None = None) -> Any:
        """One row for each point and kernel: x, y and the columns of `Result.to_pandas`."""
        frames = [row.to_pandas(relative_to) for row in self.slices]
        import pandas  # a missing one has been reported by now

        for y, frame in zip(self.y_range.tolist(), frames, strict=True):
            frame.insert(0, "x", frame.pop("size"))
            frame.insert(1, "y", y)
        return pandas.concat(frames, ignore_index=True)

    def export(
        self,
        language: str = "python",
        *,
        name: str = "choose",
        max_branches: int | None = None,
        tolerance: float = TOLERANCE,
    ) -> str:
        """A short tree over x and y, as "python" or "c" source that needs no perfkit."""
        return str(serve("export", self, language, name, "", max_branches, tolerance))

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the winner by colour, with the boundary, and return the matplotlib Axes.

        The options are `logx`, `logy`, `title`, `xlabel`, `ylabel`, `legend` and `points`.
        """
        return serve("plot map", self, ax=ax, **options)

    def __repr__(self) -> str:
        lines = [
            f"{self.ylabel} = {format_size(y)}: {row._findings}"
            for y, row in zip(self.y_range.tolist(), self.slices, strict=True)
        ]
        return self._printed("\n".join(lines))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Map.__init__(self, **state)  # a copied array would be writeable again

    @cached_property
    def _map_winners(self) -> MapWinners:
        return MapWinners(self.y_range, self.slices)

    @cached_property
    def _borders(self) -> Borders:
        return borders_of(self.boundary(), self.x_range, self.y_range)

    @cached_property
    def _scope(self) -> list[str]:
        return scope(
            [list(chain(*rows)) for rows in zip(*(s.samples for s in self.slices), strict=True)]
        )

    @cached_property
    def _columns(self) -> dict[float, Result]:
        return {x: self._column(x) for x in self.x_range.tolist()}

    def _column(self, x: float) -> Result:
        cells = [
            (y, row, sizes.index(x))
            for y, row in zip(self.y_range.tolist(), self.slices, strict=True)
            if x in (sizes := row.n_range.tolist())
        ]
        amounts: dict[str, Any] = {
            name: [getattr(row, name)[index] for _, row, index in cells]
            for name in ("work", "flops", "bytes")
            if all(getattr(row, name) is not None for _, row, _ in cells)
        }
        if all(np.array_equal(row.work, row.n_range) for row in self.slices):
            del amounts["work"]  # none was given, so it is the size: here, y
        return Result(
            self.labels,
            [y for y, _, _ in cells],
            [[row.samples[k][index] for _, row, index in cells] for k in range(len(self.labels))],
            xlabel=self.ylabel,
            machine=self.machine,
            noise_band=self.noise_band,
            interrupted=self.interrupted,
            **amounts,
        )

    def _title_at(self, name: str, value: float) -> str:
        return ", ".join(filter(None, [self.title, f"{name} = {format_size(value)}"]))


def _checked(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    return value


def _measured(name: str, value: float, values: list[float]) -> float:
    wanted = _checked(name, value)
    nearest = min(values, key=lambda known: abs(known - wanted))
    shown = [float(f"{nearest:.{digits}g}") for digits in (3, 4)]  # on axes, and in text
    if abs(nearest) >= 1000:
        shown.append(round(nearest))
    if not math.isclose(nearest, wanted, rel_tol=1e-9) and wanted not in shown:
        raise ValueError(f"nothing was measured at {name}={value}; the nearest is {nearest}")
    return nearest
