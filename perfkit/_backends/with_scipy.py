"""SciPy's sparse products. They check no index, so operands must have been checked."""

from typing import Any

import numpy as np

from perfkit._backends.with_numpy import weighted


@np.errstate(all="ignore")
def addmm(c: Any, a: Any, b: Any, beta: Any, alpha: Any, out: np.ndarray) -> None:
    """`out` may overlap anything. An operand whose factor is 0 is not read."""
    total = 0 if alpha == 0 else (_not_coo(a, b) @ _not_coo(b, a)).reshape(out.shape)
    if alpha not in (0, 1):
        total = alpha * total
    out[...] = total if beta == 0 else total + (weighted(c, beta, out))


def _not_coo(x: Any, other: Any) -> Any:
    """COO's own product skips stored zeros, which would hide a NaN that they meet."""
    if getattr(x, "format", None) != "coo":
        return x
    # Widened first, or duplicate entries would be added up in a narrower dtype.
    values = x.data.astype(np.result_type(x.dtype, other.dtype))
    return type(x)((values, (x.row, x.col)), shape=x.shape).tocsr()


def matmul(a: Any, b: Any, out: np.ndarray | None = None) -> Any:
    """SciPy has no `out`, and copying into one would only slow it."""
    return a @ b


def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return _special("logsumexp", x, axis=axis, keepdims=keepdims)


def softmax(x: Any, axis: Any = None) -> Any:
    return _special("softmax", x, axis=axis)


@np.errstate(all="ignore")
def _special(name: str, x: Any, **options: Any) -> Any:
    from scipy import special

    if np.ma.isMaskedArray(x):
        raise TypeError(f"{name} cannot keep a mask; use .filled(-np.inf) on the masked array")
    x = np.asarray(x)
    dtype = np.dtype(np.float64) if x.dtype.kind in "biu" else x.dtype.newbyteorder("=")
    values = x.astype(np.promote_types(dtype, np.float32), copy=False)
    if x.size and x.ndim:
        values = getattr(special, name)(values, **options)
    elif name == "softmax":
        values = np.exp(values - values)
    elif x.ndim:
        values = np.log(np.sum(values, **options))
    return np.array(values, dtype, copy=None if x.ndim else True)[()]
