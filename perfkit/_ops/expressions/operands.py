"""Reading the arguments of `evaluate`, and finding the operands that they lack as numexpr does."""

import inspect
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from perfkit._ops.expressions.parser import parse

_POSITIONAL = (
    "ex", "local_dict", "global_dict", "out", "order", "casting", "sanitize", "_frame_depth",
    "disable_cache",
)  # fmt: skip
_CALLERS_DEPTH = 3  # as numexpr counts
_PACKAGE = str(Path(__file__).parents[2] / "_")  # its private parts
_CODES: dict[int, tuple[CodeType, bool, tuple[str, ...]]] = {}  # by id, as hashing code is slow
_MOST_CODES = 256
_CHOICES = {
    "order": tuple("KCFA"),
    "casting": ("no", "equiv", "safe", "same_kind", "unsafe"),
    "truediv": (True, "auto"),
    # These choose how numexpr comes to its result, so perfkit's meets them all.
    "optimization": ("none", "moderate", "aggressive"),
    "sanitize": (True, False),
    "disable_cache": (True, False),
}


def read_call(
    positional: tuple[Any, ...], out: Any, keywords: dict[str, Any]
) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The expression, its operands, and the other arguments by numexpr's names."""
    expression = keywords.pop("ex", None) if positional[0] is None else positional[0]
    names = parse(expression).names
    options = {key: x for key, x in keywords.items() if key not in names} if keywords else {}
    if out is not None:
        options["out"] = out
    if len(positional) > len(_POSITIONAL):
        raise TypeError(f"evaluate takes at most {len(_POSITIONAL)} arguments by position")
    for place in range(1, len(positional)):
        if (x := positional[place]) is not None and options.setdefault(
            _POSITIONAL[place], x
        ) is not x:
            raise TypeError(f"evaluate: {_POSITIONAL[place]} is given twice")
    operands = _find(names, keywords, options)
    if keywords or len(positional) > 3:
        _check(names, options)
    return expression, operands, options


def _check(names: tuple[str, ...], options: Mapping[str, Any]) -> None:
    if unused := [f"{key}=" for key in options if key not in (*_POSITIONAL[1:], *_CHOICES)]:
        used = ", ".join(names) or "no operands"
        raise TypeError(f"evaluate does not use {', '.join(unused)}; the expression has {used}")
    for key, choices in _CHOICES.items():
        x = options.get(key)
        if x is not None and not (isinstance(x, str | int) and x in choices):
            listed = ", ".join(map(repr, choices))
            raise ValueError(f"evaluate: {key} must be one of {listed}, got {x!r:.60}")


def _find(
    names: Iterable[str], keywords: Mapping[str, Any], options: Mapping[str, Any]
) -> dict[str, Any]:
    """Among the keywords, then the local and the global variables of whoever called perfkit."""
    scopes, found = [keywords], {}
    for name in names:
        if name not in keywords and len(scopes) == 1:
            scopes += _variables(names, options)
        for scope in scopes:
            if name in scope:
                found[name] = scope[name]
                break
        else:
            missing = [each for each in names if not any(each in scope for scope in scopes)]
            needed = ", ".join(f"{each}=" for each in missing)
            raise TypeError(f"evaluate: the expression needs {needed}, or such variables")
    return found


def callers_variables(names: tuple[str, ...]) -> dict[str, Any]:
    """The quick way, for whoever called `evaluate` with no dict. Raises KeyError if it fails."""
    frame = sys._getframe(2)
    return _values(frame, names, frame.f_globals)


def _variables(names: Iterable[str], options: Mapping[str, Any]) -> list[Any]:
    local_dict, global_dict = options.get("local_dict"), options.get("global_dict")
    for given in (local_dict, global_dict):
        if given is not None and not hasattr(given, "keys"):
            raise TypeError(f"evaluate: local_dict and global_dict are dicts, got {given!r:.60}")
    frame = sys._getframe(4)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("perfkit."):
        frame = frame.f_back
    if (depth := options.get("_frame_depth")) is not None:
        while isinstance(depth, int) and depth > _CALLERS_DEPTH and frame.f_back:
            frame, depth = frame.f_back, depth - 1
        if depth != _CALLERS_DEPTH:
            raise ValueError("evaluate: _frame_depth must be 3 for the caller, or a frame above it")
    nearer = _values(frame, names) if local_dict is None else local_dict
    return [nearer, frame.f_globals if global_dict is None else global_dict]


def _values(frame: FrameType, names: Iterable[str], outer: Any = None) -> dict[str, Any]:
    """Of those names that are local. The others must be in `outer`, if that is given."""
    variables, code, found = frame.f_locals, frame.f_code, {}
    _, is_perfkits, copied = _CODES.get(id(code)) or _describe(code)
    try:
        for name in names:
            if name in variables:
                found[name] = variables[name]
            elif outer is not None:
                found[name] = outer[name]
    finally:
        # Before Python 3.13 the frame keeps this copy, and so arrays that are deleted later.
        # It is left alone if the caller holds it too, or a debugger may write it back.
        if copied and sys.getrefcount(variables) == 3 and not sys.gettrace():
            for name in copied:
                variables.pop(name, None)
    if is_perfkits and outer is not None:
        raise KeyError
    return found


def _describe(code: CodeType) -> tuple[CodeType, bool, tuple[str, ...]]:
    """The code, which keeps its id taken, whether it is perfkit's, and what `f_locals` copies."""
    if len(_CODES) >= _MOST_CODES:
        _CODES.clear()
    copies = sys.version_info < (3, 13) and code.co_flags & inspect.CO_OPTIMIZED
    names = code.co_varnames + code.co_cellvars + code.co_freevars if copies else ()
    return _CODES.setdefault(id(code), (code, code.co_filename.startswith(_PACKAGE), names))
