"""The study of chunk size: what the pool pays for small chunks, and loses by large ones."""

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


def chunk_study(*, dtype: DTypeLike = "float32", n: int = 262_144) -> Study:
    """An `add` of n elements, cut into chunks of each size, on the pool and on one thread."""
    if not isinstance(n, int) or n < GRAIN:
        raise ValueError(f"n must be a whole number of at least {GRAIN}, got {n!r}")
    found = find_dtype(OPERATIONS["add"], dtype)
    program = np.array(
        flat_program(maths.add, found, name_of(found), (False, False), [1]), np.int64
    )

    def setup(chunk: int) -> tuple[Any, ...]:
        inputs = OPERATIONS["add"].inputs(n, found, np.random.default_rng(0))
        return np.empty(n, found), *inputs, max(1, n // max(chunk, GRAIN))

    def on(threads: Any) -> Any:
        def add(out: np.ndarray, a: np.ndarray, b: np.ndarray, chunks: int) -> np.ndarray:
            run_in_chunks.call(program, (out, a, b), n, chunks, threads() | pool.WAKE)
            return out

        return add

    kernels = {"serial": on(lambda: 1), "parallel": on(get_num_threads)}
    title = f"add of {n:,} {found.name} elements, by chunk size"
    return Study(title, kernels, setup, sizes(GRAIN, n, multiple_of=GRAIN), "elements per chunk")
