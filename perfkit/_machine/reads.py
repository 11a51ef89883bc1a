"""What a user's functions read: helpers, globals, closures, and attributes of their own objects."""

import dis
import functools
import gc
import importlib
import importlib.util
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

_MOST_OBJECTS, _MOST_ITEMS = 5000, 100
_WRAPPED = ("__wrapped__", "pyfunc", "_variants")  # of a decorator, np.vectorize and a tunable
_ATOMS = (int, float, complex, str, bytes, type(None))
_MUTATORS = """add append appendleft clear discard extend fill insert move_to_end pop popitem
    popleft put remove setdefault update""".split()  # noqa: SIM905


class Read(NamedTuple):
    """`holder[key]`, the contents of a cell, or a default, which has no holder."""

    holder: Mapping[str, Any] | CellType | None
    key: str
    value: Any

    @property
    def place(self) -> tuple[int, str]:
        return id(self.value if self.holder is None else self.holder), self.key


class Reads:
    """Code in installed libraries is not entered, unless it is in `package`.

    Attributes:
        named: Each value by a name that is the same in every process.
        objects: Those values, and the first few that each container holds.
    """

    def __init__(self, functions: Iterable[object], package: str = "") -> None:
        self.named: dict[str, Read] = {}
        self.objects: dict[int, Any] = {}
        self._package = package
        self._attributes: set[str] = set()
        self._namespaces: list[tuple[str, Mapping[str, Any], bool]] = []
        self._places: set[tuple[int, str]] = set()
        self._written: set[tuple[int, str]] = set()  # an attribute of anything has the holder 0
        self._waiting: deque[tuple[str, Any]] = deque(("", each) for each in functions)
        while self._waiting:
            while self._waiting:
                name, value = self._waiting.popleft()
                if self._is_new(value):
                    self.objects[id(value)] = value
                    with suppress(Exception):  # an odd object must not fail the user's call
                        self._enter(name, value)
            self._read_attributes()

    def writes(self, name: str, read: Read) -> bool:
        """Whether this code assigns to it or into it, as it does to a counter or a cache."""
        return read.place in self._written or ("." in name and (0, read.key) in self._written)

    def is_own(self, value: Any) -> bool:
        """Of a function, a class or a module."""
        if isinstance(value, FunctionType):
            module, file = value.__globals__.get("__name__"), value.__code__.co_filename
            return self._is_own(str(module), file)
        is_module = issubclass(type(value), ModuleType)
        name = str(attributes_of(value).get("__name__") if is_module else value.__module__)
        module = value if is_module else sys.modules.get(name)
        return self._is_own(name, attributes_of(module).get("__file__"))

    def _is_new(self, value: object) -> bool:
        is_known = id(value) in self.objects or issubclass(type(value), _ATOMS)
        return not is_known and len(self.objects) < _MOST_OBJECTS

    def _is_own(self, module: str, file: str | None) -> bool:
        top = module.partition(".")[0]
        return top == self._package or not is_library(top, file)

    def _enter(self, name: str, value: Any) -> None:
        """Goes by types, since any question to a stranger's object may run code or fail."""
        kind = type(value)
        inside: Iterable[Any] = ()
        if kind is FunctionType and self.is_own(value):
            self._read_function(value)
        elif kind is FunctionType:  # which may be a library's decorator around a user's function
            inside = filter(callable, gc.get_referents(*value.__closure__ or ()))
        elif issubclass(kind, type | ModuleType):
            if self.is_own(value):
                is_class = isinstance(value, type)
                self._namespaces.append((value.__name__, vars(value), is_class))
                self._waiting += [("", base) for base in (value.__bases__ if is_class else ())]
            elif issubclass(kind, ModuleType):
                self._namespaces.append(("", attributes_of(value), False))
            return
        elif issubclass(kind, functools.partial):
            inside = value.func, *value.args, *value.keywords.values()
        elif kind is MethodType:
            inside = [value.__func__]
            self._waiting.append((type(value.__self__).__name__, value.__self__))
        elif issubclass(kind, property | staticmethod | classmethod | functools._lru_cache_wrapper):
            inside = gc.get_referents(value)
        elif issubclass(kind, dict):
            inside = islice(dict.values(value), _MOST_ITEMS)
        elif kind in (list, tuple, deque) or issubclass(kind, tuple):
            inside = islice(value, _MOST_ITEMS)
        attributes = attributes_of(value)
        wrapped = [attributes[key] for key in _WRAPPED if key in attributes]
        self._waiting += [("", each) for each in (*inside, *wrapped, kind)]
        is_plain = kind in (FunctionType, SimpleNamespace) or kind.__module__ == "argparse"
        if name and attributes and (is_plain or self.is_own(kind)):
            self._namespaces.append((name, attributes, False))

    def _read_function(self, function: FunctionType) -> None:
        code, names = function.__code__, function.__globals__
        used = _used_by(code)
        self._attributes |= used.attributes
        self._written |= {(0, key) for key in used.written_attributes}
        # A method reaches the rest of its class through an argument.
        outer = function.__qualname__.partition(".")[0] if "." in function.__qualname__ else ""
        keys = [*used.globals, *[outer] * isinstance(names.get(outer), type)]
        reads = [Read(names, key, names[key]) for key in keys if key in names]
        for key, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is empty until its name is assigned
                reads.append(Read(cell, key, cell.cell_contents))
        parameters = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(parameters, reversed(function.__defaults__ or ()), strict=False))
        defaults |= function.__kwdefaults__ or {}
        reads += [Read(None, k, v) for k, v in defaults.items() if not isinstance(v, _ATOMS)]
        for read in reads:
            self._written.update([read.place] * (read.key in used.written))
            self._add(read.key, read)
        for module in used.imports:
            # One that is imported inside a function may not be loaded yet.
            with suppress(Exception):
                module = importlib.util.resolve_name(module, names.get("__package__"))
                top = module.partition(".")[0]
                spec = None if top in sys.modules else importlib.util.find_spec(top)
                if self._is_own(top, spec.origin) if spec else self.is_own(sys.modules[top]):
                    importlib.import_module(module)
                self._waiting.append(("", sys.modules[module]))

    def _read_attributes(self) -> None:
        """Only those that some code names. Python calls a class's special methods unnamed."""
        for owner, namespace, is_class in self._namespaces:
            if not owner:  # a library's, which is not the user's to edit
                keys = sorted(self._attributes & namespace.keys())
                self._waiting += [("", namespace[k]) for k in keys if self._is_new(namespace[k])]
            for key, value in list(namespace.items()) if owner else ():
                is_special = is_class and key[:2] == "__" and isinstance(value, FunctionType)
                if is_special or (key in self._attributes and key[:2] != "__"):
                    self._add(f"{owner}.{key}", Read(namespace, key, value))

    def _add(self, name: str, read: Read) -> None:
        if read.place not in self._places:
            while name in self.named:
                name += "'"
            self._places.add(read.place)
            self.named[name] = read
            self._waiting.append((name, read.value))


