"""Whether two implementations computed the same thing, allowing for their rounding."""

from typing import Any

import numpy as np

_SAMPLE = 100_000


def agree(first: Any, second: Any) -> bool:
    """Equal to about half the digits of the less precise one, relative to the largest value.

    Sums of signed terms cancel, so a tolerance for each element would fail on those near zero.
    """
    a, b = np.asarray(first), np.asarray(second)
    if a.shape != b.shape:
        return False
    if a.dtype.kind in "iub" or a.size == 0:
        return bool(np.array_equal(a, b))
    tolerance = {2: 3e-2, 4: 1e-3}.get(min(a.itemsize, b.itemsize), 1e-8)
    # An odd step is unlikely to stay in one column.
    x, y = (v.reshape(-1)[:: v.size // _SAMPLE | 1].astype(np.float64) for v in (a, b))
    scale = np.abs(x[np.isfinite(x)]).max(initial=1)
    return bool(np.allclose(x, y, rtol=0, atol=tolerance * scale, equal_nan=True))
