"""Times the rows of the race in this process."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from perfkit._backends import result_of
from perfkit._machine.threads import limit_threads
from perfkit._measure import sweep
from perfkit._ops import rulebook
from perfkit._ops.operation import OWN
from perfkit._ops.registry import OPERATIONS
from perfkit._race import (
    dense,
    elementwise,
    everyday,
    expressions,
    fused_reductions,
    layout,
    libraries,
    loops,
    programs,
    reductions,
    sparse,
)
from perfkit._race.case import Case
from perfkit._rules import book
from perfkit._studies.agreement import agree

OURS = "perfkit"
# A wider word that also selects a family.
_PART_OF = {"fused": "elementwise", "transposes": "layout"}


def select(only: list[str], matrices: str | None) -> list[Case]:
    """The rows whose family and name contain one of the texts in `only`; all if it is empty."""
    modules = (
        elementwise,
        reductions,
        expressions,
        fused_reductions,
        layout,
        dense,
        everyday,
        loops,
        programs,
    )
    rows = [*(case for module in modules for case in module.cases()), *sparse.cases(matrices)]
    chosen = [case for case in rows if not only or any(_matches(case, text) for text in only)]
    if not chosen:
        raise ValueError(
            f"no row matches {only}; the families are {sorted({c.family for c in rows})}"
        )
    return chosen


def _matches(case: Case, text: str) -> bool:
    return any(
        text in f"{word} {case.name}" for word in (case.family, _PART_OF.get(case.family, ""))
    )


def time_case(case: Case, threads: int, budget: float) -> dict[str, Any]:
    """Seconds per call of perfkit, of each peer, and of the best probe."""
    libraries.load_pools()
    with limit_threads(case.threads or threads):
        _keep_to_own_kernels()
        row_calls = case.build(np.random.default_rng(0))
        peers = {name: peer for name, peer in row_calls.peers.items() if callable(peer)}
        check(case.name, row_calls.ours, peers)
        calls = {OURS: row_calls.ours, **peers, **row_calls.probes}
        result = sweep(
            calls,
            equality_check=None,
            fresh=False,
            sync=False,  # each call waits for its own result
            target_time_per_measurement=budget / len(calls),  # slow calls may take longer
            show_progress=False,
        )
    seconds = dict(zip(result.labels, result.timings_s[:, 0].tolist(), strict=True))
    if any(np.isnan(list(seconds.values()))):
        raise RuntimeError(f"{case.name} was not fully timed: {' '.join(result.warnings)}")
    return {
        "ours": seconds[OURS],
        "peers": {name: seconds[name] for name in peers},
        "probe": min((seconds[name] for name in row_calls.probes), default=None),
        "least": row_calls.least._replace(threads=case.threads or threads),
        "left_out": {name: why for name, why in row_calls.peers.items() if isinstance(why, str)},
    }


def check(row: str, ours: Callable[[], Any], peers: dict[str, Callable[[], Any]]) -> None:
    result = ours()
    expected = _as_array(result).copy()
    for name, peer in peers.items():
        for output in (result, getattr(peer, "out", None)):
            if isinstance(output, np.ndarray):
                output.fill(0)  # peers share it, so one that wrote nothing would pass
        if not agree(expected, _as_array(result_of(peer)), least_scale=0):
            raise RuntimeError(f"{row}: perfkit and {name} computed different results")


def _as_array(result: Any) -> np.ndarray:
    """A sparse matrix may be too large to fill, so weighted sums of its rows stand for it."""
    if type(result).__module__ == "torch":
        if "sparse" not in str(result.layout):
            return np.asarray(result.half() if result.dtype.itemsize == 2 else result).squeeze()
        arrays = result.values(), result.col_indices(), result.crow_indices()
        result = scipy.sparse.csr_array(arrays, tuple(result.shape))
    if scipy.sparse.issparse(result):
        result = abs(result) @ np.linspace(1, 2, result.shape[1], dtype=result.dtype)
    return np.asarray(result).squeeze()


def _keep_to_own_kernels() -> None:
    """A rule that picks another library would race that library against itself."""
    for (name, dtype), rule in book.lasting().items():
        if name in OPERATIONS and any(impl not in OWN for _, impl in rule):
            rulebook.reset(name, dtype)


class RowTimer:
    """What one process of the race keeps between its rows."""

    def __init__(self, only: list[str], matrices: str | None, threads: int, budget: float) -> None:
        self._cases, self._threads, self._budget = select(only, matrices), threads, budget

    def time(self, row: int) -> dict[str, Any]:
        return time_case(self._cases[row], self._threads, self._budget)
