"""`explain`, for operations and tunable functions alike. The latter need no Numba."""

from collections.abc import Callable
from types import MethodType
from typing import Any

from perfkit._rules.explanation import Explanation
from perfkit._tuning import stored
from perfkit._tuning.tunable import Tunable


def explain(function: Callable[..., Any] | str, /, *args: Any, **kwargs: Any) -> Explanation:
    """Which implementation `function(*args, **kwargs)` would use, and why. Computes nothing."""
    if isinstance(function, MethodType) and isinstance(function.__func__, Tunable):
        args, function = (function.__self__, *args), function.__func__
    if isinstance(function, Tunable):
        return _of_tunable(function, args, kwargs)
    from perfkit._ops.explain import explain_operation

    return explain_operation(function, args, kwargs)


def _of_tunable(function: Tunable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Explanation:
    (standings, caller), default = function._now(is_thorough=True), function._default
    function._warn(standings)
    (name, params), size, kind, covering = caller.rehearse(args, kwargs)
    rule, notice, _ = standings[0]
    checked = " or ".join(k for each in standings for k in stored.kinds_of(each.rule) or ())
    if covering is None:
        size = function._untuned_caller().rehearse(args, kwargs).size
    rule, note, cause = covering or rule, "", ""
    if covering is None and (notice or checked):
        cause = notice or f"the rule was checked on {checked}, and this call has {kind}"
    elif size is None:
        note = "the call gives every tuned parameter"
    elif isinstance(size, Exception):
        cause = f"size_of failed: {size}"
    elif (wanted := rule.choice(*size)) != stored.from_least(rule, default).choice(*size):
        cause = f"the rule was checked only {stored.sizes_checked(rule)}"
    elif wanted != (name, params) and covering:
        note = f"the call's own arguments overrule {wanted}"
    note = f"the defaults hold, since {cause}" if cause else note
    work = (size if function._is_map else size[0]) if isinstance(size, tuple) else None
    params = {**(default.params if name == default.name else {}), **params}
    return Explanation(function._name, "", work, name, 0, rule.source, rule, note, params)
