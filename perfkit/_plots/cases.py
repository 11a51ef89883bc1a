"""A result for each kind of input, as small multiples."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from perfkit._plots import scales, style
from perfkit._plots.display import PIXELS_PER_INCH, bundle
from perfkit._plots.names import contenders_first, short_names
from perfkit._plots.panels import Look, Panel, columns_for, draw_panels
from perfkit._plots.render import DPI, saved
from perfkit._plots.series import series
from perfkit._results.cases import Cases

_PANEL_INCHES = 3.9, 3.2


def plot(
    cases: Cases,
    axes: Sequence[Axes] | None = None,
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
) -> list[Axes]:
    """Draw each case on one of `axes`, or else on a new figure. The rest is as for one result."""
    results = [each if xlabel is None else replace(each, xlabel=xlabel) for each in cases.values()]
    # Everything is checked before a figure is opened, so that an error leaves none behind.
    is_relative = all(series(each, view, relative_to, time_unit, rate).relative for each in results)
    for name, choice in {"logx": logx, "logy": logy}.items():
        scales.is_logarithmic(name, choice, results[0].n_range, False)
    baseline = results[0].labels[0]
    if relative_to is not None:
        baseline = results[0].labels[results[0]._index(relative_to)]
    if axes is None:
        from matplotlib import pyplot

        axes = _grid(pyplot.figure(figsize=_size(cases), layout="constrained"), len(cases))
    if len(axes := list(axes)) != len(cases) or not all(isinstance(ax, Axes) for ax in axes):
        raise TypeError(f"axes must be {len(cases)} matplotlib Axes, one for each case")

    names = short_names(contenders_first(list(cases.values())))
    look = Look(names, 0, view=view, time_unit=time_unit, rate=rate)
    look = look._replace(logx=logx, logy=logy, baseline=baseline, is_relative=is_relative)
    draw_panels(axes, list(map(Panel, cases, results)), look, title_width=36)
    figure: Any = axes[0].figure
    if heading := cases.title if title is None else title:
        figure.suptitle(style.printable(heading), color=style.ink(axes[0]), **style.LITERAL)
    if legend:
        handles = [Line2D([], [], **style.line_style(k)) for k in range(len(look.names))]
        place = "outside right upper" if figure.get_constrained_layout() else "upper right"
        style.legend(
            figure, handles, list(names.values()), loc=place, labelcolor=style.ink(axes[0])
        )
    return axes


def show(cases: Cases, **keywords: Any) -> None:
    from matplotlib import pyplot

    plot(cases, **keywords)
    pyplot.show()


def render(
    cases: Cases,
    format: str = "png",
    *,
    dpi: float = DPI,
    transparent: bool = False,
    **keywords: Any,
) -> bytes:
    figure, _ = style.paper(_size(cases), dpi, panels=0)
    plot(cases, list(map(style.on_paper, _grid(figure, len(cases)))), **keywords)
    return saved(figure, format, dpi, transparent)


def mimebundle(cases: Cases) -> dict[str, str]:
    alt = "Plot of the timings in each case"
    inches = min(_size(cases)[0], 1100 / PIXELS_PER_INCH)
    return bundle(render(cases), inches, alt, cases._answer, repr(cases))


def _shape(count: int) -> tuple[int, int]:
    columns = columns_for(count)
    return math.ceil(count / columns), columns


def _grid(figure: Figure, count: int) -> list[Axes]:
    return [figure.add_subplot(*_shape(count), place + 1) for place in range(count)]


def _size(cases: Cases) -> tuple[float, float]:
    (rows, columns), names = _shape(len(cases)), short_names(cases.labels).values()
    width = _PANEL_INCHES[0] * columns + 0.7 + 0.075 * max(map(len, names))
    return width, max(_PANEL_INCHES[1] * rows + 0.4, 0.6 + 0.22 * len(names))
