"""A rule runs only where it was checked: at those sizes, and on those kinds of argument."""

import asyncio
import inspect
import pickle

import numpy as np
import pytest

import perfkit as pk
from tests.tuning.notebook import DEFINITION, VARIANT, Notebook
from tests.tuning.test_search import CROSSING, Case

QUICKER = {"a": lambda n: 20 * n, "b": lambda n: 10 * n}
SQUARES = """
@pk.tunable(n_range=pk.sizes(4, 2000, 4), {})
def f(x, scale=1, *, out=None):
    machine.spend(1e6)
    return scale * sum(v * v for v in np.ravel(x).tolist())
"""
DOT = """
@f.variant
def quick(x, scale=1, *, out=None):
    machine.spend(1e5)
    return scale * (x @ x)
"""


def is_prime(n):
    return all(n % k for k in range(2, int(n**0.5) + 1))


@pytest.mark.parametrize(
    "is_wrong",
    [
        lambda n: n % 64 == 0,
        lambda n: n % 1024 == 1,
        lambda n: is_prime(n) and n > 70_000 and bin(n).count("1") not in (2, 17, 19),
        lambda n: 45_000 < n < 56_000 and n % 1000 == 0,  # the threshold itself
    ],
)
def test_a_fault_at_awkward_sizes_is_found(is_wrong):
    case = Case(
        CROSSING, lambda way, n: way == "b" and is_wrong(n), n_range=[1001, 31_111, 300_003]
    )
    report = case.tune()
    assert (case.f.rule.source, report.dropped[0].kind) == ("default", "mismatch")


def test_each_side_of_a_block_is_checked():
    machine = Notebook()["machine"]

    @pk.tunable(params={"block": [1, 777]}, n_range=[100, 5000])
    def work(n, block=1):
        return machine.spend(1e6 / block**0.3) or n - (block > 1 and n % block == 1)

    assert "at size 778" in work.tune(5, clock=machine.clock).dropped[0]


def test_sizes_that_the_function_does_not_allow_are_passed_over():
    def even(n):
        assert n % 4 != 1
        return n

    case = Case(
        QUICKER, lambda way, n: 1 / (n % 4 != 3), n_range=[1000, 2000], setup=even, size_of=int
    )
    case.f.rule = [(0, pk.Choice("work", {"way": "b"}))]
    assert case.ways(1000) == "b"
    only = Case(QUICKER, n_range=pk.sizes(96, 9600, multiple_of=96))
    assert only.tune().decision == "change"
    assert {n % 96 for _, n in only.calls} == {0}


def test_below_the_least_size_the_defaults_run():
    (names := Notebook()).tune()
    f, exported = names["f"], {}
    exec(f.export(), exported)
    assert [names.ran(np.ones(n)) for n in (0, 3, 4, 500)] == ["f", "f", "quick", "quick"]
    assert [f.choose(3).name, exported["choose"](3)[0], exported["choose"](4)[0]] == [
        "f",
        "f",
        "quick",
    ]
    assert "only from size 4" in pk.explain(f, np.ones(3)).note


def test_what_was_wrong_stays_refused_until_the_check_is_changed():
    case = Case(QUICKER, lambda way, n: way == "b" and n == 316_228)
    case.tune()
    case.calls.clear()
    with pytest.raises(ValueError, match="refused"):
        case.f.rule = [(0, pk.Choice("work", {"way": "b"})), (2000, case.f.choose(1))]
    assert "b" not in {way for way, _ in case.calls}
    assert case.tune(equality_check=None).decision == "change"
    case.f.rule = case.f.rule


def test_an_assigned_rule_holds_only_where_it_could_be_checked():
    names = Notebook()
    names["f"].rule = [(0, "quick")]
    assert [names.ran(np.ones(n)) for n in (3, 4)] == ["f", "quick"]
    names.run("import hashlib; helper = hashlib.md5")
    with pytest.raises(ValueError, match=r"refused.*was not compared"):
        names["f"].rule = [(0, "quick")]
    case = Case({"a": lambda x, y: 9 * x, "b": lambda x, y: x}, n_range=[9, 99], y_range=[8, 32])
    case.f.rule = [(0, pk.Choice("work", {"way": "b"}))]
    assert [case.f.choose(*at).params["way"] for at in [(9, 8), (9, 7), (8, 8)]] == list("baa")


def test_a_threshold_beyond_the_range_is_checked():
    case = Case(QUICKER, lambda way, n: way == "b" and n > 20, n_range=[2, 20])
    with pytest.raises(ValueError, match="another answer"):
        case.f.rule = [(0, pk.Choice("work", {"way": "b"})), (5000, case.f.choose(1))]


@pytest.mark.parametrize(
    "body",
    ["x[:] = helper(x)", "return list(helper(x))", "return helper(x).astype('f4')"],
)
def test_a_variant_must_be_able_to_stand_for_the_function(body):
    names = Notebook(VARIANT.replace("return helper(x)", body))
    assert (names.tune().dropped[0].kind, names.ran()) == ("mismatch", "f")


def test_the_functions_own_check_holds_for_tuning_and_assigning():
    definition = DEFINITION.replace("setup=", "equality_check=np.allclose, setup=")
    names = Notebook(VARIANT.replace("helper(x)", "helper(x) + 1e-6"), definition=definition)
    names["f"].rule = [(0, "quick")]
    names["f"].reset()
    assert names.tune().decision == "change"


