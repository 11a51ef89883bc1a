"""A function that is called by a stored rule. Calling one loads no measuring code."""

import functools
import pickle
import sys
import threading
import types
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perfkit._machine.functions import pickled
from perfkit._machine.privacy import anonymous
from perfkit._rules import book
from perfkit._rules.explanation import Explanation
from perfkit._rules.export import source
from perfkit._rules.fitting import TOLERANCE
from perfkit._rules.rule import Choice, Rule, leaves, tested
from perfkit._tuning.calling import Caller
from perfkit._tuning.candidates import (
    Function,
    Params,
    Sizing,
    Variant,
    checked_variant,
    described,
    digest,
)

if TYPE_CHECKING:
    from perfkit._tuning.report import TuningReport

CHANGED = "its source or its grid has changed since it was tuned"
_pickling = threading.local()


class Tunable:
    """A function that is called by a rule. `tunable` makes one."""

    __wrapped__: Function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Each instance has a class of its own, where the compiled rule replaces this method.
        with book.lock:
            caller = self._stand_in or self._caller()
            is_untuned = caller.rule.source == "default" and not self._stand_in
            call: Any = staticmethod(self.__wrapped__) if is_untuned else caller.call
            type(self).__call__ = call  # type: ignore[method-assign]
        return call.__get__(self)(*args, **kwargs)

    def variant(
        self,
        function: Function | None = None,
        /,
        *,
        params: Params = None,
        name: str | None = None,
        allow: Function | None = None,
    ) -> Any:
        """A decorator for another implementation, which may have parameters of its own."""
        if function is None:
            return functools.partial(self.variant, params=params, name=name, allow=allow)
        if not callable(function):
            raise TypeError(f"variant takes a function and keywords, got {function!r:.60}")
        label = str(name or getattr(function, "__name__", ""))
        if label == self._default.name or not (name or label.isidentifier()):
            raise ValueError(f"a variant needs a name of its own, not {label!r}: pass name=")
        self._add(label, function, params, allow)
        return function

    def tune(
        self,
        budget: float = 30,
        save: bool = True,
        *,
        max_branches: int | None = None,
        tolerance: float = TOLERANCE,
        equality_check: Function | bool | None = True,
        fresh: bool | None = None,
        sync: Function | bool | None = None,
        clock: Callable[[], float] | None = None,
        isolate: bool = False,
        timeout: float | None = None,
        processes: int | None = None,
        show_progress: bool = True,
    ) -> "TuningReport":
        """Race the candidates, fit a rule, and put it in force if new timings show a gain.

        The rule is the smallest whose regret is within `tolerance` of the best one with
        `max_branches`, by default 8. With `processes`, that many new interpreters confirm it. The
        other arguments are those of `sweep`. Ctrl-C returns what is known.
        """
        from perfkit._tuning.functions import tune_function

        limits = max_branches, tolerance
        options: dict[str, Any] = {
            "equality_check": equality_check,
            "fresh": fresh,
            "sync": sync,
            "clock": clock,
        }
        options |= {"isolate": isolate, "timeout": timeout, "processes": processes}
        return tune_function(self, budget, save, limits, options, show_progress)

    @property
    def rule(self) -> Rule:
        """The rule in force. Assign one, or steps `(start, choice)`, to set it for this process."""
        return self._caller().rule

    @rule.setter
    def rule(self, steps: Iterable[tuple[float, Any]]) -> None:
        is_whole = isinstance(steps, Rule) and steps.on != "work"
        rule = steps if is_whole else Rule(steps, on="x")
        assert isinstance(rule, Rule)
        self._put(None if rule.source == "default" else self._resolved(rule))

    def choose(self, x: float, y: float | None = None) -> Choice:
        """What the rule runs where `size_of` gives x, or (x, y)."""
        if (y is not None) != self._is_map:
            raise TypeError(f"{self._name} is chosen by {'x and y' if self._is_map else 'x alone'}")
        name, params = self.rule.choice(x, y)
        return Choice(name, dict(params))

    def save(self) -> Path:
        """Store the rule in force for this machine."""
        if self.rule.source == "default":
            self._put(None)
        return book.save(self._key, of_functions=True)

    def reset(self, save: bool = True) -> None:
        """Return to the defaults, and with `save` remove the stored rule too."""
        self._put(None)
        if save:
            self.save()

    def export(self, language: str = "python", *, name: str = "choose") -> str:
        """The rule in force, as "python" or "c" source that needs no perfkit."""
        rule, parameters = self.rule, ["x", "y"][: 1 + self._is_map]
        about = rule.evidence.get("about", f"This is the {rule.source} rule, and was not measured.")
        about = anonymous(str(about), labels=self._variants).split("\n")
        notes = [f"Function: {self._name}. Pass what its size_of returns.", *about]
        return source(
            rule, list(dict.fromkeys(leaves(rule))), language, name, parameters, notes, True
        )

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<tunable {self._name}: {len(self._candidates)} candidates>"

    def __reduce__(self) -> Any:
        """By name where that finds it. A notebook's function has to go whole, lambdas and all."""
        module, name = sys.modules.get(self.__module__), getattr(self, "__qualname__", "")
        if self.__module__ != "__main__" and getattr(module, name, None) is self:
            return name
        if getattr(_pickling, "active", False):
            state = {**vars(self), "_known": None, "_stand_in": None}
            state.pop("__annotate__", None)  # from Python 3.14; it may hold its class's namespace
            return blank, (), state
        _pickling.active = True
        try:
            return pickle.loads, (pickled(self),)
        finally:
            _pickling.active = False

    @property
    def _is_map(self) -> bool:
        return self._sizing.y_range is not None

    @property
    def _default(self) -> Choice:
        return next(iter(self._variants.values())).default()

    @property
    def _candidates(self) -> list[Choice]:
        return list(dict.fromkeys([self._default, *(c for cs in self._grids.values() for c in cs)]))

    @property
    def _key(self) -> tuple[str, str]:
        codes = [self._size_code, *(variant.code for variant in self._variants.values())]
        return self._name, digest(codes, self._candidates)

    def _describe(self, function: Function, name: str, sizing: Sizing) -> None:
        functools.update_wrapper(self, function, updated=())
        self._name, self._sizing, self._size_code = name, sizing, described(sizing.size_of)
        self._variants: dict[str, Variant] = {}
        self._grids: dict[str, list[Choice]] = {}
        self._faults: dict[str, str] = {}
        self._warned: set[str] = set()
        self._known: Caller | None = None
        self._stand_in: Caller | None = None  # takes the calls while candidates are timed

    def _add(self, name: str, function: Function, params: Any, allow: Any) -> None:
        is_main = name == next(iter(self._variants), name)
        self._faults.pop(name, None)
        try:
            variant, candidates = checked_variant(name, function, params, allow, is_main)
            if is_main:
                self._sizing.grids()
        except (TypeError, ValueError) as error:
            variant, candidates = checked_variant(name, function, None, None, False)
            self._faults[name] = fault = f"{self._name} cannot be tuned: {error}"
            warnings.warn(f"{fault}. It runs on its defaults.", stacklevel=3)
        self._variants[name], self._grids[name] = variant, candidates
        self._forget()

    def _forget(self) -> None:
        with book.lock:
            self._known = None
            self._divert(self._stand_in)

    def _divert(self, stand_in: Caller | None) -> None:
        self._stand_in = stand_in
        type(self).__call__ = Tunable.__call__  # type: ignore[method-assign]

    def _caller(self) -> Caller:
        with book.lock:
            if self._known is None:
                rule = self._stored() or self._untuned("default")
                self._known = Caller(self._variants, self._sizing.size_of, self._is_map, rule)
            return self._known

    def _untuned(self, source: str) -> Rule:
        return Rule([(0, self._default)], source, on="x")

    def _namesakes(self) -> set[tuple[str, str]]:
        """They may be earlier versions of this function, or another notebook's, so they stay."""
        return {key for key in book.lasting(of_functions=True) if key[0] == self._name}

    def _put(self, rule: Rule | None) -> None:
        if rule is None and self._namesakes() - {self._key}:
            rule = self._untuned("set")  # or it would seem to have changed
        book.change({self._key: rule}, of_functions=True)

    def _stored(self) -> Rule | None:
        if self._faults or not self._namesakes():
            return None
        try:
            if (rule := book.lasting(of_functions=True).get(self._key)) is None:
                raise ValueError(CHANGED)
            return None if rule == self._untuned("set") else self._resolved(rule)
        except ValueError as error:
            if (problem := str(error)) not in self._warned:
                self._warned.add(problem)
                text = f"{self._name} runs on its defaults, because {problem}. Tune it again."
                warnings.warn(text, stacklevel=4)
        return None

    def _resolved(self, rule: Rule) -> Rule:
        """With our own candidates as its choices, so that nothing from a file becomes code."""
        own = {choice: choice for choice in self._candidates}
        if not self._is_map and tested(rule) - {"x"}:
            raise ValueError("the rule tests y, and there is no y_range")

        def resolved(to: Rule | Choice) -> Rule | Choice:
            if isinstance(to, Rule):
                steps = [(start, resolved(each)) for start, each in to.branches]
                return Rule(steps, to.source, None, to.evidence, to.on)
            if to.name == self._default.name:
                to = Choice(to.name, {**self._default.params, **to.params})
            if to not in own:
                raise ValueError(f"the rule chooses {to}, which is not among the candidates")
            return own[to]

        return Rule(resolved(rule), rule.source, None, rule.evidence, rule.on)  # type: ignore[arg-type]

    def _explain(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Explanation:
        (name, params), size = self._caller().rehearse(args, kwargs)
        rule, work, note = self.rule, None, f"the defaults hold, since size_of failed: {size}"
        if size is None:
            note = "the call gives every tuned parameter"
        elif not isinstance(size, Exception):
            work, wanted = size if self._is_map else size[0], rule.choice(*size)
            note = f"the call's own arguments overrule {wanted}" if wanted != (name, params) else ""
        params = {**(self._default.params if name == self._default.name else {}), **params}
        return Explanation(self._name, "", work, name, 0, rule.source, rule, note, params)


def blank() -> Tunable:
    made: Tunable = type("Tunable", (Tunable,), {"__module__": __name__})()
    book.functions.add(made)
    return made
