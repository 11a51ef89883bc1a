"""A record of calls, drawn under curves or over a map."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from perfkit._plots import style
from perfkit._plots.maps import Entries
from perfkit._results import Result
from perfkit._results.calls import Calls, merged
from perfkit._rules.timings import converted

_NAME = "your calls"
_BARS, _HEIGHT, _LEAST_HEIGHT = 60, 0.2, 0.012  # heights are shares of the axes
_MOST_RINGS, _OPACITY = 200, 0.3


def key(on_map: bool) -> Entries:
    ring = Line2D([], [], ls="", marker="o", color=style.INK, fillstyle="none")
    return [(ring if on_map else Patch(color=style.GREY, alpha=_OPACITY, lw=0), _NAME)]


def draw_under(ax: Axes, result: Result, calls: Calls) -> None:
    """How often each size occurs. Even one call shows, since it may take much of the time."""
    work, counts = calls._demand.points[:, 0], calls._demand.counts
    known = result.n_range if calls._are_sizes else result.work
    inside = (known.min() <= work) & (work <= known.max())
    sizes, limits = converted(work[inside], known, result.n_range), ax.get_xlim()
    edges = (np.geomspace if ax.get_xscale() == "log" else np.linspace)(*limits, _BARS + 1)
    heights, _ = np.histogram(sizes, edges, weights=counts[inside])
    heights = np.maximum(_HEIGHT * heights / (heights.max() or 1), _LEAST_HEIGHT) * (heights > 0)
    look: Any = {"color": style.GREY, "alpha": _OPACITY, "lw": 0, "zorder": 0.5, "gid": "calls"}
    frozen = ax.dataLim.frozen()
    ax.stairs(heights, edges, fill=True, transform=ax.get_xaxis_transform(), **look)
    ax.dataLim.set(frozen)
    ax.set_xlim(limits)


def draw_over(ax: Axes, calls: Calls) -> None:
    """The area of a ring goes with its calls."""
    (points, counts), limits = merged(*calls._demand, _MOST_RINGS), (ax.get_xlim(), ax.get_ylim())
    areas = 12 + 250 * counts / counts.max()
    ax.scatter(
        points[:, 0],
        points[:, 1],
        s=areas,
        facecolors="none",
        edgecolors=style.INK,
        lw=0.8,
        gid="calls",
    )
    ax.set(xlim=limits[0], ylim=limits[1])
