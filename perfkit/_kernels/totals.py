"""Accurate running totals, and with them the sum of a whole contiguous array.

A few vectors at a time are added pairwise, and those sums go into a total of higher precision:
float64 for float32, and a compensated pair for float64.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels import storage
from perfkit._kernels.chunks import chunk_count, share_of, smaller
from perfkit._runtime import pool
from perfkit._runtime.arrays import data_as
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.target import lanes_of
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import FLOAT64, Pointer, Vec, constant, first_lanes, where

# The prefetchers fetch four distant streams from memory a third faster than one.
_STREAMS, _VECTORS_PER_STREAM = 4, 4
_BLOCK_GRAIN = 1024
_MOST_BLOCKS = 1024

Total = tuple[Vec, Vec]  # a sum and, in float64, the rounding errors that it has dropped


def pairwise(terms: Sequence[Vec]) -> Vec:
    half = len(terms) // 2
    return pairwise(terms[:half]) + pairwise(terms[half:]) if half else terms[0]


class Arithmetic(NamedTuple):
    """The dtypes of one kind of sum."""

    source: str
    result: str

    @property
    def partial(self) -> np.dtype:
        own, result = storage.computed_as(self.source), storage.computed_as(self.result)
        if own.itemsize == 1:
            return np.dtype(np.uint32)
        return own if own.kind == "f" else result

    @property
    def total(self) -> np.dtype:
        result = storage.computed_as(self.result)
        return FLOAT64 if result.kind == "f" else result

    def read(self, source: Pointer, lanes: int, mask: Vec | None = None) -> Vec:
        return storage.load(source, self.source, lanes, mask).astype(self.partial)

    def add(self, total: Total, term: Vec) -> Total:
        high, low = total
        term = term.astype(self.total)
        new = high + term
        if self.partial != FLOAT64:
            return new, low
        absorbed = new - high
        return new, low + ((high - (new - absorbed)) + (term - absorbed))

    def merge(self, a: Total, b: Total) -> Total:
        high, low = self.add(a, b[0])
        return high, low + b[1] if self.partial == FLOAT64 else low

    def finish(self, total: Total, divisor: Vec) -> Vec:
        high, low = total
        if self.total.kind != "f":
            return high
        # An infinite sum has NaN for its error.
        value = where(low.equals(low), high + low, high) if self.partial == FLOAT64 else high
        return storage.narrow(value / divisor.astype(FLOAT64), self.result)


@cache
def running_total(kind: Arithmetic) -> tuple[Callable[..., Any], ...]:
    """Functions to start a vector of totals, add adjacent elements to it, and fold its lanes."""
    lanes = lanes_of(kind.partial)
    stride = lanes * _VECTORS_PER_STREAM
    zero = traced(lambda: (constant(0, kind.total, lanes),) * 2)

    @traced
    def add_step(total: Total, x: Pointer, gap: Vec) -> Total:
        streams = [x + gap * stream for stream in range(_STREAMS)]
        terms = [kind.read(s + k, lanes) for s in streams for k in range(0, stride, lanes)]
        return kind.add(total, pairwise(terms))

    @traced
    def add_few(total: Total, x: Pointer) -> Total:
        return kind.add(total, pairwise([kind.read(x + k, lanes) for k in range(0, stride, lanes)]))

    @traced
    def add_rest(total: Total, x: Pointer, count: Vec) -> Total:
        return kind.add(total, kind.read(x, lanes, first_lanes(count, lanes)))

    @jit(inline=True)
    def add_run(total: Total, x: Pointer, count: int) -> Total:
        gap = count // (_STREAMS * stride) * stride
        i = 0
        while i < gap:
            total = add_step(total, x + i, gap)
            i += stride
        i = gap * _STREAMS
        while i + stride <= count:
            total = add_few(total, x + i)
            i += stride
        while i < count:
            total = add_rest(total, x + i, count - i)
            i += lanes
        return total

    @traced
    def fold_lanes(total: Total) -> Total:
        while total[0].lanes > 1:
            first, second = zip(total[0].halves(), total[1].halves(), strict=True)
            total = kind.merge(first, second)
        return total

    return zero, add_run, fold_lanes


@cache
def whole_sum(source: str, result: str) -> Entry:
    """`(x, n, divisor, crew)` gives Σ x[i] / divisor, already rounded to the result's dtype.

    The blocks depend on n alone and are added in order, so any crew gives the same bits.
    """
    pool.prepare()
    kind = Arithmetic(source, result)
    zero, add_run, fold_lanes = running_total(kind)
    items_in = data_as(storage.stored_as(source))
    new_partials = stack_array(kind.total, 2 * _MOST_BLOCKS)
    merge = traced(lambda a, b: kind.merge(a, b))

    @traced
    def finish(total: Total, divisor: Vec) -> Vec:
        return storage.widen(kind.finish(total, divisor), result)

    @jit
    def sum_blocks(arguments: Any, chunk: int, thread: int) -> None:
        x, n, partials, blocks, chunks = arguments
        start, stop = share_of(blocks, chunks, chunk)
        for block in range(start, stop):
            first, last = share_of((n + _BLOCK_GRAIN - 1) // _BLOCK_GRAIN, blocks, block)
            first, last = first * _BLOCK_GRAIN, smaller(last * _BLOCK_GRAIN, n)
            total = fold_lanes(add_run(zero(), x + first, last - first))
            partials[2 * block], partials[2 * block + 1] = total

    @jit("object int int int")
    def sum_all(x: Pointer, n: int, divisor: int, crew: int) -> Any:
        # Each doubling of the count asks for longer blocks too, which stream better.
        blocks, least = 1, 8192
        while n >= least and blocks < _MOST_BLOCKS:
            blocks, least = 2 * blocks, 3 * least
        partials, chunks = new_partials(), chunk_count(blocks, 1, crew)
        pool.run(pool.job(sum_blocks, (items_in(x), n, partials, blocks, chunks)), chunks, crew)
        total = (partials[0], partials[1])
        for block in range(1, blocks):
            total = merge(total, (partials[2 * block], partials[2 * block + 1]))
        return finish(total, divisor)

    return sum_all
