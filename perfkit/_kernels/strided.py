"""The driver that feeds an elementwise loop from arrays of any layout, on the pool.

It is compiled once and takes its loop by address, so a new operation or dtype compiles only a loop.
"""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Any

from perfkit._kernels.chunks import GRAIN, chunks_for, elements_of, rounded_up, smaller
from perfkit._kernels.loops import STREAM_BYTES, Input, loop_for, new_table
from perfkit._kernels.plans import Step
from perfkit._kernels.storage import stored_as
from perfkit._kernels.tiles import SHUFFLE_BYTES
from perfkit._kernels.walk import (
    Layout,
    broadcast_strides,
    mover,
    offset_at,
    plan,
    row_length,
    strides_in,
    turner,
)
from perfkit._runtime import pool
from perfkit._runtime.jit import jit
from perfkit._runtime.native import address_of, call_address, words_at
from perfkit._runtime.tracing import stack_array
from perfkit._runtime.vectors import UINT8

_SHORT_ROW = 48  # below this, a call per row costs more than gathering many rows
_BUFFER_BYTES, _LONGEST_BLOCK = 32 << 10, 1024
# An input in the other order is transposed in tiles, which use several cache lines of each column.
_COLUMN_BYTES = 256

_buffers = stack_array(UINT8, _BUFFER_BYTES)

# A program holds these words, then those of each operand, then its walk. The loop gets up to
# _BLOCK elements from each of up to _BAND rows.
_LOOP, _COUNT, _BLOCK, _BAND, _SPANS_ROWS, _OUTPUTS, _STREAM, _OPERAND_COUNT, _OPERANDS = range(9)
_MOVER, _TURNER, _BUFFER, _ROW_STEP, _WORDS_PER_OPERAND = range(5)


def strided_step(formula: Any, computed: Sequence[str], layouts: Sequence[Layout]) -> Step:
    """The layouts are the outputs', which are not empty, then the inputs', which broadcast.

    `computed` names the dtype in which each input enters the formula.
    """
    shape, outputs = layouts[0][0], len(layouts) - len(computed)
    walk = plan(shape, [broadcast_strides(own, steps, len(shape)) for own, steps, _ in layouts])
    n, row = math.prod(shape), walk.shape[0]
    spans_rows = row < min(_SHORT_ROW, n)
    names = [name for _, _, name in layouts]
    sizes = [stored_as(name).itemsize for name in names]
    uniform, buffered, turned = [], [], []
    for k, (steps, size) in enumerate(zip(walk.strides, sizes, strict=True)):
        uniform.append(k >= outputs and n > 1 and not any(steps if spans_rows else steps[:1]))
        dense = walk.is_dense(k, size) if spans_rows else steps[0] == size or row == 1
        buffered.append(not (uniform[k] or dense))
        has_columns = k >= outputs and steps[1] == size < SHUFFLE_BYTES and not spans_rows
        turned.append(buffered[k] and has_columns and walk.shape[1] * size >= SHUFFLE_BYTES)
    block = band = n
    if buffered_bytes := sum(compress(sizes, buffered)):
        room = _BUFFER_BYTES // buffered_bytes
        heights = [_COLUMN_BYTES // size for size in compress(sizes, turned)]
        band = 1 if spans_rows else min(max([1, _LONGEST_BLOCK // row, *heights]), walk.shape[1])
        band = min(band, room // GRAIN)
        block = min(_LONGEST_BLOCK, room // band // GRAIN * GRAIN, n if spans_rows else row)
    inputs = tuple(map(Input, names[outputs:], computed, uniform[outputs:]))
    loop = loop_for(formula, tuple(names[:outputs]), inputs)
    traffic = sum(math.prod(own) * size for (own, _, _), size in zip(layouts, sizes, strict=True))
    stream = traffic > STREAM_BYTES and not buffered[0]
    words = [loop.address, n, block, band, spans_rows, outputs, stream, len(layouts)]
    buffer = 0
    for k, size in enumerate(sizes):
        move = mover(size, k < outputs).address if buffered[k] else 0
        step = block * size if buffered[k] else walk.strides[k][1]
        words += [move, turner(size).address if turned[k] else 0, buffer, step]
        buffer += rounded_up(band * block, GRAIN) * size * buffered[k]
    return Step(_run, words + walk.words(), range(len(layouts)))


@jit(inline=True)
def _move_rows(operand: Any, walk: Any, k: int, base: int, part: Any, buffer: int) -> None:
    (first, count, rows), step = part, operand[_ROW_STEP]
    if operand[_TURNER]:
        source = (base + offset_at(walk, k, first), strides_in(walk, k)[0])
        if call_address(operand[_TURNER], (*source, count, rows, buffer, step)):
            return
    if count == row_length(walk):  # whole rows are adjacent in the buffer
        count, rows = count * rows, 1
    for row in range(rows):
        place = first + row * row_length(walk)
        call_address(operand[_MOVER], (walk, k, base, place, count, buffer + row * step))


@jit
def _strided_chunk(arguments: Any, chunk: int, thread: int) -> None:
    program, bases, operands, chunks, stream = arguments
    walk = program + (_OPERANDS + _WORDS_PER_OPERAND * operands)
    table, steps, buffers = new_table(), new_table(), address_of(_buffers())
    (position, stop), length = elements_of(program[_COUNT], chunks, chunk), row_length(walk)
    while position < stop:
        end, rows = stop, 1
        if not program[_SPANS_ROWS]:
            end = smaller(stop, position + length - position % length)
        if end - position == length:
            # The rows that follow along the second axis are one stride apart.
            rows = smaller(walk[2] - position // length % walk[2], (stop - position) // length)
            rows = smaller(rows, program[_BAND])
        for first in range(position, end, program[_BLOCK]):
            count = smaller(end - first, program[_BLOCK])
            for k in range(operands):
                operand = program + (_OPERANDS + _WORDS_PER_OPERAND * k)
                table[k], steps[k] = buffers + operand[_BUFFER], operand[_ROW_STEP]
                if not operand[_MOVER]:
                    table[k] = bases[k] + offset_at(walk, k, first)
                elif k >= program[_OUTPUTS]:
                    _move_rows(operand, walk, k, bases[k], (first, count, rows), table[k])
            call_address(program[_LOOP], (count, table, rows, steps, stream))
            for k in range(program[_OUTPUTS]):
                operand = program + (_OPERANDS + _WORDS_PER_OPERAND * k)
                if operand[_MOVER]:
                    _move_rows(operand, walk, k, bases[k], (first, count, rows), table[k])
        position += rows * (end - position)


@jit("int int int int int")
def _run(words: int, table: int, n: int, thread_mode: int, scratch: int) -> int:
    program, bases = words_at(words), words_at(table)
    operands, stream = program[_OPERAND_COUNT], program[_STREAM] != 0
    for k in range(1, operands):
        stream &= bases[k] != bases[0]
    chunks = chunks_for(program[_COUNT], thread_mode)
    pool.run(
        pool.job(_strided_chunk, (program, bases, operands, chunks, stream)), chunks, thread_mode
    )
    return 0
