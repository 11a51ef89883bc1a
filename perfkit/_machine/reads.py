"""What a user's functions read: helpers, globals, closures, and attributes of their own objects."""

import dis
import functools
import gc
import sys
import sysconfig
from collections import defaultdict, deque
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from importlib.util import resolve_name
from itertools import islice, pairwise
from pathlib import Path
from types import (
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

_MOST_ITEMS = 100  # of a container
# What decorators, `np.vectorize`, `singledispatch` and a tunable call.
_WRAPPED = ("__wrapped__", "func", "pyfunc", "registry", "_variants")
_IN_A_CACHE = "a cache"  # the origin of what `functools` remembers
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_ATOMS = (int, float, complex, str, bytes, type(None))
_MUTATORS = """append appendleft clear discard extend fill insert move_to_end pop popitem popleft
    put remove setdefault update""".split()  # noqa: SIM905


class Read(NamedTuple):
    """`holder[key]`, the contents of a cell, or a default, which has no holder."""

    holder: Mapping[str, Any] | CellType | None
    key: str
    value: Any

    @property
    def place(self) -> tuple[int, str]:
        return id(self.value if self.holder is None else self.holder), self.key


class _Found(NamedTuple):
    value: Any
    origin: str  # the last name on the way to it
    name: str = ""  # its own


class _Namespace(NamedTuple):
    owner: str
    names: Mapping[str, Any]
    origin: str


class Reads:
    """Code in installed libraries is not entered, unless it is in `package`.

    It finds the nearest `most` objects, since a checkout of a large library is the user's own too.
    A module that a function imports when it runs is imported now only if it is in `modules`.

    Attributes:
        named: Each value by a name that is the same in every process.
        objects: Those values, and the first few that each container holds.
    """

    def __init__(
        self,
        functions: Iterable[object],
        most: int = 150,
        package: str = "",
        modules: Container[str] = (),
    ) -> None:
        self.named: dict[str, Read] = {}
        self.objects: dict[int, Any] = {}
        self._most, self._package, self._modules = most, package, modules
        self._attributes: set[str] = set()
        self._namespaces: list[_Namespace] = []
        self._dicts: list[tuple[Mapping[Any, Any], int]] = []  # and their lengths
        self._places: set[tuple[int, str]] = set()
        self._origins: dict[str, str] = {}  # for each name, the name that led to it
        self._written: set[tuple[int, str]] = set()  # an attribute of anything has the holder 0
        self._waiting = deque(_Found(each, "") for each in functions)
        while self._waiting:
            while self._waiting:
                if self._is_new((found := self._waiting.popleft()).value):
                    self.objects[id(found.value)] = found.value
                    with suppress(Exception):  # an odd object must not fail the user's call
                        self._enter(*found)
            if len(self.objects) < most:
                self._read_attributes()

    def is_current(self) -> bool:
        """Whether a new search would find the same objects, as far as a quick look can tell."""
        for holder, key, value in self.named.values():
            now = holder.get(key) if isinstance(holder, dict) else value
            now = next(iter(gc.get_referents(holder)), None) if type(holder) is CellType else now
            if now is not value and not issubclass(type(now), _ATOMS):
                return False
        return all(len(each) == length for each, length in self._dicts)

    def writes(self, name: str, read: Read) -> bool:
        """Whether this code assigns to it or into it, as it does to a counter or a cache."""
        return read.place in self._written or ("." in name and (0, read.key) in self._written)

    def constants(self, state: Container[str] = ()) -> dict[str, Read]:
        """Less what the code writes or is in `state`, and whatever was found inside those."""
        left_out = {_IN_A_CACHE}
        for name, read in self.named.items():
            if name in state or self.writes(name, read) or self._origins[name] in left_out:
                left_out.add(name)
        return {name: read for name, read in self.named.items() if name not in left_out}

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
        return not is_known and len(self.objects) < self._most

    def _is_own(self, module: str, file: str | None) -> bool:
        top = module.partition(".")[0]
        return top == self._package != "perfkit" or not is_library(top, file)

    def _enter(self, value: Any, origin: str, name: str) -> None:
        """Goes by types, since any question to a stranger's object may run code or fail."""
        kind, attributes = type(value), attributes_of(value)
        inside: Iterable[Any] = ()
        if kind is FunctionType and self.is_own(value):
            if origin and not name:
                self._add(f"{value.__name__}()", Read(None, "", value), origin)
            self._read_function(value, origin)
        elif kind is FunctionType:  # which may be a library's decorator around a user's function
            inside = filter(callable, gc.get_referents(*value.__closure__ or ()))
        elif issubclass(kind, type | ModuleType):
            if issubclass(kind, type) and self.is_own(value):
                self._namespaces.append(_Namespace(value.__name__, vars(value), origin))
                self._waiting += [_Found(base, origin) for base in value.__bases__]
            return
        elif issubclass(kind, functools.partial):
            inside = value.func, *value.args, *value.keywords.values()
        elif kind is MethodType:
            inside = [value.__func__]
            self._waiting.append(_Found(value.__self__, origin, type(value.__self__).__name__))
        elif issubclass(kind, property | staticmethod | classmethod):
            inside = gc.get_referents(value)
        elif issubclass(kind, dict | MappingProxyType):
            inside = islice(value.values(), _MOST_ITEMS)
            self._dicts.append((value, len(value)))
        elif kind in (list, deque) or issubclass(kind, tuple):
            inside = islice(value, _MOST_ITEMS)
        wrapped = [attributes[key] for key in _WRAPPED if key in attributes]
        held = (each for each in (*inside, *wrapped, kind) if not issubclass(type(each), _ATOMS))
        self._waiting += [_Found(each, origin) for each in held]
        if kind is functools._lru_cache_wrapper:
            kept = [each for each in gc.get_referents(value) if each is not attributes]
            self._waiting += [_Found(each, _IN_A_CACHE) for each in kept]
        is_plain = kind in (FunctionType, SimpleNamespace) or kind.__module__ == "argparse"
        if name and attributes and (is_plain or self.is_own(kind)):
            self._namespaces.append(_Namespace(name, attributes, origin))

    def _read_function(self, function: FunctionType, origin: str) -> None:
        code, names = function.__code__, function.__globals__
        used = used_by(code)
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
            self._add(read.key, read, origin)
        modules = [read.value for read in reads if issubclass(type(read.value), ModuleType)]
        for name in used.imports:
            with suppress(Exception):
                if (name := resolve_name(name, names.get("__package__"))) in self._modules:
                    import_module(name)
                modules.append(sys.modules[name])
        for module in modules:  # which grows by submodules
            inside, is_own = attributes_of(module), self.is_own(module)
            self._waiting.append(_Found(module, origin))
            for key in sorted(used.attributes & inside.keys()):
                read = Read(inside, key, inside[key])
                if issubclass(type(read.value), ModuleType):
                    modules += [read.value] * (read.value not in modules)
                elif is_own:
                    self._add(f"{inside['__name__']}.{key}", read, origin)
                else:
                    self._waiting.append(_Found(read.value, origin))

    def _read_attributes(self) -> None:
        """Only those that some code names. Python calls a class's special methods unnamed."""
        for owner, namespace, origin in self._namespaces:
            for key, value in list(namespace.items()):
                if type(value) is FunctionType if key[:2] == "__" else key in self._attributes:
                    self._add(f"{owner}.{key}", Read(namespace, key, value), origin)

    def _add(self, name: str, read: Read, origin: str) -> None:
        if read.place not in self._places:
            while name in self.named:
                name += "'"
            self._places.add(read.place)
            self.named[name], self._origins[name] = read, origin
            self._waiting.append(_Found(read.value, name, name))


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


@functools.lru_cache(2048)
def used_by(code: CodeType) -> _Used:
    used = _Used([], set(), [], set(), set())
    for each in _codes(code):
        steps = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        for place, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL"):
                used.globals.append(step.argval)
            elif step.opname in (*_ATTRIBUTE_LOADS, "STORE_ATTR", "IMPORT_FROM"):
                used.attributes.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                used.imports.append("." * steps[place - 2].argval + step.argval)
            if step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                used.written.add(step.argval)
        for variable, *attributes in _targets(each, steps):
            if not attributes:
                used.written.add(variable)
            # Any other local variable holds an object of the call's own.
            elif variable not in each.co_varnames[1:] and "init__" not in each.co_name:
                used.written_attributes.add(attributes[-1])
        for load, store in pairwise(steps):  # as in `counts = COUNTS`
            is_alias = load.opname in ("LOAD_GLOBAL", "LOAD_DEREF") and store.opname == "STORE_FAST"
            if is_alias and store.argval in used.written:
                used.written.add(load.argval)
    return used


def _targets(code: CodeType, steps: list[dis.Instruction]) -> Iterator[list[str]]:
    """The names `a` and `b` for each `a.b = v`, `a.b[k] = v`, `a.b.append(v)` or `out=a.b`.

    In the source, reading each of them starts where the whole target does.
    """
    names: dict[object, list[str]] = defaultdict(list)
    for before, step in pairwise(steps):
        action, read = step.opname, names[_start(step)]
        is_call = action in _ATTRIBUTE_LOADS and step.argval in _MUTATORS
        if read and (is_call or action in ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")):
            yield read
        elif action in ("KW_NAMES", "LOAD_CONST") and step.arg is not None:
            keywords, given = code.co_consts[step.arg], names[_start(before)]
            if type(keywords) is tuple and keywords[-1:] == ("out",) and given:
                yield given
        elif read and action == "STORE_ATTR":
            yield [*read, step.argval]
        elif action.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", *_ATTRIBUTE_LOADS)):
            read.append(step.argval[0] if isinstance(step.argval, tuple) else step.argval)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        yield from _codes(each) if isinstance(each, CodeType) else ()


def _start(step: dis.Instruction) -> object:
    at = step.positions
    return (at.lineno, at.col_offset) if at and at.col_offset is not None else step.offset