def test_other_kinds_of_call_run_the_defaults():
    (names := Notebook(DOT, definition=SQUARES.format("setup=np.ones"))).tune()
    pk.thresholds.load()
    f, x = names["f"], np.ones(1000)
    assert f(np.full(1000, 100, np.int8)) == 10_000_000
    others = [x.astype("f4"), x.reshape(10, -1), x.tolist(), np.ma.array(x), x.astype(">f8")]
    others += [np.ones([2] * k) for k in range(3, 20)]  # more kinds than get tests of their own
    for _ in range(2):
        assert {names.ran(each) for each in others} == {"f"}
        assert [names.ran(x, out=x), names.ran(x, scale=0.5)] == ["f", "f"]
        assert [names.ran(x, out=None), names.ran(x, scale=3)] == ["quick"] * 2
        assert names.ran(pickle.loads(pickle.dumps(x))) == "quick"
    how = pk.explain(f, x.astype("i1"))
    assert (how.impl, how.work) == ("f", 1000)
    assert "checked on (x: 1-D numpy.ndarray of float64), and this call has" in how.note
    assert "1-D numpy.ndarray of float64" in f.export()


@pytest.mark.parametrize(
    ("setup", "alike", "other"),
    [
        ("[1.0] * n", "[2.0] * 9", "[1] * 9"),
        ("np.array(['a' * n] * n)", "np.array(['b' * 99] * 9)", "np.array([b'b'] * 9)"),
        ("torch.ones(n)", "torch.zeros(9)", "torch.ones(9, device='meta')"),
        ("torch.ones(n)", "torch.zeros(9)", "torch.ones(9).double()"),
        ("dict.fromkeys(map(str, range(n)), np.ones(1))", "WIDE", "dict.fromkeys(WIDE, np.eye(2))"),
        ("Box(np.ones(n))", "Box(np.zeros(9))", "Box(np.ones(9, int))"),
        (
            "pd.DataFrame({'a': [1.0] * n})",
            "pd.DataFrame(np.eye(9))",
            "pd.DataFrame({'a': [1] * 9})",
        ),
        (
            "pl.DataFrame({'a': [1.0] * n})",
            "pl.DataFrame(np.eye(9))",
            "pl.DataFrame({'a': [1] * 9})",
        ),
    ],
)
def test_kinds_of_other_libraries(setup, alike, other):
    for name in ("torch", "pandas", "polars"):
        pytest.importorskip(name)
    helpers = """import torch, pandas as pd, polars as pl
helper, WIDE = len, dict.fromkeys("abcdefghi", np.ones(3))
class Box:
    def __init__(self, data): self.data = data
    def __len__(self): return len(self.data)
"""
    names = Notebook(VARIANT, helpers, DEFINITION.replace("np.ones", f"lambda n: {setup}"))
    names["f"].rule = [(0, "quick")]
    assert [names.ran(eval(each, names)) for each in (alike, other) * 2] == ["quick", "f"] * 2


def test_each_kind_of_case_gets_its_own_rule():
    cases = """cases={
        "ones": np.ones, "int8": lambda n: np.full(n, 100, "i1"),
        "single": lambda n: np.ones(n, "f4"), "twos": lambda n: np.full(n, 2.0)}"""
    report = (names := Notebook(DOT, definition=SQUARES.format(cases))).tune(2)
    decisions = {name: each.decision for name, each in report.cases.items()}
    assert decisions == {"ones": "change", "int8": "keep", "single": "change", "twos": "change"}
    assert repr(report).count("now runs") == 2
    pk.thresholds.load()
    f = names["f"]
    assert [names.ran(np.ones(99, t)) for t in ("f8", "i1", "f4", "f2")] == [
        "quick",
        "f",
        "quick",
        "f",
    ]
    assert pk.explain(f, np.ones(99, "f4")).steps == f.cases["single"].rule
    with pytest.raises(ValueError, match="refused"):
        f.cases["int8"].rule = [(0, "quick")]
    f.reset()
    pk.thresholds.load()
    assert names.ran(np.ones(99, "f4")) == "f"


def test_a_rule_is_checked_on_every_case_of_its_kind():
    cases = 'cases={"positive": np.ones, "negative": lambda n: -np.ones(n)}'
    variant = DOT.replace("x @ x", "x @ abs(x)")
    report = (names := Notebook(variant, definition=SQUARES.format(cases))).tune(1)
    assert (report.dropped[0].kind, names.ran()) == ("mismatch", "f")


@pytest.mark.parametrize(
    "options", [{"cases": []}, {"cases": {"a": 1}}, {"cases": {"a": len}, "setup": len}]
)
def test_bad_cases_are_named(options):
    with pytest.warns(match="cases must be a dict|setup must be a function"):
        f = pk.tunable(params={"k": [1, 2]}, n_range=[1, 2], **options)(lambda n, k=1: k)
    assert f(0) == 1


def test_inspect_still_sees_the_kind_of_function():
    async def waits(n, k=1):
        return k

    def yields(n, k=1):
        yield k

    async def both(n, k=1):
        yield k

    kinds = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    made = [pk.tunable(params={"k": [1, 2]})(each) for each in (waits, yields, both, lambda k=1: k)]
    assert [[is_kind(f) for is_kind in kinds] for f in made] == [*np.eye(4, 3, dtype=bool).tolist()]
    made[0].rule = [(0, pk.Choice("waits", {"k": 2}))]
    assert (asyncio.run(made[0](5)), list(inspect.signature(made[0]).parameters)) == (2, ["n", "k"])
