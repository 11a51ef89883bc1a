"""SciPy's sparse products. They check no index, so operands must have been checked."""

from typing import Any

import numpy as np

from perfkit._backends.with_numpy import weighted


@np.errstate(all="ignore")
def addmm(c: Any, a: Any, b: Any, beta: Any, alpha: Any, out: np.ndarray) -> None:
    """`out` may overlap anything. An operand whose factor is 0 is not read."""
    # COO's own product skips stored zeros, which would hide a NaN that they meet.
    a, b = (x.tocsr() if getattr(x, "format", None) == "coo" else x for x in (a, b))
    total = 0 if alpha == 0 else (a @ b).reshape(out.shape)
    if alpha not in (0, 1):
        total = alpha * total
    out[...] = total if beta == 0 else total + (weighted(c, beta, out))


def matmul(a: Any, b: Any, out: np.ndarray | None = None) -> Any:
    """SciPy has no `out`, and copying into one would only slow it."""
    return a @ b
