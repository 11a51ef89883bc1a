"""What the processes of one side used, from the log that `watching.py` keeps."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from perfkit._diff.versions import Version

_LENT = Path(__file__).resolve().parents[1]


class Footprint:
    """`origins` is from `Host.origins`. A path is relative if the file is this side's own."""

    def __init__(self, version: Version, origins: dict[str, Any]) -> None:
        self._version = version
        self.modules = {(name, self._placed(file)) for name, file in origins["files"].items()}
        self.programs: set[tuple[str, Path]] = set()  # libraries that ctypes loaded too
        self.missing: set[str] = set()  # modules that were sought in vain
        self.lost: set[str] = set()  # how a process that kept no log was started
        files = set(map(self._placed, origins["mapped"]))
        for kind, name, file in self._entries():
            if not file:
                (self.lost if kind == "lost" else self.missing).add(name)
            elif kind != "file":
                (self.modules if kind == "module" else self.programs).add(
                    (name, self._placed(file))
                )
            elif not Path(file).is_relative_to(_LENT):
                files.add(self._placed(file))
        self.files = files | {file for _, file in self.modules | self.programs}

    def own_modules(self) -> dict[str, str]:
        own = (each for each in sorted(self.modules) if not each[1].is_absolute())
        own = (
            each for each in own if each[0] != "__sweep__" and each[1] not in self._version.suite
        )
        return {name: file.as_posix() for name, file in own}

    def _entries(self) -> Iterator[tuple[str, str, str]]:
        for log in self._version.log.glob("*"):
            *lines, _ = log.read_text().split("\n")  # a process may have died in the last
            yield from map(ast.literal_eval, lines)

    def _placed(self, file: str) -> Path:
        version, path = self._version, Path(file)
        for folder in (version.checkout, version.view):
            if version.tree and path.is_relative_to(folder):
                inner = path.relative_to(folder)
                return version.tree / inner if inner in version.borrowed else inner
        return path
