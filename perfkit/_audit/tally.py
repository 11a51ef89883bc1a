"""Counting a function's calls by size, quickly and in bounded memory."""

import ast
import builtins
import sys
import threading
from inspect import Parameter
from itertools import repeat, starmap
from math import fsum  # which takes any number, but no text
from time import perf_counter
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from perfkit._machine.functions import plain_signature
from perfkit._measure.job import Function
from perfkit._measure.sampling.trust import describe_error
from perfkit._results.calls import Calls, merged
from perfkit._results.choosing.dispatch import keyword_reader, plain_parameters

_MOST_WAITING = 1 << 14  # distinct sizes, before close ones are merged
_ANY = [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
# It reads no global, since it runs among those of another function: the quoted names become
# objects. Threads change only at calls, so none comes between reading a number and writing it.
_SOURCE = """
def outer({cells}):
    def noting{parameters}:
        {nonlocal_cells}
        _t_ = "_tally_"
        _call_ = "_call_"
        _size_of_ = "_size_of_"
        _clock_ = "_clock_"
        if _t_.sizing and _t_.is_own_call():
            return _call_({arguments})
        _t_.sizing += 1
        try:
            _size_ = {size}
            try:
                _t_.waiting[_size_][0] += 1
            except _t_.Unknown:
                _t_.add(_size_)
        except _t_.Error as _error_:
            _t_.miss(_error_)
        finally:
            _t_.sizing -= 1
        _now_ = _clock_()
        if not _t_.running:
            _t_.began = _now_
        _t_.running += 1
        try:
            return _call_({arguments})
        finally:
            _now_ = _clock_()
            _t_.running -= 1
            if not _t_.running:
                _t_.seconds += _now_ - _t_.began
"""


class Tally:
    def __init__(self, size_of: Function, skipped: int) -> None:
        """`size_of` does not get the first `skipped` arguments, such as a bound method's object."""
        self._size_of, self._skipped, self._lock = size_of, skipped, threading.RLock()
        self.Error, self.Unknown = Exception, KeyError
        self.running, self.began, self.seconds = 0, 0.0, 0.0
        self.sizing = 0  # how many threads are noting a size
        self.waiting: dict[Any, list[int]] = {}  # a count in a list is found only once
        self._axes, self._missed, self._cause = 0, 0, ""
        self._demand = merged(np.zeros((0, 1)), np.zeros(0))

    def __reduce__(self) -> Any:
        """A notebook's function that is sent to another process goes on working there."""
        return Tally, (self._size_of, self._skipped)

    def around(self, call: Function, like: Function) -> FunctionType:
        """A function that notes a call and passes it on. `like` has the names of the parameters."""
        own = call.__code__ if isinstance(call, FunctionType) else None
        signature = plain_signature(call if own else lambda: None, follow_wrapped=False)
        listed = (
            [p.replace(default=p.empty) for p in signature.parameters.values()] if own else _ANY
        )
        passed = (f"{p.name}={p.name}" if p.kind is p.KEYWORD_ONLY else str(p) for p in listed)
        arguments = ", ".join(passed)
        size, size_of = self._sizing(listed, arguments, like)
        cells = ", ".join(f"_cell{k}_" for k in range(len(own.co_freevars) if own else 0))
        source = _SOURCE.format(
            cells=cells,
            nonlocal_cells=f"nonlocal {cells}" * bool(cells),
            parameters=signature.replace(parameters=listed),
            size=size,
            arguments=arguments,
        )
        for node in ast.walk(tree := ast.parse(source)):  # so that `inspect` finds the true source
            vars(node).update(lineno=own.co_firstlineno if own else 1, col_offset=0)
            vars(node).update(end_lineno=None, end_col_offset=None)
        code = _inner(_inner(compile(tree, own.co_filename if own else "<perfkit record>", "exec")))
        objects = {"_tally_": self, "_call_": call, "_size_of_": size_of, "_clock_": perf_counter}
        code = code.replace(co_consts=tuple(objects.get(each, each) for each in code.co_consts))
        if not isinstance(call, FunctionType):
            return FunctionType(
                code, {"__builtins__": builtins}
            )  # compiled code imports through these
        code = code.replace(co_name=call.__code__.co_name, co_qualname=call.__code__.co_qualname)
        made = FunctionType(code, call.__globals__, None, call.__defaults__, call.__closure__)
        made.__kwdefaults__ = call.__kwdefaults__
        return made

    def is_own_call(self) -> bool:
        """Whether the call comes from noting another one, as through `size_of`."""
        noting = sys._getframe(1)
        frame = noting.f_back
        while frame and frame.f_code is not noting.f_code:
            frame = frame.f_back
        return frame is not None and "_now_" not in frame.f_locals

    def add(self, size: Any) -> None:
        """A size that is not waiting yet. Only plain numbers are kept."""
        if isinstance(size, tuple):
            if len(size) != 2:
                raise TypeError(f"size_of must return a number or (x, y), got {len(size)} numbers")
            size, axes = (fsum(size[:1]), fsum(size[1:])), 2
            is_size = 0 <= size[0] < 1e100 and 0 <= size[1] < 1e100
        else:
            size, axes = size if type(size) is int else fsum((size,)), 1
            is_size = 0 <= size < 1e100
        if not is_size:
            raise ValueError("a size must be finite, and not negative")
        if axes != self._axes:
            if self._axes:
                raise TypeError("size_of must always return a number, or always (x, y)")
            self._axes = axes
        self.waiting.setdefault(size, [0])[0] += 1
        if len(self.waiting) > _MOST_WAITING:
            self._count()

    def miss(self, error: Exception) -> None:
        self._cause = self._cause or describe_error(error)
        self._missed += 1

    def write(self, calls: Calls) -> None:
        self._count()
        calls._holding(self._demand)
        calls.seconds, calls.missed = self.seconds, self._missed
        if self._missed:
            text = f"size_of gave no size for {self._missed:,} of the calls, which are left out"
            calls.warnings = (f"{text}: {self._cause}.",)

    def _count(self) -> None:
        with self._lock:
            # One at a time, since other threads go on adding.
            if taken := dict(starmap(self.waiting.popitem, repeat((), len(self.waiting)))):
                known, counts = self._demand
                sizes = np.array([*taken], float).reshape(-1, self._axes)
                self._demand = merged(
                    np.concatenate([known.reshape(-1, self._axes), sizes]),
                    np.concatenate([counts, [count for (count,) in taken.values()]]),
                )

    def _sizing(self, listed: list[Parameter], arguments: str, like: Function) -> tuple[str, Any]:
        """The source that gives a call's size, and the function that it calls."""
        size_of, first, names = self._size_of, self._skipped, plain_parameters(self._size_of)
        end, leading = first + len(names), [p.name for p in listed if p.kind < p.VAR_POSITIONAL]
        if names and end <= len(leading):
            return f"_size_of_({', '.join(leading[first:end])})", size_of
        by_keyword = keyword_reader(size_of, names, like)

        def of_any_call(*args: Any, **kwargs: Any) -> Any:
            if names:
                return by_keyword(args[first:end], kwargs)
            return size_of(*args[first:], **kwargs)

        if names and [p.kind for p in listed] == [p.kind for p in _ANY]:
            args = listed[0].name
            quick = ", ".join(f"{args}[{k}]" for k in range(first, end))
            is_enough = f"{args}[{end - 1}:]" if end > 1 else args
            size = f"_size_of_[0]({quick}) if {is_enough} else _size_of_[1]({arguments})"
            return size, (size_of, of_any_call)
        return f"_size_of_({arguments})", of_any_call


def _inner(code: CodeType) -> CodeType:
    return next(each for each in code.co_consts if isinstance(each, CodeType))
