"""The strided iterator: any set of equally shaped views, in memory order.

`plan` sorts the axes by stride and merges those that are adjacent in memory. The result is a
table of words: the number of axes, their lengths, then each operand's strides in bytes, all
innermost first. Compiled code addresses elements by their position in that order, so that a
thread can begin anywhere.
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels.chunks import smaller
from perfkit._kernels.tiles import SHUFFLE_BYTES, load_columns
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import words_at
from perfkit._runtime.target import VECTOR_BYTES
from perfkit._runtime.tracing import traced
from perfkit._runtime.vectors import Pointer, Vec, pointer_at, repeat

Layout = tuple[tuple[int, ...], tuple[int, ...], str]  # shape, strides, dtype

_SHORT_RUN = 8  # shorter rows are copied a column at a time


class Walk(NamedTuple):
    """At least two axes, innermost first, and the strides of each operand along them."""

    shape: tuple[int, ...]
    strides: tuple[tuple[int, ...], ...]

    def words(self) -> list[int]:
        return [len(self.shape), *self.shape, *(step for steps in self.strides for step in steps)]

    def is_dense(self, operand: int, itemsize: int) -> bool:
        """Whether the whole walk reads this operand's memory in one forward run."""
        expected = itemsize
        for length, stride in zip(self.shape, self.strides[operand], strict=True):
            if length > 1 and stride != expected:
                return False
            expected *= length
        return True


def plan(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> Walk:
    """The walk in the memory order of the first operand."""
    axes = [(n, [steps[axis] for steps in strides]) for axis, n in enumerate(shape) if n != 1]
    axes.reverse()
    axes.sort(key=lambda axis: (axis[1][0] == 0, abs(axis[1][0])))
    merged: list[tuple[int, list[int]]] = []
    for length, steps in axes:
        if merged and steps == [merged[-1][0] * inner for inner in merged[-1][1]]:
            merged[-1] = (merged[-1][0] * length, merged[-1][1])
        else:
            merged.append((length, steps))
    merged += [(1, [0] * len(strides))] * (2 - len(merged))
    lengths, steps_by_axis = zip(*merged, strict=True)
    return Walk(lengths, tuple(zip(*steps_by_axis, strict=True)))


def broadcast_strides(shape: Sequence[int], strides: Sequence[int], ndim: int) -> tuple[int, ...]:
    """An operand's strides when it is broadcast to `ndim` axes."""
    own = (0 if length == 1 else stride for length, stride in zip(shape, strides, strict=True))
    return (*[0] * (ndim - len(shape)), *own)


row_length = traced(lambda walk: walk[1])
strides_in = traced(lambda walk, operand: walk + (1 + walk[0] * (operand + 1)))


@jit
def offset_at(walk: Pointer, operand: int, position: int) -> Any:
    """Bytes from an operand's first element to the one at `position`."""
    strides = strides_in(walk, operand)
    offset = axis = 0
    while position >= walk[1 + axis]:
        rest = position // walk[1 + axis]
        offset += (position - rest * walk[1 + axis]) * strides[axis]
        position = rest
        axis += 1
    return offset + position * strides[axis]


@cache
def mover(itemsize: int, scatter: bool) -> Entry:
    """Copies `count` elements of a walk into a dense buffer, or with `scatter` out of it."""

    @traced
    def copy_run(address: Vec, stride: Vec, buffer: Vec, step: Any, count: Vec) -> None:
        unit = np.dtype(f"u{min(itemsize, 8)}")

        def copy(address: Vec, buffer: Vec, items: int = 1) -> list[Vec]:
            for _ in range(items):
                source, target = (buffer, address) if scatter else (address, buffer)
                pointer_at(target, unit).store(
                    pointer_at(source, unit).load(itemsize // unit.itemsize)
                )
                address, buffer = address + stride, buffer + step
            return [address, buffer]

        repeat(count & 3, repeat(count >> 2, [address, buffer], partial(copy, items=4)), copy)

    @jit("int int int int int int")
    def move(table: int, operand: int, base: int, position: int, count: int, buffer: int) -> None:
        walk = words_at(table)
        strides = strides_in(walk, operand)
        stride, row_stride, columns, rows = strides[0], strides[1], walk[1], walk[2]
        while count > 0:
            column, row = (position % columns, position // columns % rows) if position else (0, 0)
            address = base + offset_at(walk, operand, position)
            if columns < _SHORT_RUN <= rows:
                run = smaller(count, (rows - row) * columns - column)
                for j in range(smaller(columns, run)):
                    # Columns before the first item's own begin in the next row.
                    wrap = row_stride - columns * stride if column + j >= columns else 0
                    source, items = address + j * stride + wrap, (run - j - 1) // columns + 1
                    copy_run(source, row_stride, buffer + j * itemsize, columns * itemsize, items)
                buffer, position, count = buffer + run * itemsize, position + run, count - run
                row = rows
            while count > 0 and row < rows:
                run = smaller(columns - column, count)
                copy_run(address, stride, buffer, itemsize, run)
                address += row_stride - column * stride
                buffer, position, count = buffer + run * itemsize, position + run, count - run
                column, row = 0, row + 1

    return move


@cache
def turner(itemsize: int) -> Entry:
    """Transposes into a buffer from a source whose columns are contiguous and `stride` apart.

    The buffer's rows are `step` apart. It returns False, and copies nothing, if no tile fits.
    """
    unit, height = np.dtype(f"u{itemsize}"), SHUFFLE_BYTES // itemsize
    width = min(VECTOR_BYTES // itemsize, 16)  # LLVM takes long over more addresses

    @traced
    def copy_tile(source: Vec, stride: Vec, buffer: Vec, step: Vec) -> None:
        columns = [pointer_at(source + stride * j, unit) for j in range(width)]
        for i, row in enumerate(load_columns(columns, height)):
            pointer_at(buffer + step * i, unit).store(row)

    @jit("int int int int int int")
    def turn(source: int, stride: int, count: int, rows: int, buffer: int, step: int) -> Any:
        fits = count >= width and rows >= height
        # A last tile that would stick out is moved back, and copies some items again.
        for next_j in range(0, count if fits else 0, width):
            j = smaller(next_j, count - width)
            for next_i in range(0, rows, height):
                i = smaller(next_i, rows - height)
                corner = source + j * stride + i * itemsize
                copy_tile(corner, stride, buffer + i * step + j * itemsize, step)
        return fits

    return turn
