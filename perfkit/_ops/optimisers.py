"""Optimiser steps: one fused pass over each array, in place."""

import math
import numbers
from collections.abc import Callable, MutableMapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from perfkit._backends import Backend
from perfkit._kernels import optimisers as formulas
from perfkit._kernels.known_calls import KnownCalls
from perfkit._kernels.plans import Plan
from perfkit._kernels.strided import strided_step
from perfkit._ops.broadcasting import clear_of, run_formula
from perfkit._ops.call_tables import TableMaker, current_scope, table_for
from perfkit._ops.checks import (
    as_operand,
    check_out,
    check_unmasked,
    layout_of,
    name_of,
    why_unsupported,
)
from perfkit._ops.dispatch import Decision, check_impl, decide, route_for
from perfkit._ops.dtypes import ALL_FLOATS, is_float, is_int
from perfkit._ops.operation import ELEMENT_THRESHOLDS, Call, Member, Operation, random_array
from perfkit._ops.repeating import Arguments
from perfkit._rules.heuristics import Cost

Arrays = Sequence[np.ndarray]
State = MutableMapping[int, dict[str, Any]]
_MOMENTS = ("exp_avg", "exp_avg_sq")


class AdamWFactors(NamedTuple):
    kept: float  # of the parameter, after weight decay
    mean_weight: float
    square_kept: float
    square_weight: float
    step: float  # the learning rate, with the mean's bias corrected
    unbias: float  # for the root of the mean square
    eps: float


def sgd_step(params: Arrays, grads: Sequence[Any], lr: float, *, impl: str | None = None) -> None:
    """param -= lr · grad for each pair. Integer parameters, and gradients of None, are skipped."""
    rate = lr if type(lr) is float and 0 <= lr < math.inf else _number("lr", lr)
    known = current_scope().call_tables.get(sgd_step) if impl is None else None
    if known and type(params) is type(grads) is list and len(params) == len(grads):
        for place, parameter in enumerate(params):  # all are checked before any is updated
            is_known = known.accepts(parameter, parameter, grads[place], rate) is not None
            if not is_known or parameter.shape != grads[place].shape:
                break
        else:
            for place, parameter in enumerate(params):
                known.call(parameter, parameter, grads[place], rate)
            return
    table = table_for(sgd_step, impl)
    for call, decision in _decided(_SGD, params, grads, impl).values():
        parameter, gradient = call.arguments
        if decision.impl == "numpy":
            _sgd_in_numpy(parameter, gradient, rate)
            continue
        dtype, route = _working_dtype(parameter), route_for(_SGD, call.dtype, impl)
        inputs = parameter, gradient, *_as_arrays((rate,), dtype)
        arguments = Arguments(table, (parameter, parameter, gradient, rate), [1, 2, 3], {3: dtype})
        computed, mode = [name_of(dtype)] * 3, decision.thread_mode
        run_formula(formulas.sgd, computed, inputs, parameter, arguments, route, mode)


def adamw_step(
    params: Arrays,
    grads: Sequence[Any],
    state: State,
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 1e-2,
    *,
    impl: str | None = None,
) -> None:
    """One step of AdamW, as in PyTorch: decoupled weight decay, and bias correction.

    `state` starts as `{}`. For the parameter at position i, `state[i]` comes to hold "step",
    "exp_avg" and "exp_avg_sq"; half-precision parameters get float32 moments. Integer parameters,
    and gradients of None, are skipped and get no state.
    """
    lr, eps, decay = _number("lr", lr), _number("eps", eps), _number("weight_decay", weight_decay)
    if not hasattr(betas, "__len__") or len(betas) != 2:
        raise ValueError(f"betas must be two numbers, got {betas!r}")
    first, second = (_number("each of betas", beta, below=1) for beta in betas)
    if not isinstance(state, MutableMapping):
        raise TypeError(f"state must be a dict, empty at first; got {type(state).__name__}")
    table, tables = table_for(adamw_step, impl), current_scope().call_tables

    def factors_at(step: int) -> AdamWFactors:
        rate, unbias = lr / (1 - first**step), (1 - second**step) ** -0.5
        return AdamWFactors(1 - lr * decay, 1 - first, second, 1 - second, rate, unbias, eps)

    known = tables.get(adamw_step) if impl is None else None
    if known and (repeated := _known_steps(known, params, grads, state, factors_at)):
        for entry, operands in repeated:
            known.call(*operands)
            entry["step"] += 1
        return
    decided = _decided(_ADAMW, params, grads, impl)
    entries = {i: _entry(state, i, call.arguments[0]) for i, (call, _) in decided.items()}
    for i, (call, decision) in decided.items():
        (parameter, gradient), entry = call.arguments, entries[i]
        factors = factors_at(step := entry["step"] + 1)
        arrays = (parameter, *(entry[name] for name in _MOMENTS))
        if decision.impl == "numpy":
            _adamw_in_numpy(arrays, gradient, factors)
        elif parameter.size:
            _run_adamw(arrays, gradient, factors, decision.thread_mode, table)
        entry["step"], state[i] = step, entry


