"""What a result, a map and a set of cases share: each can be saved, and shows in a notebook."""

import os
from typing import Any, ClassVar

from perfkit._machine.services import serve


class Shown:
    _kind: ClassVar[str]  # "sweep", "map" or "cases"

    def save(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write a .json (all of it), .csv, .html, .png or .svg file. Options are `plot`'s."""
        serve("save", self, path, **options)

    def show(self, **options: Any) -> None:
        """Draw as `plot` does, and show the figure."""
        serve(f"show {self._kind}", self, **options)

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> Any:
        return serve(f"display {self._kind}", self)
