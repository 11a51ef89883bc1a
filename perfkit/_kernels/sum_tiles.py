"""Three ways to sum one tile: totals[j] = Σ x[first + j, i], for j < width and i in span.

Each gives a function `(view, first, width, span, totals)`. A view holds x's address, the walks of
its summed and its kept axes, and the address of a gather, or 0 if the inner axis is contiguous.
"""

from collections.abc import Callable
from typing import Any

from perfkit._kernels import storage
from perfkit._kernels.chunks import smaller
from perfkit._kernels.totals import Arithmetic, Total, pairwise, running_total
from perfkit._kernels.walk import offset_at, row_length, strides_in
from perfkit._runtime.jit import jit
from perfkit._runtime.native import address_of, call_address, pointer_to
from perfkit._runtime.target import lanes_of
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import FLOAT64, INT64, Pointer, Vec, first_lanes, pointer_at, where

GATHERED = 1024  # elements at a time
ROWS_PER_STEP = 8
ROWS_ABREAST = 4
_VECTORS_PER_ROW = 4


def along(kind: Arithmetic) -> Callable[..., None]:
    """Vectors run over i, for one j at a time."""
    items_at = pointer_to(storage.stored_as(kind.source))
    new_buffer = stack_array(storage.stored_as(kind.source), GATHERED)
    zero, add_run, fold_lanes = running_total(kind)

    @jit
    def sum_tile(view: Any, first: int, width: int, span: Any, totals: Any) -> None:
        (x, summed, kept, gather), (high, low), buffer = view, totals, new_buffer()
        for j in range(width):
            base = x + offset_at(kept, 0, first + j)
            total = zero()
            position, stop = span
            while position < stop:
                if gather:
                    run, count = buffer, smaller(stop - position, GATHERED)
                    call_address(gather, (summed, 0, base, position, count, buffer))
                else:
                    row = row_length(summed)
                    run = items_at(base + offset_at(summed, 0, position))
                    count = smaller(stop - position, row - (position % row if position else 0))
                total = add_run(total, run, count)
                position += count
            high[j], low[j] = fold_lanes(total)

    return sum_tile


def abreast(kind: Arithmetic) -> Callable[..., None]:
    """Vectors run over one contiguous axis i, for several j at a time."""
    lanes, stored = lanes_of(kind.partial), storage.stored_as(kind.source)
    stride = lanes * _VECTORS_PER_ROW
    zero, _, fold_lanes = running_total(kind)

    @traced
    def open_rows(top: Vec, step: Vec, last: Vec) -> list[Pointer]:
        # A missing row repeats the last one.
        places = [top + step * where(last < r, last, r) for r in range(ROWS_ABREAST)]
        return [pointer_at(place, stored) for place in places]

    def add_vectors(totals: Any, rows: Any, i: Vec, masks: list[Any]) -> list[Total]:
        def term(row: Pointer) -> Vec:
            return pairwise([kind.read(row + v * lanes, lanes, m) for v, m in enumerate(masks)])

        return [kind.add(total, term(row + i)) for total, row in zip(totals, rows, strict=True)]

    @traced
    def add_whole(totals: Any, rows: Any, i: Vec) -> list[Total]:
        return add_vectors(totals, rows, i, [None] * _VECTORS_PER_ROW)

    @traced
    def add_rest(totals: Any, rows: Any, i: Vec, count: Vec) -> list[Total]:
        masks = [first_lanes(count - v * lanes, lanes) for v in range(_VECTORS_PER_ROW)]
        return add_vectors(totals, rows, i, masks)

    for_each_row = traced(lambda total: [total] * ROWS_ABREAST)

    @jit
    def sum_tile(view: Any, first: int, width: int, span: Any, totals: Any) -> None:
        (x, _, kept, _), (high, low) = view, totals
        top, step = x + offset_at(kept, 0, first), strides_in(kept, 0)[0]
        # Rows taken far apart make long streams, each running on into its next row.
        apart = (width + ROWS_ABREAST - 1) // ROWS_ABREAST
        last = (width - 1) // apart
        for j in range(apart):
            last -= j + last * apart >= width
            rows, sums = open_rows(top + j * step, apart * step, last), for_each_row(zero())
            i, stop = span
            while i + stride <= stop:
                sums = add_whole(sums, rows, i)
                i += stride
            if i < stop:
                sums = add_rest(sums, rows, i, stop - i)
            for r in range(ROWS_ABREAST):
                at = j + smaller(r, last) * apart
                high[at], low[at] = fold_lanes(sums[r])

    return sum_tile


def across(kind: Arithmetic) -> Callable[..., None]:
    """Vectors run over j, for several i at a time."""
    lanes = lanes_of(kind.partial)
    stored = storage.stored_as(kind.source)
    new_buffers = stack_array(stored, GATHERED * ROWS_PER_STEP)
    new_table = stack_array(INT64, ROWS_PER_STEP)
    open_rows = traced(lambda table: [pointer_at(table[r], stored) for r in range(ROWS_PER_STEP)])

    @traced
    def spaced_rows(top: Vec, step: Vec) -> list[Pointer]:
        return [pointer_at(top + step * r, stored) for r in range(ROWS_PER_STEP)]

    def accumulate(totals: Any, rows: Any, j: Vec, mask: Vec | None) -> None:
        high, low = (part + j for part in totals)
        term = pairwise([kind.read(row + j, lanes, mask) for row in rows])
        total = kind.add((high.load(lanes), low.load(lanes)), term)
        high.store(total[0])
        if kind.partial == FLOAT64:
            low.store(total[1])

    add_whole = traced(lambda totals, rows, j: accumulate(totals, rows, j, None))
    add_rest = traced(lambda totals, rows, j, n: accumulate(totals, rows, j, first_lanes(n, lanes)))

    @jit(inline=True)
    def add_rows(totals: Any, rows: Any, width: int) -> None:
        j = 0
        while j + lanes <= width:
            add_whole(totals, rows, j)
            j += lanes
        if j < width:
            add_rest(totals, rows, j, width - j)

    @jit
    def sum_tile(view: Any, first: int, width: int, span: Any, totals: Any) -> None:
        x, summed, kept, gather = view
        buffers, table = new_buffers(), new_table()
        for j in range((width + lanes - 1) // lanes * lanes):
            totals[0][j] = totals[1][j] = 0
        tile = offset_at(kept, 0, first)
        start, stop = span
        apart = (stop - start) // ROWS_PER_STEP
        done = apart if not gather and stop <= row_length(summed) else 0
        stride = strides_in(summed, 0)[0]
        for i in range(start, start + done):
            add_rows(totals, spaced_rows(x + tile + i * stride, apart * stride), width)
        for step in range(done, stop - start - (ROWS_PER_STEP - 1) * apart):
            rows = ROWS_PER_STEP if step < apart else 1
            position = start + step + (ROWS_PER_STEP - rows) * apart
            for r in range(rows):
                base = x + offset_at(summed, 0, position + r * apart)
                table[r] = base + tile
                if gather:
                    table[r] = address_of(buffers + r * GATHERED)
                    call_address(gather, (kept, 0, base, first, width, table[r]))
            if rows == 1:
                add_rows(totals, (open_rows(table)[0],), width)
            else:
                add_rows(totals, open_rows(table), width)

    return sum_tile
