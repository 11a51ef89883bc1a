"""`traced` lets jitted code call a Python function over vectors and pointers.

Numba compiles the loops and the scalar arithmetic; traced functions supply the vector
instructions inside them. Values cross as numbers, pointers, vectors and tuples of these.
"""

import inspect
import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import NativeValue, intrinsic, lower_builtin, models, register_model, unbox
from numba.np.numpy_support import as_dtype, from_dtype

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


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make `function` callable from jitted code, where its instructions are inlined."""

    @wraps(function)
    def resolve(typing_context: Any, *kinds: Any) -> Any:
        return _signature(function, kinds), _emitter(function)

    # Numba reads the parameters from here, and takes the first one to be its own.
    resolve.__signature__ = _with_context_parameter(function)  # type: ignore[attr-defined]
    wrapped = intrinsic(resolve)
    wrapped.traced = function
    return wrapped  # type: ignore[no-any-return]


def _with_context_parameter(function: Callable[..., Any]) -> Any:
    own = inspect.signature(function).parameters
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return inspect.Signature([inspect.Parameter(name, kind) for name in ("_context", *own)])


def _signature(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    """Find the result type by tracing into a module that is thrown away."""
    kinds = tuple(types.unliteral(kind) for kind in kinds)
    parameters = [cpu_target.target_context.get_value_type(kind) for kind in kinds]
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
    def generic(self: Any, kinds: tuple[Any, ...], keywords: Any) -> Any:
        on_pointer = isinstance(kinds[0], PointerType) and isinstance(kinds[1], types.Integer)
        return _signature(operation, kinds) if on_pointer else None

    infer_global(operation)(type("PointerOperation", (AbstractTemplate,), {"generic": generic}))
    lower_builtin(operation, PointerType, *operand_kinds)(_emitter(operation))


_allow_on_pointers(operator.add, types.Integer)
_allow_on_pointers(operator.iadd, types.Integer)
_allow_on_pointers(operator.getitem, types.Integer)
_allow_on_pointers(operator.setitem, types.Integer, types.Any)


def stack_array(dtype: np.dtype, count: int) -> Callable[[], Pointer]:
    """A function that gives its jitted caller `count` uninitialised values on the stack."""

    @traced
    def allocate() -> Pointer:
        with builder().goto_entry_block():
            memory = builder().alloca(ir.ArrayType(llvm_type(dtype), count))
        memory.align = 64
        return Pointer(builder().bitcast(memory, cgutils.voidptr_t), dtype)

    return allocate
