"""Criterion's console output, and the folder in which it keeps its samples."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from perfkit._formats.fields import Fields, each_checked
from perfkit._formats.foreign.records import (
    Record,
    Report,
    in_seconds,
    per_call,
    split_name,
    stated,
)
from perfkit._formats.foreign.tables import at_line, find_table
from perfkit._formats.source import Source, read_source
from perfkit._results import Samples

MOST_FOLDERS = 50_000

_TIME = re.compile(r"time:\s+\[" + r"\s+".join([r"(\d++\.?\d*) (\w+)"] * 3) + r"\]")
_ERRORS_IN_95 = 2 * 1.96
_RAW_TIMES = ("sample_measured_value", "sample_time_nanos")

_Content = TypeVar("_Content")


def read_text(source: Source) -> Report | None:
    if "time:" not in source.text:
        return None
    report, above = Report(), ""
    for line in source.text.splitlines():
        if match := _TIME.search(line):
            low, middle, high = (in_seconds(float(match[i]), match[i + 1]) for i in (1, 3, 5))
            path = line[: match.start()].strip() or above  # a long name has a line to itself
            report.records.append(_record(path, stated(middle, (high - low) / _ERRORS_IN_95)))
        above = line.strip() or above
    return report if report.records else None


def read_folder(folder: Path) -> Report:
    report = Report()
    for count, (place, folders, files) in enumerate(os.walk(folder)):
        if count > MOST_FOLDERS:
            raise ValueError(f"it has more than the limit of {MOST_FOLDERS:,} folders")
        folders.sort()
        if Path(place).name == "new" and "benchmark.json" in files:  # others are earlier runs
            path = _in_file(Path(place, "benchmark.json"), _read_path)
            report.records.append(_record(path, _samples(Path(place))))
    if not report.records:
        raise ValueError("it is a folder without Criterion's results; give a list of its files")
    return report


def _samples(folder: Path) -> Samples:
    readers = {"sample.json": _read_sample, "raw.csv": _read_raw, "estimates.json": _read_estimate}
    for name, read in readers.items():
        if (folder / name).exists():
            return _in_file(folder / name, read)
    raise ValueError(f"{folder} has none of {', '.join(readers)}; run the benchmark to its end")


def _in_file(file: Path, read: Callable[[Source], _Content]) -> _Content:
    try:
        return read(read_source(file))
    except ValueError as error:
        raise ValueError(f"in {file}, {error}") from None


def _read_path(source: Source) -> str:
    return str(Fields(source.json).one("full_id", "text"))


def _read_sample(source: Source) -> Samples:
    if isinstance(source.json, list) and len(source.json) == 2:  # as old versions wrote it
        counts, totals = (each_checked(source.json[i], "figure", f"[{i}]") for i in (0, 1))
    else:
        counts, totals = (Fields(source.json).many(key, "figure") for key in ("iters", "times"))
    if len(counts) != len(totals):
        raise ValueError(f"there are {len(totals)} times for {len(counts)} counts of iterations")
    return _one_visit(list(map(per_call, totals, counts)))


def _read_raw(source: Source) -> Samples:
    table = find_table(source.text, lambda cells, _: "iteration_count" in cells)
    column = table and next((name for name in _RAW_TIMES if name in table.headings), None)
    if not table or not column:
        raise ValueError(f"there are no columns {_RAW_TIMES[0]} and iteration_count")
    table.learn_decimal_mark([column])
    times = []
    for line, row in table.rows:
        with at_line(line):
            if row.get("unit", "ns") != "ns":
                raise ValueError("the measurement is not a time")
            times.append(
                per_call(table.number(row[column]) or 0, table.count(row["iteration_count"]))
            )
    return _one_visit(times)


def _read_estimate(source: Source) -> Samples:
    estimates = Fields(source.json)
    mean = estimates.child("Mean" if "Mean" in estimates.values else "mean")
    return stated(*(mean.one(key, "figure") * 1e-9 for key in ("point_estimate", "standard_error")))


def _one_visit(nanoseconds: list[float]) -> Samples:
    return Samples([time * 1e-9 for time in nanoseconds], [0] * len(nanoseconds))


def _record(path: str, samples: Samples) -> Record:
    name, parameters, group = split_name(path.split("/"))
    return Record(name, parameters, samples, group)
