"""pandas and xarray pair elements by label, and perfkit by position. Those must be the same."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

_SHOWN = 4


class Axis(NamedTuple):
    name: Any  # where the library pairs axes by name
    labels: Any  # a pandas Index, or None


def axes_of(x: Any) -> list[Axis]:
    """Empty for anything without labels."""
    pandas, xarray = sys.modules.get("pandas"), sys.modules.get("xarray")
    if pandas and isinstance(x, pandas.Series | pandas.DataFrame):
        return [Axis(None, index) for index in x.axes]
    if xarray and isinstance(x, xarray.DataArray | xarray.Variable):
        return [Axis(name, getattr(x, "indexes", {}).get(name)) for name in x.dims]
    return []


def check_elementwise(operation: str, operands: Sequence[Any]) -> None:
    _check_broadcast(operation, [axes for x in operands if (axes := axes_of(x))])


def check_rows(operation: str, a: Any, b: Any) -> None:
    _check_broadcast(operation, [axes_of(a)[:1], axes_of(b)[:1]])


def check_product(c: Any, a: Any, b: Any) -> None:
    left, right = axes_of(a), axes_of(b)
    if left and right:
        _check_pair("matmul", left[-1], right[-min(len(right), 2)])
        _check_broadcast("matmul", [left[:-2], right[:-2]])
    if addend := axes_of(c):
        unknown = [Axis(None, None)]
        rows = left[-2:-1] if left else (unknown if getattr(a, "ndim", 2) > 1 else [])
        columns = right[1:][-1:] if right else (unknown if getattr(b, "ndim", 2) > 1 else [])
        _check_broadcast("addmm", [addend, rows + columns])


def _check_broadcast(operation: str, operands: Sequence[Sequence[Axis]]) -> None:
    for place, axes in enumerate(operands):
        for earlier in operands[:place]:
            for first, second in zip(reversed(earlier), reversed(axes), strict=False):
                _check_pair(operation, first, second)


def _check_pair(operation: str, a: Axis, b: Axis) -> None:
    if None not in (a.name, b.name) and a.name != b.name:
        differing = f"the axis {a.name!r} would meet the axis {b.name!r}"
    elif a.labels is None or b.labels is None or a.labels.equals(b.labels):
        return
    else:
        pairs = enumerate(zip(a.labels, b.labels, strict=False))
        start = next((k for k, (x, y) in pairs if repr(x) != repr(y)), 0)
        first, second = (each.labels[start : start + _SHOWN].tolist() for each in (a, b))
        differing = f"the labels {first} would meet {second}"
    raise ValueError(
        f"{operation} pairs elements by position, so {differing}. Align the operands first, or "
        "pass their .to_numpy() if that is meant"
    )
