"""Repeated calls skip Python's checks, so what they remember must never fit the wrong operands."""

import inspect
import pickle
import sys
from functools import partial

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import perfkit as pk

X = np.arange(12, dtype=np.float32).reshape(3, 4)


def in_python(call):
    """How many of perfkit's Python functions a call enters."""
    entered = []
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame.f_code))
    try:
        call()
    finally:
        sys.setprofile(None)
    return sum(code.co_filename.startswith(pk.__path__[0]) for code in entered)


def test_operands_that_a_plan_does_not_fit_get_their_own():
    x = np.arange(1200, dtype=np.float32).reshape(30, 40)
    operands = [
        x, x.T, x.reshape(40, 30), x[::-1], x[None], x[:, ::2], x.view("i4"), x.astype(">f4"),
        x.astype("f8"), x[0, 1, ...], np.ma.masked_less(x, 5), x.tolist(), np.float32(1), 1, 1.0,
    ]  # fmt: skip
    for operand in operands * 2:
        np.testing.assert_array_equal(pk.add(operand, 1), np.add(operand, 1), strict=True)


def test_arrays_with_too_many_axes_for_a_plan_still_compute():
    x = np.ones((1,) * 62 + (4,))[..., ::2]
    for _ in range(2):
        assert pk.add(x, x, out=np.empty_like(x)).ravel().tolist() == [2, 2]


def test_any_overlap_is_noticed_by_a_repeated_call():
    rng = np.random.default_rng(0)
    for _ in range(600):
        memory = rng.random(60)
        out = as_strided(memory[rng.integers(20, 40) :], (3, 2), (16, 8))
        x = as_strided(memory[rng.integers(20, 40) :], (3, 2), 8 * rng.integers(-3, 4, 2))
        expected = x + x
        assert np.array_equal(pk.add(x, x, out), expected)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        pk.add(x, x, out)


def test_small_calls_of_new_shapes_and_layouts_are_not_planned():
    x = np.random.default_rng(0).random((20, 20))
    pk.add(x[:, 0], x[:, 1])
    for n in range(2, 20):
        pairs = [(x[:n, 0], x[0, :n]), (x[:n, :n], x[0, :n]), (x.T[:n, ::-2], x[:n, :1])]
        for a, b in pairs:
            assert in_python(partial(pk.add, a, b)) == 1
            np.testing.assert_array_equal(pk.add(a, b), a + b, strict=True)
    with pytest.raises(ValueError, match="do not broadcast"):
        pk.add(x[:3, 0], x[:4, 0])


REPEATED = {
    "mixed": lambda x: pk.add(x.view("i8"), x),
    "number": lambda x: pk.multiply(x, np.float64(2)),
    "complex": lambda x: pk.multiply(x.view("c16"), 1j),
    "evaluate": lambda x: pk.evaluate("a + k*b", a=x, k=x[0, 0], b=x.T),
    "dot": lambda x: pk.matmul(x[0], x[1]),
    "product": lambda x: pk.addmm(x[0], x, x),
    "transpose": pk.transpose,
}


@pytest.mark.parametrize("call", REPEATED.values(), ids=REPEATED)
def test_a_repeated_call_enters_only_the_public_function(call):
    x = np.random.default_rng(0).random((40, 40))
    first = call(x)
    assert in_python(partial(call, x)) == 1
    np.testing.assert_array_equal(call(x), first, strict=True)


def test_a_repeated_expression_takes_its_operands_by_name():
    x, y = X + 5, X * X
    for _ in range(2):
        assert np.array_equal(pk.evaluate("a - b", a=x, b=y), x - y)
        assert np.array_equal(pk.evaluate("a - b", b=x, a=y), y - x)
    assert pk.evaluate("a - b", a=x, b=y, order="F").flags.f_contiguous
    with pytest.raises(TypeError, match="needs b="):
        pk.evaluate("a - b", a=x, c=y)


WITH_AXES = {
    "matmul": (lambda x: pk.matmul(x, x), lambda x: x @ x),
    "sum": (pk.sum, np.sum),
    "first": (partial(pk.sum, axis=0), partial(np.sum, axis=0)),
    "last": (partial(pk.argmax, axis=np.int64(-1)), partial(np.argmax, axis=-1)),
    "two": (partial(pk.max, axis=(0, 1)), partial(np.max, axis=(0, 1))),
    "kept": (partial(pk.sum, keepdims=True), partial(np.sum, keepdims=True)),
    "fused": (lambda x: pk.evaluate("sum(2*x, axis=0)", x=x), lambda x: np.sum(2 * x, 0)),
    "transpose": (pk.transpose, np.transpose),
}


@pytest.mark.parametrize(("ours", "numpys"), WITH_AXES.values(), ids=WITH_AXES)
def test_a_plan_is_not_taken_for_arrays_with_other_axes(ours, numpys):
    for shape in [(6,), (3, 3), (7,), (2, 3, 4), (4, 4), (5,), (1, 6), (2, 2, 2)] * 2:
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        try:
            expected = numpys(x)
        except ValueError:
            with pytest.raises(ValueError, match=r"axis|shapes"):
                ours(x)
        else:
            np.testing.assert_array_equal(ours(x), expected, strict=True)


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


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_result_too_large_to_allocate_raises(python):
    program = """
import resource, numpy as np, psutil, perfkit as pk
x = np.zeros(2**26, np.float32)
pk.add(x, x)
limit = psutil.Process().memory_info().vms + x.nbytes // 2
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
if resource.getrlimit(resource.RLIMIT_AS)[0] != limit:
    print("unlimited")
try:
    pk.add(x, x)
except MemoryError:
    print("refused")
"""
    if (printed := python(program)) == "unlimited":
        pytest.skip("qemu ignores the limit")
    assert printed == "refused"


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


def test_a_number_is_rounded_to_half_precision_once():
    ones, tie = np.ones(3, np.float16), 1 + 2.0**-11
    tiny = [2.0**-25, 2.0**-25 + 2.0**-70, 1e-300]
    for number in [0.1, tie, tie + 2.0**-40, -tie - 2.0**-40, *tiny, np.inf, np.nan, 3, 2049, 2051]:
        np.testing.assert_array_equal(pk.multiply(ones, number), ones * number, strict=True)
    for number in (70_000, 1e5):
        with pytest.warns(RuntimeWarning, match="overflow"):
            assert np.isinf(pk.multiply(ones, number)).all()
