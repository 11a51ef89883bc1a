"""What every Python process of a side runs first, since this folder is on its PYTHONPATH.

A benchmark may time how long Python takes to start, so this and `redirecting.py` import little.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_FOLDER = os.path.dirname(__file__)


def _load(name: str) -> Any:
    module = type(sys)(f"_lent_{name}")
    file = os.path.join(os.path.dirname(_FOLDER), f"{name}.py")
    SourceFileLoader(module.__name__, file).exec_module(module)
    return sys.modules.setdefault(module.__name__, module)


def _start(perfkit: str, benchmark: str, log: str, *folders: str) -> None:
    sys.path[:] = [each for each in sys.path if each != _FOLDER]
    redirecting, own = _load("redirecting"), sys.modules.pop(__name__)
    try:
        __import__(__name__)  # the one that this hides
    except ImportError:
        pass
    finally:
        sys.modules.setdefault(__name__, own)
        sys.meta_path.append(redirecting.Fallback({"perfkit": perfkit, "__sweep__": benchmark}))
        if folders:
            sys.meta_path.insert(0, redirecting.Redirection(*folders))
        if log:
            sys.addaudithook(_load("watching").Watcher(log, _FOLDER).note)


if settings := os.environ.get("_PERFKIT_SIDE"):
    _start(*settings.split("\n"))