def _known_steps(
    known: KnownCalls, params: Any, grads: Any, state: State, factors_at: Callable[[int], Any]
) -> list[tuple[Any, tuple[Any, ...]]]:
    """Each parameter's state and operands, if all are like calls that were checked before."""
    found = []
    if type(params) is type(grads) is list and len(params) == len(grads):
        for place, parameter in enumerate(params):
            entry, gradient = state.get(place), grads[place]
            if type(entry) is not dict or type(step := entry.get("step")) is not int or step < 0:
                return []
            mean, square = entry.get("exp_avg"), entry.get("exp_avg_sq")
            operands: Any = (parameter, mean, square, gradient, *factors_at(step + 1))
            if known.accepts(*operands) is None or not all(
                x.flags.writeable and not np.may_share_memory(x, gradient) for x in operands[1:3]
            ):
                return []
            found.append((entry, operands))
    return found


def _number(name: str, value: Any, below: float = math.inf) -> float:
    if type(value) is not float and not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not 0 <= float(value) < below:
        raise ValueError(f"{name} must be at least 0 and below {below}, got {value}")
    return float(value)


def _calls(operation: Operation, params: Any, grads: Any) -> dict[int, Call]:
    """By position. Every pair is checked before any is updated."""
    for name, arrays in (("params", params), ("grads", grads)):
        if not isinstance(arrays, Sequence):
            raise TypeError(f"{name} must be a list of arrays, got {type(arrays).__name__}")
    if len(params) != len(grads):
        raise ValueError(f"there are {len(params)} params but {len(grads)} grads")
    calls = {}
    for i, (parameter, given) in enumerate(zip(params, grads, strict=True)):
        if not isinstance(parameter, np.ndarray):
            raise TypeError(f"params[{i}] must be a NumPy array, got {type(parameter).__name__}")
        name = name_of(parameter.dtype)
        if given is None or (
            name not in ALL_FLOATS and (is_int(parameter.dtype) or name == "bool")
        ):
            continue
        gradient = as_operand(given)
        if type(parameter) is np.ndarray:
            check_unmasked(f"a step with grads[{i}]", gradient)
        for role, x in ((f"params[{i}]", parameter), (f"grads[{i}]", gradient)):
            if name_of(x.dtype) not in ALL_FLOATS and not (is_float(x.dtype) or is_int(x.dtype)):
                raise TypeError(f"{role} must hold real numbers, but has dtype {x.dtype}")
        if gradient.shape != parameter.shape:
            shapes = f"{gradient.shape}, but params[{i}] has shape {parameter.shape}"
            raise ValueError(f"grads[{i}] has shape {shapes}")
        check_out(parameter, parameter.shape, parameter.dtype, f"params[{i}]")
        unsupported = why_unsupported((parameter, gradient), ALL_FLOATS)
        calls[i] = Call(operation, name, parameter.size, (parameter, gradient), unsupported)
    return calls


def _decided(
    operation: Operation, params: Any, grads: Any, impl: Any
) -> dict[int, tuple[Call, Decision]]:
    if impl is not None:
        check_impl(operation, impl)
    return {i: (call, decide(call, impl)) for i, call in _calls(operation, params, grads).items()}


def _working_dtype(parameter: np.ndarray) -> np.dtype:
    return np.promote_types(parameter.dtype, np.float32)


