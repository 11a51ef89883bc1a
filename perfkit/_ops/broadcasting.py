"""Running an elementwise formula on arrays of any shape, layout and overlap."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from perfkit._kernels.strided import run_strided, strided_program
from perfkit._ops.checks import name_of, overlap, same_view


def common_shape(name: str, arrays: Sequence[np.ndarray]) -> tuple[int, ...]:
    shapes = {x.shape for x in arrays if x.ndim} or {()}
    try:
        return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(x.shape) for x in arrays)
        raise ValueError(f"{name}: the shapes {listed} do not broadcast together") from None


def new_result(shape: tuple[int, ...], dtype: np.dtype, arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Laid out like a full operand, as NumPy's results are, so that both are walked in order."""
    for x in arrays:
        if x.shape == shape and 0 not in x.strides:
            return np.empty_like(x, dtype, subok=False)
    return np.empty(shape, dtype)


def clear_of(out: np.ndarray, arrays: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """The inputs, with a copy for each that `out` would overwrite before it is read."""
    return tuple(x.copy("K") if overlap(x, out) and not same_view(x, out) else x for x in arrays)


Arrays = tuple[np.ndarray, ...]


def program_for(formula: Any, outputs: Arrays, inputs: Arrays, computed: tuple[str, ...]) -> Any:
    """For `run_strided`. `computed` names the dtype in which each input enters the formula."""
    layouts = tuple([(x.shape, x.strides, name_of(x.dtype)) for x in outputs + inputs])
    return strided_program(formula, computed, layouts, id(outputs[0]) in map(id, inputs))


def run_formula(
    formula: Any, outputs: Arrays, inputs: Arrays, computed: tuple[str, ...], crew: int
) -> None:
    if outputs[0].size:
        run_strided.call(program_for(formula, outputs, inputs, computed), outputs + inputs, crew)
