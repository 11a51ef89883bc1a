"""Elementwise operations."""

import math
from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy import empty, ndarray
from numpy import may_share_memory as may_share
from numpy.typing import ArrayLike

from perfkit._backends import Backend, with_numexpr, with_numpy, with_onednn
from perfkit._kernels import maths
from perfkit._kernels.elementwise import flat_program, run_flat, run_strided
from perfkit._ops.broadcasting import clear_of, common_shape, new_result, program_for
from perfkit._ops.checks import as_operand, check_out, name_of, why_unsupported
from perfkit._ops.dispatch import check_impl, current_scope, decide, remember, route_for
from perfkit._ops.dtypes import ALL_FLOATS, ALL_NUMBERS
from perfkit._ops.operation import ELEMENT_THRESHOLDS, OWN, Call, Operation, random_array
from perfkit._rules.heuristics import Cost

_PYTHON_NUMBERS = (int, float, complex)


class Elementwise:
    """One formula with everything needed to call it."""

    def __init__(
        self,
        function: Callable[..., Any],
        formula: Callable[..., Any],
        in_numpy: Callable[..., Any],
        backends: dict[str, Backend],
        *,
        flops: float = 1,
        tolerance: float = 0.5,
        dtypes: tuple[str, ...] = ALL_NUMBERS,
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
            backends={"numpy": with_numpy.elementwise(in_numpy), **backends},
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
                small, crew, steps, program, kernel = current_scope().derived[self][impl][dtype]
            except (KeyError, TypeError):
                small, crew, steps, program, kernel = self._shortcut(dtype, impl)
            if first.size >= small:
                crew = steps[1][bisect_right(steps[0], first.size)]
            if crew:
                if out is not None:
                    if kernel(program, out, operands, crew):
                        return out
                elif shape := first.shape:
                    result = empty(shape, dtype)
                    if kernel(program, result, operands, crew):
                        return result
                    del result
        return self._run_planned(operands, out, impl)

    def _shortcut(self, dtype: np.dtype, impl: str | None) -> tuple[Any, ...]:
        """The crew at each size, or 0 where the flat kernel is not the one to call."""
        if impl is not None:
            check_impl(self.operation, impl)
        derived, name = current_scope().derived, name_of(dtype)
        shortcut: tuple[Any, ...] = (0, 0, ([], [0]), None, None)
        if name not in self.operation.dtypes:
            return shortcut
        arity = self.formula.__code__.co_argcount
        if impl in (None, *OWN) and _result_dtype(self.in_numpy, (dtype,) * arity) == dtype:
            route = route_for(self.operation, name, impl)
            crews = [c * (i in OWN) for i, c in zip(route.impls, route.crews, strict=True)]
            program = flat_program(self.formula, name, (False,) * arity)
            shortcut = (route.limits[0], crews[0], (route.limits, crews), program, run_flat.call)
        derived.setdefault(self, {}).setdefault(impl, {})[dtype] = shortcut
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
        unsupported = why_unsupported([*arrays, target], ALL_NUMBERS)
        if unsupported:
            return Call(operation, name_of(dtype), math.prod(shape), (*given, out), unsupported)
        inputs = [np.array(x, dtype) if type(x) in _PYTHON_NUMBERS else x for x in given]
        return Call(operation, name_of(dtype), target.size, (*inputs, target))

    def _run_planned(self, operands: tuple[Any, ...], out: Any, impl: str | None) -> Any:
        """Layouts that were seen before skip the checks that depend on layout alone."""
        key: list[Any] = [self, impl]
        for x in (*operands, out):
            key.append((x.shape, x.strides, x.dtype) if type(x) is ndarray else type(x))
        try:
            dtype, shape, dense, program, crew, backend = current_scope().plans[tuple(key)]
        except (KeyError, TypeError):
            return self._run_any(operands, out, impl, tuple(key))
        inputs = [x if type(x) is ndarray else np.array(x, dtype) for x in operands]
        if out is None:
            result = empty(shape, dtype) if dense else new_result(shape, dtype, inputs)
        elif out.flags.writeable and not any([x is not out and may_share(x, out) for x in inputs]):  # noqa: C419
            result = out
        else:
            return self._run_any(operands, out, impl)
        if backend is None:
            run_strided.call(program, (result, *inputs), crew)
        elif backend.declines(*inputs, result):
            return self._run_any(operands, out, impl)
        else:
            backend.run(*inputs, result)
        return result

    def _run_any(self, operands: tuple[Any, ...], out: Any, impl: Any, key: Any = None) -> Any:
        plans = current_scope().plans
        call = self.prepare(*operands, out=out)
        decision = decide(call, impl)
        if call.unsupported:
            return self.operation.backends["numpy"].run(*call.arguments)
        given, result = call.arguments[:-1], call.arguments[-1]
        inputs, program = given if out is None else clear_of(out, given), None
        if decision.backend:
            decision.backend.run(*inputs, result)
        elif result.size:
            program = program_for(self.formula, (result,), inputs, (call.dtype,) * len(inputs))
            run_strided.call(program, (result, *inputs), decision.crew)
        plain = all(type(x) in (ndarray, int, float) for x in operands) and type(result) is ndarray
        as_given = all(x is y for x, y in zip(given, inputs, strict=True))
        if key and plain and as_given and result.ndim and result.size and not decision.note:
            dense = (
                result.strides == empty(result.shape, result.dtype).strides if out is None else None
            )
            plan = (result.dtype, result.shape, dense, program, decision.crew, decision.backend)
            remember(plans, key, plan)
        return result if out is not None or result.ndim else result[()]


@lru_cache(maxsize=1024)
def _result_dtype(in_numpy: Callable[..., Any], kinds: tuple[Any, ...]) -> np.dtype:
    """Ask NumPy, on arrays with no elements."""
    probes = [kind(1) if isinstance(kind, type) else np.empty(0, kind) for kind in kinds]
    return np.asarray(in_numpy(*probes)).dtype


def add(a: ArrayLike, b: ArrayLike, out: ndarray | None = None, *, impl: str | None = None) -> Any:
    """a + b, as `np.add`."""
    return _add((a, b), out, impl)


def subtract(
    a: ArrayLike, b: ArrayLike, out: ndarray | None = None, *, impl: str | None = None
) -> Any:
    """a - b, as `np.subtract`."""
    return _subtract((a, b), out, impl)


def divide(
    a: ArrayLike, b: ArrayLike, out: ndarray | None = None, *, impl: str | None = None
) -> Any:
    """a / b, as `np.divide`."""
    return _divide((a, b), out, impl)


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


def tanh(x: ArrayLike, out: ndarray | None = None, *, impl: str | None = None) -> Any:
    """The hyperbolic tangent, within 4 ULP everywhere."""
    return _tanh((x,), out, impl)


def exp(x: ArrayLike, out: ndarray | None = None, *, impl: str | None = None) -> Any:
    """e to the power x, within 4 ULP everywhere."""
    return _exp((x,), out, impl)


def _others(expression: str, onednn: str | None = None) -> dict[str, Backend]:
    backends = {"numexpr": with_numexpr.elementwise(expression)}
    return {**backends, "onednn": with_onednn.elementwise(onednn)} if onednn else backends


_SIGMOID = "1 / (1 + exp(-a))"
_OTHER_SIGMOIDS = {
    "numpy": with_numpy.elementwise(with_numpy.sigmoid, with_numpy.plain_sigmoid),
    "numexpr": with_numexpr.elementwise(
        f"where(a < {with_numpy.DEEP_TAIL}, exp(a), {_SIGMOID})", _SIGMOID
    ),
    "onednn": with_onednn.elementwise("sigmoid"),
}
_APPROXIMATE: dict[str, Any] = {"tolerance": 4, "dtypes": ALL_FLOATS}
FAMILY = (
    Elementwise(add, maths.add, np.add, _others("a + b", "add")),
    Elementwise(subtract, maths.subtract, np.subtract, _others("a - b")),
    Elementwise(multiply, maths.multiply, np.multiply, _others("a * b", "multiply")),
    Elementwise(divide, maths.divide, np.divide, _others("a / b"), flops=14, dtypes=ALL_FLOATS),
    Elementwise(relu, maths.relu, with_numpy.relu, _others("where(a < 0, 0, a)", "relu")),
    Elementwise(
        sigmoid, maths.sigmoid, with_numpy.sigmoid, _OTHER_SIGMOIDS, flops=36, **_APPROXIMATE
    ),
    Elementwise(tanh, maths.tanh, np.tanh, _others("tanh(a)"), flops=36, **_APPROXIMATE),
    Elementwise(exp, maths.exp, np.exp, _others("exp(a)"), flops=26, **_APPROXIMATE),
)
_add, _subtract, _multiply, _divide, _relu, _sigmoid, _tanh, _exp = (m.run for m in FAMILY)
