"""What a side has in place of the work tree: its checkout, with the benchmark and its data.

Modules come from the checkout itself, so what is added here cannot pass for a revision's own.
"""

import math
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from perfkit._diff import checkouts
from perfkit._diff.versions import Version

COMPILED = {".so", ".pyd", ".dll", ".dylib"}
CODE = {*COMPILED, ".py", ".sh", ".js", ".jar", ".wasm"}
# Past these, ignored files are linked in place of being copied, and then whole folders.
_LARGE_BYTES, _MOST_BYTES, _MOST_FILES = 16 << 20, 256 << 20, 100_000


def make_view(tree: Path, version: Version, benchmark: Path, text: str) -> None:
    """`text` is where the benchmark may name its data."""
    checkout, view, lender = version.checkout, version.view, _Lender(tree, version)
    ignored = list(map(Path, checkouts.ignored(tree)))
    for path in ignored:  # a module may find its data by its own `__file__`
        if not _holds_code(tree / path):
            lender.lend(path, checkout)
    shutil.copytree(checkout, view, symlinks=True, copy_function=_share)
    if (here := Path.cwd().resolve()).is_relative_to(tree):
        (view / here.relative_to(tree)).mkdir(parents=True, exist_ok=True)
    is_file = benchmark.is_file()
    own = [benchmark.relative_to(tree)] if is_file and benchmark.is_relative_to(tree) else []
    for path in [*own, *_new_data(tree, view, benchmark.parent if is_file else benchmark, text)]:
        if make_parent(view, path):
            (view / path).unlink(missing_ok=True)
            shutil.copy2(tree / path, view / path)
    for path in map(Path, checkouts.new_folders(tree)):
        if not any((tree / path).iterdir()):
            lender.lend(path, view)
    for path in ignored:
        lender.lend(path, view)


def in_view(path: str, tree: Path, view: Path) -> str:
    """What takes the place of an absolute path, if the view has its own."""
    real = Path(os.path.realpath(path))
    if not Path(path).is_absolute() or not real.is_relative_to(tree):
        return path
    moved = view / real.relative_to(tree)
    is_own = moved.exists() and moved.resolve().is_relative_to(view)
    return f"{moved}{os.sep * path.endswith(os.sep)}" if is_own else path


def variables_in_view(environment: Mapping[str, str], tree: Path, view: Path) -> dict[str, str]:
    return {
        name: os.pathsep.join(in_view(part, tree, view) for part in value.split(os.pathsep))
        for name, value in environment.items()
    }


def _new_data(tree: Path, view: Path, beside: Path, text: str) -> Iterator[Path]:
    """Any other new file may be the very change, so an old revision must not get it."""
    for path in map(Path, checkouts.files_of(tree)):
        if path.suffix == ".py" or os.path.lexists(view / path) or not (tree / path).is_file():
            continue
        new = [re.escape(part.name) for part in (path, *path.parents) if not (view / part).exists()]
        is_named = re.search(rf"(?<![\w.-])({'|'.join(new)})(?![\w.-])", text)
        if is_named or (beside != tree and (tree / path).is_relative_to(beside)):
            yield path


class _Lender:
    """Gives a side its own copy of what git ignores, so that its writes reach nobody else."""

    def __init__(self, tree: Path, version: Version) -> None:
        self._tree, self._borrowed = tree, version.borrowed
        self._scratch = version.folder.parent  # which may lie in the work tree too
        self._bytes = 0

    def lend(self, path: Path, root: Path) -> None:
        source, target = self._tree / path, root / path
        if _is_tools_cache(source) or target.is_symlink() or target.is_file():
            return
        if source == self._scratch or not make_parent(root, path):
            return
        is_whole = _is_environment(source) or len(self._borrowed) > _MOST_FILES
        if source.is_dir() and not source.is_symlink() and (target.exists() or not is_whole):
            target.mkdir(exist_ok=True)
            for each in source.iterdir() if os.access(source, os.R_OK | os.X_OK) else ():
                self.lend(path / each.name, root)
        elif source.exists() and not target.exists():
            self._borrowed.add(path)
            size = source.stat().st_size if source.is_file() else math.inf
            if size <= min(_LARGE_BYTES, _MOST_BYTES - self._bytes):
                self._bytes += int(size)
                with suppress(PermissionError):  # then the benchmark cannot read it either
                    shutil.copy2(source, target)
            else:
                _link(source, target)


def make_parent(root: Path, path: Path) -> bool:
    """Never through a link, which may lead into the user's own folders."""
    if is_inside := (root / path).parent.resolve().is_relative_to(root):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
    return is_inside


def _is_tools_cache(path: Path) -> bool:
    """It would hold one side's work for both."""
    is_tagged = os.path.exists(path / "CACHEDIR.TAG") and not _is_environment(path)  # noqa: PTH110
    return is_tagged or path.name == "__pycache__"


def _is_environment(path: Path) -> bool:
    marks = ("pyvenv.cfg", "conda-meta")
    return path.name == "node_modules" or any(os.path.exists(path / m) for m in marks)  # noqa: PTH110


def _holds_code(path: Path) -> bool:
    files = islice(path.rglob("*"), _MOST_FILES) if path.is_dir() else [path]
    return _is_environment(path) or any(file.suffix in CODE for file in files)


def _link(source: Path, target: Path) -> None:
    if sys.platform == "win32":  # where a symbolic link needs a privilege
        import _winapi

        (_winapi.CreateJunction if source.is_dir() else _share)(str(source), str(target))
    else:
        target.symlink_to(source)


def _share(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
