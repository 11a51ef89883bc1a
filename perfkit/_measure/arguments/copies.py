"""Copying arguments, and finding what a call changed in them."""

import copy
import operator
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

ATOMS = {int, float, complex, bool, str, bytes, type(None), range}
_SPARSE_PARTS = ("shape", "data", "indices", "indptr", "coords", "offsets", "rows", "_dict")


def library_of(value: object) -> str:
    return str(type(value).__module__).partition(".")[0]


def is_tensor(value: object) -> bool:
    # isinstance would ask a proxy for its class, which may run code or fail.
    return issubclass(type(value), getattr(sys.modules.get("torch"), "Tensor", ()))


def is_sparse(value: object) -> bool:
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(value))


def as_array(value: Any) -> Array | None:
    """A NumPy array, or one that shares a tensor's memory."""
    if is_tensor(value):
        with suppress(TypeError, RuntimeError):  # on a device, sparse, or one with a gradient
            return np.asarray(value.numpy())
    return value if type(value) is np.ndarray else None


def copy_of(value: Any, memo: dict[int, Any] | None = None) -> Any:
    """As `copy.deepcopy`, but quick on long lists, and true to the strides of a view."""
    memo = {} if memo is None else memo
    kind = type(value)
    if kind in ATOMS or library_of(value) in ("jax", "jaxlib"):
        return value
    if id(value) in memo:
        return memo[id(value)]
    if kind in (list, set) and ATOMS.issuperset(map(type, value)):
        twin = value.copy()
    elif kind is list:
        twin = memo[id(value)] = []
        twin.extend(copy_of(item, memo) for item in value)
    elif kind is dict:
        twin = memo[id(value)] = {}
        twin.update((key, copy_of(item, memo)) for key, item in value.items())
    elif kind is tuple:
        twin = tuple(copy_of(item, memo) for item in value)
    elif kind is np.ndarray and not value.dtype.hasobject:
        twin = _copy_array(value, memo)
    elif is_tensor(value) and not value.is_leaf:
        twin = value.detach().clone()
    else:
        twin = copy.deepcopy(value, memo)
    memo[id(value)] = twin
    return twin


def _copy_array(array: Array, memo: dict[int, Any]) -> Array:
    base = array.base
    if array.flags.forc or type(base) is not np.ndarray or not base.flags.forc:
        return array.copy(order="K")
    # A packed copy of a strided view would be quicker to work on than the original.
    buffer = copy_of(base, memo).ravel(order="K")
    offset = array.ctypes.data - base.ctypes.data
    return np.ndarray(array.shape, array.dtype, buffer, offset, array.strides)


def footprint(value: object) -> int:
    """Roughly the bytes that a copy of `value` takes."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple) and value:
        first = value[0]
        return len(value) * int(getattr(first, "nbytes", 64 + sys.getsizeof(first)))
    held = value.data if is_sparse(value) and hasattr(value, "data") else value
    return int(getattr(held, "nbytes", 0)) or sys.getsizeof(value)


def bits(array: Array) -> Array:
    """A view whose `==` is exact, NaN included."""
    size = array.dtype.itemsize
    return np.asarray(array).view(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


def changed_arrays(saved: object, live: object) -> list[tuple[Array, Array]] | None:
    """The (saved, live) arrays whose contents differ; None if anything else has changed."""
    walk = _Walk()
    try:
        return walk.arrays if walk.same_shape(saved, live) else None
    except Exception:  # nested too deeply, or an odd `==`: a needless copy is the safe mistake
        return None


class _Walk:
    """One pass over a value and its earlier copy."""

    def __init__(self) -> None:
        self.arrays: list[tuple[Array, Array]] = []
        self._seen: dict[int, object] = {}  # holds each object, so that its id stays its own

    def same_shape(self, saved: Any, live: Any) -> bool:
        """Whether nothing but the contents of arrays differs."""
        if saved is live or id(live) in self._seen:
            return True
        if type(saved) is not type(live):
            return False
        if type(live) in ATOMS or isinstance(live, np.generic):
            return bool(saved == live or (saved != saved and live != live))
        self._seen[id(live)] = live
        if isinstance(live, list | tuple):
            return len(saved) == len(live) and (
                all(map(operator.is_, saved, live)) or all(map(self.same_shape, saved, live))
            )
        if isinstance(live, dict):
            return self.same_shape([*saved, *saved.values()], [*live, *live.values()])
        if isinstance(live, set | frozenset):
            by_value = ATOMS.issuperset(map(type, live))
            return bool(saved == live) if by_value else len(saved) == len(live)
        if isinstance(live, np.ndarray) and not np.ma.isMaskedArray(live):
            return self._same_array(saved, live)
        if is_tensor(live):
            return self._same_tensor(saved, live)
        if library_of(live) == "pandas" and hasattr(live, "equals"):
            return bool(saved.equals(live))
        # Arrays in an object's state may be made for the occasion, so they cannot be restored.
        return self._wholly_same(_state(saved), _state(live))

    def _wholly_same(self, saved: Any, live: Any) -> bool:
        before = len(self.arrays)
        return self.same_shape(saved, live) and len(self.arrays) == before

    def _same_array(self, saved: Array, live: Array) -> bool:
        if saved.shape != live.shape or saved.dtype != live.dtype:
            return False
        if live.dtype.hasobject:
            return self.same_shape(saved.tolist(), live.tolist())
        if not np.array_equal(bits(saved), bits(live)):
            self.arrays.append((saved, live))
        return True

    def _same_tensor(self, saved: Any, live: Any) -> bool:
        # Gradients add up from call to call, and cannot be restored in place.
        if live.is_leaf and not self._wholly_same(saved.grad, live.grad):
            return False
        try:
            views = saved.detach().numpy(), live.detach().numpy()
        except (TypeError, RuntimeError):  # on a device, sparse, or of a dtype that NumPy lacks
            if live.layout != sys.modules["torch"].strided:
                saved, live = (
                    x.detach().to_sparse_coo().coalesce().values() for x in (saved, live)
                )
            return saved.shape == live.shape and bool(saved.isclose(live, 0, 0, True).all())
        return self._same_array(*views)


def _state(value: Any) -> list[Any]:
    """What `copy.deepcopy` would rebuild an object from, less the caches of a sparse matrix."""
    if is_sparse(value):
        return [getattr(value, part, None) for part in _SPARSE_PARTS]
    try:
        recipe = value.__reduce_ex__(4)
    except TypeError:
        return [getattr(value, "__dict__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe[1:]]
