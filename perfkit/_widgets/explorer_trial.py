"""A threshold on trial: its pair of kernels, its slider, what it costs, and its source code."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from perfkit._results import Result
from perfkit._results.choices import fitted
from perfkit._results.constant import best_threshold
from perfkit._results.exporting import unit_of_work
from perfkit._results.regret import describe, regret
from perfkit._results.units import format_size
from perfkit._rules.export import comment, literal

NOTCHES = 300


class Scale(NamedTuple):
    """A slider's whole notches over a range of work, in equal ratios where that is possible."""

    low: float
    high: float

    def work_at(self, notch: int) -> float:
        """To three digits where those tell the notches apart: a slider cannot mean more."""
        share = notch / NOTCHES
        work = self.low + (self.high - self.low) * share
        if self.low > 0:
            work = self.low * (self.high / self.low) ** share
        work = float(f"{work:.{3 if self.high > 20 * self.low else 5}g}")
        return round(work) if isinstance(self.low, int) else work

    def notch_of(self, work: float) -> int:
        if not self.low < work < self.high:
            return 0 if work <= self.low else NOTCHES
        low, here, high = (np.log if self.low > 0 else np.array)([self.low, work, self.high])
        return round(float(NOTCHES * (here - low) / (high - low)))


def first_pair(shown: Mapping[str, Result], visible: Sequence[str]) -> tuple[str, str]:
    """The kernels on the two sides of the first crossover, or else the winner and another."""
    for result in shown.values():
        for crossover in result.crossovers():
            return crossover.below, crossover.above
    winner, first = visible[0], next(iter(shown.values()))
    with suppress(ValueError):  # nothing was timed
        winner = fitted(first, first.labels)[0][1]
    return winner, next(label for label in visible if label != winner)


def best(results: Mapping[str, Result], below: str, above: str) -> float:
    having = [result for result in results.values() if {below, above} <= set(result.labels)]
    if not having:
        raise ValueError(f"no result has both {below!r} and {above!r}")
    return best_threshold(having, below=below, above=above).value


def costs(results: Mapping[str, Result], threshold: float, below: str, above: str) -> list[str]:
    """A sentence for the rule, and one for its regret in each result."""
    lines = [f"Run {describe(threshold, below=below, above=above)}."]
    for name, result in results.items():
        try:
            cost = regret(result, threshold, below=below, above=above)
        except ValueError as error:
            text = f"No regret can be given: {error}."
        else:
            size = format_size(cost.worst_size)
            text = f"Mean regret {cost.mean:.1%}, worst {cost.worst:.1%}"
            text += f" at size {size}." if cost.worst else "."
            if math.isinf(cost.worst):
                text = f"Size {size} goes to a kernel that failed or was skipped there."
        lines.append(f"{name}: {text}" if len(results) > 1 else text)
    return lines


def source(
    results: Mapping[str, Result], threshold: float, below: str, above: str, language: str
) -> str:
    """The threshold as "python" or "c" that needs no perfkit."""
    machines = dict.fromkeys(str(result.machine) for result in results.values())
    # Python reads an encoding from the first two lines, so those hold no text of the user's.
    notes = ["A threshold, and its cost as measured by perfkit.", ""]
    notes += dict.fromkeys(f"Sweep: {each.title}" for each in results.values() if each.title)
    notes += [
        *costs(results, threshold, below=below, above=above),
        *(f"Machine: {m}" for m in machines),
    ]
    notes += [f"Unit of work: {u}." for u in dict.fromkeys(map(unit_of_work, results.values()))]
    notes += dict.fromkeys(sentence for each in results.values() for sentence in each._scope)
    notes += dict.fromkeys(f"Warning: {w}" for each in results.values() for w in each.warnings)
    lines, number = comment(language, notes), literal(threshold)
    if language == "python":
        lines += ["THRESHOLD = " + number.replace("inf", 'float("inf")'), "", ""]
        lines += ["def choose(work):", f"    return {above!a} if work >= THRESHOLD else {below!a}"]
    else:
        lines += ["#include <math.h>"] * (threshold == math.inf)
        lines += [f"#define THRESHOLD {number.replace('inf', 'INFINITY')}"]
    return "\n".join([*lines, ""])
