"""What tells that the code which a rule was checked on has changed."""

import array
import hashlib
import re
import sys
import types
from collections import ChainMap, deque
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from perfkit._machine.reads import Reads, attributes_of, is_library
from perfkit._tuning.kinds import Naming

_MOST_OBJECTS, _MOST_WATCHED = 2000, 64  # the nearest that count, and that each call compares
_DEEPEST = 4  # of functions or containers that hold others, which may be in a circle
_MOST_ITEMS = 100_000  # of a larger container or array, this many stand for all
_QUICK_BYTES, _QUICK_ITEMS = 1024, 100  # of an array or a container that each call compares
_DICTS = (dict, types.MappingProxyType, ChainMap)
_ATOMS = (bool, int, float, complex, str, bytes, type(None))


class Fingerprint:
    """A digest of each value that the functions read, less those that they write themselves."""

    def __init__(self, functions: Iterable[Any], package: str, known: Iterable[str] = ()) -> None:
        """`known` are names from an earlier process, whose modules may not be loaded yet."""
        modules = {name.rpartition(".")[0] for name in known}
        self._reads = Reads(functions, _MOST_OBJECTS, package, modules)
        self._named = self._reads.constants()
        self.digests = {name: digest(_contents(read.value)) for name, read in self._named.items()}

    def without(self, state: Container[str]) -> dict[str, str]:
        return {n: self.digests[n] for n in self._reads.constants(state) if n in self.digests}

    def changed(self, digests: Mapping[str, Any]) -> list[str]:
        """A name that is missing has not been made yet, as by a `cached_property`."""
        return [name for name, then in digests.items() if self.digests.get(name, then) != then]

    def state(self, later: "Fingerprint", writers: Iterable[Any]) -> set[str]:
        """The names that running the functions, and the `writers`, has been seen to change."""
        theirs, changed = Reads(writers, _MOST_OBJECTS), later.changed(self.digests)
        written = {name for name, read in self._named.items() if theirs.writes(name, read)}
        # A plain name that holds another object now was assigned by the user.
        kept = (n for n in changed if "." in n or later._named[n].value is self._named[n].value)
        return written | {name for name in kept if not callable(self._named[name].value)}

    def adopt(self, later: "Fingerprint") -> None:
        """What is in modules that the functions imported only when they ran."""
        for name in later._named.keys() - self._named.keys():
            if isinstance(holder := later._named[name].holder, dict) and "__name__" in holder:
                self.digests[name] = later.digests[name]
        self._reads = later._reads

    def tests(self, names: Container[str], name: Naming) -> list[str]:
        """Source that is true for as long as these values stay. Large ones are not looked into."""
        found = []
        reads = (read for each, read in self._named.items() if each in names)
        watched = (read for read in reads if not _is_library(read.value, self._reads))
        for holder, key, value in islice(watched, _MOST_WATCHED):
            is_cell, then = isinstance(holder, types.CellType), name(value)
            now = f"{name(holder)}.cell_contents" if is_cell else f"{name(holder)}[{key!r}]"
            if type(value) in _ATOMS and holder is not None:
                is_equal = f"{now}.__class__ is {name(type(value))} and {now} == {then}"
                found.append(f"({now} is {then} or {is_equal})")
            elif (twin := _twin(value, _QUICK_ITEMS)) is not value:
                found.append(f"{then if holder is None else now} == {name(twin)}")
            elif holder is not None:
                found.append(f"{now} is {then}")
            if type(value) is np.ndarray and value.nbytes <= _QUICK_BYTES:
                found.append(f"{then}.tobytes() == {name(value.tobytes())}")
        return found


