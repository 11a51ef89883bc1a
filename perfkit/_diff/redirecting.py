"""In a side's worker: whatever would be imported from the work tree comes from its checkout."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType


class Redirection:
    """`other` is the other side's checkout, and `beside` is the folder of the benchmark."""

    def __init__(self, tree: str, own: str, other: str, beside: str) -> None:
        self._tree, self._own, self._other = Path(tree), Path(own), Path(other)
        self._moved = cache(self._move)
        # They come before a copy that is installed, and stay off sys.path for the stdlib's sake.
        self._first = [self._moved(beside), str(self._own / "src"), own]
        # For the Python processes that the benchmark starts.
        moved = [new for old in sys.path if (new := self._moved(old)) != old]
        given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*self._first, *moved, *given]))

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        given = [*self._first, *sys.path] if path is None else path
        by_path = PathFinder.find_spec(name, [self._moved(str(folder)) for folder in given])
        if by_path and by_path.origin and Path(by_path.origin).is_relative_to(self._own):
            return by_path
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = by_path if finder is PathFinder else finder.find_spec(name, path, target)
            if spec and spec.origin and (moved := self._moved(spec.origin)) != spec.origin:
                return self._found(name, moved)  # an editable install has its own finder
            if spec:
                return spec
        # Or Python would go on, and find it in the work tree.
        if PathFinder.find_spec(name, path):
            raise _missing(name)
        return None

    def _found(self, name: str, file: str) -> ModuleSpec | None:
        if not Path(file).exists():
            raise _missing(name)
        return spec_from_file_location(name, file)

    def _move(self, path: str) -> str:
        """What neither checkout has, such as an environment inside the work tree, stays."""
        real = Path(path).resolve()
        if not real.is_relative_to(self._tree):
            return path
        inner = real.relative_to(self._tree)
        is_source = (self._own / inner).exists() or (self._other / inner).exists()
        return str(self._own / inner) if is_source else path


def _missing(name: str) -> ModuleNotFoundError:
    return ModuleNotFoundError(
        f"No module named {name!r} in this checkout (only the benchmark file is shared)", name=name
    )
