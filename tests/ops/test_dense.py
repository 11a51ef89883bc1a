import tracemalloc

import numpy as np
import pytest

import perfkit as pk
from perfkit._kernels.dense import planning
from perfkit._machine.cpu import caches
from tests.arrays import Guarded, scrambled

each_float = pytest.mark.parametrize("dtype", ["float32", "float64"])
each_impl = pytest.mark.parametrize("impl", [None, "serial", "parallel", "numpy"])
pytestmark = pytest.mark.filterwarnings("error")


def whole(shape, dtype, rng):
    """Small integers, whose products add exactly in any order."""
    return rng.integers(-3, 4, shape).astype(dtype)


@np.errstate(invalid="ignore")
def by_numpy(a, b):
    """For short float32 vectors, OpenBLAS may raise this flag from leftovers on the stack."""
    return a @ b


def in_any_layout(x, rng):
    return [x, np.asfortranarray(x).reshape(x.shape), scrambled(x, rng)][rng.integers(3)]


@pytest.mark.each_target
@each_float
def test_every_edge_of_a_tile(dtype):
    rng = np.random.default_rng(0)
    for m in range(1, 16):
        for n in range(1, 37):
            k = rng.choice([1, 5, 33, 70])
            a, b = (in_any_layout(whole(s, dtype, rng), rng) for s in [(m, k), (k, n)])
            out = Guarded((m, n), dtype, offset=m % 2 * 4)
            out.array[...] = np.nan
            pk.matmul(a, b, out=out.array)
            assert np.array_equal(out.result(), by_numpy(a, b)), (m, n, k)


@each_float
@pytest.mark.parametrize("m", [14, 96, 97])
def test_every_width_of_a_narrow_operand_whether_packed_or_not(dtype, m):
    rng = np.random.default_rng(0)
    for n in range(1, 67):
        a, b = whole((m, 70), dtype, rng), whole((70, n), dtype, rng)
        assert np.array_equal(pk.matmul(a, b, impl="serial"), by_numpy(a, b)), n


@pytest.mark.each_target
@each_float
@pytest.mark.parametrize(("m", "n", "k"), [(131, 3, 7), (60, 9, 40), (420, 4, 16)])
def test_packing_a_full_group_of_strided_rows_leaves_the_other_operand_whole(dtype, m, n, k):
    rng = np.random.default_rng(0)
    a, b = whole((2 * m, 2 * k), dtype, rng)[::2, ::2], whole((k, n), dtype, rng)
    assert np.array_equal(pk.matmul(a, b, impl="serial"), by_numpy(a, b))


@each_float
def test_random_shapes_layouts_and_factors(dtype):
    rng = np.random.default_rng(1)
    for _ in range(500):
        m, n, k = rng.choice([1, 2, 3, 4, 7, 16, 50, 131, 420, 9001], 3)
        if m * n * k > 10**8 or max(m * n, m * k, n * k) > 10**6:
            continue
        pk.set_num_threads(rng.integers(1, 6))
        a, b = (in_any_layout(whole(s, dtype, rng), rng) for s in [(m, k), (k, n)])
        c = whole([(m, n), (n,), (m, 1), ()][rng.integers(4)], dtype, rng)
        beta, alpha = rng.choice([0, 1, -2]), rng.choice([1, 0.5])
        for _again in range(2):  # the second call finds a stored plan
            out = Guarded((m, n), dtype, np.random.default_rng(m + k))
            pk.addmm(c, a, b, beta, alpha, out=out.array, impl="parallel")
            assert np.array_equal(out.result(), beta * c + alpha * by_numpy(a, b)), (m, n, k)
            assert np.array_equal(pk.matmul(a, b), by_numpy(a, b))


@each_float
@pytest.mark.parametrize(
    ("m", "n", "k"), [(300, 701, 900), (999, 1, 9000), (1, 999, 500), (5, 6, 70_000), (900, 9, 900)]
)
def test_the_same_accurate_bits_on_any_thread_count(dtype, m, n, k):
    rng = np.random.default_rng(2)
    a, b = (rng.standard_normal(s).astype(dtype) for s in [(m, k), (k, n)])
    expected = pk.matmul(a, b, impl="serial")
    error = np.abs(expected - a.astype(float) @ b.astype(float))
    assert (error <= 4 * np.finfo(dtype).eps * (np.abs(a) @ np.abs(b))).all()
    for threads in (2, 7, 64):
        pk.set_num_threads(threads)
        assert pk.matmul(a, b, impl="parallel").tobytes() == expected.tobytes()


