"""CSR times CSR, by Gustavson's method: each row of the result is summed in a dense row.

One pass counts the entries of each chunk of rows, and a second computes them. A row lists the
columns that it reaches, and flags them in bytes. A short list is sorted by counting the lesser
items, and a long one by reading the flags. The operands may have blocks, as in BSR, but the result
has none. All but b's columns have been checked, and all index arrays have one type.
"""

from functools import cache
from typing import Any

import numpy as np

from perfkit._kernels.chunks import chunk_count, smaller
from perfkit._kernels.sparse.assembly import triple_opener
from perfkit._kernels.sparse.structure import bounds_of, in_batches, rows_of
from perfkit._runtime import pool
from perfkit._runtime.arrays import data_as, item_of, shape_of, words_in
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import move
from perfkit._runtime.tracing import on_stack, traced
from perfkit._runtime.vectors import (
    INT64,
    UINT8,
    Pointer,
    Vec,
    apply_llvm,
    constant,
    lowest_bit,
    pairwise_sum,
    repeat,
    shuffle,
)

MOST_COLUMNS = 1 << 24
LARGEST_BLOCK = 8  # rows or columns; the product of two is unrolled
PADDING = 64  # items after each thread's row, which vectors may reach into
_CHUNK_ENTRIES = 128
_RANKED = 32  # items of a list whose places are found at once
_MISSED_BRANCH = 16  # in steps of either way to sort

_lowest_bit = traced(lowest_bit)
_flags_at = traced(lambda flags: flags.load(64).differs(0).as_bits())


@jit(inline=True)
def _chunks_for(starts: Pointer, m: int, thread_mode: int) -> int:
    """Both passes must cut the rows alike."""
    return chunk_count(1 + starts[m], _CHUNK_ENTRIES, thread_mode)


@traced
def _count_new(start: Pointer, columns: Pointer, marks: Pointer, mark: Vec, n: Vec) -> Vec:
    """A column out of range leaves its mark at `n`."""
    unsigned = np.dtype(f"u{columns.dtype.itemsize}")

    def read(q: Vec) -> Vec:
        return apply_llvm("umin", columns[q].view(unsigned), n.astype(columns.dtype).view(unsigned))

    def use(j: Vec, count: Vec) -> list[Vec]:
        is_new = marks[j].differs(mark.astype(marks.dtype))
        marks[j] = mark
        return [count + is_new.astype(INT64)]

    return in_batches(start[0], start[1], read, use, constant(0, INT64))[0]


@cache
def counter(name: str, index: str) -> Entry:
    """`(a, b, marks, firsts, m, n, thread_mode)` returns the number of entries or blocks.

    It checks those columns of `b` that the product reads, and returns -1 if one is out of range.
    `marks` holds a zeroed row for each thread. `firsts` has a word for each chunk and one more,
    and gets the number that come before each.
    """
    open_triple, marks_in = triple_opener(name, index), data_as(np.dtype(index))

    @jit
    def count_rows(arguments: Any, chunk: int, thread: int) -> None:
        (starts, columns, _), (b_starts, b_columns, _), marks, firsts, m, n, chunks = arguments
        own, count = marks_in(marks) + thread * shape_of(marks)[1], 0
        first, stop = rows_of(starts, m, starts[m], chunks, chunk)
        for i in range(first, stop):
            for p in range(starts[i], starts[i + 1]):
                count += _count_new(b_starts + columns[p], b_columns, own, i + 1, n)
        firsts[chunk + 1] = -1 if own[n] else count

    @jit("object object object object int int int")
    def count(a: Any, b: Any, marks: Any, words: Any, m: int, n: int, mode: int) -> Any:
        left, firsts = open_triple(a), words_in(words)
        starts, _, _ = left
        chunks = _chunks_for(starts, m, mode)
        pool.run(
            pool.job(count_rows, (left, open_triple(b), marks, firsts, m, n, chunks)), chunks, mode
        )
        firsts[0] = 0
        for chunk in range(chunks):
            if firsts[chunk + 1] < 0:
                return -1
            firsts[chunk + 1] += firsts[chunk]
        return firsts[chunks]

    return count


def _sorter(index: np.dtype) -> Any:
    """`sort(listed, count, flags, ordered)`, for columns that differ and are flagged."""

    @traced
    def place_some(listed: Pointer, first: Vec, stop: Vec, count: Vec, ordered: Pointer) -> None:
        ranks, own = on_stack(index, _RANKED), (listed + first).load(_RANKED)

        def count_lesser(item: Pointer, lesser: Vec) -> list[Any]:
            return [item + 1, lesser + (own > item[0]).astype(index)]

        def read(k: Vec) -> Any:
            return ranks[k - first], listed[k]

        ranks.store(repeat(count, [listed, constant(0, index, _RANKED)], count_lesser)[1])
        in_batches(first, stop, read, lambda item: ordered.__setitem__(*item))

    @jit(inline=True)
    def sort(listed: Pointer, count: int, flags: Pointer, ordered: Pointer) -> None:
        if count > _RANKED:
            low, high = bounds_of(listed, 0, count)
            words = high - low >> 6
            if words + _MISSED_BRANCH * smaller(words, count) < count * count // _RANKED:
                for j in range(low, high, 64):
                    bits = _flags_at(flags + j)
                    while bits:
                        ordered[0], bits = j + _lowest_bit(bits), bits & bits - 1
                        ordered += 1
                return
        for k in range(0, count, _RANKED):
            place_some(listed, k, smaller(k + _RANKED, count), count, ordered)

    return sort


