"""What a suite holds, in the terms that its two kinds share."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from pathlib import PurePosixPath
from typing import Any, NamedTuple, Protocol

from perfkit._measure.job import Clock, Function

MOST_NAMED = 20  # in a message

Parameters = dict[str, tuple[str, float | None]]  # each as text, and as a number if it is one


class Entry(NamedTuple):
    """One benchmark with one set of parameters."""

    label: str
    name: str  # without the parameters
    module: str
    parameters: Parameters
    timeout: float | None = None
    place: int = 0  # among asv's combinations


class Listing(NamedTuple):
    entries: list[Entry]
    broken: dict[str, str]  # the error of each module that could not be imported
    passed_over: dict[str, list[str]]  # names, by the reason that they are not run

    def error_of(self, module: str) -> str:
        """Or that of a folder above it, whose conftest.py is broken."""
        names = [module, *map(str, PurePosixPath(module).parents)]
        return next((self.broken[name] for name in names if name in self.broken), "")


class Call(NamedTuple):
    """The part of a benchmark that is timed."""

    function: Function
    setup: Callable[[], tuple[Any, ...]]  # gives its arguments
    renews: bool = False  # whether that runs before every call
    is_single: bool = False  # whether the benchmark must begin anew for another call
    clock: Clock = time.perf_counter_ns
    gc: bool | None = None


class Skipped(Exception):
    pass


class Runner(Protocol):
    """A test calls what it benchmarks, so each method calls back while it is under way."""

    def collect(self, wanted: list[Entry] | None, use: Callable[[Listing], object]) -> None:
        """All of the suite, or only these."""

    def ready(self, entry: Entry) -> None:
        """Do what is done once for all processes."""

    def run(self, entry: Entry, use: Callable[[Call], object]) -> None:
        """Raises `Skipped`, or the benchmark's error."""


class Family(NamedTuple):
    """Entries that differ only in the parameter that is their size."""

    label: str
    size_name: str
    entries: dict[float, Entry]


def clock_of(timer: Callable[[], float] | None) -> Clock:
    """From one that counts seconds."""
    if timer is None or timer is time.perf_counter:
        return time.perf_counter_ns
    own = getattr(time, getattr(timer, "__name__", ""), None) is timer
    return getattr(time, f"{timer.__name__}_ns") if own else lambda: 1e9 * timer()


def parameter(text: str, value: object) -> tuple[str, float | None]:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        return text, None
    return text, int(float(value)) if float(value).is_integer() else float(value)


def families(entries: Iterable[Entry], size: str | None = None) -> list[Family]:
    """The size is the parameter of that name, or else the numeric one that spans the most."""
    by_name: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_name[entry.name].append(entry)
    found: dict[str, Family] = {}
    for name, own in by_name.items():
        spans = _spans([entry.parameters for entry in own])
        if (chosen := size or max(spans, key=spans.__getitem__, default="")) not in spans:
            continue
        for entry in own:
            rest = [text for key, (text, _) in entry.parameters.items() if key != chosen]
            label = f"{name}({', '.join(rest)})" if rest else name
            family = found.setdefault(label, Family(label, chosen, {}))
            family.entries[entry.parameters[chosen][1] or 0] = entry
    return list(found.values())


def _spans(rows: list[Parameters]) -> Mapping[str, float]:
    columns: dict[str, Any] = {k: {row.get(k, ("", None))[1] for row in rows} for k in rows[0]}
    return {
        key: max(values) / min(filter(None, values))
        for key, values in columns.items()
        if None not in values and len(values) > 1
    }
