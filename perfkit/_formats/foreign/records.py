"""What every reader produces, and the units that the tools have in common."""

import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from perfkit._formats.foreign.names import some
from perfkit._machine.facts import Machine
from perfkit._results import ResultWarning, Samples
from perfkit._results.stats.student import t_quantile

_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "\u00b5": 1e-6, "\u03bc": 1e-6, "m": 1e-3, "": 1.0}
_PREFIXES |= {"nano": 1e-9, "micro": 1e-6, "milli": 1e-3}
SECONDS = {
    prefix + word: scale
    for prefix, scale in _PREFIXES.items()
    for word in ("s", "sec", "secs", "second", "seconds")
} | {"min": 60.0, "hr": 3600.0, "day": 86400.0}


@dataclass(frozen=True)
class Record:
    """One benchmark with one set of parameters. Empty `samples` mean that it failed.

    Attributes:
        repeat_of: Records that agree in this are samples of one measurement. A reader gives all
            that the tool wrote to identify it, or None if it cannot repeat.
        failed_runs: Whether it has times although its runs ended with an error.
    """

    name: str
    parameters: dict[str, str]
    samples: Samples
    group: str = ""
    repeat_of: Hashable = None
    failed_runs: bool = False


@dataclass
class Report:
    """All that one file says.

    Attributes:
        settings: Parameters that are the size only when asked for.
        unread: The lines that look like results and could not be read, by number.
    """

    records: list[Record] = field(default_factory=list)
    machine: Machine = field(default_factory=Machine)
    warnings: list[ResultWarning] = field(default_factory=list)
    settings: list[str] = field(default_factory=list)
    unread: dict[int, str] = field(default_factory=dict)

    def warn(self, kind: str, text: str) -> None:
        if text not in self.warnings[-5:]:  # every row may have the same few faults
            self.warnings.append(ResultWarning(text, kind))

    def leave_out(self, reason: str, names: Sequence[str]) -> None:
        if names:
            self.warn("left out", f"Left out {reason}: {some(names)}.")

    def note_joined_runs(self) -> None:
        self.warn(
            "conditions",
            "The file holds several runs of one benchmark, whose times were pooled. "
            "To compare the runs, keep each in a file of its own.",
        )

    def note_sample_count(self, count: int) -> None:
        if 1 < count < 5:
            self.warn(
                "noise",
                "Some stated errors rest on fewer than 5 iterations, so their intervals are too "
                "narrow. Measure more iterations, or load a JSON export with the raw samples.",
            )

    def mean_of(self, mean: float, deviation: float | None, count: int) -> Samples:
        """A mean with its standard error, from the standard deviation of `count` samples."""
        if deviation is None or count < 2:
            return stated(mean)
        self.note_sample_count(count)
        return stated(mean, deviation / math.sqrt(count))


@contextmanager
def at_line(line: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"at line {line}, {error}") from None


def in_seconds(value: float, unit: str) -> float:
    """The time of one operation, from a time ("ms", "ns/op") or a rate ("ops/s")."""
    key = unit.strip().lower()
    if (scale := SECONDS.get(key.removesuffix("/op"))) is not None:
        return value * scale
    if (scale := SECONDS.get(key.removeprefix("ops/"))) is not None:
        return scale / value if value else 0.0
    raise ValueError(f"{unit!r} is neither a unit of time nor operations per time")


def stated(seconds: float, error: float | None = None) -> Samples:
    """One time. Tools print 0 for what was optimised away, which is no measurement."""
    if seconds == 0 or math.isnan(seconds):
        return Samples()
    return Samples([seconds], error=None if error is None or math.isnan(error) else error)


def are_samples(times: Sequence[float]) -> bool:
    """If not, the tool's own summary is used: dropping only the zeros would bias the rest."""
    return len(times) > 1 and min(times) > 0


def lists_objects_with(value: object, *keys: str) -> bool:
    """Whether parsed JSON is a list whose first item has these keys."""
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and first.keys() >= set(keys)


def one_visit(seconds: Sequence[float]) -> Samples:
    """Times from one process, which are not independent."""
    return Samples(seconds, [0] * len(seconds))


def per_call(total: float, calls: float) -> float:
    if not calls > 0:
        raise ValueError(f"a time is for {calls:g} calls")
    return total / calls


def t_999(count: int) -> float:
    """Standard errors in the half-width of a 99.9% interval for the mean of `count` samples."""
    return t_quantile(0.001, min(max(count - 1, 1), 1000))
