"""From a tunable's rule to the code that calls by it."""

import inspect
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

from perfkit._rules.export import branching
from perfkit._rules.rule import Choice, Rule, leaves
from perfkit._tuning.candidates import Function, Variant, signature_of

# The rule is written out as tests and calls, since a table and a partial would triple the cost.
_SOURCE = """
def call(_self_, {parameters}*_args_, **_kwargs_):
    _more_ = _args_ or _kwargs_
    if _more_ and (len(_args_), *_kwargs_) not in _plain_shapes_:
        return _carefully_(({arguments}*_args_,), _kwargs_)
    try:
        {numbers} = _size_of_({measured})
        if {total} > 0: pass
    except Exception:
        return _untuned_({arguments}*_args_, **_kwargs_)
    if _more_:
        {with_more}
    {plain}
"""


class Planned(NamedTuple):
    """One call, worked out."""

    choice: Choice
    args: tuple[Any, ...]
    kwargs: dict[str, Any]  # without the choice's parameters
    size: Any
    note: str


class Caller:
    """The first of `variants` is the decorated function."""

    def __init__(
        self, variants: Mapping[str, Variant], size_of: Function, is_map: bool, rule: Rule
    ) -> None:
        self.rule = rule
        self._variants, self._size_of, self._is_map = variants, size_of, is_map
        self._main = main = next(iter(variants.values()))
        self._positional = _positional(main.signature)
        self._required = [p for p in self._positional if p.default is p.empty]
        self._tuned = {name for variant in variants.values() for name in variant.grid}
        own = signature_of(size_of)
        takes_all = any(p.kind is p.VAR_POSITIONAL for p in own.parameters.values())
        self._measured = None if takes_all else len(_positional(own))
        # A shape is the number of further arguments, and the keywords.
        self._plain_shapes: set[tuple[Any, ...]] = set()
        self._accepted: dict[tuple[Any, ...], bool] = {}

    def compiled(self) -> Any:
        """A `__call__` method."""
        main, names = self._main, [p.name for p in self._required]
        if self.rule.source == "default":
            return staticmethod(main.function)
        if self._measured is None or self._measured > len(names):
            return lambda _, /, *args, **kwargs: self._carefully(args, kwargs)
        places = {name: f"_variant{place}_" for place, name in enumerate(self._variants)}
        numbers = ["_x_", "_y_"][: 1 + self._is_map]

        def calls(*more: str) -> list[str]:
            def answer(choice: Choice) -> str:
                settings = [f"{key}={value!r}" for key, value in choice.params.items()]
                return f"return {places[choice.name]}({', '.join([*names, *settings, *more])})"

            return branching(self.rule, answer, numbers)

        by_place = sum(p.kind is p.POSITIONAL_ONLY for p in self._required)
        source = _SOURCE.format(
            parameters="".join(f"{n}, " for n in [*names[:by_place], "/", *names[by_place:]]),
            arguments="".join(f"{name}, " for name in names),
            measured=", ".join(names[: self._measured]),
            numbers=", ".join(numbers),
            total=" + ".join(numbers),
            with_more="\n        ".join(calls("*_args_", "**_kwargs_")),
            plain="\n    ".join(calls()),
        )
        scope: dict[str, Any] = {
            "_plain_shapes_": self._plain_shapes,
            "_carefully_": self._carefully,
            "_size_of_": self._size_of,
            "_untuned_": main.function,
            **{place: self._variants[name].function for name, place in places.items()},
        }
        exec(compile(source, "<perfkit rule>", "exec"), scope)
        scope["call"].__qualname__ = main.name  # for the error about a missing argument
        return scope["call"]

    def size(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        """(x,) or (x, y)."""
        if len(args) < (self._measured or len(self._required)):
            bound = self._main.signature.bind(*args, **kwargs)
            bound.apply_defaults()
            args = bound.args
        size = self._size_of(*args[: self._measured])
        numbers = tuple(size) if isinstance(size, tuple | list) and self._is_map else (size,)
        if len(numbers) != 1 + self._is_map or not all(isinstance(n, Real) for n in numbers):
            expected = "(x, y), since there is a y_range" if self._is_map else "one number"
            raise TypeError(f"size_of must return {expected}, got {size!r:.60}")
        return numbers

    def plan(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Planned:
        main, kwargs = self._main, dict(kwargs)
        names = [p.name for p in self._positional[: len(args)]]
        first = next((place for place, name in enumerate(names) if name in main.grid), len(args))
        if len(args) > max(first, len(names)) or kwargs.keys() & names:
            return Planned(Choice(main.name), args, kwargs, None, "every parameter was given")
        try:
            size = self.size(args, kwargs)
        except Exception as error:
            note = f"the defaults hold, since size_of failed: {error}"
            return Planned(Choice(main.name), args, kwargs, None, note)
        args, kwargs = (
            args[:first],
            {**dict(zip(names[first:], args[first:], strict=True)), **kwargs},
        )
        choice, note = self.rule.choice(*size), ""
        variant = self._variants[choice.name]
        given = {name: kwargs.pop(name) for name in self._tuned & kwargs.keys()}
        params = {**choice.params, **given}
        if given:
            note = f"{', '.join(sorted(given))} was given in the call"
        if not (given.keys() <= variant.grid.keys() and self._accepts(choice, args, kwargs)):
            note = note or f"{choice.name} does not take these arguments"
            variant, params = main, given
        elif given and not (params.keys() == variant.grid.keys() and variant.allows(params)):
            variant, params = main, given
        return Planned(Choice(variant.name, params), args, kwargs, size, note)

    def _carefully(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        choice, own_args, own_kwargs, _, note = self.plan(args, kwargs)
        if not note and all(self._accepts(each, args, kwargs) for each in leaves(self.rule)):
            self._plain_shapes.add((len(args) - len(self._required), *kwargs))
        return self._variants[choice.name].function(*own_args, **own_kwargs, **choice.params)

    def _accepts(self, choice: Choice, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> bool:
        if (key := (choice.name, len(args), *kwargs)) not in self._accepted:
            try:
                self._variants[choice.name].signature.bind(*args, **kwargs, **choice.params)
            except TypeError:
                self._accepted[key] = False
            else:
                self._accepted[key] = True
        return self._accepted[key]


def _positional(signature: inspect.Signature) -> list[inspect.Parameter]:
    return [p for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
