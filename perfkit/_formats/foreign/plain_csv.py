"""A table of sizes and times: long, with one column of times, or wide, with one for each kernel."""

import re

from perfkit._formats.foreign.assembly import is_size_name
from perfkit._formats.foreign.records import SECONDS, Record, Report, as_number, in_seconds, stated
from perfkit._formats.foreign.tables import Table, at_line, find_table, is_missing, is_quantity
from perfkit._formats.source import Source
from perfkit._results import Samples

_UNIT = re.compile(r"(?:(.*?)(?:[\s_]+in\s+|[\s_/]+|\s*[(\[]))??((?:ops/)?[^\W\d_]+(?:/op)?)[)\]]?")
_TIME = re.compile(r"(\w+ )?(times?|timing|duration|elapsed|latency|runtime)|mean|median|avg|")
_KERNEL = re.compile(r"kernel|impl\w*|name|method|algo\w*|function|benchmark|variant|label|library")
_REPEAT = re.compile(r"run|rep|repeat|repetition|trial|sample|iteration|round|index")
_ERROR = re.compile(r"stderr|std err(or)?|standard error|sem?")
_STATISTIC = re.compile(
    r"(.* )?(std|stdev|stddev|sd|dev|err|error|min|max|iterations|speedup|ratio)"
    r"|(peak )?(mem|memory|rss|allocs|allocated|throughput|gflops)\b.*"
)


def read(source: Source) -> Report | None:
    table = find_table(source.text, _is_header)
    if table is None:
        return None
    if _has_sizes_across(table.headings):
        return _read_across(table)
    if _KERNEL.fullmatch(_heading(table.headings[0])[0].lower()):
        sizes = list(filter(_is_size, table.headings))
        if sizes and (odd := [h for h in table.headings[1:] if re.fullmatch(r"column \d+", h)]):
            raise ValueError(
                f"{odd[0]} has no heading, where others have a size such as {sizes[0]}"
            )
    words = {h: _heading(h)[0].lower().replace("_", " ") for h in table.headings}
    errors = [h for h in words if _ERROR.fullmatch(words[h])]
    aside = [h for h in words if _REPEAT.fullmatch(words[h]) or _STATISTIC.fullmatch(words[h])]
    columns = [h for h in words if h not in errors + aside]
    numeric = [h for h in columns if _is_numeric(table, h) and not _KERNEL.fullmatch(words[h])]
    times = [h for h in numeric if _TIME.fullmatch(words[h])]
    if not times and any(_KERNEL.fullmatch(words[h]) for h in columns):
        times = [h for h in numeric if _heading(h)[1]]
    wide = len(times) != 1
    if wide:
        # Here these three are as likely to be kernels as statistics.
        numeric = [
            h for h in words if h in numeric or (not times and words[h] in ("min", "max", "std"))
        ]
        times = times or _kernel_columns(numeric, columns[0] if columns else "")
    if not times:
        raise ValueError("its table has no column of times; head one 'seconds' or 'time (ms)'")
    settings = [h for h in columns if h not in times]
    name = next((h for h in settings if _KERNEL.fullmatch(words[h])), None)
    table.learn_decimal_mark([*times, *errors, *numeric])
    report = Report()
    if unused := [h for h in aside if h not in times and not _REPEAT.fullmatch(words[h])]:
        report.warn("left out", f"These columns were not used: {', '.join(unused)}.")
    for line, row in table.rows:
        with at_line(line):
            parameters = {h: table.parameter(row[h]) for h in settings if h != name and row[h]}
            for column in times:
                title, unit = _heading(column)
                samples = _time(table, row[column], unit, report)
                if samples and errors and not wide:
                    error = _time(table, row[errors[0]], _heading(errors[0])[1] or unit, report)
                    if unit.startswith("ops/"):
                        raise ValueError("the error of a rate cannot be read; give times")
                    samples = stated(samples.median, error.median)
                label = row[name] if name else ""
                label = "/".join(filter(None, [label, title if wide or not label else ""]))
                repeats = samples.error is None
                report.records.append(Record(label or "time", parameters, samples, "", repeats))
    return report


def _kernel_columns(numeric: list[str], leftmost: str) -> list[str]:
    """The columns of a wide table that hold times: those with a unit, or after the size."""
    sizes = [h for h in numeric if is_size_name(h) and not _heading(h)[1]]
    size = sizes[0] if sizes else leftmost
    has_size = size in numeric and (sizes or not _heading(size)[1])
    place = numeric.index(size) if has_size else -1
    before, after = numeric[: max(place, 0)], numeric[place + 1 :]
    found = [h for h in before if _heading(h)[1] or not after] + after
    return [h for h in found if h not in sizes and h.lower() not in ("m", "k", "threads")]


def _has_sizes_across(headings: list[str]) -> bool:
    kernel, *sizes = headings
    return bool(_KERNEL.fullmatch(_heading(kernel)[0].lower())) and all(map(_is_size, sizes))


def _is_size(heading: str) -> bool:
    return as_number(heading) is not None or bool(re.fullmatch(r"\d{1,3}([,\s]\d{3})+", heading))


def _read_across(table: Table) -> Report:
    kernel, *sizes = table.headings
    table.learn_decimal_mark(sizes)
    report, unit = Report(), _heading(kernel)[1]
    for line, row in table.rows:
        with at_line(line):
            for size in sizes:
                samples, n = _time(table, row[size], unit, report), table.parameter(size)
                report.records.append(Record(row[kernel], {"size": n}, samples, repeats=True))
    return report


def _is_header(cells: list[str], below: list[str]) -> bool:
    named = [cell for cell in cells if cell]
    if len(named) < 2 or len(below) < len(named) or not any(map(is_quantity, below)):
        return False
    return _has_sizes_across(named) or not any(
        is_quantity(cell) and not re.search(r"[^\W\d]{3}", cell) for cell in named
    )


def _is_numeric(table: Table, column: str) -> bool:
    cells = [row[column] for _, row in table.rows if not is_missing(row[column])]
    return 2 * sum(map(is_quantity, cells)) >= len(cells) > 0


def _heading(heading: str) -> tuple[str, str]:
    """The title and the unit in "numpy (ms)", "time_ns" or "seconds"."""
    rate = re.search(r"(/s|per[ _]sec\w*|flops|[(\[]min)[)\]]?$", heading, re.I)
    if rate and "ops/s" not in re.split(r"[^\w/]|_", heading.lower()):
        return heading, "?"
    if match := _UNIT.fullmatch(heading[:200]):
        unit = match[2].lower()
        if unit != "min" and unit.removeprefix("ops/").removesuffix("/op") in SECONDS:
            return match[1] or "", unit
    return heading, ""


def _time(table: Table, cell: str, column_unit: str, report: Report) -> Samples:
    quantity = table.quantity(cell)
    if quantity is None:
        return Samples()
    unit = quantity[1] or column_unit
    if unit == "?":
        raise ValueError("a column's unit is not one of ns, us, ms, s and ops/s")
    if not unit:
        report.warn(
            "no unit",
            "The times have no unit and were taken as seconds. Name it, as in 'time (ms)'.",
        )
    return stated(in_seconds(quantity[0], unit or "s"))
