"""What `diff` and `bisect` are asked to run, and how a checkout gets it."""

import json
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from perfkit._diff import checkouts, views
from perfkit._diff.versions import Version
from perfkit._machine.grid import make_grid
from perfkit._machine.threads import checked_count
from perfkit._measure import benchmark_file
from perfkit._measure.suites.finding import Suite, sources, suite_at

# Any other folder may also hold the code under test, which must stay each side's own.
_FOLDER_OF_TESTS = re.compile(r"(.*[_.-])?(tests?|testing|testsuite|bench.*|perf|performance)")
_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py")


@dataclass(frozen=True)
class Benchmark:
    """A suite, or else the `name` in a file."""

    path: Path
    name: str
    suite: Suite | None
    select: str | None
    settings: dict[str, Any]
    overrides: dict[str, Any]  # the survey adds to them

    @cached_property
    def text(self) -> str:
        """Where it may name its data."""
        texts = (file.read_text("utf-8", "replace") for file in sorted(sources(self.path)))
        return "".join(texts) + json.dumps(self.settings)

    def as_hosted(self, file: str, version: Version) -> list[Any]:
        """The arguments of the worker's side of it. `file` is in that side's view."""
        if not (suite := self.suite):
            return [f"{file}:{self.name}", self.settings, self.overrides, self.select]
        if (tree := version.tree) and self.path.is_relative_to(tree):
            root = Path(suite.root) if suite.kind == "asv" else tree
            path, root = (version.checkout / each.relative_to(tree) for each in (self.path, root))
            suite = suite._replace(path=str(path), root=str(root))
        return [suite, str(version.folder / "suite")]

    def put_in(self, version: Version, tree: Path) -> None:
        """The work tree's suite replaces the checkout's own."""
        for path in self._own_files(tree):
            if views.make_parent(version.checkout, path):
                (version.checkout / path).unlink(missing_ok=True)
                shutil.copy2(tree / path, version.checkout / path)
                version.suite.add(path)

    def _own_files(self, tree: Path) -> Iterator[Path]:
        if not (self.suite and self.path.is_relative_to(tree)):
            return
        named = self.path.relative_to(tree)
        folder = named if self.path.is_dir() else named.parent
        if is_asv := self.suite.kind == "asv":
            folder = Path(self.suite.root).relative_to(tree)
        is_whole = any(map(_FOLDER_OF_TESTS.fullmatch, folder.parts)) or (is_asv and folder.parts)
        listed = {*map(Path, checkouts.files_of(tree))}
        listed |= {file.relative_to(tree) for file in sources(self.path) if is_whole}  # ignored too
        for path in {*listed, named}:
            is_above = path.name == "conftest.py" and folder.is_relative_to(path.parent)
            is_within = path.is_relative_to(folder) and (
                is_whole or _TEST_FILE.fullmatch(path.name)
            )
            is_package = path.name == "__init__.py" and folder.is_relative_to(path.parent)
            is_above |= is_package and bool(_FOLDER_OF_TESTS.fullmatch(path.parent.name))
            if (is_above or is_within or path == named) and (tree / path).is_file():
                yield path


def checked_benchmark(
    target: str,
    select: str | None,
    settings: Mapping[str, Any] | None,
    n_range: Any,
    threads: int | None,
) -> Benchmark:
    overrides: dict[str, Any] = {}
    if n_range is not None:
        overrides["n_range"] = make_grid(n_range, False, None).given
    if threads is not None:
        overrides["threads"] = checked_count(threads, "threads")
    try:
        json.dumps(settings := dict(settings or {}))
    except TypeError as error:
        raise TypeError(f"settings must be numbers, text and lists: {error}") from None
    if not (suite := suite_at(target, select)):
        file, name = benchmark_file.file_of(target).resolve(), target.rpartition(":")[2]
        return Benchmark(file, name, None, select, settings, overrides)
    if settings or n_range is not None:
        raise ValueError("a suite has its own sizes and settings; choose among them with -k")
    return Benchmark(Path(suite.path), "", suite, select, settings, overrides)
