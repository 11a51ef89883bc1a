"""Timing one batch of calls."""

import builtins
import gc
import math
import time
import types
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise, repeat
from typing import Any, NamedTuple

from perfkit._machine import load, usage
from perfkit._measure.job import Clock, Function
from perfkit._measure.timing.sync import Wait

# Long enough to hide the clock, short enough that most batches miss the scheduler's tick.
BATCH_NS = 250_000
TICKS_PER_BATCH = 4000
MOST_CALLS = 4096
# The time of a call that the clock did not see. Logarithms need it to be positive.
UNSEEN_NS = 0.001

_LOOP = """
def loop(kernel, wait, clock, arguments, calls):
    {unpack}
    start = clock()
    for {each} in calls:
        {call}
    return clock() - start
"""


class Batch(NamedTuple):
    """Per call, as `Samples` describes it. An injected clock has no counts."""

    seconds: float
    cpu_seconds: float | None = None
    page_faults: float | None = None
    gc_seconds: float | None = None
    helper_seconds: float | None = None
    waited_seconds: float | None = 0.0
    load_seconds: float = 0.0


class Timer:
    """`collects` turns the garbage collector on or off. None leaves it as the program has it."""

    def __init__(self, clock: Clock, collects: bool | None = None) -> None:
        self.clock, self._collects = clock, collects
        self.is_real = clock is time.perf_counter_ns
        self.is_simulated = not isinstance(clock, types.BuiltinFunctionType)
        readings = [clock() for _ in range(16)]
        self._reading_ns = min(later - earlier for earlier, later in pairwise(readings))
        self._meter = usage.Meter() if self.is_real else None
        self._grain_ns = 0
        self._loops: dict[tuple[int, int, bool, bool], Callable[..., float]] = {}

    def seconds(self) -> float:
        return self.clock() * 1e-9

    @property
    def batch_ns(self) -> float:
        """How long a batch should last. A free and exact clock needs no long batches."""
        tick = max(self._reading_ns, self._grain_ns)
        return BATCH_NS if self.is_real or not tick else min(BATCH_NS, TICKS_PER_BATCH * tick)

    def find_threads(self) -> None:
        """So that the CPU time of those that have started since is exact."""
        if self._meter:
            self._meter.find_threads()

    def calls_for(self, call_ns: float) -> int:
        return max(1, min(MOST_CALLS, round(self.batch_ns / call_ns)))

    def once(self, function: Function, arguments: Sequence[Any]) -> tuple[Any, float]:
        """What one call returns, and its nanoseconds."""
        start, began = self._meter and self._meter.before(), self.clock()
        returned = function(*arguments)
        elapsed = self.clock() - began
        if self._meter and start:
            elapsed = min(elapsed, self._meter.since(start).own_ns)
        return returned, elapsed

    def repeated(
        self, kernel: Function, wait: Wait | None, arguments: Sequence[Any], calls: int
    ) -> Batch:
        """Time calls that share their arguments."""
        loop = self._loop(kernel, len(arguments), wait is not None, False)
        return self._run(loop, kernel, wait, arguments, repeat(None, calls), calls)

    def each(self, kernel: Function, wait: Wait | None, calls: Sequence[Sequence[Any]]) -> Batch:
        """Time calls that have arguments of their own."""
        loop = self._loop(kernel, len(calls[0]), wait is not None, True)
        return self._run(loop, kernel, wait, (), calls, len(calls))

    def _run(
        self,
        loop: Callable[..., float],
        kernel: Function,
        wait: Wait | None,
        arguments: object,
        calls: object,
        count: int,
    ) -> Batch:
        was_collecting, meter = gc.isenabled(), self._meter
        if self._collects is not None:
            gc.enable() if self._collects else gc.disable()
        try:
            with usage.Collections() as collections:
                start = meter and meter.before()
                elapsed = loop(kernel, wait, self.clock, arguments, calls)
                used = meter.since(start) if meter and start else None
        finally:
            gc.enable() if was_collecting else gc.disable()
        self._grain_ns = math.gcd(self._grain_ns, int(elapsed))
        own_ns, each = min(elapsed, used.own_ns) if used else elapsed, 1e-9 / count
        seconds = 1e-9 * (max(0.0, float(own_ns - self._reading_ns)) / count or UNSEEN_NS)
        if not (meter and used):
            return Batch(seconds, waited_seconds=0.0 if self.is_simulated else None)
        has_cpu = elapsed >= meter.shortest_ns
        return Batch(
            seconds,
            cpu_seconds=each * used.cpu_ns if has_cpu else None,
            page_faults=used.page_faults / count if meter.counts_faults else None,
            gc_seconds=each * min(collections.ns, own_ns),
            helper_seconds=each * used.helper_ns if has_cpu else None,
            waited_seconds=each * (elapsed - own_ns) if load.reports_waiting() else None,
        )

    def _loop(self, kernel: Function, arity: int, waits: bool, fresh: bool) -> Callable[..., float]:
        key = id(kernel), arity, waits, fresh
        if key not in self._loops:
            # The interpreter specialises a call site to its callee, so each kernel has its own.
            code = _loop_code(arity, waits, fresh).replace()
            # A kernel written in C imports through its caller's builtins, as pickle.dumps does.
            self._loops[key] = types.FunctionType(code, {"__builtins__": builtins})
        return self._loops[key]


@cache
def _loop_code(arity: int, waits: bool, fresh: bool) -> types.CodeType:
    """A loop that spells its arguments out: `kernel(*arguments)` would add about 30 ns."""
    names = ", ".join(f"a{place}" for place in range(arity))
    source = _LOOP.format(
        unpack="" if fresh else f"[{names}] = arguments",
        each=f"[{names}]" if fresh else "_",
        call=f"wait(kernel({names}))" if waits else f"kernel({names})",
    )
    scope: dict[str, Any] = {}
    exec(compile(source, "<perfkit timing loop>", "exec"), scope)
    code: types.CodeType = scope["loop"].__code__
    return code
