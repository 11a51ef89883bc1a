"""A result as curves over its sizes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from perfkit._plots import marks, overlay, scales, style
from perfkit._plots.bars import draw_bars
from perfkit._plots.cliff_marks import mark_causes
from perfkit._plots.names import short_names
from perfkit._plots.roofline import draw_roofline
from perfkit._plots.series import Series, series
from perfkit._results import Result
from perfkit._results.wording.units import format_count

_MOST_MARKERS = 60
BAND_IN_VIEW = 1.5  # a band wider than this factor may run off the plot
RATIOS_IN_VIEW = (0.9, 1.1)  # or a tie would be magnified until its noise looked like a finding


def plot(
    result: Result,
    ax: Axes | None = None,
    relative_to: str | int | None = None,
    *,
    view: str = "time",
    time_unit: str = "auto",
    rate: str | None = None,
    logx: scales.Scale = "auto",
    logy: scales.Scale = "auto",
    title: str | None = None,
    xlabel: str | None = None,
    legend: bool = True,
) -> Axes:
    """`Result.plot`, which describes the arguments."""
    # Everything is checked before a figure is opened, so that an error leaves none behind.
    shown = series(result, view, relative_to, time_unit, rate)
    sizes = result.n_range
    log_sizes = scales.is_logarithmic("logx", logx, sizes, scales.looks_geometric(sizes))
    wide = is_wide(shown.values, log_sizes or shown.relative) and not shown.from_zero
    log_values = scales.is_logarithmic("logy", logy, shown.values, wide)
    title = result.title if title is None else title
    xlabel = result.xlabel if xlabel is None else xlabel

    ax = given_or_new(ax, figure_size(result))
    if shown.intensity is not None:
        lines = draw_roofline(ax, result, shown, overlay.looks([], result), title)
        if legend:
            add_legend(ax, lines, result.labels)
        return ax
    if len(sizes) == 1:
        draw_bars(ax, result, shown, logy, title, xlabel)
        return ax

    earlier = overlay.results_on(ax)
    if earlier:  # the first result has settled the scales
        log_sizes = ax.get_xscale() == "log" and sizes[0] > 0 if logx == "auto" else log_sizes
        log_values = ax.get_yscale() == "log" if logy == "auto" else log_values
    ax.set_xscale("log" if log_sizes else "linear")
    ax.set_yscale("log" if log_values else "linear")
    scales.set_ticks(ax.xaxis, format_count, log_sizes, whole=sizes.dtype.kind == "i")
    scales.set_ticks(ax.yaxis, shown.format, log_values)
    style.dress(ax, xlabel or "size", shown.name, title)
    looks = overlay.looks(earlier, result)
    lines = draw_curves(ax, result, shown, looks)
    overlay.remember(lines, result)
    ax.margins(x=0.03, y=0.13)  # room for the winners above and the crossovers below
    _, lines, labels = map(
        list, zip(*sorted(zip(looks, lines, result.labels, strict=True)), strict=True)
    )
    if earlier:
        lines = overlay.tell_apart(ax)
        labels = [str(line.get_label()) for line in lines]
    else:
        marks.mark_crossovers(ax, result.crossovers())
        marks.mark_sizes(ax, result, result.marks)
        mark_causes(ax, result, shown, looks)
        marks.mark_winners(ax, result, looks, short_names(result.labels))
    if legend:
        add_legend(ax, lines, labels)
    return ax


def show(result: Result, relative_to: str | int | None = None, **keywords: Any) -> None:
    """Draw as `plot` does, and show the figure."""
    from matplotlib import pyplot

    plot(result, relative_to=relative_to, **keywords)
    pyplot.show()


def figure_size(result: Result) -> tuple[float, float]:
    """Inches that leave room for every kernel's name."""
    lines = style.name_lines(short_names(result.labels).values())
    rows, width = len(lines), 7.4 + 0.075 * max(map(len, lines))
    if len(result.n_range) == 1:
        return width, 1.2 + 0.18 * (rows + len(result.labels))
    return width, max(4.4, 1.0 + 0.22 * rows)


def add_legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str]) -> None:
    """Beside the axes where the figure's layout makes room for it, else inside them."""
    place: dict[str, Any] = {"loc": "best", "ncols": 1 + (len(labels) > 6)}
    if ax.figure.get_constrained_layout():
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "borderaxespad": 0.3}
    else:
        place["bbox_to_anchor"] = (0, 0, 1, 1 - marks.STRIP_HEIGHT)
    short = short_names(label for label in labels if len(label) > style.NAME_WIDTH)
    labels = [short.get(label, label) for label in labels]
    style.legend(ax, handles, labels, labelcolor=style.ink(ax), handlelength=2.8, **place)


def is_wide(values: NDArray[Any], proportional: bool) -> bool:
    """Whether values need a log scale, which they do sooner in a plot of proportions."""
    return scales.spread(values) > (4 if proportional else 1000)


def draw_curves(ax: Axes, result: Result, shown: Series, looks: list[int]) -> list[Line2D]:
    sizes = result.n_range
    lines: list[Line2D] = []
    for look, label, values in zip(looks, result.labels, shown.values, strict=True):
        # A point between two gaps has no line, so it needs its marker however many there are.
        crowded = len(sizes) > _MOST_MARKERS and bool(np.isfinite(values).all())
        every = 0.05 if crowded else None
        lines += ax.plot(sizes, values, label=label, markevery=every, **style.line_style(look))

    limits = ax.dataLim.frozen()
    opacity = 0.22 if len(lines) <= 6 else 0.12
    for look, low, high in zip(looks, shown.low, shown.high, strict=True):
        if np.isfinite(low).any():
            colour = style.colour(look)
            ax.fill_between(sizes, low, high, color=colour, alpha=opacity, lw=0, gid="band")
    ax.dataLim.set(limits)
    for edge in (shown.low, shown.high):
        near = np.clip(edge, shown.values / BAND_IN_VIEW, shown.values * BAND_IN_VIEW)
        ax.update_datalim(np.column_stack([np.tile(sizes, len(near)), near.ravel()]))
    ax.update_datalim([(1, value) for value in also_in_view(shown)], updatex=False)
    ax.update_datalim([(sizes[0], 1), (sizes[-1], 1)], updatey=False)
    return lines


def also_in_view(shown: Series, inside: Any = slice(None)) -> list[float]:
    """What the scale must hold besides the curves, at the sizes that are `inside`."""
    if shown.limits is not None:
        return [limit for limit in shown.limits[:, inside].ravel().tolist() if limit > 0]
    return list(RATIOS_IN_VIEW if shown.relative else (0, 1) if shown.from_zero else ())


def given_or_new(ax: object, size: tuple[float, float]) -> Axes:
    """The caller's Axes, else pyplot's current ones if they are empty, else a new figure's."""
    if isinstance(ax, Axes):
        return ax
    if ax is not None:
        raise TypeError(f"ax must be one matplotlib Axes, got {type(ax).__name__}")
    from matplotlib import pyplot

    if pyplot.get_fignums():
        current = pyplot.gcf()
        if not current.axes or not current.gca().has_data():
            return current.gca()
    return pyplot.figure(figsize=size, layout="constrained").add_subplot()
