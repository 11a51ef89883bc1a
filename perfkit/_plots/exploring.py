"""The explorer's figure: a panel for each sweep, or a map beside one of its slices."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from perfkit._plots import maps, marks, style
from perfkit._plots.panels import Look, Panel, draw_panels
from perfkit._plots.render import saved, snapshot
from perfkit._results import Result
from perfkit._results.map import Map

_WIDTH, _DPI, _PRINT_DPI = 9.6, 120, 200
_MOST_COLUMNS = 3
_THRESHOLD: dict[str, Any] = {"color": style.INK, "lw": 2, "ls": "-", "marker": ""}
_CHOSEN: dict[str, Any] = {"color": style.INK, "alpha": 0.2, "lw": 7, "ls": "-", "marker": ""}
_READING: dict[str, Any] = {"color": style.INK, "ls": "", "marker": "o", "ms": 9, "mfc": "none"}


class Pointers(NamedTuple):
    """What the sliders lay over the curves."""

    size: float
    trial: tuple[float, str, str] | None  # a threshold in work, and the kernels below and above it
    cut: tuple[str, float] | None  # the axis of a map that is held, and its value


class ExplorerPicture:
    """The curves are drawn once, and pointers are laid over a copy, since a slider waits."""

    def __init__(self, panels: Sequence[Panel], look: Look, map_: Map | None) -> None:
        count = len(panels) + (map_ is not None)
        columns = 2 if count == 4 else min(count, _MOST_COLUMNS)
        rows = math.ceil(count / columns)
        self._figure, _ = style.paper((_WIDTH, 1.3 + 2.6 * rows), _DPI, panels=0)
        self._canvas = cast(Any, self._figure.canvas)
        self._axes = [
            style.on_paper(self._figure.add_subplot(rows, columns, i + 1)) for i in range(count)
        ]
        self._map_ax = None if map_ is None else self._axes.pop(0)
        self._title_width = 84 // min(count, _MOST_COLUMNS) + 4
        entries = [] if map_ is None else self._draw_map(map_, look)
        self._curves = draw_panels(self._axes, panels, look, self._title_width)
        self._add_legend(panels, look, entries)
        self._figure.set_layout_engine("constrained", wspace=0.06)
        if map_ is not None:
            # Slices come and go over the map, in the place that the first one was given.
            cast(Any, self._figure.get_layout_engine()).execute(self._figure)
            self._axes[0].set_visible(False)
            self._figure.set_layout_engine("none")
        self._canvas.draw()
        self._figure.set_layout_engine("none")
        self._base = self._background = self._canvas.copy_from_bbox(self._figure.bbox)
        if map_ is not None:
            self._axes[0].set_visible(True)
            self._lay_slice()

    def show_slice(self, panel: Panel, look: Look) -> None:
        """Replace the curves beside a map, which is not drawn again."""
        ax = self._axes[0]
        for artist in [*ax.lines, *ax.collections, *ax.patches, *ax.texts]:
            artist.remove()  # much quicker than clearing the axes, whose ticks are then made anew
        ax.relim()
        ax.set_autoscale_on(True)
        self._curves = draw_panels([ax], [panel], look, self._title_width)
        self._lay_slice()

    def png(self, pointers: Pointers) -> bytes:
        self._canvas.restore_region(self._background)
        for line in self._pointer_lines(pointers):
            self._figure.draw_artist(line)
            line.remove()
        return snapshot(self._figure)

    def file(self, pointers: Pointers, format: str) -> bytes:
        """The same picture as "png" or "svg", for print."""
        lines = self._pointer_lines(pointers)
        try:
            return saved(self._figure, format, _PRINT_DPI)
        finally:
            for line in lines:
                line.remove()

    def _lay_slice(self) -> None:
        self._canvas.restore_region(self._base)
        self._figure.draw_artist(self._axes[0])
        self._background = self._canvas.copy_from_bbox(self._figure.bbox)

    def _draw_map(self, map_: Map, look: Look) -> maps.Entries:
        """Returns the entries of its legend that are no kernels."""
        ax, logs = cast(Axes, self._map_ax), maps.logarithmic(map_, "auto", "auto")
        style.dress(ax, map_.xlabel, map_.ylabel, style.printable(map_.title, 42))
        _, others = maps.draw_map(ax, map_, look.styles(map_.labels), logs, points=True)
        return [(mark, name.replace("\n", " ")) for mark, name in others]

    def _add_legend(self, panels: Sequence[Panel], look: Look, others: maps.Entries) -> None:
        if not self._curves:
            return
        shown = {label for _, result in panels if result for label in result.labels}
        entries: maps.Entries = [
            (Line2D([], [], **style.line_style(place)), label)
            for place, label in enumerate(look.labels)
            if label in shown
        ]
        if len(entries) > 1:
            entries += [(Line2D([], [], **_THRESHOLD), "threshold")]
            entries += [(Line2D([], [], **_CHOSEN), "its choice")]
        entries += [(Line2D([], [], **_READING), "values at"), *others]
        handles, names = zip(*entries, strict=True)
        columns = min(len(entries), 130 // (max(map(len, style.name_lines(names))) + 7))
        style.legend(
            self._figure,
            handles,
            names,
            loc="outside lower center",
            ncols=columns,
            labelcolor=style.INK,
        )

    def _pointer_lines(self, pointers: Pointers) -> list[Any]:
        lines = []
        if self._map_ax is not None and pointers.cut is not None:
            ax, (axis, value) = self._map_ax, pointers.cut
            if axis == "x":
                cut = Line2D([value] * 2, [0, 1], transform=ax.get_xaxis_transform())
            else:
                cut = Line2D([0, 1], [value] * 2, transform=ax.get_yaxis_transform())
            cut.set(color=style.INK, lw=1.6, ls="--", marker="")
            lines.append(ax.add_artist(cut))
        for ax, result, shown in self._curves:
            values = shown.values[:, (index := nearest(result, pointers.size))]
            rings = Line2D([result.n_range[index]] * len(values), values, **_READING)
            lines.append(ax.add_artist(rings))
            if pointers.trial is None or not set(pointers.trial[1:]) <= set(result.labels):
                continue
            threshold, below, above = pointers.trial
            sides = (shown.values[result.labels.index(label)] for label in (above, below))
            chosen = np.where(result.work >= threshold, *sides)
            lines.append(ax.add_artist(Line2D(result.n_range, chosen, **_CHOSEN)))
            for size in _sizes_at(result, threshold):
                line = Line2D([size] * 2, marks.UPRIGHT_SPAN, **_THRESHOLD)
                line.set_transform(ax.get_xaxis_transform())
                lines.append(ax.add_artist(line))
        return lines


def nearest(result: Result, size: float) -> int:
    """The index of the measured size that is nearest in proportion."""
    sizes = result.n_range
    gaps = np.log(sizes / size) if sizes[0] > 0 and size > 0 else sizes - size
    return int(np.abs(gaps).argmin())


def _sizes_at(result: Result, threshold: float) -> list[float]:
    """Where the work passes the threshold."""
    sizes, work = result.n_range.astype(float), result.work.astype(float)
    found = []
    for i in np.flatnonzero(np.diff(work >= threshold)):
        n, w = sizes[i : i + 2], work[i : i + 2]
        if min(*n, *w) > 0:
            found.append(n[0] * (n[1] / n[0]) ** (np.log(threshold / w[0]) / np.log(w[1] / w[0])))
        else:
            found.append(n[0] + (n[1] - n[0]) * (threshold - w[0]) / (w[1] - w[0]))
    return found
