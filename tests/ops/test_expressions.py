import numpy as np
import pytest

import perfkit as pk
from perfkit._ops.expressions import evaluate
from perfkit._studies.agreement import agree
from perfkit._studies.expressions import expression_study

each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])
SPECIAL = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-40, 1e30]


def operands(*dtypes, n=301):
    rng = np.random.default_rng(0)
    arrays = [(rng.normal(size=n) * 9).astype(int if t[0] != "f" else t).astype(t) for t in dtypes]
    for x in arrays:
        if x.dtype.kind == "f":
            x[:100] = rng.choice(SPECIAL, 100)
    return dict(zip("abc", arrays, strict=False))


def assert_identical(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)
    zeros = expected == 0
    assert np.array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]))


@pytest.mark.parametrize(
    ("text", "dtypes"),
    [
        ("a*b + c/0.1 - -a**2", "float32 float32 float32"),
        ("where((a > b) & ~c, sqrt(abs(a)), floor(b) * 2**-1)", "float32 float64 bool"),
        ("(a*3 - b >= 7) | (c != c)", "int64 uint8 float32"),
    ],
)
def test_arithmetic_has_numpys_bits(text, dtypes):
    values = operands(*dtypes.split())
    with np.errstate(all="ignore"):
        expected = eval(text, dict(vars(np)), values)
    for impl in ("serial", "parallel", "numpy", None, None):
        assert_identical(evaluate(text, impl=impl, **values), expected)
    if len(set(dtypes.split())) == 1:
        assert_identical(evaluate(text, impl="numexpr", **values), expected)


@each_float
@pytest.mark.parametrize("name", ["log", "log2", "log10", "log1p", "expm1", "sin", "cos", "tan"])
def test_functions_are_within_4_ulp_wherever_they_stand(name, dtype):
    rng = np.random.default_rng(1)
    anything = np.frombuffer(rng.bytes(160_000), dtype)
    turns = np.arange(1, 20_000) * (np.pi / 2)
    spread = [rng.uniform(-top, top, 40_000) for top in (1, 4, 100, 6e3, 1e6)]
    with np.errstate(all="ignore"):
        x = np.concatenate([SPECIAL, anything, turns, *spread]).astype(dtype)
        exact = getattr(np, name)(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
    found = evaluate(f"{name}(x)", x=x)
    usual = np.isfinite(rounded) & (rounded != 0)
    assert_identical(found[~usual], rounded[~usual])
    assert (abs(found[usual] - exact[usual]) / np.spacing(abs(rounded[usual]))).max() <= 4
    order = rng.permutation(len(x))
    assert_identical(evaluate(f"{name}(x)", x=x[order]), found[order])


def test_the_other_functions_agree_with_numpy():
    text = "arctan2(a, b) + clip(a, -1, 2)**3 * sign(b) + abs(b)**p + relu(a)*isfinite(b)"
    values = operands("float64", "float64")
    for p in (2, 0.5, 1.3):
        expected = evaluate(text, impl="numpy", p=p, **values)
        np.testing.assert_allclose(evaluate(text, p=p, **values), expected, rtol=1e-12)


def test_numbers_are_weak_and_read_on_every_call():
    a = np.arange(9, dtype=np.float32)
    for s in (0.1, 2.5, -0.0, 3, 1e300):
        with np.errstate(all="ignore"):
            assert_identical(evaluate("a * (s * 2)", a=a, s=s), a * (s * 2))
    assert evaluate("9**9**9 + 1/0") == np.inf
    small = np.arange(9, dtype=np.uint8)
    for s in (3, 300, -1):
        assert_identical(evaluate("a < s", a=small, s=s), small < s)


@pytest.mark.parametrize("step", [1, 2])
def test_a_remembered_layout_still_checks_out(step):
    x = np.arange(2000.0)
    a, row = x[:-step:step], np.ones(len(x[:-step:step]))
    evaluate("a + b", a=a, b=row, out=np.empty_like(x)[step::step])
    expected = a + row
    assert_identical(evaluate("a + b", a=a, b=row, out=x[step::step]), expected)
    frozen = np.zeros_like(x)[step::step]
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        evaluate("a + b", a=a, b=row, out=frozen)
    for _ in range(2):
        assert_identical(evaluate("a + b", a=a[:9, None], b=row), a[:9, None] + row)


def test_other_dtypes_go_through_numpy():
    z = np.array([1j, 2])
    assert_identical(evaluate("abs(z*z)", z=z), abs(z * z))
    assert "complex128" in pk.explain("evaluate", "abs(z*z)", z=z).note
    assert evaluate("m + 1", m=np.ma.array([1, 2], mask=[0, 1])).mask.tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.real", "'.', at position 2"),
        ("open(a)", "unknown function 'open'.*position 1"),
        ("a < a < a", "do not chain.*position 7"),
        ("a +", "end of the expression, at position 4"),
        ("where(a, a)", "takes 3 arguments"),
        ("(" * 40 + "a" + ")" * 40, "32 deep"),
        ("a" + "+a" * 101, "100 operations, at position 202"),
        ("+".join(f"x{k}" for k in range(25)), "24 names"),
        ("a" * 2001, "position 2000"),
    ],
    ids=range(9),
)
def test_text_outside_the_grammar_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        evaluate(text, a=np.ones(3))


def test_the_kernels_of_a_study_agree():
    study = expression_study(expression="where(y > x, x*y, -x) * (x + 2*3) - sigmoid(y)**2")
    assert list(study.kernels) == ["serial", "parallel", "numpy", "numexpr"]
    for n in (200, 300, 300):
        first, *others = (kernel(*study.setup(n)) for kernel in study.kernels.values())
        assert all(agree(first, other) for other in others)


def test_a_remembered_expression_notices_other_operands():
    a = np.arange(6.0)
    for b in (a, a, a, a.astype(np.float32), a[::-1], a[:1], 2.0, a.tolist(), a[:, None], a):
        assert_identical(evaluate("a + b", a=a, b=b), a + b)
    with pytest.raises(TypeError, match="out has dtype"):
        evaluate("a + b", a=a, b=a, out=np.empty(6, np.float32))
    with pytest.raises(TypeError, match="needs b="):
        evaluate("a + b", a=a)


def test_a_condition_on_numbers_alone_and_a_call_that_forgets_its_operands():
    a = np.arange(4.0)
    for s in (1.0, -1.0, 1.0):
        assert np.array_equal(evaluate("a*where(s>0,1.0,2.0)", a=a, s=s), a * (1 if s > 0 else 2))
        evaluate("a+b", a=a, b=a)
    with pytest.raises((TypeError, ValueError), match="needs a=, b="):
        evaluate("a+b")
