"""Elementwise operations."""

import math
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import empty, ndarray
from numpy.typing import ArrayLike

from perfkit._backends import with_numexpr, with_numpy
from perfkit._kernels import maths
from perfkit._kernels.elementwise import flat_program, run_flat
from perfkit._ops.broadcasting import clear_of, common_shape, new_result, run_formula
from perfkit._ops.checks import as_operand, check_out, name_of, why_unsupported
from perfkit._ops.dispatch import check_impl, current_scope, decide, route_for
from perfkit._ops.operation import ELEMENT_THRESHOLDS, FLOATS, OWN, Call, Operation, random_array
from perfkit._rules.heuristics import Cost

_PYTHON_NUMBERS = (int, float, complex)


class Elementwise:
    """One formula with everything needed to call it."""

    def __init__(
        self,
        function: Callable[..., Any],
        formula: Callable[..., Any],
        in_numpy: Callable[..., Any],
        in_numexpr: str,
        *,
        flops: float = 1,
        tolerance: float = 0.5,
        dtypes: tuple[str, ...] = FLOATS,
    ) -> None:
        self.formula, self.in_numpy = formula, in_numpy
        arity = formula.__code__.co_argcount
        self.operation = Operation(
            name=function.__name__,
            function=function,
            cost=Cost(flops, items=arity + 1),
            inputs=lambda n, dtype, rng: tuple(random_array(n, dtype, rng) for _ in range(arity)),
            reference=in_numpy,
            tolerance=tolerance,
            backends={
                "numpy": with_numpy.elementwise(in_numpy),
                "numexpr": with_numexpr.elementwise(in_numexpr),
            },
            sizes=(128, 1 << 22),
            dtypes=dtypes,
            customary=ELEMENT_THRESHOLDS,
        )

    def run(self, operands: tuple[Any, ...], out: Any, impl: str | None) -> Any:
        # Small calls are decided by this path, so it does little more than two look-ups.
        first = operands[0]
        if type(first) is ndarray:
            dtype = first.dtype
            try:
                limits, crews, program, kernel = current_scope().derived[self, dtype, impl]
            except (KeyError, TypeError):
                limits, crews, program, kernel = self._shortcut(dtype, impl)
            crew = crews[bisect_right(limits, first.size)]
            if crew:
                if out is not None:
                    if kernel(program, out, operands, crew):
                        return out
                elif shape := first.shape:
                    result = empty(shape, dtype)
                    if kernel(program, result, operands, crew):
                        return result
                    del result
        return self._run_any(operands, out, impl)

    def _shortcut(self, dtype: np.dtype, impl: str | None) -> tuple[Any, ...]:
        """The crew at each size, or 0 where the flat kernel is not the one to call."""
        if impl is not None:
            check_impl(self.operation, impl)
        derived, name = current_scope().derived, name_of(dtype)
        shortcut: tuple[Any, ...] = ([], [0], None, None)
        if name not in self.operation.dtypes:
            return shortcut
        arity = self.formula.__code__.co_argcount
        if impl in (None, *OWN) and _result_dtype(self.in_numpy, (dtype,) * arity) == dtype:
            route = route_for(self.operation, name, impl)
            crews = [c * (i in OWN) for i, c in zip(route.impls, route.crews, strict=True)]
            program = flat_program(self.formula, name, (False,) * arity)
            shortcut = (route.limits, crews, program, run_flat.call)
        derived[self, dtype, impl] = shortcut
        return shortcut

    def prepare(self, *operands: Any, out: Any = None) -> Call:
        operation = self.operation
        given = [x if type(x) in _PYTHON_NUMBERS else as_operand(x) for x in operands]
        arrays = [x for x in given if type(x) not in _PYTHON_NUMBERS]
        shape = common_shape(operation.name, arrays)
        # Python's numbers take their type from the arrays, as in NumPy.
        kinds: Any = tuple(type(x) if type(x) in _PYTHON_NUMBERS else x.dtype for x in given)
        dtype = _result_dtype(self.in_numpy, kinds)
        target = new_result(shape, dtype, arrays) if out is None else out
        if out is not None:
            check_out(out, shape, dtype)
        unsupported = why_unsupported([*arrays, target], operation.dtypes)
        if unsupported:
            return Call(operation, name_of(dtype), math.prod(shape), (*given, out), unsupported)
        inputs = [np.array(x, dtype) if type(x) in _PYTHON_NUMBERS else x for x in given]
        return Call(operation, name_of(dtype), target.size, (*inputs, target))

    def _run_any(self, operands: tuple[Any, ...], out: Any, impl: str | None) -> Any:
        call = self.prepare(*operands, out=out)
        decision = decide(call, impl)
        if call.unsupported:
            return self.operation.backends["numpy"].run(*call.arguments)
        inputs, result = call.arguments[:-1], call.arguments[-1]
        if out is not None:
            inputs = clear_of(out, inputs)
        if decision.backend:
            decision.backend.run(*inputs, result)
        else:
            run_formula(self.formula, (result,), inputs, (call.dtype,) * len(inputs), decision.crew)
        return result if out is not None or result.ndim else result[()]


@lru_cache(maxsize=1024)
def _result_dtype(in_numpy: Callable[..., Any], kinds: tuple[Any, ...]) -> np.dtype:
    """Ask NumPy, on arrays with no elements."""
    probes = [kind(1) if isinstance(kind, type) else np.empty(0, kind) for kind in kinds]
    return np.asarray(in_numpy(*probes)).dtype


def add(a: ArrayLike, b: ArrayLike, out: ndarray | None = None, *, impl: str | None = None) -> Any:
    """a + b, as `np.add`."""
    return _add((a, b), out, impl)


def multiply(
    a: ArrayLike, b: ArrayLike, out: ndarray | None = None, *, impl: str | None = None
) -> Any:
    """a · b element by element, as `np.multiply`."""
    return _multiply((a, b), out, impl)


def relu(x: ArrayLike, out: ndarray | None = None, *, impl: str | None = None) -> Any:
    """max(x, 0). NaN stays NaN."""
    return _relu((x,), out, impl)


def sigmoid(x: ArrayLike, out: ndarray | None = None, *, impl: str | None = None) -> Any:
    """1 / (1 + exp(-x)), within 4 ULP everywhere."""
    return _sigmoid((x,), out, impl)


FAMILY = (
    Elementwise(add, maths.add, np.add, "a + b"),
    Elementwise(multiply, maths.multiply, np.multiply, "a * b"),
    Elementwise(relu, maths.relu, with_numpy.relu, "where(a < 0, 0, a)"),
    Elementwise(
        sigmoid, maths.sigmoid, with_numpy.sigmoid, "1 / (1 + exp(-a))", flops=36, tolerance=4
    ),
)
_add, _multiply, _relu, _sigmoid = (member.run for member in FAMILY)
