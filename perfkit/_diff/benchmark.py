"""What `diff` and `bisect` are asked to run, and how a checkout gets it."""

import filecmp
import json
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from perfkit._diff import checkouts, views
from perfkit._diff.versions import Version
from perfkit._machine.grid import make_grid
from perfkit._machine.threads import checked_count
from perfkit._measure import benchmark_file
from perfkit._measure.suites.finding import Suite, kind_of, sources, suite_at

# Any other folder may also hold the code under test, which must stay each side's own.
_FOLDER_OF_TESTS = re.compile(r"test|bench|(.*[_.-])?(tests|testsuite|benchmarks|benches)")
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
            copies = str(version.checkout), str(version.view)
            suite = suite._replace(path=str(path), root=str(root), copies=copies)
        return [suite, str(version.folder / "suite")]

    def put_in(self, version: Version, tree: Path) -> None:
        """The work tree's suite replaces the checkout's own."""
        if not (self.suite and self.path.is_relative_to(tree)):
            return
        listed = {self.path.relative_to(tree), *map(Path, checkouts.files_of(tree))}
        for path in listed | checkouts.files_in(version.checkout):
            source, target = tree / path, version.checkout / path
            if not (self._is_own(path, tree) and views.make_parent(version.checkout, path)):
                continue
            if target.is_file() and source.is_file() and not filecmp.cmp(source, target, False):
                version.replaced.add(path)
            if target.is_file() or target.is_symlink():
                target.unlink()
            if source.is_file():
                shutil.copy2(source, target)
                version.suite.add(path)

    def _is_own(self, path: Path, tree: Path) -> bool:
        """Whether the file is part of the suite."""
        assert self.suite
        is_asv, own = (
            self.suite.kind == "asv",
            self.path if self.path.is_dir() else self.path.parent,
        )
        folder = Path(self.suite.root if is_asv else own).relative_to(tree)
        is_above = path.name in ("conftest.py", "__init__.py") and folder.is_relative_to(
            path.parent
        )
        if not (is_above or path.is_relative_to(folder)):
            return False
        if any(map(_FOLDER_OF_TESTS.fullmatch, (path.parent if is_above else folder).parts)):
            return True
        if not is_asv:
            return bool(_TEST_FILE.fullmatch(path.name)) or tree / path == self.path
        if self.suite.is_configured and folder.parts:
            return path.is_relative_to(folder)
        return path.suffix == ".py" and (tree / path).is_file() and kind_of(tree / path) == "asv"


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
