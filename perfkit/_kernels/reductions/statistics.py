"""What each reduction computes from a block of terms, and how two such states become one.

Each lane of a state belongs to one output. A statistic that passes over its terms twice gets
blocks that stay in the cache, so memory is still read once.
"""

import math
from collections.abc import Callable

import numpy as np

from perfkit._kernels import functions, maths, storage
from perfkit._kernels.reductions import folds
from perfkit._kernels.reductions.blocks import Block, Place
from perfkit._kernels.reductions.folds import Parts
from perfkit._runtime.vectors import FLOAT64, INT64, Vec, branch, constant, fma, where


class Statistic:
    passes_twice = False
    needs_order = False  # whether a term's position must be its index in C order
    is_elementwise = False  # whether the result has an element for each term
    takes_whole_rows = False  # whether one block must hold all the terms of an output

    def __init__(self, name: str, term: np.dtype, result: str) -> None:
        self.name, self.result = name, storage.computed_as(result)
        self.dtype = self.computed_in(term)

    def computed_in(self, term: np.dtype) -> np.dtype:
        return self.result

    def state_dtypes(self) -> list[np.dtype]:
        raise NotImplementedError

    def of(self, block: Block, earlier: Parts, is_first: Vec) -> Parts:
        """The state of one block. Unless it is the first, `earlier` is that of those before."""
        raise NotImplementedError

    def merge(self, earlier: Parts, later: Parts) -> Parts:
        raise NotImplementedError

    def finish(self, state: Parts, divisor: Vec) -> Vec:
        return state[0]

    def write(self, block: Block, state: Parts) -> None:
        """Where the result is elementwise, this takes the place of `finish`."""


def _itself(place: Place) -> Parts:
    return (place.value(),)


class _Folded(Statistic):
    """A statistic that is one fold."""

    fold: folds.Fold

    def of(self, block: Block, earlier: Parts, is_first: Vec) -> Parts:
        return block.fold(self.fold, _itself)

    def merge(self, earlier: Parts, later: Parts) -> Parts:
        return self.fold.merge(earlier, later)


class Sum(_Folded):
    def computed_in(self, term: np.dtype) -> np.dtype:
        dtype = np.dtype(f"{term.kind}4") if term.itemsize == 1 else self.result
        self.total = FLOAT64 if self.result.kind == "f" else self.result
        self.fold = folds.compensated_sum() if dtype == FLOAT64 else folds.sums(dtype, self.total)
        return dtype

    def state_dtypes(self) -> list[np.dtype]:
        return [self.total] * (2 if self.dtype == FLOAT64 else 1)

    def finish(self, state: Parts, divisor: Vec) -> Vec:
        total = state[0]
        if self.dtype == FLOAT64:  # an infinite sum has NaN for its error
            total = where(state[1].equals(state[1]), total + state[1], total)
        return (total / divisor if self.name == "mean" else total) + 0  # NumPy's sums start at +0


class Extreme(_Folded):
    def computed_in(self, term: np.dtype) -> np.dtype:
        self.fold = folds.extreme(term, self.name.endswith("max"))
        return term

    def state_dtypes(self) -> list[np.dtype]:
        return [self.dtype]


class Product(_Folded):
    def computed_in(self, term: np.dtype) -> np.dtype:
        is_real = self.result.kind == "f"
        self.fold = folds.scaled_product() if is_real else folds.whole_product(self.result)
        return FLOAT64 if is_real else self.result

    def state_dtypes(self) -> list[np.dtype]:
        return [FLOAT64, INT64] if self.dtype == FLOAT64 else [self.dtype]

    def of(self, block: Block, earlier: Parts, is_first: Vec) -> Parts:
        if self.dtype != FLOAT64:
            return super().of(block, earlier, is_first)
        return block.fold(self.fold, lambda place: folds.in_two_parts(place.value()))

    def finish(self, state: Parts, divisor: Vec) -> Vec:
        if self.dtype != FLOAT64:
            return state[0]
        fraction, exponent = state
        exponent = where(exponent > 2000, 2000, where(exponent < -2000, -2000, exponent))
        first, second = (maths.power_of_two(k, FLOAT64) for k in (exponent >> 1, exponent + 1 >> 1))
        return fraction * first * second


class PlaceOfExtreme(Extreme):
    """The state is the extreme and its first position. A NaN beats any number, as in NumPy."""

    passes_twice = needs_order = True

    def state_dtypes(self) -> list[np.dtype]:
        return [self.dtype, INT64]

    def _beats(self, x: Vec, y: Vec) -> Vec:
        return ~(x <= y if self.name == "argmax" else x >= y) & y.equals(y)

    def of(self, block: Block, earlier: Parts, is_first: Vec) -> Parts:
        (best,) = block.fold(self.fold, _itself)
        is_needed = self._beats(best, earlier[0]) | is_first

        def position() -> Vec:
            return block.first_place(best, is_needed).astype(INT64) + block.first

        return best, branch(is_needed.any(), position, lambda: earlier[1])

    def merge(self, earlier: Parts, later: Parts) -> Parts:
        is_better = self._beats(later[0], earlier[0])
        return [where(is_better, new, old) for new, old in zip(later, earlier, strict=True)]

    def finish(self, state: Parts, divisor: Vec) -> Vec:
        return state[1]


