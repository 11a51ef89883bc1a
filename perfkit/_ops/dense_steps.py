"""The steps of a dense product: converting operands, multiplying, and adding c.

An operand that a kernel cannot take as it lies is copied to a temporary array by a step of the same
plan, so that the next such call needs no Python either.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from perfkit._kernels import maths
from perfkit._kernels.chunks import rounded_up
from perfkit._kernels.complex_numbers import part_of
from perfkit._kernels.dense import pairs, thin
from perfkit._kernels.dense.planning import Matrix, is_better_swapped, product_step, suits_columns
from perfkit._kernels.fused import Node, formula_for
from perfkit._kernels.plans import Step
from perfkit._kernels.reductions.driver import reduction_step
from perfkit._kernels.storage import computed_as
from perfkit._kernels.strided import strided_step
from perfkit._kernels.walk import broadcast_strides
from perfkit._ops.checks import layout_of, name_of
from perfkit._runtime import pool
from perfkit._runtime.target import CACHE_LINE, MULTIPLIES_BFLOAT16


class Operand(NamedTuple):
    place: int  # as in a step
    array: np.ndarray  # of which only the layout matters

    @property
    def T(self) -> "Operand":
        return Operand(self.place, self.array.swapaxes(-1, -2))


def term_of(dtype: np.dtype) -> Node:
    """Of a product of two vectors, which are converted as they are read."""
    return ("multiply", *(("cast", name_of(dtype), ("input", k)) for k in (0, 1)))


def _matrix(x: np.ndarray) -> Matrix:
    """An axis of one item is contiguous, whatever its stride."""
    steps = [x.strides[axis] // x.itemsize if x.shape[axis] > 1 else 1 for axis in (-2, -1)]
    return Matrix(*x.shape[-2:], *steps)


def step_for(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, thread_mode: int, blocks: Mapping[str, int] = {},
    has_factors: bool = False, in_pairs: bool = False, c_row: int | None = None,
) -> Step:  # fmt: skip
    """For matrices, or batches of them, that the kernels take as they are."""
    shape, threads = out.shape[:-2], thread_mode & pool.THREADS
    steps = [broadcast_strides(x.shape[:-2], x.strides[:-2], len(shape)) for x in (out, a, b)]
    matrices, batch = (_matrix(a), _matrix(b), _matrix(out)), (shape, *steps)
    return product_step(*matrices, batch, out.dtype, threads, blocks, has_factors, in_pairs, c_row)


def suits_pairs(a: np.ndarray, b: np.ndarray, dtype: np.dtype) -> bool:
    """Whether the processor's instruction for bfloat16 serves this product."""
    return (
        MULTIPLIES_BFLOAT16
        and dtype == np.float32
        and all(x.ndim > 1 and name_of(x.dtype) == "bfloat16" for x in (a, b))
        and all(x.itemsize in x.strides[-2:] and all(x.strides[-2:]) for x in (a, b))
        and min(a.shape[-2], b.shape[-1]) > thin.MOST_DOTS
    )


