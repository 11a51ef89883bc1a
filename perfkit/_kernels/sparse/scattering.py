"""A matrix that is not stored by rows, times dense: totals[rows[p], :] += values[p] · b[j, :].

The entries are cut into parts, each with totals of its own for the rows that it reaches, and these
are then added in order. The parts follow from the matrix alone, so the bits do not depend on the
thread count. Neighbouring parts merge until their totals take little more room than the result.
A banded or sorted matrix thus keeps many parts, and a scattered one few. With far fewer entries
than rows, the result is zeroed and only the rows that they reach are summed.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from perfkit._kernels.chunks import chunk_count, share_of, smaller
from perfkit._kernels.plans import Step
from perfkit._kernels.sparse import factors as f
from perfkit._kernels.sparse.structure import (
    ANY_WIDTH,
    bounds_of,
    row_checker,
    rows_of,
)
from perfkit._kernels.sparse.totals import (
    BY_COLUMNS,
    BY_ENTRIES,
    BY_GROUPS,
    PANEL,
    Columns,
    adder,
    writer,
)
from perfkit._machine.cpu import caches
from perfkit._runtime import pool
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import pointer_to, words_at
from perfkit._runtime.tracing import stack_array
from perfkit._runtime.vectors import (
    FLOAT64,
    INT64,
    Pointer,
)

_MOST_PARTS, _PART_ENTRIES = 256, 8192
_GAP = 32  # rows between two parts' totals, so that they share no cache line
_TILE = 256  # rows whose parts are added up at once

_ROWS, _WIDTH, _ENTRIES, _N, _C_ROW, _HAS_FACTORS, _PARTS, _ROOM, _AT_ONCE, _WAY = range(10)
_APART, _FEW_ROWS, _IN_RESULT = range(3)  # where the totals are kept
_FIRST, _LOW, _HIGH, _PLACE = range(4)  # the words of a part
_new_parts = stack_array(INT64, 4 * (_MOST_PARTS + 1))


@jit
def _merge(parts: Pointer, count: int, room: int) -> Any:
    """Returns how many are left once their totals fit."""
    while True:
        used = 0
        for k in range(count):
            part = parts + 4 * k
            part[_PLACE] = used - part[_LOW]
            used += (part[_HIGH] - part[_LOW] if part[_HIGH] else 0) + _GAP
        if used <= room:
            return count
        count >>= 1
        for k in range(count):
            part, pair = parts + 4 * k, parts + 8 * k
            part[_FIRST], part[_LOW] = pair[_FIRST], smaller(pair[_LOW], pair[4 + _LOW])
            part[_HIGH] = -smaller(-pair[_HIGH], -pair[4 + _HIGH])
        parts[4 * count] = parts[8 * count]


def _surveyor(index: str, layout: int, spread: int) -> Any:
    """A job that checks each part's indices, and finds the rows that it reaches."""
    is_sound = row_checker(index)

    @jit
    def survey(arguments: Any, chunk: int, thread: int) -> None:
        program, (others, rows, _), parts, status = arguments
        m, width, entries, count = (
            program[_ROWS] // spread,
            program[_WIDTH],
            program[_ENTRIES],
            program[_PARTS],
        )
        first, stop = share_of(entries, count, chunk)
        begin, end, is_right = first, stop, True
        if layout == BY_COLUMNS:
            first, stop = rows_of(others, width, entries, count, chunk)
            is_right = others[0] == 0 and is_sound(others, rows, first, stop, entries, ANY_WIDTH)
            begin, end = others[first], others[stop]
        elif layout == BY_ENTRIES:
            low, high = bounds_of(others, first, stop)
            is_right = low >= 0 and high <= width
        low, high = 0, m
        if is_right:
            low, high = bounds_of(rows, begin, end)
        part = parts + 4 * chunk
        part[_FIRST], part[_LOW], part[_HIGH] = first, smaller(low, m) * spread, high * spread
        if not is_right or low < 0 or high > m:
            status[0] = f.BROKEN

    return survey


