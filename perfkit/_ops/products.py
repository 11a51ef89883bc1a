"""`matmul`, `addmm` and `sspaddmm`, for dense and sparse operands."""

import numbers
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from perfkit._backends import with_numpy
from perfkit._kernels.plans import Plan
from perfkit._ops import dense, labels, sparse, sparse_result
from perfkit._ops.call_tables import current_scope, table_for, unshared_table
from perfkit._ops.checks import address, as_operand
from perfkit._ops.dispatch import decide, route_for
from perfkit._ops.layout import transpose
from perfkit._ops.operation import Call, Member
from perfkit._ops.repeating import Arguments
from perfkit._ops.sparse_formats import as_matrix, checked, is_sparse

_FLOAT64 = np.dtype(np.float64)
_REALS = (int, float, np.float64, np.float32)
_NUMBERS = (*_REALS, complex, np.complex128)


def matmul(a: Any, b: Any, out: ndarray | None = None, *, impl: str | None = None) -> Any:
    """The matrix product, as `np.matmul`: operands may be vectors, or batches of matrices.

    Either operand may be a SciPy sparse matrix; with one of them dense, so is the result.
    """
    try:
        if type(a) is type(b) is ndarray:
            key: Any = matmul if impl is None else (matmul, impl)
            result = current_scope().call_tables[key].call(out, a, b)
        elif type(b) is ndarray:  # `_sparse_call`, less its 0.5 µs
            known = current_scope().call_tables[type(a), True, impl, a.shape, ()]
            first, second = a.coords if a.format == "coo" else (a.indptr, a.indices)
            result = known.call(out, first, second, a.data, b)
        else:
            key, operands = _sparse_call(a, b, impl)
            result = current_scope().call_tables[key].call(out, *operands)
    except (KeyError, TypeError, AttributeError, ValueError):
        result = None
    if result is not None:
        return result
    if ordered := _in_kernels_order(a, b):  # which may then be a known call
        return matmul(*ordered, out, impl=impl)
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
    if type(beta) in _NUMBERS and type(alpha) in _NUMBERS and alpha != 0 and c is not None:
        key = addmm, impl, beta == 0
        try:
            if type(a) is type(b) is ndarray:
                result = current_scope().call_tables[key].call(out, *operands)
            else:
                own, given = _sparse_call(a, b, impl, (operands[-1], alpha, beta))
                result = current_scope().call_tables[own].call(out, *given)
        except (KeyError, TypeError, AttributeError):
            result = None
        if result is not None:
            return result
    if ordered := _in_kernels_order(a, b):
        return addmm(c, *ordered, beta, alpha, out, impl=impl)
    labels.check_product(c, a, b)
    table = table_for(*key) if key else unshared_table
    arguments = Arguments(table, (out, *operands), range(1, 6))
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


def _sparse_call(
    a: Any, b: Any, impl: Any, more: tuple[Any, ...] = ()
) -> tuple[Any, tuple[Any, ...]]:
    """Its key and operands. A plan fixes the arrays' layouts, and the kernel checks their contents.

    `more` holds c, alpha and beta.
    """
    matrix, dense = (b, a) if type(a) is ndarray else (a, b)
    key = type(matrix), matrix is a, impl, matrix.shape, more and (more[2] == 0, more[2] == 1)
    return key, (*sparse.arrays_in(matrix), dense, *more)