@each_impl
@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((5,), (5,)),
        ((40,), (40, 30)),
        ((30, 40), (40,)),
        ((2, 1, 9, 40), (3, 40, 11)),
        ((40,), (2, 3, 40, 5)),
        ((4, 20, 40), (40,)),
        ((0, 4), (4, 3)),
        ((3, 0), (0, 3)),
        ((0, 3, 4), (4, 2)),
        ((0,), (0,)),
    ],
)
def test_numpys_shape_rules(a, b, impl):
    rng = np.random.default_rng(3)
    x, y = whole(a, "float32", rng), whole(b, "float32", rng)
    for _again in range(2):
        product = pk.matmul(x, y, impl=impl)
        np.testing.assert_array_equal(product, by_numpy(x, y), strict=True)
        assert type(product) is type(by_numpy(x, y))
        np.testing.assert_array_equal(pk.addmm(product, x, y, 2, 3, impl=impl), 5 * product)


@each_impl
def test_an_operand_with_a_zero_factor_is_not_read(impl):
    assert pk.addmm([[np.nan]], [[2.0]], [[3.0]], beta=0, impl=impl).tolist() == [[6]]
    assert pk.addmm([[5.0]], [[np.nan]], [[3.0]], alpha=0, impl=impl).tolist() == [[5]]
    assert pk.addmm([[np.nan]], [[np.nan]], [[3.0]], 0, 0, impl=impl).tolist() == [[0]]


@each_impl
def test_out_may_be_any_operand_even_after_a_call_with_the_same_layouts(impl):
    a = np.array([[1.0, 2.0], [3.0, 4.0]])
    pk.matmul(a, a, out=a.copy(), impl=impl)
    assert pk.matmul(a, a, out=a, impl=impl).tolist() == [[7, 10], [15, 22]]
    rng = np.random.default_rng(4)
    for target in [0, 0, 1, 2]:
        operands = [whole((70, 70), "float64", rng) for _ in range(3)]
        c, a, b = operands
        expected = 2 * c + a @ b
        assert np.array_equal(pk.addmm(c, a, b, 2, out=operands[target], impl=impl), expected)
    expected = c.T + a @ b
    assert np.array_equal(pk.addmm(c.T, a, b, out=c, impl=impl), expected)


def test_broadcast_and_sliced_operands_are_not_copied():
    ones = np.broadcast_to(np.float64(1), (1024, 1024))
    sliced, out = np.ones((1024, 2048))[:, ::2], np.empty((1024, 1024), order="F")
    pk.set_num_threads(2)
    pk.matmul(sliced, ones, out=out)
    tracemalloc.start()
    for a, b in [(sliced, ones), (ones, sliced), (ones, ones)]:
        pk.matmul(a, b, out=out)
        assert out.min() == out.max() == 1024
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < out.nbytes / 2


@pytest.mark.parametrize("dtypes", ["ii", "bb", "??", "DD", "ee", "fd", "fi", (">f4", ">f4")])
def test_other_dtypes_give_numpys_result(dtypes):
    rng = np.random.default_rng(5)
    a, b = (whole((9, 9), dtype, rng) for dtype in dtypes)
    if dtypes == "bb":
        a *= 40  # the product wraps before it meets the factors
    np.testing.assert_array_equal(pk.matmul(a, b), a @ b, strict=True)
    expected = 0.5 * a + (2.0 if dtypes == "bb" else 2) * (a @ b)
    np.testing.assert_array_equal(pk.addmm(a, a, b, 0.5, 2), expected, strict=True)


def test_wrong_shapes_and_outputs_are_named():
    a = np.ones((2, 3))
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2, 3\)"):
        pk.matmul(a, a)
    with pytest.raises(ValueError, match="batch"):
        pk.matmul(np.ones((2, 2, 2)), np.ones((3, 2, 2)))
    with pytest.raises(ValueError, match=r"c has shape \(2, 3\).*\(2, 2\)"):
        pk.addmm(a, a, a.T, beta=0)
    out = pk.matmul(a, a.T, out=np.empty((2, 2)))
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        pk.matmul(2 * a, a.T, out=out)
    assert (out == 3).all()


