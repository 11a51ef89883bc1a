"""The raw timings of one kernel at one size."""

import math
import operator
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True, eq=False, init=False)
class Samples:
    """Seconds per call of one kernel at one size. Empty where the kernel was skipped.

    Attributes:
        seconds: One time per timed batch, in the order of measuring.
        visits: For each time, the visit (a set-up, or a process) that it came from. Times from one
            visit are not taken as independent. None means that every time is.
        rounds: For each time, its round. Times of two kernels at one size are compared in pairs
            where the round is the same. None means that they are not paired.
        error: The standard error in seconds of a single value, where another tool states one.
            A single value with neither `error` nor `visits` has no known spread.
    """

    seconds: tuple[float, ...]
    visits: tuple[int, ...] | None
    rounds: tuple[int, ...] | None
    error: float | None

    def __init__(
        self,
        seconds: Iterable[float] = (),
        visits: Iterable[int] | None = None,
        rounds: Iterable[int] | None = None,
        error: float | None = None,
    ) -> None:
        times = tuple(map(float, seconds))
        if times and not (min(times) > 0 and math.isfinite(sum(times))):
            bad = next((time for time in times if not 0 < time < math.inf), max(times))
            raise ValueError(f"a time must be positive and finite, got {bad}")
        if error is not None and len(times) != 1:
            raise ValueError(f"a stated error belongs to one value, got {len(times)} values")
        if error is not None and not 0 <= error < math.inf:
            raise ValueError(f"error must be finite and not negative, got {error}")
        vars(self).update(
            seconds=times,
            visits=_numbers("visits", visits, len(times)),
            rounds=_numbers("rounds", rounds, len(times)),
            error=None if error is None else float(error),
        )
        if self.rounds is not None and len(set(self.rounds)) < len(times):
            raise ValueError("rounds must not repeat: a kernel has one time in each round")

    def __len__(self) -> int:
        return len(self.seconds)

    @cached_property
    def median(self) -> float:
        """The median time in seconds; NaN without samples."""
        return statistics.median(self.seconds) if self.seconds else math.nan

    @property
    def _has_spread(self) -> bool:
        return len(self) > 1 or self.error is not None or self.visits is not None


def _numbers(name: str, values: Iterable[int] | None, count: int) -> tuple[int, ...] | None:
    if values is None:
        return None
    numbers = tuple(map(operator.index, values))
    if len(numbers) != count:
        raise ValueError(f"{name} has {len(numbers)} entries for {count} times")
    return numbers
