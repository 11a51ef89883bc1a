"""The sizes of a sweep: those asked for, and those that may go between them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

_PER_DECADE = 3
_FEWEST = 8


class Sizes(tuple[float, ...]):
    """Sizes that stand for a range, so that a sweep may add more between them."""

    _multiple_of: float | None = None


def sizes(
    start: float, stop: float, count: int | None = None, *, multiple_of: float | None = None
) -> Sizes:
    """Sizes from `start` to `stop` in equal ratios. A sweep refines them by default.

    They are ints if both ends are whole numbers. `count` defaults to three per decade and at least
    eight; rounding may merge some. `multiple_of` restricts these sizes and the refined ones.
    """
    start, stop = _number(start, "start"), _number(stop, "stop")
    if not 0 < start <= stop:
        raise ValueError(f"sizes need 0 < start <= stop, got start={start} and stop={stop}")
    if count is None:
        count = max(_FEWEST, 1 + round(_PER_DECADE * math.log10(stop / start)))
    elif not isinstance(count, Integral) or count < 1 + (start < stop):
        raise ValueError(f"count must be a whole number that covers both ends, got {count!r}")
    values: list[float] = np.geomspace(float(start), float(stop), count).tolist()
    step = checked_multiple(multiple_of) or (1 if _is_whole(start) and _is_whole(stop) else None)
    if step is not None:
        first, last = math.ceil(round(start / step, 9)), math.floor(round(stop / step, 9))
        if first > last:
            raise ValueError(f"no multiple of {step} lies between {start} and {stop}")
        values = [round(min(max(round(n / step), first), last) * step, 12) for n in values]
    grid = Sizes(sorted(set(values)))
    grid._multiple_of = checked_multiple(multiple_of)
    return grid


@dataclass(frozen=True)
class Grid:
    """The sizes that a sweep was given, sorted: all ints or all floats."""

    given: tuple[float, ...]
    refine: bool = False
    multiple_of: float | None = None

    @property
    def whole(self) -> bool:
        return isinstance(self.given[0], int)

    def truncated(self) -> "Grid | None":
        """The same sizes as ints, for code that refuses floats; None if that makes no sense."""
        if self.whole or self.given[0] < 1 or not _is_whole(self.multiple_of or 1):
            return None
        whole = {round(n) if _is_whole(n) else int(n) for n in self.given}
        return Grid(tuple(sorted(whole)), self.refine, self.multiple_of)

    def between(self, low: float, high: float) -> float | None:
        """An allowed size about halfway between two others, if there is one."""
        middle = math.sqrt(low * high) if low > 0 else (low + high) / 2
        step = self.multiple_of or (1 if self.whole else None)
        size = float(f"{middle:.4g}") if step is None else round(round(middle / step) * step, 12)
        if step is not None and size <= low:
            size = round(size + step, 12)
        if not self.refine or not low < size < high:
            return None
        return size if self.whole else float(size)


def make_grid(n_range: object, refine: bool | None, multiple_of: float | None) -> Grid:
    if isinstance(n_range, Sizes):
        refine = True if refine is None else refine
        multiple_of = n_range._multiple_of if multiple_of is None else multiple_of
    if isinstance(n_range, np.ndarray):
        n_range = n_range.tolist()
    listed = n_range if isinstance(n_range, Iterable) and not isinstance(n_range, str) else None
    values = [_number(n, "each size in n_range") for n in ([n_range] if listed is None else listed)]
    if not values:
        raise ValueError("n_range is empty: give at least one size, or leave it out")
    step = checked_multiple(multiple_of)
    if all(_is_whole(n) for n in [*values, step or 1]):
        return Grid(tuple(sorted({round(n) for n in values})), bool(refine), step)
    return Grid(tuple(sorted({float(n) for n in values})), bool(refine), step)


def distance(low: float, high: float) -> float:
    """How far apart two sizes are in proportion: about 0.05 for 5%."""
    return math.log(high / low) if low > 0 else (high - low) / max(abs(low), abs(high))


def checked_multiple(multiple_of: float | None) -> float | None:
    if multiple_of is None:
        return None
    step = _number(multiple_of, "multiple_of")
    if step <= 0:
        raise ValueError(f"multiple_of must be positive, got {multiple_of}")
    return round(step) if _is_whole(step) else step


def _is_whole(n: float) -> bool:
    # Powers computed in floating point miss whole numbers by a few bits.
    return math.isclose(n, round(n), rel_tol=1e-14)


def _number(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}")
    return int(value) if isinstance(value, Integral) else float(value)
