"""Products with a tiny `b`, alone or in stacks. A row of the result is a few vectors at most."""

from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from perfkit._kernels.chunks import chunk_count, share_of, smaller
from perfkit._kernels.dense import driver as d
from perfkit._kernels.dense.thin import lane_sums
from perfkit._kernels.walk import offset_at, row_length, strides_in
from perfkit._runtime import pool
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import address_of, words_at
from perfkit._runtime.target import lanes_of
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import (
    FLOAT64,
    INT64,
    Pointer,
    Vec,
    constant,
    first_lanes,
    fma,
    from_scalars,
    pointer_at,
    repeat,
    when,
    where,
    while_below,
)

_ROWS_AHEAD = 64  # the processor's own prefetching cannot follow rows that are read in turns
_CHUNK_WORK = 16_384
_new_factors = stack_array(FLOAT64, 2)


@cache
def tiny_product(name: str, n: int, has_rows: bool, is_along: bool) -> Entry:
    """A runner for results of `n` columns. `has_rows`: those of b and out are contiguous.

    For one column that `is_along`, vectors run along the contiguous rows of `a` instead.
    """
    dtype = np.dtype(name)
    lanes = lanes_of(dtype)
    width, height = min(n, lanes), min(lanes, 8) if is_along else 4 if n <= 2 * lanes else 2
    places = (*range(0, n - width, width), n - width)  # the last vector may overlap

    @traced
    def multiply(program: Pointer, bases: Any, steps: Any, extent: Any, addend: Any) -> None:
        """Of `count` products, the m rows from number `first`. All have the same c, if any."""
        (count, first, m), (c_address, factors) = extent, addend
        k, a_row, a_column = (program[word] for word in (d.K, d.A_ROW, d.A_COLUMN))
        b_row, b_column, out_row, out_column = (
            program[word] for word in (d.B_ROW, d.B_COLUMN, d.OUT_ROW, d.OUT_COLUMN)
        )
        has_c = program[d.HAS_C].differs(0)
        c_row = where(has_c, program[d.C_ROW], out_row)
        alpha, beta = (pointer_at(factors, FLOAT64)[place].astype(dtype) for place in (0, 1))

        def vector_at(first: Pointer, step: Vec) -> Vec:
            if has_rows:
                return first.load(width)
            return from_scalars([first[step * j] for j in range(width)])

        def add_terms(a: Pointer, b: Pointer, *totals: Vec) -> list[Any]:
            row = [vector_at(b + (j if has_rows else b_column * j), b_column) for j in places]
            pairs = product([a[a_row * i] for i in range(len(totals) // len(row))], row)
            sums = [fma(x, y, total) for (x, y), total in zip(pairs, totals, strict=True)]
            return [a + a_column, b + b_row, *sums]

        def dots(height: int, a: Pointer, b: Pointer) -> list[Vec]:
            def add_vectors(p: Vec, *totals: Vec) -> list[Vec]:
                mask = first_lanes(k - p, lanes)
                own, rows = (b + p).load(lanes, mask), [a + (p + a_row * i) for i in range(height)]
                for row in rows:
                    (row + a_row * _ROWS_AHEAD).prefetch()
                pairs = zip(rows, totals, strict=True)
                return [p + lanes, *(fma(row.load(lanes, mask), own, t) for row, t in pairs)]

            zeros = [constant(0, INT64), *[constant(0, dtype, lanes)] * height]
            sums = lane_sums(while_below(k, zeros, add_vectors)[1:])
            return [sums[i] for i in range(height)] if height > 1 else [sums]

        def some_rows(height: int, i: Vec, *given: Pointer) -> list[Any]:
            out, a, b, c = given
            corners = list(product(range(height), places))
            zeros = [constant(0, dtype, width)] * len(corners)
            totals = dots(height, a, b) if is_along else repeat(k, [a, b, *zeros], add_terms)[2:]

            def corners_of(x: Pointer, row: Vec) -> list[Pointer]:
                return [x + row * r + (j if has_rows else out_column * j) for r, j in corners]

            def blended() -> list[Vec]:
                olds = [partial(vector_at, old, out_column) for old in corners_of(c, c_row)]
                return [d.scaled(*pair, alpha, beta) for pair in zip(totals, olds, strict=True)]

            targets = corners_of(out, out_row)
            fresh = [d.scaled(total, None, alpha, beta) for total in totals]
            for target, row in zip(targets, when(beta.differs(0), blended, fresh), strict=True):
                if has_rows:
                    target.store(row)
                for j in range(0 if has_rows else width):
                    target[out_column * j] = row[j]
            return [i + height, out + out_row * height, a + a_row * height, b, c + c_row * height]

        def one_product(*addresses: Vec) -> list[Vec]:
            out, a, b = (pointer_at(address, dtype) for address in addresses)
            c = pointer_at(where(has_c, c_address, addresses[0]), dtype) + first * c_row
            state = [constant(0, INT64), out + first * out_row, a + first * a_row, b, c]
            for rows in (height, 1):  # whose sums do not wait for each other
                state = while_below(m - (rows - 1), state, partial(some_rows, rows))
            return [address + step for address, step in zip(addresses, steps, strict=True)]

        repeat(count, bases, one_product)

    @jit
    def run_part(arguments: Any, chunk: int, thread: int) -> None:
        program, addresses, factors, chunks = arguments
        batch = program + d.BATCH
        steps = (strides_in(batch, 0)[0], strides_in(batch, 1)[0], strides_in(batch, 2)[0])
        # Threads share the products of a stack, or the rows of each if those are more.
        at, stop = share_of(program[d.TASKS], chunks, chunk)
        first, last = 0, program[d.M]
        if program[d.M] > program[d.TASKS]:
            at, stop, (first, last) = 0, program[d.TASKS], share_of(last, chunks, chunk)
        while at < stop:
            count = smaller(stop - at, row_length(batch) - (at % row_length(batch) if at else 0))
            out, a = addresses[0] + offset_at(batch, 0, at), addresses[1] + offset_at(batch, 1, at)
            bases = (out, a, addresses[2] + offset_at(batch, 2, at))
            multiply(program, bases, steps, (count, first, last - first), (addresses[5], factors))
            at += count

    @jit("int int int int int")
    def run(words: int, table: int, size: int, thread_mode: int, scratch: int) -> int:
        program, addresses, factors = words_at(words), words_at(table), _new_factors()
        d.read_factors(program, addresses, factors)
        m, count = program[d.M], program[d.TASKS]
        least = 1 + _CHUNK_WORK // (smaller(m, count) * program[d.K]) if thread_mode != 1 else 1
        chunks = chunk_count(m if m > count else count, least, thread_mode)
        pool.run(
            pool.job(run_part, (program, addresses, address_of(factors), chunks)),
            chunks,
            thread_mode,
        )
        return 0

    return run
