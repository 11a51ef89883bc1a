"""A checkout of each commit that is asked for, ready to run."""

import filecmp
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from perfkit._diff import checkouts, versions
from perfkit._diff.benchmark import Benchmark
from perfkit._diff.building import build_each
from perfkit._diff.versions import Version
from perfkit._diff.views import make_view
from perfkit._measure.sampling.budget import Budget

_MOST_KEPT = 8


@dataclass
class Copies:
    """The `reference` is always kept, and of the others those that were used last."""

    _tree: Path
    _subject: Benchmark
    _python: str
    _build: str | None
    _place: Path
    _budget: Budget
    reference: Version | None = None
    _kept: dict[str, Version] = field(default_factory=dict)

    def of(self, commit: str) -> Version:
        """Raises RuntimeError if the build fails."""
        if self.reference and commit == self.reference.commit:
            return self.reference
        self._kept[commit] = self._kept.pop(commit) if commit in self._kept else self._made(commit)
        others = [each for each in self._kept.values() if each is not self.reference]
        for version in others[:-_MOST_KEPT]:
            shutil.rmtree(self._kept.pop(version.commit).folder, ignore_errors=True)
        return self._kept[commit]

    def _made(self, commit: str) -> Version:
        tree, subject, folder = self._tree, self._subject, self._place / commit[:16]
        shutil.rmtree(folder, ignore_errors=True)
        version = Version("commit", self._python, folder, commit[:9], tree, commit, commit)
        version.log.mkdir(parents=True)
        versions.check_out(version, tree)
        subject.put_in(version, tree)
        if self._build:
            start, last = time.monotonic(), self.reference or version
            changed = checkouts.differing(tree, last.commit, commit)
            try:
                build_each([version], changed, self._build, lambda text: None)
            finally:
                self._budget.exclude(time.monotonic() - start)
        else:
            versions.lend_generated_source(version, tree)
        make_view(tree, version, subject.path, subject.text)
        if self.reference and not self._build:
            _lend_bytecode(self.reference.checkout, version.checkout)
        return version


def _lend_bytecode(lender: Path, checkout: Path) -> None:
    """Compiling a large package takes longer than a probe. Python goes by the source's time."""
    for compiled in lender.rglob("__pycache__/*.pyc"):
        if "pytest" in compiled.suffixes[0]:  # whose code would keep the lender's file name
            continue
        source = compiled.parents[1] / f"{compiled.name.partition('.')[0]}.py"
        own, target = (checkout / each.relative_to(lender) for each in (source, compiled))
        with suppress(OSError):
            if own.resolve().is_relative_to(checkout) and filecmp.cmp(source, own, shallow=False):
                target.parent.mkdir(exist_ok=True)
                shutil.copy(compiled, target)
                os.utime(own, ns=(source.stat().st_atime_ns, source.stat().st_mtime_ns))
