"""A contiguous copy of a permuted view: out[q, p] = x[p, q], for every value of the other axes.

p runs over the axes that are adjacent in the output, and q over those adjacent in the source.
Either may be several short axes, so rows are found through tables of offsets. The work goes
block by block for the caches, and within a block tile by tile in registers.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels.chunks import chunk_count, share_of, smaller
from perfkit._kernels.plans import Step
from perfkit._kernels.tiles import SHUFFLE_BYTES, load_columns
from perfkit._kernels.walk import Walk, offset_at, plan, row_length, strides_in
from perfkit._machine.cpu import caches
from perfkit._runtime import pool
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import finish_streaming, move, pointer_to, words_at
from perfkit._runtime.target import CACHE_LINE, VECTOR_BYTES
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import (
    INT64,
    UINT8,
    Pointer,
    Vec,
    from_scalars,
    joined,
    pointer_at,
    shuffle,
)

LARGEST_ITEM = 128
_MOST_ROWS = 512
_SAME_CACHE_SETS = 1024  # rows this many bytes apart compete for a few sets of the L1 cache
# What a rule may set: whole numbers of any tile, that fit in the tables.
BLOCKS = {"rows": (64, 128, _MOST_ROWS), "columns": (32, 256)}
_P, _Q, _P_BLOCK, _Q_BLOCK, _BLOCKS, _TASKS, _P_WALK, _Q_WALK, _Q_STRIDE, _OTHERS = range(10)
_new_table, _bytes_at = stack_array(INT64, _MOST_ROWS + CACHE_LINE), pointer_to(UINT8)


class Tile(NamedTuple):
    """`p` x `q` items of `item` bytes.

    A "split" tile reads one run, which holds all of q, and a "merge" tile writes one. "lines"
    writes whole cache lines, and "streamed" does so past the caches. "pixels" is for items that no
    register has lanes for, and "gather" for those of 16 bytes or a source with gaps.
    """

    item: int
    p: int
    q: int
    way: str = "turn"


def _copy_tile(tile: Tile) -> Callable[..., None]:
    item, height, width, way = tile
    unit = np.dtype(f"u{math.gcd(item, 8)}")
    units = item // unit.itemsize

    @traced
    def copy(x: Vec, sources: Pointer, out: Vec, targets: Pointer) -> None:
        def source(p: int) -> Pointer:
            return pointer_at(x + sources[p], unit)

        def target(q: int) -> Pointer:
            return pointer_at(out + targets[q], unit)

        if height == 1:
            target(0).store(source(0).load(units))
        elif way == "gather":
            items = [source(p).load(units) for p in range(height)]
            target(0).store(joined(items) if units > 1 else from_scalars(items))
        elif way == "split":
            run = pointer_at(x, unit).load(height * width)
            for q in range(width):
                target(q).store(shuffle(run, run, range(q, run.lanes, width)))
        elif way == "pixels":
            runs = [source(p).load(width * units) for p in range(height)]
            for q in range(width):
                target(q).store(joined([run.part(q * units, units) for run in runs]))
        elif way == "merge":
            run = joined([source(p).load(width) for p in range(height)])
            order = [p * width + q for q in range(width) for p in range(height)]
            pointer_at(out, unit).store(shuffle(run, run, order))
        else:
            lanes = min(height, VECTOR_BYTES // item)
            rows = [source(p) for p in range(height)]
            group = min(width, SHUFFLE_BYTES // item)
            for first in range(0, width, group):
                starts = [row + first for row in rows]
                parts = [
                    load_columns(starts[p : p + lanes], group) for p in range(0, height, lanes)
                ]
                for q, pieces in enumerate(zip(*parts, strict=True), first):
                    (target(q).stream if way == "streamed" else target(q).store)(joined(pieces))

    return copy


@jit
def _fill_table(table: Pointer, walk: Pointer, start: int, count: int) -> None:
    stride, length = strides_in(walk, 0)[0], row_length(walk)
    left = offset = 0
    for k in range(count):
        if left == 0:
            offset, left = offset_at(walk, 0, start + k), length - (start + k) % length
        table[k] = offset
        offset, left = offset + stride, left - 1


@cache
def _transposer(tile: Tile) -> Entry:
    item, height, width, way = tile
    splits, merges, streams = way == "split", way == "merge", way == "streamed"
    aligns, copy_tile = streams or way == "lines", _copy_tile(tile)
    copy_edge = _copy_tile(Tile(item, height, width)) if streams else copy_tile

    @jit
    def copy_blocks(arguments: Any, chunk: int, thread: int) -> None:
        program, x_base, out_base, chunks = arguments
        sources, targets, q_stride = _new_table(), _new_table(), program[_Q_STRIDE]
        p_blocks = (program[_P] + program[_P_BLOCK] - 1) // program[_P_BLOCK]
        start, stop = share_of(program[_TASKS], chunks, chunk)
        for task in range(start, stop):
            other, block = task // program[_BLOCKS], task % program[_BLOCKS]
            x = x_base + offset_at(program + _OTHERS, 1, other)
            out = out_base + offset_at(program + _OTHERS, 0, other)
            # Such tiles begin on cache lines; the ragged ends are covered by ordinary ones.
            shift = -out % CACHE_LINE // item if aligns else 0
            p_start, q_start = (
                block % p_blocks * program[_P_BLOCK],
                block // p_blocks * program[_Q_BLOCK],
            )
            p_stop = smaller(p_start + program[_P_BLOCK] + shift, program[_P])
            q_stop = smaller(q_start + program[_Q_BLOCK], program[_Q])
            # A last tile that would stick out is moved back, and copies some items again.
            p_first = smaller(p_start + shift if p_start else 0, p_stop - height)
            q_first = smaller(q_start, q_stop - width)
            rows, columns = p_stop - p_first, q_stop - q_first
            if not splits:
                _fill_table(sources, program + program[_P_WALK], p_first, rows)
            if not merges:
                _fill_table(targets, program + program[_Q_WALK], q_first, columns)
            if aligns:
                p = 0
                while p < rows:
                    p = smaller(p, rows - height)
                    corner = out + (p_first + p) * item
                    gap = -corner % CACHE_LINE // item
                    for next_q in range(0, columns, width):
                        q = smaller(next_q, columns - width)
                        if streams and gap:
                            copy_edge(x + (q_first + q) * item, sources + p, corner, targets + q)
                        else:
                            copy_tile(x + (q_first + q) * item, sources + p, corner, targets + q)
                    p += gap if gap and p + height < rows else height
                continue
            # Stores share cache lines here, so each row of the output is written in one go.
            for next_q in range(0, columns, width):
                q = smaller(next_q, columns - width)
                for next_p in range(0, rows, height):
                    p = smaller(next_p, rows - height)
                    source = ((p_first + p) * width if splits else q_first + q) * q_stride
                    target = (q_first + q) * height if merges else p_first + p
                    copy_tile(x + source, sources + p, out + target * item, targets + q)
        if streams:
            finish_streaming()

    @jit("int int int int int")
    def transpose(words: int, table: int, n: int, thread_mode: int, scratch: int) -> int:
        program, out, x = words_at(words), words_at(table)[0], words_at(table)[1]
        if streams and out % item:
            return 1
        chunks = chunk_count(program[_TASKS], 1, thread_mode)
        pool.run(pool.job(copy_blocks, (program, x, out, chunks)), chunks, thread_mode)
        return 0

    return transpose


@jit("int int int int int")
def _copy_bytes(words: int, table: int, n: int, thread_mode: int, scratch: int) -> int:
    move(_bytes_at(words_at(table)[0]), _bytes_at(words_at(table)[1]), words_at(words)[0])
    return 0


Axis = tuple[int, int, int]  # length, stride in the output, stride in the source


@lru_cache(maxsize=256)
def plan_transpose(
    shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int, rows: int = 0, columns: int = 0
) -> Step | None:
    """Into a C-contiguous output. None where an elementwise copy serves as well.

    `rows` and `columns` are those of a block of the source, and 0 leaves them to the tile.
    """
    dense = [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    walk = plan(shape, [dense, strides])
    axes: list[Axis] = [axis for axis in zip(walk.shape, *walk.strides, strict=True) if axis[0] > 1]
    item = itemsize
    if axes and axes[0][2] == item:  # a run that moves as a whole is one larger item
        item *= axes.pop(0)[0]
    if not axes and item <= caches().l2 // 2:  # where one core's copy is quickest
        return Step(_copy_bytes, [item], (0, 1))
    if item > LARGEST_ITEM or len(axes) < 2:
        return None
    nearest = min(axes[1:], key=lambda axis: (axis[2] != item, axis[2] == 0, abs(axis[2])))
    if nearest[2] != item and abs(axes[0][2]) <= abs(nearest[2]):
        return None
    p_axes, q_axes = [axes.pop(0)], [axes.pop(axes.index(nearest))]
    for group, side in ((q_axes, 2), (p_axes, 1)):
        while (span := _length(group) * item) < CACHE_LINE and group[0][side] == item:
            following = [axis for axis in axes if axis[side] == span]
            if not following:
                break
            group.append(axes.pop(axes.index(following[0])))
    streams = math.prod(shape) * itemsize > caches().l3 // 2
    tile = _choose_tile(item, p_axes, q_axes, streams)
    program = _program(tile, p_axes, q_axes, axes, _block_shape(tile, rows, columns))
    return Step(_transposer(tile), program, (0, 1))


def _length(axes: list[Axis]) -> int:
    return math.prod(axis[0] for axis in axes)


def _choose_tile(item: int, p_axes: list[Axis], q_axes: list[Axis], streams: bool) -> Tile:
    p, q = _length(p_axes), _length(q_axes)
    if q_axes[0][2] != item or item == SHUFFLE_BYTES:
        return Tile(
            item, min(8, 1 << p.bit_length() - 1) if item in (1, 2, 4, 8, 16) else 1, 1, "gather"
        )
    if item not in (1, 2, 4, 8):
        is_pixel = item < SHUFFLE_BYTES and min(p, q) >= 8
        return Tile(item, 4, 4, "pixels") if is_pixel else Tile(item, 1, 1)
    lanes = VECTOR_BYTES // item
    if q <= 4 and p >= lanes and len(p_axes) == 1 and p_axes[0][2] == q * item:
        return Tile(item, lanes, q, "split")
    if p <= 4 and q >= lanes and len(q_axes) == 1 and q_axes[0][1] == p * item:
        return Tile(item, p, lanes, "merge")
    width = min(SHUFFLE_BYTES // item, 1 << (min(p, q).bit_length() - 1))
    line = CACHE_LINE // item
    if p >= 4 * line and all(s % CACHE_LINE == 0 for _, s, _ in q_axes):
        return Tile(item, line, width, "streamed" if streams and item > 1 else "lines")
    # Low tiles overlap less at the end of a short row.
    height = min(lanes, max(width, 1 << (p.bit_length() - 1) >> 2))
    if min(p, q) >= line and p_axes[0][2] % _SAME_CACHE_SETS == 0:
        width = min(line, *BLOCKS["columns"])  # a line of the source would not last until reused
    return Tile(item, height, width)


def _program(
    tile: Tile,
    p_axes: list[Axis],
    q_axes: list[Axis],
    others: list[Axis],
    block: tuple[int, int],
) -> list[int]:
    def walk(axes: list[Axis], *sides: int) -> list[int]:
        padded = [*axes, (1, 0, 0), (1, 0, 0)][: max(2, len(axes))]
        lengths, *steps = zip(*padded, strict=True)
        return Walk(lengths, tuple(steps[side] for side in sides)).words()

    p, q = _length(p_axes), _length(q_axes)
    p_block, q_block = block
    blocks = -(-p // p_block) * -(-q // q_block)
    outer, sources, targets = walk(others, 0, 1), walk(p_axes, 1), walk(q_axes, 0)
    first = _OTHERS + len(outer)
    header = [p, q, p_block, q_block, blocks, blocks * _length(others), first, first + len(sources)]
    return [*header, q_axes[0][2], *outer, *sources, *targets]


def _block_shape(tile: Tile, rows: int, columns: int) -> tuple[int, int]:
    if tile.way in ("split", "merge"):
        return (8192, tile.q) if tile.way == "split" else (tile.p, 8192)
    if tile.way == "streamed":
        return rows or 128, columns or _MOST_ROWS
    if tile.way == "lines":
        return rows or 256, columns or _MOST_ROWS
    return rows or (128 if tile.item == 1 else 256), columns or 128
