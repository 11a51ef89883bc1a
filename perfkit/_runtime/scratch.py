"""Working memory for one call at a time. One block is kept, to spare page faults.

A block's first word holds its size. Both functions need the GIL, which is their lock.
"""

import ctypes
from typing import Any

from perfkit._runtime.jit import jit
from perfkit._runtime.native import c_function, shared_words, words_at

_MOST_KEPT = 256 << 20
_word = ctypes.c_int64()
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_word))  # a daemon thread may outlive this module
_kept = shared_words("perfkit_scratch", ctypes.addressof(_word))
_allocate, _free = c_function("PyMem_RawMalloc"), c_function("PyMem_RawFree")


@jit
def borrow(size: int) -> Any:
    """The address of at least `size` bytes, or 0."""
    block = _kept()[0]
    _kept()[0] = 0
    if block and words_at(block)[0] >= size:
        return block
    _free((block,))
    block = _allocate((size,))
    if block:
        words_at(block)[0] = size
    return block


@jit
def give_back(block: int) -> None:
    is_kept = words_at(block)[0] <= _MOST_KEPT
    _free((_kept()[0] if is_kept else block,))
    if is_kept:
        _kept()[0] = block
