"""The rows for plain reductions."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from perfkit import _ops
from perfkit._backends import Peers
from perfkit._backends.with_pytorch import pytorch
from perfkit._kernels.probe_calls import traffic_probes
from perfkit._ops.operation import random_array
from perfkit._ops.registry import OPERATIONS
from perfkit._race.case import MILLION, Case, RowCalls, Shape, label_of, touching
from perfkit._race.elementwise import library_peers

_IN_PYTORCH = {"max": "amax"}


def _in_numpy(name: str, x: np.ndarray, axis: int | None) -> Peers:
    if name == "max":
        return {"numpy": partial(np.maximum.reduce, x, axis)}
    if name not in ("sum", "mean"):
        return {"numpy": partial(getattr(x, name), axis)}
    axes = list(range(x.ndim))
    kept = [] if axis is None else [k for k in axes if k != axis]
    sums = {
        "numpy": partial(np.add.reduce, x, axis),
        "numpy einsum": partial(np.einsum, x, axes, kept),
    }
    count = x.size if axis is None else x.shape[axis]
    if axis is not None:
        sums["numpy dot"] = partial((x if axis else x.T).dot, np.ones(count, x.dtype))
    if name == "sum":
        return {**sums}
    return {label: partial(lambda total: total() / count, total) for label, total in sums.items()}


def _row_calls(
    name: str, shape: Shape, axis: int | None, dtype: str, rng: np.random.Generator
) -> RowCalls:
    x, along = random_array(shape, np.dtype(dtype), rng), () if axis is None else (axis,)
    peers = (
        library_peers(OPERATIONS[name], (x,), {}) if name in ("sum", "mean") and not along else {}
    )
    peers |= _in_numpy(name, x, axis)
    if torch := pytorch():
        function = getattr(torch, _IN_PYTORCH.get(name, name))
        options = {"correction": 0} if name == "var" else {}
        peers["torch"] = partial(function, torch.from_numpy(x), *along, **options)
    ours = partial(getattr(_ops, name), x, *along)
    return RowCalls(ours, peers, traffic_probes([x], []), touching([x]))


def _row(
    name: str, shape: Shape, axis: int | None = None, dtype: str = "float32",
    threads: int | None = None,
) -> Case:  # fmt: skip
    label = label_of(name, shape, dtype, "" if axis is None else f"axis {axis}")
    return Case("reductions", label, partial(_row_calls, name, shape, axis, dtype), threads)


def cases() -> Iterator[Case]:
    yield _row("sum", (MILLION,))
    yield _row("mean", (MILLION,))
    yield _row("sum", (100,))
    yield _row("sum", (100_003,), dtype="float64", threads=1)
    yield _row("sum", (20 * MILLION,))
    yield _row("sum", (1000, 1001), axis=0)
    yield _row("sum", (1000, 1001), axis=1)
    for name in ("max", "argmax", "var"):
        yield _row(name, (MILLION,))
    yield _row("max", (1000, 1001), axis=0)
    yield _row("argmax", (1000, 1001), axis=1)
    yield _row("var", (1000, 1001), axis=0, dtype="float64")
