"""Whether an axis is logarithmic, and where its ticks go."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axis import Axis
from numpy.typing import NDArray

Scale = bool | str

_FEWEST_IN_GRID, _MOST_SEARCHED = 5, 200


def is_logarithmic(name: str, choice: Scale, values: NDArray[Any], automatic: bool) -> bool:
    """Settle a `logx` or `logy` keyword for these values."""
    if not isinstance(choice, bool | np.bool_) and choice != "auto":
        raise ValueError(f"{name} must be True, False or 'auto', got {choice!r}")
    if choice == "auto":
        return automatic and spread(values) > 0
    return bool(choice) and bool((values > 0).any())


def spread(values: NDArray[Any]) -> float:
    """The largest value over the smallest; 0 unless there are some and all are positive."""
    known = values[np.isfinite(values)]
    return float(known.max() / known.min()) if known.size and known.min() > 0 else 0.0


def looks_geometric(sizes: NDArray[Any]) -> bool:
    """Whether these rising sizes were given in equal ratios, or a log axis leaves smaller gaps."""
    if spread(sizes) < 8:
        return False
    linear, logarithmic = sizes.astype(float), np.log(sizes)
    widest = [np.diff(places).max() / np.ptp(places) for places in (linear, logarithmic)]
    if widest[1] <= widest[0]:
        return True
    # Sizes that a sweep added near the top would otherwise make the axis linear.
    return len(sizes) <= _MOST_SEARCHED and _held(sizes, np.geomspace) > _held(sizes, np.linspace)


def _held(sizes: NDArray[Any], spaced: Callable[..., Any]) -> int:
    """The length of the longest such grid from end to end that is among `sizes`, or 0."""
    values = sizes.astype(float)
    rounding = 1e-3 * values + 0.5 * (sizes.dtype.kind != "f")
    for count in range(len(sizes), _FEWEST_IN_GRID - 1, -1):
        grid = spaced(values[0], values[-1], count)
        if (np.abs(grid[:, None] - values) <= rounding).any(axis=1).all():
            return count
    return 0


def set_ticks(
    axis: Axis, format: Callable[[float], str], logarithmic: bool, whole: bool = False
) -> None:
    axis.set_major_locator(_RoundLogTicks(whole) if logarithmic else _even_ticks(whole))
    axis.set_major_formatter(_DistinctLabels(format))
    axis.set_minor_locator(ticker.NullLocator())


def _even_ticks(whole: bool) -> ticker.Locator:
    return ticker.MaxNLocator(nbins=6, steps=[1, 2, 5, 10], integer=whole)


class _RoundLogTicks(ticker.Locator):
    """Powers of ten, with more in between as the range narrows."""

    def __init__(self, whole: bool) -> None:
        self._whole = whole

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        return self.tick_values(*self.axis.get_view_interval())

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        low, high = sorted((vmin, vmax))
        decades = math.log10(high / low) if low > 0 else 0
        if decades < 0.8:
            return [tick for tick in _even_ticks(self._whole).tick_values(low, high) if tick > 0]
        steps = (1.0,) if decades > 2.6 else (1.0, 2.0, 5.0)
        return ticker.LogLocator(subs=steps, numticks=12).tick_values(low, high)

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        positive = [value for value in (v0, v1) if 0 < value < math.inf] or [1.0, 10.0]
        low, high = min(positive), max(positive)
        return (low, high) if high > low else (low / 2, high * 2)


class _DistinctLabels(ticker.Formatter):
    """Short labels with units, or plain digits where those would read the same."""

    def __init__(self, format: Callable[[float], str]) -> None:
        self._format = format

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self._format(x) if x else "0"

    def format_ticks(self, values: list[float]) -> list[str]:
        labels = [self(value) for value in values]
        return labels if len(set(labels)) == len(labels) else [f"{v:,.9g}" for v in values]
