"""How long an operation's first call takes in a new process, with and without compiled code."""

import tempfile
import time
from dataclasses import dataclass
from importlib import import_module

import numpy as np

from perfkit._machine.progress import Draw
from perfkit._measure.workers.worker import Worker, varied_environment

NAMES = ("add", "matmul")


@dataclass(frozen=True)
class FirstCall:
    """The seconds are those of each process."""

    empty_cache: list[float]
    warm_cache: list[float]


def measure_first_call(name: str, processes: int, threads: int, draw: Draw) -> list[FirstCall]:
    empty: list[float] = []
    warm: list[float] = []
    for process in range(processes):
        draw(process / processes, f"first {name}")
        with tempfile.TemporaryDirectory() as home:
            settings = {"PERFKIT_HOME": home, "PERFKIT_NUM_THREADS": str(threads)}
            for seconds in (empty, warm):
                with Worker(varied_environment() | settings) as worker:
                    seconds.append(worker.call(_first_call, name))
    return [FirstCall(empty, warm)]


def _first_call(name: str) -> float:
    """Looking the name up loads the kernels, so it is timed, and this module must not load them."""
    a, b = np.ones((2, 512, 512), np.float32)
    start = time.perf_counter()
    getattr(import_module("perfkit"), name)(a, b)
    return time.perf_counter() - start
