"""The kind of an argument: its type, dtype, number of dimensions and device."""

import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from perfkit._machine.reads import attributes_of, is_library

# Gives the name under which generated source can read a value.
Naming = Callable[[Any], str]

_MOST_PARTS, _DEEPEST = 4, 2  # a list is known by its first item, and other holders by these


def kind_of(value: Any, source: str, name: Naming, depth: int = 0) -> tuple[str, list[str]]:
    """In words that are the same in every process, and as tests of the expression `source`."""
    kind = type(value)
    words, tests = [_type_name(kind)], [f"{source}.__class__ is {name(kind)}"]
    if (kind is list or isinstance(value, tuple)) and depth < _DEEPEST:
        most = 1 if kind is list else _MOST_PARTS
        inner = [kind_of(x, f"{source}[{k}]", name, depth + 1) for k, x in enumerate(value[:most])]
        tests += [f"len({source}) == {len(value)}"] * (len(value) < most)
        tests += [test for _, own in inner for test in own]
        items = " and ".join(dict.fromkeys(text for text, _ in inner))
        return f"{words[0]} of {items}" if items else f"empty {words[0]}", tests
    with suppress(Exception):  # an object may have these names and mean something else
        if hasattr(value, "dtype") and not isinstance(value, np.generic | type):
            dtype, held = value.dtype, name(value.dtype)
            is_text = isinstance(dtype, np.dtype) and dtype.kind in "SU"  # of any length
            words.append(f"of {dtype.type.__name__ if is_text else dtype}".replace("torch.", ""))
            same = f"({source}.dtype is {held} or {source}.dtype == {held})"
            tests.append(f"{source}.dtype.kind == {dtype.kind!r}" if is_text else same)
        elif hasattr(kind, "dtypes") and hasattr(kind, "columns"):
            # pandas takes a hundred times as long to answer `dtypes`.
            is_pandas = hasattr(getattr(value, "_mgr", None), "blocks")
            dtypes = "{{_b_.dtype for _b_ in {}._mgr.blocks}}" if is_pandas else "{{*{}.dtypes}}"
            words.append("of " + " and ".join(sorted(set(map(str, value.dtypes)))))
            tests.append(f"{dtypes.format(source)} == {name({*value.dtypes})}")
        elif depth < _DEEPEST and (arrays := _arrays_in(value, source)):
            inner = [kind_of(array, at, name, depth + 1) for at, (_, array) in arrays.items()]
            tests += [is_there for is_there, _ in arrays.values()]
            items = " and ".join(dict.fromkeys(text for text, _ in inner))
            return f"{words[0]} with {items}", tests + [test for _, own in inner for test in own]
        if words[1:] and hasattr(value, "ndim"):
            words.insert(0, f"{int(value.ndim)}-D")
            tests.append(f"{source}.ndim == {int(value.ndim)}")
        if words[1:] and hasattr(value, "device") and not isinstance(value, np.ndarray):
            is_cpu = getattr(value, "is_cpu", False)  # which is quicker to ask
            words.append(f"on {value.device}")
            tests.append(
                f"{source}.is_cpu" if is_cpu else f"{source}.device == {name(value.device)}"
            )
    return " ".join(words), tests


def _arrays_in(value: Any, source: str) -> dict[str, tuple[str, Any]]:
    """The first few in a dict or a user's object, by their source, with a test that they exist."""
    if not isinstance(value, dict):
        is_own = "." not in _type_name(type(value))
        value, source = attributes_of(value) if is_own else {}, f"{source}.__dict__"
    items = islice(value.items(), _MOST_PARTS**2)
    found = [(k, v) for k, v in items if type(k) is str and getattr(v, "ndim", None)][:_MOST_PARTS]
    return {f"{source}[{k!r}]": (f"{k!r} in {source}", v) for k, v in found}


def _type_name(kind: type) -> str:
    """A script's own class has another module when the script is imported."""
    package = str(kind.__module__).partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None)
    is_named = package != "builtins" and is_library(package, file)
    return f"{package}.{kind.__name__}" if is_named else kind.__name__
