"""Products whose result is sparse."""

import copy
from functools import lru_cache
from typing import Any

import numpy as np

from perfkit._kernels.chunks import MOST_PER_THREAD
from perfkit._kernels.sparse import sparse_by_sparse
from perfkit._kernels.sparse.assembly import row_merger
from perfkit._kernels.sparse.structure import ANY_WIDTH
from perfkit._ops import sparse
from perfkit._ops.checks import name_of
from perfkit._ops.dense import product_shape, result_dtype
from perfkit._ops.dispatch import Decision
from perfkit._ops.operation import FLOATS, Call, Operation
from perfkit._ops.sparse_formats import (
    Compressed,
    as_columns,
    as_rows,
    checked,
    compressed_arrays,
    format_of,
    is_sparse,
)
from perfkit._runtime import pool

_INT32_MAX, _INT64 = np.iinfo(np.int32).max, np.dtype(np.int64)


def prepare(
    paths: dict[str, Operation], c: Any, a: Any, b: Any, beta: Any, alpha: Any, out: Any
) -> Call:
    """`a` is sparse. So is `c`, unless it is None and `b` is sparse."""
    b = b if is_sparse(b) else sparse.plain_array(b)
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError(f"a sparse result needs two matrices, got shapes {a.shape} and {b.shape}")
    shape, _, n, _ = product_shape(a.shape, b.shape)
    if c is not None and c.shape != shape:
        raise ValueError(f"c has shape {c.shape}, but the product has shape {shape}")
    dtype = result_dtype(None if c is None else c.dtype, a, b, beta, alpha)
    if out is not None:
        if not (is_sparse(out) and out.format == "csr"):
            raise TypeError(f"out must be a CSR matrix, got {type(out).__name__}")
        if out.shape != shape:
            raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
        if out.dtype != dtype:
            raise TypeError(f"out has dtype {out.dtype}, but the result has dtype {dtype}")
    name = name_of(dtype)
    unsupported = None if name in FLOATS else f"perfkit has no kernel for dtype {name}"
    operation, work = paths["spmv" if n == 1 else "spmm"], sparse.stored_entries(a) * n
    if is_sparse(b):
        # Each entry of `a` meets a row of `b`, which costs as in a product with a vector.
        operation = paths["spmv"]
        work = sparse.stored_entries(a) * sparse.stored_entries(b) // max(b.shape[0], 1)
        if n > sparse_by_sparse.MOST_COLUMNS:
            unsupported = f"perfkit's kernel takes up to {sparse_by_sparse.MOST_COLUMNS:,} columns"
    return Call(operation, name, work, (c, a, b, beta, alpha, out), unsupported)


def run(call: Call, decision: Decision) -> Any:
    from scipy.sparse import csr_array, csr_matrix, sparray

    c, a, b, beta, alpha, out = call.arguments
    shape, dtype = (a.shape[0], b.shape[1]), np.dtype(call.dtype)
    kind = csr_array if isinstance(a if c is None else c, sparray) else csr_matrix
    if decision.impl == "scipy" or (alpha == 0 and is_sparse(b)):
        result = kind(_by_scipy(c, a, b, beta, alpha, dtype))
    elif is_sparse(b):
        result = _of_two_sparse(kind, a, b, dtype, call.work, decision.thread_mode)
        result = result if c is None else kind(_weighed(c, result, beta, alpha, dtype))
    else:
        starts, columns, values = _by_kernels(c, a, b, beta, alpha, dtype, decision.thread_mode)
        result = kind((values, columns, starts), shape=shape)
    result.sum_duplicates()
    if out is None:
        return result
    out.data, out.indices, out.indptr = result.data, result.indices, result.indptr
    out.has_canonical_format = True
    return out


@lru_cache(maxsize=64)
def _without_arrays(kind: Any, shape: tuple[int, int]) -> Any:
    """A matrix to copy, since SciPy's constructor takes longer than a small product."""
    matrix = kind(shape)
    matrix.indptr, matrix.has_canonical_format = None, True
    return matrix


def _of_two_sparse(kind: Any, a: Any, b: Any, dtype: np.dtype, work: int, thread_mode: int) -> Any:
    m, n = a.shape[0], b.shape[1]
    if (
        a.format == "csc"
        and m <= sparse_by_sparse.MOST_COLUMNS
        and _is_better_by_columns(a, b, work)
    ):
        # The arrays of CSC are those of the transpose in CSR, and turning the result sorts it.
        left, right = as_columns(b, dtype, thread_mode), compressed_arrays(a, dtype)
        arrays = _multiplied(left, right, m, thread_mode, sorts=False).transposed(m, thread_mode)
    elif _have_matching_blocks(a, b):
        arrays = _multiplied(
            compressed_arrays(a, dtype), compressed_arrays(b, dtype), n, thread_mode
        )
    else:
        arrays = _multiplied(
            as_rows(a, dtype, thread_mode), as_rows(b, dtype, thread_mode), n, thread_mode
        )
    result = copy.copy(_without_arrays(kind, (m, n)))
    result.indptr, result.indices, result.data = arrays
    return result


