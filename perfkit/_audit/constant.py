"""A library's constant by its name, and a call under another value of it."""

import inspect
import math
import pkgutil
import sys
from collections.abc import Callable
from functools import partial, reduce
from numbers import Integral, Real
from types import FunctionType, ModuleType
from typing import Any

from perfkit._machine.reads import attributes_of
from perfkit._measure.job import Function

FAR = 10**15  # beyond any size, and exact as a float


class Constant:
    """A name with no module is a global of `call`, as in a notebook."""

    def __init__(self, name: str, call: Function) -> None:
        if not isinstance(name, str):
            raise TypeError(
                f"constant must be a dotted name, such as 'lib.LIMIT', got {name!r:.60}"
            )
        self.name = name.replace(":", ".")
        self.owner, _, self.key = self.name.rpartition(".")
        root, *path = self.owner.split(".")
        # A worker has another __main__, so such an owner travels with the functions that read it.
        self._find: Callable[[], Any] = partial(pkgutil.resolve_name, self.owner)
        try:
            if root in ("", "__main__"):
                main = vars(sys.modules["__main__"])
                names = main if root else getattr(call, "__globals__", main)
                self._find = _namespace_of(names)
                if path:
                    self._find = partial(_same, reduce(getattr, path[1:], names[path[0]]))
            today = self.read()
        except (ImportError, AttributeError, KeyError, ValueError) as error:
            raise ValueError(f"there is no constant {name!r}: {error}") from None
        if isinstance(today, bool) or not isinstance(today, Real) or not float(today) >= 0:
            raise TypeError(f"{name} must be a number, 0 or more, but is {today!r:.60}")
        self.is_whole = isinstance(today, Integral)
        self.today: float = int(today) if isinstance(today, Integral) else float(today)
        self.least = 1 if self.is_whole else 1 / FAR  # since 0 often turns a threshold off

    def read(self) -> Any:
        owner = self._find()
        return owner[self.key] if isinstance(owner, dict) else getattr(owner, self.key)

    def forcing(self, call: Function, value: float) -> "Forced":
        return Forced(self, call, value if self.is_whole or value == math.inf else float(value))

    def copies(self) -> list[str]:
        """Other modules that hold the same object under the same name."""
        owner, value = self._find(), self.read()
        return [
            f"{name}.{self.key}"
            for name, module in list(sys.modules.items())
            if isinstance(module, ModuleType)
            and (names := attributes_of(module)).get(self.key) is value
            and owner is not module
            and owner is not names
        ]


class Forced:
    """The value holds only during each call, so `setup` and the program see today's."""

    def __init__(self, constant: Constant, call: Function, value: float) -> None:
        self._given, self.__wrapped__, self._value = (constant, call, value), call, value
        owner, key = constant._find(), constant.key
        if isinstance(owner, dict):
            self._get, self._set = partial(owner.get, key), partial(owner.__setitem__, key)
        else:
            self._get, self._set = partial(getattr, owner, key), partial(setattr, owner, key)
        self._restore: Callable[[Any], None] = self._set
        holder = owner if isinstance(owner, type) else type(owner)
        inherited = inspect.getattr_static(holder, key, None)
        if key not in getattr(owner, "__dict__", [key]) and isinstance(inherited, Real):
            self._restore = lambda _: delattr(owner, key)  # or it would hide its base's from now on

    def __reduce__(self) -> Any:
        return Forced, self._given

    def __call__(self, *arguments: Any) -> Any:
        before = self._get()
        try:
            self._set(self._value)
            return self.__wrapped__(*arguments)
        finally:
            self._restore(before)


def _namespace_of(names: dict[str, Any]) -> Callable[[], Any]:
    """cloudpickle gives the functions of one namespace the same globals again."""
    return FunctionType((lambda: globals()).__code__, names)


def _same(value: Any) -> Any:
    return value
