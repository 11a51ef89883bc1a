"""`parallel_for`: the user's own function on perfkit's pool."""

import contextvars
import ctypes
import operator
from collections.abc import Callable

from perfkit._machine.threads import get_num_threads
from perfkit._runtime import pool

_CHUNKS_PER_THREAD = 4
_ChunkFunction = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


def parallel_for(n: int, body: Callable[[int, int], object], min_chunk: int = 1) -> None:
    """Call `body(start, stop)` on ranges that cover `range(n)` once, from several threads.

    Each range has at least `min_chunk` items, unless `n` itself is smaller. Only code that
    releases the GIL, such as NumPy's, runs at the same time. After an exception no new range
    starts, and the first exception is raised when the running ones have ended.
    """
    n, min_chunk = _whole(n, "n", least=0), _whole(min_chunk, "min_chunk", least=1)
    if not callable(body):
        raise TypeError(f"body must be a function of (start, stop), got {body!r}")
    threads = get_num_threads()
    chunks = min(n // min_chunk, threads * _CHUNKS_PER_THREAD)
    if threads == 1 or chunks <= 1:
        if n:
            body(0, n)
        return
    context = contextvars.copy_context()
    errors: list[BaseException] = []
    finished: list[int] = []

    def run_chunk(_: int, chunk: int, thread: int) -> None:
        try:
            if not errors:
                context.copy().run(body, n * chunk // chunks, n * (chunk + 1) // chunks)
                finished.append(chunk)
        except BaseException as error:
            errors.append(error)

    callback = _ChunkFunction(run_chunk)
    address = ctypes.cast(callback, ctypes.c_void_p).value or 0
    pool.run_callback(address, chunks, threads | pool.WAKE | pool.RELEASE_GIL)
    if errors:
        raise errors[0]
    if len(finished) < chunks:
        raise KeyboardInterrupt  # it struck before the `try`, where ctypes drops it


def _whole(value: int, name: str, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return operator.index(value)
