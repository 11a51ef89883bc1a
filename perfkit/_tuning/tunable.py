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
from perfkit._rules.explanation import Explanation
from perfkit._rules.export import source
from perfkit._rules.fitting import TOLERANCE
from perfkit._rules.rule import Choice, Rule, leaves, tested
from perfkit._tuning import stored
from perfkit._tuning.calling import Caller, Watch
from perfkit._tuning.candidates import (
    Function,
    Params,
    Sizing,
    Variant,
    checked_variant,
)
from perfkit._tuning.fingerprint import Fingerprint, described, digest

if TYPE_CHECKING:
    from perfkit._tuning.report import TuningReport

_MOST_EDITS = 8  # in one cell. A value that changes more often is watched no longer
# `inspect` tells a coroutine or generator function by these.
_LIKE_A_FUNCTION = ("__code__", "__defaults__", "__kwdefaults__")
_pickling = threading.local()


class Standing(NamedTuple):
    """What holds for the code as it is now."""

    rule: Rule
    notice: str = ""  # why a stored rule is not followed
    watched: Mapping[str, Any] = {}  # the digests whose change would change this


class _Known(NamedTuple):
    standings: list[Standing]  # its own, then those of its other cases
    caller: Caller


class Lessons:
    """What running the candidates has shown in this process."""

    def __init__(self) -> None:
        self.options: dict[str, Any] = {}  # of the last `tune`
        self.state: set[str] = set()  # the names of values that calls change
        self.wrong: dict[Choice, tuple[Any, str]] = {}  # where, and how
        self.code: tuple[str, Mapping[str, str]] = "", {}  # in which they were wrong


