"""The cliffs of real code with known causes, of code that has none, and what recording costs."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any
from unittest import mock

import numpy as np

from perfkit._machine import usage
from perfkit._machine.progress import Draw as Progress
from perfkit._measure import sizes, sweep
from perfkit._measure.timing import local_bench
from perfkit._measure.timing.timer import Timer
from perfkit._measure.workers.worker import Worker, varied_environment

_SMOOTH_RUNS = 10  # for each of `processes`
_READINGS = 2000


def _pair(n: int) -> tuple[Any, Any]:
    return np.ones(n), np.ones(n)


def _square(n: int) -> Any:
    return np.ones((n, n))


def _containers(n: int) -> list[list[int]]:
    return [[k] for k in range(n)]


def _counting(n: int) -> None:
    for _ in range(n):
        pass


# The arguments of `sweep`.
KNOWN: dict[str, dict[str, Any]] = {
    "a + b, up to 128 MiB": {
        "kernels": np.add, "n_range": sizes(2**10, 2**24), "setup": _pair, "budget": 10
    },
    "BLAS, matrix times vector": {
        "kernels": np.dot, "n_range": sizes(32, 1500), "budget": 10,
        "setup": lambda n: (_square(n), np.ones(n)),
    },
    "transposed copy": {
        "kernels": lambda a, out: np.copyto(out, a.T), "n_range": [1023, 1024, 1025],
        "setup": lambda n: (_square(n), _square(n)),
    },
    "small lists": {"kernels": _containers, "n_range": sizes(10, 1e6), "budget": 10},
    "small lists, gc=True": {
        "kernels": _containers, "n_range": sizes(10, 1e6), "budget": 10, "gc": True
    },
}  # fmt: skip
# None of these holds data, or changes its way with the size.
SMOOTH: dict[str, dict[str, Any]] = {
    "an empty loop": {"kernels": _counting, "n_range": sizes(1e3, 1e6)},
    "hashing a range": {"kernels": lambda n: max(map(hash, range(n))), "n_range": sizes(300, 1e5)},
}


@dataclass(frozen=True)
class Seen:
    code: str
    runs: int
    cliffs: list[str]


def cliffs_of(code: str) -> list[str]:
    result = sweep(**(KNOWN | SMOOTH)[code], labels=[code], show_progress=False)
    return list(map(str, result.cliffs()))


def measure_known(processes: int, on_progress: Progress) -> list[Seen]:
    codes = [code for code in KNOWN for _ in range(processes)]
    found = _in_workers([partial(cliffs_of, code) for code in codes], on_progress)
    return [Seen(code, 1, cliffs) for code, cliffs in zip(codes, found, strict=True)]


def measure_smooth(processes: int, on_progress: Progress) -> list[Seen]:
    runs, rows = processes * _SMOOTH_RUNS, []
    for code in SMOOTH:
        found = _in_workers([partial(cliffs_of, code)] * runs, on_progress)
        rows.append(Seen(code, runs, [cliffs[0] for cliffs in found if cliffs]))
    return rows


def measure_recording(processes: int, on_progress: Progress) -> list[dict[str, float]]:
    return _in_workers([_recording_costs] * processes, on_progress)


def _in_workers(checks: Sequence[Callable[[], Any]], on_progress: Progress) -> list[Any]:
    found = []
    for place, check in enumerate(checks):
        on_progress(place / len(checks), "Sweeping in a new process")
        with Worker(varied_environment()) as worker:
            found.append(worker.call(check))
    return found


def _recording_costs() -> dict[str, float]:
    recording, bare = Timer(time.perf_counter_ns), Timer(time.perf_counter_ns)
    recording.find_threads()
    bare._meter = None
    pairs = [
        [1e9 * timer.repeated(abs, None, [-1], 4096).seconds for timer in (recording, bare)]
        for _ in range(_READINGS)
    ]
    return {
        "a short call reads (ns)": median(without for _, without in pairs),
        "recording adds to that (ns)": median(with_ - without for with_, without in pairs),
        "share of a default sweep (%)": 100 * _share_of_sweep(),
    }


def _share_of_sweep() -> float:
    """A sweep fills its budget either way, so this times the recording itself."""
    spent = 0.0

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            nonlocal spent
            began = time.perf_counter()
            found = function(*arguments)
            spent += time.perf_counter() - began
            return found

        return call

    parts: list[tuple[Any, str]] = [
        (usage.Meter, name) for name in ("before", "since", "find_threads")
    ]
    parts += [
        (usage.Collections, "__enter__"),
        (usage.Collections, "__exit__"),
        (local_bench, "data_of"),
    ]
    with ExitStack() as stack:
        for owner, name in parts:
            stack.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
        began = time.perf_counter()
        sweep(
            [sum, np.sum],
            sizes(1, 10_000),
            np.random.default_rng(0).random,
            labels=["builtin", "numpy"],
            show_progress=False,
        )
        return spent / (time.perf_counter() - began)
