"""Criterion's console output, and the folder in which it keeps its samples."""

import os
import re
from pathlib import Path

from perfkit._formats.foreign.records import Record, Report, in_seconds, split_name, stated
from perfkit._formats.foreign.tables import find_table
from perfkit._formats.source import Source, read_source
from perfkit._results import Samples

MOST_FOLDERS = 50_000

_TIME = re.compile(r"time:\s+\[" + r"\s+".join([r"(\d+\.?\d*) (\w+)"] * 3) + r"\]")
_ERRORS_IN_95 = 2 * 1.96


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
            try:
                about = read_source(Path(place, "benchmark.json")).json
                report.records.append(_record(about["full_id"], _samples(Path(place))))
            except ValueError as error:
                raise ValueError(f"in {place}, {error}") from None
    if not report.records:
        raise ValueError("it is a folder without Criterion's results; give a list of its files")
    return report


def _samples(folder: Path) -> Samples:
    if (folder / "sample.json").exists():
        content = read_source(folder / "sample.json").json
        counts, totals = (content["iters"], content["times"]) if "iters" in content else content
        times = [total / count for count, total in zip(counts, totals, strict=True)]
    elif (folder / "raw.csv").exists():
        text = read_source(folder / "raw.csv").text
        table = find_table(text, lambda cells, _: "iteration_count" in cells)
        rows = [row for _, row in table.rows] if table else []
        if any(row.get("unit", "ns") != "ns" for row in rows):
            raise ValueError("the measurement is not a time")
        times = [
            float(row.get("sample_measured_value") or row["sample_time_nanos"])
            / float(row["iteration_count"])
            for row in rows
        ]
    else:
        estimates = read_source(folder / "estimates.json").json
        mean = estimates.get("mean") or estimates["Mean"]
        return stated(mean["point_estimate"] * 1e-9, mean["standard_error"] * 1e-9)
    return Samples([time * 1e-9 for time in times], [0] * len(times))


def _record(path: str, samples: Samples) -> Record:
    name, parameters, group = split_name(path.split("/"))
    return Record(name, parameters, samples, group)
