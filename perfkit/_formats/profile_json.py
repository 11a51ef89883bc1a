"""The lines of a profile in perfkit's own file. docs/formats.md describes the fields."""

import math
from typing import Any

import numpy as np

from perfkit._formats.fields import Fields
from perfkit._formats.limits import GREATEST, LEAST
from perfkit._machine.privacy import without_home
from perfkit._results import Result
from perfkit._results.profiles.line import Line, Step
from perfkit._results.profiles.profile import Profile

_MOST_LINES, _MOST_SIZES = 100, 1000
_STEP = {"file": "text", "number": "whole number", "function": "text", "text": "text"}
_TIMED = ("seconds", "hits", "errors", "events", "event_seconds")
_COLUMNS = (*_TIMED, "peak_bytes", "held_bytes", "taken_bytes")  # null where nothing was weighed


def line_fields(line: Line) -> dict[str, Any]:
    def step(each: Step) -> dict[str, Any]:
        return each._replace(file=without_home(each.file))._asdict()

    columns = {name: getattr(line, name if name in vars(line) else f"_{name}") for name in _COLUMNS}
    return {
        "path": list(map(step, line.path)),
        "inner": line.inner and step(line.inner),
        "source": [{"number": number, "text": text} for number, text in line._source.items()],
        **{k: [None if math.isnan(n) else n for n in own.tolist()] for k, own in columns.items()},
    }


def read_profile(fields: Fields, result: Result) -> Profile:
    lines = fields.children("lines")
    if len(lines) > _MOST_LINES or len(result.n_range) > _MOST_SIZES or result.labels[1:]:
        raise ValueError(
            f"a profile has one kernel, and at most {_MOST_LINES} lines and {_MOST_SIZES:,} sizes"
        )
    found = [_read_line(each, result) for each in lines]
    if found and not np.allclose(sum(line.seconds for line in found), result.timings_s[0], 0.01, 0):
        raise ValueError("the seconds of its lines do not add up to those of a call")
    return Profile(result, found)


def _read_line(fields: Fields, result: Result) -> Line:
    def step(own: Fields) -> Step:
        return Step(*(own.one(name, kind) for name, kind in _STEP.items()))

    def column(name: str) -> Any:
        values = fields.many(name, "number" if name in _TIMED else "number?")
        if len(values) != len(result.n_range) or not all(
            LEAST <= n <= GREATEST for n in values if n
        ):
            raise ValueError(f"{fields.name(name)} must have an amount, 0 or more, for each size")
        return np.array(values, float)

    if not (path := tuple(map(step, fields.children("path")))):
        raise ValueError(f"{fields.name('path')} is empty")
    inner = step(fields.child("inner")) if fields.one("inner", "object?") else None
    around = fields.children("source")
    source = {each.one("number", "whole number"): each.one("text", "text") for each in around}
    return Line(path, inner, source, result.n_range, *map(column, _COLUMNS))
