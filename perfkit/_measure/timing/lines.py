"""One call under the interpreter's tracing hook, which gives each line's own time or memory."""

import gc
import linecache
import sys
import tracemalloc
from array import array
from collections.abc import Callable
from time import perf_counter_ns
from types import CodeType, FrameType
from typing import Any, NamedTuple

from perfkit._machine.reads import is_library

_LOOP = 32  # hits
_SPARE_FRAMES = 20  # for the hook, so that a recursion which fits without it still does


class Place(NamedTuple):
    file: str
    number: int
    function: str

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number).strip()


Path = tuple[Place, ...]  # the lines that led to the last one; a recursive call adds none


class Counts(NamedTuple):
    """Of a line itself, without the Python functions that it calls."""

    ns: int
    events: int  # each of which has added some of the hook's own time
    hits: int
    level: int  # the most bytes that the call held while it ran
    rise: int  # the most that it added in one go
    raised: int  # by how much it lifted the call's peak
    taken: int  # the sum of what it added


Trace = dict[Path, Counts]


class _Line:
    __slots__ = ("callees", "events", "hits", "memory", "ns", "owner")

    def __init__(self, owner: "_Lines | None") -> None:
        self.owner, self.callees = owner, dict[int, _Lines]()
        self.ns = self.events = self.hits = 0
        self.memory = array("q", [0] * 4)  # which, unlike integers, is traced only once


class _Lines(dict[int | None, _Line]):
    """Those of one function, as called from one line."""

    def __init__(self, code: CodeType, caller: _Line) -> None:
        self.code, self.caller = code, caller

    def __missing__(self, number: int | None) -> _Line:
        return self.setdefault(number, _Line(self))


def require_no_tracer() -> None:
    monitoring: Any = getattr(sys, "monitoring", None)
    if sys.gettrace() or (monitoring and any(map(monitoring.get_tool, (0, 1)))):
        raise RuntimeError(
            "a debugger or a coverage tool is already tracing this process, and a profile needs "
            "that hook: turn it off, or pass isolate=True"
        )


class Tracer:
    """It keeps the lines that it has met, so that a later call's memory is all its own."""

    def __init__(self) -> None:
        self._root = _Line(None)

    def trace(self, function: Callable[..., Any], arguments: Any, weighs: bool) -> Trace:
        require_no_tracer()
        hook, limit, collects = self._hook(weighs), sys.getrecursionlimit(), gc.isenabled()
        starts = weighs and not tracemalloc.is_tracing()
        try:
            sys.setrecursionlimit(limit + _SPARE_FRAMES)
            if starts:
                tracemalloc.start()
            if not weighs:
                gc.disable()  # or the line that happens to set it off would pay for it
            sys.settrace(hook)
            function(*arguments)
        finally:
            sys.settrace(None)
            if starts:
                tracemalloc.stop()
            if collects:
                gc.enable()
            if sys.getrecursionlimit() == limit + _SPARE_FRAMES:
                sys.setrecursionlimit(limit)
            found = self._collected()
        return found

    def _hook(self, weighs: bool) -> Callable[[FrameType, str, Any], Any]:
        clock, read, reset = perf_counter_ns, tracemalloc.get_traced_memory, tracemalloc.reset_peak
        line, lines, last = self._root, dict[int | None, _Line](), 0
        callers: list[tuple[_Line, Any]] = []
        base = held = peak = 0

        def weigh() -> None:
            nonlocal base, held, peak
            now, most = read()
            if not last:
                base = held = peak = most = now
            memory, rise = line.memory, most - held
            if most - base > memory[0]:
                memory[0] = most - base
            if rise > memory[1]:
                memory[1] = rise
            if most > peak:
                memory[2] += most - peak
                peak = most
            memory[3] += rise
            held = now
            reset()

        def is_passed_over(frame: FrameType) -> bool:
            """Weighing is slow, and a library that a loop calls counts for that line anyway."""
            is_within = callers and frame.f_back and not frame.f_back.f_trace
            return bool(is_within) or (
                line.hits > _LOOP and is_library("", frame.f_code.co_filename)
            )

        def hook(frame: FrameType, event: str, _: Any) -> Any:
            nonlocal line, lines, last
            now = clock()
            line.ns += now - last
            line.events += 1
            if weighs:
                if event == "call" and is_passed_over(frame):
                    frame.f_trace = None  # which a generator keeps from its last turn
                    return None
                weigh()
            if event == "line":
                line = lines[frame.f_lineno]
                line.hits += 1
            elif event == "call":
                callers.append((line, lines))
                lines = line.callees.get(id(frame.f_code)) or _called(line, frame.f_code)
                line = lines[frame.f_lineno]
            elif event == "return" and callers:
                line, lines = callers.pop()
            last = clock()
            return hook

        return hook

    def _collected(self) -> Trace:
        found: Trace = {}
        waiting: list[tuple[Path, _Line]] = [((), self._root)]
        while waiting:
            path, line = waiting.pop()
            if path and line.events:
                found[path] = Counts(line.ns, line.events, line.hits, *line.memory)
            line.ns = line.events = line.hits = 0
            line.memory[:] = array("q", [0] * 4)
            for lines in (each for each in line.callees.values() if each.caller is line):
                file, name = lines.code.co_filename, lines.code.co_name
                waiting += [((*path, Place(file, n or 0, name)), own) for n, own in lines.items()]
        return found


def _called(caller: _Line, code: CodeType) -> _Lines:
    """A function that is already running keeps its lines, so that recursion adds no depth."""
    lines = caller.owner
    while lines is not None and lines.code is not code:
        lines = lines.caller.owner
    caller.callees[id(code)] = lines = _Lines(code, caller) if lines is None else lines
    return lines
