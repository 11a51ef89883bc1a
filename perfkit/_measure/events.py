"""What a sweep tells its listeners."""

from collections.abc import Callable
from dataclasses import dataclass, field

from perfkit._results import Result


@dataclass(frozen=True)
class Event:
    """A pause between timings. The time that a listener takes counts against the budget.

    Attributes:
        stage: "survey" while each given size is measured once, "refine" while sizes are revisited
            and added, and "done" once at the end.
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


Listener = Callable[[Event], object]
