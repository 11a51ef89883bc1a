"""Keeps a woken worker off its waker's core.

In a virtual machine Linux takes an idle core for a busy one, and queues the worker behind the
thread that woke it, where it stays for milliseconds. So the waker removes its own core from the
worker's affinity, and the worker puts it back once it runs.
"""

import ctypes
import sys

from perfkit._runtime.jit import jit
from perfkit._runtime.native import c_function
from perfkit._runtime.tracing import stack_array
from perfkit._runtime.vectors import INT64, Pointer

_MASK_WORDS = 16
_MASK_BYTES = 8 * _MASK_WORDS
_THREAD = _MASK_WORDS  # a record is an affinity mask, then its thread, or 0 if it was not read
_C_INT = 0xFFFF_FFFF

if sys.platform == "linux":
    _libc = ctypes.CDLL(None)
    _this_core, _this_thread = c_function("sched_getcpu", _libc), c_function("pthread_self", _libc)
    _get_affinity = c_function("pthread_getaffinity_np", _libc)
    _set_affinity = c_function("pthread_setaffinity_np", _libc)
    _new_mask = stack_array(INT64, _MASK_WORDS)

    @jit(inline=True)
    def remember(record: Pointer) -> None:
        thread = _this_thread(())
        record[_THREAD] = 0 if _get_affinity((thread, _MASK_BYTES, record)) & _C_INT else thread

    @jit(inline=True)
    def send_elsewhere(record: Pointer) -> None:
        core, mask = _this_core(()) & _C_INT, _new_mask()
        if record[_THREAD] and core < 64 * _MASK_WORDS:
            for word in range(_MASK_WORDS):
                mask[word] = record[word]
            mask[core >> 6] &= ~(1 << (core & 63))
            _set_affinity((record[_THREAD], _MASK_BYTES, mask))  # refused if no core is left

    @jit(inline=True)
    def restore(record: Pointer) -> None:
        if record[_THREAD]:
            _set_affinity((record[_THREAD], _MASK_BYTES, record))

else:
    remember = send_elsewhere = restore = jit(lambda record: None)
