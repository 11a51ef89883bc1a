"""Carrying out a search: probes against the newest commit, and comparisons with the parent."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from perfkit._diff import checkouts
from perfkit._diff.benchmark import Benchmark
from perfkit._diff.changed_lines import changed_lines
from perfkit._diff.history.commits import Commits
from perfkit._diff.history.copies import Copies
from perfkit._diff.history.findings import Findings
from perfkit._diff.history.search import Compare, Probe, Search
from perfkit._diff.origins import checked_sides, origins_of
from perfkit._diff.pair import AFTER, BEFORE, Pair, SideFailed
from perfkit._diff.pairing import Pairing, new_sampler, time_row
from perfkit._diff.suite_survey import survey_of
from perfkit._diff.survey import Row, Survey
from perfkit._diff.versions import Version, lacking
from perfkit._measure.sampling.budget import Budget
from perfkit._results import ResultWarning
from perfkit._results.comparing.changes import Change
from perfkit._results.stats.estimates import Estimates

_PROBE_S = 0.1  # of rounds for a row, or less if many rows share ten times as much
# For a comparison, and for a second one if that confirms nothing. Slow pairs count for less.
_PAIRS, _MOST_PAIR_S = (6, 24), 5.0
_BEFORE_DRIFTS = 0.7  # the share of the budget that probes may take before drifts are confirmed
_MOST_BROKEN = 5  # at the newest end, before the benchmark itself is blamed


class Bisection:
    def __init__(
        self, tree: Path, subject: Benchmark, commits: Commits, copies: Copies, budget: Budget
    ) -> None:
        self._tree, self._subject, self._commits = tree, subject, commits
        self._copies, self._budget = copies, budget
        self.rows: list[Row] = []
        self.seconds: dict[int, float] = {}  # of each row at the reference
        self.notes: list[ResultWarning] = []
        self.found = Findings()
        self._start_s, self._broken = 0.0, list[str]()

    def survey(self, on_progress: Callable[[], None]) -> None:
        """The newest commit that runs gives the rows, and shows that each copy's code is used."""
        errors = []
        for commit in self._commits.chains[0][::-1][:_MOST_BROKEN]:
            try:
                self._survey(self._copies.of(commit), on_progress)
                return
            except RuntimeError as error:
                errors.append(error)
                self.found.failures[commit] = _cause(error)
                self._broken.append(commit)
        raise errors[0]

    def run(self, why: bool, most_s: float, after_each: Callable[[str], None]) -> bool:
        """A first step is pursued for up to `most_s`. Returns whether nothing is left to do."""
        budget, found = self._budget, self.found
        assert self._copies.reference
        for place in range(len(self.rows)):  # which needs no probe
            found.evidence.levels[place].setdefault(self._copies.reference.commit, [0.0])
            for commit in self._broken:
                found.evidence.levels[place].setdefault(commit, [math.nan])
        search = Search(self._commits, len(self.rows), self.band, found.evidence)
        while True:
            used = budget.wall() / budget.total  # builds are free only in pursuit of a change
            fill = search.fill() if used < 1 else None
            move = (
                search.lead() or (fill if used < _BEFORE_DRIFTS else None) or search.drift() or fill
            )
            has_step = any(map(moved, found.changes.values()))
            if not move or budget.elapsed() >= (budget.total if has_step else most_s):
                return not (move or search.fill())
            if isinstance(move, Probe):
                self._probe(move)
            else:
                self._compare(move, why)
            after_each(move.commit if isinstance(move, Probe) else move.gap.later)

    def _survey(self, version: Version, on_progress: Callable[[], None]) -> None:
        both, commits = [version, version], self._commits
        changed = checkouts.differing(self._tree, commits.chains[0][0], version.commit)
        changed = [
            p for p in changed if p not in version.suite and self._tree / p != self._subject.path
        ]
        with (
            closing(Pair(both, self._subject, is_watched=True)) as first,
            closing(Pair(both, self._subject)) as other,
        ):
            try:
                survey = survey_of(first, other, self._budget)
                survey.run(on_progress)
                survey.require_rows()
            except RuntimeError as error:
                raise RuntimeError(
                    ". ".join(filter(None, [str(error), lacking(both, changed)]))
                ) from None
            _, notes = checked_sides(both, origins_of(first), changed)
        survey.require_proof()
        self._copies.reference, self.rows, self.band = version, survey.rows, survey.noise_band
        self.notes += [*survey.warnings(), *notes]

    def _probe(self, probe: Probe) -> None:
        levels, seconds = (
            dict.fromkeys(probe.rows, math.nan),
            _PROBE_S * min(10 / len(probe.rows), 1),
        )
        assert self._copies.reference
        try:
            both = [self._copies.reference, self._copies.of(probe.commit)]
            with closing(Pair(both, self._subject)) as pair:
                start = self._budget.elapsed()
                pair.start(self._entries(probe.rows))
                self._start_s = self._budget.elapsed() - start
                for place in probe.rows:
                    try:
                        levels[place] = self._level(pair, place, seconds)
                    except SideFailed as failure:
                        self.found.failures.setdefault(probe.commit, str(failure))
        except (RuntimeError, ValueError) as error:
            self.found.failures[probe.commit] = _cause(error)
        for place, level in levels.items():
            self.found.evidence.add(place, probe.commit, level)

    def _level(self, pair: Pair, place: int, seconds: float) -> float:
        row, sampler = replace(self.rows[place]), new_sampler(self._budget)
        time_row(sampler, pair, row, "probe", seconds)
        cells = [[sampler.table.cell(side, row.size)] for side in (BEFORE, AFTER)]
        estimates = Estimates(cells, [1], self.band)
        self.seconds[place] = estimates.seconds(BEFORE, 0)
        return math.log(estimates.seconds(AFTER, 0) / self.seconds[place])

    def _compare(self, move: Compare, why: bool) -> None:
        places = {(self.rows[place].label, self.rows[place].size): place for place in move.rows}
        both = [self._copies.of(commit) for commit in move.gap]
        modules = {entry.module for entry in self._entries(move.rows)}
        wanted = [row.entry for row in self.rows if row.entry and row.entry.module in modules]
        with closing(Pair(both, self._subject, wanted=wanted)) as pair:
            survey = survey_of(pair, pair, self._budget)
            survey.points = [point for point in survey.points if point in places]
            survey.run(lambda: None)
            if not wanted:  # only in a suite's survey do both sides do the same work
                pair.close()
            for failure, cause in survey.failures.items():  # such as a test's own assertion
                self.found.evidence.add(
                    places[failure.label, failure.size or 0], move.gap.later, math.nan
                )
                self.found.failures.setdefault(move.gap.later, cause)
            changes = {places[c.label, c.size or 0]: c for c in self._changes(pair, survey)}
            if why and not move.is_drift:
                lines, notes = changed_lines(pair, self.rows, changes.values())
                self.found.lines.setdefault(move.gap, []).extend(lines)
                self.notes += notes
        for place in move.rows:
            is_step = place in changes and moved([changes[place]])
            ratio = math.log(changes[place].ratio) if is_step and not move.is_drift else 0.0
            self.found.evidence.compared[place][move.gap] = ratio
        kept = self.found.drifts if move.is_drift else self.found.changes
        kept.setdefault(move.gap, []).extend(changes.values())

    def _changes(self, pair: Pair, survey: Survey) -> Sequence[Change]:
        found: Sequence[Change] = ()
        for count in _PAIRS:
            pair_s = min(1.5 * self._start_s + 2 * sum(r.cost_s for r in survey.rows), _MOST_PAIR_S)
            pairing = Pairing(pair, survey, self.band, Budget(count * pair_s), confirms=True)
            with suppress(RuntimeError):  # no process would start, so nothing is confirmed
                pairing.run(lambda: None)
                found = pairing.changes()[0]
            if moved(found) or not any(is_open(each, self.band) for each in found):
                break
            pair.close()
        return found

    def _entries(self, places: Sequence[int]) -> list[Any]:
        return [entry for place in places if (entry := self.rows[place].entry)]


def moved(changes: Iterable[Change]) -> tuple[Change, ...]:
    """The largest first."""
    own = (each for each in changes if each.outcome in ("slower", "faster"))
    return tuple(sorted(own, key=lambda each: -abs(math.log(each.ratio))))


def is_open(found: Change, band: float) -> bool:
    """Whether it looks like a change, and is not shown to be one."""
    return not moved([found]) and abs(math.log(found.ratio)) > math.log1p(band)


def _cause(error: Exception) -> str:
    """Without the commit's name, with which it begins."""
    return re.sub(r"^(nothing could be compared: )?commit \(\w+\): ", "", str(error))
