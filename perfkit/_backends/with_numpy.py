"""NumPy. Like perfkit's own kernels, these never warn about overflow or NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from perfkit._backends import Backend


def relu(x: Any, out: Any = None) -> Any:
    return np.maximum(x, 0, out=out)


def sigmoid(x: Any, out: Any = None) -> Any:
    growth = np.exp(np.negative(x, out=out), out=out)
    return np.reciprocal(np.add(growth, 1, out=out), out=out)


def elementwise(function: Callable[..., Any]) -> Backend:
    return Backend(np.errstate(all="ignore")(function), function)


def reduction(function: Callable[..., Any]) -> Backend:
    @np.errstate(all="ignore")
    def run(x: np.ndarray, axes: tuple[int, ...], out: np.ndarray) -> None:
        # NumPy adds pairwise only along contiguous memory; elsewhere float32 would drift.
        pairwise = out.size == 1 and x.flags.forc
        dtype = np.float64 if out.dtype.kind not in "iu" and not pairwise else None
        out[...] = function(x, axis=axes, dtype=dtype)

    return Backend(run, function)
