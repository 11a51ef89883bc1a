"""Every operation, by name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from perfkit._ops import elementwise, reductions
from perfkit._ops.checks import name_of
from perfkit._ops.operation import Call, Operation

_MEMBERS: tuple[Any, ...] = (*elementwise.FAMILY, *reductions.FAMILY)

OPERATIONS: dict[str, Operation] = {m.operation.name: m.operation for m in _MEMBERS}

# For each public function: validates the same arguments, and runs nothing.
PREPARERS: dict[Callable[..., Any], Callable[..., Call]] = {
    m.operation.function: m.prepare for m in _MEMBERS
}


def find_operation(op: Any) -> Operation:
    """By name, or by its public function."""
    name = op.__name__ if callable(op) and op in PREPARERS else op
    if not isinstance(name, str) or name not in OPERATIONS:
        raise ValueError(f"unknown operation {op!r}; there are {', '.join(OPERATIONS)}")
    return OPERATIONS[name]


def find_dtype(operation: Operation, dtype: Any) -> np.dtype:
    """The dtype, if the operation has a kernel for it."""
    found: np.dtype | None
    try:
        found = None if dtype is None else np.dtype(dtype)
    except TypeError:
        found = None
    if found is None or name_of(found) not in operation.dtypes:
        names = ", ".join(operation.dtypes)
        raise ValueError(f"{operation.name} has no kernel for dtype {dtype!r}; it has {names}")
    return found
