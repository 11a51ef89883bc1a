"""What a sweep was asked to do, checked."""

import functools
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from perfkit._machine.grid import Grid
from perfkit._machine.threads import checked_count
from perfkit._results.result import NOISE_BAND, checked_labels, checked_noise_band

Function = Callable[..., Any]
Clock = Callable[[], float]
Kernels = Mapping[Any, Function] | Iterable[Function] | Function
Setup = Function | Sequence[Function | None] | None

MOST_PROCESSES = 256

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
    # Whether a kernel that left threads spinning at one size is taken to own them at larger ones.
    inherits_pools: bool = False
    # Whether warming up goes on until the caches have refilled. A search cannot spare the time.
    warms_fully: bool = True
    gc: bool | None = None
    # Whether each kernel must be able to take the first one's place in a program.
    is_strict: bool = False
    renews: bool = False  # whether `setup` runs before every call
    bench: Callable[[], Any] | None = None  # makes a worker's bench, if it is not the usual one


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
    processes: int | None = None
    over: float = 0.0

    @property
    def in_worker(self) -> bool:
        return self.isolate or self.processes is not None


def checked_job(
    kernels: Kernels,
    grid: Grid,
    setup: Setup,
    labels: Iterable[str] | None,
    *,
    sized: bool = True,
    flops: Function | None = None,
    xlabel: str | None = None,
    title: str | None = None,
    target_time_per_measurement: float | None = None,
    max_time: float | None = None,
    equality_check: Function | bool | None = True,
    budget: float | None = None,
    work: Function | None = None,
    bytes: Function | None = None,
    noise_band: float = NOISE_BAND,
    fresh: bool | None = None,
    sync: Function | bool | None = None,
    clock: Clock | None = None,
    memory: bool = False,
    isolate: bool = False,
    timeout: float | None = None,
    processes: int | None = None,
    over: float | None = None,
    gc: bool | None = None,
) -> Job:
    """From the arguments that `sweep` and `sweep2d` share."""
    clock = checked_clock(clock)
    names, functions = named_kernels(kernels, labels)
    for name, value in {"equality_check": equality_check, "sync": sync}.items():
        if not isinstance(value, bool | None):
            require_function(name, value)
    if processes is not None:
        processes = checked_count(processes, "processes", MOST_PROCESSES)
    if (isolate or processes) and clock is not time.perf_counter_ns:
        option = "processes=" if processes else "isolate=True"
        raise ValueError(f"clock= cannot be shared with the worker process of {option}")
    if timeout is not None and not (isolate or processes):
        raise ValueError(
            "timeout= needs isolate=True or processes=; max_time= skips a kernel that is only slow"
        )
    if over == math.inf:
        raise ValueError("over must be a finite number of seconds")
    over = None if over == 0 else checked_seconds("over", over)
    if over and (processes or 1) < 2:
        raise ValueError("over= spreads processes over time, so it needs processes=2 or more")
    endless = budget == math.inf or (budget is None and target_time_per_measurement == math.inf)
    per_size = {"work": work, "flops": flops, "bytes": bytes}
    return Job(
        subject=Subject(
            labels=names,
            kernels=functions,
            setups=setups_for(setup, len(functions)),
            sized=sized,
            equality_check=False if equality_check is None else equality_check,
            fresh=checked_flag("fresh", fresh),
            sync=sync,
            clock=clock,
            gc=checked_flag("gc", gc),
        ),
        grid=grid,
        budget=math.inf if endless else checked_seconds("budget", budget),
        time_per_cell=checked_seconds("target_time_per_measurement", target_time_per_measurement),
        max_time=checked_seconds("max_time", max_time),
        noise_band=checked_noise_band(noise_band),
        per_size={name: require_function(name, f) for name, f in per_size.items() if f is not None},
        xlabel=xlabel,
        title=title,
        memory=bool(memory),
        isolate=bool(isolate),
        timeout=checked_seconds("timeout", timeout),
        processes=processes,
        over=over or 0.0,
    )


def checked_flag(name: str, flag: object) -> bool | None:
    if flag not in (None, True, False):
        raise TypeError(f"{name} must be True, False or None, got {flag!r}")
    return None if flag is None else bool(flag)


def thread_counts(threads: int | Iterable[int] | None) -> Sequence[int | None]:
    if threads is None:
        return [None]
    counts = list(threads) if isinstance(threads, Iterable) else [threads]
    if not counts:
        raise ValueError("threads is an empty list: give at least one count")
    return [checked_count(count, "threads") for count in counts]


def named_kernels(
    kernels: Kernels, labels: Iterable[str] | None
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
