"""Calls that were planned before, which are recognised, checked and run without Python.

Each step in Python costs as much as adding several hundred elements. So a call is known here by
its key: the kind of each argument, which is a dtype or a Python type, and then the shape and
strides of each array. A plan that serves arrays of any size is known by the kinds alone.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels import small
from perfkit._kernels.loops import MAX_OPERANDS, new_table
from perfkit._kernels.numbers import converter
from perfkit._kernels.plans import Plan, run_steps, thread_mode_for
from perfkit._runtime import objects
from perfkit._runtime.arrays import (
    C_CONTIGUOUS,
    F_CONTIGUOUS,
    WRITEABLE,
    address_in,
    dtype_code,
    dtype_code_of,
    flags_of,
    item_of,
    itemsize_of,
    length_of,
    ndim_of,
    shape_of,
    strides_of,
    type_of,
    words_in,
)
from perfkit._runtime.jit import builtin, jit
from perfkit._runtime.native import address_of, call_address, words_at
from perfkit._runtime.tracing import stack_array
from perfkit._runtime.vectors import INT64, UINT8, Pointer

MOST_CALLS = 256
_ONLY_ASKING = 3  # items in what a builtin is bound to
_KEY_WORDS, _BUCKET_COUNT = 256, 127
_NONE, _ARRAY_TYPE, _BUCKETS = range(3)  # the words of a table
# The words of a record. Then come its key and, for each argument, a converter and a mover.
(
    _NEXT, _PLAN, _CALLBACK, _MAY_BE_OUT, _ORDERS, _AXES, _GATHER, _DTYPE, _IS_SCALAR, _LAYOUT,
    _KEY_LENGTH, _KEY,
) = range(12)  # fmt: skip
_new_key, _new_values = stack_array(INT64, _KEY_WORDS), stack_array(INT64, 2 * MAX_OPERANDS)
_new_buffers = stack_array(UINT8, small.BUFFER_BYTES)


class AnySize(NamedTuple):
    """The arrays that a plan serves at any size: contiguous ones of one shape and order."""

    orders: int = C_CONTIGUOUS | F_CONTIGUOUS
    axes: int = 0  # their number, if the plan suits no other
    gathers: bool = False  # also small ones of any layout, which broadcast


class KnownCalls:
    """`call(out, *operands)` returns the result or, with `out` as it was, None.

    If the operands have `names`, `call_by_name(out, operands)` does the same for a dict of them,
    which the `constants` follow. `accepts` is as `call`, but only returns `out` if that would run.
    """

    def __init__(self, names: tuple[str, ...] = (), constants: tuple[Any, ...] = ()) -> None:
        self._table = np.array([id(None), id(np.ndarray), *[0] * _BUCKET_COUNT], INT64)
        self.records: list[tuple[Any, ...]] = []  # all that compiled code knows by address
        self._keys: set[tuple[Any, ...]] = set()
        self.call = builtin(_call, (self._table, self.records))
        self.accepts, self.names = builtin(_call, (self._table, self.records, None)), names
        if names:
            address = np.array([_call.address], INT64)
            self.call_by_name = builtin(
                _call_by_name, (self._table, self.records, names, address, constants)
            )

    def add(
        self,
        plan: Plan | Callable[..., Any],
        arguments: Sequence[Any],
        result: np.ndarray,
        numbers: Mapping[int, np.dtype] = {},
        *,
        in_place: bool = False,
        any_size: AnySize | None = None,
        is_fallback: bool = False,
    ) -> None:
        """Serve later calls whose `arguments`, out and the operands, are like these.

        `numbers` gives the dtype in which the plan reads each number, by its place. With
        `in_place`, `out` may be an operand. A function in place of a plan gets the arguments, with
        a new array for a missing `out`, and returns as `call` does. A fallback takes the place of
        a plan that has failed.
        """
        key, out = _key_of(arguments, any_size is None), arguments[0]
        widest = any_size and any_size._replace(gathers=True)
        if key is None or self._keys & {(key, each, is_fallback) for each in (any_size, widest)}:
            return
        converters, movers = [0] * len(arguments), [0] * len(arguments)
        for place, dtype in numbers.items():
            if not (entry := converter(type(arguments[place]), dtype)):
                return
            converters[place] = entry.address
        is_like_out = [in_place and _may_be(x, out, any_size is None) for x in arguments]
        orders, axes, gathers = any_size or (0, 0, False)
        if gathers:
            movers = [small.mover_of(x) for x in arguments]
        layout = np.array([result.ndim, *result.shape, *result.strides], INT64)
        words = [
            0,
            *((plan.words.ctypes.data, 0) if isinstance(plan, Plan) else (0, id(plan))),
            sum(flag << place for place, flag in enumerate(is_like_out)),
            *(orders, axes, small.gather.address if gathers else 0),
            *(id(result.dtype), not result.ndim, 0 if any_size else layout.ctypes.data),
            *(len(key), *key, *converters, *movers),
        ]
        record, bucket = np.array(words, INT64), _BUCKETS + sum(key) % _BUCKET_COUNT
        self.records.append((plan, record, layout, result.dtype))
        # If another thread adds to the bucket meanwhile, one of the two calls is planned again.
        record[_NEXT] = self._table[bucket]
        self._table[bucket] = record.ctypes.data
        self._keys.add((key, any_size, is_fallback))


def _key_of(arguments: Sequence[Any], with_layouts: bool) -> tuple[int, ...] | None:
    """None for arguments of which a key would not tell enough."""
    kinds, layouts = [], []
    for x in arguments:
        if type(x) is np.ndarray and (x.dtype.kind in "biufc" or x.dtype.name == "bfloat16"):
            kinds.append(dtype_code(x.dtype))
            layouts += [x.ndim, *x.shape, *x.strides]
        elif (
            x is None
            or type(x) in (bool, int, float, complex, np.bool_)
            or isinstance(x, np.number)
        ):
            kinds.append(id(type(x)))
        else:
            return None
    key = (*kinds, *layouts) if with_layouts else tuple(kinds)
    return key if len(arguments) <= MAX_OPERANDS and abs(sum(key)) < 2**63 else None


def _may_be(x: Any, out: Any, needs_layout: bool) -> bool:
    if not (type(x) is type(out) is np.ndarray and x.itemsize == out.itemsize):
        return False
    return not needs_layout or (x.shape, x.strides) == (out.shape, out.strides)


@jit
def _find(table: Pointer, key: Pointer, length: int) -> Any:
    total = 0
    for k in range(length):
        total += key[k]
    found = table[_BUCKETS + total % _BUCKET_COUNT]
    while found:
        record, differences = words_at(found), 0
        if record[_KEY_LENGTH] == length:
            for k in range(length):
                differences |= record[_KEY + k] ^ key[k]
            if not differences:
                break
        found = record[_NEXT]
    return found


@jit(inline=True)
def _bounds(x: Pointer) -> tuple[int, int]:
    low = address_in(x)
    high = low + itemsize_of(x)
    for axis in range(ndim_of(x)):
        span = strides_of(x)[axis] * (shape_of(x)[axis] - 1)
        low, high = (low + span, high) if span < 0 else (low, high + span)
    return low, high


@jit("int int int")
def _call(bound: int, given: int, count: int) -> Any:
    table, arguments = words_in(item_of(words_at(bound), 0)), words_at(given)
    key, addresses, values = _new_key(), new_table(), _new_values()
    used, model, order = count, 0, C_CONTIGUOUS | F_CONTIGUOUS
    for k in range(count):
        x = words_at(arguments[k])
        key[k] = type_of(x)
        if key[k] == table[_ARRAY_TYPE]:
            axes, model = ndim_of(x), model or used
            if used + 1 + 2 * axes > _KEY_WORDS:
                return objects.new_reference((table[_NONE],))
            key[k], key[used], addresses[k] = dtype_code_of(x), axes, address_in(x)
            order &= flags_of(x) if axes == key[model] else 0
            for axis in range(axes):
                key[used + 1 + axis] = shape_of(x)[axis]
                key[used + 1 + axes + axis] = strides_of(x)[axis]
                order = order if shape_of(x)[axis] == key[model + 1 + axis] else 0
            used += 1 + 2 * axes
    found = _find(table, key, used) or _find(table, key, count)
    if not found:
        return objects.new_reference((table[_NONE],))
    record, n, is_new = words_at(found), 0, arguments[0] == table[_NONE]
    converters, layout = record + (_KEY + record[_KEY_LENGTH]), words_at(record[_LAYOUT])
    strides, is_fit = address_of(layout + (1 + layout[0])) if record[_LAYOUT] else 0, True
    if not record[_LAYOUT]:
        layout, order, n = key + model, order & record[_ORDERS], 1
        if record[_GATHER] and not order:
            small_call = (converters + count, arguments, count, addresses, layout, _new_buffers())
            order = call_address(record[_GATHER], small_call)
        for axis in range(layout[0]):
            n *= layout[1 + axis]
        is_fit = order != 0 and n > 0 and 0 < layout[0] == (record[_AXES] or layout[0])
    out, low, high = words_at(arguments[0]), 0, 0
    if not is_new:
        low, high = _bounds(out)
        is_fit &= flags_of(out) & WRITEABLE != 0
    for k in range(1, count):
        x = words_at(arguments[k])
        if converters[k]:
            addresses[k] = address_of(values + 2 * k)
            is_fit &= call_address(converters[k], (x, addresses[k])) != 0
        elif type_of(x) == table[_ARRAY_TYPE] and not is_new:
            start, stop = _bounds(x)
            is_out = record[_MAY_BE_OUT] >> k & 1 != 0 and address_in(x) == address_in(out)
            is_fit &= is_out or stop <= low or high <= start
    thread_mode = thread_mode_for(words_at(record[_PLAN]), n) if record[_PLAN] else 1
    if not (is_fit and thread_mode):
        return objects.new_reference((table[_NONE],))
    if length_of(words_at(bound)) == _ONLY_ASKING:
        return objects.new_reference((arguments[0],))
    is_scalar = is_new and record[_IS_SCALAR] != 0 and not record[_CALLBACK]
    if is_scalar:
        result, addresses[0] = 0, address_of(values)
    elif is_new:
        dtype, flags = objects.new_reference((record[_DTYPE],)), 2 * (order & C_CONTIGUOUS == 0)
        shape = (layout[0], layout + 1, strides)
        result = objects.new_array((table[_ARRAY_TYPE], dtype, *shape, 0, flags, 0))
        if not result:
            return 0
        addresses[0] = address_in(words_at(result))
    else:
        result = objects.new_reference((out,))
    if record[_CALLBACK]:
        for k in range(count):
            key[k] = arguments[k] if k else result
        answer = objects.call_object((record[_CALLBACK], key, count, 0))
    elif run_steps(words_at(record[_PLAN]), addresses, n, thread_mode):
        answer = objects.new_reference((table[_NONE],))
    elif is_scalar:
        return objects.new_scalar((values, record[_DTYPE], 0))
    else:
        return result
    objects.drop_reference((result,))
    return answer


@jit("int int int")
def _call_by_name(bound: int, given: int, count: int) -> Any:
    table, names = words_in(item_of(words_at(bound), 0)), item_of(words_at(bound), 2)
    arguments, operands = new_table(), words_at(given)[1]
    arguments[0] = words_at(given)[0]
    is_whole = objects.size_of_dict((operands,)) == length_of(names)
    for k in range(length_of(names)):
        arguments[k + 1] = objects.value_in((operands, item_of(names, k)))
        is_whole &= arguments[k + 1] != 0
    if not is_whole:
        return objects.new_reference((table[_NONE],))
    call, constants = words_in(item_of(words_at(bound), 3))[0], item_of(words_at(bound), 4)
    for k in range(length_of(constants)):
        arguments[1 + length_of(names) + k] = address_of(item_of(constants, k))
    return call_address(call, (bound, arguments, 1 + length_of(names) + length_of(constants)))
