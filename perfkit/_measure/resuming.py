"""Measuring more of a sweep that ran in this process."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from perfkit._machine.threads import get_num_threads
from perfkit._measure.events import Listener
from perfkit._measure.grid import Grid, distance
from perfkit._measure.job import Job
from perfkit._results import Result, Samples
from perfkit._results.units import format_ratio, format_size, format_sizes

Runner = Callable[[Job, Sequence[int | None], Sequence[Listener], float], list[Result]]

# Kept beside a result's fields, so that saving, pickling and `replace` all leave it behind.
_ORIGIN = "_origin"
_CLOSEST_SIZES = 0.02
_MOST_DRIFT = 1.25


def link(result: Result, run: Runner, job: Job, threads: int | None) -> None:
    """Remember how `result` was measured. A job holds functions, and none of their inputs."""
    vars(result)[_ORIGIN] = run, job, threads


def inherit(copy: Result, original: Result) -> Result:
    """Give a changed copy of a result the original's link."""
    if _ORIGIN in vars(original):
        link(copy, *vars(original)[_ORIGIN])
    return copy


def can_resume(result: Result) -> bool:
    return _ORIGIN in vars(result)


def measure_more(
    result: Result, low: float, high: float, budget: float | None, listener: Listener
) -> Result:
    """`result` with further samples at the sizes from `low` to `high`."""
    run, job, threads = vars(result)[_ORIGIN]
    if threads is None and get_num_threads() != result.machine.threads:
        raise RuntimeError(
            f"the sweep ran with {result.machine.threads} threads, but there are now "
            f"{get_num_threads()}; call set_num_threads({result.machine.threads}) first"
        )
    inside = (low <= result.n_range) & (result.n_range <= high)
    timed = np.isfinite(result.timings_s[:, inside])
    sizes = result.n_range[inside][timed.any(axis=0)].tolist()
    # A kernel that was skipped here was too slow or failed, and is not tried again.
    kernels = np.flatnonzero(timed[:, timed.any(axis=0)].all(axis=1)).tolist()
    if not sizes or not kernels:
        raise ValueError(
            f"no kernel was timed at every size from {format_size(low)} to {format_size(high)}"
        )
    grid = Grid(tuple(sizes), job.grid.refine, job.grid.multiple_of)
    added = (grid.between(a, b) for a, b in pairwise(sizes) if distance(a, b) > _CLOSEST_SIZES)
    grid = replace(grid, given=tuple(sorted({*sizes, *(n for n in added if n is not None)})))
    chosen = {
        name: tuple(getattr(job.subject, name)[k] for k in kernels)
        for name in ("labels", "kernels", "setups")
    }
    part = replace(job, subject=replace(job.subject, **chosen), grid=grid, budget=budget)
    (more,) = run(part, [threads], [listener], job.subject.clock())
    return inherit(merged(result, more), result)


def merged(old: Result, new: Result) -> Result:
    """Both sets of samples. The new visits and rounds are numbered after the old ones."""
    timed = new.n_range[np.isfinite(new.timings_s).any(axis=0)].tolist()
    if not timed:
        return old
    sizes = sorted({*old.n_range.tolist(), *timed})
    before, after = _cells(old), _cells(new)
    # One shift for all kernels, since equal rounds are what pairs their times.
    visits = 1 + max(max(cell.visits or [0]) for cell in before.values())
    rounds = 1 + max(max(cell.rounds or [0]) for cell in before.values())

    def joined(label: str, size: float) -> Samples:
        a, b = (cells.get((label, size), Samples()) for cells in (before, after))
        if not b:
            return a
        return Samples(
            a.seconds + b.seconds,
            [*(a.visits or ()), *(visit + visits for visit in b.visits or ())],
            [*(a.rounds or ()), *(round_ + rounds for round_ in b.rounds or ())],
        )

    amounts: dict[str, Any] = {}
    for name in ("work", "flops", "bytes"):
        if getattr(old, name) is not None:
            known = {**_by_size(new, getattr(new, name)), **_by_size(old, getattr(old, name))}
            amounts[name] = [known[size] for size in sizes]
    if old.peak_bytes is not None:
        peaks = {**_peaks(new), **_peaks(old)}
        amounts["peak_bytes"] = [[peaks.get((k, n), math.nan) for n in sizes] for k in old.labels]
    notes = [f"Measuring more at {format_sizes(timed)}: {text}" for text in new.warnings]
    return replace(
        old,
        n_range=np.array(sizes),
        samples=tuple(tuple(joined(label, size) for size in sizes) for label in old.labels),
        warnings=tuple(dict.fromkeys([*old.warnings, *notes, *_drifts(old.labels, before, after)])),
        **amounts,
    )


_Cells = dict[tuple[str, float], Samples]


def _cells(result: Result) -> _Cells:
    return {
        (label, size): cell
        for label, row in zip(result.labels, result.samples, strict=True)
        for size, cell in zip(result.n_range.tolist(), row, strict=True)
    }


def _by_size(result: Result, values: Any) -> dict[float, float]:
    return dict(zip(result.n_range.tolist(), values.tolist(), strict=True))


def _peaks(result: Result) -> dict[tuple[str, float], float]:
    assert result.peak_bytes is not None
    return dict(zip(_cells(result), result.peak_bytes.ravel().tolist(), strict=True))


def _drifts(labels: Sequence[str], before: _Cells, after: _Cells) -> list[str]:
    """The code or the machine may have changed since the first sweep."""
    found = []
    for label in labels:
        shared = [
            key for key, cell in after.items() if key[0] == label and cell and before.get(key)
        ]
        changes = [after[key].median / before[key].median for key in shared]
        if changes and not 1 / _MOST_DRIFT < (change := float(np.median(changes))) < _MOST_DRIFT:
            found.append(
                f"'{label}' took {format_ratio(change)} as long when measured again, so its times "
                "mix two conditions. If its code or the machine's load has changed, sweep anew."
            )
    return found
