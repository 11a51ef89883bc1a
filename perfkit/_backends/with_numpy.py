"""NumPy. Like perfkit's own kernels, these never warn about overflow or NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from perfkit._backends import Backend

DEEP_TAIL = -80  # below this the sigmoid is exp(x), to the last bit
BLOCK = 128  # terms that may be added one after another in their own dtype


def plain_relu(x: Any, out: Any = None) -> Any:
    """The quickest form, which may lose the sign of -0.0."""
    return np.maximum(x, 0, out=out)


def relu(x: Any, out: Any = None) -> Any:
    values = np.array(x, np.result_type(x, 0), subok=True)
    np.asarray(values)[np.asarray(values) < 0] = 0
    return values[()] if out is None else transpose(values, out)


def plain_sigmoid(x: Any, out: Any = None) -> Any:
    """The quickest form, which gives 0 where the result is subnormal."""
    growth = np.exp(np.negative(x, out=out), out=out)
    return np.reciprocal(np.add(growth, 1, out=out), out=out)


def sigmoid(x: Any, out: Any = None) -> Any:
    x = np.asanyarray(x)
    dtype = np.exp(np.empty(0, x.dtype)).dtype
    # Half precision would be rounded three times, and negating an integer may wrap.
    x = x.astype(np.promote_types(dtype, np.float32), copy=False)
    if (tail := np.asarray(x).real < DEEP_TAIL).any():
        values = plain_sigmoid(x)[...]
        np.exp(np.asarray(x), out=np.asarray(values), where=tail)
        values = values[()]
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


def matmul(a: Any, b: Any, out: Any = None) -> Any:
    """Two long vectors are taken in blocks, since BLAS's running totals would drift."""
    is_long = a.ndim == b.ndim == 1 and len(a) > BLOCK
    if not is_long or (dtype := np.matmul(a[None, :0], b[:0]).dtype).kind not in "fc":
        return np.matmul(a, b, out=out)
    whole, (near, wide) = len(a) & -BLOCK, (np.promote_types(dtype, t) for t in ("f4", "f8"))
    blocks = np.matmul(a[:whole].reshape(-1, 1, BLOCK), b[:whole].reshape(-1, BLOCK, 1), dtype=near)
    total = blocks.astype(wide).sum() + np.matmul(a[whole:], b[whole:], dtype=wide)
    return total.astype(dtype) if out is None else transpose(total.astype(dtype), out)


@np.errstate(all="ignore")
def addmm(c: Any, a: Any, b: Any, beta: Any, alpha: Any, out: np.ndarray) -> None:
    """`out` may overlap anything. An operand whose factor is 0 is not read."""
    if alpha == 0:
        assign(out, weighted(c, beta, out) if beta != 0 else 0)
    elif beta == 0:
        matmul(a, b, out)
        if alpha != 1:
            out *= alpha
    else:
        product = matmul(a, b)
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
