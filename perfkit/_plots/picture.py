"""The figure of every widget: panels of curves, with a map before them or regret below them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from perfkit._plots import calls, maps, pointers, style
from perfkit._plots.display import PIXELS_PER_INCH
from perfkit._plots.panels import Look, Panel, columns_for, draw_panels
from perfkit._plots.regret_strip import Strip, draw_strip
from perfkit._plots.render import saved, snapshot
from perfkit._results.map import Map

_DPI, _PRINT_DPI = 144, 200
# In inches. A narrow picture stacks its panels, so that its text keeps its size.
_NARROWEST_PANEL, _PANEL_HEIGHT, _STRIP_HEIGHT, _KEY_HEIGHT = 3.1, 2.9, 1.5, 0.2
_CHARACTERS_PER_INCH, _KEY_CHARACTERS = 13.5, 7
_HIDDEN_OPACITY = 0.35


class Picture:
    """The curves are drawn once. Pointers move over them, in the browser or on a copy.

    `keys` names the kinds of pointers that the legend explains.
    """

    def __init__(
        self,
        panels: Sequence[Panel],
        look: Look,
        keys: Sequence[str] = (),
        map_: Map | None = None,
        strip: Strip | None = None,
    ) -> None:
        self.look, self.map = look, map_
        self.inches = look.width / PIXELS_PER_INCH
        self.figure, _ = style.paper((self.inches, 1), _DPI, panels=0)
        self._canvas = cast(Any, self.figure.canvas)
        if all(panel.result is None or len(panel.result.n_range) < 2 for panel in panels):
            strip = None
        self._axes, self.strip_ax = self._lay_out(len(panels) + (map_ is not None), strip)
        self.map_ax = None if map_ is None else self._axes.pop(0)
        others = self._draw_map() + (calls.key(map_ is not None) if look.calls else [])
        self.curves = draw_panels(self._axes, panels, look, self._title_width)
        if strip and self.strip_ax and self.curves:
            draw_strip(self.strip_ax, strip, self.curves[0])
            for ax in self._axes:
                ax.set_xlabel("")
        elif self.strip_ax:
            self.strip_ax.set_axis_off()
        self._add_legend([(Line2D([], [], **pointers.LOOKS[key]), key) for key in keys] + others)
        self.figure.set_layout_engine("constrained", wspace=0.06)
        if map_ is not None:
            # Slices come and go over the map, in the place that the first one was given.
            cast(Any, self.figure.get_layout_engine()).execute(self.figure)
            self._axes[0].set_visible(False)
            self.figure.set_layout_engine("none")
        self._canvas.draw()
        self.figure.set_layout_engine("none")
        self._base = self._background = self._canvas.copy_from_bbox(self.figure.bbox)
        if map_ is not None:
            self._axes[0].set_visible(True)
            self._lay_slice()

    def show_slice(self, panel: Panel, look: Look) -> None:
        """Replace the curves beside a map, which is not drawn again."""
        ax, self.look = self._axes[0], look
        for artist in [*ax.lines, *ax.collections, *ax.patches, *ax.texts]:
            artist.remove()  # much quicker than clearing the axes, whose ticks are then made anew
        ax.relim()
        ax.set_autoscale_on(True)
        self.curves = draw_panels([ax], [panel], look, self._title_width)
        self._lay_slice()

    def lines(self, moving: pointers.Pointers) -> pointers.Lines:
        for curves in self.curves:
            yield from pointers.over_curves(curves, moving)
        if self.strip_ax and self.curves:
            yield from pointers.over_strip(self.strip_ax, self.curves[0].result, moving)
        if self.map_ax:
            yield from pointers.over_map(self.map_ax, moving)

    def png(self, moving: pointers.Pointers | None = None) -> bytes:
        self._canvas.restore_region(self._background)
        with self._holding(moving) as lines:
            for line in lines:
                self.figure.draw_artist(line)
        return snapshot(self.figure)

    def file(self, moving: pointers.Pointers, format: str) -> bytes:
        """As "png" or "svg", for print."""
        with self._holding(moving):
            return saved(self.figure, format, _PRINT_DPI)

    @contextmanager
    def _holding(self, moving: pointers.Pointers | None) -> Iterator[list[Any]]:
        lines = [ax.add_artist(line) for ax, line in (self.lines(moving) if moving else ())]
        try:
            yield lines
        finally:
            for line in lines:
                line.remove()

    def _lay_out(self, count: int, strip: Strip | None) -> tuple[list[Axes], Axes | None]:
        columns = max(1, min(columns_for(count), int(self.inches / _NARROWEST_PANEL)))
        self._title_width = int(9 * self.inches / columns) + 2
        heights = [_PANEL_HEIGHT] * math.ceil(count / columns) + ([_STRIP_HEIGHT] if strip else [])
        self.figure.set_figheight(0.7 + sum(heights))
        heights[-1] *= 0.6 if strip else 1  # the rest of its height holds its labels
        grid = self.figure.add_gridspec(len(heights), columns, height_ratios=heights)
        places = [grid[place] for place in range(count)] + ([grid[-1, :]] if strip else [])
        axes = [style.on_paper(self.figure.add_subplot(place)) for place in places]
        return axes[:count], axes[-1] if strip else None

    def _lay_slice(self) -> None:
        self._canvas.restore_region(self._base)
        self.figure.draw_artist(self._axes[0])
        self._background = self._canvas.copy_from_bbox(self.figure.bbox)

    def _draw_map(self) -> maps.Entries:
        """Returns the entries of its legend that are no kernels."""
        if self.map is None or (ax := self.map_ax) is None:
            return []
        map_, logs = self.map, maps.logarithmic(self.map, "auto", "auto")
        style.dress(ax, map_.xlabel, map_.ylabel, style.printable(map_.title, self._title_width))
        looks = self.look.styles(map_.labels)
        _, others, self.cells = maps.draw_map(ax, map_, looks, logs, True, self.look.map_window)
        if self.look.calls:
            calls.draw_over(ax, self.look.calls)
        return [(mark, name.replace("\n", " ")) for mark, name in others]

    def _add_legend(self, others: maps.Entries) -> None:
        """Below the panels, in a band of its own. It also lists hidden kernels, to click on."""
        look = self.look
        entries: maps.Entries = [
            (Line2D([], [], **style.line_style(place)), name)
            for place, name in enumerate(look.names.values())
        ]
        handles, names = zip(*entries, *others, strict=True)
        room = int(self.inches * _CHARACTERS_PER_INCH)
        longest = max(map(len, style.name_lines(names))) + _KEY_CHARACTERS
        if sum(len(name) + _KEY_CHARACTERS for name in names) <= room:
            longest = 1  # each column is only as wide as its one name
        columns = max(1, min(len(names), room // longest))
        lines = math.ceil(len(style.name_lines(names)) / columns)
        self.figure.set_figheight(self.figure.get_figheight() + _KEY_HEIGHT * lines)
        place = {"loc": "outside lower center", "ncols": columns, "columnspacing": 1.4}
        legend = style.legend(self.figure, handles, names, labelcolor=style.INK, **place)
        parts = zip(legend.legend_handles, legend.get_texts(), strict=True)
        self.keys = dict(zip(look.names, parts, strict=False))
        for label in look.hidden & self.keys.keys():
            for part in self.keys[label]:
                part.set_alpha(_HIDDEN_OPACITY)
