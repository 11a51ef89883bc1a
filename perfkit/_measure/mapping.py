"""`sweep2d`: one sweep over x for each y, and more where the boundary moves."""

import math
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, cast, overload

import numpy as np

from perfkit._measure.engine import SURVEY_SHARE
from perfkit._measure.equality import MismatchError
from perfkit._measure.events import Event, Listener
from perfkit._measure.grid import Grid, Sizes, make_grid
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
from perfkit._measure.progress import progress_bar
from perfkit._measure.slices import merged_warnings, next_slice
from perfkit._measure.sweeping import Kernels, Setup, sweep, thread_counts
from perfkit._results import Result
from perfkit._results.map import Map
from perfkit._results.result import NOISE_BAND
from perfkit._results.units import format_size, format_time

# Without a budget, the seconds for each kernel and given point: a map has many more than a sweep.
TIME_PER_CELL_S = 0.04
# This many slices may be added, or as many as were given if that is more.
ADDED_SLICES = 12
# A slice gets time for at least this many visits to each point, while the budget lasts.
LEAST_VISITS = 4

Values = Iterable[float] | float


@dataclass(frozen=True)
class _Plan:
    labels: tuple[str, ...]
    kernels: tuple[Function, ...]
    setups: tuple[Function | None, ...]
    xs: Grid
    ys: Grid
    per_point: dict[str, Function]  # those of work, flops and bytes that were given
    xlabel: str
    ylabel: str
    title: str | None
    clock: Clock
    options: dict[str, Any]  # for `sweep`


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
    plan = _Plan(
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
            maps.append(_Mapper(plan, count, share, herald).run())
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


class _Mapper:
    """The course of one map."""

    def __init__(self, plan: _Plan, threads: int | None, budget: float, herald: Herald) -> None:
        self._plan = plan
        self._threads = threads
        self._herald = herald
        self._budget = budget
        self._deadline = herald.elapsed() + budget
        self._ys = plan.ys
        self._most_added = max(ADDED_SLICES, len(plan.ys.given)) if plan.ys.refine else 0
        self._slices: dict[float, Result] = {}
        self._in_hand: tuple[float, Callable[[], Result]] | None = None
        self._visit_s: dict[float, float] = {}  # what one visit to all of a slice's points took
        self._failures: dict[float, Exception] = {}
        self._notes: list[str] = []

    def run(self) -> Map:
        ending = None
        try:
            self._survey()
            self._refine()
        except KeyboardInterrupt:
            ending = "Interrupted by Ctrl-C; all that was measured until then is kept."
        except _Ended as ended:
            ending = str(ended)
        if not self._slices and self._failures and not ending:
            raise next(iter(self._failures.values()))
        return self._map(ending)

    def _survey(self) -> None:
        self._measure_given(0)
        # Values such as np.logspace's become ints if only those work, as the sizes of a sweep do.
        if len(self._ys.given) > 1:
            self._measure_given(1)
        if self._failures and (whole := self._ys.truncated()):
            before = self._ys, self._slices, self._failures
            self._ys, self._slices, self._failures = whole, {}, {}
            for place in range(min(2, len(whole.given))):
                self._measure_given(place)
            if self._failures:
                self._ys, self._slices, self._failures = before
        for place in range(2, len(self._ys.given)):
            self._measure_given(place)
        tried = self._slices.keys() | self._failures.keys()
        if untimed := [y for y in self._ys.given if y not in tried]:
            self._too_short(f"nothing was timed from {self._at(untimed[0])} on")

    def _measure_given(self, place: int) -> None:
        if self._left() > 0:
            self._measure(self._ys.given[place], place, "survey")

    def _refine(self) -> None:
        for added in range(self._most_added):
            y = next_slice(self._map(), self._ys)
            if y is None:
                return
            if self._left() <= self._need(y):
                self._too_short(f"refinement along {self._plan.ylabel} was cut short")
                return
            sides = self._neighbours(y)
            expected = set.intersection(*(_timed(self._slices[side]) for side in sides))
            self._measure(y, len(self._ys.given) + added, "refine")
            if y not in self._slices or expected - _timed(self._slices[y]):
                # Without a kernel that its neighbours have, the slice would show a false winner.
                dropped = self._slices.pop(y, None)
                cause = " ".join(dropped.warnings) if dropped else _cause(self._failures.pop(y))
                self._notes.append(
                    f"Refinement stopped because not every kernel could be timed at the added "
                    f"{self._at(y)}. Restrict it with multiple_of=, or pass refine=False. {cause}"
                )
                return

    def _measure(self, y: float, place: int, stage: str) -> None:
        plan, herald = self._plan, self._herald
        planned = len(self._ys.given) + self._most_added
        budget = self._share(y, place, planned)
        survey_s = 0.0

        def listen(event: Event) -> None:
            nonlocal survey_s
            self._in_hand = y, event.result
            survey_s = event.elapsed_s if event.stage == "survey" else survey_s
            herald.tell(stage, (place + event.progress) / planned, event.size, y, self._map)
            if herald.stopping:
                event.stop()

        setups = {id(each): partial(_at_y, each or _both, y) for each in plan.setups}
        amounts: dict[str, Any] = {name: partial(_at_y, f, y) for name, f in plan.per_point.items()}
        try:
            row: Result = sweep(
                plan.kernels,
                Sizes(plan.xs.given),
                [setups[id(each)] for each in plan.setups],
                labels=plan.labels,
                xlabel=plan.xlabel,
                show_progress=False,
                threads=self._threads,
                budget=budget,
                refine=plan.xs.refine,
                multiple_of=plan.xs.multiple_of,
                clock=plan.clock,
                on_event=listen,
                **amounts,
                **plan.options,
            )
        except MismatchError as error:
            error.args = (f"At {self._at(y)}: {error}",)
            error.result = cast(Any, self._map())
            raise
        except (Exception, SystemExit) as error:
            if not any(n.startswith("Nothing could be") for n in getattr(error, "__notes__", ())):
                raise  # a mistake in the arguments or in a listener, which every slice would meet
            self._failures[y], self._in_hand = cast(Exception, error), None
            return
        self._slices[y], self._in_hand = row, None
        # A survey that overran its allowance shows costs that timings leave out, such as setup.
        overran = budget is not None and survey_s > 1.5 * SURVEY_SHARE * budget
        shared = np.isin(row.n_range, plan.xs.given)
        self._visit_s[y] = max(float(np.nansum(row.timings_s[:, shared])), overran * survey_s / 3)
        if herald.stopping:
            raise _Ended("Stopped early; all that was measured until then is kept.")
        if row.interrupted:
            raise _Ended(row.warnings[0])

    def _share(self, y: float, place: int, planned: int) -> float | None:
        """Equal shares, but a slow slice may borrow from those that might be added later."""
        if self._budget == math.inf:
            return None
        left, waiting = self._left(), max(len(self._ys.given) - place, 1)
        return max(left / (planned - place), min(self._need(y), left / waiting), 1e-9)

    def _need(self, y: float) -> float:
        """The seconds that a useful slice takes, to judge by those beside it."""
        sides = self._neighbours(y)
        growth = min(y / sides[0], 10) if len(sides) == 1 and 0 < sides[0] < y else 1
        return LEAST_VISITS * growth * max((self._visit_s[side] for side in sides), default=0.0)

    def _neighbours(self, y: float) -> list[float]:
        known = sorted(self._slices)
        return [side for side in known if side < y][-1:] + [side for side in known if side > y][:1]

    def _left(self) -> float:
        return self._deadline - self._herald.elapsed()

    def _at(self, y: float) -> str:
        return f"{self._plan.ylabel} = {format_size(y)}"

    def _too_short(self, lack: str) -> None:
        budget = format_time(max(self._budget, 0))
        self._notes.append(f"The budget of {budget} was too short: {lack}. Raise budget=.")

    def _map(self, ending: str | None = None) -> Map:
        plan, slices = self._plan, dict(self._slices)
        if self._in_hand:
            slices[self._in_hand[0]] = self._in_hand[1]()
        # A slice that was added a moment ago and has no timing yet would only leave a hole.
        slices = {y: row for y, row in slices.items() if y in self._ys.given or _timed(row)}
        machine = next((row.machine for row in slices.values()), None)
        for y in set(self._ys.given) - slices.keys():
            amounts: dict[str, Any] = {
                name: [f(x, y) for x in plan.xs.given] for name, f in plan.per_point.items()
            }
            slices[y] = Result(
                plan.labels,
                plan.xs.given,
                [[None] * len(plan.xs.given)] * len(plan.labels),
                xlabel=plan.xlabel,
                warnings=[_cause(self._failures[y])] if y in self._failures else [],
                machine=machine,
                noise_band=plan.options.get("noise_band", NOISE_BAND),
                **amounts,
            )
        return Map(
            list(slices),
            slices.values(),
            xlabel=plan.xlabel,
            ylabel=plan.ylabel,
            title=plan.title,
            warnings=filter(None, [ending, *self._notes, *merged_warnings(slices, plan.ylabel)]),
            machine=machine,
            interrupted=ending is not None,
        )


class _Ended(Exception):
    """Ctrl-C or a listener has ended a slice. The message says which."""


def _at_y(function: Function, y: float, x: float) -> Any:
    return function(x, y)


def _both(x: float, y: float) -> tuple[float, float]:
    return x, y


def _timed(row: Result) -> set[int]:
    return {kernel for kernel, cells in enumerate(row.samples) if any(cells)}


def _cause(error: Exception) -> str:
    return error.__notes__[-1]
