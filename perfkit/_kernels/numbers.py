"""Reading Python's numbers and NumPy's scalars in the dtype that a kernel takes."""

from functools import cache
from typing import Any

import numpy as np

from perfkit._kernels.complex_numbers import part_of
from perfkit._kernels.storage import narrow
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import words_at
from perfkit._runtime.objects import integer_in
from perfkit._runtime.tracing import traced
from perfkit._runtime.vectors import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT16,
    Vec,
    constant,
    pointer_at,
)

EXACT_INTEGERS = 2**53


def converter(kind: type, dtype: np.dtype) -> Entry | None:
    """`(number, address)` stores the number there, or returns 0 where NumPy has to convert it."""
    if dtype.kind not in "iufc":
        return None
    if kind is int:
        return _whole_converter(dtype.name)
    source = np.dtype(kind)
    is_plain = source.kind in "iu" or (
        source.kind in "fc" and part_of(source) in (FLOAT32, FLOAT64)
    )
    fits = is_plain and np.can_cast(source, dtype, "same_kind")
    return _converter(source.name, dtype.name) if fits else None


def _store(address: Vec, number: Vec, dtype: np.dtype) -> None:
    if dtype == FLOAT16:
        # The digits that float32 drops leave a mark in its last, so that it is rounded only once.
        bits, dropped = number.astype(FLOAT64).view(INT64), (1 << 29) - 1
        marked = (bits | (bits & dropped) + dropped) & ~dropped
        number, dtype = narrow(marked.view(FLOAT64), "float16"), UINT16
    pointer_at(address, dtype).store(number)


@cache
def _converter(source_name: str, name: str) -> Entry:
    source, target = part_of(np.dtype(source_name)), part_of(np.dtype(name))
    is_complex = np.dtype(source_name).kind == "c"

    @traced
    def convert(number: Vec, address: Vec) -> Vec:
        given, fits = pointer_at(number + object.__basicsize__, source), constant(1, BOOL)
        for place, part in enumerate((given[0], given[1] if is_complex else constant(0, source))):
            _store(address + place * target.itemsize, part, target)
            if target == FLOAT16 or (source, target) == (FLOAT64, FLOAT32):
                size = abs(part.astype(FLOAT64))  # NumPy warns of an overflow
                fits &= ~((size > float(np.finfo(target).max)) & (size < np.inf))
        return fits.astype(INT64)

    return jit("int int")(lambda number, address: convert(number, address))


@cache
def _whole_converter(name: str) -> Entry:
    target = part_of(np.dtype(name))
    size = target.itemsize
    limits = np.finfo(target) if target.kind == "f" else np.iinfo(target)
    low, high = max(-EXACT_INTEGERS, int(limits.min)), min(EXACT_INTEGERS, int(limits.max))
    store = traced(lambda address, number: _store(address, number, target))

    @jit("int int")
    def convert(number: int, address: int) -> Any:
        words_at(address)[0] = 0
        whole = integer_in((number, address))
        if words_at(address)[0] or not low <= whole <= high:
            return 0
        store(address, whole)
        store(address + size, whole * 0)
        return 1

    return convert
