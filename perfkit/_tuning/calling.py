"""From a tunable's rule to the code that calls by it.

The rule is written out as tests and calls under the function's own parameters, since a table, a
partial or `**kwargs` would each cost more than all the rest. Each set of optional arguments and
each kind of argument gets its own copy of the tests, when a call first gives it.
"""

from collections.abc import Callable, Mapping, Sequence
from inspect import CO_VARKEYWORDS, Parameter, Signature
from numbers import Real
from types import FunctionType
from typing import Any, NamedTuple

from perfkit._rules.export import branching
from perfkit._rules.rule import Choice, Rule
from perfkit._tuning.candidates import Function, Variant, signature_of
from perfkit._tuning.kinds import Naming, kind_of
from perfkit._tuning.stored import covers, from_least, kinds_of

_MOST_SHAPES = 16  # calls of any further one take a slower way
# Each loop runs once. Leaving by `break` is quicker than keeping the outcome of the tests.
_WATCH = """
    while True:
        try:
            if {tests}: break
        except Exception:
            pass
        return {anew}"""
_SHAPE = """
    while True:
        try:
            if not ({tests}): break
            {measuring}
        except Exception:
            pass
        else:
            {calls}
        return {untuned}"""


class Watch(NamedTuple):
    """While the `tests` hold, the code is as it was. Then `anew` gives what to call instead."""

    tests: Callable[[Naming], list[str]]
    anew: Callable[[], Function]


class Rehearsal(NamedTuple):
    choice: Choice
    size: Any  # (x,) or (x, y); the error from `size_of`; or None if it was not asked
    kind: str
    rule: Rule | None  # the one that covers this kind


