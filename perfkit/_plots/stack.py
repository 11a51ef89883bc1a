"""A profile's picture: a call's time over size, and below it each line's share of that time."""

from typing import Any, cast

import numpy as np

from perfkit._plots import scales, style
from perfkit._plots.display import PIXELS_PER_INCH
from perfkit._plots.render import saved, snapshot
from perfkit._plots.scene import frame_of, path_of, points_of
from perfkit._results.profiles.line import OTHER_LINES, Line
from perfkit._results.profiles.profile import HORIZON, Profile
from perfkit._results.wording.units import format_count, format_share, format_size, format_time

_DPI, _HEIGHT, _POINTS = 144, 4.4, 120
_GREY = style.COLOUR_COUNT - 1  # the last colour, for all the lines that have none of their own


def stops(found: Profile) -> list[float]:
    """The sizes that were measured, and round ones above them."""
    sizes = [size for size in found.n_range.tolist() if size > 0] or [1]
    decade = 10.0 ** np.floor(np.log10(sizes[-1]))
    beyond = (type(sizes[-1])(decade * k * 10**e) for e in range(3) for k in (1, 2, 5))
    return sizes + [n for n in beyond if found._has_growth and 1.2 < n / sizes[-1] <= HORIZON]


def bands(found: Profile) -> dict[Line, int]:
    """Each line's colour. Those that take the largest share at some size have their own."""
    times = found._times_at(stops(found))
    most = dict(zip(found.lines, (times / times.sum(axis=0)).max(axis=1), strict=True))
    named = sorted(
        (each for each in found.lines if each.text != OTHER_LINES), key=lambda e: -most[e]
    )
    coloured = [line for line in found.lines if line in named[:_GREY]]
    return {line: coloured.index(line) if line in coloured else _GREY for line in found.lines}


class Stack:
    """`width` is in pixels."""

    def __init__(self, found: Profile, width: int) -> None:
        self.figure, _ = style.paper((width / PIXELS_PER_INCH, _HEIGHT), _DPI, panels=0)
        above, self.ax = map(
            style.on_paper, self.figure.subplots(2, sharex=True, height_ratios=(2, 3))
        )
        self._found, self._bands, self._stops = found, bands(found), stops(found)
        low, high, last = self._stops[0], self._stops[-1], found.n_range[-1]
        self._sizes = np.unique([*np.geomspace(low, max(high, 1.01 * low), _POINTS), *self._stops])
        times = self._by_band(self._sizes)
        self._edges = np.cumsum([0 * self._sizes, *times / times.sum(axis=0)], axis=0)
        for band, (under, over) in enumerate(zip(self._edges, self._edges[1:], strict=False)):
            self.ax.fill_between(
                self._sizes, under, over, color=style.colour(band), alpha=0.75, lw=0
            )

        above.plot(found.n_range, found.seconds, color=style.INK, marker="o", ms=3.5, lw=1.4)
        guesses = [
            (n, each) for n in self._stops if n >= last and (each := found.predict(n).seconds)
        ]
        if guesses[1:]:
            sizes, (values, lows, highs) = (
                [n for n, _ in guesses],
                np.transpose([g for _, g in guesses]),
            )
            above.plot(sizes, values, color=style.INK, ls="--", lw=1.2)
            above.fill_between(sizes, lows, highs, color=style.GREY, alpha=0.25, lw=0)
        if high > last:
            self.ax.axvspan(last, high, color=style.PAPER, alpha=0.4, lw=0)
            looks: dict[str, Any] = {
                "color": style.INK,
                "fontsize": style.SMALL_FONT_SIZE,
                "va": "top",
            }
            above.text(last, 0.97, " predicted", transform=above.get_xaxis_transform(), **looks)
            above.axvline(last, color=style.GREY, ls=":", lw=1.2)
        above.set(xscale="log", yscale="log", xlim=self._sizes[[0, -1]])
        self.ax.set_ylim(0, 1)
        scales.set_ticks(self.ax.xaxis, format_count, True, found.n_range.dtype.kind == "i")
        scales.set_ticks(above.yaxis, format_time, True)
        self.ax.set_yticks([0, 0.5, 1], ["0%", "50%", "100%"])
        style.dress(above, "", "time per call", found.result.title)
        style.dress(self.ax, found.result.xlabel or "size", "share of the time", "")
        cast(Any, self.figure.canvas).draw()

    def png(self) -> bytes:
        return snapshot(self.figure)

    def file(self, format: str) -> bytes:
        """With a legend, since no source stands beside it."""
        names = {band: _name(line) for line, band in self._bands.items()} | {_GREY: OTHER_LINES}
        handles = [self.ax.collections[band] for band in names]
        style.legend(
            self.figure,
            handles,
            list(names.values()),
            loc="outside right lower",
            labelcolor=style.INK,
        )
        return saved(self.figure, format, _DPI)

    def scene(self) -> dict[str, Any]:
        """As `scene.scene` gives it."""
        panel = {
            **frame_of(self.figure, self.ax),
            "readings": list(map(self._reading, self._stops)),
        }
        size = (self.figure.get_size_inches() * 72).tolist()
        hint = "Drag the line to another size, and point at the source to pick its band."
        return {"image": self.png(), "size": size, "panels": [panel], "keys": [], "hint": hint}

    def overlay(self, size: float) -> dict[str, Any]:
        """The size in hand, and each band's outline, which shows while its line is pointed at."""
        around = np.append(self._sizes, self._sizes[::-1])
        shapes: dict[str, Any] = {
            f"band {band}": (around, np.append(under, over[::-1]))
            for band, (under, over) in enumerate(zip(self._edges, self._edges[1:], strict=False))
        }
        strokes = [
            {
                "kind": kind,
                "clip": frame_of(self.figure, self.ax)["box"],
                "path": path_of(
                    points_of(self.figure, self.ax.transData.transform(np.transpose(xy))), 0
                ),
                "width": 2,
                "opacity": int(kind == "size"),
                "dashes": "none",
            }
            for kind, xy in {**shapes, "size": ([size, size], [0, 1])}.items()
        ]
        handle = {"panel": 0, "step": 0, "name": "size", "text": format_size(size), "size": size}
        return {"strokes": strokes, "handles": [handle]}

    def _by_band(self, sizes: Any) -> Any:
        times = np.zeros((style.COLOUR_COUNT, len(sizes)))
        np.add.at(times, list(self._bands.values()), self._found._times_at(sizes))
        return times

    def _reading(self, size: float) -> dict[str, Any]:
        times = self._by_band([size])[:, 0]
        names = {band: _name(line) for line, band in self._bands.items()} | {_GREY: OTHER_LINES}
        rows = [
            [style.colour(k), names[k], format_time(times[k]), format_share(times[k] / times.sum())]
            for k in sorted(names, key=lambda band: -times[band])
        ]
        return {
            "size": size,
            "head": [f"size = {format_size(size)}", "time", "share"],
            "rows": rows,
        }


def _name(line: Line) -> str:
    return line.path[-1]._where if line.file else line.text
