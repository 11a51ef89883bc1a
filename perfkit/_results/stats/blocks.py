"""From samples to blocks: the stretches of timing that count as independent."""

import math
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from statistics import fmean, median, median_low
from typing import NamedTuple

from perfkit._results.samples import Samples

# A sample is slow if it takes this many times the usual. Slow ones are the kernel's own if they
# add this share to its time even without the slowest. An idle machine's stalls add about 0.2%.
SLOW, OWN_SHARE = 2, 0.05
_ALIKE = math.log(1.25)
ENOUGH_SAMPLES = 200  # to meet a cost that one call in 50 pays


class RareCalls(NamedTuple):
    """A cost that few of a kernel's calls pay. The default says that it has none."""

    share: float = 0.0  # what they add to its usual time
    gap: float = 0.0  # samples from one to the next
    most_s: float = 0.0  # what they would add to a call, were each like the slowest
    recurring: float = 0.0  # the log of their factor on its time, without the slowest
    is_open: bool = False  # whether more samples may yet show some

    def at(self, usual_s: float) -> "RareCalls":
        """For a size that has not shown them. A slow call there is unlikely to add more seconds."""
        share = min(self.share, self.most_s / usual_s)
        return self._replace(share=share) if share > OWN_SHARE else RareCalls()

    def is_like(self, other: "RareCalls") -> bool:
        """Slow calls that two kernels meet alike are the machine's, and cancel in their ratio."""
        return abs(self.recurring - other.recurring) < _ALIKE

    def doubt(self, cell: Samples) -> float:
        """As a standard error: half of what one slow sample more or fewer does to its log time."""
        added = _slow(cell).values()
        total = len(cell) + sum(added)
        more = self.share * min(self.gap, len(cell)) / total
        return max(math.log1p(more), -math.log1p(-max(added, default=0) / total)) / 2


def rare_calls(cells: Iterable[Samples]) -> RareCalls:
    """In cells of one kernel that perfkit timed."""
    known = [cell for cell in cells if cell.rounds and not cell._lacked_cores]
    added, count = [each for c in known for each in _slow(c).values()], sum(map(len, known))
    if (recurring := sum(added) - max(added, default=0)) <= OWN_SHARE * count:
        # One slow sample may be a stall, and only more calls can tell.
        return RareCalls(is_open=0 < count < ENOUGH_SAMPLES or sum(added) > OWN_SHARE * count)
    # The slower ones make up most of the cost, so the gap is weighed by it.
    gap = count * sum(each**2 for each in sorted(added)[:-1]) / recurring / sum(added)
    most_s = max(c.seconds[i] for c in known for i in _slow(c)) * len(added) / count
    return RareCalls(sum(added) / count, gap, most_s, math.log1p(recurring / count))


# A sweep analyses its samples after every few visits, and most are the same objects as before.
@lru_cache(maxsize=4096)
def blocks(cells: tuple[Samples, ...], by_process: bool, is_uneven: bool) -> dict[Hashable, float]:
    """For each visit or process, a cell's log time, or the log ratio of two cells that share it."""
    groups = [_groups(cell, by_process, is_uneven) for cell in cells]
    if is_uneven:  # every sample counts, even from a visit that the other kernel sat out
        keys = list(groups[0] | groups[-1])
        logs = [_pulls([own.get(key, ()) for key in keys]) for own in groups]
    else:
        keys = [key for key in groups[0] if key in groups[-1]]
        typical = fmean if all(cell.waited_seconds for cell in cells) else median
        logs = [[math.log(typical(own[key])) for key in keys] for own in groups]
    return {key: first - sum(rest) for key, first, *rest in zip(keys, *logs, strict=True)}


def _pulls(groups: Sequence[Sequence[float]]) -> list[float]:
    """The log of the mean of all samples, moved by how hard each block pulls at it.

    Most blocks may lack a rare slow call, so a mean of their own logs would be too low.
    """
    total, count = sum(map(sum, groups)), sum(map(len, groups))
    pulls = (sum(times) / total - len(times) / count for times in groups)
    return [math.log(total / count) + len(groups) * pull for pull in pulls]


@lru_cache(maxsize=1024)
def _groups(cell: Samples, by_process: bool, with_slow: bool) -> dict[Hashable, list[float]]:
    keys = cell.processes if by_process else cell.visits or cell.rounds
    stalls = () if with_slow or not cell.waited_seconds else _slow(cell)
    groups: dict[Hashable, list[float]] = {}
    for place, (key, seconds) in enumerate(
        zip(keys or range(len(cell)), cell.seconds, strict=True)
    ):
        if place not in stalls:
            groups.setdefault(key, []).append(seconds)
    return groups


@lru_cache(maxsize=1024)
def _slow(cell: Samples) -> dict[int, float]:
    """By place, how many usual samples each slow one adds. A whole visit that is slow has none."""
    if max(cell.seconds) < SLOW * (middle := median_low(cell.seconds)):
        return {}
    visits, times = cell.visits or range(len(cell)), _groups(cell, False, True)
    usual = {v: max(middle, min(each) if each[1:] else 0) for v, each in times.items()}
    ratios = (s / usual.get(v, middle) for s, v in zip(cell.seconds, visits, strict=True))
    return {place: ratio - 1 for place, ratio in enumerate(ratios) if ratio >= SLOW}
