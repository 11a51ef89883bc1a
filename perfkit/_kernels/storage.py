"""How a dtype lies in memory, and the dtype that it is computed in. Dtypes go by name here.

The two half-precision formats are stored as uint16 and computed in float32, and bool is a byte.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from perfkit._kernels.complex_numbers import Complex, converted, part_of
from perfkit._runtime.target import CONVERTS_FLOAT16, IS_X86, VECTOR_BYTES
from perfkit._runtime.vectors import (
    FLOAT16,
    FLOAT32,
    UINT8,
    UINT16,
    UINT32,
    Pointer,
    Vec,
    branch,
    first_lanes,
    from_scalars,
    pointer_at,
    shuffle,
    where,
)

HALVES = ("float16", "bfloat16")
_PAGE = 4096
_REBIAS = 127 - 15  # between the exponents of float32 and float16


def stored_as(name: str) -> np.dtype:
    if name == "bool":
        return UINT8
    return UINT16 if name in HALVES else np.dtype(name)


def computed_as(name: str) -> np.dtype:
    return FLOAT32 if name in HALVES else stored_as(name)


def load(source: Pointer, name: str, lanes: int = 1, valid: Vec | None = None) -> Any:
    """A `Vec` or a `Complex`. Lanes past the first `valid` are zero, and need not exist."""
    if source.dtype.kind != "c":
        return widen(
            source.load(lanes) if valid is None else _load_first(source, lanes, valid), name
        )
    parts = source.view(part_of(source.dtype))
    if lanes == 1:
        return Complex(parts[0], parts[1])
    both = parts.load(2 * lanes, None if valid is None else first_lanes(2 * valid, 2 * lanes))
    return Complex(*(shuffle(both, both, range(part, 2 * lanes, 2)) for part in (0, 1)))


def _load_first(source: Pointer, lanes: int, valid: Vec) -> Vec:
    mask, size = first_lanes(valid, lanes), source.dtype.itemsize
    if size >= 4 or not IS_X86 or VECTOR_BYTES == 64:
        return source.load(lanes, mask)
    # A masked load of such items would be a branch for each. Reading on within a page is safe.
    may_fault = (source.address & _PAGE - 1 > _PAGE - lanes * size) | (valid <= 0)
    return branch(
        may_fault, lambda: source.load(lanes, mask), lambda: where(mask, source.load(lanes), 0)
    )


def gather(addresses: Sequence[Vec], name: str) -> Any:
    """As `load`, with an address for each lane."""
    dtype = stored_as(name)

    def part(index: int) -> Vec:
        return from_scalars([pointer_at(at, part_of(dtype))[index] for at in addresses])

    return Complex(part(0), part(1)) if dtype.kind == "c" else widen(part(0), name)


def widen(stored: Vec, name: str) -> Vec:
    if name == "bool":  # any byte but 0 is true
        return stored.differs(0).astype(UINT8)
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


def narrow(given: Vec | Complex, name: str) -> Vec:
    """A value as it is stored, rounded to the nearest and to even. Complex ones take two lanes."""
    value = converted(given, computed_as(name))
    if isinstance(value, Complex):
        order = [lane + part for lane in range(value.lanes) for part in (0, value.lanes)]
        return shuffle(value.real, value.imag, order)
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
