"""What each wrapper adds to the bare call beneath it, on one float32 product."""

from typing import Any

import numpy as np

from perfkit._backends import blas
from perfkit._kernels.plans import Plan, run_plan
from perfkit._kernels.probes import call_with_thirteen
from perfkit._ops import addmm, matmul
from perfkit._ops.dense_steps import step_for
from perfkit._ops.operation import random_array
from perfkit._results import Result
from perfkit._results.wording.sheet import Sheet
from perfkit._results.wording.table import Row
from perfkit._results.wording.units import format_size, format_time
from perfkit._studies.agreement import agree
from perfkit._studies.definition import Study

NUMPY_BARE, SCIPY_BARE, OWN_BARE = "raw BLAS (NumPy's)", "raw BLAS (SciPy's)", "bare kernel"
BARE_CALLS = {
    "a @ b": NUMPY_BARE,
    "np.matmul(out=)": NUMPY_BARE,
    "scipy sgemm": SCIPY_BARE,
    "pk.matmul": OWN_BARE,
    "pk.addmm": OWN_BARE,
}
SMALL_SHARE = 0.05


class _Operands:
    """Three arrays, and each bare call with its arguments made ready from them.

    Addresses belong to one process, so they come with the inputs and not with the kernels.
    """

    def __init__(self, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
        from scipy.linalg.blas import sgemm

        self.a, self.b, self.out = a, b, out
        self.call = call_with_thirteen.call  # ctypes would add more than any wrapper does
        self.sgemm, self.in_scipy = sgemm, blas.scipy_sgemm()
        self.in_numpy = blas.numpy_sgemm()
        self.turned = (b.T, a.T, 0.0, out.T)
        self.gemm = blas.SquareGemm(a, b, out)
        self.plan = Plan([step_for(a, b, out, thread_mode=1)], 1)
        self.run, self.bare = run_plan.call, (self.plan.words, (out, a, b), 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Operands, (self.a, self.b, self.out)  # a copy needs pointers to its own arrays


def _setup(n: int) -> _Operands:
    rng = np.random.default_rng(n)
    return _Operands(*(random_array((n, n), np.dtype(np.float32), rng) for _ in range(3)))


def overhead_study() -> Study:
    kernels = {
        "a @ b": lambda s: s.a @ s.b,
        "np.matmul(out=)": lambda s: np.matmul(s.a, s.b, out=s.out),
        NUMPY_BARE: lambda s: (s.call(s.in_numpy, s.gemm.pointers), s.out)[1],
        "scipy sgemm": lambda s: (s.sgemm(1.0, *s.turned, overwrite_c=True), s.out)[1],
        SCIPY_BARE: lambda s: (s.call(s.in_scipy, s.gemm.pointers), s.out)[1],
        "pk.matmul": lambda s: matmul(s.a, s.b, s.out, impl="serial"),
        "pk.addmm": lambda s: addmm(s.out, s.a, s.b, 0, 1, s.out, impl="serial"),
        OWN_BARE: lambda s: (s.run(*s.bare), s.out)[1],
    }
    if not blas.numpy_sgemm():
        del kernels[NUMPY_BARE]
    # On one thread, so that the differences are the wrappers' and not the pools'.
    options = {"flops": lambda n: 2 * n**3, "equality_check": agree, "threads": 1, "fresh": False}
    n_range = [8, 16, 24, 32, 48, 64, 96, 128, 192, 256]
    title = "matmul through each layer, float32, one thread"
    return Study(
        title, kernels, _setup, n_range, "rows and columns", options, _summarise=added_by_layers
    )


def added_by_layers(result: Result) -> Sheet:
    lines = [["layer", "over", "adds (95%)", f"under {SMALL_SHARE:.0%}"]]
    for layer, bare in BARE_CALLS.items():
        if layer in result.labels and bare in result.labels:
            rows = [r for r in result.table(bare).rows if r.label == layer and r.ratio > 0]
            if rows:
                lines.append([layer, bare, _added(rows[0]), _negligible_from(rows)])
    return Sheet(lines, result.warnings)


def _added(row: Row) -> str:
    added, low, high = map(format_time, (row.added_s, row.added_low_s, row.added_high_s))
    return f"{added} ({low} to {high}) at size {format_size(row.size)}"


def _negligible_from(rows: list[Row]) -> str:
    """The first size that is surely under the share, and after which none is surely over it."""
    limit = 1 + SMALL_SHARE
    last_over = max((k for k, row in enumerate(rows) if row.ratio_low > limit), default=-1)
    for row in rows[last_over + 1 :]:
        if row.ratio_high < limit:
            return f"from size {format_size(row.size)}"
    return "not in this range" if last_over == len(rows) - 1 else "too noisy to say"
