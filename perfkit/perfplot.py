"""perfplot's functions on perfkit's timer: `from perfkit import perfplot`.

Arguments keep perfplot's names and order. The keywords of `perfkit.sweep` work as well.
"""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from perfkit._formats import perfplot_bridge, saving
from perfkit._machine.functions import plain_signature
from perfkit._measure import Event, Sizes, sweep
from perfkit._measure.checks.equality import difference
from perfkit._measure.job import named_kernels
from perfkit._plots import current_figure, curves
from perfkit._results import Result
from perfkit._results.result import so_far

__all__ = ["PerfplotData", "bench", "live", "plot", "save", "show"]
__version__ = "0.10.2"  # of the perfplot whose calls these are, since scripts test for that

_Function = Callable[..., Any]

_PLOT_DEFAULTS = {"time_unit": "auto", "relative_to": None, "logx": "auto", "logy": "auto"}
# Older releases took these, and none of them changes what is timed.
_RETIRED_KEYWORDS = ("automatic_order", "automatic_scale", "colors", "number", "repeat")
_NOTHING = "There are no kernels or no sizes, so nothing was measured."

# Drawing is paid from the sweep's time, so a live sweep plans more and limits its share.
_LIVE_SECONDS_PER_MEASUREMENT = 0.2
_LIVE_DRAWING_SHARE = 0.3


class PerfplotData:
    """What `bench` returns: perfplot's attributes, which a script may change, and its methods.

    `result` is the `perfkit.Result` behind it, whose other attributes, such as `crossovers()`
    and `verdict`, are available here too. To build one from your own times, give `n_range`,
    `timings_s` as kernels x sizes with NaN for a gap, and perhaps `flop`.
    """

    n_range: NDArray[Any]
    timings_s: NDArray[np.float64]
    flop: NDArray[Any] | None
    labels: list[str]
    xlabel: str | None
    title: str | None
    result: Result

    _order: list[int] | None = None  # the measured columns; None if built from a script's times
    _drawing: Mapping[str, Any] = _PLOT_DEFAULTS

    def __init__(
        self,
        n_range: ArrayLike | None = None,
        timings_s: Any = None,
        flop: ArrayLike | None = None,
        labels: Iterable[str] | None = None,
        xlabel: str | None = None,
        title: str | None = None,
        *,
        result: Result | None = None,
        sizes: list[float] | None = None,
    ) -> None:
        if result is not None:
            self._take(result, sizes)
            return
        if n_range is None or timings_s is None:
            raise TypeError("PerfplotData needs n_range and timings_s")
        self.n_range = np.asarray(n_range)
        self.timings_s = np.asarray(timings_s, dtype=float)
        self.flop = None if flop is None else np.asarray(flop)
        perfplot_bridge.check_shapes(self.n_range, self.timings_s, self.flop)
        self.labels = perfplot_bridge.fitted(labels, perfplot_bridge.numbered(len(self.timings_s)))
        self.xlabel, self.title = xlabel, title

    def _take(self, result: Result, sizes: list[float] | None) -> None:
        place = {size: index for index, size in enumerate(result.n_range.tolist())}
        self._order = [place[size] for size in sizes or place if size in place]
        self.result = result
        self.n_range = result.n_range[self._order]
        self.timings_s = result.timings_s[:, self._order]
        self.flop = None if result.flops is None else result.flops[self._order]
        self.labels = list(result.labels)
        self.xlabel = result.xlabel or None
        self.title = result.title or None

    def plot(
        self,
        time_unit: str = "auto",
        relative_to: int | str | None = None,
        logx: bool | str = "auto",
        logy: bool | str = "auto",
        **options: Any,
    ) -> Any:
        """Draw on pyplot's current axes, and return them. With `flops`, draw throughput."""
        if not np.size(self.timings_s):
            return curves.given_or_new(options.get("ax"), (8, 4.4))
        options.setdefault("view", "time" if self.flop is None else "throughput")
        given = {"time_unit": time_unit, "relative_to": relative_to, "logx": logx, "logy": logy}
        chosen = {name: value for name, value in given.items() if value != _PLOT_DEFAULTS[name]}
        options |= _with_flags({**self._drawing, **chosen})
        result = self._as_edited()
        place, count = options["relative_to"], len(result.labels)
        if isinstance(place, Integral) and -count <= int(place) < count:
            options["relative_to"] = result.labels[int(place)]  # even if labels are numbers
        return current_figure.draw(result, **options)

    def show(self, **options: Any) -> None:
        """Draw as `plot` does, and show the figure."""
        self.plot(**options)
        current_figure.show()

    def save(
        self, filename: Any, transparent: bool = True, bbox_inches: Any = "tight", **options: Any
    ) -> None:
        """Save the plot in any format of matplotlib's, or the result as .json, .csv or .html."""
        suffix = Path(filename).suffix.lower() if isinstance(filename, str | os.PathLike) else ""
        if suffix in (*saving.DATA_SUFFIXES, ".html"):
            saving.save(self._as_edited(), filename, **options)
        else:
            current_figure.save_and_close(
                self.plot(**options), filename, transparent=transparent, bbox_inches=bbox_inches
            )

    def __getattr__(self, name: str) -> Any:
        if name == "result":  # made when asked for, since a script may fill in its times later
            return perfplot_bridge.from_attributes(self)
        if name.startswith("_") or name not in {*dir(Result), *Result.__annotations__}:
            hint = "; the times are in timings_s, in seconds" if name in ("timings", "T") else ""
            raise AttributeError(f"'PerfplotData' object has no attribute {name!r}{hint}")
        result = self._as_edited()
        value = getattr(result, name)
        # A result sorts its sizes, and these columns must line up with those of `timings_s`.
        columns = np.searchsorted(result.n_range, self.n_range)
        if name == "samples":
            return tuple(tuple(row[index] for index in columns) for row in value)
        return value[..., columns] if isinstance(value, np.ndarray) else value

    def __repr__(self) -> str:
        return repr(self._as_edited()) if np.size(self.timings_s) else _NOTHING

    def _as_edited(self) -> Result:
        if self._order is None:
            return self.result
        measured = PerfplotData(result=self.result, sizes=self.result.n_range[self._order].tolist())
        same_numbers = (
            np.array_equal(self.n_range, measured.n_range)
            and np.array_equal(self.timings_s, measured.timings_s, equal_nan=True)
            and np.array_equal(np.asarray(self.flop), np.asarray(measured.flop))
        )
        if not same_numbers:  # the raw samples no longer describe them
            return replace(perfplot_bridge.from_attributes(self), warnings=self.result.warnings)
        names = (list(self.labels), self.xlabel, self.title)
        if names == (measured.labels, measured.xlabel, measured.title):
            return self.result
        return replace(
            self.result,
            labels=tuple(perfplot_bridge.fitted(self.labels, self.result.labels)),
            xlabel=self.xlabel or "",
            title=self.title or "",
        )