def test_each_path_has_its_own_rule():
    pk.set_num_threads(4)
    a = np.ones((23, 23), np.float32)
    pk.thresholds.set("matvec", "float32", 0)
    pairs = [(a, a), (a, a[0]), (a[0], a), (a, a[:, :3])]
    assert [(e.rule, e.impl) for e in (pk.explain(pk.matmul, *pair) for pair in pairs)] == [
        ("matmul", "serial"),
        ("matvec", "parallel"),
        ("vecmat", "serial"),
        ("matmul-thin", "serial"),
    ]
    assert pk.explain(pk.addmm, a, a, a, beta=0).threads == 1


def test_a_factor_too_large_for_a_float_is_refused_before_writing():
    a, out = np.eye(2), np.zeros((2, 2))
    with pytest.raises(OverflowError, match="alpha"):
        pk.addmm(a, a, a, alpha=10**400, out=out)
    assert not out.any()


@pytest.mark.each_target
def test_large_products_go_by_strips_of_a_wide_block(monkeypatch):
    # A small cache makes these sizes large on any machine.
    small = planning.caches()._replace(l2=128 << 10)
    monkeypatch.setattr(planning, "caches", lambda: small)
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape).astype(float) for shape in ((103, 531), (531, 1101)))
    for impl in ("serial", "parallel"):
        np.testing.assert_array_equal(pk.matmul(a, b, impl=impl), a @ b)


@pytest.mark.parametrize("n", [48, 77, 530])
def test_a_product_with_its_own_transpose_has_the_bits_of_any_other(n):
    a = np.random.default_rng(0).standard_normal((601, n))
    for threads in (1, 3):
        pk.set_num_threads(threads)
        for x in (a, a.T[:, :n]):
            expected = pk.matmul(x.T, x.copy("K"))
            out = Guarded(expected.shape, expected.dtype)
            pk.matmul(x.T, x, out=out.array)
            assert out.result().tobytes() == expected.tobytes()
            assert np.array_equal(expected, expected.T)


@pytest.mark.parametrize("rows", [70, 9001])
def test_an_addend_need_not_be_symmetric_where_the_product_is(rows):
    rng = np.random.default_rng(0)
    a, c = whole((rows, 60), "f8", rng), whole((60, 60), "f8", rng)
    for beta in (0, 2, 0, 2):
        assert np.array_equal(pk.addmm(c, a.T, a, beta, 3), beta * c + 3 * (a.T @ a))


@pytest.mark.parametrize("shape", [(37, 70, 41), (50, 300, 1), (3, 3, 3)])
def test_integer_products_wrap_as_in_numpy(shape):
    (m, k, n), rng = shape, np.random.default_rng(0)
    a, b = (rng.integers(-(2**63), 2**63, s) for s in [(m, k), (k, n)])
    assert pk.explain(pk.matmul, a, b).impl in ("serial", "parallel")
    np.testing.assert_array_equal(pk.matmul(a, b), a @ b, strict=True)


@pytest.mark.each_target
def test_complex_products_in_any_layout():
    rng = np.random.default_rng(0)
    thin = [(70, 301, 1), (1, 301, 70), (2, 4099, 2), (601, 301, 2), (6, 40, 50), (1, 1, 1)]
    for m, k, n in [(9, 1, 9), (37, 601, 41), (130, 33, 70), *thin] * 6:
        a, b = (
            in_any_layout(whole(s, "c16", rng) + 1j * whole(s, "c16", rng), rng)
            for s in [(m, k), (k, n)]
        )
        out = Guarded((m, n), "c16", rng)
        pk.matmul(a, b, out=out.array, impl="parallel")
        assert np.array_equal(out.result(), a @ b)
        assert np.array_equal(pk.matmul(a, b), a @ b)


