"""A cost over size as a sum of terms, such as a + b n + c n². docs/method.md gives the model."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from perfkit._rules.timings import Floats

LEAST_SPAN = 8  # of the sizes
_SPANS = (math.inf, 64, 16, LEAST_SPAN)  # below the largest size; the first that fits is used
_CONSTANT_SPAN = 1000  # over less, a flat curve may only be hiding its growth
_BEND = 0.015  # what caches add to a cost's error, for each doubling below the largest size
# In chi-squared: what a term or a free exponent must explain, and by how much a sum is ruled out.
_PRICE, _RULED_OUT, _MOST_MISFIT = 6, 5, 2
_LEAST_SHARE = 0.15  # of the cost at the largest size, for a term to lead
# What caches may take from a log cost and add to it, for each e-fold beyond the largest size.
_WIDENING = (0.1, 0.25)
_WIDEST = 10  # the most that the limits of a prediction may differ by


class Figure(NamedTuple):
    """A `value` and its limits `low` and `high`, which are NaN if the timings have no spread."""

    value: float
    low: float
    high: float


class Term(NamedTuple):
    power: float
    logs: int = 0

    def at(self, sizes: Floats) -> Floats:
        return np.asarray(sizes**self.power * np.log1p(sizes) ** self.logs)

    def __str__(self) -> str:
        powers = {0: "", 1: "n", 2: "n²", 3: "n³"}
        text = powers.get(int(self.power)) if self.power in powers else f"n^{self.power:.1f}"
        return f"{text} {'log n' * self.logs}".strip() or "a constant"


LAWS = {
    Term(0): "constant",
    Term(0, 1): "log n",
    Term(1): "linear",
    Term(1, 1): "n log n",
    Term(2): "quadratic",
    Term(2, 1): "n² log n",
    Term(3): "cubic",
}
TERMS = (*LAWS, *(Term(tenths / 10) for tenths in range(2, 36) if tenths % 10))


class _Sum(NamedTuple):
    score: float
    misfit: float  # chi-squared for each degree of freedom
    terms: tuple[Term, ...]  # the last one leads
    factors: Floats

    def at(self, sizes: Floats) -> Floats:
        return np.asarray(self.factors @ [term.at(sizes) for term in self.terms])


_score = attrgetter("score")


class Growth:
    """`errors` are those of the log costs. Unless `obstacle` says why not, it has a `leading` term.

    `terms` are those that may lead. Counts and bytes are `exact`: no cache bends them, so their
    steps are never fitted by a few sizes alone.
    """

    def __init__(
        self,
        sizes: ArrayLike,
        costs: ArrayLike,
        errors: ArrayLike,
        terms: Sequence[Term] = TERMS,
        exact: bool = False,
    ) -> None:
        table = np.array(np.broadcast_arrays(sizes, costs, errors), float)
        table = table[:, (table[:2] > 0).all(axis=0)]
        x, y, errors = table[:, np.argsort(table[0])]
        self.obstacle, self.is_rough, self._known, self._sums = "", False, (x, y), list[_Sum]()
        if len(np.unique(x)) < 3 or x[-1] < LEAST_SPAN * x[0]:
            self.obstacle = f"it takes three sizes that span a factor of {LEAST_SPAN}; add more"
            return
        errors = np.hypot(errors, _BEND * (1 + np.log2(x[-1] / x)))
        firsts = [max(min(np.sum(x * span <= x[-1]) - 1, len(x) - 4), 0) for span in _SPANS]
        for first in dict.fromkeys(firsts[:2] if exact else firsts):
            sums = sorted(_sums(x[first:], y[first:], errors[first:], terms), key=_score)
            if sums[0].misfit <= _MOST_MISFIT:
                break
        else:  # wider errors let a simple sum stand for a curve with steps
            self.is_rough, first = True, firsts[2 - exact]
            widened = errors * math.sqrt(sums[0].misfit)
            sums = sorted(_sums(x[first:], y[first:], widened[first:], terms), key=_score)
        self.sizes, self._error = (float(x[first]), float(x[-1])), float(errors[-1])
        self._sums = [each for each in sums if each.score <= sums[0].score + _RULED_OUT]
        may_hide = terms is TERMS and not exact and x[-1] < _CONSTANT_SPAN * x[0]
        if may_hide and self.leading.power < 0.3:
            self.obstacle = "overhead hides it at these sizes; add larger ones"

    @property
    def leading(self) -> Term:
        return self._sums[0].terms[-1]

    @property
    def laws(self) -> list[Term]:
        """The usual ones that the costs do not rule out."""
        return sorted({each.terms[-1] for each in self._sums} & LAWS.keys())

    @property
    def order(self) -> Figure:
        """The exponent of the leading term, in which a logarithm counts by its slope."""
        slope = 1 / math.log1p(self.sizes[1] / 2)
        orders = [term.power + term.logs * slope for term in (s.terms[-1] for s in self._sums)]
        return Figure(orders[0], min(orders) - 0.05, max(orders) + 0.05)  # half the powers' step

    def values(self, sizes: ArrayLike) -> Floats:
        """As measured between the sizes, and by the best sum above them."""
        (x, y), sizes = self._known, np.asarray(sizes, float)
        if not len(x):
            return np.zeros(sizes.shape)
        between = np.exp(np.interp(np.log(sizes), np.log(x), np.log(y)))
        if not self._sums:  # in proportion, for want of more
            return np.asarray(between * np.maximum(sizes / x[-1], 1))
        return np.where(sizes > x[-1], self._beyond(self._sums[0], sizes), between)

    def limits(self, size: float, error: float | None = None) -> Figure:
        """They hold every sum that fits, and widen with the distance, since caches bend curves.

        `error` replaces that of the largest size.
        """
        x, value = self._known[0], float(self.values([size])[0])
        if not self._sums:
            return Figure(value, 0.0, value * _WIDEST)
        beyond = max(math.log(size / x[-1]), 0)
        others = [
            float(self._beyond(each, np.array([size], float))[0]) for each in self._sums if beyond
        ]
        down, up = (math.exp(2 * (error or self._error) + rate * beyond) for rate in _WIDENING)
        return Figure(value, min([value, *others]) / down, max([value, *others]) * up)

    def _beyond(self, found: _Sum, sizes: Floats) -> Floats:
        """Halfway to the largest size's own cost, which is noisier but has met more of the bend."""
        x, y = self._known
        return np.asarray(found.at(sizes) * np.sqrt(y[-1] / found.at(x[-1:])))

    def at(self, size: float) -> Figure | None:
        """None where the costs cannot tell."""
        x = self._known[0]
        if not self._sums or size < x[0] or (self.obstacle and size > x[-1]):
            return None
        return if_telling(self.limits(size))


