"""hyperfine's `--export-json` and `--export-csv`."""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise, product
from statistics import median
from typing import Any

from perfkit._formats.fields import Fields
from perfkit._formats.foreign.names import as_number
from perfkit._formats.foreign.records import (
    Record,
    Report,
    are_samples,
    at_line,
    in_seconds,
    lists_objects_with,
    stated,
)
from perfkit._formats.foreign.sizes import values_of
from perfkit._formats.foreign.tables import find_table, key_of
from perfkit._formats.source import Source
from perfkit._results import Samples

_COLUMNS = {"command", "mean", "stddev", "user", "system", "min", "max"}
_WALL = "time_wall_clock"
_MOST_PLACES = 6


def read_json(source: Source) -> Report | None:
    runs = source.json["results"] if source.has_keys("results") else None
    if not any(lists_objects_with(runs, "command", key) for key in ("mean", "measurements")):
        return None
    if (version := Fields(source.json).one("schema_version", "whole number?") or 1) > 2:
        raise ValueError(f"it has hyperfine's format {version}, and perfkit reads up to format 2")
    read = _run_of_version_2 if version == 2 else _run_of_version_1
    return Report(_with_templates(list(map(read, Fields(source.json).children("results")))))


def _run_of_version_1(run: Fields) -> Record:
    given = run.child("parameters", "object?").values
    if run.values.get("parameter") is not None:  # old versions had one, without a name
        given = {"parameter": run.values["parameter"]}
    times = run.many("times", "figure", "list?") or []
    middle = run.one("median", "figure?") or run.one("mean", "figure")
    codes = run.many("exit_codes", "whole number?", "list?") or []
    return _record(run.one("command", "text"), given, times, middle, codes)


def _run_of_version_2(run: Fields) -> Record:
    given, runs = run.child("parameters", "object?"), run.children("measurements")
    walls = [each.child(_WALL) for each in runs]
    times = [in_seconds(wall.one("value", "figure"), wall.one("unit", "text")) for wall in walls]
    values = {name: given.child(name).remark("value") for name in given.values}
    codes = [each.one("exit_code", "whole number?") for each in runs]
    name, middle = run.remark("name") or run.one("command", "text"), median(times or [0])
    return _record(name, values, times, middle, codes)


def _record(name: str, given: Any, times: list[float], middle: Any, codes: list[Any]) -> Record:
    """Taking off the shell's start can leave a time of 0, and then `middle` stands for all."""
    samples = Samples(times, range(len(times))) if are_samples(times) else stated(middle)
    parameters = {key: str(value) for key, value in given.items()}
    return Record(name, parameters, samples, failed_runs=any(code != 0 for code in codes))


def read_csv(source: Source) -> Report | None:
    def is_header(cells: list[str], _: list[str]) -> bool:
        keys = set(map(key_of, cells))
        return keys >= _COLUMNS or keys >= {"command", f"{_WALL}_unit", f"{_WALL}_median"}

    if not (table := find_table(source.text, is_header, "stddev")):
        return None
    headings = {key_of(h).removeprefix(f"{_WALL}_"): h for h in table.headings}
    table.learn_decimal_mark(filter(None, map(headings.get, ("mean", "median", "min", "max"))))
    report, figure = table.report(), "median" if "median" in headings else "mean"
    report.warn(
        "no spread",
        f"Only the {figure} was used, since hyperfine's CSV has neither the runs nor their number. "
        "Use --export-json to get intervals.",
    )
    for line, row in table.rows:
        with at_line(line):
            parameters = {
                heading[len("parameter_") :] or "parameter": table.parameter(cell)
                for heading, cell in row.items()
                if heading.lower().startswith("parameter") and cell
            }
            unit = row[headings["unit"]] if "unit" in headings else "s"
            samples = stated(in_seconds(table.number(row[headings[figure]]) or 0.0, unit))
        report.records.append(Record(row[headings["command"]], parameters, samples))
    return replace(report, records=_with_templates(report.records))


def _with_templates(records: list[Record]) -> list[Record]:
    """Each command as it was typed, with {n} for the parameter's value.

    A value may also stand elsewhere, as 1 does in `-j1 file1`. So each command gets the reading
    that most others share.
    """
    varying = [name for name, values in values_of(records).items() if len(values) > 1]
    readings = [_templates(r.name, {k: r.parameters.get(k, "") for k in varying}) for r in records]
    shared = Counter(template for own in readings for template in own)
    return [
        _filled(record, max(own, key=shared.__getitem__))
        for record, own in zip(records, readings, strict=True)
    ]


def _templates(command: str, parameters: dict[str, str]) -> list[str]:
    places = sorted(
        (match.start(), match.end(), name)
        for name, value in parameters.items()
        if value
        for match in re.finditer(
            f"{re.escape(value)}|{re.escape(value.removesuffix('.0') or value)}", command
        )
    )
    # A value between word boundaries is the likelier one.
    places.sort(
        key=lambda place: any(command[i : i + 1].isalnum() for i in (place[0] - 1, place[1]))
    )
    places, found = sorted(places[:_MOST_PLACES]), []
    for taken in product((False, True), repeat=len(places)):
        chosen = [place for place, is_taken in zip(places, taken, strict=True) if is_taken]
        if all(first[1] <= second[0] for first, second in pairwise(chosen)):
            template = command
            for start, end, name in reversed(chosen):
                template = f"{template[:start]}{{{name}}}{template[end:]}"
            found.append(template)
    return list(dict.fromkeys(found))


def _filled(record: Record, template: str) -> Record:
    """Words go back into the command, where they read better than after it."""
    parameters = dict(record.parameters)
    for name, value in record.parameters.items():
        if as_number(value) is None and f"{{{name}}}" in template:
            template = template.replace(f"{{{name}}}", parameters.pop(name))
    return replace(record, name=template, parameters=parameters)