@pytest.mark.parametrize("shapes", [[(300,), (300,)], [(9, 7), (7,)], [(2, 9, 7), (7, 12)]])
@pytest.mark.parametrize("dtypes", ["DDD", "iid", "lll", "eee", "fdf", "ffD"])
def test_a_repeated_addmm_reads_its_own_operands_and_factors(dtypes, shapes):
    rng = np.random.default_rng(0)
    for beta, alpha, kind in [(2, 3, "array"), (-1, 2, "array"), *[(3, -2, "scalar")] * 2]:
        a, b = (whole(s, t, rng) for s, t in zip(shapes, dtypes, strict=False))
        a = a * (2 - 1j) if dtypes[0] == "D" else a
        c = (
            whole(np.shape(a @ b), dtypes[2], rng)
            if kind == "array"
            else whole(1, dtypes[2], rng)[0]
        )
        expected = beta * c + alpha * by_numpy(a, b)
        np.testing.assert_array_equal(pk.addmm(c, a, b, beta, alpha), expected, strict=True)
        out = np.array(np.broadcast_to(c, expected.shape), expected.dtype)
        assert np.array_equal(pk.addmm(out, a, b, beta, alpha, out), expected)


def test_a_real_factor_leaves_the_finite_part_of_a_complex_addend():
    a, c = np.ones((2, 2), complex), np.full((2, 2), complex(np.inf, 1))
    assert (pk.addmm(c, a, a, 2.0) == complex(np.inf, 2)).all()
    assert (pk.addmm(a, a, a, 1j, 2j) == 5j).all()


def test_no_rule_leaves_half_precision_to_numpy():
    pk.thresholds.set("matmul", "float32", [(0, "numpy")])
    a = np.ones((20, 20), np.float32)
    assert pk.explain(pk.matmul, a, a).impl == "numpy"
    assert pk.explain(pk.matmul, *[a.astype(np.float16)] * 2).impl == "serial"


@pytest.mark.parametrize("shapes", [[(40_003, 3), (3, 3)], [(3, 9001, 5), (5,)], [(7, 9), (9, 8)]])
def test_many_rows_by_a_tiny_matrix(shapes):
    rng = np.random.default_rng(0)
    a, b = (whole(shape, "f8", rng) for shape in shapes)
    out = Guarded((a @ b).shape, "f8")
    out.array[...] = 1
    pk.addmm(out.array, a, b, 2, 3, out.array, impl="parallel")
    assert np.array_equal(out.result(), 2 + 3 * (a @ b))


@pytest.mark.parametrize("shapes", [((3, 3), (3, 3)), ((4, 4), (4, 1)), ((2, 5), (5, 8))])
def test_stacks_of_tiny_matrices(shapes):
    rng = np.random.default_rng(0)
    for batches in [((5000,), (5000,)), ((7, 1), (9,)), ((), (33,))]:
        a, b = (whole(batch + s, "f8", rng) for batch, s in zip(batches, shapes, strict=True))
        out = Guarded((a @ b).shape, "f8")
        pk.matmul(a, b, out=out.array, impl="parallel")
        assert np.array_equal(out.result(), a @ b)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(
    "shapes", [[(40, 3000), (3000, 50)], [(3, 4, 3000), (3000,)], [(3000,)] * 2]
)
def test_half_precision_is_summed_in_float32(dtype, shapes):
    a, b = (np.random.default_rng(0).integers(0, 3, shape).astype(dtype) for shape in shapes)
    exact, kind = a.astype(float) @ b.astype(float), (a @ b).dtype
    assert pk.explain(pk.matmul, a, b).impl in ("serial", "parallel")
    for _ in range(2):
        assert np.array_equal(found := pk.matmul(a, b), exact.astype(kind))
        assert (found.dtype, type(found)) == (
            kind,
            type(exact.astype(kind)) if found.ndim else kind.type,
        )
    assert np.array_equal(pk.addmm(np.ones(1, dtype)[0], a, b, 3, 2), (3 + 2 * exact).astype(kind))


@pytest.mark.each_target
@pytest.mark.parametrize("k", [9, 200, 4500])
def test_a_few_columns_by_a_transposed_matrix(k):
    rng = np.random.default_rng(k)
    for m, n in [(11, 9), (53, 6), (100, 10), (97, 30)]:
        a, b, c = (whole(shape, "f4", rng) for shape in [(k, m), (k, n), (m, n)])
        out = Guarded((m, n), "f4")
        pk.addmm(c, a.T, b, 2, 3, out=out.array, impl="parallel")
        assert np.array_equal(out.result(), 2 * c + 3 * (a.T @ b))


def bfloat16_matrix(shape, rng):
    """By rows, by columns, or as part of a wider one."""
    x = rng.standard_normal((*shape[:-1], shape[-1] + 3)).astype("bfloat16")[..., 3:]
    return [x, x.copy(), x.swapaxes(-1, -2).copy().swapaxes(-1, -2)][rng.integers(3)]


