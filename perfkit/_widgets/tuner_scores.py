"""What one sweep says, and what rules cost on it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np

from perfkit._ops.operation import OWN, Operation
from perfkit._results import Result
from perfkit._results.regret import at_thresholds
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
        worst, work = max(self._costs(rule))
        where = f" at {format_size(work)}" if worst > 0.005 else ""
        return f"{mean_regret(rule, *self._columns):.1%}", f"{worst:.0%}{where}"

    def _costs(self, rule: Rule) -> Iterator[tuple[float, float]]:
        """Regret and work, at each measured size and at each of the rule's thresholds."""
        yield from zip(regret_of(rule, *self._columns), self._work, strict=True)
        labels, work = self.result.labels, self.result.work[self._timed]
        for (_, below), (threshold, above) in pairwise(rule):
            if below in labels and above in labels:
                pair, place = (labels.index(below), labels.index(above)), np.array([threshold])
                yield from zip(*at_thresholds(work, np.log(self._times), *pair, place), strict=True)

    def sentence(self, rule: Rule) -> str:
        if not self.covers(rule):
            return "Regret unknown: this rule chooses something that was not measured."
        return "Regret: mean {}, worst {}.".format(*self.mean_and_worst(rule))

    def findings(self, operation: Operation) -> list[str]:
        result = self.over_work
        findings = [result.verdict]
        # Where threads begin to pay matters even if another library is faster than both.
        overall = [(c.below, c.above) for c in result.crossovers()]
        for crossover in result.crossovers(*OWN)[-1:] if "parallel" in result.labels else ():
            if (crossover.below, crossover.above) not in overall:
                findings = [f"{crossover}.", f"Among all implementations: {result.verdict}"]
        if result is not self.result:
            size = f"; warnings give sizes ({operation.size_name})" * bool(result.warnings)
            findings.append(f"These numbers count {operation.unit}{size}.")
        return findings

    def scope(self) -> str:
        sizes = format_sizes(self._work.tolist())
        return (
            f"Regret is the time lost against the fastest choice in a hot loop, over {sizes}. "
            "Other libraries' times include perfkit's checks."
        )


def comparison(rules: Mapping[str, Rule], scores: Scores | None) -> Sheet:
    lines = [["", "rule", *(["mean regret", "worst regret"] if scores else [])]]
    for name, rule in rules.items():
        lines.append([name, str(rule), *(scores.mean_and_worst(rule) if scores else ())])
    return Sheet(lines, [scores.scope()] if scores and scores.best else [])
