"""Vectors and pointers as types of Numba's, and traced functions as its built-in ones."""

import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox
from numba.np.numpy_support import as_dtype, from_dtype

from perfkit._runtime import compiler, tracing
from perfkit._runtime.vectors import INT64, Pointer, Vec, builder, emitting_to, llvm_type


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: np.dtype, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"vector({element} x {lanes})")


class PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, element: np.dtype) -> None:
        self.element = element
        super().__init__(f"pointer({element})")


class ObjectType(PointerType):
    """A Python object, borrowed for the call and seen as the words of its C struct."""

    def __init__(self) -> None:
        super().__init__(INT64)
        self.name = "object words"


class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, llvm_type(kind.element, kind.lanes))


register_model(VectorType)(VectorModel)
register_model(PointerType)(models.OpaqueModel)
register_model(ObjectType)(models.OpaqueModel)
unbox(ObjectType)(lambda kind, python_object, context: NativeValue(python_object))


def _register(function: Any, signature_for: Any, emit: Any, *kinds: Any) -> None:
    known = cache(signature_for)  # Numba asks again each time it learns a type

    def generic(self: Any, given: tuple[Any, ...], keywords: Any) -> Any:
        return known(tuple(map(types.unliteral, given)))

    template = type("Traced", (AbstractTemplate,), {"key": function, "generic": generic})
    compiler.declarations.register_global(function, types.Function(template))
    lower_builtin(function, *kinds)(emit)


def _signature(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    """Find the result type by tracing into a module that is thrown away."""
    parameters = [compiler.context.get_value_type(kind) for kind in kinds]
    draft = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), parameters), "draft")
    with emitting_to(ir.IRBuilder(draft.append_basic_block())):
        return _kind_of(function(*map(_wrap, kinds, draft.args)))(*kinds)


def _emitter(function: Callable[..., Any]) -> Callable[..., Any]:
    def emit(context: Any, target: Any, signature: Any, values: Any) -> Any:
        with emitting_to(target):
            return _unwrap(context, function(*map(_wrap, signature.args, values)))

    return emit


def _wrap(kind: Any, value: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return tuple(_wrap(item, builder().extract_value(value, i)) for i, item in enumerate(kind))
    if isinstance(kind, PointerType):
        return Pointer(value, kind.element)
    if isinstance(kind, VectorType):
        return Vec(value, kind.element, kind.lanes)
    return None if kind == types.none else Vec(value, as_dtype(kind))


def _kind_of(result: Any) -> Any:
    if isinstance(result, tuple | list):
        return types.BaseTuple.from_types([_kind_of(item) for item in result])
    if isinstance(result, Pointer):
        return PointerType(result.dtype)
    if result is None:
        return types.none
    return from_dtype(result.dtype) if result.lanes == 1 else VectorType(result.dtype, result.lanes)


def _unwrap(context: Any, result: Any) -> Any:
    if isinstance(result, tuple | list):
        items = [_unwrap(context, item) for item in result]
        return context.make_tuple(builder(), _kind_of(result), items)
    return context.get_dummy_value() if result is None else result.value


def _allow_on_pointers(operation: Callable[..., Any], *operand_kinds: Any) -> None:
    def signature_for(kinds: tuple[Any, ...]) -> Any:
        on_pointer = isinstance(kinds[0], PointerType) and isinstance(kinds[1], types.Integer)
        return _signature(operation, kinds) if on_pointer else None

    _register(operation, signature_for, _emitter(operation), PointerType, *operand_kinds)


_allow_on_pointers(operator.add, types.Integer)
_allow_on_pointers(operator.iadd, types.Integer)
_allow_on_pointers(operator.getitem, types.Integer)
_allow_on_pointers(operator.setitem, types.Integer, types.Any)


def _body_signature(body: Any, arguments: Any) -> Any:
    return body.get_call_type(
        compiler.context.typing_context, (arguments, types.int64, types.int64), {}
    )


def _job_signature(kinds: tuple[Any, ...]) -> Any:
    _body_signature(*kinds)  # compiles the body
    return types.UniTuple(types.int64, 2)(*kinds)


def _emit_job(context: Any, caller: Any, signature: Any, values: Any) -> Any:
    word, inner = ir.IntType(64), _body_signature(*signature.args)
    frame = cgutils.alloca_once_value(caller, values[1])
    name = caller.module.get_unique_name("trampoline")
    trampoline = ir.Function(caller.module, ir.FunctionType(ir.VoidType(), [word] * 3), name)
    trampoline.linkage = "internal"
    inside = ir.IRBuilder(trampoline.append_basic_block())
    frame_address, chunk, thread = trampoline.args
    unpacked = inside.load(inside.inttoptr(frame_address, frame.type))
    compiled = signature.args[0].dispatcher.overloads[inner.args]
    context.add_linking_libs([compiled.library])
    context.call_internal_no_propagate(inside, compiled.fndesc, inner, [unpacked, chunk, thread])
    inside.ret_void()
    addresses = [caller.ptrtoint(pointer, word) for pointer in (trampoline, frame)]
    return context.make_tuple(caller, signature.return_type, addresses)


_register(tracing.job, _job_signature, _emit_job, types.VarArg(types.Any))


def declare_traced() -> None:
    """Tell Numba of the traced functions that were defined since the last compilation."""
    while tracing.undeclared:
        function = (stand_in := tracing.undeclared.pop()).traced
        _register(
            stand_in, partial(_signature, function), _emitter(function), types.VarArg(types.Any)
        )
