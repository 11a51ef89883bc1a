"""Cases for the operations that gather elements: reductions, `transpose` and `at`."""

import math

import numpy as np

import perfkit as pk
from tests.ops.properties.checking import Case, assert_equal, assert_same_bits, assert_within
from tests.ops.properties.drawing import HUGE_BYTES
from tests.ops.properties.pointwise import FLOATS, HALVES, INTEGERS, wider

SUM_EPSILONS = 4


def _either_end(draw, axes, ndim):
    return tuple(int(axis) - ndim * draw.chance(0.3) for axis in axes)


def reduction(name, draw):
    fenced = {"sum": ["float16", "uint8"], "mean": ["int64"]}[name]
    dtype = np.dtype(draw.variant(FLOATS, fenced, HALVES + INTEGERS))
    size = 2e6 if draw.huge else draw.amount(200_000, 600_000)
    shape = draw.shape(size, draw.pick(1, 2, 2, 2, 3, 3, 4, 5, int(draw.large)))
    shape = tuple(max(n, 1) for n in shape) if name == "mean" else shape  # or it would warn
    specials = (np.nan, np.inf, -np.inf) if draw.chance(0.15) else ()
    x = draw.operand(draw.numbers(shape, dtype, specials))
    axes = _either_end(draw, draw.rng.permutation(len(shape)), len(shape))
    some = axes[: draw.between(0, len(shape))]
    axis = draw.pick(None, some, some, *axes[:1] * 3, *map(np.int64, axes[:1]))
    keywords = {"axis": axis, "keepdims": draw.chance(0.3)}
    in_numpy = getattr(np, name)
    result = np.asarray(in_numpy(np.zeros(1, dtype))).dtype
    with np.errstate(all="ignore"):
        precise = x.values if pk.is_int(result) else wider(x.values.astype(result))
        expected = np.asarray(in_numpy(precise, **keywords))
        eps = np.finfo(np.float64 if result.itemsize == 8 else np.float32).eps
        if draw.whole and pk.is_float(dtype):
            bound = eps * abs(expected) * (name == "mean")
        else:
            bound = SUM_EPSILONS * eps * in_numpy(abs(precise), **keywords)

    def verify(actual, own):
        if pk.is_int(result):
            assert_equal(actual, expected)
        else:
            assert_within(actual, expected, bound, result)

    operands = {"x": x, "out": draw.output(expected.shape, result)}
    return Case(
        getattr(pk, name), operands, lambda x: ((x,), keywords), verify,
        ordered_by_layout=True, note=str(keywords),
    )  # fmt: skip


def _softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _with_bound(name, x, eps, keywords):
    """The exact result, and how far from it one may be."""
    if name == "softmax":
        exact = _softmax(x, **keywords)
        return exact, eps * (8 + 2 * abs(x).max()) * exact + 1e-36
    if name == "logsumexp":
        top = x.max(keywords["axis"], keepdims=True)
        exact = np.log(np.exp(x - top).sum(**keywords)) + x.max(**keywords)
        return exact, 8 * eps * (abs(x).max() + abs(exact))
    exact = np.var(x, **keywords)
    return exact, 16 * eps * exact + (eps * abs(x).max()) ** 2


def statistic(name, draw):
    is_exact = name.endswith(("max", "min")) and name != "softmax"
    others = [*FLOATS, *HALVES, *(INTEGERS if is_exact else ())]
    dtype = np.dtype(draw.variant(["f8" if "min" in name else "f4"], others=others))
    size = 2e6 if draw.huge else draw.amount(200_000, 600_000)
    shape = tuple(max(n, 1) for n in draw.shape(size, draw.pick(1, 2, 2, 2, 3, 3, 4)))
    specials = (np.nan, np.inf, -np.inf) if is_exact and draw.chance(0.3) else ()
    x = draw.operand(draw.numbers(shape, dtype, specials))
    axes = _either_end(draw, draw.rng.permutation(len(shape)), len(shape))
    some = () if name.startswith("arg") else (axes[: draw.between(1, len(shape))],)
    keywords = {"axis": draw.pick(None, axes[0], axes[0], *some)}
    if name != "softmax":
        keywords["keepdims"] = draw.chance(0.3)
    with np.errstate(all="ignore"):
        if is_exact:
            expected, bound = np.asarray(getattr(np, name)(x.values, **keywords)), None
        else:
            eps = np.finfo(np.float64 if dtype.itemsize == 8 else np.float32).eps
            expected, bound = _with_bound(name, wider(x.values), eps, keywords)
    result = expected.dtype if is_exact else dtype

    def verify(actual, own):
        if is_exact:
            assert_equal(actual, expected, signed_zeros=False)
        elif own or dtype.itemsize > 2:  # the libraries add up a column one term at a time
            assert_within(actual, expected, bound * (1 if own else x.values.size), result)

    operands = {"x": x, "out": draw.output(np.shape(expected), result)}
    return Case(
        getattr(pk, name), operands, lambda x: ((x,), keywords), verify,
        ordered_by_layout=True, note=str(keywords),
    )  # fmt: skip


