"""Which sizes to measure next."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations, pairwise

from perfkit._machine.grid import distance
from perfkit._measure.scheduling.record import Record
from perfkit._results import Samples, usage
from perfkit._results.explaining import jumps, steps
from perfkit._results.stats.estimates import Estimates
from perfkit._results.stats.interval import FEWEST_BLOCKS
from perfkit._results.stats.ranking import Bracket, Ranking

# Visits for any size, and for one that stays in doubt.
USUAL_VISITS = 5
MOST_VISITS = 30
# No gap is split below the first. The second is fine enough at the ends of a bracket, as a share of
# it, and around a single win.
FINEST_GAP, FINE_ENOUGH = 0.015, 0.10
MOST_ADDED_SIZES = 100
# With more kernels than this, refining every pair would bury the sizes that matter.
FEW_KERNELS = 4


class Planner:
    """The visits that would help, given the samples at one moment."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._sizes = record.sizes
        self._visits = [record.visits[size] for size in self._sizes]
        self._samples = record.samples()
        self._ranking = Ranking(Estimates(self._samples, self._sizes, record.job.noise_band))

    def pressing(self) -> list[float]:
        """Visits that bear on which kernel is fastest where."""
        ranking = self._ranking
        wanted = [size for bracket in ranking.brackets for size in self._tighten(bracket)]
        return list(dict.fromkeys([*wanted, *self._settle_doubts(), *self._probe_spikes()]))

    def for_other_pairs(self) -> list[float]:
        """Visits that tighten crossovers between kernels that are not the fastest."""
        whole = self._ranking
        pairs = combinations(whole.kernels if len(whole.kernels) <= FEW_KERNELS else (), 2)
        contests = map(whole.among, pairs)
        brackets = (bracket for ranking in contests for bracket in ranking.brackets)
        return list(dict.fromkeys(size for bracket in brackets for size in self._tighten(bracket)))

    def for_cliffs(self) -> list[float]:
        """Visits that narrow a jump in one kernel's cost, or show whether it is one."""
        amounts = jumps.rising(self._record.work, self._sizes)
        hints = [(row, step) for row in self._samples for step in jumps.suspects(row, amounts)]
        hints.sort(key=lambda each: -abs(each[1].height))
        plans = filter(None, chain(self._follow_usage(), (self._close_in(*each) for each in hints)))
        return next(plans, [])

    def routine(self, precise: bool = False) -> list[float]:
        """Sizes with few visits or, if `precise`, with a band wider than the noise band."""
        ranking = self._ranking

        def wanted(index: int) -> bool:
            if self._visits[index] < USUAL_VISITS:
                return True
            times = (ranking.estimates.time(kernel, index) for kernel in ranking.by_size[index])
            wide = (time.margin() > ranking.band / 2 for time in times if time)
            return precise and self._visits[index] < MOST_VISITS and any(wide)

        least_seen = sorted(filter(wanted, ranking.by_size), key=self._visits.__getitem__)
        return [self._sizes[index] for index in least_seen]

    def seconds_for_rare_calls(self) -> float:
        """What the usual visits take, if each must hold a kernel's rare slow calls."""
        rows = zip(self._ranking.estimates.rare, self._samples, strict=True)
        cells = (
            (rare.at(c.median), c.median) for rare, row in rows if rare.share for c in row if c
        )
        return USUAL_VISITS * sum(2 * rare.gap * (1 + rare.share) * usual for rare, usual in cells)

    def unrefined(self) -> bool:
        """Whether a bracket is still so coarse that one more size would shrink it a lot."""
        return any(
            self._split(index, index + 1, FINE_ENOUGH) is not None
            for bracket in self._ranking.brackets
            if bracket.high - bracket.low <= 2
            for index in range(bracket.low, bracket.high)
        )

    def _follow_usage(self) -> Iterator[list[float]]:
        """Counts show where a cause begins without the noise that times have."""
        for row in self._samples:
            for i, cells in enumerate(pairwise(row)):
                if (
                    usage.changes(*cells)
                    and (size := self._split(i, i + 1, FINEST_GAP)) is not None
                ):
                    # A size's first visit may fault only because the heap was still growing.
                    high = self._sizes[i + 1]
                    is_early = high in self._record.grid.given and self._visits[i + 1] < 2
                    yield [high] if is_early else [size]
                    break

    def _close_in(self, row: Sequence[Samples], step: steps.Step) -> list[float]:
        """Both ends are visited in a row, since the machine may have been slower at one of them."""
        height = steps.paired_height(row, step)
        is_tested = height.blocks > 1
        if is_tested and height.value < steps.SUSPECT:
            return []
        is_likely = is_tested and height.value - height.error > steps.SUSPECT
        if is_likely or abs(step.height) > steps.BEYOND_DRIFT:
            splits = (self._split(i, i + 1, FINEST_GAP) for i in range(step.low, step.high))
            if added := [size for size in splits if size is not None]:
                return added
        is_settled = height.blocks >= FEWEST_BLOCKS and (
            steps.is_beyond_doubt(height) or height.value < steps.LEAST
        )
        is_spent = min(self._visits[step.low], self._visits[step.high]) >= MOST_VISITS
        if is_settled or is_spent or height.blocks >= 2 * USUAL_VISITS:
            return []
        return [self._sizes[step.low], self._sizes[step.high]]

    def _tighten(self, bracket: Bracket) -> Iterator[float]:
        """Move each end inward: by deciding the next size, or by adding one before it."""
        below, above, low, high = bracket
        gap, splitting = self._fine_gap(bracket), False
        for end, inner, a, b in ((low, low + 1, below, above), (high, high - 1, above, below)):
            hopeful = low < inner < high and self._could_get_ahead(a, b, inner)
            if hopeful and self._visits[inner] < FEWEST_BLOCKS:
                yield self._sizes[inner]
            elif (added := self._split(min(end, inner), max(end, inner), gap)) is not None:
                splitting = True
                yield added
            elif hopeful and self._visits[inner] < MOST_VISITS:
                yield self._sizes[inner]
        if not splitting:
            yield from (self._sizes[i] for i in range(low, high + 1) if self._is_rough(bracket, i))

    def _fine_gap(self, bracket: Bracket) -> float:
        width = distance(self._sizes[bracket.low], self._sizes[bracket.high])
        return max(FINEST_GAP, FINE_ENOUGH * width)

    def _is_rough(self, bracket: Bracket, index: int) -> bool:
        """Whether another visit would improve the estimate that rests on this size."""
        visits = self._visits[index]
        ratio = self._ranking.estimates.ratio(bracket.below, bracket.above, index)
        if ratio is None or visits >= MOST_VISITS:
            return False
        inside = bracket.low < index < bracket.high
        return visits < FEWEST_BLOCKS or (inside and ratio.margin() > self._ranking.band / 2)

    def _could_get_ahead(self, a: int, b: int, index: int) -> bool:
        ratio = self._ranking.estimates.ratio(a, b, index)
        if ratio is None:
            return False
        return ratio.value - ratio.error < -ratio._replace(error=0).margin(elsewhere=True)

    def _settle_doubts(self) -> Iterator[float]:
        """For each rival that looks faster than the leader but not clearly, its best size."""
        ranking = self._ranking
        for leader, indices in ranking.leader_ranges:
            best: dict[int, tuple[float, int]] = {}
            for index in indices:
                rival = ranking.by_size[index][0]
                ratio = ranking.estimates.ratio(leader, rival, index)
                if ratio and ratio.value > ranking.band and self._visits[index] < MOST_VISITS:
                    best[rival] = max(best.get(rival, (0.0, 0)), (ratio.value, index))
            yield from (self._sizes[index] for _, index in best.values())

    def _probe_spikes(self) -> Iterator[float]:
        for index in self._ranking.spikes:
            if self._visits[index] < FEWEST_BLOCKS:
                yield self._sizes[index]
                continue
            for low in (index - 1, index):
                inside = 0 <= low < len(self._sizes) - 1
                if inside and (added := self._split(low, low + 1, FINE_ENOUGH)) is not None:
                    yield added

    def _split(self, low: int, high: int, gap: float) -> float | None:
        sizes, grid = self._sizes, self._record.grid
        crowded = len(sizes) - len(grid.given) >= MOST_ADDED_SIZES
        if crowded or distance(sizes[low], sizes[high]) <= gap:
            return None
        size = grid.between(sizes[low], sizes[high])
        # A size that was tried and gave no timing is not tried again.
        tried = size is not None and self._record.visits[size] and size not in sizes
        return None if tried else size


class LaterPlanner(Planner):
    """For each process after the first, which repeats the sizes that the earlier ones chose.

    The process is the block, so one visit to each size tells more than many visits to a few.
    """

    def __init__(self, record: Record, may_add: bool) -> None:
        super().__init__(record)
        self._may_add = may_add

    def pressing(self) -> list[float]:
        brackets = self._ranking.brackets
        near = [i for _, _, low, high in brackets for i in range(low - 2, high + 3)]
        if unseen := [
            self._sizes[i] for i in near if i in self._ranking.by_size and not self._visits[i]
        ]:
            return unseen
        ends = ((start, b) for b in brackets if self._may_add for start in {b.low, b.high - 1})
        added = (self._split(start, start + 1, self._fine_gap(bracket)) for start, bracket in ends)
        return [size for size in added if size is not None]

    def for_other_pairs(self) -> list[float]:
        return []

    def for_cliffs(self) -> list[float]:
        """The first process may have had no time for them. The last adds no size of its own."""
        return super().for_cliffs() if self._may_add and all(self._visits) else []

    def routine(self, precise: bool = False) -> list[float]:
        return super().routine()
