"""`evaluate`: checking a call, choosing an implementation, and remembering how."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Number
from typing import Any

import numpy as np
from numpy import ndarray

from perfkit._backends import Backend
from perfkit._kernels.fused import formula_for
from perfkit._kernels.known_calls import KnownCalls
from perfkit._ops import labels, reductions, statistics
from perfkit._ops.broadcasting import common_shape, new_result, run_backend, run_formula
from perfkit._ops.call_tables import current_scope, table_for
from perfkit._ops.checks import as_operand, check_out, name_of, why_unsupported
from perfkit._ops.dispatch import decide, route_for
from perfkit._ops.expressions import ambiguity, in_numexpr, in_numpy
from perfkit._ops.expressions.lowering import DTYPES, Lowered, inputs_of, literals_of, lower
from perfkit._ops.expressions.operands import callers_variables, read_call
from perfkit._ops.expressions.parser import Reduction, Tree, parse
from perfkit._ops.expressions.stages import Staged
from perfkit._ops.library_reductions import reduce
from perfkit._ops.operation import ELEMENT_THRESHOLDS, OWN, Call, Member, Operation, random_array
from perfkit._ops.repeating import Arguments
from perfkit._rules.heuristics import Cost

TYPICAL = "a*b + sigmoid(c)"  # one rule serves every expression, and is tuned on this one

_NUMEXPRS_WAY = "numexpr's way"  # such calls have tables of their own, since they have more checks
_THEN_CHECKED = "and its result is checked"


def evaluate(
    expression: str | None = None,
    local_dict: Mapping[str, Any] | None = None,
    global_dict: Mapping[str, Any] | None = None,
    /,
    *more: Any,
    out: ndarray | None = None,
    impl: str | None = None,
    **arrays: Any,
) -> Any:
    """An elementwise expression of arrays and numbers, in one pass, as `numexpr.evaluate` takes it.

    `evaluate("a*b + sigmoid(c)", a=a, b=b, c=c)` gives what NumPy would, with no temporaries. The
    text is parsed, never executed. A name that is no keyword is looked up in `local_dict` and then
    in `global_dict`, which by default are the caller's variables. If no operand is a keyword, and
    numexpr would give another value than NumPy, the call is refused.

    numexpr's other arguments mean what they do there, by position or, unless the expression names
    them, by keyword. Any other keyword is an error.
    """
    if arrays and not more:
        try:
            key = expression if impl is None else (expression, impl, None)
            result = current_scope().call_tables[key].call_by_name(out, arrays)
        except (KeyError, TypeError, AttributeError):
            result = None
        if result is not None:
            return result
    elif local_dict is global_dict is None and not (arrays or more):
        try:
            known = current_scope().call_tables[expression, impl, _NUMEXPRS_WAY]
            result = known.call_by_name(out, callers_variables(known.names))
        except (KeyError, TypeError, AttributeError):
            result = None
        if result is not None:
            return result
    text, operands, options = read_call((expression, local_dict, global_dict, *more), out, arrays)
    way = _NUMEXPRS_WAY if arrays.keys().isdisjoint(operands) else None
    out, order, casting = options.get("out"), options.get("order"), options.get("casting")
    casting = casting or "same_kind"
    is_direct = out is None or casting == "same_kind"
    if not (is_direct or parse(text).stage):
        is_direct = _dtype_of(text, operands) == getattr(out, "dtype", None)
    if way and (reduction := parse(text).reduction) and reduction.function in ("min", "max"):
        result = _run(text, operands, None, impl, _THEN_CHECKED)
        ambiguity.check_extreme(text, result)
    else:
        result = _run(text, operands, out if is_direct else None, impl, way)
    if out is not None:
        return out if result is out else _cast_into(out, result, casting)
    if order == "A":
        order = "F" if all(np.asarray(x).flags.f_contiguous for x in operands.values()) else "C"
    is_moved = order not in (None, "K") and np.ndim(result)
    return np.asanyarray(result, order=order) if is_moved else result


def _run(expression: str, operands: dict[str, Any], out: Any, impl: Any, way: str | None) -> Any:
    try:
        key = expression if impl is None and way is None else (expression, impl, way)
        result = current_scope().call_tables[key].call_by_name(out, operands)
    except (KeyError, TypeError, AttributeError):
        result = None
    return _run_new(expression, operands, out, impl, way) if result is None else result


def _dtype_of(expression: str, operands: dict[str, Any]) -> np.dtype:
    values = {name: _operand(name, x) for name, x in operands.items()}
    tree, _, reduction, _ = parse(expression)
    dtype = lower(tree, values).dtype
    return reductions.dtype_of(reduction.function, dtype) if reduction else dtype


def _in_two_passes(reduction: Reduction, operands: dict[str, Any], impl: Any) -> Any:
    """For another library, or where perfkit has no kernel."""
    function, text, axis = reduction
    is_bare = parse(text).tree[0] == "name"
    values = (
        _operand(*next(iter(operands.items())))
        if is_bare
        else evaluate(text, impl=impl, **operands)
    )
    try:
        if function != "prod" and impl != "numpy":
            return getattr(statistics, function)(values, axis)
        values = np.asanyarray(values)
        axes = reductions.axes_of(function, axis, values.ndim)
        return reduce(function, values, axes, reductions.keeps_axes(function, values, axis))
    except ValueError as error:
        raise ValueError(f"evaluate: {function} cannot be taken: {error}") from None


def _cast_into(out: Any, result: Any, casting: Any) -> Any:
    result = np.asanyarray(result)
    check_out(out, result.shape, getattr(out, "dtype", result.dtype))
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(
            f"out has dtype {out.dtype}, but the result has dtype {result.dtype}, and "
            f"casting={casting!r} does not allow that"
        )
    with np.errstate(all="ignore"):
        out[...] = result
    return out


def prepare(expression: Any = None, /, *more: Any, out: Any = None, **keywords: Any) -> Call:
    """For an `out` of another dtype, the result among the arguments is new."""
    text, operands, options = read_call((expression, *more), out, keywords)
    if stage := parse(text).stage:  # the reduction that comes first
        return _prepare(stage.text, operands, None, False)
    return _prepare(text, operands, options.get("out"), keywords.keys().isdisjoint(operands))


def _prepare(expression: str, arrays: dict[str, Any], out: Any, is_numexprs_way: bool) -> Call:
    tree, names, reduction, _ = parse(expression)
    labels.check_elementwise("evaluate", list(arrays.values()))
    values = {name: _operand(name, arrays[name]) for name in names}
    operands = [x for x in values.values() if isinstance(x, ndarray)]
    shape = common_shape("evaluate", operands)
    lowered = lower(tree, values)
    if is_numexprs_way:
        ambiguity.check(expression, values)
    dtype, work, unsupported = lowered.dtype, math.prod(shape), lowered.unsupported
    if reduction:
        shape = reductions.shape_of(reduction.function, shape, _axes(reduction, shape), False)
        if name_of(dtype) in reductions.DTYPES:
            dtype = reductions.dtype_of(reduction.function, dtype)
        else:
            unsupported = unsupported or f"perfkit has no kernel to reduce {dtype}"
    if isinstance(out, ndarray) and out.dtype not in (dtype, dtype.newbyteorder()):
        out = None
    if out is not None:
        check_out(out, shape, dtype)
    given = operands if out is None else [*operands, out]
    if unsupported := why_unsupported(given, DTYPES) or unsupported:
        return Call(OPERATION, name_of(dtype), work, (lowered, values, (), out), unsupported)
    follows_operands = not reduction or reduction.function == "softmax"
    target = new_result(shape, dtype, operands if follows_operands else []) if out is None else out
    inputs = inputs_of(lowered.inputs, values)
    return Call(OPERATION, lowered.rule_dtype, work, (lowered, values, inputs, target))


def _axes(reduction: Reduction, shape: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return reductions.axes_of(reduction.function, reduction.axis, len(shape))
    except ValueError as error:
        raise ValueError(f"evaluate: {reduction.function} cannot be taken: {error}") from None


def _is_number(x: Any) -> bool:
    return type(x) in in_numpy.WEAK or isinstance(x, bool | np.number | np.bool_)


def _operand(name: str, x: Any) -> Any:
    if _is_number(x):
        return x
    try:
        array = as_operand(x)
    except ValueError as error:
        raise ValueError(f"evaluate: {name} is not an array ({error})") from None
    odd = array.dtype.kind == "O" and not all(isinstance(each, Number) for each in array.flat)
    if array.dtype.kind in "SUT" or odd or (array.dtype.kind == "O" and not array.ndim):
        raise TypeError(f"evaluate: {name} must be a number or an array of them, got {x!r:.60}")
    return array


def _run_new(expression: str, arrays: dict[str, Any], out: Any, impl: Any, way: str | None) -> Any:
    tree, names, reduction, stage = parse(expression)
    if stage:
        staged: Any = Staged(expression, lambda text, own, out: _run(text, own, out, impl, None))
        table_for(expression, impl, way, make=lambda: staged)()
        return staged.call_by_name(out, arrays)
    table = table_for(expression, impl, way, make=lambda: KnownCalls(names, _constants(tree)))
    call = _prepare(expression, arrays, out, way is not None)
    decision = decide(call, impl)
    lowered, values, inputs, result = call.arguments
    if reduction and (call.unsupported or not call.work or impl not in (None, *OWN)):
        reduced = _in_two_passes(reduction, arrays, impl)
        return reduced if out is None else _cast_into(out, reduced, "same_kind")
    if out is not None and result is not out:
        return _cast_into(out, evaluate(expression, impl=impl, **arrays), "same_kind")
    if call.unsupported:
        return in_numpy.run(lowered.tree, values, out)
    arguments = _arguments(table, lowered, {name: values[name] for name in names}, out)
    formula, route = formula_for(lowered.typed), route_for(OPERATION, call.dtype, impl)
    if reduction:
        own = route._replace(impls=[OWN[0]] * len(route.impls))  # a library would need a temporary
        return reductions.run_reduction(
            reduction.function, formula, name_of(lowered.dtype), reduction.axis, inputs, result,
            arguments, own, decision.thread_mode,
        )  # fmt: skip
    if backend := decision.backend:

        def compute(operands: Any, inputs: Any, out: ndarray, is_checked: bool = False) -> bool:
            given = (lowered, dict(zip(names, operands, strict=False)), inputs, out)
            if not is_checked and backend.declines(*given):
                return False
            backend.run(*given)
            return True

        return run_backend(compute, inputs, result, arguments)
    computed = [name_of(x.dtype) for x in inputs]
    return run_formula(formula, computed, inputs, result, arguments, route, decision.thread_mode)


def _constants(tree: Tree) -> tuple[Any, ...]:
    numbers = (in_numpy.value_of(literal, {}) for literal in literals_of(tree))
    return tuple(x[()] if isinstance(x, ndarray) else x for x in numbers)


def _arguments(table: Any, lowered: Lowered, values: dict[str, Any], out: Any) -> Arguments:
    names, sources = list(values), lowered.inputs

    def made_from(operands: Sequence[Any]) -> Any:
        return inputs_of(sources, dict(zip(names, operands, strict=False)))

    given = (out, *values.values(), *_constants(lowered.tree))
    arguments = Arguments(table, given, None, {}, made_from)
    trees = [*(("name", name) for name in names), *literals_of(lowered.tree)]
    if any(source.tree not in trees for source in sources):
        return arguments
    places = [1 + trees.index(source.tree) for source in sources]
    numbers = {k: source.dtype for k, source in zip(places, sources, strict=True) if source.number}
    is_read_twice = len(set(places)) < len(places)  # a number, in two dtypes
    return arguments if is_read_twice else arguments._replace(places=places, numbers=numbers)


def _typical(a: Any, b: Any, c: Any, out: Any = None, *, impl: str | None = None) -> Any:
    return evaluate(TYPICAL, a=a, b=b, c=c, out=out, impl=impl)


def _prepare_typical(a: Any, b: Any, c: Any, out: Any = None) -> Call:
    return prepare(TYPICAL, a=a, b=b, c=c, out=out)


def _typical_in_numpy(a: Any, b: Any, c: Any, out: Any = None) -> Any:
    return in_numpy.run(parse(TYPICAL).tree, {"a": a, "b": b, "c": c}, out)


def _run_in_numpy(lowered: Lowered, values: Any, inputs: Any, out: ndarray) -> None:
    in_numpy.run(lowered.tree, values, out)


# The tuner passes operands by position, so the entry describes the typical expression.
OPERATION = Operation(
    name="evaluate",
    function=_typical,
    cost=Cost(16, items=4),
    inputs=lambda n, dtype, rng: tuple(random_array(n, dtype, rng) for _ in range(3)),
    reference=_typical_in_numpy,
    tolerance=4,
    backends={
        "numpy": Backend(_run_in_numpy, _typical_in_numpy),
        "numexpr": Backend(in_numexpr.run, partial(_typical, impl="numexpr"), in_numexpr.declines),
    },
    sizes=(128, 1 << 22),
    dtypes=("float32", "float64"),
    customary=ELEMENT_THRESHOLDS,
)
FAMILY = (Member(OPERATION, _prepare_typical),)
