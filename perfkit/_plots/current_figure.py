"""Drawing through pyplot's current figure, as scripts written for perfplot expect."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import matplotlib

from perfkit._plots import curves
from perfkit._results import Result


def style_kept() -> AbstractContextManager[None]:
    """Undoes any change to matplotlib's global style."""
    return matplotlib.rc_context()


def draw(result: Result, ax: Any = None, **keywords: Any) -> Any:
    """Draw on the current axes, even over other curves, and open a figure only if there is none."""
    from matplotlib import pyplot

    if ax is None and pyplot.get_fignums():
        ax = pyplot.gca()
    return curves.plot(result, ax, **keywords)


def show() -> None:
    from matplotlib import pyplot

    pyplot.show()


def save_and_close(ax: Any, file: Any, **keywords: Any) -> None:
    from matplotlib import pyplot

    try:
        ax.figure.savefig(file, **keywords)
    finally:
        pyplot.close(ax.figure)


@contextmanager
def live_figure(**keywords: Any) -> Iterator[Callable[[Result], None]]:
    """A function that redraws one figure: in place in a notebook, else in its window."""
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(8, 4.4), layout="constrained")
    inline = "inline" in matplotlib.get_backend()
    output = None

    def redraw(result: Result) -> None:
        nonlocal output
        figure.clear()
        curves.plot(result, figure.add_subplot(), **keywords)
        if inline and output is None:
            import IPython.display

            display: Any = IPython.display.display
            output = display(figure, display_id=True)
        elif output is not None:
            output.update(figure)
        elif figure.canvas.required_interactive_framework:
            pyplot.pause(0.001)

    try:
        yield redraw
    except BaseException:
        pyplot.close(figure)
        raise
    if inline:
        pyplot.close(figure)  # or the notebook would show it a second time
    else:
        pyplot.show()
