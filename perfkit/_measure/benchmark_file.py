"""The user's own benchmark, named as `file.py:name`."""

import runpy
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

MODULE = "__sweep__"


def file_of(target: str) -> Path:
    path, _, name = str(target).rpartition(":")
    if not path or not name.isidentifier():
        raise ValueError(
            "say what to run as file.py:name, where name is a dict of sweep's arguments, a Study, "
            f"or a function that returns one; got {str(target)!r}"
        )
    file = Path(path).expanduser().absolute()
    if not file.is_file():
        raise FileNotFoundError(f"there is no file {file}")
    return file


def load(target: str, options: Mapping[str, Any], is_importable: bool = False) -> Any:
    """What it names, or what that returns if it is a function.

    `is_importable` lets pickle name the file's functions and classes, in place of copying them.
    """
    file, (path, _, name) = file_of(target), target.rpartition(":")
    sys.path.insert(0, str(file.resolve().parent))  # as `python file.py` does
    sys.argv = [str(file)]
    with blaming(file):
        names = runpy.run_path(str(file), run_name=MODULE)
    if is_importable:
        sys.modules[MODULE] = ModuleType(MODULE)
        vars(sys.modules[MODULE]).update(names)
    if name not in names:
        own = ", ".join(key for key in names if not key.startswith("_")) or "nothing"
        raise ValueError(f"{path} has no {name!r}; it defines {own}")
    subject = names[name]
    if options and not callable(subject):
        raise TypeError(f"{target} is not a function, so it cannot take {', '.join(options)}")
    with blaming(file):
        return subject(**options) if callable(subject) else subject


@contextmanager
def blaming(file: Path) -> Iterator[None]:
    """In place of a traceback, the last line of the user's file that the error passed through."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == str(file)]
        if not lines:
            raise
        cause = ": ".join(filter(None, [type(error).__name__, str(error)]))
        raise RuntimeError(f"{file}, line {lines[-1]}: {cause}") from error
