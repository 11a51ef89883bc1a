"""The general product.

A block of b is packed into panels that stay in the L2 cache. A few rows of a, which stay in L1,
are run past all of them by the micro-kernel; a wider block is taken a strip at a time. Each thread
packs for itself, so threads never wait for each other. Either operand is read where it lies when
packing it would not pay.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from perfkit._kernels.chunks import smaller
from perfkit._kernels.complex_numbers import part_of
from perfkit._kernels.dense import driver as d
from perfkit._kernels.dense import pairs
from perfkit._kernels.dense.driver import NO_DIAGONAL, path_entry, scaled, update
from perfkit._kernels.dense.packing import complex_packer, packer
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.target import CACHE_LINE, VECTOR_REGISTERS, lanes_of
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import (
    INT64,
    Pointer,
    Vec,
    constant,
    either,
    first_lanes,
    fma,
    repeat,
    when,
    where,
    while_below,
)

# Three quarters of the registers hold the tile; the rest hold a row of b and an element of a.
TILE_ROWS, TILE_VECTORS = 6, VECTOR_REGISTERS // 8
PACKED_ROWS = 8 * TILE_ROWS
_BAND = 32
_SHORT_SUM = 12  # terms, up to which a whole tile is quicker than any edge tile
_SOME_ROWS = 16 * TILE_ROWS  # with more, packing a narrow `b` pays even where it saves no tile
_NEAR = 1 << 16  # so many items of `a` stay in the L2 cache


def tile_columns(dtype: np.dtype) -> int:
    return TILE_VECTORS * lanes_of(dtype)


def micro_kernel(
    a: Pointer,
    rows: list[Any],
    b: Pointer,
    steps: tuple[Any, Any],
    depth: Vec,
    width: int,
    ahead: Vec | None,
    multiply_add: Callable[[Vec, Vec, Vec], Vec],
) -> list[Vec]:
    """tile[i] = Σ_p a[rows[i] + p·steps[0]] · b[p·steps[1] :][:width], added in the order of p.

    It reads nothing else and writes nothing: the tile lives in registers. `ahead` is the offset
    of a row of `a` to fetch meanwhile, for a later tile.
    """

    def step(a: Pointer, b: Pointer, *tile: Vec) -> list[Any]:
        row = b.load(width)
        sums = [multiply_add(a[at], row, total) for at, total in zip(rows, tile, strict=True)]
        # LLVM would gather the loads of a row from several steps, and push the tile out.
        return [(a + 1).hidden() if steps[0] == 1 else a + steps[0], b + steps[1], *sums]

    def four_steps(*state: Any) -> list[Any]:
        if ahead is not None:
            (state[0] + ahead).prefetch()
        return step(*step(*step(*step(*state))))

    state = [a, b, *[constant(0, b.dtype, width)] * len(rows)]
    state = repeat(depth >> 2, state, four_steps)
    return repeat(depth & 3, state, step)[2:]


def _tile_functions(
    dtype: np.dtype, packs_a: bool, packs_b: bool, in_pairs: bool
) -> tuple[Any, Any]:
    """Offsets that packing fixes are compiled in, or the loop would run out of registers."""
    width, multiply_add = tile_columns(dtype), pairs.multiply_add if in_pairs else fma

    def multiply(
        a: Any, b: Any, depth: Vec, height: int, rows: Any, lanes: int, ahead: Vec | None = None
    ) -> list[Vec]:
        (a, a_row), (b, b_row) = a, b  # with `packs_a`, a's stride is that of its columns
        # A missing last row repeats the one before it.
        offsets = (
            list(range(height)) if packs_a else [a_row * i for i in (*range(height - 1), rows - 1)]
        )
        steps = (a_row if packs_a else 1, width if packs_b else b_row)
        return micro_kernel(a, offsets, b, steps, depth, lanes, ahead, multiply_add)

    @traced
    def whole_tiles(a: Any, b: Any, depth: Vec, out: Any, count: Vec, factors: Any) -> None:
        """A run of tiles with all their rows and columns, straight into contiguous rows."""
        (panel, b_row), (first, out_row, c, c_row), (alpha, beta) = b, out, factors

        def one_tile(panel: Pointer, corner: Pointer, c: Pointer, later: Vec) -> list[Any]:
            targets = [corner + out_row * i for i in range(TILE_ROWS)]
            for target in targets if packs_b else ():
                for end in range(width, 0, -CACHE_LINE // dtype.itemsize):
                    (target + (end - 1)).prefetch()
            ahead = later * a[1] if packs_b and not packs_a else None
            sums = multiply(a, (panel, b_row), depth, TILE_ROWS, TILE_ROWS, width, ahead)
            with either(beta.equals(0)) as blocks:
                for block, reads in zip(blocks, (False, True), strict=True):
                    with block:
                        for i, (target, total) in enumerate(zip(targets, sums, strict=True)):
                            old = partial((c + c_row * i).load, width) if reads else None
                            target.store(scaled(total, old, alpha, beta))
            later = where(later < 2 * TILE_ROWS - 1, later + 1, later)
            return [panel + (depth * width if packs_b else width), corner + width, c + width, later]

        repeat(count, [panel, first, c, constant(TILE_ROWS, INT64)], one_tile)

    @traced
    def edge_tile(a: Any, b: Any, depth: Vec, rows: Vec, columns: Vec, spill: Pointer) -> None:
        """The smallest tile that covers rows x columns, into `spill`."""

        def compute(heights: tuple[int, ...], lanes: int) -> None:
            if len(heights) == 1:
                for i, total in enumerate(multiply(a, b, depth, heights[0], rows, lanes)):
                    (spill + i * width).store(total)
                return
            with either(rows > heights[1]) as (tall, short):
                with tall:
                    compute(heights[:1], lanes)
                with short:
                    compute(heights[1:], lanes)

        def narrowed(lanes: int) -> None:
            if lanes == lanes_of(dtype):
                compute((TILE_ROWS, 4, 2), lanes)
                return
            with either(columns > lanes // 2) as (wide, narrow):
                with wide:
                    compute((TILE_ROWS, 4, 2), lanes)
                with narrow:
                    narrowed(lanes // 2)

        narrowed(width)

    return whole_tiles, edge_tile


@cache
def general_product(name: str, packs_a: bool, packs_b: bool, in_pairs: bool) -> Entry:
    """An operand that is not packed must have contiguous rows."""
    dtype = part_of(np.dtype(name))
    lanes, width = lanes_of(dtype), tile_columns(dtype)
    pack_a = packer(dtype, TILE_ROWS)
    pack_b = (complex_packer if np.dtype(name).kind == "c" else packer)(dtype, width)
    whole_tiles, edge_tile = _tile_functions(dtype, packs_a, packs_b, in_pairs)
    new_spill = stack_array(dtype, TILE_ROWS * width + lanes)  # a last read may stick out
    one = traced(lambda: constant(1, dtype))
    if not packs_a:
        pack_a = jit(lambda *arguments: None)

    @traced
    def update_rows(target: Any, spill: Pointer, extent: Any, factors: Any) -> None:
        """One vector of each row, or its first `count` lanes."""
        (out, out_row, c, c_row), (rows, count), (alpha, beta) = target, extent, factors

        def write(mask: Vec | None, row: Pointer, old: Pointer, sums: Pointer) -> list[Pointer]:
            total = sums.load(lanes)
            # A load that is not needed would wait for the masked store of the row before.
            (value,) = when(
                beta.differs(0),
                lambda: [scaled(total, partial(old.load, lanes, mask), alpha, beta)],
                [scaled(total, None, alpha, beta)],
            )
            row.store(value, mask)
            return [row + out_row, old + c_row, sums + width]

        with either(count >= lanes) as (whole, part):
            with whole:
                repeat(rows, [out, c, spill], partial(write, None))
            with part:
                repeat(rows, [out, c, spill], partial(write, first_lanes(count, lanes)))

    @jit
    def run_edge(a: Any, b: Any, depth: int, target: Any, extent: Any, factors: Any) -> None:
        """The tile begins `back` columns before those that are wanted."""
        (rows, columns, back), (alpha, beta) = extent, factors
        out, out_row, out_column, c, c_row = target
        spill, j = new_spill(), 0
        edge_tile(a, b, depth, rows, back + columns, spill)
        spill += back
        while out_column == 1 and j < columns:
            update_rows((out + j, out_row, c + j, c_row), spill + j, (rows, columns - j), factors)
            j += lanes
        for i in range(rows if out_column != 1 else 0):
            for j in range(columns):
                update(out + (i * out_row + j * out_column), spill[i * width + j], alpha, beta)

    @traced
    def widest_tile(columns: Vec, most: Vec) -> Vec:
        """The width of an edge tile that wastes no whole vector."""
        best = constant(lanes, INT64)
        for own in (2 * lanes, 4 * lanes)[: TILE_VECTORS // 2]:
            best = where((columns > own - lanes) & (most >= own), own, best)
        return best

    @traced
    def mirror(out: Pointer, steps: tuple[Vec, Vec], first: Vec, n: Vec) -> None:
        """Copies n columns, from number `first`, into the rows that lie below the diagonal."""
        (row, column), zero = steps, constant(0, INT64)
        below = out + first * (row - column)

        def copy_band(top: Vec) -> list[Vec]:  # whose rows stay in the cache meanwhile
            def copy_column(j: Vec) -> list[Vec]:
                def copy(i: Vec) -> list[Vec]:
                    below[j * row + i * column] = out[i * row + j * column]
                    return [i + 1]

                while_below(where(top + _BAND < first + j, top + _BAND, first + j), [top], copy)
                return [j + 1]

            while_below(n, [zero], copy_column)
            return [top + _BAND]

        while_below(first + n, [zero], copy_band)

    @jit(inline=True)
    def block(
        program: Any, a: Any, b: Any, out: Any, extent: Any, scratch: Any, given: Any,
        diagonal: int, c: Any,
    ) -> None:  # fmt: skip
        (m, n, k), (alpha, beta) = extent, given
        a_row, a_column = program[d.A_ROW], program[d.A_COLUMN]
        b_row, b_column = program[d.B_ROW], program[d.B_COLUMN]
        out_row, out_column = program[d.OUT_ROW], program[d.OUT_COLUMN]
        a_panels, b_panels = scratch, scratch + PACKED_ROWS * program[d.DEPTH]
        # No load may reach past b, so a narrow one takes more tiles unless it is packed.
        widest = width if m > _SOME_ROWS else widest_tile(n, width)
        is_packed = packs_b or n < (widest if m > 2 * TILE_ROWS else lanes)
        # The last tile of a row may then repeat some columns.
        overlaps = not packs_b and n >= width and k <= _SHORT_SUM and beta == 0
        group, strip = PACKED_ROWS if packs_a else m, program[d.STRIP]
        p, c_row = 0, program[d.C_ROW] if program[d.HAS_C] else out_row
        while p < k:
            depth, factors = smaller(program[d.DEPTH], k - p), (alpha, one() if p else beta)
            a_top, b_top = a + p * a_column, b + p * b_row
            if is_packed:
                pack_b(b_top, b_column, b_row, n, depth, b_panels)
            for top in range(0, m, group):
                bottom = smaller(top + group, m)
                # Contiguous columns that only one tile reads are as good as packed.
                is_ready = a_row == 1 and n <= width and 0 < a_column * depth <= _NEAR
                packed = bottom - (bottom - top) % TILE_ROWS if is_ready else top
                if packs_a and packed < bottom:
                    rest = bottom - packed
                    pack_a(a_top + packed * a_row, a_row, a_column, rest, depth, a_panels)
                for start in range(0, n, strip):
                    i, stop = top, smaller(start + strip, n)
                    while i < bottom:
                        rows, j = smaller(TILE_ROWS, bottom - i), start
                        left = (a_top + i * a_row, a_column if packs_a else a_row)
                        if packs_a and i >= packed:
                            left = (a_panels + (i - packed) * depth, TILE_ROWS)
                        elif not packs_a and 6 < m - i <= 8:
                            rows = 4  # two rows alone would leave the multipliers half idle
                        if i - diagonal > j:
                            j = (i - diagonal) // width * width
                        while rows == TILE_ROWS and out_column == 1 and j < stop:
                            if stop - j < width:
                                if not overlaps:
                                    break
                                j = stop - width
                            right = (b_panels + j * depth if packs_b else b_top + j, b_row)
                            first = (out + (i * out_row + j), out_row, c + (i * c_row + j), c_row)
                            count = (stop - j) // width
                            whole_tiles(left, right, depth, first, count, factors)
                            j += count * width
                        while j < stop:
                            covered = widest_tile(stop - j, width if is_packed else n)
                            right, back = (b_panels + ((j & -width) * depth + j % width), width), 0
                            if not is_packed:
                                back = j + covered - smaller(j + covered, n)
                                right = (b_top + (j - back), b_row)
                            corner = out + (i * out_row + j * out_column)
                            target = (corner, out_row, out_column, c + (i * c_row + j), c_row)
                            size = (rows, smaller(covered, stop - j), back)
                            run_edge(left, right, depth, target, size, factors)
                            j += covered
                        i += rows
            p, c, c_row = p + depth, out, out_row
        if diagonal != NO_DIAGONAL:
            mirror(out, (out_row, out_column), diagonal, n)

    return path_entry(dtype, block)
