"""Kernels that scatter entries: COO or CSC to CSR, and a sparse result's rows.

Their index arrays are all of one type, and have been checked.
"""

from functools import cache
from typing import Any

import numpy as np

from perfkit._kernels.sparse.structure import in_batches, rows_of
from perfkit._runtime import pool
from perfkit._runtime.arrays import data_as, item_of, shape_of
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.tracing import traced
from perfkit._runtime.vectors import Pointer, Vec


def triple_opener(name: str, index: str) -> Any:
    indices_in, values_in = data_as(np.dtype(index)), data_as(np.dtype(name))

    @jit(inline=True)
    def open_triple(arrays: Pointer) -> Any:
        first, second, third = item_of(arrays, 0), item_of(arrays, 1), item_of(arrays, 2)
        return indices_in(first), indices_in(second), values_in(third)

    return open_triple


@cache
def compressor(name: str, index: str) -> Entry:
    """`(coo, csr, places, entries, rows)` returns the number of entries left.

    Duplicates are summed, and a row's entries keep the order in which they first appear. The
    CSR's `starts` come zeroed, and `places` holds a zero for each column.
    """
    open_triple, places_in = triple_opener(name, index), data_as(np.dtype(index))

    @jit("object object object int int")
    def compress(coo: Pointer, csr: Pointer, scratch: Pointer, entries: int, m: int) -> int:
        (rows, given_columns, given_values), places = open_triple(coo), places_in(scratch)
        starts, columns, values = open_triple(csr)
        for p in range(entries):
            starts[rows[p] + 1] += 1
        for i in range(m):
            starts[i + 1] += starts[i]
        for p in range(entries):  # leaves starts[i] at the end of row i
            q = starts[rows[p]]
            columns[q], values[q], starts[rows[p]] = given_columns[p], given_values[p], q + 1
        kept = begin = 0
        for i in range(m):
            end, starts[i], first = starts[i], kept, kept
            for p in range(begin, end):
                j = columns[p]
                if places[j] > first:  # one past where this column last stood
                    values[places[j] - 1] += values[p]
                else:
                    columns[kept], values[kept], places[j] = j, values[p], kept + 1
                    kept += 1
            begin = end
        starts[m] = kept
        return kept

    return compress


@cache
def row_finder(index: str) -> Entry:
    """`(rows, columns, starts, entries, m)` returns whether the entries are in order, each once.

    If so, it has set the `starts`, which come zeroed, and the other arrays serve CSR as they are.
    """
    indices_in = data_as(np.dtype(index))

    @jit("object object object int int")
    def find_rows(majors: Pointer, minors: Pointer, result: Pointer, entries: int, m: int) -> Any:
        rows, columns, starts = indices_in(majors), indices_in(minors), indices_in(result)
        is_sorted = True
        for p in range(1, entries):
            is_further = (rows[p] == rows[p - 1]) & (columns[p] > columns[p - 1])
            is_sorted &= (rows[p] > rows[p - 1]) | is_further
        if is_sorted:
            for p in range(entries):
                starts[rows[p] + 1] = p + 1
            end = 0
            for i in range(m + 1):
                starts[i] = end = starts[i] if starts[i] > end else end
        return is_sorted

    return find_rows


@cache
def transposer(name: str, index: str) -> Entry:
    """`(csr, transposed, places, rows, thread_mode)`.

    The rows are cut into parts, for each of which `places` has a zero for every column.
    """
    open_triple, places_in = triple_opener(name, index), data_as(np.dtype(index))

    @traced
    def move_row(i: Vec, given: Any, transposed: Any) -> None:
        (starts, columns, values), (places, rows, moved) = given, transposed

        def claim(entry: Any) -> Any:
            place = places + entry[0]
            q = place[0]
            place[0] = q + 1
            return q, entry[1]

        def write(entry: Any) -> None:
            rows[entry[0]], moved[entry[0]] = i, entry[1]

        in_batches(starts[i], starts[i + 1], lambda p: (columns[p], values[p]), write, then=claim)

    @jit
    def run_part(arguments: Any, part: int, thread: int) -> None:
        given, (_, rows, moved), counts, m, is_counting = arguments
        (starts, columns, _), parts = given, shape_of(counts)[0]
        places = places_in(counts) + part * shape_of(counts)[1]
        first, stop = rows_of(starts, m, starts[m], parts, part)
        if is_counting:
            for p in range(starts[first], starts[stop]):
                places[columns[p]] += 1
            return
        for i in range(first, stop):
            move_row(i, given, (places, rows, moved))

    @jit("object object object int int")
    def transpose(given: Pointer, transposed: Pointer, counts: Pointer, m: int, mode: int) -> None:
        (starts, _, _), places = open_triple(transposed), places_in(counts)
        parts, width, total = shape_of(counts)[0], shape_of(counts)[1], 0
        for is_counting in range(1, -1, -1):
            arguments = (open_triple(given), open_triple(transposed), counts, m, is_counting)
            pool.run(pool.job(run_part, arguments), parts, mode)
            for j in range(width * is_counting):
                starts[j] = total
                for part in range(parts):
                    k = part * width + j
                    places[k], total = total, total + places[k]
        starts[width] = total

    return transpose


@cache
def row_merger(name: str, index: str) -> Entry:
    """`(result, c, product, filled, m, n, beta)` fills a result whose `starts` are set.

    A row marked in `filled` is the next row of the dense `product` plus beta·c. The others are
    beta·c. `product` may be the result's own values, where every row that has entries is filled.
    """
    open_triple, values_in = triple_opener(name, index), data_as(np.dtype(name))
    marks_in, rounded = data_as(np.dtype(np.uint8)), traced(lambda x: x.astype(np.dtype(name)))

    @jit("object object object object int int float")
    def merge(result: Any, c: Any, product: Any, marks: Any, m: int, n: int, weight: float) -> None:
        (starts, columns, values), (c_starts, c_columns, c_values) = (
            open_triple(result),
            open_triple(c),
        )
        dense, filled, beta = values_in(product), marks_in(marks), rounded(weight)
        for i in range(m):
            q = starts[i]
            if filled[i]:
                for j in range(n):
                    columns[q + j], values[q + j] = j, dense[j]
                dense += n
            for p in range(c_starts[i], c_starts[i + 1]):
                value = c_values[p] if beta == 1 else beta * c_values[p]
                if filled[i]:
                    values[q + c_columns[p]] += value
                else:
                    columns[q], values[q] = c_columns[p], value
                    q += 1

    return merge
