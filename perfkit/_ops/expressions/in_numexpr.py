"""numexpr's version of a typed tree. Its text is made here, and holds nothing of the user's."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from perfkit._backends import with_numexpr, with_numpy
from perfkit._kernels.fused import Node
from perfkit._ops.expressions.lowering import Lowered
from perfkit._ops.expressions.parser import INFIX, PREFIX

_FUNCTIONS = (
    "abs", "arccos", "arcsin", "arctan", "ceil", "cos", "cosh", "exp", "expm1", "floor", "log",
    "log10", "log1p", "sin", "sinh", "sqrt", "tan", "tanh", "arccosh", "arcsinh", "arctanh",
)  # fmt: skip
# Its remainders and quotients are not NumPy's.
_INFIX = {symbol: name for symbol, (name, _) in INFIX.items() if symbol not in ("%", "//")}
_TEMPLATES = {
    **{name: f"({{0}} {symbol} {{1}})" for symbol, name in _INFIX.items()},
    **{name: f"({symbol}{{0}})" for symbol, name in PREFIX.items()},
    **{name: name + "({0})" for name in _FUNCTIONS},
    "arctan2": "arctan2({0}, {1})",
    "where": "where({0}, {1}, {2})",
    "isnan": "({0} != {0})",
    "sigmoid": "(1 / (1 + exp(-{0})))",
    "minimum": "where(({0} < {1}) | ({0} != {0}), {0}, {1})",
    "maximum": "where(({0} > {1}) | ({0} != {0}), {0}, {1})",
    "negative": "(-1 * {0})",  # its own minus sign would not give -0.0
}
_WITH_TAIL = f"where({{0}} < {with_numpy.DEEP_TAIL}, exp({{0}}), {_TEMPLATES['sigmoid']})"
_MOST_CHARACTERS, _MOST_OPERANDS = 2000, 30


@lru_cache(maxsize=256)
def _translate(
    tree: Node, inputs: int, quickest: bool = False
) -> tuple[str, tuple[str, ...], tuple[Any, ...]]:
    """The text, its names, and the constants, which as literals would promote float32."""
    constants: dict[Node, str] = {}

    def text_of(node: Node) -> str:
        match node:
            case ("input", k):
                return f"x{k}"
            case ("constant", _, dtype) if dtype.startswith("float"):
                return constants.setdefault(node, f"c{len(constants)}")
            case ("whole_power", n, base) if n:
                factor = text_of(base) if n > 0 else f"(1 / {text_of(base)})"
                text = f"({' * '.join([factor] * abs(n))})"
            case ("sigmoid", operand) if not quickest:
                text = _WITH_TAIL.format(text_of(operand))
            case (name, *operands) if name in _TEMPLATES:
                text = _TEMPLATES[name].format(*map(text_of, operands))
            case _:
                what = "mix of dtypes" if node[0] in ("cast", "constant") else node[0]
                raise NotImplementedError(f"it has no match for this {what.replace('_', ' ')}")
        if len(text) > _MOST_CHARACTERS or inputs + len(constants) > _MOST_OPERANDS:
            raise NotImplementedError("the expression is too long for it")
        return text

    text = text_of(tree)
    names = (*(f"x{k}" for k in range(inputs)), *constants.values())
    return text, names, tuple(np.array(float(number), dtype) for _, number, dtype in constants)


def declines(lowered: Lowered, values: Any, inputs: Any, out: np.ndarray) -> str | None:
    objection = with_numexpr.declines(*inputs, np.broadcast_to(inputs[0], out.shape))
    try:
        _, _, constants = _translate(lowered.typed, len(inputs))
    except NotImplementedError as reason:
        return str(reason)
    if any(x.dtype != inputs[0].dtype for x in constants):
        return "it has no match for this mix of dtypes"
    return objection


def direct(lowered: Lowered, dtype: np.dtype, quickest: bool = True) -> Callable[..., Any]:
    """A function of the inputs and `out=`. The quickest `sigmoid` has no subnormal results."""
    text, names, constants = _translate(lowered.typed, len(lowered.inputs), quickest)
    return lambda *inputs, out=None: with_numexpr.program(text, names, dtype)(
        *inputs, *constants, out=out
    )


def run(lowered: Lowered, values: Any, inputs: Any, out: np.ndarray) -> None:
    direct(lowered, inputs[0].dtype, quickest=False)(*inputs, out=out)
