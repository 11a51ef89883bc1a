"""Ways for compiled code to reach float64 elements, for the `access` study.

Each copies n values out of an array into a dense buffer or, with `writes`, the other way.
"""

from functools import cache
from typing import Any

from perfkit._runtime.arrays import address_in, data_as, shape_of, strides_of, words_in
from perfkit._runtime.jit import Entry, jit
from perfkit._runtime.native import call_address, pointer_to, words_at
from perfkit._runtime.vectors import FLOAT64, Pointer

_values_in, _values_at = data_as(FLOAT64), pointer_to(FLOAT64)


def _copier(writes: bool) -> Any:
    @jit(inline=True)
    def copy(element: Pointer, value: Pointer) -> None:
        if writes:
            element[0] = value[0]
        else:
            value[0] = element[0]

    return copy


@cache
def through_buffer(writes: bool) -> Entry:
    """`(x, values, n)`"""
    copy = _copier(writes)

    @jit("object object int")
    def run(x: Pointer, values: Pointer, n: int) -> None:
        elements, buffer = _values_in(x), _values_in(values)
        for k in range(n):
            copy(elements + k, buffer + k)

    return run


def _checked_access(writes: bool) -> Any:
    copy = _copier(writes)

    @jit(inline=True)
    def access(x: Pointer, i: int, j: int, value: Pointer) -> None:
        shape, strides = shape_of(x), strides_of(x)
        if 0 <= i < shape[0] and 0 <= j < shape[1]:
            copy(_values_at(address_in(x) + i * strides[0] + j * strides[1]), value)

    return access


@cache
def accessor(writes: bool) -> Entry:
    """A method `(x, i, j, value)` that checks its bounds, to be called by address."""
    access = _checked_access(writes)
    return jit("int int int int")(lambda x, i, j, v: access(words_at(x), i, j, _values_at(v)))


@jit("object object int")
def through_accessor(x: Pointer, values: Pointer, method: int) -> None:
    rows, columns, buffer = shape_of(x)[0], shape_of(x)[1], _values_in(values)
    for i in range(rows):
        for j in range(columns):
            call_address(method, (x, i, j, buffer + (i * columns + j)))


@jit("object object int object int")
def through_walk(x: Pointer, values: Pointer, n: int, walk: Pointer, mover: int) -> None:
    call_address(mover, (words_in(walk), 0, address_in(x), 0, n, address_in(values)))


@cache
def through_coordinates(writes: bool) -> Entry:
    """`(x, values, n, coordinates)`"""
    access = _checked_access(writes)

    @jit("object object int object")
    def run(x: Pointer, values: Pointer, n: int, coordinates: Pointer) -> None:
        rows, buffer = words_in(coordinates), _values_in(values)
        for k in range(n):
            access(x, rows[2 * k], rows[2 * k + 1], buffer + k)

    return run
