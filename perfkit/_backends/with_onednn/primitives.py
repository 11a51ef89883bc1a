"""oneDNN's primitives on dense float32 memory, and the cache of them."""

import ctypes
import math
import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_float, c_int, c_int64, c_void_p
from functools import lru_cache
from typing import Any

import numpy as np

from perfkit._backends.with_onednn.library import Library, born_by_fork, library
from perfkit._machine.threads import get_num_threads

MOST_PRIMITIVES = 128
_LONG_WORK = 1 << 16  # elements from which other Python threads may run meanwhile

# From dnnl_types.h.
_F32, _MOST_AXES, _IN_ORDER, _INFERENCE = 3, 12, 1, 96
_LOGISTIC, _MAX = 0x29, 0x1FFF2
_BINARY = {"add": 0x1FFF0, "multiply": 0x1FFF1}
_SOURCE_0, _SOURCE_1, _DESTINATION = 1, 2, 17
# The first post-op's operand was renumbered during 3.x. A release ignores the number it lacks.
_POST_OP_SOURCES = (16384 | _SOURCE_1, 32768 | _SOURCE_1)

_ZERO = c_float(0)
# NumPy's ABI puts the data pointer right after the object header. `x.ctypes.data` costs 1 us.
_DATA_OFFSET = object.__basicsize__
_pointer_at = c_void_p.from_address

Dims = tuple[int, ...]

# GNU OpenMP waits for ever in a forked child for the parent's threads, whoever started them.
_forked = born_by_fork()


def _after_fork() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class _Argument(ctypes.Structure):
    _fields_ = (("role", c_int), ("memory", c_void_p))


def _owned(owner: object, dnnl: Library, kind: str, function: str, *arguments: Any) -> c_void_p:
    """A new oneDNN object that is destroyed with `owner`, but not under a thread at exit."""
    handle = dnnl.create(function, *arguments)
    weakref.finalize(owner, getattr(dnnl.api, f"dnnl_{kind}_destroy"), handle).atexit = False
    return handle


@contextmanager
def _temporary(dnnl: Library, kind: str, function: str, *arguments: Any) -> Iterator[c_void_p]:
    handle = dnnl.create(function, *arguments)
    try:
        yield handle
    finally:
        dnnl.call(f"{kind}_destroy", handle)


class Primitive:
    """Compiled code for one operation and shape. It lives while the cache or a call holds it.

    `dims` is the shape of the first operand and the result, and `other` that of the second.
    """

    def __init__(self, dnnl: Library, name: str, dims: Dims, other: Dims) -> None:
        self.dnnl, self.name = dnnl, name
        self.full = self._layout(dims)
        self.other = self._layout((1,) if name == "relu" else other)
        with self._description() as description:
            self.handle = _owned(self, dnnl, "primitive", "primitive_create", description)
        long = math.prod(dims) >= _LONG_WORK
        self.execute = dnnl.execute_without_gil if long else dnnl.api.dnnl_primitive_execute
        self.idle: list[_Binding] = []

    def _layout(self, dims: Dims) -> c_void_p:
        function, sizes = "memory_desc_create_with_strides", (c_int64 * _MOST_AXES)(*dims)
        return _owned(self, self.dnnl, "memory_desc", function, len(dims), sizes, _F32, None)

    @contextmanager
    def _description(self) -> Iterator[c_void_p]:
        dnnl, full = self.dnnl, self.full
        with (
            _temporary(dnnl, "primitive_attr", "primitive_attr_create") as attributes,
            _temporary(dnnl, "post_ops", "post_ops_create") as post_ops,
        ):
            function = "binary_primitive_desc_create"
            arguments: tuple[Any, ...] = (_BINARY.get(self.name, _MAX), full, self.other, full)
            if self.name == "sigmoid":
                function = "eltwise_forward_primitive_desc_create"
                arguments = (_INFERENCE, _LOGISTIC, full, full, _ZERO, _ZERO)
            elif self.name == "relu":
                # oneDNN's relu turns NaN into 0. Its max gives the second operand where either
                # is NaN, so max(max(x, 0), x) keeps it, still in one pass.
                dnnl.call("post_ops_append_binary", post_ops, _MAX, full)
                dnnl.call("primitive_attr_set_post_ops", attributes, post_ops)
            with _temporary(
                dnnl, "primitive_desc", function, dnnl.engine, *arguments, attributes
            ) as description:
                yield description


class _Binding:
    """The stream and memory objects of one call. They hold pointers, so threads never share."""

    def __init__(self, primitive: Primitive) -> None:
        dnnl = primitive.dnnl

        def memory(layout: c_void_p, data: Any = None) -> c_void_p:
            return _owned(self, dnnl, "memory", "memory_create", layout, dnnl.engine, data)

        source, result = memory(primitive.full), memory(primitive.full)
        roles = {_SOURCE_0: source, _DESTINATION: result}
        self.memories = [source, result]
        if primitive.name in _BINARY:
            roles[_SOURCE_1] = memory(primitive.other)
            self.memories.insert(1, roles[_SOURCE_1])
        elif primitive.name == "relu":
            roles[_SOURCE_1] = memory(primitive.other, ctypes.byref(_ZERO))
            roles.update(dict.fromkeys(_POST_OP_SOURCES, source))
        self.addresses: list[int | None] = [None] * len(self.memories)
        stream = _owned(self, dnnl, "stream", "stream_create", dnnl.engine, _IN_ORDER)
        arguments = (_Argument * len(roles))(*[_Argument(*role) for role in roles.items()])
        self.call = (primitive.handle, stream, len(roles), arguments)


@lru_cache(maxsize=MOST_PRIMITIVES)
def cached(dnnl: Library, name: str, dims: Dims, other: Dims, threads: int) -> Primitive:
    """`threads` is in the key because a primitive may fix its team when it is made."""
    return Primitive(dnnl, name, dims, other)


def execute(name: str, dims: Dims, other: Dims, arrays: Sequence[np.ndarray]) -> None:
    """`arrays` are the operands and then the result, already checked to be dense and this long."""
    dnnl = library()
    threads = 1 if _forked else get_num_threads()
    theirs = dnnl.get_threads()  # OpenMP keeps this number for each calling thread
    try:
        if theirs != threads:
            dnnl.set_threads(threads)
        primitive = cached(dnnl, name, dims, other, threads)
        try:
            binding = primitive.idle.pop()
        except IndexError:
            binding = _Binding(primitive)
        addresses = binding.addresses
        for i, x in enumerate(arrays):
            pointer = _pointer_at(id(x) + _DATA_OFFSET)
            if pointer.value != addresses[i]:
                if status := dnnl.api.dnnl_memory_set_data_handle(binding.memories[i], pointer):
                    raise dnnl.error("memory_set_data_handle", status)
                addresses[i] = pointer.value
        # With OpenMP or no threads, a CPU stream has finished when this returns.
        if status := primitive.execute(*binding.call):
            raise dnnl.error("primitive_execute", status)
        primitive.idle.append(binding)
    finally:
        if theirs != threads:
            dnnl.set_threads(theirs)
