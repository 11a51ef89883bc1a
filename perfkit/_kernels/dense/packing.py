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
    from_scalars,
    repeat,
    where,
    while_below,
)

_ROWS_AT_ONCE = 8


def packer(dtype: np.dtype, width: int) -> Callable[..., None]:
    """`pack(source, across, down, count, depth, panels)` fills panels of depth x `width`.

    panels[j // width][p][j % width] = source[j·across + p·down], for j < count. The rest of the
    last vector holds zeros or copies, whose products are never stored.
    """
    lanes = lanes_of(dtype)
    group = SHUFFLE_BYTES // dtype.itemsize
    vectors = 0 if width % lanes else width // lanes
    # LLVM takes many seconds over a loop with 64 addresses.
    unrolled, piece = (min(4, lanes), lanes) if vectors else (width, width)

    def in_pieces(count: Vec, size: int, fill: Callable[[Vec], Any]) -> None:
        """For each piece of a panel's row that holds an item."""

        def step(j: Vec) -> list[Vec]:
            fill(j)
            return [j + size]

        if size == width:
            fill(constant(0, INT64))
        else:
            while_below(where(count < width, count, width), [constant(0, INT64)], step)

    def in_rows(rows: Vec, source: Pointer, down: Vec, panel: Pointer, read: Any) -> None:
        def step(row: Pointer, target: Pointer) -> list[Pointer]:
            target.store(read(row))
            return [row + down, target + width]

        repeat(rows, [source, panel], step)

    @traced
    def copy_rows(source: Pointer, down: Vec, rows: Vec, count: Vec, panel: Pointer) -> None:
        def copy_piece(j: Vec) -> None:
            mask = first_lanes(count - j, piece)
            in_rows(rows, source + j, down, panel + j, lambda row: row.load(piece, mask))

        with either(count >= width) as (full, short):
            with full:
                in_rows(rows, source, down, panel, lambda row: row.load(width))
            with short:
                in_pieces(count, piece, copy_piece)

    @traced
    def turn_columns(source: Pointer, across: Vec, steps: Vec, count: Vec, panel: Pointer) -> None:
        """For a source that is contiguous down the depth; `group` rows of the panel per step."""
        last = count - 1

        def one_vector(j: Vec) -> None:
            starts = [where(last < j + k, last, j + k) * across for k in range(lanes)]

            def step(top: Pointer, target: Pointer) -> list[Pointer]:
                for p, row in enumerate(load_columns([top + start for start in starts], group)):
                    (target + p * width).store(row)
                return [top + group, target + group * width]

            repeat(steps, [source, panel + j], step)

        if vectors:
            in_pieces(count, lanes, one_vector)

    @traced
    def gather(
        source: Pointer, strides: tuple[Vec, Vec], rows: Vec, count: Vec, panel: Pointer
    ) -> None:
        (across, down), last = strides, where(count < width, count, width) - 1

        def pick_some(j: Vec) -> None:
            places = [where(last < j + k, last, j + k) * across for k in range(unrolled)]
            in_rows(
                rows, source, down, panel + j, lambda row: from_scalars([row[at] for at in places])
            )

        if vectors:
            in_rows(
                rows, source, down, panel + (last & -lanes), lambda _: constant(0, dtype, lanes)
            )
        in_pieces(count, unrolled, pick_some)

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
            while p < depth:  # a few rows at a time, which stay in the cache for all their pieces
                rows = smaller(4 * _ROWS_AT_ONCE, depth - p)
                gather(first + p * down, (across, down), rows, count - j, panel + p * width)
                p += rows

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
