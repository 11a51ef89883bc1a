"""The lines that gained or lost the time of a row: a profile of each side, matched."""

import linecache
import math
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import NamedTuple

from perfkit._diff.pair import SIDES, Pair, SideFailed
from perfkit._diff.pairing import new_sampler, time_row
from perfkit._diff.survey import Row
from perfkit._measure.profiling.attribution import has_source, lines_of
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.suites.entries import families
from perfkit._measure.timing.lines import Counts, Place, Trace
from perfkit._results import Result, ResultWarning, Samples
from perfkit._results.comparing.changes import Change
from perfkit._results.comparing.line_changes import LineChange
from perfkit._results.comparing.sides import Side
from perfkit._results.profiles.line import OTHER_LINES, Line

_MOST_ROWS = _MOST_LINES = 5
_TRACES, _VISIT_S = (2, 7), 0.3  # of each side at a size: the fewest, and the most in that time
_TRACING_COST = 30  # over a plain call, at worst
_LEAST_SHARE = 0.1  # of the row's change


class _Seen(NamedTuple):
    """A line on one side."""

    file: str  # as both sides name it
    line: Line
    seconds: float


def changed_lines(
    pair: Pair, rows: Sequence[Row], changes: Iterable[Change], sides: Sequence[Side] = ()
) -> tuple[tuple[LineChange, ...], list[ResultWarning]]:
    """For the largest changes. One row stands for all sizes and parameters of its benchmark."""
    moved = {(c.label, c.size): c for c in changes if c.outcome in ("slower", "faster")}
    waiting = []
    for by_size in _by_size(rows):
        sizes = [size for size, row in by_size.items() if (row.label, row.size) in moved]
        if sizes:
            row, smaller = by_size[max(sizes)], sorted(n for n in by_size if n <= max(sizes))
            waiting.append((moved[row.label, row.size], {n: by_size[n] for n in smaller}))
    waiting.sort(key=lambda each: -abs(math.log(each[0].ratio)))
    lines, notes = list[LineChange](), []
    folders = [_folders(pair, side, sides) for side in SIDES]
    kin: dict[str, tuple[Change, dict[float, Row]]] = {}
    for change, by_size in waiting:
        entry = next(iter(by_size.values())).entry
        kin.setdefault(entry.name if entry else change.label, (change, by_size))
    for change, by_size in [*kin.values()][:_MOST_ROWS]:
        try:
            pair.require([row.entry for row in by_size.values() if row.entry])
            found = list(_explained(change, _profiles(pair, by_size, folders), folders))
            why = "no line of Python stands out"
        except (SideFailed, RuntimeError) as error:
            found, why = [], f"it could not be traced: {error}"
        lines += found
        notes += [ResultWarning(f"For {change.label!r}, {why}.", "unseen", [change.label])] * (
            not found
        )
    pair.close()
    return tuple(lines), notes


def _by_size(rows: Sequence[Row]) -> list[dict[float, Row]]:
    by_label = {row.label: row for row in rows}
    found = [
        {size: by_label.pop(entry.label) for size, entry in family.entries.items()}
        for family in families(row.entry for row in rows if row.entry)
    ]
    return found + [{row.size: row for row in rows if row.label == label} for label in by_label]


def _folders(pair: Pair, side: int, sides: Sequence[Side]) -> tuple[str, ...]:
    """Where the code is that differs between the sides."""
    if (version := pair.versions[side]).tree:
        return str(version.checkout), str(version.view)
    return tuple(
        path for name, path in sides[side].imported.items() if name in sides[side].versions
    )


def _profiles(
    pair: Pair, by_size: dict[float, Row], folders: Sequence[tuple[str, ...]]
) -> list[list[Line]]:
    cells: list[list[Samples]] = [[], []]
    traces: list[dict[float, list[Trace]]] = [{n: [] for n in by_size} for _ in SIDES]
    for size, row in by_size.items():
        time_row(sampler := new_sampler(Budget()), pair, row, "why", _VISIT_S / 3)
        for side in SIDES:
            cells[side].append(sampler.table.cell(side, row.size))
            pair.ask(side, *row.preparation)
        visit = Budget(_VISIT_S * len(SIDES))
        for count in range(_TRACES[1]):
            for side in SIDES if count < _TRACES[0] or visit.left() > 0 else ():
                plain = pair.ask(side, _TRACING_COST * row.patience, "trace")
                trace = {tuple(Place(*p) for p in path): Counts(*c) for path, c in plain}
                traces[side][size].append(trace)
    if not all(has_source(own[max(by_size)][0]) for own in traces):
        return [[], []]
    results = (Result(["kernel"], list(by_size), [own]) for own in cells)
    return [
        lines_of(r, t, {}, own, True) for r, t, own in zip(results, traces, folders, strict=True)
    ]


def _explained(
    change: Change, profiles: Sequence[list[Line]], folders: Sequence[tuple[str, ...]]
) -> Iterator[LineChange]:
    """The shares are the traces', and the totals are those that were confirmed."""
    before, after = (
        [
            _Seen(_named(line.file, own), line, total * line.seconds[-1] / _total(lines))
            for line in lines
            if line.text != OTHER_LINES
        ]
        for lines, own, total in zip(
            profiles, folders, (change.before_s, change.after_s), strict=True
        )
    )
    whole, found = change.after_s - change.before_s, []
    for old, new in _matched(before, after):
        was, now = (each.seconds if each else 0.0 for each in (old, new))
        doubt = math.hypot(*(each.seconds * each.line._errors[-1] for each in (old, new) if each))
        if (now - was) / whole >= _LEAST_SHARE and (abs(now - was) > 2 * doubt or not was * now):
            shown = new or old
            assert shown
            growths = (each and each.line.growth for each in (old, new))
            place = shown.file, shown.line.number, shown.line.text
            found.append(LineChange(change.label, change.size, *place, was, now, *growths))
    yield from sorted(found, key=lambda each: -abs(each.after_s - each.before_s))[:_MOST_LINES]


def _total(lines: Sequence[Line]) -> float:
    return float(sum(line.seconds[-1] for line in lines))


def _named(file: str, folders: tuple[str, ...]) -> str:
    path = Path(file)
    for folder in map(Path, folders):
        if path.is_relative_to(folder):
            is_package = folder.name not in ("code", "view")
            return path.relative_to(folder.parent if is_package else folder).as_posix()
    return path.name


def _matched(
    before: list[_Seen], after: list[_Seen]
) -> Iterator[tuple[_Seen | None, _Seen | None]]:
    """A line is the one in its place in the file's diff, or else one with its text that moved."""

    def is_in_place(old: _Seen, new: _Seen) -> bool:
        numbers = _new_numbers(old.line.file, new.line.file) if old.file == new.file else {}
        return numbers.get(old.line.number) == new.line.number

    for is_alike in (is_in_place, lambda old, new: old.line.text == new.line.text):
        for old in list(before):
            if new := next((each for each in after if is_alike(old, each)), None):
                before.remove(old)
                after.remove(new)
                yield old, new
    yield from ((old, None) for old in before)
    yield from ((None, new) for new in after)


@cache
def _new_numbers(old: str, new: str) -> dict[int, int]:
    """An edited line is still itself if as many lines replaced its block."""
    texts = ([line.strip() for line in linecache.getlines(file)] for file in (old, new))
    was, now = texts
    return {
        start + step + 1: new_start + step + 1
        for _, start, end, new_start, new_end in SequenceMatcher(None, was, now).get_opcodes()
        if end - start == new_end - new_start
        for step in range(end - start)
    }
