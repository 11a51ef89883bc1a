"""A table of sizes and times: long, with one column of times, or wide, with one for each kernel."""

import re

from perfkit._formats.foreign.columns import (
    NOT_A_TIME,
    Columns,
    find_columns,
    names_kernels,
    names_times,
    title_and_unit,
)
from perfkit._formats.foreign.names import as_number, is_size_name
from perfkit._formats.foreign.records import SECONDS, Record, Report, at_line, in_seconds, stated
from perfkit._formats.foreign.tables import Table, find_table, is_quantity, unit_of
from perfkit._formats.limits import MOST_CELLS, MOST_KERNELS, too_many
from perfkit._formats.source import Source
from perfkit._results import Samples

_LONGEST_HEADING = 40
_MOST_COLUMNS = 4 * MOST_KERNELS  # each kernel may have a few statistics


def read(source: Source) -> Report | None:
    def is_header(cells: list[str], below: list[str]) -> bool:
        return _is_header(cells, below, {source.asked.size, *source.asked.time})

    if source.opens_as_json or not (table := find_table(source.text, is_header)):
        return None
    report = table.report()
    if table.repeated_headings:
        report.warn(
            "conditions",
            f"The headings come again at line {table.repeated_headings[0]}, and all rows were read "
            "as one table. If the parts differ, add a column that tells them apart.",
        )
    if _has_sizes_across(table.headings):
        _require_room(len(table.rows) * (len(table.headings) - 1), source)
        return _read_across(table, report)
    sizes = list(filter(_is_size, table.headings)) if names_kernels(table.headings[0]) else []
    if sizes and (odd := [h for h in table.headings[1:] if re.fullmatch(r"column \d+", h)]):
        raise ValueError(f"{odd[0]} has no heading, where others have a size such as {sizes[0]}")
    if len(table.headings) > _MOST_COLUMNS:
        raise ValueError(f"its {len(table.headings):,} columns pass the limit of {_MOST_COLUMNS:,}")
    if not table.rows:
        return None
    columns = find_columns(table, source.asked)
    keys = [columns.kernel or "", *columns.settings]
    _require_room(
        len({tuple(map(r.get, keys)) for _, r in table.rows}) * len(columns.times), source
    )
    if columns.unused:
        report.warn("left out", f"These columns were not used: {', '.join(columns.unused)}.")
    titles = {heading: title_and_unit(heading) for heading in columns.times}
    if len({title for title, _ in titles.values()}) < len(titles):
        titles = {heading: (heading, unit) for heading, (_, unit) in titles.items()}
    for line, row in table.rows:
        with at_line(line):
            report.records += _records(table, row, columns, titles, report)
    return report


def _require_room(cells: int, source: Source) -> None:
    if cells > MOST_CELLS and not source.asked.where:
        raise ValueError(f"{too_many(f'its {cells:,} cells')}; choose some with where=")


def _records(
    table: Table,
    row: dict[str, str],
    columns: Columns,
    titles: dict[str, tuple[str, str]],
    report: Report,
) -> list[Record]:
    parameters = {h: _parameter(table, h, row[h]) for h in columns.settings if row[h]}
    kernel, records = row[columns.kernel] if columns.kernel else "", []
    for column, (title, unit) in titles.items():
        unit = row[columns.unit] if columns.unit and not unit else unit
        samples = _time(table, row[column], unit, report)
        if samples and columns.error:
            if unit.startswith("ops/"):
                raise ValueError("the error of a rate cannot be read; give times")
            error_unit = title_and_unit(columns.error)[1] or unit
            error = _time(table, row[columns.error], error_unit, report)
            samples = stated(samples.median, error.median)
        label = "/".join(filter(None, [kernel, "" if len(titles) == 1 and kernel else title]))
        repeat_of = column if samples.error is None else None
        records.append(Record(label or "time", parameters, samples, repeat_of=repeat_of))
    return records


def _parameter(table: Table, heading: str, cell: str) -> str:
    """A size is the same however it is spelt. Anything else may be a version, such as 3.10."""
    text = table.parameter(cell)
    if not text.isdigit() and is_size_name(heading) and (number := as_number(text)) is not None:
        return str(number)
    return text


def _has_sizes_across(headings: list[str]) -> bool:
    has_kernels = names_kernels(headings[0]) or (
        headings[0] in ("", "column 1") and len(headings) > 2
    )
    return has_kernels and all(map(_is_size, headings[1:]))


def _is_size(heading: str) -> bool:
    return as_number(heading) is not None or bool(re.fullmatch(r"\d{1,3}([,\s]\d{3})+", heading))


def _read_across(table: Table, report: Report) -> Report:
    kernel, *sizes = table.headings
    table.learn_decimal_mark(sizes)
    unit = title_and_unit(kernel)[1]
    for line, row in table.rows:
        with at_line(line):
            for size in sizes:
                samples, n = _time(table, row[size], unit, report), table.parameter(size)
                report.records.append(Record(row[kernel], {"size": n}, samples, repeat_of=size))
    return report


def _is_header(cells: list[str], below: list[str], asked: set[str | None]) -> bool:
    """Any text has commas, so a heading must tell of sizes or times, or have been asked for."""
    named = [cell for cell in cells if cell]
    if len(named) < 2 or len(below) < len(named) or not any(map(is_quantity, below)):
        return False
    has_corner = not cells[0] and not is_quantity(below[0]) and _has_sizes_across(cells)
    if has_corner or _has_sizes_across(named):
        return True
    if any(is_quantity(cell) and not re.search(r"[^\W\d]{3}", cell) for cell in named):
        return False
    if any("   " in cell for cell in named):  # it is aligned output, cut at its decimal commas
        return False
    short = [cell for cell in cells if len(cell) <= _LONGEST_HEADING and not set(cell) & set("=:{")]
    has_time = any(unit_of(cell) in SECONDS for cell in below)
    return has_time or any(names_times(h) or is_size_name(h) or h in asked for h in short)


def _time(table: Table, cell: str, column_unit: str, report: Report) -> Samples:
    quantity = table.quantity(cell)
    if quantity is None:
        return Samples()
    unit = quantity[1] or column_unit
    if unit == NOT_A_TIME:
        raise ValueError("a heading's unit is not one of ns, us, ms, s and ops/s")
    if not unit:
        report.warn(
            "no unit",
            "The times have no unit and were taken as seconds. Name it, as in 'time (ms)'.",
        )
    if "\u00b1" in cell:
        report.warn("left out", "The figures after \u00b1 were not used. Give a 'stderr' column.")
    return stated(in_seconds(quantity[0], unit or "s"))
