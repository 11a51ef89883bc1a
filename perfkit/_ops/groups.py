"""`sum_by`. It is a product with a matrix that has a 1 in each column, and follows its rules."""

import math
import operator
from typing import Any

import numpy as np

from perfkit._backends import with_numpy
from perfkit._kernels.chunks import rounded_up
from perfkit._kernels.plans import Plan
from perfkit._kernels.sparse.totals import BY_GROUPS
from perfkit._ops import labels, reductions, sparse
from perfkit._ops.call_tables import current_scope, table_for
from perfkit._ops.checks import as_operand, check_out, check_unmasked, name_of
from perfkit._ops.dispatch import decide
from perfkit._ops.layout import copy_step
from perfkit._ops.operation import FLOATS, Call, Member
from perfkit._ops.products import PATHS
from perfkit._ops.repeating import Arguments
from perfkit._runtime.target import CACHE_LINE

_LAZY_BYTES = 1 << 22  # the system gives larger blocks as pages that are zeroed on first use


def sum_by(
    x: Any,
    groups: Any,
    count: int | None = None,
    out: np.ndarray | None = None,
    *,
    impl: str | None = None,
) -> Any:
    """The sum of each group's rows: result[g] is `x[groups == g].sum(axis=0)`.

    `groups` holds a whole number from 0 to below `count` for each row of `x`. By default `count`
    is one more than the greatest. Any other number raises IndexError.
    """
    try:
        result = current_scope().call_tables[sum_by, impl, count, type(count)].call(out, x, groups)
    except (KeyError, TypeError):
        result = None
    if result is not None:
        return result
    are_arrays = type(x) is type(groups) is np.ndarray and x.ndim and groups.dtype.kind in "iu"
    is_turned = are_arrays and x.ndim > 1 and not x.flags.c_contiguous
    if is_turned or (are_arrays and count is None):  # it may then be a known call
        count = _count_of(groups) if count is None else count
        x = sparse.contiguous(x, x.dtype) if is_turned else x
        return sum_by(x, groups, count, out, impl=impl)
    table = table_for(sum_by, impl, count, type(count))
    call = _prepare(x, groups, count, out)
    decision, (values, places, result) = decide(call, impl), call.arguments
    if out is None and result.nbytes > _LAZY_BYTES and len(result) > 8 * len(values) > 0:
        count = len(result)
        del call, result  # whose memory the zeros may then take
        return _for_few_groups(values, places, count, impl)
    if decision.impl != "scipy" and values.size and result.size:
        index = np.int32 if np.can_cast(places.dtype, np.int32) else np.int64
        rows, own = sparse.contiguous(values, result.dtype), np.ascontiguousarray(places, index)
        try:
            if result.flags.c_contiguous:
                flat = result.reshape(len(result), -1)
                arrays, mode = (own, own, rows, rows), decision.thread_mode
                done = sparse.multiply(BY_GROUPS, arrays, flat, None, (1, 0), True, mode)
                if done and are_arrays and rows.dtype == x.dtype and own is groups:
                    plan = done[0] if rows is x else _after_copying(done[0], x, rows)
                    Arguments(table, (out, x, groups), [2, 2, 1, 1]).remember(plan, result)
                return result
            return with_numpy.transpose(sum_by(rows, own, len(result), impl=impl), result)
        except sparse.BrokenIndices:
            pass  # NumPy finds which
    return _in_numpy(values, places, result)


def _after_copying(plan: Plan, x: np.ndarray, rows: np.ndarray) -> Plan:
    """The plan for `rows`, on a vector `x` with gaps."""
    copy = -rounded_up(rows.nbytes, 2 * CACHE_LINE)
    steps = [copy_step(x, rows)._replace(operands=[copy, 3])]
    steps += [step._replace(operands=[0, 1, 2, copy, copy]) for step in plan.steps]
    return Plan(steps, plan.thread_modes)


def _prepare(x: Any, groups: Any, count: Any = None, out: Any = None) -> Call:
    labels.check_rows("sum_by", x, groups)
    x, groups = as_operand(x), as_operand(groups)
    check_unmasked("sum_by", x, groups)
    x, groups = np.asarray(x), np.asarray(groups)
    if groups.size and groups.dtype.kind not in "iu":
        raise TypeError(f"groups must be integers, got dtype {groups.dtype}")
    if not x.ndim or groups.shape != x.shape[:1]:
        raise ValueError(
            f"groups has shape {groups.shape}, but x of shape {x.shape} needs one for each row"
        )
    if count is None:
        count = _count_of(groups)
    if isinstance(count, bool) or (count := operator.index(count)) < 0:
        raise ValueError(f"count must be a whole number, 0 or more, got {count!r}")
    shape, dtype = (count, *x.shape[1:]), reductions.dtype_of("sum", x.dtype)
    if out is not None:
        check_out(out, shape, dtype)
        check_unmasked("sum_by", out)
    result = np.empty(shape, dtype) if out is None else out
    name, is_plain = name_of(result.dtype), type(result) is np.ndarray
    unsupported = None if name in FLOATS and is_plain else f"perfkit has no kernel for {name} here"
    operation = PATHS["spmv" if math.prod(shape[1:]) == 1 else "spmm"]
    return Call(operation, name, x.size, (x, groups, result), unsupported)


def _for_few_groups(x: np.ndarray, groups: np.ndarray, count: int, impl: Any) -> np.ndarray:
    """Most of the result is zeros, which cost nothing until they are touched."""
    _check_range(groups, count)
    present, places = np.unique(groups, return_inverse=True)
    sums = sum_by(x, places, len(present), impl=impl)
    result = np.zeros((count, *x.shape[1:]), sums.dtype)
    result[present] = sums
    return result


def _check_range(groups: np.ndarray, count: int) -> None:
    for place in np.flatnonzero((groups < 0) | (groups >= count))[:1]:
        raise IndexError(
            f"groups[{place}] is {groups[place]}, which is out of range for {count} groups"
        )


def _count_of(groups: Any) -> int:
    return max(int(groups.max()) + 1, 0) if groups.size else 0


@np.errstate(all="ignore")
def _in_numpy(x: np.ndarray, groups: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Floats are added in float64, as by the kernel."""
    _check_range(groups, len(out))
    wide = out.dtype if out.dtype.kind in "iuOm" else np.promote_types(out.dtype, np.float64)
    np.add.at(sums := np.zeros(out.shape, wide), groups.astype(np.intp), x.astype(wide, copy=False))
    out[...] = sums
    return out


ALIASES = {sum_by: Member(PATHS["spmm"], _prepare)}
