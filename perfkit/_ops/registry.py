"""Every operation, by name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from perfkit._ops import elementwise, expressions, groups, layout, optimisers, products, statistics
from perfkit._ops.checks import name_of
from perfkit._ops.dtypes import as_dtype
from perfkit._ops.operation import Call, Member, Operation

_MEMBERS: tuple[Any, ...] = (
    *elementwise.FAMILY,
    *expressions.FAMILY,
    *statistics.FAMILY,
    *products.FAMILY,
    *layout.FAMILY,
    *optimisers.FAMILY,
)

_ALIASES: dict[Any, Member] = {**products.ALIASES, **groups.ALIASES}
OPERATIONS: dict[str, Operation] = {m.operation.name: m.operation for m in _MEMBERS}

# For each public function: validates the same arguments, and runs nothing.
PREPARERS: dict[Callable[..., Any], Callable[..., Call]] = {
    **{m.operation.function: m.prepare for m in _MEMBERS},
    expressions.evaluate: expressions.prepare,
    **{function: m.prepare for function, m in _ALIASES.items()},
}


def find_function(op: Any) -> Callable[..., Any]:
    """A public function, given itself, its name, or the name of one of its rules."""
    for function in PREPARERS:
        if op is function or (isinstance(op, str) and op == function.__name__):
            return function
    return find_operation(op).function


def find_operation(op: Any) -> Operation:
    """By name, or by its public function."""
    name = op.__name__ if callable(op) and op in PREPARERS else op
    for function, member in _ALIASES.items():
        if isinstance(name, str) and name == function.__name__:
            return member.operation
    if not isinstance(name, str) or name not in OPERATIONS:
        if hasattr(op, "tune"):
            raise TypeError(f"{op!r} is no operation of perfkit's; use its own .tune() and .rule")
        raise ValueError(f"unknown operation {op!r}; there are {', '.join(OPERATIONS)}")
    return OPERATIONS[name]


def find_dtype(operation: Operation, dtype: Any) -> np.dtype:
    """The dtype, if the operation has a kernel for it."""
    try:
        found: np.dtype | None = None if dtype is None else as_dtype(dtype)
    except TypeError:
        found = None
    if found is None or name_of(found) not in operation.dtypes:
        names = ", ".join(operation.dtypes)
        raise ValueError(f"{operation.name} has no kernel for dtype {dtype!r}; it has {names}")
    return np.dtype(name_of(found))
