"""From traced calls to the lines of a profile, whose times add up to the untraced time."""

import linecache
import math
import pathlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from perfkit._machine.reads import is_library
from perfkit._measure.timing.lines import Counts, Path, Place, Trace
from perfkit._results import Result
from perfkit._results.explaining.prediction import errors_of
from perfkit._results.profiles.line import COLLECTING, OTHER_LINES, Line, Step
from perfkit._rules.timings import Floats

_MOST_LINES, _LEAST_SHARE = 24, 0.002  # of the time or the memory at the largest size
_HOOK_NS = np.geomspace(10, 3000, 200)  # what one event may have added to a line
_DRIFT = 1.4  # by which that may differ between traces
_LEAST_OWN = 0.05  # of a line's traced time
_ERROR, _HOOK_ERROR = 0.04, 0.1  # of a line's log time, and of the time that was taken out of it
_AROUND = 2  # lines of source on each side
_OURS = str(pathlib.Path(__file__).parents[1])


def lines_of(
    result: Result,
    timed: Mapping[float, Sequence[Trace]],
    weighed: Mapping[float, Trace],
    own_folders: tuple[str, ...] = (),
    keeps_all: bool = False,
) -> list[Line]:
    """With a value for each of the result's sizes, all of which were timed and traced.

    What is installed in `own_folders` counts as the user's code. Small lines are taken together
    unless it `keeps_all`.
    """
    sizes = result.n_range.tolist()
    paths = list(dict.fromkeys(path for size in sizes for trace in timed[size] for path in trace))
    quickest = [np.min([_table(t, paths) for t in timed[size]], axis=0) for size in sizes]
    ns, events, hits = np.transpose(quickest, (2, 1, 0))[:3]  # each is paths x sizes
    unknown = np.full((len(paths), len(Counts._fields)), math.nan)
    memory = [_table(weighed[size], paths) if size in weighed else unknown for size in sizes]
    level, rise, raised, taken = np.transpose(memory, (2, 1, 0))[3:]

    total = result.timings_s[0]
    collecting = total * [sum(c.gc_seconds or [0]) / sum(c.seconds) for c in result.samples[0]]
    own = _without_hook(ns, events, 1e9 * (total - collecting))
    seconds = own * (total - collecting) / own.sum(axis=0)
    shown = _shown_paths(paths, hits, sizes, own_folders)
    groups: dict[tuple[str, int], list[int]] = defaultdict(list)
    for row, path in enumerate(shown):
        groups[path[-1][:2] if path else ("", 0)].append(row)

    def line(rows: list[int], path: Sequence[Place], text: str, inner: Place | None = None) -> Line:
        exact = [row for row in rows if paths[row] == shown[row]] or rows
        hook_share = np.minimum(ns[rows].sum(axis=0) / np.maximum(own[rows].sum(axis=0), 1) - 1, 4)
        errors = np.hypot(errors_of(result, 0), np.hypot(_ERROR, _HOOK_ERROR * hook_share))
        heaviest = rows[seconds[rows, -1].argmax()]
        return Line(
            tuple(map(_step, path)) or (Step("", 0, "", text),),
            inner and _step(inner),
            _source_around(path[-1]) if path else {},
            result.n_range,
            seconds[rows].sum(axis=0),
            hits[exact].sum(axis=0),
            errors,
            events[rows].sum(axis=0),
            seconds[heaviest] / np.maximum(events[heaviest], 1),
            np.maximum(rise[rows].max(axis=0), raised[rows].sum(axis=0)),
            level[rows].max(axis=0),
            taken[rows].sum(axis=0),
        )

    weighed_last = max((i for i, size in enumerate(sizes) if size in weighed), default=-1)
    bytes_ = np.nan_to_num(np.maximum(rise, raised)[:, weighed_last])
    shares = np.maximum(seconds[:, -1] / total[-1], bytes_ / (bytes_.sum() or 1))
    rest, found = groups.pop(("", 0), []), list[Line]()
    for rows in sorted(groups.values(), key=lambda rows: -shares[rows].sum()):
        is_small = len(found) == _MOST_LINES or (found and shares[rows].sum() < _LEAST_SHARE)
        if is_small and not keeps_all:
            rest += rows
            continue
        heaviest = max(rows, key=lambda row: seconds[row, -1])
        is_inside = paths[heaviest] != shown[heaviest]
        is_most = 3 * seconds[heaviest, -1] > seconds[rows, -1].sum()
        inner = paths[heaviest][-1] if is_inside and is_most else None
        found.append(line(rows, shown[heaviest], "", inner))
    if rest:
        found.append(line(rest, (), OTHER_LINES))
    if collecting.any():
        nothing, errors = np.zeros(len(sizes)), np.hypot(errors_of(result, 0), 4 * _ERROR)
        columns = collecting, nothing, errors, *[nothing] * 5
        found.append(Line((Step("", 0, "", COLLECTING),), None, {}, result.n_range, *columns))
    return found


def has_source(trace: Trace) -> bool:
    return any(path[-1].text for path in trace if not path[-1].file.startswith(_OURS))


def _table(trace: Trace, paths: Sequence[Path]) -> Floats:
    nothing = [0] * len(Counts._fields)
    return np.array([trace.get(path, nothing) for path in paths], float)


def _without_hook(ns: Floats, events: Floats, untraced_ns: Floats) -> Floats:
    """Each event is taken to have added the same: as much as explains the traced total."""

    def less(each: Floats | float) -> Floats:
        return np.asarray(np.maximum(ns - each * events, _LEAST_OWN * ns))

    misses = np.log([less(each).sum(axis=0) / untraced_ns for each in _HOOK_NS]) ** 2
    usual = _HOOK_NS[misses.sum(axis=1).argmin()]
    return less(np.clip(_HOOK_NS[misses.argmin(axis=0)], usual / _DRIFT, usual * _DRIFT))


def _shown_paths(
    paths: Sequence[Path], hits: Floats, sizes: Sequence[float], own: tuple[str, ...]
) -> list[Path]:
    """Up to the line that each is counted for.

    A library's line stands for itself only if the loop that grows with the size is the library's
    own. Where the user's line runs ever more often, that line is the one to change.
    """
    smaller = max(np.searchsorted(sizes, sizes[-1] / 4, "right") - 1, 0)
    grows = {path for path, row in zip(paths, hits, strict=True) if row[-1] > 2 * row[smaller] + 8}
    ran = {path for path, row in zip(paths, hits, strict=True) if row.any()}  # unlike a def

    @cache
    def shown(path: Path) -> Path:
        if not path or path[-1].file.startswith(_OURS):
            return path and shown(path[:-1])
        callers = (path[:depth] for depth in range(1, len(path)))
        is_loop = path in grows and grows.isdisjoint(callers)
        is_first = not shown(path[:-1])
        file = path[-1].file
        stands = is_loop or is_first or file.startswith(own) or not is_library("", file)
        return path if stands and path in ran and path[-1].text else shown(path[:-1])

    return [shown(path) for path in paths]


def _step(place: Place) -> Step:
    return Step(*place, place.text)


def _source_around(place: Place) -> dict[int, str]:
    numbers = range(max(place.number - _AROUND, 1), place.number + _AROUND + 1)
    texts = {number: linecache.getline(place.file, number) for number in numbers}
    return {number: text.rstrip() for number, text in texts.items() if text}
