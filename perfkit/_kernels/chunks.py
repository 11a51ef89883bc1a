"""How a job is cut into chunks for the pool."""

from perfkit._runtime.jit import jit
from perfkit._runtime.pool import THREADS

# More chunks than threads let the others take over from a thread that is late or slow.
MOST_PER_THREAD = 8
_CHUNK_ELEMENTS = 16_384
GRAIN = 64  # chunks of elements start at multiples of this, to keep their alignment


def rounded_up(number: int, grain: int) -> int:
    return -(-number // grain) * grain


@jit(inline=True)
def smaller(a: int, b: int) -> int:
    return a if a < b else b


@jit(inline=True)
def chunk_count(units: int, least: int, thread_mode: int) -> int:
    """The same number of chunks for each thread, each with `least` units where there are enough."""
    threads = thread_mode & THREADS
    if threads == 1:
        return 1
    each = smaller(units // (threads * least), MOST_PER_THREAD)
    return smaller(threads * (each if each else 1), units)


@jit(inline=True)
def share_of(units: int, chunks: int, chunk: int) -> tuple[int, int]:
    """The start and stop of one of `chunks` nearly equal parts."""
    each = units // chunks
    extra = units - each * chunks
    start = each * chunk + smaller(chunk, extra)
    return start, start + each + (chunk < extra)


@jit(inline=True)
def chunks_for(elements: int, thread_mode: int) -> int:
    return chunk_count((elements + GRAIN - 1) // GRAIN, _CHUNK_ELEMENTS // GRAIN, thread_mode)


@jit(inline=True)
def elements_of(elements: int, chunks: int, chunk: int) -> tuple[int, int]:
    if chunks == 1:
        return 0, elements
    start, stop = share_of((elements + GRAIN - 1) // GRAIN, chunks, chunk)
    return start * GRAIN, smaller(stop * GRAIN, elements)
