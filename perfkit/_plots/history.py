"""Time over commits, with the steps and drifts that were confirmed."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from perfkit._plots import scales, style
from perfkit._plots.render import DPI, image_of
from perfkit._results.comparing.history import History

_MOST_ROWS, _MOST_TICKS = 5, 36


def picture(history: History, format: str) -> bytes:
    return image_of(partial(plot, history), (9.5, 4.2), format, DPI, False)


def plot(history: History, ax: Axes | None = None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    commits, places = history.commits, np.arange(len(history.commits))
    is_main, keys = np.isin(commits, list(history._main_line)), dict[str, Any]()
    for number, row in enumerate(_rows(history)):
        seconds, looks = np.array(history.seconds[row]), style.line_style(number)
        is_timed = seconds > 0
        ratios = seconds / seconds[is_timed][0]
        name = history._name(*row)
        name = name if len(name) < 2 * style.NAME_WIDTH else f"…{name[-2 * style.NAME_WIDTH :]}"
        (keys[name],) = ax.plot(places[is_timed & is_main], ratios[is_timed & is_main], **looks)
        looks |= {"linestyle": "none", "markerfacecolor": "none", "markersize": 5}
        ax.plot(places[is_timed & ~is_main], ratios[is_timed & ~is_main], **looks)
    ink = style.ink(ax)
    if history._timed - history._main_line:
        keys["on a merged branch"] = Line2D([], [], color=ink, marker="o", mfc="none", ls="none")
    for step in history.steps:
        keys["step"] = ax.axvline(commits.index(step.commit), color=ink, ls=":", lw=1)
    for each in history.drifts:
        ends = commits.index(each.old), commits.index(each.new)
        keys["drift"] = ax.axvspan(*ends, color=style.GREY, alpha=0.12, lw=0)
    if skipped := [commits.index(commit) for commit in history.skipped]:
        along = ax.get_xaxis_transform()
        (keys["skipped"],) = ax.plot(skipped, [0.03] * len(skipped), "x", c=ink, transform=along)
    ticks = _ticks(history)
    ax.set_xticks(ticks, [commits[place][:7] for place in ticks], rotation=45, ha="right")
    ax.set_yscale("log")
    low, high = ax.get_ylim()
    ax.set_ylim(min(low, 0.9), max(high, 1.1))
    scales.set_ticks(ax.yaxis, "{:.3g}x".format, True)
    style.dress(ax, "commit", "time relative to the first commit", "")
    style.legend(
        ax, list(keys.values()), list(keys), loc="upper left", bbox_to_anchor=(1, 1), labelcolor=ink
    )
    return ax


def _rows(history: History) -> list[tuple[str, float]]:
    """Each finding's largest change comes first. Unchanged rows show only if there is none."""
    found = [each.changes for each in history.steps] + [each.changes for each in history.drifts]
    changes = [*(own[0] for own in found), *(each for own in found for each in own)]
    rows = dict.fromkeys((each.label, each.size or 0) for each in changes) or history.seconds
    timed = [row for row in rows if any(seconds > 0 for seconds in history.seconds[row])]
    return timed[:_MOST_ROWS]


def _ticks(history: History) -> list[int]:
    """At the steps and the ends, as far as their names have room."""
    last, ticks = len(history.commits) - 1, list[int]()
    steps = [*history._largest_steps(), *history.steps]
    for place in [*(history.commits.index(step.commit) for step in steps), 0, last]:
        if all(abs(place - other) > last / _MOST_TICKS for other in ticks):
            ticks.append(place)
    return sorted(ticks)
