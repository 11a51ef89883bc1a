"""Cases for elementwise operations, fused expressions and optimiser steps."""

import ml_dtypes
import numpy as np

import perfkit as pk
from perfkit._ops.expressions.parser import parse
from tests.arrays import ulp_error
from tests.ops.properties.checking import Case, assert_equal, assert_within
from tests.ops.properties.drawing import HUGE_BYTES

SPECIALS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, -1e-310, 6e-8, 88.7, -100, -740, 1e38)
FLOATS, HALVES, INTEGERS = ("float32", "float64"), ("float16", "bfloat16"), ("u1", "u4", "i8")
ULPS = 4


def _sigmoid(x):
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))


EXACT = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "relu": lambda x: np.where(x < 0, np.zeros_like(x), x),
}
APPROXIMATE = {"exp": np.exp, "tanh": np.tanh, "sigmoid": _sigmoid}
MIXED = [("u1", "i8"), ("f4", "i8"), ("f2", "u1"), ("bfloat16", "f4"), ("f4", "f8"), ("u4", "u1")]


def wider(x):
    return np.asarray(x, np.longdouble if np.asarray(x).itemsize == 8 else np.float64)


def _result_shape(draw, itemsize):
    size = HUGE_BYTES / itemsize / 1.5 if draw.huge else draw.amount(20_000, 150_000)
    if draw.huge:
        return (round(size) + draw.between(0, 63),)
    return draw.shape(size * (3 if draw.large else 1), draw.pick(1, 1, 2, 2, 3, 4, int(draw.large)))


def _inputs(draw, dtypes, broadcasts=True):
    shape = _result_shape(draw, np.dtype(dtypes[0]).itemsize)
    full, operands = 0 if draw.large else draw.between(0, 2 * len(dtypes)), []
    for k, dtype in enumerate(dtypes):
        smaller = broadcasts and k != full and draw.chance(0.3)
        own = draw.broadcasting_to(shape) if smaller else shape
        operands.append(draw.operand(draw.numbers(own, dtype, SPECIALS), repeats=broadcasts))
    return operands


def exact(name, draw):
    quick = FLOATS if name in ("add", "relu") else ["float32"]
    fenced = {"add": [*HALVES, "u1", None], "multiply": ["i8", "u4"]}.get(name, ["float64"])
    mixed = [None] * 3 * (name != "relu")
    dtype = draw.variant(quick, fenced, [*FLOATS, *HALVES, *INTEGERS, *mixed])
    dtypes = draw.pick(*MIXED)[:: draw.pick(1, -1)] if dtype is None else [dtype] * 2
    operands = dict(zip("ab", _inputs(draw, dtypes[: 1 if name == "relu" else 2]), strict=False))
    form = draw.pick(*["arrays"] * 6, "twice", "number", "number") if name != "relu" else "arrays"
    number = draw.pick(3, 3, np.dtype(dtypes[0]).type(7), *([] if pk.is_int(dtypes[0]) else [-0.1]))
    order = draw.pick(1, -1)
    if form != "arrays":
        del operands["b"]

    def arguments(a, b=None):
        given = {"arrays": (a,) if b is None else (a, b), "twice": (a, a), "number": (a, number)}
        return given[form][::order], {}

    with np.errstate(all="ignore"):
        values = {key: operand.values for key, operand in operands.items()}
        expected = np.asarray(EXACT[name](*arguments(**values)[0]))

    def verify(actual, own):
        assert_equal(actual, expected, signed_zeros=own or name != "relu")

    operands["out"] = draw.output(expected.shape, expected.dtype)
    return Case(getattr(pk, name), operands, arguments, verify, note=f"{form} {number!r} {order}")


def approximate(name, draw):
    (x,) = _inputs(draw, [draw.variant(FLOATS, HALVES)])
    with np.errstate(all="ignore"):
        expected = np.asarray(APPROXIMATE[name](wider(x.values)))

    def verify(actual, own):
        assert (actual.shape, actual.dtype) == (x.values.shape, x.values.dtype)
        # Half precision is rounded from a float32 that is within 4 of its own, far finer, units.
        errors, most = ulp_error(actual, expected), ULPS if actual.itemsize > 2 else 0.501
        assert (errors <= most).all(), f"{errors.max()} ULP at {x.values.flat[errors.argmax()]!r}"

    operands = {"x": x, "out": draw.output(x.values.shape, x.values.dtype)}
    return Case(getattr(pk, name), operands, lambda x: ((x,), {}), verify)


# An expression, the dtypes of a, b and c, and for one that is not exact the size of its terms.
_TYPICAL = "a*b + sigmoid(c)", "abs(a*b) + sigmoid(c)"
_QUICK = [
    (_TYPICAL[0], "f4 f4 f4", _TYPICAL[1]),
    ("a + b", "f8 f8", None),
    ("(a*3 - b >= 7) | (c != c)", "i8 u1 f4", None),
]
_FENCED = [
    ("where((a > b) & ~c, sqrt(abs(a)), floor(b) * s)", "f4 f8 ?", None),
    ("sin(a) + arctan(a) * s", "f8", "abs(sin(a)) + abs(arctan(a) * s)"),
]
_OTHERS = [
    (_TYPICAL[0], "f8 f8 f8", _TYPICAL[1]),
    ("a*b + c/0.1 - -a**2", "f4 f4 f4", None),
    ("(a & b) * 3 - a", "i2 i1", None),
    ("where(c, a, -b)", "u2 i4 ?", None),
    ("a & ~b", "? ?", None),
    ("log1p(abs(a)) + tanh(b) * s", "f4 f4", "log1p(abs(a)) + abs(tanh(b) * s)"),
]


