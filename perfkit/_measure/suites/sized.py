"""Sweeps and profiles of a suite, with a numeric parameter as the size."""

import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from perfkit._machine.grid import make_grid
from perfkit._measure.job import Job, checked_job
from perfkit._measure.suites.entries import MOST_NAMED, Family, Listing, families
from perfkit._measure.suites.finding import Suite
from perfkit._measure.suites.session import Session
from perfkit._measure.timing.bench import Checked, Turn, users_code
from perfkit._measure.timing.lines import Trace
from perfkit._measure.workers.worker import STARTUP_S, Worker
from perfkit._results import ResultWarning
from perfkit._results.wording.units import some_of


class SuiteBench:
    """The `Bench` in a worker, for as much of one as a sweep without `memory=` asks."""

    def __init__(self, suite: Suite, scratch: Path, own: Sequence[Family] = ()) -> None:
        sys.path.append(str(Path.cwd()))  # for a project that is not installed
        self._session, self._families = Session(suite, scratch, lambda: None), own
        self._size = self._asked = 0.0
        self._passed: set[str] = set()

    def listing(self) -> Listing:
        wanted = [entry for family in self._families for entry in family.entries.values()]
        return self._session.listing(wanted or None)

    def load(self, size: float) -> None:
        self.listing()
        self._session.finish()
        self._size, self._asked = size, 0.0

    def check(self, kernel: int, within: float) -> Checked:
        if (label := self._families[kernel].entries[self._size].label) not in self._passed:
            with users_code():
                self._session.run_through(label)  # with its assertions
            self._passed.add(label)
        self._opened(kernel)
        return self._session.checked

    def time(self, kernel: int, count: int, within: float, waits: bool = True) -> Turn:
        """Changing benchmarks counts as a wait, so that it is done seldom if it is slow."""
        self._asked = self._asked or time.monotonic()  # which outlasts a detour
        bench = self._opened(kernel)
        waited, self._asked = time.monotonic() - self._asked, 0.0
        with users_code():
            turn: Turn = bench.time(0, count, within, waits)
        return turn._replace(waited=turn.waited + waited)

    def trace(self, kernel: int, weighs: bool) -> Trace:
        with users_code():
            found: Trace = self._opened(kernel).trace(0, weighs)
        return found

    def look_for_caches(self, kernels: list[int]) -> list[ResultWarning]:
        return []  # a suite may well mean to time one

    def _opened(self, kernel: int) -> Any:
        with users_code():
            return self._session.opened(self._families[kernel].entries[self._size].label)


@contextmanager
def jobs_of(suite: Suite, size: str | None, is_each_alone: bool, **options: Any) -> Iterator[Any]:
    """Benchmarks of one class or file share a job if they have the same sizes.

    It also gives the sentences that say what was left out.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        with Worker() as worker:
            worker.keep(SuiteBench, suite, Path(scratch))
            listing: Listing = worker.call("listing", timeout=STARTUP_S)
        found = families(listing.entries, size)
        sized = {entry.name for family in found for entry in family.entries.values()}
        unsized = list(dict.fromkeys(e.name for e in listing.entries if e.name not in sized))
        lack = f"they have no numeric parameter{f' {size!r}' * bool(size)} with several values"
        notes = [f"{module} could not be imported: {why}" for module, why in listing.broken.items()]
        for why, names in {**listing.passed_over, lack: unsized}.items():
            notes += [f"Not run, since {why}: {some_of(names, MOST_NAMED)}."] if names else []
        if not found:
            raise ValueError(" ".join(notes) or "no benchmark is selected")
        groups: dict[Any, list[Family]] = defaultdict(list)
        for family in found:
            name = next(iter(family.entries.values())).name
            owner = name[: max(name.rfind("::"), 0) or max(name.rfind("."), 0)]
            key = family.label if is_each_alone else (family.size_name, *sorted(family.entries))
            groups[owner, key].append(family)
        yield [_job(suite, Path(scratch), k[0], own, options) for k, own in groups.items()], notes


def _job(suite: Suite, scratch: Path, owner: str, own: list[Family], options: Any) -> Job:
    job = checked_job(
        [int] * len(own),  # the worker has the real ones
        make_grid(list(own[0].entries), False, None),
        None,
        [family.label.removeprefix(owner).lstrip(".:") for family in own],
        equality_check=None,
        isolate=True,
        xlabel=own[0].size_name,
        title=owner if own[1:] else own[0].label,
        **options,
    )
    return replace(
        job, subject=replace(job.subject, bench=partial(SuiteBench, suite, scratch, own))
    )
