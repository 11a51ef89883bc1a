"""The study of one operation: its implementations over its range of sizes."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from perfkit._measure import sizes
from perfkit._ops.operation import OWN, Operation
from perfkit._ops.registry import PREPARERS, find_dtype
from perfkit._studies.agreement import agree
from perfkit._studies.definition import Study

Kernels = Mapping[str, Callable[..., Any]]


def operation_study(
    operation: Operation,
    *,
    dtype: DTypeLike = "float32",
    inplace: bool = False,
    extra: Kernels | None = None,
    dispatched: bool = False,
) -> Study:
    found = find_dtype(operation, dtype)

    def setup(n: int) -> tuple[Any, ...]:
        operands = operation.inputs(n, found, np.random.default_rng(n))
        if inplace or not operation.takes_out:
            return operands
        return (*operands, PREPARERS[operation.function](*operands).arguments[-1])

    call = PREPARERS[operation.function](*operation.inputs(4, found, np.random.default_rng(0)))
    if inplace and not (operation.takes_out and operation.unit == "elements"):
        raise ValueError(f"{operation.name} cannot write its result over its input")
    functions: dict[str, Callable[..., Any]] = {}
    for impl in operation.installed():
        if impl not in OWN and operation.backends[impl].declines(*call.arguments):
            continue
        through_perfkit = dispatched or impl in OWN
        direct = None if through_perfkit else operation.backends[impl].direct
        functions[impl] = direct or partial(operation.function, impl=impl)
    kernels = {name: _with_out(f, operation, inplace) for name, f in functions.items()}
    for name, function in checked_extra(extra, kernels).items():
        uses_out = _accepts_out(function)
        kernels[name] = _with_out(function, operation, inplace, uses_out)
    return Study(
        title=f"{operation.name}, {found.name}" + ", in place" * inplace,
        kernels=kernels,
        setup=setup,
        n_range=sizes(*operation.sizes),
        xlabel=operation.size_name,
        options={
            "work": operation.work,
            "bytes": lambda n: operation.work(n) * operation.cost.items * found.itemsize,
            "equality_check": agree,
        },
    )


def checked_extra(extra: Kernels | None, taken: Kernels) -> Kernels:
    extra = {} if extra is None else extra
    if not isinstance(extra, Mapping) or not all(map(callable, extra.values())):
        raise TypeError(f"extra must be a dict of labels and functions, got {extra!r}")
    if clashes := sorted(extra.keys() & taken.keys()):
        raise ValueError(f"the study already has kernels labelled {clashes}; choose other labels")
    return extra


def _accepts_out(function: Callable[..., Any]) -> bool:
    try:
        return isinstance(function, np.ufunc) or "out" in inspect.signature(function).parameters
    except ValueError:
        return False


def _with_out(
    function: Callable[..., Any], operation: Operation, inplace: bool, uses_out: bool = True
) -> Callable[..., Any]:
    """`function` as a kernel of what `setup` returns."""
    if inplace and uses_out:
        return lambda *operands: function(*operands, out=operands[0])
    if inplace or not operation.takes_out:
        return lambda *operands: function(*operands)
    if uses_out:
        return lambda *arrays: function(*arrays[:-1], out=arrays[-1])
    return lambda *arrays: function(*arrays[:-1])
