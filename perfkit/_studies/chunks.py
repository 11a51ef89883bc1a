"""The study of chunk size: what the pool pays for small chunks, and loses by large ones."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from perfkit._kernels import maths
from perfkit._kernels.chunks import GRAIN
from perfkit._kernels.flat import flat_program, run_in_chunks
from perfkit._machine.threads import get_num_threads
from perfkit._measure import sizes
from perfkit._ops.checks import name_of
from perfkit._ops.registry import OPERATIONS, find_dtype
from perfkit._runtime import pool
from perfkit._studies.definition import Study


def chunk_study(*, dtype: DTypeLike = "float32", size: int = 262_144) -> Study:
    """An `add` of `size` elements, cut into chunks of each size, on the pool and on one thread."""
    if not isinstance(size, int) or size < GRAIN:
        raise ValueError(f"size must be a whole number of at least {GRAIN}, got {size!r}")
    found = find_dtype(OPERATIONS["add"], dtype)

    kernels = {"serial": _serial, "parallel": _parallel}
    title = f"add of {size:,} {found.name} elements, by chunk size"
    setup = partial(_setup, size, found)
    n_range = sizes(GRAIN, size, multiple_of=GRAIN)
    return Study(title, kernels, setup, n_range, "elements per chunk")


def _setup(size: int, dtype: np.dtype, chunk: int) -> tuple[Any, ...]:
    program = np.array(flat_program(maths.add, dtype, name_of(dtype), (False, False), [1]))
    inputs = OPERATIONS["add"].inputs(size, dtype, np.random.default_rng(0))
    return program, np.empty(size, dtype), *inputs, max(1, size // max(chunk, GRAIN))


def _serial(program: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray, chunks: int) -> np.ndarray:
    run_in_chunks.call(program, (out, a, b), len(out), chunks, 1 | pool.WAKE)
    return out


def _parallel(
    program: Any, out: np.ndarray, a: np.ndarray, b: np.ndarray, chunks: int
) -> np.ndarray:
    run_in_chunks.call(program, (out, a, b), len(out), chunks, get_num_threads() | pool.WAKE)
    return out
