"""`combine`: runs of one sweep, made at different times, as one result."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from perfkit._results.cases import Cases
from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._results.runs import load_runs, loaded, refuse_repeats
from perfkit._results.samples import Process, Samples, joined, new_interpreter, renumbered
from perfkit._results.warning import ResultWarning
from perfkit._results.wording.units import format_size


def combine(results: Iterable[Any]) -> Any:
    """Pool runs of the same kernels on the same machine into one result, map or set of cases.

    Each process of each run is one unit of the intervals, so they cover the time between the runs.

    Args:
        results: Results, maps, or paths of files that `load` reads. Their sizes may differ.

    Raises:
        ValueError: If the kernels, the machines or the work at a size differ, or a run is repeated.
    """
    if isinstance(results, str | Mapping) or not isinstance(results, Iterable):
        raise TypeError(f"combine takes a list of results, got {type(results).__name__}")
    runs = loaded(list(results))
    if runs and all(isinstance(run, Cases) for run in runs):
        return _combined_cases(runs)
    runs = load_runs(runs)
    if not runs:
        raise ValueError("there is nothing to combine: give at least one result")
    maps = [run for run in runs if isinstance(run, Map)]
    if 0 < len(maps) < len(runs):
        raise TypeError("a map cannot be combined with a sweep; take map.slice(y=...) first")
    _check_alike(runs)
    unknown = [Process(new_interpreter(), None) for _ in runs]
    shared: dict[str, Any] = {
        "warnings": dict.fromkeys([*(w for run in runs for w in run.warnings), *_changes(runs)]),
        "interrupted": any(run.interrupted for run in runs),
    }
    band = max(run.noise_band for run in runs)
    if not maps:
        return replace(_combined(list(zip(runs, unknown, strict=True)), band), **shared)
    slices: dict[float, list[tuple[Any, Process]]] = {}
    for each, process in zip(maps, unknown, strict=True):
        for y, row in zip(each.y_range.tolist(), each.slices, strict=True):
            slices.setdefault(y, []).append((row, process))
    rows = tuple(_in_order(_combined(each, band), maps[0].labels) for each in slices.values())
    return replace(maps[0], y_range=np.array(list(slices)), slices=rows, **shared)


def pooled(runs: Sequence[Result]) -> Result:
    """All the samples, with the first run's labels, title and machine."""
    first = runs[0]
    sizes = sorted({size for run in runs for size in run.n_range.tolist()})
    cells: dict[tuple[str, float], list[Samples]] = {}
    peaks: dict[tuple[str, float], float] = {}
    visit = round_ = 0
    for run in runs:
        # One shift for all kernels, since equal rounds are what pairs their times.
        every = [cell for row in run.samples for cell in row]
        visits = [number for cell in every for number in cell.visits or ()] or [0]
        rounds = [number for cell in every for number in cell.rounds or ()] or [0]
        shifts = (0, 0) if run is first else (visit - min(visits), round_ - min(rounds))
        visit, round_ = max(visits) + shifts[0] + 1, max(rounds) + shifts[1] + 1
        for kernel, label in enumerate(run.labels):
            for index, size in enumerate(run.n_range.tolist()):
                cell = renumbered(run.samples[kernel][index], *shifts)
                cells.setdefault((label, size), []).append(cell)
                if run.peak_bytes is not None:
                    known = peaks.get((label, size), math.nan)
                    peaks[label, size] = np.fmax(known, run.peak_bytes[kernel, index])
    amounts: dict[str, Any] = {name: _amounts(runs, name, sizes) for name in _AMOUNTS}
    if peaks:
        amounts["peak_bytes"] = [[peaks.get((k, n), math.nan) for n in sizes] for k in first.labels]
    return replace(
        first,
        n_range=np.array(sizes),
        samples=tuple(tuple(joined(cells.get((k, n), [])) for n in sizes) for k in first.labels),
        warnings=tuple(dict.fromkeys(warning for run in runs for warning in run.warnings)),
        **amounts,
    )


def measured_by(result: Result, process: Process) -> Result:
    """`result`, with every sample credited to this process."""
    rows = tuple(
        tuple(replace(cell, processes=(process,) * len(cell)) if cell else cell for cell in row)
        for row in result.samples
    )
    return replace(result, samples=rows)


_AMOUNTS = ("work", "flops", "bytes")


def _combined_cases(runs: Sequence[Cases]) -> Cases:
    for run in runs:
        if run.keys() != runs[0].keys():
            raise ValueError(
                f"the runs must have the same cases, got {list(runs[0])} and {list(run)}"
            )
    return Cases({case: combine([run[case] for run in runs]) for case in runs[0]}, runs[0].title)


def _combined(runs: Sequence[tuple[Any, Process]], noise_band: float) -> Result:
    """Each run comes with the process that stands for it if it names none."""
    refuse_repeats("the list", [run for run, _ in runs])
    named = [run if run.processes else measured_by(run, process) for run, process in runs]
    processes = [process for run in named for process in run.processes]
    if len(set(processes)) < len(processes):
        raise ValueError("two of the results share a run, which would hide the variation")
    return replace(pooled(named), noise_band=noise_band)


def _in_order(result: Result, labels: tuple[str, ...]) -> Result:
    rows = [result.labels.index(label) for label in labels]
    peaks = None if result.peak_bytes is None else result.peak_bytes[rows]
    samples = tuple(result.samples[row] for row in rows)
    return replace(result, labels=labels, samples=samples, peak_bytes=peaks)


def _amounts(runs: Sequence[Result], name: str, sizes: Sequence[float]) -> list[float] | None:
    known: dict[float, float] = {}
    for run in runs:
        if (values := getattr(run, name)) is None:
            continue
        for size, value in zip(run.n_range.tolist(), values.tolist(), strict=True):
            if not math.isclose(known.setdefault(size, value), value, rel_tol=1e-9):
                raise ValueError(
                    f"the results disagree on the {name} at size {format_size(size)} "
                    f"({known[size]} and {value}), so they are not runs of one sweep"
                )
    return [known[size] for size in sizes] if len(known) == len(sizes) else None


def _check_alike(runs: Sequence[Result | Map]) -> None:
    for run in runs:
        if set(run.labels) != set(runs[0].labels):
            raise ValueError(
                f"the results must have the same kernels, got {list(runs[0].labels)} and "
                f"{list(run.labels)}"
            )
    for name in ("cpu", "cores", "threads", "system"):
        if len(values := _known(getattr(run.machine, name) for run in runs)) > 1:
            raise ValueError(
                f"the results come from different machines or settings ({name} {values[0]} and "
                f"{values[1]}), so no one interval fits them; best_threshold takes them as a list"
            )


def _changes(runs: Sequence[Result | Map]) -> list[ResultWarning]:
    facts = {
        "host": [run.machine.host for run in runs],
        "what the sizes are called": [run.xlabel for run in runs],
    }
    for name in runs[0].machine.versions:
        facts[name] = [run.machine.versions.get(name, "") for run in runs]
    differing = [f"{name} ({', '.join(v)})" for name in facts if len(v := _known(facts[name])) > 1]
    text = f"The runs that were combined differ in {'; '.join(differing)}."
    return [ResultWarning(text, "conditions")] if differing else []


def _known(values: Iterable[object]) -> list[str]:
    return [str(value) for value in dict.fromkeys(values) if value]
