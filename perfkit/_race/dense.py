"""The rows for dense products."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import ml_dtypes
import numpy as np

from perfkit._backends import Peers
from perfkit._backends.with_onednn.gemm import dense_product
from perfkit._backends.with_pytorch import pytorch
from perfkit._kernels.probe_calls import Calls, arithmetic_probes, traffic_probes
from perfkit._ops import matmul
from perfkit._ops.operation import random_array
from perfkit._race.case import Case, RowCalls, Shape, touching


def _product(
    shapes: tuple[Shape, Shape], dtype: str, turned: str, use_out: bool, rng: np.random.Generator
) -> RowCalls:
    """`turned` names the operands that are stored transposed."""
    a, b = (
        random_array(shape[::-1], np.dtype(dtype), rng).T
        if name in turned
        else random_array(shape, np.dtype(dtype), rng)
        for name, shape in zip("ab", shapes, strict=True)
    )
    (m, k), n = a.shape, b.shape[1]
    out = np.zeros((m, n), dtype)
    arguments = (a, b, out) if use_out else (a, b)
    peers: Peers = {
        "numpy": partial(np.matmul, *arguments),
        "numpy dot": partial(a.dot, *arguments[1:]),
        **dense_product(a, b, out),
    }
    if torch := pytorch():
        x, y = torch.from_numpy(a), torch.from_numpy(b)
        into = {"out": torch.from_numpy(out)} if use_out else {}
        peers["torch"] = partial(torch.mm, x, y, **into)
        if min(m, n) == 1:
            matrix, vector = (x, y[:, 0]) if n == 1 else (y.T, x[0])
            flat = {name: tensor.view(-1) for name, tensor in into.items()}
            peers["torch mv"] = partial(torch.mv, matrix, vector, **flat)
    if min(m, n) <= 4:
        probes = traffic_probes([max(a, b, key=np.size)], [])
    else:
        probes = arithmetic_probes(2 * m * n * k, a.dtype)
    least = touching([a, b, out], 2 * m * n * k)
    return RowCalls(partial(matmul, *arguments), peers, probes, least)


def _in_half_precision(n: int, dtype: str, rng: np.random.Generator) -> RowCalls:
    """NumPy's own loop for these is a hundred times slower than its product in float32."""
    wide = random_array((2, n, n), np.dtype(np.float32), rng)
    (a, b), out = wide.astype(getattr(ml_dtypes, dtype, dtype)), np.zeros((n, n), np.float32)
    result = np.zeros((n, n), (a[:1] @ b[:, :1]).dtype)  # which is float32 for bfloat16

    def in_numpy() -> Any:
        return a.astype(out.dtype).dot(b.astype(out.dtype), out).astype(result.dtype, copy=False)

    peers: Peers = {"numpy in float32": in_numpy}
    if torch := pytorch():
        x, y, into = (torch.from_numpy(each).to(getattr(torch, dtype)) for each in (*wide, out))
        peers["torch"] = partial(torch.mm, x, y, out=into)
        peers["torch in float32"] = lambda: into.copy_(x.float() @ y.float())
    least = touching([a, b, out], 2 * n**3)
    probes: Calls = {"perfkit in float32": partial(matmul, wide[0], wide[1], out)}
    return RowCalls(partial(matmul, a, b, result), peers, probes, least)


def _row(
    m: int, k: int, n: int, dtype: str = "float32", turned: str = "", out: bool = True,
    threads: int | None = None,
) -> Case:  # fmt: skip
    sizes = f"{m}" if m == k == n else f"{m}x{k} by {k}x{n}"
    remarks = (f" {turned}.T" if turned else "") + ("" if out else " no out")
    build = partial(_product, ((m, k), (k, n)), dtype, turned, out)
    return Case("dense", f"matmul {sizes} {dtype}{remarks}", build, threads=threads)


def cases() -> Iterator[Case]:
    for n in (64, 96, 128, 192):
        yield _row(n, n, n)
    for dtype in ("float32", "float64"):
        for n in (256, 333, 512, 1023, 2048):
            yield _row(n, n, n, dtype)
    yield _row(4096, 4096, 1)
    yield _row(4096, 4096, 1, turned="a")
    yield _row(1, 4096, 4096)
    yield _row(4096, 4096, 3)
    yield _row(3000, 3000, 6)
    yield _row(12, 2048, 2048)
    yield _row(512, 512, 512, turned="a")
    yield _row(512, 512, 512, turned="b")
    yield _row(128, 128, 128, out=False)
    yield _row(512, 512, 512, threads=1)
    for dtype, n in product(("float16", "bfloat16"), (256, 512, 1024)):
        yield Case("half precision", f"matmul {n} {dtype}", partial(_in_half_precision, n, dtype))
