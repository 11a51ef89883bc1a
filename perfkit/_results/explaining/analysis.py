"""Each kernel's curve as a few figures: fixed overhead, cost per element and growth order.

Caches bend a curve, so overhead is read from the smallest sizes and growth from the largest. A
figure that those do not support is left out.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from perfkit._machine.facts import is_this_machine
from perfkit._machine.threads import format_threads
from perfkit._results.explaining.limits import NO_ROOFS, call_at, has_amounts
from perfkit._results.explaining.prediction import errors_of
from perfkit._results.stats.growth import LAWS, LEAST_SPAN, Figure, Growth
from perfkit._results.wording.sheet import Sheet
from perfkit._results.wording.table import with_interval
from perfkit._results.wording.units import (
    MISSING,
    format_bytes,
    format_rate,
    format_size,
    format_time,
)

if TYPE_CHECKING:
    from perfkit._results.result import Result

CANNOT_TELL = "cannot tell"
_NOT_MEASURED = "the roofs are not measured yet; call perfkit.roofs() first"

_FLAT_SPAN = 4  # of the work, over which a curve must be flat to show an overhead

# Exponents of growth.
_FLAT = 0.2
_WIDEST_ORDER = 1.0
_NEARLY_LINEAR = (0.8, 1.25)

_FAR_BELOW, _ABOVE = 0.25, 1.15  # shares of a limit

_ASSUMED_MARGIN = 0.05  # decides what can be told from timings that have no spread


@dataclass(frozen=True)
class KernelAnalysis:
    """One kernel. A figure is None where the sizes do not support it, and `notes` says why.

    Attributes:
        overhead_s: The time of a call as its work goes to zero.
        per_element_s: What one more unit of work adds, over `sizes`; only for near-linear growth.
        order: The exponent p of the leading term in time ~ work**p, over `sizes`.
        growth: The usual laws that fit `order`, such as "n log n"; empty if none does.
        sizes: The first and last size of the stretch that shows growth.
        flops_per_s, bytes_per_s: Throughput at the largest size that the kernel ran.
        peak_bytes: The most memory that one call took at any size.
        limit: The roof that bounds the kernel at the largest size that it ran, such as "memory".
        limit_threads: The threads that it used there, for which that roof holds.
        share_of_limit: The least time that the roof allows, over the kernel's time.
    """

    label: str
    overhead_s: Figure | None
    per_element_s: Figure | None
    order: Figure | None
    growth: str
    sizes: tuple[float, float] | None
    flops_per_s: Figure | None
    bytes_per_s: Figure | None
    peak_bytes: float | None
    notes: tuple[str, ...]
    limit: str | None = None
    limit_threads: int | None = None
    share_of_limit: Figure | None = None


@dataclass(frozen=True, repr=False)
class Analysis:
    """The figures of each kernel, in `rows` and as `analysis["label"]`. Prints as a table."""

    rows: tuple[KernelAnalysis, ...]

    def __getitem__(self, kernel: str | int) -> KernelAnalysis:
        if isinstance(kernel, int):
            return self.rows[kernel]
        by_label = {each.label: each for each in self.rows}
        if kernel not in by_label:
            raise KeyError(f"no kernel is labelled {kernel!r}; the labels are {list(by_label)}")
        return by_label[kernel]

    def __repr__(self) -> str:
        return repr(Sheet(self._lines(), self._notes()))

    def _repr_html_(self) -> str:
        return Sheet(self._lines(), self._notes())._repr_html_()

    def _lines(self) -> list[list[str]]:
        columns = [_cells(kernel) for kernel in self.rows]
        heads = [
            head
            for head in columns[0]
            if head == "kernel" or any(cells[head] != MISSING for cells in columns)
        ]
        return [heads, *([cells[head] for head in heads] for cells in columns)]

    def _notes(self) -> list[str]:
        labels: dict[str, list[str]] = {}
        for kernel in self.rows:
            for note in kernel.notes:
                labels.setdefault(note, []).append(f"'{kernel.label}'")
        return [f"{', '.join(names)}: {note}" for note, names in labels.items()]


class _Point(NamedTuple):
    work: float
    time: float
    low: float
    high: float
    size: float


class _CannotTell(Exception):
    """Carries the reason, with its cure."""


def analyse(result: "Result") -> Analysis:
    """Overhead, cost per element, growth order, throughput and peak memory of each kernel."""
    rows = range(len(result.labels))
    return Analysis(tuple(_with_limit(_kernel(result, row), result, row) for row in rows))


def _with_limit(kernel: KernelAnalysis, result: "Result", row: int) -> KernelAnalysis:
    timed = np.flatnonzero(np.isfinite(result.timings_s[row]))
    if not (timed.size and has_amounts(result)):
        return kernel
    if result.roofs is None:
        reason = _NOT_MEASURED if is_this_machine(result.machine) else NO_ROOFS
        return replace(kernel, notes=(*kernel.notes, f"cannot tell the limit, since {reason}."))
    call = call_at(result, row, timed[-1])
    roof, least_s = result.roofs._limit(call)
    if not least_s:
        return kernel
    times = (result.timings_s, result.high_s, result.low_s)
    share, notes = Figure(*(float(least_s / each[row, timed[-1]]) for each in times)), []
    if result.bytes is None and call.traffic:
        notes.append("without bytes=, its traffic is taken to be its arguments and result, once.")
    if not result.samples[row][timed[-1]].cpu_seconds and roof.threads > 1:
        notes.append("its CPU time is unknown, so it is assumed to have used every thread.")
    if share.value < _FAR_BELOW:
        notes.append(
            "it is so far from any limit that something else holds it back, such as overhead, "
            "temporaries or waiting for scattered reads."
        )
    elif share.value > _ABOVE:
        notes.append(
            "it passes its limit, so flops= or bytes= counts too much, it runs on other hardware, "
            "or the machine was busy when its roofs were measured; then use roofs(refresh=True)."
        )
    limit: dict[str, Any] = {"limit": roof.name, "limit_threads": roof.threads}
    return replace(kernel, share_of_limit=share, notes=(*kernel.notes, *notes), **limit)


def _kernel(result: "Result", row: int) -> KernelAnalysis:
    times, lows, highs = result.timings_s[row], result.low_s[row], result.high_s[row]
    timed = np.flatnonzero(np.isfinite(times))
    has_spread = bool(np.isfinite(lows[timed]).all())
    columns = (
        result.work,
        times,
        np.where(np.isfinite(lows), lows, times / (1 + _ASSUMED_MARGIN)),
        np.where(np.isfinite(highs), highs, times * (1 + _ASSUMED_MARGIN)),
        result.n_range,
    )
    points = sorted(_Point(*(c[i].item() for c in columns)) for i in timed if result.work[i] > 0)
    notes = [] if has_spread else ["the timings have no spread, so the figures have no limits."]

    def attempt(name: str, find: Callable[[], Figure]) -> Figure | None:
        try:
            return find()
        except _CannotTell as reason:
            notes.append(f"cannot tell the {name}, since {reason}.")
            return None

    def stated(figure: Figure | None) -> Figure | None:
        return figure if has_spread or not figure else Figure(figure.value, math.nan, math.nan)

    def rate(amounts: "np.ndarray | None") -> Figure | None:
        if amounts is None or not timed.size:
            return None
        return Figure(*(float(amounts[timed[-1]] / t[timed[-1]]) for t in (times, highs, lows)))

    growth = Growth(result.work, times, errors_of(result, row))
    overhead = attempt("overhead", lambda: _overhead(points))
    order = attempt("growth order", lambda: _order(growth))
    top = [point for point in points if order and point.work >= growth.sizes[0]]
    per_element = order and attempt("cost per element", lambda: _per_element(top, order))
    peaks = [] if result.peak_bytes is None else result.peak_bytes[row].tolist()
    return KernelAnalysis(
        label=result.labels[row],
        overhead_s=stated(overhead),
        per_element_s=stated(per_element),
        order=stated(order),
        growth=" or ".join(LAWS[law] for law in growth.laws) if order else "",
        sizes=(top[0].size, top[-1].size) if order else None,
        flops_per_s=rate(result.flops),
        bytes_per_s=rate(result.bytes),
        peak_bytes=max((peak for peak in peaks if not math.isnan(peak)), default=None),
        notes=tuple(notes) if timed.size else ("nothing was timed.",),
    )


def _overhead(points: Sequence[_Point]) -> Figure:
    later = next((p for p in points if p.work >= _FLAT_SPAN * points[0].work), None)
    if later is None:
        raise _CannotTell(f"the sizes span less than a factor of {_FLAT_SPAN}; widen the range")
    first = points[0]
    span = later.work / first.work
    if later.time / first.time > min(span**_FLAT, 2):
        raise _CannotTell("the time already grows at the smallest sizes; add smaller ones")
    if later.high * 1.1 < first.low:
        raise _CannotTell("the time falls at the smallest sizes")
    # The value extends a straight line to zero work; the lower limit allows for a square root.
    value = first.time - max(later.time - first.time, 0) / (span - 1)
    low = first.low - max(later.high - first.low, 0) / (math.sqrt(span) - 1)
    if low <= 0:
        raise _CannotTell("the smallest sizes are too noisy; raise budget=")
    return Figure(value, low, first.high)


def _order(growth: Growth) -> Figure:
    if growth.obstacle:
        raise _CannotTell(growth.obstacle)
    if growth.is_rough:
        raise _CannotTell(
            "the curve bends at its largest sizes, as at a cache limit; add larger ones"
        )
    if growth.order.high - growth.order.low > _WIDEST_ORDER:
        raise _CannotTell("the largest sizes are too noisy, or too small to show it")
    return growth.order


def _per_element(top: Sequence[_Point], order: Figure) -> Figure:
    if not _NEARLY_LINEAR[0] <= order.value <= _NEARLY_LINEAR[1]:
        raise _CannotTell("the time is not proportional to the work")
    # Over shorter steps, or among small sizes, the added time would be mostly noise.
    last = top[-1]
    first, middle = (
        max((p for p in top if p.work * span <= last.work), default=top[0])
        for span in (LEAST_SPAN, 2)
    )
    top = list(dict.fromkeys([first, middle, last]))
    added = last.work - first.work
    steps = [(b.time - a.time) / (b.work - a.work) for a, b in pairwise(top)]
    return Figure(
        (last.time - first.time) / added,
        min((last.low - first.high) / added, *steps),
        max((last.high - first.low) / added, *steps),
    )


def _cells(kernel: KernelAnalysis) -> dict[str, str]:
    def shown(figure: Figure | None, show: Callable[[float], str], otherwise: str) -> str:
        return with_interval(show, *figure) if figure else otherwise

    threads = format_threads(kernel.limit_threads) if kernel.limit_threads else ""
    return {
        "kernel": kernel.label,
        "fixed overhead": shown(kernel.overhead_s, format_time, CANNOT_TELL),
        "per element": shown(kernel.per_element_s, format_time, CANNOT_TELL),
        "growth order": shown(kernel.order, "{:z.2f}".format, CANNOT_TELL),
        "fits": kernel.growth or MISSING,
        "over sizes": " to ".join(map(format_size, kernel.sizes)) if kernel.sizes else MISSING,
        "compute at largest": shown(kernel.flops_per_s, lambda r: format_rate(r, "FLOP"), MISSING),
        "traffic at largest": shown(kernel.bytes_per_s, lambda r: format_rate(r, "B"), MISSING),
        "limit at largest": f"{kernel.limit}, {threads}" if kernel.limit else MISSING,
        "share of it": shown(kernel.share_of_limit, "{:.0%}".format, MISSING),
        "peak memory": MISSING if kernel.peak_bytes is None else format_bytes(kernel.peak_bytes),
    }