def _is_better_by_columns(a: Any, b: Any, work: int) -> bool:
    """So it is if `a` is much more to convert than `b`, and the rows of `b` are short.

    Nor is `b` worth converting if few of its rows are read. The factors were fitted to random
    matrices.
    """
    entries, has_columns = sparse.stored_entries(b), b.format == "csc"
    is_dear = sparse.stored_entries(a) > max(entries * (0.5 if has_columns else 3), work // 6)
    return is_dear or (has_columns and 10 * work < entries)


def _have_matching_blocks(a: Any, b: Any) -> bool:
    if not format_of(a) == format_of(b) == "bsr":
        return False
    left, right = np.shape(a.data)[1:], np.shape(b.data)[1:]
    return left[1:] == right[:1] and max((0, *left, *right)) <= sparse_by_sparse.LARGEST_BLOCK


def _multiplied(
    left: Compressed, right: Compressed, n: int, thread_mode: int, sorts: bool = True
) -> Compressed:
    """The product, of `n` columns. As in SciPy, no entry that cancels is stored."""
    m, dtype, threads = len(left.starts) - 1, left.values.dtype, thread_mode & pool.THREADS
    block = (*left.values.shape[1:], *right.values.shape[2:]) or (1, 1, 1)
    height, _, width = block
    left.check(len(right.starts) - 1)
    right.check(ANY_WIDTH)
    pool.prepare()
    index, length = left.starts.dtype, n // width + sparse_by_sparse.PADDING
    if index != right.starts.dtype or m >= _INT32_MAX:
        left, right, index = left.widened(), right.widened(), _INT64
    lists = np.zeros((threads, 2 * length), index)
    firsts = np.empty(2 * threads * MOST_PER_THREAD + 1, _INT64)
    count = sparse_by_sparse.counter(name_of(dtype), name_of(index)).call
    entries = count(left, right, lists, firsts, m, n // width, thread_mode) * height * width
    if entries < 0:
        raise right.fault(n // width)
    if entries >= _INT32_MAX:
        left, right, index = left.widened(), right.widened(), _INT64
        lists = np.empty(lists.shape, index)
    result = Compressed(*map(np.empty, (m * height + 1, entries, entries), (index, index, dtype)))
    sums = np.zeros(threads * length * height * width, dtype)
    room = sums, np.zeros((threads, length), np.uint8), lists, firsts
    multiply = sparse_by_sparse.multiplier(name_of(dtype), name_of(index), block).call
    if (kept := multiply(left, right, result, room, m, thread_mode, sorts)) < entries:
        for x in result[1:]:
            x.resize(kept, refcheck=False)
    return result


def _by_kernels(
    c: Any, a: Any, b: np.ndarray, beta: Any, alpha: Any, dtype: np.dtype, thread_mode: int
) -> Compressed:
    """A row of `a` with any entry gives a full row; the others hold just c's entries."""
    m, n = c.shape
    rows = as_rows(a, dtype, thread_mode)
    rows.check(len(b))
    filled = (np.diff(rows.starts) > 0) & (alpha != 0)
    product = np.empty((np.count_nonzero(filled), n), dtype)
    if product.size:
        without_empty_rows = rows._replace(
            starts=np.append(rows.starts[:-1][filled], rows.starts[-1:])
        )
        dense = sparse.contiguous(b, dtype)
        sparse.multiply(
            None, (*without_empty_rows, dense), product, product, (alpha, 0), True, thread_mode
        )
    no_entries = Compressed(np.zeros(m + 1, np.int32), np.empty(0, np.int32), np.empty(0, dtype))
    addend = as_rows(c, dtype, thread_mode, summed=True) if beta != 0 else no_entries
    ends = np.cumsum(np.where(filled, n, np.diff(addend.starts).astype(np.int64)))
    count = int(ends[-1]) if m else 0
    index = np.dtype(np.int32 if max(count, n) < _INT32_MAX else np.int64)
    values = product.reshape(-1) if count == product.size else np.empty(count, dtype)
    result = Compressed(np.append(0, ends).astype(index), np.empty(count, index), values)
    c_arrays = (*(x.astype(index, copy=False) for x in addend[:2]), addend.values)
    row_merger(dtype.name, index.name).call(tuple(result), c_arrays, product, filled, m, n, beta)
    return result


@np.errstate(all="ignore")
def _by_scipy(c: Any, a: Any, b: Any, beta: Any, alpha: Any, dtype: np.dtype) -> Any:
    from scipy.sparse import coo_array, csr_array

    a, shape = checked(a), (a.shape[0], b.shape[1])
    total = csr_array(shape, dtype=dtype)
    if alpha != 0 and is_sparse(b):
        total = a @ checked(b)
    elif alpha != 0:
        rows = a.tocsr()
        filled = np.flatnonzero(np.diff(rows.indptr))
        block = coo_array(rows[filled] @ b)
        total = csr_array((block.data, (filled[block.row], block.col)), shape=shape)
    return _weighed(c, total, beta, alpha, dtype)


@np.errstate(all="ignore")
def _weighed(c: Any, product: Any, beta: Any, alpha: Any, dtype: np.dtype) -> Any:
    total = product if alpha == 1 else alpha * product
    total = total if beta == 0 else total + beta * checked(c).astype(dtype)
    return total.astype(dtype, copy=False)
