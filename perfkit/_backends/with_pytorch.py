"""PyTorch, which is only ever a peer in races and studies."""

import os
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from perfkit._backends import writing
from perfkit._machine.files import cache_directory


@cache
def pytorch() -> Any:
    """The module, or None where it is not installed."""
    return import_module("torch") if find_spec("torch") else None


def sparse_tensor(a: Any) -> Any:
    """A SciPy CSR, CSC or COO matrix as a tensor. 32-bit indices spare MKL a conversion."""
    torch = pytorch()
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        if a.format == "coo":
            return torch.sparse_coo_tensor(np.array(a.coords), a.data, a.shape).coalesce()
        arrays = map(torch.from_numpy, (a.indptr, a.indices, a.data))
        return getattr(torch, f"sparse_{a.format}_tensor")(*arrays, a.shape)


def compiled(
    function: Callable[..., Any], operands: Sequence[np.ndarray], out: np.ndarray
) -> Callable[[], Any]:
    """`torch.compile` for these shapes. It fuses the copy, so the result goes straight to `out`."""
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache_directory() / "inductor"))
    torch = pytorch()
    torch.compiler.reset()  # or each call would first test the guards of earlier shapes

    def store(target: Any, *tensors: Any) -> None:
        target.copy_(function(*tensors))

    # With more, it starts processes that would run beside the timing.
    options = {"compile_threads": 1}
    run = torch.compile(store, fullgraph=True, dynamic=False, options=options)
    # PyTorch drops a copy into a float64 tensor without axes, and with it all the work.
    arrays = (np.atleast_1d(out), *operands)
    return writing(out, partial(run, *map(torch.from_numpy, arrays)))
