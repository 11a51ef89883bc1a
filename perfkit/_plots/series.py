"""The numbers behind a plot: what a view shows of a result."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfkit._machine.facts import is_this_machine
from perfkit._plots.names import short_names
from perfkit._results import Result, usage
from perfkit._results.choosing.choices import has_own_work
from perfkit._results.explaining.limits import (
    NO_AMOUNTS,
    NO_ROOFS,
    call_at,
    has_amounts,
    least_seconds,
)
from perfkit._results.result import ratios
from perfkit._results.roofs import Roofs
from perfkit._results.wording.units import format_count, format_rate, format_time

Floats = NDArray[np.float64]

VIEWS = ("time", "ratio", "throughput", "per-element", "memory", "faults", "cores", "roofline")
_SECONDS_PER_UNIT = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_USAGE = {
    "faults": (usage.page_faults, "page faults per call", "page faults"),
    "cores": (usage.cores, "cores in use", "threads"),
}
_RATE_UNITS = {"flops": "FLOP", "bytes": "B", "work": ""}


class Series(NamedTuple):
    """Values and their 95% limits, each kernels x sizes, and how to name them."""

    values: Floats
    low: Floats
    high: Floats
    name: str
    format: Callable[[float], str]
    relative: bool = False
    from_zero: bool = False  # a count, which reads best on a linear scale
    marks_caches: bool = False
    causes: tuple[str, ...] | None = None  # if given, only cliffs with these show in the values
    limits: Floats | None = None  # what the roofs allow
    roofs: Roofs | None = None
    intensity: Floats | None = None  # flops per byte, which then take the place of the sizes


def series(
    result: Result, view: str, relative_to: str | int | None, time_unit: str, rate: str | None
) -> Series:
    _check("view", view, VIEWS)
    _check("time_unit", time_unit, ("auto", *_SECONDS_PER_UNIT))
    if rate is not None:
        _check("rate", rate, tuple(_RATE_UNITS))
        if view != "throughput":
            raise ValueError(f"rate= needs view='throughput', but the view is {view!r}")
    if reason := why_not(result, view):
        raise ValueError(f"there is no view {view!r} of this result: {reason}")
    if view in (*_USAGE, "memory", "roofline"):
        if relative_to is not None:
            raise ValueError(f"the view {view!r} takes no relative_to=")
        return _roofline(result) if view == "roofline" else _usage(result, view)
    if relative_to is not None or view == "ratio":
        return _relative(result, view, result.labels[0] if relative_to is None else relative_to)
    if view == "per-element":
        return _per_element(result, time_unit)
    return _throughput(result, rate) if view == "throughput" else _time(result, time_unit)


def why_not(result: Result, view: str) -> str:
    """What the result lacks for this view; empty if nothing."""
    if view == "memory" and result.peak_bytes is None:
        return "sweep with memory=True"
    if view in _USAGE:
        figure, name, _ = _USAGE[view]
        if all(math.isnan(figure(cell)) for row in result.samples for cell in row):
            return f"the system reported no {name}, or these timings came without them"
    if view == "per-element" and not (result.work > 0).any():
        return "its work is nowhere above 0"
    if view == "roofline" and not has_amounts(result):
        return NO_AMOUNTS
    if view == "roofline" and not (result.roofs or is_this_machine(result.machine)):
        return NO_ROOFS
    return ""


def _per_element(result: Result, time_unit: str) -> Series:
    shown, work = _time(result, time_unit), np.where(result.work > 0, result.work, np.nan)
    values, low, high = (table / work for table in shown[:3])
    name = shown.name.replace("call", "unit of work" if has_own_work(result) else "element")
    return Series(values, low, high, name, shown.format, marks_caches=True)


def _usage(result: Result, view: str) -> Series:
    unknown = np.full(result.timings_s.shape, np.nan)
    if view == "memory":
        assert result.peak_bytes is not None
        name, format = "peak memory of a call", lambda n: format_rate(n, "B").removesuffix("/s")
        return Series(result.peak_bytes, unknown, unknown, name, format, causes=())
    figure, name, cause = _USAGE[view]
    values = np.array([[figure(cell) for cell in row] for row in result.samples])
    return Series(values, unknown, unknown, name, format_count, from_zero=True, causes=(cause,))


def _roofline(result: Result) -> Series:
    """Over flops per byte where both are known, and otherwise over the sizes."""
    result = result._with_roofs(measure=True)
    assert result.roofs is not None
    rate = "bytes" if result.flops is None else "flops"
    shown, shape = _throughput(result, rate), result.timings_s.shape
    traffic = np.reshape([call_at(result, *at).traffic for at in np.ndindex(shape)], shape)
    if result.flops is None or not (traffic.any() and (result.flops > 0).all()):
        limits = getattr(result, rate) / least_seconds(result, result.roofs)
        name = "throughput (dotted: its limit)"
        return shown._replace(name=name, limits=limits, marks_caches=True)
    intensity = result.flops / np.where(traffic > 0, traffic, np.nan)
    return shown._replace(roofs=result.roofs, intensity=intensity)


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
    baseline = short_names(result.labels)[result.labels[result._index(relative_to)]]
    if view == "throughput":
        values, low, high = 1 / values, 1 / high, 1 / low
    name = f"{'throughput' if view == 'throughput' else 'time'} relative to {baseline}"
    return Series(values, low, high, name, lambda ratio: f"{_plain(ratio)}x", relative=True)


def _plain(value: float) -> str:
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.3g}"


def _check(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}")
