"""Dense products: shapes, dtypes, overlap, and the choice of rule."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from perfkit._backends import Backend, with_numpy
from perfkit._kernels.dense.planning import BLOCKS
from perfkit._kernels.fused import formula_for
from perfkit._kernels.plans import Plan
from perfkit._kernels.storage import HALVES
from perfkit._ops.checks import check_out, check_unmasked, name_of, why_unsupported
from perfkit._ops.dense_steps import Operand, ProductSteps, suits_pairs, term_of
from perfkit._ops.dispatch import Decision, Route
from perfkit._ops.dtypes import ALL_FLOATS, COMPLEX, INTEGERS
from perfkit._ops.operation import FLOATS, Call, Operation, random_array
from perfkit._ops.reductions import run_reduction
from perfkit._ops.repeating import Arguments
from perfkit._rules.heuristics import Cost

DTYPES = (*FLOATS, "int32", "int64", "uint32", "uint64", *COMPLEX)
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
            dtypes=DTYPES,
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
    # Floats are multiplied in the dtype of the result, but integers must wrap in their own.
    product = result_dtype(None, a, b, 0, 1)
    name = name_of(dtype if product.kind == dtype.kind == "f" else product)
    name = "float32" if name in HALVES and not unsupported else name
    if not unsupported and name not in DTYPES:
        unsupported = f"perfkit has no kernel for dtype {name}"
    has_halves = name_of(a.dtype) in HALVES or name_of(b.dtype) in HALVES
    return Call(paths[path_name(m, n)], name, out.size * k, arguments, unsupported, "", has_halves)


def run_own(call: Call, decision: Decision, arguments: Arguments, route: Route) -> Any:
    """Returns the result. The arguments are out, a and b and, for `addmm`, alpha, beta and c."""
    c, a, b, beta, alpha, out = call.arguments
    dtype, given, thread_mode = np.dtype(call.dtype), arguments.given, decision.thread_mode
    if out.size == 0 or alpha == 0 or call.work == 0:
        with_numpy.addmm(c, a, b, beta, 0, out)
        return out[()] if given[0] is None and not out.ndim else out
    if c is None and a.ndim == b.ndim == 1 and dtype.kind != "c":
        formula = formula_for(term_of(dtype))
        return run_reduction(
            "sum", formula, call.dtype, 0, (a, b), out, arguments, route, thread_mode
        )
    more = () if c is None else (alpha, beta, c) if beta != 0 else (alpha, beta)
    inputs = [_as_input(x, out.dtype) for x in (a, b, *more)]
    others = inputs[:4] if c is out else inputs
    result = np.empty_like(out) if any(np.may_share_memory(out, x) for x in others) else out
    places = [0 if x is result else place for place, x in enumerate(inputs, 1)]
    operands = list(map(Operand, (0, *places), (result, *inputs)))
    tries_pairs = suits_pairs(a, b, dtype)
    for in_pairs in (tries_pairs, False):
        steps = ProductSteps(dtype, thread_mode, decision.params, in_pairs).plan(*operands)
        plan = Plan(steps, thread_mode)
        if not plan.run(result, *inputs):
            break
    if result is not out:
        out[...] = result
        return out
    dtypes = [x.dtype for x in others]
    arguments._replace(
        numbers={k: own for k, own in enumerate(dtypes, 1) if np.isscalar(given[k])},
        inputs_of=lambda operands: tuple(map(np.asarray, operands, dtypes)),
    ).remember(plan, out, is_fallback=tries_pairs and not in_pairs)
    return out[()] if given[0] is None and not out.ndim else out


def _as_input(x: Any, result: np.dtype) -> np.ndarray:
    """A Python number keeps all its digits until a kernel reads it."""
    if isinstance(x, np.ndarray):
        return x
    return np.array(x, result if result.kind in "iu" else np.result_type(x, np.float64))
