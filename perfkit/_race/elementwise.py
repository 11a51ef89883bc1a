"""The rows for elementwise operations."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from perfkit._backends import Peers
from perfkit._backends.with_pytorch import pytorch
from perfkit._kernels.probe_calls import traffic_probes
from perfkit._ops import adamw_step
from perfkit._ops.operation import Operation, random_array
from perfkit._ops.registry import OPERATIONS, PREPARERS
from perfkit._race.case import MILLION, Case, RowCalls, Shape, label_of, touching

_IN_PYTORCH = {"multiply": "mul"}


def library_peers(operation: Operation, operands: Any, keywords: dict[str, Any]) -> Peers:
    arguments = PREPARERS[operation.function](*operands, **keywords).arguments
    return {
        name: partial(backend.direct, *operands, **keywords)
        for name, backend in operation.backends.items()
        if not backend.missing() and not backend.declines(*arguments)
    }


def _elementwise(
    name: str, shape: Shape, dtype: str, use_out: bool, rng: np.random.Generator
) -> RowCalls:
    """With two axes, the second operand is one row."""
    operation = OPERATIONS[name]
    first, *others = operation.inputs(math.prod(shape), np.dtype(dtype), rng)
    operands = [first.reshape(shape), *(x[: shape[-1]] for x in others)]
    out = np.zeros_like(operands[0])
    keywords = {"out": out} if use_out else {}
    peers = library_peers(operation, operands, keywords)
    if torch := pytorch():
        tensors = [torch.from_numpy(x) for x in operands]
        into = {"out": torch.from_numpy(out)} if use_out else {}
        if name == "relu" and use_out:
            peers["torch"] = partial(torch.clamp_min, *tensors, 0, **into)
        else:
            peers["torch"] = partial(getattr(torch, _IN_PYTORCH.get(name, name)), *tensors, **into)
    ours = partial(operation.function, *operands, **keywords)
    probes = traffic_probes([x for x in operands if x.size == out.size], [out])
    return RowCalls(ours, peers, probes, touching([*operands, out]))


def _adamw(n: int, rng: np.random.Generator) -> RowCalls:
    """Each contestant updates its own copy, and returns it."""
    start, gradient = (random_array(n, np.dtype(np.float32), rng) for _ in range(2))

    def stepper(impl: str | None) -> Any:
        params = [start.copy()]
        step = partial(adamw_step, params, [gradient], {}, impl=impl)
        return lambda: (step(), params[0])[1]

    peers: Peers = {"numpy": stepper("numpy")}
    if torch := pytorch():
        parameter = torch.from_numpy(start.copy())
        parameter.grad = torch.from_numpy(gradient)
        optimiser = torch.optim.AdamW([parameter], fused=True)
        peers["torch"] = lambda: (optimiser.step(), parameter)[1]
    updated = [np.zeros_like(start) for _ in range(3)]
    reads = [gradient, *updated]
    return RowCalls(stepper(None), peers, traffic_probes(reads, updated), touching(reads + updated))


def _row(
    name: str, shape: Shape, dtype: str = "float32", out: bool = True, threads: int | None = None
) -> Case:
    label = label_of(name, shape, dtype, "by a row" if shape[1:] else "", "" if out else "no out")
    return Case("elementwise", label, partial(_elementwise, name, shape, dtype, out), threads)


def cases() -> Iterator[Case]:
    for name in ("add", "multiply", "relu"):
        yield _row(name, (100_000,))
        yield _row(name, (MILLION,))
        yield _row(name, (20 * MILLION,))
    yield _row("add", (1000, 1000))
    yield _row("add", (MILLION,), "float16")
    for name in ("exp", "sigmoid", "tanh"):
        yield _row(name, (MILLION,))
    yield _row("exp", (100_003,), "float64")
    yield _row("add", (300_001,), out=False)
    yield _row("sigmoid", (100_003,), threads=1)
    yield _row("add", (100,))
    yield _row("add", (100,), out=False)
    yield Case(
        "elementwise", label_of("adamw_step", (MILLION,), "float32"), partial(_adamw, MILLION)
    )
