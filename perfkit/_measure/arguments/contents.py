"""What a value holds, and what a kernel refers to."""

import dataclasses
import dis
import functools
import gc
import types
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from perfkit._measure.arguments.copies import ATOMS

# A walk looks at this many objects at most, the outermost first.
_MOST_OBJECTS = 20_000
_DEEPEST = 12
_CONTAINERS = (list, tuple, set, frozenset, deque)
# These lead to the whole program.
_CODE = (type, types.ModuleType, types.FunctionType, types.FrameType, types.GeneratorType)


def items_in(value: object) -> Iterator[Any]:
    """The value, and what its tuples, lists, sets, mappings and dataclasses hold."""
    return _walk(value, _items)


def objects_in(value: object) -> Iterator[Any]:
    """The value, and whatever it holds in any kind of object."""
    return _walk(value, _referents)


def holds(value: object, sought: object) -> bool:
    """By identity, and for numbers and text too."""
    parts = (part for each in objects_in(value) for part in [each, *gc.get_referents(each)])
    return any(part is sought for part in parts)


def objects_used(kernel: object) -> Iterator[Any]:
    """The kernel, what it wraps, and what its code names. The functions it calls are not read."""
    yield kernel
    if isinstance(kernel, functools.partial | types.MethodType):
        yield from objects_used(getattr(kernel, "__func__", None) or getattr(kernel, "func", None))
    elif isinstance(kernel, types.FunctionType):
        names = kernel.__code__.co_names
        found = [kernel.__globals__[name] for name in names if name in kernel.__globals__]
        found += [*kernel.__code__.co_consts, *(kernel.__defaults__ or ())]
        found += gc.get_referents(*kernel.__closure__ or ())
        modules = [vars(each) for each in found if isinstance(each, types.ModuleType)]
        yield from found
        yield from (module[name] for module in modules for name in names if name in module)


def only_forwards(kernel: object) -> bool:
    """Whether it makes a single call, and returns what that gives."""
    if not isinstance(kernel, types.FunctionType):
        return False
    steps = [step.opname for step in dis.get_instructions(kernel)]
    calls = [place for place, step in enumerate(steps) if step.startswith("CALL")]
    return calls == [len(steps) - 2]


def _walk(value: object, children: Callable[[Any], Iterable[Any]]) -> Iterator[Any]:
    level, seen = [value], {id(value): value}  # holding each object keeps its id its own
    for _ in range(_DEEPEST):
        yield from level
        deeper = []
        for child in (child for each in level for child in children(each)):
            if type(child) not in ATOMS and id(child) not in seen:
                if len(seen) >= _MOST_OBJECTS:
                    break
                seen[id(child)] = child
                deeper.append(child)
        if not (level := deeper):
            return


def _items(value: Any) -> Iterable[Any]:
    try:
        if isinstance(value, dict | types.MappingProxyType):
            value = list(value.values())
        elif isinstance(value, Mapping):  # reading its values may do work, as in a file or a shelf
            value = [each for each in _referents(value) if isinstance(each, dict)]
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
        is_worth_it = isinstance(value, _CONTAINERS) and not ATOMS.issuperset(map(type, value))
    except Exception:  # asking a proxy for its class runs its code
        return ()
    return value if is_worth_it else ()


def _referents(value: Any) -> Iterable[Any]:
    """Goes by types alone, since any question to a stranger's object may run code or fail."""
    if issubclass(type(value), _CODE) or hasattr(type(value), "block_until_ready"):
        return ()
    if type(value) in _CONTAINERS:
        return _items(value)
    if getattr(type(value), "__module__", "") == "numpy":
        is_boxed = isinstance(value, np.ndarray) and value.dtype == object
        return value.flat if is_boxed else ()
    return gc.get_referents(value)
