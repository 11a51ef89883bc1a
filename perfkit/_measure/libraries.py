"""Which libraries a kernel uses: those that its code names, and those that its data comes from.

It is read from objects after a call. Watching the call itself would slow it.
"""

import dis
import gc
import inspect
import re
import sys
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from importlib.machinery import ExtensionFileLoader
from itertools import islice
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from perfkit._machine.facts import installed_version
from perfkit._measure.arguments.copies import ATOMS

_MOST_OBJECTS, _MOST_ITEMS = 2_000, 50  # in all, and of one container
# Their objects hold or wrap a user's. Python's others, such as a logger, lead to the whole program.
_HOLDERS = ("builtins", "collections", "functools", "types", "perfkit")
# Libraries that work behind these modules, and that no object shows.
_BEHIND = {
    "jaxlib": "jax",
    "perfkit._ops": "numba",
    "perfkit._backends.with_numexpr": "numexpr",
    "perfkit._backends.with_onednn": "onednn-cpu-gomp",
    "perfkit._backends.with_scipy": "scipy",
}


def libraries_of(*values: object) -> dict[str, str]:
    """Their versions by name, given a kernel, its arguments and its answer."""
    modules: set[str] = set()
    waiting, seen = deque(values), {id(value): value for value in values}
    while waiting:
        with suppress(Exception):  # an odd object must not fail a kernel
            module = _module_of(value := waiting.popleft())
            modules.add(module)
            for part in _parts(value, module):
                if type(part) not in ATOMS and id(part) not in seen and len(seen) < _MOST_OBJECTS:
                    seen[id(part)] = part
                    waiting.append(part)
    found = dict(map(_library, modules))
    for prefix, name in _BEHIND.items():
        if any(module.startswith(prefix) for module in modules):
            found[name] = installed_version(name)
    return {name: version for name, version in found.items() if version}


def _module_of(value: Any) -> str:
    kind = type(value)
    if issubclass(kind, ModuleType):
        return str(_names_in(value)["__name__"])
    if kind is FunctionType:
        return str(value.__globals__.get("__name__"))
    if kind is np.ufunc or kind.__name__ == "fortran":
        return _extension_with(value)
    has_own = kind is BuiltinFunctionType or issubclass(kind, type) or "cython" in kind.__name__
    return str((value if has_own else kind).__module__ or "builtins")


def _parts(value: Any, module: str) -> Iterable[Any]:
    """A library's code is not read, since it names much that a call never reaches."""
    kind, top = type(value), module.partition(".")[0]
    is_users = top not in sys.stdlib_module_names and not _is_installed(module)
    if kind is FunctionType:
        held = [*gc.get_referents(*value.__closure__ or ()), *(value.__defaults__ or ())]
        held += (value.__kwdefaults__ or {}).values()
        return [*held, *(_named_by(value, held) if is_users else ())]
    if issubclass(kind, type):
        return [*value.__bases__, *vars(value).values()] if is_users else ()
    for container in (dict, list, tuple, set, frozenset, deque):
        if issubclass(kind, container):
            items: Any = dict.values(value) if container is dict else container.__iter__(value)
            return [kind, *islice(items, _MOST_ITEMS)]
    if issubclass(kind, ModuleType):
        return ()
    if is_users or top in _HOLDERS or not (callable(value) or top in sys.stdlib_module_names):
        return [kind, *gc.get_referents(value)]
    return [inspect.getattr_static(value, "__wrapped__", None)]  # as under a compiler's decorator


def _named_by(function: FunctionType, held: list[Any]) -> list[Any]:
    """Its globals, its imports that have been made, and what it takes from any module."""
    steps = _names_used(function.__code__)
    found = [function.__globals__.get(name) for step, name in steps if step == "LOAD_GLOBAL"]
    found += [sys.modules.get(name) for step, name in steps if step == "IMPORT_NAME"]
    modules = [each for each in [*found, *held] if issubclass(type(each), ModuleType)]
    for module in modules:  # which grows by submodules
        for taken in (_names_in(module).get(name) for _, name in steps):
            found.append(taken)
            if issubclass(type(taken), ModuleType) and taken not in modules:
                modules.append(taken)
    return found


@lru_cache(1024)
def _names_used(code: CodeType) -> set[tuple[str, str]]:
    own = {(s.opname, s.argval) for s in dis.get_instructions(code) if s.opcode in dis.hasname}
    return own.union(*(_names_used(each) for each in code.co_consts if type(each) is CodeType))


def _names_in(module: object) -> dict[str, Any]:
    """Any other way of asking would wake a lazy module."""
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {}


@lru_cache(1024)
def _extension_with(function: Any) -> str:
    """SciPy's ufuncs and Fortran routines do not say where they are from."""
    for name, module in list(sys.modules.items()):
        names = _names_in(module)
        is_compiled = isinstance(names.get("__loader__"), ExtensionFileLoader)
        if is_compiled and any(each is function for each in names.values()):
            return name
    return "numpy"


def _package(module: str) -> dict[str, Any]:
    """The outermost that is no mere namespace. `_duckdb` is a part of `duckdb`."""
    parts = module.lstrip("_").split(".")
    packages = (sys.modules.get(".".join(parts[:end])) for end in range(1, len(parts) + 1))
    return next((names for names in map(_names_in, packages) if names.get("__file__")), {})


def _is_installed(module: str) -> bool:
    folders = re.split(r"[\\/]", _package(module).get("__file__", ""))
    is_ours = module.partition(".")[0] == __name__.partition(".")[0]
    return is_ours or "site-packages" in folders or "dist-packages" in folders


def _library(module: str) -> tuple[str, str]:
    """Its name and version. The user's own modules and Python's have none."""
    package = {} if module.partition(".")[0] in sys.stdlib_module_names else _package(module)
    name, version = package.get("__name__", ""), package.get("__version__")
    if isinstance(version, str):
        return name, str(version)
    if name and _is_installed(module):
        return name, installed_version(name) or _owners_version(name)
    return name, ""


@cache
def _owners_version(package: str) -> str:
    """The last resort, since it reads the file list of all that is installed."""
    from importlib import metadata

    return installed_version(metadata.packages_distributions().get(package, [package])[0])
