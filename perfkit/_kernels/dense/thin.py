"""Products with only a few columns, which read each element of `a` once, in place.

Where a's rows are contiguous the result is made of dot products; where its columns are, of sums
of scaled columns. Both read several streams at once, which memory serves faster than one.
Complex matrices come as real ones, with their parts side by side.
"""

from functools import cache, partial
from typing import Any

import numpy as np

from perfkit._kernels.chunks import smaller
from perfkit._kernels.complex_numbers import part_of, parts_swapped, times_i
from perfkit._kernels.dense import driver as d
from perfkit._kernels.dense.driver import path_entry, scaled, update
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.target import VECTOR_REGISTERS, lanes_of
from perfkit._runtime.tracing import traced
from perfkit._runtime.vectors import (
    Pointer,
    Vec,
    constant,
    either,
    first_lanes,
    fma,
    repeat,
    shuffle,
    where,
)

MOST_DOTS, MOST_COLUMNS = 8, 4
_STREAMS = 7  # rows a power of two apart share one set of an 8-way cache with the vector
SUMS = 32  # the scratch of dot products holds their sums, then a contiguous copy of b


def rows_at_once(m: int, n: int) -> int:
    """As many as leave registers for one vector of each row, and one of b."""
    return 1 if m < 3 else min(_STREAMS if n == 1 else 4, (VECTOR_REGISTERS - 1) // (n + 1))


def accurate_depth(dtype: np.dtype) -> int:
    """Up to which one dot product adds at most 128 terms in any lane."""
    return 128 * 4 * lanes_of(dtype)


def lane_sums(vectors: list[Vec]) -> Vec:
    """Lane k is the sum of the lanes of vectors[k]. Two vectors share each addition."""
    each = vectors[0].lanes  # lanes that are still to be added, for each sum
    while each > 1:
        lows = [k for k in range(2 * vectors[0].lanes) if not k & each // 2]
        if len(vectors) == 1 or vectors[0].lanes > lanes_of(vectors[0].dtype):
            lows, pairs = lows[: len(lows) // 2], [(x, x) for x in vectors]
        else:
            pairs = list(zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False))
        each //= 2
        highs = [k + each for k in lows]
        vectors = [
            shuffle(a, b, lows) + shuffle(a, b, highs) if len(lows) > 1 else a[0] + a[1]
            for a, b in pairs
        ]
    return vectors[0]


@cache
def dot_product(name: str, height: int, n: int) -> Entry:
    """out[i, j] = a[i, :] · b[:, j], for `height` rows at a time. `a` is contiguous along p."""
    dtype, parts = part_of(np.dtype(name)), 2 if np.dtype(name).kind == "c" else 1
    lanes = lanes_of(dtype) * (1 if height > 1 else 4 if n < 3 else 2 if n < 5 else 1)
    one = traced(lambda: constant(1, dtype))
    copy = traced(lambda source, target: target.store(source.load(parts)))

    @traced
    def dots(a: Any, b: Any, depth: Vec, rows: Vec, sums: Pointer) -> None:
        (a, a_row), (b, b_column) = a, b
        offsets = [where(rows > i, i, rows - 1) * a_row for i in range(height)]

        def step(a: Pointer, b: Pointer, *totals: Vec, mask: Vec | None = None) -> list[Any]:
            columns = [(b + b_column * j).load(lanes, mask) for j in range(0, n, parts)]
            if parts == 2:
                columns = [y for x in columns for y in (x, parts_swapped(x))]
            pairs = [
                (x, y) for x in [(a + at).load(lanes, mask) for at in offsets] for y in columns
            ]
            added = [fma(x, y, total) for (x, y), total in zip(pairs, totals, strict=True)]
            return [a + lanes, b + lanes, *added]

        state = [a, b, *[constant(0, dtype, lanes)] * (height * n)]
        state = repeat(depth >> (lanes.bit_length() - 1), state, step)
        rest = depth & (lanes - 1)
        last = where(rest > 0, constant(1, rest.dtype), 0)
        state = repeat(last, state, lambda *items: step(*items, mask=first_lanes(rest, lanes)))
        totals, signs = state[2:], constant([1, -1] * (lanes // 2), dtype)
        if parts == 2:  # the real part is the difference of two products
            totals[::2] = [total * signs for total in totals[::2]]
        for place in range(0, len(totals), lanes_of(dtype)):
            (sums + place).store(lane_sums(totals[place : place + lanes_of(dtype)]))

    @traced
    def write_sums(target: Any, sums: Pointer, rows: Vec, factors: Any) -> None:
        (out, out_row, out_column), (alpha, beta) = target, factors

        def write(reads: bool, row: Pointer, own: Pointer) -> list[Pointer]:
            for j in range(n):
                place = row + out_column * j
                place.store(scaled(own[j], place.load if reads else None, alpha, beta))
            return [row + out_row, own + n]

        with either(beta.equals(0)) as blocks:
            for block, reads in zip(blocks, (False, True), strict=True):
                with block:
                    repeat(rows, [out, sums], partial(write, reads))

    @jit(inline=True)
    def block(
        program: Any, a: Any, b: Any, out: Any, extent: Any, sums: Any, factors: Any, _: int, c: Any
    ) -> None:
        (m, _, k), (alpha, beta) = extent, factors
        a_row, b_row, b_column = program[d.A_ROW], program[d.B_ROW], program[d.B_COLUMN]
        out_row, out_column = program[d.OUT_ROW], program[d.OUT_COLUMN]
        # Rows taken far apart make long streams, each running on into its next row.
        gap = (m + height - 1) // height
        fewest, with_more = m // gap, m % gap
        for p in range(0, k, program[d.DEPTH]):
            depth, kept = smaller(program[d.DEPTH], k - p), one() if p else beta
            right = (b + p, b_column)
            if b_row != 1:
                right = (sums + SUMS, depth)
                for q in range(0, depth, parts):
                    for j in range(0, n, parts):
                        copy(b + ((p + q) * b_row + j * b_column), sums + (SUMS + j * depth + q))
            for i in range(gap):
                rows = fewest + (i < with_more)
                dots((a + (i * a_row + p), gap * a_row), right, depth, rows, sums)
                target = (out + i * out_row, gap * out_row, out_column)
                write_sums(target, sums, rows, (alpha, kept))

    return path_entry(dtype, block)


def _weighed_sum(columns: list[Vec], weights: list[Vec]) -> Vec:
    total = columns[0] * weights[0]
    for column, weight in zip(columns[1:], weights[1:], strict=True):
        total = fma(column, weight, total)
    return total


@cache
def column_product(name: str, n: int) -> Entry:
    """out[:, j] = Σ_p b[p, j] · a[:, p], for an `a` that is contiguous along i."""
    dtype, parts = part_of(np.dtype(name)), 2 if np.dtype(name).kind == "c" else 1
    lanes = lanes_of(dtype)
    group = _STREAMS if n == 1 else 4 if n <= MOST_COLUMNS else 3

    def adder(count: int) -> Any:
        @traced
        def add_columns(a: Any, b: Any, m: Vec, sums: Pointer, gap: Vec) -> None:
            (a, a_column), (b, b_row, b_column) = a, b
            weights = [
                [
                    [b[b_row * p + b_column * j + part] for p in range(count)]
                    for part in range(parts)
                ]
                for j in range(n)
            ]

            def step(a: Pointer, sums: Pointer, mask: Vec | None = None) -> list[Pointer]:
                columns = [(a + a_column * p).load(lanes, mask) for p in range(count)]
                for j in range(n):
                    total, *imaginary = (_weighed_sum(columns, own) for own in weights[j])
                    total = total + times_i(*imaginary) if imaginary else total
                    (sums + gap * j).store((sums + gap * j).load(lanes) + total)
                return [a + lanes, sums + lanes]

            ends, rest = repeat(m >> (lanes.bit_length() - 1), [a, sums], step), m & (lanes - 1)
            with either(rest > 0) as (some, none):
                with some:
                    step(ends[0], ends[1], first_lanes(rest, lanes))
                with none:
                    pass

        return add_columns

    add_group, add_one = adder(group), adder(1)

    @jit(inline=True)
    def block(
        program: Any, a: Any, b: Any, out: Any, extent: Any, sums: Any, factors: Any, _: int, c: Any
    ) -> None:
        (m, _, k), (alpha, beta) = extent, factors
        a_column, b_row, b_column = program[d.A_COLUMN], program[d.B_ROW], program[d.B_COLUMN]
        out_row, out_column = program[d.OUT_ROW], program[d.OUT_COLUMN]
        gap = (m + lanes - 1) // lanes * lanes
        for i in range(n * gap):
            sums[i] = 0
        # Columns taken far apart make long streams, each running on into its next column.
        apart = k // group
        for p in range(apart):
            right = (b + p * b_row, apart * b_row, b_column)
            add_group((a + p * a_column, apart * a_column), right, m, sums, gap)
        for p in range(apart * group, k):
            add_one((a + p * a_column, 0), (b + p * b_row, 0, b_column), m, sums, gap)
        for j in range(n):
            for i in range(m):
                update(out + (i * out_row + j * out_column), sums[j * gap + i], alpha, beta)

    return path_entry(dtype, block)