def evaluate(draw):
    text, dtypes, terms = draw.variant(_QUICK, _FENCED, _OTHERS)
    broadcasts = draw.variant([text == "a + b"], [text == "a + b"], [True, True])
    operands = dict(zip("abc", _inputs(draw, dtypes.split(), broadcasts), strict=False))
    s = draw.pick(0.5, -1.75, 3.0)

    def computed(text, convert):
        values = {name: convert(operand.values) for name, operand in operands.items()}
        with np.errstate(all="ignore"):
            return np.asarray(eval(text, {**vars(np), "sigmoid": _sigmoid}, {**values, "s": s}))

    expected = computed(text, np.asarray)
    if terms:
        precise, info = computed(text, wider), np.finfo(expected.dtype)
        # Each function's 4 ULP, and the rounding of a product. Other libraries drop subnormals.
        bound = (ULPS + 1) * info.eps * computed(terms, wider) + info.tiny

    def verify(actual, own):
        if terms:
            assert_within(actual, precise, bound, expected.dtype)
        else:
            assert_equal(actual, expected)

    def call(**arrays):
        given = {**arrays, "s": s}
        return (text,), {name: given[name] for name in parse(text).names}

    operands["out"] = draw.output(expected.shape, expected.dtype)
    return Case(pk.evaluate, operands, call, verify, note=f"{text}, {s=}")


def _parameters(draw):
    """Parameters p0, p1... and their gradients g0, g1..., with the dtype that steps work in."""
    dtype = draw.variant(FLOATS, ["float16"], ["bfloat16"])
    working = np.dtype("float64" if dtype == "float64" else "float32")
    gradient = draw.variant([dtype] * 4, others=FLOATS)
    operands = {}
    for i in range(1 if draw.large else draw.between(1, 3)):
        shape = _result_shape(draw, 4 * working.itemsize)
        operands[f"p{i}"] = draw.operand(draw.numbers(shape, dtype), repeats=False)
        specials = [np.nan] if draw.chance(0.2) else ()
        operands[f"g{i}"] = draw.operand(draw.numbers(shape, gradient, specials))
    return operands, len(operands) // 2, working


def _step_case(function, operands, arguments, expected, results, note):
    """`expected` has the exact values, the bound and the dtype of each result."""

    def verify(*found, own):
        for actual, wanted in zip(found, expected, strict=True):
            assert_within(actual, *wanted)

    written = tuple(name for name in operands if name[0] != "g")
    # Parameters are updated in turn, so only the first gradient is sure to be read beforehand.
    return Case(function, operands, arguments, verify, results, written, ("g0",), note=note)


def _with_skipped(arrays, count):
    """The lists of parameters and of gradients, and after them two pairs that are skipped."""
    params, grads = ([arrays[f"{kind}{i}"] for i in range(count)] for kind in "pg")
    return [*params, np.arange(3), np.ones(2)], [*grads, np.ones(3), None]


def sgd_step(draw):
    (operands, count, working), lr = _parameters(draw), draw.pick(0, 1e-3, 0.25, 3)
    expected = []
    for i in range(count):
        p, g = (operands[f"{kind}{i}"].values for kind in "pg")
        change = np.longdouble(lr) * wider(g)
        bound = ULPS * ml_dtypes.finfo(working).eps * (abs(wider(p)) + abs(change))
        expected.append((wider(p) - change, bound, p.dtype))

    def arguments(**arrays):
        return (*_with_skipped(arrays, count), lr), {}

    def results(returned, arguments):
        assert [x.tolist() for x in arguments[0][count:]] == [[0, 1, 2], [1, 1]]
        return arguments[0][:count]

    return _step_case(pk.sgd_step, operands, arguments, expected, results, f"{lr=}")


def adamw_step(draw):
    (operands, count, working), steps = _parameters(draw), draw.pick(0, 1, 7, 1000)
    lr, eps, decay = draw.pick(1e-3, 0.1), draw.pick(1e-8, 1e-3), draw.pick(0, 0.01, 0.5)
    first, second = betas = draw.pick((0.9, 0.999), (0.5, 0.75), (0, 0))
    error, expected = ULPS * np.finfo(working).eps, []
    for i in range(count):
        parameter = operands[f"p{i}"].values
        p, g, m, v = wider(parameter), wider(operands[f"g{i}"].values), 0, 0
        if steps:
            m, v = draw.numbers(p.shape, working), np.asarray(draw.numbers(p.shape, working) ** 2)
            operands[f"m{i}"], operands[f"v{i}"] = (draw.operand(x, repeats=False) for x in (m, v))
            m, v = wider(m), wider(v)
        g = g.astype(p.dtype) if p.itemsize > g.itemsize else g
        mean, square = first * m + (1 - first) * g, second * v + (1 - second) * g * g
        root = np.sqrt(square / (1 - second ** (steps + 1))) + eps
        rate, terms = lr / (1 - first ** (steps + 1)) / root, abs(m) + abs(g)
        expected += [
            (p * (1 - lr * decay) - rate * mean, error * (abs(p) + rate * terms), parameter.dtype),
            (mean, error * terms, working),
            (square, error * square, working),
        ]

    def arguments(**arrays):
        state = {
            i: {"step": steps, "exp_avg": arrays[f"m{i}"], "exp_avg_sq": arrays[f"v{i}"]}
            for i in range(count if steps else 0)
        }
        return (*_with_skipped(arrays, count), state, lr, betas, eps, decay), {}

    def results(returned, arguments):
        params, _, state = arguments[:3]
        assert {i: x["step"] for i, x in state.items()} == dict.fromkeys(range(count), steps + 1)
        return [x for i in state for x in (params[i], state[i]["exp_avg"], state[i]["exp_avg_sq"])]

    note = f"{steps=} {lr=} {betas=} {eps=} {decay=}"
    return _step_case(pk.adamw_step, operands, arguments, expected, results, note)