def _remember_sparse(
    plan: Plan, inputs: Sequence[Any], result: ndarray, arguments: Arguments, is_swapped: bool
) -> None:
    """If the kernel read the operands where they lie. It takes a COO matrix's columns first."""
    given, places, numbers = arguments.given, [2, 1, 3, 4] if is_swapped else [1, 2, 3, 4], {}
    if given[5:]:
        reads_c, numbers = given[5] is not None and given[7] != 0, dict.fromkeys((6, 7), _FLOAT64)
        places += [5 * reads_c, 6, 7]
        if reads_c and type(given[5]) in _REALS and inputs[4].shape[1] == 1:
            numbers[5] = result.dtype
    for x, place in zip(inputs, places, strict=False):
        own = given[place] if place else result
        if place not in numbers and not (type(own) is ndarray and address(own) == address(x)):
            return
    if 5 not in numbers or not inputs[4].strides[0]:
        arguments._replace(places=places, numbers=numbers).remember(plan, result)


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
        return sparse_result.prepare(PATHS, c, a, b, beta, alpha, out)
    if is_sparse(a) or is_sparse(b):
        return sparse.prepare(PATHS, c, a, b, beta, alpha, out)
    return dense.prepare(PATHS, c, as_operand(a), as_operand(b), beta, alpha, out)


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
    if type(factor) is float or (type(factor) is int and abs(factor) < 2**63):
        return factor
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
    if is_sparse(a) and is_sparse(b) and a.ndim == b.ndim == 2:
        call = _prepare(c, a, b, beta, alpha, out)
        return sparse_result.run(call, decide(call, impl))
    table, given = unshared_table, None
    if is_sparse(a) != is_sparse(b) and type(alpha) in _REALS and type(beta) in _REALS:
        with suppress(AttributeError, TypeError):  # another format, or an `impl` that is no name
            key, given = _sparse_call(
                a, b, impl, () if c is None else (arguments.given[-1], alpha, beta)
            )
            table = table_for(*key)
    a, b = _with_dense_vector(a, b)
    call = _prepare(c, a, b, beta, alpha, out)
    decision, result = decide(call, impl), call.arguments[-1]
    if decision.impl == "scipy":
        sparse.run_scipy(*call.arguments)
    elif is_sparse(a) or is_sparse(b):
        if (done := sparse.run_own(call, decision, fresh=out is None)) and given and result.ndim:
            is_swapped = is_sparse(a) and a.format == "coo"
            _remember_sparse(*done, result, Arguments(table, (out, *given), ()), is_swapped)
    elif call.unsupported and out is None and not _all_plain(*call.arguments[:3]):
        return _by_numpy(*call.arguments[:-1])
    elif decision.impl == "numpy":
        with_numpy.addmm(*call.arguments)
        arguments.remember_function(_again_in_numpy, result)
    else:
        return dense.run_own(call, decision, arguments, route_for(call.operation, call.dtype, impl))
    return result if out is not None or result.ndim else result[()]


def _in_kernels_order(a: Any, b: Any) -> tuple[Any, Any] | None:
    """With a copy of the dense operand of a sparse product, if that is in another order."""
    if type(b) is ndarray and 0 < b.ndim < 3 and not b.flags.c_contiguous and is_sparse(a):
        return a, transpose(b.T)
    if type(a) is ndarray and 0 < a.ndim < 3 and not a.flags.f_contiguous and is_sparse(b):
        return transpose(a).T, b
    return None


def _again_in_numpy(operands: Any, inputs: Any, out: ndarray) -> bool:
    """The operands are a and b and, for `addmm`, alpha, beta and c, or None for out."""
    if len(inputs) == 2:
        with_numpy.addmm(None, inputs[0], inputs[1], 0, 1, out)
        return True
    a, b, alpha, beta, c = inputs
    beta, alpha = _checked_factor("beta", beta), _checked_factor("alpha", alpha)
    with_numpy.addmm(out if c is None else c, a, b, beta, alpha, out)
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
    return sparse_result.prepare(PATHS, c, a, b, beta, alpha, out)


PATHS = {**dense.operations(matmul), **sparse.operations(matmul)}
FAMILY = tuple(Member(operation, _prepare_matmul) for operation in PATHS.values())
ALIASES = {
    addmm: Member(PATHS["matmul"], _prepare_addmm),
    sspaddmm: Member(PATHS["spmm"], _prepare_sspaddmm),
}
