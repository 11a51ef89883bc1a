"""`explain`, for operations and tunable functions alike. The latter need no Numba."""

from collections.abc import Callable
from types import MethodType
from typing import Any

from perfkit._rules.explanation import Explanation
from perfkit._tuning.tunable import Tunable


def explain(function: Callable[..., Any] | str, /, *args: Any, **kwargs: Any) -> Explanation:
    """Which implementation `function(*args, **kwargs)` would use, and why. Computes nothing."""
    if isinstance(function, MethodType) and isinstance(function.__func__, Tunable):
        args, function = (function.__self__, *args), function.__func__
    if isinstance(function, Tunable):
        return function._explain(args, kwargs)
    from perfkit._ops.explain import explain_operation

    return explain_operation(function, args, kwargs)