class _Named:
    """Stands for a name in generated source."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


class Caller:
    """`call` takes the function's calls. The first of `variants` is the decorated function."""

    def __init__(
        self,
        variants: Mapping[str, Variant],
        size_of: Function,
        is_map: bool,
        rules: Sequence[Rule],
        watch: Watch | None = None,
    ) -> None:
        self._rules = rules
        self._variants, self._size_of, self._is_map = variants, size_of, is_map
        self._main = main = next(iter(variants.values()))
        listed = list(main.signature.parameters.values())
        hidden = [name for name in main.grid if name not in main.signature.parameters]
        listed += [Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in hidden]
        if (
            isinstance(main.function, FunctionType)
            and main.function.__code__.co_flags & CO_VARKEYWORDS
        ):
            # A decorator may take keywords that the signature which it shows does not have.
            listed = [p for p in listed if p.kind is not p.VAR_KEYWORD]
            listed.append(Parameter("_more_", Parameter.VAR_KEYWORD))
        self._parameters = sorted(listed, key=lambda p: p.kind)
        has_rest = any(p.kind is p.VAR_POSITIONAL for p in listed)
        # These reach a variant by their place, and all the others by their name.
        self._leading = [
            p
            for p in listed
            if p.kind <= p.VAR_POSITIONAL
            and (has_rest or p.kind is p.POSITIONAL_ONLY or p.default is p.empty)
        ]
        by_name = listed[len(self._leading) :]
        self._optional = [p.name for p in by_name if p.default is not p.empty]
        declared = []
        for p in self._parameters:
            name = "_unset_" if p.name in self._optional else f"_default_{p.name}_"
            default = p.empty if p.default is p.empty else _Named(name)
            declared.append(Parameter(p.name, p.kind, default=default))
        self._signature = Signature(declared)
        self._shapes: dict[tuple[tuple[str, ...], str], Function] = {}  # with no tests of kinds
        self._scope: dict[str, Any] = {
            "_unset_": _Named("_unset_"),
            "_learn_": self._learn,
            "_size_of_": size_of,
            **{f"_default_{p.name}_": p.default for p in listed},
        }
        for place, variant in enumerate(variants.values()):
            self._scope |= {f"_run{place}_": variant.function, f"_allows{place}_": variant.allows}
        everything = ", ".join(_passed(p, p.kind is p.KEYWORD_ONLY) for p in declared)
        values = ", ".join(f"{p.name!r}: {p.name}" for p in self._parameters)
        self._last = f"    return _learn_({{{values}}})({everything})"
        self._first, asked = "", watch.tests(self._name) if watch else []
        tests = " and ".join(filter(self._holds, asked))
        if watch and tests:
            self._first = _WATCH.format(
                tests=tests, anew=f"{self._name(watch.anew)}()({everything})"
            )
        self._is_same = compile(tests or "True", "<perfkit rule>", "eval")
        self.call = self._compiled(self._first, self._last)

    def is_current(self) -> bool:
        """Whether the tests of its `watch` still hold."""
        return self._holds(self._is_same)

    def _holds(self, test: Any) -> bool:
        """One that fails from the start, as by an odd `==`, could show no change."""
        try:
            return bool(eval(test, self._scope))
        except Exception:
            return False

    def rehearse(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Rehearsal:
        """What the call would run."""
        found: list[Any] = []

        def measure(*leading: Any) -> Any:
            try:
                size = self._size_of(*leading)
                found.append(self._checked(size))
            except Exception as error:
                found.append(error)
                raise
            return size

        def stand_in(variant: Variant) -> Variant:
            def run(*_: Any, **given: Any) -> Choice:
                return Choice(variant.name, {k: given[k] for k in variant.grid if k in given})

            return variant._replace(function=run)

        variants = {name: stand_in(variant) for name, variant in self._variants.items()}
        twin = Caller(variants, self._size_of, self._is_map, self._rules)
        twin._scope["_size_of_"] = measure
        choice = twin.call(*args, **kwargs)
        ((_, kind),) = twin._shapes
        return Rehearsal(choice, found[0] if found else None, kind, self._rule_for(kind))

    def require_names(self, count: int) -> None:
        """Tuning passes `count` arguments by place, and a call passes the optional ones by name."""
        names = [
            p.name
            for p in self._parameters[len(self._leading) : count]
            if p.kind is p.POSITIONAL_OR_KEYWORD
        ]
        for variant in self._variants.values() if names else ():
            if not _accepts(variant.signature, self._leading, [*names, *variant.grid]):
                raise ValueError(
                    f"{variant.name} must take {', '.join(names)} under the same name as "
                    f"{self._main.name}, since setup gives that and a call passes it by name"
                )

    def _checked(self, size: Any) -> tuple[Any, ...]:
        numbers = tuple(size) if isinstance(size, tuple | list) and self._is_map else (size,)
        if len(numbers) != 1 + self._is_map or not all(isinstance(n, Real) for n in numbers):
            expected = "(x, y), since there is a y_range" if self._is_map else "one number"
            raise TypeError(f"size_of must return {expected}, got {size!r:.60}")
        return numbers

    def _name(self, value: Any) -> str:
        self._scope[name := f"_value{id(value)}_"] = value
        return name

    def _rule_for(self, kind: str) -> Rule | None:
        return next((rule for rule in self._rules if covers(rule, kind)), None)

    def _learn(self, values: Mapping[str, Any]) -> Function:
        """What takes this call. The next of its shape is then recognised by compiled tests."""
        given = tuple(name for name in self._optional if values[name] is not self._scope["_unset_"])
        if (shape := (given, self._kind(values, given, _unnamed)[0])) not in self._shapes:
            rule = self._rule_for(shape[1])
            self._shapes[shape] = self._compiled(self._source_for(given, rule, []))
            tests = [f"{n} is {'not ' if n in given else ''}_unset_" for n in self._optional]
            if rule is None or kinds_of(rule) is not None or self._rules[1:]:
                tests += self._kind(values, given, self._name)[1]
            if len(self._shapes) <= _MOST_SHAPES:
                self._first += self._source_for(given, rule, tests)
                # In place, since the tunable holds it.
                self.call.__code__ = self._compiled(self._first, self._last).__code__
        return self._shapes[shape]

    def _kind(
        self, values: Mapping[str, Any], given: tuple[str, ...], name: Naming
    ) -> tuple[str, list[str]]:
        """Of the arguments that are not tuned. One of its default's kind is as good as absent."""
        words, tests = [], []
        for p in self._parameters:
            if p.name in self._main.grid or (p.name in self._optional and p.name not in given):
                continue
            if p.kind is p.VAR_KEYWORD:  # which setup cannot give
                tests.append(f"{'not ' * (not values[p.name])}{p.name}")
                words += ["further keywords"] * bool(values[p.name])
                continue
            text, own = kind_of(values[p.name], p.name, name)
            tests += own
            if p.default is p.empty or text != kind_of(p.default, "", _unnamed)[0]:
                words.append(f"{p.name}: {text}")
        return f"({', '.join(words)})", tests

    def _compiled(self, *source: str) -> Function:
        made: dict[str, Any] = {}
        text = "\n".join([f"def call{self._signature}:", *source])
        exec(compile(text, "<perfkit rule>", "exec"), self._scope, made)
        call: Function = made["call"]
        call.__qualname__ = self._main.name  # for the error about a missing argument
        return call

    def _source_for(self, given: tuple[str, ...], rule: Rule | None, tests: list[str]) -> str:
        numbers, measuring, calls = ["_x_", "_y_"][: 1 + self._is_map], "", ["pass"]
        if rule and not (self._main.grid and self._main.grid.keys() <= set(given)):
            measuring = f"{', '.join(numbers)} = _size_of_({self._measured(given)})"
            measuring += f"\n            if {' + '.join(numbers)} > 0: pass"
            rule = from_least(rule, self._main.default())
            calls = branching(rule, lambda to: f"return {self._call_of(to, given)}", numbers)
        return _SHAPE.format(
            tests=" and ".join(tests) or "True",
            measuring=measuring,
            calls="\n            ".join(calls),
            untuned=self._call_of(None, given),
        )

    def _measured(self, given: tuple[str, ...]) -> str:
        """The arguments of `size_of`: as many leading ones as it needs."""
        own = signature_of(self._size_of).parameters.values()
        count = max(sum(p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in own), 1)
        if any(p.kind is p.VAR_POSITIONAL for p in own):
            return ", ".join(_passed(p, False) for p in self._leading)
        found = []
        for place, p in enumerate(
            p for p in self._parameters[:count] if p.kind <= p.VAR_POSITIONAL
        ):
            is_absent = p.name in self._optional and p.name not in given
            name = f"_default_{p.name}_" if is_absent else p.name
            found.append(f"*{name}[:{count - place}]" if p.kind is p.VAR_POSITIONAL else name)
        return ", ".join(found)

    def _call_of(self, choice: Choice | None, given: tuple[str, ...]) -> str:
        """Where `choice` cannot take what was given, the defaults run. So they do for None."""
        variant = self._variants[choice.name] if choice else self._main
        place, params = list(self._variants).index(variant.name), choice.params if choice else {}
        named = [
            p.name for p in self._parameters if p.kind is p.KEYWORD_ONLY and p.default is p.empty
        ]
        keywords = {k: repr(v) for k, v in params.items()} | {k: k for k in (*named, *given)}
        parts = [_passed(p, False) for p in self._leading] + [
            f"{k}={v}" for k, v in keywords.items()
        ]
        rest = [p for p in self._parameters if p.kind is p.VAR_KEYWORD]
        call = f"_run{place}_({', '.join(parts + [_passed(p, False) for p in rest])})"
        if choice is None:
            return call
        untuned, conditions = self._call_of(None, given), []
        if not _accepts(variant.signature, self._leading, keywords):
            return untuned
        if rest and not _accepts(variant.signature, self._leading, [*keywords, "_any_other_"]):
            conditions.append(f"not {rest[0].name}")
        if variant.allow and variant.grid.keys() & given:
            if variant.grid.keys() - keywords.keys():
                return untuned
            settings = ", ".join(f"{name!r}: {keywords[name]}" for name in variant.grid)
            conditions.append(f"_allows{place}_({{{settings}}})")
        return f"{call} if {' and '.join(conditions)} else {untuned}" if conditions else call


def _unnamed(value: object) -> str:
    """For a kind whose tests are not needed."""
    return ""


def _accepts(signature: Signature, leading: list[Parameter], keywords: Any) -> bool:
    bind: Callable[..., Any] = signature.bind
    if any(p.kind is p.VAR_POSITIONAL for p in leading):
        bind, leading = signature.bind_partial, leading[:-1]
    try:
        bind(*leading, **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def _passed(p: Parameter, by_name: bool) -> str:
    stars = "*" if p.kind is p.VAR_POSITIONAL else "**" if p.kind is p.VAR_KEYWORD else ""
    return f"{p.name}={p.name}" if by_name else stars + p.name
