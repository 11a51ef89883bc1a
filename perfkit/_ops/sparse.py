"""Sparse times dense, with a dense result."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from perfkit._backends import Backend, with_numpy, with_scipy
from perfkit._kernels.plans import Plan, Step
from perfkit._kernels.sparse import product as kernel
from perfkit._kernels.sparse import scattering, sorted_entries
from perfkit._kernels.sparse.totals import BY_COLUMNS, BY_ENTRIES
from perfkit._ops.checks import as_operand, check_out, check_unmasked, name_of, same_view
from perfkit._ops.dense import check_addend, product_shape, result_dtype
from perfkit._ops.dispatch import Decision
from perfkit._ops.layout import transpose
from perfkit._ops.operation import FLOATS, Call, Operation, random_array
from perfkit._ops.sparse_formats import (
    as_columns,
    as_matrix,
    as_rows,
    checked,
    compressed_arrays,
    converted,
    entry_arrays,
    format_of,
    is_sparse,
)
from perfkit._rules.heuristics import Cost
from perfkit._runtime import pool

STUDY_COLUMNS, _STUDY_ROW = 16, 8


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
    name, form = name_of(dtype), format_of(matrix)
    return Call(
        paths["spmv" if columns == 1 else "spmm"],
        name,
        stored_entries(matrix) * columns,
        (*arguments, np.empty(shape, dtype, "C" if on_left else "F") if out is None else out),
        None if name in FLOATS else f"perfkit has no kernel for dtype {name}",
        "SciPy need not convert these blocks"
        * (form == "bsr" and not _reads_blocks(matrix, on_left)),
    )


def _reads_blocks(matrix: Any, on_left: bool) -> bool:
    unrolled = np.shape(matrix.data)[1 + on_left :] if matrix.format == "bsr" else ()
    return 0 < max(unrolled, default=0) <= kernel.WIDEST_BLOCK


def plain_array(x: Any) -> np.ndarray:
    check_unmasked("a sparse product", x)
    return np.asarray(as_operand(x))


def stored_entries(matrix: Any) -> int:
    """Without trusting `indptr`, from which SciPy's `nnz` is read."""
    return int(np.size(matrix.data) if matrix.format in ("csr", "csc", "bsr") else matrix.nnz)


def run_scipy(c: Any, a: Any, b: Any, beta: Any, alpha: Any, out: np.ndarray) -> None:
    a, b = (checked(x) if is_sparse(x) else x for x in (a, b))
    with_scipy.addmm(c, a, b, beta, alpha, out)


def arrays_in(matrix: Any) -> tuple[Any, Any, Any]:
    """Those of a CSR, CSC, BSR or COO matrix, unchecked. Any other format lacks one."""
    if matrix.format == "coo":
        return (*matrix.coords, matrix.data)
    return matrix.indptr, matrix.indices, matrix.data


def run_own(call: Call, decision: Decision, fresh: bool) -> tuple[Plan, Sequence[Any]] | None:
    """Compute the call. If the same again needs no Python, returns a plan and its five inputs."""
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
    addend = None if c is None else target
    if beta != 0:
        addend = np.broadcast_to(c if np.ndim(c) else np.asarray(c, out.dtype), out.shape)
        addend = (addend if on_left else addend.T).reshape(rows, -1)
    if format_of(matrix) not in ("csr", "csc", "coo") and not _reads_blocks(matrix, on_left):
        matrix = converted(matrix)
    layout: int | None
    if matrix.format == "coo":
        *places, values = entry_arrays(matrix, out.dtype)
        arrays, layout = (*places[:: -1 if on_left else 1], values), BY_ENTRIES
    else:
        is_by_rows = (matrix.format != "csc") == on_left
        arrays, layout = (
            compressed_arrays(matrix, out.dtype),
            None if is_by_rows else BY_COLUMNS,
        )
    if (
        layout is not None
        and arrays[2].ndim == 1
        and scattering.is_too_wide(target, len(arrays[2]))
    ):
        arrays, layout = (
            (as_rows if on_left else as_columns)(matrix, out.dtype, decision.thread_mode),
            None,
        )
    inputs = (*arrays, contiguous(dense, out.dtype))
    try:
        done = multiply(layout, inputs, target, addend, (alpha, beta), fresh, decision.thread_mode)
    except BrokenIndices:
        checked(matrix)
        raise
    return done and (done[0], (*inputs, done[1]))


def contiguous(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    x = x.astype(dtype, copy=False)
    return x if x.flags.c_contiguous else transpose(x.T)


class BrokenIndices(ValueError):
    """Whoever catches it checks the matrix again, to say what is wrong."""


def multiply(
    layout: int | None, arrays: Sequence[Any], out: np.ndarray, c: np.ndarray | None,
    factors: tuple[float, float], fresh: bool, thread_mode: int,
) -> tuple[Plan, Any] | None:  # fmt: skip
    """out = alpha·matrix·b + beta·c, with 2-D `out` and `c`. `fresh`: nobody else has `out`.

    `arrays` are the matrix's, in CSR or in a layout of `totals`, and then b. Without `c`, the
    factors are 1 and 0. Returns the plan and the c that it read, if it did all the work.
    """
    _, beta = factors
    direct = out.flags.c_contiguous and not any(np.may_share_memory(out, x) for x in arrays)
    result, weight = out if direct else np.empty(out.shape, out.dtype), None if c is None else beta
    c = result if c is None or beta == 0 else _addend_rows(c, result)
    plan = Plan(
        [_step(layout, arrays, result, weight, c, fresh or not direct, thread_mode)], thread_mode
    )
    if plan.run(result, *arrays, c, *(np.array(float(each)) for each in factors)):
        raise BrokenIndices("the sparse matrix is broken: it changed")
    if not direct:
        out[...] = result
    return (plan, c) if direct else None


def _step(
    layout: int | None, arrays: Sequence[Any], out: np.ndarray, beta: float | None, c: np.ndarray,
    is_new: bool, thread_mode: int,
) -> Step:  # fmt: skip
    (first, second, values, b), m, c_row = arrays, len(out), c.strides[0] // c.itemsize
    if layout is None:
        return kernel.product_step(len(first) - 1, arrays[1:], beta, c_row, is_new)
    threads = thread_mode & pool.THREADS
    scattered = scattering.scattering_step(layout, arrays[1:], m, beta, c_row, threads)
    if layout != BY_ENTRIES or not sorted_entries.suits(second, *out.shape):
        return scattered
    by_rows = kernel.product_step(m, (first, values, b), beta, c_row, is_new)
    return sorted_entries.either_step(second, m, by_rows, scattered)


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
