"""In a side's worker: a suite. Each benchmark is a kernel of one size."""

from pathlib import Path
from typing import Any

from perfkit._diff import sharing
from perfkit._measure.suites.entries import Entry, Skipped
from perfkit._measure.suites.finding import Suite
from perfkit._measure.suites.session import Session


class HostedSuite:
    def __init__(self, suite: list[Any], scratch: str) -> None:
        self._session = Session(Suite(*suite), Path(scratch), sharing.seed)
        self.used: dict[str, str] = {}

    def describe(self, wanted: list[Any] | None) -> tuple[Any, ...]:
        found = self._session.listing(wanted and [Entry(*each) for each in wanted])
        return list(map(tuple, found.entries)), found.broken, dict(found.passed_over)

    def ready(self, label: str) -> None:
        self._session.ready(label)

    def examine(self, label: str) -> tuple[float, float] | str:
        """As `Session.run_through`, or why it is skipped."""
        try:
            return self._session.run_through(label)
        except Skipped as reason:
            return str(reason)

    def prepare(self, label: str, is_single: bool) -> None:
        self.bench = self._session.opened(label, is_single)
        self.used.update(self._session.checked.libraries)

    def finish(self) -> None:
        self._session.finish()
