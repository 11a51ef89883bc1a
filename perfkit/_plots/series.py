"""The numbers behind a plot: what a view shows of a result."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfkit._results import Result
from perfkit._results.result import ratios
from perfkit._results.units import format_rate, format_time

Floats = NDArray[np.float64]

VIEWS = ("time", "ratio", "throughput")
_SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_RATE_UNITS = {"flops": "FLOP", "bytes": "B", "work": ""}


class Series(NamedTuple):
    """Values and their 95% limits, each kernels x sizes, and how to name them."""

    values: Floats
    low: Floats
    high: Floats
    name: str
    format: Callable[[float], str]
    relative: bool = False


def series(
    result: Result, view: str, relative_to: str | int | None, time_unit: str, rate: str | None
) -> Series:
    _check("view", view, VIEWS)
    _check("time_unit", time_unit, ("auto", *_SECONDS_PER_UNIT))
    if rate is not None:
        _check("rate", rate, tuple(_RATE_UNITS))
        if view != "throughput":
            raise ValueError(f"rate= needs view='throughput', but the view is {view!r}")
    if relative_to is not None or view == "ratio":
        return _relative(result, view, result.labels[0] if relative_to is None else relative_to)
    return _throughput(result, rate) if view == "throughput" else _time(result, time_unit)


def _time(result: Result, time_unit: str) -> Series:
    if time_unit == "auto":
        return Series(result.timings_s, result.low_s, result.high_s, "time per call", format_time)
    unit = _SECONDS_PER_UNIT[time_unit]
    values, low, high = (times / unit for times in (result.timings_s, result.low_s, result.high_s))
    return Series(values, low, high, f"time per call [{time_unit}]", _plain)


def _throughput(result: Result, rate: str | None) -> Series:
    rate = rate or next(name for name in _RATE_UNITS if getattr(result, name) is not None)
    amount = getattr(result, rate)
    if amount is None:
        raise ValueError(f"this result has no {rate}; give the sweep {rate}=lambda n: ...")
    values, low, high = (amount / t for t in (result.timings_s, result.high_s, result.low_s))
    name = "work per second" if rate == "work" else "throughput"
    return Series(values, low, high, name, partial(format_rate, unit=_RATE_UNITS[rate]))


def _relative(result: Result, view: str, relative_to: str | int) -> Series:
    values, low, high = ratios(result, relative_to)
    baseline = result.labels[result._index(relative_to)]
    if view == "throughput":
        values, low, high = 1 / values, 1 / high, 1 / low
    name = f"{'throughput' if view == 'throughput' else 'time'} relative to {baseline}"
    return Series(values, low, high, name, lambda ratio: f"{_plain(ratio)}x", relative=True)


def _plain(value: float) -> str:
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def _check(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