def _entry(state: State, i: int, parameter: np.ndarray) -> dict[str, Any]:
    dtype = _working_dtype(parameter)
    if i not in state:
        return {
            "step": 0,
            **{name: np.zeros_like(parameter, dtype, subok=False) for name in _MOMENTS},
        }
    entry = state[i]
    if not isinstance(entry, dict) or not entry.keys() >= {"step", *_MOMENTS}:
        raise ValueError(f"state[{i}] must be a dict with step, exp_avg and exp_avg_sq")
    _number(f"state[{i}]['step']", entry["step"])
    for name in _MOMENTS:
        check_out(entry[name], parameter.shape, dtype, f"state[{i}][{name!r}]")
        if not entry[name].dtype.isnative:
            raise TypeError(f"state[{i}][{name!r}] must have the machine's own byte order")
    return entry


def _run_adamw(
    updated: tuple[np.ndarray, ...], given: Any, factors: Any, thread_mode: int, table: TableMaker
) -> None:
    gradient, dtype = given, _working_dtype(updated[0])
    for target in updated:
        (gradient,) = clear_of(target, [gradient])
    layouts = tuple(map(layout_of, (*updated, gradient)))
    plan = _plan(layouts, len(factors), name_of(dtype), thread_mode)
    plan.run(*updated, gradient, *_as_arrays(tuple(factors), dtype))
    if gradient is given:
        numbers = dict.fromkeys(range(4, 4 + len(factors)), dtype)
        operands = (*updated, gradient, *factors)
        Arguments(table, operands, range(1, len(operands)), numbers).remember(plan, updated[0])


@lru_cache(maxsize=256)
def _plan(layouts: Any, factors: int, name: str, thread_mode: int) -> Plan:
    """On the three arrays that it updates, the gradient and the factors."""
    operands = (*layouts[:-1], *layouts, *[((), (), name)] * factors)
    step = strided_step(formulas.adamw, (name,) * (len(layouts) + factors), operands)
    places = [0, 1, 2, *range(len(layouts) + factors)]
    return Plan([step._replace(operands=[places[k] for k in step.operands])], thread_mode)


@lru_cache(maxsize=16)
def _as_arrays(factors: tuple[float, ...], dtype: np.dtype) -> list[np.ndarray]:
    return [np.array(factor, dtype) for factor in factors]


@np.errstate(all="ignore")
def _sgd_in_numpy(parameter: np.ndarray, gradient: np.ndarray, rate: float) -> None:
    change = np.multiply(gradient, rate, dtype=_working_dtype(parameter))
    np.subtract(parameter, change, out=parameter, casting="unsafe")


@np.errstate(all="ignore")
def _adamw_in_numpy(arrays: tuple[np.ndarray, ...], gradient: Any, factors: AdamWFactors) -> None:
    parameter, mean, square = arrays
    gradient = gradient.astype(mean.dtype, copy=False)
    mean += (gradient - mean) * factors.mean_weight
    square *= factors.square_kept
    square += gradient * factors.square_weight * gradient
    change = mean / (np.sqrt(square) * factors.unbias + factors.eps) * factors.step
    parameter[...] = parameter.astype(mean.dtype, copy=False) * factors.kept - change


def _member(function: Callable[..., None], cost: Cost, last: Callable[[Any], Any]) -> Member:
    def inputs(n: int, dtype: np.dtype, rng: np.random.Generator) -> tuple[Any, ...]:
        parameter = random_array(n, dtype, rng)
        return [parameter], [random_array(n, dtype, rng)], last(parameter)

    def in_numpy(*arguments: Any) -> None:
        function(*arguments, impl="numpy")

    def prepare(params: Any, grads: Any, *settings: Any, **keywords: Any) -> Call:
        """Each array is dispatched by itself; this is the call for the largest."""
        calls = _calls(operation, params, grads).values()
        if not calls:
            raise ValueError("no parameter would be updated, so there is nothing to explain")
        return max(calls, key=lambda call: call.work)

    operation = Operation(
        name=function.__name__,
        function=function,
        cost=cost,
        inputs=inputs,
        reference=in_numpy,
        tolerance=4,
        backends={"numpy": Backend(in_numpy, in_numpy)},
        sizes=(256, 1 << 21),
        dtypes=ALL_FLOATS,
        takes_out=False,
        updates_inputs=True,
        customary=ELEMENT_THRESHOLDS,
    )
    return Member(operation, prepare)


FAMILY = (
    _member(sgd_step, Cost(flops=2, items=2.5), lambda parameter: 1e-3),
    _member(adamw_step, Cost(flops=40, items=5), lambda parameter: {0: _entry({}, 0, parameter)}),
)
_SGD, _ADAMW = (member.operation for member in FAMILY)
