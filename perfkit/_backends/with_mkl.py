"""The sparse product of the `mkl` package, through ctypes. It is only ever a peer in races."""

import ctypes
import weakref
from ctypes import byref, c_double, c_float, c_int, c_void_p
from functools import cache, partial
from importlib import metadata
from typing import Any

import numpy as np

from perfkit._backends import Peers, pointer, writing

_GNU_THREADS = 3  # Intel's OpenMP would be a second runtime, and spins for 200 ms after a call
_ZERO_BASED, _NOT_TRANSPOSED, _GENERAL, _ROW_MAJOR = 0, 10, 20, 101
_EXPECTED_CALLS = 1_000_000


class _Description(ctypes.Structure):
    _fields_ = (("type", c_int), ("mode", c_int), ("diag", c_int))


@cache
def library() -> Any:
    """The library, the reason why it cannot be loaded, or None where it is not installed."""
    try:
        files = metadata.files("mkl") or []
    except metadata.PackageNotFoundError:
        return None
    paths = [file.locate() for file in files if file.name.startswith("libmkl_rt.so")]
    if not paths:
        return "the package has no libmkl_rt.so"
    try:
        ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)  # MKL expects to find it loaded
        mkl = ctypes.PyDLL(str(paths[0]))
    except OSError as error:
        return str(error)
    mkl.MKL_Set_Threading_Layer(_GNU_THREADS)
    mkl.MKL_Set_Dynamic(0)  # or it may use fewer threads than it is given
    return mkl


def sparse_product(a: Any, b: np.ndarray, out: np.ndarray) -> Peers:
    """out = a·b for CSR, CSC or COO and C-ordered arrays, with a handle optimised for it."""
    if (mkl := library()) is None:
        return {}
    if isinstance(mkl, str):
        return {"mkl": mkl}
    letter, number = ("s", c_float) if a.dtype == np.float32 else ("d", c_double)
    if a.format == "coo":
        sizes, indices = (*a.shape, a.nnz), [each.astype(np.int32) for each in a.coords]
    else:
        sizes, starts = a.shape, a.indptr.astype(np.int32)
        indices = [starts, starts[1:], a.indices.astype(np.int32)]
    arrays = [pointer(x) for x in (*indices, a.data.copy())]
    handle, general, n = c_void_p(), _Description(_GENERAL), b.size // len(b)
    create = getattr(mkl, f"mkl_sparse_{letter}_create_{a.format}")
    if status := create(byref(handle), _ZERO_BASED, *sizes, *arrays):
        return {"mkl": f"it refused the matrix with status {status}"}
    product = (_NOT_TRANSPOSED, number(1), handle, general)
    rest: list[Any]
    if b.ndim == 1:
        mkl.mkl_sparse_set_mv_hint(handle, _NOT_TRANSPOSED, general, _EXPECTED_CALLS)
        name, rest = "mv", [pointer(b), number(0), pointer(out)]
    else:
        mkl.mkl_sparse_set_mm_hint(handle, _NOT_TRANSPOSED, general, _ROW_MAJOR, n, _EXPECTED_CALLS)
        name, rest = "mm", [_ROW_MAJOR, pointer(b), n, n, number(0), pointer(out), n]
    call = partial(getattr(mkl, f"mkl_sparse_{letter}_{name}"), *product, *rest)
    # The handle points into the arrays, so they live as long as it does.
    weakref.finalize(call, lambda _: mkl.mkl_sparse_destroy(handle), arrays)
    mkl.mkl_sparse_optimize(handle)  # it declines some formats, which it still multiplies
    if status := call():
        return {"mkl": f"its product failed with status {status}"}
    return {"mkl": writing(out, call)}
