"""Sums over any axes: out[j] = Σ_i x[j, i] / divisor.

Long sums are cut into splits, which are added in order at the end. Every cut follows from the
shapes and strides of x and out, never from the thread count, so the bits do too.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels import storage
from perfkit._kernels.chunks import chunk_count, share_of, smaller
from perfkit._kernels.sum_tiles import GATHERED, ROWS_ABREAST, ROWS_PER_STEP, abreast, across, along
from perfkit._kernels.totals import Arithmetic
from perfkit._kernels.walk import Walk, mover, offset_at, plan, row_length, strides_in
from perfkit._runtime import pool
from perfkit._runtime.arrays import address_in, data_as, words_in
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import pointer_to
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import INT64

_WIDEST_TILE = 4096
_SPLIT_ELEMENTS = 8192
_ENOUGH_TASKS = 64
_FEWEST_TERMS = 256  # in a split, since one thread adds the splits up
_SHORT_ROW = 32

(
    _OUTPUTS, _TERMS, _DIVISOR, _SPLITS, _SPLIT_TERMS, _TILES, _TILE_WIDTH, _ROW, _GATHER, _SUMMED,
    _KEPT,
) = range(11)  # fmt: skip

Way = Callable[[Arithmetic], Callable[..., None]]


@cache
def _driver(source: str, result: str, way: Way) -> Entry:
    kind = Arithmetic(source, result)
    sum_tile, itemsize = way(kind), storage.stored_as(result).itemsize
    new_totals = stack_array(kind.total, 2 * _WIDEST_TILE)
    totals_in = data_as(kind.total)
    results_at = pointer_to(storage.stored_as(result))
    merge = traced(lambda a, b: kind.merge(a, b))
    finish = traced(lambda total, divisor: kind.finish(total, divisor))

    @jit
    def write_results(program: Any, out: int, first: int, width: int, totals: Any) -> None:
        kept, divisor, (high, low) = program + _KEPT, program[_DIVISOR], totals
        stride, stop = strides_in(kept, 1)[0], first + width
        while first < stop:
            run = smaller(stop - first, row_length(kept) - first % row_length(kept))
            place = out + offset_at(kept, 1, first)
            if stride == itemsize and divisor == 1:  # apart, so that LLVM vectorises it
                for j in range(run):
                    results_at(place)[j] = finish((high[j], low[j]), 1)
            else:
                for j in range(run):
                    results_at(place + j * stride)[0] = finish((high[j], low[j]), divisor)
            first, high, low = first + run, high + run, low + run

    @jit
    def run_tasks(arguments: Any, chunk: int, thread: int) -> None:
        program, x, out, partials, chunks = arguments
        view = (x, program + program[_SUMMED], program + _KEPT, program[_GATHER])
        outputs, splits, row, high = (
            program[_OUTPUTS],
            program[_SPLITS],
            program[_ROW],
            new_totals(),
        )
        low = high + _WIDEST_TILE
        tiles_per_row = (row + program[_TILE_WIDTH] - 1) // program[_TILE_WIDTH]
        start, stop = share_of(program[_TILES] * splits, chunks, chunk)
        for task in range(start, stop):
            split, tile = task // program[_TILES], task % program[_TILES]
            column = tile % tiles_per_row * program[_TILE_WIDTH]
            first = tile // tiles_per_row * row + column
            width = smaller(program[_TILE_WIDTH], row - column)
            term = split * program[_SPLIT_TERMS]
            span = (term, smaller(term + program[_SPLIT_TERMS], program[_TERMS]))
            sum_tile(view, first, width, span, (high, low))
            if splits == 1:
                write_results(program, out, first, width, (high, low))
                continue
            own = partials + (2 * split * outputs + first)
            for j in range(width):
                own[j], own[outputs + j] = high[j], low[j]

    @jit("object object object object int")
    def reduce(program_array: Any, x: Any, out: Any, scratch: Any, crew: int) -> None:
        program, high = words_in(program_array), totals_in(scratch)
        outputs, splits = program[_OUTPUTS], program[_SPLITS]
        chunks = chunk_count(program[_TILES] * splits, 1, crew)
        arguments = (program, address_in(x), address_in(out), high, chunks)
        pool.run(pool.job(run_tasks, arguments), chunks, crew)
        if splits > 1:
            low = high + outputs
            for split in range(1, splits):
                more = high + 2 * split * outputs
                for j in range(outputs):
                    high[j], low[j] = merge((high[j], low[j]), (more[j], more[outputs + j]))
            write_results(program, address_in(out), 0, outputs, (high, low))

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
    way = _best_way(summed, kept, itemsize)
    direct = way is abreast or _is_contiguous(kept if way is across else summed, itemsize)
    # Tiles stay within a row of the kept axes, unless the kernel can join the rows.
    row = kept.shape[0] if way is not along and direct else outputs
    width = _tile_width(way, direct, row, outputs, terms)
    tiles = outputs // row * -(-row // width)
    fewest_terms = max(_SPLIT_ELEMENTS // width, _FEWEST_TERMS if way is across else GATHERED)
    splits = _power_of_two_in(min(_ENOUGH_TASKS // tiles, terms // fewest_terms))
    grain = ROWS_PER_STEP if way is across else GATHERED
    split_terms = -(-terms // (splits * grain)) * grain
    splits = -(-terms // split_terms)
    gather = 0 if direct else mover(itemsize, False).address
    header = [outputs, terms, terms if average else 1, splits, split_terms, tiles, width, row]
    program = [*header, gather, _KEPT + len(kept.words()), *kept.words(), *summed.words()]
    scratch_words = 2 * splits * outputs if splits > 1 else 0
    return Reduction(_driver(source, result, way).call, np.array(program, INT64), scratch_words)


def _best_way(summed: Walk, kept: Walk, itemsize: int) -> Way:
    terms = math.prod(summed.shape)
    in_one_run = summed.shape[0] == terms and summed.strides[0][0] == itemsize
    if in_one_run and terms >= 4 and kept.shape[0] >= 2 * ROWS_ABREAST:
        return abreast
    if math.prod(kept.shape) < 8:
        are_columns = summed.shape[0] == terms and kept.is_dense(0, itemsize)
        return across if are_columns and kept.shape[0] > 1 else along
    is_inner = kept.shape[0] >= 8 and 0 < abs(kept.strides[0][0]) < abs(summed.strides[0][0])
    return across if is_inner or terms < _SHORT_ROW else along


def _is_contiguous(walk: Walk, itemsize: int) -> bool:
    """In runs that are long enough to read in place."""
    is_long = walk.shape[0] >= _SHORT_ROW or walk.is_dense(0, itemsize)
    return is_long and walk.strides[0][0] == itemsize


def _tile_width(way: Way, direct: bool, row: int, outputs: int, terms: int) -> int:
    if way is across:
        # Wide tiles make long streams, but where the terms cannot be split threads need tiles.
        most = _WIDEST_TILE if direct else GATHERED // 2
        count = -(-row // most)
        if terms < 2 * _FEWEST_TERMS and row >= GATHERED // 2:
            count += count % 2
        return min(most, -(-row // (16 * count)) * 16)
    width = _SPLIT_ELEMENTS // terms
    if way is abreast:
        width = -(-max(1, width, 2 * outputs // _ENOUGH_TASKS) // ROWS_ABREAST) * ROWS_ABREAST
    return max(1, min(row, _WIDEST_TILE, width))


def _power_of_two_in(number: int) -> int:
    return 1 << (max(number, 1).bit_length() - 1)
