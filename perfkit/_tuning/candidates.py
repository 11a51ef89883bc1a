"""A function with a grid of parameters: its candidates, and the sizes to try them at."""

import inspect
import itertools
import keyword
import math
import types
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from perfkit._machine.functions import plain_signature
from perfkit._machine.grid import Grid, make_grid
from perfkit._rules.rule import Choice
from perfkit._tuning.fingerprint import described

Function = Callable[..., Any]

Params = Mapping[str, Iterable[Any]] | None
SizeRange = Iterable[float] | float | None

MOST_CANDIDATES = 10_000
_ANYTHING = plain_signature(lambda *args, **kwargs: None)


class Sizing(NamedTuple):
    """The arguments of `tunable` that are about inputs and answers."""

    n_range: SizeRange
    y_range: SizeRange
    refine: bool
    setup: Function | None
    size_of: Function
    equality_check: Function | bool | None

    def grids(self) -> list[Grid]:
        for name, value in {"setup": self.setup, "size_of": self.size_of}.items():
            if value is not None and not callable(value):
                raise TypeError(f"{name} must be a function, got {value!r:.60}")
        ranges = (each for each in (self.n_range, self.y_range) if each is not None)
        return [make_grid(each, bool(self.refine), None) for each in ranges]


class Variant(NamedTuple):
    name: str
    function: Function
    signature: inspect.Signature
    grid: Mapping[str, tuple[Any, ...]]
    allow: Function | None
    constrained: tuple[str, ...]  # the parameters that `allow` takes
    code: Any  # as it was when it was defined, since a closure's variables may change

    def candidates(self) -> list[Choice]:
        combinations = itertools.product(*self.grid.values())
        settings = (dict(zip(self.grid, each, strict=True)) for each in combinations)
        return [Choice(self.name, params) for params in settings if self.allows(params)]

    def default(self) -> Choice:
        """A default that a file cannot hold is left out, so the function fills it in."""
        known = self.signature.parameters
        given = {name: known[name].default for name in self.grid if name in known}
        return Choice(self.name, {name: v for name, v in given.items() if _is_literal(v)})

    def allows(self, params: Mapping[str, Any]) -> bool:
        if self.allow is None:
            return True
        return bool(self.allow(**{name: params[name] for name in self.constrained}))


def signature_of(function: Function) -> inspect.Signature:
    try:
        if (
            isinstance(function, types.FunctionType)
            and not function.__code__.co_flags & inspect.CO_VARARGS
        ):
            return plain_signature(function, follow_wrapped=False)  # a wrapper that spells it out
        return plain_signature(function)
    except (TypeError, ValueError):  # some compiled functions do not tell
        return _ANYTHING


def checked_variant(
    name: str, function: Function, params: Any, allow: Any, needs_defaults: bool
) -> tuple[Variant, list[Choice]]:
    params, signature = {} if params is None else params, signature_of(function)
    if not isinstance(params, Mapping):
        raise TypeError(f"params must be a dict such as {{'block': [32, 64]}}, got {params!r:.60}")
    if allow is not None and not callable(allow):
        raise TypeError(f"allow must be a function of the parameters, got {allow!r:.60}")
    for key in params:
        _check_parameter(name, signature, key, needs_defaults)
    grid = {key: _values(key, values) for key, values in params.items()}
    wanted = signature_of(allow).parameters if allow else {}
    takes_all = any(each.kind is each.VAR_KEYWORD for each in wanted.values())
    constrained = tuple(key for key in grid if takes_all or key in wanted)
    variant = Variant(name, function, signature, grid, allow, constrained, described(function))
    if (count := math.prod(map(len, variant.grid.values()))) > MOST_CANDIDATES:
        raise ValueError(f"the grid has {count:,} combinations; the limit is {MOST_CANDIDATES:,}")
    try:
        candidates = variant.candidates()
    except Exception as error:
        raise ValueError(f"allow raised {type(error).__name__}: {error}") from error
    if not candidates:
        raise ValueError("allow rejects every combination of the grid")
    return variant, candidates


def _check_parameter(
    name: str, signature: inspect.Signature, key: Any, needs_default: bool
) -> None:
    known = signature.parameters
    parameter, by_keyword = known.get(key), {inspect.Parameter.KEYWORD_ONLY}
    if not any(each.kind is each.VAR_POSITIONAL for each in known.values()):
        by_keyword.add(inspect.Parameter.POSITIONAL_OR_KEYWORD)  # type: ignore[arg-type]
    if parameter is None and any(each.kind is each.VAR_KEYWORD for each in known.values()):
        if not (isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key)):
            raise ValueError(f"{key!r} cannot be the name of a parameter")
    elif parameter is None:
        raise ValueError(f"{name} has no parameter {key!r}; it has {', '.join(known) or 'none'}")
    elif parameter.kind not in by_keyword:
        raise ValueError(f"the parameter {key!r} of {name} cannot be passed by keyword")
    elif needs_default and parameter.default is parameter.empty:
        raise ValueError(f"the parameter {key!r} of {name} needs a default, to run on untuned")


def _values(key: str, given: Any) -> tuple[Any, ...]:
    if isinstance(given, str | bytes | Mapping | Set) or not isinstance(given, Iterable):
        raise TypeError(f"the values of {key!r} must be a list, got {given!r:.60}")
    listed = itertools.islice(given, MOST_CANDIDATES + 1)
    values = [each.item() if isinstance(each, np.generic) else each for each in listed]
    if not values:
        raise ValueError(f"the list of values of {key!r} is empty")
    if len(values) > MOST_CANDIDATES:
        raise ValueError(f"{key!r} has more than the {MOST_CANDIDATES:,} values that a grid may")
    for value in values:
        if not _is_literal(value):
            raise TypeError(
                f"{key!r} has the value {value!r:.60}, which cannot be stored. Use finite numbers, "
                "text, None or tuples of those, and look anything else up by a name"
            )
    return tuple(dict.fromkeys(values))


def _is_literal(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_literal, value))
    return type(value) in (type(None), bool, int, str) or (
        type(value) is float and math.isfinite(value)
    )
