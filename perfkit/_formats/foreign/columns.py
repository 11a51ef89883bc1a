"""What each column of a plain table holds, by its heading and its cells."""

import re
from collections import Counter
from dataclasses import dataclass

from perfkit._formats.foreign.names import as_number, is_size_name, some
from perfkit._formats.foreign.records import SECONDS
from perfkit._formats.foreign.tables import Table, is_missing, unit_of
from perfkit._formats.source import Asked

NOT_A_TIME = "?"

_UNIT = re.compile(r"(?:(.*?)(?:[\s_]+in\s+|[\s_/]+|\s*[(\[]))??((?:ops/)?[^\W\d_]+(?:/op)?)[)\]]?")
_OTHER_UNIT = re.compile(r"(/s|[kmg]i?b_s|per[ _]sec\w*|flops|[)\]])$", re.I)
_KERNEL = re.compile(
    r"(kernel|impl|implementation|name|method|algo|algorithm|function|benchmark|variant|label"
    r"|library|command)s?( ?name)?"
)
_REPEAT = re.compile(r"run|rep|repeat|repetition|trial|sample|iteration|round|index")
_ERROR = re.compile(r"stderr|std err(or)?|standard error|sem?")
_DATE = re.compile(r"date|time ?stamp")
_TIME_WORDS = {"time", "times", "timing", "duration", "elapsed", "latency", "runtime"}
_FILLERS = {"clock", "taken", "spent"}
# Of several figures for one kernel, the earliest of these is its time.
_MAIN_FIGURES = ("", "wall", "real", "median", "mean", "avg", "average")
_SPREAD = re.compile(r"std|stdev|stddev|sd|dev|var|variance|err|error|stderr|sem|iqr|mad|ci\d*")
_FIGURE = re.compile(
    "|".join([*_MAIN_FIGURES[1:], _SPREAD.pattern, "cpu|user|sys|system"])
    + r"|min|max|best|worst|low(er)?|high|upper|p\d[\d.]*|q[13]|(run|trial|rep)\d+"
)
_OUTCOME = re.compile(
    rf"(.* )?({_SPREAD.pattern}|min|max|iterations|speedup|ratio|relative|misses|percent|cycles"
    r"|instructions|accuracy|loss|checksum|(mem|memory|rss|allocs|allocated|throughput|gflops)\b.*)"
)
_WIDEST_COUNTER = 1.25  # how much a counter may differ between repeats of one benchmark


@dataclass
class Columns:
    """Headings by their role."""

    times: list[str]
    settings: list[str]
    unused: list[str]
    kernel: str | None
    error: str | None
    unit: str | None


def title_and_unit(heading: str) -> tuple[str, str]:
    """Splits "numpy (ms)", "time_ns", "elapsedMs" or "seconds"."""
    text = re.sub(r"(?<=[a-z]{2})(?=[NUM]s$|Sec(onds)?$)", "_", heading[:200])
    text = re.sub(r"[ _]per[ _]op$", "/op", text)
    is_rate = text.lower().rstrip(")]").endswith(("/s", "b_s")) and "ops/" not in text.lower()
    if (match := _UNIT.fullmatch(text)) and _is_time_unit(match[2]) and not is_rate:
        return match[1] or "", match[2].lower()
    return heading, NOT_A_TIME if _OTHER_UNIT.search(text) else ""


def names_kernels(heading: str) -> bool:
    return bool(_KERNEL.fullmatch(_words(heading)))


def names_times(heading: str) -> bool:
    words = _words(heading).split()
    if _is_time_unit(title_and_unit(heading)[1]) or words in (["mean"], ["median"], ["avg"]):
        return True
    rest = [word for word in words if not _FIGURE.fullmatch(word) and word not in _FILLERS]
    # time_cpu may stand beside time_gpu.
    return 0 < len(rest) <= 2 and rest[-1] in _TIME_WORDS and words[-1] != "cpu"


def find_columns(table: Table, asked: Asked) -> Columns:
    words = {heading: _words(heading) for heading in table.headings}
    units = {heading: _cell_units(table, heading) for heading in words}
    numeric = {h: None for h in words if units[h] is not None}
    error = next((h for h in words if _ERROR.fullmatch(words[h])), None)
    timed = [h for h in words if h not in (error, asked.size) and _holds_times(table, h, units[h])]
    # Beside a clear column of times, these are a sequence length or a date.
    timed = [h for h in timed if h not in ("S", "Ns", "day", "Day")] or timed
    if unknown := [name for name in asked.time if name not in words]:
        raise ValueError(f"time= names {unknown[0]!r}, but the columns are {some(words, 20)}")
    if not (times := list(asked.time) or _main_times(timed)):
        choices = timed or [h for h in numeric if not is_size_name(h)] or list(words)
        raise ValueError(
            f"it is not plain which of {some(choices, 20)} hold times; name one or a list of them, "
            f"as in time={choices[0]!r}, or give the only such column a heading like 'time (ms)'"
        )
    table.learn_decimal_mark({*times, *numeric})
    taken = {error, *times, *(h for h in timed if _split(h)[1])}
    rest = [h for h in words if h not in taken and not _DATE.fullmatch(words[h])]
    kernel = next(filter(names_kernels, rest), None)
    unit = next((h for h in rest if _holds_units(table, h)), None)
    repeats = [h for h in rest if _REPEAT.fullmatch(words[h]) and _numbers_rows(table, h)]
    rest = [h for h in rest if h not in (kernel, unit, *repeats)]
    above = ""
    for _, row in table.rows if kernel else ():  # people name a kernel once, above empty cells
        row[kernel or ""] = above = row[kernel or ""] or above
    keys = [kernel or "", *(h for h in rest if h not in numeric or h in (asked.size, *asked.where))]
    # A column with many values comes last, or the true parameters would seem to follow from it.
    values = {h: len({row[h] for _, row in table.rows}) for h in rest if h not in keys}
    # While the size is in doubt, no column is taken to follow from another.
    known = keys if asked.size or any(map(is_size_name, values)) else keys.copy()
    for heading in sorted(values, key=lambda h: (not is_size_name(h), values[h])):
        if _was_chosen(table, heading, known, repeats, is_time=heading in timed):
            keys.append(heading)
    error = error if len(times) == 1 else None
    used = {*times, *keys, *repeats, unit, error}
    unused, settings = [h for h in words if h not in used], [h for h in rest if h in keys]
    return Columns(times, settings, unused, kernel, error, unit)


