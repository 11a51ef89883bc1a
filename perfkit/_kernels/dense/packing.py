"""Copying blocks of a matrix into the order in which the micro-kernel reads them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from perfkit._kernels.chunks import smaller
from perfkit._kernels.complex_numbers import times_i
from perfkit._kernels.tiles import SHUFFLE_BYTES, load_columns
from perfkit._runtime.jit import jit
from perfkit._runtime.target import lanes_of
from perfkit._runtime.tracing import traced
from perfkit._runtime.vectors import (
    INT64,
    Pointer,
    Vec,
    constant,
    either,
    first_lanes,
    repeat,
    where,
    while_below,
)

_ROWS_AT_ONCE = 8


def packer(dtype: np.dtype, width: int) -> Callable[..., None]:
    """`pack(source, across, down, count, depth, panels)` fills panels of depth x `width`.

    panels[j // width][p][j % width] = source[j·across + p·down], for j < count. The rest of the
    last panel holds zeros or copies, whose products are never stored.
    """
    lanes = lanes_of(dtype)
    group = SHUFFLE_BYTES // dtype.itemsize
    vectors = 0 if width % lanes else width // lanes
    # LLVM takes many seconds over a loop with 64 addresses. The steps must end at the row's end.
    unrolled = 4 if vectors and width % 4 == 0 else width

    @traced
    def copy_rows(source: Pointer, down: Vec, rows: Vec, count: Vec, panel: Pointer) -> None:
        def whole(row: Pointer, target: Pointer) -> list[Pointer]:
            target.store(row.load(width))
            return [row + down, target + width]

        def partial(row: Pointer, target: Pointer) -> list[Pointer]:
            target.store(row.load(width, first_lanes(count, width)))
            return [row + down, target + width]

        with either(count >= width) as (full, short):
            with full:
                repeat(rows, [source, panel], whole)
            with short:
                repeat(rows, [source, panel], partial)

    @traced
    def turn_columns(source: Pointer, across: Vec, steps: Vec, count: Vec, panel: Pointer) -> None:
        """For a source that is contiguous down the depth; `group` rows of the panel per step."""
        last = count - 1

        def one_vector(j: Vec) -> list[Vec]:
            starts = [where(last < j + k, last, j + k) * across for k in range(lanes)]

            def step(top: Pointer, target: Pointer) -> list[Pointer]:
                for p, row in enumerate(load_columns([top + start for start in starts], group)):
                    (target + p * width).store(row)
                return [top + group, target + group * width]

            repeat(steps, [source, panel + j], step)
            return [j + lanes]

        if vectors:
            while_below(constant(width, INT64), [constant(0, INT64)], one_vector)

    @traced
    def gather(
        source: Pointer, strides: tuple[Vec, Vec], rows: Vec, count: Vec, panel: Pointer
    ) -> None:
        across, down = strides

        def fill(row: Pointer, target: Pointer) -> list[Pointer]:
            target.store(row.load().splat(width))
            return [row + down, target + width]

        def pick_some(j: Vec, item: Pointer, target: Pointer) -> list[Any]:
            for k in range(unrolled):
                target[k] = item[0]
                item += where(count > j + (k + 1), across, 0)
            return [j + unrolled, item, target + unrolled]

        def pick(row: Pointer, target: Pointer) -> list[Pointer]:
            while_below(constant(width, INT64), [constant(0, INT64), row, target], pick_some)
            return [row + down, target + width]

        with either(across.equals(0)) as (repeated, varying):
            with repeated:
                repeat(rows, [source, panel], fill)
            with varying:
                repeat(rows, [source, panel], pick)

    @jit
    def pack(
        source: Pointer, across: int, down: int, count: int, depth: int, panels: Pointer
    ) -> None:
        if across == 1:
            # A few rows at a time across all panels, which reads the source nearly in order.
            for p in range(0, depth, _ROWS_AT_ONCE):
                for j in range(0, count, width):
                    rows, panel = (
                        smaller(_ROWS_AT_ONCE, depth - p),
                        panels + (j * depth + p * width),
                    )
                    copy_rows(source + (j + p * down), down, rows, count - j, panel)
            return
        for j in range(0, count, width):
            first, panel, p = source + j * across, panels + j * depth, 0
            if vectors and down == 1:
                turn_columns(first, across, depth // group, count - j, panel)
                p = depth - depth % group
            gather(first + p * down, (across, down), depth - p, count - j, panel + p * width)

    return pack


def complex_packer(dtype: np.dtype, width: int) -> Callable[..., None]:
    """As `packer`, for a real product that computes a complex one.

    With a's and the result's parts side by side, each x + iy of b becomes [[x, y], [-y, x]].
    `count` and `depth` are those of that real matrix, and the strides count complex numbers.
    """

    add_turned = traced(lambda row: (row + width).store(times_i(row.load(width))))
    copy_row = traced(lambda source, row: row.store(source.load(width)))

    @jit
    def pack(
        source: Pointer, across: int, down: int, count: int, depth: int, panels: Pointer
    ) -> None:
        for p in range(0, depth, 2):
            for j in range(0, count, width):
                first, row = source + (j * across + p * down), panels + (j * depth + p * width)
                if across == 1 and j + width <= count:
                    copy_row(first, row)
                else:
                    for k in range(0, width, 2):
                        at = first + (k * across if j + k < count else 0)
                        row[k], row[k + 1] = at[0], at[1]
                add_turned(row)

    return pack
