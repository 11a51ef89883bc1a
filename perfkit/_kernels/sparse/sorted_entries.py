"""COO times dense. Entries in the order of their rows are CSR but for its `starts`.

Finding those costs far less than scattering the entries does, so it is tried first.
"""

from functools import cache
from typing import Any

import numpy as np

from perfkit._kernels.chunks import chunk_count, rounded_up, share_of
from perfkit._kernels.plans import Step
from perfkit._runtime import pool
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import call_address, pointer_to, words_at
from perfkit._runtime.target import CACHE_LINE
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import INT64, Pointer, Vec, branch, first_lanes, lowest_bit

_AT_ONCE, _CHUNK_ENTRIES = 64, 16_384
_FEWEST_ENTRIES, _LEARNED_ROWS = 512, 16_384
_ROWS, _ENTRIES, _STARTS_BYTES, _BY_ROWS, _SCATTERED, _SECOND_PROGRAM, _PROGRAM = range(7)
_new_word, _lowest_bit = stack_array(INT64, 1), traced(lowest_bit)


@traced
def _changes(rows: Pointer, count: Vec) -> Vec:
    """As bits, which of the next rows differ from the one before."""

    def compare(mask: Vec | None) -> Vec:
        return rows.load(_AT_ONCE, mask).differs((rows + -1).load(_AT_ONCE, mask)).as_bits()

    return branch(
        count < _AT_ONCE, lambda: compare(first_lanes(count, _AT_ONCE)), lambda: compare(None)
    )


@jit
def _find_starts(rows: Pointer, first: int, stop: int, m: int, starts: Pointer) -> bool:
    """Of the rows that begin among these entries, which follow another. False if out of order."""
    last = rows[first - 1] + 0
    if last < 0:
        return False
    for p in range(first, stop, _AT_ONCE):
        bits = _changes(rows + p, stop - p)
        while bits:
            q, bits = p + _lowest_bit(bits), bits & bits - 1
            row = rows[q] + 0
            if not last < row < m:
                return False
            if row > last + 1:
                for i in range(last + 1, row):
                    starts[i] = q
            starts[row], last = q, row
    return True


@cache
def _entry(index: str) -> Entry:
    indices_at = pointer_to(np.dtype(index))

    @jit
    def find_some(arguments: Any, chunk: int, thread: int) -> None:
        rows, entries, m, starts, chunks, is_sorted = arguments
        first, stop = share_of(entries - 1, chunks, chunk)
        if not _find_starts(rows, first + 1, stop + 1, m, starts):
            is_sorted[0] = 0

    @jit("int int int int int")
    def product(words: int, table: int, n: int, thread_mode: int, scratch: int) -> Any:
        program, addresses, is_sorted = words_at(words), words_at(table), _new_word()
        rows, starts = indices_at(addresses[2]), indices_at(scratch)
        m, entries = program[_ROWS], program[_ENTRIES]
        # Most other orders show at once, before any thread is asked.
        is_sorted[0] = 0 <= rows[0] <= rows[entries - 1] < m and _find_starts(
            rows, 1, _AT_ONCE, m, starts
        )
        if is_sorted[0]:
            chunks = chunk_count(entries, _CHUNK_ENTRIES, thread_mode)
            arguments = (rows, entries, m, starts, chunks, is_sorted)
            pool.run(pool.job(find_some, arguments), chunks, thread_mode)
        if not is_sorted[0]:
            own = program + program[_SECOND_PROGRAM]
            return call_address(program[_SCATTERED], (own, table, n, thread_mode, scratch))
        for i in range(rows[0] + 1):
            starts[i] = 0
        for i in range(rows[entries - 1] + 1, m + 1):
            starts[i] = entries
        addresses[1], addresses[2] = scratch, addresses[1]
        room = scratch + program[_STARTS_BYTES]
        return call_address(program[_BY_ROWS], (program + _PROGRAM, table, n, thread_mode, room))

    return product


def suits(rows: np.ndarray, m: int, n: int) -> bool:
    """Each row may cost a missed branch, unless the processor can learn the lengths of all."""
    shortest = 4 if m <= _LEARNED_ROWS or n >= 8 else 8
    return bool(max(shortest * m, _FEWEST_ENTRIES) <= len(rows) <= np.iinfo(rows.dtype).max)


def either_step(rows: np.ndarray, m: int, by_rows: Step, scattered: Step) -> Step:
    """On the operands of `scattered`, for a matrix that this way `suits`."""
    size = rounded_up((m + 1) * rows.itemsize, 2 * CACHE_LINE)
    runners = by_rows.runner.address, scattered.runner.address
    header = [m, len(rows), size, *runners, _PROGRAM + len(by_rows.program)]
    program = [*header, *by_rows.program, *scattered.program]
    scratch = max(size + by_rows.scratch_bytes, scattered.scratch_bytes)
    return Step(_entry(rows.dtype.name), program, scattered.operands, scratch)
