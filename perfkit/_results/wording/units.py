"""Numbers as people read them."""

import math
from collections.abc import Sequence
from typing import Any

MISSING = "-"

_AS_FACTOR = 2  # from which a ratio of times reads better as a factor than in per cent

_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
_DECIMAL_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, ""))
_BYTE_UNITS = ((2.0**40, "TiB"), (2.0**30, "GiB"), (2.0**20, "MiB"), (2.0**10, "KiB"), (1.0, "B"))


def format_time(seconds: float) -> str:
    """0.00123 gives "1.23 ms"."""
    return _scaled(seconds, _TIME_UNITS, "{} {}")


def format_size(size: float | tuple[float, ...]) -> str:
    """Whole numbers in full, as they would be pasted into code: "35,000"; else "0.1025"."""
    if isinstance(size, tuple):
        return f"({', '.join(map(format_size, size))})" if size[1:] else format_size(size[0])
    if math.isnan(size):
        return MISSING
    if abs(size) < 1e15 and (size == int(size) or abs(size) >= 1000):
        return f"{round(size):,}"
    return f"{size:.4g}"


def format_limits(low: float, high: float, has_spread: bool) -> str:
    """The sizes around a crossover, which are no interval if the timings have no spread."""
    kind = "95% interval" if has_spread else "bracketed by"
    return f"{kind} {format_size(low)} to {format_size(high)}"


def format_count(count: float) -> str:
    """Short enough for an axis: 35_000 gives "35k"."""
    return _scaled(count, _DECIMAL_PREFIXES, "{}{}")


def format_bytes(count: float) -> str:
    """1536 gives "1.5 KiB"."""
    return _scaled(count, _BYTE_UNITS, "{} {}")


def format_rate(per_second: float, unit: str) -> str:
    """(2.5e9, "B") gives "2.5 GB/s"."""
    text = _scaled(per_second, _DECIMAL_PREFIXES, "{} {}")
    return text if text == MISSING else f"{text}{unit}/s"


def format_ratio(ratio: float) -> str:
    """1.5 gives "1.50x"."""
    if math.isnan(ratio):
        return MISSING
    return f"{ratio:.2f}x" if 0.1 <= ratio < 10 else f"{_three_digits(ratio)}x"


def format_speed(factor: float, other: str, most: str = "") -> str:
    """For one that is `factor` times as fast: "is 4.2 times as fast as", "takes 12% less time"."""
    if factor >= _AS_FACTOR:
        return f"is {most}{_two_digits(factor)} times as fast as {other}"
    if factor >= 1:
        return f"takes {most}{format_share(1 - 1 / factor)} less time than {other}"
    is_factor = 1 / factor >= _AS_FACTOR
    return f"takes {most}{format_loss(1 / factor - 1)} {'as' if is_factor else 'than'} {other}"


def format_speed_limits(factor: float, low: float, high: float) -> str:
    """The limits of that factor, in the unit that `format_speed` gives it."""
    ends = (low, high) if factor >= 1 else (1 / high, 1 / low)
    if not 1 / _AS_FACTOR < factor < _AS_FACTOR:
        return " to ".join(map(_two_digits, ends))
    return " to ".join(format_share(1 - 1 / end if factor >= 1 else end - 1) for end in ends)


def format_loss(regret: float) -> str:
    """0.12 gives "12% more time", and 3.2 "4.2 times as long"."""
    if 1 + regret >= _AS_FACTOR:
        return f"{_two_digits(1 + regret)} times as long"
    return f"{format_share(regret)} more time"


def format_share(share: float) -> str:
    """0.123 gives "12%", and 0.0123 "1.2%"."""
    return f"{share:z,.{0 if abs(share) >= 0.0995 or abs(share) < 0.0005 else 1}%}"


def format_percent(log_ratio: float) -> str:
    """log(1.1) gives "10%"."""
    return f"{100 * math.expm1(log_ratio):.3g}%"


def format_sizes(sizes: Sequence[Any]) -> str:
    """A few sizes by name; many by their count and range."""
    if len(sizes) <= 3:
        return (
            "size"
            + ("s" if len(sizes) > 1 else "")
            + " "
            + join_words([format_size(n) for n in sizes])
        )
    return f"{len(sizes)} sizes from {format_size(min(sizes))} to {format_size(max(sizes))}"


def join_words(words: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def some_of(words: Sequence[str], most: int) -> str:
    return join_words([*words[:most], f"{len(words) - most} more"] if words[most:] else words)


def _unit(value: float, units: Sequence[tuple[float, str]]) -> tuple[float, str]:
    # 999.5 rounds to 1000, which belongs to the next unit.
    return next((unit for unit in units if abs(value) >= 0.9995 * unit[0]), units[-1])


def _scaled(value: float, units: Sequence[tuple[float, str]], layout: str) -> str:
    if math.isnan(value):
        return MISSING
    scale, name = _unit(value, units)
    return layout.format(_three_digits(value / scale), name)


def _two_digits(value: float) -> str:
    if value >= 9.95:
        return f"{float(f'{value:.2g}'):,.0f}" if value < 1e9 else f"{value:.2g}"
    return f"{value:.1f}" if value >= 1 else f"{value:.2g}"


def _three_digits(value: float) -> str:
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"
