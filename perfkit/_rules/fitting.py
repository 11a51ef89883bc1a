"""From timings to the smallest rule that is about as good as the best. See docs/method.md."""

import math
from collections.abc import Sequence
from itertools import pairwise, permutations
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfkit._rules.regret import regrets
from perfkit._rules.rule import FEATURES, Choice, Rule, feature
from perfkit._rules.timings import (
    Demand,
    Floats,
    Timings,
    filled,
    gathered,
    points_of,
    round_numbers,
    seconds_of,
    stacked,
)

TOLERANCE = 0.02
MOST_BRANCHES = 64
_USUAL_BRANCHES, _POOR_MEAN, _POOR_WORST = (8, 12, 24), 0.03, 0.25  # the next, while rules are poor
_WORST_PER_MEAN = 4  # the worst regret gets this many times the tolerance
_ERRORS = 3  # and not 2, since the other rule is the best of many
_LINE_BINS, _MAP_BINS, _MAP_CUTS = 200, 48, 400
_CALLED_SHARE = 0.95
_MOST_REGRET, _FORBIDDEN = 1e4, 1e6


class NoRuleError(ValueError):
    pass


def fit(
    rows: Sequence[Timings],
    max_branches: int | None = None,
    tolerance: float = TOLERANCE,
    demand: Demand | None = None,
) -> Rule:
    """For one row of timings, or a map's. No choice gets a point where it did not run."""
    check_limits(max_branches, tolerance)
    table, points = filled(rows), rows[0] if rows[0].y is None else stacked(rows)
    table, points = (_weighed(each, rows, demand) for each in (table, points))
    losses, shown = regrets(table), regrets(table, shown=True)
    costs = np.where(np.isinf(losses), _FORBIDDEN, np.minimum(losses, _MOST_REGRET) * table.weights)
    plans = [("x",)] if table.y is None else list(permutations(FEATURES[1:], 2))
    bins = {on: _bins(table, on) for plan in plans for on in plan}
    for most in [max_branches] if max_branches else _USUAL_BRANCHES:
        offers = zip(*(_best_rules(table, costs, plan, bins, most) for plan in plans), strict=True)
        best = [min(same_size, key=lambda offer: round(offer[0], 6)) for same_size in offers]
        rules = [rule for total, rule in best if total < _FORBIDDEN / 2]
        scores = [
            (r @ table.weights, r.max()) for r in (_under(each, table, shown) for each in rules)
        ]
        # Along a slanted boundary, a map's worst stays large however many branches there are.
        if rules and scores[-1][0] < _POOR_MEAN and (plans[1:] or scores[-1][1] < _POOR_WORST):
            break
    if not rules:
        branches = "branches" if most > 1 else "branch"
        raise NoRuleError(
            f"every rule with at most {most} {branches} chooses something where it "
            "failed or was not timed; raise max_branches"
        )
    limits = np.add(scores[-1], [tolerance, _WORST_PER_MEAN * tolerance])
    close = (rule for rule, score in zip(rules, scores, strict=True) if (score <= limits).all())
    rule = next(rule for rule in close if _shown_loss(rule, rules[-1], points) <= tolerance)
    rule = _rounded(rule, table, losses, np.ones(len(table.x), bool), tolerance)
    return rule if isinstance(rule, Rule) else Rule([(0, rule)], on="x")


def _weighed(table: Timings, rows: Sequence[Timings], demand: Demand | None) -> Timings:
    """Weights that add up to 1. Sizes without calls keep a little, so that they get a fair rule."""
    weights, timed = table.weights / (table.weights.sum() or 1), table.weights > 0
    if demand is not None and (seconds := seconds_of(rows, demand)).any():
        called = gathered(points_of(table)[timed], demand.points, seconds / seconds.sum())
        weights[timed] += _CALLED_SHARE * (called - weights[timed])
    return table._replace(weights=weights)


