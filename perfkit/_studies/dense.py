"""Studies of layout: operands with stride 0, and transposes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from perfkit._backends import with_numpy
from perfkit._measure import sizes
from perfkit._ops import matmul, transpose
from perfkit._ops.operation import OWN, random_array
from perfkit._ops.registry import OPERATIONS, find_dtype
from perfkit._studies.agreement import agree
from perfkit._studies.definition import Study
from perfkit._studies.operations import Kernels, checked_extra, operation_study


def broadcast_study(*, dtype: DTypeLike = "float32") -> Study:
    """A matrix times a matrix of ones, which is a stride-0 view, a real array, or copied first."""
    found = find_dtype(OPERATIONS["matmul"], dtype)

    def setup(n: int) -> tuple[np.ndarray, ...]:
        view = np.broadcast_to(found.type(1), (n, n))
        a = random_array((n, n), found, np.random.default_rng(n))
        return a, view, view.copy(), np.empty_like(a)

    kernels: dict[str, Any] = {}
    for name, product in (("perfkit", matmul), ("numpy", np.matmul)):
        kernels |= {
            f"{name}, stride 0": lambda a, view, full, out, f=product: f(a, view, out),
            f"{name}, materialised": lambda a, view, full, out, f=product: f(a, full, out),
            f"{name}, copy first": lambda a, view, full, out, f=product: f(a, view.copy(), out),
        }
    options = {"flops": lambda n: 2 * n**3, "equality_check": agree}
    title = f"matmul by a broadcast operand, {found.name}"
    return Study(title, kernels, setup, sizes(16, 512), "rows and columns", options)


def transpose_study(
    *,
    dtype: DTypeLike = "float32",
    shape: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    extra: Kernels | None = None,
    dispatched: bool = False,
) -> Study:
    """Square arrays over their size, or one array of `shape`."""
    if shape is not None:
        return _one_shape(tuple(shape), axes and tuple(axes), np.dtype(dtype), extra)
    if axes is not None:
        raise ValueError("axes= needs shape=")
    return operation_study(OPERATIONS["transpose"], dtype=dtype, extra=extra, dispatched=dispatched)


def image_study(*, axes: Sequence[int] | None = None, extra: Kernels | None = None) -> Study:
    """(n, n, 2) uint8 arrays, (100, 100, 2) among them."""
    study = _one_shape((100, 100, 2), axes and tuple(axes), np.dtype(np.uint8), extra)
    return replace(
        study,
        title="transpose of (n, n, 2) uint8",
        setup=lambda n: random_array((n, n, 2), np.dtype(np.uint8), np.random.default_rng(n)),
        n_range=[10, 30, 100, 300, 1000],
        xlabel="n",
        _options={"work": lambda n: 2 * n * n, "bytes": lambda n: 4 * n * n},
    )


def _one_shape(shape: tuple[int, ...], axes: Any, dtype: np.dtype, extra: Kernels | None) -> Study:
    size = np.broadcast_to(0, shape).transpose(axes).size
    kernels: dict[str, Any] = {
        impl: lambda x, impl=impl: transpose(x, axes, impl=impl) for impl in OWN
    }
    kernels["numpy"] = lambda x: with_numpy.transpose(x.transpose(axes))
    kernels |= checked_extra(extra, kernels)
    return Study(
        f"transpose of {shape} {dtype.name}",
        kernels,
        lambda _: random_array(shape, dtype, np.random.default_rng(0)),
        [size],
        "elements",
        {"bytes": lambda n: 2 * n * dtype.itemsize},
    )
