"""Which commit to time next, and which two to compare. docs/suites.md describes the search.

A quick probe only suggests where to look. Nothing is reported that a comparison has not confirmed.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, pairwise
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

from perfkit._diff.history.commits import Commits

_WINDOWS = (1, 3)  # how many probed commits on each side of a gap are averaged
_CLEAR = 3  # standard errors
_PLAIN = 20  # a jump of so many deviations is compared without a second probe
_FEW_COMMITS = 16  # so few are all probed twice, or their steps might pass for noise
_ASSUMED_JUMPS = [0.02] * 3  # from one probe to the next, until there are more of those
_LEAST_FOR_DRIFT = 5


class Gap(NamedTuple):
    earlier: str
    later: str


class Probe(NamedTuple):
    commit: str
    rows: list[int]


class Compare(NamedTuple):
    gap: Gap
    rows: list[int]
    is_drift: bool = False


@dataclass
class Evidence:
    """By row. A level is the log of a commit's time over the newest one's, or NaN if it failed."""

    levels: dict[int, dict[str, list[float]]] = field(default_factory=lambda: defaultdict(dict))
    # The log ratio that a comparison confirmed, or 0 if it did not.
    compared: dict[int, dict[Gap, float]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, row: int, commit: str, level: float) -> None:
        self.levels[row].setdefault(commit, []).append(level)

    def level(self, row: int, commit: str) -> float | None:
        own = self.levels[row].get(commit)
        return median(own) if own and not any(map(math.isnan, own)) else None

    def jump(self, row: int, gap: Gap) -> float:
        return (self.level(row, gap.later) or 0) - (self.level(row, gap.earlier) or 0)


class Search:
    def __init__(self, commits: Commits, count: int, band: float, evidence: Evidence) -> None:
        self._commits, self._rows, self._band = commits, range(count), math.log1p(band)
        self._evidence = evidence

    def lead(self) -> Probe | Compare | None:
        """The next move after the largest change that is not yet explained."""
        if probe := self._probe_of_an_end(self._commits.chains[0], self._rows):
            return probe
        jumps: dict[tuple[int, Gap], dict[int, float]] = defaultdict(dict)
        for row in self._rows:
            for place, gap, jump in self._jumps(row):
                jumps[place, gap][row] = abs(jump)
        largest = sorted(jumps, key=lambda key: -max(jumps[key].values()))
        moves = (self._move(self._commits.chains[key[0]], key[1], [*jumps[key]]) for key in largest)
        merge = None
        for move in filter(None, moves):  # a merge is blamed only after what it brings
            if isinstance(move, Probe) or not self._merged(move.gap):
                return move
            merge = merge or move
        return merge

    def fill(self) -> Probe | None:
        """The middle of the longest stretch that was not probed, where changes may cancel."""
        levels, longest = [self._evidence.levels[row] for row in self._rows], list[str]()
        for chain in self._commits.chains:
            for is_probed, own in groupby(chain, lambda c: all(c in each for each in levels)):
                longest = longest if is_probed else max(longest, [*own], key=len)
        if longest:
            return Probe(middle := longest[len(longest) // 2], self._untried(middle, self._rows))
        for commit in levels[0] if len(levels[0]) < _FEW_COMMITS else ():
            ran = (row for row in self._rows if self._evidence.level(row, commit) is not None)
            if rows := [row for row in ran if len(levels[row][commit]) < 2]:
                return Probe(commit, rows)
        return None

    def drift(self) -> Compare | None:
        """A stretch of the main line without steps, whose ends differ and which a slope fits."""
        found: dict[Gap, list[int]] = defaultdict(list)
        for row in self._rows:
            for own in self._stretches(row, self._commits.chains[0]):
                gap = Gap(own[0], own[-1])
                if len(own) >= _LEAST_FOR_DRIFT and gap not in self._evidence.compared[row]:
                    found[gap] += [row] * (self._has_slope(row, own))
        return next((Compare(gap, rows, True) for gap, rows in found.items() if rows), None)

    def is_step(self, row: int, gap: Gap) -> bool:
        """A merge is none if it only brings steps that were confirmed on their branch."""
        return bool(self._unexplained(row, gap, self._evidence.compared[row].get(gap, 0)))

    def _untried(self, commit: str, rows: Sequence[int]) -> list[int]:
        return [row for row in rows if commit not in self._evidence.levels[row]]

    def _probe_of_an_end(self, chain: list[str], rows: Sequence[int]) -> Probe | None:
        """From each end inward, as far as the first commit that runs."""
        for inward in (chain[::-1], chain):
            for commit in inward:
                if untried := self._untried(commit, rows):
                    return Probe(commit, untried)
                if any(self._evidence.level(row, commit) is not None for row in rows):
                    break
        return None

    def _is_unsure(self, row: int, commit: str) -> bool:
        """One probe may be far off, and of two that disagree it takes a third to tell which."""
        first, *rest = self._evidence.levels[row][commit]
        return not rest or (not rest[1:] and abs(rest[0] - first) > self._band)

    def _merged(self, gap: Gap) -> set[str]:
        """The commits that come in from branches between the two."""
        chain = next(each for each in self._commits.chains if gap.later in each[1:])
        return self._commits.brought_by(*gap) - set(chain)

    def _unexplained(self, row: int, gap: Gap, jump: float) -> float:
        """What the steps within the gap leave of its jump, or 0 if that is little."""
        within, found = self._commits.brought_by(*gap), self._evidence.compared[row].items()
        known = sum(ratio for other, ratio in found if other != gap and other.later in within)
        is_much = not known or abs(jump - known) > max(2 * self._band, abs(jump) / 2)
        return (jump - known) * (bool(jump) and is_much)

    def _stretches(self, row: int, chain: list[str]) -> list[list[str]]:
        """Its commits that have a level, cut wherever a confirmed step comes in."""
        found = self._evidence.compared[row].items()
        after_steps = [self._commits.containing(gap.later) for gap, ratio in found if ratio]
        timed = (commit for commit in chain if self._evidence.level(row, commit) is not None)
        return [[*own] for _, own in groupby(timed, lambda c: [c in each for each in after_steps])]

    def _spread(self, row: int) -> float:
        """The standard deviation of one probe, which a few steps do not raise."""
        levels, jumps = self._evidence.levels[row], list(_ASSUMED_JUMPS)
        for chain in self._commits.chains:
            own = [x for commit in chain for x in levels.get(commit, ()) if not math.isnan(x)]
            jumps += [abs(b - a) for a, b in pairwise(own)]
        return median(jumps) / 0.954  # that of the difference of two normal values

    def _jump(self, row: int, before: list[str], after: list[str], spread: float) -> float:
        """Between the mean levels, or 0 if that may be noise."""
        means, variance = [], 0.0
        for own in (before, after):
            means.append(fmean(self._evidence.level(row, commit) or 0 for commit in own))
            variance += 1 / sum(len(self._evidence.levels[row][commit]) for commit in own)
        jump = means[1] - means[0]
        return jump * (abs(jump) > max(self._band, _CLEAR * spread * math.sqrt(variance)))

    def _jumps(self, row: int) -> Iterator[tuple[int, Gap, float]]:
        spread = self._spread(row)
        for place, chain in enumerate(self._commits.chains):
            stretches = self._stretches(row, chain)
            for own in stretches:
                for end in range(1, len(own)):
                    sides = ((own[max(end - k, 0) : end], own[end : end + k]) for k in _WINDOWS)
                    if jump := max((self._jump(row, *each, spread) for each in sides), key=abs):
                        yield place, Gap(own[end - 1], own[end]), jump
            for before, after in pairwise(stretches):  # there may be more than what is known
                gap, jump = (
                    Gap(before[-1], after[0]),
                    self._jump(row, before[-1:], after[:1], spread),
                )
                if rest := self._unexplained(row, gap, jump):
                    yield place, gap, rest

    def _move(self, chain: list[str], gap: Gap, rows: list[int]) -> Probe | Compare | None:
        evidence = self._evidence
        if not (rows := [row for row in rows if gap not in evidence.compared[row]]):
            return None
        inner = chain[chain.index(gap.earlier) + 1 : chain.index(gap.later)]
        if untried := [commit for commit in inner if self._untried(commit, rows)]:
            return Probe(middle := untried[len(untried) // 2], self._untried(middle, rows))
        jumps = {row: abs(evidence.jump(row, gap)) for row in rows}
        is_plain = any(jump > _PLAIN * self._spread(row) for row, jump in jumps.items())
        for commit in () if is_plain else gap:
            if few := [row for row in rows if self._is_unsure(row, commit)]:
                return Probe(commit, few)
        merged = self._merged(gap)
        for branch in (each for each in self._commits.chains if each[-1] in merged):
            if probe := self._probe_of_an_end(branch, rows):
                return probe
        is_within = merged and chain[0] in (self._commits.old, *self._commits.parents)
        for other in [] if is_within else self._commits.parents[gap.later][1:]:
            if self._untried(other, rows):
                return Probe(other, self._untried(other, rows))
            rows = [row for row in rows if self._is_new(row, gap, Gap(chain[0], other))]
        rows = [row for row in rows if jumps[row] > self._band]
        return Compare(gap, rows) if rows else None

    def _is_new(self, row: int, gap: Gap, brought: Gap) -> bool:
        """Whether a merge adds a change to those that it brings from before the range."""
        jump = partial(self._evidence.jump, row)
        rests = jump(gap) - jump(brought), jump(Gap(brought.later, gap.later))
        is_known = all(self._evidence.level(row, commit) is not None for commit in brought)
        return is_known and min(map(abs, rests)) > max(2 * self._band, abs(jump(gap)) / 2)

    def _has_slope(self, row: int, own: list[str]) -> bool:
        if not self._jump(row, own[:2], own[-2:], self._spread(row)):
            return False
        places = {commit: place for place, commit in enumerate(self._commits.chains[0])}
        x, y = np.array([(places[commit], self._evidence.level(row, commit)) for commit in own]).T
        stepped = min(
            np.var(y[:end]) * end + np.var(y[end:]) * (len(y) - end) for end in range(1, len(y))
        )
        return bool(np.sum((y - np.polyval(np.polyfit(x, y, 1), x)) ** 2) < stepped)
