"""The driver for the common elementwise call: contiguous arrays of one dtype and shape.

It checks the operands, picks the crew and allocates the result, all without Python. It is compiled
once and takes its loop by address.
"""

import sys
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from perfkit._kernels.chunks import chunks_for, elements_of
from perfkit._kernels.loops import STREAM_BYTES, Input, loop_for, new_table
from perfkit._kernels.storage import stored_as
from perfkit._runtime import pool
from perfkit._runtime.arrays import (
    C_CONTIGUOUS,
    F_CONTIGUOUS,
    WRITEABLE,
    address_in,
    dtype_code,
    dtype_code_of,
    flags_of,
    item_of,
    length_of,
    ndim_of,
    shape_of,
    type_of,
    words_in,
)
from perfkit._runtime.jit import Builtin, jit
from perfkit._runtime.native import address_of, call_address, pointer_to, words_at
from perfkit._runtime.objects import (
    C_ORDER,
    F_ORDER,
    float_in,
    integer_in,
    new_array_like,
    new_reference,
)
from perfkit._runtime.vectors import FLOAT32, FLOAT64, INT64, Pointer

# The words of a program. It ends with pairs: a crew, and the size from which the next one holds.
# Bit k of a mask stands for operand k, of which the output is the first.
(
    _LOOP, _ITEMSIZE, _UNIFORM, _NUMBERS, _DTYPE, _ARRAY_TYPE, _FLOAT_TYPE, _INT_TYPE, _NONE,
    _LENGTH, _CREWS,
) = range(11)  # fmt: skip
_EXACT_INTEGERS, _LARGEST_SINGLE = 2**53, float(np.finfo(np.float32).max)
_singles_at, _doubles_at = pointer_to(FLOAT32), pointer_to(FLOAT64)


def flat_program(
    formula: Any, dtype: np.dtype, stored: str, uniform: tuple[bool, ...],
    crews: Sequence[int], limits: Sequence[int] = (), *, as_numbers: bool = False,
) -> list[int]:  # fmt: skip
    """For one dtype, which kernels know as `stored`. Sizes whose crew is 0 are declined.

    Uniform inputs are arrays of one element or, `as_numbers`, Python's own ints and floats; the
    dtype must then be float32 or float64.
    """
    pool.prepare()
    loop = loop_for(formula, (stored,), tuple(Input(stored, stored, flag) for flag in uniform))
    mask = sum(flag << k for k, flag in enumerate(uniform, 1))
    ends = [min(limit, sys.maxsize) for limit in (*limits, sys.maxsize)]
    steps = [word for step in zip(crews, ends, strict=True) for word in step]
    header = [loop.address, stored_as(stored).itemsize, mask, mask * as_numbers, dtype_code(dtype)]
    return [*header, *map(id, (np.ndarray, float, int, None)), _CREWS + len(steps), *steps]


def flat_kernel(programs: Iterable[list[int]]) -> Callable[[tuple[Any, ...], Any], Any]:
    """A function `(inputs, out)` of any objects, which runs the program for their dtype.

    It returns the result or, with nothing written, None. `out` may be None unless an array is
    uniform.
    """
    return Builtin(_call, np.array([*chain(*programs), 0], INT64)).call


@jit
def _run_chunk(arguments: Any, chunk: int, thread: int) -> None:
    program, bases, operands, n, chunks, stream = arguments
    start, stop = elements_of(n, chunks, chunk)
    table = new_table()
    for k in range(operands):
        table[k] = bases[k] + (0 if program[_UNIFORM] >> k & 1 else start * program[_ITEMSIZE])
    call_address(program[_LOOP], (stop - start, table, 1, table, stream))


@jit(inline=True)
def _is_plain(program: Pointer, x: Pointer) -> Any:
    return type_of(x) == program[_ARRAY_TYPE] and dtype_code_of(x) == program[_DTYPE]


