"""`matmul`, `addmm` and `sspaddmm`, for dense and sparse operands."""

import numbers
import sys
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from perfkit._backends import with_numpy
from perfkit._ops import dense, labels, sparse, sparse_result
from perfkit._ops.call_tables import current_scope, table_for, unshared_table
from perfkit._ops.checks import as_operand
from perfkit._ops.dispatch import decide, route_for
from perfkit._ops.operation import Call, Member
from perfkit._ops.repeating import Arguments
from perfkit._ops.sparse_formats import as_matrix, checked, is_sparse

_FACTORS = dict.fromkeys((3, 4), np.dtype(np.float64))  # the places of alpha and beta
_REALS = (int, float, np.float64, np.float32)


def matmul(a: Any, b: Any, out: ndarray | None = None, *, impl: str | None = None) -> Any:
    """The matrix product, as `np.matmul`: operands may be vectors, or batches of matrices.

    Either operand may be a SciPy sparse matrix; with one of them dense, so is the result.
    """
    try:
        if type(a) is ndarray:
            key = matmul if impl is None else (matmul, impl)
            result = current_scope().call_tables[key].call(out, a, b)
        else:
            # The plan fixes the arrays' layouts. The kernel checks their contents on every call.
            known = current_scope().call_tables[type(a), impl, a.shape]
            result = known.call(out, a.indptr, a.indices, a.data, b)
    except (KeyError, TypeError, AttributeError):
        result = None
    if result is not None:
        return result
    return _product(
        None, a, b, 0, 1, out, impl, Arguments(table_for(matmul, impl), (out, a, b), [1, 2])
    )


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
    # A plan is for one way to treat c. One that is `out` must not be seen as overlapping it.
    key, operands = None, (a, b, alpha, beta, None if c is out else c)
    if type(beta) in _REALS and type(alpha) in _REALS and alpha != 0 and c is not None:
        key = addmm, impl, beta == 0
        try:
            result = current_scope().call_tables[key].call(out, *operands)
        except (KeyError, TypeError):
            result = None
        if result is not None:
            return result
    labels.check_product(c, a, b)
    table = table_for(*key) if key and type(c) is ndarray else unshared_table
    arguments = Arguments(table, (out, *operands), range(1, 6), _FACTORS)
    return _product(_addend(c, beta), a, b, beta, alpha, out, impl, arguments)


def sspaddmm(
    c: Any,
    a: Any,
    b: Any,
    beta: complex = 1,
    alpha: complex = 1,
    out: Any = None,
    *,
    impl: str | None = None,
) -> Any:
    """beta·c + alpha·a·b for sparse `c` and `a`, as a CSR matrix with sorted indices.

    Memory is in proportion to the result. `out` is a CSR matrix, whose arrays are replaced.
    """
    call = _prepare_sspaddmm(c, a, b, beta, alpha, out)
    return sparse_result.run(call, decide(call, impl))


def _addend(c: Any, beta: Any) -> Any:
    if is_sparse(c):
        if beta == 0:
            return np.broadcast_to(c.dtype.type(0), c.shape)
        return checked(as_matrix(c, True)).toarray().reshape(c.shape)
    if c is None:
        raise TypeError("c must be an array or a number, got None; matmul has no c")
    return c if type(c) in (int, float, complex) else as_operand(c)


def _prepare(c: Any, a: Any, b: Any, beta: Any, alpha: Any, out: Any) -> Call:
    beta, alpha = _checked_factor("beta", beta), _checked_factor("alpha", alpha)
    labels.check_product(None, a, b)
    a, b = _with_dense_vector(a, b)
    if is_sparse(a) and is_sparse(b):
        if c is not None:
            raise TypeError("addmm needs a or b to be dense; sspaddmm takes sparse ones")
        return sparse_result.prepare(_PATHS, c, a, b, beta, alpha, out)
    if is_sparse(a) or is_sparse(b):
        return sparse.prepare(_PATHS, c, a, b, beta, alpha, out)
    return dense.prepare(_PATHS, c, as_operand(a), as_operand(b), beta, alpha, out)


