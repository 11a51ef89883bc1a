"""A function that is called by a stored rule. Calling one loads no measuring code."""

import functools
import inspect
import pickle
import sys
import threading
import types
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from perfkit._machine.functions import pickled
from perfkit._machine.privacy import anonymous
from perfkit._rules import book
from perfkit._rules.export import source
from perfkit._rules.fitting import TOLERANCE
from perfkit._rules.rule import Choice, Rule, leaves, tested
from perfkit._tuning import edits, stored
from perfkit._tuning.calling import Caller, Watch
from perfkit._tuning.candidates import (
    Function,
    Params,
    Sizing,
    Variant,
    checked_variant,
)
from perfkit._tuning.fingerprint import Fingerprint, described, digest
from perfkit._tuning.stored import Standing

if TYPE_CHECKING:
    from perfkit._results.calls import Calls
    from perfkit._tuning.report import TuningReport

_MOST_EDITS = 8  # in one cell. A value that changes more often is watched no longer
_KINDS_OF_FUNCTION = (
    inspect.iscoroutinefunction,
    inspect.isgeneratorfunction,
    inspect.isasyncgenfunction,
)
_pickling = threading.local()


class _Known(NamedTuple):
    standings: list[Standing]  # its own, then those of its other cases
    caller: Caller


class Lessons:
    """What running the candidates has shown in this process."""

    def __init__(self) -> None:
        self.options: dict[str, Any] = {}  # of the last `tune`
        self.seconds = 0.0  # the largest budget
        self.state: set[str] = set()  # the names of values that calls change
        self.wrong: dict[Choice, tuple[Any, str, str]] = {}  # where, and how
        self.code: tuple[str, Mapping[str, str]] = "", {}  # in which they were wrong


