import weakref

import numpy as np
import pytest

import perfkit as pk
from perfkit._ops.expressions import evaluate
from perfkit._studies.agreement import agree
from perfkit._studies.expressions import expression_study

each_float = pytest.mark.parametrize("dtype", [np.float32, np.float64])
SPECIAL = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-40, 1e30]

VECTORISED = (
    "log", "log2", "log10", "log1p", "expm1", "sin", "cos", "tan", "arcsin", "arccos", "arctan",
    "sinh", "cosh", "arcsinh", "arccosh", "arctanh",
)  # fmt: skip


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


def assert_within(ulp, found, exact, rounded):
    usual = np.isfinite(rounded) & (rounded != 0)
    assert_identical(found[~usual], rounded[~usual])
    assert (abs(found[usual] - exact[usual]) / np.spacing(abs(rounded[usual]))).max() <= ulp


def pairs(dtype):
    """Special values against each other, any bits, and ordinary numbers."""
    rng, kind = np.random.default_rng(2), np.dtype(dtype).kind
    special = [*SPECIAL, 0.5, -0.5, 2, -2, 3, -3, 0.1, 2.0**53, 5e-324] if kind == "f" else []
    if kind != "f":
        special = [*range(-2, 3), 7, 8, 31, 32, 63, 64, np.iinfo(dtype).min, np.iinfo(dtype).max]
    grid = np.meshgrid(*[np.array([np.array(n).astype(dtype) for n in special])] * 2)
    anything = np.frombuffer(rng.bytes(320_000), dtype).reshape(2, -1)
    ordinary = (rng.normal(size=(2, 60_000)) * 9).round(2)
    near_one = [1 + rng.uniform(-0.3, 0.42, 60_000), rng.uniform(-2000, 2000, 60_000)]
    parts = [[g.ravel() for g in grid], anything, ordinary, near_one]
    whole = (lambda x: x) if kind == "f" else (lambda x: x if x.dtype == dtype else x.astype(int))
    return [np.concatenate([whole(part[k]).astype(dtype) for part in parts]) for k in (0, 1)]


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
@pytest.mark.parametrize("name", VECTORISED)
def test_functions_are_within_4_ulp_wherever_they_stand(name, dtype):
    rng = np.random.default_rng(1)
    anything = np.frombuffer(rng.bytes(160_000), dtype)
    turns = np.arange(1, 20_000) * (np.pi / 2)
    spread = [rng.uniform(-top, top, 40_000) for top in (1, 4, 100, 720, 6e3, 1e6)]
    spread += [1 + rng.normal(size=20_000) * 10.0 ** rng.integers(-16, 0, 20_000)]
    with np.errstate(all="ignore"):
        x = np.concatenate([SPECIAL, anything, turns, *spread]).astype(dtype)
        exact = getattr(np, name)(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
    found = evaluate(f"{name}(x)", x=x)
    assert_within(4, found, exact, rounded)
    order = rng.permutation(len(x))
    assert_identical(evaluate(f"{name}(x)", x=x[order]), found[order])


@each_float
@pytest.mark.parametrize(
    ("text", "name", "ulp"),
    [("arctan2(a, b)", "arctan2", 4), ("hypot(a, b)", "hypot", 1.5), ("a**b", "power", 1)],
)
def test_functions_of_two_are_accurate_wherever_they_stand(text, name, ulp, dtype):
    with np.errstate(all="ignore"):
        a, b = (x * 1 for x in pairs(dtype))  # which makes every NaN a quiet one
        exact = getattr(np, name)(a.astype(np.longdouble), b.astype(np.longdouble))
        if name == "arctan2":  # Microsoft's rounds the smallest subnormal to zero
            exact = np.where((exact == 0) & (b > 0), a / b.astype(np.longdouble), exact)
        assert_within(ulp, found := evaluate(text), exact, exact.astype(dtype))
    assert_identical(evaluate(text, a=a[:0:-1].copy(), b=b[:0:-1].copy()), found[:0:-1])


@each_float
def test_a_power_that_can_be_exact_is(dtype):
    whole = [
        (a, b) for a in range(-40, 41) for b in range(54) if abs(a**b) <= 2 ** np.finfo(dtype).nmant
    ]
    a, b, expected = np.array([(a, b, a**b) for a, b in whole], dtype).T.copy()
    assert_identical(evaluate("a**b", a=a, b=b), expected)
    assert_identical(evaluate("a**b", a=a * a, b=b * 0 + 0.5), abs(a))


EXACT = {"a % b": np.remainder, "a // b": np.floor_divide, "fmod(a, b)": np.fmod}
ON_FLOATS = {"nextafter(a, b)": np.nextafter, "copysign(a, b)": np.copysign}
ON_INTEGERS = {"(a << b) ^ (a >> b)": lambda a, b: (a << b) ^ (a >> b)}


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int32", "int64", "uint32"])
def test_remainders_and_bits_are_numpys(dtype):
    a, b = pairs(dtype)
    for text, function in (EXACT | (ON_FLOATS if "float" in dtype else ON_INTEGERS)).items():
        with np.errstate(all="ignore"):
            assert_identical(evaluate(text, a=a, b=b, impl="serial"), function(a, b))


@pytest.mark.parametrize(
    "text",
    [
        "where(isinf(x) | signbit(x), round(x * 2.5), x.real + imag(x) + ones_like(x))",
        "copy(i) % 3 + (i // 3 << 0x2) + conj(i)",
        "complex(x, 2) * conj(z) + z.imag + 1.5j",
        "real(z) - abs(z)",
        "sum(m * m, axis=0)",
        "sum(m > 0)",
        "prod(m + 1, 1)",
        "min(m, axis=-1)",
        "max(-m)",
    ],
)
def test_numexprs_language_reads_the_callers_variables(text):
    import numexpr

    x, i = np.array([-7.0, 0.5, 7.0]), np.array([-7, 0, 7])  # noqa: F841
    z, m = np.array([1j, 2, 3 - 1j]), np.arange(6.0).reshape(2, 3)  # noqa: F841
    expected = 5 if text == "sum(m > 0)" else None
    expected = expected or numexpr.evaluate(text.replace("-1)", "1)").replace("conj(i)", "i"))
    for impl in (None, None, "numpy"):
        np.testing.assert_allclose(evaluate(text, impl=impl), expected)


SCALE = 10


def test_where_operands_are_found():
    a = order = np.arange(3.0)
    assert evaluate("a * SCALE").tolist() == [0, 10, 20]
    assert evaluate("a * SCALE", SCALE=2, local_dict={"a": a + 1}).tolist() == [2, 4, 6]
    assert evaluate("a * SCALE", {"a": a}, {"SCALE": 3, "a": None}).tolist() == [0, 3, 6]
    assert evaluate("order + casting", order=order, casting=1).tolist() == [1, 2, 3]
    assert pk.explain(evaluate, "a * SCALE").work == 3
    with pytest.raises(TypeError, match="needs a="):
        evaluate("a", local_dict={})
    watched = weakref.ref(a)
    del a, order
    assert watched() is None


def test_order_and_casting():
    a = np.arange(6.0).reshape(2, 3)
    for order, is_fortran in [
        (None, False),
        (None, False),
        ("F", True),
        ("A", False),
        ("K", False),
    ]:
        found = evaluate("a + b", a=a, b=a, **{"order": order} if order else {})
        assert (found.flags.f_contiguous, found.tolist()) == (is_fortran, (2 * a).tolist())
    narrow, whole = np.zeros((2, 3), np.float32), np.zeros((2, 3), int)
    for casting, out in [("safe", narrow), ("same_kind", whole)]:
        with pytest.raises(TypeError, match=f"casting='{casting}' does not allow"):
            evaluate("a + 0.5", out=out, casting=casting)
    assert (narrow.any(), whole.any()) == (False, False)
    assert evaluate("a + 0.5", out=narrow) is narrow
    assert evaluate("a + 0.5", out=whole, casting="unsafe").tolist() == a.tolist()
    assert evaluate("sum(a, axis=1)", out=np.empty(2, np.float32)).tolist() == [3, 12]
    assert narrow.tolist() == (a + 0.5).tolist()
    with pytest.raises(ValueError, match="order must be one of"):
        evaluate("a", order="Z")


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
    np.testing.assert_array_equal(evaluate("exp(z)", z=z), np.exp(z), strict=True)
    assert "exp of complex" in pk.explain("evaluate", "exp(z)", z=z).note
    assert evaluate("m + 1", m=np.ma.array([1, 2], mask=[0, 1])).mask.tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.shape", "'.', at position 2"),
        ("sum(a, keepdims=1) + 1", "'1', at position 17"),
        ("2 * max(a", "end of the expression, at position 10"),
        ("min(a, a)", "write minimum.*position 8"),
        ("sum(a, axis=1)", "sum cannot be taken: axis 1"),
        ("open(a)", "unknown function 'open'.*position 1"),
        ("a < a < a", "do not chain.*position 7"),
        ("a +", "end of the expression, at position 4"),
        ("where(a, a)", "takes 3 arguments"),
        ("(" * 40 + "a" + ")" * 40, "32 deep"),
        ("a" + "+a" * 101, "100 operations, at position 202"),
        ("+".join(f"x{k}" for k in range(25)), "24 names"),
        ("a" * 2001, "position 2000"),
    ],
    ids=range(13),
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
        evaluate("a + b", a=a, b=a, out=np.empty(6, np.int64))
    with pytest.raises(TypeError, match="needs b="):
        evaluate("a + b", a=a, local_dict={})


