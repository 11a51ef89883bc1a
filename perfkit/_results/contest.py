"""Which kernel leads over which sizes, and between which sizes the lead changes."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from perfkit._results.estimates import MISS, Estimate, Estimates
from perfkit._results.samples import Samples

# One process cannot see how the next would differ. Its log ratios are taken to vary by this share
# of the noise band, plus this share of the variance that was seen between visits.
PROCESS_SHARE_OF_BAND = 1 / 3
PROCESS_SHARE_OF_VISITS = 1 / 2
_NORMAL_95 = 1.96
# A tie means little once differences this large, or three noise bands, could have gone unseen.
_TOO_NOISY = 0.10


class Reign(NamedTuple):
    """A run of sizes, as indices, over which nothing clearly beats `leader`."""

    leader: int
    indices: list[int]


class Bracket(NamedTuple):
    """A change of leader, which lies between the sizes with indices `low` and `high`."""

    below: int
    above: int
    low: int
    high: int


class Contest:
    """The comparison of some of the kernels in a table of samples (kernels x sizes)."""

    def __init__(
        self,
        samples: Sequence[Sequence[Samples]],
        noise_band: float,
        kernels: Sequence[int] | None = None,
        estimates: Estimates | None = None,
    ) -> None:
        self.samples = samples
        self.kernels = range(len(samples)) if kernels is None else kernels
        self.estimates = estimates or Estimates(samples)
        self.band = math.log1p(noise_band)
        self.large = max(math.log1p(_TOO_NOISY), 3 * self.band)
        # For each size with any timing, the kernels that ran there, fastest first.
        self.ranking: dict[int, list[int]] = {}
        for index in range(len(samples[0])):
            times = sorted((samples[k][index].median, k) for k in self.kernels if samples[k][index])
            if times:
                self.ranking[index] = [kernel for _, kernel in times]
        pairs = len(self.kernels) * (len(self.kernels) - 1) // 2
        # Bonferroni's correction; a power of two keeps the quantiles cached as sizes are added.
        self.miss = MISS / (1 << max(0, pairs * len(self.ranking) - 1).bit_length())

    def beats(self, a: int, b: int, index: int) -> bool:
        """Whether `a` is faster than `b` by more than the noise band, beyond doubt."""
        ratio = self.estimates.ratio(a, b, index)
        if ratio is None or ratio.value >= -self.band:
            return False
        return ratio.value + ratio.margin(self.miss) < -self.band

    @cached_property
    def has_spread(self) -> bool:
        """Whether every timing has a known error, which a bare value from another tool lacks."""
        cells = (self.samples[k][index] for index, ranked in self.ranking.items() for k in ranked)
        return all(cell._has_spread for cell in cells)

    def process_margin(self, ratio: Estimate) -> float:
        """The part of a log ratio's margin that more measuring in this process cannot remove."""
        variance = (PROCESS_SHARE_OF_BAND * self.band) ** 2
        return _NORMAL_95 * math.sqrt(variance + PROCESS_SHARE_OF_VISITS * ratio.visit_variance)

    def ahead(self, a: int, b: int, index: int) -> bool:
        """Whether `a` is faster than `b` at all, and would be in another process."""
        ratio = self.estimates.ratio(a, b, index)
        if ratio is None:
            return False
        return ratio.value + math.hypot(ratio.margin(), self.process_margin(ratio)) < 0

    @cached_property
    def beaten(self) -> dict[int, set[int]]:
        """For each size, the kernels that another one clearly beats."""
        return {
            index: {
                kernel
                for place, kernel in enumerate(ranked)
                if any(self.beats(rival, kernel, index) for rival in ranked[:place])
            }
            for index, ranked in self.ranking.items()
        }

    @property
    def reigns(self) -> list[Reign]:
        return self._reigns_and_spikes[0]

    @property
    def spikes(self) -> dict[int, int]:
        """Wins at a single size, which its neighbours do not support: index to kernel."""
        return self._reigns_and_spikes[1]

    @cached_property
    def brackets(self) -> list[Bracket]:
        found = (self._bracket(before, after) for before, after in pairwise(self.reigns))
        return [bracket for bracket in found if bracket]

    @cached_property
    def _reigns_and_spikes(self) -> tuple[list[Reign], dict[int, int]]:
        spikes: dict[int, int] = {}
        while True:
            indices = [index for index in self.ranking if index not in spikes]
            reigns = self._fewest_reigns(indices)
            found = [
                (*spike, reign.leader)
                for place, reign in enumerate(reigns)
                if (spike := self._spike(reigns, place, indices))
            ]
            if not found:
                return reigns, spikes
            # One at a time, the sharpest first: a spike makes its neighbour look like one too.
            _, index, kernel = max(found)
            spikes[index] = kernel

    def _fewest_reigns(self, indices: list[int]) -> list[Reign]:
        # A kernel too noisy to be beaten must not hide a crossover unless it is ever the fastest.
        contenders = {self.ranking[index][0] for index in indices}
        runs: list[tuple[set[int], list[int]]] = []
        for index in indices:
            standing = contenders.intersection(self.ranking[index]) - self.beaten[index]
            if runs and runs[-1][0] & standing:
                runs[-1][0].intersection_update(standing)
                runs[-1][1].append(index)
            elif standing:
                runs.append((standing, [index]))
        return [Reign(self._quickest(standing, run), run) for standing, run in runs]

    def _quickest(self, kernels: set[int], indices: list[int]) -> int:
        def total(kernel: int) -> float:
            return sum(math.log(self.samples[kernel][index].median) for index in indices)

        return min(sorted(kernels), key=total)

    def _spike(
        self, reigns: list[Reign], place: int, indices: list[int]
    ) -> tuple[float, int] | None:
        """The height and index of a reign that rests on one size, against the trend around it."""
        kernel = reigns[place].leader
        rivals = {reigns[i].leader for i in (place - 1, place + 1) if 0 <= i < len(reigns)}
        at_edge = place in (0, len(reigns) - 1)
        only_reign = sum(reign.leader == kernel for reign in reigns) == 1
        if len(rivals) != 1 or (at_edge and only_reign):
            return None
        (rival,) = rivals
        curve = {i: ratio for i in indices if (ratio := self.estimates.ratio(kernel, rival, i))}
        wins = [i for i in reigns[place].indices if self.beats(kernel, rival, i)]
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

    def _bracket(self, before: Reign, after: Reign) -> Bracket | None:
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