def if_telling(figure: Figure) -> Figure | None:
    return figure if figure.high <= _WIDEST * figure.low else None


def _sums(x: Floats, y: Floats, errors: Floats, leading: Sequence[Term]) -> Iterator[_Sum]:
    """Each leading term with each set of lower ones, by least squares in proportion."""
    for last in leading:
        lower = [Term(power) for power in range(3) if power + 0.4 < last.power + last.logs / 2]
        for rest in (c for count in range(len(lower) + 1) for c in combinations(lower, count)):
            terms, unknowns = (*rest, last), len(rest) + 1 + (last not in LAWS)
            if unknowns >= len(x):
                continue
            columns = np.array([term.at(x) / (y * errors) for term in terms])
            scales = columns.max(axis=1)
            factors = np.linalg.lstsq(columns.T / scales, 1 / errors, rcond=None)[0] / scales
            parts = factors[:, None] * columns
            if factors.min() > 0 and parts[-1, -1] >= _LEAST_SHARE * parts[:, -1].sum():
                squares = float(np.sum((np.log(parts.sum(axis=0) * errors) / errors) ** 2))
                score = squares + _PRICE * (unknowns + last.logs / 3)  # a bend looks like a log
                yield _Sum(score, squares / (len(x) - unknowns), terms, factors)
