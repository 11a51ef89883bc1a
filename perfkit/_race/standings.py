"""The race: each row timed in several fresh processes, and summed up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import geometric_mean, median
from typing import Any

from perfkit._machine.threads import checked_count, get_num_threads
from perfkit._measure.workers.worker import Worker, varied_environment
from perfkit._race import row_timing
from perfkit._race.case import Case
from perfkit._results.roofs import Call, Roofs
from perfkit._roofs import roofs


@dataclass(frozen=True)
class Row:
    """Medians over the processes. Ratios are taken within a process, and above 1 perfkit wins."""

    family: str
    name: str
    threads: int
    seconds: float
    peer: str
    peer_seconds: dict[str, float]
    ratio: float
    low: float
    high: float
    share_of_limit: float | None
    roof: str | None = None
    share_of_roof: float | None = None  # of the fastest contestant, be it perfkit or a peer
    left_out: dict[str, str] = field(default_factory=dict)  # installed peers, and why


@dataclass(frozen=True)
class Family:
    """The geometric mean of its rows' ratios, and the lowest."""

    name: str
    rows: int
    mean: float
    worst_row: str
    worst: float


def race(
    only: Sequence[str] = (),
    threads: int | None = None,
    processes: int = 3,
    budget: float = 2.0,
    matrices: str | None = None,
    on_progress: Callable[[float, str], None] = lambda fraction, label: None,
) -> list[Row]:
    threads = get_num_threads() if threads is None else checked_count(threads)
    cases = row_timing.select(list(only), matrices)
    limits = roofs()
    timings: list[list[dict[str, Any]]] = [[] for _ in cases]
    for process in range(processes):
        with Worker(varied_environment()) as worker:
            worker.keep(row_timing.RowTimer, list(only), matrices, threads, budget)
            for index, case in enumerate(cases):
                timings[index].append(worker.call("time", index))
                on_progress((process + (index + 1) / len(cases)) / processes, case.name)
    return [
        with_roof(summarise(case, runs, threads), runs[0]["least"], limits)
        for case, runs in zip(cases, timings, strict=True)
    ]


def with_roof(row: Row, least: Call, limits: Roofs) -> Row:
    roof, seconds = limits._limit(least)
    share = seconds / min(row.seconds, *row.peer_seconds.values())
    return replace(row, roof=roof.name, share_of_roof=share)


def summarise(case: Case, runs: list[dict[str, Any]], threads: int) -> Row:
    left_out = {name: why for run in runs for name, why in run["left_out"].items()}
    peers = [name for name in runs[0]["peers"] if name not in left_out]
    peer_seconds = {name: median(run["peers"][name] for run in runs) for name in peers}
    ratios = [min(run["peers"].values()) / run["ours"] for run in runs]
    # perfkit has no part in the limit, so it may exceed it.
    shares = [
        min(run["probe"], *run["peers"].values()) / run["ours"] for run in runs if run["probe"]
    ]
    return Row(
        family=case.family,
        name=case.name,
        threads=case.threads or threads,
        seconds=median(run["ours"] for run in runs),
        peer=min(peers, key=peer_seconds.__getitem__),
        peer_seconds=peer_seconds,
        ratio=median(ratios),
        low=min(ratios),
        high=max(ratios),
        share_of_limit=median(shares) if shares else None,
        left_out=left_out,
    )


def families(rows: Sequence[Row]) -> list[Family]:
    found = []
    for name in dict.fromkeys(row.family for row in rows):
        own = [row for row in rows if row.family == name]
        worst, mean = min(own, key=lambda row: row.ratio), geometric_mean(r.ratio for r in own)
        found.append(Family(name, len(own), mean, worst.name, worst.ratio))
    return found