class Tunable:
    """A function that is called by a rule. `tunable` makes one."""

    __wrapped__: Function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Each instance has a class of its own, where the compiled rule replaces this method.
        with book.lock:
            call: Any = self._stand_in.call if self._stand_in else self._now().caller.call
            standings = [] if self._stand_in else self._now().standings
            if standings and not any(s.watched or s.rule.source != "default" for s in standings):
                call = staticmethod(self.__wrapped__)
            type(self).__call__ = call  # type: ignore[method-assign]
        self._warn(standings)
        return call.__get__(self)(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name not in _LIKE_A_FUNCTION or not _is_lazy(vars(self).get("__wrapped__")):
            raise AttributeError(f"a tunable has no attribute {name!r}")
        return getattr(self.__wrapped__, name)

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
        `max_branches`, by default 8. Cases share the budget. With `processes`, that many new interpreters confirm it. The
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
    def cases(self) -> Mapping[str, "Tunable"]:
        """The function for each of its `cases`, with that case's rule. The first is this one."""
        return dict(self._cases) if self._members[1:] else {}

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
        self._put(None if rule.source == "default" else checked_rule(self, self._resolved(rule)))

    def choose(self, x: float, y: float | None = None) -> Choice:
        """What the rule runs where `size_of` gives x, or (x, y)."""
        if (y is not None) != self._is_map:
            raise TypeError(f"{self._name} is chosen by {'x and y' if self._is_map else 'x alone'}")
        self._warn(standings := self._now().standings)
        name, params = stored.from_least(standings[0].rule, self._default).choice(x, y)
        return Choice(name, dict(params))

    def save(self) -> Path:
        """Store the rule in force for this machine, and those of its other cases."""
        return self._save(self._members)

    def reset(self, save: bool = True) -> None:
        """Return to the defaults, and with `save` remove the stored rule too."""
        for member in self._members:
            member._put(None)
        if save:
            self.save()

    def export(self, language: str = "python", *, name: str = "choose") -> str:
        """The rule in force, as "python" or "c" source that needs no perfkit."""
        rule, parameters = (
            stored.from_least(self.rule, self._default),
            ["x", "y"][: 1 + self._is_map],
        )
        about = rule.evidence.get("about", f"This is the {rule.source} rule, and was not measured.")
        notes = [f"Function: {self._name}. Pass what its size_of returns."]
        if kinds := stored.kinds_of(rule):
            notes.append(f"Use it only for calls with {' or '.join(kinds)}, as it was checked.")
        elif coverage := stored.coverage(rule):
            notes.append(coverage)
        notes += anonymous(str(about), labels=self._variants).split("\n")
        choices = list(dict.fromkeys(leaves(rule)))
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

    def _fingerprint(self) -> Fingerprint:
        functions = [*(each.function for each in self._variants.values()), self._sizing.size_of]
        return Fingerprint(functions, str(self.__module__).partition(".")[0])

    def _describe(self, function: Function, name: str, sizing: Sizing) -> None:
        functools.update_wrapper(self, function, updated=())
        self._name, self._sizing, self._size_code = name, sizing, described(sizing.size_of)
        self._variants: dict[str, Variant] = {}
        self._grids: dict[str, list[Choice]] = {}
        self._faults: dict[str, str] = {}
        self._cases: dict[str, Tunable] = {}
        self._lessons = Lessons()
        self._unsaved: set[tuple[str, str]] = set()
        self._warned: set[str] = set()
        self._edits = 0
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
                standings = [member._standing(code) for member in self._members]
                names = {name for each in standings for name in each.watched}
                watch = Watch(functools.partial(code().tests, names), self._anew) if names else None
                rules = [each.rule for each in standings]
                caller = Caller(self._variants, self._sizing.size_of, self._is_map, rules, watch)
                self._known = _Known(standings, caller)
                _look_after_each_cell()
            return self._known

    def _anew(self) -> Function:
        self._edits += 1
        self._forget()
        return Tunable.__call__

    def _standing(self, code: Callable[[], Fingerprint]) -> Standing:
        untuned, namesakes = self._untuned("default"), stored.namesakes(self._name)
        if self._faults or not namesakes:
            return Standing(untuned)
        if not (changes := stored.changes(self._name, self._digest, code())):
            return Standing(untuned, "its source or its grid has changed since it was tuned")
        rule, changed = next((namesakes[key], names) for key, names in changes.items())
        if changed:
            watched = {name: code().digests.get(name) for name in stored.reads_of(rule)}
            notice = f"{changed[0].rstrip(chr(39))} has changed since it was tuned"
            return Standing(untuned, notice, watched if self._edits < _MOST_EDITS else {})
        if rule == self._untuned("set"):
            return Standing(untuned)
        try:
            rule = self._resolved(rule)
        except ValueError as error:
            return Standing(untuned, str(error))
        notice = "an earlier release stored its rule, unchecked" * (stored.kinds_of(rule) == [])
        return Standing(rule, notice, stored.reads_of(rule))

    def _warn(self, standings: list[Standing]) -> None:
        """Once for each edit. Python itself would show a warning only once for each line."""
        edits = {digest((s.notice, s.watched)): s.notice for s in standings if s.notice}
        news, self._warned = [edits[key] for key in edits.keys() - self._warned], set(edits)
        frame: Any = sys._getframe()
        while frame.f_back and frame.f_code.co_filename in (__file__, "<perfkit rule>"):
            frame = frame.f_back
        if news:
            text = f"{self._name} runs on its defaults, because {news[0]}. Tune it again."
            warnings.warn_explicit(text, UserWarning, frame.f_code.co_filename, frame.f_lineno)

    def _untuned(self, source: str) -> Rule:
        return Rule([(0, self._default)], source, on="x")

    def _untuned_caller(self, size_of: Function | None = None) -> Caller:
        """It runs the defaults, after asking for the size of any kind of call."""
        rule = Rule(self._untuned("set"), evidence={"kinds": None}, on="x")
        return Caller(self._variants, size_of or self._sizing.size_of, self._is_map, [rule])

    def _save(self, members: list["Tunable"]) -> Path:
        for member in members:
            if member._now(is_thorough=True).standings[0].rule.source == "default":
                member._put(None)
        keys = [key for member in members for key in member._unsaved]
        return book.save((self._name, self._digest), *keys, of_functions=True)

    def _put(self, rule: Rule | None) -> None:
        """In place of every rule that belongs to the code as it is."""
        own = self._digest
        found = stored.changes(self._name, own, self._fingerprint())
        changes: dict[tuple[str, str], Rule | None] = {k: None for k in found if not found[k]}
        if rule is None and stored.namesakes(self._name).keys() - changes.keys():
            rule = self._untuned("set")  # or it would seem to have changed
        changes[stored.key_for(self._name, own, rule)] = rule
        self._unsaved |= changes.keys()
        book.change(changes, of_functions=True)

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
        known = self._now(is_thorough=True)
        self._warn(known.standings)
        (name, params), size, kind, covering = known.caller.rehearse(args, kwargs)
        rule, work = covering or known.standings[0].rule, None
        if covering is None:
            size = self._untuned_caller().rehearse(args, kwargs).size
        if isinstance(size, tuple):
            work = size if self._is_map else size[0]
        if covering is None:
            checked = [k for each in known.standings for k in stored.kinds_of(each.rule) or ()]
            note = f"its rule was checked only on {' and '.join(checked)}, and this is {kind}"
            note = known.standings[0].notice or note * bool(checked)
            note = note and f"the defaults hold, since {note}"
        elif size is None:
            note = "the call gives every tuned parameter"
        elif work is None:
            note = f"the defaults hold, since size_of failed: {size}"
        elif (wanted := rule.choice(*size)) != stored.from_least(rule, self._default).choice(*size):
            note = f"the defaults hold below {rule.evidence['least']:,}, the least size checked"
        else:
            note = f"the call's own arguments overrule {wanted}" if wanted != (name, params) else ""
        params = {**(self._default.params if name == self._default.name else {}), **params}
        return Explanation(self._name, "", work, name, 0, rule.source, rule, note, params)


def redefined(function: Tunable) -> Tunable:
    """What its name stands for now, as after its cell has run again."""
    found: Any = getattr(inspect.unwrap(function), "__globals__", {})
    for part in getattr(function, "__qualname__", "").split("."):
        found = (found if isinstance(found, dict) else getattr(found, "__dict__", {})).get(part)
    others = [found, *found._cases.values()] if isinstance(found, Tunable) else []
    return next((each for each in others if each._name == function._name), function)


def _is_lazy(function: Any) -> bool:
    kinds = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    return any(is_kind(function) for is_kind in kinds)


def _look_after_each_cell() -> None:
    """A cell may have edited what is too large for each call to compare."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell and _forget_all not in shell.events.callbacks["post_run_cell"]:
        shell.events.register("post_run_cell", _forget_all)


def _forget_all(_: object) -> None:
    for function in list(book.functions):
        function._edits = 0
        function._forget()


def blank() -> Tunable:
    made: Tunable = type("Tunable", (Tunable,), {"__module__": __name__})()
    book.functions.add(made)
    return made
