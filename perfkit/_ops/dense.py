"""Dense products: shapes, dtypes, overlap, and the choice of rule."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from perfkit._backends import Backend, with_numpy
from perfkit._kernels.dense.planning import BLOCKS, Matrix, product_step
from perfkit._kernels.fused import formula_for
from perfkit._kernels.plans import Plan, Step
from perfkit._kernels.storage import HALVES
from perfkit._kernels.walk import broadcast_strides
from perfkit._ops.checks import check_out, check_unmasked, name_of, why_unsupported
from perfkit._ops.dispatch import Decision, Route
from perfkit._ops.dtypes import ALL_FLOATS, COMPLEX, INTEGERS
from perfkit._ops.layout import copy_step
from perfkit._ops.operation import FLOATS, Call, Operation, random_array
from perfkit._ops.reductions import run_reduction
from perfkit._ops.repeating import Arguments
from perfkit._rules.heuristics import Cost
from perfkit._runtime import pool

_REALS = (*FLOATS, "int32", "int64", "uint32", "uint64")
DTYPES = (*_REALS, *COMPLEX)
_READABLE = (*ALL_FLOATS, *INTEGERS, *COMPLEX, "bool")
THIN = 8
_STUDY_THIN = 4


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
            dtypes=DTYPES if name == "matmul" else _REALS,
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
    check_unmasked("a product", a, b)
    shape, m, n, k = product_shape(a.shape, b.shape)
    dtype = result_dtype(c, a, b, beta, alpha)
    if c is not None:
        check_addend(c, shape)
    if out is None:
        out = np.empty(shape, dtype)
    check_out(out, shape, dtype)
    operands = [a, b, out, *([c] if isinstance(c, np.ndarray) else [])]
    arguments = (c, a, b, beta, alpha, out)
    unsupported = why_unsupported(operands, _READABLE) or why_unsupported([out], (*DTYPES, *HALVES))
    product = result_dtype(None, a, b, 0, 1)
    if not unsupported and c is not None and not product.kind == dtype.kind == "f":
        unsupported = "perfkit's kernels take c and factors only for products of real floats"
    if not unsupported and dtype.kind == "c" and min(m, n) <= THIN:
        unsupported = "perfkit has no kernel for thin complex products"
    name = "float32" if name_of(dtype) in HALVES and not unsupported else name_of(dtype)
    return Call(paths[path_name(m, n)], name, out.size * k, arguments, unsupported)


def run_own(call: Call, decision: Decision, arguments: Arguments, route: Route) -> Any:
    """Returns the result. The arguments are out, a and b and, for `addmm`, alpha, beta and c."""
    c, a, b, beta, alpha, out = call.arguments
    is_new = arguments.given[0] is None
    if out.size == 0 or alpha == 0 or call.work == 0:
        with_numpy.addmm(c, a, b, beta, 0, out)
        return out[()] if is_new and not out.ndim else out
    if c is None and a.ndim == b.ndim == 1:
        formula = formula_for(("multiply", *(("cast", call.dtype, ("input", k)) for k in (0, 1))))
        return run_reduction(
            "sum", formula, call.dtype, 0, (a, b), out, arguments, route, decision.thread_mode
        )
    x, y = _fit_for_kernel(a, out.dtype, has_rows=True), _fit_for_kernel(b, out.dtype)
    direct = _fit_for_kernel(out, out.dtype, has_rows=True) is out
    direct = direct and not (np.may_share_memory(out, x) or np.may_share_memory(out, y))
    result = out if direct else np.empty(out.shape, out.dtype)
    steps = [step_for(x, y, result, decision.thread_mode, decision.params, c is not None)]
    plan, reads_c = Plan(steps, decision.thread_mode), beta != 0 and c is not result

    def compute(operands: Any, _: Any, target: np.ndarray) -> bool:
        a, b, *more = operands
        if reads_c:
            with_numpy.assign(target, more[2])
        x, y = _fit_for_kernel(a, out.dtype, has_rows=True), _fit_for_kernel(b, out.dtype)
        return not plan.run(target, x, y, *(np.array(float(factor)) for factor in more[:2]))

    # These fit already, and a copy of them would have the layout for which the plan was made.
    compute((x, y) if c is None else (x, y, alpha, beta, c), None, result)
    is_array = (
        type(arguments.given[-1]) is np.ndarray and np.result_type(c) == out.dtype
        if reads_c
        else True
    )
    if not direct:
        out[...] = result
    elif x is a and y is b and is_array:
        steps[:0] = [copy_step(c, result)._replace(operands=(0, 5))] if reads_c else []
        arguments.remember(Plan(steps, decision.thread_mode), result)
    elif all(isinstance(each, np.ndarray) for each in arguments.given[1:3]):
        arguments.remember_function(compute, result)
    return out[()] if is_new and not out.ndim else out


def _fit_for_kernel(x: np.ndarray, dtype: np.dtype, has_rows: bool = False) -> np.ndarray:
    """Kernels take one dtype and strides of whole items. A complex one may need rows too."""
    if has_rows and dtype.kind == "c" and x.strides[-1] != x.itemsize:
        return np.array(x, dtype, order="C")
    return x if x.dtype == dtype and not any(s % x.itemsize for s in x.strides) else x.astype(dtype)


def _matrix(x: np.ndarray, as_row: bool) -> Matrix:
    shape, steps = x.shape[-2:], [stride // x.itemsize for stride in x.strides[-2:]]
    if x.ndim > 1:
        return Matrix(*shape, *steps)
    column = Matrix(shape[0], 1, steps[0], 1)
    return column.T if as_row else column


def step_for(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, thread_mode: int, blocks: Mapping[str, int] = {},
    has_factors: bool = False,
) -> Step:  # fmt: skip
    full = out[..., None] if b.ndim == 1 else out
    full = full[..., None, :] if a.ndim == 1 else full
    shape = full.shape[:-2]
    steps = [broadcast_strides(x.shape[:-2], x.strides[:-2], len(shape)) for x in (full, a, b)]
    matrices = _matrix(a, True), _matrix(b, False), _matrix(full, False)
    threads = thread_mode & pool.THREADS
    return product_step(*matrices, (shape, *steps), out.dtype, threads, blocks, has_factors)
