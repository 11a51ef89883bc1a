"""Sums over any axes: out[j] = Σ_i x[j, i] / divisor.

Long sums are cut into splits, which are added in order at the end. Every cut follows from the
operand's shape and strides, never from the thread count, so the bits do too.

`along` vectorises over i, for one j at a time. `across` vectorises over a tile of j.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels import storage
from perfkit._kernels.chunks import chunk_count, share_of, smaller
from perfkit._kernels.totals import Arithmetic, pairwise, running_total
from perfkit._kernels.walk import Walk, mover, offset_at, plan, row_length
from perfkit._runtime import pool
from perfkit._runtime.arrays import address_in, data_as, words_in
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import address_of, call_address, pointer_to
from perfkit._runtime.target import lanes_of
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import (
    FLOAT64,
    INT64,
    Vec,
    first_lanes,
    pointer_at,
)

_ROWS_PER_STEP = 8
_TILE = 1024
_SPLIT_ELEMENTS = 8192
_ENOUGH_TASKS = 64
_FEWEST_TERMS = 512  # in a split, since one thread adds the splits up
_SHORT_ROW = 32

(
    _OUTPUTS, _TERMS, _DIVISOR, _SPLITS, _SPLIT_TERMS, _TILES, _TILE_WIDTH, _GATHER, _SUMMED, _KEPT,
) = range(10)  # fmt: skip


def _along(kind: Arithmetic) -> Callable[..., None]:
    items_at = pointer_to(storage.stored_as(kind.source))
    new_buffer = stack_array(storage.stored_as(kind.source), _TILE)
    zero, add_run, fold_lanes = running_total(kind)

    @jit
    def sum_tile(program: Any, x: int, first: int, width: int, span: Any, totals: Any) -> None:
        summed, kept, buffer = program + program[_SUMMED], program + _KEPT, new_buffer()
        high, low = totals
        for j in range(width):
            base = x + offset_at(kept, 0, first + j)
            total = zero()
            position, stop = span
            while position < stop:
                if program[_GATHER]:
                    run, count = buffer, smaller(stop - position, _TILE)
                    call_address(program[_GATHER], (summed, 0, base, position, count, buffer))
                else:
                    row = row_length(summed)
                    run = items_at(base + offset_at(summed, 0, position))
                    count = smaller(stop - position, row - (position % row if position else 0))
                total = add_run(total, run, count)
                position += count
            high[j], low[j] = fold_lanes(total)

    return sum_tile


def _across(kind: Arithmetic) -> Callable[..., None]:
    lanes = lanes_of(kind.partial)
    stored = storage.stored_as(kind.source)
    new_buffers = stack_array(stored, _TILE * _ROWS_PER_STEP)
    new_table = stack_array(INT64, _ROWS_PER_STEP)
    open_rows = traced(lambda table: [pointer_at(table[r], stored) for r in range(_ROWS_PER_STEP)])

    def accumulate(totals: Any, rows: Any, j: Vec, mask: Vec | None) -> None:
        high, low = (part + j for part in totals)
        term = pairwise([kind.read(row + j, lanes, mask) for row in rows])
        total = kind.add((high.load(lanes), low.load(lanes)), term)
        high.store(total[0])
        if kind.partial == FLOAT64:
            low.store(total[1])

    add_whole = traced(lambda totals, rows, j: accumulate(totals, rows, j, None))
    add_rest = traced(lambda totals, rows, j, n: accumulate(totals, rows, j, first_lanes(n, lanes)))

    @jit(inline=True)
    def add_rows(totals: Any, rows: Any, width: int) -> None:
        j = 0
        while j + lanes <= width:
            add_whole(totals, rows, j)
            j += lanes
        if j < width:
            add_rest(totals, rows, j, width - j)

    @jit
    def sum_tile(program: Any, x: int, first: int, width: int, span: Any, totals: Any) -> None:
        summed, kept = program + program[_SUMMED], program + _KEPT
        buffers, table = new_buffers(), new_table()
        for j in range((width + lanes - 1) // lanes * lanes):
            totals[0][j] = totals[1][j] = 0
        tile = offset_at(kept, 0, first)
        position, stop = span
        while position < stop:
            rows = _ROWS_PER_STEP if stop - position >= _ROWS_PER_STEP else 1
            for r in range(rows):
                base = x + offset_at(summed, 0, position + r)
                table[r] = base + tile
                if program[_GATHER]:
                    table[r] = address_of(buffers + r * _TILE)
                    call_address(program[_GATHER], (kept, 0, base, first, width, table[r]))
            if rows == 1:
                add_rows(totals, (open_rows(table)[0],), width)
            else:
                add_rows(totals, open_rows(table), width)
            position += rows

    return sum_tile


@cache
def _driver(source: str, result: str, across: bool) -> Entry:
    kind = Arithmetic(source, result)
    sum_tile = _across(kind) if across else _along(kind)
    new_totals = stack_array(kind.total, 2 * _TILE)
    totals_in = data_as(kind.total)
    results_at = pointer_to(storage.stored_as(result))
    merge = traced(lambda a, b: kind.merge(a, b))
    finish = traced(lambda total, divisor: kind.finish(total, divisor))

    @jit
    def run_tasks(arguments: Any, chunk: int, thread: int) -> None:
        program, x, out, partials, chunks = arguments
        kept, splits, high = program + _KEPT, program[_SPLITS], new_totals()
        low = high + _TILE
        # Tiles stay within a row of the kept axes, unless a gather joins the rows.
        row = row_length(kept) if across and not program[_GATHER] else program[_OUTPUTS]
        tiles_per_row = (row + program[_TILE_WIDTH] - 1) // program[_TILE_WIDTH]
        start, stop = share_of(program[_TILES] * splits, chunks, chunk)
        for task in range(start, stop):
            split, tile = task // program[_TILES], task % program[_TILES]
            column = tile % tiles_per_row * program[_TILE_WIDTH]
            first = tile // tiles_per_row * row + column
            width = smaller(program[_TILE_WIDTH], row - column)
            term = split * program[_SPLIT_TERMS]
            span = (term, smaller(term + program[_SPLIT_TERMS], program[_TERMS]))
            sum_tile(program, x, first, width, span, (high, low))
            for j in range(width):
                if splits == 1:
                    value = finish((high[j], low[j]), program[_DIVISOR])
                    results_at(out + offset_at(kept, 1, first + j))[0] = value
                else:
                    at = 2 * (split * program[_OUTPUTS] + first + j)
                    partials[at], partials[at + 1] = high[j], low[j]

    @jit("object object object object int")
    def reduce(program_array: Any, x: Any, out: Any, scratch: Any, crew: int) -> None:
        program, partials = words_in(program_array), totals_in(scratch)
        chunks = chunk_count(program[_TILES] * program[_SPLITS], 1, crew)
        arguments = (program, address_in(x), address_in(out), partials, chunks)
        pool.run(pool.job(run_tasks, arguments), chunks, crew)
        for j in range(program[_OUTPUTS] if program[_SPLITS] > 1 else 0):
            total = (partials[2 * j], partials[2 * j + 1])
            for split in range(1, program[_SPLITS]):
                at = 2 * (split * program[_OUTPUTS] + j)
                total = merge(total, (partials[at], partials[at + 1]))
            value = finish(total, program[_DIVISOR])
            results_at(address_in(out) + offset_at(program + _KEPT, 1, j))[0] = value

    return reduce


class Reduction(NamedTuple):
    """`run(program, x, out, scratch, crew)`, with `scratch_words` words of scratch."""

    run: Callable[..., None]
    program: np.ndarray
    scratch_words: int


@lru_cache(maxsize=512)
def plan_reduction(
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    axes: tuple[int, ...],
    out_strides: tuple[int, ...],
    source: str,
    result: str,
    average: bool,
) -> Reduction:
    """For an x that is not empty. `out_strides` has one stride for each axis that is kept."""
    pool.prepare()
    others = [axis for axis in range(len(shape)) if axis not in axes]
    summed = plan([shape[axis] for axis in axes], [[strides[axis] for axis in axes]])
    kept = plan([shape[axis] for axis in others], [[strides[axis] for axis in others], out_strides])
    outputs, terms = math.prod(kept.shape), math.prod(summed.shape)
    itemsize = storage.stored_as(source).itemsize
    across = _is_better_across(summed, kept)
    inner = kept if across else summed
    direct = inner.is_dense(0, itemsize) if inner.shape[0] < _SHORT_ROW else True
    direct = direct and inner.strides[0][0] == itemsize
    row = kept.shape[0] if across and direct else outputs
    width = min(row, _TILE // 2 if across else max(1, min(_TILE, _SPLIT_ELEMENTS // terms)))
    tiles = outputs // row * -(-row // width)
    splits = max(
        1, min(_ENOUGH_TASKS // tiles, terms // max(_SPLIT_ELEMENTS // width, _FEWEST_TERMS))
    )
    grain = _ROWS_PER_STEP if across else _TILE
    split_terms = -(-terms // (splits * grain)) * grain
    splits = -(-terms // split_terms)
    gather = 0 if direct else mover(itemsize, False).address
    header = [outputs, terms, terms if average else 1, splits, split_terms, tiles, width, gather]
    program = [*header, _KEPT + len(kept.words()), *kept.words(), *summed.words()]
    scratch_words = 2 * splits * outputs if splits > 1 else 0
    return Reduction(_driver(source, result, across).call, np.array(program, INT64), scratch_words)


def _is_better_across(summed: Walk, kept: Walk) -> bool:
    if math.prod(kept.shape) < 8:
        return False
    if math.prod(summed.shape) < _SHORT_ROW:
        return True
    return kept.shape[0] >= 8 and 0 < abs(kept.strides[0][0]) < abs(summed.strides[0][0])
