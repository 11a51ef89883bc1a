"""The places where one kernel's cost jumps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from perfkit._results.explaining.causes import Sides, explain, stride_of
from perfkit._results.explaining.jumps import jumps, rising
from perfkit._results.explaining.steps import Jump
from perfkit._results.stats.crossovers import Crossover
from perfkit._results.wording.units import format_ratio, format_size, join_words

if TYPE_CHECKING:
    from perfkit._results.result import Result

_MOST_IN_VERDICT = 2


@dataclass(frozen=True)
class Cliff:
    """A jump in one kernel's cost, beyond the growth on either side. It prints with its evidence.

    Attributes:
        size: The middle of the jump, or the one size that is unlike both of its neighbours.
        low, high: The measured sizes on its two sides.
        factor: The cost after the jump over that before it; below 1 where the cost falls.
        cause: "page faults", "threads", "garbage collection", "cache", "stride", or None where
            what was recorded shows none of these.
    """

    label: str
    size: float
    low: float
    high: float
    factor: float
    cause: str | None
    _evidence: str = field(default="", repr=False, compare=False)
    _is_spike: bool = field(default=False, repr=False, compare=False)

    def __str__(self) -> str:
        low, high = format_size(self.low), format_size(self.high)
        where = f"at {format_size(self.size)} as at" if self._is_spike else "between"
        text = f"The cost of '{self.label}' {self._change} {where} {low} and {high}."
        return f"{text} {self._evidence}".rstrip()

    @property
    def _change(self) -> str:
        """As both the text and the plot say it."""
        if self._is_spike:
            return f"is {format_ratio(self.factor)} as high"
        verb = "jumps" if self.factor > 1 else "falls"
        return f"{verb} by {format_ratio(max(self.factor, 1 / self.factor))}"


def find_cliffs(result: "Result") -> list[Cliff]:
    amounts = rising(result.work.tolist(), result.n_range.tolist())
    found = [
        _cliff(result, kernel, jump)
        for kernel, row in enumerate(result.samples)
        for jump in jumps(row, amounts, result._ranking.estimates, kernel)
    ]
    return sorted(found, key=lambda cliff: cliff.size)


def summary(cliffs: Sequence[Cliff], crossovers: Sequence[Crossover]) -> list[str]:
    """Sentences for a verdict: the cliffs that make a crossover, and then the highest."""

    def rank(cliff: Cliff) -> tuple[bool, bool, float]:
        return not _crossovers_at(cliff, crossovers), not cliff.cause, -abs(math.log(cliff.factor))

    sentences = described(sorted(cliffs, key=rank)[:_MOST_IN_VERDICT], crossovers)
    if len(cliffs) > _MOST_IN_VERDICT:
        sentences.append(f"cliffs() lists all {len(cliffs)} such places.")
    return sentences


def described(cliffs: Sequence[Cliff], crossovers: Sequence[Crossover]) -> list[str]:
    texts = []
    for cliff in cliffs:
        where = join_words([format_size(each.size) for each in _crossovers_at(cliff, crossovers)])
        texts.append(
            f"{cliff} The crossover at {where} lies on this cliff." if where else str(cliff)
        )
    return texts


def _crossovers_at(cliff: Cliff, crossovers: Sequence[Crossover]) -> list[Crossover]:
    """Those at which this kernel loses the lead as its cost rises, or gains it as that falls."""
    return [
        each
        for each in crossovers
        if cliff.label == (each.below if cliff.factor > 1 else each.above)
        and cliff.low <= each.size <= cliff.high
    ]


def _cliff(result: "Result", kernel: int, jump: Jump) -> Cliff:
    sizes, row, step = result.n_range.tolist(), result.samples[kernel], jump.steps[0]
    low, high, is_spike = sizes[step.low], sizes[jump.steps[-1].high], len(jump.steps) > 1
    size = sizes[step.high] if is_spike else math.sqrt(low * high) if low > 0 else high / 2
    if isinstance(low, int):
        size = max(round(size), low + 1)
    fast, slow = (step.low, step.high) if step.height > 0 else (step.high, step.low)
    crowded = {n for each in result.warnings if each.kind == "busy thread" for n in each.sizes}
    traffic = result.bytes
    sides = Sides(
        fast=row[fast],
        slow=row[slow],
        growth=math.exp(step.trend if step.height > 0 else -step.trend),
        is_rise=step.height > 0,
        caches=result.machine.caches,
        traffic=None if traffic is None else (float(traffic[fast]), float(traffic[slow])),
        is_crowded=bool(crowded & {sizes[fast], sizes[slow]}),
        may_be_spike=not any(row[step.high + 1 :]) and bool(stride_of(high, low)),
        spike=(low, size, high) if is_spike else None,
    )
    factor = math.exp(jump.height)
    return Cliff(result.labels[kernel], size, low, high, factor, *explain(sides), is_spike)
