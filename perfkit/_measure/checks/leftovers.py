"""Keeping a kernel from passing by an answer that another call left in memory."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from perfkit._machine.reads import Reads
from perfkit._measure.arguments.contents import items_in
from perfkit._measure.arguments.copies import Array, as_array, bits, is_tensor, library_of
from perfkit._measure.arguments.inputs import decoy_for

_JUNK = 0x7B  # as bytes, a large number in every dtype
_MOST_ARRAYS, _SAMPLED = 8, 64
# Allocators keep a queue of small blocks for each size, and hand out large ones again at once.
_SMALL_BYTES, _SMALL_BLOCKS, _LARGE_BLOCKS = 16384, 24, 3
_PADDING = 192  # Numba and PyTorch ask for up to this much more than an array needs

# Those that a kernel was seen to write. One that holds the answer already shows no change.
_written: WeakValueDictionary[int, Any] = WeakValueDictionary()


def spoil_freed_memory(values: object) -> None:
    """Fill the blocks that the next `empty` would get, for arrays as large as those in `values`."""
    arrays = (each for each in items_in(values) if is_tensor(each) or _is_array(each))
    with suppress(Exception):  # no memory is left, or a tensor has no plain storage
        for array in {(type(a), a.nbytes): a for a in islice(arrays, _MOST_ARRAYS)}.values():
            count = _SMALL_BLOCKS if array.nbytes < _SMALL_BYTES else _LARGE_BLOCKS
            blocks = [_junk_like(array) for _ in range(count)]
            while blocks:  # the last that is freed is the first to be handed out
                blocks.pop()
            for more in range(0, _PADDING + 1, 16):
                blocks = [np.empty(array.nbytes + more, np.uint8) for _ in range(count)]
                while blocks:
                    blocks.pop()[-_SMALL_BYTES:] = _JUNK


def _is_array(value: object) -> bool:
    return library_of(value) in ("numpy", "cupy") and type(value).__name__ == "ndarray"


def _junk_like(array: Any) -> Any:
    if is_tensor(array):
        return array.new_empty(0).byte().new_full([array.nbytes], _JUNK)
    return np.full_like(array, _JUNK, np.uint8, shape=array.nbytes)


class Buffers:
    """The arrays that kernels reach by a global or a closure, and put their answers in."""

    def __init__(self) -> None:
        self._before: dict[int, bytes] = {}

    def look(self, kernel: object) -> None:
        """Before a call, note a little of each array, to tell later whether it has changed."""
        self._before = {key: _sample(array) for key, (_, array) in _reached_by(kernel).items()}

    def spoil(
        self, kernel: object, arguments: object, returned: Any, call: Callable[[], object]
    ) -> list[Array]:
        """After a call, put other values where the kernel writes. Returns what it had written.

        It writes the elements that come back when it is called again on other contents. The rest,
        such as a table or a running total, are left as they were.
        """
        if not (reached := _reached_by(kernel)):
            return []
        answers, given = _arrays_in(returned), _arrays_in(arguments)
        suspects = {}
        for key, (_, array) in reached.items():
            # Other integers may be links, and a kernel could follow false ones for ever.
            may_hold = array.dtype.kind in "fc" or returned is None
            is_changed = may_hold and self._before.get(key) != _sample(array)
            holds = _overlaps(array, answers) or any(_begins(array, each) for each in answers)
            if (key in _written or is_changed or holds) and not _overlaps(array, given):
                suspects[key] = array
        held = {key: array.copy() for key, array in suspects.items()}
        decoys = {key: decoy_for(array) for key, array in held.items()}
        written = []
        try:
            for key, array in suspects.items():
                np.copyto(array, decoys[key])
            with suppress(Exception):
                call() if suspects else None
            for key, array in suspects.items():
                is_back = (bits(array) == bits(held[key])) & (bits(array) != bits(decoys[key]))
                if is_back.any():
                    _written[key] = reached[key][0]
                    written.append(held[key][is_back])
                    np.copyto(held[key], decoys[key], where=is_back)
        finally:
            for key, array in suspects.items():
                np.copyto(array, held[key])
        return written


def _reached_by(kernel: object) -> dict[int, tuple[Any, Array]]:
    """Arrays of numbers that only this process can see, each as it was found and as NumPy's."""
    found = {}
    for key, value in Reads([kernel]).objects.items():
        array = as_array(value)
        if array is not None and array.flags.writeable and array.size:
            owner = array.base if isinstance(array.base, np.ndarray) else array
            if array.dtype.kind in "biufc" and (is_tensor(value) or owner.flags.owndata):
                found[key] = value, array
    return found


def _arrays_in(value: object) -> list[Array]:
    return [array for each in items_in(value) if (array := as_array(each)) is not None]


def _overlaps(array: Array, others: Iterable[Array]) -> bool:
    return any(np.may_share_memory(array, other) for other in others)


def _sample(array: Array) -> bytes:
    return array.flat[:_SAMPLED].tobytes() + array.flat[:: 1 + array.size // _SAMPLED].tobytes()


def _begins(array: Array, answer: Array) -> bool:
    start = answer.flat[:_SAMPLED]
    return array.dtype == answer.dtype and np.array_equal(start, array.flat[: start.size or 1])
