"""What the blocked paths of a product share: the program, batches, and splits of k.

A path computes one block of the result. The order of each element's sum never depends on how the
result was cut into blocks, so the bits do not depend on the thread count.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from perfkit._kernels.chunks import chunk_count, share_of, smaller
from perfkit._kernels.reductions.folds import compensated_sum, sums
from perfkit._kernels.walk import offset_at
from perfkit._runtime import pool
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import address_of, call_address, pointer_to, words_at
from perfkit._runtime.tracing import stack_array, traced
from perfkit._runtime.vectors import FLOAT64, INT64, Pointer, Vec, fma, pointer_at, repeat, where

# The words of a program. Strides count items; the batch's walk, which comes last, counts bytes.
# IF_SYMMETRIC is how far on the program for a · a.T lies, if the layouts allow that product.
(
    M, N, K, A_ROW, A_COLUMN, B_ROW, B_COLUMN, OUT_ROW, OUT_COLUMN,
    BLOCK_ROWS, BLOCK_COLUMNS, DEPTH, STRIP,
    ROW_BLOCKS, BLOCKS, TASKS, SPLITS, SPLIT_LENGTH, FINAL_ROW, FINAL_COLUMN, SCRATCH,
    PATH, ADD_SPLITS, ITEMSIZE, HAS_FACTORS, IF_SYMMETRIC, IS_SYMMETRIC, HAS_C, C_ROW, BATCH,
) = range(30)  # fmt: skip
NO_DIAGONAL = 1 << 60
_new_factors = stack_array(FLOAT64, 4)


def scaled(total: Vec, old: Callable[[], Vec] | None, alpha: Vec, beta: Vec) -> Vec:
    """alpha·total + beta·old, rounded alike wherever it is used."""
    return total * alpha if old is None else fma(total, alpha, old() * beta)


@traced
def update(out: Pointer, total: Vec, alpha: Vec, beta: Vec) -> None:
    """One element. With beta = 0 its old value does not matter, even if it is NaN."""
    fresh, blended = (scaled(total, old, alpha, beta) for old in (None, out.load))
    out.store(where(beta.equals(0), fresh, blended))


def factors_as(dtype: np.dtype) -> Callable[[int], Any]:
    """A function that reads alpha and beta at an address."""
    return traced(lambda at: [pointer_at(at, FLOAT64)[k].astype(dtype) for k in (0, 1)])


_number_at = traced(lambda address: pointer_at(address, FLOAT64).load())


@jit(inline=True)
def read_factors(program: Pointer, addresses: Pointer, factors: Pointer) -> None:
    """A product's operands are out, a and b, and then perhaps alpha, beta and c."""
    factors[0], factors[1] = 1.0, 0.0
    if program[HAS_FACTORS]:
        factors[0], factors[1] = _number_at(addresses[3]), _number_at(addresses[4])


def path_entry(dtype: np.dtype, block: Callable[..., None]) -> Entry:
    """`block(program, a, b, out, (rows, columns, depth), scratch, factors, diagonal, c)`.

    A path may leave out the elements with i > j + diagonal. Only the general one reads c, and the
    others need it in `out`.
    """
    items_at, factors_at = pointer_to(dtype), factors_as(dtype)

    @jit("int int int int int int int int int int int")
    def path(
        program: int, a: int, b: int, out: int, m: int, n: int, k: int, scratch: int, factors: int,
        diagonal: int, c: int,
    ) -> None:  # fmt: skip
        operands = (items_at(a), items_at(b), items_at(out))
        block(
            words_at(program),
            *operands,
            (m, n, k),
            items_at(scratch),
            factors_at(factors),
            diagonal,
            items_at(c),
        )

    return path


