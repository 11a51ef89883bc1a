"""How a job is cut into chunks for the pool."""

from perfkit._runtime.jit import jit
from perfkit._runtime.pool import THREADS

# More chunks than threads let the others take over from a thread that is late or slow.
_MOST_PER_THREAD = 8


@jit(inline=True)
def smaller(a: int, b: int) -> int:
    return a if a < b else b


@jit(inline=True)
def chunk_count(units: int, least: int, crew: int) -> int:
    """The same number of chunks for each thread, each with `least` units where there are enough."""
    threads = crew & THREADS
    if threads == 1:
        return 1
    each = smaller(units // (threads * least), _MOST_PER_THREAD)
    return smaller(threads * (each if each else 1), units)


@jit(inline=True)
def share_of(units: int, chunks: int, chunk: int) -> tuple[int, int]:
    """The start and stop of one of `chunks` nearly equal parts."""
    each = units // chunks
    extra = units - each * chunks
    start = each * chunk + smaller(chunk, extra)
    return start, start + each + (chunk < extra)
