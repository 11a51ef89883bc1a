"""A map as regions in the colour of their winner."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import NDArray

from perfkit._plots import scales, style
from perfkit._plots.curves import add_legend, given_or_new
from perfkit._plots.display import bundle
from perfkit._plots.names import contenders_first
from perfkit._plots.render import DPI, image_of
from perfkit._results.map import Map
from perfkit._results.stats.map_winners import WinnerTables
from perfkit._results.wording.units import format_count, format_size

_CELLS = 240  # along each axis
_OPACITY = 0.45
_TIE = to_rgba(style.GREY, 0.13)
_DOUBT = to_rgba(style.GREY, 0.38)
_UNCLEAR, _UNTIMED, _TIED = -3, -2, -1

Floats = NDArray[np.float64]
Entries = list[tuple[Artist, str]]  # of a legend
Window = tuple[float, float]


class Cells(NamedTuple):
    """The centres of the coloured cells, and who wins in each."""

    xs: Floats
    ys: Floats
    judgement: WinnerTables


def plot(
    found: Map,
    ax: Axes | None = None,
    *,
    logx: scales.Scale = "auto",
    logy: scales.Scale = "auto",
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    legend: bool = True,
    points: bool = True,
) -> Axes:
    """Draw a map, and return the Axes.

    Args:
        ax: Where to draw. By default pyplot's current axes if they are empty, else a new figure.
        logx, logy: True, False or "auto".
        title, xlabel, ylabel: Replace those of the map.
        legend: Whether to name the colours and marks.
        points: Whether to mark the measured points.
    """
    logs = logarithmic(found, logx, logy)
    ax = given_or_new(ax, figure_size(found))
    style.dress(
        ax,
        found.xlabel if xlabel is None else xlabel,
        found.ylabel if ylabel is None else ylabel,
        found.title if title is None else title,
    )
    looks = list(map(contenders_first(found.slices).index, found.labels))
    kernels, others, _ = draw_map(ax, found, looks, logs, points)
    if legend and (entries := kernels + others):
        add_legend(ax, [handle for handle, _ in entries], [name for _, name in entries])
    return ax


def logarithmic(found: Map, logx: scales.Scale, logy: scales.Scale) -> tuple[bool, bool]:
    return _is_log("logx", logx, _all_x(found)), _is_log("logy", logy, found.y_range)


def draw_map(
    ax: Axes,
    found: Map,
    looks: Sequence[int],
    logs: tuple[bool, bool],
    points: bool,
    windows: tuple[Window, Window] | None = None,
) -> tuple[Entries, Entries, Cells]:
    """Returns what a legend must say of the kernels and of the other marks, and the cells."""
    edges, centres = [], []
    ax.set(xscale="log" if logs[0] else "linear", yscale="log" if logs[1] else "linear")
    axes = (ax.xaxis, ax.yaxis), (_all_x(found), found.y_range), logs, windows or (None, None)
    for axis, values, log, window in zip(*axes, strict=True):
        scales.set_ticks(axis, format_count, log, whole=values.dtype.kind == "i")
        if len(values) == 1:
            axis.set_ticks(values, [format_size(values[0].item())])
        borders, middles = _cells(values if window is None else np.array(window), log)
        edges.append(borders)
        centres.append(middles)
    cells = Cells(centres[0], centres[1], found._map_winners.judge(*centres))
    kernels, others = _draw_regions(ax, found, looks, edges, cells)
    limits = ax.get_xlim(), ax.get_ylim()
    others += _draw_boundary(ax, found)
    if points:
        others += _draw_points(ax, found)
    ax.set(xlim=limits[0], ylim=limits[1])
    return kernels, others, cells


def show(found: Map, **keywords: Any) -> None:
    """Draw as `plot` does, and show the figure."""
    from matplotlib import pyplot

    plot(found, **keywords)
    pyplot.show()


def render(
    found: Map, format: str = "png", *, dpi: float = DPI, transparent: bool = False, **keywords: Any
) -> bytes:
    """The picture that `plot(found, **keywords)` draws, as "png" or "svg". It needs no pyplot."""
    draw = partial(plot, found, **keywords)
    return image_of(draw, figure_size(found), format, dpi, transparent)


def mimebundle(found: Map) -> dict[str, str]:
    alt = "Map of the fastest kernel"
    return bundle(render(found), figure_size(found)[0], alt, found._answer, repr(found))


def figure_size(found: Map) -> tuple[float, float]:
    """Inches that leave room for every kernel's name."""
    lines = style.name_lines(found.labels)
    return 7.0 + 0.075 * max(14, *map(len, lines)), max(5.0, 1.8 + 0.22 * len(lines))


def _all_x(found: Map) -> NDArray[Any]:
    return np.unique(np.concatenate([row.n_range for row in found.slices]))


def _is_log(name: str, choice: scales.Scale, values: NDArray[Any]) -> bool:
    log = scales.is_logarithmic(name, choice, values, scales.looks_geometric(values))
    if log and values[0] <= 0:
        raise ValueError(f"{name}=True needs positive values, but the map starts at {values[0]}")
    return log


