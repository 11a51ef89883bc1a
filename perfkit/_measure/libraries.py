"""Which libraries a kernel uses: those that its code names, and those that its data comes from.

It is read from objects after a call. Watching the call itself would slow it.
"""

import sys
from contextlib import suppress
from functools import cache, lru_cache
from importlib.machinery import ExtensionFileLoader
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from perfkit._machine.facts import installed_version
from perfkit._machine.reads import Reads, attributes_of, is_library

_MOST_DATA = 40  # objects to look at, of the arguments and the answer
# Libraries that work behind these modules, and that no object shows.
_BEHIND = {
    "jaxlib": "jax",
    "pandas": "numpy",
    "scipy": "numpy",
    "perfkit._ops": "numba",
    "perfkit._backends.with_numexpr": "numexpr",
    "perfkit._backends.with_onednn": "onednn-cpu-gomp",
    "perfkit._backends.with_scipy": "scipy",
}


def libraries_of(kernel: Reads, *data: object) -> dict[str, str]:
    """Their versions by name, given what a kernel reads, its arguments and its answer."""
    modules = set()
    for value in [*kernel.objects.values(), *Reads(data, _MOST_DATA).objects.values()]:
        with suppress(Exception):  # an odd object must not fail a kernel
            modules.add(_module_of(value))
    found = dict(map(_library, modules))
    for prefix, name in _BEHIND.items():
        if any(module.startswith(prefix) for module in modules):
            found[name] = installed_version(name)
    return {name: version for name, version in found.items() if version}


def _module_of(value: Any) -> str:
    kind = type(value)
    if issubclass(kind, ModuleType):
        return str(attributes_of(value)["__name__"])
    if kind is FunctionType:
        return str(value.__globals__.get("__name__"))
    if kind is np.ufunc or kind.__name__ == "fortran":
        return _extension_with(value)
    has_own = kind is BuiltinFunctionType or issubclass(kind, type) or "cython" in kind.__name__
    return str((value if has_own else kind).__module__ or "builtins")


@lru_cache(1024)
def _extension_with(function: Any) -> str:
    """SciPy's ufuncs and Fortran routines do not say where they are from."""
    for name, module in list(sys.modules.items()):
        names = attributes_of(module)
        is_compiled = isinstance(names.get("__loader__"), ExtensionFileLoader)
        if is_compiled and any(each is function for each in names.values()):
            return name
    return "numpy"


def _package(module: str) -> dict[str, Any]:
    """The outermost that is no mere namespace. `_duckdb` is a part of `duckdb`."""
    parts = module.lstrip("_").split(".")
    packages = (sys.modules.get(".".join(parts[:end])) for end in range(1, len(parts) + 1))
    return next((names for names in map(attributes_of, packages) if names.get("__file__")), {})


def _library(module: str) -> tuple[str, str]:
    """Its name and version. The user's own modules and Python's have none."""
    package = {} if module.partition(".")[0] in sys.stdlib_module_names else _package(module)
    name, version = package.get("__name__", ""), package.get("__version__")
    if isinstance(version, str):
        return name, str(version)
    if name and is_library(name, package["__file__"]):
        return name, installed_version(name) or _owners_version(name)
    return name, ""


@cache
def _owners_version(package: str) -> str:
    """The last resort, since it reads the file list of all that is installed."""
    from importlib import metadata

    return installed_version(metadata.packages_distributions().get(package, [package])[0])
