"""A result as a long table, with one row for each raw sample."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from operator import call, itemgetter
from typing import Any

from perfkit._formats.limits import MOST_CELLS, too_many
from perfkit._formats.source import Source, lines_of
from perfkit._machine.facts import Machine
from perfkit._machine.strict_json import whole
from perfkit._results import Process, Result, ResultWarning, Samples
from perfkit._results.cases import Cases
from perfkit._results.map import Map
from perfkit._results.samples import USAGE

_PER_SIZE = ("work", "flops", "bytes")
_NUMBERS = ("size", "seconds", "visit", "round", "error_s", *_PER_SIZE, "peak_bytes", "noise_band")
COLUMNS = ("kernel", *_NUMBERS, "host")
# Older files lack these. They come last, after a map's y, so that no other column has moved.
# "rows" counts those of the whole file, and so shows when it is cut short.
LATER_COLUMNS = (
    "process", "process_started", *USAGE[:3], "data_bytes", "dtype", *USAGE[3:], "rows",
)  # fmt: skip
_TEXTS = ("kernel", "host", "process", "dtype", "case")
_CELL = ("kernel", "size")
_PER_SAMPLE = ("seconds", "visit", "round", "process", "process_started", *USAGE)
_SHARED = {*COLUMNS, *LATER_COLUMNS, "y", "case"} - {*_PER_SAMPLE}

# The rows that agree in all shared columns: those columns, the first "line", and as "values" the
# per-sample columns of one row after another.
_Block = dict[str, Any]

# What a spreadsheet may take for a formula. A leading quote counts too, so quoting can be undone.
_NEEDS_QUOTE = re.compile(r"[=+\-@'\s]")
_NUMBER = re.compile(r"[+-]?(\d++\.?\d*|\.\d+)([eE][+-]?\d+)?")
_SWAPPED_MARKS = str.maketrans(",.", ".,")
# Before a colon, the name is a key of perfkit's JSON.
_HEADER = re.compile(r'^(?=.*\bnoise[_ ]band\b(?!":)).*?([,;\t])', re.M | re.I)

_LOSS = ResultWarning(
    "This result was read from CSV, which keeps neither the sweep's warnings nor most facts about "
    "the machine. Save as .json to keep everything.",
    "csv",
)


def write(result: Result | Map | Cases) -> str:
    if isinstance(result, Map):
        parts = zip(result.y_range.tolist(), result.slices, strict=True)
        key, rows = ["y"], [row for y, each in parts for row in _rows(each, y)]
    elif isinstance(result, Cases):
        key, rows = (
            ["case"],
            [r for case, each in result.items() for r in _rows(each, as_text(case))],
        )
    else:
        key, rows = [], list(_rows(result))
    csv.writer(text := io.StringIO()).writerows(
        [[*COLUMNS, *key, *LATER_COLUMNS], *([*row, len(rows)] for row in rows)]
    )
    return text.getvalue()


def as_text(label: str) -> str:
    """`label` in a form that no spreadsheet will evaluate."""
    return f"'{label}" if _NEEDS_QUOTE.match(label) else label


def _rows(result: Result, *part: float | str) -> Iterator[list[Any]]:
    per_size = [getattr(result, name) for name in _PER_SIZE]
    for row, label in enumerate(result.labels):
        for index, size in enumerate(result.n_range.tolist()):
            cell = result.samples[row][index]
            peak = math.nan if result.peak_bytes is None else result.peak_bytes[row, index].item()
            shared = [
                cell.error,
                *(None if values is None else values[index].item() for values in per_size),
                None if math.isnan(peak) else peak,
                result.noise_band,
                as_text(result.machine.host),
            ]
            for place in range(max(len(cell), 1)):  # a skipped kernel keeps a row with no time
                own = [v[place] if v else None for v in (cell.seconds, cell.visits, cell.rounds)]
                used = [v[place] if (v := getattr(cell, name)) else None for name in USAGE]
                used[3:3] = [cell.data_bytes, as_text(cell.dtype or "")]
                name, started = cell.processes[place] if cell.processes else ("", None)
                yield [as_text(label), size, *own, *shared, *part, as_text(name), started, *used]


def recognises(source: Source) -> bool:
    return bool(_HEADER.search(source.text, 0, 4096)) and not source.opens_as_json


def read(source: Source) -> Result | Map | Cases:
    blocks, warnings = _blocks(source.text), [_LOSS, *source.warnings]
    if not blocks:
        raise ValueError("it has a header but no rows")
    count, saved = sum(block["count"] for block in blocks), blocks[0]["rows"]
    if saved is not None and count < saved:
        text = f"The file has only {count:,} of the {saved:,.0f} rows that were saved."
        warnings.insert(0, ResultWarning(f"{text} It may be cut short.", "cut short"))
    keys = blocks[0].keys() & {"y", "case"}
    if len(keys) > 1:
        raise ValueError("it has both the column 'y' of a map and the column 'case'")
    parts: dict[Any, list[_Block]] = {}
    for block in blocks:
        parts.setdefault(block[min(keys)] if keys else None, []).append(block)
    # What perfkit saves has a row for each cell, and loads at any size.
    cells = sum(math.prod(len({b[k] for b in own}) for k in _CELL) for own in parts.values())
    if cells > max(MOST_CELLS, len(blocks)):
        raise too_many(f"its {cells:,} cells, not all of them with a row,")
    sweeps = {key: _sweep(own, warnings) for key, own in parts.items()}
    if "y" in keys:
        return Map(list(sweeps), sweeps.values(), warnings=warnings)
    return Cases(sweeps) if keys else sweeps[None]


def _sweep(blocks: list[_Block], warnings: list[ResultWarning]) -> Result:
    cells: dict[tuple[str, float], list[_Block]] = {}
    by_size: dict[float, list[_Block]] = {}
    for block in _with_retyped_labels_mended(blocks):
        cells.setdefault((block["kernel"], block["size"]), []).append(block)
        by_size.setdefault(block["size"], []).append(block)
    labels = list(dict.fromkeys(label for label, _ in cells))
    table = [[cells.get((label, size), []) for size in by_size] for label in labels]
    per_size = {name: [_agreed(group, name) for group in by_size.values()] for name in _PER_SIZE}
    peaks = [[_agreed(cell, "peak_bytes") for cell in line] for line in table]
    given: dict[str, Any] = {k: v for k, v in per_size.items() if v.count(None) < len(v)}
    if any(block["peak_bytes"] is not None for block in blocks):
        given["peak_bytes"] = [[math.nan if n is None else n for n in line] for line in peaks]
    return Result(
        labels,
        list(by_size),
        [[_samples(cell) for cell in line] for line in table],
        noise_band=_agreed(blocks, "noise_band"),
        machine=Machine(host=_agreed(blocks, "host")),
        warnings=warnings,
        **given,
    )


def _with_retyped_labels_mended(blocks: list[_Block]) -> list[_Block]:
    """A saved label has a row at every size. One that has not may differ by a stray space."""
    sizes = Counter(label for label, _ in {(block["kernel"], block["size"]) for block in blocks})
    usual = {" ".join(label.split()): label for label, _ in reversed(sizes.most_common())}
    for block in blocks:
        if sizes[block["kernel"]] < sizes[twin := usual[" ".join(block["kernel"].split())]]:
            block["kernel"] = twin
    return blocks


def _blocks(text: str) -> list[_Block]:
    """The rows, with what they repeat parsed once, since a large file is mostly that."""
    header = _HEADER.search(text)
    assert header is not None
    above, delimiter = text.count("\n", 0, header.start()), header[1]
    lines = csv.reader(lines_of(text, header.start()), delimiter=delimiter, skipinitialspace=True)
    decimal_comma = delimiter != "," and bool(re.search(rf"{delimiter}\"?0,\d", text))
    blocks: dict[tuple[str, ...], _Block] = {}
    try:
        names = _checked_names(next(lines))
        missing = [name for name in LATER_COLUMNS if name not in names]
        width, names, padding = len(names), names + missing, [""] * len(missing)
        shared = [name for name in names if name in _SHARED]
        shared_cells, own_cells = (itemgetter(*map(names.index, n)) for n in (shared, _PER_SAMPLE))
        parsers = [lru_cache(4096)(partial(_value, name, decimal_comma)) for name in _PER_SAMPLE]
        # Times seldom repeat, and `float` alone reads them several times faster.
        quick = [
            float if name in ("seconds", "cpu_seconds") and not decimal_comma else parse
            for name, parse in zip(_PER_SAMPLE, parsers, strict=True)
        ]
        for line in lines:
            if len(line) != width or not line[0]:
                if not "".join(line).strip():
                    continue
                if len(line) != width:
                    raise ValueError(f"there are {len(line)} cells under {width} headings")
            line += padding
            if (block := blocks.get(key := shared_cells(line))) is None:
                block = {n: _value(n, decimal_comma, c) for n, c in zip(shared, key, strict=True)}
                blocks[key] = block = block | {"line": above + lines.line_num, "values": []}
            block["count"] = block.get("count", 0) + 1
            values = _parsed(own_cells(line), quick, parsers)
            if values[0] is not None:
                block["values"] += values
    except (csv.Error, ValueError) as error:
        raise ValueError(f"at line {above + lines.line_num}, {error}") from None
    return list(blocks.values())


def _parsed(cells: tuple[str, ...], quick: list[Any], careful: list[Any]) -> list[Any]:
    try:
        return list(map(call, quick, cells))
    except ValueError:
        if cells[0]:  # the file has no CPU times, and an exception in each row would be slow
            quick[1:] = careful[1:]
    return list(map(call, careful, cells))


def _checked_names(headings: list[str]) -> list[str]:
    names = [name.strip().lower().replace(" ", "_") for name in headings]
    if wrong := [name for name in COLUMNS if names.count(name) != 1]:
        raise ValueError(f"the column {wrong[0]!r} is missing or repeated")
    if twice := [name for name in (*LATER_COLUMNS, "y", "case") if names.count(name) > 1]:
        raise ValueError(f"the column {twice[0]!r} is repeated")
    return names


def _value(column: str, decimal_comma: bool, cell: str) -> str | float | None:
    if column in _TEXTS:
        return cell.removeprefix("'")
    if not (text := cell.strip()):
        if column in ("size", "y", "noise_band"):
            raise ValueError(f"{column} is empty")
        return None
    # A point may then group thousands, so it is refused, but for one before an exponent.
    if decimal_comma and not ("." in text and "e" in text.lower()):
        text = text.translate(_SWAPPED_MARKS)
    if not _NUMBER.fullmatch(text):
        where = " in a file with decimal commas" if decimal_comma else ""
        raise ValueError(f"{column} is {cell!r}, which is not a plain number{where}")
    return whole(text) if text.lstrip("+-").isdigit() else float(text)


def _agreed(blocks: list[_Block], column: str) -> Any:
    for block in blocks:
        if block[column] != blocks[0][column]:
            raise ValueError(
                f"{column} is {blocks[0][column]!r} at line {blocks[0]['line']} but "
                f"{block[column]!r} at line {block['line']}; a file holds one sweep"
            )
    return blocks[0][column] if blocks else None


def _samples(blocks: list[_Block]) -> Samples:
    timed = [block for block in blocks if block["values"]]
    if not timed:
        return Samples()
    values = [value for block in timed for value in block.pop("values")]
    columns = {name: values[i :: len(_PER_SAMPLE)] for i, name in enumerate(_PER_SAMPLE)}

    def column(name: str) -> Any:
        empty = columns[name].count("" if name in _TEXTS else None)
        if 0 < empty < len(columns[name]):
            raise ValueError(f"some rows have a {name} and others do not")
        return None if empty else columns[name]

    def counts(name: str) -> list[int] | None:
        if (numbers := column(name)) and any(number % 1 for number in numbers):
            raise ValueError(f"every {name} must be a whole number")
        return numbers and list(map(int, numbers))

    error, data_bytes, dtype = (_agreed(timed, name) for name in ("error_s", "data_bytes", "dtype"))
    try:
        processes = list(map(cache(Process), columns["process"], columns["process_started"]))
        if any(not name and started is not None for name, started in set(processes)):
            raise ValueError("process is empty or missing, although process_started is given")
        processes = column("process") and processes
        times, visits, rounds = column("seconds"), counts("visit"), counts("round")
        used = {name: column(name) for name in USAGE} | {"data_bytes": data_bytes, "dtype": dtype}
        return Samples(times, visits, rounds, error, processes, **used)
    except ValueError as cause:
        first = blocks[0]
        where = f"{first['kernel']!r} at size {first['size']} (from line {first['line']})"
        raise ValueError(f"for {where}, {cause}") from None
