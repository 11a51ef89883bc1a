"""A progress bar: one listener among others."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from perfkit._measure.events import Event, Listener
from perfkit._results.units import format_size

# Drawing is paid from the budget, and keeps a notebook's threads and its browser busy.
REDRAW_S = 0.25


Draw = Callable[[float, str], None]


@contextmanager
def drawn_progress(
    wanted: bool = True, now: Callable[[], float] = time.monotonic
) -> Iterator[Draw]:
    """`draw(fraction, text)`, which shows in a notebook or on a terminal and leaves no trace."""
    bar = _bar() if wanted else None
    if bar is None:
        yield lambda done, text: None
        return
    drawn_at = now()

    def now_and_then(done: float, text: str) -> None:
        nonlocal drawn_at
        if now() - drawn_at >= REDRAW_S:
            draw(done, text)
            drawn_at = now()

    with bar as draw:
        yield now_and_then


@contextmanager
def progress_bar() -> Iterator[Listener | None]:
    """A listener that draws a sweep's progress; None where there is nothing to draw on."""

    elapsed_s = 0.0

    def listen(event: Event) -> None:
        nonlocal elapsed_s
        elapsed_s = event.elapsed_s
        if event.stage == "wait":
            draw(event.progress, "Waiting for the next process")
        elif event.size is not None:
            verb = "Measuring" if event.stage == "survey" else "Refining"
            draw(event.progress, f"{verb} size {format_size(event.size)}")

    with drawn_progress(now=lambda: elapsed_s) as draw:
        yield listen if _bar() else None


def _bar() -> AbstractContextManager[Draw] | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return _notebook_bar()
    return _terminal_bar() if sys.stderr is not None and sys.stderr.isatty() else None


@contextmanager
def _terminal_bar() -> Iterator[Draw]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn

    # Refreshing by hand, since rich's own thread would run during the timings.
    with Progress(
        BarColumn(),
        TaskProgressColumn(),
        "{task.description}",
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task("Measuring", total=1.0)
        yield lambda done, text: bar.update(task, completed=done, description=text, refresh=True)


@contextmanager
def _notebook_bar() -> Iterator[Draw]:
    """One output that is updated in place. Rich would leave a widget in the saved notebook."""
    import IPython.display

    display: Any = IPython.display.display
    output = None

    def draw(done: float, text: str) -> None:
        nonlocal output
        bundle = {
            "text/html": f'<progress value="{done:.3f}"></progress> {text}',
            "text/plain": f"{done:.0%} {text}",
        }
        if output is None:
            output = display(bundle, raw=True, display_id=True)
        else:
            output.update(bundle, raw=True)

    try:
        yield draw
    finally:
        if output is not None:
            output.update({"text/plain": ""}, raw=True)