def bench(
    kernels: Iterable[_Function],
    n_range: Iterable[float],
    setup: _Function | list[_Function] | None = None,
    flops: _Function | None = None,
    labels: Iterable[str] | None = None,
    xlabel: str | None = None,
    title: str | None = None,
    target_time_per_measurement: float | None = None,
    max_time: float | None = None,
    equality_check: _Function | bool | None = True,
    show_progress: bool = True,
    **options: Any,
) -> PerfplotData:
    """Time the kernels as `perfkit.sweep` does. Its warnings are printed to standard error."""
    if isinstance(options.get("threads"), Iterable):
        raise TypeError("threads must be one count here; perfkit.sweep takes a list")
    if "cases" in options:
        raise TypeError("perfplot draws one kind of input; for cases=, call perfkit.sweep")
    if callable(kernels) and isinstance(setup, Iterable):  # older releases took setup first
        old: Any = kernels, n_range, setup
        setup, kernels, n_range = old
    drawing = _take_plot_keywords(options)
    for name in _RETIRED_KEYWORDS:
        if options.pop(name, None) is not None:
            _warn(f"{name}= belongs to an older perfplot, and has no effect.")
    kernels = kernels if isinstance(kernels, Mapping) else list(kernels)
    sizes = n_range if isinstance(n_range, Sizes) else _whole(list(n_range))
    names, functions = named_kernels(kernels, None) if kernels else ((), ())
    labels = perfplot_bridge.fitted(labels, names)
    if not kernels or not list(sizes):
        _warn(_NOTHING)
        times = np.empty((len(labels), len(list(sizes))))
        return PerfplotData(list(sizes), times, None, labels, xlabel, title)
    if callable(setup) and _want_one_argument(functions):
        setup = partial(_as_one_argument, setup)
    tolerated: list[str] = []
    check = partial(_all_close, tolerated) if equality_check is True else equality_check or None
    result = sweep(
        kernels,
        sizes,
        setup,
        flops,
        labels,
        xlabel,
        title,
        target_time_per_measurement or None,
        sys.float_info.min if max_time == 0 else max_time,
        check,
        show_progress,
        **options,
    )
    for text in tolerated[:1]:
        _warn(text)
    # A script that only draws would never learn that a kernel failed.
    for warning in result.warnings:
        _warn(warning)
    refined = not set(result.n_range.tolist()) <= set(sizes)
    data = PerfplotData(result=result, sizes=None if refined else list(sizes))
    data._drawing = _PLOT_DEFAULTS | drawing
    return data


def plot(*arguments: Any, **keywords: Any) -> None:
    """`bench`, then draw on pyplot's current axes. Takes time_unit, relative_to, logx and logy."""
    drawing = _take_plot_keywords(keywords)
    bench(*arguments, **keywords).plot(**drawing)


