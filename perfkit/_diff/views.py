"""What a side has in place of the work tree: its checkout, with the benchmark and its data.

Modules come from the checkout itself, so what is added here cannot pass for a revision's own.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from perfkit._diff import checkouts


def make_view(tree: Path, checkout: Path, view: Path, benchmark: Path, text: str) -> None:
    """`text` is where the benchmark may name its data."""
    shutil.copytree(checkout, view, symlinks=True, copy_function=_share)
    if (here := Path.cwd().resolve()).is_relative_to(tree):
        (view / here.relative_to(tree)).mkdir(parents=True, exist_ok=True)
    own = [benchmark.relative_to(tree)] if benchmark.is_relative_to(tree) else []
    for path in [*own, *_new_data(tree, view, benchmark.parent, text)]:
        if (view / path).parent.resolve().is_relative_to(view):  # never through a link
            (view / path).parent.mkdir(parents=True, exist_ok=True)
            (view / path).unlink(missing_ok=True)
            shutil.copy2(tree / path, view / path)
    for name in checkouts.ignored(tree):
        if (view / name).parent.resolve().is_relative_to(view) and (view / name).parent.is_dir():
            _lend(tree / name, view / name)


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


def _lend(source: Path, target: Path) -> None:
    """By a link, since ignored data may be large. A cache would hold one side's work for both."""
    if "cache" in source.name.lower() or target.is_symlink():
        return
    if target.exists():
        for each in source.iterdir() if source.is_dir() and target.is_dir() else ():
            _lend(each, target / each.name)
    elif sys.platform == "win32":  # where a symbolic link needs a privilege
        import _winapi

        (_winapi.CreateJunction if source.is_dir() else _share)(str(source), str(target))
    else:
        target.symlink_to(source)


def _share(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
