"""Repeated calls skip Python's checks, so what they remember must never fit the wrong operands."""

import inspect
import pickle
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import perfkit as pk
from perfkit._kernels.layouts import layouts, may_write

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def test_layouts_differ_where_a_plan_would():
    operands = [
        X, X.T, X.reshape(4, 3), X[::-1], X[None], X.view("i4"), X.view(">f4"), X.astype("f8"),
        X.astype("f2"), X.astype("bfloat16"), X[0, 0, ...], 1, 1.0, None,
    ]  # fmt: skip
    assert len({layouts.call(x) for x in operands} - {None}) == len(operands)
    assert layouts.call(X, None) != layouts.call(None, X)
    assert layouts.call(X, 1.0) == layouts.call(pickle.loads(pickle.dumps(X + 1)), 2.0)


@pytest.mark.parametrize("other", [np.ma.array(X), X.tolist(), np.float32(1), True, 1j, "a"])
def test_other_objects_have_no_layout(other):
    assert layouts.call(X, other) is None


def test_arrays_with_too_many_axes_for_a_plan_still_compute():
    x = np.ones((1,) * 29 + (4,))[..., ::2]
    assert layouts.call(x, x, x) is None
    for _ in range(2):
        assert pk.add(x, x, out=np.empty_like(x)).ravel().tolist() == [2, 2]


def test_may_write_agrees_with_numpy():
    memory, rng = np.zeros(60), np.random.default_rng(0)
    for _ in range(300):
        out, x = (
            as_strided(memory[rng.integers(20, 40) :], (3, 2), 8 * rng.integers(-3, 4, 2))
            for _ in range(2)
        )
        assert may_write.call(out, (out, x)) != np.may_share_memory(out, x)
    assert not may_write.call(np.broadcast_to(memory, 60), ())


def test_dtypes_and_orders_can_alternate():
    for x in [X, X.astype("f8"), X.astype("i8"), np.asfortranarray(X), X.astype(">f4")] * 2:
        result, expected = pk.add(x, x), x + x
        assert (result.dtype, result.strides) == (expected.dtype, expected.strides)
        assert result.tolist() == expected.tolist()
    assert np.ma.is_masked(pk.add(X, np.ma.masked_less(X, 1)))


def test_calls_keep_no_references():
    x, out = X.copy(), X.copy()

    def counts():
        for _ in range(200):
            pk.add(x, x), pk.add(x, x, out), pk.add(x, 1.0, out), pk.add(x, [1.0])
        return [sys.getrefcount(each) for each in (x, out, x.dtype, None)]

    counts()
    np.testing.assert_allclose(counts(), counts(), atol=50)
    result, expected = pk.add(x, x), x + x
    assert sys.getrefcount(result) == sys.getrefcount(expected)


def test_a_result_too_large_to_allocate_raises():
    pk.add(X, X)
    with pytest.raises(MemoryError):
        pk.add(*[as_strided(X, (2**58,), (4,))] * 2)


def test_elementwise_functions_look_like_any_other():
    assert pickle.loads(pickle.dumps(pk.add)) is pk.add
    assert list(inspect.signature(pk.exp).parameters) == ["x", "out", "impl"]
    assert pk.add(b=X, a=X).tolist() == (X + X).tolist()
    with pytest.raises(TypeError, match=r"add\(\) missing"):
        pk.add(X)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_python_numbers_convert_as_in_numpy(dtype):
    x = X.astype(dtype) + 1
    wholes = [3, -1, 2**24 + 1, 2**53 + 1, 2**60 + 2**36 + 1, -(2**63), 2**64, True]
    for number in [0.1, -0.0, np.nan, -np.inf, 1e-42, 1e300, *wholes]:
        for operands in ((x, number), (number, x)):
            with np.errstate(all="ignore"):
                expected = np.divide(*operands)
            for out in (None, np.empty_like(x)):
                np.testing.assert_array_equal(pk.divide(*operands, out), expected, strict=True)
    with pytest.raises(OverflowError):
        pk.divide(x, 10**400)
