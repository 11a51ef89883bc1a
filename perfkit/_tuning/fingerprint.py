"""What tells that the code which a rule was checked on has changed."""

import hashlib
import re
import types
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from perfkit._machine.reads import Read, Reads
from perfkit._tuning.kinds import Naming

_DEEPEST = 4  # of functions or containers that hold others, which may be in a circle
_MOST_ITEMS = 100_000  # of a larger container or array, this many stand for all
_QUICK_BYTES, _QUICK_CHARACTERS = 1024, 500  # an array, or a container's text, that a call compares
_ATOMS = (bool, int, float, complex, str, bytes, type(None))


class Fingerprint:
    """A digest of each value that the functions read, less those that they write themselves."""

    def __init__(self, functions: Iterable[Any], package: str) -> None:
        self._reads = reads = Reads(functions, package)
        self._named = {n: read for n, read in reads.named.items() if not reads.writes(n, read)}
        self.digests = {name: digest(_contents(read.value)) for name, read in self._named.items()}

    def changed(self, digests: Mapping[str, Any]) -> list[str]:
        return [name for name, then in digests.items() if self.digests.get(name) != then]

    def state(self, later: "Fingerprint", writers: Iterable[Any]) -> set[str]:
        """The names that running the functions, and the `writers`, has been seen to change."""
        theirs = Reads(writers)
        return {
            name
            for name, read in self._named.items()
            if theirs.writes(name, read)
            or (name in later.changed({name: self.digests[name]}) and later._holds(name, read))
        }

    def tests(self, names: Iterable[str], name: Naming) -> list[str]:
        """Source that is true for as long as these values stay. Large ones are not looked into."""
        found = []
        for holder, key, value in (self._named[each] for each in names if each in self._named):
            is_cell = isinstance(holder, types.CellType)
            now = f"{name(holder)}.cell_contents" if is_cell else f"{name(holder)}[{key!r}]"
            now = name(value) if holder is None else now
            if _is_plain(value, _QUICK_CHARACTERS) and value == (twin := deepcopy(value)):
                found.append(f"{now} == {name(twin)}")
            elif type(value) is np.ndarray and value.nbytes <= _QUICK_BYTES:
                found += [f"{now} is {name(value)}", f"{now}.tobytes() == {name(value.tobytes())}"]
            elif not isinstance(value, types.ModuleType) or self._reads.is_own(value):
                found.append(f"{now} is {name(value)}")
        return found

    def _holds(self, name: str, read: Read) -> bool:
        """The same object. A name that was assigned meanwhile was assigned by the user."""
        return name in self._named and self._named[name].value is read.value


def digest(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]


def _is_plain(value: Any, longest: int) -> bool:
    """Whether it is small, and `==` compares all of it."""
    if type(value) in _ATOMS or isinstance(value, np.generic):
        return True
    if type(value) not in (list, tuple, set, frozenset, dict) or 3 * len(value) > longest:
        return False
    items = value.values() if type(value) is dict else value
    return all(_is_plain(each, longest // len(value) - 2) for each in items)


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
        if isinstance(value, dict | list | tuple | deque):
            items = value.items() if isinstance(value, dict) else value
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
            array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
            some = array.flat[:: 1 + array.size // _MOST_ITEMS]
            held = inner(some.tolist()) if array.dtype.hasobject else some.tobytes().hex()
            return kind, str(array.dtype), array.shape, digest(held)
        if isinstance(value, bytearray | Enum | re.Pattern | range) or _is_value(value):
            return repr(value)
        # The attributes of an object that has a name of its own are read one by one.
        return getattr(value, "__name__", kind), inner(vars(value)) if depth else None
    return kind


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
