"""Moving elements: `transpose` and `at`. Neither looks at values, so any item size will do."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import empty, ndarray
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from perfkit._backends import Backend, with_numpy
from perfkit._kernels import maths
from perfkit._kernels.gather import gatherer
from perfkit._kernels.plans import Plan, Step
from perfkit._kernels.strided import strided_step
from perfkit._kernels.transpose import BLOCKS, LARGEST_ITEM, plan_transpose
from perfkit._ops.call_tables import current_scope, table_for
from perfkit._ops.checks import as_operand, check_out, layout_of, name_of, overlap, same_view
from perfkit._ops.dispatch import decide
from perfkit._ops.operation import (
    ELEMENT_THRESHOLDS,
    FLOATS,
    Call,
    Member,
    Operation,
    random_array,
)
from perfkit._ops.repeating import Arguments
from perfkit._rules.heuristics import Cost

# A dtype follows the rule of the one with its item size.
_RULE_DTYPES = {1: "uint8", 2: "uint16", 4: "float32"}
_DTYPES = (*FLOATS, "uint8", "uint16")


def transpose(
    x: ArrayLike,
    axes: Sequence[int] | None = None,
    out: ndarray | None = None,
    *,
    impl: str | None = None,
) -> Any:
    """A C-contiguous copy of `np.transpose(x, axes)`."""
    try:
        key = transpose if impl is None and axes is None else (transpose, impl, axes)
        result = current_scope().call_tables[key].call(out, x)
    except (KeyError, TypeError):
        result = None
    return _transpose_new(x, axes, out, impl) if result is None else result


def _transpose_new(x: Any, axes: Any, out: Any, impl: Any) -> Any:
    call = _prepare_transpose(x, axes, out)
    table = table_for(transpose, impl, axes if axes is None else tuple(np.ravel(axes).tolist()))
    decision, (view, target) = decide(call, impl), call.arguments
    if call.unsupported:
        return with_numpy.transpose(view, out)
    if decision.backend or view.size == 0:
        return with_numpy.transpose(view, target)
    is_direct = target.flags.c_contiguous and not overlap(view, target)
    result = target if is_direct else empty(view.shape, view.dtype)
    blocks = (decision.params.get(name, 0) for name in ("rows", "columns"))
    step = plan_transpose(view.shape, view.strides, view.itemsize, *blocks)
    if step is None or (plan := Plan([step], decision.thread_mode)).run(result, view):
        (plan := Plan([copy_step(view, result)], decision.thread_mode)).run(result, view)
    if is_direct and result.ndim:
        Arguments(table, (out, x), [1]).remember(plan, result)
    return target if is_direct else with_numpy.transpose(result, target)


def copy_step(x: ndarray, out: ndarray) -> Step:
    """For out[...] = x, where both have one dtype and x broadcasts."""
    unit = np.dtype(f"u{math.gcd(x.itemsize, 8)}")
    layouts = [layout_of(array[..., None].view(unit)) for array in (out, x)]
    return strided_step(maths.identity, [unit.name], layouts)


def _why_unsupported(x: ndarray, out: Any) -> str | None:
    for array in (x, x if out is None else out):
        if type(array) is not ndarray and not isinstance(array, np.memmap):
            return f"perfkit's kernels do not take a {type(array).__name__}"
        if array.dtype.hasobject or array.dtype != x.dtype or not array.itemsize:
            return f"items of dtype {array.dtype} cannot be moved as plain bytes"
    return None


def _call(operation: Operation, x: ndarray, shape: Any, arguments: Any, out: Any) -> Call:
    if out is not None:
        check_out(out, shape, x.dtype)
    unsupported = _why_unsupported(x, out)
    target = empty(shape, x.dtype) if out is None and not unsupported else out
    dtype = name_of(x.dtype) if unsupported else _RULE_DTYPES.get(x.itemsize, "float64")
    return Call(operation, dtype, math.prod(shape), (*arguments, target), unsupported)


def _prepare_transpose(x: Any, axes: Any = None, out: Any = None) -> Call:
    x = as_operand(x)
    if axes is not None and len(normalize_axis_tuple(axes, x.ndim, "axes")) != x.ndim:
        raise ValueError(f"axes {axes} must name each axis of shape {x.shape} once")
    view = x.transpose(axes)
    return _call(_TRANSPOSE, x, view.shape, [view], out)


def at(
    x: ArrayLike, coords: ArrayLike, out: ndarray | None = None, *, impl: str | None = None
) -> Any:
    """The elements of `x` at `coords`, which has one row of coordinates for each.

    Negative coordinates count from the end. One out of bounds raises IndexError.
    """
    try:
        if (
            result := current_scope()
            .call_tables[at if impl is None else (at, impl)]
            .call(out, x, coords)
        ) is not None:
            return result
    except (KeyError, TypeError):
        pass
    arguments, call = (
        Arguments(table_for(at, impl), (out, x, coords), None),
        _prepare_at(x, coords, out),
    )
    decision, (x, rows, target) = decide(call, impl), call.arguments
    if decision.impl == "numpy" or x.itemsize > LARGEST_ITEM:
        _check_bounds(x.shape, rows)
        return with_numpy.at(x, rows, out)
    # A bad coordinate may come last, and `out` must then be as it was.
    result = target if out is None else empty(target.shape, x.dtype)
    kernel = gatherer(x.itemsize, name_of(rows.dtype), x.ndim).call
    if result.size and not kernel(x, rows, result, result.size, decision.thread_mode):
        _check_bounds(x.shape, rows)
        raise RuntimeError("coords changed while they were being read")
    if (
        out is None
        and type(coords) is ndarray
        and same_view(rows, coords)
        and result.size
        and result.ndim
    ):
        count, mode = result.size, decision.thread_mode
        arguments.table().add(
            lambda new, x, rows: new if kernel(x, rows, new, count, mode) else None,
            arguments.given,
            result,
        )
    return result[()] if out is None else with_numpy.transpose(result, out)


def _prepare_at(x: Any, coords: Any, out: Any = None) -> Call:
    x, rows = as_operand(x), np.asarray(coords)
    if x.ndim == 0:
        raise ValueError("x has no axes, so it has no coordinates")
    if rows.shape == (0,) or (rows.ndim == 1 and x.ndim == 1):
        rows = rows.reshape(-1, x.ndim)
    if rows.size and rows.dtype.kind not in "iu":
        raise TypeError(f"coords must be integers, got dtype {rows.dtype}")
    if rows.shape[-1:] != (x.ndim,):
        raise ValueError(
            f"coords has shape {rows.shape}, but x of shape {x.shape} needs rows of {x.ndim}"
        )
    rows = np.ascontiguousarray(rows, rows.dtype.newbyteorder("=") if rows.size else np.intp)
    return _call(_AT, x, rows.shape[:-1], [x, rows], out)


def _check_bounds(shape: tuple[int, ...], coords: ndarray) -> None:
    rows = coords.reshape(-1, len(shape))
    outside = np.zeros(len(rows), bool)
    for column, length in zip(rows.T, shape, strict=True):
        outside |= (column >= length) | (column < -length)
    if outside.any():
        row = int(outside.argmax())
        raise IndexError(f"coords[{row}] = {rows[row].tolist()} is out of bounds for shape {shape}")


_TRANSPOSE = Operation(
    name="transpose",
    function=transpose,
    cost=Cost(flops=24, items=2),
    inputs=lambda n, dtype, rng: (random_array((n, n), dtype, rng),),
    reference=np.transpose,
    tolerance=0,
    backends={
        "numpy": Backend(with_numpy.transpose, lambda x, out=None: with_numpy.transpose(x.T, out))
    },
    sizes=(16, 2048),
    dtypes=_DTYPES,
    work=lambda n: n * n,
    size_name="rows and columns",
    blocks=BLOCKS,
    customary=ELEMENT_THRESHOLDS,
)
_AT = Operation(
    name="at",
    function=at,
    cost=Cost(flops=150, items=2),
    inputs=lambda n, dtype, rng: (
        random_array((100, 100), dtype, rng),
        rng.integers(0, 100, (n, 2)),
    ),
    reference=with_numpy.at,
    tolerance=0,
    backends={"numpy": Backend(with_numpy.at, with_numpy.at)},
    sizes=(64, 1 << 20),
    dtypes=_DTYPES,
    size_name="coordinates",
    customary=ELEMENT_THRESHOLDS,
)
FAMILY = (Member(_TRANSPOSE, _prepare_transpose), Member(_AT, _prepare_at))
