"""What every reader produces, and the units and names that the tools have in common."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from perfkit._machine.facts import Machine
from perfkit._results import ResultWarning, Samples
from perfkit._results.student import t_quantile

_PREFIXES = {"p": 1e-12, "n": 1e-9, "u": 1e-6, "\u00b5": 1e-6, "\u03bc": 1e-6, "m": 1e-3, "": 1.0}
_PREFIXES |= {"nano": 1e-9, "micro": 1e-6, "milli": 1e-3}
SECONDS = {
    prefix + word: scale
    for prefix, scale in _PREFIXES.items()
    for word in ("s", "sec", "secs", "second", "seconds")
} | {"min": 60.0, "hr": 3600.0, "day": 86400.0}

_SIZE = re.compile(r"([+-]?(?:\d++\.?\d*|\.\d+)(?:e[+-]?\d+)?) ?(?:([kmg])(i?b|i)?|b)?", re.I)


@dataclass(frozen=True)
class Record:
    """One benchmark with one set of parameters. Empty `samples` mean that it failed.

    Records that are `repeats` and agree in everything else are samples of one measurement.
    """

    name: str
    parameters: dict[str, str]
    samples: Samples
    group: str = ""
    repeats: bool = False


@dataclass
class Report:
    """All that one file says."""

    records: list[Record] = field(default_factory=list)
    machine: Machine = field(default_factory=Machine)
    warnings: list[ResultWarning] = field(default_factory=list)

    def warn(self, kind: str, text: str) -> None:
        if not self.warnings or self.warnings[-1] != text:  # every row may have the same fault
            self.warnings.append(ResultWarning(text, kind))

    def note_sample_count(self, count: int) -> None:
        if 1 < count < 5:
            self.warn(
                "noise",
                "Some stated errors rest on fewer than 5 iterations, so their intervals are too "
                "narrow. Measure more iterations, or load a JSON export with the raw samples.",
            )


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


def per_call(total: float, calls: float) -> float:
    if not calls > 0:
        raise ValueError(f"a time is for {calls:g} calls")
    return total / calls


def t_999(count: int) -> float:
    """Standard errors in the half-width of a 99.9% interval for the mean of `count` samples."""
    return t_quantile(0.001, min(max(count - 1, 1), 1000))


def as_number(text: str) -> float | None:
    """A parameter as a number: 512, 1e6, 10k (10,000), 4kB or 4KiB (4,096). Otherwise None."""
    match = _SIZE.fullmatch(text.strip())
    if not match:
        return None
    power = " kmg".index((match[2] or " ").lower())
    value: float = float(match[1]) * (1024 if match[3] else 1000) ** power
    if not math.isfinite(value):
        return None
    return int(value) if value.is_integer() and abs(value) < 2**62 else value


def split_name(parts: Iterable[str]) -> tuple[str, dict[str, str], str]:
    """The name, parameters and group in `Sort/radix/size=10/4`. Bare numbers are arg1, arg2..."""
    first, *rest = parts
    words, parameters, bare = [first], {}, 0
    for part in rest:
        named = re.fullmatch(r"(\w[\w -]*)(?:=|:(?!:)) ?(.+)", part)
        if named and named[1] not in parameters:
            parameters[named[1]] = named[2]
        elif as_number(part) is not None:
            bare += 1
            parameters[f"arg{bare}"] = part
        else:
            words.append(part)
    return "/".join(words), parameters, first if words[1:] else ""
