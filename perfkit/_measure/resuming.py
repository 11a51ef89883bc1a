"""Measuring more of a sweep that ran in this process."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from perfkit._machine.grid import Grid, distance
from perfkit._machine.threads import get_num_threads
from perfkit._measure.events import Listener
from perfkit._measure.job import Job
from perfkit._measure.profiling.profiler import profiles_of
from perfkit._measure.scheduling.engine import Engine
from perfkit._measure.scheduling.planner import FINEST_GAP
from perfkit._measure.scheduling.series import run_each
from perfkit._results import Result, ResultWarning
from perfkit._results.profiles.profile import Profile
from perfkit._results.stats.pooling import measured_by, pooled
from perfkit._results.warning import reworded
from perfkit._results.wording.units import format_ratio, format_size, format_sizes

# Kept beside a result's fields, so that saving, pickling and `replace` all leave it behind.
_ORIGIN = "_origin"
_MOST_DRIFT = 1.25


def link(result: Result, job: Job, threads: int | None) -> None:
    """Remember how `result` was measured. A job holds functions, and none of their inputs."""
    vars(result)[_ORIGIN] = job, threads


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
    job, threads = _origin(result)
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
    added = (grid.between(a, b) for a, b in pairwise(sizes) if distance(a, b) > FINEST_GAP)
    grid = replace(grid, given=tuple(sorted({*sizes, *(n for n in added if n is not None)})))
    part = replace(_with_only(job, kernels), grid=grid, budget=budget, over=0)
    (more,) = run_each(Engine, part, [threads], listener, show_progress=False)
    if not job.in_worker:
        more = measured_by(more, result.processes[0])  # it is still the same process
    return inherit(merged(result, more), result)


def repeat(result: Result, processes: int, budget: float | None, listener: Listener) -> Result:
    """The sweep that gave `result`, run again in new processes."""
    job, threads = _origin(result)
    again = replace(job, budget=budget, processes=processes, over=0)
    fresh: Result = run_each(Engine, again, [threads], listener, show_progress=False)[0]
    return fresh


def profile_of(result: Result, label: str, listener: Listener) -> Profile:
    """One of its kernels, at the given sizes where that was timed."""
    (job, threads), kernel = _origin(result), result._index(label)
    timed = result.n_range[np.isfinite(result.timings_s[kernel])].tolist()
    grid = replace(job.grid, given=tuple(n for n in job.grid.given if n in timed))
    if not grid.given:
        raise ValueError(f"{label!r} was not timed at any size")
    part = replace(_with_only(job, [kernel]), grid=grid, budget=None, over=0, title=label)
    return profiles_of([part], threads, listener, show_progress=False)[0]


def _with_only(job: Job, kernels: list[int]) -> Job:
    chosen: dict[str, Any] = {
        name: tuple(getattr(job.subject, name)[k] for k in kernels)
        for name in ("labels", "kernels", "setups")
    }
    return replace(job, subject=replace(job.subject, **chosen))


def _origin(result: Result) -> tuple[Job, int | None]:
    job, threads = vars(result)[_ORIGIN]
    if threads is None and get_num_threads() != result.machine.threads:
        raise RuntimeError(
            f"the sweep ran with {result.machine.threads} threads, but there are now "
            f"{get_num_threads()}; call set_num_threads({result.machine.threads}) first"
        )
    return job, threads


def merged(old: Result, new: Result) -> Result:
    """Both sets of samples, and the warnings of both."""
    timed = np.isfinite(new.timings_s).any(axis=0)
    if not timed.any():
        return old
    where = format_sizes(new.n_range[timed].tolist())
    notes = [reworded(each, f"Measuring more at {where}: {each}") for each in new.warnings]
    drifts = _drifts(old, new)
    both = pooled([old, new._only_at(np.flatnonzero(timed))])
    warnings = tuple(dict.fromkeys([*old.warnings, *notes, *drifts]))
    return replace(both, warnings=warnings, interrupted=old.interrupted)


def _drifts(old: Result, new: Result) -> list[ResultWarning]:
    """The code or the machine may have changed since the first sweep."""
    shared, before, after = np.intersect1d(old.n_range, new.n_range, return_indices=True)
    found = []
    for label, row in zip(new.labels, new.timings_s, strict=True):
        changes = row[after] / old.timings_s[old._index(label), before]
        sizes = shared[timed := ~np.isnan(changes)].tolist()
        if (
            sizes
            and not 1 / _MOST_DRIFT < (change := float(np.median(changes[timed]))) < _MOST_DRIFT
        ):
            text = (
                f"'{label}' took {format_ratio(change)} as long when measured again, so its times "
                "mix two conditions. If its code or the machine's load has changed, sweep anew."
            )
            found.append(ResultWarning(text, "conditions", [label], sizes))
    return found
