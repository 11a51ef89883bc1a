"""What speaks against an arm or its timings: failures, and the warnings of the bench's checks."""

import operator
import traceback
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from perfkit._machine.privacy import without_home
from perfkit._measure.workers.worker import Hang
from perfkit._results import ResultWarning
from perfkit._results.warning import reworded

Who = int | None  # an arm, or None for the setup


class Drop(NamedTuple):
    """Why an arm does not run at a point."""

    kind: str  # of its warning
    cause: str
    holds_above: bool = False  # whether larger points are not tried either


def describe_error(error: BaseException) -> str:
    # Only the machine that it happened on knows its home folder.
    return without_home(f"{type(error).__name__}: {error}").strip(": ").partition("\n")[0][:200]


class Trust:
    def __init__(self) -> None:
        self.dropped: dict[tuple[Who, Any], Drop] = {}
        self.retried: set[tuple[Who, Any]] = set()  # dropped, but allowed another try
        self.notes: dict[str, ResultWarning] = {}  # by their text, which many points may share
        self.crowded: set[Any] = set()  # points at which another thread kept running
        self.libraries: dict[str, str] = {}
        self.first_error: BaseException | None = None
        self.limits: dict[Who, list[Any]] = defaultdict(list)

    def allows(self, who: Who, point: Any) -> bool:
        is_dropped = (who, point) in self.dropped and (who, point) not in self.retried
        return not is_dropped and not any(_is_from(point, n) for n in self.limits.get(who, ()))

    def drop(self, who: Who, point: Any, drop: Drop) -> None:
        self.dropped[who, point] = drop
        self.retried.discard((who, point))
        if drop.holds_above:
            self.limits[who].append(point)

    def judge(self, error: BaseException) -> Drop:
        """What follows from a failure."""
        traceback.clear_frames(error.__traceback__)  # they hold the inputs
        self.first_error = self.first_error or error
        if isinstance(error, Hang):
            return Drop("failed", f"hung ({error})", True)
        if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
            return Drop("failed", f"ran out of memory ({describe_error(error)})", True)
        return Drop("failed", describe_error(error))

    def note(self, warnings: Iterable[ResultWarning], size: Any) -> None:
        for warning in warnings:
            sizes = {*self.notes.get(warning, warning).sizes, size}
            self.notes[warning] = reworded(warning, warning, sizes)


def _is_from(point: Any, limit: Any) -> bool:
    return all(map(operator.ge, point, limit)) if isinstance(point, tuple) else bool(point >= limit)