@cache
def _entry(
    names: tuple[str, str, str], layout: int, lanes: int, is_whole: bool, blend: int,
    columns: Columns,
) -> Entry:  # fmt: skip
    dtype, index, total = map(np.dtype, names)
    values_at, indices_at, totals_at = map(pointer_to, (dtype, index, total))
    survey = _surveyor(index.name, layout, columns.spread)
    add_entries = adder(layout, total, lanes, is_whole, columns)
    write_rows, factors_at = writer(lanes, is_whole, blend), f.factors_as(total)
    new_tile, new_status = stack_array(total, _TILE * lanes), stack_array(INT64, 1)

    @jit
    def add_part(arguments: Any, task: int, thread: int) -> None:
        program, matrix, (b, _, _), parts, scratch, (_, column, _, panels), _ = arguments
        panel, part = task % panels, parts + 4 * (task // panels)
        totals, j = (
            scratch + (panel * program[_ROOM] + part[_PLACE]) * lanes,
            column + panel * lanes,
        )
        for k in range(part[_LOW] * lanes, part[_HIGH] * lanes):
            totals[k] = 0
        add_entries(matrix, part[_FIRST], part[4], (b + j, program[_N], program[_N] - j), totals)

    @jit
    def zero_rows(arguments: Any, chunk: int, thread: int) -> None:
        program, out, chunks = arguments
        first, stop = share_of(program[_ROWS] * program[_N], chunks, chunk)
        for k in range(first, stop):
            out[k] = 0

    @jit
    def add_few(arguments: Any, panel: int, thread: int) -> None:
        program, matrix, (b, out, c), parts, scratch, (_, column, _, _), factors = arguments
        (others, rows, _), n, j = matrix, program[_N], column + panel * lanes
        totals = scratch + panel * program[_ROOM] * lanes
        entries = others[parts[4]] + 0 if layout == BY_COLUMNS else parts[4]
        for p in range(entries):
            for k in range(lanes):
                totals[rows[p] * lanes + k] = 0
        add_entries(matrix, parts[_FIRST], parts[4], (b + j, n, n - j), totals)
        for p in range(entries):
            target = (out + (rows[p] * n + j), c)
            write_rows(totals + rows[p] * lanes, 1, target, (n, 0, n - j), factors)

    @jit(inline=True)
    def totals_of(parts: Any, count: int, own: Any, top: int, bottom: int, sums: Any) -> Any:
        """Where these rows' totals lie: in the only part that reaches them, or else in `sums`."""
        reaching, last = 0, parts
        for place in range(count):
            if parts[4 * place + _LOW] < bottom and top < parts[4 * place + _HIGH]:
                reaching, last = reaching + 1, parts + 4 * place
        if reaching == 1 and last[_LOW] <= top and bottom <= last[_HIGH]:
            return own + (last[_PLACE] + top) * lanes
        for k in range((bottom - top) * lanes):
            sums[k] = 0
        for place in range(count):
            part = parts + 4 * place
            totals = own + (part[_PLACE] + top) * lanes
            start = part[_LOW] - top if part[_LOW] > top else 0
            for k in range(start * lanes, (smaller(part[_HIGH], bottom) - top) * lanes):
                sums[k] += totals[k]
        return sums

    @jit
    def finish_rows(arguments: Any, chunk: int, thread: int) -> None:
        """A thread writes whole rows, since their panels share cache lines."""
        program, _, (_, out, c), parts, scratch, (count, column, chunks, panels), factors = (
            arguments
        )
        n, c_row = program[_N], program[_C_ROW]
        first, stop = share_of((program[_ROWS] + _TILE - 1) // _TILE, chunks, chunk)
        for top in range(first * _TILE, stop * _TILE, _TILE):
            bottom = smaller(top + _TILE, program[_ROWS])
            for panel in range(panels):
                own, j = scratch + panel * program[_ROOM] * lanes, column + panel * lanes
                sums = totals_of(parts, count, own, top, bottom, new_tile())
                target = (out + (top * n + j), c + (top * c_row + j))
                write_rows(sums, bottom - top, target, (n, c_row, n - j), factors)

    @jit("int int int int int")
    def product(words: int, table: int, n: int, thread_mode: int, scratch: int) -> Any:
        program, addresses, parts, status = (
            words_at(words),
            words_at(table),
            _new_parts(),
            new_status(),
        )
        matrix = (indices_at(addresses[1]), indices_at(addresses[2]), values_at(addresses[3]))
        dense = (values_at(addresses[4]), values_at(addresses[0]), values_at(addresses[5]))
        factors, count = factors_at(addresses, program[_HAS_FACTORS]), program[_PARTS]
        status[0], parts[4 * count] = f.DONE, program[_WIDTH if layout == BY_COLUMNS else _ENTRIES]
        pool.run(pool.job(survey, (program, matrix, parts, status)), count, thread_mode)
        if status[0]:
            return status[0]
        count = _merge(parts, count, program[_ROOM])
        chunks = chunk_count(1 + program[_ROWS] // _TILE, PANEL // lanes, thread_mode)
        if program[_WAY] == _FEW_ROWS:
            pool.run(pool.job(zero_rows, (program, dense[1], chunks)), chunks, thread_mode)
        if is_direct := program[_WAY] == _IN_RESULT and count == 1:
            scratch, parts[_LOW], parts[_HIGH], parts[_PLACE] = addresses[0], 0, program[_ROWS], 0
        for column in range(0, program[_N], program[_AT_ONCE] * lanes):
            panels = smaller(program[_AT_ONCE], (program[_N] - column + lanes - 1) // lanes)
            finishers = chunks if count * panels > 1 else 1  # or the totals are in one core's cache
            sizes = (count, column, finishers, panels)
            arguments = (program, matrix, dense, parts, totals_at(scratch), sizes, factors)
            if program[_WAY] == _FEW_ROWS:
                pool.run(pool.job(add_few, arguments), panels, thread_mode)
                continue
            pool.run(pool.job(add_part, arguments), panels * count, thread_mode)
            if not is_direct:
                pool.run(pool.job(finish_rows, arguments), finishers, thread_mode)
        return status[0]

    return product


def _are_few(entries: int, m: int, n: int) -> bool:
    """Whether it pays to visit entries instead of rows."""
    return entries * (8 if n < 8 else 3) <= m


def is_too_wide(out: np.ndarray, entries: int) -> bool:
    """Whether going over a result once for each panel costs more than a copy of the matrix."""
    is_large = out.nbytes > max(4 * caches().l2, 16 * entries)
    return is_large and out.shape[1] > PANEL and not _are_few(entries, *out.shape)


def scattering_step(
    layout: int, arrays: Sequence[np.ndarray], m: int, beta: float | None, c_row: int, threads: int
) -> Step:
    """For rows, values, b and a result of `m` rows, all C-contiguous.

    It writes nothing if an index is wrong.
    """
    rows, values, b = arrays
    block = values.shape[1:] if layout == BY_COLUMNS and values.ndim > 1 else (1, 1)
    entries, n = len(rows) * block[0] * block[1], b.size // len(b)
    lanes = min(PANEL, 1 << (n - 1).bit_length())
    longest = min(entries, len(b)) if layout == BY_COLUMNS else entries
    total = FLOAT64 if longest > f.LONG_ROW or lanes < PANEL or layout == BY_GROUPS else b.dtype
    is_few = beta is None and _are_few(entries, m, n) and block == (1, 1)
    wanted = max(entries // _PART_ENTRIES, 2 if entries > _PART_ENTRIES // 2 else 1)
    parts = 1 if is_few else min(wanted, _MOST_PARTS)
    parts = 1 << parts.bit_length() - 1
    room = min(m * parts, m + entries // (2 if lanes == 1 else 4)) + _GAP * parts
    at_once = min(-(-n // lanes), max(threads, caches().l2 // (room * lanes * total.itemsize)))
    fits = beta is None and lanes == n and total == b.dtype
    way, width = _FEW_ROWS if is_few else _IN_RESULT if fits else _APART, len(b) // block[0]
    program = [m, width, len(rows), n, c_row, beta is not None, parts, room, at_once, way]
    length = entries / width if layout == BY_COLUMNS else math.inf
    columns = Columns(block[0], block[1], length < 3, length < 1 and block == (1, 1))
    names = b.dtype.name, rows.dtype.name, total.name
    entry = _entry(names, layout, lanes, n % lanes == 0, f.blend_for(beta), columns)
    return Step(entry, program, f.operands_for(beta), at_once * room * lanes * total.itemsize)
