import math

import numpy as np
import pytest

import perfkit as pk
from tests.arrays import Guarded, scrambled

each_float = pytest.mark.parametrize("dtype", ["float32", "float64"])


@pytest.mark.each_target
@each_float
def test_every_short_length(dtype):
    values = np.random.default_rng(0).integers(-99, 99, 70_000).astype(dtype)
    for n in [*range(600), 8191, 8192, 24_577, 69_999]:
        x = values[1 : n + 1]
        total = pk.sum(x)
        assert total == x.sum()
        assert total.dtype == dtype


@each_float
@pytest.mark.parametrize(("shape", "axis"), [(10**6, None), ((3000, 333), 0), ((3, 10**5), 1)])
def test_the_same_bits_on_any_thread_count_and_alignment(dtype, shape, axis):
    x = np.random.default_rng(1).standard_normal(shape).astype(dtype)
    expected = pk.sum(x, axis, impl="serial")
    for threads in (1, 2, 7):
        pk.set_num_threads(threads)
        moved = Guarded(shape, dtype, offset=4 * threads).array
        moved[...] = x
        assert pk.sum(moved, axis, impl="parallel").tobytes() == expected.tobytes()


@each_float
@pytest.mark.parametrize("centre", [0, 3])
def test_at_least_as_accurate_as_numpy(dtype, centre):
    rng = np.random.default_rng(2)
    ours = theirs = 0
    for _ in range(30):
        x = (rng.standard_normal(100_003) + centre).astype(dtype)
        exact = math.fsum(x.tolist())
        ours += abs(float(pk.sum(x)) - exact)
        theirs += abs(float(x.sum()) - exact)
    assert ours <= theirs


def test_a_long_float32_column_does_not_saturate():
    assert pk.sum(np.ones((20_000_000, 2), np.float32), axis=0).tolist() == [2e7, 2e7]
    wide = np.broadcast_to(np.full(16, 0.1, np.float32), (2_000_000, 16))
    assert (pk.mean(wide, axis=0) == np.float32(0.1)).all()


def test_a_product_of_vectors_of_two_dtypes_does_not_drift():
    found = pk.matmul(np.full(10**6, 0.1), np.ones(10**6, np.float32))
    assert found == pytest.approx(1e5, rel=4e-16)


@each_float
@pytest.mark.parametrize("impl", ["serial", "parallel", "numpy"])
def test_random_layouts_and_axes(dtype, impl):
    pk.set_num_threads(3)
    rng = np.random.default_rng(3)
    for _ in range(300):
        shape = tuple(rng.choice([1, 2, 3, 9, 40, 1100], rng.integers(0, 5)))
        if math.prod(shape) > 2_000_000:
            continue
        x = scrambled(rng.integers(-7, 8, shape).astype(dtype), rng)
        axis = tuple(k - len(shape) for k in range(len(shape)) if rng.random() < 0.5)
        keepdims = bool(rng.integers(2))
        expected = x.sum(axis, keepdims=keepdims)
        out = Guarded(expected.shape, dtype, rng)
        pk.sum(x, axis, keepdims=keepdims, out=out.array, impl=impl)
        assert np.array_equal(out.result(), expected)
        mean = pk.mean(x, axis, keepdims=keepdims, impl=impl)
        np.testing.assert_allclose(mean, x.mean(axis, keepdims=keepdims), rtol=1e-6, strict=True)


@each_float
@pytest.mark.parametrize("impl", ["serial", "numpy", "numexpr"])
def test_infinities_and_nan_come_through(dtype, impl):
    x = np.ones(1000, dtype)
    assert pk.mean(x, impl=impl) == 1
    x[3] = np.inf
    assert pk.sum(x, impl=impl) == np.inf
    x[900] = -np.inf
    assert np.isnan(pk.sum(x, impl=impl))


@pytest.mark.parametrize("impl", [None, "serial", "parallel"])
def test_empty_arrays(impl):
    assert pk.sum(np.empty(0, np.float32), impl=impl) == 0
    assert pk.sum(np.empty((0, 3)), axis=0, impl=impl).tolist() == [0, 0, 0]
    assert pk.sum(np.empty((0, 3)), axis=1, impl=impl).shape == (0,)
    with pytest.warns(RuntimeWarning):
        assert np.isnan(pk.mean(np.empty(0), impl=impl))


def test_out_may_be_part_of_the_input():
    x = np.arange(40_000.0).reshape(200, 200)
    expected = x.sum(axis=1)
    assert np.array_equal(pk.sum(x, axis=1, out=x[-1]), expected)


def test_a_bad_axis_is_named():
    with pytest.raises(np.exceptions.AxisError, match="axis 2"):
        pk.sum(np.ones((2, 2)), axis=2)
    with pytest.raises(ValueError, match="repeated"):
        pk.sum(np.ones((2, 2)), axis=(0, -2))


@pytest.mark.parametrize("dtype", ["uint8", "uint32", "int64", "float16", "bfloat16"])
def test_other_dtypes(dtype):
    rng = np.random.default_rng(4)
    if pk.is_int(dtype):
        x = rng.integers(0, np.iinfo(dtype).max, (700, 301), dtype=dtype)
        for axis in (None, 0):
            np.testing.assert_array_equal(pk.sum(x, axis), x.sum(axis), strict=True)
        np.testing.assert_allclose(pk.mean(x), x.mean(), rtol=1e-14, strict=True)
        return
    x = rng.integers(0, 8, (700, 301)).astype(dtype)
    for impl in ("serial", "numpy"):
        expected = x.astype(float).sum(0).astype(dtype)
        np.testing.assert_array_equal(pk.sum(x, 0, impl=impl), expected, strict=True)
        assert pk.mean(x, impl=impl) == x.astype(float).mean().astype(dtype)
