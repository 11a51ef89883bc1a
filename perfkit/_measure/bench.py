"""The one interface through which the engine runs code, so that a worker process can stand in.

Everything that crosses it is a number, a string or one of the records here. Kernels are named by
their position. `within` is the seconds left of the budget: a method makes no further call of a
kernel after that, and may then return fewer samples than were asked for.
"""

from typing import NamedTuple, Protocol


class Failure(Exception):
    """A kernel or a setup failed. The sweep goes on without it; any other error ends the sweep."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(error)
        self.error = error


class Crash(RuntimeError):
    """The process that ran a kernel or a setup died."""


class Hang(Crash):
    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class Checked(NamedTuple):
    seconds: float  # of the first call, which is never a sample
    changes_input: bool = False
    warnings: tuple[str, ...] = ()


class Turn(NamedTuple):
    seconds: list[float]  # per call, one for each batch
    waited: float = 0.0  # seconds spent waiting for other threads
    crowded: bool = False  # whether they ran on all the same


class Bench(Protocol):
    def load(self, size: float) -> None:
        """Begin a visit: drop the inputs of the last one, and run `setup`."""

    def check(self, kernel: int, within: float) -> Checked:
        """Make a kernel's first call at this size, before any kernel is timed at it.

        Raises MismatchError if its result differs from that of the first kernel checked.
        """

    def time(self, kernel: int, count: int, within: float) -> Turn:
        """Warm the kernel up, then time `count` batches in a row."""

    def peak_bytes(self, kernel: int) -> int:
        """The memory that one more call takes. It is not timed."""

    def close(self) -> None:
        """Release the inputs, and whatever else the bench holds."""
