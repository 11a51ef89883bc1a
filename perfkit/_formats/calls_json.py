"""A record of calls in perfkit's own file. docs/formats.md describes the fields."""

from typing import Any

import numpy as np

from perfkit._formats.fields import Fields
from perfkit._formats.limits import GREATEST
from perfkit._results.calls import MOST_SIZES, Calls, merged

_MOST_CALLS = 2**53


def call_fields(calls: Calls) -> dict[str, Any]:
    axes = list(zip(*(size if isinstance(size, tuple) else (size,) for size in calls), strict=True))
    return {
        "function": calls.function,
        "seconds": calls.seconds,
        "missed": calls.missed,
        "warnings": list(calls.warnings),
        "x": axes[0] if axes else [],
        "y": axes[1] if axes[1:] else None,
        "counts": list(calls.values()),
    }


def read_calls(fields: Fields) -> Calls:
    if len(fields.one("counts", "list")) > MOST_SIZES:
        raise ValueError(f"a record has at most {MOST_SIZES:,} sizes")
    calls, counts = Calls(fields.one("function", "text")), fields.many("counts", "whole number")
    calls.seconds, calls.missed = (
        fields.one("seconds", "number"),
        fields.one("missed", "whole number"),
    )
    calls.warnings = tuple(fields.many("warnings", "text"))
    x, y = fields.many("x", "number"), fields.many("y", "number", "list?")
    axes = [x] if y is None else [x, y]
    if any(len(axis) != len(counts) for axis in axes):
        raise ValueError(f"x and y must have an entry for each of the {len(counts)} counts")
    if not all(0 <= n <= GREATEST for n in (*x, *(y or ()), calls.seconds, calls.missed)):
        raise ValueError(f"its sizes, seconds and missed calls must be from 0 to {GREATEST:g}")
    if not all(0 < count <= _MOST_CALLS for count in counts):
        raise ValueError("each of its counts must be from 1 to 2**53")
    return calls._holding(merged(np.array(axes, float).T, np.array(counts, float)))
