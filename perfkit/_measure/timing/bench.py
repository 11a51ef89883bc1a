"""The one interface through which the engine runs code, so that a worker process can stand in.

Everything that crosses it is a number, a string or one of the records here. Kernels are named by
their position. `within` is the seconds left of the budget: a method makes no further call of a
kernel after that, and may then return fewer samples than were asked for.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

from perfkit._measure.arguments.data_size import Data
from perfkit._measure.timing.lines import Trace
from perfkit._measure.timing.timer import Batch
from perfkit._measure.workers.serving import Detour, portable
from perfkit._results import ResultWarning


class Failure(Exception):
    """A kernel or a setup failed. The sweep goes on without it; any other error ends the sweep."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(error)
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return Failure, (portable(self.error),)


@contextmanager
def users_code() -> Iterator[None]:
    """Whatever it raises is a `Failure`, be it a cancellation or a panic. Only Ctrl-C is not."""
    try:
        yield
    except (KeyboardInterrupt, Failure, Detour):
        raise
    except BaseException as error:
        raise Failure(error) from None


class Checked(NamedTuple):
    seconds: float  # of the first call, which is never a sample
    changes_input: bool = False
    warnings: tuple[ResultWarning, ...] = ()
    data: Data = Data()
    libraries: Mapping[str, str] = {}  # the versions of those that it used


class Turn(NamedTuple):
    batches: list[Batch]
    waited: float = 0.0  # seconds spent waiting for other threads
    crowded: bool = False  # whether they ran on all the same
    spins: bool = False  # whether the kernel leaves threads of its own running


class Weighed(NamedTuple):
    peak_bytes: float
    warnings: tuple[ResultWarning, ...] = ()  # why it is NaN


class Bench(Protocol):
    def load(self, size: Any) -> None:
        """Begin a visit: drop the inputs of the last one, and run `setup`."""

    def check(self, kernel: int, within: float) -> Checked:
        """Make a kernel's first call at this size, before any kernel is timed at it.

        Raises MismatchError if its result differs from that of the first kernel checked.
        """

    def time(self, kernel: int, count: int, within: float, waits: bool = True) -> Turn:
        """Wait for other threads to rest, warm the kernel up, and time `count` batches in a row."""

    def weigh(self, kernel: int) -> Weighed:
        """The memory that a call takes. It is not timed."""

    def traced_bytes(self, kernel: int) -> int:
        """The part of that which Python can trace. This takes one call, and disturbs nothing."""

    def trace(self, kernel: int, weighs: bool) -> Trace:
        """One call, line by line: its time or, if it `weighs`, its memory."""

    def look_for_caches(self, kernels: list[int]) -> list[ResultWarning]:
        """End the first visit to a size by asking whether these kernels only recall an answer."""

    def close(self) -> None:
        """Release the inputs, and whatever else the bench holds."""
