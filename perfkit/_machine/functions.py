"""Reading and pickling a user's functions without evaluating their annotations.

From Python 3.14 an annotation is evaluated when it is first read. That fails if it names something
which is imported only for type checking, and both `inspect` and cloudpickle read them.
"""

import inspect
import io
import sys
from collections.abc import Callable
from functools import cache
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

# Functions that another process must make anew, each with the callable and arguments that do so.
remade: WeakKeyDictionary[object, tuple[Any, ...]] = WeakKeyDictionary()

_NO_FILE = "<dynamic-code>"  # what cloudpickle puts in place of a file's name
_LENIENT: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    from annotationlib import Format

    _LENIENT["annotation_format"] = Format.FORWARDREF


def plain_signature(
    function: Callable[..., Any], *, follow_wrapped: bool = True
) -> inspect.Signature:
    """As `inspect.signature`, less the annotations, which might not survive pickling."""
    found = inspect.signature(function, follow_wrapped=follow_wrapped, **_LENIENT)
    parameters = [each.replace(annotation=each.empty) for each in found.parameters.values()]
    return found.replace(parameters=parameters, return_annotation=found.empty)


def pickled(value: object) -> bytes:
    """As `cloudpickle.dumps`, with code's file names and without annotations that fail."""
    file = io.BytesIO()
    _pickler()(file).dump(value)
    return file.getvalue()


@cache
def _pickler() -> Any:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            if isinstance(value, FunctionType) and value in remade:
                return remade[value]
            if isinstance(value, CodeType):  # a profile finds its source by the name
                make, parts = self.dispatch_table[CodeType](value)
                return make, tuple(value.co_filename if p == _NO_FILE else p for p in parts)
            try:
                return super().reducer_override(value)
            except Exception:  # an annotation is any expression, so it may raise anything
                if not isinstance(value, FunctionType):
                    raise
                return super().reducer_override(_without_annotations(value))

    return Pickler


def _without_annotations(function: FunctionType) -> FunctionType:
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    for name in ("name", "qualname", "module", "doc", "defaults", "kwdefaults", "dict"):
        setattr(copy, f"__{name}__", getattr(function, f"__{name}__"))
    return copy
