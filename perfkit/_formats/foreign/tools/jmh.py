"""JMH's results, from `-rf json`, `-rf csv` or `-rf scsv`, or the table that closes its log."""

import re

from perfkit._formats.fields import Fields, each_checked
from perfkit._formats.foreign.names import some
from perfkit._formats.foreign.records import (
    Record,
    Report,
    at_line,
    in_seconds,
    lists_objects_with,
    stated,
    t_999,
)
from perfkit._formats.foreign.tables import Table, find_table
from perfkit._formats.source import Source
from perfkit._machine.facts import Machine
from perfkit._results import Samples

_ERROR = "score error (99.9%)"
_ONE_THREAD = "Runs without a number of threads were taken to have one."
_HEADER = re.compile(r"Benchmark((?:\s++\(\S+\))*)\s++Mode\s++(?:Cnt|Samples)\s++Score\s")
# The sign before the error is often spoilt by a console's encoding.
_ROW = re.compile(
    r"(?P<benchmark>\S++)(?P<given>.*?)(?<=\S)\s++(?P<mode>thrpt|avgt|sample|ss)\s++(?:(?P<samples>"
    r"\d++)\s++)?(?P<score>\d++[.,]\d++)(?:\s++[^\s\d]{1,3}\s*+(?P<error>\d++[.,]\d++))?\s++(?P<unit>\S+)"
)


def read_json(source: Source) -> Report | None:
    runs = source.json
    if not lists_objects_with(runs, "primaryMetric"):
        return None
    versions = {k: str(runs[0][f"{k}Version"]) for k in ("jmh", "jdk") if f"{k}Version" in runs[0]}
    report = Report(machine=Machine(versions=versions))
    for index, values in enumerate(runs):
        run = Fields(values, f"[{index}]")
        parameters = {
            name: str(value) for name, value in run.child("params", "object?").values.items()
        }
        threads = run.one("threads", "whole number") if "threads" in values else 1
        if "threads" not in values:
            report.warn("conditions", _ONE_THREAD)
        samples = _samples(run.child("primaryMetric"), threads)
        path, mode = run.one("benchmark", "text"), run.one("mode", "text")
        report.records.append(_record(path, mode, threads, parameters, samples))
    return report


def read_csv(source: Source) -> Report | None:
    needed = {"benchmark", "mode", "score", "unit"}
    table = find_table(
        source.text, lambda cells, _: needed <= {cell.lower() for cell in cells}, "score"
    )
    if table is None:
        return None
    table.learn_decimal_mark(h for h in table.headings if h.lower().startswith("score"))
    return _read_table(table, decimals=6)


def read_console(source: Source) -> Report | None:
    if "Mode" not in source.text:
        return None
    table, names, threads, count = Table([], [], ",", "."), None, dict[str, set[str]](), ""
    for number, line in source.lines():
        if line.startswith("# Threads: "):
            count = line.split()[2]
        elif line.startswith("# Benchmark: "):
            threads.setdefault(line.rpartition(".")[2], set()).add(count)
            count = ""
        elif header := _HEADER.match(line):
            names = [f"Param: {name[1:-1]}" for name in header[1].split()]
        elif names is not None and re.search(r"\s(thrpt|avgt|sample|ss)\s", line):
            row = match.groupdict("") if (match := _ROW.fullmatch(line[:2000])) else {}
            given = row.pop("given", "").strip()
            values = re.split(r"\s\s+" if len(given.split()) > len(names) else r"\s+", given)
            counts = threads.get(line.split()[0].partition(":")[0].rpartition(".")[2], {""})
            if not row or len(values) != max(len(names), 1) or len(counts) > 1:
                table.unread[number] = line
                continue
            row |= {_ERROR: row.pop("error"), "threads": min(counts)}
            row |= {key: row[key].replace(",", ".") for key in ("score", _ERROR)}
            own = {
                name: value for name, value in zip(names, values, strict=False) if value != "N/A"
            }
            table.rows.append((number, row | own))
    report = _read_table(table, decimals=3) if table.rows else None
    if report and not all(row["threads"] for _, row in table.rows):
        report.warn("conditions", _ONE_THREAD)
    return report


def _read_table(table: Table, decimals: int) -> Report:
    report, secondary, rounded = table.report(), [], []
    for line, cells in table.rows:
        row = {heading.lower().replace(",", "."): cell for heading, cell in cells.items()}
        if ":" in row["benchmark"]:  # a profiler's figure or a percentile
            secondary.append(row["benchmark"].partition(":")[2])
            continue
        with at_line(line):
            count, threads = (table.count(row.get(name) or "1") for name in ("samples", "threads"))
            score, margin = table.number(row["score"]), table.number(row.get(_ERROR, ""))
            samples = _scored(score or 0.0, margin, count, row["unit"], threads)
            parameters = {
                heading[6:].strip(): table.parameter(cell)
                for heading, cell in cells.items()
                if heading.lower().startswith("param:") and cell
            }
        if score and score < 100 / 10**decimals and score == round(score, decimals):
            rounded.append(row["benchmark"])
        report.note_sample_count(count)
        report.records.append(_record(row["benchmark"], row["mode"], threads, parameters, samples))
    report.leave_out("as secondary results", secondary)
    if rounded:
        report.warn(
            "noise",
            f"JMH rounded scores of {some(rounded)} to one or two digits. "
            "Choose another unit with -tu, or use -rf json.",
        )
    return report


def _record(path: str, mode: str, threads: int, given: dict[str, str], samples: Samples) -> Record:
    package, _, method = path.rpartition(".")
    package, _, owner = package.rpartition(".")
    own = {"package": package, "mode": mode, "threads": str(threads)}
    parameters = {f"JMH {key}" if key in given else key: own[key] for key in own} | given
    return Record(f"{owner}/{method}" if owner else method, parameters, samples, owner)


def _seconds(score: float, unit: str, threads: int) -> float:
    # A throughput is the sum over the threads, whereas a time is that of one thread's call.
    return in_seconds(score, unit) * (threads if unit.lower().startswith("ops/") else 1)


def _scored(score: float, margin: float | None, count: int, unit: str, threads: int) -> Samples:
    seconds = _seconds(score, unit, threads)
    return stated(seconds, seconds * margin / score / t_999(count) if margin and score else None)


def _samples(metric: Fields, threads: int) -> Samples:
    unit, raw = metric.one("scoreUnit", "text"), enumerate(metric.one("rawData", "list?") or [])
    forks = [each_checked(fork, "figure", metric.name(f"rawData[{i}]")) for i, fork in raw]
    seconds = [_seconds(score, unit, threads) for fork in forks for score in fork]
    if len(seconds) > 1:
        return Samples(seconds, [index for index, fork in enumerate(forks) for _ in fork])
    # Sampling mode gives only a histogram, of very many calls.
    score, margin = metric.one("score", "figure"), metric.one("scoreError", "figure?")
    return _scored(score, margin, 1000, unit, threads)
