"""Dense products: shapes, dtypes, overlap, and the choice of rule."""

import math
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from perfkit._backends import Backend, with_numpy
from perfkit._kernels.dense.planning import BLOCKS, Matrix, plan_product
from perfkit._kernels.walk import bounds, broadcast_strides
from perfkit._ops.checks import check_out, name_of, same_view, why_unsupported
from perfkit._ops.dispatch import Decision
from perfkit._ops.operation import FLOATS, Call, Operation, random_array
from perfkit._rules.heuristics import Cost
from perfkit._runtime import pool

THIN = 8
_STUDY_THIN = 4


class _Scratch(threading.local):
    """Packing buffers, kept between calls. Each calling thread has its own."""

    def __init__(self) -> None:
        self.buffer = np.empty(0, np.uint8)


scratch = _Scratch()


def operations(matmul: Callable[..., Any]) -> dict[str, Operation]:
    """One for each path, so that each has its own rules."""

    def entry(name: str, shapes: Any, columns: int, items: float, sizes: Any) -> Operation:
        return Operation(
            name=name,
            function=matmul,
            cost=Cost(flops=2, items=items),
            inputs=lambda n, dtype, rng: tuple(random_array(s, dtype, rng) for s in shapes(n)),
            reference=np.matmul,
            tolerance=16,
            backends={"numpy": Backend(with_numpy.addmm, np.matmul)},
            sizes=sizes,
            work=lambda n: n * n * (columns or n),
            unit="multiply-adds",
            size_name="rows and columns",
            customary={"OpenBLAS": 262_144},
            blocks=BLOCKS if name == "matmul" else {},
        )

    entries = (
        entry("matmul", lambda n: [(n, n), (n, n)], 0, 0.02, (THIN + 1, 512)),
        entry("matvec", lambda n: [(n, n), (n,)], 1, 1, (16, 2048)),
        entry("vecmat", lambda n: [(n,), (n, n)], 1, 1, (16, 2048)),
        entry("matmul-thin", lambda n: [(n, n), (n, _STUDY_THIN)], _STUDY_THIN, 0.4, (16, 2048)),
    )
    return {operation.name: operation for operation in entries}


def product_shape(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[tuple[int, ...], int, int, int]:
    """The result's shape by NumPy's rules, then m, n and k."""
    problem = f"cannot multiply shapes {a} and {b}"
    if not a or not b:
        raise ValueError(f"{problem}: a scalar is not a matrix; use multiply")
    k, rows, columns = a[-1], a[-2:-1], b[1:][-1:]
    if k != b[-2:][0]:
        raise ValueError(f"{problem}: the inner dimensions {k} and {b[-2:][0]} differ")
    try:
        batch = a[:-2] if a[:-2] == b[:-2] else np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise ValueError(f"{problem}: the batch dimensions do not broadcast") from None
    return (*batch, *rows, *columns), math.prod(rows), math.prod(columns), k


def path_name(m: int, n: int) -> str:
    if n == 1 or m == 1:
        return "matvec" if n == 1 else "vecmat"
    return "matmul-thin" if min(m, n) <= THIN else "matmul"


def check_addend(c: Any, shape: tuple[int, ...]) -> None:
    pairs = zip(reversed(np.shape(c)), reversed(shape), strict=False)
    if np.ndim(c) > len(shape) or any(own not in (1, wanted) for own, wanted in pairs):
        raise ValueError(f"c has shape {np.shape(c)}, which does not broadcast to {shape}")


def result_dtype(c: Any, a: Any, b: Any, beta: Any, alpha: Any) -> np.dtype:
    """That of beta·c + alpha·a·b in NumPy."""
    dtype = np.matmul.resolve_dtypes((a.dtype, b.dtype, None))[2]
    return dtype if c is None else np.result_type(dtype, c, beta, alpha)


def prepare(
    paths: dict[str, Operation], c: Any, a: Any, b: Any, beta: Any, alpha: Any, out: Any
) -> Call:
    shape, m, n, k = product_shape(a.shape, b.shape)
    dtype = result_dtype(c, a, b, beta, alpha)
    if c is not None:
        check_addend(c, shape)
    if out is None:
        out = np.empty(shape, dtype)
    check_out(out, shape, dtype)
    operands = [a, b, out, *([c] if isinstance(c, np.ndarray) else [])]
    arguments = (c, a, b, beta, alpha, out)
    unsupported = why_unsupported(operands, FLOATS)
    return Call(paths[path_name(m, n)], name_of(dtype), out.size * k, arguments, unsupported)


class Ready(NamedTuple):
    """A product planned for one set of layouts and one crew."""

    run: Callable[..., bool]
    program: np.ndarray
    scratch_bytes: int
    crew: int

    def __call__(self, a: Any, b: Any, out: Any, alpha: float, beta: float) -> bool:
        if scratch.buffer.size < self.scratch_bytes:
            scratch.buffer = np.empty(self.scratch_bytes, np.uint8)
        return self.run(self.program, a, b, out, scratch.buffer, alpha, beta, self.crew)


def run_own(call: Call, decision: Decision) -> Ready | None:
    """Compute the call. Returns its plan, if that can run these very layouts again."""
    c, a, b, beta, alpha, out = call.arguments
    if out.size == 0:
        return None
    if alpha == 0 or call.work == 0:
        with_numpy.addmm(c, a, b, beta, 0, out)
        return None
    x, y = _fit_for_kernel(a, out.dtype), _fit_for_kernel(b, out.dtype)
    direct = not any(s % out.itemsize for s in out.strides)
    direct = direct and not (np.may_share_memory(out, x) or np.may_share_memory(out, y))
    result = out if direct else np.empty_like(out)
    if beta != 0 and not (isinstance(c, np.ndarray) and same_view(c, result)):
        with_numpy.assign(result, c)
    ready = plan_for(x, y, result, decision.crew, decision.params)
    ready(x, y, result, float(alpha), float(beta))
    if not direct:
        out[...] = result
    return ready if direct and x is a and y is b else None


def _fit_for_kernel(x: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Kernels take one dtype, and strides of whole items."""
    return x if x.dtype == dtype and not any(s % x.itemsize for s in x.strides) else x.astype(dtype)


def _matrix(x: np.ndarray, as_row: bool) -> Matrix:
    shape, steps = x.shape[-2:], [stride // x.itemsize for stride in x.strides[-2:]]
    if x.ndim > 1:
        return Matrix(*shape, *steps)
    column = Matrix(shape[0], 1, steps[0], 1)
    return column.T if as_row else column


def plan_for(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, crew: int, blocks: Mapping[str, int] = {}
) -> Ready:
    full = out[..., None] if b.ndim == 1 else out
    full = full[..., None, :] if a.ndim == 1 else full
    shape = full.shape[:-2]
    steps = [broadcast_strides(x.shape[:-2], x.strides[:-2], len(shape)) for x in (full, a, b)]
    matrices = _matrix(a, True), _matrix(b, False), _matrix(full, False)
    spans = [bounds(x.shape, x.strides, x.itemsize) for x in (a, b, out)]
    return Ready(
        *plan_product(*matrices, (shape, *steps), spans, out.dtype, crew & pool.THREADS, blocks),
        crew,
    )
