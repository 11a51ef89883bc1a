"""Reductions in NumPy and SciPy, with the accuracy of perfkit's own.

NumPy adds in the terms' dtype, and pairwise only along contiguous memory. So it is given wide terms
that lie in that order, and its result is rounded once. It still gets the caller's subclass.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from perfkit._backends import with_scipy
from perfkit._ops.dtypes import is_float

_EXACT = ("max", "min", "argmax", "argmin")
IN_LIBRARIES: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("sum", "mean", "prod", "var", *_EXACT)},
    "logsumexp": with_scipy.logsumexp,
    "softmax": with_scipy.softmax,
}


@np.errstate(all="ignore")
def reduce(name: str, x: Any, axes: tuple[int, ...], keepdims: bool = False, **ddof: Any) -> Any:
    function, options = IN_LIBRARIES[name], {"keepdims": True, **ddof} if keepdims else ddof
    if isinstance(x, np.matrix):  # which has no `keepdims`
        result = reduce(name, np.asarray(x), axes, keepdims, **ddof)
        return result.view(np.matrix) if keepdims else result
    axis = None if len(axes) == x.ndim else axes[0] if len(axes) == 1 else axes
    if name in _EXACT or x.size < 2:
        return function(x, axis=axis, **options)
    dtype = function(x[(None, *[slice(1)] * x.ndim)], axis=0).dtype
    if not (dtype.kind == "c" or is_float(dtype)):
        return function(x, axis=axis, **options)
    wide = np.promote_types(x.dtype, np.float64)
    if name in ("sum", "mean") and wide.itemsize > dtype.itemsize:
        result = function(x, axis=axis, dtype=wide, **options)  # has bits to spare, so no copy
    else:
        order = [*(k for k in range(x.ndim) if k not in axes), *axes]
        terms = x.transpose(order).astype(wide, "C", copy=False).transpose(np.argsort(order))
        if name == "var":  # or the rounding of a large mean would count as a spread
            terms = terms - terms.max(axis, keepdims=True)
        result = (_product if name == "prod" else function)(terms, axis=axis, **options)
    return result if result is np.ma.masked else result.astype(dtype, copy=False)


def _product(x: Any, axis: Any, keepdims: bool = False) -> Any:
    """Each factor is scaled by a power of two, so that the running product stays near 1."""
    logs = np.nan_to_num(np.log2(abs(np.asarray(np.ma.filled(x, 1)))), posinf=0, neginf=0)
    powers = np.diff(logs.cumsum(axis).round(), axis=axis or 0, prepend=0).reshape(x.shape)
    near_one = np.prod(_scaled(x, -powers), axis, keepdims=keepdims)
    return _scaled(near_one, powers.sum(axis, keepdims=keepdims))


def _scaled(x: Any, powers: Any) -> Any:
    """x·2^powers, in two steps since that factor may be out of range where the product is not."""
    most = np.finfo(x.dtype).maxexp - 1
    for half in (powers // 2, powers - powers // 2):
        x = x * np.ldexp(np.ones_like(half), np.clip(half, -most, most).astype(np.intc))
    return x
