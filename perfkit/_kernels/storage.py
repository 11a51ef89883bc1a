"""How a dtype lies in memory, and the dtype that it is computed in. Dtypes go by name here.

The two half-precision formats are stored as uint16 and computed in float32.
"""

import numpy as np

from perfkit._runtime.target import CONVERTS_FLOAT16
from perfkit._runtime.vectors import FLOAT16, FLOAT32, UINT16, UINT32, Pointer, Vec, where

HALVES = ("float16", "bfloat16")
_REBIAS = 127 - 15  # between the exponents of float32 and float16


def stored_as(name: str) -> np.dtype:
    return UINT16 if name in HALVES else np.dtype(name)


def computed_as(name: str) -> np.dtype:
    return FLOAT32 if name in HALVES else np.dtype(name)


def load(source: Pointer, name: str, lanes: int = 1, mask: Vec | None = None) -> Vec:
    return widen(source.load(lanes, mask), name)


def widen(stored: Vec, name: str) -> Vec:
    if name not in HALVES:
        return stored
    if name == "bfloat16":
        return (stored.astype(UINT32) << 16).view(FLOAT32)
    if CONVERTS_FLOAT16:
        return stored.view(FLOAT16).astype(FLOAT32)
    # Without hardware support LLVM would call a library function that is not there.
    bits = stored.astype(UINT32)
    moved = (bits & 0x7FFF) << 13
    finite = (moved.view(FLOAT32) * 2.0**_REBIAS).view(UINT32)
    magnitude = where(moved >= 0x1F << 23, moved | 0xFF << 23, finite)
    return (magnitude | (bits & 0x8000) << 16).view(FLOAT32)


def narrow(value: Vec, name: str) -> Vec:
    """`value` as it is stored, rounded to the nearest and to even."""
    value = value.astype(computed_as(name))
    if name not in HALVES:
        return value
    if name == "bfloat16":
        bits = value.view(UINT32)
        rounded = where(value.differs(value), bits | 1 << 22, bits + 0x7FFF + (bits >> 16 & 1))
        return (rounded >> 16).astype(UINT16)
    if CONVERTS_FLOAT16:
        return value.astype(FLOAT16).view(UINT16)
    size = abs(value)
    bits = size.view(UINT32)
    normal = (bits - (_REBIAS << 23) + 0xFFF + (bits >> 13 & 1)) >> 13
    subnormal = (size + 0.5).view(UINT32) & 0x7FF  # the sum rounds at float16's last place
    finite = where(size < 2.0**-14, subnormal, where(size < 65520, normal, 0x7C00))
    magnitude = where(size.differs(size), 0x7E00, finite)
    return (magnitude | value.view(UINT32) >> 16 & 0x8000).astype(UINT16)
