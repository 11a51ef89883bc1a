"""What kind of suite a path names, and which of its benchmarks are selected."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

ASV_TIMEOUT_S = 60.0

_CONFIGURATIONS = ("asv.conf.json", "asv.conf.jsonc")
_SIGNS = [
    ("pytest", re.compile(rb"def test\w*\([^)]*benchmark\b|mark\.(codspeed_)?benchmark\b")),
    ("asv", re.compile(rb"def (time|timeraw|mem|peakmem|track)_\w")),
    ("pytest", re.compile(rb"def test")),  # another fixture may ask for `benchmark`
]
_OPERATORS = ("and", "or", "not")
_MOST_FILES = 10_000


class Suite(NamedTuple):
    """Its fields are plain, since it is sent to other interpreters."""

    kind: str  # "asv" or "pytest"
    path: str  # a file or a folder
    root: str  # what names are relative to; for asv, its package of benchmarks
    node: str = ""  # what follows the file in a pytest id, with its colons
    select: str | None = None
    timeout: float | None = None
    is_configured: bool = False  # whether asv's configuration names the folder
    copies: Sequence[str] = ()  # the temporary folders in which it runs

    def plain(self, text: str) -> str:
        """Without those, since a parameter may be a path."""
        for folder in (each + os.sep for each in self.copies):
            text = text.replace(folder, "").replace(repr(folder)[1:-1], "")
        return text


def suite_at(target: str, select: str | None = None) -> Suite | None:
    """None if the target is meant as `file.py:name`."""
    if not isinstance(select, str | None):
        raise TypeError(f"select must be text, got {select!r}")
    is_selected(select, "")  # a mistake in it is told before any work
    name, colons, node = str(target).partition("::")
    path = Path(name).expanduser().resolve()
    if not path.exists():
        if re.search(r":\w*$", name) and not colons:
            return None
        raise FileNotFoundError(f"there is no file or folder {path}")
    if path.suffix in (".json", ".jsonc"):
        return _configured(path)._replace(select=select)
    kind = "pytest" if colons else kind_of(path)
    if kind == "pytest":
        here = Path.cwd().resolve()
        root = here if path.is_relative_to(here) else path.parent
        return Suite(kind, str(path), str(root), colons + node, select)
    for file in (folder / each for folder in (path, *path.parents) for each in _CONFIGURATIONS):
        if file.is_file():
            found = _configured(file)
            if path.is_relative_to(found.root):
                return found._replace(path=str(path), select=select)
            if path == file.parent:
                return found._replace(select=select)
    if kind:
        root = path if path.is_dir() else path.parent
        return Suite(kind, str(path), str(root), "", select, ASV_TIMEOUT_S)
    raise ValueError(
        f"{target} holds no asv or pytest benchmark. For a dict of sweep's arguments, a Study, or "
        "a function that returns one, say what to run as file.py:name"
    )


def is_selected(select: str | None, label: str) -> bool:
    """As pytest's -k: parts of the label in any case, joined by and, or, not and brackets."""

    def truth(word: re.Match[str]) -> str:
        return word[0] if word[0] in _OPERATORS else f" {word[0].lower() in label.lower()} "

    if not select or set(select.split()).isdisjoint(_OPERATORS):
        return (select or "").lower() in label.lower()
    text = re.sub(r"[^\s()]+", truth, select).strip()  # only truths and operators are left
    with suppress(SyntaxError):
        if not re.search(r"[e)]\s*\(|\(\s*\)", text):  # which would be a call, or a tuple
            return bool(eval(text))
    raise ValueError(f"-k takes parts of names, joined by and, or and not; got {select!r}")


def sources(path: Path) -> Iterator[Path]:
    return islice(path.rglob("*.py"), _MOST_FILES) if path.is_dir() else iter([path])


def kind_of(path: Path) -> str:
    if path.is_dir() and any((path / each).is_file() for each in _CONFIGURATIONS):
        return "asv"
    texts = [file.read_bytes() for file in sources(path) if file.is_file()]
    return next((kind for kind, sign in _SIGNS if any(map(sign.search, texts))), "")


def _configured(file: Path) -> Suite:
    import json5

    try:
        settings = json5.loads(file.read_text("utf-8-sig"))
        folder = (file.parent / settings.get("benchmark_dir", "benchmarks")).resolve()
        timeout = float(settings.get("default_benchmark_timeout") or ASV_TIMEOUT_S)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{file} is not a configuration of asv: {error}") from None
    if not folder.is_dir():
        raise FileNotFoundError(f"{file} has its benchmarks in {folder}, which is no folder")
    return Suite("asv", str(folder), str(folder), timeout=timeout, is_configured=True)
