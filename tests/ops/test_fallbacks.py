"""What NumPy, SciPy or numexpr computes for perfkit is as right as what its kernels do."""

import math

import ml_dtypes
import numpy as np
import pytest

import perfkit as pk


class Tagged(np.ndarray):
    pass


def swapped(x):
    return x.astype(x.dtype.newbyteorder())


# How the array is made, and `impl`. None of these calls compiles a kernel.
PATHS = {
    "swapped": (swapped, None),
    "masked": (lambda x: np.ma.array(x, mask=False), None),
    "subclass": (lambda x: x.view(Tagged), None),
    "matrix": (lambda x: x.view(np.matrix if x.ndim == 2 else Tagged), None),
    "forced": (np.asarray, "numpy"),
}
CASES = [(t, path) for t in ("f2", "f4", "f8", "g", "c8", "c16") for path in PATHS]
CASES += [("bfloat16", "subclass"), ("bfloat16", "forced")]
each_path = pytest.mark.parametrize(
    ("dtype", "make", "impl"), [pytest.param(t, *PATHS[p], id=f"{t}-{p}") for t, p in CASES]
)


def precise(x):
    return np.asarray(x).astype(complex)


def assert_close(found, expected, dtype):
    info = ml_dtypes.finfo(dtype)
    eps, tiny = max(float(info.eps), 2.0**-52), max(float(info.smallest_subnormal), 5e-324)
    np.testing.assert_allclose(precise(found).ravel(), expected, 4 * eps, 4 * tiny)


@each_path
def test_long_columns_do_not_drift(dtype, make, impl):
    x = np.full((100_000, 2), 0.1, dtype)
    x[::2] = 0.3
    high, low = precise(x[:2, 0])
    mean = (high + low) / 2
    for name, expected in {"sum": mean * len(x), "mean": mean, "var": (high - mean) ** 2}.items():
        assert_close(getattr(pk, name)(make(x), 0, keepdims=True, impl=impl), expected, dtype)
        assert_close(pk.evaluate(f"{name}(x, axis=0)", x=make(x), impl=impl), expected, dtype)
    assert pk.sum(make(x), 0, impl=impl).dtype == np.dtype(dtype)


@each_path
def test_vast_terms_do_not_overflow_on_the_way(dtype, make, impl):
    vast = 2.0 ** min(ml_dtypes.finfo(dtype).maxexp - 2, 1000)
    assert pk.var(make(np.full(40_000, vast / 3, dtype)), impl=impl) == 0
    x = np.repeat([vast, 1 / vast, 3], [40, 40, 1]).astype(dtype)
    assert pk.evaluate("prod(x)", x=make(x), impl=impl) == 3


@each_path
def test_the_product_of_two_vectors_does_not_drift(dtype, make, impl):
    x = np.full(1_000_003, 0.1, dtype)
    assert_close(pk.matmul(make(x), make(x), impl=impl), precise(x[0]) ** 2 * len(x), dtype)


@each_path
def test_sigmoid_keeps_its_tail_and_relu_its_zero(dtype, make, impl):
    x = np.array([-12, -16, -90, -100, -720, 0], dtype)
    growth = np.exp(precise(x))
    assert_close(pk.sigmoid(make(x), impl=impl), growth / (1 + growth), dtype)
    assert_close(pk.evaluate("sigmoid(x)", x=make(x), impl=impl), growth / (1 + growth), dtype)
    assert np.signbit(precise(pk.relu(make(np.full(40, -0.0, dtype)), impl=impl)).real).all()


def test_scipy_and_numexpr_are_as_accurate():
    x = swapped(np.tile(np.float32([[0, 0], [-1, -1]]), (100_000, 1)))
    total = 100_000 * (1 + math.exp(-1))
    assert_close(pk.logsumexp(x, 0), math.log(total), "f4")
    assert_close(pk.softmax(x, 0)[0], 1 / total, "f4")
    assert pk.mean(np.full(10**6 + 3, 0.1), impl="numexpr") == pytest.approx(0.1, 1e-14, 0)
    tail = np.float32([-100, 0])
    assert_close(pk.evaluate("sigmoid(x)", x=tail, impl="numexpr"), [math.exp(-100), 0.5], "f4")


def test_a_variance_in_half_precision():
    h = np.tile(np.float16([0, 1]), 70_000)  # noqa: F841
    assert repr(pk.evaluate("var(h)")) == "np.float16(0.25)"


def test_what_is_under_a_mask_is_not_used():
    m = np.ma.array([2, 1e20, 3], np.float32, mask=[0, 1, 0])
    for text, expected in {"sum(where(m > 1, m, 0))": 5, "prod(m)": 6, "var(m)": 0.25}.items():
        assert pk.evaluate(text) == expected
    chosen = pk.evaluate("where(c, m, 0)", c=np.array([False, True, True]), m=m)
    assert (chosen.tolist(), chosen.dtype) == ([0, None, 3], np.float32)
    assert pk.mean(m[1:2].repeat(2)) is np.ma.masked
    parameter = np.ones(3, np.float32)
    for call in (lambda: pk.matmul(parameter, m), lambda: pk.sgd_step([parameter], [m], 0.1)):
        with pytest.raises(TypeError, match="cannot keep a mask"):
            call()
    assert parameter.tolist() == [1, 1, 1]


@pytest.mark.parametrize("name", ["sum", "mean", "var", "max", "argmin"])
def test_a_matrix_stays_one(name):
    x = np.arange(6.0).reshape(2, 3).view(np.matrix)
    function, expected = getattr(pk, name), getattr(x, name)(1)
    out = np.zeros_like(expected)
    for found in (function(x, 1), function(x, 1, keepdims=True), function(x, 1, out=out)):
        assert (type(found), found.tolist()) == (np.matrix, expected.tolist())
    assert function(x) == getattr(x, name)()