def attributes_of(value: object) -> dict[str, Any]:
    """Any other way of asking would wake a lazy module."""
    try:
        found = object.__getattribute__(value, "__dict__")
    except Exception:
        return {}
    return found if isinstance(found, dict) else {}


@functools.cache
def is_library(package: str, file: str | None) -> bool:
    """Whether code is Python's, perfkit's or installed. A notebook's is in no file or a new one."""
    if package.endswith("perfkit") or file is None:
        return package.endswith("perfkit") or package in sys.stdlib_module_names
    path = Path(file)
    is_pythons = file.startswith("<frozen") or path.is_relative_to(sysconfig.get_path("stdlib"))
    return is_pythons or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


class _Used(NamedTuple):
    globals: list[str]
    attributes: set[str]
    imports: list[str]
    written: set[str]  # of its variables, those that it assigns to or into
    written_attributes: set[str]


@functools.lru_cache(1024)
def _used_by(code: CodeType) -> _Used:
    used = _Used([], set(), [], set(), set())
    for each in _codes(code):
        steps = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        # In `a.b[k] = v` or `a.b.append(v)`, reading `a` and `b` starts where the change does.
        changes = {
            _start(step): step.offset
            for step in steps
            if step.opname in ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_ATTR")
            or (step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _MUTATORS)
        }
        for place, step in enumerate(steps):
            action, name = step.opname, step.argval
            is_changed = step.offset < changes.get(_start(step), 0)
            if action in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL"):
                used.globals.append(name)
            if action in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "IMPORT_FROM"):
                used.attributes.add(name)
                if (is_changed or action == "STORE_ATTR") and "init__" not in each.co_name:
                    used.written_attributes.add(name)
            elif action == "IMPORT_NAME":
                used.imports.append("." * steps[place - 2].argval + name)
            elif action in ("STORE_GLOBAL", "STORE_DEREF"):
                used.written.add(name)
            elif is_changed and action.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")):
                used.written.add(name[0] if isinstance(name, tuple) else name)
    return used


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        yield from _codes(each) if isinstance(each, CodeType) else ()


def _start(step: dis.Instruction) -> object:
    at = step.positions
    return (at.lineno, at.col_offset) if at and at.col_offset is not None else step.offset
