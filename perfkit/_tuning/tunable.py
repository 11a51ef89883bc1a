"""`tunable`. Calling one loads only this, `calling.py`, `candidates.py` and the rules."""

import functools
import inspect
import sys
import threading
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from perfkit._machine.grid import Grid, make_grid
from perfkit._rules import book
from perfkit._rules.explanation import Explanation
from perfkit._rules.export import source
from perfkit._rules.fitting import TOLERANCE
from perfkit._rules.rule import Choice, Rule, leaves, tested
from perfkit._tuning.calling import Caller
from perfkit._tuning.candidates import Function, Variant, checked_variant, digest

if TYPE_CHECKING:
    from perfkit._tuning.problem import Problem
    from perfkit._tuning.report import TuningReport

Params = Mapping[str, Iterable[Any]] | None
SizeRange = Iterable[float] | float | None

_CHANGED = "its source or its grid has changed since it was tuned"
_pickling = threading.local()


@overload
def tunable(function: Function, /) -> "Tunable": ...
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
) -> Callable[[Function], "Tunable"]: ...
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
    """

    def decorate(function: Function) -> Tunable:
        if not callable(function):
            raise TypeError(f"tunable takes a function and keywords, got {function!r:.60}")
        made = _blank()
        made._describe(function, name)
        made._n_range, made._y_range, made._refine = _listed(n_range), _listed(y_range), refine
        made._setup, made._size_of = (
            setup,
            size_of or (len if setup else _SIZES[y_range is not None]),
        )
        made._add(getattr(function, "__name__", "default"), function, params, allow)
        return made

    return decorate if function is None else decorate(function)


class Tunable:
    """A function that is called by a rule. `tunable` makes one."""

    __wrapped__: Function
    _n_range: SizeRange
    _y_range: SizeRange
    _refine: bool
    _setup: Function | None
    _size_of: Function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Each instance has a class of its own, where the compiled rule replaces this method.
        with book.lock:
            caller = self._caller()
            call: Any = (
                staticmethod(self.__wrapped__) if caller.rule.source == "default" else caller.call
            )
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
        from perfkit._tuning.course import tune_function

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
        if rule.source == "default":
            self.reset(save=False)
            return
        rule = self._resolved(rule)
        book.change({**dict.fromkeys(self._stored_keys()), self._key: rule})

    def choose(self, x: float, y: float | None = None) -> Choice:
        """What the rule runs where `size_of` gives x, or (x, y)."""
        if (y is not None) != self._is_map:
            raise TypeError(f"{self._name} is chosen by {'x and y' if self._is_map else 'x alone'}")
        name, params = self.rule.choice(x, y)
        return Choice(name, dict(params))

    def save(self) -> Path:
        """Store the rule in force for this machine, in place of any earlier one."""
        book.change(dict.fromkeys(key for key in self._stored_keys() if key != self._key))
        return book.save(name=self._name)

    def reset(self, save: bool = True) -> None:
        """Return to the defaults, and with `save` remove the stored rule too."""
        book.change(dict.fromkeys([*self._stored_keys(), self._key]))
        if save:
            book.save(name=self._name)

    def export(self, language: str = "python", *, name: str = "choose") -> str:
        """The rule in force, as "python" or "c" source that needs no perfkit."""
        rule, parameters = self.rule, ["x", "y"][: 1 + self._is_map]
        about = rule.evidence.get("about", f"This is the {rule.source} rule, and was not measured.")
        notes = [f"Function: {self._name}. Pass what its size_of returns.", *str(about).split("\n")]
        return source(
            rule, list(dict.fromkeys(leaves(rule))), language, name, parameters, notes, True
        )

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<tunable {self._name}: {len(self._candidates)} candidates>"

    def __reduce__(self) -> Any:
        """By name where that finds it. A notebook's function has to go whole, lambdas and all."""
        import cloudpickle

        module, name = sys.modules.get(self.__module__), getattr(self, "__qualname__", "")
        if self.__module__ != "__main__" and getattr(module, name, None) is self:
            return name
        if getattr(_pickling, "active", False):
            return _blank, (), {**vars(self), "_known": None}
        _pickling.active = True
        try:
            return cloudpickle.loads, (cloudpickle.dumps(self),)
        finally:
            _pickling.active = False

    @property
    def _is_map(self) -> bool:
        return self._y_range is not None

    @property
    def _default(self) -> Choice:
        return next(iter(self._variants.values())).default()

    @property
    def _candidates(self) -> list[Choice]:
        return list(dict.fromkeys([self._default, *(c for cs in self._grids.values() for c in cs)]))

    @property
    def _key(self) -> tuple[str, str]:
        functions = [self._size_of, *(each.function for each in self._variants.values())]
        return self._name, digest(functions, self._candidates)

    def _stored_keys(self) -> list[tuple[str, str]]:
        return [key for key in book.lasting() if key[0] == self._name]

    def _describe(self, function: Function, name: str | None) -> None:
        functools.update_wrapper(self, function, updated=())
        module = getattr(function, "__module__", None) or ""
        if module.startswith("__"):  # a script has the name that importing it would give
            names = getattr(inspect.unwrap(function), "__globals__", {})
            file = names.get("__file__", "__main__")
            module = getattr(names.get("__spec__"), "name", Path(file).stem)
        own = getattr(function, "__qualname__", type(function).__name__)
        self._name = f"{module}:{own}" if name is None else str(name)
        self._variants: dict[str, Variant] = {}
        self._grids: dict[str, list[Choice]] = {}
        self._faults: dict[str, str] = {}
        self._warned: set[str] = set()
        self._known: Caller | None = None

    def _add(self, name: str, function: Function, params: Any, allow: Any) -> None:
        is_main = name == next(iter(self._variants), name)
        self._faults.pop(name, None)
        try:
            variant, candidates = checked_variant(name, function, params, allow, is_main)
            if is_main:
                self._checked_sizes()
        except (TypeError, ValueError) as error:
            variant, candidates = checked_variant(name, function, None, None, False)
            self._faults[name] = fault = f"{self._name} cannot be tuned: {error}"
            warnings.warn(f"{fault}. It runs on its defaults.", stacklevel=3)
        self._variants[name], self._grids[name] = variant, candidates
        self._forget()

    def _checked_sizes(self) -> list[Grid]:
        for name, value in {"setup": self._setup, "size_of": self._size_of}.items():
            if value is not None and not callable(value):
                raise TypeError(f"{name} must be a function, got {value!r:.60}")
        ranges = (each for each in (self._n_range, self._y_range) if each is not None)
        return [make_grid(each, bool(self._refine), None) for each in ranges]

    def _forget(self) -> None:
        with book.lock:
            self._known = None
            type(self).__call__ = Tunable.__call__  # type: ignore[method-assign]

    def _caller(self) -> Caller:
        with book.lock:
            if self._known is None:
                rule = self._stored() or Rule([(0, self._default)], "default", on="x")
                self._known = Caller(self._variants, self._size_of, self._is_map, rule)
            return self._known

    def _stored(self) -> Rule | None:
        if self._faults or not self._stored_keys():
            return None
        try:
            if (rule := book.lasting().get(self._key)) is None:
                raise ValueError(_CHANGED)
            return self._resolved(rule)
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
        if not isinstance(size, Exception):
            work, wanted = size if self._is_map else size[0], rule.choice(*size)
            note = f"the call's own arguments overrule {wanted}" * (wanted != (name, params))
        params = {**(self._default.params if name == self._default.name else {}), **params}
        return Explanation(self._name, "", work, name, 0, rule.source, rule, note, params)

    def _size(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        size = self._caller().rehearse(args, {})[1]
        if isinstance(size, Exception):
            size.add_note(f"It came from the size_of of {self._name}, on what setup returned.")
            raise size
        return tuple(size)

    def _problem(self) -> "Problem":
        from perfkit._tuning.problem import Problem

        if self._faults:
            raise ValueError(next(iter(self._faults.values())))
        if self._n_range is None:
            raise ValueError(f"{self._name} cannot be tuned: give tunable an n_range= to tune at")
        if len(self._candidates) < 2:
            raise ValueError(
                f"{self._name} has nothing to choose from: give it params= or a variant"
            )
        kernels = {
            choice: functools.partial(self._variants[choice.name].function, **choice.params)
            for choice in self._candidates
        }
        self._warned.add(_CHANGED)  # the advice would be to tune
        return Problem(
            self._name, kernels, self._checked_sizes(), self._setup, self.rule, self._size
        )


def _blank() -> Tunable:
    made: Tunable = type("Tunable", (Tunable,), {"__module__": __name__})()
    book.followers.add(made)
    return made


def _listed(sizes: SizeRange) -> SizeRange:
    return list(sizes) if isinstance(sizes, Iterator) else sizes


_SIZES: tuple[Function, ...] = (lambda n: n, lambda x, y: (x, y))
