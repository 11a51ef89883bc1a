"""perfkit's own file: all of a result, as JSON. docs/formats.md describes the fields."""

import json
import math
from typing import Any

from perfkit._formats.calls_json import call_fields, read_calls
from perfkit._formats.fields import Fields
from perfkit._formats.limits import Saved, in_range
from perfkit._formats.profile_json import line_fields, read_profile
from perfkit._formats.source import Source
from perfkit._machine.facts import Machine
from perfkit._results import Process, Result, ResultWarning, Samples
from perfkit._results.calls import Calls
from perfkit._results.cases import Cases
from perfkit._results.map import Map
from perfkit._results.profiles.profile import Profile
from perfkit._results.roofs import Roof, Roofs
from perfkit._results.samples import USAGE

FORMAT = "perfkit-result"
VERSION = 4

_MACHINE = {
    "host": "text",
    "cpu": "text",
    "cores": "whole number",
    "threads": "whole number",
    "system": "text",
}


def write(result: Saved) -> str:
    if isinstance(result, Calls):
        kind, fields = "record", call_fields(result)
    elif isinstance(result, Profile):
        lines = list(map(line_fields, result.lines))
        kind, fields = "profile", {**_sweep(result.result), "lines": lines}
    elif isinstance(result, Cases):
        cases = [{"name": name, **_sweep(each)} for name, each in result.items()]
        kind, fields = "cases", {"title": result.title, "cases": cases}
    elif isinstance(result, Map):
        kind, fields = "map", _map(result)
    else:
        kind, fields = "sweep", _sweep(result)
    return _laid_out({"format": FORMAT, "version": VERSION, "kind": kind, **fields}) + "\n"


def recognises(source: Source) -> bool:
    return isinstance(source.json, dict) and source.json.get("format") == FORMAT


def read(source: Source) -> Saved:
    fields = Fields(source.json)
    version = fields.one("version", "whole number")
    if version > VERSION:
        raise ValueError(
            f"it has format version {version}, from a newer perfkit, and this one reads up to "
            f"version {VERSION}; upgrade perfkit"
        )
    if version < 1:
        raise ValueError(f"there is no format version {version}")
    kind = fields.one("kind", "text")
    if kind == "sweep":
        return _read_sweep(fields)
    if kind == "map":
        return _read_map(fields)
    if kind == "profile":
        return read_profile(fields, in_range(_read_sweep(fields)))
    if kind == "record":
        return read_calls(fields)
    if kind == "cases":
        cases = fields.children("cases")
        results = {each.one("name", "text"): _read_sweep(each) for each in cases}
        if len(results) < len(cases):
            raise ValueError("two of its cases have the same name")
        return Cases(results, fields.one("title", "text"))
    raise ValueError(f"it holds a {kind!r}, which this perfkit does not know; upgrade perfkit")


def _shared(result: Result | Map) -> dict[str, Any]:
    machine = {name: getattr(result.machine, name) for name in _MACHINE}
    machine["caches"] = result.machine.caches
    return {
        "title": result.title,
        "xlabel": result.xlabel,
        "machine": {**machine, "versions": dict(result.machine.versions)},
        "warnings": list(map(warning_fields, result.warnings)),
        "interrupted": result.interrupted,
    }


def warning_fields(warning: ResultWarning) -> dict[str, Any]:
    return {"text": str(warning), **vars(warning)}


def roof_fields(roofs: Roofs | None) -> list[dict[str, Any]] | None:
    return [roof._asdict() for roof in roofs.rows] if roofs else None


def read_roofs(fields: Fields) -> Roofs | None:
    kinds = {
        "name": "text",
        "threads": "whole number",
        "per_second": "number",
        "capacity": "number?",
    }
    rows = fields.children("roofs", "list?")
    found = tuple(Roof(**{key: row.one(key, kind) for key, kind in kinds.items()}) for row in rows)
    return Roofs(found) if found else None


def _map(result: Map) -> dict[str, Any]:
    slices = zip(result.y_range.tolist(), result.slices, strict=True)
    return {
        **_shared(result),
        "ylabel": result.ylabel,
        "slices": [{"y": y, **_sweep(row)} for y, row in slices],
    }


def _sweep(result: Result) -> dict[str, Any]:
    sizes = result.n_range.tolist()
    numbers = {process: number for number, process in enumerate(result.processes)}
    return {
        **_shared(result),
        "noise_band": result.noise_band,
        "sizes": sizes,
        "work": result.work.tolist(),
        "flops": None if result.flops is None else result.flops.tolist(),
        "bytes": None if result.bytes is None else result.bytes.tolist(),
        "marks": dict(result.marks),
        "roofs": roof_fields(result._with_roofs(measure=False).roofs),
        "processes": [process._asdict() for process in result.processes],
        "kernels": [
            {
                "label": label,
                "peak_bytes": None
                if result.peak_bytes is None
                else [None if math.isnan(n) else n for n in result.peak_bytes[row].tolist()],
                "samples": [
                    _cell(n, c, numbers) for n, c in zip(sizes, result.samples[row], strict=True)
                ],
            }
            for row, label in enumerate(result.labels)
        ],
    }


