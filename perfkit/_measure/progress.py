"""A progress bar: one listener among others."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from perfkit._measure.events import Event, Listener
from perfkit._results.units import format_size

# Drawing is paid from the budget, and keeps a notebook's threads and its browser busy.
REDRAW_S = 0.25


@contextmanager
def progress_bar() -> Iterator[Listener | None]:
    """A listener that draws in a notebook or on a terminal and leaves no trace; else None."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        bar = _notebook_bar()
    elif sys.stderr is not None and sys.stderr.isatty():
        bar = _terminal_bar()
    else:
        yield None
        return
    drawn_at = 0.0

    def listen(event: Event) -> None:
        nonlocal drawn_at
        if event.size is not None and event.elapsed_s - drawn_at >= REDRAW_S:
            drawn_at = event.elapsed_s
            verb = "Measuring" if event.stage == "survey" else "Refining"
            draw(event.progress, f"{verb} size {format_size(event.size)}")

    with bar as draw:
        yield listen


@contextmanager
def _terminal_bar() -> Iterator[Callable[[float, str], None]]:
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
def _notebook_bar() -> Iterator[Callable[[float, str], None]]:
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
