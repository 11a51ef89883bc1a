import numpy as np
import pytest

import perfkit as pk
from perfkit._measure.timing.memory import peak_bytes
from perfkit._ops import elementwise
from perfkit._runtime.target import VECTOR_BYTES
from tests.arrays import Guarded, scrambled, ulp_error

OPERATIONS = [member.operation for member in elementwise.FAMILY]
each_operation = pytest.mark.parametrize("op", OPERATIONS, ids=lambda op: op.name)
each_float = pytest.mark.parametrize("dtype", [np.dtype("float32"), np.dtype("float64")], ids=str)
pytestmark = pytest.mark.filterwarnings("error")


def assert_meets_contract(op, actual, operands):
    with np.errstate(all="ignore"):
        wide = np.longdouble if actual.itemsize == 8 else float
        exact = op.reference(*(np.asarray(x, wide) for x in operands))
        assert actual.shape == exact.shape
        assert ulp_error(actual, exact).max(initial=0) <= op.tolerance + 0.001
        zero = exact == 0
        assert op.name == "relu" or (np.signbit(actual[zero]) == np.signbit(exact[zero])).all()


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


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])
def test_operands_in_different_orders(dtype):
    pk.set_num_threads(3)
    rng = np.random.default_rng(3)
    for shape in [(2, 48), (5, 131), (17, 2049), (67, 129), (300, 133), (3, 70, 259)]:
        a, b = rng.integers(100, size=(2, *shape)).astype(dtype)
        turned = a.swapaxes(-1, -2).copy().swapaxes(-1, -2)
        for x in (turned, turned[..., ::-1]):
            out = Guarded(shape, a.dtype, rng)
            pk.add(x, b, out=out.array, impl="parallel")
            assert np.array_equal(out.result(), x + b)
            assert np.array_equal(pk.add(b, x, impl="serial"), x + b)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
@pytest.mark.parametrize("columns", range(2, 9))
def test_short_rows_with_gaps_that_blocks_cut_anywhere(dtype, columns):
    pk.set_num_threads(3)
    rng = np.random.default_rng(4)
    for outer in [(7,), (8,), (7001,), (130, 9), (3, 515)]:
        wide = rng.integers(100, size=[n + 1 for n in (*outer, columns)]).astype(dtype)
        a, b = wide[(slice(1, None),) * wide.ndim], wide[(slice(-2, None, -1),) * wide.ndim]
        around, expected = np.zeros_like(wide), np.zeros_like(wide)
        inside = (slice(-1),) * wide.ndim
        pk.add(a, b, out=around[inside], impl="parallel")
        expected[inside] = a + b
        assert np.array_equal(around, expected), outer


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


@pytest.mark.each_target
@each_float
@pytest.mark.parametrize("name", ["exp", "sigmoid", "tanh"])
def test_maths_functions_over_the_whole_range(name, dtype):
    (op,) = (op for op in OPERATIONS if op.name == name)
    rng, edge = np.random.default_rng(3), 1.25 * np.log(np.finfo(dtype).max)
    any_bits = rng.integers(0, 256, 200_000 * dtype.itemsize, dtype=np.uint8).view(dtype)
    spans = [rng.uniform(-reach, reach, 200_000).astype(dtype) for reach in (1, 10, edge)]
    x = np.concatenate([any_bits, *spans, np.array([0, -0.0, np.inf, -np.inf], dtype)])
    for impl in ("serial", "numpy", "numexpr"):
        assert_meets_contract(op, op.function(x, impl=impl), [x])
    shuffled = rng.permutation(x.size)  # a result does not depend on its neighbours
    np.testing.assert_array_equal(op.function(x[shuffled]), op.function(x)[shuffled])


