"""Keeping a kernel from passing by an answer that another call left in memory."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from perfkit._machine.reads import Reads
from perfkit._measure.arguments.contents import items_in
from perfkit._measure.arguments.copies import Array, as_array, is_tensor, library_of

_JUNK = 0x7B  # as bytes, a large number in every dtype
_MOST_ARRAYS, _SAMPLED, _LONGEST_LIST = 8, 64, 1_000_000
# Allocators keep a queue of small blocks for each size, and hand out large ones again at once.
_TAIL = 16384
_BLOCKS = ((_TAIL, 24), (8 << 20, 3), (math.inf, 1))  # how many, below each size in bytes
_PADDING = 192  # Numba and PyTorch ask for up to this much more than an array needs

# Those that a kernel was seen to write. One that holds the answer already shows no change.
_written: WeakValueDictionary[int, Any] = WeakValueDictionary()


def spoil_freed_memory(values: object) -> None:
    """Fill the blocks that the next `empty` would get, for arrays as large as those in `values`."""
    arrays = (each for each in items_in(values) if is_tensor(each) or _is_array(each))
    with suppress(Exception):  # no memory is left, or a tensor has no plain storage
        for array in {(type(a), a.nbytes): a for a in islice(arrays, _MOST_ARRAYS)}.values():
            count = next(blocks for most, blocks in _BLOCKS if array.nbytes < most)
            blocks = [_junk_like(array) for _ in range(count)]
            while blocks:  # the last that is freed is the first to be handed out
                blocks.pop()
            for more in range(0, _PADDING + 1, 16):
                blocks = [np.empty(array.nbytes + more, np.uint8) for _ in range(count)]
                while blocks:
                    blocks.pop()[-_TAIL:] = _JUNK


def _is_array(value: object) -> bool:
    return library_of(value) in ("numpy", "cupy") and type(value).__name__ == "ndarray"


def _junk_like(array: Any) -> Any:
    if is_tensor(array):
        return array.new_empty(0).byte().new_full([array.nbytes], _JUNK)
    return np.full_like(array, _JUNK, np.uint8, shape=array.nbytes)


class Buffers:
    """The arrays and lists that kernels reach by a global or a closure, and write into.

    They are the user's. Only those that a call has changed are touched, and only during a check.
    """

    def __init__(self) -> None:
        self._samples: dict[int, tuple[int, list[Any]]] = {}
        self._outputs: dict[int, tuple[Any, Array]] = {}  # each buffer, and where kernels write

    @contextmanager
    def cleared(self, reads: Reads) -> Iterator[None]:
        """For one call, with zeros where earlier calls have written."""
        reached = _buffers_in(reads)
        with _zeros_in([self._outputs[key] for key in reached.keys() & self._outputs.keys()]):
            self._samples = {key: _sample(buffer) for key, buffer in reached.items()}
            yield

    def written_by(
        self, reads: Reads, arguments: object, call: Callable[[], object]
    ) -> dict[str, Array]:
        """After that call, what it writes in each array, by the array's dtype and shape.

        It writes the elements that come back when it is called again on zeros. That leaves out a
        table that was filled once, and a running total.
        """
        given = [array for each in items_in(arguments) if (array := as_array(each)) is not None]
        buffers = {
            key: buffer
            for key, buffer in _buffers_in(reads).items()
            if key in self._outputs or key in _written or self._has_changed(key, buffer)
            if type(buffer) is list or not any(np.may_share_memory(_view(buffer), x) for x in given)
        }
        held, found = {key: np.array(_view(buffer)) for key, buffer in buffers.items()}, {}
        try:
            for key, buffer in buffers.items():
                _put(buffer, np.zeros_like(held[key]))
            for _ in range(2 if buffers else 0):  # once would bring back a total that began at 0
                with suppress(Exception):
                    call()
            for key, buffer in buffers.items():
                now = _view(buffer)
                if now.shape != held[key].shape:
                    continue
                is_back = (now == held[key]) & (now != 0)
                if type(buffer) is not list:  # which is more often a flag than an answer
                    found[f"{now.dtype}{now.shape}"] = held[key][is_back]
                if is_back.any():
                    before = self._outputs.get(key, (buffer, is_back))[1]
                    is_back |= before.shape == now.shape and before
                    self._outputs[key] = buffer, is_back
                    with suppress(TypeError):  # a list has no weak reference
                        _written[key] = buffer
        finally:
            for key, buffer in buffers.items():
                _put(buffer, held[key])
        return found

    def _has_changed(self, key: int, buffer: Any) -> bool:
        """A list that grows is a log. New integers may be links, which must not be broken."""
        if key not in self._samples:
            return type(buffer) is not list and _view(buffer).dtype.kind in "fc"
        before, now = self._samples[key], _sample(buffer)
        return before != now and before[0] == now[0]


@contextmanager
def _zeros_in(outputs: list[tuple[Any, Array]]) -> Iterator[None]:
    """What the call leaves as zero gets its value back."""
    held = [(b, where, np.array(_view(b))) for b, where in outputs if np.shape(b) == where.shape]
    try:
        for buffer, where, values in held:
            _put(buffer, np.where(where, values.dtype.type(0), values))
        yield
    finally:
        for buffer, where, values in held:
            if (now := _view(buffer)).shape == where.shape:
                _put(buffer, np.where(where & (now == 0), values, now))


def _buffers_in(reads: Reads) -> dict[int, Any]:
    return {key: value for key, value in reads.objects.items() if _is_buffer(value)}


def _is_buffer(value: Any) -> bool:
    """Whether it holds numbers that only this process can see."""
    if type(value) is list:
        return bool(value) and len(value) <= _LONGEST_LIST and set(map(type, value)) <= {int, float}
    if (array := as_array(value)) is None or not (array.flags.writeable and array.size):
        return False
    owner = array.base if isinstance(array.base, np.ndarray) else array
    return array.dtype.kind in "biufc" and (is_tensor(value) or owner.flags.owndata)


def _view(buffer: Any) -> Any:
    return np.fromiter(buffer, object) if type(buffer) is list else as_array(buffer)


def _put(buffer: Any, values: Array) -> None:
    if type(buffer) is list:
        buffer[:] = values.tolist()
    else:
        np.copyto(_view(buffer), values)


def _sample(buffer: Any) -> tuple[int, list[Any]]:
    """Its size, and enough of it to tell whether a call has written there."""
    flat: Any = buffer if type(buffer) is list else _view(buffer).flat
    parts = flat[:_SAMPLED], flat[:: 1 + len(flat) // _SAMPLED]
    return len(flat), [part if type(buffer) is list else part.tobytes() for part in parts]
