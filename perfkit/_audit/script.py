"""A user's functions and values as source that makes them again in another program."""

import ast
import functools
import inspect
import math
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import accumulate
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from perfkit._audit.definitions import Definition, definition_of
from perfkit._machine.grid import Sizes, sizes
from perfkit._machine.privacy import without_home
from perfkit._machine.reads import is_library, used_by

_MOST_ITEMS = 10_000
_BRACKETS: dict[Any, str] = {
    list: "[{}]",
    tuple: "({})",
    set: "set([{}])",
    frozenset: "frozenset([{}])",
}


class Script:
    """Code from a notebook or from a loose file is copied, and packages are imported."""

    def __init__(self, caller: str, audited: str, taken: Iterable[str]) -> None:
        """The module `caller` is always copied from, and the one that holds `audited` never."""
        self._caller, self._audited = caller, audited
        self._imports, self._statements = {"import perfkit as pk"}, list[str]()
        self._names: dict[str, Any] = {"pk": sys.modules["perfkit"], **{n: object() for n in taken}}

    def source(self) -> str:
        return "\n\n\n".join(["\n".join(sorted(self._imports)), *self._statements])

    def uninstalled(self) -> list[str]:
        """The packages and files that it imports, and that pip did not put in their place."""
        names = {line.split()[1] for line in self._imports} | {self._audited}
        tops = {name.partition(".")[0] for name in names} & sys.modules.keys() - {"__main__"}
        return sorted(n for n in tops if not is_library(n, vars(sys.modules[n]).get("__file__")))

    def bind(self, name: str, value: Any) -> None:
        """Raises TypeError, as `expression` does, for what cannot be written."""
        if name in self._names:
            if self._names[name] is not value:
                raise TypeError(f"two different things that are called {name!r}")
            return
        self._names[name] = value
        if isinstance(value, ModuleType):
            self._imports.add(f"import {value.__name__}" + f" as {name}" * (name != value.__name__))
        elif (place := self._place(value)) and "." not in place[1]:
            self._imports.add(
                "from {} import {}".format(*place) + f" as {name}" * (name != place[1])
            )
        else:
            try:
                written = self.expression(value, name)
            except TypeError as error:
                raise TypeError(f"{name!r}, which holds {error}") from None
            self._statements += [f"{name} = {written}"] * (written != name)

    def expression(self, value: Any, name: str = "") -> str:
        """`name` is the one that it is being given."""
        kind, each = type(value), self.expression
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if kind is str and value[:1] != "~" and (shared := without_home(value))[:1] == "~":
            return f"{self._module('os')}.path.expanduser({shared!r})"
        if kind in (int, float, complex, str, bytes, bool, range, type(None)):
            return repr(value)
        if isinstance(value, ModuleType):
            return self._module(value.__name__)
        for known, other in self._names.items():
            if other is value and known != name:
                return known
        if place := self._place(value):
            return place[1] if place[0] == "builtins" else f"{self._module(place[0])}.{place[1]}"
        if kind in (Sizes, dict, np.ndarray, *_BRACKETS) or isinstance(value, np.generic):
            return self._data(value)
        if kind is functools.partial:
            given = [each(own) for own in (value.func, *value.args)]
            given += [f"{key}={each(own)}" for key, own in value.keywords.items()]
            return f"{self._module('functools')}.partial({', '.join(given)})"
        if isinstance(value, np.dtype) and not value.names:
            return f"{self._module('numpy')}.dtype({value.str!r})"
        if kind is np.random.Generator:
            seed = each(value.bit_generator.seed_seq.entropy)
            return f"{self._module('numpy')}.random.default_rng({seed})"
        if kind is MethodType or (callable(value) and hasattr(value, "__self__")):
            return f"{each(value.__self__)}.{value.__name__}"
        if isinstance(inner := inspect.unwrap(value), FunctionType | type):
            return self._code(value, inner)
        raise TypeError(f"a value of type {kind.__name__}")

    def _data(self, value: Any) -> str:
        kind, each = type(value), self.expression
        if (count := value.size if hasattr(value, "dtype") else len(value)) > _MOST_ITEMS:
            raise TypeError(f"{count:,} items")
        if kind is Sizes:
            ends, step = (value[0], value[-1]), value._multiple_of
            counts = range(4 * count, count - 1, -1)  # rounding may have merged some
            count = min(
                (n for n in counts if sizes(*ends, n, multiple_of=step) == value), default=count
            )
            return f"pk.sizes({ends[0]}, {ends[1]}, {count}{f', multiple_of={step}' * bool(step)})"
        if kind is dict:
            return "{" + ", ".join(f"{each(k)}: {each(v)}" for k, v in value.items()) + "}"
        if kind in _BRACKETS:
            comma = "," * (kind is tuple and len(value) == 1)
            return _BRACKETS[kind].format(", ".join(map(each, value)) + comma)
        if value.dtype.kind not in "biufcUS" or not value.size:
            raise TypeError(f"an array of {value.dtype}")
        made = f"{self._module('numpy')}.array({each(value.tolist())}, {value.dtype.str!r})"
        return made if kind is np.ndarray else f"{made}[()]"

    def _code(self, value: Any, inner: FunctionType | type) -> str:
        """`value` is `inner`, or what its decorators made of it."""
        node, cells = definition_of(inner), {}
        if isinstance(inner, type):
            names = vars(sys.modules[inner.__module__])
        else:
            assert not isinstance(node, ast.ClassDef)
            names = inner.__globals__
            if value is not inner and not getattr(node, "decorator_list", None):
                raise TypeError(f"a wrapper around {inner.__name__}")
            if value is inner and not isinstance(node, ast.Lambda):
                node.decorator_list = []
            self._fix_defaults(node.args, inner)
            pairs = zip(inner.__code__.co_freevars, inner.__closure__ or (), strict=True)
            cells = {
                key: cell.cell_contents for key, cell in pairs if cell.cell_contents is not value
            }
        for key, held in list(cells.items()):  # an import inside a function may as well be outside
            if (isinstance(held, ModuleType) or self._place(held)) and self._names.get(
                key, held
            ) is held:
                self.bind(key, cells.pop(key))
                names = {**names, key: held}
        text, own = ast.unparse(node), getattr(node, "name", "")
        is_plain = own and not cells and self._names.setdefault(own, value) is value
        self._bind_globals(node, names, {own, *cells})
        if is_plain:
            self._statements += [text] * (text not in self._statements)
            for key, now in vars(inner).items() if isinstance(inner, type) else ():
                if type(now) in (int, float, bool, str, list) and not key.startswith("__"):
                    self._statements.append(f"{own}.{key} = {self.expression(now)}")
            return own
        given = ", ".join(map(self.expression, cells.values()))
        if not own:
            return f"(lambda {', '.join(cells)}: {text})({given})" if cells else text
        maker = f"make_{own}_{len(self._statements)}"
        outer: Any = ast.parse(f"def {maker}({', '.join(cells)}): return {own}")
        outer.body[0].body.insert(0, node)
        self._statements.append(ast.unparse(outer))
        return f"{maker}({given})"

    def _fix_defaults(self, arguments: ast.arguments, function: FunctionType) -> None:
        """Their expressions may give something else by now, as in `lambda x, op=op:`."""

        def parsed(value: Any) -> ast.expr:
            return ast.parse(self.expression(value), mode="eval").body

        keywords = function.__kwdefaults__ or {}
        arguments.defaults = list(map(parsed, function.__defaults__ or ()))
        arguments.kw_defaults = [
            parsed(keywords[each.arg]) if each.arg in keywords else None
            for each in arguments.kwonlyargs
        ]

    def _bind_globals(self, node: Definition, names: Mapping[str, Any], local: set[str]) -> None:
        used = used_by(compile(ast.unparse(node), "<script>", "exec"))
        for name in dict.fromkeys(used.globals):
            if name in names and name not in local and not name.startswith("__"):
                self.bind(name, value := names[name])
                modules = [value.__name__] if isinstance(value, ModuleType) else []
                for module in modules:  # which grows by the submodules that it reaches
                    inner = {f"{module}.{key}" for key in used.attributes} & sys.modules.keys()
                    self._imports |= {f"import {each}" for each in inner}
                    modules += inner

    def _module(self, name: str) -> str:
        for known, value in self._names.items():
            if value is sys.modules[name]:
                return known
        self.bind(top := name.partition(".")[0], sys.modules[top])
        self._imports.add(f"import {name}")
        return name

    def _place(self, value: Any) -> tuple[str, str] | None:
        """The shortest module that offers it, if that is to be imported, and its name there."""
        module = getattr(value, "__module__", None) or type(value).__module__
        if not (isinstance(module, str) and module in sys.modules) or self._is_copied(module):
            return None
        # A constant such as torch.float32 has its name only in its text.
        keys = [getattr(value, key, "") for key in ("__name__", "__qualname__")]
        keys += [] if hasattr(value, "__len__") else [str(value).rpartition(".")[2]]
        parents = list(accumulate(module.split("."), "{}.{}".format))
        for parent in [module.lstrip("_"), module] if module.startswith("_") else parents:
            for key in keys:
                with suppress(AttributeError, KeyError, TypeError):
                    if functools.reduce(getattr, key.split("."), sys.modules[parent]) is value:
                        return parent, key
        return None

    def _is_copied(self, name: str) -> bool:
        names = vars(sys.modules[name])
        is_loose = not names.get("__package__") and not is_library(name, names.get("__file__"))
        is_audited = name != "__main__" and self._audited.startswith(f"{name}.")
        return (is_loose or name in (self._caller, "__main__")) and not is_audited
