"""The explorer's figure: a panel for each sweep, or a map beside one of its slices."""

import io
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.image import imsave
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from perfkit._plots import maps, marks, scales, style
from perfkit._plots.bars import draw_bars
from perfkit._plots.curves import draw_curves
from perfkit._plots.regions import regions
from perfkit._plots.render import METADATA
from perfkit._plots.series import Series, series
from perfkit._results import Result
from perfkit._results.map import Map
from perfkit._results.units import format_count

_WIDTH, _DPI = 9.6, 120
_MOST_COLUMNS = 3
_SPAN = (0.08, 1 - marks.STRIP_HEIGHT)  # clear of the crossovers' labels and the winners
_THRESHOLD: dict[str, Any] = {"color": style.INK, "lw": 2, "ls": "-", "marker": ""}
_CHOSEN: dict[str, Any] = {"color": style.INK, "alpha": 0.2, "lw": 7, "ls": "-", "marker": ""}
_READING: dict[str, Any] = {"color": style.INK, "ls": "", "marker": "o", "ms": 9, "mfc": "none"}


class Look(NamedTuple):
    """How every panel is drawn."""

    labels: tuple[str, ...]  # hidden ones too, so that a kernel keeps its colour
    view: str
    baseline: str
    window: tuple[float, float] | None


class Pointers(NamedTuple):
    """What the sliders lay over the curves."""

    size: float
    trial: tuple[float, str, str] | None  # a threshold in work, and the kernels below and above it
    cut: tuple[str, float] | None  # the axis of a map that is held, and its value


class Panel(NamedTuple):
    title: str
    result: Result | None  # None where all of its kernels are hidden


