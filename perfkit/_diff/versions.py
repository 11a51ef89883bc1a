"""The two versions of the code: where each lies, and which interpreter runs it."""

import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any

from perfkit._diff import checkouts, lfs

NAMES = ("before", "after")
Revisions = tuple[str | None, str | None]


@dataclass
class Version:
    name: str
    python: str
    folder: Path  # temporary. The two have names of one length, so that their strings lie alike
    called: str  # what the user called it
    tree: Path | None = None
    revision: str | None = None
    commit: str = ""
    has_changes: bool = False
    is_built: bool = False
    borrowed: set[Path] = field(default_factory=set)  # ignored files, from the work tree
    suite: set[Path] = field(default_factory=set)  # the files of that, from the work tree too
    replaced: set[Path] = field(default_factory=set)  # those of them that it had otherwise

    @property
    def checkout(self) -> Path:
        return self.folder / "code"

    @property
    def view(self) -> Path:
        return self.folder / "view"

    @property
    def log(self) -> Path:
        return self.folder / "log"

    def with_python(self, environment: Mapping[str, str]) -> dict[str, str]:
        """So that `python` and installed commands are this side's."""
        folders = [str(Path(self.python).parent), environment.get("PATH", os.defpath)]
        return {**environment, "PATH": os.pathsep.join(folders)}

    def __str__(self) -> str:
        return f"{self.name} ({self.called})"


@contextmanager
def naming(version: Version) -> Iterator[None]:
    """An error says which side it came from."""
    try:
        yield
    except (ValueError, OSError, RuntimeError) as error:
        kind = next(each for each in (ValueError, OSError, RuntimeError) if isinstance(error, each))
        raise kind(f"{version}: {error}") from None


def two_of(name: str, given: Any) -> Revisions | None:
    """One alone is the version before. None stands for the present one."""
    if given is None:
        return None
    values = list(given) if isinstance(given, list | tuple) else [given]
    if not 1 <= len(values) <= 2:
        raise ValueError(f"{name} takes one or two values, before and after; got {len(values)}")
    if not all(isinstance(value, str | os.PathLike | None) for value in values):
        raise TypeError(f"{name} takes text or None for each side, got {given!r}")
    before, after, *_ = (None if value is None else str(value) for value in [*values, None])
    return before, after


def named_versions(
    benchmark: Path, git: Revisions | None, python: Revisions | None, place: Path
) -> list[Version]:
    """Checks the names, which is quick, before anything is copied or built."""
    versions = []
    for side, name in enumerate(NAMES):
        revision, given = git[side] if git else None, python[side] if python else None
        words = ["the working tree" if revision is None else revision] if git else []
        if python:
            words.append(given or "this Python")
        version = Version(name, sys.executable, place / "ab"[side], " with ".join(words))
        version.log.mkdir(parents=True)
        with naming(version):
            version.python = interpreter(given)
            if git:
                version.tree, version.revision = checkouts.work_tree(benchmark), revision
                version.commit = checkouts.commit_of(
                    version.tree, "HEAD" if revision is None else revision
                )
                version.has_changes = revision is None and checkouts.has_changes(version.tree)
        versions.append(version)
    return versions


def interpreter(given: str | os.PathLike[str] | None) -> str:
    if given is None:
        return sys.executable
    if not (found := shutil.which(Path(given).expanduser())):
        raise FileNotFoundError(f"there is no interpreter {str(given)!r}")
    return str(Path(found).absolute())  # resolved, it would leave its venv


def check_out(version: Version, tree: Path) -> None:
    with naming(version):
        if version.revision is None:
            checkouts.copy_work_tree(tree, version.checkout)
        else:
            checkouts.export(tree, version.commit, version.checkout)


def lend_generated_source(version: Version, tree: Path) -> None:
    """Such as _version.py, for a checkout that is not built."""
    for path in map(Path, checkouts.ignored(tree)):
        target = version.checkout / path
        is_wanted = path.suffix == ".py" and target.with_name("__init__.py").exists()
        if is_wanted and not target.exists():
            shutil.copy(tree / path, target)
            version.borrowed.add(path)


def lacking(versions: Sequence[Version], changed: Sequence[Path]) -> str:
    """What the work tree has and a checkout has not, and how to get it."""
    tree = versions[0].tree
    for path in changed:
        if any(lfs.pointed_to(version.checkout / path) for version in versions):
            return f"{path} is only a Git LFS pointer; git lfs fetch both revisions."
    for name in checkouts.ignored(tree) if tree and not versions[0].is_built else ():
        if name.endswith(tuple(EXTENSION_SUFFIXES)):
            return (
                f"The checkouts lack what is compiled in the working tree, such as {name}. "
                "Give a --build command that compiles it."
            )
    return ""
