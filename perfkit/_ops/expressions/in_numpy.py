"""What an expression means: NumPy's functions, and Python's arithmetic between plain numbers."""

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from perfkit._backends import with_numpy
from perfkit._ops.expressions.parser import Tree, number_in

WEAK = (int, float, complex)  # these take their dtype from the arrays that they meet

_IN_PYTHON: dict[str, Callable[..., Any]] = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "abs": abs,
    "divide": operator.truediv, "power": operator.pow, "negative": operator.neg,
    "positive": operator.pos, "bitwise_and": operator.and_, "bitwise_or": operator.or_,
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt,
    "greater_equal": operator.ge, "equal": operator.eq, "not_equal": operator.ne,
    "remainder": operator.mod, "floor_divide": operator.floordiv, "bitwise_xor": operator.xor,
    "left_shift": operator.lshift, "right_shift": operator.rshift, "complex": complex,
    "real": lambda x: x.real, "imag": lambda x: x.imag, "conj": lambda x: x.conjugate(),
    "invert": lambda x: not x if type(x) is bool else ~x,  # Python's ~True is -2
}  # fmt: skip
_MOST_BITS = 1023


def _where(condition: Any, *branches: Any) -> Any:
    """NumPy's own would drop a mask, and wrap a number that does not fit."""
    dtype = np.result_type(*branches)
    operands = [condition, *(np.array(x, dtype) if type(x) in WEAK else x for x in branches)]
    where: Any = np.ma.where if any(map(np.ma.isMaskedArray, operands)) else np.where
    return where(*operands)


def _power(x: Any, exponent: Any, out: Any = None) -> Any:
    """With the shortcuts that NumPy's `**` takes."""
    if type(exponent) in (int, float) and isinstance(x, np.ndarray) and x.dtype.kind == "f":
        shortcuts: dict[float, Any] = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}
        if exponent in shortcuts:
            return shortcuts[exponent](x, out=out)
    return np.power(x, exponent, out=out)


def _complex(real: Any, imaginary: Any) -> Any:
    """Part by part, since multiplying inf by 1j would make a NaN."""
    dtype = np.result_type(real, imaginary, 1j)
    if any(np.iscomplexobj(part) for part in (real, imaginary)) or dtype.kind != "c":
        raise TypeError("its parts must be real")
    whole = np.add(np.zeros_like(real, dtype), np.zeros_like(imaginary, dtype))[...]
    parts = np.asarray(whole)  # a masked array has its mask by now
    parts.real, parts.imag = real, imaginary
    return whole


def _anew(function: Callable[..., Any]) -> Callable[..., Any]:
    """As a ufunc behaves: it takes `out=`, and never returns its operand's memory."""

    def call(*operands: Any, out: Any = None) -> Any:
        if out is None:
            return np.array(function(*operands), subok=True)[()]
        np.copyto(out, function(*operands))
        return out

    return call


_OWN = {
    "sigmoid": with_numpy.plain_sigmoid,
    "power": _power,
    "complex": _anew(_complex),
    "copy": _anew(np.asanyarray),
    **{name: _anew(getattr(np, name)) for name in ("real", "imag", "round", "ones_like")},
}
_CAREFUL: dict[str, Any] = {"sigmoid": with_numpy.sigmoid, "where": _where}


def function_named(name: str) -> Any:
    """In its quickest form, which studies time."""
    return _OWN.get(name) or getattr(np, name)


def value_of(tree: Tree, values: Mapping[str, Any]) -> Any:
    name = tree[0]
    if name == "name":
        return values[tree[1]]
    if name == "number":
        return number_in(tree[1])
    return apply(name, *[value_of(operand, values) for operand in tree[1:]])


def apply(name: str, *operands: Any) -> Any:
    if name in _IN_PYTHON and all(type(x) in (*WEAK, bool) for x in operands):
        return _between_numbers(name, operands)
    with np.errstate(all="ignore"):
        return _CAREFUL.get(name, function_named(name))(*operands)


def _between_numbers(name: str, numbers: tuple[Any, ...]) -> Any:
    """As in Python, but with inf or NaN where it would raise, turn complex or never finish."""
    kinds = set(map(type, numbers))
    if name.endswith("shift") and kinds <= {int, bool} and not 0 <= numbers[1] <= _MOST_BITS:
        raise OverflowError(f"a number can be shifted by 0 to {_MOST_BITS} places")
    vast = (
        name == "power"
        and kinds <= {int, bool}
        and (numbers[0].bit_length() - 1) * numbers[1] > _MOST_BITS
    )
    if not vast:
        with suppress(ArithmeticError):
            result = _IN_PYTHON[name](*numbers)
            if complex in kinds or type(result) is not complex:
                return result
    with np.errstate(all="ignore"):
        return getattr(np, name)(*(x * 1.0 for x in numbers)).item()


def run(tree: Tree, values: Mapping[str, Any], out: Any) -> Any:
    result = value_of(tree, values)
    if out is None:
        fresh = np.array(result, subok=True) if tree[0] == "name" else np.asanyarray(result)
        return fresh if fresh.ndim else fresh[()]
    with_numpy.assign(out, result)
    return out
