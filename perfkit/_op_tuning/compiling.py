"""Compiling ahead: each operation is called once in each of its usual forms."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from perfkit._machine.progress import drawn_progress
from perfkit._ops import addmm
from perfkit._ops.dtypes import as_dtype
from perfkit._ops.library_reductions import IN_LIBRARIES as REDUCTIONS
from perfkit._ops.operation import OWN, Operation, random_array

_SIDES = (8, 100, 700)  # of matrices, which take other kernels as they outgrow the caches
_COLUMNS = (2, 3, 4, 6, 8, 16, 32, 64)  # of the dense side of a product


def compile_ahead(subjects: Iterable[tuple[Operation, str]]) -> int:
    """Returns how many pairs of an operation and a dtype there were."""
    pairs = {(operation.name, dtype): operation for operation, dtype in subjects}
    with drawn_progress() as draw:
        for place, ((name, dtype), operation) in enumerate(pairs.items()):
            for call in _calls(operation, as_dtype(dtype)):
                draw(place / len(pairs), f"Compiling {name} of {dtype}")
                for impl in (None, *OWN, None):  # a repeated call takes a path of its own
                    call(impl=impl)
    return len(pairs)


def _calls(operation: Operation, dtype: np.dtype) -> Iterator[Callable[..., Any]]:
    rng, function = np.random.default_rng(0), operation.function
    for size in operation.sizes:
        yield partial(function, *(given := operation.inputs(size, dtype, rng)))
    for side in _SIDES:
        x = random_array((side, side), dtype, rng)
        if operation.name in REDUCTIONS:
            yield from (partial(function, y, axis) for y in (x, x[:, :3].copy()) for axis in (0, 1))
        elif operation.name == "matmul":
            yield from (partial(function, a, b) for a in (x, x.T, x[:32]) for b in (x, x.T))
            yield from (partial(function, x, x[:, :count].copy()) for count in _COLUMNS)
            yield partial(addmm, x[0], x, x)
        elif operation.name == "matvec":
            yield from (partial(function, *pair) for pair in ((x.T, x[0]), (x[0], x), (x[0], x[0])))
        elif operation.size_name == "elements" and operation.takes_out and len(given) < 3:
            seconds = (x[0], x[:, :1], 2, 2.0, x[0, 0])
            others = [(second,) for second in seconds] if len(given) == 2 else [()]
            yield from (partial(function, y, *other) for y in (x, x.T) for other in others)
            yield partial(function, *[x[:, ::2]] * len(given))
    if operation.name == "spmm":
        rows = given[0].shape[1]
        yield from (partial(function, given[0], np.ones((rows, n), dtype)) for n in _COLUMNS)
