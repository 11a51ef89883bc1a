"""Products of bfloat16, where one instruction multiplies and adds two neighbours along k.

A pair fills 32 bits, so the general product runs on pairs as it does on float32. The instruction
adds the high half first, and so gives float32's very bits, except that it takes subnormal inputs
and sums for zero. An operand with a number that could lead to one is refused.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from perfkit._kernels.chunks import chunk_count, share_of
from perfkit._kernels.plans import Step
from perfkit._kernels.walk import offset_at, plan
from perfkit._runtime import pool
from perfkit._runtime.jit import jit
from perfkit._runtime.native import words_at
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import (
    INT64,
    UINT16,
    UINT32,
    Vec,
    apply_llvm,
    call_function,
    constant,
    first_lanes,
    joined,
    pointer_at,
    where,
    while_below,
)

LANES = 16
# The bits of 2**-56. Numbers from there up are multiples of 2**-63, so that every sum of their
# products is a multiple of the least normal float32.
_LEAST = 127 - 56 << 7
_IS_ALONG, _LINES, _LINES_EACH, _DEPTH, _LENGTH, _SOURCE_STEP, _TARGET_STEP, _BATCH = range(8)
_new_flag = stack_array(INT64, 1)


def multiply_add(a: Vec, b: Vec, total: Vec) -> Vec:
    """As `fma`, on one pair in `a` and a row of them in `b`."""
    name, left = "llvm.x86.avx512bf16.dpbf16ps.512", a.view(UINT32).splat(LANES).value
    sums = []
    for start in range(0, total.lanes, LANES):
        old, right = total.part(start, LANES), b.part(start, LANES).view(UINT32).value
        sums.append(old.holding(call_function(name, old.value.type, old.value, left, right)))
    return joined(sums)


def pairing_step(pairs: np.ndarray, x: np.ndarray, is_along: bool) -> Step:
    """Pairs the neighbours along the contiguous rows of `x`, or else those down its columns.

    The rows of `pairs` have room for whole vectors. The step fails if a number is too small.
    """
    (*batch, lines, _), (depth, length) = pairs.shape, x.shape[-2:]
    steps = (x.strides[-2], pairs.strides[-2])
    walk = plan(batch, [pairs.strides[:-2], x.strides[:-2]])
    words = [is_along, math.prod(batch) * lines, lines, depth, length, *steps, *walk.words()]
    return Step(_run, words, (0, 1))


def _fill(target: Vec, count: Vec, pairs_at: Callable[[Vec], Vec]) -> Vec:
    """Returns whether a number is too small."""

    def step(j: Vec, least: Vec) -> list[Vec]:
        pairs = pairs_at(j)
        (pointer_at(target, UINT32) + j).store(pairs)
        return [j + LANES, apply_llvm("umin", least, (pairs.view(UINT16) & 0x7FFF) - 1)]  # 0 wraps

    start = [constant(0, INT64), constant(_LEAST, UINT16, 2 * LANES)]
    least: Vec = while_below(count, start, step)[1]
    return (least < _LEAST - 1).any()


def _items(row: Vec, start: Vec, stop: Vec, lanes: int) -> Vec:
    return (pointer_at(row, UINT16) + start).load(lanes, first_lanes(stop - start, lanes))


@traced
def _pair_along(target: Vec, row: Vec, length: Vec) -> Vec:
    def pairs_at(j: Vec) -> Vec:
        both = _items(row, 2 * j, length, 2 * LANES).view(UINT32)
        return both << 16 | both >> 16

    return _fill(target, length + 1 >> 1, pairs_at)


@traced
def _pair_down(target: Vec, row: Vec, step: Vec, length: Vec, rows_left: Vec) -> Vec:
    def pairs_at(j: Vec) -> Vec:
        low = _items(row + step, j, where(rows_left > 1, length, 0), LANES)
        return _items(row, j, length, LANES).astype(UINT32) << 16 | low.astype(UINT32)

    return _fill(target, length, pairs_at)


@jit
def _pair_lines(arguments: Any, chunk: int, thread: int) -> None:
    program, targets, sources, is_refused, chunks = arguments
    step, length = program[_SOURCE_STEP], program[_LENGTH]
    start, stop = share_of(program[_LINES], chunks, chunk)
    batch, i = start // program[_LINES_EACH], start % program[_LINES_EACH]
    while start < stop:
        first = targets + offset_at(program + _BATCH, 0, batch)
        source = sources + offset_at(program + _BATCH, 1, batch)
        while start < stop and i < program[_LINES_EACH]:
            target = first + i * program[_TARGET_STEP]
            if program[_IS_ALONG]:
                is_small = _pair_along(target, source + i * step, length)
            else:
                left = program[_DEPTH] - 2 * i
                is_small = _pair_down(target, source + 2 * i * step, step, length, left)
            if is_small:
                is_refused[0] = 1
            start, i = start + 1, i + 1
        batch, i = batch + 1, 0


@jit("int int int int int")
def _run(words: int, table: int, n: int, thread_mode: int, scratch: int) -> Any:
    program, addresses, is_refused = words_at(words), words_at(table), _new_flag()
    is_refused[0], chunks = 0, chunk_count(program[_LINES], program[_LINES], thread_mode)
    arguments = (program, addresses[0], addresses[1], is_refused, chunks)
    pool.run(pool.job(_pair_lines, arguments), chunks, thread_mode)
    return is_refused[0]