class ProductSteps:
    """The product is summed in `dtype`, and rounded to that of the result once."""

    def __init__(
        self, dtype: np.dtype, thread_mode: int, blocks: Mapping[str, int], in_pairs: bool
    ) -> None:
        """A plan `in_pairs` fails, with nothing written, if an operand has a tiny number."""
        self.dtype, self.thread_mode, self.blocks = dtype, thread_mode, blocks
        self.in_pairs = in_pairs
        self.steps: list[Step] = []
        self._temporary_bytes = 0

    def plan(self, out: Operand, a: Operand, b: Operand, *more: Operand) -> list[Step]:
        """For `addmm`, `more` holds alpha and beta and, if it is to be read, c."""
        if a.array.ndim == b.array.ndim == 1 and self.dtype.kind != "c":
            self._finish(out, self._dot(a, b), more)
            return self.steps
        added_axes = [-2] * (a.array.ndim == 1) + [-1] * (b.array.ndim == 1)
        left = Operand(a.place, a.array[None]) if a.array.ndim == 1 else a
        right = Operand(b.place, b.array[:, None]) if b.array.ndim == 1 else b
        whole = Operand(out.place, np.expand_dims(out.array, added_axes))
        if self.in_pairs:
            left, right = self._paired(left.T).T, self._paired(right)
        else:
            left, right = self._converted(left), self._converted(right)
        if self.dtype.kind == "c":
            product = self._complex_product(whole, left, right, not more)
        elif self.dtype.kind == "f" and self._fits(whole):  # the kernels then apply the factors
            c = more[2] if more[2:] and more[2].place != out.place else None
            c_row = self._row_stride(c, out) if c and not added_axes else None
            step = self._step(whole, left, right, bool(more), c_row)
            if c and 5 not in step.operands:
                self._copy(out, c)
            self._add(step, (whole, left, right, *more))
            product, more = whole, ()
        else:
            target = whole if self._fits(whole) and not more else self._temporary(whole.array, "K")
            product = self._product(target, left, right)
        if product.place != out.place:
            self._finish(
                out, Operand(product.place, product.array.squeeze(tuple(added_axes))), more
            )
        return self.steps

    def _add(self, step: Step, operands: Sequence[Operand]) -> None:
        self.steps.append(step._replace(operands=[operands[k].place for k in step.operands]))

    def _temporary(self, like: np.ndarray, order: Literal["C", "K"]) -> Operand:
        array = np.empty_like(like, self.dtype, order, subok=False)
        self._temporary_bytes += rounded_up(array.nbytes, 2 * CACHE_LINE)
        return Operand(-self._temporary_bytes, array)

    def _fits(self, x: Operand) -> bool:
        steps, size = x.array.strides, x.array.itemsize
        return x.array.dtype == self.dtype and not any(step % size for step in steps)

    def _compute(self, out: Operand, formula: Any, inputs: Sequence[Operand], names: Any) -> None:
        operands = (out, *inputs)
        self._add(strided_step(formula, names, [layout_of(x.array) for x in operands]), operands)

    def _copy(self, out: Operand, x: Operand) -> Operand:
        self._compute(out, maths.identity, [x], [computed_as(name_of(out.array.dtype)).name])
        return out

    def _converted(self, x: Operand) -> Operand:
        return x if self._fits(x) else self._copy(self._temporary(x.array, "K"), x)

    def _paired(self, x: Operand) -> Operand:
        """With the two numbers of each pair of rows in one item, laid out as `x` is."""
        shape = [*x.array.shape[:-2], -(-x.array.shape[-2] // 2), x.array.shape[-1]]
        if is_along := x.array.strides[-1] != x.array.itemsize:
            x, shape[-2:] = x.T, (shape[-1], shape[-2])
        like = np.broadcast_to(0, (*shape[:-1], rounded_up(shape[-1], pairs.LANES)))
        padded = self._temporary(like, "C")
        self._add(pairs.pairing_step(padded.array, x.array, is_along), (padded, x))
        paired = Operand(padded.place, padded.array[..., : shape[-1]])
        return paired.T if is_along else paired

    def _row_stride(self, c: Operand, out: Operand) -> int | None:
        """If c has contiguous rows, and is the same for every product of a batch."""
        *batch, row, column = np.broadcast_to(c.array, out.array.shape).strides
        is_plain = self._fits(c) and column == self.dtype.itemsize and not any(batch)
        return row // column if is_plain else None

    def _step(
        self, out: Operand, a: Operand, b: Operand, has_factors: bool, c_row: int | None
    ) -> Step:
        settings = self.thread_mode, self.blocks, has_factors, self.in_pairs, c_row
        return step_for(a.array, b.array, out.array, *settings)

    def _product(self, out: Operand, a: Operand, b: Operand) -> Operand:
        self._add(self._step(out, a, b, False, None), (out, a, b))
        return out

    def _complex_product(self, out: Operand, a: Operand, b: Operand, is_last: bool) -> Operand:
        """The kernels need `a` and the result to be contiguous along one axis."""
        if is_swapped := is_better_swapped(*(_matrix(x.array) for x in (a, b, out))):
            out, a, b = out.T, b.T, a.T
        left = _matrix(a.array)
        by_columns = (
            left.rows > 1
            and left.column != 1
            and suits_columns(left, b.array.shape[-1], self.dtype)
        )
        if left.column != 1 and not by_columns:
            a = self._copy(self._temporary(a.array, "C"), a)
        rows = out.T if by_columns else out
        if not (is_last and self._fits(rows) and _matrix(rows.array).column == 1):
            rows = self._temporary(rows.array, "C")
        out = self._product(rows.T if by_columns else rows, a, b)
        return out.T if is_swapped else out

    def _dot(self, a: Operand, b: Operand) -> Operand:
        """As accurate as a `sum`."""
        total, formula = self._temporary(np.empty(1), "C"), formula_for(term_of(self.dtype))
        layouts = [layout_of(x.array) for x in (total, a, b)]
        step = reduction_step("sum", formula, self.dtype.name, a.array.shape, (0,), layouts)
        self._add(step, (total, a, b))
        return Operand(total.place, total.array.reshape(()))

    def _finish(self, out: Operand, product: Operand, more: Sequence[Operand]) -> None:
        """out = alpha·product + beta·c."""
        dtype = computed_as(name_of(out.array.dtype))
        others, names = [("input", 1 + k) for k in range(len(more))], [name_of(product.array.dtype)]
        names += [(dtype if x.array.dtype.kind == "c" else part_of(dtype)).name for x in more]

        def weighed(k: int, term: Node) -> Node:
            """A real factor scales each part, or its 0j would turn an infinite part into NaN."""
            term = ("cast", dtype.name, term)
            if names[1 + k] == dtype.name:
                return ("multiply", others[k], term)
            return (
                "complex",
                *(("multiply", others[k], (part, term)) for part in ("real", "imag")),
            )

        tree: Node = ("input", 0)
        if others:
            tree = weighed(0, tree)
        if others[2:]:
            tree = ("add", tree, weighed(1, others[2]))
        self._compute(out, formula_for(tree), [product, *more], names)
