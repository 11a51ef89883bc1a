"""Compiled code on disk.

An entry is one file, named by a digest of everything that shapes its code and written in one
step. So it cannot be stale, and with no index there is nothing for processes to race over.
"""

import hashlib
import os
import shutil
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import llvmlite
import numpy as np

from perfkit._machine.cpu import caches
from perfkit._machine.files import cache_directory, write_atomically
from perfkit._runtime import NUMBA_VERSION, target

_UNUSED_FOR_S = 30 * 24 * 3600
_SETTINGS = ("OPT", "BOUNDSCHECK", "DEBUGINFO")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def _source_digest() -> str:
    package = Path(__file__).parent.parent
    files = sorted([*package.glob("_runtime/**/*.py"), *package.glob("_kernels/**/*.py")])
    return digest(*(hashlib.sha256(file.read_bytes()).digest() for file in files))


# Read at import: code edited later is not the code that this process compiles.
_GENERATION = digest(
    _source_digest(),
    sys.version,
    [NUMBA_VERSION, llvmlite.__version__, np.__version__],
    [os.environ.get(f"NUMBA_{setting}") for setting in _SETTINGS],
    target.IDENTITY,
    caches(),
)


def _path(name: str) -> Path:
    return cache_directory() / f"code-{_GENERATION}" / name


def load(name: str) -> bytes | None:
    try:
        content = _path(name).read_bytes()
    except OSError:
        return None
    checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if hashlib.sha256(code).digest() != checksum:
        return None  # damaged machine code would crash; compiling again replaces it
    _mark_used(_path(name).parent)
    return code


def save(name: str, code: bytes) -> None:
    path = _path(name)
    with suppress(OSError):  # with nowhere to write, each process compiles for itself
        if not path.parent.is_dir():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _remove_unused(path.parent.parent)
        write_atomically(path, hashlib.sha256(code).digest() + code)


@cache
def _mark_used(generation: Path) -> None:
    with suppress(OSError):
        generation.touch()


def _remove_unused(directory: Path) -> None:
    for generation in directory.glob("code-" + "[0-9a-f]" * len(_GENERATION)):
        if time.time() - generation.stat().st_mtime > _UNUSED_FOR_S:
            shutil.rmtree(generation, ignore_errors=True)
