"""Finds the reader for another tool's file, by its content."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from perfkit._formats import own_json
from perfkit._formats.foreign.records import Report
from perfkit._formats.foreign.tools import (
    asv,
    benchmarkdotnet,
    cargo_bench,
    criterion,
    go,
    go_json,
    google,
    google_text,
    hyperfine,
    jmh,
    plain_table,
    pyperf,
    pytest_benchmark,
    pytest_console,
    timeit_lines,
)
from perfkit._formats.source import Source

MOST_TEXT = 8 * 2**20

Reader = Callable[[Source], Report | None]

_OWN_MARK = f'"{own_json.FORMAT}"'
# Each with a text by which a damaged file is known to be of its kind.
_JSON: dict[str, tuple[Reader, str]] = {
    "JMH": (jmh.read_json, '"primaryMetric"'),
    "BenchmarkDotNet": (benchmarkdotnet.read_json, '"HostEnvironmentInfo"'),
    "Google Benchmark": (google.read, '"num_cpus"'),
    "pytest-benchmark": (pytest_benchmark.read, '"machine_info"'),
    "pyperf": (pyperf.read, '"warmups"'),
    "asv": (asv.read, '"commit_hash"'),
    "hyperfine": (hyperfine.read_json, '"stddev"'),
}
_TABLES: dict[str, Reader] = {
    "JMH": jmh.read_csv,
    "BenchmarkDotNet": benchmarkdotnet.read_table,
    "Google Benchmark": google_text.read_csv,
    "hyperfine": hyperfine.read_csv,
}
_CONSOLES: dict[str, Reader] = {
    "go test": go.read,
    "Criterion": criterion.read_text,
    "cargo bench": cargo_bench.read,
    "Google Benchmark": google_text.read_console,
    "pytest-benchmark": pytest_console.read,
    "JMH": jmh.read_console,
    "%timeit": timeit_lines.read,
}
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_LOGGED_AT = re.compile(r"^\[?(\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(\.\d+)?Z?\]? ", re.M)
_MARKUP = re.compile(r"\s*<(!doctype|html|\?xml|svg)", re.I)


def read_foreign(source: Source) -> Report:
    if source.json is not None:
        report = next(filter(None, (read(source) for read, _ in _JSON.values())), None)
    else:
        report = None if _MARKUP.match(source.text) else _read_text(source)
    if report is None:
        raise unknown_kind(source.path)
    report.warnings += source.warnings
    return report


def unknown_kind(path: Path, reason: str = "") -> ValueError:
    advice = ""
    if path.suffix.lower() in (".html", ".png", ".svg"):
        advice = ". If perfkit wrote it, save the result as .json to load it again"
    return ValueError(
        f"{reason}it is of an unknown kind, and holds no result that perfkit knows. The known "
        f"kinds are perfkit's JSON and CSV; the JSON of {', '.join(_JSON)} and go test; the CSV of "
        f"{', '.join(_TABLES)}; the console output of BenchmarkDotNet, {', '.join(_CONSOLES)}; "
        "Criterion's folder; and a table with a column of times, headed like 'time (ms)' or "
        "named by time=" + advice
    )


def _read_text(source: Source) -> Report | None:
    marks = (_OWN_MARK, *(mark for _, mark in _JSON.values()))
    is_damaged = bool(source.json_fault) and any(mark in source.text for mark in marks)
    if is_damaged and ("Extra data" not in source.json_fault or len(source.text) > MOST_TEXT):
        raise ValueError(source.json_fault)
    if len(source.text) > MOST_TEXT:
        raise ValueError(
            f"it is larger than the limit of {MOST_TEXT // 2**20} MiB for tables and logs"
        )
    text = unicodedata.normalize("NFC", source.text).replace("\N{NO-BREAK SPACE}", " ")
    log = replace(source, text=_COLOUR.sub("", text))
    for read in (go_json.read, *_TABLES.values(), _read_console):
        if report := read(log):
            return report
    if is_damaged:
        raise ValueError(source.json_fault)
    report = plain_table.read(log)
    if report is None and _OWN_MARK in source.text:
        raise ValueError("it has other text before perfkit's JSON; remove that text")
    return report


def _read_console(source: Source) -> Report | None:
    """The results of one tool, with a warning if the log also holds those of another."""
    source = replace(source, text=_LOGGED_AT.sub("", source.text))
    readers = iter([*_CONSOLES.items()])
    for tool, read in readers:
        if report := read(source):
            for other, read_other in [*readers, ("a table", plain_table.read)]:
                with suppress(ValueError):
                    if read_other(source):
                        report.warn(
                            "left out",
                            f"The results of {tool} were read, and those of {other} left out. "
                            "Keep each in a file of its own.",
                        )
            return report
    return None