def _row_functions(height: int, depth: int, width: int) -> tuple[Any, Any]:
    """For blocks of height x depth in `a`, and of depth x width in `b`."""
    area = height * width

    def spread(block: Vec, picks: list[int]) -> Vec:
        if block.lanes == 1:
            return block
        return shuffle(block, block, picks) if area > 1 else block[picks[0]]

    @traced
    def add_row(b: Any, k: Vec, entry: Pointer, own: Any, count: Vec) -> Vec:
        """Returns the new length of the list."""
        (starts, columns, values), (row, flags, listed) = b, own
        places, left = [divmod(x, width) for x in range(area)], entry.load(height * depth)
        factors = [spread(left, [i * depth + p for i, _ in places]) for p in range(depth)]

        def read(q: Vec) -> Any:
            right = (values + q * (depth * width)).load(depth * width)
            terms = [
                factor * spread(right, [p * width + j for _, j in places])
                for p, factor in enumerate(factors)
            ]
            return columns[q].astype(INT64), pairwise_sum(terms)

        def add(item: Any) -> Any:
            j, term = item
            was_flagged, flags[j] = flags[j], 1
            (row + j * area).store((row + j * area).load(area) + term)
            return j, was_flagged

        def note(item: Any, count: Vec) -> list[Vec]:
            listed[count] = item[0]
            return [count + 1 - item[1].astype(INT64)]

        return in_batches(starts[k], (starts + k)[1], read, note, count, then=add)[0]

    @traced
    def write_row(own: Any, count: Vec, result: Any, place: Vec) -> Vec:
        """It leaves out zeros, and clears what it reads. Returns the next place."""
        (row, flags, ordered), (columns, values) = own, result

        def take(j: Vec) -> Any:
            sums = (row + j * area).load(width)
            (row + j * area).store(constant(0, row.dtype, width))
            flags[j] = 0
            return j, sums

        def write(item: Any, place: Vec) -> list[Vec]:
            j, sums = item
            for k, total in enumerate(
                [sums] if width == 1 else map(sums.__getitem__, range(width))
            ):
                columns[place], values[place] = j * width + k, total
                place += total.differs(0).astype(INT64)
            return [place]

        first = constant(0, INT64)
        return in_batches(
            first, count, lambda k: ordered[k].astype(INT64), write, place, then=take
        )[0]

    return add_row, write_row


@cache
def multiplier(name: str, index: str, block: tuple[int, int, int]) -> Entry:
    """`(a, b, result, (sums, flags, lists, firsts), m, thread_mode, sorts)` returns the entries.

    `sums` and `flags` hold a zeroed row for each thread, and `lists` a row twice as long.
    `firsts` is the counter's, with as many words again. Entries that come to 0 are left out.
    """
    open_triple, sums_in = triple_opener(name, index), data_as(np.dtype(name))
    flags_in, lists_in, sort = data_as(UINT8), data_as(np.dtype(index)), _sorter(np.dtype(index))
    (add_row, write_row), (height, depth, width) = _row_functions(*block), block

    @jit
    def multiply_rows(arguments: Any, chunk: int, thread: int) -> None:
        (starts, columns, values), b, (ends, found, sums), room, m, chunks, sorts = arguments
        length, firsts = shape_of(item_of(room, 1))[1], words_in(item_of(room, 3))
        row = sums_in(item_of(room, 0)) + thread * length * height * width
        flags = flags_in(item_of(room, 1)) + thread * length
        listed = lists_in(item_of(room, 2)) + thread * 2 * length
        ordered, place = listed + sorts * length, firsts[chunk] * height * width
        first, stop = rows_of(starts, m, starts[m], chunks, chunk)
        for i in range(first, stop):
            count = 0
            for p in range(starts[i], starts[i + 1]):
                entry = values + p * height * depth
                count = add_row(b, columns[p], entry, (row, flags, listed), count)
            if sorts:
                sort(listed, count, flags, ordered)
            for r in range(height):
                place = write_row((row + r * width, flags, ordered), count, (found, sums), place)
                ends[i * height + r + 1] = place
        firsts[chunks + 1 + chunk] = place

    @jit("object object object object int int int")
    def multiply(a: Any, b: Any, result: Any, room: Any, m: int, mode: int, sorts: int) -> Any:
        left, (ends, found, sums) = open_triple(a), open_triple(result)
        starts, _, _ = left
        chunks = _chunks_for(starts, m, mode)
        arguments = (left, open_triple(b), (ends, found, sums), room, m, chunks, sorts)
        pool.run(pool.job(multiply_rows, arguments), chunks, mode)
        firsts, ends[0], kept = words_in(item_of(room, 3)), 0, 0
        for chunk in range(chunks):  # which closes the gaps that zeros have left
            begin = firsts[chunk] * height * width
            count = firsts[chunks + 1 + chunk] - begin
            if begin > kept:
                move(found + kept, found + begin, count)
                move(sums + kept, sums + begin, count)
                first, stop = rows_of(starts, m, starts[m], chunks, chunk)
                for i in range(first * height, stop * height):
                    ends[i + 1] -= begin - kept
            kept += count
        return kept

    return multiply
