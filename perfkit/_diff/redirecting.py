"""In each process of a side: whatever would be imported from the work tree comes from its checkout.

`startup/sitecustomize.py` says why it imports so little.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType


class Redirection:
    """`other` is the other side's checkout, and `beside` is the folder of the benchmark."""

    def __init__(self, tree: str, view: str, own: str, other: str, beside: str) -> None:
        self._roots, self._own, self._other = (view, own, tree), own, other
        self._known: dict[str, str] = {}
        # They come before a copy that is installed, and stay off sys.path for the stdlib's sake.
        self._first = [beside, os.path.join(own, "src"), own]

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] in getattr(sys, "stdlib_module_names", ()):
            return None
        spec = None
        try:
            spec = self._find(name, path, target)
        finally:
            if not spec or spec.has_location:
                sys.audit("perfkit.module", name, spec.origin if spec else "")
        return spec

    def _find(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None
    ) -> ModuleSpec | None:
        given = [*self._first, *sys.path] if path is None else path
        by_path = PathFinder.find_spec(name, [self._moved(str(folder)) for folder in given])
        if by_path and by_path.origin and _is_within(by_path.origin, self._own):
            return by_path
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = by_path if finder is PathFinder else finder.find_spec(name, path, target)
            if spec and spec.origin and spec.has_location:  # an editable install has its own finder
                moved = self._moved(spec.origin)
                if moved != spec.origin and not isinstance(finder, Fallback):
                    return _spec_of(name, moved)
            if spec:
                return spec
        # Or Python would go on, and find it in the work tree.
        if PathFinder.find_spec(name, path):
            raise _missing(name)
        return None

    def _moved(self, path: str) -> str:
        path = os.path.abspath(path)
        if path not in self._known:
            self._known[path] = self._move(os.path.realpath(path)) or path
        return self._known[path]

    def _move(self, real: str) -> str | None:
        """What neither checkout has, such as an environment inside the work tree, stays."""
        for root in self._roots:
            if _is_within(real, root):
                own, other = (each + real[len(root) :] for each in (self._own, self._other))
                return own if os.path.exists(own) or os.path.exists(other) else None
        return None


class Fallback:
    """Finds the modules in `files`, if nothing else did."""

    def __init__(self, files: dict[str, str]) -> None:
        self._files = files

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._files:
            return None
        return _spec_of(name, self._files[name], SourceFileLoader(name, self._files[name]))


def _is_within(path: str, folder: str) -> bool:
    return os.path.normcase(path + os.sep).startswith(os.path.normcase(folder + os.sep))


def _spec_of(name: str, file: str, loader: SourceFileLoader | None = None) -> ModuleSpec | None:
    from importlib.util import spec_from_file_location

    if not os.path.exists(file):
        raise _missing(name)
    return spec_from_file_location(name, file, loader=loader)


def _missing(name: str) -> ModuleNotFoundError:
    return ModuleNotFoundError(
        f"No module named {name!r} in this checkout (only the benchmark file is shared)", name=name
    )
