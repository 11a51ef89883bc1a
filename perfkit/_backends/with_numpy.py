"""NumPy. Like perfkit's own kernels, these never warn about overflow or NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from perfkit._backends import Backend

DEEP_TAIL = -80  # below this the sigmoid is exp(x), to the last bit


def relu(x: Any, out: Any = None) -> Any:
    return np.maximum(x, 0, out=out)


def plain_sigmoid(x: Any, out: Any = None) -> Any:
    """The quickest form, which gives 0 where the result is subnormal."""
    growth = np.exp(np.negative(x, out=out), out=out)
    return np.reciprocal(np.add(growth, 1, out=out), out=out)


def sigmoid(x: Any, out: Any = None) -> Any:
    x = np.asanyarray(x)
    dtype = np.exp(np.empty(0, x.dtype)).dtype
    # Half precision would be rounded three times, and negating an integer may wrap.
    x = x.astype(np.promote_types(dtype, np.float32), copy=False)
    if dtype.kind != "c" and type(x) is np.ndarray and (tail := x < DEEP_TAIL).any():
        values = np.where(tail, np.exp(x), plain_sigmoid(x))[()]
    elif out is not None and out.dtype == x.dtype:
        return plain_sigmoid(x, out)
    else:
        values = plain_sigmoid(x)
    return values.astype(dtype, copy=False) if out is None else transpose(values, out)


def elementwise(function: Callable[..., Any], direct: Callable[..., Any] | None = None) -> Backend:
    return Backend(np.errstate(all="ignore")(function), direct or function)


def assign(out: np.ndarray, x: Any) -> None:
    """`out[...] = x`, which NumPy gets wrong for overlapping vectors with different strides."""
    out[...] = x.copy() if out.ndim == 1 and np.may_share_memory(out, x) else x


def weighted(x: Any, factor: Any, out: np.ndarray) -> Any:
    """factor·x in the result's dtype, so that a narrower x does not wrap or overflow."""
    return x if factor == 1 else np.multiply(x, factor, dtype=out.dtype.type)


@np.errstate(all="ignore")
def addmm(c: Any, a: Any, b: Any, beta: Any, alpha: Any, out: np.ndarray) -> None:
    """`out` may overlap anything. An operand whose factor is 0 is not read."""
    if alpha == 0:
        assign(out, weighted(c, beta, out) if beta != 0 else 0)
    elif beta == 0:
        np.matmul(a, b, out=out)
        if alpha != 1:
            out *= alpha
    else:
        product = np.matmul(a, b)
        np.add(weighted(product, alpha, out), weighted(c, beta, out), out=out)


def transpose(x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """A C-contiguous copy of a view."""
    if out is None:
        return x.copy("C")
    assign(out, x)
    return out


def at(x: np.ndarray, coordinates: np.ndarray, out: np.ndarray | None = None) -> Any:
    values = x[tuple(np.moveaxis(coordinates, -1, 0))]
    return values if out is None else transpose(values, out)


def reduction(function: Callable[..., Any]) -> Backend:
    @np.errstate(all="ignore")
    def run(x: np.ndarray, axes: tuple[int, ...], out: np.ndarray) -> None:
        # NumPy adds pairwise only along contiguous memory; elsewhere float32 would drift.
        pairwise = out.size == 1 and x.flags.forc and out.itemsize > 2
        dtype = np.float64 if out.dtype.kind not in "iu" and not pairwise else None
        out[...] = function(x, axis=axes, dtype=dtype)

    return Backend(run, function)
