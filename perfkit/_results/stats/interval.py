"""The one estimator, from the values of independent blocks. docs/method.md gives the model."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from perfkit._results.stats.student import MOST_DEGREES, t_quantile

MISS = 0.05
# What a conclusion should rest on: visits to a size, pairs of visits, or pairs of processes.
FEWEST_BLOCKS = 3
# Standard deviations of a log time, assumed until the data can say: of a block, and of one sample.
BLOCK_SPREAD, SAMPLE_SPREAD = 0.025, 0.10
ASSUMED_DEGREES = 2
# Two times are shown to be equal when a difference of this much is ruled out.
EQUAL_WITHIN = 0.10
# However few the blocks and however many the comparisons, noise does not make this factor.
BEYOND_NOISE = math.log(10)


class Estimate(NamedTuple):
    """A log time, or a log ratio of times."""

    value: float
    error: float = 0.0  # the standard error
    degrees: int = MOST_DEGREES
    blocks: int = 1
    has_spread: bool = True
    unseen: float = 0.0  # the standard deviation allowed for another process, or a later minute
    slack: float = 0.0  # what the machine may have added, which no number of blocks shows
    parts: Mapping[Hashable, float] = {}  # of the error that was seen, by block

    def margin(self, miss: float = MISS, elsewhere: bool = False) -> float:
        """Half the width of an interval that misses with probability `miss`.

        `elsewhere` makes it hold in another process too. That moves all sizes together, so many
        comparisons are no more exposed to it than one.
        """
        unseen = t_quantile(MISS, MOST_DEGREES) * self.unseen * elsewhere
        seen = min(t_quantile(miss, self.degrees) * self.error, max(BEYOND_NOISE, 3 * self.error))
        return math.hypot(seen, unseen) + self.slack

    def band(self, miss: float = MISS) -> tuple[float, float, float]:
        """The time or ratio itself and its limits, which are NaN without a spread."""
        margin = min(self.margin(miss), 100.0) if self.has_spread else math.nan
        return math.exp(self.value), math.exp(self.value - margin), math.exp(self.value + margin)

    def mirrored(self) -> "Estimate":
        parts = {block: -part for block, part in self.parts.items()}
        return self._replace(value=-self.value, parts=parts)


def estimate(blocks: Mapping[Hashable, float], trims: bool = True) -> Estimate:
    """Their mean without a fifth of each tail, with Yuen's error. One block has no degrees."""
    cut = len(blocks) // 5 * trims
    kept = sorted(blocks.values())[cut : len(blocks) - cut]
    pulled_in = {block: min(max(x, kept[0]), kept[-1]) for block, x in blocks.items()}
    mean, scale = sum(pulled_in.values()) / len(blocks), math.sqrt(len(kept) * (len(kept) - 1) or 1)
    parts = {block: (x - mean) / scale for block, x in pulled_in.items()}
    error = math.hypot(*parts.values())
    return Estimate(sum(kept) / len(kept), error, len(kept) - 1, len(blocks), parts=parts)


def variance(of: Estimate) -> float:
    """That of one of its blocks."""
    return of.error**2 * of.blocks


def moderated(seen: Estimate, assumed: float, lent: int = 0) -> Estimate:
    """A few blocks may agree by chance, so an assumed variance may raise theirs, not lower it.

    `lent` is the degrees of freedom of other timings that back the assumption.
    """
    own, degrees = variance(seen), seen.degrees + lent + ASSUMED_DEGREES
    blend = (seen.degrees * own + (degrees - seen.degrees) * assumed) / degrees
    if own > assumed and not lent:  # the blocks have refuted it
        degrees = max(seen.degrees, ASSUMED_DEGREES)
    error = math.sqrt(max(own, blend) / seen.blocks)
    return seen._replace(error=error, degrees=min(degrees, MOST_DEGREES))


def weighted(terms: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """A weighted sum. Errors are independent, but for the parts that come from the same block."""
    parts: dict[Hashable, float] = defaultdict(float)
    shares = list(zip(terms, weights, strict=True))
    rest = 0.0
    for term, weight in shares:
        for block, part in term.parts.items():
            parts[block] += weight * part
        rest += weight**2 * max(term.error**2 - math.hypot(*term.parts.values()) ** 2, 0)
    # Welch's degrees of freedom. Terms that share their blocks have only those between them.
    doubt = sum((weight * term.error) ** 4 / term.degrees for term, weight in shares)
    total = sum((weight * term.error) ** 2 for term, weight in shares)
    degrees = min(total**2 / doubt, MOST_DEGREES) if doubt else MOST_DEGREES
    error = math.sqrt(rest + sum(part**2 for part in parts.values()))
    unseen = sum(abs(weight) * term.unseen for term, weight in shares)
    if len(parts) < sum(len(term.parts) for term in terms):
        degrees = min(degrees, max(term.degrees for term in terms))
        # These blocks show how far the terms move together, so that need not be assumed.
        unseen *= error / (sum(abs(weight) * term.error for term, weight in shares) or 1)
    return Estimate(
        sum(weight * term.value for term, weight in shares),
        error,
        max(int(round(degrees, 6)), 1),
        min(term.blocks for term in terms),
        all(term.has_spread for term in terms),
        unseen,
        sum(abs(weight) * term.slack for term, weight in shares),
        parts,
    )


def mean(terms: Sequence[Estimate]) -> Estimate:
    return weighted(terms, [1 / len(terms)] * len(terms))


def difference(a: Estimate, b: Estimate) -> Estimate:
    """a - b, where the two were not timed in turns."""
    apart = weighted([a._replace(parts={}), b._replace(parts={})], [1, -1])
    return apart._replace(unseen=math.hypot(a.unseen, b.unseen))


def equal_limit(band: float) -> float:
    """As a log ratio. A wider noise band says that the user minds even less."""
    return max(math.log1p(EQUAL_WITHIN), band)


def outcome(value: float, margin: float, band: float, has_spread: bool = True) -> str:
    """One of "faster", "slower", "tie" and "unclear". Every verdict, table and gate asks here."""
    if abs(value) - margin > band:
        return "faster" if value < 0 else "slower"
    return "tie" if has_spread and abs(value) + margin <= equal_limit(band) else "unclear"
