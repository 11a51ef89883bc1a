"""What one sweep of an operation's implementations says."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from perfkit._op_tuning.problems import fit_operation
from perfkit._ops.operation import OWN, Operation
from perfkit._results import Crossover, Result, Samples
from perfkit._results.calls import Calls, left_out
from perfkit._results.choosing.choices import has_own_work, timings_of
from perfkit._results.choosing.decision import BEST_FIT, Decision, confirm, undecided
from perfkit._results.stats.interval import MISS
from perfkit._results.wording.recommendation import difference
from perfkit._results.wording.units import format_share
from perfkit._rules.fitting import TOLERANCE
from perfkit._rules.rule import Choice, Rule
from perfkit._rules.timings import gathered, measured
from perfkit._widgets.scores import Scores


class SweepScores(Scores):
    result: Result

    def __init__(
        self, result: Result, choices: Iterable[Choice], operation: Operation, doubt: str = "",
        calls: Calls | None = None,
    ) -> None:  # fmt: skip
        """`doubt` is a passing state of the machine, in which a gain would not last."""
        self._operation, self.over_work, self._doubt = operation, result, doubt
        self.decision = cache(self._decision)  # each step of a drag asks again
        if has_own_work(result):
            self.over_work = replace(result, n_range=result.work, xlabel=operation.unit)
        _, work, logs, doubts, errors, *_ = timings_of(result, result.labels)
        # A stopped sweep has sizes at which only some kernels ran, and those say nothing.
        logs[:, np.isnan(logs[[label in OWN for label in result.labels]]).any(axis=0)] = np.nan
        super().__init__(result, [measured(list(choices), work, logs, doubts, errors)], calls)
        self._calls = calls

    @cached_property
    def best(self) -> Rule | None:
        """The rule that `tune` would fit."""
        if self.result.interrupted or np.count_nonzero(self.timings.weights) < 2:
            return None
        demand = self._calls._demand if self._calls else None
        return Rule(fit_operation([self.timings], demand=demand))

    def _decision(self, in_force: Rule) -> Decision:
        """As `tune` decides, but allowing for `best` being fitted to these very timings."""
        assert self.best
        if self._calls and self.called is None:
            return undecided("None of the recorded calls lies within the measured sizes.")
        rows = dict(zip(self.timings.choices, self.result.samples, strict=True))
        work, weights = self.timings.x.tolist(), self.timings.weights
        if (called := self.called) is not None:
            weights = gathered(self.timings.x[:, None], called.x[:, None], called.weights)
        weights = weights / weights.sum()
        pairs = [(in_force.choice(amount), self.best.choice(amount)) for amount in work]
        moved = [i for i, (old, new) in enumerate(pairs) if weights[i] and old != new]
        cells = [[rows[k][i] if k in rows else Samples() for k in pairs[i]] for i in moved]
        if not all(map(all, cells)):
            return undecided("It was not timed at every size: raise the budget, and press Run.")
        found = BEST_FIT
        if moved:
            old, new = zip(*cells, strict=True)
            found = confirm(old, new, weights[moved].tolist(), TOLERANCE, miss=MISS / len(work))
        if self._doubt and not found.gain.low > self.result.machine.threads:
            return undecided(f"{self._doubt.capitalize()}, so press Run again when it is quiet.")
        if found.word == "undecided" and (lost := self._cost(in_force)) and lost.mean <= TOLERANCE:
            reason = f"On these timings it loses only {format_share(lost.mean)} on average."
            return Decision("keep", found.gain, reason)
        return found

    @cached_property
    def to_threads(self) -> list[Crossover]:
        """Where threads begin to pay, which matters even if a library is faster than both."""
        return self.over_work.crossovers(*OWN)[-1:] if "parallel" in self.result.labels else []

    @cached_property
    def findings(self) -> list[str]:
        result, operation = self.over_work, self._operation
        findings = [result.verdict]
        overall = [(c.below, c.above) for c in result.crossovers()]
        for crossover in self.to_threads:
            if (crossover.below, crossover.above) not in overall:
                findings = [f"{crossover}.", f"Among all implementations: {result.verdict}"]
        if result is not self.result:
            size = f"; warnings give sizes ({operation.size_name})" if result.warnings else ""
            findings.append(f"These numbers count {operation.unit}{size}.")
        if (calls := self._calls) and self.called:
            findings += left_out(calls, float(calls._demand.counts @ (self.called.weights == 0)))
        cuts = [start for start, _ in self.best[1:]] if self.best else []
        return [*findings, difference(cuts, result.crossovers() or self.to_threads)]

    def scope(self) -> str:
        return super().scope() + (
            " A library is timed via perfkit, as a rule calls it, so its time includes perfkit's "
            "checks and dispatch."
        )