def digest(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def _is_library(value: Any, reads: Reads) -> bool:
    return isinstance(value, types.ModuleType) and not reads.is_own(value)


def _twin(value: Any, most: int) -> Any:
    """A copy of a small container and of those in it. Anything else is its own twin."""
    if not isinstance(value, list | dict | set) or len(value) > most:
        return value
    if isinstance(value, set):
        return set(value)
    inner = partial(_twin, most=(most - 1) // (len(value) or 1))
    return (
        {k: inner(v) for k, v in value.items()} if isinstance(value, dict) else [*map(inner, value)]
    )


def _contents(value: Any, depth: int = 0) -> Any:
    """The same in every process, so with no address and no order that hashing decides."""
    if type(value) in _ATOMS:
        return hex(value) if type(value) is int else value  # a long one has no decimal text
    kind, inner = type(value).__name__, partial(_contents, depth=depth + 1)
    if depth > _DEEPEST:
        return kind
    with suppress(Exception):  # a stranger's object may fail on any question
        if isinstance(value, types.FunctionType):  # its closure has digests of its own
            defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
            return described((value.__code__, *(d for d in defaults if type(d) in _ATOMS)))
        if isinstance(value, set | frozenset):
            return sorted(map(ascii, map(inner, value))) if len(value) < _MOST_ITEMS else len(value)
        if isinstance(value, (*_DICTS, list, tuple, deque, array.array)):
            items = value.items() if isinstance(value, _DICTS) else value
            step = 1 + len(value) // _MOST_ITEMS
            return kind, len(value), [inner(each) for each in islice(items, 0, None, step)]
        if isinstance(value, type | types.ModuleType):
            return value.__name__
        if isinstance(value, partial):
            return inner((value.func, value.args, value.keywords))
        if isinstance(value, property | types.MethodType):
            return inner(value.fget if isinstance(value, property) else value.__func__)
        if wrapped := getattr(value, "__wrapped__", None) or getattr(value, "pyfunc", None):
            return inner(wrapped)
        if hasattr(value, "tocoo"):
            return inner((value.shape, value.tocoo().data, *value.tocoo().coords))
        if hasattr(value, "__array__"):
            data = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
            some = data.flat[:: 1 + data.size // _MOST_ITEMS]
            held = inner(some.tolist()) if data.dtype.hasobject else some.tobytes().hex()
            return kind, str(data.dtype), data.shape, digest(held)
        if isinstance(getattr(value, "__self__", None), re.Pattern | str | bytes):
            return value.__name__, inner(value.__self__)
        if isinstance(value, bytearray | Enum | re.Pattern | range) or _is_value(value):
            return repr(value)
        return getattr(value, "__name__", kind), inner(_held_by(value, depth))
    return kind


def _held_by(value: Any, depth: int) -> list[Any]:
    """Those attributes that have no digest of their own. Of a library's object, only its arrays."""
    slots = [k for kind in type(value).__mro__ for k in vars(kind).get("__slots__", ())]
    held = [getattr(value, key, None) for key in slots if not key.startswith("__")]
    module = str(type(value).__module__)
    if is_library(module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None)):
        return [
            each for each in (*held, *attributes_of(value).values()) if type(each) is np.ndarray
        ]
    return [*held, *(attributes_of(value).values() if depth else ())]


def _is_value(value: Any) -> bool:
    """Such as a `Decimal`, a date, a path or a dtype."""
    kind: Any = type(value)
    is_hashed = kind.__hash__ not in (None, object.__hash__) and kind.__eq__ is not object.__eq__
    return is_hashed and not callable(value) and not re.search(r" at 0x|\{", repr(value))


def described(value: Any, depth: int = 0) -> Any:
    """Compiled code, which a notebook's cell has too, and which a comment does not change.

    It is the same in every process, so it holds no address and no order that hashing decides.
    """
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_names, described(value.co_consts, depth)]
    if isinstance(value, tuple):
        return [described(each, depth) for each in value]
    if isinstance(value, frozenset):
        return sorted(ascii(described(each, depth)) for each in value)
    if isinstance(value, int | float | complex | str | bytes):
        return value
    if not callable(value) or depth > _DEEPEST:
        return type(value).__name__
    if isinstance(value, partial):
        return described((value.func, value.args, *value.keywords.items()), depth + 1)
    if isinstance(function := getattr(value, "__func__", value), types.FunctionType):
        parts = [function.__code__, function.__defaults__, *(function.__kwdefaults__ or {}).items()]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # it is empty until its name is assigned
                parts.append(cell.cell_contents)
        return described(tuple(parts), depth + 1)
    inner = getattr(value, "__wrapped__", None) or type(value).__call__
    is_python = isinstance(inner, types.FunctionType)
    return described(inner, depth + 1) if is_python else getattr(value, "__name__", "")
