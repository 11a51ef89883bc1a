"""The raw timings of one kernel at one size."""

import math
import operator
import os
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

USAGE = (
    "cpu_seconds",
    "page_faults",
    "gc_seconds",
    "helper_seconds",
    "waited_seconds",
    "load_seconds",
)
# The attributes that hold one entry for each time, or None.
COLUMNS = ("visits", "rounds", "processes", *USAGE)


class Process(NamedTuple):
    """One interpreter's part in one sweep.

    Attributes:
        interpreter: A name that no other interpreter has. Two sweeps from one notebook share it.
        started: When it began to measure, in seconds since 1970; None if that is unknown.
    """

    interpreter: str
    started: float | None


def new_interpreter() -> str:
    """A name for one. The letter keeps a spreadsheet from reading it as a number."""
    return f"p{os.urandom(6).hex()}"


@dataclass(frozen=True, eq=False, init=False)
class Samples:
    """Seconds per call of one kernel at one size. Empty where the kernel was skipped.

    Attributes:
        seconds: One time per timed batch, in the order of measuring.
        visits: For each time, the visit (a set-up, or another tool's process) that it came from.
            Times from one visit are not taken as independent. None means that every time is.
        rounds: For each time, its round. Kernels that have rounds took turns, and are compared
            within each visit. None means that they are not paired.
        error: The standard error in seconds of a single value, where another tool states one.
            A single value with neither `error` nor `visits` has no known spread.
        processes: For each time, the `Process` that measured it, or None.
        cpu_seconds, page_faults, gc_seconds: For each time, what all threads of the process used
            per call in that batch, or None.
        helper_seconds: The part of `cpu_seconds` that other threads than the caller used.
        waited_seconds: What was taken out of each time, because other programs held the core.
            None means that the system did not say, and so the times may include it.
        load_seconds: The most of each time that other programs may have caused, by holding cores
            that the call's threads needed. It is 0 for one thread, and for free cores.
        data_bytes, dtype: The size of a call's arguments and result together, and the dtype of the
            largest array among them; None where that is unknown.
    """

    seconds: tuple[float, ...]
    visits: tuple[int, ...] | None
    rounds: tuple[int, ...] | None
    error: float | None
    # The defaults serve pickles that were made without these.
    processes: tuple[Process, ...] | None = None
    cpu_seconds: tuple[float, ...] | None = None
    page_faults: tuple[float, ...] | None = None
    gc_seconds: tuple[float, ...] | None = None
    helper_seconds: tuple[float, ...] | None = None
    waited_seconds: tuple[float, ...] | None = None
    load_seconds: tuple[float, ...] | None = None
    data_bytes: float | None = None
    dtype: str | None = None

    def __init__(
        self,
        seconds: Iterable[float] = (),
        visits: Iterable[int] | None = None,
        rounds: Iterable[int] | None = None,
        error: float | None = None,
        processes: Iterable[Process] | None = None,
        *,
        data_bytes: float | None = None,
        dtype: str | None = None,
        **usage: Iterable[float] | None,
    ) -> None:
        if unknown := usage.keys() - USAGE:
            raise TypeError(f"Samples has no column {min(unknown)!r}")
        times = tuple(map(float, seconds))
        if times and not (min(times) > 0 and math.isfinite(sum(times))):
            bad = next((time for time in times if not 0 < time < math.inf), max(times))
            raise ValueError(f"a time must be positive and finite, got {bad}")
        if error is not None and len(times) != 1:
            raise ValueError(f"a stated error belongs to one value, got {len(times)} values")
        if error is not None and not 0 <= error < math.inf:
            raise ValueError(f"error must be finite and not negative, got {error}")
        if data_bytes is not None and not 0 < data_bytes < math.inf:
            raise ValueError(f"data_bytes must be positive and finite, got {data_bytes}")
        vars(self).update(
            seconds=times,
            visits=_column("visits", visits, len(times), operator.index),
            rounds=_column("rounds", rounds, len(times), operator.index),
            error=None if error is None else float(error),
            processes=_column("processes", processes, len(times)),
            **{name: _amounts(name, usage.get(name), len(times)) for name in USAGE},
            data_bytes=data_bytes and round(data_bytes),
            dtype=dtype or None,
        )
        if self.rounds is not None and len(set(self.rounds)) < len(times):
            raise ValueError("rounds must not repeat: a kernel has one time in each round")

    def __len__(self) -> int:
        return len(self.seconds)

    @cached_property
    def median(self) -> float:
        """The median time in seconds; NaN without samples. Each process has one vote."""
        times: dict[Process | None, list[float]] = {}
        for process, seconds in zip(
            self.processes or [None] * len(self), self.seconds, strict=True
        ):
            times.setdefault(process, []).append(seconds)
        return statistics.median(map(statistics.median, times.values())) if times else math.nan

    @cached_property
    def _undisturbed(self) -> float:
        return lower_quartile(self.seconds)

    @cached_property
    def _lacked_cores(self) -> bool:
        """In most samples, since a few that were held up are trimmed like any others."""
        return 2 * sum(map(bool, self.load_seconds or ())) > len(self)

    @property
    def _has_spread(self) -> bool:
        return len(self) > 1 or self.error is not None or self.visits is not None

    @cached_property
    def _each_process(self) -> tuple[Process, ...]:
        return tuple(dict.fromkeys(self.processes or ()))


