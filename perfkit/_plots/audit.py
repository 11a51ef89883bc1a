"""An audit's timings, with today's choice and the best one."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from perfkit._plots import calls, maps, style
from perfkit._plots.display import bundle
from perfkit._plots.names import short_names
from perfkit._plots.panels import Look, Panel, columns_for, draw_panels
from perfkit._plots.render import DPI, saved
from perfkit._results import Result
from perfkit._results.choosing.constant_report import Threshold
from perfkit._results.choosing.proposal import Proposal
from perfkit._results.choosing.workload import Workload
from perfkit._results.map import Map
from perfkit._results.wording.answer import Answer
from perfkit._rules.timings import converted

_PANEL_INCHES, _ALONE_INCHES = (3.9, 3.2), (7.4, 4.4)
_LOSS = 0.25  # from which today's choice is marked
_CROSS: dict[str, Any] = {"ls": "", "marker": "x", "color": style.INK, "mew": 1.4, "gid": "loss"}


def plot(proposal: Proposal, value: Any, figure: Figure | None) -> Figure:
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure(figsize=_size(proposal), layout="constrained")
    parts, first = proposal._parts, proposal._workloads[0]
    columns, labels = columns_for(len(parts)), first.labels
    places = range(1, len(parts) + 1)
    axes = [
        style.on_paper(figure.add_subplot(math.ceil(len(parts) / columns), columns, k))
        for k in places
    ]
    look = Look(short_names(labels), 0, calls=first.calls)
    entries: maps.Entries = []
    if isinstance(first.found, Map):
        for ax, (name, _, found) in zip(axes, parts, strict=True):
            style.dress(ax, found.xlabel, found.ylabel, style.printable(name, 36) * bool(parts[1:]))
            logs = maps.logarithmic(found, "auto", "auto")
            kernels, others, _ = maps.draw_map(ax, found, look.styles(found.labels), logs, False)
            entries += kernels + others
            if first.calls:
                calls.draw_over(ax, first.calls)
    else:
        panels = [Panel(n * bool(parts[1:]), _marked(own, proposal, value)) for n, _, own in parts]
        draw_panels(axes, panels, look, title_width=36)
        entries += [
            (Line2D([], [], **style.line_style(k)), n) for k, n in enumerate(look.names.values())
        ]
    if not isinstance(proposal, Threshold):
        for ax, part in zip(axes, parts, strict=True):
            entries += _mark_losses(ax, Workload(part.found, labels), proposal)
    entries += calls.key(isinstance(first.found, Map)) if first.calls else []
    named = {name: handle for handle, name in entries}
    style.legend(
        figure, [*named.values()], [*named], loc="outside right upper", labelcolor=style.INK
    )
    return figure


def picture(proposal: Proposal, value: Any) -> bytes:
    figure, _ = style.paper(_size(proposal), DPI, panels=0)
    return saved(plot(proposal, value, figure), "png", DPI)


def mimebundle(proposal: Proposal, image: bytes, answer: Answer, text: str) -> dict[str, str]:
    return bundle(image, min(_size(proposal)[0], 11), "Plot of the timings", answer, text)


def _marked(result: Result, proposal: Proposal, value: Any) -> Result:
    if not isinstance(proposal, Threshold):
        return result
    works = {"today": proposal.current, "best": value if proposal.decision != "keep" else None}
    inside = {k: w for k, w in works.items() if w and result.work.min() <= w <= result.work.max()}
    sizes = converted(list(inside.values()), result.work, result.n_range)
    return replace(result, marks=tuple(zip(inside, sizes, strict=True)))


def _mark_losses(ax: Axes, workload: Workload, proposal: Proposal) -> maps.Entries:
    choices = proposal._old(workload)
    losing = np.flatnonzero(
        (workload.under(choices, workload.regrets) > _LOSS) & (workload.shares > 0)
    )
    if not len(losing):
        return []
    points = [workload.sizes[k] for k in losing]
    if isinstance(found := workload.found, Result):
        rows = [found._index(workload.labels[choices[k]]) for k in losing]
        points = list(zip(points, found.timings_s[rows, losing], strict=True))
    limits = ax.get_xlim(), ax.get_ylim()
    (crosses,) = ax.plot(*np.transpose(points), **_CROSS)
    ax.set(xlim=limits[0], ylim=limits[1])
    return [(crosses, f"today's choice\nloses over {_LOSS:.0%}")]


def _size(proposal: Proposal) -> tuple[float, float]:
    count = len(proposal._parts)
    (width, height), columns = _PANEL_INCHES if count > 1 else _ALONE_INCHES, columns_for(count)
    return width * columns + 1.8, height * math.ceil(count / columns)
