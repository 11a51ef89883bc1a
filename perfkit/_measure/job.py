"""What a sweep was asked to do, checked."""

import functools
import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from perfkit._measure.grid import Grid
from perfkit._results.result import checked_labels

Function = Callable[..., Any]
Clock = Callable[[], float]

_CLOCKS_IN_SECONDS = ("perf_counter", "monotonic", "time", "process_time", "thread_time")


@dataclass(frozen=True)
class Subject:
    """The code under test and how to call it: all that a bench needs."""

    labels: tuple[str, ...]
    kernels: tuple[Function, ...]
    setups: tuple[Function | None, ...]  # one for each kernel, usually the same one
    sized: bool  # without sizes, a setup or kernel is not passed one
    equality_check: Function | bool
    fresh: bool | None
    sync: Function | bool | None
    clock: Clock


@dataclass(frozen=True)
class Job:
    """A subject, the sizes and time to spend on it, and how to describe the result."""

    subject: Subject
    grid: Grid
    budget: float | None
    time_per_cell: float | None
    max_time: float | None
    noise_band: float
    per_size: Mapping[str, Function]  # those of work, flops and bytes that were given
    xlabel: str | None
    title: str | None
    memory: bool = False
    isolate: bool = False
    timeout: float | None = None


def named_kernels(
    kernels: Mapping[Any, Function] | Iterable[Function] | Function, labels: Iterable[str] | None
) -> tuple[tuple[str, ...], tuple[Function, ...]]:
    if isinstance(kernels, Mapping):
        functions = tuple(kernels.values())
        labels = list(kernels) if labels is None else labels
    elif isinstance(kernels, Iterable) and not isinstance(kernels, str):
        functions = tuple(kernels)
    elif callable(kernels):
        functions = (kernels,)
    else:
        raise TypeError(f"kernels must be a dict or a list of functions, got {kernels!r}")
    names = checked_labels(_default_labels(functions) if labels is None else labels)
    if len(names) != len(functions):
        raise ValueError(f"there are {len(functions)} kernels but {len(names)} labels")
    for name, function in zip(names, functions, strict=True):
        require_function(f"kernel {name!r}", function)
    return names, functions


def setups_for(setup: object, count: int) -> tuple[Function | None, ...]:
    setups = tuple(setup) if isinstance(setup, list | tuple) else (setup,) * count
    if len(setups) != count:
        raise ValueError(f"there are {count} kernels but {len(setups)} setup functions")
    return tuple(None if each is None else require_function("setup", each) for each in setups)


def require_function(name: str, value: object) -> Function:
    if not callable(value):
        raise TypeError(f"{name} must be a function, got {type(value).__name__} {value!r:.60}")
    return value


def checked_seconds(name: str, value: object) -> float | None:
    """A positive time, or None for no limit."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number of seconds, got {value!r}")
    if not float(value) > 0:
        raise ValueError(f"{name} must be more than 0 seconds, got {value}")
    return None if value == math.inf else float(value)


def checked_clock(clock: Clock | None) -> Clock:
    if clock is None:
        return time.perf_counter_ns
    require_function("clock", clock)
    if any(clock is getattr(time, name, None) for name in _CLOCKS_IN_SECONDS):
        raise ValueError(f"clock must return nanoseconds: use time.{clock.__name__}_ns")
    if not isinstance(reading := clock(), Real):
        raise TypeError(f"clock must return nanoseconds, got {reading!r}")
    return clock


def _default_labels(functions: tuple[Function, ...]) -> list[str]:
    names = [_name(function) for function in functions]
    return [
        name if names.count(name) == 1 else f"{name} #{names[: place + 1].count(name)}"
        for place, name in enumerate(names)
    ]


def _name(function: object) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")
