"""`sweep2d`, the way in."""

import math
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, overload

from perfkit._measure.events import Listener
from perfkit._measure.grid import Grid, make_grid
from perfkit._measure.job import (
    Clock,
    Function,
    checked_clock,
    checked_seconds,
    named_kernels,
    require_function,
    setups_for,
)
from perfkit._measure.map_events import Herald
from perfkit._measure.mapper import Mapper, Plan
from perfkit._measure.progress import progress_bar
from perfkit._measure.sweeping import Kernels, Setup, thread_counts
from perfkit._results.map import Map

# Without a budget, the seconds for each kernel and given point: a map has many more than a sweep.
TIME_PER_CELL_S = 0.04

Values = Iterable[float] | float


@overload
def sweep2d(
    kernels: Kernels,
    x_range: Values,
    y_range: Values,
    setup: Setup = ...,
    *,
    threads: int | None = ...,
    **options: Any,
) -> Map: ...
@overload
def sweep2d(
    kernels: Kernels,
    x_range: Values,
    y_range: Values,
    setup: Setup = ...,
    *,
    threads: Iterable[int],
    **options: Any,
) -> list[Map]: ...
def sweep2d(
    kernels: Kernels,
    x_range: Values,
    y_range: Values,
    setup: Setup = None,
    *,
    labels: Iterable[str] | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    title: str | None = None,
    budget: float | None = None,
    refine: bool | None = None,
    multiple_of: float | tuple[float | None, float | None] | None = None,
    work: Function | None = None,
    flops: Function | None = None,
    bytes: Function | None = None,
    threads: int | Iterable[int] | None = None,
    clock: Clock | None = None,
    on_event: Listener | None = None,
    show_progress: bool = True,
    **options: Any,
) -> Map | list[Map]:
    """Time kernels over two parameters, and find where the fastest one changes.

    Each y gets a `sweep` over x. Further values of y are added where the boundary moves most.

    Args:
        kernels: A dict from label to function, or a list of functions.
        x_range, y_range: `sizes(start, stop)`, or any numbers.
        setup: Makes a kernel's arguments from (x, y); a tuple is spread. None passes x and y
            themselves. A list gives each kernel its own.
        budget: The most seconds for the whole map. By default 0.04 for each kernel and point, and
            more for slow kernels.
        refine: Add values near the boundary. By default on along an axis given as `sizes(...)`,
            and off along one given as a list.
        multiple_of: Added values are multiples of this; a pair restricts x and y apart.
        work, flops, bytes: Functions of (x, y).
        threads: As for `sweep`. A list of counts gives a list of maps, which share the budget.
        on_event: Called between timings with an `Event` that also has `y`, and whose `result()` is
            the map so far.
        options: Any other keyword of `sweep`. `max_time` applies within each slice.

    Raises:
        MismatchError: A `ValueError`, if two kernels give different results.

    An error in a kernel or in `setup` becomes a warning of the map, and is raised only if nothing
    could be timed. Ctrl-C returns what has been measured.
    """
    clock = checked_clock(clock)
    started_ns = clock()
    names, functions = named_kernels(kernels, labels)
    if refine not in (None, True, False):
        raise TypeError(f"refine must be True, False or None, got {refine!r}")
    steps = multiple_of if isinstance(multiple_of, tuple | list) else (multiple_of, multiple_of)
    if len(steps) != 2:
        raise ValueError(f"multiple_of must be a number or a pair for x and y, got {multiple_of}")
    if "n_range" in options:
        raise TypeError("sweep2d takes x_range and y_range, not n_range")
    amounts = {"work": work, "flops": flops, "bytes": bytes}
    plan = Plan(
        labels=names,
        kernels=functions,
        setups=setups_for(setup, len(functions)),
        xs=_axis("x_range", x_range, refine, steps[0]),
        ys=_axis("y_range", y_range, refine, steps[1]),
        per_point={name: require_function(name, f) for name, f in amounts.items() if f is not None},
        xlabel=str(xlabel or "x"),
        ylabel=str(ylabel or "y"),
        title=title,
        clock=clock,
        options={"target_time_per_measurement": TIME_PER_CELL_S, **options},
    )
    total = checked_seconds("budget", budget) or math.inf
    counts = thread_counts(threads)
    listeners = [] if on_event is None else [require_function("on_event", on_event)]
    maps: list[Map] = []
    with ExitStack() as stack:
        if show_progress and (bar := stack.enter_context(progress_bar())):
            listeners.append(bar)
        herald = Herald(listeners, clock, started_ns, len(counts))
        for place, count in enumerate(counts):
            herald.part = place
            share = (total - herald.elapsed()) / (len(counts) - place)
            maps.append(Mapper(plan, count, share, herald).run())
            if maps[-1].interrupted:
                break
        herald.finish(maps[-1])
    return maps if isinstance(threads, Iterable) else maps[0]


def _axis(name: str, values: Values, refine: bool | None, step: float | None) -> Grid:
    try:
        return make_grid(values, refine, step)
    except (TypeError, ValueError) as error:
        message = str(error).replace("n_range", name).replace(", or leave it out", "")
        raise type(error)(message) from None
