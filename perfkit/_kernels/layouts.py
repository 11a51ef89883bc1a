"""Questions about operands that every small call asks, and that Python answers too slowly."""

from typing import Any

import numpy as np

from perfkit._runtime.arrays import (
    WRITEABLE,
    address_in,
    dtype_code_of,
    flags_of,
    item_of,
    itemsize_of,
    length_of,
    ndim_of,
    shape_of,
    strides_of,
    type_of,
)
from perfkit._runtime.jit import Builtin, jit
from perfkit._runtime.native import address_of, words_at
from perfkit._runtime.objects import new_bytes, new_reference
from perfkit._runtime.tracing import stack_array
from perfkit._runtime.vectors import INT64, Pointer

_KEY_WORDS = 128
_new_key = stack_array(INT64, _KEY_WORDS)


@jit("int int int")
def _describe(known: int, arguments: int, count: int) -> Any:
    key, used = _new_key(), 0
    none, array_type = item_of(words_at(known), 0), address_of(item_of(words_at(known), 1))
    for k in range(count):
        x = words_at(words_at(arguments)[k])
        is_array = type_of(x) == array_type
        axes = ndim_of(x) if is_array else 0
        is_known = address_of(x) == address_of(none)
        for place in range(1, length_of(words_at(known))):
            is_known |= type_of(x) == address_of(item_of(words_at(known), place))
        if not is_known or used + 3 + 2 * axes > _KEY_WORDS:
            return new_reference((none,))
        key[used] = type_of(x)
        used += 1
        if is_array:
            key[used], key[used + 1] = dtype_code_of(x), axes
            used += 2
            for axis in range(axes):
                key[used], key[used + 1] = shape_of(x)[axis], strides_of(x)[axis]
                used += 2
    return new_bytes((key, 8 * used))


layouts = Builtin(_describe, (None, np.ndarray, int, float))
"""`layouts.call(*operands)` gives bytes that tell their types, numeric dtypes, shapes and strides.

It gives None unless each is a plain array, a Python int or float, or None.
"""


@jit(inline=True)
def _bounds(x: Pointer) -> tuple[int, int]:
    low = address_in(x)
    high = low + itemsize_of(x)
    for axis in range(ndim_of(x)):
        span = strides_of(x)[axis] * (shape_of(x)[axis] - 1)
        low, high = (low + span, high) if span < 0 else (low, high + span)
    return low, high


@jit("object object")
def may_write(out: Pointer, inputs: Pointer) -> Any:
    """Whether `out` is writeable, and each of a tuple of arrays is `out` or lies outside it."""
    low, high = _bounds(out)
    for k in range(length_of(inputs)):
        x = item_of(inputs, k)
        start, stop = _bounds(x)
        if address_of(x) != address_of(out) and start < high and low < stop:
            return False
    return flags_of(out) & WRITEABLE != 0