@jit
def _run_tasks(arguments: Any, chunk: int, thread: int) -> None:
    program, a_base, b_base, out_base, c_base, scratch, factors, chunks = arguments
    start, stop = share_of(program[TASKS], chunks, chunk)
    size, own = program[ITEMSIZE], scratch + thread * program[SCRATCH]
    for task in range(start, stop):
        batch, rest = task // program[BLOCKS], task % program[BLOCKS]
        if program[IS_SYMMETRIC]:  # a low block of columns and a high one are equal work
            rest = program[BLOCKS] - 1 - (rest >> 1) if rest & 1 == 0 else rest >> 1
        i = rest % program[ROW_BLOCKS] * program[BLOCK_ROWS]
        j = rest // program[ROW_BLOCKS] * program[BLOCK_COLUMNS]
        a = a_base + offset_at(program + BATCH, 1, batch) + i * program[A_ROW] * size
        b = b_base + offset_at(program + BATCH, 2, batch) + j * program[B_COLUMN] * size
        out = out_base + offset_at(program + BATCH, 0, batch)
        out += (i * program[OUT_ROW] + j * program[OUT_COLUMN]) * size
        c = c_base + (i * program[C_ROW] + j) * size if program[HAS_C] else out
        depth, diagonal = program[K], j if program[IS_SYMMETRIC] else NO_DIAGONAL
        if program[SPLITS] > 1:  # the batch then runs over parts of k
            depth = smaller(program[SPLIT_LENGTH], depth - batch * program[SPLIT_LENGTH])
        rows = smaller(program[BLOCK_ROWS], program[M] - i)
        columns = smaller(program[BLOCK_COLUMNS], program[N] - j)
        if program[IS_SYMMETRIC]:
            rows = j + columns
        call_address(
            program[PATH], (program, a, b, out, rows, columns, depth, own, factors, diagonal, c)
        )


@jit("int int int int int")
def run_product(words: int, table: int, n: int, thread_mode: int, scratch: int) -> int:
    program, addresses, factors = words_at(words), words_at(table), _new_factors()
    read_factors(program, addresses, factors)
    if addresses[1] == addresses[2] and factors[1] == 0:
        program += program[IF_SYMMETRIC]
    partials = scratch + (thread_mode & pool.THREADS) * program[SCRATCH]
    target, weights = addresses[0], address_of(factors)
    if program[SPLITS] > 1:
        factors[2], factors[3] = 1.0, 0.0
        target, weights = partials, address_of(factors + 2)
    chunks = chunk_count(program[TASKS], 1, thread_mode)
    arguments = (
        program,
        addresses[1],
        addresses[2],
        target,
        addresses[5],
        scratch,
        weights,
        chunks,
    )
    pool.run(pool.job(_run_tasks, arguments), chunks, thread_mode)
    if program[SPLITS] > 1:
        call_address(program[ADD_SPLITS], (program, partials, addresses[0], factors))
    return 0


@cache
def split_adder(name: str, compensates: bool) -> Entry:
    dtype = np.dtype(name)
    items_at, factors_at = pointer_to(dtype), factors_as(dtype)

    @traced
    def total_of(first: Pointer, step: Vec, count: Vec) -> Vec:
        wide = FLOAT64 if dtype.kind == "f" else INT64
        how = compensated_sum() if compensates else sums(wide, wide)

        def add(item: Pointer, *total: Vec) -> list[Any]:
            return [item + step, *how.merge(total, how.widen([item[0].astype(wide)]))]

        _, total, *error = repeat(count, [first, *how.widen(how.neutral(1))], add)
        if error:  # which is NaN once the total is infinite
            total = where(error[0].equals(error[0]), total + error[0], total)
        result: Vec = total.astype(dtype)
        return result

    @jit("int int int int")
    def add_splits(words: int, partials: int, out: int, factors: int) -> None:
        program, (alpha, beta) = words_at(words), factors_at(factors)
        m, n = program[M], program[N]
        for i in range(m):
            for j in range(n):
                total = total_of(items_at(partials) + (i * n + j), m * n, program[SPLITS])
                place = items_at(out) + (i * program[FINAL_ROW] + j * program[FINAL_COLUMN])
                update(place, total, alpha, beta)

    return add_splits
