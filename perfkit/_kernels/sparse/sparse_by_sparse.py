"""CSR times CSR, by Gustavson's method: each row of the result is summed in a dense row.

One pass counts each row's entries, and a second computes them. A bitmap of four levels marks the
columns that a row has reached, so they come out in order without being sorted. The operands have
been checked, and all index arrays have one type.
"""

from functools import cache
from typing import Any

import numpy as np

from perfkit._kernels.chunks import chunk_count
from perfkit._kernels.sparse.assembly import triple_opener
from perfkit._kernels.sparse.structure import first_row_of
from perfkit._runtime import pool
from perfkit._runtime.arrays import data_as, item_of, shape_of, words_in
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import INT64, Pointer, lowest_bit

MOST_COLUMNS = 64**4
_UPPER_WORDS = 64 + 64**2  # the top level stays in a register
_CHUNK_ENTRIES = 512
_new_word, _lowest_bit = stack_array(INT64, 1), traced(lowest_bit)


def bitmap_words(n: int) -> int:
    return _UPPER_WORDS + n // 64 + 16


@jit(inline=True)
def _chunks_for(a: Any, m: int, thread_mode: int) -> Any:
    starts, _, _ = a
    return chunk_count(1 + starts[m], _CHUNK_ENTRIES, thread_mode)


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
                for q in range(b_starts[columns[p]], b_starts[columns[p] + 1]):
                    j = b_columns[q]
                    count += own[j] != i + 1
                    own[j] = i + 1
            ends[i + 1] = count

    @jit("object object object object int int")
    def count(a: Pointer, b: Pointer, marks: Pointer, ends: Pointer, m: int, mode: int) -> None:
        chunks = _chunks_for(open_triple(a), m, mode)
        arguments = (open_triple(a), open_triple(b), marks, words_in(ends), m, chunks)
        pool.run(pool.job(count_rows, arguments), chunks, mode)

    return count


@cache
def multiplier(name: str, index: str, levels: int) -> Entry:
    """`(a, b, result, (sums, bitmaps), m, thread_mode)` returns whether any entry came to 0.

    The result's `starts` are set. `sums` and `bitmaps` hold a zeroed row for each thread. Of the
    bitmap, 64**`levels` columns need only so many levels.
    """
    open_triple, sums_in = triple_opener(name, index), data_as(np.dtype(name))

    @jit(inline=True)
    def take(words: Pointer, place: int) -> Any:
        word, words[place] = words[place], 0
        return word

    @jit
    def multiply_rows(arguments: Any, chunk: int, thread: int) -> None:
        a, b, (ends, found, sums), dense, has_zero, m, chunks = arguments
        (starts, columns, values), (b_starts, b_columns, b_values) = a, b
        row = sums_in(item_of(dense, 0)) + thread * shape_of(item_of(dense, 0))[1]
        high = words_in(item_of(dense, 1)) + thread * shape_of(item_of(dense, 1))[1]
        middle, low, is_zero = high + 64, high + _UPPER_WORDS, False
        first = first_row_of(starts, m, starts[m], chunks, chunk)
        for i in range(first, first_row_of(starts, m, starts[m], chunks, chunk + 1)):
            top = 0
            for p in range(starts[i], starts[i + 1]):
                value = values[p]
                for q in range(b_starts[columns[p]], b_starts[columns[p] + 1]):
                    j = b_columns[q] + 0
                    row[j] += value * b_values[q]
                    low[j >> 6] |= 1 << (j & 63)
                    if levels > 2:
                        middle[j >> 12] |= 1 << (j >> 6 & 63)
                    if levels > 3:
                        high[j >> 18] |= 1 << (j >> 12 & 63)
                    top |= 1 << (j >> 6 * (levels - 1))
            place = ends[i] + 0
            highs = top if levels > 3 else 1
            while highs:
                h, highs = _lowest_bit(highs), highs & highs - 1
                middles = take(high, h) if levels > 3 else top if levels > 2 else 1
                while middles:
                    k, middles = h << 6 | _lowest_bit(middles), middles & middles - 1
                    lows = take(middle, k) if levels > 2 else top
                    while lows:
                        w, lows = k << 6 | _lowest_bit(lows), lows & lows - 1
                        bits = take(low, w)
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
