"""`matmul` and `addmm`."""

import numbers
from typing import Any

import numpy as np
from numpy import empty, ndarray
from numpy.typing import ArrayLike

from perfkit._backends import with_numpy
from perfkit._ops import dense
from perfkit._ops.checks import as_operand
from perfkit._ops.dense import scratch
from perfkit._ops.dispatch import current_scope, decide, remember
from perfkit._ops.operation import Call, Member

_NUMBERS = (int, float)


def matmul(a: Any, b: Any, out: ndarray | None = None, *, impl: str | None = None) -> Any:
    """The matrix product, as `np.matmul`: operands may be vectors, or batches of matrices."""
    # Layouts that were seen before go straight to their kernel, which checks the rest.
    if type(a) is ndarray and type(b) is ndarray and (out is None or type(out) is ndarray):
        layouts = (a.shape, a.strides, a.dtype, b.shape, b.strides, b.dtype, impl)
        key = layouts if out is None else (layouts, out.shape, out.strides, out.dtype)
        try:
            run, program, needed, crew, shape = current_scope().plans[key]
        except (KeyError, TypeError):
            return _product(None, a, b, 0, 1, out, impl, key)
        result, buffer = empty(shape, a.dtype) if out is None else out, scratch.buffer
        if len(buffer) >= needed and run(program, a, b, result, buffer, 1.0, 0.0, crew):
            return result if shape or out is not None else result[()]
    return _product(None, a, b, 0, 1, out, impl, None)


def addmm(
    c: ArrayLike,
    a: Any,
    b: Any,
    beta: complex = 1,
    alpha: complex = 1,
    out: ndarray | None = None,
    *,
    impl: str | None = None,
) -> Any:
    """beta·c + alpha·a·b, where `c` broadcasts to the product's shape.

    With `beta == 0`, `c` is not read, and with `alpha == 0` neither are `a` and `b`: NaN in them
    does not spread.
    """
    plain = type(beta) in _NUMBERS and type(alpha) in _NUMBERS and alpha != 0
    if not (plain and type(a) is type(b) is type(c) is ndarray and c.dtype is a.dtype):
        return _product(_addend(c), a, b, beta, alpha, out, impl, None)
    key = (a.shape, a.strides, a.dtype, b.shape, b.strides, b.dtype, impl, c.shape)
    if out is not None:
        if type(out) is not ndarray or not (out is c or beta == 0):
            return _product(c, a, b, beta, alpha, out, impl, None)
        key = (key, out.shape, out.strides, out.dtype)  # type: ignore[assignment]
    try:
        run, program, needed, crew, shape = current_scope().plans[key]
    except (KeyError, TypeError):
        return _product(c, a, b, beta, alpha, out, impl, key)
    result, buffer = empty(shape, a.dtype) if out is None else out, scratch.buffer
    if out is None and beta != 0:
        result[...] = c
    if len(buffer) >= needed and run(program, a, b, result, buffer, alpha, beta, crew):
        return result if shape or out is not None else result[()]
    return _product(c, a, b, beta, alpha, out, impl, None)


def _addend(c: Any) -> Any:
    if c is None:
        raise TypeError("c must be an array or a number, got None; matmul has no c")
    return c if type(c) in (*_NUMBERS, complex) else as_operand(c)


def _prepare(c: Any, a: Any, b: Any, beta: Any, alpha: Any, out: Any) -> Call:
    beta, alpha = checked_factor("beta", beta), checked_factor("alpha", alpha)
    return dense.prepare(_PATHS, c, as_operand(a), as_operand(b), beta, alpha, out)


def checked_factor(name: str, factor: Any) -> Any:
    """As a Python number, which never widens the arrays' dtype."""
    if isinstance(factor, np.generic | ndarray) and factor.ndim == 0:
        factor = factor.item()
    if not isinstance(factor, numbers.Complex):
        raise TypeError(f"{name} must be a number, got {factor!r:.60}")
    return factor


def _product(c: Any, a: Any, b: Any, beta: Any, alpha: Any, out: Any, impl: Any, key: Any) -> Any:
    plans = current_scope().plans
    call = _prepare(c, a, b, beta, alpha, out)
    decision, result = decide(call, impl), call.arguments[-1]
    if call.unsupported and out is None:
        c, a, b, beta, alpha, _ = call.arguments
        if c is None or not all(type(x) is ndarray for x in (a, b, np.asanyarray(c))):
            return _by_numpy(c, a, b, beta, alpha)  # which keeps a subclass
    if decision.impl == "numpy":
        with_numpy.addmm(*call.arguments)
    elif (ready := dense.run_own(call, decision)) and key:
        remember(plans, key, (*ready, result.shape))
    return result if out is not None or result.ndim else result[()]


def _by_numpy(c: Any, a: Any, b: Any, beta: Any, alpha: Any) -> Any:
    if c is None:
        return np.matmul(a, b)
    product = alpha * np.matmul(*(x if alpha else np.zeros_like(x) for x in (a, b)))
    return product + beta * (c if beta else np.zeros_like(c))


def _prepare_matmul(a: Any, b: Any, out: Any = None) -> Call:
    return _prepare(None, a, b, 0, 1, out)


def _prepare_addmm(c: Any, a: Any, b: Any, beta: Any = 1, alpha: Any = 1, out: Any = None) -> Call:
    return _prepare(_addend(c), a, b, beta, alpha, out)


_PATHS = dense.operations(matmul)
FAMILY = tuple(Member(operation, _prepare_matmul) for operation in _PATHS.values())
ALIASES = {addmm: Member(_PATHS["matmul"], _prepare_addmm)}