def _was_chosen(
    table: Table, column: str, keys: list[str], repeats: list[str], is_time: bool
) -> bool:
    """Whether a column of numbers is a parameter, by the rows that agree in the others so far."""
    groups: dict[object, set[str]] = {}
    for _, row in table.rows:
        groups.setdefault(tuple(map(row.get, keys)), set()).add(row[column])
    first, *others = groups.values()
    is_swept = len(first) > 1 and all(group == first for group in others)
    if column.lower() in ("n", "size", "threads") or (is_swept and others):
        return True
    if _OUTCOME.fullmatch(_words(column)) or (is_time and others):
        return False
    told_apart = {tuple(map(row.get, keys + repeats)) for _, row in table.rows}
    if is_swept or len(told_apart) == len(table.rows) or all(g == first for g in others):
        return is_swept or all(group == first for group in others)
    numbers = [[abs(as_number(table.parameter(c)) or 0) for c in g] for g in groups.values()]
    return any(max(each) > _WIDEST_COUNTER * min(each) for each in numbers)


def _words(heading: str) -> str:
    title = re.sub(r"(?<=[a-z])(?=[A-Z])|[(\[].*", " ", title_and_unit(heading)[0][:200])
    return " ".join(title.lower().replace("_", " ").split())


def _is_time_unit(unit: str) -> bool:
    return (
        unit.lower() != "min" and unit.lower().removeprefix("ops/").removesuffix("/op") in SECONDS
    )


def _holds_times(table: Table, column: str, cell_units: set[str] | None) -> bool:
    if cell_units is not None:
        return names_times(column) or any(map(_is_time_unit, cell_units))
    # Words under "b (ms)" are faults to report, and not the labels of another column's times.
    title, unit = title_and_unit(column)
    is_filled = any(row[column] for _, row in table.rows)
    return bool(title) and _is_time_unit(unit) and is_filled and not names_kernels(column)


def _numbers_rows(table: Table, column: str) -> bool:
    cells = {row[column].removesuffix(".0") for _, row in table.rows} - {""}
    if not all(re.fullmatch(r"[0-9]{1,9}", cell) for cell in cells):
        return False
    return len(cells) == len(table.rows) > 2 or max(map(int, cells), default=0) <= 2 * len(cells)


def _cell_units(table: Table, column: str) -> set[str] | None:
    """The units after a column's numbers; None if most of its cells are not numbers."""
    cells = Counter(row[column] for _, row in table.rows)
    units = {cell: unit for cell in cells if (unit := unit_of(cell)) is not None}
    filled = sum(count for cell, count in cells.items() if not is_missing(cell))
    return set(units.values()) if 2 * sum(map(cells.__getitem__, units)) >= filled > 0 else None


def _holds_units(table: Table, column: str) -> bool:
    is_named = _words(column).endswith(("unit", "units"))
    return is_named and all(_is_time_unit(row[column]) for _, row in table.rows)


def _split(heading: str) -> tuple[str, list[str]]:
    """Whose time it is, and which figure of it: "numpy_cpu_time" gives "numpy" and ["cpu"]."""
    title = _words(heading) + "".join(re.findall(r"[(\[].*", title_and_unit(heading)[0]))
    words = [word for word in title.split() if word not in _TIME_WORDS | _FILLERS]
    figures = []
    while words and _FIGURE.fullmatch(words[-1]):
        figures.append(words.pop())
    return " ".join(words), figures


def _main_times(timed: list[str]) -> list[str]:
    """One column for each kernel, without its other figures. None if the headings leave doubt."""
    owners: dict[str, list[str]] = {}
    for heading in timed:
        owners.setdefault(_split(heading)[0], []).append(heading)
    ranks = {figure: place for place, figure in enumerate(_MAIN_FIGURES)}

    def rank(heading: str) -> tuple[int, bool]:
        worst = max(ranks.get(figure, len(ranks)) for figure in _split(heading)[1] or [""])
        return worst, not title_and_unit(heading)[1]

    kept = []
    for owner, own in owners.items():
        best, (first, _, rest) = min(own, key=rank), owner.partition(" ")
        if not owner and _split(best)[1] in ([], ["wall"]):  # beside it, others are parts of it
            return [best]
        # std_numpy may be a statistic, whereas std_sort is a kernel.
        is_twin = _SPREAD.fullmatch(first) and any(f"{f} {rest}" in owners for f in ranks)
        has_no_main = len(own) > 1 and rank(best)[0] == len(ranks)
        if is_twin or has_no_main or (not owner and len(own) > 1 and len(owners) > 1):
            return []
        kept.append(best)
    return kept
