"""The `jit` decorator: how every kernel is compiled, named and cached.

Compiled code works on raw pointers, which must have been checked first. Only a `builtin` makes
Python objects or raises.
"""

import ctypes
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import CodeType, EllipsisType, FunctionType, NoneType
from typing import Any, Generic, TypeVar, cast, overload

import numpy as np

from perfkit._machine.locks import loading
from perfkit._machine.progress import notice
from perfkit._runtime import cache as disk
from perfkit._runtime import imported_numba, linker

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_PLAIN = (NoneType, EllipsisType, int, float, complex, str, bytes, slice, np.dtype)
_METH_FASTCALL = 0x80
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class _Once(Generic[T]):
    """As `cached_property`, less the lock of Python 3.11's, which a forked child could inherit."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, owner: object, _kind: object = None) -> T:
        value: T = vars(owner).setdefault(self._compute.__name__, self._compute(owner))
        return value


@contextmanager
def _deferring_ctrl_c() -> Iterator[None]:
    """If it ended one of Numba's generators, every later compilation would fail."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    pressed: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: pressed.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            handler(*pressed[0])


def _compiler() -> Any:
    with loading:
        imported_numba()
        return import_module("perfkit._runtime.entries")


class _Jitted:
    """It becomes a function of Numba's only if something that calls it has to be compiled."""

    def __init__(self, function: FunctionType, arguments: str, is_inlined: bool = False) -> None:
        # The digest goes into the symbol's name, or the linker would merge a factory's variants.
        variant = disk.digest(_describe(function), arguments, is_inlined)
        self.name = function.__qualname__ = re.sub(r"\W", "", f"{function.__name__}_{variant}")
        self._function, self._arguments, self._is_inlined = function, arguments, is_inlined

    @_Once
    def _dispatcher(self) -> Any:
        return sys.modules["perfkit._runtime.entries"].Compiled(self._function, self._is_inlined)


class _Helper(_Jitted):
    @property
    def _numba_type_(self) -> Any:
        return self._dispatcher._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"{self._function.__name__} can only be called from compiled code")


class Entry(_Jitted):
    """A function that Python, or other compiled code, can call. It compiles on first use."""

    @_Once
    def _addresses(self) -> tuple[int, int]:
        code = disk.load(self.name)
        if code is None or linker.missing_for(code):  # Numba brings some functions along
            with _deferring_ctrl_c():
                compiler = _compiler()
                if code is None:
                    with notice("perfkit is compiling a kernel, only once"):
                        code = compiler.object_code(self._dispatcher, self.name, self._arguments)
                    disk.save(self.name, code)
            if missing := linker.missing_for(code):
                raise RuntimeError(
                    f"a kernel of perfkit needs {', '.join(missing)}, which this system's "
                    'libraries lack; impl="numpy" does without it'
                )
        return linker.linked(self.name, code)

    @_Once
    def call(self) -> Callable[..., Any]:
        """The compiled function, called from Python with no dispatch on types."""
        return _builtin_at(self._addresses[1], None)

    @property
    def address(self) -> int:
        """The compiled function as a C function pointer."""
        return self._addresses[0]


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def _definition_of(address: int) -> _MethodDefinition:
    definition = _MethodDefinition(b"compiled", address, _METH_FASTCALL, None)
    # A builtin reads its definition even while the interpreter shuts down.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    return definition


def _builtin_at(address: int, bound: object) -> Callable[..., Any]:
    definition = ctypes.addressof(_definition_of(address))
    return cast("Callable[..., Any]", _new_builtin(definition, bound, None))


def builtin(entry: Entry, bound: object) -> Callable[..., Any]:
    """An entry `(bound, arguments, count)`, all addresses, that returns a new reference."""
    return _builtin_at(entry.address, bound)


@overload
def jit(target: str, /) -> Callable[[Callable[..., Any]], Entry]: ...
@overload
def jit(target: F, /) -> F: ...
@overload
def jit(*, inline: bool) -> Callable[[F], F]: ...
def jit(target: Any = None, /, *, inline: bool = False) -> Any:
    """Compile a function with Numba.

    `@jit` makes a helper, which is linked into its callers; `@jit(inline=True)` one that is
    always inlined. `@jit("object int float")` names the argument types of an `Entry`, which is
    cached on disk. An `object` arrives as a pointer to the Python object's words.
    """
    if isinstance(target, str):
        return lambda function: Entry(function, target)
    if target is None:
        return lambda function: jit(function, inline=inline)  # type: ignore[call-overload]
    return _Helper(target, "", inline)


def _describe(value: Any) -> object:
    """What a function or a captured value contributes to compiled code, alike in any process."""
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, tuple):
        return [_describe(item) for item in value]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, _Jitted):
        return value.name
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _describe(value.co_consts)
    if hasattr(value, "traced"):
        return _describe(value.traced)
    if isinstance(value, FunctionType):
        captured = tuple(cell.cell_contents for cell in value.__closure__ or ())
        return value.__module__, _describe((value.__code__, value.__defaults__, captured))
    raise TypeError(f"compiled code captures a {type(value).__name__}, which has no cache key")
