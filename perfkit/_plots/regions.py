"""Who wins over which sizes, as a plot marks it."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from perfkit._results import Result
from perfkit._results.stats.interval import equal_limit


class Region(NamedTuple):
    """Sizes from `start` to `stop`, and the kernels that nothing beats there."""

    start: float
    stop: float
    kernels: list[int]
    contested: bool  # False where no other kernel ran
    indices: list[int]  # of the sizes in it


def is_tie(result: Result, region: Region) -> bool:
    """Whether its kernels are shown to be equal, and not only undivided."""
    sizes = result.n_range
    inside = [index for index in region.indices if region.start <= sizes[index] <= region.stop]
    return result._ranking.tie(region.kernels, inside)


def regions(result: Result) -> list[Region]:
    """Regions meet at crossovers. Where none was seen, a gap is left between them."""
    ranking, sizes = result._ranking, result.n_range.tolist()
    crossovers = result.crossovers()
    found: list[Region] = []
    for leader, indices in ranking.leader_ranges:
        region = _region(result, leader, indices)
        if len(ranking.leader_ranges) > 1:
            # The verdict names this leader, so only a near twin ties with it, not a noisy rival.
            near = [k for k in region.kernels if ranking.lead(leader, k, indices) <= ranking.band]
            region = region._replace(kernels=near)
        elif not any(ranking.leads_all(leader, index) for index in indices):
            region = _undecided(result, leader, indices)
        if found and crossovers:
            change = result.labels[found[-1].kernels[0]], result.labels[leader]
            if (crossovers[0].below, crossovers[0].above) == change:
                region = region._replace(start=crossovers.pop(0).size)
                found[-1] = found[-1]._replace(stop=region.start)
        found.append(region)
    if not found:
        return found

    # A leader's leader's range reaches the ends of the range even where it only ties there.
    first, last = ranking.leader_ranges[0], ranking.leader_ranges[-1]
    if len(found[0].kernels) == 1 and (tied := _tied_run(result, first.leader, first.indices)):
        edge = sizes[first.indices[len(tied)]]
        tie = _undecided(result, first.leader, tied)._replace(stop=edge)
        found[:1] = [tie, found[0]._replace(start=edge)]
    if len(found[-1].kernels) == 1 and (tied := _tied_run(result, last.leader, last.indices[::-1])):
        edge = sizes[last.indices[-1 - len(tied)]]
        tie = _undecided(result, last.leader, tied[::-1])._replace(start=edge)
        found[-1:] = [found[-1]._replace(stop=edge), tie]
    return [part for region in found for part in _without_false_wins(result, region)]


def _without_false_wins(result: Result, region: Region) -> Iterator[Region]:
    """Noise can leave a slow kernel unbeaten. Where another is well ahead of it, it has not won."""
    ranking, sizes, leader = result._ranking, result.n_range.tolist(), region.kernels[0]
    inside = [i for i in ranking.by_size if region.start <= sizes[i] <= region.stop]

    def is_behind(index: int) -> bool:
        return ranking.lead(leader, ranking.by_size[index][0], [index]) < -equal_limit(ranking.band)

    start = region.start
    for is_lost, group in groupby(inside if len(region.kernels) == 1 else (), is_behind):
        if is_lost and ((run := list(group))[1:] or run == inside):
            low = max([start, *(sizes[i] for i in inside if i < run[0])])
            high = min([region.stop, *(sizes[i] for i in inside if i > run[-1])])
            yield from [region._replace(start=start, stop=low)] * (start < low)
            rivals = sorted({ranking.by_size[index][0] for index in run})
            yield Region(low, start := high, [leader, *rivals], True, run)
    yield from [region._replace(start=start)] * (start < region.stop or start == region.start)


def _region(result: Result, leader: int, indices: list[int]) -> Region:
    ranking, sizes = result._ranking, result.n_range.tolist()
    rivals = {kernel for index in indices for kernel in ranking.by_size[index]} - {leader}
    level = [k for k in sorted(rivals) if not any(k in ranking.beaten[i] for i in indices)]
    return Region(sizes[indices[0]], sizes[indices[-1]], [leader, *level], bool(rivals), indices)


def _undecided(result: Result, leader: int, indices: list[int]) -> Region:
    """Where each rival loses at some size, but at no size all of them, they still stand."""
    region, ranking = _region(result, leader, indices), result._ranking
    standing = {k for i in indices for k in ranking.by_size[i] if k not in ranking.beaten[i]}
    others = region.kernels[1:] or sorted(standing - {leader})
    return region._replace(kernels=[leader, *others])


def _tied_run(result: Result, leader: int, inward: list[int]) -> list[int]:
    """The sizes before the first at which `leader` is ahead of all; none if it never is."""
    leads = (result._ranking.leads_all(leader, index) for index in inward)
    return inward[: next((place for place, has_lead in enumerate(leads) if has_lead), 0)]