def check_limits(max_branches: Any, tolerance: Any) -> None:
    is_count = isinstance(max_branches, Integral) and not isinstance(max_branches, bool)
    if max_branches is not None and not (is_count and 1 <= max_branches <= MOST_BRANCHES):
        raise ValueError(f"max_branches must be from 1 to {MOST_BRANCHES}, got {max_branches!r}")
    if isinstance(tolerance, bool) or not isinstance(tolerance, Real) or not float(tolerance) >= 0:
        raise ValueError(f"tolerance must be 0 or more, as 0.02 for 2%, got {tolerance!r}")


def cut_costs(values: Any, weights: Floats, sides: Floats, cuts: Any) -> tuple[Floats, Floats]:
    """The worst and the mean regret of each cut. `sides` holds the regrets below it, and above."""
    order = np.argsort(values)
    split, sides = np.searchsorted(values[order], cuts), sides[:, order]

    def combined(how: np.ufunc, left: Floats, right: Floats) -> Floats:
        before = how.accumulate(np.append(0, left))
        after = how.accumulate(np.append(0, right[::-1]))[::-1]
        return np.asarray(how(before, after)[split])

    shares = np.multiply(sides, weights[order], out=sides.copy(), where=np.isfinite(sides))
    return combined(np.maximum, *sides), combined(np.add, *shares)


def plateau(cuts: list[float], worst: Floats, mean: Floats, tolerance: float) -> tuple[float, ...]:
    """The roundest of the cuts that are about as good as the best, then the least and greatest."""
    # Where one size sets the worst case whatever the cut, the mean still tells them apart.
    good = worst <= worst.min() + tolerance
    first = last = int(np.argmin(np.where(good, mean, np.inf)))
    good &= mean <= mean[first] + tolerance
    while first > 0 and good[first - 1]:
        first -= 1
    while last + 1 < len(cuts) and good[last + 1]:
        last += 1
    best = min(range(first, last + 1), key=lambda i: (_clutter(cuts[i]), worst[i], mean[i]))
    return cuts[best], cuts[first], cuts[last]


def _clutter(value: float) -> tuple[int, bool, bool]:
    """Least for no threshold at all; then few digits, and of those 1, then a final 5."""
    if value in (0, math.inf):
        return 0, value == 0, False
    digits = repr(abs(float(value))).partition("e")[0].replace(".", "").strip("0")
    return len(digits), digits != "1", digits[-1] != "5"


