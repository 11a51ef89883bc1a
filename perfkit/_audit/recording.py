"""`record`, the way in: how the calls of each kind of function reach a tally."""

import builtins
import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from perfkit._audit.tally import Tally
from perfkit._machine.reads import attributes_of
from perfkit._measure.job import Function, require_function
from perfkit._results.calls import Calls
from perfkit._tuning.tunable import Tunable

_LAZY = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
_READS_ITS_CALLER = {"_getframe", "currentframe", "_frame_depth", "local_dict"}
_PLAIN_BUILTINS = (sorted, sum, min, max)
_open: set[int] = set()  # what is being recorded


@contextmanager
def record(function: Function | str, size_of: Function | None = None) -> Iterator[Calls]:
    """Note the sizes with which this process calls a function during a `with` block.

    The record is filled when the block ends. Pass it as `weights=` to `regret`, `best_threshold`,
    `audit`, a tunable's `tune`, `tuner` or `explore`. No argument is kept.

    Args:
        function: A function, or its dotted name.
        size_of: Gets as many of the call's leading arguments as it takes, and returns the work, or
            (x, y). By default it is `len`, or a tunable's own.
    """
    target = pkgutil.resolve_name(function) if isinstance(function, str) else function
    name = (
        function if isinstance(function, str) else getattr(target, "__qualname__", "the function")
    )
    require_function("function", target)
    if size_of is None:
        size_of = target._sizing.size_of if isinstance(target, Tunable) else len
    require_function("size_of", size_of)
    inner = getattr(target, "_implementation", target)  # NumPy's own, behind its dispatcher
    inner = inner.__func__ if isinstance(inner, MethodType) else inner
    _refuse_unsafe(name, inner, target)
    tally, calls = Tally(size_of, int(isinstance(target, MethodType))), Calls(name)
    watching: AbstractContextManager[None]
    if isinstance(inner, Tunable):
        watching = _through_tunable(inner, tally)
    elif isinstance(inner, FunctionType):
        watching = _through_code(inner, tally, target)
    else:
        watching = _through_names(name, target, tally)
    _open.add(id(inner))
    try:
        with watching:
            yield calls
    finally:
        _open.discard(id(inner))
        tally.write(calls)


def _refuse_unsafe(name: str, function: Any, target: Any) -> None:
    if {id(function), id(getattr(function, "_stands_for", None))} & _open:
        raise RuntimeError(f"{name} is being recorded already")
    code, is_builtin = (
        getattr(function, "__code__", None),
        getattr(function, "__self__", 0) is builtins,
    )
    is_dispatched = hasattr(target, "_implementation") and not code
    if isinstance(function, type | np.ufunc) or is_dispatched:
        cause = "other code tests for that very object"
    elif is_builtin and function not in _PLAIN_BUILTINS:
        cause = "Python itself relies on it"
    elif any(is_lazy(function) for is_lazy in _LAZY):
        cause = "its work is done after the call has returned"
    elif code and _READS_ITS_CALLER.intersection(code.co_names + code.co_varnames):
        cause = "it reads its caller's variables"
    else:
        return
    raise TypeError(f"{name} cannot be recorded, since {cause}. Record a function that calls it")


@contextmanager
def _through_code(function: FunctionType, tally: Tally, like: Function) -> Iterator[None]:
    """The function stays the same object, so every name for it is covered, and it still pickles."""
    code = function.__code__
    original = FunctionType(code, function.__globals__, closure=function.__closure__)
    function.__code__ = noting = tally.around(original, like).__code__
    try:
        yield
    finally:
        if function.__code__ is noting:  # a notebook may have reloaded it
            function.__code__ = code


@contextmanager
def _through_tunable(function: Tunable, tally: Tally) -> Iterator[None]:
    function._wrappers.append(wrap := functools.partial(tally.around, like=function))
    function._forget()
    try:
        yield
    finally:
        function._wrappers.remove(wrap)
        function._forget()


@contextmanager
def _through_names(name: str, function: Function, tally: Tally) -> Iterator[None]:
    """Compiled code cannot be changed, so the modules that name it get a stand-in."""
    methods: dict[str, Callable[..., Any]] = {
        "__call__": staticmethod(tally.around(function, function)),
        "_stands_for": staticmethod(function),
        "__getattr__": lambda _, key: getattr(function, key),
        "__eq__": lambda self, other: other is self or other is function,
        "__hash__": lambda _: hash(function),
        "__reduce__": lambda _: (pkgutil.resolve_name, (places[0],)),
    }
    stand_in = type(type(function).__name__, (), methods)()
    if not (places := _rename(function, stand_in)):
        raise TypeError(
            f"{name} cannot be recorded, since it is compiled and no module names it. Record a "
            "function that calls it"
        )
    try:
        yield
    finally:
        _rename(stand_in, function)


def _rename(old: object, new: object) -> list[str]:
    places = []
    for module_name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and not module_name.startswith("perfkit."):
            names = attributes_of(module)
            for key in [key for key, value in list(names.items()) if value is old]:
                names[key] = new
                places.append(f"{module_name}:{key}")
    return places
