"""oneDNN 3.x through ctypes: float32 add, multiply, relu and sigmoid."""

from functools import lru_cache
from itertools import groupby
from math import prod
from typing import Any

import numpy as np
from numpy import ndarray

from perfkit._backends import Backend
from perfkit._backends.with_onednn import accuracy
from perfkit._backends.with_onednn.library import missing
from perfkit._backends.with_onednn.primitives import Dims, execute

_FLOAT32 = np.dtype(np.float32)
_ARITY = {"add": 2, "multiply": 2, "relu": 1, "sigmoid": 1}
_MOST_ELEMENTS = 2**31 - 1  # some of its kernels count in 32 bits

Plan = tuple[Dims, Dims, tuple[ndarray, ...]]


def elementwise(name: str) -> Backend:
    arity = _ARITY[name]

    def direct(*operands: ndarray, out: ndarray | None = None) -> Any:
        if len(operands) != arity:
            raise TypeError(f"{name} takes {arity} operands, got {len(operands)}")
        if out is None:
            out = _new_result(operands[0], operands[-1])
        plan = _plan(operands, out)
        if isinstance(plan, str):
            raise ValueError(f"oneDNN cannot run this {name}: {plan}")
        if out.size:
            execute(name, *plan)
        return out

    def declines(*arrays: ndarray) -> str | None:
        plan = _plan(arrays[:-1], arrays[-1])
        if isinstance(plan, str):
            return plan
        objection = missing() or accuracy.flaw_in_build(name)
        if objection is None and name == "sigmoid":
            return accuracy.beyond_sigmoid(arrays[0])
        return objection

    return Backend(lambda *arrays: direct(*arrays[:-1], out=arrays[-1]), direct, declines, missing)


def _new_result(a: ndarray, b: ndarray) -> ndarray:
    if a.shape == b.shape:
        return np.empty_like(a)
    return np.empty(np.broadcast_shapes(a.shape, b.shape), _FLOAT32)


def _plan(operands: tuple[ndarray, ...], out: ndarray) -> Plan | str:
    """The arguments for `execute`, or why these arrays' pointers must not be passed."""
    shape, size, flags = out.shape, out.size, out.flags
    in_c_order, same_shape = flags.c_contiguous, True
    if not flags.behaved:
        return "it takes an `out` that is aligned and writable"
    for x in operands:
        if not isinstance(x, ndarray) or x.dtype != _FLOAT32:
            return "it takes only float32 arrays"
        flags = x.flags
        if not flags.aligned:
            return "it takes only aligned arrays"
        in_c_order &= flags.c_contiguous
        same_shape &= x.shape == shape
    if not isinstance(out, ndarray) or out.dtype != _FLOAT32:
        return "it takes only float32 arrays"
    if size > _MOST_ELEMENTS:
        return f"it takes at most {_MOST_ELEMENTS:,} elements"
    if len(operands) == 2 and (operands[1] is out or operands[0].shape != shape):
        # Only the first may be overwritten and only the second broadcast. Both operations commute.
        operands = operands[::-1]
    arrays = (*operands, out)
    if not in_c_order and not (same_shape and _dense_alike(arrays)):
        return "it takes only contiguous arrays in the same order"
    if same_shape:
        dims = (size,)
        return dims, dims, arrays
    merged = _merged(shape, operands[-1].shape) if operands[0].shape == shape else None
    if merged is None:
        return "it takes one operand of the result's shape, and may broadcast only the other"
    if len(merged[0]) > 3:
        return "its broadcast axes must alternate with the others at most twice"
    return (*merged, arrays)


def _dense_alike(arrays: tuple[ndarray, ...]) -> bool:
    """Whether one order of the axes makes all of them contiguous."""
    strides = arrays[-1].strides
    order = sorted(range(len(strides)), key=strides.__getitem__, reverse=True)
    return all(x.transpose(order).flags.c_contiguous for x in arrays)


@lru_cache(maxsize=256)
def _merged(shape: Dims, other: Dims) -> tuple[Dims, Dims] | None:
    """Both shapes in the fewest axes, or None where `other` does not broadcast to `shape`."""
    if len(other) > len(shape):
        return None
    pairs = list(zip(shape, (1,) * (len(shape) - len(other)) + other, strict=True))
    if any(m not in (1, n) for n, m in pairs):
        return None
    runs = groupby((pair for pair in pairs if pair[0] != 1), lambda pair: pair[1] == 1)
    axes = [(prod(n for n, _ in run), repeated) for repeated, run in runs] or [(1, False)]
    return tuple(n for n, _ in axes), tuple(1 if repeated else n for n, repeated in axes)
