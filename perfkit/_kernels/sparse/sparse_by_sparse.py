"""CSR times CSR, by Gustavson's method: each row of the result is summed in a dense row.

One pass counts each row's entries, and a second computes them. Up to four levels of flags, each for
64 of the next, mark the columns that a row has reached, so they come out in order without being
sorted. The operands have been checked, and all index arrays have one type.
"""

from functools import cache
from typing import Any

import numpy as np

from perfkit._kernels.chunks import chunk_count
from perfkit._kernels.sparse.assembly import triple_opener
from perfkit._kernels.sparse.structure import first_row_of, in_batches
from perfkit._runtime import pool
from perfkit._runtime.arrays import data_as, item_of, shape_of, words_in
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import INT64, UINT8, Pointer, Vec, constant, lowest_bit, when

MOST_COLUMNS = 64**4
_CHUNK_ENTRIES = 512
_new_word, _lowest_bit = stack_array(INT64, 1), traced(lowest_bit)


def flag_bytes(n: int, levels: int) -> int:
    """A flag is a byte, since setting a bit would wait for the last one in its word."""
    return ((1 << 6 * levels - 6) + (1 << 6 * levels - 12) + n) // 64 * 64 + 256


@traced
def _take(flags: Pointer, place: Vec) -> Vec:
    """64 flags as the bits of a word. It clears them."""
    own = flags + (place << 6)
    bits = own.load(64).differs(0).as_bits()
    own.store(constant(0, UINT8, 64))
    return bits


@jit(inline=True)
def _chunks_for(a: Any, m: int, thread_mode: int) -> Any:
    starts, _, _ = a
    return chunk_count(1 + starts[m], _CHUNK_ENTRIES, thread_mode)


@traced
def _count_new(start: Pointer, columns: Pointer, marks: Pointer, mark: Vec) -> Vec:
    def use(j: Vec, count: Vec) -> list[Vec]:
        is_new = marks[j].differs(mark.astype(marks.dtype))
        marks[j] = mark
        return [count + is_new.astype(INT64)]

    return in_batches(start[0], start[1], columns.__getitem__, use, constant(0, INT64))[0]


@cache
def counter(name: str, index: str) -> Entry:
    """`(a, b, marks, ends, m, thread_mode)` sets ends[i + 1] to the entries of the result's row i.

    `marks` holds a zeroed row for each thread.
    """
    open_triple, marks_in = triple_opener(name, index), data_as(np.dtype(index))

    @jit
    def count_rows(arguments: Any, chunk: int, thread: int) -> None:
        (starts, columns, _), (b_starts, b_columns, _), marks, ends, m, chunks = arguments
        own = marks_in(marks) + thread * shape_of(marks)[1]
        first = first_row_of(starts, m, starts[m], chunks, chunk)
        for i in range(first, first_row_of(starts, m, starts[m], chunks, chunk + 1)):
            count = 0
            for p in range(starts[i], starts[i + 1]):
                count += _count_new(b_starts + columns[p], b_columns, own, i + 1)
            ends[i + 1] = count

    @jit("object object object object int int")
    def count(a: Pointer, b: Pointer, marks: Pointer, ends: Pointer, m: int, mode: int) -> None:
        chunks = _chunks_for(open_triple(a), m, mode)
        arguments = (open_triple(a), open_triple(b), marks, words_in(ends), m, chunks)
        pool.run(pool.job(count_rows, arguments), chunks, mode)

    return count


@cache
def multiplier(name: str, index: str, levels: int) -> Entry:
    """`(a, b, result, (sums, flags), m, thread_mode)` returns whether any entry came to 0.

    The result's `starts` are set. `sums` and `flags` hold a zeroed row for each thread. There
    are at most 64**`levels` columns.
    """
    open_triple, sums_in = triple_opener(name, index), data_as(np.dtype(name))

    flags_in, highs_end, middles_end = data_as(UINT8), 64 + 64 ** (levels - 2), 64 ** (levels - 1)

    @traced
    def add_row(b: Any, k: Vec, value: Vec, row: Pointer, flags: Any) -> Vec:
        """Returns the top level's flags."""
        starts, columns, values = b

        def use(entry: Any, top: Vec) -> list[Vec]:
            j, term = entry
            row[j] += term

            def mark() -> list[Vec]:
                for level in range(levels - 1):
                    flags[level][j >> 6 * level] = 1
                return [top | constant(1, INT64) << (j >> 6 * (levels - 1))]

            return [*when(flags[0][j].equals(0), mark, [top])]

        def read(q: Vec) -> Any:
            return columns[q].astype(INT64), value * values[q]

        return in_batches(starts[k], (starts + k)[1], read, use, constant(0, INT64))[0]

    @jit
    def multiply_rows(arguments: Any, chunk: int, thread: int) -> None:
        a, b, (ends, found, sums), dense, has_zero, m, chunks = arguments
        starts, columns, values = a
        row = sums_in(item_of(dense, 0)) + thread * shape_of(item_of(dense, 0))[1]
        high = flags_in(item_of(dense, 1)) + thread * shape_of(item_of(dense, 1))[1]
        middle, low, is_zero = high + highs_end, high + (highs_end + middles_end), False
        first = first_row_of(starts, m, starts[m], chunks, chunk)
        for i in range(first, first_row_of(starts, m, starts[m], chunks, chunk + 1)):
            top = 0
            for p in range(starts[i], starts[i + 1]):
                top |= add_row(b, columns[p], values[p], row, (low, middle, high))
            place = ends[i] + 0
            highs = top if levels > 3 else 1
            while highs:
                h, highs = _lowest_bit(highs), highs & highs - 1
                middles = _take(high, h) if levels > 3 else top if levels > 2 else 1
                while middles:
                    k, middles = h << 6 | _lowest_bit(middles), middles & middles - 1
                    lows = _take(middle, k) if levels > 2 else top
                    while lows:
                        w, lows = k << 6 | _lowest_bit(lows), lows & lows - 1
                        bits = _take(low, w)
                        while bits:
                            j, bits = w << 6 | _lowest_bit(bits), bits & bits - 1
                            found[place], sums[place], row[j] = j, row[j], 0
                            is_zero |= sums[place] == 0
                            place += 1
        if is_zero:
            has_zero[0] = 1

    @jit("object object object object int int")
    def multiply(a: Pointer, b: Pointer, result: Pointer, dense: Pointer, m: int, mode: int) -> Any:
        chunks, has_zero = _chunks_for(open_triple(a), m, mode), _new_word()
        has_zero[0] = 0
        arguments = (
            open_triple(a),
            open_triple(b),
            open_triple(result),
            dense,
            has_zero,
            m,
            chunks,
        )
        pool.run(pool.job(multiply_rows, arguments), chunks, mode)
        return has_zero[0]

    return multiply
