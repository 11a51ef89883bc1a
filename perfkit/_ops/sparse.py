"""Sparse times dense, with a dense result."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from perfkit._backends import Backend, with_numpy, with_scipy
from perfkit._kernels.plans import Plan
from perfkit._kernels.sparse import product as kernel
from perfkit._kernels.sparse.assembly import column_product
from perfkit._ops.checks import as_operand, check_out, check_unmasked, name_of, same_view
from perfkit._ops.dense import check_addend, product_shape, result_dtype
from perfkit._ops.dispatch import Decision
from perfkit._ops.layout import transpose
from perfkit._ops.operation import FLOATS, Call, Operation, random_array
from perfkit._ops.sparse_formats import (
    Compressed,
    as_matrix,
    as_rows,
    checked,
    compressed_arrays,
    is_sparse,
)
from perfkit._rules.heuristics import Cost

STUDY_COLUMNS, _STUDY_ROW = 16, 8
# A row with this many entries, and this share of all, is added in blocks that threads can share.
_LONG_ROW, _LONG_SHARE, _BLOCK = 32_768, 64, 4096
_FEW_COLUMNS = 8  # up to here, scattering a CSC matrix's entries is faster than sorting them


def operations(matmul: Callable[..., Any]) -> dict[str, Operation]:
    def entry(name: str, columns: tuple[int, ...], cost: Cost, sizes: Any) -> Operation:
        def inputs(entries: int, dtype: np.dtype, rng: np.random.Generator) -> tuple[Any, ...]:
            a = random_rows(entries, dtype, rng)
            return a, random_array((a.shape[1], *columns), dtype, rng)

        return Operation(
            name=name,
            function=matmul,
            cost=cost,
            inputs=inputs,
            reference=lambda a, b: a @ b,
            tolerance=16,
            backends={"scipy": Backend(run_scipy, with_scipy.matmul)},
            sizes=sizes,
            work=lambda entries: entries * math.prod(columns),
            unit="stored entries times columns",
            size_name="stored entries",
            customary={"10,000 entries": 10_000 * math.prod(columns)},
            fallback="scipy",
        )

    return {
        "spmv": entry("spmv", (), Cost(flops=70, items=2.3), (64, 1 << 20)),
        "spmm": entry("spmm", (STUDY_COLUMNS,), Cost(flops=7, items=0.4), (32, 1 << 18)),
    }


def random_rows(entries: int, dtype: np.dtype, rng: np.random.Generator) -> Any:
    """A square CSR array with exactly this many entries, a few to a row, near the diagonal."""
    from scipy.sparse import csr_array

    m = max(entries // _STUDY_ROW, 1)
    rows = np.sort(rng.integers(0, m, entries, dtype=np.int32))
    columns = (rows + rng.integers(-500, 500, entries, dtype=np.int32)) % m
    starts = np.searchsorted(rows, np.arange(m + 1, dtype=np.int32)).astype(np.int32)
    return csr_array((random_array(entries, dtype, rng), columns, starts), shape=(m, m))


def prepare(
    paths: dict[str, Operation], c: Any, a: Any, b: Any, beta: Any, alpha: Any, out: Any
) -> Call:
    """Exactly one of `a` and `b` is sparse."""
    on_left = is_sparse(a)
    matrix, dense = as_matrix(a if on_left else b, on_left), plain_array(b if on_left else a)
    if dense.ndim > 2:
        raise ValueError(f"a sparse product has no batches, but an operand has shape {dense.shape}")
    shape, m, n, _ = product_shape(
        a.shape if on_left else dense.shape, dense.shape if on_left else b.shape
    )
    dtype = result_dtype(c, matrix, dense, beta, alpha)
    if c is not None:
        check_addend(plain_array(c), shape)
    if out is not None:
        check_out(out, shape, dtype)
        dtype = plain_array(out).dtype  # which may have the other byte order
    columns = n if on_left else m
    arguments = (c, *((matrix, dense) if on_left else (dense, matrix)), beta, alpha)
    name = name_of(dtype)
    return Call(
        paths["spmv" if columns == 1 else "spmm"],
        name,
        stored_entries(matrix) * columns,
        (*arguments, np.empty(shape, dtype) if out is None else out),
        None if name in FLOATS else f"perfkit has no kernel for dtype {name}",
    )


def plain_array(x: Any) -> np.ndarray:
    check_unmasked("a sparse product", x)
    return np.asarray(as_operand(x))


def stored_entries(matrix: Any) -> int:
    """Without trusting `indptr`, from which SciPy's `nnz` is read."""
    return int(np.size(matrix.data) if matrix.format in ("csr", "csc", "bsr") else matrix.nnz)


def run_scipy(c: Any, a: Any, b: Any, beta: Any, alpha: Any, out: np.ndarray) -> None:
    a, b = (checked(x) if is_sparse(x) else x for x in (a, b))
    with_scipy.addmm(c, a, b, beta, alpha, out)