def lower_quartile(seconds: Sequence[float]) -> float:
    """Other programs only add time, so they move this less than the median."""
    return sorted(seconds)[len(seconds) // 4]


def joined(cells: Sequence[Samples]) -> Samples:
    """All their times in one cell. A column that one of them lacks is dropped."""
    timed = [cell for cell in cells if cell]
    if len(timed) < 2:
        return timed[0] if timed else Samples()
    columns: dict[str, Any] = {
        name: [entry for cell in timed for entry in getattr(cell, name)]
        for name in ("seconds", *COLUMNS)
        if all(getattr(cell, name) for cell in timed)
    }
    sized = max(timed, key=lambda cell: cell.data_bytes or 0)
    return Samples(**columns, data_bytes=sized.data_bytes, dtype=sized.dtype)


def renumbered(cell: Samples, visits: int, rounds: int) -> Samples:
    """With these added to the numbers of its visits and its rounds."""
    return replace(
        cell,
        visits=cell.visits and tuple(visit + visits for visit in cell.visits),
        rounds=cell.rounds and tuple(round_ + rounds for round_ in cell.rounds),
    )


def processes_of(samples: Iterable[Iterable[Samples]]) -> tuple[Process, ...]:
    """Those that measured a table of samples, the earliest first."""
    found = {process for row in samples for cell in row for process in cell._each_process}
    return tuple(sorted(found, key=lambda process: (process.started or 0, process.interpreter)))


def most_processes(samples: Iterable[Iterable[Samples]]) -> list[Process]:
    """Those of the cell that has the most. Others only timed other sizes, and repeat nothing."""
    cells = (cell for row in samples for cell in row)
    return list(max(cells, key=lambda cell: len(cell._each_process))._each_process)


def _column(
    name: str, values: Iterable[T] | None, count: int, convert: Callable[[T], T] | None = None
) -> tuple[T, ...] | None:
    if values is None:
        return None
    entries = tuple(map(convert, values) if convert else values)
    if len(entries) != count:
        raise ValueError(f"{name} has {len(entries)} entries for {count} times")
    return entries


def _amounts(name: str, values: Iterable[float] | None, count: int) -> tuple[float, ...] | None:
    amounts = _column(name, values, count, float)
    if amounts and not (min(amounts) >= 0 and math.isfinite(sum(amounts))):
        raise ValueError(f"{name} must be finite and not negative")
    return amounts