def _cell(size: float, cell: Samples, numbers: dict[Process, int]) -> dict[str, Any]:
    return {
        "size": size,
        "seconds": cell.seconds,
        "visits": cell.visits,
        "rounds": cell.rounds,
        "error_s": cell.error,
        "processes": cell.processes and [numbers[process] for process in cell.processes],
        **{name: getattr(cell, name) for name in USAGE},
        "data_bytes": cell.data_bytes,
        "dtype": cell.dtype,
    }


def _laid_out(value: Any, indent: str = "") -> str:
    """Indented, but with each list of numbers on one line."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{_laid_out(key)}: {_laid_out(v, inner)}" for key, v in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], dict | str):
        return "[\n" + ",\n".join(inner + _laid_out(v, inner) for v in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _read_sweep(fields: Fields) -> Result:
    sizes = fields.many("sizes", "number")
    kernels = fields.children("kernels")
    peaks = [kernel.many("peak_bytes", "number?", "list?") for kernel in kernels]
    peaks = [[None] * len(sizes) if row is None else row for row in peaks] if any(peaks) else []
    if any(len(row) != len(sizes) for row in peaks):
        raise ValueError(f"peak_bytes must have an entry for each of the {len(sizes)} sizes")
    marks = fields.child("marks", "object?")
    processes = [
        Process(each.one("interpreter", "text"), each.one("started", "number?"))
        for each in fields.children("processes", "list?")
    ]
    return Result(
        [kernel.one("label", "text") for kernel in kernels],
        sizes,
        [_read_row(kernel, sizes, processes) for kernel in kernels],
        work=fields.many("work", "number"),
        flops=fields.many("flops", "number", "list?"),
        bytes=fields.many("bytes", "number", "list?"),
        peak_bytes=[[math.nan if n is None else n for n in row] for row in peaks] or None,
        marks=[(name, marks.one(name, "number")) for name in marks.values],
        noise_band=fields.one("noise_band", "number"),
        roofs=read_roofs(fields),
        **_read_shared(fields),
    )


def _read_map(fields: Fields) -> Map:
    slices = fields.children("slices")
    return Map(
        [row.one("y", "number") for row in slices],
        [_read_sweep(row) for row in slices],
        ylabel=fields.one("ylabel", "text"),
        **_read_shared(fields),
    )


def _read_shared(fields: Fields) -> dict[str, Any]:
    machine = fields.child("machine")
    versions = machine.child("versions")
    return {
        "xlabel": fields.one("xlabel", "text"),
        "title": fields.one("title", "text"),
        "warnings": [
            _read_warning(each, f"{fields.name('warnings')}[{place}]")
            for place, each in enumerate(fields.one("warnings", "list"))
        ],
        "machine": Machine(
            **{name: machine.one(name, kind) for name, kind in _MACHINE.items()},
            versions={name: versions.one(name, "text") for name in versions.values},
            caches=tuple(machine.many("caches", "whole number", "list?") or ()),
        ),
        "interrupted": fields.one("interrupted", "true or false"),
    }


def _read_warning(value: Any, place: str) -> ResultWarning:
    if isinstance(value, str):  # as version 1 has it
        return ResultWarning(value)
    fields = Fields(value, place)
    return ResultWarning(
        fields.one("text", "text"),
        fields.one("kind", "text"),
        fields.many("kernels", "text"),
        fields.many("sizes", "number"),
        fields.one("cause", "text"),
    )


def _read_row(kernel: Fields, sizes: list[float], processes: list[Process]) -> list[Samples]:
    cells = kernel.children("samples")
    if [cell.one("size", "number") for cell in cells] != sizes:
        raise ValueError(f"{kernel.place}.samples must have one entry for each of sizes, in order")
    row = []
    for cell in cells:
        seconds, error = cell.many("seconds", "number"), cell.one("error_s", "number?")
        visits, rounds = (cell.many(key, "whole number", "list?") for key in ("visits", "rounds"))
        numbers = cell.many("processes", "whole number", "list?")
        usage: dict[str, Any] = {key: cell.many(key, "number", "list?") for key in USAGE}
        usage |= {
            "data_bytes": cell.one("data_bytes", "number?"),
            "dtype": cell.one("dtype", "text?"),
        }
        try:
            if numbers and not 0 <= min(numbers) <= max(numbers) < len(processes):
                raise ValueError(f"a process is not among the {len(processes)} that are listed")
            own = numbers and [processes[number] for number in numbers]
            row.append(Samples(seconds, visits, rounds, error, own, **usage))
        except ValueError as cause:
            raise ValueError(f"in {cell.place}, {cause}") from None
    return row