def transpose(draw):
    dtype = np.dtype(draw.variant(["f4"], ["u1", "f8"], ["f2", "c16", "S3", "V200"]))
    size = draw.amount(50_000, 200_000) / max(1, dtype.itemsize / 8)
    shape = draw.shape(size, draw.pick(2, 2, 2, 3, 3, 4, 5, draw.between(0, 1)))
    # Each short length is a kernel of its own, so the early seeds have only a few.
    lengths = draw.variant([(1, 2, 35)], [(1, 2, 35)], [None] * 8)
    if lengths:
        shape = tuple(n if n == 0 or n >= 32 else lengths[(n > 1) + (n > 8)] for n in shape)
    axes = draw.pick(None, *[_either_end(draw, draw.rng.permutation(len(shape)), len(shape))] * 2)
    if draw.huge:
        dtype = np.dtype(draw.variant(["f4"], others=["f2", "f8"]))
        side = math.isqrt(HUGE_BYTES // 2 // dtype.itemsize)
        shape, axes = (side // 32 * 32, side + draw.between(0, 40)), None
    axes = list(axes) if axes is not None and draw.chance(0.2) else axes
    x = draw.operand(draw.any_bits(shape, dtype))
    expected = x.values.transpose(axes)

    def results(returned, arguments):
        assert returned.base is not None or returned.flags.c_contiguous  # `out` is a view
        return [returned]

    def verify(actual, own):
        assert_same_bits([actual], [expected])

    operands = {"x": x, "out": draw.output(expected.shape, dtype)}
    return Case(pk.transpose, operands, lambda x: ((x, axes), {}), verify, results, note=f"{axes}")


def at(draw):
    others = [("f4", "u1", 2), ("f2", "i1", 1), ("c16", "u8", 4), ("V200", "i8", 2)]
    dtype, index, ndim = draw.variant(
        [("f8", "i8", 3), ("u1", "i4", 3)], [("S3", ">i2", 3), ("f4", "i8", 1)], others
    )
    limits = np.iinfo(index)
    shape = draw.shape(draw.amount(2000, 20_000), ndim)
    shape = tuple(min(max(n, 1), limits.max - 1) for n in shape)
    x = draw.operand(draw.any_bits(shape, dtype))
    rows = draw.shape(draw.amount(10_000, 30_000), draw.pick(1, 1, 2, int(draw.large or ndim == 1)))
    lowest = np.negative(shape) * (limits.min < 0)
    coords = draw.rng.integers(lowest, shape, (*rows, ndim))
    # The corners lie next to the guards.
    corners = np.where(draw.rng.random(coords.shape) < 0.5, lowest, np.subtract(shape, 1))
    coords = np.where(draw.rng.random((*rows, 1)) < 0.2, corners, coords).astype(index)
    refusal = IndexError if coords.size and draw.chance(0.15) else None
    if refusal:
        place = draw.pick(0, coords.size - 1, draw.between(0, coords.size - 1))
        n = shape[place % ndim]
        coords.flat[place] = draw.pick(n, limits.max, *([-n - 1, limits.min] if limits.min else []))
    coords = draw.operand(coords, repeats=False)

    def verify(actual, own):
        places = np.moveaxis(coords.values.reshape(-1, ndim), -1, 0)
        assert_same_bits([actual], [x.values[tuple(places)].reshape(rows)])

    def results(returned, arguments):
        return [np.asarray(returned, dtype)]  # as a scalar, a string is as short as it can be

    operands = {"x": x, "coords": coords, "out": draw.output(rows, dtype)}
    return Case(
        pk.at, operands, lambda x, coords: ((x, coords), {}), verify, results, refusal=refusal
    )


def sum_by(draw):
    dtype, index, row = draw.variant(
        [("f4", "i8", (3,))], [("f8", "i4", ())], [("f4", "u1", (4, 5))]
    )
    rows, count = int(draw.amount(60_000, 800_000) / math.prod(row)), draw.between(1, 200)
    x, groups = draw.operand(draw.numbers((rows, *row), dtype)), draw.rng.integers(count, size=rows)
    groups = (np.sort(groups) if draw.chance(0.3) else groups).astype(index)
    exact, terms = np.zeros((2, count, *row))
    np.add.at(exact, groups, x.values)
    np.add.at(terms, groups, abs(x.values))
    if refusal := IndexError if rows and draw.chance(0.15) else None:
        groups[draw.between(0, rows - 1)] = draw.pick(count, np.array(-1).astype(index))

    def verify(actual, own):
        assert_within(actual, exact, 1e-12 * terms, np.dtype(dtype))

    operands = {
        "x": x,
        "groups": draw.operand(groups, repeats=False),
        "out": draw.output(exact.shape, dtype),
    }
    return Case(
        pk.sum_by, operands, lambda x, groups: ((x, groups, count), {}), verify, refusal=refusal
    )
