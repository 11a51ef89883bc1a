"""numexpr, through its compiled programs, which skips parsing on each call."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from perfkit._backends import Backend
from perfkit._backends.with_numpy import BLOCK

_TYPES = {np.dtype(np.float32): float, np.dtype(np.float64): np.double}
_MOST_PROGRAMS = 64


class _Programs(threading.local):
    """Per thread, since a program keeps its registers in itself."""

    def __init__(self) -> None:
        self.compiled: dict[Any, Any] = {}


_programs = _Programs()


def program(expression: str, names: Sequence[str], dtype: np.dtype) -> Callable[..., Any]:
    """A function `(*operands, out=None)`. The expression is perfkit's own text, never a user's."""
    key = (expression, names, dtype)
    if key not in _programs.compiled:
        import numexpr

        if len(_programs.compiled) >= _MOST_PROGRAMS:
            _programs.compiled.clear()
        compiled = numexpr.NumExpr(expression, [(name, _TYPES[dtype]) for name in names])

        def run(*operands: Any, out: Any = None) -> Any:
            return compiled(*operands, out=out, order="K", casting="safe", ex_uses_vml=False)

        _programs.compiled[key] = run
    return _programs.compiled[key]  # type: ignore[no-any-return]


def declines(*arrays: np.ndarray) -> str | None:
    *operands, out = arrays
    if out.dtype not in _TYPES or any(x.dtype != out.dtype for x in operands):
        return "it takes operands that are all float32 or all float64"
    return None if out.size > 1 else "it takes arrays of two elements or more"


def elementwise(expression: str, quickest: str | None = None) -> Backend:
    """`quickest` is a form for races, which may miss the contract at the extremes."""

    def run(*arrays: np.ndarray) -> None:
        *operands, out = arrays
        program(expression, "ab"[: len(operands)], out.dtype)(*operands, out=out)

    def direct(*operands: np.ndarray, out: np.ndarray | None = None) -> Any:
        names = "ab"[: len(operands)]
        return program(quickest or expression, names, operands[0].dtype)(*operands, out=out)

    return Backend(run, direct, declines)


def reduction(average: bool) -> Backend:
    def direct(x: np.ndarray) -> Any:
        # It adds in one running total, which would drift in float32.
        total = program("sum(a)", "a", np.dtype(np.float64))(x)
        return total / x.size if average else total

    @np.errstate(all="ignore")
    def run(x: np.ndarray, axes: tuple[int, ...], out: np.ndarray) -> None:
        # In float64 it would drift too, so it is given blocks.
        flat, whole = x.ravel("K"), x.size & -BLOCK
        total = flat[whole:].sum(dtype=np.float64)
        if whole:
            blocks = flat[:whole].reshape(-1, BLOCK)
            total += program("sum(a, axis=1)", "a", np.dtype(np.float64))(blocks).sum()
        out[...] = total / x.size if average else total

    def declines_sum(x: np.ndarray, axes: tuple[int, ...], out: np.ndarray) -> str | None:
        return declines(x, x) or (None if len(axes) == x.ndim else "it only sums whole arrays")

    return Backend(run, direct, declines_sum)
