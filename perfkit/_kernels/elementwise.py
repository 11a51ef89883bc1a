"""Drivers that feed an elementwise loop from whole arrays, on the pool.

Each is compiled once and takes its loop by address, so a new operation or dtype compiles only a
loop.
"""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

from perfkit._kernels.chunks import chunk_count, share_of, smaller
from perfkit._kernels.loops import Input, loop_for
from perfkit._kernels.storage import stored_as
from perfkit._kernels.walk import broadcast_strides, mover, offset_at, plan, row_length, strides_in
from perfkit._machine.cpu import caches
from perfkit._runtime import pool
from perfkit._runtime.arrays import (
    C_CONTIGUOUS,
    F_CONTIGUOUS,
    WRITEABLE,
    address_in,
    dtype_of,
    flags_of,
    item_of,
    length_of,
    ndim_of,
    shape_of,
    type_of,
    words_in,
)
from perfkit._runtime.jit import jit
from perfkit._runtime.native import address_of, call_address
from perfkit._runtime.tracing import stack_array
from perfkit._runtime.vectors import INT64, UINT8, Pointer

MAX_OPERANDS = 32
_CHUNK_ELEMENTS = 16_384
_GRAIN = 64  # chunks start at multiples of this, to keep their alignment
_SHORT_ROW = 48  # below this, a call per row costs more than gathering many rows
_BUFFER_BYTES = 32 << 10
_STREAM_BYTES = caches().l3  # past this an output cannot stay cached, so it is not read first

_address_table = stack_array(INT64, MAX_OPERANDS)
_buffers = stack_array(UINT8, _BUFFER_BYTES)

# A program starts with these words. A strided one goes on with the rest, then its walk.
_LOOP, _ITEMSIZE, _UNIFORM = range(3)
_COUNT, _BLOCK, _SPANS_ROWS, _OUTPUTS, _STREAM, _BUFFERED, _OPERANDS = range(1, 8)
_MOVER, _BUFFER, _WORDS_PER_OPERAND = range(3)


@cache
def flat_program(formula: Any, dtype: str, uniform: tuple[bool, ...]) -> np.ndarray:
    """For `run_flat`, with operands and result all of one dtype."""
    pool.prepare()
    loop = loop_for(formula, (dtype,), tuple(Input(dtype, dtype, flag) for flag in uniform))
    flags = sum(flag << k for k, flag in enumerate(uniform))
    return np.array([loop.address, stored_as(dtype).itemsize, flags], INT64)


@jit
def _flat_chunk(arguments: Any, chunk: int, thread: int) -> None:
    program, bases, operands, n, chunks, stream = arguments
    start, stop = share_of((n + _GRAIN - 1) // _GRAIN, chunks, chunk)
    start, stop = start * _GRAIN, smaller(stop * _GRAIN, n)
    table = _address_table()
    for k in range(operands):
        uniform = program[_UNIFORM] << 1 >> k & 1
        table[k] = bases[k] + (0 if uniform else start * program[_ITEMSIZE])
    call_address(program[_LOOP], (stop - start, table, stream))


@jit("object object object int")
def run_flat(program_array: Pointer, out: Pointer, inputs: Pointer, crew: int) -> bool:
    """The common case, checks included: contiguous arrays of one type, dtype and shape.

    `out` or the first input must be known to be an ndarray of the program's dtype. Returns False,
    with nothing written, for any other case.
    """
    program, bases = words_in(program_array), _address_table()
    operands = length_of(inputs) + 1
    for k in range(1, operands):
        x = item_of(inputs, k - 1)
        if type_of(x) != type_of(out) or dtype_of(x) != dtype_of(out):
            return False
    n = 1
    for axis in range(ndim_of(out)):
        n *= shape_of(out)[axis]
    size = n * program[_ITEMSIZE]
    order = flags_of(out) & (C_CONTIGUOUS | F_CONTIGUOUS)
    bases[0] = address_in(out)
    traffic, in_place = size, False
    for k in range(1, operands):
        x = item_of(inputs, k - 1)
        bases[k] = address_in(x)
        if program[_UNIFORM] << 1 >> k & 1:
            continue
        order &= flags_of(x)
        if ndim_of(x) != ndim_of(out) or (
            bases[k] != bases[0] and -size < bases[k] - bases[0] < size
        ):
            return False
        for axis in range(ndim_of(out)):
            if shape_of(x)[axis] != shape_of(out)[axis]:
                return False
        traffic += size
        in_place |= bases[k] == bases[0]
    if not (order and flags_of(out) & WRITEABLE):
        return False
    if n:
        chunks = chunk_count((n + _GRAIN - 1) // _GRAIN, _CHUNK_ELEMENTS // _GRAIN, crew)
        stream = traffic > _STREAM_BYTES and not in_place
        pool.run(pool.job(_flat_chunk, (program, bases, operands, n, chunks, stream)), chunks, crew)
    return True


@jit("object object int int int")
def run_in_chunks(program_array: Pointer, arrays: Pointer, n: int, chunks: int, crew: int) -> None:
    """`run_flat` with a given number of chunks and no checks, for the study of chunk size."""
    program, bases, operands = words_in(program_array), _address_table(), length_of(arrays)
    for k in range(operands):
        bases[k] = address_in(item_of(arrays, k))
    pool.run(pool.job(_flat_chunk, (program, bases, operands, n, chunks, False)), chunks, crew)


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
    block = min(1024, _BUFFER_BYTES // buffered_bytes // _GRAIN * _GRAIN) if buffered_bytes else n
    inputs = tuple(map(Input, names[outputs:], computed, uniform[outputs:]))
    loop = loop_for(formula, tuple(names[:outputs]), inputs)
    traffic = sum(math.prod(own) * size for (own, _, _), size in zip(layouts, sizes, strict=True))
    stream = traffic > _STREAM_BYTES and not (in_place or buffered[0])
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
    table, buffers = _address_table(), address_of(_buffers())
    position, stop = share_of((program[_COUNT] + _GRAIN - 1) // _GRAIN, chunks, chunk)
    position, stop = position * _GRAIN, smaller(stop * _GRAIN, program[_COUNT])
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
        call_address(program[_LOOP], (count, table, program[_STREAM]))
        for k in range(program[_OUTPUTS]):
            scatter = program[_OPERANDS + _WORDS_PER_OPERAND * k + _MOVER]
            if scatter:
                call_address(scatter, (walk, k, bases[k], position, count, table[k]))
        position += count
        if count == row_length(walk) and not program[_BUFFERED]:
            # The rows that follow along the second axis are one stride apart.
            rows_left = -(position // count) % walk[2]
            for _ in range(smaller(rows_left, (stop - position) // count)):
                for k in range(operands):
                    table[k] += strides_in(walk, k)[1]
                call_address(program[_LOOP], (count, table, program[_STREAM]))
                position += count


@jit("object object int")
def run_strided(program_array: Pointer, arrays: Pointer, crew: int) -> None:
    """Run a program on the tuple of arrays whose layouts it was made for. They are not empty."""
    program, bases, operands = words_in(program_array), _address_table(), length_of(arrays)
    for k in range(operands):
        bases[k] = address_in(item_of(arrays, k))
    chunks = chunk_count((program[_COUNT] + _GRAIN - 1) // _GRAIN, _CHUNK_ELEMENTS // _GRAIN, crew)
    pool.run(pool.job(_strided_chunk, (program, bases, operands, chunks)), chunks, crew)
