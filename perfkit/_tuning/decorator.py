"""`tunable`, the way in."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, overload

from perfkit._tuning.candidates import Function, Params, SizeRange, Sizing
from perfkit._tuning.tunable import Tunable, blank

_SIZES_AS_GIVEN: tuple[Function, ...] = (lambda n: n, lambda x, y: (x, y))


@overload
def tunable(function: Function, /) -> Tunable: ...
@overload
def tunable(
    *,
    params: Params = ...,
    n_range: SizeRange = ...,
    setup: Function | None = ...,
    size_of: Function | None = ...,
    allow: Function | None = ...,
    y_range: SizeRange = ...,
    refine: bool = ...,
    name: str | None = ...,
    cases: Mapping[str, Function] | None = ...,
    equality_check: Function | bool | None = ...,
) -> Callable[[Function], Tunable]: ...
def tunable(
    function: Function | None = None,
    /,
    *,
    params: Params = None,
    n_range: SizeRange = None,
    setup: Function | None = None,
    size_of: Function | None = None,
    allow: Function | None = None,
    y_range: SizeRange = None,
    refine: bool = True,
    name: str | None = None,
    cases: Mapping[str, Function] | None = None,
    equality_check: Function | bool | None = True,
) -> Any:
    """Let a function's parameters and variants be chosen by size, from this machine's timings.

    Until it is tuned, the function runs with its own defaults. A mistake in these arguments is a
    warning here and an error in `tune`.

    Args:
        params: For each parameter to tune, the values to try.
        n_range, setup: The sizes to tune at, and the arguments for a size, as in `sweep`.
        size_of: Gets a call's leading arguments, and returns the number that the rule tests. By
            default that is `len`, or without `setup` the argument itself.
        allow: Gets parameters by name, and says whether that combination may be used.
        y_range: A second size. `setup` then gets both, and `size_of` returns (x, y).
        refine: False if `setup` can only be given the listed sizes, and none between them.
        name: The name under which the rule is stored; by default `module:function`.
        cases: In place of `setup`, one for each kind of input, by name. Each kind gets a rule.
        equality_check: As in `sweep`. It holds for `tune`, the tuner, and a rule that you assign.
    """

    def decorate(function: Function) -> Tunable:
        if not callable(function):
            raise TypeError(f"tunable takes a function and keywords, got {function!r:.60}")
        measure = size_of or (len if setup or cases else _SIZES_AS_GIVEN[y_range is not None])
        setups = cases if isinstance(cases, Mapping) else {}
        first = next(iter(setups.values()), setup)
        sizing = Sizing(_listed(n_range), _listed(y_range), refine, first, measure, equality_check)
        made = blank()
        made._describe(function, _name_of(function) if name is None else str(name), sizing)
        made._add(getattr(function, "__name__", "default"), function, params, allow)
        if cases is not None and (setup or not setups or not all(map(callable, setups.values()))):
            made._refuse("", "cases must be a dict from name to setup, in place of setup=")
        for case, own in setups.items():
            made._add_case(str(case), own)
        return made

    return decorate if function is None else decorate(function)


def _name_of(function: Function) -> str:
    module = getattr(function, "__module__", None) or ""
    if module.startswith("__"):  # a script has the name that importing it would give
        names = getattr(inspect.unwrap(function), "__globals__", {})
        module = getattr(names.get("__spec__"), "name", Path(names.get("__file__", module)).stem)
    return f"{module}:{getattr(function, '__qualname__', type(function).__name__)}"


def _listed(sizes: SizeRange) -> SizeRange:
    return list(sizes) if isinstance(sizes, Iterator) else sizes
