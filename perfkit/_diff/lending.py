"""What a side's interpreter runs first. It needs nothing but the standard library.

The measuring code is imported under other names, so that the side keeps its own packages, even a
perfkit of another version.
"""

import builtins
import json
import os
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from types import ModuleType
from typing import Any

PREFIX = "_lent_"
LENT = ("perfkit", "cloudpickle", "psutil")


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType:
    is_lent = not level and name.partition(".")[0] in LENT
    return __import__((PREFIX if is_lent else "") + name, globals, locals, fromlist, level)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
        super().exec_module(module)


class _Finder:
    """Finds the packages in `files` by their names there, and their modules."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = files

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(PREFIX):
            return None
        spec = spec_from_file_location(name, self._files[name]) if name in self._files else None
        spec = spec or PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def _serve(settings: dict[str, Any]) -> None:
    if f"{PREFIX}redirecting" not in sys.modules:
        sys.exit("this Python did not run the sitecustomize.py on its PYTHONPATH")
    os.chdir(settings["folder"])
    sys.meta_path.insert(0, _Finder({PREFIX + name: settings["lent"][name] for name in LENT}))
    sys.meta_path.append(sys.modules[f"{PREFIX}redirecting"].Fallback(settings["fallback"]))
    hosting = import_module(f"{PREFIX}perfkit._diff.hosting")
    import_module(f"{PREFIX}perfkit._measure.workers.serving").serve(
        lambda: hosting.Host(*settings["benchmark"])
    )


if __name__ == "__main__":
    _serve(json.loads(sys.argv[1]))
