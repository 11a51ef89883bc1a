"""CSR times dense: out[i, :] = alpha · Σ_p values[p] · b[columns[p], :] + beta · c[i, :].

A panel of the result's row stays in registers while the row's entries go by. Threads get whole
rows, with about equal numbers of entries. BSR is CSR whose entries are blocks. A long row is cut
into pieces of a fixed length, which threads share, and these are added in float64.
"""

import math
from collections.abc import Sequence
from functools import cache, partial
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels.chunks import chunk_count, smaller
from perfkit._kernels.plans import Step
from perfkit._kernels.sparse import diagonals
from perfkit._kernels.sparse import factors as f
from perfkit._kernels.sparse.structure import checked_indices, last_steps, row_checker, rows_of
from perfkit._machine.cpu import caches
from perfkit._runtime import pool
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import address_of, atomic_add, pointer_to, words_at
from perfkit._runtime.target import CACHE_LINE, VECTOR_REGISTERS, lanes_of
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import (
    FLOAT64,
    INT64,
    Pointer,
    Vec,
    constant,
    first_lanes,
    fma,
    from_scalars,
    pairwise_sum,
    repeat,
    when,
    while_below,
)

_PANEL_VECTORS = VECTOR_REGISTERS // 2
_ROW_FOR_CHAINS = 8  # entries in the average row; half as many will do for one column
_CHUNK_WORK = 16_384
_AHEAD = 512  # entries from the one in use to the one that is fetched
_CHECKED_AT_ONCE = 16_384  # entries; they are still cached when they are used
_CHECK, _COMPUTE = 1, 2
WIDEST_BLOCK = 16  # its row is unrolled
_MOST_LONG_ROWS, _PIECE = 64, 4096  # a row with a smaller share of the entries is not long

_ROWS, _WIDTH, _ENTRIES, _N, _C_ROW, _LONG, _PANELS, _STAGES, _HAS_FACTORS = range(9)
_IS_BROKEN, _LONG_COUNT, _LONG_ROWS = range(3)  # the words of the findings
_new_findings = stack_array(INT64, _LONG_ROWS + _MOST_LONG_ROWS)


class Panel(NamedTuple):
    """Vectors of these `widths`. The last is moved back so that it ends with the row."""

    widths: tuple[int, ...]
    masked: int = 0  # where a row is narrower than one vector: its width


class _Variant(NamedTuple):
    panels: tuple[Panel, ...]  # a row's last or, for wide rows, the whole panel and the last
    chains: int
    blend: int
    block: tuple[int, int]
    is_far: bool  # whether the matrix is too large to stay in the L2 caches
    length: int  # of the rows that are taken along diagonals, or 0


