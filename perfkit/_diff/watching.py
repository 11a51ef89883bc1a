"""In each process of a side: a log of the modules, files and programs that it uses.

The hook slows some calls and cannot be removed, so only the first pair has one.
"""

import os
import re
import shlex
import shutil
from contextlib import suppress
from typing import Any

_PYTHON = r"python[\d.]*(\.exe)?"
_ISOLATED, _NO_SITE = (
    re.compile(rf"{_PYTHON}['\"]?( +-\w+)*? +-[A-Za-z]*[{flags}]") for flags in ("IE", "S")
)
_REPLACES_PATH = re.compile(r"\benv +-i|PYTHONPATH=(?!\S*\$\{?PYTHONPATH)")


class Watcher:
    """Each entry has a kind, a name and a file. It is written at once, since a child is killed."""

    def __init__(self, log: str, startup: str) -> None:
        self._log, self._startup = log, startup
        self._seen: set[tuple[str, str, str]] = set()

    def note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if handler := _HANDLERS.get(event):
            with suppress(TypeError, ValueError, OSError):  # the call itself deals with a bad path
                handler(self, *arguments)

    def _module(self, name: str, file: str) -> None:
        self._write("module", name, file)

    def _opened(self, file: Any, *_: Any) -> None:
        if not (path := os.fsdecode(getattr(file, "co_filename", file))).startswith(self._log):
            self._write("file", "", path)

    def _library(self, file: Any) -> None:
        self._write("program", os.path.basename(os.fsdecode(file)), os.fsdecode(file))

    def _started(self, _: Any, command: Any, folder: Any = None, variables: Any = None) -> None:
        is_one = isinstance(command, (str, bytes, os.PathLike))
        parts = list(map(os.fsdecode, [command] if is_one else command))
        text, folder = " ".join(parts), os.fsdecode(folder or ".")
        variables = os.environ if variables is None else variables
        # The system's own programs are not built from any repository.
        paths = [p for p in os.get_exec_path(variables) if p not in os.defpath.split(os.pathsep)]
        self._write("file", "", folder)
        is_python = False
        for word in {*parts, *(word for part in parts for word in _words(part))}:
            is_python |= bool(re.fullmatch(_PYTHON, os.path.basename(word)) and shutil.which(word))
            if os.path.exists(file := os.path.join(folder, word)):
                self._write("file", "", file)
                script = _shell_script(file)
                text, is_python = f"{text}\n{script}", is_python or "python" in script
            if program := shutil.which(
                file if os.sep in word else word, path=os.pathsep.join(paths)
            ):
                self._write("program", os.path.basename(program), program)
                with open(program, "rb") as content:
                    is_python |= bool(re.match(rb"#!.*python", content.read(200)))
        is_cut_off = self._startup not in str(variables.get("PYTHONPATH")) or (
            _ISOLATED.search(text) or _REPLACES_PATH.search(text)
        )
        if is_python and is_cut_off and not _NO_SITE.search(text):  # -S finds nothing installed
            self._write("lost", f"ran {' '.join(parts)[:200]}", "")

    def _set(self, name: Any, value: Any = "") -> None:
        if os.fsdecode(name) == "PYTHONPATH" and self._startup not in os.fsdecode(value):
            self._write("lost", "replaced PYTHONPATH", "")

    def _write(self, kind: str, name: str, file: str) -> None:
        if (entry := (kind, name, file and os.path.abspath(file))) not in self._seen:
            self._seen.add(entry)
            line = ascii((kind, name, file and os.path.realpath(file)))
            with open(os.path.join(self._log, str(os.getpid())), "a") as log:
                log.write(f"{line}\n")


def _shell_script(file: str) -> str:
    """Its text, or none if the file is something else."""
    if not os.path.isfile(file):
        return ""
    with open(file, "rb") as content:
        start = content.read(1 << 16)
    return os.fsdecode(start) if file.endswith(".sh") or re.match(rb"#!.*sh\b", start) else ""


def _words(text: str) -> list[str]:
    """Of what may be a shell's command."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.whitespace, lexer.escape = True, " \t\n;&|<>()=", ""
    try:
        return list(lexer)
    except ValueError:
        return []


_HANDLERS: dict[str, Any] = {
    "perfkit.module": Watcher._module,
    "ctypes.dlopen": Watcher._library,
    "subprocess.Popen": Watcher._started,
    "os.system": lambda self, command: self._started(None, command),
    **dict.fromkeys(["os.posix_spawn", "os.exec"], lambda s, p, a, e: s._started(p, a, None, e)),
    **dict.fromkeys(["open", "exec", "sqlite3.connect"], Watcher._opened),
    **dict.fromkeys(["os.putenv", "os.unsetenv"], Watcher._set),
}
