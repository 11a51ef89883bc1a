"""Kinds of dtype, including those of ml_dtypes, which NumPy's own tests do not recognise."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from perfkit._kernels.storage import HALVES
from perfkit._ops.operation import FLOATS

ALL_FLOATS = (*FLOATS, *HALVES)
ALL_NUMBERS = (*ALL_FLOATS, "uint8", "uint32", "int64")


def is_float(dtype: DTypeLike) -> bool:
    """Whether `dtype` holds real floating-point numbers; bfloat16 does, complex does not."""
    return _described_by(ml_dtypes.finfo, dtype)


def is_int(dtype: DTypeLike) -> bool:
    """Whether `dtype` holds integers, signed or not. bool does not."""
    return _described_by(ml_dtypes.iinfo, dtype)


def _described_by(info: Callable[..., Any], dtype: DTypeLike | None) -> bool:
    if dtype is None:
        raise TypeError("None is not a dtype")
    found = np.dtype(dtype)
    native = found if found.isnative else found.newbyteorder()
    try:
        return bool(info(native).dtype == native) and found.kind != "m"
    except (ValueError, TypeError):
        return False
