"""In a side's worker: noticing what reaches the user's files by another way than an import."""

import os
import sys
from typing import Any


class Watcher:
    """Its hook slows some calls and cannot be removed, so only the first pair has one."""

    def __init__(self) -> None:
        self.files: set[str] = set()
        self.programs = 0
        sys.addaudithook(self._note)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | bytes | os.PathLike):
            self.files.add(os.fsdecode(arguments[0]))
        self.programs += event in ("subprocess.Popen", "os.system", "os.posix_spawn")
