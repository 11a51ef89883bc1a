"""Which kernel leads over which sizes, and between which sizes the lead changes."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from perfkit._results.stats.estimates import Estimates
from perfkit._results.stats.interval import MISS, Estimate, outcome

# At each size a kernel is tested against this many of the fastest. The rest hardly ever beat what
# these do not, and would make the work grow with the square of the number of kernels.
_RIVALS = 3


class LeaderRange(NamedTuple):
    """A run of sizes, as indices, over which nothing clearly beats `leader`."""

    leader: int
    indices: list[int]


class Bracket(NamedTuple):
    """A change of leader, which lies between the sizes with indices `low` and `high`."""

    below: int
    above: int
    low: int
    high: int


class Ranking:
    """The comparison of some of the kernels in a table of samples (kernels x sizes)."""

    def __init__(self, estimates: Estimates, kernels: Sequence[int] | None = None) -> None:
        self.estimates, self.band = estimates, estimates.band
        self.samples = samples = estimates.samples
        self.kernels = range(len(samples)) if kernels is None else kernels
        # For each size with any timing, the kernels that ran there, fastest first.
        self.by_size: dict[int, list[int]] = {}
        for index in range(len(samples[0])):
            if timed := [
                (estimates.seconds(k, index), k) for k in self.kernels if samples[k][index]
            ]:
                self.by_size[index] = [kernel for _, kernel in sorted(timed)]
        pairs = len(self.kernels) * (len(self.kernels) - 1) // 2
        # Bonferroni's correction; a power of two keeps the quantiles cached as sizes are added.
        self.miss = MISS / (1 << max(0, pairs * len(self.by_size) - 1).bit_length())

    def among(self, kernels: Sequence[int]) -> "Ranking":
        return Ranking(self.estimates, kernels)

    def miss_for(self, ratio: Estimate) -> float:
        """How often the interval that judges this ratio may miss.

        One of many comparisons will look like a win by chance. So where only the plain 95%
        interval shows a win, the wider one that allows for all comparisons takes its place.
        """
        plain, strict = (
            outcome(ratio.value, ratio.margin(miss), self.band) for miss in (MISS, self.miss)
        )
        return self.miss if plain in ("faster", "slower") and strict != plain else MISS

    def outcome(self, a: int, b: int, index: int) -> str | None:
        """How `a` stands against `b`; None unless both were timed."""
        ratio = self.estimates.ratio(a, b, index)
        if ratio is None:
            return None
        return outcome(ratio.value, ratio.margin(self.miss_for(ratio)), self.band, ratio.has_spread)

    def beats(self, a: int, b: int, index: int) -> bool:
        """Whether `a` is faster than `b` by more than the noise band, beyond doubt."""
        ratio = self.estimates.ratio(a, b, index)
        return bool(ratio and outcome(ratio.value, ratio.margin(self.miss), self.band) == "faster")

    def tie(self, kernels: Sequence[int], indices: Iterable[int]) -> bool:
        """Whether, at each size, those that were timed are shown to equal the fastest of them."""
        chosen = set(kernels)
        ranked = ((i, [k for k in self.by_size[i] if k in chosen]) for i in indices)
        return all(self.outcome(k, own[0], i) == "tie" for i, own in ranked for k in own[1:])

    @cached_property
    def has_spread(self) -> bool:
        """Whether every timing has a known error, which a bare value from another tool lacks."""
        cells = (self.samples[k][index] for index, ranked in self.by_size.items() for k in ranked)
        return all(cell._has_spread for cell in cells)

    def ahead(self, a: int, b: int, index: int) -> bool:
        """Whether `a` is faster than `b` at all, and would be in another process."""
        ratio = self.estimates.ratio(a, b, index, of_all=True)
        if ratio is None or self.estimates.groups(a, b, index):
            return False
        return ratio.value + ratio.margin(elsewhere=True) < 0

    def lead(self, leader: int, rival: int, indices: Iterable[int]) -> float:
        """The typical log of the rival's time over the leader's, where both ran."""
        found = (self.estimates.ratio(rival, leader, index) for index in indices)
        return median([ratio.value for ratio in found if ratio] or [math.inf])

    def leads_all(self, leader: int, index: int) -> bool:
        """Whether every rival is beaten at this size, or behind by more than the noise band."""
        rivals = set(self.by_size[index]) - self.beaten[index] - {leader}
        return all(
            self.lead(leader, rival, [index]) > self.band and self.ahead(leader, rival, index)
            for rival in rivals
        )

    @cached_property
    def beaten(self) -> dict[int, set[int]]:
        """For each size, the kernels that another one clearly beats."""
        return {
            index: {
                kernel
                for place, kernel in enumerate(ranked)
                if any(self.beats(rival, kernel, index) for rival in ranked[: min(place, _RIVALS)])
            }
            for index, ranked in self.by_size.items()
        }

    @property
    def leader_ranges(self) -> list[LeaderRange]:
        return self._leader_ranges_and_spikes[0]

    @property
    def spikes(self) -> dict[int, int]:
        """Wins at a single size, which its neighbours do not support: index to kernel."""
        return self._leader_ranges_and_spikes[1]

    @cached_property
    def brackets(self) -> list[Bracket]:
        found = (self._bracket(before, after) for before, after in pairwise(self.leader_ranges))
        return [bracket for bracket in found if bracket]

    @cached_property
    def _leader_ranges_and_spikes(self) -> tuple[list[LeaderRange], dict[int, int]]:
        spikes: dict[int, int] = {}
        while True:
            indices = [index for index in self.by_size if index not in spikes]
            leader_ranges = self._fewest_leader_ranges(indices)
            found = [
                (*spike, leader_range.leader)
                for place, leader_range in enumerate(leader_ranges)
                if (spike := self._spike(leader_ranges, place, indices))
            ]
            if not found:
                return leader_ranges, spikes
            # One at a time, the sharpest first: a spike makes its neighbour look like one too.
            _, index, kernel = max(found)
            spikes[index] = kernel

    def _fewest_leader_ranges(self, indices: list[int]) -> list[LeaderRange]:
        # A kernel too noisy to be beaten must not hide a crossover unless it is ever the fastest.
        contenders = {self.by_size[index][0] for index in indices}
        runs: list[tuple[set[int], list[int]]] = []
        for index in indices:
            standing = contenders.intersection(self.by_size[index]) - self.beaten[index]
            if runs and runs[-1][0] & standing:
                runs[-1][0].intersection_update(standing)
                runs[-1][1].append(index)
            elif standing:
                runs.append((standing, [index]))
        return [LeaderRange(self._quickest(standing, run), run) for standing, run in runs]

    def _quickest(self, kernels: set[int], indices: list[int]) -> int:
        def total(kernel: int) -> float:
            return sum(math.log(self.estimates.seconds(kernel, index)) for index in indices)

        return min(sorted(kernels), key=total)

    def _spike(
        self, leader_ranges: list[LeaderRange], place: int, indices: list[int]
    ) -> tuple[float, int] | None:
        """The height and index of a lead at one size only, against the trend around it."""
        kernel = leader_ranges[place].leader
        rivals = {
            leader_ranges[i].leader for i in (place - 1, place + 1) if 0 <= i < len(leader_ranges)
        }
        at_edge = place in (0, len(leader_ranges) - 1)
        only_leader_range = (
            sum(leader_range.leader == kernel for leader_range in leader_ranges) == 1
        )
        if len(rivals) != 1 or (at_edge and only_leader_range):
            return None
        (rival,) = rivals
        curve = {i: ratio for i in indices if (ratio := self.estimates.ratio(kernel, rival, i))}
        wins = [i for i in leader_ranges[place].indices if self.beats(kernel, rival, i)]
        if len(wins) != 1:
            return None
        left = [curve[i] for i in reversed(curve) if i < wins[0]][:2]
        right = [curve[i] for i in curve if i > wins[0]][:2]
        sides = [side for side in (left, right) if side]
        if not sides or any(side[0].value < 0 for side in sides):
            return None
        trends = [side for side in sides if len(side) == 2]
        if all(
            far.value - near.value > self.band + math.hypot(near.margin(), far.margin())
            for near, far in trends
        ):
            return None
        # Measured against the second neighbours, since the first may be a spike itself.
        heights = [side[-1].value - curve[wins[0]].value for side in sides]
        return min(heights), wins[0]

    def _bracket(self, before: LeaderRange, after: LeaderRange) -> Bracket | None:
        below, above = before.leader, after.leader
        last_loss = [i for i in before.indices if above in self.beaten[i]][-1:]
        first_loss = [i for i in after.indices if below in self.beaten[i]][:1]
        if below == above or not last_loss or not first_loss:
            return None  # one of them was skipped there, so nothing was seen to cross
        both = [i for i in before.indices + after.indices if self.estimates.ratio(below, above, i)]
        rising = [i for i in both if i < first_loss[0]]
        falling = [i for i in reversed(both) if i > last_loss[0]]
        if last_loss[0] not in rising or first_loss[0] not in falling:
            return None
        low = self._last_ahead(below, above, rising, last_loss[0])
        high = self._last_ahead(above, below, falling, first_loss[0])
        # With a third kernel about, both ends may be sure of themselves and still overlap.
        if low >= high:
            low, high = last_loss[0], first_loss[0]
        return Bracket(below, above, low, high)

    def _last_ahead(self, a: int, b: int, inward: list[int], start: int) -> int:
        """Walk towards the crossover while `a` stays ahead.

        Stopping at the first failure makes this a fixed-sequence test, whose error rate does not
        grow with the number of sizes.
        """
        place = inward.index(start)
        while place > 0 and not self.ahead(a, b, inward[place]):
            place -= 1
        if self.ahead(a, b, inward[place]):
            while place + 1 < len(inward) and self.ahead(a, b, inward[place + 1]):
                place += 1
        return inward[place]