class ExplorerPicture:
    """The curves are drawn once, and pointers are laid over a copy, since a slider waits."""

    def __init__(self, panels: Sequence[Panel], look: Look, map_: Map | None) -> None:
        count = len(panels) + (map_ is not None)
        columns = 2 if count == 4 else min(count, _MOST_COLUMNS)
        rows = math.ceil(count / columns)
        self._figure, _ = style.paper((_WIDTH, 1.3 + 2.6 * rows), _DPI, panels=0)
        self._canvas = cast(Any, self._figure.canvas)
        self._axes = [self._figure.add_subplot(rows, columns, i + 1) for i in range(count)]
        self._map_ax = None if map_ is None else self._axes.pop(0)
        self._look = look
        entries = [] if map_ is None else self._draw_map(map_)
        self._draw_panels(panels)
        self._add_legend(panels, entries)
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
        self._look = look
        self._draw_panels([panel])
        self._lay_slice()

    def png(self, pointers: Pointers) -> bytes:
        self._canvas.restore_region(self._background)
        for line in self._pointer_lines(pointers):
            self._figure.draw_artist(line)
            line.remove()
        image = io.BytesIO()
        pixels = np.asarray(self._canvas.buffer_rgba())
        imsave(image, pixels, format="png", origin="upper", pil_kwargs={"compress_level": 1})
        return image.getvalue()

    def file(self, pointers: Pointers, format: str) -> bytes:
        """The same picture as "png" or "svg", for print."""
        lines = self._pointer_lines(pointers)
        image = io.BytesIO()
        try:
            self._figure.savefig(
                image, format=format, dpi=200, facecolor=style.PAPER, metadata=METADATA[format]
            )
        finally:
            for line in lines:
                line.remove()
        return image.getvalue()

    def _lay_slice(self) -> None:
        self._canvas.restore_region(self._base)
        self._figure.draw_artist(self._axes[0])
        self._background = self._canvas.copy_from_bbox(self._figure.bbox)

    def _draw_map(self, map_: Map) -> list[tuple[Any, str]]:
        """Returns the entries of its legend that are no kernels."""
        ax = cast(Axes, self._map_ax)
        _on_paper(ax)
        maps.plot(map_, ax, title=style.printable(map_.title, 42))
        _recolour(ax, [self._look.labels.index(label) for label in map_.labels])
        if (legend := ax.get_legend()) is None:
            return []
        names = [text.get_text() for text in legend.get_texts()]
        legend.remove()
        kernels = [style.printable(label, 32) for label in map_.labels]
        entries = zip(legend.legend_handles, names, strict=True)
        return [(mark, name.replace("\n", " ")) for mark, name in entries if name not in kernels]

    def _draw_panels(self, panels: Sequence[Panel]) -> None:
        look = self._look
        baseline = look.baseline if look.view == "ratio" else None
        results = [panel.result for panel in panels if panel.result is not None]
        # Panels share a scale, so they must count the same thing.
        rates = (n for n in ("flops", "bytes") if all(getattr(r, n) is not None for r in results))
        rate = next(rates, "work") if look.view == "throughput" else None
        width = 84 // min(len(self._figure.axes), _MOST_COLUMNS) + 4
        self._curves: list[tuple[Axes, Result, Series]] = []
        for ax, (title, result) in zip(self._axes, panels, strict=True):
            _on_paper(ax)
            title = style.printable(title, width)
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
                self._curves.append((ax, result, shown))
        if self._curves:
            self._draw_on_shared_scales()

    def _draw_on_shared_scales(self) -> None:
        look = self._look
        sizes = np.unique(np.concatenate([result.n_range for _, result, _ in self._curves]))
        log_x = scales.looks_geometric(sizes)
        ends = look.window or (sizes[0], sizes[-1])
        in_view = [
            _values_in_view(shown, (ends[0] <= result.n_range) & (result.n_range <= ends[1]))
            for _, result, shown in self._curves
        ]
        values = np.concatenate(in_view)
        log_y = scales.spread(values) > (4 if log_x or look.view == "ratio" else 1000)
        for ax, result, shown in self._curves:
            ax.set(xscale="log" if log_x else "linear", yscale="log" if log_y else "linear")
            ax.set_xlim(_padded(ends[0], ends[1], 0.03, log_x))
            ax.set_ylim(_padded(values.min(), values.max(), 0.13, log_y) if values.size else (0, 1))
            scales.set_ticks(ax.xaxis, _tick, log_x, whole=sizes.dtype.kind == "i")
            scales.set_ticks(ax.yaxis, shown.format, log_y)
            looks = [look.labels.index(label) for label in result.labels]
            draw_curves(ax, result, shown, looks)
            marks.mark_crossovers(ax, [c for c in result.crossovers() if _within(c.size, ends)])
            if look.window is None:
                marks.mark_sizes(ax, result)
            if len(looks) > 1:
                _mark_winners(ax, result, looks)

    def _add_legend(self, panels: Sequence[Panel], others: list[tuple[Any, str]]) -> None:
        if not self._curves:
            return
        shown = {label for _, result in panels if result for label in result.labels}
        entries = [
            (Line2D([], [], **style.line_style(place)), label)
            for place, label in enumerate(self._look.labels)
            if label in shown
        ]
        if len(entries) > 1:
            entries += [(Line2D([], [], **_THRESHOLD), "threshold")]
            entries += [(Line2D([], [], **_CHOSEN), "its choice")]
        entries += [(Line2D([], [], **_READING), "values at"), *others]
        names = [style.printable(name, 32) for _, name in entries]
        longest = max(len(line) for name in names for line in name.split("\n"))
        legend = self._figure.legend(
            [mark for mark, _ in entries],
            ["kernel"] * len(entries),  # named below: matplotlib may drop a label with a leading _
            loc="outside lower center",
            ncols=min(len(entries), 130 // (longest + 7)),
            frameon=False,
            fontsize=style.SMALL_FONT_SIZE,
            labelcolor=style.INK,
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set(text=name, **style.LITERAL)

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
                line = Line2D([size] * 2, _SPAN, transform=ax.get_xaxis_transform(), **_THRESHOLD)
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


def _values_in_view(shown: Series, inside: Any) -> Any:
    values = shown.values[:, inside]
    edges = [np.clip(e[:, inside], values / 1.5, values * 1.5) for e in (shown.low, shown.high)]
    # Or a tie would be magnified until its noise looked like a finding.
    every = np.append([values, *edges], [0.9, 1.1] if shown.relative else [])
    return every[np.isfinite(every)]


def _padded(low: float, high: float, share: float, log: bool) -> tuple[float, float]:
    if log:
        factor = (high / low) ** share if high > low else 1.1
        return low / factor, high * factor
    margin = share * ((high - low) or abs(high) or 1)
    return low - margin, high + margin


def _within(size: float, ends: tuple[float, float]) -> bool:
    return ends[0] <= size <= ends[1]


def _tick(value: float) -> str:
    return format_count(value) if abs(value) >= 1 else f"{value:.3g}"


def _on_paper(ax: Axes) -> None:
    ax.set_facecolor(style.PAPER)
    ax.tick_params(which="both", color=style.GREY, labelcolor=style.INK)
    ax.spines[:].set_color(style.GREY)
    ax.xaxis.label.set_color(style.INK)
    ax.yaxis.label.set_color(style.INK)


def _recolour(ax: Axes, looks: list[int]) -> None:
    """Give a map's regions the colours that their kernels had before others were hidden."""
    mesh = next(each for each in ax.collections if each.get_gid() == "winner")
    before = np.array(mesh.get_array())
    after = before.copy()
    for place, look in enumerate(looks):
        won = np.isclose(before[..., :3], to_rgb(style.colour(place))).all(axis=-1)
        after[won, :3] = to_rgb(style.colour(look))
    mesh.set_array(after)


def _mark_winners(ax: Axes, result: Result, looks: list[int]) -> None:
    """The strip of winners, cut to the sizes in view and in the kernels' own colours."""
    left, right = ax.get_xlim()
    along_x, scale = ax.get_xaxis_transform(), ax.xaxis.get_transform()
    for region in regions(result):
        start, stop = max(region.start, left), min(region.stop, right)
        if start >= stop:
            continue
        won = region.contested and len(region.kernels) == 1
        strip = Rectangle((start, _SPAN[1]), stop - start, marks.STRIP_HEIGHT, transform=along_x)
        colour = style.colour(looks[region.kernels[0]]) if won else style.GREY
        strip.set(facecolor=colour, alpha=0.35 if won else 0.15, linewidth=0)
        ax.add_artist(strip)
        room = (marks.points_at(ax, stop) - marks.points_at(ax, start)) / marks.CHARACTER_WIDTH
        if fitting := [text for text in marks.captions_for(result, region) if len(text) <= room]:
            ax.text(
                scale.inverted().transform([scale.transform([start, stop]).mean()])[0],
                1 - marks.STRIP_HEIGHT / 2,
                fitting[0],
                transform=along_x,
                ha="center",
                va="center_baseline",
                color=style.INK,
                fontsize=style.SMALL_FONT_SIZE,
                in_layout=False,
                **style.LITERAL,
            )
