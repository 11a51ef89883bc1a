"""Several results on one Axes: a colour for each kernel, and dashes and a name for each result."""

from collections.abc import Sequence
from typing import Final
from weakref import WeakKeyDictionary

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from perfkit._plots import marks, style
from perfkit._plots.names import contenders_first
from perfkit._results import Result
from perfkit._results.wording.sharing import distinct_names

_DASHES: Final = ("-", "--", ":", "-.")

# Keyed by line, so that clearing the axes also forgets what was on them.
_sources: WeakKeyDictionary[Line2D, tuple[Result, int]] = WeakKeyDictionary()


def remember(lines: Sequence[Line2D], result: Result) -> None:
    _sources.update({line: (result, kernel) for kernel, line in enumerate(lines)})


def results_on(ax: Axes) -> list[Result]:
    return list(dict.fromkeys(_sources[line][0] for line in ax.lines if line in _sources))


def looks(results: Sequence[Result], result: Result) -> list[int]:
    """The style of each of `result`'s kernels: the same wherever the label is the same."""
    labels = list(dict.fromkeys(k for each in (*results, result) for k in contenders_first([each])))
    return [labels.index(label) for label in result.labels]


def tell_apart(ax: Axes) -> list[Line2D]:
    """Name and dash the curves by their result, mark each one's crossovers, and return them."""
    results = results_on(ax)
    names = _names(results)
    lines = [line for line in ax.lines if line in _sources]
    for line in lines:
        result, kernel = _sources[line]
        place = results.index(result)
        line.set_label(" ".join(filter(None, [result.labels[kernel], names[place]])))
        line.set_linestyle(_DASHES[place % len(_DASHES)])
        if place % 2:
            line.set_markerfacecolor("none")
    marks.remove_marks(ax)  # one strip of winners cannot speak for several results
    for place, result in enumerate(results):
        note = style.printable(names[place], style.NAME_WIDTH).replace("\n", " ")
        marks.mark_crossovers(ax, result.crossovers(), first_row=place, note=note)
    return lines


def _names(results: Sequence[Result]) -> list[str]:
    labels = [label for result in results for label in result.labels]
    if len({result.machine.host for result in results}) == 1 and len(set(labels)) == len(labels):
        return [""] * len(results)
    return [f"({name})" for name in distinct_names(results)]