def _bins(table: Timings, on: str) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The values at which a rule may cut, and the bin of each point. Failures have their own."""
    values, count = feature(on, table.x, table.y), _LINE_BINS if table.y is None else _MAP_BINS
    order = np.argsort(table.x, kind="stable") if on == "y" else np.arange(len(values))
    changes = np.diff(np.isnan(table.logs[:, order]), axis=1).any(axis=0) & (on != "x * y")
    distinct, which = np.unique(values, return_inverse=True)
    shares = np.bincount(which, table.weights).cumsum()
    evenly = distinct[np.searchsorted(shares[:-1], np.arange(count) / count)]
    borders = np.unique(values[order][1:][changes])
    starts = np.unique([*evenly, *borders[:: 1 + len(borders) // (2 * count)]])
    return starts, np.searchsorted(starts, values, "right") - 1


def _best_rules(
    table: Timings, costs: Floats, plan: Sequence[str], bins: Any, most: int
) -> list[tuple[float, Any]]:
    """The least cost and its rule, for 1 to `most` branches. `plan` cuts bands, then each band."""
    starts, outer = bins[plan[0]]
    inner = bins[plan[1]][1] if plan[1:] else np.zeros_like(outer)
    cells = np.zeros((len(starts) + 1, inner.max() + 1, len(costs)))
    np.add.at(cells, (outer + 1, inner), costs.T)
    sums = np.minimum(cells, _FORBIDDEN).cumsum(axis=0)
    firsts, ends = np.triu_indices(len(sums), 1)
    # The least cost of each band, by its number of branches and its last choice.
    paths = np.zeros((most if plan[1:] else 1, len(costs), len(firsts)))
    for column in sums.transpose(1, 2, 0):
        paths[1:] = np.minimum(paths[1:], paths[:-1].min(axis=1, keepdims=True))
        paths += column[:, ends] - column[:, firsts]
    bands = np.full((most, len(sums), len(sums)), np.inf)
    bands[: len(paths), firsts, ends] = paths.min(axis=1)
    least, last = np.full((most + 1, len(sums)), np.inf), {}
    least[:, 0] = 0
    for count in range(1, most + 1):
        offers = (least[count - 1 :: -1, :, None] + bands[:count]).reshape(-1, len(sums))
        least[count, 1:], last[count] = offers.min(axis=0)[1:], offers.argmin(axis=0)

    def rule(count: int) -> Rule | Choice:
        steps, end = [], len(starts)
        while end:
            extra, first = divmod(int(last[count][end]), len(sums))
            own = costs * ((first <= outer) & (outer < end))
            to = table.choices[own.sum(axis=1).argmin()]
            to = _best_rules(table, own, plan[1:], bins, extra + 1)[-1][1] if extra else to
            steps.append((starts[first].item(), to))
            count, end = count - extra - 1, first
        whole = Rule(steps[::-1], on=plan[0])
        return whole if whole[1:] else whole.branches[0][1]

    return [(least[count, -1], rule(count)) for count in range(1, most + 1)]


def _under(rule: Rule | Choice, table: Timings, losses: Floats) -> Floats:
    if isinstance(rule, Choice):
        return np.asarray(losses[table.choices.index(rule)])
    places = np.searchsorted(
        [start for start, _ in rule[1:]], feature(rule.on, table.x, table.y), "right"
    )
    each = np.array([_under(to, table, losses) for _, to in rule.branches])
    return np.asarray(each[places, np.arange(len(places))])


def _shown_loss(rule: Rule | Choice, other: Rule | Choice, points: Timings) -> float:
    """Lags that no one size shows may add up to one that is shown, since errors partly cancel."""
    behind = np.nan_to_num(_under(rule, points, points.logs) - _under(other, points, points.logs))
    errors = np.hypot(*(_under(each, points, points.errors) for each in (rule, other)))
    weights = points.weights / points.weights.sum()
    return float(weights @ behind - _ERRORS * np.linalg.norm((weights * errors)[behind != 0]))


def _rounded(
    rule: Rule | Choice, table: Timings, losses: Floats, inside: Any, tolerance: float
) -> Rule | Choice:
    """With each cut moved to the roundest number that costs about as little as any."""
    if isinstance(rule, Choice):
        return rule
    values, targets = feature(rule.on, table.x, table.y), [to for _, to in rule.branches]
    edges = [*(start for start, _ in rule), math.inf]
    for place in range(1, len(rule)):
        near = inside & (edges[place - 1] <= values) & (values < edges[place + 1])
        if not near.any():
            continue  # an outer cut has moved past it
        sides = np.array([_under(to, table, losses)[near] for to in targets[place - 1 : place + 1]])
        numbers = values[near] if table.y is None else round_numbers(values[near], _MAP_CUTS)
        cuts = sorted({*numbers[numbers > values[near].min()].tolist(), edges[place]})
        worst, mean = cut_costs(values[near], table.weights[near], sides, cuts)
        # One noisy size must not pull the cut far from where the mean wants it.
        worst[mean > mean.min() + tolerance / _WORST_PER_MEAN / len(rule) ** 2] = np.inf
        edges[place] = plateau(cuts, worst, mean, tolerance)[0]
    parts = [inside & (low <= values) & (values < high) for low, high in pairwise(edges)]
    inner = [
        _rounded(to, table, losses, p, tolerance) for to, p in zip(targets, parts, strict=True)
    ]
    return Rule(zip(edges, inner, strict=False), on=rule.on)
