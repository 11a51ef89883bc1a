"""What one sweep says, and what rules cost on it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from perfkit._op_tuning.trials import own_timings, steps_for
from perfkit._ops.operation import OWN, Operation
from perfkit._results import Result
from perfkit._results.sheet import Sheet
from perfkit._results.units import MISSING, format_size, format_sizes
from perfkit._rules.regret import cost, regret_at_points
from perfkit._rules.rule import Rule
from perfkit._rules.timings import Floats


class Scores:
    """A sweep laid out over work, which is what rules test."""

    def __init__(self, result: Result) -> None:
        self.result = result
        same = np.array_equal(result.work, result.n_range)
        self.over_work = result if same else replace(result, n_range=result.work)
        self._timings = own_timings(result)
        self._work = result.work[self._timings.weights > 0]
        self.best = steps_for(result)

    def winners(self) -> list[str]:
        """The implementations that were the fastest at some size."""
        logs = self._timings.logs[:, self._timings.weights > 0]
        return [self.result.labels[k] for k in np.unique(np.nanargmin(logs, axis=0))]

    def covers(self, rule: Rule) -> bool:
        """Whether all that `rule` chooses was timed."""
        return self.best is not None and cost(rule.choice, self._timings).mean < np.inf

    def regret(self, rule: Rule) -> Floats:
        """For each size of the sweep; NaN where it is unknown."""
        return regret_at_points(rule.choice, self._timings) * (1 if self.covers(rule) else np.nan)

    def mean_and_worst(self, rule: Rule) -> tuple[str, str]:
        if not self.covers(rule):
            return MISSING, MISSING
        mean, worst, work, _ = cost(rule.choice, self._timings)
        return f"{mean:.1%}", f"{worst:.0%}" + f" at {format_size(work)}" * (worst > 0.005)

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
