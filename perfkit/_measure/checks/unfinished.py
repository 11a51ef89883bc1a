"""Results that are not the work itself: a plan, a promise, or a command that failed.

`items` is what `items_in` finds in a result. Finding them in a long list takes time, so the caller
does it once.
"""

import io
import os
import subprocess
import threading
import types
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any

from perfkit._measure.arguments.contents import items_in, objects_used
from perfkit._results import ResultWarning

# Classes whose objects describe work and do it later, by library. Subclasses count too.
_PLANS = {
    "polars": {"LazyFrame", "LazyGroupBy", "GroupBy", "Expr"},
    "pandas": {"GroupBy", "BaseWindow", "Resampler"},
    "duckdb": {"DuckDBPyRelation"},
    "_duckdb": {"DuckDBPyRelation"},
    "pyarrow": {"Scanner"},
    "pyspark": {"DataFrame", "RDD"},
    "ibis": {"Expr"},
    "datafusion": {"DataFrame"},
    "narwhals": {"LazyFrame"},
    "sqlalchemy": {"Query", "Select"},
    "django": {"QuerySet"},
}
_RETURN_A_STATUS = (os.system, subprocess.call)


def harmless(question: Callable[[Any], bool]) -> Callable[[Any], bool]:
    """Asking may run an object's own code. If that fails the answer is no: the kernel has not."""

    def ask(value: Any) -> bool:
        try:
            return question(value)
        except Exception:
            return False

    return ask


def refuse_coroutine(items: Iterable[Any]) -> None:
    """Calling an `async def` runs none of it, so the time would be the same for any code."""
    if coroutines := [each for each in items if type(each) is types.CoroutineType]:
        for coroutine in coroutines:
            coroutine.close()
        raise TypeError(
            "the kernel returns a coroutine, which nothing runs; pass sync=asyncio.run, "
            "or a loop's run_until_complete"
        )


@harmless
def is_iterator(value: object) -> bool:
    return isinstance(value, Iterator) and not isinstance(value, io.IOBase)


def is_deferred(items: Iterable[Any]) -> bool:
    """Whether there is a plan or a promise, and so no answer to compare."""
    return any(_is_plan(each) or _is_promise(each) for each in items)


def lazy_warning(label: str, items: Iterable[Any], waits: bool) -> ResultWarning | None:
    """`waits` is False if the user wants only the launch timed."""
    for each in items:
        kind = type(each).__name__
        if is_iterator(each):
            text = (
                "an iterator, and the work of running through it is not timed. Return a list to "
                "include it."
            )
        elif waits and _is_plan(each):
            text = (
                f"a {kind}, which is lazy, so only making the plan was timed. Collect or compute "
                "it in the kernel."
            )
        elif waits and _is_promise(each):
            text = (
                f"a {kind}, whose work is not waited for. Finish it in the kernel, or pass sync=."
            )
        else:
            continue
        return ResultWarning(f"'{label}' returns {text}", "lazy", [label])
    return None


def commands_in(items: Iterable[Any]) -> list[Any]:
    kinds = subprocess.CompletedProcess, subprocess.Popen
    return [each for each in items if issubclass(type(each), kinds)]


def check_commands(returned: object) -> None:
    """A command that fails is quick, and may begin to fail at any call."""
    for command in commands_in(items_in(returned)):
        if command.returncode:
            raise RuntimeError(
                f"exit status {command.returncode} (if that is no failure, return the command's "
                f".stdout) from {command.args}"
            )


def status_warning(label: str, kernel: object, returned: object) -> ResultWarning | None:
    """A bare number may be anything, so this one is no failure."""
    if type(returned) is not int or not 0 < abs(returned) < 2**32:
        return None
    if not any(used is each for used in objects_used(kernel) for each in _RETURN_A_STATUS):
        return None
    text = (
        f"'{label}' runs a command and returns a number other than 0, which seems to be the exit "
        "status of a failure. Use subprocess.run(..., check=True)."
    )
    return ResultWarning(text, "exit status", [label])


@harmless
def _is_plan(value: Any) -> bool:
    if hasattr(type(value), "__dask_graph__"):  # xarray has it with or without Dask behind it
        return value.__dask_graph__() is not None
    return any(
        base.__name__ in _PLANS.get(str(base.__module__).partition(".")[0], ())
        for base in type(value).__mro__
    )


@harmless
def _is_promise(value: Any) -> bool:
    if isinstance(value, subprocess.Popen):
        return value.returncode is None
    if isinstance(value, threading.Thread) or hasattr(type(value), "sentinel"):
        return bool(getattr(value, "is_alive", bool)())
    methods = ("add_done_callback", "successful")  # of a future, and of a pool's result
    is_future = any(hasattr(type(value), name) for name in methods)
    return is_future or isinstance(value, Awaitable | AsyncIterator)
