"""The most memory that one call holds at once, beyond what there was before it."""

import re
import tracemalloc
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

# The resident size moves in whole pages and is counted lazily, so only large growth is believed.
_RESIDENT_GRAIN = 4 << 20


def peak_bytes(call: Callable[[], object]) -> int:
    """As traced by Python and NumPy or, on Linux, as the process grew, which sees any library."""
    was_tracing = tracemalloc.is_tracing()
    resident_before = _reset_resident_peak()
    if not was_tracing:
        tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        call()
        traced = tracemalloc.get_traced_memory()[1] - before
        bookkeeping = tracemalloc.get_tracemalloc_memory()
    finally:
        if not was_tracing:
            tracemalloc.stop()
    grown = _resident_peak() - resident_before - bookkeeping if resident_before else 0
    # Tracing small objects takes several times their size, and it has been freed again by now.
    return grown if grown > 8 * traced + _RESIDENT_GRAIN else traced


def _reset_resident_peak() -> int:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
        return _resident_peak()
    return 0


def _resident_peak() -> int:
    found = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(found[1]) << 10 if found else 0
