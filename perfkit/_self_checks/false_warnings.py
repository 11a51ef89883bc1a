"""How often kernels that do their work are accused of not doing it."""

import bisect
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft, linalg, ndimage, sparse

from perfkit._measure import sizes, sweep
from perfkit._ops import add, evaluate, sigmoid
from perfkit._ops import sum as own_sum
from perfkit._results.warning import FALSE_TIMES

_ACCUSATIONS = (*FALSE_TIMES, "cores", "memory", "unchecked")
_BUDGET_S = 0.3


@dataclass(frozen=True)
class FalseAlarms:
    library: str
    sweeps: int
    warned: int
    warnings: tuple[str, ...]


def _array(n: int) -> Any:
    return np.random.default_rng(n).random(n)


def _list(n: int) -> Any:
    return _array(n).tolist()


def _square(n: int) -> Any:
    side = round(n**0.45) + 1
    return _array(side * side).reshape(side, side) + side * np.eye(side)


def _with_out(n: int) -> Any:
    return _array(n), np.empty(n)


def _text(n: int) -> str:
    return "ab1 " * (n // 4 + 1)


def _band(n: int) -> Any:
    return sparse.diags_array([_array(n), _array(n - 1)], offsets=[0, 1]).tocsr(), _array(n)


# Among them are calls that take no time, plan on their first call, or return what they were given.
_KERNELS: dict[str, list[tuple[Callable[..., Any], Callable[[int], Any]]]] = {
    "NumPy": [
        (np.sum, _array),
        (np.sort, _array),
        (np.fft.rfft, _array),
        (lambda x: x[::2], _array),
        (lambda x: x.searchsorted(0.5), _array),
        (lambda x, out: np.add(x, x, out=out), _with_out),
        (lambda a: a @ a, _square),
        (lambda a: np.einsum("ij,jk", a, a, optimize=True), _square),
    ],
    "SciPy": [
        (fft.dct, _array),
        (linalg.lu_factor, _square),
        (lambda x: ndimage.uniform_filter1d(x, 5), _array),
        (lambda a, x: a @ x, _band),
        (lambda a, _: a.tocsr(), _band),
    ],
    "Numba": [  # perfkit's own kernels are compiled by it
        (own_sum, _array),
        (sigmoid, _array),
        (lambda x, out: add(x, x, out=out), _with_out),
        (lambda x, out: evaluate("x * x + 1", x=x, out=out), _with_out),
    ],
    "Python": [
        (len, _list),
        (max, _list),
        (sorted, _list),
        (json.dumps, _list),
        (lambda x: x[-1], _list),
        (lambda x: bisect.bisect(x, 0.5), _list),
        (lambda text: re.search(r"\d", text) is not None, _text),
        (str.split, _text),
    ],
}


def measure_false_alarms(
    count: int, on_progress: Callable[[float, str], None]
) -> list[FalseAlarms]:
    """Each kernel is swept `count` times, with `memory=True` and by turns on one thread."""
    rows = []
    for place, (library, kernels) in enumerate(_KERNELS.items()):
        found = []
        for turn in range(count):
            on_progress((place + turn / count) / len(_KERNELS), f"warnings: {library}")
            for kernel, setup in kernels:
                result = sweep(
                    [kernel],
                    sizes(10 + turn, 200_000 + turn, 6),
                    setup,
                    show_progress=False,
                    threads=1 if turn % 2 else None,
                    memory=True,
                    target_time_per_measurement=_BUDGET_S / 6,
                )
                if result.interrupted:
                    raise KeyboardInterrupt
                found.append([each for each in result.warnings if each.kind in _ACCUSATIONS])
        texts = tuple(str(each) for warnings in found for each in warnings)
        rows.append(FalseAlarms(library, len(found), sum(map(bool, found)), texts))
    return rows
