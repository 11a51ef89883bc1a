"""What a result, a map and a set of cases share: each has an answer, a file and a notebook view."""

import os
from functools import cached_property
from typing import Any, ClassVar

from perfkit._machine.services import serve
from perfkit._results.wording.answer import Answer, Options


class Shown:
    _kind: ClassVar[str]  # "sweep", "map" or "cases"
    _options: Options | None = None  # those of the magic that made it
    title: str

    @property
    def answer(self) -> str:
        """What to use, or why that cannot be told and what to do next, in one or two sentences."""
        return self._answer.lead

    def save(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write a .json (all of it), .csv, .html, .png or .svg file. Options are `plot`'s."""
        serve("save", self, path, **options)

    def show(self, **options: Any) -> None:
        """Draw as `plot` does, and show the figure."""
        serve(f"show {self._kind}", self, **options)

    @cached_property
    def _answer(self) -> Answer:
        found: Answer = serve("answer", self)
        return found.for_options(self._options)

    def _printed(self, table: str) -> str:
        return "\n".join(filter(None, [self.title, *self._answer.lines(table)]))

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> Any:
        return serve(f"display {self._kind}", self)
