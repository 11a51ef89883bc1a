"""When notebook cells run. They compete for the processor with what a widget times or draws."""

import signal
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

from IPython.core.getipython import get_ipython

from perfkit._widgets import turns

_QUIET_S = 0.3

after_each: WeakSet[Any] = WeakSet()  # models whose `refresh` shows what a cell has changed
at_interrupt: list[Callable[[], object]] = []  # they stop what measures in the background

_running = False
_changes = 0
_lock = threading.Lock()
_waiting: dict[Callable[[], None], None] = {}  # an ordered set
_timer: threading.Timer | None = None


def watch() -> None:
    """Listen to the shell, if there is one. A second call changes nothing."""
    global _running
    shell = get_ipython()
    if shell is not None and _started not in shell.events.callbacks["pre_run_cell"]:
        _running = True  # the cell that makes the first widget
        shell.events.register("pre_run_cell", _started)
        shell.events.register("post_run_cell", _ended)
        # An idle kernel ignores an interrupt. It puts this handler in place after each request.
        kernel = getattr(shell, "kernel", None)
        if kernel and getattr(kernel, "saved_sigint_handler", None) is signal.SIG_IGN:
            kernel.saved_sigint_handler = _interrupted


def when_idle(job: Callable[[], None]) -> None:
    """Run `job` once, after the running cell or a moment without new jobs, and before any cell."""
    global _timer
    with _lock:
        _waiting[job] = None
        if _timer is not None:
            _timer.cancel()
        if not _running:
            _timer = threading.Timer(_QUIET_S, _catch_up)
            _timer.daemon = True
            _timer.start()


class Overlap:
    """True once a cell has run since this was made, other than the one that measures."""

    def __init__(self, in_background: bool) -> None:
        # JupyterLab can deliver a button's click while a cell is running.
        self._already, self._changes = in_background and _running, _changes

    def __bool__(self) -> bool:
        return self._already or self._changes != _changes


def _catch_up() -> None:
    while not _running:
        with _lock:
            if (job := next(iter(_waiting), None)) is None:
                return
            del _waiting[job]
        turns.draw(job)


def _interrupted(*_: object) -> None:
    for stop in at_interrupt:
        stop()


def _started(info: object) -> None:
    global _running, _changes
    _catch_up()
    _running, _changes = True, _changes + 1


def _ended(result: object) -> None:
    global _running, _changes
    _running, _changes = False, _changes + 1
    if isinstance(getattr(result, "error_in_exec", None), KeyboardInterrupt):
        _interrupted()
    for model in list(after_each):
        model.refresh()
    _catch_up()
