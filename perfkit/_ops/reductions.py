"""Reductions: checking one, and running it on an array or on a formula of several."""

import math
import numbers
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from perfkit._backends import Backend, with_numexpr, with_numpy
from perfkit._kernels import maths
from perfkit._kernels.known_calls import AnySize
from perfkit._kernels.plans import Plan
from perfkit._kernels.reductions.driver import ANY_LENGTH, reduction_step
from perfkit._machine.cpu import caches
from perfkit._ops.broadcasting import clear_of, new_result
from perfkit._ops.call_tables import current_scope, table_for
from perfkit._ops.checks import (
    as_operand,
    check_out,
    is_container,
    layout_of,
    name_of,
    overlap,
    why_unsupported,
)
from perfkit._ops.dispatch import Route, decide, route_for
from perfkit._ops.dtypes import ALL_REALS, is_float
from perfkit._ops.layout import transpose
from perfkit._ops.library_reductions import IN_LIBRARIES, reduce
from perfkit._ops.operation import ELEMENT_THRESHOLDS, Call, Operation, random_array
from perfkit._ops.repeating import Arguments, Arrays, are_alike
from perfkit._rules.heuristics import Cost
from perfkit._runtime.arrays import C_CONTIGUOUS

Axis = int | tuple[int, ...] | None
DTYPES = (*ALL_REALS, "bool")


def axes_of(statistic: str, axis: Any, ndim: int) -> tuple[int, ...]:
    if axis is None or (not ndim and axis in (0, -1)):
        return tuple(range(ndim))
    if statistic.startswith("arg") and not hasattr(axis, "__index__"):
        raise TypeError(f"{statistic} takes one axis, or None; got {axis!r:.60}")
    return tuple(sorted(normalize_axis_tuple(axis, ndim)))


def keeps_axes(statistic: str, x: Any, axis: Any) -> bool:
    """Whether the result has all the axes without being asked to, as NumPy's of a matrix has."""
    is_numpys = statistic not in ("logsumexp", "softmax")
    return is_numpys and axis is not None and isinstance(x, np.matrix)


def shape_of(
    statistic: str, shape: tuple[int, ...], axes: tuple[int, ...], keepdims: bool
) -> tuple[int, ...]:
    if statistic == "softmax":
        return shape
    if keepdims:
        return tuple(1 if k in axes else n for k, n in enumerate(shape))
    return tuple(n for k, n in enumerate(shape) if k not in axes)


@lru_cache(maxsize=256)
def dtype_of(statistic: str, dtype: np.dtype) -> np.dtype:
    if statistic in ("logsumexp", "softmax"):
        is_inexact = dtype.kind == "c" or is_float(dtype)
        return dtype.newbyteorder("=") if is_inexact else np.dtype(np.float64)
    return np.asarray(IN_LIBRARIES[statistic](np.zeros((1, 1), dtype), axis=0)).dtype


def run_reduction(
    statistic: str, formula: Any, term: str, axis: Axis, inputs: Arrays,
    result: np.ndarray, arguments: Arguments, route: Route, thread_mode: int, ddof: int = 0,
) -> Any:  # fmt: skip
    """The statistic of a formula, whose dtype is `term`, over inputs that are not empty.

    Returns `result`, or what is to be returned in its place.
    """
    shape, out = np.broadcast_shapes(*(x.shape for x in inputs)), arguments.given[0]
    axes, is_elementwise = axes_of(statistic, axis, len(shape)), statistic == "softmax"
    places = arguments.places or ()
    arrays = [x for x, place in zip(inputs, places, strict=False) if place not in arguments.numbers]
    if out is None and not result.ndim and arrays and are_alike(arrays):
        runs = [((ANY_LENGTH,), (x.itemsize if x.ndim else 0,), name_of(x.dtype)) for x in inputs]
        layouts = [layout_of(result), *runs]
        step = reduction_step(statistic, formula, term, (ANY_LENGTH,), (0,), layouts, ddof)
        # Named axes are all the axes only in arrays that have just as many.
        served = AnySize(axes=0 if axis is None else len(shape))
        if statistic.startswith("arg"):
            served = served._replace(orders=C_CONTIGUOUS)
        if (answer := arguments.run_at_any_size(step, route, result, served)) is not None:
            return answer
    target, safe = result, inputs
    if out is not None and is_elementwise:
        safe = clear_of(out, inputs)
    elif out is not None and any(overlap(x, out) for x in inputs):
        target = np.empty_like(result)
    spread = target if target.ndim == len(shape) else np.expand_dims(target, axes)
    layouts = [layout_of(x) for x in (spread, *safe)]
    plan = Plan([reduction_step(statistic, formula, term, shape, axes, layouts, ddof)], thread_mode)
    plan.run(target, *safe)
    if target is not result:
        result[...] = target
    elif all(x is y for x, y in zip(safe, inputs, strict=True)):
        arguments.remember(plan, result, in_place=is_elementwise)
    return result if out is not None or result.ndim else result[()]


