"""Drawing and timing take turns, across all the widgets of a process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_lock = threading.RLock()
_timing = False
_waiting: dict[Callable[[], None], None] = {}  # an ordered set


def draw(job: Callable[[], None]) -> None:
    """Run `job` now or, while something is being timed, at the next pause."""
    with _lock:
        if _timing:
            _waiting[job] = None
        else:
            job()


def pause() -> None:
    """Let waiting jobs draw. Only the timing thread calls this, between two timings."""
    with _lock:
        while _waiting:
            job = next(iter(_waiting))
            del _waiting[job]
            job()


@contextmanager
def timing() -> Iterator[None]:
    global _timing
    with _lock:
        if _timing:
            raise RuntimeError("another widget is measuring; press Stop, or wait until it is done")
        _timing = True
    try:
        yield
    finally:
        with _lock:
            _timing = False
            pause()
