"""Sums and means."""

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from perfkit._backends import with_numexpr, with_numpy
from perfkit._kernels.layouts import layouts
from perfkit._kernels.reductions import plan_reduction
from perfkit._kernels.totals import whole_sum
from perfkit._ops.checks import as_operand, check_out, name_of, overlap, why_unsupported
from perfkit._ops.dispatch import current_scope, decide, remember, route_for
from perfkit._ops.dtypes import ALL_NUMBERS
from perfkit._ops.operation import ELEMENT_THRESHOLDS, OWN, Call, Operation, random_array
from perfkit._rules.heuristics import Cost

Axis = int | tuple[int, ...] | None


class Reduction:
    def __init__(self, function: Callable[..., Any], in_numpy: Callable[..., Any]) -> None:
        self.in_numpy, self.average = in_numpy, in_numpy is np.mean
        self.operation = Operation(
            name=function.__name__,
            function=function,
            cost=Cost(flops=2, items=1),
            inputs=lambda n, dtype, rng: (random_array(n, dtype, rng),),
            reference=in_numpy,
            tolerance=4,
            backends={
                "numpy": with_numpy.reduction(in_numpy),
                "numexpr": with_numexpr.reduction(self.average),
            },
            sizes=(1024, 1 << 23),
            dtypes=ALL_NUMBERS,
            takes_out=False,
            own_only=True,
            customary=ELEMENT_THRESHOLDS,
        )

    def prepare(
        self, x: Any, axis: Axis = None, *, keepdims: bool = False, out: Any = None
    ) -> Call:
        x = as_operand(x)
        axes = tuple(range(x.ndim)) if axis is None else _axes(axis, x.ndim)
        shape = tuple(n for k, n in enumerate(x.shape) if k not in axes)
        unsupported = why_unsupported([x], self.operation.dtypes)
        if unsupported and out is None:
            return Call(self.operation, name_of(x.dtype), x.size, (x,), unsupported)
        dtype = _result_dtype(self.in_numpy, x.dtype)
        if out is None:
            target = np.empty(shape, dtype)
        else:
            kept = tuple(1 if k in axes else n for k, n in enumerate(x.shape))
            check_out(out, kept if keepdims else shape, dtype)
            unsupported = unsupported or why_unsupported([out], (name_of(dtype),))
            target = out.squeeze(axes) if keepdims else out
        return Call(self.operation, name_of(x.dtype), x.size, (x, axes, target), unsupported)

    def run(self, x: Any, axis: Axis, keepdims: bool, out: Any, impl: str | None) -> Any:
        if axis is None and out is None and type(x) is np.ndarray and not keepdims:
            try:
                limits, crews, kernel, scalar = current_scope().derived[self, x.dtype, impl]
            except (KeyError, TypeError):
                limits, crews, kernel, scalar = self._shortcut(x.dtype, impl)
            n = x.size
            if kernel and n and x.flags.forc:
                return scalar(
                    kernel(x, n, n if self.average else 1, crews[bisect_right(limits, n)])
                )
        key = None
        if out is None and type(x) is np.ndarray and type(axis) is int:
            seen = layouts.call(x)
            key = seen and (self, impl, seen, axis, keepdims)
            try:
                (run, program, words), shape, dtype, crew = current_scope().plans[key]
            except (KeyError, TypeError):
                return self._run_any(x, axis, keepdims, out, impl, key)
            result = np.empty(shape, dtype)
            run(program, x, result, np.empty(words), crew)
            return result
        return self._run_any(x, axis, keepdims, out, impl, key)

    def _shortcut(self, dtype: np.dtype, impl: str | None) -> tuple[Any, ...]:
        derived, name = current_scope().derived, name_of(dtype)
        if name not in self.operation.dtypes or impl not in (None, *OWN):
            return None, None, None, None
        route, result = route_for(self.operation, name, impl), _result_dtype(self.in_numpy, dtype)
        kernel = whole_sum(name, name_of(result)).call
        shortcut = derived[self, dtype, impl] = (route.limits, route.crews, kernel, result.type)
        return shortcut

    def _run_any(self, x: Any, axis: Axis, keepdims: bool, out: Any, impl: Any, key: Any) -> Any:
        plans = current_scope().plans
        call = self.prepare(x, axis, keepdims=keepdims, out=out)
        decision = decide(call, impl)
        if call.unsupported:
            kept = {"keepdims": True} if keepdims else {}  # np.matrix does not know the keyword
            return self.in_numpy(call.arguments[0], axis=axis, out=out, **kept)
        x, axes, target = call.arguments
        result = np.empty_like(target) if out is not None and overlap(x, out) else target
        if x.size == 0:
            self.in_numpy(x, axis=axes, out=result)
        elif decision.backend:
            decision.backend.run(x, axes, result)
        elif result.size == 1 and x.flags.forc:
            kernel = whole_sum(call.dtype, name_of(result.dtype)).call
            result[...] = kernel(x, x.size, x.size if self.average else 1, decision.crew)
        else:
            planned = kernel, program, scratch_words = plan_reduction(
                x.shape,
                x.strides,
                axes,
                result.strides,
                call.dtype,
                name_of(result.dtype),
                self.average,
            )
            kernel(program, x, result, np.empty(scratch_words), decision.crew)
            if key and result.ndim:
                shape = np.expand_dims(result, axes).shape if keepdims else result.shape
                remember(plans, key, (planned, shape, result.dtype, decision.crew))
        if result is not target:
            target[...] = result
        if out is not None:
            return out
        return np.expand_dims(result, axes)[()] if keepdims else result[()]


def _axes(axis: Any, ndim: int) -> tuple[int, ...]:
    return tuple(sorted(normalize_axis_tuple(axis, ndim))) if ndim or axis not in (0, -1) else ()


@lru_cache(maxsize=256)
def _result_dtype(in_numpy: Callable[..., Any], dtype: np.dtype) -> np.dtype:
    return np.asarray(in_numpy(np.zeros((1, 1), dtype), axis=0)).dtype


def sum(
    x: ArrayLike,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: np.ndarray | None = None,
    impl: str | None = None,
) -> Any:
    """The sum over `axis`, as `np.sum`: accurate along any axis, the same on any thread count."""
    return _sum(x, axis, keepdims, out, impl)


def mean(
    x: ArrayLike,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    out: np.ndarray | None = None,
    impl: str | None = None,
) -> Any:
    """The mean over `axis`, as `np.mean`, with the accuracy of `perfkit.sum`."""
    return _mean(x, axis, keepdims, out, impl)


FAMILY = (Reduction(sum, np.sum), Reduction(mean, np.mean))
_sum, _mean = (member.run for member in FAMILY)
