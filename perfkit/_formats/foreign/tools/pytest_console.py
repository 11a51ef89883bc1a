"""The tables that pytest-benchmark prints."""

import re
from collections import Counter

from perfkit._formats.foreign.names import as_number
from perfkit._formats.foreign.records import Record, Report, at_line, in_seconds
from perfkit._formats.foreign.tools.pytest_benchmark import id_parts
from perfkit._formats.source import Source

_TITLE = re.compile(r"-+ benchmark(?: '(.*)')?: \d+ tests? -+")
_HEADER = re.compile(r"Name \(time in (\S+)\)\s++(.+)")
_RATIO = re.compile(r"(?<!\s)\s++\((?:>?\d++\.\d+|inf|nan)\)")
_NUMBER = re.compile(r"\d+(,\d{3})*(\.\d+)?")
_TEST = re.compile(r"(\S+?)(?:\[(.*)\])?(?: \((.+)\))?")  # the run is named when runs are compared
# The closing summary, a line of -v, and the title of a traceback.
_FAILED = re.compile(
    r"(?:FAILED|ERROR) \S+::(.+?)(?: - .*)?|\S+::(.+?) (?:FAILED|ERROR)\b.*|_+ (?:.* of )?(.+) _+"
)
_TIMES = ("Mean", "Median", "Min")


def read(source: Source) -> Report | None:
    if "Name (time in" not in source.text:
        return None
    report, group, unit, columns = Report(), "", "", list[str]()
    found = filter(None, (_FAILED.fullmatch(line[:2000]) for _, line in source.lines()))
    failed, left_out = {_short(match[match.lastindex or 1]) for match in found}, []
    for number, line in source.lines():
        if title := _TITLE.fullmatch(line[:2000]):
            group, columns = title[1] or "", []
        elif header := _HEADER.match(line):
            unit, columns = header[1], re.sub(r" ?\(\S*\)", "", header[2]).split()
        elif columns and _short(name := re.split(r"\s\s", line)[0]) in failed:
            left_out.append(name)
        elif record := columns and _record(line, number, columns, unit, group, report):
            report.records.append(record)
        elif _RATIO.search(line) or re.search(r"\S  \d[\d,]*+\.\d{4}\b", line):
            report.unread[number] = line
    report.leave_out("for failing", left_out)
    tests = Counter((r.name, r.group, *r.parameters.values()) for r in report.records)
    if twice := [test for (test, *_), count in tests.items() if count > 1]:
        raise ValueError(
            f"{twice[0]} appears twice. If the two are in different classes, load the JSON, "
            "or print the table with --benchmark-name=long"
        )
    return report if report.records or left_out else None


def _short(test: str) -> str:
    """A test with its id, as every choice of --benchmark-name leaves it."""
    name, bracket, rest = test.partition("[")
    return re.split(r"::|\.", name)[-1].removeprefix("test_") + bracket + rest


def _record(
    line: str, number: int, columns: list[str], unit: str, group: str, report: Report
) -> Record | None:
    name, *cells = _RATIO.sub("", line).rsplit(maxsplit=len(columns)) or [""]
    test, row = _TEST.fullmatch(name[:2000]), dict(zip(columns, cells, strict=False))
    row.pop("Outliers", None)
    if len(cells) < len(columns) or not test or not all(map(_NUMBER.fullmatch, row.values())):
        return None
    with at_line(number):
        if not (column := next((key for key in _TIMES if key in row), None)):
            raise ValueError(f"the table has none of the columns {', '.join(_TIMES)}")
        if not re.search(r"\.\d{4}$", row[column]):  # it always prints four decimals
            return None
        figures = {key: float(cell.replace(",", "")) for key, cell in row.items()}
        deviation = in_seconds(figures["StdDev"], unit) if "StdDev" in row else None
        rounds = int(min(figures.get("Rounds", 0), 1e18)) if column == "Mean" else 0
        samples = report.mean_of(in_seconds(figures[column], unit), deviation, rounds)
    # The table has only the test's id, so its numbers are the parameters.
    parts = id_parts(test[2] or "")
    numbers = [part for part in parts if as_number(part) is not None]
    words = "-".join(part for part in parts if part not in numbers)
    parameters = {f"arg{place}": part for place, part in enumerate(numbers, 1)}
    if test[3]:
        parameters["run"], report.settings = test[3], ["run"]
    return Record(f"{test[1]}[{words}]" if words else test[1], parameters, samples, group)
