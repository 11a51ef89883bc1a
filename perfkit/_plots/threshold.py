"""A result under thresholds that move."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator
from numpy.typing import ArrayLike

from perfkit._plots import marks, scales, style
from perfkit._plots.curves import add_legend, plot
from perfkit._plots.render import snapshot
from perfkit._results import Result
from perfkit._results.units import format_count

_SIZE = (9.6, 4.8)
_DPI = 120
_LONGEST_BASELINE = 20  # characters that fit beside the panel
_REGRET_TICKS = (0, 0.1, 1, 10)
_TOUCHING = {"shrinkA": 0, "shrinkB": 0, "patchA": None, "lw": 0.8}
_ROW_POINTS = style.SMALL_FONT_SIZE + 2
_CHARACTERS_ACROSS = 100  # of the regret panel


class ThresholdPicture:
    """Times, ratios and regret over work. They are drawn once; thresholds are laid over a copy.

    The result's sizes must be its work. The ratios are to the first kernel of `pair`, whose
    crossovers are marked there even where a third kernel is faster than both. `landmarks` are named
    amounts of work to point out. `lone` says whether there is a threshold for lone calls.
    """

    def __init__(
        self,
        result: Result,
        pair: tuple[str, str],
        unit: str,
        landmarks: Mapping[str, float] | None = None,
        lone: bool = True,
    ) -> None:
        self._result = result
        self._figure, (*panels, self._regret_ax) = style.paper(_SIZE, _DPI, panels=3)
        grid = self._figure.add_gridspec(2, 2, height_ratios=(3, 1))
        self._regret_ax.set_subplotspec(grid[1, :])
        self._overlays = []
        for column, (ax, relative_to) in enumerate(zip(panels, (None, pair[0]), strict=True)):
            ax.set_subplotspec(grid[0, column])
            plot(result, ax, relative_to, logx=True, title="", legend=False)
            ax.set_xlabel("")
            if relative_to and len(relative_to) > _LONGEST_BASELINE:
                ax.set_ylabel("time relative to the first")
            self._overlays.append(_Overlay(ax, len(result.labels)))
        if pair[1] in result.labels:
            marked = [(c.below, c.above) for c in result.crossovers()]
            hidden = [c for c in result.crossovers(*pair) if (c.below, c.above) not in marked]
            marks.mark_crossovers(panels[-1], hidden, first_row=1 if marked else 0)

        _dress_regret(self._regret_ax, result, unit, panels[0].get_xlim())
        _mark_landmarks(self._regret_ax, landmarks or {})
        self._regret = _moving_line(self._regret_ax, color=style.INK, lw=1.6, marker="o", ms=3)
        self._thresholds = [_Uprights(ax, marks.UPRIGHT_SPAN, lw=2) for ax in panels]
        self._thresholds.append(_Uprights(self._regret_ax, (0, 1), lw=2))
        self._wake = _Uprights(self._regret_ax, (0, 1), lw=1.4, ls="-.")
        last = self._overlays[-1]
        handles = [
            *last.curves,
            last.dispatched,
            self._thresholds[0].line,
            *[self._wake.line] * lone,
        ]
        names = [*result.labels, "dispatched", "threshold", *["lone calls"] * lone]
        add_legend(panels[-1], handles, names)
        for handle in cast(Any, panels[-1].get_legend()).legend_handles:
            handle.set_animated(False)

        self._canvas = cast(Any, self._figure.canvas)
        self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(self._figure.bbox)

    def png(
        self,
        thresholds: ArrayLike,
        choose: Callable[[float], object],
        regret: ArrayLike = np.nan,
        wake: float = np.inf,
    ) -> bytes:
        """A line at each threshold, the curve that `choose(work)` follows, and its regret."""
        work = self._result.work
        chosen = np.array([str(choose(amount)) for amount in work.tolist()])
        self._canvas.restore_region(self._background)
        for overlay in self._overlays:
            overlay.draw([chosen == label for label in self._result.labels])
        self._regret.set_data(work, np.broadcast_to(np.asarray(regret), work.shape))
        self._regret_ax.draw_artist(self._regret)
        for uprights in self._thresholds:
            uprights.draw(thresholds)
        self._wake.draw(wake)
        return snapshot(self._figure)


def placeholder(message: str) -> bytes:
    """A picture of the same size, so that the page does not jump when the first points arrive."""
    figure, (ax,) = style.paper(_SIZE, _DPI)
    ax.set_axis_off()
    ax.text(0.5, 0.5, message, ha="center", color=style.INK, fontsize=12, **style.LITERAL)
    figure.canvas.draw()
    return snapshot(figure)


class _Overlay:
    def __init__(self, ax: Axes, kernels: int) -> None:
        self._ax = ax
        self.curves = list(ax.lines)[:kernels]
        self.dispatched = _moving_line(ax, color=style.INK, alpha=0.2, lw=7)

    def draw(self, chosen: list[Any]) -> None:
        """`chosen` has, for each kernel, a mask of the sizes at which it is used."""
        values = [np.asarray(curve.get_ydata()) for curve in self.curves]
        self.dispatched.set_data(self.curves[0].get_xdata(), np.select(chosen, values, np.nan))
        self._ax.draw_artist(self.dispatched)


class _Uprights:
    def __init__(self, ax: Axes, span: tuple[float, float], **looks: Any) -> None:
        self._ax, self._span = ax, span
        self.line = _moving_line(ax, color=style.INK, transform=ax.get_xaxis_transform(), **looks)

    def draw(self, places: ArrayLike) -> None:
        left, right = self._ax.get_xlim()
        for place in np.atleast_1d(np.asarray(places, float)):
            if left <= place <= right:
                self.line.set_data([place, place], self._span)
                self._ax.draw_artist(self.line)


def _moving_line(ax: Axes, **looks: Any) -> Line2D:
    """A line that is left out of the background."""
    line = Line2D([], [], animated=True, **{"ls": "-", "marker": "", **looks})
    ax.add_artist(line)
    return line


def _dress_regret(ax: Axes, result: Result, unit: str, limits: Sequence[float]) -> None:
    """The scale follows the worst choice there is, so it stands still while a slider moves."""
    times = result.timings_s
    worst = np.fmax.reduce(times / np.fmin.reduce(times, axis=0), axis=None) - 1
    ax.set_xscale("log")
    ax.set_yscale("symlog", linthresh=0.1, linscale=0.8)
    ax.set_yticks(_REGRET_TICKS, [f"{tick:,.0%}" for tick in _REGRET_TICKS])
    ax.yaxis.set_minor_locator(NullLocator())
    ax.set(xlim=limits, ylim=(-0.02, 1.3 * min(np.fmax(worst, 1), _REGRET_TICKS[-1])))
    scales.set_ticks(ax.xaxis, format_count, logarithmic=True, whole=True)
    style.dress(ax, unit, "regret", "")


def _mark_landmarks(ax: Axes, landmarks: Mapping[str, float]) -> None:
    """Dotted lines, named above the panel. Close ones are stacked, so no line crosses a name."""
    left, right = np.log(ax.get_xlim())
    row_starts = [np.inf] * len(landmarks)
    for name, work in sorted(landmarks.items(), key=lambda mark: -mark[1]):
        if not (work > 0 and left <= np.log(work) <= right):
            continue
        start = (np.log(work) - left) / (right - left)
        end = start + (len(name) + 1) / _CHARACTERS_ACROSS
        row = 1 + max((k for k, taken in enumerate(row_starts) if taken < end), default=-1)
        row_starts[row] = start
        ax.axvline(work, color=style.GREY, ls=":", lw=1.2)
        ax.annotate(
            f" {name}",
            (work, 1),
            xycoords=ax.get_xaxis_transform(),
            xytext=(0, 3 + row * _ROW_POINTS),
            textcoords="offset points",
            va="bottom",
            color=style.INK,
            fontsize=style.SMALL_FONT_SIZE,
            arrowprops={"arrowstyle": "-", "color": style.GREY, "relpos": (0, 1), **_TOUCHING},
            **style.LITERAL,
        )
