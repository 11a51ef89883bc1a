"""Changing an array's dtype. NumPy converts half precision one element at a time."""

from bisect import bisect_right
from typing import Any

import numpy as np

from perfkit._kernels import maths
from perfkit._kernels.storage import HALVES, computed_as
from perfkit._ops.broadcasting import run_formula
from perfkit._ops.call_tables import current_scope, table_for
from perfkit._ops.checks import name_of
from perfkit._ops.dispatch import route_for
from perfkit._ops.elementwise import FAMILY
from perfkit._ops.repeating import Arguments

_ADD = FAMILY[0].operation  # which moves about as much memory


def cast(x: np.ndarray, dtype: np.dtype, out: np.ndarray | None = None) -> Any:
    """For plain arrays, one of which is float32 or float64. It gives `x` if that will do."""
    if name_of(x.dtype) not in HALVES and name_of(dtype) not in HALVES:
        return x.astype(dtype, copy=False)
    try:
        result = current_scope().call_tables[cast, dtype].call(out, x)
    except KeyError:
        result = None
    if result is not None:
        return result
    arguments = Arguments(table_for(cast, dtype), (out, x), [1])
    computed = name_of(computed_as(name_of(dtype)))
    result, route = np.empty_like(x, dtype) if out is None else out, route_for(_ADD, computed, None)
    own = route._replace(impls=["serial"] * len(route.impls))
    mode = route.thread_modes[bisect_right(route.limits, x.size)]
    return run_formula(maths.identity, [computed], (x,), result, arguments, own, mode)