def _with_dense_vector(a: Any, b: Any) -> tuple[Any, Any]:
    """A product with a sparse vector is at most a vector, so it is taken and returned as dense."""
    if is_sparse(a) and is_sparse(b):
        if b.ndim == 1:
            return a, checked(as_matrix(b, True)).toarray()[0]
        if a.ndim == 1:
            return checked(as_matrix(a, True)).toarray()[0], b
    return a, b


def _checked_factor(name: str, factor: Any) -> Any:
    """As a Python number, which never widens the arrays' dtype."""
    if isinstance(factor, np.generic | ndarray) and factor.ndim == 0:
        factor = factor.item()
    if not isinstance(factor, numbers.Complex):
        raise TypeError(f"{name} must be a number, got {factor!r:.60}")
    if isinstance(factor, int) and abs(factor) > sys.float_info.max:
        raise OverflowError(f"{name} is too large for a float")
    return factor


def _product(
    c: Any, a: Any, b: Any, beta: Any, alpha: Any, out: Any, impl: Any, arguments: Arguments
) -> Any:
    as_csr = table_for(type(a), impl, a.shape) if c is None and is_sparse(a) else unshared_table
    a, b = _with_dense_vector(a, b)
    call = _prepare(c, a, b, beta, alpha, out)
    decision, result = decide(call, impl), call.arguments[-1]
    if is_sparse(a) and is_sparse(b):
        return sparse_result.run(call, decision)
    if decision.impl == "scipy":
        sparse.run_scipy(*call.arguments)
    elif is_sparse(a) or is_sparse(b):
        if (plan := sparse.run_own(call, decision, fresh=out is None)) and result.ndim:
            given = (out, a.indptr, a.indices, a.data, b)
            Arguments(as_csr, given, range(1, 5)).remember(plan, result)
    elif call.unsupported and out is None and not _all_plain(*call.arguments[:3]):
        return _by_numpy(*call.arguments[:-1])
    elif decision.impl == "numpy":
        with_numpy.addmm(*call.arguments)
        if c is None:
            arguments.remember_function(_matmul_in_numpy, result)
    else:
        return dense.run_own(call, decision, arguments, route_for(call.operation, call.dtype, impl))
    return result if out is not None or result.ndim else result[()]


def _matmul_in_numpy(operands: Any, inputs: Any, out: ndarray) -> bool:
    a, b = inputs
    with_numpy.addmm(None, a, b, 0, 1, out)
    return True


def _all_plain(*operands: Any) -> bool:
    return all(type(x) is ndarray for x in operands if isinstance(x, ndarray))


@np.errstate(all="ignore")
def _by_numpy(c: Any, a: Any, b: Any, beta: Any, alpha: Any) -> Any:
    """With NumPy's own operators, which keep a subclass."""
    if c is None:
        return with_numpy.matmul(a, b)
    product = alpha * with_numpy.matmul(*(x if alpha else np.zeros_like(x) for x in (a, b)))
    return product + beta * (c if beta else np.zeros_like(c))


def _prepare_matmul(a: Any, b: Any, out: Any = None) -> Call:
    return _prepare(None, a, b, 0, 1, out)


def _prepare_addmm(c: Any, a: Any, b: Any, beta: Any = 1, alpha: Any = 1, out: Any = None) -> Call:
    return _prepare(_addend(c, beta), a, b, beta, alpha, out)


def _prepare_sspaddmm(
    c: Any, a: Any, b: Any, beta: Any = 1, alpha: Any = 1, out: Any = None
) -> Call:
    for name, operand in (("c", c), ("a", a)):
        if not is_sparse(operand):
            raise TypeError(f"{name} must be a SciPy sparse matrix, got {type(operand).__name__}")
    beta, alpha = _checked_factor("beta", beta), _checked_factor("alpha", alpha)
    return sparse_result.prepare(_PATHS, c, a, b, beta, alpha, out)


_PATHS = {**dense.operations(matmul), **sparse.operations(matmul)}
FAMILY = tuple(Member(operation, _prepare_matmul) for operation in _PATHS.values())
ALIASES = {
    addmm: Member(_PATHS["matmul"], _prepare_addmm),
    sspaddmm: Member(_PATHS["spmm"], _prepare_sspaddmm),
}
