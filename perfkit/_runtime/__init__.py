"""What kernels stand on: compilation and its cache, vectors, atomics and the thread pool.

Numba is imported only to compile. Code from the cache is linked by llvmlite alone.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from perfkit._machine.missing_numba import RELEASE, numba_error


def imported_numba(name: str = "numba") -> str:
    """Returns the version of the module, which is Numba or a part that it brings along."""
    try:
        version = str(getattr(import_module(name), "__version__", ""))
    except Exception as error:  # a broken llvmlite raises OSError
        is_absent = isinstance(error, ModuleNotFoundError) and error.name == "numba"
        cause = "it is not installed" if is_absent else f"importing it failed ({error})"
        raise numba_error(cause) from (None if is_absent else error)
    if name == "numba" and not version.startswith(f"{RELEASE}."):
        raise numba_error(f"{version} is installed")
    return version


def _installed_numba() -> str:
    """By the name of its metadata, since importing it would double the time of a first call."""
    spec = None if "numba" in sys.modules else find_spec("numba")
    if spec and spec.origin and spec.submodule_search_locations:
        found = list(Path(spec.origin).parents[1].glob("numba-*.dist-info"))
        if len(found) == 1 and (version := found[0].stem[6:]).startswith(f"{RELEASE}."):
            imported_numba("llvmlite.binding")
            return version
    return imported_numba()


NUMBA_VERSION = _installed_numba()