@jit(inline=True)
def _common_order(program: Pointer, model: Pointer, inputs: Pointer) -> Any:
    """The flags of contiguity that all share, or 0 if one differs from `model` in any way."""
    order = flags_of(model) & (C_CONTIGUOUS | F_CONTIGUOUS)
    for k in range(length_of(inputs)):
        x = item_of(inputs, k)
        if program[_NUMBERS] >> k + 1 & 1:
            continue
        if not _is_plain(program, x):
            return 0
        if program[_UNIFORM] >> k + 1 & 1:
            continue
        if ndim_of(x) != ndim_of(model):
            return 0
        for axis in range(ndim_of(x)):
            if shape_of(x)[axis] != shape_of(model)[axis]:
                return 0
        order &= flags_of(x)
    return order


@jit(inline=True)
def _store_number(program: Pointer, x: Pointer, slot: Pointer) -> bool:
    """False for a number whose conversion is NumPy's affair."""
    if type_of(x) == program[_FLOAT_TYPE]:
        value = float_in(x)
    else:
        slot[0] = 0
        whole = integer_in((x, slot))
        if slot[0] or not -_EXACT_INTEGERS <= whole <= _EXACT_INTEGERS:
            return False
        value = float(whole)
    if program[_ITEMSIZE] == 8:
        _doubles_at(address_of(slot))[0] = value
        return True
    _singles_at(address_of(slot))[0] = value
    return not abs(value) > _LARGEST_SINGLE


@jit("int int int")
def _call(bound: int, arguments: int, count: int) -> Any:
    program, bases = words_in(words_at(bound)), new_table()
    inputs, out = words_at(words_at(arguments)[0]), words_at(words_at(arguments)[1])
    is_new, operands = address_of(out) == program[_NONE], length_of(inputs) + 1
    model, numbers, values = out, 0, new_table()
    for k in range(1, operands):
        x = item_of(inputs, k - 1)
        if type_of(x) == program[_FLOAT_TYPE] or type_of(x) == program[_INT_TYPE]:
            numbers |= 1 << k
        elif is_new:
            model = x
    while not (_is_plain(program, model) and program[_NUMBERS] == numbers):
        if not program[program[_LENGTH]]:
            return new_reference((program[_NONE],))
        program += program[_LENGTH]
    order = _common_order(program, model, inputs)
    # Without axes the result would have to be a scalar.
    if not (order and (ndim_of(model) if is_new else flags_of(out) & WRITEABLE)):
        return new_reference((program[_NONE],))
    n, step = 1, _CREWS
    for axis in range(ndim_of(model)):
        n *= shape_of(model)[axis]
    while n >= program[step + 1]:
        step += 2
    crew, size = program[step], n * program[_ITEMSIZE]
    traffic, in_place = size, False
    for k in range(1, operands):
        if numbers >> k & 1:
            bases[k] = address_of(values + k)
            crew = crew if _store_number(program, item_of(inputs, k - 1), values + k) else 0
            continue
        bases[k] = address_in(item_of(inputs, k - 1))
        if not program[_UNIFORM] >> k & 1:
            traffic += size
            distance = size if is_new else abs(bases[k] - address_in(out))
            in_place |= distance == 0
            crew = 0 if 0 < distance < size else crew
    if not crew:
        return new_reference((program[_NONE],))
    if is_new:
        result = new_array_like((model, C_ORDER if order & C_CONTIGUOUS else F_ORDER, 0, 0))
    else:
        result = new_reference((out,))
    if result and n:
        bases[0] = address_in(words_at(result))
        chunks, stream = chunks_for(n, crew), traffic > STREAM_BYTES and not in_place
        pool.run(pool.job(_run_chunk, (program, bases, operands, n, chunks, stream)), chunks, crew)
    return result


@jit("object object int int int")
def run_in_chunks(program_array: Pointer, arrays: Pointer, n: int, chunks: int, crew: int) -> None:
    """With a given number of chunks and no checks, for the study of chunk size."""
    program, bases, operands = words_in(program_array), new_table(), length_of(arrays)
    for k in range(operands):
        bases[k] = address_in(item_of(arrays, k))
    pool.run(pool.job(_run_chunk, (program, bases, operands, n, chunks, False)), chunks, crew)