def _is_better_copied(x: Any) -> bool:
    """Whether a walk in C order would keep stopping or jumping, so that a copy is quicker."""
    is_plain = type(x) is np.ndarray and x.ndim > 1 and all(x.strides)
    if not is_plain or x.flags.c_contiguous:
        return False
    is_cached = x.flags.f_contiguous and 4096 <= x.nbytes <= caches().l2
    return bool(is_cached or x.shape[-1] < 64 <= x.size // x.shape[-1])


class Reduction:
    """One statistic of a plain array."""

    def __init__(self, function: Callable[..., Any], flops: float, tolerance: float = 4) -> None:
        self.name = name = function.__name__
        library = "scipy" if name in ("logsumexp", "softmax") else "numpy"
        backends = {library: Backend(self._run_in_library, IN_LIBRARIES[name])}
        if name in ("sum", "mean"):
            backends["numexpr"] = with_numexpr.reduction(name == "mean")
        self.operation = Operation(
            name=name,
            function=function,
            cost=Cost(flops, items=2 if name == "softmax" else 1),
            inputs=lambda n, dtype, rng: (random_array(n, dtype, rng),),
            reference=IN_LIBRARIES[name],
            tolerance=tolerance,
            backends=backends,
            sizes=(1024, 1 << 23) if flops < 10 else (1024, 1 << 21),
            dtypes=DTYPES,
            takes_out=False,
            fallback=library,
            own_only=True,
            customary=ELEMENT_THRESHOLDS,
        )

    def _run_in_library(self, x: Any, axes: tuple[int, ...], out: Any, **ddof: Any) -> None:
        out[...] = reduce(self.name, x, axes, **ddof)

    def prepare(
        self, x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None, ddof: Any = 0
    ) -> Call:
        """The arguments are x, the axes, and the result without the axes that it loses."""
        x, name = as_operand(x), self.name
        axes, keepdims = axes_of(name, axis, x.ndim), keepdims or keeps_axes(name, x, axis)
        if type(ddof) is not int and not isinstance(ddof, numbers.Real):
            raise TypeError(f"ddof must be a number, got {ddof!r:.60}")
        unsupported = why_unsupported([x], DTYPES)
        terms = math.prod(x.shape[k] for k in axes)
        if ddof != 0 and not (abs(float(ddof)) < terms and float(ddof).is_integer()):
            unsupported = unsupported or "perfkit's kernel takes a whole ddof below the count"
        if unsupported and out is None:
            return Call(self.operation, name_of(x.dtype), x.size, (x,), unsupported)
        dtype, shape = dtype_of(name, x.dtype), shape_of(name, x.shape, axes, keepdims)
        if out is None:
            result = new_result(shape, dtype, [x] if name == "softmax" else [])
        else:
            check_out(result := out, shape, dtype)
            unsupported = unsupported or why_unsupported([out], (name_of(dtype),))
        target = result.squeeze(axes) if keepdims else result
        return Call(self.operation, name_of(x.dtype), x.size, (x, axes, target), unsupported)

    def run(self, x: Any, axis: Any, keepdims: Any, out: Any, impl: Any, ddof: Any = 0) -> Any:
        try:
            result = (
                current_scope()
                .call_tables[self, impl, axis, type(axis), keepdims, ddof]
                .call(out, x)
            )
        except (KeyError, TypeError):
            result = None
        return self._run_new(x, axis, keepdims, out, impl, ddof) if result is None else result

    def _run_new(self, given: Any, axis: Any, keepdims: Any, out: Any, impl: Any, ddof: Any) -> Any:
        if is_container(given):
            return self.run(as_operand(given), axis, keepdims, out, impl, ddof)
        if self.name.startswith("arg") and axis is None and _is_better_copied(given):
            return self.run(transpose(given.T), axis, keepdims, out, impl, ddof)
        keepdims, ddof = bool(keepdims), ddof[()] if isinstance(ddof, np.ndarray) else ddof
        call = self.prepare(given, axis, keepdims=keepdims, out=out, ddof=ddof)
        x = call.arguments[0]
        axes = axes_of(self.name, axis, x.ndim)
        parts = axis if type(axis) is tuple else (axis,)
        is_plain = all(k is None or isinstance(k, numbers.Integral) for k in parts)
        table = table_for(self, impl, axis if is_plain else axes, type(axis), keepdims, ddof)
        decision, options = decide(call, impl), {"ddof": ddof} if ddof else {}
        if call.unsupported or x.size == 0:
            keepdims = keepdims or keeps_axes(self.name, x, axis)
            reduced = reduce(self.name, x, axes, keepdims, **options)
            return reduced if out is None else with_numpy.transpose(reduced, out)
        target = call.arguments[-1]
        result = out if out is not None else np.expand_dims(target, axes) if keepdims else target
        if decision.backend:
            decision.backend.run(x, axes, target, **options)
            return result if out is not None else result[()]
        is_array = isinstance(given, np.ndarray)
        arguments = Arguments(table, (out, given if is_array else x), [1])
        route = route_for(self.operation, call.dtype, impl)
        return run_reduction(
            self.name, maths.identity, call.dtype, axis, (x,), result, arguments, route,
            decision.thread_mode, int(ddof),
        )  # fmt: skip
