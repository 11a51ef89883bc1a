"""Programs that have replaced numexpr's import get its values, or an error that says why not."""

import numexpr
import numpy as np
import pytest

import perfkit as pk
from perfkit import evaluate

EXPRESSIONS = (
    "(a + b)/2", "a - b", "a * b", "a * k", "a + 1", "a**2", "a << 4", "-a", "~a", "abs(a)",
    "a // b", "a % 3", "a // 0.1", "a % 0.5", "a / b", "a * 0.5", "a > b", "a & b", "exp(a % 50)",
    "sqrt(a)", "fmod(a, b)", "maximum(a, b) * b", "where(a > b, a, -1)", "(k > 0) + (k > 1) + a",
    "sum(a * 1.0)", "max(a * 1.0)",
)  # fmt: skip


def extremes(dtype):
    if dtype.kind == "f":
        return np.array([1, 0.1, 60_000, -7, np.nan], dtype)
    if dtype.kind == "b":
        return np.array([True, False])
    top = min(np.iinfo(dtype).max, 2**31 - 1)
    return np.array(
        [0, 1, 20, top, *([-1, -top - (top < 2**16)] if dtype.kind == "i" else [])], dtype
    )


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f8"])
def test_a_value_is_numexprs_or_is_refused(dtype):
    a, b = np.meshgrid(*[extremes(np.dtype(dtype))] * 2)
    operands, compared = {"a": a, "b": b, "k": 3}, 0
    for text in EXPRESSIONS:
        try:
            found = evaluate(text, operands, impl="numpy")
            expected = numexpr.evaluate(text, operands)
        except (TypeError, ValueError, NotImplementedError):
            continue
        np.testing.assert_allclose(found * 1, expected * 1, rtol=1e-6, err_msg=text)
        compared += 1
    assert compared >= {"i8": 23, "f8": 17, "f2": 1}.get(dtype, 7)


def test_keywords_choose_numpys_value_and_do_not_hide_the_refusal():
    a, b, out = np.uint8([200, 9]), np.uint8([100, 1]), np.zeros(2)
    for _ in range(2):
        assert evaluate("(a+b)/2", a=a, b=b).tolist() == [22, 5]
        with pytest.raises(
            TypeError, match=r"in uint8 and numexpr in int32.*to np.int32.*a=a, b=b"
        ):
            evaluate("(a+b)/2", out=out)
    with pytest.raises(TypeError, match="numexpr in int32"):
        pk.explain(evaluate, "(a+b)/2")
    assert not out.any()
    a, b = a.astype(np.int32), b.astype(np.int32)
    assert evaluate("(a+b)/2", impl="numpy").tolist() == [150, 5]


def test_a_keyword_that_is_not_used_is_refused():
    a, b, out = np.ones(3), np.ones(3), np.zeros(3)
    for _ in range(2):
        assert evaluate("a + b", a=a, b=b).tolist() == [2, 2, 2]
    with pytest.raises(TypeError, match="does not use A=, ot=; the expression has a, b"):
        evaluate("a + b", A=a, ot=out)
    with pytest.raises(TypeError, match="does not use c="):
        evaluate("a + b", a=a, b=b, c=b, out=out)
    with pytest.raises(ValueError, match="truediv must be"):
        evaluate("a + b", out=out, truediv=False)
    assert not out.any()


@pytest.mark.parametrize("function", [numexpr.evaluate, evaluate])
def test_numexprs_arguments(function):
    def through_a_helper():
        a = None  # noqa: F841
        return function("a + b", _frame_depth=4)

    x, out = np.arange(6.0).reshape(2, 3), np.zeros((2, 3), int)
    assert (lambda a, b: through_a_helper())(x, x).tolist() == (2 * x).tolist()
    operands = {"a": x, "b": x}
    assert function("a + b", operands, None, out, "K", "unsafe") is out
    assert out.tolist() == (2 * x).tolist()
    assert function("a + b", operands, None, None, "F").flags.f_contiguous
    options = {"optimization": "moderate", "truediv": True, "sanitize": True, "disable_cache": True}
    assert function(ex="a + b", local_dict=operands, **options).tolist() == out.tolist()
    with pytest.raises(TypeError, match="out"):
        function("a + b", operands, None, out, out=out.copy())
    with pytest.raises(ValueError, match=r"_frame_depth|call stack"):
        function("a + b", _frame_depth=10**6)


def test_a_positional_out_is_written_by_a_repeated_call():
    a = np.ones(3)
    for _ in range(2):
        assert evaluate("a + b", a=a, b=a).tolist() == [2, 2, 2]
        assert evaluate("a + b", None, None, out := np.zeros(3), a=a, b=a) is out
