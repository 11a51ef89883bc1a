"""Several sweeps side by side, on shared scales."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from perfkit._plots import marks, scales, style
from perfkit._plots.bars import draw_bars
from perfkit._plots.curves import BAND_IN_VIEW, RATIOS_IN_VIEW, draw_curves, is_wide
from perfkit._plots.series import Series, series
from perfkit._results import Result
from perfkit._results.units import format_count


class Look(NamedTuple):
    """How every panel is drawn."""

    labels: tuple[str, ...]  # hidden ones too, so that a kernel keeps its colour
    view: str
    baseline: str
    window: tuple[float, float] | None

    def styles(self, labels: Sequence[str]) -> list[int]:
        return list(map(self.labels.index, labels))


class Panel(NamedTuple):
    title: str
    result: Result | None  # None where all of its kernels are hidden


class Curves(NamedTuple):
    ax: Axes
    result: Result
    shown: Series


def draw_panels(
    axes: Sequence[Axes], panels: Sequence[Panel], look: Look, title_width: int
) -> list[Curves]:
    """Returns those that have curves; the others have bars or a note."""
    baseline = look.baseline if look.view == "ratio" else None
    results = [panel.result for panel in panels if panel.result is not None]
    # Panels share a scale, so they must count the same thing.
    rates = (n for n in ("flops", "bytes") if all(getattr(r, n) is not None for r in results))
    rate = next(rates, "work") if look.view == "throughput" else None
    curves = []
    for ax, (title, result) in zip(axes, panels, strict=True):
        title = style.printable(title, title_width)
        if result is None or baseline not in (None, *result.labels):
            style.dress(ax, "", "", title)
            ax.set(xticks=[], yticks=[])
            note = "its kernels are hidden" if result is None else "the baseline was not timed"
            ax.text(0.5, 0.5, note, ha="center", color=style.INK, transform=ax.transAxes)
            continue
        shown = series(result, look.view, baseline, "auto", rate)
        if len(result.n_range) == 1:
            draw_bars(ax, result, shown, "auto", title, result.xlabel)
        else:
            style.dress(ax, result.xlabel or "size", shown.name, title)
            curves.append(Curves(ax, result, shown))
    if curves:
        _draw_on_shared_scales(curves, look)
    return curves


def _draw_on_shared_scales(curves: Sequence[Curves], look: Look) -> None:
    sizes = np.unique(np.concatenate([each.result.n_range for each in curves]))
    log_x = scales.looks_geometric(sizes)
    low, high = look.window or (sizes[0], sizes[-1])
    values = np.concatenate([_values_in_view(each, low, high) for each in curves])
    log_y = is_wide(values, log_x or look.view == "ratio")
    for ax, result, shown in curves:
        ax.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
        ax.set_xlim(_padded(low, high, 0.03, log_x))
        ax.set_ylim(_padded(values.min(), values.max(), 0.13, log_y) if values.size else (0, 1))
        scales.set_ticks(ax.xaxis, format_count, log_x, whole=sizes.dtype.kind == "i")
        scales.set_ticks(ax.yaxis, shown.format, log_y)
        looks = look.styles(result.labels)
        draw_curves(ax, result, shown, looks)
        marks.mark_crossovers(ax, [c for c in result.crossovers() if low <= c.size <= high])
        if look.window is None:
            marks.mark_sizes(ax, result)
        marks.mark_winners(ax, result, looks)


def _values_in_view(curves: Curves, low: float, high: float) -> Any:
    shown, sizes = curves.shown, curves.result.n_range
    inside = (low <= sizes) & (sizes <= high)
    values = shown.values[:, inside]
    limits = values / BAND_IN_VIEW, values * BAND_IN_VIEW
    edges = [np.clip(edge[:, inside], *limits) for edge in (shown.low, shown.high)]
    every = np.append([values, *edges], RATIOS_IN_VIEW if shown.relative else [])
    return every[np.isfinite(every)]


def _padded(low: float, high: float, share: float, log: bool) -> tuple[float, float]:
    if log:
        factor = (high / low) ** share if high > low else 1.1
        return low / factor, high * factor
    margin = share * ((high - low) or abs(high) or 1)
    return low - margin, high + margin
