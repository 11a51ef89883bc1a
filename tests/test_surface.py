"""Every public name is a promise, so none may come, go or change by accident.

`python -m tests.test_surface` writes surface.txt anew.
"""

import inspect
import re
import typing
from functools import cached_property
from pathlib import Path

import typer

import perfkit as pk
from perfkit._cli import app
from perfkit._measure.events import MapEvent
from perfkit._plots import cases, curves, maps
from perfkit._results.profiles.line import Line
from perfkit._results.profiles.profile import Profile
from perfkit._results.wording.sheet import Sheet
from perfkit._studies import catalog
from perfkit._tuning.report import TuningReport
from perfkit._tuning.tunable import Tunable

SNAPSHOT = Path(__file__).with_name("surface.txt")
ROOT = SNAPSHOT.parent.parent
MODULES = (pk, pk.thresholds, pk.perfplot)
WIDGETS = (pk.explore, pk.tuner)  # what they return is left out
NOT_IN_ANNOTATIONS = (Line, MapEvent, Profile, Sheet, Tunable, TuningReport)
PLAIN_WORDS = {"label", "labels", "title", "xlabel", "ylabel", "name", "machine"}
PLAIN_WORDS |= {"warnings", "interrupted", "low", "high"}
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
    return sorted(found, key=lambda kind: (kind.__name__, kind.__module__))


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
    assert "\n".join(surface()).splitlines() == SNAPSHOT.read_text().splitlines()


def test_the_manual_mentions_every_function_and_class():
    pages = "".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    code = " ".join(re.findall(r"```.*?```|`[^`]*`", pages, re.DOTALL))
    names = {name.rpartition(".")[2] for name, _ in exported()}
    assert sorted(names - set(re.findall(r"\w+", code))) == []


def test_jupyter_can_explain_every_attribute():
    def is_explained(kind, name, member):
        own = callable(member) or isinstance(member, property | cached_property)
        about = " ".join(base.__doc__ or "" for base in filter(is_ours, kind.__mro__))
        return (own and member.__doc__ and not is_annotation(kind, name)) or name in about

    def is_annotation(kind, name):
        return any(name in inspect.get_annotations(base) for base in kind.__mro__)

    kinds = {kind: members(kind).items() for kind in reachable_classes()}
    found = [(k.__name__, n) for k in kinds for n, m in kinds[k] if not is_explained(k, n, m)]
    assert [pair for pair in found if not set(pair[1].split("_")) & PLAIN_WORDS] == []


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(surface()) + "\n")
