"""CSR times a vector, where rows repeat the row before them one column further on.

Banded matrices and those of regular grids are mostly such rows. Their entries lie on diagonals, so
a vector can hold one entry of several rows, and meet a contiguous part of b.
"""

from collections.abc import Sequence

import numpy as np

from perfkit._kernels.tiles import load_column
from perfkit._runtime.vectors import BOOL, Pointer, Vec, constant, fma, pairwise_sum, when

ROWS = 8
_LONGEST, _SAMPLES, _LEAST_SHARE = 32, 64, 0.75


def usual_length(columns: np.ndarray, rows: int) -> int:
    """Of the rows on diagonals, or 0 if there seem to be few. No result depends on this guess."""
    length = -(-len(columns) // rows)
    if not 0 < length <= _LONGEST or rows <= ROWS:
        return 0
    step = len(columns) // _SAMPLES | 1
    matches = np.count_nonzero(columns[length::step] - columns[:-length:step] == 1)
    return length if matches * step > _LEAST_SHARE * len(columns) else 0


def are_diagonal(starts: Pointer, columns: Pointer, length: int, rows_left: Vec) -> Vec:
    """Whether the next `ROWS` rows lie on diagonals. `columns` is at the first one's entries."""
    count, no = (ROWS - 1) * length, [constant(0, BOOL)]

    def columns_follow() -> list[Vec]:
        lanes = min(16, 1 << count.bit_length() - 1)
        misses = constant(0, columns.dtype, lanes)
        for q in range(0, count, lanes):
            above = columns + min(q, count - lanes)
            misses |= ((above + length).load(lanes) - above.load(lanes)) ^ 1
        return [~misses.differs(0).any()]

    def rows_match() -> Sequence[Vec]:
        lengths = (starts + 1).load(ROWS) - starts.load(ROWS)
        return when(~lengths.differs(length).any(), columns_follow, no)

    return when(rows_left >= ROWS, rows_match, no)[0]


def sums(columns: Pointer, values: Pointer, length: int, b: Pointer, chains: int) -> Vec:
    """Each with the bits that its row would get alone, from 1 or 4 `chains`."""

    def added(total: Vec, places: range) -> Vec:
        for p in places:
            total = fma(load_column(values, (ROWS, length), p), (b + columns[p]).load(ROWS), total)
        return total

    zero, whole = constant(0, values.dtype, ROWS), length - length % chains
    totals = [added(zero, range(chain, whole, chains)) for chain in range(chains)]
    return added(pairwise_sum([*totals[::2], *totals[1::2]]), range(whole, length))
