"""What one sweep says, and what rules cost on it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from perfkit._op_tuning.problems import fit_operation
from perfkit._ops.operation import OWN, Operation
from perfkit._results import Result
from perfkit._results.choices import has_own_work, timings_of
from perfkit._results.map import Map
from perfkit._results.sheet import Sheet
from perfkit._results.units import MISSING, format_size, format_sizes
from perfkit._rules.regret import cost, regret_at_points
from perfkit._rules.rule import Choice, Rule
from perfkit._rules.timings import Floats, Timings, measured


class Scores:
    """Timings laid out over what rules test, and the rule that was fitted to them."""

    def __init__(self, result: Result | Map, timings: Timings, best: Rule | None) -> None:
        self.result, self.timings, self.best = result, timings, best

    def winners(self) -> list[Choice]:
        """Those that were the fastest at some size."""
        logs = self.timings.logs[:, self.timings.weights > 0]
        return [self.timings.choices[k] for k in np.unique(np.nanargmin(logs, axis=0))]

    def covers(self, rule: Rule) -> bool:
        """Whether all that `rule` chooses was timed."""
        return self.best is not None and cost(rule.choice, self.timings).mean < np.inf

    def regret(self, rule: Rule) -> Floats:
        """For each size of the sweep; NaN where it is unknown."""
        return regret_at_points(rule.choice, self.timings) * (1 if self.covers(rule) else np.nan)

    def mean_and_worst(self, rule: Rule) -> tuple[str, str]:
        found = self.best and cost(rule.choice, self.timings)
        if not (found and found.mean < np.inf):
            return MISSING, MISSING
        mean, worst, x, point = found
        work = x if self.timings.y is None else (x, self.timings.y[point].item())
        return f"{mean:.1%}", f"{worst:.0%}" + f" at {format_size(work)}" * (worst > 0.005)

    def sentence(self, rule: Rule) -> str:
        mean, worst = self.mean_and_worst(rule)
        if mean == MISSING:
            return "Regret unknown: this rule chooses something that was not measured."
        return f"Regret: mean {mean}, worst {worst}."

    def scope(self) -> str:
        x = self.timings.x[self.timings.weights > 0].tolist()
        sizes = format_sizes(x) if self.timings.y is None else f"{len(x)} points"
        return f"Regret is the time lost against the fastest choice in a hot loop, over {sizes}."


class SweepScores(Scores):
    """Of an operation's implementations."""

    result: Result

    def __init__(self, result: Result, choices: Iterable[Choice]) -> None:
        self.over_work = replace(result, n_range=result.work) if has_own_work(result) else result
        known = list(choices)
        _, work, logs, doubts, *_ = timings_of(result, result.labels, cautious=False)
        # A stopped sweep has sizes at which only some kernels ran, and those say nothing.
        logs[:, np.isnan(logs[[label in OWN for label in result.labels]]).any(axis=0)] = np.nan
        timings = measured(known, work, logs, doubts)
        best = fit_operation([timings]) if np.count_nonzero(timings.weights) > 1 else None
        super().__init__(result, timings, best)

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
        return super().scope() + " Other libraries' times include perfkit's checks."


def comparison(rules: Mapping[str, Rule], scores: Scores | None) -> Sheet:
    lines = [["", "rule", *(["mean regret", "worst regret"] if scores else [])]]
    for name, rule in rules.items():
        lines.append([name, str(rule), *(scores.mean_and_worst(rule) if scores else ())])
    return Sheet(lines, [scores.scope()] if scores and scores.best else [])
