"""The study of one expression: fused, in NumPy and in numexpr."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from perfkit._measure import sizes
from perfkit._ops.expressions import FAMILY, TYPICAL, evaluate, in_numexpr, in_numpy, prepare
from perfkit._ops.expressions.lowering import lower
from perfkit._ops.expressions.parser import Expression, Tree, number_in, parse
from perfkit._ops.operation import OWN, random_array
from perfkit._ops.registry import find_dtype
from perfkit._studies.agreement import agree
from perfkit._studies.definition import Study
from perfkit._studies.operations import Kernels, accepts_out, as_kernel, checked_extra

_OPERATION = FAMILY[0].operation


class NumpySteps:
    """An expression in NumPy at its best: a list of calls whose temporaries are kept and reused."""

    def __init__(self, expression: Expression) -> None:
        self.expression = expression
        self.layout: Any = None

    @np.errstate(all="ignore")
    def __call__(self, *operands: Any, out: Any) -> Any:
        if self.layout != out.shape:
            self._record(operands, out)
        slots = [*operands, out, *self.kept]
        for function, sources, target in self.steps:
            if function is np.where:  # it takes no out=, so its result stands in for the buffer
                slots[target] = function(*[slots[k] for k in sources])
            else:
                function(*[slots[k] for k in sources], out=slots[target])
        return slots[self.result]

    def _record(self, operands: tuple[Any, ...], out: Any) -> None:
        slots, free = [*operands, out], [len(operands)]
        self.steps: list[tuple[Any, list[int], int]] = []

        def place(value: Any) -> int:
            slots.append(value)
            return len(slots) - 1

        def visit(tree: Tree) -> int:
            if tree[0] == "name":
                return self.expression.names.index(tree[1])
            if tree[0] == "number":
                return place(number_in(tree[1]))
            sources = [visit(operand) for operand in tree[1:]]
            value = in_numpy.apply(tree[0], *(slots[k] for k in sources))
            if not np.ndim(value):
                return place(value)
            free.extend(k for k in sources if k >= len(operands) and np.ndim(slots[k]))
            fitting = [k for k in free if slots[k].dtype == value.dtype]
            target = min(fitting) if fitting else place(value)
            if fitting:
                free.remove(target)
            self.steps.append((in_numpy.function_named(tree[0]), sources, target))
            return target

        self.result = visit(self.expression.tree)
        if self.result < len(operands):
            self.steps.append((np.positive, [self.result], len(operands)))
            self.result = len(operands)
        self.kept, self.layout = slots[len(operands) + 1 :], out.shape


def library_forms(expression: str, arrays: dict[str, Any]) -> dict[str, Callable[..., Any]]:
    """The libraries that can run it, as functions of the arrays in order of appearance and out=."""
    call = prepare(expression, **arrays)
    lowered, _, inputs, _ = call.arguments
    forms: dict[str, Callable[..., Any]] = {"numpy": NumpySteps(parse(expression))}
    if not call.unsupported and not in_numexpr.declines(*call.arguments):
        forms["numexpr"] = in_numexpr.direct(lower(lowered.tree, arrays, False), inputs[0].dtype)
    return forms


def _through_evaluate(expression: str, names: tuple[str, ...], impl: str) -> Callable[..., Any]:
    def kernel(*arrays: Any) -> Any:
        named = dict(zip(names, arrays, strict=False))
        return evaluate(expression, out=arrays[-1], impl=impl, **named)

    return kernel


def expression_study(
    *,
    expression: str = TYPICAL,
    dtype: DTypeLike = "float32",
    extra: Kernels | None = None,
    dispatched: bool = False,
) -> Study:
    """Each name is an array of values from 0.1 to 0.9, where every function is defined."""
    names, found = parse(expression).names, find_dtype(_OPERATION, dtype)
    stage = parse(expression).stage
    if reduction := parse(stage.text if stage else expression).reduction:
        raise ValueError(f"a study takes no reduction; give it {reduction.operand.strip()!r}")

    def arrays_of(n: int) -> dict[str, Any]:
        rng = np.random.default_rng(n)
        return {name: random_array(n, found, rng) * 0.2 + 0.5 for name in names}

    sample = arrays_of(_OPERATION.sizes[0])
    call = prepare(expression, **sample)
    if call.unsupported:
        raise ValueError(f"only NumPy can run this, so there is no study: {call.unsupported}")
    result = call.arguments[-1].dtype
    kernels = {impl: _through_evaluate(expression, names, impl) for impl in OWN}
    for impl, form in library_forms(expression, sample).items():
        direct = as_kernel(form, len(names), True, -1, None)
        kernels[impl] = _through_evaluate(expression, names, impl) if dispatched else direct
    for label, function in checked_extra(extra, kernels).items():
        out = -1 if accepts_out(function) else None
        kernels[label] = as_kernel(function, len(names), True, out, None)
    return Study(
        title=f"{' '.join(expression.split())}, {found.name}",
        kernels=kernels,
        setup=lambda n: (*arrays_of(n).values(), np.empty(n, result)),
        n_range=sizes(*_OPERATION.sizes),
        xlabel="elements",
        _options={
            "work": _OPERATION.work,
            "bytes": lambda n: n * (len(names) * found.itemsize + result.itemsize),
            "equality_check": agree,
        },
    )
