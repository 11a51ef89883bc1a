"""Several sweeps side by side, on shared scales."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from perfkit._plots import calls, marks, scales, style
from perfkit._plots.bars import draw_bars
from perfkit._plots.cliff_marks import mark_causes
from perfkit._plots.curves import BAND_IN_VIEW, also_in_view, draw_curves, is_wide
from perfkit._plots.maps import Window
from perfkit._plots.names import short_names
from perfkit._plots.roofline import draw_roofline
from perfkit._plots.series import Series, series
from perfkit._results import Result
from perfkit._results.calls import Calls
from perfkit._results.wording.units import format_count

_MOST_COLUMNS = 3
_LABEL_WIDTH = 34  # characters beside a panel


class Look(NamedTuple):
    """How every panel is drawn."""

    names: Mapping[str, str]  # by label; hidden ones too, so that a kernel keeps its colour
    width: int  # of the whole picture, in pixels
    hidden: frozenset[str] = frozenset()
    window: Window | None = None
    map_window: tuple[Window, Window] | None = None
    view: str = "time"
    baseline: str | None = None  # of the view "ratio"
    time_unit: str = "auto"
    logx: scales.Scale = "auto"
    logy: scales.Scale = "auto"
    rate: str | None = None
    is_relative: bool = False  # to the baseline, in any view
    calls: Calls | None = None

    def styles(self, labels: Sequence[str]) -> list[int]:
        return list(map(list(self.names).index, labels))


class Panel(NamedTuple):
    """With a `pair`, it shows ratios to the first, and marks where the two cross."""

    title: str
    result: Result | None  # None where all of its kernels are hidden
    pair: tuple[str, str] | None = None


class Curves(NamedTuple):
    ax: Axes
    result: Result
    shown: Series
    baseline: str | None


def columns_for(panels: int) -> int:
    return 2 if panels == 4 else min(panels, _MOST_COLUMNS)


def draw_panels(
    axes: Sequence[Axes], panels: Sequence[Panel], look: Look, title_width: int
) -> list[Curves]:
    """Returns those that have curves; the others have bars, a roofline or a note."""
    results = [panel.result for panel in panels if panel.result is not None]
    # Panels share a scale, so they must count the same thing.
    rates = (n for n in ("flops", "bytes") if all(getattr(r, n) is not None for r in results))
    rate = (look.rate or next(rates, "work")) if look.view == "throughput" else None
    curves, pairs = [], []
    for ax, (title, result, pair) in zip(axes, panels, strict=True):
        title = style.printable(title, title_width)
        is_relative = look.is_relative or look.view == "ratio"
        baseline = pair[0] if pair else look.baseline if is_relative else None
        if result is None or baseline not in (None, *result.labels):
            style.dress(ax, "", "", title)
            ax.set(xticks=[], yticks=[])
            note = "its kernels are hidden" if result is None else "the baseline was not timed"
            ax.text(0.5, 0.5, note, ha="center", color=style.INK, transform=ax.transAxes)
            continue
        shown = series(result, look.view, baseline, look.time_unit, rate)
        if baseline is not None:  # hiding a kernel must not change how another is shortened
            short = short_names(result.labels)[baseline]
            shown = shown._replace(name=shown.name.removesuffix(short) + look.names[baseline])
        if shown.intensity is not None:
            draw_roofline(ax, result, shown, look.styles(result.labels), title)
        elif len(result.n_range) == 1:
            draw_bars(ax, result, shown, "auto", title, result.xlabel)
        else:
            style.dress(ax, result.xlabel or "size", shown.name, title, _LABEL_WIDTH)
            curves.append(Curves(ax, result, _without(shown, result, look.hidden), baseline))
            pairs.append(pair)
    for baseline in {each.baseline for each in curves}:
        _draw_on_shared_scales([each for each in curves if each.baseline == baseline], look)
    for each, pair in zip(curves, pairs, strict=True):
        _mark(each, look, pair)
    return curves


def _without(shown: Series, result: Result, hidden: frozenset[str]) -> Series:
    gone = np.array([[label in hidden] for label in result.labels])
    values, low, high = (np.where(gone, np.nan, table) for table in shown[:3])
    return shown._replace(values=values, low=low, high=high)


def _draw_on_shared_scales(curves: Sequence[Curves], look: Look) -> None:
    sizes = np.unique(np.concatenate([each.result.n_range for each in curves]))
    log_x = scales.is_logarithmic("logx", look.logx, sizes, scales.looks_geometric(sizes))
    low, high = look.window or (sizes[sizes > 0][0] if log_x else sizes[0], sizes[-1])
    values = np.concatenate([_values_in_view(each, low, high) for each in curves])
    wide = is_wide(values, log_x or curves[0].shown.relative) and not curves[0].shown.from_zero
    log_y = scales.is_logarithmic("logy", look.logy, values, wide)
    for ax, result, shown, _ in curves:
        ax.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
        ax.set_xlim(_padded(low, high, 0.03, log_x))
        ax.set_ylim(_padded(values.min(), values.max(), 0.13, log_y) if values.size else (0, 1))
        scales.set_ticks(ax.xaxis, format_count, log_x, whole=sizes.dtype.kind == "i")
        scales.set_ticks(ax.yaxis, shown.format, log_y)
        draw_curves(ax, result, shown, look.styles(result.labels))


def _mark(curves: Curves, look: Look, pair: tuple[str, str] | None) -> None:
    ax, result = curves[:2]
    crossovers, (low, high) = result.crossovers(), ax.get_xlim()
    if pair and set(pair) <= set(result.labels):
        known = [(c.below, c.above) for c in crossovers]
        crossovers += [c for c in result.crossovers(*pair) if (c.below, c.above) not in known]
    in_view = [c for c in crossovers if low <= c.size <= high]
    marks.mark_crossovers(ax, sorted(in_view, key=lambda c: c.size))
    marks.mark_sizes(ax, result, result.marks)
    if look.calls and look.calls._demand.points.shape[1] == 1:
        calls.draw_under(ax, result, look.calls)
    mark_causes(ax, result, curves.shown, look.styles(result.labels))
    marks.mark_winners(ax, result, look.styles(result.labels), look.names)


def _values_in_view(curves: Curves, low: float, high: float) -> Any:
    shown, sizes = curves.shown, curves.result.n_range
    inside = (low <= sizes) & (sizes <= high)
    values = shown.values[:, inside]
    limits = values / BAND_IN_VIEW, values * BAND_IN_VIEW
    edges = [np.clip(edge[:, inside], *limits) for edge in (shown.low, shown.high)]
    every = np.append([values, *edges], also_in_view(shown, inside))
    return every[np.isfinite(every)]


def _padded(low: float, high: float, share: float, log: bool) -> tuple[float, float]:
    if log:
        factor = (high / low) ** share if high > low else 1.1
        return low / factor, high * factor
    margin = share * ((high - low) or abs(high) or 1)
    return low - margin, high + margin