def run_own(call: Call, decision: Decision, fresh: bool) -> Plan | None:
    """Compute the call. Returns a plan if the operands could be used just as they were."""
    c, a, b, beta, alpha, out = call.arguments
    on_left = is_sparse(a)
    matrix, dense = (a, b) if on_left else (b, a.T)
    if alpha == 0 or call.work == 0 or out.size == 0 or dense.size == 0:
        checked(matrix)
        with_numpy.addmm(c, a, b, beta, 0, out)
        return None
    # Dense times sparse is the transposed product, and CSR transposed is CSC.
    rows = matrix.shape[not on_left]
    target = (out if on_left else out.T).reshape(rows, -1)  # at most adds an axis
    addend = target if beta == 0 else np.broadcast_to(c, out.shape)
    addend = addend if beta == 0 else (addend if on_left else addend.T).reshape(rows, -1)
    dense = contiguous(dense, out.dtype)
    if matrix.format == ("csc" if on_left else "csr") and target.shape[1] <= _FEW_COLUMNS:
        with_scipy.addmm(addend, _ByColumns(matrix, rows), dense, beta, alpha, target)
        return None
    if on_left or matrix.format == "csc":
        arrays = as_rows(matrix, out.dtype) if on_left else compressed_arrays(matrix, out.dtype)
    else:
        arrays = as_rows(checked(matrix).T, out.dtype)
    plan = multiply_rows(arrays, dense, target, addend, alpha, beta, fresh, decision.thread_mode)
    if not (on_left and matrix.format == "csr" and dense is b and beta == 0):
        return None
    given = (matrix.indptr, matrix.indices, matrix.data)
    return plan if all(x is y for x, y in zip(given, arrays, strict=True)) else None


def contiguous(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    x = x.astype(dtype, copy=False)
    return x if x.flags.c_contiguous else transpose(x.T)


class _ByColumns:
    """A matrix stored by columns, whose `@` is perfkit's scattering kernel."""

    def __init__(self, matrix: Any, rows: int) -> None:
        self._matrix, self._rows = matrix, rows

    def __matmul__(self, b: np.ndarray) -> np.ndarray:
        arrays, n = compressed_arrays(self._matrix, b.dtype), b.size // len(b)
        arrays.check(self._rows)
        total = np.zeros((self._rows, n))  # in float64, since a row may be very long
        column_product(b.dtype.name, arrays.starts.dtype.name, n).call(
            tuple(arrays), b, total, len(b)
        )
        return total


def multiply_rows(
    matrix: Compressed, b: np.ndarray, out: np.ndarray, c: np.ndarray,
    alpha: float, beta: float, fresh: bool, thread_mode: int,
) -> Plan | None:  # fmt: skip
    """out = alpha·matrix·b + beta·c, with 2-D `out` and `c`. `fresh`: nobody else has `out`."""
    arrays = (*matrix, b)
    direct = out.flags.c_contiguous and not any(np.may_share_memory(out, x) for x in arrays)
    result = out if direct else np.empty(out.shape, out.dtype)
    if beta != 0:
        c = _addend_rows(c, result)
    longest = max(_LONG_ROW, len(matrix.values) // _LONG_SHARE)
    c_row, is_new = c.strides[0] // c.itemsize, fresh or not direct
    plan = Plan([kernel.product_step(arrays, alpha, beta, c_row, longest, is_new)], thread_mode)
    status = plan.run(result, *arrays, c)
    if status == kernel.BROKEN:
        raise matrix.fault(len(b))
    if status == kernel.HAS_LONG_ROWS:
        for i in np.flatnonzero(np.diff(matrix.starts) > longest).tolist():
            with np.errstate(all="ignore"):
                total = alpha * _long_row(matrix, i, b, thread_mode)
                result[i] = total if beta == 0 else total + beta * c[i]
    if not direct:
        out[...] = result
    return plan if direct and status == kernel.DONE else None


def _addend_rows(c: np.ndarray, result: np.ndarray) -> np.ndarray:
    """`c` as contiguous rows that writing `result` cannot spoil."""
    if c.dtype == result.dtype and same_view(c, result):
        return c
    rows_fit = c.dtype == result.dtype and not c.strides[0] % c.itemsize
    rows_fit = rows_fit and (c.shape[1] == 1 or c.strides[1] == c.itemsize)
    return (
        c
        if rows_fit and not np.may_share_memory(c, result)
        else np.array(c, result.dtype, order="C")
    )


def _long_row(matrix: Compressed, i: int, b: np.ndarray, thread_mode: int) -> Any:
    """Its fixed blocks become the rows of another matrix, whose results are added in order."""
    begin, end = matrix.starts[i : i + 2].tolist()
    starts = np.append(np.arange(0, end - begin, _BLOCK), end - begin).astype(matrix.starts.dtype)
    arrays = (starts, matrix.columns[begin:end], matrix.values[begin:end], b)
    blocks = np.empty((len(starts) - 1, b.size // len(b)), b.dtype)
    Plan([kernel.product_step(arrays, 1, 0, 0, _BLOCK, True)], thread_mode).run(blocks, *arrays)
    return blocks.sum(axis=0, dtype=np.float64)
