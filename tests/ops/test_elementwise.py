import numpy as np
import pytest

import perfkit as pk
from perfkit._ops import elementwise
from perfkit._runtime.target import VECTOR_BYTES
from tests.arrays import Guarded, scrambled, ulp_error

OPERATIONS = [member.operation for member in elementwise.FAMILY]
each_operation = pytest.mark.parametrize("op", OPERATIONS, ids=lambda op: op.name)
each_float = pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float64")], ids=str)
pytestmark = pytest.mark.filterwarnings("error")


def assert_meets_contract(op, actual, operands):
    with np.errstate(all="ignore"):
        exact = op.reference(*(np.asarray(x, np.longdouble) for x in operands))
    assert actual.shape == exact.shape
    assert ulp_error(actual, exact).max(initial=0) <= op.tolerance + 0.001


@pytest.mark.each_target
@each_operation
@each_float
def test_every_short_length_and_alignment(op, dtype):
    rng = np.random.default_rng(0)
    for n in [*range(9 * VECTOR_BYTES // dtype.itemsize), 511, 512, 1000, 40_001]:
        operands = op.inputs(n, dtype, rng)
        out = Guarded(n, dtype, offset=n % 64)
        assert op.function(*operands, out=out.array, impl="parallel") is out.array
        values = out.result()
        assert_meets_contract(op, values, operands)
        assert np.array_equal(values, op.function(*operands, impl="serial"))


@each_operation
@each_float
def test_every_implementation_in_place_and_on_special_values(op, dtype):
    rng = np.random.default_rng(1)
    for impl in pk.implementations(op.name):
        if impl == "onednn" and dtype != np.float32:
            continue
        operands = op.inputs(5000, dtype, rng)
        operands[0][:5] = [np.nan, np.inf, -np.inf, 0.0, -0.0]
        first = operands[0].copy()
        assert op.function(first, *operands[1:], out=first, impl=impl) is first
        assert_meets_contract(op, first, operands)


@pytest.mark.parametrize("impl", ["serial", "parallel", "numpy"])
def test_random_layouts_and_broadcasts(impl):
    pk.set_num_threads(3)
    rng = np.random.default_rng(2)
    for _ in range(400):
        shape = tuple(rng.choice([1, 2, 3, 7, 50, 130], rng.integers(0, 4)))
        a = scrambled(rng.random(shape, np.float32), rng)
        smaller = [n if rng.random() < 0.7 else 1 for n in shape][rng.integers(0, 2) :]
        b = scrambled(rng.random(smaller, np.float32), rng)
        out = Guarded(shape, np.float32, rng)
        pk.add(a, b, out=out.array, impl=impl)
        assert np.array_equal(out.result(), a + b)
        assert np.array_equal(pk.add(b, a, impl=impl), a + b)


def test_an_output_larger_than_the_cache():
    a = np.arange(12_000_001, dtype=np.float64)
    out = Guarded(a.size, a.dtype, offset=8)
    pk.add(a, a, out=out.array)
    assert np.array_equal(out.result(), 2 * a)


@pytest.mark.parametrize("impl", ["serial", "parallel", "numpy", "numexpr"])
@pytest.mark.parametrize("view", [np.s_[1:], np.s_[:0:-1]])
def test_out_may_overlap_an_input(impl, view):
    x = np.arange(50_001.0)
    expected = x[:-1] * 2
    pk.add(x[:-1], x[:-1], out=x[view], impl=impl)
    assert np.array_equal(x[view], expected)


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize("impl", [None, "parallel", "numpy", "numexpr"])
@pytest.mark.parametrize(
    ("b", "out", "error", "cause"),
    [
        (np.ones(9), np.zeros(8), ValueError, r"\(8,\) and \(9,\)"),
        (np.ones(8), np.zeros(7), ValueError, r"out has shape \(7,\)"),
        (np.ones(8), np.zeros((8, 1)), ValueError, r"out has shape \(8, 1\)"),
        (np.ones(8), np.zeros(8, np.int64), TypeError, "out has dtype int64"),
        (np.ones(8), read_only(np.zeros(8)), ValueError, "read-only"),
        (np.ones(8), [0.0] * 8, TypeError, "out must be a NumPy array"),
        (np.ones(8), np.ndarray(8, float, np.zeros(1), 0, (0,)), ValueError, "share memory"),
    ],
)
def test_bad_arguments_are_refused_before_writing(b, out, error, cause, impl):
    with pytest.raises(error, match=cause):
        pk.add(np.ones(8), b, out=out, impl=impl)
    assert not np.any(out)


@pytest.mark.parametrize("impl", ["fastest", ["serial"], 3])
def test_an_unknown_implementation_lists_the_known_ones(impl):
    with pytest.raises(ValueError, match="it has serial, parallel, numpy"):
        pk.add(np.ones(3), np.ones(3), impl=impl)


@pytest.mark.parametrize("impl", ["serial", "numpy", "numexpr"])
def test_sigmoid_at_the_extremes(impl):
    x = np.array([-1000, 0, 89, 1000, np.inf, np.nan], np.float32)
    np.testing.assert_array_equal(pk.sigmoid(x, impl=impl), [0, 0.5, 1, 1, 1, np.nan])