class Variance(Statistic):
    """The state is n, a centre c near the mean, Σ(x - c) and Σ(x - c)².

    The first sum makes up for the rounding of c, which matters when the mean dwarfs the spread.
    """

    passes_twice = True

    def state_dtypes(self) -> list[np.dtype]:
        return [FLOAT64] * 4

    def of(self, block: Block, earlier: Parts, is_first: Vec) -> Parts:
        (total,) = block.fold(folds.sums(self.dtype, FLOAT64), _itself)
        n = block.count.astype(FLOAT64)
        mean, info = (total * (1 / n)).astype(self.dtype), np.finfo(self.dtype)
        is_vast = abs(mean) > math.sqrt(info.max)

        def nearby_term() -> Vec:
            """The mean of equal terms is rounded, and that error would overflow when squared."""
            (size,) = block.fold(folds.extreme(self.dtype, True), lambda at: (abs(at.value()),))
            is_near = abs(mean) >= size * (1 - 64 * float(info.eps))
            return where(is_vast & is_near, where(mean < 0, -size, size), mean)

        centre = branch(is_vast.any(), nearby_term, lambda: mean)

        def deviations(place: Place, centre: Vec) -> Parts:
            deviation = place.value() - centre
            return deviation, deviation * deviation

        totals = block.fold(folds.sums(self.dtype, FLOAT64, 2), deviations, centre)
        return n.splat(total.lanes), centre.astype(FLOAT64), *totals

    def merge(self, earlier: Parts, later: Parts) -> Parts:
        n = earlier[0] + later[0]
        centre = fma(later[1] - earlier[1], later[0][0] / n[0], earlier[1])

        def moved(state: Parts) -> Parts:
            shift = state[1] - centre
            first = fma(state[0], shift, state[2])
            return first, fma(shift, first + state[2], state[3])

        return n, centre, *(a + b for a, b in zip(moved(earlier), moved(later), strict=True))

    def finish(self, state: Parts, divisor: Vec) -> Vec:
        n, _, first, second = state
        # A reciprocal would be rounded, and equal terms would then not give exactly 0.
        squares = where(second < math.inf, second - first * (first / n), second)
        return where(squares < 0, 0, squares) / divisor


class LogSumExp(Statistic):
    """The state is the largest term m and Σ exp(x - m)."""

    passes_twice = True

    def state_dtypes(self) -> list[np.dtype]:
        return [self.dtype, FLOAT64]

    def _state(self, block: Block, keep: Callable[[Place, Vec], object]) -> Parts:
        (largest,) = block.fold(folds.extreme(self.dtype, True), _itself)
        # Where every term is -inf, x - m would be NaN.
        lowest = float(np.finfo(self.dtype).min)
        largest = where(largest < lowest, lowest, largest)

        def power(place: Place, largest: Vec) -> Parts:
            value = maths.exp_of_negative(place.value() - largest)
            keep(place, value)
            return (value,)

        return largest, *block.fold(folds.sums(self.dtype, FLOAT64), power, largest)

    def of(self, block: Block, earlier: Parts, is_first: Vec) -> Parts:
        return self._state(block, lambda place, value: None)

    def merge(self, earlier: Parts, later: Parts) -> Parts:
        gap = later[0].astype(FLOAT64) - earlier[0].astype(FLOAT64)
        lower, higher = where(gap > 0, earlier[1], later[1]), where(gap > 0, later[1], earlier[1])
        total = fma(lower, maths.exp_of_negative(-abs(gap)), higher)
        return functions.maximum(earlier[0], later[0]), total

    def finish(self, state: Parts, divisor: Vec) -> Vec:
        largest, total = state
        return where(largest < math.inf, largest + functions.log(total.astype(self.dtype)), largest)


class Softmax(LogSumExp):
    is_elementwise = True

    def write(self, block: Block, state: Parts) -> None:
        def write_share(place: Place, largest: Vec, scale: Vec) -> Parts:
            return place.put(maths.exp_of_negative(place.value() - largest) * scale)

        block.fold(folds.NOTHING, write_share, state[0], 1 / state[1].astype(self.dtype))


class SoftmaxOfRows(Softmax):
    """For rows that stay in the cache. Each power is computed once, and kept in the result."""

    takes_whole_rows = True

    def state_dtypes(self) -> list[np.dtype]:
        return []

    def of(self, block: Block, earlier: Parts, is_first: Vec) -> Parts:
        _, total = self._state(block, Place.put)
        scale = constant(1, self.dtype) / total.astype(self.dtype)
        return block.fold(folds.NOTHING, lambda place, by: place.put(place.result() * by), scale)

    def merge(self, earlier: Parts, later: Parts) -> Parts:
        return ()

    def write(self, block: Block, state: Parts) -> None:
        pass


STATISTICS: dict[str, type[Statistic]] = {
    "sum": Sum, "mean": Sum, "prod": Product, "max": Extreme, "min": Extreme,
    "argmax": PlaceOfExtreme, "argmin": PlaceOfExtreme, "var": Variance, "logsumexp": LogSumExp,
    "softmax": Softmax, "softmax of rows": SoftmaxOfRows,
}  # fmt: skip
