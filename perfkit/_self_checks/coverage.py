"""How often the interval of a real crossover holds what other runs of the same sweep find."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from perfkit._machine.grid import make_grid
from perfkit._measure import sizes, sweep
from perfkit._measure.events import Reporter
from perfkit._measure.job import checked_job
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.scheduling.engine import Engine
from perfkit._measure.scheduling.series import Series
from perfkit._measure.workers.worker import Worker, varied_environment
from perfkit._results import Result
from perfkit._self_checks.pairs import PAIRS

PROCESSES = 8
SIZES = 15
# This many runs of each pair take turns, which spreads each of them over minutes.
RUNS_TOGETHER = 4


class Run(NamedTuple):
    pair: str
    group: int  # runs of one group were measured in the same minutes
    result: Result
    seconds: float  # from the start of its first process to the end of its last


@dataclass(frozen=True)
class Coverage:
    """A run that finds no crossover counts as a miss."""

    mode: str
    pair: str
    runs: int
    held: int
    crossover: float | None  # the median over the runs
    width: float | None  # the median of high over low
    seconds: float


def in_one_process(count: int) -> Iterator[Run]:
    """The default sweep, each time in a new interpreter."""
    for group, name in itertools.product(range(count), PAIRS):
        with Worker(varied_environment()) as worker:
            yield worker.call(_run, name, group, None)


def back_to_back(count: int) -> Iterator[Run]:
    return (_run(name, group, PROCESSES) for group in range(count) for name in PAIRS)


def spread(count: int) -> Iterator[Run]:
    """As with `over=`, but other runs measure while one would be idle."""
    for group, done in enumerate(range(0, count, RUNS_TOGETHER)):
        names = [*PAIRS] * min(RUNS_TOGETHER, count - done)
        every = list(map(_series, names))
        starts: dict[int, float] = {}
        ends: dict[int, float] = {}
        for _, (place, series) in itertools.product(range(PROCESSES), enumerate(every)):
            starts.setdefault(place, time.monotonic())
            series.run_process()
            ends[place] = time.monotonic()
        for place, (name, series) in enumerate(zip(names, every, strict=True)):
            yield Run(name, group, series.result(), ends[place] - starts[place])


MODES: dict[str, Callable[[int], Iterator[Run]]] = {
    "default": in_one_process,
    "processes": back_to_back,
    "spread": spread,
}


def measure_coverage(
    mode: str, count: int, on_progress: Callable[[float, str], None]
) -> list[Coverage]:
    runs: list[Run] = []
    for run in MODES[mode](count):
        if run.result.interrupted:
            raise KeyboardInterrupt
        runs.append(run)
        on_progress(len(runs) / count / len(PAIRS), f"{mode}: {run.pair}")
    return [summarise(mode, [run for run in runs if run.pair == name]) for name in PAIRS]


def summarise(mode: str, runs: Sequence[Run]) -> Coverage:
    """Each run is held against those of other groups, which did not share its drift."""
    found = [(run.group, span) for run in runs if (span := _crossover(run.result))]
    held = 0
    for group, (_, low, high) in found:
        others = [size for other, (size, _, _) in found if other != group]
        held += bool(others) and low <= median(others) <= high
    return Coverage(
        mode,
        runs[0].pair,
        len(runs),
        held,
        median(size for _, (size, _, _) in found) if found else None,
        median(high / low for _, (_, low, high) in found) if found else None,
        median(run.seconds for run in runs),
    )


def _crossover(result: Result) -> tuple[float, float, float] | None:
    """The size and limits. Where the lead changes back and forth, the limits span all of that."""
    if not (found := result.crossovers()):
        return None
    return found[len(found) // 2].size, min(c.low for c in found), max(c.high for c in found)


def _run(name: str, group: int, processes: int | None) -> Run:
    below, above, setup, ends = PAIRS[name]
    start = time.monotonic()
    kernels = {"below": below, "above": above}
    result = sweep(kernels, sizes(*ends, SIZES), setup, show_progress=False, processes=processes)
    return Run(name, group, result, time.monotonic() - start)


def _series(name: str) -> Series:
    below, above, setup, ends = PAIRS[name]
    grid = make_grid(sizes(*ends, SIZES), None, None)
    job = checked_job([below, above], grid, setup, ["below", "above"], processes=PROCESSES)
    budget = Budget()
    return Series(Engine, job, None, Reporter([], budget.wall, False), budget)
