"""Where oneDNN's answers meet perfkit's contract. It documents neither NaN nor error bounds."""

from functools import cache

import numpy as np

from perfkit._backends.with_onednn.primitives import execute

# Its exp loses accuracy as x falls: 3.5 ULP down to -32, 5.5 below -64, and near -87 it gives 0
# too early. From -104 down the true value rounds to 0 as well.
_LOW, _HIGH = -104, -32
_BLOCK = 1 << 15


def beyond_sigmoid(x: np.ndarray) -> str | None:
    """`x` is dense, so that flattening it copies nothing."""
    if not x.size or x.min() >= _HIGH:
        return None
    flat = x.ravel("K")
    for start in range(0, flat.size, _BLOCK):
        block = flat[start : start + _BLOCK]
        if ((block > _LOW) & (block < _HIGH)).any():
            return f"its sigmoid is not reliably within 4 ULP between {_LOW} and {_HIGH}"
    return None


@cache
def flaw_in_build(name: str) -> str | None:
    """Try the library at hand, since its code differs by release and by instruction set."""
    if name not in ("relu", "sigmoid"):
        return None
    special = [np.nan, np.inf, -np.inf, _LOW, -1e30, 1e30]
    # At both ends, to reach the whole vectors and the remainder.
    x = np.concatenate([special, np.linspace(_HIGH, 20, 4099), special[::-1]], dtype=np.float32)
    result = np.empty_like(x)
    execute(name, x.shape, x.shape, (x, result))
    with np.errstate(all="ignore"):
        if name == "relu":
            right = np.array_equal(result, np.maximum(x, 0), equal_nan=True)
        else:
            exact = 1 / (1 + np.exp(-x.astype(np.float64)))
            allowed = 4 * np.spacing(exact.astype(x.dtype))
            right = bool(
                np.where(np.isnan(x), np.isnan(result), abs(result - exact) <= allowed).all()
            )
    return None if right else f"this build's {name} is inaccurate or loses NaN on this processor"
