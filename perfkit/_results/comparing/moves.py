"""How the crossovers moved between runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from perfkit._results.comparing.changes import timed_sizes
from perfkit._results.result import Result
from perfkit._results.stats.crossovers import Crossover
from perfkit._results.stats.interval import EQUAL_WITHIN, Estimate, difference, outcome


@dataclass(frozen=True)
class Move:
    """A crossover from `below` to `above`, before and after; None on a side that lacks it.

    `outcome` is "up" or "down" if the two intervals do not overlap. It is "same" if the sizes
    are within 10%, and the ratio of the two kernels around them is shown to be the same; else
    "unclear". With one side only it is "new" or "gone", or "out of range" if the other did not
    time both kernels there, or "unclear" if the other is too noisy to rule it out.
    """

    below: str
    above: str
    before: Crossover | None
    after: Crossover | None
    outcome: str


def find_moves(
    before: Sequence[Result], after: Sequence[Result], labels: Sequence[str]
) -> tuple[Move, ...]:
    """Among the shared kernels only, since an added kernel is no change in the others."""
    old, new = _typical(before, labels), _typical(after, labels)
    partners = _matched(old, new)
    moves = []
    for was in old:
        if now := partners.get(was):
            word = "up" if now.low > was.high else "down" if now.high < was.low else "unclear"
            if word == "unclear" and _is_unmoved(before, after, was, now):
                word = "same"
        else:
            word = _doubt(after, was) or "gone"
        moves.append((was.size, Move(was.below, was.above, was, now, word)))
    for now in new:
        if now not in partners.values():
            word = _doubt(before, now) or "new"
            moves.append((now.size, Move(now.below, now.above, None, now, word)))
    return tuple(move for _, move in sorted(moves, key=lambda pair: pair[0]))


def _is_unmoved(
    before: Sequence[Result], after: Sequence[Result], was: Crossover, now: Crossover
) -> bool:
    """Judged at the nearest size on each side that every run timed."""
    runs = [*before, *after]
    shared = set(timed_sizes(runs, was.below)).intersection(timed_sizes(runs, was.above))
    lower, upper = [n for n in shared if n < was.size], [n for n in shared if n >= was.size]
    if not lower or not upper or not math.isclose(was.size, now.size, rel_tol=EQUAL_WITHIN):
        return False

    def ratio(run: Result, size: float) -> Estimate:
        index = int(run.n_range.searchsorted(size))
        found = run._ranking.estimates.ratio(run._index(was.below), run._index(was.above), index)
        assert found
        return found

    shifts = (
        (difference(ratio(new, size), ratio(old, size)), old._ranking.band)
        for old, new, size in product(before, after, (max(lower), min(upper)))
    )
    return all(outcome(s.value, s.margin(), band, s.has_spread) == "tie" for s, band in shifts)


def _typical(runs: Sequence[Result], labels: Sequence[str]) -> list[Crossover]:
    """The middle run's crossovers, each with an interval that spans those of all the runs."""
    found = sorted((run._crossovers_among(map(run._index, labels)) for run in runs), key=len)
    middle = found[len(found) // 2]
    matches = [_matched(middle, others) for others in found]
    typical = []
    for crossover in middle:
        twins = sorted((m[crossover] for m in matches if crossover in m), key=lambda c: c.size)
        low, high = min(twin.low for twin in twins), max(twin.high for twin in twins)
        typical.append(replace(twins[len(twins) // 2], low=low, high=high))
    return typical


def _matched(old: Sequence[Crossover], new: Sequence[Crossover]) -> dict[Crossover, Crossover]:
    """Pairs of crossovers between the same kernels, the closest first."""

    def distance(pair: tuple[Crossover, Crossover]) -> float:
        a, b = (crossover.size for crossover in pair)
        return abs(a - b) / (abs(a) + abs(b) or 1)

    pairs = [(a, b) for a in old for b in new if (a.below, a.above) == (b.below, b.above)]
    partners: dict[Crossover, Crossover] = {}
    for a, b in sorted(pairs, key=distance):
        if a not in partners and b not in partners.values():
            partners[a] = b
    return partners


def _doubt(runs: Sequence[Result], crossover: Crossover) -> str:
    """Why runs that did not find a crossover may have it all the same; empty if they cannot."""
    doubts = {_doubt_of_one(run, crossover) for run in runs}
    return "out of range" if "out of range" in doubts else "" if "" in doubts else "unclear"


def _doubt_of_one(run: Result, crossover: Crossover) -> str:
    ranking, sizes = run._ranking, run.n_range.tolist()
    a, b = run._index(crossover.below), run._index(crossover.above)
    sides = [
        (a, b, [index for index, size in enumerate(sizes) if size <= crossover.low]),
        (b, a, [index for index, size in enumerate(sizes) if size >= crossover.high]),
    ]
    possible, shown = [], []
    for winner, loser, indices in sides:
        ratios = [ratio for i in indices if (ratio := ranking.estimates.ratio(winner, loser, i))]
        if not ratios:
            return "out of range"
        possible.append(any(ratio.value - ratio.margin() < -ranking.band for ratio in ratios))
        shown.append(any(ranking.beats(winner, loser, index) for index in indices))
    # Where both wins show, the pair still crosses, but a third kernel now leads.
    return "unclear" if all(possible) and not all(shown) else ""
