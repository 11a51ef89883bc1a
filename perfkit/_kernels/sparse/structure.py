"""Checking a CSR matrix's indices, walking them, and cutting its rows into equal loads."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from perfkit._kernels.chunks import share_of, smaller
from perfkit._runtime.arrays import data_as
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.target import lanes_of
from perfkit._runtime.tracing import traced
from perfkit._runtime.vectors import (
    INT64,
    Pointer,
    Vec,
    apply_llvm,
    constant,
    first_lanes,
    repeat,
    when,
    while_below,
)

ANY_WIDTH = -1
_BATCH = 4
_ROW_COST = 3  # starting and storing a row takes about as long as this many entries


@cache
def row_checker(index: str) -> Any:
    """`(starts, columns, first, last, entries, width)`: whether those rows are safe to walk.

    A width of `ANY_WIDTH` leaves the columns for the caller to check.
    """
    signed = np.dtype(index)
    unsigned, lanes = np.dtype(f"u{signed.itemsize}"), 4 * lanes_of(signed)

    def fold(x: Pointer, count: Vec, state: Vec, step: Any) -> Vec:
        def whole(at: Pointer, seen: Vec) -> list[Any]:
            return [at + lanes, step(seen, at, None)]

        end, state = repeat(count >> (lanes.bit_length() - 1), [x, state], whole)
        last: Vec = step(state, end, first_lanes(count & (lanes - 1), lanes))
        return last

    @traced
    def ever_falls(starts: Pointer, rows: Vec) -> Vec:
        def step(seen: Vec, at: Pointer, mask: Vec | None) -> Vec:
            # Signs, since a difference of two starts that are not negative cannot overflow.
            following = (at + 1).load(lanes, mask)
            return seen | following | (following - at.load(lanes, mask))

        return (fold(starts, rows, constant(0, signed, lanes), step) < 0).any()

    @traced
    def ever_outside(columns: Pointer, count: Vec, width: Vec) -> Vec:
        def step(highest: Vec, at: Pointer, mask: Vec | None) -> Vec:
            return apply_llvm("umax", highest, at.load(lanes, mask))  # negative ones are huge

        highest = fold(columns.view(unsigned), count, constant(0, unsigned, lanes), step)
        last = apply_llvm("smin", width - 1, int(np.iinfo(signed).max)).astype(signed)
        return ((highest > last.view(unsigned)).any() | (last < 0)) & (count > 0)

    @jit
    def is_sound(starts: Any, columns: Any, first: int, last: int, entries: int, width: int) -> Any:
        begin, end = starts[first], starts[last]
        if not 0 <= begin <= end <= entries or ever_falls(starts + first, last - first):
            return False
        return width == ANY_WIDTH or not ever_outside(columns + begin, end - begin, width)

    return is_sound


@cache
def matrix_checker(index: str) -> Entry:
    """`(starts, columns, rows, entries, width)` on contiguous arrays."""
    is_sound, indices_in = row_checker(index), data_as(np.dtype(index))

    @jit("object object int int int")
    def check(starts: Pointer, columns: Pointer, rows: int, entries: int, width: int) -> Any:
        first = indices_in(starts)
        return first[0] == 0 and is_sound(first, indices_in(columns), 0, rows, entries, width)

    return check


def checked_indices(first: Pointer, count: int) -> list[Vec]:
    """None is negative. Short ones are read in pairs, since loads are the limit."""
    if first.dtype == INT64:
        return [first[k] for k in range(count)]
    pairs = [(first + k).view(INT64).load() for k in range(0, count, 2)]
    return [index for pair in pairs for index in (pair & 0xFFFF_FFFF, pair >> 32)]


def last_steps(
    most: int, stop: Vec, state: Sequence[Vec], step: Callable[..., Any]
) -> Sequence[Vec]:
    """As `while_below`, but unrolled: the processor guesses these branches better than a loop's."""
    if not most:
        return state
    return when(state[0] < stop, lambda: last_steps(most - 1, stop, step(*state), step), state)


def in_batches(
    first: Vec, stop: Vec, read: Callable[[Vec], Any], use: Callable[..., Any], *state: Vec,
    then: Callable[[Any], Any] = lambda item: item,
) -> list[Vec]:  # fmt: skip
    """`state = use(then(read(p)), *state)` for each p, in order, but a few at a time in each stage.

    Where a processor may not let a load pass a store to an unknown address, as in many virtual
    machines, each entry would otherwise wait for the index of the one before.
    """

    def step(count: int, p: Vec, *own: Vec) -> list[Vec]:
        for item in [then(item) for item in [read(p + k) for k in range(count)]]:
            own = use(item, *own) or ()
        return [p + count, *own]

    items, stop = [first.astype(INT64), *state], stop.astype(INT64)
    for count in (_BATCH, 1):
        items = while_below(stop - (count - 1), items, partial(step, count))
    return items[1:]


@jit
def bounds_of(x: Any, first: int, stop: int) -> tuple[int, int]:
    """The least of some indices, and one more than the greatest."""
    if first >= stop:
        return 1 << 62, 0
    low = high = x[first]
    for p in range(first, stop):
        low, high = smaller(low, x[p]), x[p] if x[p] > high else high
    return low + 0, smaller(high + 0, 1 << 62) + 1


@jit
def first_row_of(starts: Pointer, rows: int, entries: int, chunks: int, chunk: int) -> int:
    """Where a chunk begins, if all have the same load. It is a row even if `starts` is broken."""
    if chunk == 0 or chunk == chunks:
        return rows if chunk else 0
    load = share_of(entries + _ROW_COST * rows, chunks, chunk)[0]
    low, high = 0, rows
    while low < high:
        middle = (low + high) >> 1
        if starts[middle] + _ROW_COST * middle < load:
            low = middle + 1
        else:
            high = middle
    return low


@jit(inline=True)
def rows_of(starts: Pointer, rows: int, entries: int, chunks: int, chunk: int) -> tuple[int, int]:
    """The start and stop of a chunk."""
    first = first_row_of(starts, rows, entries, chunks, chunk)
    return first, first_row_of(starts, rows, entries, chunks, chunk + 1)
