"""Reading Python's numbers and NumPy's scalars in the dtype that a kernel takes."""

from functools import cache
from typing import Any

import numpy as np

from perfkit._kernels.complex_numbers import part_of
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import pointer_to, words_at
from perfkit._runtime.objects import integer_in
from perfkit._runtime.tracing import traced
from perfkit._runtime.vectors import BOOL, FLOAT32, FLOAT64, INT64, Vec, constant, pointer_at

EXACT_INTEGERS = 2**53


def converter(kind: type, dtype: np.dtype) -> Entry | None:
    """`(number, address)` stores the number there, or returns 0 where NumPy has to convert it."""
    if dtype.kind not in "iufc" or dtype.name == "float16":
        return None
    if kind is int:
        return _whole_converter(dtype.name)
    source = np.dtype(kind)
    is_plain = source.kind in "iu" or (
        source.kind in "fc" and part_of(source) in (FLOAT32, FLOAT64)
    )
    fits = is_plain and np.can_cast(source, dtype, "same_kind")
    return _converter(source.name, dtype.name) if fits else None


@cache
def _converter(source_name: str, name: str) -> Entry:
    source, target = part_of(np.dtype(source_name)), part_of(np.dtype(name))
    is_complex = np.dtype(source_name).kind == "c"

    @traced
    def convert(number: Vec, address: Vec) -> Vec:
        given, fits = pointer_at(number + object.__basicsize__, source), constant(1, BOOL)
        for place, part in enumerate((given[0], given[1] if is_complex else constant(0, source))):
            pointer_at(address, target)[place] = part
            if source == FLOAT64 and target == FLOAT32:  # NumPy warns of an overflow
                fits &= ~((abs(part) > float(np.finfo(target).max)) & (abs(part) < np.inf))
        return fits.astype(INT64)

    return jit("int int")(lambda number, address: convert(number, address))


@cache
def _whole_converter(name: str) -> Entry:
    target = part_of(np.dtype(name))
    low, high = -EXACT_INTEGERS, EXACT_INTEGERS
    if target.kind != "f":
        low, high = max(low, int(np.iinfo(target).min)), min(high, int(np.iinfo(target).max))
    parts_at = pointer_to(target)

    @jit("int int")
    def convert(number: int, address: int) -> Any:
        words_at(address)[0] = 0
        whole = integer_in((number, address))
        if words_at(address)[0] or not low <= whole <= high:
            return 0
        parts_at(address)[0], parts_at(address)[1] = whole, 0
        return 1

    return convert
