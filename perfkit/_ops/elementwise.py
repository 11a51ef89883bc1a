"""Elementwise operations."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Protocol

import numpy as np
from numpy import asarray, ndarray
from numpy.typing import ArrayLike

from perfkit._backends import Backend, with_numexpr, with_numpy, with_onednn
from perfkit._kernels import maths
from perfkit._ops import labels
from perfkit._ops.broadcasting import common_shape, new_result, run_backend, run_formula
from perfkit._ops.call_tables import current_scope, table_for
from perfkit._ops.checks import as_operand, check_out, is_container, name_of, why_unsupported
from perfkit._ops.dispatch import decide, route_for
from perfkit._ops.dtypes import ALL_FLOATS, ALL_REALS, COMPLEX
from perfkit._ops.operation import ELEMENT_THRESHOLDS, Call, Operation, random_array
from perfkit._ops.repeating import Arguments
from perfkit._rules.heuristics import Cost

_READABLE = (*ALL_REALS, *COMPLEX, "bool")
_PYTHON_NUMBERS = (int, float, complex)


class Unary(Protocol):
    def __call__(
        self, x: ArrayLike, out: ndarray | None = None, *, impl: str | None = None
    ) -> Any: ...


class Binary(Protocol):
    def __call__(
        self, a: ArrayLike, b: ArrayLike, out: ndarray | None = None, *, impl: str | None = None
    ) -> Any: ...


class Elementwise:
    """One formula with everything needed to call it."""

    def __init__(
        self,
        formula: Callable[..., Any],
        doc: str,
        in_numpy: Callable[..., Any],
        backends: dict[str, Backend],
        *,
        flops: float = 1,
        tolerance: float = 0.5,
        dtypes: tuple[str, ...] = (*ALL_REALS, *COMPLEX),
    ) -> None:
        self.formula, self.in_numpy = formula, in_numpy
        arity = formula.__code__.co_argcount
        function: Any = self._unary() if arity == 1 else self._binary()
        function.__name__ = function.__qualname__ = formula.__name__
        function.__doc__ = doc
        self.operation = Operation(
            name=formula.__name__,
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

    # The public functions. Each is written out, since on a small array one more Python frame, or
    # `*args`, would cost a quarter of the call.
    def _unary(self) -> Unary:
        def call(x: Any, out: ndarray | None = None, *, impl: str | None = None) -> Any:
            try:
                key = self if impl is None else (self, impl)
                known = current_scope().call_tables[key]
                if (result := known.call(out, x)) is None and type(x) is list:
                    result = known.call(out, x := asarray(x))
            except (KeyError, TypeError):
                result = None
            return self._run_new((x,), out, impl) if result is None else result

        return call

    def _binary(self) -> Binary:
        def call(a: Any, b: Any, out: ndarray | None = None, *, impl: str | None = None) -> Any:
            try:
                key = self if impl is None else (self, impl)
                known = current_scope().call_tables[key]
                if (result := known.call(out, a, b)) is None and list in (type(a), type(b)):
                    a = asarray(a) if type(a) is list else a
                    result = known.call(out, a, b := asarray(b) if type(b) is list else b)
            except (KeyError, TypeError):
                result = None
            return self._run_new((a, b), out, impl) if result is None else result

        return call

    def prepare(self, *operands: Any, out: Any = None) -> Call:
        operation = self.operation
        labels.check_elementwise(operation.name, operands)
        given = [x if type(x) in _PYTHON_NUMBERS else as_operand(x) for x in operands]
        arrays = [x for x in given if type(x) not in _PYTHON_NUMBERS]
        shape = common_shape(operation.name, arrays)
        # Python's numbers take their type from the arrays, as in NumPy.
        kinds: Any = tuple(type(x) if type(x) in _PYTHON_NUMBERS else x.dtype for x in given)
        dtype = _result_dtype(self.in_numpy, kinds)
        target = new_result(shape, dtype, arrays) if out is None else out
        if out is not None:
            check_out(out, shape, dtype)
        unsupported = why_unsupported(arrays, _READABLE) or why_unsupported(
            [target], operation.dtypes
        )
        if unsupported:
            return Call(operation, name_of(dtype), math.prod(shape), (*given, out), unsupported)
        inputs = [
            np.array(x, dtype) if _is_number(x) else y for x, y in zip(operands, given, strict=True)
        ]
        return Call(operation, name_of(dtype), target.size, (*inputs, target))

    def _run_new(self, operands: tuple[Any, ...], out: Any, impl: Any) -> Any:
        if any(map(is_container, operands)):
            labels.check_elementwise(self.operation.name, operands)
            arrays = [as_operand(x) if is_container(x) else x for x in operands]
            return self.operation.function(*arrays, out, impl=impl)
        table = table_for(self, impl)
        call = self.prepare(*operands, out=out)
        decision = decide(call, impl)
        if call.unsupported:
            return self.operation.backends["numpy"].run(*call.arguments)
        inputs, result = call.arguments[:-1], call.arguments[-1]
        dtype = result.dtype

        def inputs_of(given: Sequence[Any]) -> tuple[Any, ...]:
            return tuple([x if type(x) is ndarray else np.array(x, dtype) for x in given])

        given = [x if _is_number(x) else y for x, y in zip(operands, inputs, strict=True)]
        numbers = {place: dtype for place, x in enumerate(given, 1) if _is_number(x)}
        arguments = Arguments(table, (out, *given), range(1, len(given) + 1), numbers, inputs_of)
        if backend := decision.backend:

            def compute(_: Any, inputs: Any, out: ndarray, is_checked: bool = False) -> bool:
                if not is_checked and backend.declines(*inputs, out):
                    return False
                backend.run(*inputs, out)
                return True

            return run_backend(compute, inputs, result, arguments)
        route, computed = route_for(self.operation, call.dtype, impl), [call.dtype] * len(inputs)
        return run_formula(
            self.formula, computed, inputs, result, arguments, route, decision.thread_mode
        )


def _is_number(x: Any) -> bool:
    return type(x) in _PYTHON_NUMBERS or isinstance(x, np.number)


@lru_cache(maxsize=1024)
def _result_dtype(in_numpy: Callable[..., Any], kinds: tuple[Any, ...]) -> np.dtype:
    """Ask NumPy, on arrays with no elements."""
    probes = [kind(1) if isinstance(kind, type) else np.empty(0, kind) for kind in kinds]
    return np.asarray(in_numpy(*probes)).dtype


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
FAMILY: list[Elementwise] = []


def _define(*arguments: Any, **options: Any) -> Any:
    FAMILY.append(Elementwise(*arguments, **options))
    return FAMILY[-1].operation.function


add: Binary = _define(maths.add, "a + b, as `np.add`.", np.add, _others("a + b", "add"))
subtract: Binary = _define(
    maths.subtract, "a - b, as `np.subtract`.", np.subtract, _others("a - b")
)
multiply: Binary = _define(
    maths.multiply,
    "a · b element by element, as `np.multiply`.",
    np.multiply,
    _others("a * b", "multiply"),
)
divide: Binary = _define(
    maths.divide,
    "a / b, as `np.divide`.",
    np.divide,
    _others("a / b"),
    flops=14,
    dtypes=(*ALL_FLOATS, *COMPLEX),
)
relu: Unary = _define(
    maths.relu,
    "max(x, 0). NaN stays NaN.",
    with_numpy.plain_relu,
    {
        "numpy": with_numpy.elementwise(with_numpy.relu, with_numpy.plain_relu),
        **_others("where(a < 0, 0, a)", "relu"),
    },
    dtypes=ALL_REALS,
)
sigmoid: Unary = _define(
    maths.sigmoid,
    "1 / (1 + exp(-x)), within 4 ULP everywhere.",
    with_numpy.sigmoid,
    _OTHER_SIGMOIDS,
    flops=44,
    **_APPROXIMATE,
)
tanh: Unary = _define(
    maths.tanh,
    "The hyperbolic tangent, within 4 ULP everywhere.",
    np.tanh,
    _others("tanh(a)"),
    flops=52,
    **_APPROXIMATE,
)
exp: Unary = _define(
    maths.exp,
    "e to the power x, within 4 ULP everywhere.",
    np.exp,
    _others("exp(a)"),
    flops=34,
    **_APPROXIMATE,
)
