"""What `sweep2d` tells its listeners."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from perfkit._measure.events import Event, Listener
from perfkit._measure.job import Clock, Function
from perfkit._results.map import Map


@dataclass(frozen=True)
class MapEvent(Event):
    """An `Event` of `sweep2d`: `size` is the x in hand, and `result()` gives a `Map`."""

    y: float


class Herald:
    """Shows listeners the sweeps of all slices and thread counts as a single one."""

    def __init__(self, listeners: Sequence[Listener], clock: Clock, started_ns: float, parts: int):
        self._listeners = listeners
        self._clock = clock
        self._started_ns = started_ns
        self._parts = parts
        self._last = MapEvent("survey", 0.0, None, 0.0, cast(Any, None), self._stop, math.nan)
        self.part = 0
        self.stopping = False

    def elapsed(self) -> float:
        return float(self._clock() - self._started_ns) * 1e-9

    def tell(self, stage: str, done: float, x: float | None, y: float, known: Function) -> None:
        progress = max(self._last.progress, min((self.part + done) / self._parts, 0.99))
        self._send(MapEvent(stage, progress, x, self.elapsed(), known, self._stop, y))

    def finish(self, last: Map) -> None:
        def known() -> Any:
            return last

        elapsed = self.elapsed()
        self._send(replace(self._last, stage="done", progress=1, elapsed_s=elapsed, _result=known))

    def _send(self, event: MapEvent) -> None:
        self._last = event
        for listener in self._listeners:
            listener(event)

    def _stop(self) -> None:
        self.stopping = True