def _rows_function(dtype: np.dtype, variant: _Variant) -> Any:
    panels, chains, blend, (block_rows, block_columns), is_far, length = variant
    whole, last = panels[:-1], panels[-1]
    area = block_rows * block_columns
    fixed_n = last.masked or last.widths[0] if len(last.widths) == 1 and not whole else None

    def add_entries(
        panel: Panel, ways: int, matrix: Any, p: Vec, end: Vec, b: Pointer, n: Any, offsets: Any
    ) -> list[Vec]:
        (columns, values), (widths, masked) = matrix, panel
        vectors, lanes = len(widths), widths[0]
        mask = first_lanes(constant(masked, INT64), lanes) if masked else None

        def source(p: Vec) -> Any:
            return b + columns[p].astype(INT64) * n

        def step(p: Vec, *totals: Vec) -> list[Vec]:
            added = [
                fma(
                    values[p + k // vectors],
                    (source(p + k // vectors) + at).load(total.lanes, mask),
                    total,
                )
                for k, (total, at) in enumerate(zip(totals, cycle(offsets)))
            ]
            return [p + len(totals) // vectors, *added]

        def step_by_block(p: Vec, *totals: Vec) -> list[Vec]:
            first, own = b + columns[p].astype(INT64) * block_columns * n, values + p * area
            rows = [(own[k], first + n * k) for k in range(block_columns)]
            places = zip(offsets, widths, strict=True)
            sums = [[(row + at).load(width, mask) * x for x, row in rows] for at, width in places]
            return [p + 1, *(t + pairwise_sum(s) for t, s in zip(totals, sums, strict=True))]

        def step_across_entries(p: Vec, total: Vec) -> list[Vec]:
            picked = from_scalars(
                [(b + j * n)[offsets[0]] for j in checked_indices(columns + p, ways)]
            )
            return [p + ways, fma((values + p).load(ways), picked, total)]

        # Independent sums, or each entry of a long row would wait for the one before.
        totals = [constant(0, dtype, width) for width in widths]
        if ways > 1 and lanes == 1:
            p, total = while_below(
                end - (ways - 1), [p, constant(0, dtype, ways)], step_across_entries
            )
            return [last_steps(ways - 1, end, [p, total.sum()], step)[1]]
        if ways > 1:
            p, *totals = while_below(end - (ways - 1), [p, *totals * ways], step)
            totals = [pairwise_sum(totals[v::vectors]) for v in range(vectors)]
        _, *totals = while_below(end, [p, *totals], step if area == 1 else step_by_block)
        return [t.part(0, masked) if masked else t for t in totals]

    @traced
    def multiply_rows(
        matrix: Any, first: Vec, stop: Vec, dense: Any, sizes: Any, factors: Any
    ) -> None:
        (starts, columns, values), (b, out, c) = matrix, dense
        n, c_row, whole_panels = fixed_n or sizes[0], sizes[1], sizes[2]

        def weighed(total: Vec, old: Pointer) -> Any:
            return f.weighed(blend, total, factors, lambda: old.load(total.lanes))

        def one_row(p: Vec, end: Vec, values: Pointer, target: Pointer, old: Pointer) -> list[Any]:
            def one_panel(panel: Panel, ways: int, j: Any, width: Any) -> Any:
                offsets = [j + v * panel.widths[0] for v in range(len(panel.widths) - 1)]
                offsets.append(j + (width - panel.widths[-1]) if offsets else j)
                totals = add_entries(panel, ways, (columns, values), p, end, b, n, offsets)
                # Vectors may overlap and c may be out, so all is read before anything is written.
                results = [weighed(t, old + at) for t, at in zip(totals, offsets, strict=True)]
                for result, at in zip(results, offsets, strict=True):
                    (target + at).store(result)
                return j + width

            j: Any = 0
            for panel in whole:
                width = sum(panel.widths)
                (j,) = repeat(
                    whole_panels,
                    [constant(0, INT64)],
                    lambda j, w=width, k=panel: [one_panel(k, 1, j, w)],
                )
            one_panel(last, chains, j, n - j)
            return [values + block_columns, target + n, old + c_row]

        def fetch_ahead(p: Vec, count: int) -> None:
            """The processor's own prefetching falls behind on short rows."""
            for array, size in ((columns, 1), (values, area)) if is_far else ():
                for k in range(0, count, CACHE_LINE // array.dtype.itemsize):
                    (array + (p + (_AHEAD + k)) * size).prefetch()

        def one_line(i: Vec, p: Vec, *places: Pointer) -> list[Any]:
            """A row, or a row of blocks."""
            end = starts[i + 1].astype(INT64)
            fetch_ahead(p, 1)
            if block_rows == 1:
                return [i + 1, end, *one_row(p, end, values, *places)[1:]]
            height = constant(block_rows, INT64)
            return [i + 1, end, *repeat(height, [values, *places], partial(one_row, p, end))[1:]]

        def along_diagonals(i: Vec, p: Vec, target: Pointer, old: Pointer) -> list[Any]:
            rows = diagonals.ROWS

            def addend() -> Vec:
                return from_scalars([old[c_row * k] for k in range(rows)])

            fetch_ahead(p, length * rows)
            total = diagonals.sums(columns + p, values + p, length, b, chains)
            target.store(f.weighed(blend, total, factors, addend))
            return [i + rows, p + length * rows, target + rows, old + c_row * rows]

        def next_rows(i: Vec, p: Vec, *places: Pointer) -> Sequence[Any]:
            state: list[Any] = [i, p, *places]
            together = diagonals.are_diagonal(starts + i, columns + p, length, stop - i)
            if_together = when(together, partial(along_diagonals, *state), state)
            return when(~together, partial(one_line, *state), if_together)

        top = first * block_rows
        state = [first, starts[first].astype(INT64), out + top * n, c + top * c_row]
        while_below(stop, state, next_rows if length else one_line)

    return multiply_rows


@cache
def _entry(name: str, index: str, variant: _Variant) -> Entry:
    dtype, blend, area = np.dtype(name), variant.blend, math.prod(variant.block)
    multiply_rows = _rows_function(dtype, variant)
    is_sound = row_checker(index)
    indices_at, values_at = pointer_to(np.dtype(index)), pointer_to(dtype)
    factors_at = f.factors_as(dtype)
    no_factors = traced(lambda: [constant(1, dtype), constant(0, dtype)])

    @jit
    def run_rows(arguments: Any, chunk: int, thread: int) -> None:
        program, matrix, dense, factors, extent, stages, chunks, found = arguments
        (starts, columns, _), (rows, entries, c_row), longest = matrix, extent, program[_LONG]
        sizes = (program[_N], c_row, program[_PANELS])
        first, stop = rows_of(starts, rows, entries, chunks, chunk)
        stride = 1 + rows // (1 + entries // _CHECKED_AT_ONCE)
        while first < stop:
            last = smaller(first + stride, stop)
            if stages & _CHECK and not is_sound(
                starts, columns, first, last, entries, program[_WIDTH]
            ):
                found[_IS_BROKEN] = 1
                return
            while first < last and stages & _COMPUTE:
                i = last if starts[last] - starts[first] <= longest else first
                while i < last and starts[i + 1] - starts[i] <= longest:
                    i += 1
                multiply_rows(matrix, first, i, dense, sizes, factors)
                if i < last:
                    found[_LONG_ROWS + atomic_add(found + _LONG_COUNT, 1) % _MOST_LONG_ROWS] = i
                first = i + 1
            first = last

    @traced
    def add_pieces(sums: Pointer, extent: Any, target: Any, factors: Any) -> None:
        (pieces, n), (out, c) = extent, target

        def add(piece: Pointer, total: Vec) -> list[Any]:
            return [piece + n, total + piece[0]]

        total = repeat(pieces, [sums, constant(0, FLOAT64)], add)[1]
        out.store(f.weighed(blend, total, factors, c.load))

    @jit("int int int int int")
    def product(words: int, table: int, n: int, thread_mode: int, scratch: int) -> int:
        program, addresses, found = words_at(words), words_at(table), _new_findings()
        out, b, starts = values_at(addresses[0]), values_at(addresses[4]), indices_at(addresses[1])
        columns, values, c = (
            indices_at(addresses[2]),
            values_at(addresses[3]),
            values_at(addresses[5]),
        )
        factors, own = factors_at(addresses, program[_HAS_FACTORS]), values_at(scratch)
        n, c_row, stages, long_rows = program[_N], program[_C_ROW], program[_STAGES], 0
        if starts[0]:
            return f.BROKEN
        found[_IS_BROKEN] = found[_LONG_COUNT] = i = 0
        matrix, dense, weights = (starts, columns, values), (b, out, c), factors
        rows, entries, row_step = program[_ROWS], program[_ENTRIES], c_row
        while True:  # the whole matrix, and then each long row as a matrix of its pieces
            chunks = chunk_count((entries * area + rows) * (1 + n // 8), _CHUNK_WORK, thread_mode)
            extent = (rows, entries, row_step)
            arguments = (program, matrix, dense, weights, extent, stages, chunks, found)
            pool.run(pool.job(run_rows, arguments), chunks, thread_mode)
            if found[_IS_BROKEN]:
                return f.BROKEN
            if stages == _CHECK:
                stages ^= _CHECK | _COMPUTE
                continue
            for j in range(n if long_rows else 0):
                add_pieces(own + j, (rows, n), (out + (i * n + j), c + (i * c_row + j)), factors)
            if long_rows == found[_LONG_COUNT]:
                return f.DONE
            i, long_rows = found[_LONG_ROWS + long_rows], long_rows + 1
            entries = starts[i + 1] - starts[i] + 0
            rows, row_step, stages = (entries + _PIECE - 1) // _PIECE, n, stages & _COMPUTE
            cuts = indices_at(address_of(own + rows * n))
            for k in range(rows + 1):
                cuts[k] = smaller(k * _PIECE, entries)
            for k in range(rows * n):
                own[k] = 0
            matrix = (cuts, columns + starts[i], values + starts[i])
            dense, weights = (b, own, own), no_factors()

    return product


def product_step(
    rows: int, arrays: Sequence[np.ndarray], beta: float | None, c_row: int, is_new: bool
) -> Step:
    """On the operands that `factors.py` lists. It leaves `out` as it was if an index is wrong.

    `arrays` holds columns, values and b, all C-contiguous, as is `out`. `rows` may be those of
    blocks. `c_row` is the stride of c's rows. `is_new`: nobody else has `out` yet.
    """
    columns, values, b = arrays
    entries, n = min(len(columns), len(values)), b.size // len(b)
    lanes, block = lanes_of(values.dtype), values.shape[1:] or (1, 1)
    panels, rest = divmod(n - 1, _PANEL_VECTORS * lanes)
    whole, rest = divmod(rest, lanes)
    narrow = 1 << rest.bit_length()  # a wider vector would cross more cache lines
    last = Panel((*[lanes] * whole, narrow), (rest + 1) * (rest + 1 < narrow and not whole))
    long_rows = entries * (2 if n == 1 else 1) >= _ROW_FOR_CHAINS * rows
    chains = {1: 4, 2: 2, 3: 2}.get(whole + 1, 1) if long_rows and values.ndim == 1 else 1
    longest = max(f.LONG_ROW, entries // _MOST_LONG_ROWS) if values.ndim == 1 else entries
    # The caller's own `out` is written only after the whole matrix has passed.
    stages = _CHECK | _COMPUTE if is_new else _CHECK
    scratch = (entries // _PIECE + 2) * (n + 2) * 8 if entries > longest else 0
    width = len(b) // block[1]
    program = [rows, width, entries, n, c_row, longest, panels, stages, beta is not None]
    kinds = (Panel((lanes,) * _PANEL_VECTORS), last) if panels else (last,)
    length = diagonals.usual_length(columns, rows) if n == values.ndim == 1 else 0
    is_far = values.nbytes > 4 * caches().l2
    variant = _Variant(kinds, chains, f.blend_for(beta), block, is_far, length)
    entry = _entry(values.dtype.name, columns.dtype.name, variant)
    return Step(entry, program, f.operands_for(beta), scratch)
