"""The survey of a suite. Its own assertions check the answers, and old code may well lack a row."""

import time
from collections import defaultdict
from collections.abc import Callable
from math import inf
from typing import Any

from perfkit._diff.pair import AFTER, BEFORE, SIDES, Pair, SideFailed
from perfkit._diff.survey import Row, Survey
from perfkit._diff.versions import NAMES
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.suites.entries import MOST_NAMED, Entry, Listing
from perfkit._measure.workers.worker import SLACK, STARTUP_S
from perfkit._results import ResultWarning
from perfkit._results.result import NOISE_BAND
from perfkit._results.wording.units import some_of


def survey_of(first: Pair, other: Pair, budget: Budget) -> Survey:
    return (SuiteSurvey if first.benchmark.suite else Survey)(first, other, budget)


class SuiteSurvey(Survey):
    def run(self, on_progress: Callable[[], None]) -> None:
        old, new = self._listings
        for entry in old.entries:
            if (cause := new.error_of(entry.module)) and not old.error_of(entry.module):
                self._fail(Row(entry.label, 1), cause)
        super().run(on_progress)
        self.first_error = self.first_error or " ".join(self.warnings())

    def warnings(self) -> list[ResultWarning]:
        """One for each cause."""
        names: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for side, (own, other) in enumerate([self._listings, self._listings[::-1]]):
            for why, passed in own.passed_over.items():
                names["skipped", f"Not run, since {why}"] |= dict.fromkeys(passed)
            for module, cause in own.broken.items():
                who = "neither side can" if module in other.broken else f"{NAMES[side]} cannot"
                names["left out", f"Not compared, since {who} import them ({cause})"][module] = None
            theirs = {entry.label for entry in other.entries}
            for each in (e for e in own.entries if not other.error_of(e.module)):
                if each.label not in theirs:
                    why = f"Not compared, since only {NAMES[side]} has them"
                    names["left out", why][each.label] = None
        for label, kind, text in self._notes:
            why, _, cause = text.replace("It was not", "Not").partition(": ")
            names[kind, why.replace(" it ", " they ") + f" ({cause})" * bool(cause)][label] = None
        return [
            ResultWarning(f"{why}: {some_of(list(own), MOST_NAMED)}.", kind, own)
            for (kind, why), own in names.items()
        ]

    def _describe(self) -> list[dict[str, Any]]:
        self._listings = [
            Listing([Entry(*each) for each in entries], *rest)
            for entries, *rest in self.first.start()
        ]
        self._entries = {entry.label: entry for entry in self._listings[BEFORE].entries}
        facts = {"sizes": [1], "has_own_labels": True, "noise_band": NOISE_BAND, "max_time": inf}
        facts |= {"threads": None, "timeout": None}
        return [{**facts, "labels": [e.label for e in each.entries]} for each in self._listings]

    def _examine(self, row: Row) -> bool:
        row.entry, took = self._entries[row.label], [0.0, 0.0]
        for side in SIDES:
            row.patience = row.entry.timeout or STARTUP_S + SLACK * took[BEFORE]
            self.first.ask(side, SLACK * max(row.patience, STARTUP_S), "ready", row.label)
            start = time.monotonic()
            found = self.first.ask(side, row.patience, "examine", row.label)
            took[side] = time.monotonic() - start
            if isinstance(found, str):
                where = " after" * (side == AFTER)
                self.note(row, "left out" if where else "skipped", f"Not run{where}, since {found}")
                return False
            row.before_s = found[0] if side == BEFORE else row.before_s
            row.renewal_s += found[1]
        row.cost_s, row.patience = 2 * sum(took), row.patience + SLACK * max(took)
        if cause := self._too_slow(row, found[0]):
            self._fail(row, cause)
        return not cause

    def _our_fault(self, row: Row, failure: SideFailed) -> str:
        return ""
