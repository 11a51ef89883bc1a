"""The inner loops of `scattering`: adding entries to their rows' totals, and writing those out."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels.sparse import factors as f
from perfkit._kernels.sparse.structure import (
    checked_indices,
    in_batches,
    last_steps,
)
from perfkit._runtime.tracing import traced
from perfkit._runtime.vectors import (
    INT64,
    Pointer,
    Vec,
    constant,
    either,
    first_lanes,
    fma,
    lowest_bit,
    pairwise_sum,
    when,
    where,
    while_below,
)

# The matrix's arrays are (starts, rows, values), (columns, rows, values), or just rows. The last
# stands for a 1 in each column, and so sums the rows of b by group. The first may hold blocks.
BY_COLUMNS, BY_ENTRIES, BY_GROUPS = range(3)
PANEL = 16  # columns of the result that are summed at once
_SEARCHED = 32  # columns that are searched at once for those with entries
_STREAMS = 4  # of sorted entries, or each would wait for the sum of the one before


class Columns(NamedTuple):
    """An entry, or a block of BSR, takes `depth` rows of b to `spread` rows of the result."""

    depth: int
    spread: int
    is_short: bool
    are_mostly_empty: bool


def adder(layout: int, total: np.dtype, lanes: int, is_whole: bool, columns: Columns) -> Any:
    depth, spread, is_short, are_mostly_empty = columns

    @traced
    def add_entries(matrix: Any, first: Vec, stop: Vec, dense: Any, totals: Pointer) -> None:
        (others, rows, values), (b, n, count) = matrix, dense
        mask = None if is_whole else first_lanes(count, lanes)

        def source(j: Vec) -> Vec:
            row: Vec = (b + j.astype(INT64) * (1 if lanes == 1 else n)).load(lanes, mask)
            return row.astype(total)

        def read(p: Vec, row: Vec | None = None) -> Any:
            row = source(p if layout == BY_GROUPS else others[p]) if row is None else row
            return (
                totals + rows[p].astype(INT64) * lanes,
                row,
                None if layout == BY_GROUPS else values[p],
            )

        def add(entry: Any) -> None:
            target, row, value = entry
            old = target.load(lanes)
            target.store(old + row if value is None else fma(row, value, old))

        def filled_columns(j: Vec) -> list[Vec]:
            starts = others + j
            bits = (starts + 1).load(_SEARCHED).differs(starts.load(_SEARCHED)).as_bits()

            def next_column(negated: Vec) -> list[Vec]:
                """The bits are negated, so that they are below 0 until none is left."""
                one_column(j + lowest_bit(negated))
                return [-(-negated & ~negated)]  # without the lowest bit

            while_below(constant(0, INT64), [-bits], next_column)
            return [j + _SEARCHED]

        def one_column(j: Vec) -> list[Vec]:
            begin, end = (others[j + k].astype(INT64) for k in (0, 1))
            when(begin < end, lambda: add_column(begin, end, source(j)))
            return [j + 1]

        def add_column(p: Vec, end: Vec, row: Vec) -> list[Vec]:
            def several(p: Vec) -> list[Vec]:
                terms = (values + p).load(4).astype(total) * row
                for k, i in enumerate(checked_indices(rows + p, 4)):
                    totals[i] += terms[k]
                return [p + 4]

            def one(p: Vec) -> list[Vec]:
                add(read(p, row))
                return [p + 1]

            if is_short:  # where a second loop would only be one more branch to miss
                while_below(end, [p], one)
            elif lanes == 1:
                last_steps(3, end, while_below(end - 3, [p], several), one)
            else:
                in_batches(p, end, partial(read, row=row), add)
            return []

        def one_column_of_blocks(j: Vec) -> list[Vec]:
            sources = [source(j * depth + k) for k in range(depth)]
            width = spread if lanes == 1 else 1  # a vector runs along b's row, or else the block's

            def add_block(p: Vec) -> list[Vec]:
                target = totals + rows[p].astype(INT64) * (spread * lanes)
                for i in range(0, spread, width):
                    own, added = values + (p * depth * spread + i), target + i * lanes
                    terms = [
                        row * (own + k * spread).load(width).astype(total)
                        for k, row in enumerate(sources)
                    ]
                    added.store(pairwise_sum(terms) + added.load(width * lanes))
                return [p + 1]

            while_below(others[j + 1].astype(INT64), [others[j].astype(INT64)], add_block)
            return [j + 1]

        def in_streams(p: Vec) -> list[Vec]:
            for entry in [read(p + each * k) for k in range(streams)]:
                add(entry)
            return [p + 1]

        if layout == BY_COLUMNS:
            if are_mostly_empty:
                (first,) = while_below(stop - (_SEARCHED - 1), [first], filled_columns)
            while_below(stop, [first], one_column if depth == spread == 1 else one_column_of_blocks)
            return
        streams = _STREAMS if lanes < PANEL else 1
        each = (stop - first) / streams
        while_below(first + each, [first], in_streams)
        in_batches(first + each * streams, stop, read, add)

    return add_entries


def writer(lanes: int, is_whole: bool, blend: int) -> Any:
    @traced
    def write_rows(sums: Pointer, rows: Vec, target: Any, sizes: Any, factors: Any) -> None:
        n, c_row, count = sizes
        mask = None if is_whole else first_lanes(count, lanes)

        def one_row(i: Vec, out: Pointer, c: Pointer) -> list[Any]:
            total = (sums + i * lanes).load(lanes)
            row = f.weighed(blend, total, factors, lambda: c.load(lanes, mask)).astype(out.dtype)
            if is_whole:
                out.store(row)
            else:
                with either(count >= lanes) as (whole, part):
                    with whole:
                        out.store(row)
                    with part:
                        out.store_first(row, count)
            return [i + 1, out + n, c + c_row]

        def several_rows(i: Vec, out: Pointer, c: Pointer) -> list[Any]:
            out.store(f.weighed(blend, (sums + i).load(PANEL), factors, lambda: c.load(PANEL)))
            return [i + PANEL, out + PANEL, c + PANEL]

        state = [constant(0, INT64), *target]
        if lanes == 1:
            state = while_below(
                where(c_row.equals(1) | (blend == f.IGNORE_C), rows - PANEL + 1, 0),
                state,
                several_rows,
            )
        while_below(rows, state, one_row)

    return write_rows
