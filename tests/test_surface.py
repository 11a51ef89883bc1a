"""Every public name is a promise, so none may come, go or change by accident.

`python -m tests.test_surface` adds what is new to surface.txt. No line ever leaves it: where a
signature has grown, the old one stays, and must still be served.
"""

import inspect
import re
import typing
from pathlib import Path

import typer

import perfkit as pk
from perfkit._cli import app
from perfkit._measure.events import MapEvent
from perfkit._plots import cases, curves, maps
from perfkit._results.wording.sheet import Sheet
from perfkit._studies import catalog
from perfkit._tuning.report import TuningReport
from perfkit._tuning.tunable import Tunable

SNAPSHOT = Path(__file__).with_name("surface.txt")
ROOT = SNAPSHOT.parent.parent
MODULES = (pk, pk.thresholds, pk.perfplot)
WIDGETS = (pk.explore, pk.tuner)  # what they return is left out
NOT_IN_ANNOTATIONS = (MapEvent, Sheet, Tunable, TuningReport)
BUILT_BY_USERS = (pk.Result, pk.Map, pk.Cases, pk.thresholds.Rule, pk.Choice)


def signature(function, skip=0):
    found = list(inspect.signature(function).parameters.values())[skip:]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in found]))


def is_ours(value):
    return inspect.isclass(value) and value.__module__.startswith("perfkit")


def members(kind):
    """Public names to their annotation, property or method, inherited ones included."""
    found = {}
    for base in filter(is_ours, reversed(kind.__mro__)):
        found |= {**vars(base), **inspect.get_annotations(base)}
    return {name: found[name] for name in sorted(found) if not name.startswith("_")}


def mentioned(value):
    """perfkit's classes in an annotation, or in those of a function or a class's members."""
    value = getattr(value, "fget", None) or getattr(value, "func", value)
    if inspect.isfunction(value):
        hints = inspect.get_annotations(value).values()
        parts = [value.__globals__.get(hint) if isinstance(hint, str) else hint for hint in hints]
    else:
        parts = value if isinstance(value, list) else typing.get_args(value)
    own = [each for each in [typing.get_origin(value) or value] if is_ours(each)]
    return own + [kind for part in parts for kind in mentioned(part)]


def exported():
    for module in MODULES:
        for name in (*module.__all__, *getattr(module, "_NOT_IN_ALL", ())):
            if not inspect.ismodule(value := getattr(module, name)):
                yield f"{module.__name__}.{name}", value


def reachable_classes():
    waiting = [value for _, value in exported() if value not in WIDGETS]
    waiting += NOT_IN_ANNOTATIONS
    found = set()
    while waiting:
        for kind in set(mentioned(waiting.pop())) - found:
            found.add(kind)
            waiting += members(kind).values()
    return sorted(found, key=lambda kind: kind.__name__)


def surface():
    yield "# Names"
    for name, value in exported():
        is_opaque = inspect.isclass(value) and value not in BUILT_BY_USERS
        yield name + ("" if is_opaque else signature(value))
    yield "\n# Attributes of what is returned"
    for kind in reachable_classes():
        for name, value in members(kind).items():
            is_method = inspect.isfunction(value)
            yield f"{kind.__name__}.{name}{signature(value, skip=1) if is_method else ''}"
    yield "\n# Keywords of plot, show and save"
    yield "Result" + signature(curves.plot, skip=2)
    yield "Map" + signature(maps.plot, skip=2)
    yield "Cases" + signature(cases.plot, skip=2)
    yield "\n# Studies"
    for name in sorted(pk.list_studies()):
        yield name + signature(catalog._BUILDERS[name])
    yield "\n# Command line"
    for name, command in sorted(typer.main.get_command(app).commands.items()):
        words = ("/".join(each.opts + each.secondary_opts) for each in command.params)
        yield " ".join(["perfkit", name, *(w if w[0] == "-" else w.upper() for w in words)])


def test_the_surface_is_as_promised():
    now, promised = "\n".join(surface()).splitlines(), SNAPSHOT.read_text().splitlines()
    assert [line for line in now if line not in promised] == []
    assert [old for old in promised if not any(extends(new, old) for new in now)] == []


def extends(new, old):
    """Whether `new` is `old`, or `old` with further flags or optional parameters at its end."""
    if old.startswith("perfkit ") and new.split()[:2] == old.split()[:2]:
        return [
            word for word in new.split() if word in old.split() or word[0] != "-"
        ] == old.split()
    if ", /" in old:  # optional parameters may also follow the positional-only ones
        # The first may become optional, and a `*name` may take the place of a bare `*`.
        new = new if new == old else re.sub(r"(?<=\()(\w+)=None|(?<=, \*)\w+", r"\1", new)
        start = re.escape(old.partition(", /")[0])
        new = re.sub(rf"^({start})(, \w+=[^,]+)+, /", r"\1, /", new)
    added = r"(, \*|, \w+=[^,]+)*\)" if old.endswith(")") else ""
    return bool(re.fullmatch(re.escape(old.removesuffix(")")) + added, new))


def test_only_a_compatible_line_extends_another():
    assert extends("f(a, b=1, *, c=None)", "f(a, b=1)")
    assert extends("f(a, b=1, /, *, c=2)", "f(a, /, *, c=2)")
    assert extends("f(a=None, /, *more, c=2, **rest)", "f(a, /, *, c=2, **rest)")
    assert not extends("f(a, /, *, c=2)", "f(a=None, /, *more, c=2)")
    assert not extends("f(a, b, /, *, c=2)", "f(a, /, *, c=2)")
    assert extends("perfkit run FILE --new --old", "perfkit run FILE --old")
    for new in ("f(a, b=2)", "f(a, c=0, b=1)", "f(a, b=1, *, c)", "f(a)"):
        assert not extends(new, "f(a, b=1)")
    assert not extends("perfkit run FILE --new", "perfkit run FILE --old")


def test_the_manual_mentions_every_public_name():
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    code = " ".join(re.findall(r"```.*?```|`[^`]*`", pages, re.DOTALL))
    names = {name.rpartition(".")[2] for name, _ in exported()}
    names |= {name for kind in reachable_classes() for name in members(kind)}
    names |= set(re.findall(r"--[a-z-]+", SNAPSHOT.read_text()))
    assert sorted(names - set(re.findall(r"--[a-z-]+|\w+", code))) == []


if __name__ == "__main__":
    lines, place = SNAPSHOT.read_text().splitlines(), 0
    for line in "\n".join(surface()).splitlines():
        if line and line not in lines:
            while place + 1 < len(lines) and extends(line, lines[place + 1]):
                place += 1
            lines.insert(place + 1, line)
        place = lines.index(line) if line else place
    SNAPSHOT.write_text("\n".join(lines) + "\n")