def test_a_condition_on_numbers_alone_and_a_call_that_forgets_its_operands():
    a = np.arange(4.0)
    for s in (1.0, -1.0, 1.0):
        assert np.array_equal(evaluate("a*where(s>0,1.0,2.0)", a=a, s=s), a * (1 if s > 0 else 2))
        evaluate("a+b", a=a, b=a)
    with pytest.raises((TypeError, ValueError), match="needs a=, b="):
        evaluate("a+b", {})


@pytest.mark.parametrize(
    "text",
    [
        "x / sum(x)",
        "sqrt(sum(x*x, axis=1))",
        "sqrt(sum(x*x))",
        "(x - mean(x, axis=0)) / sqrt(var(x, axis=0)) + mean(x, axis=0)",
        "x - max(x, axis=1, keepdims=True)",
        "sum((x - mean(x))**2) + _0",
        "min(x, keepdims=True)",
        "argmin(sum(x, 1))",
    ],
)
def test_reductions_inside_an_expression(text):
    for shape in [(5, 3), (5, 3), (4, 6)]:
        x = np.random.default_rng(0).random(shape, np.float32)
        operands = {"x": x, "_0": 2} if "_0" in text else {"x": x}
        expected = eval(text, vars(np), operands)
        for found in (pk.evaluate(text, **operands), pk.evaluate(text, operands)):
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5, strict=True)
        out = np.empty(np.shape(expected), expected.dtype)
        assert pk.evaluate(text, **operands, out=out) is out
        assert np.array_equal(out, found)


def test_another_literal_needs_no_other_kernel(monkeypatch):
    x = np.arange(4, dtype=np.float32)
    assert pk.evaluate("x*2.5 - 1/4", x=x).tolist() == [-0.25, 2.25, 4.75, 7.25]
    monkeypatch.setattr("perfkit._runtime.linker.linked", None)
    for _ in range(2):
        assert pk.evaluate("x*0.5 - -2.0", x=x).tolist() == [2, 2.5, 3, 3.5]
