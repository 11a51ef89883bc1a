"""Noticing that a tunable's code has been edited, and telling the user."""

import inspect
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perfkit._rules import book

if TYPE_CHECKING:
    from perfkit._tuning.tunable import Tunable

_OWN_FILES = ("<perfkit rule>", str(Path(__file__).parent.parent))


def warn(text: str) -> None:
    """At the user's line, and again after the next edit: Python shows one for each line once."""
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_OWN_FILES):
        frame = frame.f_back
    warnings.warn_explicit(text, UserWarning, frame.f_code.co_filename, frame.f_lineno)


def look_after_each_cell() -> None:
    """A cell may have edited what is too large for each call to compare."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell and _forget_all not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("post_run_cell", _forget_all)


def _forget_all(_: object) -> None:
    for function in list(book.functions):
        function._edits = 0
        function._forget()


def redefined(function: "Tunable") -> "Tunable":
    """What its name stands for now, as after its cell has run again."""
    found: Any = getattr(inspect.unwrap(function), "__globals__", {})
    for part in getattr(function, "__qualname__", "").split("."):
        found = (found if isinstance(found, dict) else getattr(found, "__dict__", {})).get(part)
    others = [found, *found._cases.values()] if any(found is f for f in book.functions) else []
    return next((each for each in others if each._name == function._name), function)