def _cells(values: NDArray[Any], log: bool) -> tuple[Floats, Floats]:
    """The edges and centres of cells that cover the values, with a rim for the outer marks."""
    low, high = np.log(values[[0, -1]]) if log else values[[0, -1]].astype(float)
    rim = 0.015 * (high - low) or 0.5
    edges = np.linspace(low - rim, high + rim, _CELLS + 1)
    centres = np.clip((edges[1:] + edges[:-1]) / 2, low, high)
    return (np.exp(edges), np.exp(centres)) if log else (edges, centres)


def _draw_regions(
    ax: Axes, found: Map, looks: Sequence[int], edges: Sequence[Floats], cells: Cells
) -> tuple[Entries, Entries]:
    xs, ys, (standing, ran, _, tied) = cells
    count = standing.sum(axis=0)
    owner = np.select(
        [count == 0, tied, count > 1], [_UNTIMED, _TIED, _UNCLEAR], standing.argmax(axis=0)
    )
    colours = [to_rgba(style.colour(k), _OPACITY) for k in looks]
    # The last three are reached by their negative indices.
    palette = np.array([*colours, _DOUBT, (0, 0, 0, 0), _TIE])
    ax.pcolormesh(*edges, palette[owner], rasterized=True, antialiased=False, lw=0, gid="winner")
    kernels: Entries = []
    entries: Entries = []
    for kernel, label in enumerate(found.labels):
        if (owner == kernel).any():
            kernels.append((Patch(facecolor=colours[kernel], lw=0), label))
            _name_region(ax, label, owner == kernel, xs, ys)
    for code, word in ((_TIED, "tie"), (_UNCLEAR, "unclear")):
        if (owner == code).any():
            entries.append((Patch(facecolor=tuple(palette[code]), lw=0), word))
            if not found.boundary():  # or the word would lie under its marks
                _name_region(ax, word, owner == code, xs, ys)
    if len(found.labels) > 1 and (alone := ran.sum(axis=0) == 1).any():
        hatch = ax.contourf(xs, ys, alone, [0.5, 1.5], colors="none", hatches=["///"])
        hatch.set(edgecolor=style.GREY, linewidth=0, gid="alone")
        entries.append((Patch(fc="none", ec=style.GREY, hatch="///", lw=0), "only one ran"))
    if (owner == _UNTIMED).any():
        entries.append((Patch(fc="none", ec=style.GREY, lw=0.6), "not timed"))
    return kernels, entries


def _name_region(ax: Axes, label: str, inside: NDArray[np.bool_], xs: Floats, ys: Floats) -> None:
    """Write the name deep inside its region, if it fits, so that colour is not the only cue."""
    text = style.printable(label, 20)
    letters = max(map(len, text.split("\n")))
    core, depth = np.pad(inside, 1), 0
    while True:
        inner = core.copy()
        for axis, step in ((0, 1), (0, -1), (1, 1), (1, -1)):
            inner &= np.roll(inner, step, axis)
        if not inner.any():
            break
        core, depth = inner, depth + 1
    if depth < max(8, 2.2 * letters):  # a letter is about four cells wide
        return
    cells = np.argwhere(core)
    row, column = cells[len(cells) // 2] - 1
    ax.text(
        xs[column],
        ys[row],
        text,
        ha="center",
        va="center",
        color=style.ink(ax),
        fontsize=style.FONT_SIZE,
        fontweight="bold",
        in_layout=False,
        zorder=5,
        **style.LITERAL,
    )


def _draw_boundary(ax: Axes, found: Map) -> Entries:
    boundary, ink = found.boundary(), style.ink(ax)
    if not boundary:
        return []
    xs: list[float] = []
    ys: list[float] = []
    for point in boundary:
        ends = [point.low, point.high, np.nan]
        xs += ends if point.along == "x" else [point.x] * 3
        ys += ends if point.along == "y" else [point.y] * 3
    ax.plot(xs, ys, color=ink, lw=1.1, ls="-", marker="", gid="interval")
    mark: dict[str, Any] = {"color": ink, "marker": "o", "markersize": 3.5}
    ax.plot([p.x for p in boundary], [p.y for p in boundary], ls="", gid="boundary", **mark)
    span = "95% interval" if all(point.has_spread for point in boundary) else "bracketed"
    return [(Line2D([], [], lw=1.1, ls="-", **mark), f"boundary,\n{span}")]


def _draw_points(ax: Axes, found: Map) -> Entries:
    measured = [
        (x, y)
        for y, row in zip(found.y_range, found.slices, strict=True)
        for x in row.n_range[np.isfinite(row.timings_s).any(axis=0)]
    ]
    if not measured:
        return []
    mark: dict[str, Any] = {"marker": ".", "markersize": 3.5, "markeredgewidth": 0, "alpha": 0.5}
    (dots,) = ax.plot(*np.transpose(measured), ls="", color=style.ink(ax), gid="measured", **mark)
    return [(dots, "measured")]
