"""The rows for elementwise operations and reductions."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from perfkit._backends.with_pytorch import pytorch
from perfkit._ops.operation import Operation
from perfkit._ops.registry import OPERATIONS, PREPARERS
from perfkit._studies.race.case import Calls, Case, Heat, traffic_probes

MILLION = 1_000_000
_IN_PYTORCH = {"multiply": "mul"}


def _library_peers(operation: Operation, operands: Any, keywords: dict[str, Any]) -> Calls:
    arguments = PREPARERS[operation.function](*operands, **keywords).arguments
    return {
        name: partial(backend.direct, *operands, **keywords)
        for name, backend in operation.backends.items()
        if not backend.missing() and not backend.declines(*arguments)
    }


def _elementwise(name: str, n: int, dtype: str, use_out: bool, rng: np.random.Generator) -> Heat:
    operation = OPERATIONS[name]
    operands = operation.inputs(n, np.dtype(dtype), rng)
    out = np.zeros_like(operands[0])
    keywords = {"out": out} if use_out else {}
    peers = _library_peers(operation, operands, keywords)
    if torch := pytorch():
        tensors = [torch.from_numpy(x) for x in operands]
        into = {"out": torch.from_numpy(out)} if use_out else {}
        if name == "relu" and use_out:
            peers["torch"] = partial(torch.clamp_min, *tensors, 0, **into)
        else:
            peers["torch"] = partial(getattr(torch, _IN_PYTORCH.get(name, name)), *tensors, **into)
    ours = partial(operation.function, *operands, **keywords)
    return Heat(ours, peers, traffic_probes(list(operands), [out]))


def _reduction(name: str, n: int, dtype: str, rng: np.random.Generator) -> Heat:
    operation = OPERATIONS[name]
    (x,) = operation.inputs(n, np.dtype(dtype), rng)
    peers = _library_peers(operation, (x,), {})
    if torch := pytorch():
        peers["torch"] = partial(getattr(torch, name), torch.from_numpy(x))
    return Heat(partial(operation.function, x), peers, traffic_probes([x], []))


def _row(name: str, n: int, target: float | None, dtype: str = "float32", out: bool = True) -> Case:
    label = f"{name} {n:,} {dtype}" + ("" if out else " no out")
    return Case("elementwise", label, partial(_elementwise, name, n, dtype, out), target)


def cases() -> Iterator[Case]:
    for name in ("add", "multiply", "relu"):
        for n in (100_000, MILLION, 20 * MILLION):
            yield _row(name, n, 1.0)
    yield _row("sigmoid", MILLION, 1.4)
    for name in ("sum", "mean"):
        build = partial(_reduction, name, MILLION, "float32")
        yield Case("reductions", f"{name} {MILLION:,} float32", build, 1.1)
