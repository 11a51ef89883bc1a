"""Every sample of a measurement, by arm and point.

An arm is what takes turns with others: a kernel, a candidate or a version. A point is a size.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from perfkit._measure.arguments.data_size import Data
from perfkit._measure.timing.timer import Batch
from perfkit._results import Process, Samples
from perfkit._results.stats.blocks import ENOUGH_SAMPLES, SLOW, RareCalls, rare_calls

Cell = tuple[int, Any]  # an arm and a point

_NOTHING = Samples()


class Table:
    def __init__(self) -> None:
        self.data: dict[Cell, Data] = {}
        self.visit_count = self.round_count = 0
        self._rows: dict[Cell, list[tuple[Any, ...]]] = {}
        self._times: dict[Cell, list[float]] = {}  # which every turn asks for
        self._points: dict[int, list[Any]] = defaultdict(list)
        self._frozen: dict[Cell, Samples] = {}
        self._uneven: set[int] = set()  # the arms that have a slow sample

    def __bool__(self) -> bool:
        return bool(self._rows)

    def __contains__(self, cell: Cell) -> bool:
        return cell in self._rows

    def points(self) -> set[Any]:
        return {point for _, point in self._rows}

    def add(self, arm: int, point: Any, process: Process, batches: Sequence[Batch]) -> None:
        """The batches of consecutive rounds of the present visit."""
        if not batches:
            return
        if (cell := (arm, point)) not in self:
            self._rows[cell], self._times[cell] = [], []
            self._points[arm].append(point)
        numbered = enumerate(batches, self.round_count)
        self._rows[cell] += [(self.visit_count, n, process, *batch) for n, batch in numbered]
        self._times[cell] += [batch.seconds for batch in batches]
        self._frozen.pop(cell, None)
        if max(self._times[cell]) >= SLOW * min(self._times[cell]):
            self._uneven.add(arm)

    def times(self, arm: int, point: Any) -> Sequence[float]:
        return self._times.get((arm, point), ())

    def cell(self, arm: int, point: Any, since: int = 0) -> Samples:
        """The samples from visit number `since` on."""
        if (cell := (arm, point)) not in self:
            return _NOTHING
        if since:
            return self._samples(cell, [row for row in self._rows[cell] if row[0] >= since])
        if cell not in self._frozen:
            self._frozen[cell] = self._samples(cell, self._rows[cell])
        return self._frozen[cell]

    def rare_calls(self, arm: int) -> RareCalls:
        """Over all points, since few of them may have met such a call."""
        if arm in self._uneven:
            return rare_calls(self.cell(arm, point) for point in self._points[arm])
        count = sum(len(self.times(arm, point)) for point in self._points[arm])
        return RareCalls(is_open=count < ENOUGH_SAMPLES)

    def _samples(self, cell: Cell, rows: Sequence[tuple[Any, ...]]) -> Samples:
        names = ("visits", "rounds", "processes", *Batch._fields)
        columns = zip(names, zip(*rows, strict=True), strict=False)
        known: dict[str, Any] = {name: column for name, column in columns if None not in column}
        data_bytes, dtype = self.data.get(cell, Data())
        return Samples(**known, data_bytes=data_bytes, dtype=dtype)
