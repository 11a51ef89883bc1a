"""What one sweep of an operation's implementations says."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from perfkit._op_tuning.problems import fit_operation
from perfkit._ops.operation import OWN, Operation
from perfkit._results import Crossover, Result
from perfkit._results.choosing.choices import has_own_work, timings_of
from perfkit._rules.rule import Choice, Rule
from perfkit._rules.timings import measured
from perfkit._widgets.scores import Scores


class SweepScores(Scores):
    result: Result

    def __init__(self, result: Result, choices: Iterable[Choice], operation: Operation) -> None:
        self._operation, self.over_work = operation, result
        if has_own_work(result):
            self.over_work = replace(result, n_range=result.work, xlabel=operation.unit)
        _, work, logs, doubts, errors, *_ = timings_of(result, result.labels)
        # A stopped sweep has sizes at which only some kernels ran, and those say nothing.
        logs[:, np.isnan(logs[[label in OWN for label in result.labels]]).any(axis=0)] = np.nan
        super().__init__(result, measured(list(choices), work, logs, doubts, errors))

    @cached_property
    def best(self) -> Rule | None:
        """The rule that `tune` would fit."""
        if self.result.interrupted or np.count_nonzero(self.timings.weights) < 2:
            return None
        return Rule(fit_operation([self.timings]))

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
        return findings

    def scope(self) -> str:
        return super().scope() + (
            " A library is timed via perfkit, as a rule calls it, so its time includes perfkit's "
            "checks and dispatch."
        )
