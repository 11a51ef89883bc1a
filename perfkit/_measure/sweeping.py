"""`sweep`, the way in."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict, Unpack, overload

from perfkit._machine.grid import make_grid
from perfkit._measure.by_case import sweep_cases
from perfkit._measure.events import Listener
from perfkit._measure.job import (
    Clock,
    Function,
    Kernels,
    Setup,
    checked_flag,
    checked_job,
    thread_counts,
)
from perfkit._measure.resuming import link
from perfkit._measure.scheduling.engine import Engine
from perfkit._measure.scheduling.series import run_each
from perfkit._results import Result
from perfkit._results.cases import Cases
from perfkit._results.result import NOISE_BAND

SizeRange = Iterable[float] | float | None


class Options(TypedDict, total=False):
    """The keyword-only arguments of `sweep`, less those that decide what it returns."""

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
    processes: int | None
    over: float | None
    gc: bool | None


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
@overload
def sweep(
    kernels: Kernels,
    n_range: SizeRange = ...,
    *,
    cases: Mapping[Any, Setup],
    threads: int | Iterable[int] | None = ...,
    flops: Function | None = ...,
    labels: Iterable[str] | None = ...,
    xlabel: str | None = ...,
    title: str | None = ...,
    target_time_per_measurement: float | None = ...,
    max_time: float | None = ...,
    equality_check: Function | bool | None = ...,
    show_progress: bool = ...,
    **options: Unpack[Options],
) -> Cases | Any: ...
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
    processes: int | None = None,
    over: float | None = None,
    gc: bool | None = None,
    cases: Mapping[Any, Setup] | None = None,
) -> Any:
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
        threads: Limit perfkit, BLAS, OpenMP, numexpr, Numba and PyTorch for the sweep. A list of
            counts gives a list of results, which share the budget.
        budget: The most seconds for the whole sweep. By default 2.4, and more for many or slow
            kernels. With `math.inf` it goes on until more samples would not help.
        refine: Add sizes around crossovers and cliffs. By default on only for `sizes(...)`.
        multiple_of: Added sizes are multiples of this.
        work: The number that your code tests against a threshold, as a function of the size.
        noise_band: The relative difference that a win must exceed.
        fresh: True gives every call new copies of its arguments, and False never does. By default
            an argument is copied if a kernel changes it and its old contents matter.
        sync: Waits for asynchronous work inside the timing; it is given the kernel's result if it
            needs an argument. JAX, CUDA tensors and CuPy need none. False never waits.
        clock: Returns nanoseconds, in place of the real clock. The budget is then counted on it.
        on_event: Called with an `Event` between timings.
        memory: Also measure each call's peak memory, apart from the timing.
        isolate: Run in a worker process, so that a kernel that crashes or hangs is only a warning.
        timeout: With `isolate` or `processes`, the seconds after which a call counts as hung.
        processes: Share the sweep among this many new interpreters, one after another, so that
            the intervals hold in another process too. Starting them is not part of the budget.
        over: With `processes`, spread them over this many seconds, and idle in between.
        gc: False turns the garbage collector off during timings, and True turns it on.
        cases: In place of `setup`, a dict with one for each kind of input. The answer is then a
            mapping from those names to results, which share the budget.

    Raises:
        MismatchError: A `ValueError`, if two kernels give different results.

    An error in a kernel or in `setup` becomes a warning of the result, and is raised only if
    nothing could be timed. Ctrl-C returns what has been measured.
    """
    job = checked_job(
        kernels,
        make_grid(1 if n_range is None else n_range, checked_flag("refine", refine), multiple_of),
        setup,
        labels,
        sized=n_range is not None,
        flops=flops,
        xlabel=xlabel,
        title=title,
        target_time_per_measurement=target_time_per_measurement,
        max_time=max_time,
        equality_check=equality_check,
        budget=budget,
        work=work,
        bytes=bytes,
        noise_band=noise_band,
        fresh=fresh,
        sync=sync,
        clock=clock,
        memory=memory,
        isolate=isolate,
        timeout=timeout,
        processes=processes,
        over=over,
        gc=gc,
    )
    counts = thread_counts(threads)
    if cases is None:
        found = run_each(Engine, job, counts, on_event, show_progress)
        for result, count in zip(found, counts, strict=False):
            link(result, job, count)
    else:
        found = sweep_cases(job, cases, counts, on_event, show_progress)
    return found if isinstance(threads, Iterable) else found[0]
