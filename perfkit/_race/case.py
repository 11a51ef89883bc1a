"""One row of the race."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from perfkit._backends import Peers
from perfkit._kernels.probe_calls import Calls
from perfkit._results.roofs import Call

Shape = tuple[int, ...]
MILLION = 1_000_000


class RowCalls(NamedTuple):
    """Calls on one set of inputs. Probes compute nothing useful; they show the limit."""

    ours: Callable[[], Any]
    peers: Peers
    probes: Calls
    least: Call  # what any of them has to do


class Case(NamedTuple):
    family: str
    name: str
    build: Callable[[np.random.Generator], RowCalls]
    threads: int | None = None  # None: as many as the whole race has


def label_of(name: str, shape: Shape, dtype: str, *remarks: str) -> str:
    return " ".join(filter(None, [name, "x".join(f"{n:,}" for n in shape), dtype, *remarks]))


def touching(arrays: list[np.ndarray], flops: float = 0) -> Call:
    """A call that reads or writes each of these once. One that it does both to stands twice."""
    held = sum({id(array): array.nbytes for array in arrays}.values())
    traffic = sum(array.nbytes for array in arrays)
    return Call(flops, traffic, held, arrays[-1].dtype.name, threads=0)
