"""PyTorch, which is only ever a peer in races and studies."""

import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any


@cache
def pytorch() -> Any:
    """The module, or None where it is not installed."""
    return import_module("torch") if find_spec("torch") else None


def csr_tensor(a: Any) -> Any:
    """The arrays of a SciPy CSR matrix as a tensor. 32-bit indices spare MKL a conversion."""
    torch = pytorch()
    with warnings.catch_warnings(action="ignore"):  # that sparse tensors are in beta
        arrays = map(torch.from_numpy, (a.indptr, a.indices, a.data))
        return torch.sparse_csr_tensor(*arrays, a.shape)
