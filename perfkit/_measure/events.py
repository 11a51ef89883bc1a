"""What a sweep or a map tells its listeners."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from perfkit._results import Result


@dataclass(frozen=True)
class Event:
    """A pause between timings. The time that a listener takes counts against the budget.

    Attributes:
        stage: "survey" while each given size is measured once, "refine" while sizes are revisited
            and added, "wait" between the processes of a sweep with `over=`, and "done" once at
            the end.
        progress: A fraction that never falls, and is 1 at the end.
        size: The size that was measured last; None before the first.
        elapsed_s: Seconds since the sweep began.
    """

    stage: str
    progress: float
    size: float | None
    elapsed_s: float
    _result: Callable[[], Result] = field(repr=False)
    _stop: Callable[[], None] = field(repr=False)

    def result(self) -> Result:
        """All that has been measured by the time of this call."""
        return self._result()

    def stop(self) -> None:
        """End the sweep, which then returns what it has measured."""
        self._stop()


@dataclass(frozen=True)
class MapEvent(Event):
    """An `Event` of `sweep2d`: `size` is the x in hand, and `result()` gives a `Map`."""

    y: float


Listener = Callable[[Event], object]


class Stopped(Exception):
    """A listener has asked for the end."""


class Reporter:
    """Shows listeners all thread counts, processes and slices as one sweep."""

    def __init__(self, listeners: Sequence[Listener], now: Callable[[], float], is_map: bool):
        self.known: Callable[[], Any] = lambda: None  # gives the result or map so far
        self.y = math.nan if is_map else None
        self._listeners = listeners
        self._now = now
        self._span = 0.0, 1.0
        self._stage: str | None = None
        self._progress = 0.0
        self._size: float | None = None
        self._told_at = 0.0
        self._stopping = False

    @contextmanager
    def part(self, place: int, count: int, stage: str | None = None) -> Iterator[None]:
        """Within it, fractions are of this part, and `stage` replaces the one that is told."""
        (start, length), outer_stage = self._span, self._stage
        self._span, self._stage = (start + length * place / count, length / count), stage
        try:
            yield
        finally:
            self._span, self._stage = (start, length), outer_stage

    def silence_s(self) -> float:
        return self._now() - self._told_at if self._listeners else 0.0

    def tell(self, stage: str, fraction: float, size: float | None = None) -> None:
        start, length = self._span
        self._progress = max(self._progress, min(start + length * min(fraction, 1), 0.99))
        self._size = self._size if size is None else size
        self._send(self._stage or stage, self.known)
        if self._stopping:
            raise Stopped

    def finish(self, last: object) -> None:
        self._progress = 1.0
        self._send("done", lambda: last)

    def _send(self, stage: str, known: Callable[[], Any]) -> None:
        if not self._listeners:
            return
        shared = stage, self._progress, self._size, self._now(), known, self._stop
        event = Event(*shared) if self.y is None else MapEvent(*shared, self.y)
        for listener in self._listeners:
            listener(event)
        self._told_at = self._now()

    def _stop(self) -> None:
        self._stopping = True
