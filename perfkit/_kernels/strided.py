"""The driver that feeds an elementwise loop from arrays of any layout, on the pool.

It is compiled once and takes its loop by address, so a new operation or dtype compiles only a loop.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from perfkit._kernels.chunks import GRAIN, chunks_for, elements_of, smaller
from perfkit._kernels.loops import STREAM_BYTES, Input, loop_for, new_table
from perfkit._kernels.storage import stored_as
from perfkit._kernels.walk import broadcast_strides, mover, offset_at, plan, row_length, strides_in
from perfkit._runtime import pool
from perfkit._runtime.arrays import (
    address_in,
    item_of,
    length_of,
    words_in,
)
from perfkit._runtime.jit import jit
from perfkit._runtime.native import address_of, call_address
from perfkit._runtime.tracing import stack_array
from perfkit._runtime.vectors import INT64, UINT8, Pointer

_SHORT_ROW = 48  # below this, a call per row costs more than gathering many rows
_BUFFER_BYTES = 32 << 10

_buffers = stack_array(UINT8, _BUFFER_BYTES)

# A program holds these words, then those of each operand, then its walk.
_LOOP, _COUNT, _BLOCK, _SPANS_ROWS, _OUTPUTS, _STREAM, _BUFFERED, _OPERANDS = range(8)
_MOVER, _BUFFER, _WORDS_PER_OPERAND = range(3)


Layout = tuple[tuple[int, ...], tuple[int, ...], str]  # shape, strides, dtype


@lru_cache(maxsize=512)
def strided_program(
    formula: Any, computed: tuple[str, ...], layouts: tuple[Layout, ...], in_place: bool
) -> np.ndarray:
    """For `run_strided`. The layouts are the outputs', then the inputs', which broadcast."""
    pool.prepare()
    shape, outputs = layouts[0][0], len(layouts) - len(computed)
    walk = plan(shape, [broadcast_strides(own, steps, len(shape)) for own, steps, _ in layouts])
    n, row = math.prod(shape), walk.shape[0]
    spans_rows = row < min(_SHORT_ROW, n)
    names = [name for _, _, name in layouts]
    sizes = [stored_as(name).itemsize for name in names]
    uniform, buffered = [], []
    for k, (steps, size) in enumerate(zip(walk.strides, sizes, strict=True)):
        uniform.append(k >= outputs and n > 1 and not any(steps if spans_rows else steps[:1]))
        dense = walk.is_dense(k, size) if spans_rows else steps[0] == size or row == 1
        buffered.append(not (uniform[k] or dense))
    buffered_bytes = sum(size for size, flag in zip(sizes, buffered, strict=True) if flag)
    block = min(1024, _BUFFER_BYTES // buffered_bytes // GRAIN * GRAIN) if buffered_bytes else n
    inputs = tuple(map(Input, names[outputs:], computed, uniform[outputs:]))
    loop = loop_for(formula, tuple(names[:outputs]), inputs)
    traffic = sum(math.prod(own) * size for (own, _, _), size in zip(layouts, sizes, strict=True))
    stream = traffic > STREAM_BYTES and not (in_place or buffered[0])
    words = [loop.address, n, block, spans_rows, outputs, stream, buffered_bytes]
    buffer = 0
    for k, size in enumerate(sizes):
        words += [mover(size, k < outputs).address if buffered[k] else 0, buffer]
        buffer += block * size * buffered[k]
    return np.array(words + walk.words(), INT64)


@jit
def _strided_chunk(arguments: Any, chunk: int, thread: int) -> None:
    program, bases, operands, chunks = arguments
    walk = program + (_OPERANDS + _WORDS_PER_OPERAND * operands)
    table, steps, buffers = new_table(), new_table(), address_of(_buffers())
    for k in range(operands):
        steps[k] = strides_in(walk, k)[1]
    position, stop = elements_of(program[_COUNT], chunks, chunk)
    while position < stop:
        count = smaller(stop - position, program[_BLOCK])
        if not program[_SPANS_ROWS]:
            count = smaller(count, row_length(walk) - position % row_length(walk))
        for k in range(operands):
            operand = program + (_OPERANDS + _WORDS_PER_OPERAND * k)
            if not operand[_MOVER]:
                table[k] = bases[k] + offset_at(walk, k, position)
                continue
            table[k] = buffers + operand[_BUFFER]
            if k >= program[_OUTPUTS]:
                call_address(operand[_MOVER], (walk, k, bases[k], position, count, table[k]))
        rows = 1
        if count == row_length(walk) and not program[_BUFFERED]:
            # The rows that follow along the second axis are one stride apart.
            rows = smaller(walk[2] - position // count % walk[2], (stop - position) // count)
        call_address(program[_LOOP], (count, table, rows, steps, program[_STREAM]))
        for k in range(program[_OUTPUTS]):
            scatter = program[_OPERANDS + _WORDS_PER_OPERAND * k + _MOVER]
            if scatter:
                call_address(scatter, (walk, k, bases[k], position, count, table[k]))
        position += rows * count


@jit("object object int")
def run_strided(program_array: Pointer, arrays: Pointer, crew: int) -> None:
    """Run a program on the tuple of arrays whose layouts it was made for. They are not empty."""
    program, bases, operands = words_in(program_array), new_table(), length_of(arrays)
    for k in range(operands):
        bases[k] = address_in(item_of(arrays, k))
    chunks = chunks_for(program[_COUNT], crew)
    pool.run(pool.job(_strided_chunk, (program, bases, operands, chunks)), chunks, crew)
