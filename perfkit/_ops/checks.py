"""Checks that operations share. They all run before any memory is written."""

import sys
from typing import Any

import numpy as np

_NAMES: dict[np.dtype, str] = {}
_PLAIN = (np.ndarray, np.generic, int, float, complex)
_OVERLAP_EFFORT = 1000


def name_of(dtype: np.dtype) -> str:
    """The name by which kernels know a dtype. NumPy's own `.name` takes microseconds."""
    name = _NAMES.get(dtype)
    if name is None:
        name = dtype.name if dtype.isnative else dtype.str
        if dtype.fields is None and dtype.kind not in "SU":
            _NAMES[dtype] = name
    return name


def layout_of(x: np.ndarray) -> tuple[tuple[int, ...], tuple[int, ...], str]:
    return x.shape, x.strides, name_of(x.dtype)


def as_operand(x: Any) -> np.ndarray:
    """`x` as an array. Subclasses that change what operations mean stay as they are."""
    if type(x) is np.ndarray:
        return x
    if type(x) is getattr(sys.modules.get("pandas"), "Series", None):
        x = x.__array__()  # NumPy would first ask, slowly, for other protocols
    if hasattr(type(x), "tocsr"):
        raise TypeError("this operation takes dense arrays; use .toarray() on a sparse matrix")
    return np.asarray(x) if isinstance(x, np.memmap) else np.asanyarray(x)


def is_container(x: Any) -> bool:
    """Whether it holds an array that may be a known call's, as a list or a pandas object does."""
    return not isinstance(x, _PLAIN)


def why_unsupported(arrays: Any, dtypes: tuple[str, ...]) -> str | None:
    for x in arrays:
        if type(x) is not np.ndarray and not isinstance(x, np.memmap):
            return f"perfkit's kernels do not take a {type(x).__name__}"
        if name_of(x.dtype) not in dtypes:
            return f"perfkit has no kernel for dtype {name_of(x.dtype)}"
    return None


def check_unmasked(what: str, *arrays: Any) -> None:
    """For where NumPy would compute with the values under a mask."""
    if any(type(x) is not np.ndarray and np.ma.is_masked(x) for x in arrays):
        raise TypeError(f"{what} cannot keep a mask; use .filled() on the masked array")


def check_out(out: Any, shape: tuple[int, ...], dtype: np.dtype, name: str = "out") -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"{name} must be a NumPy array, got {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"{name} has shape {out.shape}, but the result has shape {shape}")
    if out.dtype != dtype and out.dtype != dtype.newbyteorder():
        raise TypeError(f"{name} has dtype {out.dtype}, but the result has dtype {dtype}")
    flags = out.flags
    if not flags.forc and _overlaps_itself(out):
        raise ValueError(f"{name} has elements that share memory, as a broadcast view does")
    if not flags.writeable:
        raise ValueError(f"{name} is read-only")


def _overlaps_itself(x: np.ndarray) -> bool:
    extent = x.itemsize
    for stride, length in sorted(zip(map(abs, x.strides), x.shape, strict=True)):
        if length > 1 and stride < extent:
            return True
        extent += stride * (length - 1)
    return False


def overlap(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays share memory; True where that is too hard to rule out."""
    return np.may_share_memory(a, b, max_work=_OVERLAP_EFFORT)  # type: ignore[arg-type]


def address(x: np.ndarray) -> int:
    return int(x.__array_interface__["data"][0])


def same_view(a: np.ndarray, b: np.ndarray) -> bool:
    is_alike = (a.shape, a.strides, a.itemsize) == (b.shape, b.strides, b.itemsize)
    return a is b or (is_alike and address(a) == address(b))
