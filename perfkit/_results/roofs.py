"""The most that a machine can do, and which of those limits a call meets first."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from perfkit._results.wording.sheet import Sheet
from perfkit._results.wording.units import format_bytes, format_rate

MEMORY = "memory"
ARITHMETIC = {"float32": "float32 arithmetic", "float64": "float64 arithmetic"}


class Roof(NamedTuple):
    """One limit, on this many threads.

    Attributes:
        name: Such as "L2 cache", "memory" or "float64 arithmetic".
        per_second: The bytes that can be read and written, or the floating-point operations.
        capacity: The bytes that this cache holds for those threads; None for any other limit.
    """

    name: str
    threads: int
    per_second: float
    capacity: float | None = None

    @property
    def _unit(self) -> str:
        return "FLOP" if self.name in ARITHMETIC.values() else "B"


class Call(NamedTuple):
    """What one call has to do. An amount of 0 is unknown."""

    flops: float
    traffic: float
    held: float  # the bytes of its data
    dtype: str | None
    threads: int


@dataclass(frozen=True, repr=False)
class Roofs:
    """A machine's limits, on one thread and on all, in `rows`. Prints as a table."""

    rows: tuple[Roof, ...]

    def __post_init__(self) -> None:
        for roof in self.rows:
            if not all(
                0 < n < math.inf for n in (roof.threads, roof.per_second, roof.capacity or 1)
            ):
                raise ValueError(
                    f"the figures of the roof {roof.name!r} must be positive and finite"
                )
        alone = {roof.name for roof in self.rows if roof.threads == 1}
        if missing := {MEMORY, *ARITHMETIC.values(), *(roof.name for roof in self.rows)} - alone:
            raise ValueError(f"the roof {min(missing)!r} on one thread is missing")

    def __repr__(self) -> str:
        return repr(self._sheet())

    def _repr_html_(self) -> str:
        return self._sheet()._repr_html_()

    def _sheet(self) -> Sheet:
        lines = [["limit", "threads", "rate", "holds"]]
        for roof in self.rows:
            holds = format_bytes(roof.capacity) if roof.capacity else ""
            lines.append(
                [roof.name, str(roof.threads), format_rate(roof.per_second, roof._unit), holds]
            )
        return Sheet(lines)

    def _on(self, threads: int) -> dict[str, Roof]:
        """Each thread adds as much as one has alone, up to what all have together."""
        found = {}
        for one in (roof for roof in self.rows if roof.threads == 1):
            every = max((r for r in self.rows if r.name == one.name), key=lambda r: r.threads)
            count = min(threads, every.threads)
            rate = min(count * one.per_second, max(every.per_second, one.per_second))
            holds = one.capacity and min(count * one.capacity, every.capacity or math.inf)
            found[one.name] = Roof(one.name, count, rate, holds)
        return found

    def _limit(self, call: Call) -> tuple[Roof, float]:
        """The roof that bounds a call, and the least seconds that it allows.

        At best the caches keep all that they have room for, and only the rest comes from beyond.
        """
        roofs, kept = self._on(call.threads), 0.0
        arithmetic = roofs[arithmetic_for(call.dtype)]
        least = [(arithmetic, call.flops / arithmetic.per_second)]
        for roof in sorted(roofs.values(), key=lambda roof: roof.capacity or math.inf):
            if roof._unit == "B" and call.traffic:
                passing = call.traffic * max(1 - kept / call.held, 0)
                least.append((roof, passing / roof.per_second))
                kept += roof.capacity or 0
        return max(least, key=lambda each: each[1])


def arithmetic_for(dtype: str | None) -> str:
    """The higher roof serves where the dtype is unknown, or has none of its own."""
    return ARITHMETIC["float64" if dtype in ("float64", "complex128") else "float32"]