@pytest.mark.parametrize("impl", ["serial", "parallel"])
@pytest.mark.parametrize("k", [1, 2, 31, 513, 1030, 4095, 8193])
def test_a_product_of_bfloat16_has_the_bits_of_that_of_float32(k, impl):
    rng = np.random.default_rng(k)
    for batch, m, n in [((), 9, 9), ((), 70, 131), ((), 150, 17), ((), 50, 10), ((3,), 20, 64)]:
        a, b = bfloat16_matrix((*batch, m, k), rng), bfloat16_matrix((k, n), rng)
        wanted = pk.matmul(a.astype("f4"), b.astype("f4"), impl=impl)
        out = Guarded(wanted.shape, "f4")
        pk.matmul(a, b, out=out.array, impl=impl)
        assert np.array_equal(out.result(), wanted)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_the_error_of_a_complex_dot_product_does_not_grow(dtype):
    z = np.full(2**22 + 2, 0.1 - 0.3j, dtype)
    for a in (z[:9001], z[: 2**21 + 1], z[::2]):
        found, wanted = pk.matmul(a, np.ones(len(a), dtype)), len(a) * complex(z[0])
        assert abs(found - wanted) < 32 * np.finfo(dtype).eps * abs(wanted)
    z[5] = np.inf
    assert pk.matmul(z, np.full(len(z), 1 + 1j, dtype)) == complex(np.inf, np.inf)


@pytest.mark.parametrize("share", [0.7, 1.5, 3])
def test_a_few_rows_by_a_matrix_near_the_size_of_the_cache(share):
    rng, k = np.random.default_rng(0), int(share * caches().l2 / 4 / 333) | 1
    a, b = (rng.standard_normal(shape).astype("bfloat16") for shape in [(13, k), (k, 333)])
    c = rng.standard_normal(333).astype("f4")
    wanted = pk.addmm(c, a.astype("f4"), b.astype("f4"), impl="serial")
    np.testing.assert_allclose(wanted, c + a.astype(float) @ b.astype(float), atol=2e-4)
    assert np.array_equal(pk.addmm(c, a, b, impl="parallel"), wanted)


@pytest.mark.parametrize(
    ("m", "k", "n"), [(40, 5, 150), (40, 1100, 70), (13, 30, 41), (50, 9, 13), (9001, 3, 3)]
)
def test_each_call_reads_its_own_addend_where_that_lies(m, k, n):
    rng = np.random.default_rng(0)
    a, b = whole((2, m, k), "f4", rng), whole((k, n), "f4", rng)
    for rows in [0, slice(None), slice(None, None, -1)] * 2:
        c, out = whole((m, n + 3), "f4", rng)[rows, 1:-2], Guarded((2, m, n), "f4")
        pk.addmm(c, a, b, -2, 3, out.array, impl="parallel")
        assert np.array_equal(out.result(), 3 * by_numpy(a, b) - 2 * c)


@pytest.mark.parametrize("side", ["a", "b"])
@pytest.mark.parametrize(
    ("small", "other"), [(2.0**-130, 2.0**100), (-(2.0**-70), 2.0**-60), (2.0**-80, 2.0**-56)]
)
def test_tiny_bfloat16_numbers_are_not_taken_for_zero(small, other, side):
    a, b = np.ones((2, 33, 33), "bfloat16")
    c = np.zeros((33, 33), "f4")
    for _ in range(2):
        assert (pk.addmm(c, a, b, 1, 1, out=c) % 33 == 0).all()
    a[...] = b[...] = c[...] = 0
    a[-1, -1], b[-1, -1] = (small, other) if side == "a" else (other, small)
    for calls in (1, 2, 3):
        assert pk.addmm(c, a, b, 1, 1, out=c)[-1, -1] == calls * small * other != 0
        assert np.count_nonzero(c) == 1


def test_infinity_in_bfloat16_stays_infinite_beside_an_odd_end():
    a, b = np.ones((16, 3), "bfloat16"), np.ones((3, 16), "bfloat16")
    a[0, 2] = b[2, 1] = np.inf
    assert np.array_equal(pk.matmul(a, b), a.astype(float) @ b.astype(float))
