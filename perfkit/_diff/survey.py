"""The first pair of workers. It finds what both sides can run, and that they give one answer.

Its times decide nothing but what is affordable, since the sides do different work in it.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import Any

from perfkit._diff.pair import AFTER, BEFORE, SIDES, Pair, SideFailed
from perfkit._diff.versions import NAMES
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.suites.entries import Entry
from perfkit._measure.workers.worker import SLACK
from perfkit._results import ResultWarning
from perfkit._results.comparing.changes import Change
from perfkit._results.stats.interval import FEWEST_BLOCKS
from perfkit._results.wording.units import format_sizes, format_time, join_words

_LEAST_PATIENCE_S = 5.0
# A row that is this many times slower, and would take this share of the budget, is cut off.
_FAR_SLOWER, _MOST_SHARE = 3, 0.5
# The warnings which say that a kernel's work was not timed, and how a benchmark says that is meant.
_UNTIMED = {"lazy": "set sync=False", "cached": "set fresh=False", "exit status": "return None"}


@dataclass(eq=False)
class Row:
    """One kernel at one size."""

    label: str
    size: float
    before_s: float = inf  # of one call
    cost_s: float = 0.0  # of setting up and of one round, on both sides
    checked_s: float = 0.0  # what this survey spent on it
    patience: float = inf
    shared: dict[int, bytes] = field(default_factory=dict)  # arguments that setup does not repeat
    renewal_s: float = 0.0  # of a suite's setup before each call, on both sides
    entry: Entry | None = None
    is_single: bool = False  # whether its test must begin anew for each call

    @property
    def preparation(self) -> tuple[Any, ...]:
        """The request that makes a side ready to time it."""
        given = (self.is_single,) if self.entry else (self.size, self.shared)
        return self.patience, "prepare", self.label, *given


class Survey:
    """The `other` pair is started only for a second opinion, from another process."""

    def __init__(self, pair: Pair, other: Pair, budget: Budget) -> None:
        self.first, self.other, self._budget = pair, other, budget
        self.rows: list[Row] = []
        self.failures: dict[Change, str] = {}
        self.first_error = ""
        self._gaps: list[str] = []  # what perfkit itself could not time
        self._notes: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        self._ended: dict[tuple[int, str], str] = {}  # why a side's kernel gets no larger size
        start = budget.elapsed()
        self._described = self._describe()
        self.start_s = budget.elapsed() - start
        self._facts = self._described[BEFORE]
        self._renamed = _renamed(*self._described)
        learnt = {
            "threads": self._facts["threads"],
            "labels": self._renamed and self._facts["labels"],
        }
        if news := {k: v for k, v in learnt.items() if v and v != pair.benchmark.overrides.get(k)}:
            pair.benchmark.overrides.update(news)
            self._described = self._describe()
        self.noise_band: float = self._facts["noise_band"]
        labels, sizes = (
            dict.fromkeys(each for each in self._facts[key] if each in self._described[AFTER][key])
            for key in ("labels", "sizes")
        )
        self.points = [(label, size) for size in sizes for label in labels]  # which `run` examines

    def run(self, on_progress: Callable[[], None]) -> None:
        for row in (Row(*point) for point in self.points):
            on_progress()
            try:
                start = self._budget.elapsed()
                if self._examine(row):
                    row.checked_s = self._budget.elapsed() - start
                    self.rows.append(row)
            except SideFailed as failure:
                self.lose(row, failure)

    def lose(self, row: Row, failure: SideFailed) -> None:
        self.rows = [each for each in self.rows if each is not row]
        self._budget.exclude(failure.hung_s)
        self.first_error = self.first_error or f"{self.first.versions[failure.side]}: {failure}"
        if failure.hung_s or "MemoryError" in str(failure):
            self._ended[failure.side, row.label] = str(failure)
        if failure.side == AFTER and row.before_s < inf:
            self._fail(row, str(failure))
            return
        self.note(row, "left out", f"It was not compared, since it failed before: {failure}")
        start = time.monotonic()
        if not self._gaps and (evidence := self._our_fault(row, failure)):
            self._gap(row, f"time it, {evidence}: {failure}")
        self._budget.exclude(time.monotonic() - start)

    def leave_out(self, row: Row, cause: str) -> None:
        self.rows.remove(row)
        self.note(row, "left out", f"It was not compared, since {cause}")
        self._gap(row, f"time it, since {cause}")

    def require_proof(self) -> None:
        """A diff that fails anyway can leave its gaps as warnings."""
        if self._gaps and not self.failures:
            raise ValueError(self._gaps[0])

    def require_rows(self) -> None:
        if not self.rows:
            self.require_proof()
            cause = self.first_error or "the sides share no kernel or no size, or -k selects none"
            raise RuntimeError(f"nothing could be compared: {cause}")

    def warnings(self) -> list[ResultWarning]:
        found = [
            ResultWarning(f"{old!r} is compared with {new!r}, which has its place.", "conditions")
            for old, new in self._renamed.items()
        ]
        for side in SIDES:
            own, other = self._described[side], self._described[1 - side]
            if labels := [label for label in own["labels"] if label not in other["labels"]]:
                text = f"Not compared, since only {NAMES[side]} has them: "
                names = join_words(list(map(repr, labels)))
                found.append(ResultWarning(f"{text}{names}.", "left out", labels))
            if sizes := [size for size in own["sizes"] if size not in other["sizes"]]:
                text = f"Not compared, since only {NAMES[side]} has {format_sizes(sizes)}."
                found.append(ResultWarning(text, "left out", sizes=sizes))
        for (label, kind, text), sizes in self._notes.items():
            where = f" at {format_sizes(sizes)}" if len(self._facts["sizes"]) > 1 else ""
            subject = "" if text.startswith(repr(label)) else f"{label!r}{where}: "
            found.append(ResultWarning(subject + text, kind, [label], sizes))
        return found

    def _describe(self) -> list[dict[str, Any]]:
        return self.first.start()

    def _examine(self, row: Row) -> bool:
        """Whether the row is to be timed."""
        pair, facts, cell = self.first, self._facts, (row.label, row.size)
        if cause := self._ended.get((BEFORE, row.label)):
            self.note(row, "left out", f"It was not compared, since it failed before: {cause}")
            return False
        patience, start = self._first_patience(), time.monotonic()
        inputs = pair.ask(BEFORE, patience, "plain_inputs", *cell)
        before = pair.ask(BEFORE, patience, "examine", *cell, {}, None)
        row.before_s, took = before["seconds"], time.monotonic() - start
        if row.before_s > facts["max_time"]:
            self._ended[BEFORE, row.label] = "it passed max_time"
        if cause := self._ended.get((AFTER, row.label)):
            self._fail(row, f"at a smaller size, {cause}")
            return False
        row.patience = (
            facts["timeout"] or max(self._budget.total / 3, _LEAST_PATIENCE_S) + SLACK * took
        )
        if self._share(row, inputs):
            before = pair.ask(BEFORE, patience, "examine", *cell, row.shared, None)
        resumed = time.monotonic()
        after = pair.ask(AFTER, row.patience, "examine", *cell, row.shared, before.get("answer"))
        took_after = time.monotonic() - resumed
        row.cost_s = min(took + took_after, 3 * (row.before_s + after["seconds"]) + took)
        row.patience = facts["timeout"] or row.patience + SLACK * took_after
        for kind, text in dict.fromkeys([*before["warnings"], *after["warnings"]]):
            self.note(row, kind, text)
            if kind in _UNTIMED and not facts["meant"].get(kind):
                self._gap(row, f"time its work. {text} If that is meant, {_UNTIMED[kind]}")
        if cause := self._too_slow(row, after["seconds"]):
            self._budget.exclude(took_after)
            self._ended[AFTER, row.label] = cause
            self._fail(row, cause)
            return False
        if not self._agree(row, before, after):
            return False
        if row.shared:  # what the change itself does to an input is to be timed
            varying = self.other.ask(BEFORE, patience, "differing_inputs", *cell, row.shared)
            row.shared = {place: row.shared[place] for place in varying}
        return True

    def _first_patience(self) -> float:
        return float(self._facts["timeout"] or max(self._budget.total, _LEAST_PATIENCE_S))

    def _our_fault(self, row: Row, failure: SideFailed) -> str:
        """What shows that a row which failed before is sound, if anything does."""
        patience = self._first_patience()
        try:
            self.other.ask(AFTER, patience, "examine", row.label, row.size, {}, None)
            side = BEFORE
        except SideFailed as second:
            if failure.hung_s and second.hung_s and not self._facts["timeout"]:
                return "since it outlasts the budget on both sides"
            side = AFTER
        with closing(Pair(self.first.versions, self.first.benchmark, is_plain=True)) as plain:
            try:
                plain.ask(side, patience, "call_plainly", row.label, row.size, side == BEFORE)
            except (SideFailed, RuntimeError):
                return ""
        return "though a plain call of it works"

    def _share(self, row: Row, inputs: dict[int, bytes]) -> bool:
        """Whether some arguments of before are to take the place of both sides' own."""
        ask, cell = partial(self.first.ask, AFTER, row.patience), (row.label, row.size)
        shared = {place: inputs[place] for place in ask("differing_inputs", *cell, inputs)}
        if not shared:
            return False
        try:
            ask("prepare", *cell, shared)
            row.shared, cure = shared, "so answers were compared on that of before"
        except SideFailed as failure:
            if failure.hung_s:
                raise
            cure = "and each kept its own, since after cannot use that of before"
        self.note(row, "conditions", f"The sides' setups gave different data, {cure}.")
        return bool(row.shared)

    def _too_slow(self, row: Row, seconds: float) -> str:
        is_costly = FEWEST_BLOCKS * 2 * seconds > _MOST_SHARE * self._budget.total
        # Noise must not decide for a kernel that was always near max_time.
        is_past = row.before_s <= self._facts["max_time"] < seconds
        if (is_costly or is_past) and seconds > _FAR_SLOWER * row.before_s:
            return f"cut off for slowness: a call took {format_time(seconds)}"
        return ""

    def _agree(self, row: Row, before: dict[str, Any], after: dict[str, Any]) -> bool:
        obstacle = before.get("obstacle") or after.get("obstacle")
        if not obstacle and "difference" in after:
            request = (row.label, row.size, row.shared, before["answer"])
            again = self.other.ask(BEFORE, row.patience, "examine", *request)
            if again.get("check_failed"):
                raise ValueError(f"on two answers of {row.label!r} before, {again['difference']}")
            # An answer that holds a time of day must still not turn into None.
            if "difference" not in again or after["is_other_type"] > again["is_other_type"]:
                self._fail(row, after["difference"], "differs")
                return False
            obstacle = "they differ from one run to the next"
        if obstacle:
            self.note(row, "unchecked", f"The answers were not compared, since {obstacle}.")
        return True

    def _fail(self, row: Row, cause: str, outcome: str = "failed") -> None:
        self.failures[Change(row.label, row.size, row.before_s, *(inf,) * 4, outcome)] = cause

    def _gap(self, row: Row, text: str) -> None:
        self._gaps.append(f"{row.label!r} at {format_sizes([row.size])}: perfkit could not {text}")

    def note(self, row: Row, kind: str, text: str) -> None:
        self._notes[row.label, kind, text].append(row.size)


def _renamed(before: dict[str, Any], after: dict[str, Any]) -> dict[str, str]:
    """A kernel without a label goes by its function's name, which a commit may change."""
    old, new = before["labels"], after["labels"]
    if before["has_own_labels"] or len(old) != len(new):
        return {}
    found = {was: now for was, now in zip(old, new, strict=True) if was != now}
    return {} if found.keys() & found.values() else found
