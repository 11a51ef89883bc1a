"""What is drawn over the curves to say why they bend: cliffs, cache sizes and limits."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from perfkit._plots import marks, style
from perfkit._plots.series import Series
from perfkit._results import Result
from perfkit._results.wording.units import format_bytes
from perfkit._rules.timings import converted

_HALO: dict[str, Any] = {"lw": 8, "ls": "-", "marker": "", "alpha": 0.3, "solid_capstyle": "round"}
_MOST_NAMED = 4
_NAME_ROOM = (0.3, 0.07)  # of the axes, across and up


def mark_causes(ax: Axes, result: Result, shown: Series, looks: Sequence[int]) -> None:
    _mark_cliffs(ax, result, shown, looks)
    if shown.marks_caches:
        marks.mark_sizes(ax, result, _cache_sizes(result))
    for look, limits in zip(looks, () if shown.limits is None else shown.limits, strict=False):
        ax.plot(result.n_range, limits, color=style.colour(look), ls=":", lw=1.2, gid="roof")


def _mark_cliffs(ax: Axes, result: Result, shown: Series, looks: Sequence[int]) -> None:
    """A halo around each. The highest ones are named, as far as there is room."""
    sizes, named = result.n_range, list[tuple[float, float]]()
    ax.get_xlim(), ax.get_ylim()  # settles the limits, on which the places depend
    for cliff in sorted(result.cliffs(), key=lambda cliff: -abs(math.log(cliff.factor))):
        kernel, inside = result._index(cliff.label), (cliff.low <= sizes) & (sizes <= cliff.high)
        values, colour = shown.values[kernel, inside], style.colour(looks[kernel])
        is_baseline = shown.relative and (values == 1).all()
        is_visible = shown.causes is None or cliff.cause in shown.causes
        if is_baseline or not is_visible or np.isnan(values[[0, -1]]).any():
            continue
        ax.add_artist(Line2D(sizes[inside], values, color=colour, gid="cliff", **_HALO))
        peak = int(np.nanargmax(values))
        place = sizes[inside][peak], values[peak]
        x, y = (ax.transScale + ax.transLimits).transform(place)
        is_taken = any(abs(x - a) < _NAME_ROOM[0] and abs(y - b) < _NAME_ROOM[1] for a, b in named)
        if len(named) == _MOST_NAMED or is_taken or not (0 <= x <= 1 and 0 <= y <= 1):
            continue
        named.append((x, y))
        ax.annotate(
            ", ".join(filter(None, [cliff._change, cliff.cause])),
            place,
            xytext=(-7 if x > 0.4 else 7, 3),
            zorder=4,
            textcoords="offset points",
            ha="right" if x > 0.4 else "left",
            color=colour,
            fontsize=style.SMALL_FONT_SIZE,
            path_effects=[withStroke(linewidth=2.5, foreground=ax.get_facecolor())],
            in_layout=False,
            gid="caption",
        )


def _cache_sizes(result: Result) -> list[tuple[str, float]]:
    """The sizes at which the data of a typical kernel fills each cache."""
    held = np.array([[cell.data_bytes or np.nan for cell in row] for row in result.samples], float)
    known = np.isfinite(held).any(axis=0)
    if known.sum() > 1:
        sizes, amounts = result.n_range[known], np.nanmedian(held[:, known], axis=0)
    elif result.bytes is not None:
        sizes, amounts = result.n_range, result.bytes
    else:
        return []
    return [
        (f"L{level}, {format_bytes(room)}", converted([room], amounts, sizes)[0])
        for level, room in enumerate(result.machine.caches, 1)
        if amounts.min() < room < amounts.max()
    ]
