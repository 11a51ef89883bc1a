"""CSV and Markdown tables as people save them: any delimiter, either decimal mark, text around."""

import csv
import html
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from perfkit._formats.foreign.records import SECONDS
from perfkit._machine.strict_json import whole

MOST_LINES_ABOVE = 20_000

_QUANTITY = re.compile(r"([+-]?[.,]?\d(?:[\d.,'\u2019]|\s(?=\d))*+(?:[eE][+-]?\d+)?)\s*+(\D*)")
_STYLES = {
    mark: re.compile(
        rf"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{3}})+)(?:[{mark}]\d*)?"
        r"(?:[eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_ENTITY = re.compile(r"&#?\w{1,32};")
_OTHER_UNITS = {"", "-", "b", "kb", "mb", "bytes", "elements", "items", "unit", "units"}
_MISSING = {"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none"}


@dataclass
class Table:
    """Rows by heading, each with its line number."""

    headings: list[str]
    rows: list[tuple[int, dict[str, str]]]
    delimiter: str
    decimal: str | None = None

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
        ways = _read(match[1]) if match else {}
        if not match or not ways or (self.decimal and self.decimal not in ways):
            raise ValueError(f"{cell!r} is not a number")
        usual = self.delimiter != ";" and "," not in match[1]
        if not self.decimal and not usual and len(set(ways.values())) > 1:
            raise ValueError(
                f"{cell!r} is ambiguous: it may be {ways['.']:g} or {ways[',']:g}; "
                "save it with commas between cells, decimal points and no thousands separators"
            )
        return ways[self.decimal or next(iter(ways))], match[2]

    def number(self, cell: str) -> float | None:
        quantity = self.quantity(cell)
        if quantity and quantity[1]:
            raise ValueError(f"{cell!r} is not a plain number")
        return quantity[0] if quantity else None

    def count(self, cell: str) -> int:
        if not (digits := self.parameter(cell)).isdecimal():
            raise ValueError(f"{cell!r} is not a count")
        return whole(digits)

    def parameter(self, cell: str) -> str:
        """A cell as text, with a number in its plain spelling."""
        match = _QUANTITY.fullmatch(cell)
        ways = _read(match[1]) if match and not match[2] and not cell.isdigit() else {}
        if not ways:
            return cell
        if len(set(ways.values())) > 1 and self.delimiter == ";" and (self.decimal or "?") in cell:
            raise ValueError(f"{cell!r} is ambiguous; write it without a thousands separator")
        return f"{next(iter(ways.values())) if len(ways) == 1 else self.number(cell):.15g}"


def is_quantity(cell: str) -> bool:
    return bool(_QUANTITY.fullmatch(cell))


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


@contextmanager
def at_line(line: int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"at line {line}, {error}") from None


def find_table(text: str, is_header: Callable[[list[str], list[str]], bool]) -> Table | None:
    """The first table for which `is_header(its cells, the next row's cells)` holds."""
    lines = [
        (number, line)
        for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1)
        if line.strip(' \t,;|:-"') and not line.startswith("sep=")
    ]
    for index, (_, line) in enumerate(lines[:MOST_LINES_ABOVE]):
        below = [text for _, text in lines[index + 1 : index + 3]] + ["", ""]
        for delimiter in sorted("|\t;,", key=line.count, reverse=True):
            if delimiter in line:
                cells = _cells(line, delimiter)
                units = [cell.strip("()[]") for cell in _cells(below[0], delimiter)]
                extra = int(len(units) == len(cells) and _are_units(units, cells))
                if extra:
                    cells = [
                        f"{h} [{u}]" if u in SECONDS else h
                        for h, u in zip(cells, units, strict=True)
                    ]
                if is_header(cells, _cells(below[extra], delimiter)):
                    return _table(cells, lines[index + 1 + extra :], delimiter)
    return None


def _are_units(cells: list[str], above: list[str]) -> bool:
    """Whether a row gives units for the headings above it, and is not itself the headings."""
    return any(
        cell in SECONDS and heading for cell, heading in zip(cells, above, strict=True)
    ) and all(cell in SECONDS or cell.lower() in _OTHER_UNITS for cell in cells)


def _table(header: list[str], lines: list[tuple[int, str]], delimiter: str) -> Table:
    headings = [unicodedata.normalize("NFKC", h) or f"column {i}" for i, h in enumerate(header, 1)]
    if repeated := [heading for heading, count in Counter(headings).items() if count > 1]:
        raise ValueError(f"the column {repeated[0]!r} is repeated")
    rows: list[Any] = []
    for number, line in lines:
        cells = _cells(line, delimiter)
        while len(cells) > len(headings) and not cells[-1]:
            cells.pop()
        filled = [cell for cell in cells if cell]
        has_numbers = any(map(is_quantity, cells))
        if cells == header or line.startswith(("#", "//")) or len(cells) < 2:
            continue
        if not has_numbers and (len(cells) != len(headings) or len(filled) < 2):
            continue
        last_total = number == lines[-1][0] and cells[0].lower() in ("total", "average")
        if last_total and all(row[headings[0]] != cells[0] for _, row in rows):
            raise ValueError(f"line {number} looks like a summary; remove or rename it")
        if len(cells) != len(headings):
            raise ValueError(
                f"at line {number}, there are {len(cells)} cells under {len(headings)} headings"
            )
        rows.append((number, dict(zip(headings, cells, strict=True))))
    # A column without a heading counts, unless it is empty or numbers the rows as pandas does.
    unused = [[""] * len(rows), [str(index) for index in range(len(rows))]]
    named = [
        heading
        for heading, given in zip(headings, header, strict=True)
        if given or [row[heading] for _, row in rows] not in unused
    ]
    return Table(named, rows, delimiter)


def _cells(line: str, delimiter: str) -> list[str]:
    if delimiter == "|":
        cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
        return [_plain(cell) for cell in cells]
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error as error:
        raise ValueError(f"it is not a table that can be read ({error})") from None
    return [cell.strip() for cell in cells]


def _plain(markdown: str) -> str:
    text = markdown.strip().strip("*`").replace("\\|", "|")
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def _read(number: str) -> dict[str, float]:
    """The value under each decimal mark that fits."""
    return {
        mark: float(re.sub(rf"[^\d{mark}eE+-]", "", number).replace(",", "."))
        for mark, style in _STYLES.items()
        if style.fullmatch(number)
    }
