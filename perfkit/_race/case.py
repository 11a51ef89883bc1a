"""One row of the race."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels.probes import arithmetic_probe, traffic_probe
from perfkit._machine.threads import get_num_threads
from perfkit._runtime import pool

Calls = dict[str, Callable[[], Any]]


class Heat(NamedTuple):
    """Calls on one set of inputs. Probes compute nothing useful; they show the limit."""

    ours: Callable[[], Any]
    peers: Calls
    probes: Calls


class Case(NamedTuple):
    family: str
    name: str
    build: Callable[[np.random.Generator], Heat]
    target: float | None = None  # for the ratio to the fastest peer
    threads: int | None = None  # None: as many as the whole race has
    group: str = ""  # rows whose geometric mean has a target of its own
    rival: str | None = None  # the peer that the target is about, if not the fastest


def traffic_probes(reads: list[np.ndarray], writes: list[np.ndarray]) -> Calls:
    """Ways to move the same bytes. They overwrite `writes`. All arrays are contiguous."""
    arrays, nbytes = (*reads, *writes), min(x.nbytes for x in (*reads, *writes))
    if nbytes < 32 << 10:
        return {}  # the cost of a call hides any limit
    crew = get_num_threads() | pool.WAKE
    ways = [(1, False), (1, True), (4, True)] if writes else [(1, False), (4, False), (8, False)]
    return {
        f"probe {way}": partial(
            traffic_probe(len(reads), len(writes), *way).call, arrays, nbytes, crew
        )
        for way in ways
    }


def arithmetic_probes(flops: int, dtype: np.dtype) -> Calls:
    probe, crew = arithmetic_probe(dtype.name).call, get_num_threads() | pool.WAKE
    return {"probe": partial(probe, np.zeros(64, dtype), flops, crew)}