class Tunable:
    """A function that is called by a rule. `tunable` makes one."""

    __wrapped__: Function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Each instance has a class of its own, where the compiled rule replaces this method.
        with book.lock:
            standings, caller = _Known([], self._stand_in) if self._stand_in else self._now()
            call: Any = caller.call
            if standings and not any(s.watched or s.rule.source != "default" for s in standings):
                call = self.__wrapped__
            for wrap in self._wrappers:
                call = wrap(call)
            type(self).__call__ = staticmethod(call)  # type: ignore[method-assign]
        self._warn(standings)
        return call(*args, **kwargs)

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
        weights: "Calls | None" = None,
        show_progress: bool = True,
    ) -> "TuningReport":
        """Race the candidates, fit a rule, and put it in force if new timings show a gain.

        The rule is the smallest whose regret is within `tolerance` of the best one with
        `max_branches`, by default 8. With `processes`, that many new interpreters confirm it. With
        a record as `weights`, the rule is fitted to those calls and confirmed on them. The other
        arguments are those of `sweep`. Cases share the budget. Ctrl-C returns what is known.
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
        return tune_function(self, budget, save, limits, options, show_progress, weights)

    @property
    def cases(self) -> Mapping[str, "Tunable"]:
        """The function for each of its `cases`, with that case's rule. The first is this one."""
        return {name: case for name, case in self._cases.items() if case in self._members}

    @property
    def rule(self) -> Rule:
        """The rule in force. Assign one, or steps `(start, choice)`, to set it for this process.

        An assigned rule is checked as a fitted one is, and refused if it gives a wrong answer.
        """
        self._warn(standings := self._now(is_thorough=True).standings)
        return standings[0].rule

    @rule.setter
    def rule(self, steps: Iterable[tuple[float, Any]]) -> None:
        from perfkit._tuning.functions import checked_rule

        is_whole = isinstance(steps, Rule) and steps.on != "work"
        rule = steps if is_whole else Rule(steps, on="x")
        assert isinstance(rule, Rule)
        is_default = rule.source == "default"
        stored.put(self, None if is_default else checked_rule(self, self._resolved(rule)))

    def choose(self, x: float, y: float | None = None) -> Choice:
        """What the rule runs where `size_of` gives x, or (x, y)."""
        if (y is not None) != self._is_map:
            raise TypeError(f"{self._name} is chosen by {'x and y' if self._is_map else 'x alone'}")
        self._warn(standings := self._now().standings)
        name, params = stored.from_least(standings[0].rule, self._default).choice(x, y)
        return Choice(name, dict(params))

    def save(self) -> Path:
        """Store the rule in force for this machine, and those of its other cases."""
        return stored.save(self._members)

    def reset(self, save: bool = True) -> None:
        """Return to the defaults, and with `save` remove the stored rule too."""
        for member in self._members:
            stored.put(member, None)
        if save:
            self.save()

    def export(self, language: str = "python", *, name: str = "choose") -> str:
        """The rule in force, as "python" or "c" source that needs no perfkit."""
        rule = stored.from_least(self.rule, self._default)
        about = rule.evidence.get("about", f"This is the {rule.source} rule, and was not measured.")
        notes = anonymous(str(about), labels=self._variants).split("\n")
        notes += ["", f"Function: {self._name}. Pass what its size_of returns."]
        if kinds := stored.kinds_of(rule):
            notes.append(f"Use it only for calls with {' or '.join(kinds)}, as it was checked.")
        elif coverage := stored.coverage(rule):
            notes.append(coverage)
        choices, parameters = list(dict.fromkeys(leaves(rule))), ["x", "y"][: 1 + self._is_map]
        return source(rule, choices, language, name, parameters, notes, True)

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
            state = {**vars(self), "_known": None, "_stand_in": None, "_lessons": Lessons()}
            state["_wrappers"] = []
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
    def _members(self) -> list["Tunable"]:
        """Those whose rules its calls follow."""
        cases = list(self._cases.values())
        return cases if cases[:1] == [self] else [self]

    @property
    def _digest(self) -> str:
        codes = [self._size_code, *(variant.code for variant in self._variants.values())]
        return digest([*codes, *map(str, self._candidates)])

    @property
    def _standing(self) -> Standing:
        """As `rule`, but it leaves the warning about an edit for the next call to give."""
        return self._now(is_thorough=True).standings[0]

    def _fingerprint(self) -> Fingerprint:
        functions = [*(each.function for each in self._variants.values()), self._sizing.size_of]
        package = str(self.__module__).partition(".")[0]
        return Fingerprint(functions, package, stored.names_read(self))

    def _describe(self, function: Function, name: str, sizing: Sizing) -> None:
        functools.update_wrapper(self, function, updated=())
        if any(is_kind(function) for is_kind in _KINDS_OF_FUNCTION):  # which go by these
            shown = ("__code__", "__defaults__", "__kwdefaults__")
            vars(self).update({key: getattr(function, key, None) for key in shown})
        self._name, self._sizing, self._size_code = name, sizing, described(sizing.size_of)
        self._variants: dict[str, Variant] = {}
        self._grids: dict[str, list[Choice]] = {}
        self._faults: dict[str, str] = {}
        self._cases: dict[str, Tunable] = {}
        self._lessons = Lessons()
        self._unsaved: set[tuple[str, str]] = set()
        self._warned: set[str] = set()
        self._edits = 0
        self._wrappers: list[Callable[[Function], Function]] = []  # of records that are open
        self._known: _Known | None = None
        self._stand_in: Caller | None = None  # takes the calls while candidates are timed

    def _add_case(self, name: str, setup: Function) -> None:
        """A later case is a tunable of its own, with the same variants."""
        case = blank() if self._cases else self
        if case is not self:
            sizing = self._sizing._replace(setup=setup)
            case._describe(self.__wrapped__, f"{self._name}[{name}]", sizing)
            shared = ("_variants", "_grids", "_faults", "_cases")
            vars(case).update({key: vars(self)[key] for key in shared})
        self._cases[name] = case

    def _add(self, name: str, function: Function, params: Any, allow: Any) -> None:
        is_main = name == next(iter(self._variants), name)
        self._faults.pop(name, None)
        try:
            variant, candidates = checked_variant(name, function, params, allow, is_main)
            if is_main:
                self._sizing.grids()
        except (TypeError, ValueError) as error:
            variant, candidates = checked_variant(name, function, None, None, False)
            self._refuse(name, str(error), 4)
        self._variants[name], self._grids[name] = variant, candidates
        for each in self._cases.values() or [self]:
            each._forget()

    def _refuse(self, part: str, cause: str, level: int = 3) -> None:
        self._faults[part] = fault = f"{self._name} cannot be tuned: {cause}"
        warnings.warn(f"{fault}. It runs on its defaults.", stacklevel=level)

    def _forget(self) -> None:
        with book.lock:
            self._known = None
            self._divert(self._stand_in)

    def _divert(self, stand_in: Caller | None) -> None:
        self._stand_in = stand_in
        type(self).__call__ = Tunable.__call__  # type: ignore[method-assign]

    def _now(self, is_thorough: bool = False) -> _Known:
        """Only `is_thorough` looks into large containers again."""
        with book.lock:
            if self._known is None or is_thorough or not self._known.caller.is_current():
                self._forget()
                code = functools.cache(self._fingerprint)
                standings = [stored.standing(member, code) for member in self._members]
                is_restless = self._edits >= _MOST_EDITS
                watched = (each for each in standings if not (each.notice and is_restless))
                names = {name for each in watched for name in each.watched}
                watch = Watch(functools.partial(code().tests, names), self._anew) if names else None
                rules = [each.rule for each in standings]
                caller = Caller(self._variants, self._sizing.size_of, self._is_map, rules, watch)
                self._known = _Known(standings, caller)
                edits.look_after_each_cell()
            return self._known

    def _anew(self) -> Function:
        self._edits += 1
        self._forget()
        return self

    def _warn(self, standings: list[Standing]) -> None:
        """Once for each edit."""
        notices = {digest((s.notice, s.watched)): s.notice for s in standings if s.notice}
        news, self._warned = notices.keys() - self._warned, set(notices)
        if news:
            cause = notices[min(news)]
            edits.warn(f"{self._name} runs on its defaults, because {cause}. Tune it again.")

    def _untuned(self, source: str) -> Rule:
        return Rule([(0, self._default)], source, on="x")

    def _untuned_caller(self, size_of: Function | None = None) -> Caller:
        """It runs the defaults, after asking for the size of any kind of call."""
        rule = Rule(self._untuned("set"), evidence={"kinds": None}, on="x")
        return Caller(self._variants, size_of or self._sizing.size_of, self._is_map, [rule])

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


def blank() -> Tunable:
    made: Tunable = type("Tunable", (Tunable,), {"__module__": __name__})()
    book.functions.add(made)
    return made
