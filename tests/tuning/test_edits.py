"""A rule belongs to the code that was checked, and outlives the program's own changing state."""

import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import perfkit as pk
from perfkit._rules import store
from tests.tuning.notebook import HELPERS, Notebook

CLOSURE = """
def make(held):
    def helper(x):
        return x * len(repr(held))
    def put(value):
        nonlocal held
        held = value
    return helper, put, held
helper, put, held = make({})
"""
OBJECT = """
class Model:
    offset = 1
    def __init__(self):
        self.scale, self.calls = 2, 0
    def __call__(self, x):
        self.calls += 1
        return self.scaled(x) + self.offset
    def scaled(self, x):
        return self.scale * x
helper = Model()
"""
EDITS = {
    "a helper": (HELPERS, "def helper(x): return SCALE * x + 1"),
    "a constant": (HELPERS, "SCALE = 3"),
    "a helper's helper": (
        "def inner(x): return x\ndef helper(x): return [inner(v) for v in x]",
        "def inner(x): return -x",
    ),
    "a library's function": ("helper = np.sin", "helper = np.cos"),
    "a cached helper": (
        "import functools\nscale = functools.cache(lambda: 2)\nhelper = lambda x: scale() * x",
        "scale = functools.cache(lambda: 3)",
    ),
    "a list": (CLOSURE.format("[1, 2]"), "held.append(3)"),
    "a dict": (CLOSURE.format("{'a': [1]}"), "held['a'][0] = 2"),
    "an array": (CLOSURE.format("np.ones(3)"), "held[1] = 2"),
    "a large array": (CLOSURE.format("np.ones(9999)"), "put(np.zeros(9999))"),
    "a NumPy number": (CLOSURE.format("np.int64(2)"), "put(np.int64(3))"),
    "a decimal": ("from decimal import Decimal" + CLOSURE.format("Decimal(2)"), "put(Decimal(3))"),
    "a number's type": (HELPERS, "SCALE = 2.0"),
    "an array in a dict": (CLOSURE.format("{'w': np.ones(2)}"), "held['w'] = np.zeros(2)"),
    "an attribute": (OBJECT, "helper.scale = 3"),
    "a class's constant": (OBJECT, "Model.offset = 3"),
    "a method": (OBJECT, "Model.scaled = lambda self, x: x"),
}
STATES = {
    "a counter": "N = 0\ndef helper(x):\n    global N\n    N += 1\n    return x",
    "a log": "LOG = []\ndef helper(x):\n    LOG.append(len(x))\n    return x",
    "a cache": "C = {}\ndef helper(x):\n    C[len(x)] = 1\n    return x",
    "a default": "def helper(x, seen=set()):\n    seen.add(len(x))\n    return x",
    "by another name": "C = {}\ndef helper(x):\n    c = C\n    c[len(x)] = 1\n    return x",
    "a buffer": "B = np.zeros(99)\ndef helper(x):\n    return np.add(x, 1, out=B[:len(x)]).sum()",
    "an attribute": OBJECT,
    "a rare counter": "S = [0]\ndef helper(x):\n s = S\n if len(x) > 64: s[0] += 1\n return x",
    "a filled buffer": "B = np.ones(2)\nhelper = lambda x: x * np.abs(x[:2], out=B[:2]).sum()",
    "odd ==": "D = type('D', (dict,), {'__eq__': lambda *_: 0})()\nhelper = lambda x: D or x",
    "made when needed": """
import functools
class Tables:
    @functools.cached_property
    def ramp(self):
        return np.arange(99.0)
TABLES, scaler = Tables(), functools.cache(lambda n: lambda x: n * x)
helper = lambda x: scaler(len(x))(x) + TABLES.ramp[: len(x)]
""",
}


