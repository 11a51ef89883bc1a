"""`sweep`, the way in."""

import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict, Unpack, overload

from perfkit._machine.threads import checked_count, limit_threads
from perfkit._measure.engine import Engine
from perfkit._measure.events import Event, Listener
from perfkit._measure.grid import make_grid
from perfkit._measure.isolated_bench import IsolatedBench
from perfkit._measure.job import (
    Clock,
    Function,
    Job,
    Subject,
    checked_clock,
    checked_seconds,
    named_kernels,
    require_function,
    setups_for,
)
from perfkit._measure.local_bench import LocalBench
from perfkit._measure.progress import progress_bar
from perfkit._measure.resuming import link
from perfkit._results import Result
from perfkit._results.result import NOISE_BAND, checked_noise_band

Kernels = Mapping[Any, Function] | Iterable[Function] | Function
Setup = Function | Sequence[Function | None] | None
SizeRange = Iterable[float] | float | None


class Options(TypedDict, total=False):
    """The keyword-only arguments of `sweep`, less `threads`, which decides what it returns."""

    budget: float | None
    refine: bool | None
    multiple_of: float | None
    work: Function | None
    bytes: Function | None
    noise_band: float
    fresh: bool | None
    sync: Function | bool | None
    clock: Clock | None
    on_event: Listener | None
    memory: bool
    isolate: bool
    timeout: float | None


@overload
def sweep(
    kernels: Kernels,
    n_range: SizeRange = ...,
    setup: Setup = ...,
    flops: Function | None = ...,
    labels: Iterable[str] | None = ...,
    xlabel: str | None = ...,
    title: str | None = ...,
    target_time_per_measurement: float | None = ...,
    max_time: float | None = ...,
    equality_check: Function | bool | None = ...,
    show_progress: bool = ...,
    *,
    threads: int | None = ...,
    **options: Unpack[Options],
) -> Result: ...
@overload
def sweep(
    kernels: Kernels,
    n_range: SizeRange = ...,
    setup: Setup = ...,
    flops: Function | None = ...,
    labels: Iterable[str] | None = ...,
    xlabel: str | None = ...,
    title: str | None = ...,
    target_time_per_measurement: float | None = ...,
    max_time: float | None = ...,
    equality_check: Function | bool | None = ...,
    show_progress: bool = ...,
    *,
    threads: Iterable[int],
    **options: Unpack[Options],
) -> list[Result]: ...
def sweep(
    kernels: Kernels,
    n_range: SizeRange = None,
    setup: Setup = None,
    flops: Function | None = None,
    labels: Iterable[str] | None = None,
    xlabel: str | None = None,
    title: str | None = None,
    target_time_per_measurement: float | None = None,
    max_time: float | None = None,
    equality_check: Function | bool | None = True,
    show_progress: bool = True,
    *,
    threads: int | Iterable[int] | None = None,
    budget: float | None = None,
    refine: bool | None = None,
    multiple_of: float | None = None,
    work: Function | None = None,
    bytes: Function | None = None,
    noise_band: float = NOISE_BAND,
    fresh: bool | None = None,
    sync: Function | bool | None = None,
    clock: Clock | None = None,
    on_event: Listener | None = None,
    memory: bool = False,
    isolate: bool = False,
    timeout: float | None = None,
) -> Result | list[Result]:
    """Time kernels over sizes, and find where the fastest one changes.

    The arguments up to `show_progress` are those of `perfplot.bench`, in the same order.

    Args:
        kernels: A dict from label to function, or a list of functions.
        n_range: `sizes(start, stop)`, any numbers, or one number. Without it, `setup` and the
            kernels are not passed a size.
        setup: Makes a kernel's arguments from a size; a tuple is spread. None passes the size
            itself. A list gives each kernel its own. It runs again for every visit to a size.
        flops, bytes: Functions of the size, for throughput.
        labels: Names for a list of kernels.
        xlabel, title: For plots and tables.
        target_time_per_measurement: Without `budget`, the seconds to plan for each kernel and size.
        max_time: A kernel whose call takes more seconds than this is skipped at larger sizes.
        equality_check: True compares results within rounding, and None does not compare them.
            A function is called with the first kernel's result and another's.
        show_progress: Show a bar on a terminal or in a notebook.
        threads: Limit perfkit, BLAS, OpenMP, numexpr and PyTorch for the sweep. A list of counts
            gives a list of results, which share the budget.
        budget: The most seconds for the whole sweep. By default 2.4, and more for many or slow
            kernels.
        refine: Add sizes around crossovers. By default on for `sizes(...)` and off for a list.
        multiple_of: Added sizes are multiples of this.
        work: The number that your code tests against a threshold, as a function of the size.
        noise_band: The relative difference up to which kernels tie.
        fresh: True gives every call new copies of its arguments, and False never does. By default
            an argument is copied if a kernel changes it and its old contents matter.
        sync: Waits for asynchronous work inside the timing; it is given the kernel's result if it
            needs an argument. JAX, CUDA tensors and CuPy need none. False never waits.
        clock: Returns nanoseconds, in place of the real clock. The budget is then counted on it.
        on_event: Called with an `Event` between timings.
        memory: Also measure each call's peak memory, apart from the timing.
        isolate: Run in a worker process, so that a kernel that crashes or hangs is only a warning.
        timeout: With `isolate`, the seconds after which a call counts as hung.

    Raises:
        MismatchError: A `ValueError`, if two kernels give different results.

    An error in a kernel or in `setup` becomes a warning of the result, and is raised only if
    nothing could be timed. Ctrl-C returns what has been measured.
    """
    clock = checked_clock(clock)
    started_ns = clock()
    names, functions = named_kernels(kernels, labels)
    switches = {"equality_check": equality_check, "sync": sync}
    for name, value in switches.items():
        if not isinstance(value, bool | None):
            require_function(name, value)
    for name, flag in {"fresh": fresh, "refine": refine}.items():
        if flag not in (None, True, False):
            raise TypeError(f"{name} must be True, False or None, got {flag!r}")
    if isolate and clock is not time.perf_counter_ns:
        raise ValueError("clock= cannot be shared with the worker process of isolate=True")
    if timeout is not None and not isolate:
        raise ValueError("timeout= needs isolate=True; max_time= skips a kernel that is only slow")
    per_size = {"work": work, "flops": flops, "bytes": bytes}
    job = Job(
        subject=Subject(
            labels=names,
            kernels=functions,
            setups=setups_for(setup, len(functions)),
            sized=n_range is not None,
            equality_check=False if equality_check is None else equality_check,
            fresh=None if fresh is None else bool(fresh),
            sync=sync,
            clock=clock,
        ),
        grid=make_grid(1 if n_range is None else n_range, refine, multiple_of),
        budget=checked_seconds("budget", budget),
        time_per_cell=checked_seconds("target_time_per_measurement", target_time_per_measurement),
        max_time=checked_seconds("max_time", max_time),
        noise_band=checked_noise_band(noise_band),
        per_size={name: require_function(name, f) for name, f in per_size.items() if f is not None},
        xlabel=xlabel,
        title=title,
        memory=bool(memory),
        isolate=bool(isolate),
        timeout=checked_seconds("timeout", timeout),
    )
    counts = thread_counts(threads)
    listeners = [] if on_event is None else [require_function("on_event", on_event)]
    with ExitStack() as stack:
        if show_progress and (bar := stack.enter_context(progress_bar())):
            listeners.append(bar)
        results = _run_each(job, counts, listeners, started_ns)
    return results if isinstance(threads, Iterable) else results[0]


