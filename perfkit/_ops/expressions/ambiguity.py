"""Calls that numexpr would take too, but for which it would give another value than NumPy.

Such a call may come from a program written for either, so it is refused. Where they can, the dtypes
decide, so that a program meets the error on its first run and a repeated call needs no check.
"""

import re
from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from perfkit._ops.expressions.in_numpy import apply
from perfkit._ops.expressions.lowering import COMPARISONS
from perfkit._ops.expressions.parser import Tree, number_in, parse

_NOT_IN_NUMEXPR = re.compile(r"\b(relu|clip|sigmoid|rint|mean|var|arg\w+|logsumexp|softmax)\s*\(")
_MAY_WRAP = ("add", "subtract", "multiply", "power", "left_shift")
_KEEP_INTEGERS = (
    *_MAY_WRAP, "negative", "positive", "invert", "floor_divide", "remainder", "right_shift",
    "bitwise_and", "bitwise_or", "bitwise_xor", "where", "copy", "ones_like", "round", "sign",
)  # fmt: skip


def check(expression: str, values: Mapping[str, Any]) -> None:
    if _NOT_IN_NUMEXPR.search(expression):
        return
    tree, _, reduction, _ = parse(expression)
    ours, theirs = map(_dtype, _visit(expression, tree, values))
    if reduction and reduction.function in ("sum", "prod") and ours == np.float16:
        _check_step(expression, reduction.function, [], ours, theirs)


def _visit(expression: str, tree: Tree, values: Mapping[str, Any]) -> tuple[Any, Any]:
    """The step on empty arrays, in NumPy's dtypes and in numexpr's."""
    name = tree[0]
    if name == "number":
        return (number_in(tree[1]),) * 2
    if name == "name":
        x = values[tree[1]]
        probe = np.empty(0, x.dtype.newbyteorder("=")) if isinstance(x, np.ndarray) else x
        return probe, np.empty(0, _in_numexpr(_dtype(x)))
    operands, widened = zip(*(_visit(expression, part, values) for part in tree[1:]), strict=True)
    ours, theirs = apply(name, *operands), _step_in_numexpr(name, widened)
    if name in COMPARISONS and not all(map(np.ndim, operands)):  # it rounds the number
        _check_step(expression, name, operands, np.result_type(*operands), np.result_type(*widened))
    elif isinstance(theirs, np.ndarray):
        _check_step(expression, name, operands, _dtype(ours), theirs.dtype)
    is_real = _dtype(ours).kind == "f"
    if name in ("floor_divide", "remainder") and is_real and not _is_round(widened[1]):
        difference = "numexpr's // and % round the quotient (1 // 0.1 is 10, and 9 in NumPy)"
        _refuse(expression, difference, "write floor(a / b), or a - floor(a / b) * b")
    return ours, theirs


def _check_step(
    expression: str, name: str, operands: Any, ours: np.dtype, theirs: np.dtype
) -> None:
    if _is_too_narrow(name, operands, ours, theirs):
        difference = f"NumPy computes this {name} in {ours} and numexpr in {theirs}"
        _refuse(expression, difference, f"convert the operands to np.{theirs}")


def check_extreme(expression: str, result: Any) -> None:
    is_nan = result != result
    if (is_nan.any() if np.ndim(is_nan) else is_nan) and not _NOT_IN_NUMEXPR.search(expression):
        difference = "a term is NaN, which numexpr's min and max skip and NumPy's return"
        _refuse(expression, difference, "replace it with where and isnan")


def _refuse(expression: str, difference: str, cure: str) -> NoReturn:
    keywords = ", ".join(f"{name}={name}" for name in parse(expression).names)
    raise TypeError(
        f"evaluate: {difference}, so their values can differ. For numexpr's, {cure}. For NumPy's, "
        f"pass the operands as keywords: {keywords}"
    )


def _dtype(x: Any) -> np.dtype:
    return np.asarray(x).dtype


def _in_numexpr(dtype: np.dtype) -> np.dtype:
    if dtype.kind in "iu":
        return np.dtype(np.int32 if np.can_cast(dtype, np.int32) else np.int64)
    return np.dtype(np.float32) if dtype.char == "e" else dtype


def _step_in_numexpr(name: str, operands: Any) -> Any:
    try:
        result = apply(name, *operands)
    except (TypeError, OverflowError):  # numexpr fails here, so its dtype does not matter
        return np.empty(0, np.int64)
    if not isinstance(result, np.ndarray):
        return result
    is_double = name == "nextafter" or (result.dtype.kind == "i" and name not in _KEEP_INTEGERS)
    return np.empty(0, np.float64 if is_double else _in_numexpr(result.dtype))


def _is_too_narrow(name: str, operands: Any, ours: np.dtype, theirs: np.dtype) -> bool:
    """Whether NumPy's dtype loses more than float32's rounding, where numexpr's does not."""
    if ours == theirs or ours.kind not in "iuf":
        return False
    if ours.kind == "f":
        of_integers = all(_dtype(x).kind in "biu" for x in operands)
        return ours == np.float16 or of_integers or name == "nextafter"
    if name == "fmod":  # by 0, which is NaN in numexpr
        return np.ndim(operands[1]) > 0
    if ours == np.int64:
        return theirs.kind == "b"  # Python counts its bools
    if ours.kind == "u":
        return name in (*_MAY_WRAP, "negative", "invert")
    # These three wrap only the lowest integer, which is a usual value only in a short dtype.
    negates = name in ("negative", "abs") or (name == "floor_divide" and np.ndim(operands[1]) > 0)
    return name in _MAY_WRAP or (negates and ours.itemsize < 4)


def _is_round(divisor: Any) -> bool:
    """Whether its multiples are exact, so that no quotient is rounded up to a whole number."""
    if isinstance(divisor, np.ndarray):
        return divisor.dtype.kind in "bi"
    return isinstance(divisor, int) or (float(divisor) * 1024).is_integer()
