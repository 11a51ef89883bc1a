"""The reductions beyond `sum` and `mean`, alone and fused with an expression."""

import tracemalloc

import numpy as np
import pytest
import scipy.special

import perfkit as pk

RNG = np.random.default_rng(0)
IN_LIBRARIES = {
    **{name: getattr(np, name) for name in ("max", "min", "argmax", "argmin", "var")},
    "logsumexp": scipy.special.logsumexp,
    "softmax": scipy.special.softmax,
}


@pytest.mark.each_target
@pytest.mark.parametrize("name", ["argmax", "softmax"])
def test_every_short_length(name):
    values = RNG.integers(-9, 9, 9000).astype(np.float32)
    for n in [*range(1, 300), 8191, 8193]:
        x = values[1 : n + 1]
        np.testing.assert_allclose(getattr(pk, name)(x), IN_LIBRARIES[name](x), rtol=3e-6)


@pytest.mark.each_target
@pytest.mark.parametrize(
    ("name", "dtype", "columns"), [("argmin", "f8", 16), ("var", "f4", 7), ("max", "u1", 13)]
)
def test_short_rows_that_are_turned_into_columns(name, dtype, columns):
    for rows in (16, 47, 3001):
        x = RNG.integers(0, 99, (rows, columns)).astype(dtype)
        np.testing.assert_allclose(getattr(pk, name)(x, 1), IN_LIBRARIES[name](x, 1), rtol=1e-6)


@pytest.mark.each_target
@pytest.mark.parametrize(
    ("name", "dtype", "columns"), [("argmin", "f8", 2), ("var", "f4", 3), ("sum", "u1", 4)]
)
def test_a_few_long_columns(name, dtype, columns):
    for rows in (64, 131, 30_001):
        x = RNG.integers(0, 99, (rows, columns)).astype(dtype)
        expected = getattr(np, name)(x.astype(float), 0)
        np.testing.assert_allclose(getattr(pk, name)(x, 0), expected, rtol=1e-6)


@pytest.mark.parametrize(("value", "dtype"), [(1, "f8"), (0.1, "f8"), (3, "f4"), (3, "u1")])
def test_equal_terms_have_no_variance_at_all(value, dtype):
    for n in [*range(1, 300), 823, 5003, 100_003]:
        assert pk.var(np.full(n, value, dtype)) == 0
        assert not pk.var(np.full((n, 9), value, dtype), 0).any()


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_the_first_extreme_or_the_first_nan_is_found(axis):
    x = np.zeros((300, 700), np.float32)
    x[100:, 333:] = 1
    for _ in range(2):
        np.testing.assert_array_equal(pk.argmax(x, axis), x.argmax(axis), strict=True)
        np.testing.assert_array_equal(pk.max(x, axis), x.max(axis), strict=True)
        x[200:, 500:] = np.nan


def test_a_position_counts_in_c_order_whatever_the_layout():
    x = np.asfortranarray([[0, 0, 1], [1, 0, 0]], np.float32)
    assert [pk.argmax(np.ascontiguousarray(x)), pk.argmax(x), pk.argmax(x)] == [2, 2, 2]


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_variance_survives_a_mean_that_dwarfs_it(axis):
    x = (1e6 + RNG.standard_normal((3000, 500))).astype(np.float32)
    expected = x.astype(float).var(axis, ddof=1)
    np.testing.assert_allclose(pk.var(x, axis, ddof=1), expected, rtol=1e-6)


@pytest.mark.parametrize(("dtype", "values"), [("f8", [4e246, -1.7e308]), ("f4", [7e30, -3e38])])
def test_equal_terms_have_no_variance_however_vast(dtype, values):
    for value in values:
        x = np.full((200, 200), value, dtype)
        assert (pk.var(x), pk.var(x, 0).any()) == (0, False)
        x[7, 7] = np.copysign(np.inf, value)
        assert np.isnan(pk.var(x))


def test_a_ddof_that_leaves_no_terms_warns_as_in_numpy():
    assert pk.var(np.ones(3, np.float32), ddof=2) == 0
    assert pk.var(np.arange(3, dtype=np.float32), ddof=np.array(1)) == 1
    with pytest.warns(RuntimeWarning):
        assert np.isnan(pk.var(np.ones(2, np.float32), ddof=2))


@pytest.mark.parametrize("name", ["logsumexp", "softmax"])
@pytest.mark.parametrize("columns", [3, 40])
def test_huge_and_infinite_terms(name, columns):
    x = np.zeros((7, columns), np.float32)
    x[0], x[1], x[2], x[3, 1], x[4, 2], x[5, 0] = 3e38, -3e38, -np.inf, -np.inf, np.nan, np.inf
    with np.errstate(all="ignore"):
        expected = IN_LIBRARIES[name](x, axis=1)
    np.testing.assert_allclose(getattr(pk, name)(x, axis=1), expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize("name", ["max", "argmin"])
def test_nothing_has_no_extreme(name):
    with pytest.raises(ValueError, match=r"zero-size|empty"):
        getattr(pk, name)(np.empty(0))


def test_importing_everything_leaves_pythons_max_and_min():
    names = {}
    exec("from perfkit import *", names)
    assert "argmax" in names
    assert not names.keys() & {"max", "min"}


FUSED = {
    "sum((a - b)**2, axis=1)": lambda a, b: ((a - b) ** 2).sum(1),
    "max(abs(a - b))": lambda a, b: abs(a - b).max(),
    "argmin(abs(a - b), axis=0)": lambda a, b: abs(a - b).argmin(0),
    "prod(1 + (a - b)/64, axis=1)": lambda a, b: (1 + (a - b) / 64).prod(1),
    "mean(a > b, axis=0)": lambda a, b: (a > b).mean(0),
}


@pytest.mark.parametrize("expression", FUSED)
def test_a_fused_reduction_is_right_and_the_same_on_any_thread_count(expression):
    a, b = RNG.random((5000, 70)), RNG.random(70)
    first = pk.evaluate(expression, a=a, b=b, impl="serial")
    np.testing.assert_allclose(first, FUSED[expression](a, b), rtol=1e-13, strict=True)
    for threads in (2, 5):
        pk.set_num_threads(threads)
        assert pk.evaluate(expression, a=a, b=b, impl="parallel").tobytes() == first.tobytes()


@pytest.mark.parametrize("expression", ["max(abs(a - b))", "argmin(abs(a - b), axis=0)"])
def test_a_fused_reduction_needs_no_memory_that_grows_with_its_input(expression):
    a, b = np.ones((100_000, 70)), np.ones(70)
    pk.evaluate(expression, a=a[:5000], b=b)
    tracemalloc.start()
    pk.evaluate(expression, a=a, b=b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes / 100


def test_a_product_does_not_overflow_on_the_way():
    x = np.repeat([2.0**900, 2.0**-900, 3], [40, 40, 1])
    assert pk.evaluate("prod(x)", x=x) == 3