def show(*arguments: Any, **keywords: Any) -> None:
    """`plot`, then show the figure."""
    drawing = _take_plot_keywords(keywords)
    bench(*arguments, **keywords).show(**drawing)


def save(filename: Any, transparent: bool = True, *arguments: Any, **keywords: Any) -> None:
    """`plot`, then save the figure and close it."""
    drawing = _take_plot_keywords(keywords)
    bench(*arguments, **keywords).save(filename, transparent, **drawing)


def live(
    setup: _Function | list[_Function] | None,
    kernels: Iterable[_Function],
    n_range: Iterable[float],
    labels: Iterable[str] | None = None,
    xlabel: str | None = None,
    target_time_per_measurement: float | None = _LIVE_SECONDS_PER_MEASUREMENT,
    max_time: float | None = None,
    equality_check: _Function | bool | None = True,
    show_progress: bool = True,
    logx: bool | str = "auto",
    logy: bool | str = "auto",
    **options: Any,
) -> None:
    """`show`, with a plot that grows while the kernels are timed."""
    listener = options.pop("on_event", None)
    drawing = _with_flags({"logx": logx, "logy": logy, **_take_plot_keywords(options)})
    if options.get("flops") is not None:
        drawing["view"] = "throughput"
    drawn_at: float | None = None
    due_s = 0.0

    def listen(event: Event) -> None:
        nonlocal drawn_at, due_s
        if drawn_at is not None:  # this event's time shows what the last drawing cost, at most
            due_s = drawn_at + min((event.elapsed_s - drawn_at) / _LIVE_DRAWING_SHARE, 2.0)
            drawn_at = None
        if event.size is not None and event.stage != "done" and event.elapsed_s >= due_s:
            redraw(so_far(event.result()))
            drawn_at = event.elapsed_s
        if listener is not None:
            listener(event)

    with _live_plot(drawing) as redraw:
        data = bench(
            kernels,
            n_range,
            setup,
            labels=labels,
            xlabel=xlabel,
            target_time_per_measurement=target_time_per_measurement,
            max_time=max_time,
            equality_check=equality_check,
            show_progress=show_progress,
            on_event=listen,
            **options,
        )
        if data.timings_s.size:
            redraw(data.result)


def _live_plot(drawing: dict[str, Any]) -> AbstractContextManager[Callable[[Result], None]]:
    if not current_figure.is_inline():
        return current_figure.live_figure(**drawing)
    from perfkit._widgets.live import live_plot

    return live_plot(**drawing)


def _take_plot_keywords(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: keywords.pop(name) for name in _PLOT_DEFAULTS if name in keywords}


def _with_flags(drawing: dict[str, Any]) -> dict[str, Any]:
    """perfplot takes 0, 1 or None for a scale."""
    flags = [name for name in ("logx", "logy") if not isinstance(drawing[name], str)]
    return drawing | {name: bool(drawing[name]) for name in flags}


def _warn(text: str) -> None:
    print(f"perfkit: {text}", file=sys.stderr)


def _all_close(tolerated: list[str], a: Any, b: Any) -> bool:
    """perfplot's check. perfkit's stricter one adds where the results differ."""
    if (found := difference(a, b)) is None:
        return True
    where = f"{found.place}: {found.detail}".removeprefix(": ")
    with suppress(TypeError, ValueError):
        # A row against a column would take memory for the square of their length.
        if np.broadcast(a, b).size <= max(np.size(a), np.size(b)) and np.allclose(a, b):
            tolerated.append(f"The results pass np.allclose, as perfplot asks, but {where}")
            return True
    if found.is_sure:
        raise AssertionError(where)
    tolerated.append(f"The results could not be compared: {where}")
    return True


def _want_one_argument(kernels: tuple[_Function, ...]) -> bool:
    """Whether spreading a tuple must fail, as in a script from before perfplot spread them."""
    return all(_takes(kernel, 1) for kernel in kernels) and not all(
        _takes(kernel, 2) for kernel in kernels
    )


def _takes(kernel: _Function, count: int) -> bool:
    try:
        # A decorator may pass on other arguments than it is given.
        signature = plain_signature(kernel, follow_wrapped=False)
    except (TypeError, ValueError):  # many builtins do not say
        return True
    try:
        signature.bind(*range(count))
    except TypeError:
        return False
    return True


def _as_one_argument(setup: _Function, n: float) -> Any:
    made = setup(n)
    return (made,) if isinstance(made, tuple) and len(made) > 1 else made


def _whole(sizes: list[Any]) -> list[Any]:
    """perfplot cuts every size to an int. Fractions below one, which it makes 0, are left alone."""
    sizes = [n.item() if isinstance(n, np.ndarray | np.generic) else n for n in sizes]
    if all(isinstance(n, Real) and (n == 0 or 1 <= abs(float(n)) < np.inf) for n in sizes):
        return [int(n) for n in sizes]
    return sizes
