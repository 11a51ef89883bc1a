"""The low panel under a widget's curves, which shows what a rule loses."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from perfkit._plots import scales, style
from perfkit._plots.panels import Curves
from perfkit._results.wording.units import format_count

_TICKS = (0, 0.1, 1, 10)
_TOUCHING = {"shrinkA": 0, "shrinkB": 0, "patchA": None, "lw": 0.8}
_ROW_POINTS = style.SMALL_FONT_SIZE + 2
_CHARACTERS_PER_INCH = 10.4


class Strip(NamedTuple):
    xlabel: str
    landmarks: Mapping[str, float]  # sizes to point out, by name


def draw_strip(ax: Axes, strip: Strip, above: Curves) -> None:
    """The scale follows the worst choice there is, so it stands still while a threshold moves."""
    times, scale = above.result.timings_s, above.ax.get_xscale()
    worst = np.fmax.reduce(times / np.fmin.reduce(times, axis=0), axis=None) - 1
    ax.set_xscale(scale)
    ax.set_yscale("symlog", linthresh=0.1, linscale=0.8)
    ax.set_yticks(_TICKS, [f"{tick:,.0%}" for tick in _TICKS])
    ax.yaxis.set_minor_locator(NullLocator())
    ax.set(xlim=above.ax.get_xlim(), ylim=(-0.02, 1.3 * min(np.fmax(worst, 1), _TICKS[-1])))
    is_whole = above.result.n_range.dtype.kind == "i"
    scales.set_ticks(ax.xaxis, format_count, scale == "log", is_whole)
    style.dress(ax, strip.xlabel, "time lost", "")
    _mark_landmarks(ax, strip.landmarks)


def _mark_landmarks(ax: Axes, landmarks: Mapping[str, float]) -> None:
    """Dotted lines, named above the panel. Close ones are stacked, so no line crosses a name."""
    (left, right), row_starts = ax.get_xlim(), [np.inf] * len(landmarks)
    across = _CHARACTERS_PER_INCH * ax.figure.bbox.width / ax.figure.dpi
    for name, size in sorted(landmarks.items(), key=lambda mark: -mark[1]):
        if not left <= size <= right:
            continue
        start = (ax.transScale + ax.transLimits).transform((size, 0))[0]
        end = start + (len(name) + 1) / across
        row = 1 + max((k for k, taken in enumerate(row_starts) if taken < end), default=-1)
        row_starts[row] = start
        ax.axvline(size, color=style.GREY, ls=":", lw=1.2)
        ax.annotate(
            f" {name}",
            (size, 1),
            xycoords=ax.get_xaxis_transform(),
            xytext=(0, 3 + row * _ROW_POINTS),
            textcoords="offset points",
            va="bottom",
            color=style.INK,
            fontsize=style.SMALL_FONT_SIZE,
            arrowprops={"arrowstyle": "-", "color": style.GREY, "relpos": (0, 1), **_TOUCHING},
            **style.LITERAL,
        )
