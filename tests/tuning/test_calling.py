"""A tunable under rules that are set by hand: what gets called, and with what."""

import functools
import inspect
import pickle
import shutil
import subprocess

import numpy as np
import pytest

import perfkit as pk

SMALL, LARGE = [0] * 3, [0] * 500


def make(**options):
    @pk.tunable(params={"block": [8, 64, 128], "threads": [1, 2]}, size_of=len, **options)
    def main(a, b=1, out=None, block=64, *, threads=1):
        """Its own words."""
        return "main", b, out, block, threads

    @main.variant
    def other(data, b=1):
        return "other", b

    return main


@pytest.fixture
def f():
    f = make(allow=lambda block, threads: block * threads <= 128)
    f.rule = [(0, "other"), (100, pk.Choice("main", {"block": 8, "threads": 2}))]
    return f


def test_untuned_it_is_the_function_with_its_defaults():
    f = make()
    assert f(None) == ("main", 1, None, 64, 1)  # size_of is not even called
    assert f.choose(5) == pk.Choice("main", {"block": 64, "threads": 1})
    assert (f.rule.source, f.__name__, f.__doc__) == ("default", "main", "Its own words.")
    assert list(inspect.signature(f).parameters) == ["a", "b", "out", "block", "threads"]


def test_the_rule_chooses_the_variant_and_its_parameters(f):
    assert [f([0] * 99), f([0] * 100)] == [("other", 1), ("main", 1, None, 8, 2)]
    f.choose(100).params["block"] = 1
    assert f.choose(100).params == {"block": 8, "threads": 2}
    f.reset()
    assert f(LARGE) == ("main", 1, None, 64, 1)


@pytest.mark.parametrize(
    ("args", "kwargs", "expected"),
    [
        ((SMALL, 5), {}, ("other", 5)),
        ((), {"a": SMALL, "b": 5}, ("other", 5)),
        ((SMALL,), {"out": "o"}, ("main", 1, "o", 64, 1)),  # the variant has no out
        ((SMALL,), {"block": 7}, ("main", 1, None, 7, 1)),
        ((LARGE,), {"out": "o"}, ("main", 1, "o", 8, 2)),
        ((LARGE,), {"block": 7}, ("main", 1, None, 7, 2)),
        ((LARGE, 2, "o", 7), {}, ("main", 2, "o", 7, 2)),
        ((LARGE,), {"block": 128}, ("main", 1, None, 128, 1)),  # with 2 threads it is not allowed
        ((None,), {"b": 3}, ("main", 3, None, 64, 1)),  # it has no size
    ],
)
def test_the_arguments_of_the_call_win(f, args, kwargs, expected):
    assert f(*args, **kwargs) == f(*args, **kwargs) == expected
    assert f(SMALL) == ("other", 1)
    how = pk.explain(f, *args, **kwargs)
    assert (how.impl, *how.params.values()) == (expected[0], *expected[3:])


def test_explain_says_why(f):
    how = pk.explain(f, LARGE)
    assert (how.work, how.source, how.steps, how.note) == (500, "set", f.rule, "")
    assert "at size 500: main(block=8, threads=2)" in repr(how)
    assert "overrule" in pk.explain(f, LARGE, block=7).note
    assert "has no len()" in pk.explain(f, None).note


def test_mistakes_in_a_call_are_the_functions_own(f):
    with pytest.raises(TypeError, match=r"main\(\) missing 1 required"):
        f()
    with pytest.raises(TypeError, match="unexpected keyword argument 'blok'"):
        f(SMALL, blok=3)
    f.variant(lambda a: 1 / 0, name="other")
    f.rule = [(0, "other")]
    with pytest.raises(ZeroDivisionError):
        f(SMALL)


def test_any_signature_works():
    def ruled(function, size_of):
        f = pk.tunable(params={"k": [1, 2]}, size_of=size_of, name=str(id(size_of)))(function)
        f.rule = [(0, f.choose(0)), (3, pk.Choice(f.choose(0).name, {"k": 2}))]
        return f

    f = ruled(lambda *parts, k=1: (parts, k), lambda *parts: len(parts))
    assert [f(0, 0), f(0, 0, 0)] == [((0, 0), 1), ((0, 0, 0), 2)]
    f = ruled(lambda n=5, /, *, k=1, tag: (n, k, tag), lambda n: n)
    assert [f(tag="t"), f(1, tag="t")] == [(5, 2, "t"), (1, 1, "t")]
    f = ruled(lambda *args, **kwargs: kwargs, len)
    assert [f("ab"), f("abc", z=0), f("abc", k=9)] == [{}, {"k": 2, "z": 0}, {"k": 9}]
    f = ruled(functools.cache(lambda self, n=4, k=1: k), lambda _, n: n)
    holder = type("Holder", (), {"method": f})()
    assert [holder.method(), holder.method(n=2), pk.explain(holder.method, 7).work] == [2, 1, 7]


