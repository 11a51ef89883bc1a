"""What rules cost on one set of timings."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from perfkit._results import Result
from perfkit._results.calls import Calls
from perfkit._results.choosing.regret import loss_in_words
from perfkit._results.map import Map
from perfkit._results.wording.sheet import Sheet
from perfkit._results.wording.units import MISSING, format_size, format_sizes
from perfkit._rules.regret import Cost, beside_thresholds, cost, regret_at_points
from perfkit._rules.rule import Choice, Rule
from perfkit._rules.timings import Floats, Timings, at_points, converted, seconds_of, stacked

_MOST_REMEMBERED = 64


class Scores:
    """A result, and its timings laid out over what rules test."""

    def __init__(
        self, result: Result | Map, rows: Sequence[Timings], calls: Calls | None = None
    ) -> None:
        self.result, self.timings = result, rows[0] if rows[0].y is None else stacked(rows)
        self._costs: dict[Rule, Cost] = {}  # a drag asks for the same rivals again and again
        self.called: Timings | None = None
        if calls and (seconds := seconds_of(rows, calls._demand)).any():
            self.called = at_points(rows, calls._demand.points)._replace(weights=seconds)

    def winners(self) -> list[Choice]:
        """Those that were the fastest at some size."""
        logs = self.timings.logs[:, self.timings.weights > 0]
        return [self.timings.choices[k] for k in np.unique(np.nanargmin(logs, axis=0))]

    def line(self, rule: Rule, places: Floats) -> tuple[Floats, Floats]:
        """The regret to draw, with its jump at each threshold. `places` has one for each size."""
        work, regrets = self.timings.x, regret_at_points(rule.choice, self.timings)
        if sides := beside_thresholds(rule.choice, self.timings):
            amounts, costs = zip(*sides, strict=True)
            places = np.append(places, converted(amounts, work, places))
            regrets = np.append(regrets, costs)
        order = np.argsort(places, kind="stable")
        return places[order], np.where(np.isinf(regrets), np.nan, regrets)[order]

    def mean_and_worst(self, rule: Rule) -> tuple[str, str]:
        if (found := self._cost(rule)) is None or found.mean == math.inf:
            return MISSING, MISSING
        worst = f"{found.worst:,.0%}" + (f" at {self._where(found)}" if found.worst > 0.005 else "")
        return f"{found.mean:,.1%}", worst

    def sentence(self, rule: Rule) -> str:
        if (found := self._cost(rule)) is None:
            return "Too little was measured to judge the sliders."
        where = self._where(found)
        if found.mean == math.inf:
            return f"At {where}, the sliders choose what failed or was not timed."
        loss = loss_in_words(found.mean, found.worst, where)
        return f"As set{' and on your calls' * bool(self.called)}, it {loss}."

    def scope(self) -> str:
        x = self.timings.x[self.timings.weights > 0].tolist()
        sizes = format_sizes(x) if self.timings.y is None else f"{len(x)} points"
        sizes = "your calls, by their time" if self.called else sizes
        return f"Time is lost against the fastest choice in a hot loop, over {sizes}."

    def _cost(self, rule: Rule) -> Cost | None:
        if not self.timings.weights.any():
            return None
        if len(self._costs) > _MOST_REMEMBERED:
            self._costs.clear()
        if (found := self._costs.get(rule)) is None:
            found = self._costs[rule] = cost(
                rule.choice, self.called or self.timings, not self.called
            )
        return found

    def _where(self, found: Cost) -> str:
        y = (self.called or self.timings).y
        return format_size(found.x if y is None else (found.x, y[found.point].item()))


def comparison(rules: Mapping[str, Rule], scores: Scores | None) -> Sheet:
    lines = [["", "rule", *(["time lost on average", "at worst"] if scores else [])]]
    for name, rule in rules.items():
        lines.append([name, str(rule), *(scores.mean_and_worst(rule) if scores else ())])
    return Sheet(lines, [scores.scope()] if scores and scores.timings.weights.any() else [])
