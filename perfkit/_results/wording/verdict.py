"""A result in words."""

import math
from collections.abc import Iterable, Sequence
from statistics import mode

from perfkit._results.stats.crossovers import Crossover
from perfkit._results.stats.interval import Estimate, equal_limit, mean
from perfkit._results.stats.ranking import LeaderRange, Ranking
from perfkit._results.wording.units import (
    format_percent,
    format_ratio,
    format_size,
    format_sizes,
    format_time,
    join_words,
)

NO_SPREAD = "These timings have no spread, so noise cannot be ruled out."
_NEVER_TOGETHER = "No two kernels were timed at the same size."
_MOST_GAPS_NAMED = 3


def verdict(
    ranking: Ranking, labels: Sequence[str], sizes: Sequence[float], crossovers: Sequence[Crossover]
) -> str:
    if len({kernel for ranked in ranking.by_size.values() for kernel in ranked}) < 2:
        return alone(ranking, labels, sizes)
    if len(ranking.leader_ranges) == 1:
        sentences = _one_leader(ranking, labels, sizes, ranking.leader_ranges[0])
    else:
        sentences = _changes(ranking, labels, sizes, crossovers)
        sentences += _open_questions(ranking, labels, sizes)
    sentences += _load(ranking, labels, sizes)
    sentences += disagreements(ranking, labels, sizes)
    sentences += [
        f"'{labels[kernel]}' also wins at {format_size(sizes[index])} alone, which the sizes "
        "around it do not support."
        for index, kernel in sorted(ranking.spikes.items())
    ]
    sentences += _gaps(ranking, labels, sizes)
    if not ranking.has_spread:
        sentences.append(NO_SPREAD)
    return " ".join(sentences)


def alone(ranking: Ranking, labels: Sequence[str], sizes: Sequence[float]) -> str:
    """Where no size has the timings of two kernels."""
    if len(timed := {ranked[0] for ranked in ranking.by_size.values()}) != 1:
        return _NEVER_TOGETHER if timed else "Nothing was measured."
    (kernel,) = timed
    ends = sorted({min(ranking.by_size), max(ranking.by_size)})
    times = [
        format_time(ranking.estimates.seconds(kernel, index))
        + (f" at {format_size(sizes[index])}" if len(sizes) > 1 else "")
        for index in ends
    ]
    return f"'{labels[kernel]}' takes {join_words(times)}; no other kernel was timed."


def _changes(
    ranking: Ranking, labels: Sequence[str], sizes: Sequence[float], crossovers: Sequence[Crossover]
) -> list[str]:
    sentences = [f"{crossover}." for crossover in crossovers]
    if len(crossovers) < len(ranking.leader_ranges) - 1:
        spans = []
        for leader, indices in ranking.leader_ranges:
            first, last = format_size(sizes[indices[0]]), format_size(sizes[indices[-1]])
            where = f"at {first}" if len(indices) == 1 else f"from {first} to {last}"
            spans.append(f"'{labels[leader]}' {where}")
        opening = "Of" if crossovers else "No crossover was seen; of"
        sentences.append(f"{opening} the kernels that ran, nothing beats {join_words(spans)}.")
    return sentences


def _open_questions(ranking: Ranking, labels: Sequence[str], sizes: Sequence[float]) -> list[str]:
    """Where a rival looks much faster than the leader, but noise leaves that in doubt."""
    bracketed = {i for bracket in ranking.brackets for i in range(bracket.low, bracket.high + 1)}
    doubts: dict[int, list[float]] = {}
    for first_leader, indices in ranking.leader_ranges:
        # A range lasts until its leader is beaten outright, some way past the crossover.
        successors = [b for b in ranking.brackets if b.below == first_leader and b.high in indices]
        for index in sorted(set(indices) - bracketed):
            leader = next((b.above for b in successors if index > b.high), first_leader)
            rival = ranking.by_size[index][0]
            ratio = ranking.estimates.ratio(leader, rival, index)
            if ratio and ratio.value > equal_limit(ranking.band):
                doubts.setdefault(rival, []).append(sizes[index])
    return [
        f"Too noisy to say whether '{labels[rival]}' wins at {format_sizes(where)}."
        for rival, where in doubts.items()
    ]


def _gaps(ranking: Ranking, labels: Sequence[str], sizes: Sequence[float]) -> list[str]:
    """What was never compared, since a verdict is often read without the warnings."""
    missing: dict[tuple[float, ...], list[int]] = {}
    for kernel in ranking.kernels:
        if where := tuple(sizes[i] for i, ran in ranking.by_size.items() if kernel not in ran):
            missing.setdefault(where, []).append(kernel)
    sentences = [
        f"{quoted(labels, kernels)} {'was' if len(kernels) == 1 else 'were'} not timed"
        + ("." if len(where) == len(ranking.by_size) else f" at {format_sizes(where)}.")
        for where, kernels in missing.items()
    ]
    if len(sentences) > _MOST_GAPS_NAMED:
        sentences = [f"{sum(map(len, missing.values()))} kernels were not timed at every size."]
    if untimed := [size for index, size in enumerate(sizes) if index not in ranking.by_size]:
        sentences.append(f"Nothing was timed at {format_sizes(untimed)}.")
    return sentences


