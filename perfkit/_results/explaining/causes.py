"""Why a kernel's cost jumps, as far as what was recorded on the two sides can say."""

from collections.abc import Sequence
from typing import NamedTuple

from perfkit._results import usage
from perfkit._results.samples import Samples
from perfkit._results.wording.units import format_bytes, format_size, format_time, join_words

# A cause must be able to account for this share of the time that is added.
_LEAST_SHARE = 1 / 3
# The most that one fault can cost. A huge page takes far longer to clear, and comes with others.
_FAULT_S, _HUGE_FAULT_S, _MANY_FAULTS = 20e-6, 1e-3, 8
_FAULTS_GROW = 3
_CORES_CHANGE, _SEVERAL_CORES = 0.4, 1.3
# A cache also holds other data, and keeps a part of what is a little too large for it.
_CACHE_FILLS = (0.6, 1.25)
# It fills gradually, so a sharper jump than this counts only at its very size.
_GRADUAL, _JUST_FILLS = 1.1, (0.95, 1.05)
# The most that missing each level can cost for a byte, even if every read waits for the one before.
_MISS_S = (0.4e-9, 2e-9, 15e-9)
_LEAST_STRIDE = 32


class Sides(NamedTuple):
    """The two sides of a jump. `growth` is the trend's factor from the fast to the slow."""

    fast: Samples
    slow: Samples
    growth: float
    is_rise: bool
    caches: Sequence[int] = ()
    traffic: tuple[float, float] | None = None  # stands in where the data's bytes are unknown
    is_crowded: bool = False  # by other threads, whose CPU time was counted too
    spike: tuple[float, float, float] | None = None  # a slow size, between its neighbours
    may_be_spike: bool = False  # the slow side is the last size, and a stride could explain it

    @property
    def added_s(self) -> float:
        return self.slow._undisturbed - self.growth * self.fast._undisturbed

    def change(self, fast: str, slow: str) -> str:
        return f"from {fast} to {slow}" if self.is_rise else f"from {slow} to {fast}"


def explain(sides: Sides) -> tuple[str | None, str]:
    """The cause, and its figures and cure in words. Direct evidence goes before coincidence."""
    for cause, evidence in _EVIDENCE.items():
        if text := evidence(sides):
            return cause, text
    return None, _no_cause(sides)


def stride_of(size: float, *neighbours: float) -> int:
    """The power of two that divides this size, if it is high and divides no neighbour; else 0."""
    power, *others = (int(n) & -int(n) if n == int(n) else 0 for n in (size, *neighbours))
    return power if power >= _LEAST_STRIDE and power > max(others) else 0


def _garbage(sides: Sides) -> str:
    fast, slow = usage.gc_seconds(sides.fast), usage.gc_seconds(sides.slow)
    if not slow - sides.growth * fast > max(_LEAST_SHARE * sides.added_s, 0):
        return ""
    return (
        f"Garbage collection goes {sides.change(format_time(fast), format_time(slow))} a call. "
        "Make fewer containers, or use gc.freeze() or gc.disable()."
    )


def _faults(sides: Sides) -> str:
    fast, slow = usage.page_faults(sides.fast), usage.page_faults(sides.slow)
    added = slow - sides.growth * fast
    most_s = added * (_HUGE_FAULT_S if added >= _MANY_FAULTS else _FAULT_S)
    is_new = added >= 1 and slow >= _FAULTS_GROW * sides.growth * fast
    if not (is_new and most_s >= _LEAST_SHARE * sides.added_s):
        return ""
    return (
        f"Page faults go {sides.change(f'{fast:,.0f}', f'{slow:,.0f}')} a call: on the slow side, "
        "each call gets fresh memory from the system. Reuse a buffer, as with out=."
    )


def _threads(sides: Sides) -> str:
    fast, slow = usage.cores(sides.fast), usage.cores(sides.slow)
    has_changed = abs(slow - fast) > _CORES_CHANGE and max(fast, slow) > _SEVERAL_CORES
    # More cores can only divide the time by their number. A far larger gap is a stall.
    fast_cpu_s = sides.growth * sides.fast._undisturbed * fast
    is_beyond_cores = slow < fast and fast_cpu_s < _LEAST_SHARE * sides.slow._undisturbed * slow
    if sides.is_crowded or is_beyond_cores:
        return ""
    if not has_changed:
        has_begun = usage.is_helped(sides.slow) and not usage.is_helped(sides.fast)
        return "Threads start on the slow side, and cost more than they save." * has_begun
    cure = (
        "Its threads cost more there than they save, so raise that threshold or use one thread."
        if slow > fast
        else "The threads would pay on the slow side too, if that threshold can be moved."
    )
    change = sides.change(f"{fast:.1f}", f"{slow:.1f}")
    return f"The cores in use go {change}, at a library's own threshold. {cure}"


def _stride(sides: Sides) -> str:
    if sides.spike is None or not sides.is_rise:
        return ""
    before, size, after = sides.spike
    if not (power := stride_of(size, before, after)):
        return ""
    return (
        f"That size is a multiple of {format_size(power)}, and rows so far apart compete for the "
        "same places in the cache. Pad the rows, or work in blocks."
    )


def _cache(sides: Sides) -> str:
    if sides.spike or sides.may_be_spike or not sides.is_rise or not (held := _held(sides)):
        return ""
    used = usage.cores(sides.slow)
    least, most = _CACHE_FILLS if held[1] > _GRADUAL * held[0] else _JUST_FILLS
    moved = max(held[1], sides.traffic[1] if sides.traffic else 0)
    for level, (size, miss_s) in enumerate(zip(sides.caches, _MISS_S, strict=False), 1):
        if moved * miss_s < _LEAST_SHARE * sides.added_s:
            continue
        # Each core has its own of all but the last.
        count = round(used) if used > _SEVERAL_CORES and level < len(sides.caches) else 1
        if held[0] <= most * count * size and held[1] >= least * count * size:
            room = f"{count} x {format_bytes(size)}" if count > 1 else format_bytes(size)
            return (
                f"Its data grows from {format_bytes(held[0])} to {format_bytes(held[1])} there, "
                f"and fills the L{level} cache ({room}). Work in blocks that fit, or use a smaller "
                "dtype."
            )
    return ""


def _held(sides: Sides) -> tuple[float, float] | None:
    fast, slow = sides.fast.data_bytes, sides.slow.data_bytes
    held = (fast, slow) if fast and slow else sides.traffic
    return held if held and held[0] < held[1] else None


def _no_cause(sides: Sides) -> str:
    is_known = {
        "page faults": bool(sides.fast.page_faults and sides.slow.page_faults),
        "cores in use": usage.cores(sides.fast) + usage.cores(sides.slow) >= 0
        and not sides.is_crowded,
        "garbage collection": bool(sides.fast.gc_seconds and sides.slow.gc_seconds),
        "cache sizes": bool(sides.caches),
    }
    if not any(is_known.values()):
        return "These timings came with nothing that could show a cause."
    if missing := [name for name, known in is_known.items() if not known]:
        return f"No cause was seen, but nothing is known of {join_words(missing)} there."
    return "No cause was seen in page faults, cores in use, garbage collection or cache sizes."


_EVIDENCE = {
    "garbage collection": _garbage,
    "page faults": _faults,
    "threads": _threads,
    "stride": _stride,
    "cache": _cache,
}
