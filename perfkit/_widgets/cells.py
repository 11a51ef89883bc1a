"""Whether a notebook cell ran during a measurement, and so competed with it for the processor."""

from IPython.core.getipython import get_ipython

_running = False
_changes = 0


def watch() -> None:
    """Listen to the shell, if there is one. A second call changes nothing."""
    if (shell := get_ipython()) is not None:
        shell.events.register("pre_run_cell", _started)
        shell.events.register("post_run_cell", _ended)


class Overlap:
    """True once a cell has run since this was made, other than the one that measures."""

    def __init__(self, in_background: bool) -> None:
        # JupyterLab can deliver a button's click while a cell is running.
        self._already, self._changes = in_background and _running, _changes

    def __bool__(self) -> bool:
        return self._already or self._changes != _changes


def _started(info: object) -> None:
    global _running, _changes
    _running, _changes = True, _changes + 1


def _ended(result: object) -> None:
    global _running, _changes
    _running, _changes = False, _changes + 1