def thread_counts(threads: int | Iterable[int] | None) -> Sequence[int | None]:
    if threads is None:
        return [None]
    counts = list(threads) if isinstance(threads, Iterable) else [threads]
    if not counts:
        raise ValueError("threads is an empty list: give at least one count")
    return [checked_count(count, "threads") for count in counts]


def _run_each(
    job: Job, counts: Sequence[int | None], listeners: Sequence[Listener], started_ns: float
) -> list[Result]:
    """One sweep for each thread count, which listeners see as a single one."""
    clock = job.subject.clock

    def tell(place: int, before_s: float, event: Event) -> None:
        more = event.stage == "done" and place + 1 < len(counts) and not event.result().interrupted
        whole = replace(
            event,
            stage="refine" if more else event.stage,
            progress=(place + event.progress) / len(counts) if event.stage != "done" or more else 1,
            elapsed_s=before_s + event.elapsed_s,
        )
        for listener in listeners:
            listener(whole)

    results = []
    for place, count in enumerate(counts):
        start_ns = clock() if place else started_ns
        before_s = (start_ns - started_ns) * 1e-9
        part = job
        if job.budget is not None:
            part = replace(job, budget=max(job.budget - before_s, 1e-9) / (len(counts) - place))
        listener = partial(tell, place, before_s) if listeners else None
        with nullcontext() if count is None else limit_threads(count):
            bench = IsolatedBench(part, count) if job.isolate else LocalBench(job.subject)
            engine = Engine(part, bench, listener, start_ns)
            results.append(engine.run())
        link(results[-1], _run_each, job, count)
        if results[-1].interrupted or engine.stopping:
            break
    return results
