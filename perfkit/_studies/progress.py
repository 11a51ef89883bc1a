import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from perfkit._measure.progress import REDRAW_S, _notebook_bar, _terminal_bar

Draw = Callable[[float, str], None]


@contextmanager
def drawn_progress(wanted: bool = True) -> Iterator[Draw]:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if not wanted or not (hasattr(shell, "kernel") or sys.stderr.isatty()):
        yield lambda done, text: None
        return
    drawn_at, last = 0.0, ""

    def sometimes(done: float, text: str) -> None:
        nonlocal drawn_at, last
        if text != last or time.monotonic() - drawn_at > REDRAW_S:
            drawn_at, last = time.monotonic(), text
            draw(done, text)

    with _notebook_bar() if hasattr(shell, "kernel") else _terminal_bar() as draw:
        yield sometimes