def _one_leader(
    ranking: Ranking, labels: Sequence[str], sizes: Sequence[float], leader_range: LeaderRange
) -> list[str]:
    leader, indices = leader_range
    compared = {
        rival: ratios
        for rival in ranking.kernels
        if rival != leader
        and (ratios := [r for i in indices if (r := ranking.estimates.ratio(rival, leader, i))])
    }
    if not compared:
        return [_NEVER_TOGETHER]
    level = [k for k in compared if not any(k in ranking.beaten[i] for i in indices)]
    several = len(ranking.by_size) > 1
    if not level:
        leads = [
            min(ratio.value for ratio in ratios)
            for index in indices
            if (ratios := [r for k in compared if (r := ranking.estimates.ratio(k, leader, index))])
        ]
        most = format_ratio(math.exp(max(leads)))
        if not several:
            runner_up = min(compared, key=lambda rival: compared[rival][0].value)
            return [f"'{labels[leader]}' is fastest: '{labels[runner_up]}' takes {most} as long."]
        whole = all(all(ranking.samples[kernel]) for kernel in (leader, *compared))
        if all(ranking.beaten[i] >= set(ranking.by_size[i]) - {leader} for i in indices):
            where = "at every size" if whole else "wherever it was compared"
            claim = f"is fastest {where}, by up to {most}"
        elif ahead := [sizes[i] for i in indices if ranking.leads_all(leader, i)]:
            # As the strip along a plot's top shows it.
            first, last = format_size(ahead[0]), format_size(ahead[-1])
            where = f"from {first} to {last}" if ahead[1:] else f"at {first}"
            if len(ahead) < sum(ahead[0] <= sizes[i] <= ahead[-1] for i in indices):
                where += ", though not clearly at every size between"
            claim = f"is fastest {where}, and clearly slower nowhere"
        else:
            claim = "is never clearly slower than another, but at no size clearly ahead of all"
        opening = "No crossover in this range" if whole else "No crossover was seen"
        return [f"{opening}: '{labels[leader]}' {claim}.", *_open_questions(ranking, labels, sizes)]

    sentences = [_no_winner(ranking, labels, sizes, [leader, *level], indices)]
    if slower := [kernel for kernel in compared if kernel not in level]:
        verb = "is" if len(slower) == 1 else "are"
        where = " at some or all sizes" if several else ""
        sentences.append(f"{quoted(labels, slower)} {verb} slower{where}.")
    return sentences


def _no_winner(
    ranking: Ranking,
    labels: Sequence[str],
    sizes: Sequence[float],
    kernels: list[int],
    indices: list[int],
) -> str:
    names, (first, *others) = quoted(labels, kernels), kernels
    limit = format_percent(equal_limit(ranking.band))
    if not (unclear := [index for index in indices if not ranking.tie(kernels, [index])]):
        where = " at every size" if len(ranking.by_size) > 1 else ""
        return f"A tie: {names} differ by less than {limit}{where}."
    ratios = [r for i in unclear for k in others if (r := ranking.estimates.ratio(k, first, i))]
    if not all(ratio.has_spread for ratio in ratios):
        return f"It is unclear whether {names} differ."
    if any(ranking.samples[kernel][index]._lacked_cores for kernel in kernels for index in unclear):
        return f"It is unclear whether {names} differ."
    means = [
        mean([r for i in indices if (r := ranking.estimates.ratio(k, first, i))]) for k in others
    ]
    if all(each.value - each.margin(ranking.miss, True) > ranking.band for each in means):
        least = format_ratio(math.exp(min(each.value for each in means)))
        return (
            f"'{labels[first]}' is fastest on average over the sizes, by {least}, though the "
            "timings of no single size show it."
        )
    unseen = format_ratio(max(ratio.band(ranking.miss_for(ratio))[2] for ratio in map(_up, ratios)))
    where = f" at {format_sizes([sizes[i] for i in unclear])}" if len(ranking.by_size) > 1 else ""
    elsewhere = " At the other sizes they tie." if len(unclear) < len(indices) else ""
    return (
        f"Too noisy to say: it is unclear whether {names} differ{where}, since a factor of up to "
        f"{unseen} could have gone unseen.{elsewhere} Measure for longer, or on a quieter machine."
    )


def _up(ratio: Estimate) -> Estimate:
    return ratio._replace(value=abs(ratio.value))


def open_by_load(ranking: Ranking) -> list[tuple[int, int]]:
    """The kernels and indices at which other programs' load leaves a comparison open."""
    return [
        (kernel, index)
        for index, ranked in ranking.by_size.items()
        for kernel in set(ranked) - ranking.beaten[index]
        if ranking.samples[kernel][index]._lacked_cores and ranking.beaten[index] < {*ranked[1:]}
    ]


def _load(ranking: Ranking, labels: Sequence[str], sizes: Sequence[float]) -> list[str]:
    if not (cells := open_by_load(ranking)):
        return []
    where = f" at {format_sizes(sorted({sizes[i] for _, i in cells}))}" if sizes[1:] else ""
    names = quoted(labels, {kernel for kernel, _ in cells})
    return [f"Undecided{where}, since other programs were using the cores that {names} needed."]


def disagreements(ranking: Ranking, labels: Sequence[str], sizes: Sequence[float]) -> list[str]:
    """Where one kernel is the fastest in some processes, and another in the rest."""
    found: dict[tuple[int, int], dict[float, tuple[int, int]]] = {}
    for index, ranked in ranking.by_size.items():
        a, b = min(ranked[:2]), max(ranked[:2])
        if a != b and (counts := ranking.estimates.groups(a, b, index)):
            found.setdefault((a, b), {})[sizes[index]] = counts
    sentences = []
    for (a, b), by_size in found.items():
        first, second = mode(by_size.values())
        sentences.append(
            f"The processes fall into groups that disagree at {format_sizes(list(by_size))}: "
            f"'{labels[a]}' is faster in {first} of them and '{labels[b]}' in {second}."
        )
    return sentences


def quoted(labels: Sequence[str], kernels: Iterable[int], last: str = "and") -> str:
    return join_words([f"'{labels[kernel]}'" for kernel in sorted(kernels)], last)
