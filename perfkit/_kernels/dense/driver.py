"""What every path of a product shares: the program, batches, splits of k, and the last step.

A path is a function `block(program, a, b, out, extent, scratch, alpha, beta)` that computes one
block of the result, of `extent = (rows, columns, depth)`. The order of each element's sum never
depends on how the result was cut into blocks, so the bits do not depend on the thread count.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from perfkit._kernels.chunks import chunk_count, share_of, smaller
from perfkit._kernels.walk import offset_at
from perfkit._runtime import pool
from perfkit._runtime.arrays import WRITEABLE, address_in, flags_of, words_in
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import pointer_to
from perfkit._runtime.target import CACHE_LINE
from perfkit._runtime.tracing import traced
from perfkit._runtime.vectors import Pointer, Vec, fma, where

# The words of a program. Strides count items; the batch's walk, which comes last, counts bytes.
(
    M, N, K, A_ROW, A_COLUMN, B_ROW, B_COLUMN, OUT_ROW, OUT_COLUMN,
    BLOCK_ROWS, BLOCK_COLUMNS, DEPTH, STRIP,
    ROW_BLOCKS, BLOCKS, TASKS, SPLITS, FINAL_ROW, FINAL_COLUMN, SWAPPED, SCRATCH,
    A_LOW, A_HIGH, B_LOW, B_HIGH, OUT_LOW, OUT_HIGH, BATCH,
) = range(28)  # fmt: skip


def scaled(total: Vec, old: Callable[[], Vec] | None, alpha: Vec, beta: Vec) -> Vec:
    """alpha·total + beta·old, rounded alike wherever it is used."""
    return total * alpha if old is None else fma(total, alpha, old() * beta)


@traced
def update(out: Pointer, total: Vec, alpha: Vec, beta: Vec) -> None:
    """One element. With beta = 0 its old value does not matter, even if it is NaN."""
    fresh, blended = (scaled(total, old, alpha, beta) for old in (None, out.load))
    out.store(where(beta.equals(0), fresh, blended))


def product_entry(dtype: np.dtype, block: Callable[..., None]) -> Entry:
    """`(program, a, b, out, scratch, alpha, beta, crew)`.

    Returns False, with nothing written, if `out` is read-only or lies within an input's bounds.
    """
    pool.prepare()
    items_at = pointer_to(dtype)
    rounded = traced(lambda number: number.astype(dtype))

    @jit
    def run_tasks(arguments: Any, chunk: int, thread: int) -> None:
        program, a_base, b_base, out_base, scratch, alpha, beta, chunks = arguments
        start, stop = share_of(program[TASKS], chunks, chunk)
        for task in range(start, stop):
            batch, rest = task // program[BLOCKS], task % program[BLOCKS]
            i = rest % program[ROW_BLOCKS] * program[BLOCK_ROWS]
            j = rest // program[ROW_BLOCKS] * program[BLOCK_COLUMNS]
            a = items_at(a_base + offset_at(program + BATCH, 1, batch)) + i * program[A_ROW]
            b = items_at(b_base + offset_at(program + BATCH, 2, batch)) + j * program[B_COLUMN]
            out = items_at(out_base + offset_at(program + BATCH, 0, batch))
            out += i * program[OUT_ROW] + j * program[OUT_COLUMN]
            depth = program[K]
            if program[SPLITS] > 1:  # the batch then runs over parts of k
                each = (depth + program[SPLITS] - 1) // program[SPLITS]
                depth = smaller(each, depth - batch * each)
            rows = smaller(program[BLOCK_ROWS], program[M] - i)
            columns = smaller(program[BLOCK_COLUMNS], program[N] - j)
            own = items_at(scratch + thread * program[SCRATCH])
            block(program, a, b, out, (rows, columns, depth), own, alpha, beta)

    @jit("object object object object object float float int")
    def product(
        words: Any, x: Any, y: Any, result: Any, spare: Any, alpha: float, beta: float, crew: int
    ) -> bool:
        program, a, b, out = words_in(words), address_in(x), address_in(y), address_in(result)
        if program[SWAPPED]:
            a, b = b, a
        low, high = out + program[OUT_LOW], out + program[OUT_HIGH]
        clear_of_a = high <= a + program[A_LOW] or a + program[A_HIGH] <= low
        clear_of_b = high <= b + program[B_LOW] or b + program[B_HIGH] <= low
        if not (clear_of_a and clear_of_b and flags_of(result) & WRITEABLE):
            return False
        scratch = (address_in(spare) + CACHE_LINE - 1) & -CACHE_LINE
        partials = scratch + (crew & pool.THREADS) * program[SCRATCH]
        splits, chunks = program[SPLITS], chunk_count(program[TASKS], 1, crew)
        target, weight, kept = (out, alpha, beta) if splits == 1 else (partials, 1.0, 0.0)
        arguments = (program, a, b, target, scratch, rounded(weight), rounded(kept), chunks)
        pool.run(pool.job(run_tasks, arguments), chunks, crew)
        m, n = program[M] if splits > 1 else 0, program[N]
        for i in range(m):
            for j in range(n):
                total = 0.0
                for split in range(splits):
                    total += items_at(partials)[(split * m + i) * n + j]
                place = items_at(out) + (i * program[FINAL_ROW] + j * program[FINAL_COLUMN])
                update(place, rounded(total), rounded(alpha), rounded(beta))
        return True

    return product
