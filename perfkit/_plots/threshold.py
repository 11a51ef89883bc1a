"""A result under a threshold that moves."""

import io
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.lines import Line2D

from perfkit._plots import marks, style
from perfkit._plots.curves import add_legend, plot
from perfkit._results import Result

_SIZE = (9.6, 3.6)
_DPI = 140
_THRESHOLD_SPAN = (0.08, 1 - marks.STRIP_HEIGHT)  # clear of the crossovers' labels and the winners


class ThresholdPicture:
    """Times and ratios over work. They are drawn once; a new threshold is laid over a copy.

    The ratios are to the first kernel of `pair`. The pair's crossovers are marked there even where
    a third kernel is faster than both.
    """

    def __init__(self, result: Result, pair: tuple[str, str], unit: str) -> None:
        if not np.array_equal(result.work, result.n_range):
            result = replace(result, n_range=result.work)
        self._result = result
        self._figure, panels = style.paper(_SIZE, _DPI, panels=2)
        self._overlays = []
        for ax, relative_to in zip(panels, (None, pair[0]), strict=True):
            plot(result, ax, relative_to, logx=True, title="", xlabel=unit, legend=False)
            self._overlays.append(_Overlay(ax, len(result.labels)))
        marked = [(c.below, c.above) for c in result.crossovers()]
        hidden = [c for c in result.crossovers(*pair) if (c.below, c.above) not in marked]
        marks.mark_crossovers(panels[-1], hidden, first_row=1 if marked else 0)
        last = self._overlays[-1]
        handles = [*last.curves, last.dispatched, last.threshold]
        add_legend(panels[-1], handles, [*result.labels, "dispatched", "threshold"])

        for overlay in self._overlays:
            overlay.dispatched.set_animated(True)  # left out of the background
            overlay.threshold.set_animated(True)
        self._canvas = cast(Any, self._figure.canvas)
        self._canvas.draw()
        self._background = self._canvas.copy_from_bbox(self._figure.bbox)

    def png(self, threshold: float, choose: Callable[[float], str]) -> bytes:
        """The picture with a line at `threshold`, and the curve that `choose(work)` follows."""
        chosen = np.array([choose(work) for work in self._result.work.tolist()])
        self._canvas.restore_region(self._background)
        for overlay in self._overlays:
            overlay.draw(threshold, [chosen == label for label in self._result.labels])
        return _encode(self._figure)


def placeholder(message: str) -> bytes:
    """A picture of the same size, so that the page does not jump when the first points arrive."""
    figure, (ax,) = style.paper(_SIZE, _DPI)
    ax.set_axis_off()
    ax.text(0.5, 0.5, message, ha="center", color=style.INK, fontsize=12, **style.LITERAL)
    figure.canvas.draw()
    return _encode(figure)


class _Overlay:
    def __init__(self, ax: Axes, kernels: int) -> None:
        self._ax = ax
        self.curves = list(ax.lines)[:kernels]
        self.dispatched = Line2D([], [], color=style.INK, alpha=0.2, lw=7, ls="-", marker="")
        self.threshold = Line2D(
            [], [], color=style.INK, lw=2, ls="-", marker="", transform=ax.get_xaxis_transform()
        )
        ax.add_artist(self.dispatched)
        ax.add_artist(self.threshold)

    def draw(self, threshold: float, chosen: list[Any]) -> None:
        """`chosen` has, for each kernel, a mask of the sizes at which it is used."""
        values = [np.asarray(curve.get_ydata()) for curve in self.curves]
        self.dispatched.set_data(self.curves[0].get_xdata(), np.select(chosen, values, np.nan))
        self._ax.draw_artist(self.dispatched)
        left, right = self._ax.get_xlim()
        if left <= threshold <= right:
            self.threshold.set_data([threshold, threshold], _THRESHOLD_SPAN)
            self._ax.draw_artist(self.threshold)


def _encode(figure: Figure) -> bytes:
    pixels = np.asarray(cast(Any, figure.canvas).buffer_rgba())
    image = io.BytesIO()
    # Light compression: a slider waits for this.
    imsave(image, pixels, format="png", origin="upper", pil_kwargs={"compress_level": 1})
    return image.getvalue()
