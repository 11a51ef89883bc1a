"""What rules cost on one sweep, and which rules are in force."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from perfkit._ops.dispatch import model_of, rule_for
from perfkit._ops.operation import OWN, Operation
from perfkit._ops.registry import OPERATIONS
from perfkit._results import Result
from perfkit._results.result import ratios
from perfkit._results.sheet import Sheet
from perfkit._results.units import MISSING, format_size, format_sizes
from perfkit._rules.fitting import Floats, best_rule, mean_regret, regret_of
from perfkit._rules.rule import Rule


class Scores:
    """A sweep laid out over work, which is what rules test."""

    def __init__(self, result: Result) -> None:
        self.result = result
        same = np.array_equal(result.work, result.n_range)
        self.over_work = result if same else replace(result, n_range=result.work)
        # Paired ratios, as plotted: a machine that changes speed mid-sweep can reorder medians.
        times = ratios(result, "serial")[0]
        own = [label in OWN for label in result.labels]
        # A stopped sweep has sizes at which only some kernels ran, and those say nothing.
        self._timed = np.isfinite(times[own]).all(axis=0)
        self._work = result.work[self._timed].astype(float)
        self._times = times[:, self._timed]
        self._columns = result.labels, self._work, self._times
        self.best = best_rule(*self._columns) if len(self._work) > 1 else None

    def winners(self) -> list[str]:
        """The implementations that were the fastest at some size."""
        return [self.result.labels[k] for k in np.unique(np.nanargmin(self._times, axis=0))]

    def covers(self, rule: Rule) -> bool:
        """Whether all that `rule` chooses was timed."""
        labels = self.result.labels
        return self.best is not None and all(
            impl in labels and np.isfinite(self._times[labels.index(impl), size])
            for size, impl in enumerate(map(rule.choose, self._work))
        )

    def regret(self, rule: Rule) -> Floats:
        """For each size of the sweep; NaN where it is unknown."""
        regret = np.full(len(self._timed), np.nan)
        if self.covers(rule):
            regret[self._timed] = regret_of(rule, *self._columns)
        return regret

    def mean_and_worst(self, rule: Rule) -> tuple[str, str]:
        if not self.covers(rule):
            return MISSING, MISSING
        regret = regret_of(rule, *self._columns)
        where = f" at {format_size(self._work[regret.argmax()])}" if regret.max() > 0.005 else ""
        return f"{mean_regret(rule, *self._columns):.1%}", f"{regret.max():.0%}{where}"

    def sentence(self, rule: Rule) -> str:
        if not self.covers(rule):
            return "Regret unknown: this rule chooses something that was not measured."
        return "Regret: mean {}, worst {}.".format(*self.mean_and_worst(rule))

    def scope(self) -> str:
        sizes = format_sizes(self._work.tolist())
        return f"Regret is the time lost against the fastest choice in a hot loop, over {sizes}."


def comparison(rules: Mapping[str, Rule], scores: Scores | None) -> Sheet:
    lines = [["", "rule", *(["mean regret", "worst regret"] if scores else [])]]
    for name, rule in rules.items():
        lines.append([name, str(rule), *(scores.mean_and_worst(rule) if scores else ())])
    return Sheet(lines, [scores.scope()] if scores and scores.best else [])


def overview() -> Sheet:
    """Every operation's rules at the thread count in force. Dtypes with one rule share a row."""
    lines = [["operation", "dtypes", "rule", "lone calls wake from", "source"]]
    for operation in OPERATIONS.values():
        groups: dict[tuple[str, ...], list[str]] = {}
        for dtype in operation.dtypes:
            rule = rule_for(operation, dtype)
            threaded = rule.threshold() < math.inf
            wake = threshold_text(wake_of(rule, operation, dtype)) if threaded else MISSING
            groups.setdefault((str(rule), wake, _origin(rule)), []).append(dtype)
        lines += [[operation.name, ", ".join(names), *cells] for cells, names in groups.items()]
    return Sheet(lines)


def wake_of(rule: Rule, operation: Operation, dtype: str) -> float:
    return rule.wake if rule.wake is not None else model_of(operation, dtype).rule().wake or 0


def threshold_text(work: float) -> str:
    return "never" if work == math.inf else format_size(work)


def _origin(rule: Rule) -> str:
    date = f" on {rule.evidence['date']}" if rule.evidence.get("date") else ""
    return rule.source + date + " (in doubt)" * bool(rule.evidence.get("doubt"))
