"""CSV and Markdown tables as people save them: any delimiter, either decimal mark, text around."""

import csv
import html
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, islice

from perfkit._formats.foreign.names import as_number
from perfkit._formats.foreign.records import SECONDS, Report
from perfkit._formats.source import lines_of
from perfkit._machine.strict_json import whole

MOST_LINES_ABOVE = 20_000
_MOST_LINES_IN_ROW = 20

_QUANTITY = re.compile(
    r"([+-]?[.,]?\d(?:[\d.,'\u2019]|\s(?=\d))*+(?:[eE][+-]?\d+)?)\s*+"
    r"(?:\u00b1\s*+[\d.,]++\s*+)?([^\d\u00b1]*+)(?:\u00b1\s*+[\d.,]++\D*+)?"
)
_STYLES = {
    mark: re.compile(
        rf"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+)(?:[{mark}]\d*)?"
        r"(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_COMMENT = re.compile("#|//")
_NUMBER_CELL = re.compile(r"[,;\t|] *\d[\d.]*+ *[,;\t|]")
_NOT_RAISED = re.compile("[^\u00b2\u00b3\u00b9\u2070-\u209f]+")
_ENTITY = re.compile(r"&#?\w{1,32};")
_OTHER_UNITS = {"", "-", "b", "kb", "mb", "bytes", "elements", "items", "unit", "units"}
_MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
_MISSING |= {"\u2013", "\u2014", "oom", "timeout", "dnf", "failed", "skipped"}


@dataclass
class Table:
    """Rows by heading, each with its line number."""

    headings: list[str]
    rows: list[tuple[int, dict[str, str]]]
    delimiter: str
    decimal: str | None = None
    unread: dict[int, str] = field(default_factory=dict)
    repeated_headings: list[int] = field(default_factory=list)
    is_unfinished: bool = False

    def learn_decimal_mark(self, columns: Iterable[str]) -> None:
        """Settle what 1,234 and 1.234 mean, from cells that can be read in only one way."""
        names, proofs = list(columns), dict[str, str]()
        for line, row in self.rows:
            for name in names:
                if (match := _QUANTITY.fullmatch(row[name])) and len(ways := _read(match[1])) == 1:
                    proofs.setdefault(next(iter(ways)), f"{row[name]!r} at line {line}")
        if len(proofs) > 1:
            raise ValueError(f"it mixes decimal marks: {proofs['.']}, but {proofs[',']}")
        self.decimal = next(iter(proofs), None)

    def quantity(self, cell: str) -> tuple[float, str] | None:
        """A cell's number and the unit after it; None if the cell says that there is none."""
        if cell.lower() in _MISSING:
            return None
        match = _QUANTITY.fullmatch(cell)
        if not match:
            raise ValueError(f"{cell!r} is not a number")
        return float(self._spelling(cell, _read(match[1]))), match[2].strip()

    def _spelling(self, cell: str, ways: dict[str, str]) -> str:
        if not ways or (self.decimal and self.decimal not in ways):
            raise ValueError(f"{cell!r} is not a number")
        usual = self.delimiter != ";" and "," not in cell
        if not self.decimal and not usual and len(set(ways.values())) > 1:
            raise ValueError(
                f"{cell!r} is ambiguous: it may be {ways['.']} or {ways[',']}; "
                "save it with commas between cells, decimal points and no thousands separators"
            )
        return ways[self.decimal or next(iter(ways))]

    def number(self, cell: str) -> float | None:
        quantity = self.quantity(cell)
        if quantity and quantity[1]:
            raise ValueError(f"{cell!r} is not a plain number")
        return quantity[0] if quantity else None

    def count(self, cell: str) -> int:
        if (digits := self.parameter(cell)).isdecimal():
            return whole(digits)
        if not isinstance(count := as_number(digits), int) or count < 0:
            raise ValueError(f"{cell!r} is not a count")
        return count

    def parameter(self, cell: str) -> str:
        """A cell as text. A number keeps its digits, with a point and no thousands separators."""
        match = None if cell.isdigit() or "\u00b1" in cell else _QUANTITY.fullmatch(cell)
        ways = _read(match[1]) if match and not match[2] else {}
        if len(set(ways.values())) < 2:
            return next(iter(ways.values()), cell)
        if self.delimiter == ";" and (self.decimal or "?") in cell:
            raise ValueError(f"{cell!r} is ambiguous; write it without a thousands separator")
        return self._spelling(cell, ways)

    def keyed_rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        keys = list(map(key_of, self.rows[0][1])) if self.rows else []
        return ((line, dict(zip(keys, row.values(), strict=True))) for line, row in self.rows)

    def report(self) -> Report:
        """An empty report, with what was doubtful about the rows."""
        report = Report(unread=self.unread)
        if self.is_unfinished:
            report.warn(
                "cut short",
                f"The file has no line end after line {self.rows[-1][0]}, so its last cell may be "
                "cut short. If it is whole, add the line end.",
            )
        return report


def is_quantity(cell: str) -> bool:
    return bool(_QUANTITY.fullmatch(cell))


def unit_of(cell: str) -> str | None:
    """What follows a cell's number; None if it is not a number."""
    match = _QUANTITY.fullmatch(cell)
    return match[2].strip() if match else None


def key_of(heading: str) -> str:
    """A tool's own heading, after a spreadsheet has made "Real Time" of `real_time`."""
    return heading.lower().replace(" ", "_")


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def find_table(
    text: str, is_header: Callable[[list[str], list[str]], bool], word: str = ""
) -> Table | None:
    """The first table for which `is_header(its cells, the next row's cells)` holds.

    A `word` in lower case that the headings must have spares the search in most other files.
    """
    if word not in text.lower():
        return None
    lines = list(lines_of(text))
    for start, line in enumerate(lines[:MOST_LINES_ABOVE]):
        for delimiter in sorted("|\t;,", key=line.count, reverse=True):
            if delimiter in line and not _is_blank(line):
                rows = _rows(lines, start, delimiter)
                cells, below = (next(rows)[1], list(islice(rows, 2)))
                units = [cell.strip("()[]") for cell in below[0][1]] if below else []
                if len(units) == len(cells) and _are_units(units, cells):
                    pairs = zip(cells, units, strict=True)
                    cells = [f"{h} [{u}]" if u in SECONDS else h for h, u in pairs]
                    del below[0]
                if is_header(cells, below[0][1] if below else []):
                    table = _table(cells, chain(below, rows), delimiter)
                    table.is_unfinished = _is_unfinished(table, lines)
                    return table
    return None


def _is_blank(line: str) -> bool:
    return not line.strip(' \t\r\n,;|:-"') or line.startswith("sep=")


def _rows(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row from `start` on, with its line number."""
    while start < len(lines):
        line, length = lines[start], 1
        if delimiter == "|":
            parts = re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
            cells = list(map(_plain, parts))
        elif '"' not in line:
            cells = line.split(delimiter)
        else:
            cells, length = _quoted_cells(lines[start : start + _MOST_LINES_IN_ROW], delimiter)
        if length > 1 or not _is_blank(line):
            yield start + 1, list(map(str.strip, cells))
        start += length


def _quoted_cells(lines: list[str], delimiter: str) -> tuple[list[str], int]:
    """The first row and its number of lines. Only a well-formed row may span several."""
    for own, strict in ((lines, True), (lines[:1], False)):
        reader = csv.reader(own, delimiter=delimiter, skipinitialspace=True, strict=strict)
        with suppress(csv.Error):
            return next(reader), reader.line_num
    return lines[:1], 1


def _are_units(cells: list[str], above: list[str]) -> bool:
    """Whether a row gives units for the headings above it, and is not itself the headings."""
    return any(
        cell in SECONDS and heading for cell, heading in zip(cells, above, strict=True)
    ) and all(cell in SECONDS or cell.lower() in _OTHER_UNITS for cell in cells)


def _table(header: list[str], lines: Iterable[tuple[int, list[str]]], delimiter: str) -> Table:
    headings = [_unified(h) or f"column {i}" for i, h in enumerate(header, 1)]
    if repeated := [heading for heading, count in Counter(headings).items() if count > 1]:
        raise ValueError(f"the column {repeated[0]!r} is repeated")
    table = Table(headings, [], delimiter)
    rows = table.rows
    for number, cells in lines:
        while len(cells) > len(headings) and not cells[-1]:
            cells.pop()
        fits = len(cells) == len(headings)
        has_numbers = any(map(str.isdecimal, cells)) or any(map(is_quantity, cells))
        if cells == header:
            table.repeated_headings.append(number)
        elif len(cells) < 2 or _is_comment(cells, fits and has_numbers):
            if (fits and has_numbers) or (len(cells) < 2 and _NUMBER_CELL.search(cells[0])):
                table.unread[number] = delimiter.join(cells)
        elif fits and (has_numbers or sum(map(bool, cells)) > 1):
            rows.append((number, dict(zip(headings, cells, strict=True))))
        elif has_numbers:
            raise ValueError(
                f"at line {number}, there are {len(cells)} cells under {len(headings)} headings"
            )
    first_cells = [row[headings[0]].lower() for _, row in rows]
    if rows and first_cells[-1] in ("total", "average") and first_cells[-1] not in first_cells[:-1]:
        raise ValueError(f"line {rows[-1][0]} looks like a summary; remove or rename it")
    # A column without a heading counts, unless it is empty or numbers the rows as pandas does.
    table.headings = [
        heading
        for heading, given in zip(headings, header, strict=True)
        if given
        or [row[heading] for _, row in rows]
        not in ([""] * len(rows), [str(index) for index in range(len(rows))])
    ]
    return table


def _is_comment(cells: list[str], is_full_row: bool) -> bool:
    """In a full row, `#pragma omp` is a label, whereas `# old` and `#100` hide the row."""
    mark = _COMMENT.match(cells[0])
    return bool(mark and not (is_full_row and cells[0][mark.end() :][:1].isalpha()))


def _is_unfinished(table: Table, lines: list[str]) -> bool:
    """Whether the file ends in a cell that nothing shows to be whole."""
    if not table.rows or table.rows[-1][0] < len(lines) or lines[-1][-1] in '\r\n|" \t,;':
        return False
    *above, last = (next(reversed(row.values())) for _, row in table.rows)
    if not is_quantity(last):
        return last not in above
    decimals = {re.sub(r"\d", "0", cell.lstrip("+-0123456789")) for cell in [*above, last]}
    has_fixed_decimals = len(above) > 2 and len(decimals) == 1 and decimals != {""}
    return not (unit_of(last) or has_fixed_decimals)


def _unified(heading: str) -> str:
    """With plain spaces, brackets and units, but with its superscripts."""
    return _NOT_RAISED.sub(lambda part: unicodedata.normalize("NFKC", part[0]), heading)


def _plain(markdown: str) -> str:
    text = re.sub(r"^\*\*(\d[\d.,]*+)\*\*", r"\1", markdown.strip())
    for mark in ("**", "*", "`"):
        if len(text) > 2 * len(mark) and text.startswith(mark) and text.endswith(mark):
            text = text[len(mark) : -len(mark)]
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), re.sub(r"\\([|*])", r"\1", text))


@lru_cache(maxsize=1024)
def _read(number: str) -> dict[str, str]:
    """The plain spelling under each decimal mark that fits."""
    return {
        mark: re.sub(rf"[^\d{mark}eE+-]", "", number).replace(",", ".")
        for mark, style in _STYLES.items()
        if style.fullmatch(number)
    }