def test_a_decorators_own_keywords_and_size_ofs_optional_ones_are_left_alone():
    def plain(a, block=1):
        return block

    @functools.wraps(plain)
    def logged(*args, verbose=False, **kwargs):
        return verbose, plain(*args, **kwargs)

    f = pk.tunable(params={"block": [1, 2]}, size_of=np.size)(logged)
    f.rule = [(0, f.choose(0)), (10, pk.Choice("plain", {"block": 2}))]
    assert [f(np.ones((9, 2))), f(np.ones(3), verbose=True)] == [(False, 2), (True, 1)]


def test_two_sizes():
    f = pk.tunable(params={"k": [1, 2]}, y_range=[1, 2])(lambda x, y, k=1: k)
    one, two = (pk.Choice("<lambda>", {"k": k}) for k in (1, 2))
    f.rule = pk.thresholds.Rule([(0, one), (100, two)], on="x * y")
    assert [f(10, 9), f(10, 10), f.choose(5, 20)] == [1, 2, two]
    with pytest.raises(TypeError, match="x and y"):
        f.choose(5)


def test_a_rule_may_choose_only_candidates(f):
    for bad in ("nonesuch", pk.Choice("main", {"block": 9})):
        with pytest.raises(ValueError, match="not among the candidates"):
            f.rule = [(0, bad)]
    assert f(SMALL) == ("other", 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"params": {"blok": [1]}}, "no parameter 'blok'; it has a, block"),
        ({"params": {"a": [1]}}, "needs a default"),
        ({"params": [1, 2]}, "must be a dict"),
        ({"params": {"block": []}}, "is empty"),
        ({"params": {"block": 32}}, "must be a list"),
        ({"params": {"block": "ab"}}, "must be a list"),
        ({"params": {"block": [len]}}, "cannot be stored"),
        ({"params": {"block": range(10**12)}}, "10,000"),
        ({"params": {"block": [1]}, "allow": lambda block: False}, "rejects every"),
        ({"params": {"block": [1]}, "allow": lambda size: True}, "allow raised TypeError"),
        ({"params": {"block": [1]}, "n_range": []}, "n_range is empty"),
        ({"params": {"block": [1]}, "size_of": 3}, "size_of must be a function"),
    ],
)
def test_a_bad_grid_warns_and_the_function_runs_on_its_defaults(options, message):
    with pytest.warns(UserWarning, match=message):
        f = pk.tunable(**{"n_range": [1, 2], **options})(lambda a, block=4: block)
    assert f(0) == 4
    with pytest.raises(ValueError, match=message):
        f.tune()


def test_a_local_tunable_can_be_pickled(f):
    f.save()
    assert pickle.loads(pickle.dumps(f))(LARGE) == ("main", 1, None, 8, 2)


def test_exported_python_gives_the_same_choices(f):
    names = {}
    exec(f.export("python"), names)
    assert [names["choose"](x) for x in (99, 100)] == [f.choose(99), f.choose(100)]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_exported_c_has_a_function_for_each_parameter(tmp_path):
    grid = {"k": [1, 2], "share": [0.5, 1], "mode": ['*/"\n', None], "label": [(1, 2)]}
    f = pk.tunable(params=grid)(lambda n, k=1, share=1, mode=None, label=(1, 2): 0)
    first = f.choose(0)
    f.rule = [(0, first), (10, pk.Choice(first.name, {"k": 2, "share": 0.5, "mode": '*/"\n'}))]
    program = """#include <stdio.h>
    int main(void) { printf("%d %lld %g %s%s", pick(9), pick_k(10), pick_share(10), pick_mode(10),
                            pick_parameter3(1)); }
    """
    (tmp_path / "a.c").write_text(f.export("c", name="pick") + program)
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "a.c"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"]).decode() == '0 2 0.5 */"\n(1, 2)'