@pytest.mark.each_target
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", ["multiply", "exp"])
def test_every_half_precision_value(name, dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    operands = [x, np.random.default_rng(4).permutation(x)][: 1 + (name == "multiply")]
    actual = getattr(pk, name)(*operands, impl="serial")
    with np.errstate(all="ignore"):
        singles = [x.astype(np.float32) for x in operands]
        expected = getattr(pk, name)(*singles).astype(dtype)
        np.testing.assert_array_equal(actual.astype(float), expected.astype(float))
    assert actual.dtype == dtype


@pytest.mark.parametrize(
    ("name", "left", "right"),
    [
        ("add", "uint8", "uint8"),
        ("subtract", "uint32", "uint32"),
        ("multiply", "int64", "int64"),
        ("subtract", "uint8", "int64"),
        ("add", "float32", "int64"),
        ("add", "float16", "uint8"),
        ("multiply", "bfloat16", "float32"),
        ("divide", "uint32", "uint8"),
        ("add", "float32", 0.1),
        ("multiply", "uint8", 7),
        ("multiply", "uint8", 0.5),
        ("divide", "float32", np.float64(3)),
    ],
)
def test_promotion_and_wrapping_are_numpys(name, left, right):
    rng = np.random.default_rng(5)
    top = 2**31 if left in ("uint32", "int64") else 255
    a = rng.integers(0, top, 1003).astype(left)
    b = (rng.integers(0, top, 1003) | 1).astype(right) if isinstance(right, str) else right
    for _again in range(2):
        actual = getattr(pk, name)(a, b, impl="serial")
        np.testing.assert_array_equal(actual, getattr(np, name)(a, b), strict=True)


def test_functions_of_integers():
    x = np.array([-3, 0, 5])
    np.testing.assert_array_equal(pk.relu(x), [0, 0, 5], strict=True)
    np.testing.assert_allclose(pk.exp(x), np.exp(x), rtol=1e-15, strict=True)
    for small in (np.uint8([0, 200]), np.uint16([0, 200])):
        assert pk.sigmoid(small).tolist() == pk.sigmoid(small, impl="numpy").tolist() == [0.5, 1]
    with pytest.raises(OverflowError):
        pk.add(np.uint8([1]), 300)


def test_scalars_and_empty_arrays():
    assert type(pk.add(1, 2.0)) is np.float64
    assert type(pk.exp(np.zeros((), np.float32))) is np.float32
    assert pk.add([1, 2], [[10], [20]]).tolist() == [[11, 12], [21, 22]]
    assert pk.add(np.empty((0, 3)), np.ones(3)).shape == (0, 3)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.array([1, 3], object), "object"),
        (np.array([1, 2], ">f4"), ">f4"),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), "MaskedArray"),
    ],
)
def test_anything_else_goes_through_numpy_and_says_so(x, cause):
    for ours, theirs, operands in [(pk.add, np.add, (np.ones(2), x)), (pk.sum, np.sum, (x,))]:
        assert repr(ours(*operands)) == repr(theirs(*operands))
        how = pk.explain(ours, *operands)
        assert how.impl == "numpy"
        assert cause in how.note
        with pytest.raises(ValueError, match=cause):
            ours(*operands, impl="serial")


def test_a_stored_plan_still_checks_its_output():
    x, row = np.ones((40, 50)), np.arange(50.0)
    out = pk.add(x, row, out=np.empty_like(x))
    expected = out + out[0]
    assert np.array_equal(pk.add(out, out[0], out=out), expected)
    with pytest.raises(ValueError, match="read-only"):
        pk.add(x, row, out=read_only(out))


def test_no_temporaries():
    a, b = np.ones((1000, 1000), np.float16).T, np.ones((1000, 2000), np.float32)[:, ::2]
    out = np.empty((1000, 1000), np.float32)
    calls = [lambda: pk.add(a, b, out=out), lambda: pk.sum(a, 0), lambda: pk.exp(out, out=out)]
    for call in calls:
        call()
        assert peak_bytes(call) < out.nbytes / 20


def test_kinds_of_dtype():
    floats, ints = ["f2", "bfloat16", "f4", ">f8", float], ["u1", "u4", ">i8", int]
    for dtype in [*floats, *ints, "c8", "?", "U3", "m8[s]", object]:
        assert (pk.is_float(dtype), pk.is_int(dtype)) == (dtype in floats, dtype in ints), dtype


def test_ml_dtypes_loads_only_when_it_is_named(python):
    program = """
        import sys, perfkit as pk
        pk.add([1.0], [2.0]), pk.is_int("int64")
        print("ml_dtypes" in sys.modules, pk.thresholds.get("add", "bfloat16").source)
    """
    assert python(program) == "False heuristic"


@pytest.mark.parametrize("name", ["multiply", "divide"])
def test_complex_numbers(name):
    parts = [0.0, -0.0, 1.5, -1e200, 1e-200, np.inf, np.nan]
    special = np.array([complex(x, y) for x in parts for y in parts])
    usual = np.random.default_rng(0).standard_normal((2, 2006)).view(complex)
    assert pk.explain(name, *usual).impl == "serial"
    for a, b in (usual, np.meshgrid(special, special), (usual[0].real.copy(), usual[1])):
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(a, b)
        result = getattr(pk, name)(a, b)
        is_finite = np.isfinite(expected)
        assert np.array_equal(np.isfinite(result), is_finite)
        np.testing.assert_allclose(result[is_finite], expected[is_finite], rtol=1e-15, strict=True)