@pytest.mark.parametrize(("helpers", "edit"), EDITS.values(), ids=EDITS)
def test_after_an_edit_the_defaults_run_with_one_warning(helpers, edit):
    names = Notebook(helpers=helpers)
    names.tune()
    assert [names.ran(), names.ran()] == ["quick"] * 2
    names.run(edit)
    with pytest.warns(match="runs on its defaults, because .* has changed") as caught:
        assert [names.ran(), names.ran(), names["f"].rule.source] == ["f", "f", "default"]
    assert [each.filename for each in caught] == [sys.modules[Notebook.__module__].__file__]
    pk.thresholds.load()
    assert Notebook(helpers=helpers).ran() == "quick"
    with pytest.warns(match="has changed"):
        assert Notebook(helpers=f"{helpers}\n{edit}").ran() == "f"


@pytest.mark.parametrize("helpers", STATES.values(), ids=STATES)
def test_state_that_calls_change_keeps_the_rule(helpers):
    names = Notebook(helpers=helpers)
    names.tune()
    names.tune()  # now a cache is full
    with warnings.catch_warnings(action="error"):
        assert {names.ran(np.arange(float(n))) for n in range(70, 75)} == {"quick"}
        assert names["f"].rule.source == "tuned"
        pk.thresholds.load()
        assert Notebook(helpers=helpers).ran() == "quick"


def test_each_edit_warns_and_undoing_it_brings_the_rule_back():
    (names := Notebook()).tune()
    with warnings.catch_warnings(record=True, action="default") as caught:
        ran = [names.run(f"SCALE = {k}") or names.ran() for k in (3, 3, 4, 2, 3)]
    assert (ran, len(caught)) == (["f", "f", "f", "quick", "f"], 3)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert {names.run(f"SCALE = {k}") or names.ran() for k in range(5, 50)} == {"f"}
    assert len(caught) < 10


def test_each_version_keeps_its_own_rule():
    (names := Notebook()).tune()
    names.run("SCALE = 3")
    names.tune()
    pk.thresholds.load()
    with warnings.catch_warnings(action="error"):
        assert [names.run(f"SCALE = {k}") or names.ran() for k in (2, 3)] == ["quick"] * 2


def test_the_users_modules_are_followed_however_they_are_imported(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_config.py").write_text("SCALE = 2")
    helpers = "def helper(x):\n    from own_config import SCALE\n    return SCALE * x"
    Notebook(helpers=helpers).tune()
    del sys.modules["own_config"]
    assert (names := Notebook(helpers=helpers)).ran() == "quick"
    monkeypatch.setitem(sys.modules, "own_config", module := sys.modules.pop("own_config"))
    module.SCALE = 3
    with pytest.warns(match="own_config.SCALE has changed"):
        assert names.ran() == "f"


def test_a_notebook_notices_an_edit_inside_a_large_array(monkeypatch):
    shell = InteractiveShell()
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    (names := Notebook(helpers=CLOSURE.format("np.ones(9999)"))).tune()
    assert names.ran() == "quick"
    names["held"][5000] = 2
    shell.events.trigger("post_run_cell", None)
    with pytest.warns(match="held has changed"):
        assert names.ran() == "f"


def test_old_measurements_are_no_evidence_for_new_code():
    rule = (names := Notebook()).tune().rule
    names.run("SCALE = 3")
    names["f"].rule = rule
    assert (names.ran(), names["f"].rule.source) == ("quick", "set")
    assert "was not measured" in names["f"].export()


def test_a_rule_of_an_earlier_release_opens_and_runs_once_it_is_checked():
    f = (names := Notebook())["f"]
    sample = json.loads((Path(__file__).parents[1] / "rules/formats/rules-v2.json").read_text())
    entry = {**sample["rules"][1], "function": f._name, "digest": f._digest}
    entry["steps"] = [[None, "quick"], [50, "f"]]
    (path := store.own_path(True)).parent.mkdir()
    path.write_text(json.dumps({**sample, "machine": store.identity(True), "rules": [entry]}))
    with pytest.warns(match="an earlier release stored its rule"):
        assert names.ran() == "f"
    assert "earlier release" in pk.explain(f, np.ones(10)).note
    assert (f.rule[1][0], f.rule.evidence) == (50, entry["evidence"])
    f.rule = f.rule
    f.save()
    pk.thresholds.load()
    assert (names.ran(), f.rule.source, f.rule.evidence["date"]) == ("quick", "tuned", "2026-12-26")
