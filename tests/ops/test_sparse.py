import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import perfkit as pk
from perfkit._kernels.sparse.diagonals import usual_length
from perfkit._kernels.sparse.structure import first_row_of
from perfkit._machine.cpu import caches
from perfkit._runtime.arrays import words_in
from perfkit._runtime.jit import jit
from perfkit._studies.samples import banded
from tests.arrays import Guarded, scrambled

each_impl = pytest.mark.parametrize("impl", [None, "serial", "parallel", "scipy"])
FORMATS = ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"]


def whole(shape, rng, density=1.0, dtype="float32"):
    return (rng.integers(-3, 4, shape) * (rng.random(shape) < density)).astype(dtype)


def with_index(a, index):
    a.indptr, a.indices = a.indptr.astype(index), a.indices.astype(index)
    return a


@pytest.mark.each_target
@pytest.mark.parametrize(
    ("dtype", "index", "density", "widths"),
    [
        ("float32", "int32", 0.05, [1, 2, 3, 7, 8, 17, 64, 65, 130]),
        ("float32", "int32", 0.5, [1, 3, 17, 257]),
        ("float64", "int64", 0.5, [1, 3, 8, 33]),
    ],
)
def test_widths_and_factors(dtype, index, density, widths):
    pk.set_num_threads(3)
    rng = np.random.default_rng(0)
    full = whole((150, 90), rng, density, dtype)
    a = with_index(sp.csr_array(full), index)
    for n in widths:
        b, c = whole((90, n), rng, dtype=dtype), whole((150, n), rng, dtype=dtype)
        for _again in range(2):  # the second call finds a stored plan
            out = Guarded(c.shape, dtype)
            assert pk.matmul(a, b, out.array, impl="parallel") is out.array
            assert np.array_equal(out.result(), full @ b)
        for beta in (0, 1, -2) if n in (3, 17, 33) else ():
            expected, target = beta * c + 0.5 * (full @ b), c.copy()
            assert np.array_equal(pk.addmm(c, a, b, beta, 0.5), expected)
            assert np.array_equal(pk.addmm(target, a, b, beta, 0.5, out=target), expected)


@pytest.mark.each_target
@pytest.mark.parametrize(
    ("reach", "dtype", "index"),
    [(1, "float64", "int64"), (2, "float32", "int32"), (5, "float64", "int32")],
)
def test_rows_along_diagonals_get_the_bits_of_any_other_row(reach, dtype, index):
    rng = np.random.default_rng(0)
    a = with_index(banded(700, reach=reach).astype(dtype), index)
    for place in range(150, a.nnz, 301):  # each place of a row, in each of the rows taken at once
        a.indices[place] = 0
    a.indptr[400] += 1
    assert usual_length(a.indices, 700) == 2 * reach + 1
    b, c = rng.standard_normal(700).astype(dtype), rng.standard_normal(1400).astype(dtype)
    # A band's rows in another order lie on no diagonals. One more row gives a plan of its own.
    order = np.append(rng.permutation(700), 0)
    mixed = a[order]
    assert not usual_length(mixed.indices, 701)
    expected = np.empty(700, dtype)
    expected[order] = pk.matmul(mixed, b)
    assert np.allclose(expected, a @ b, atol=1e-5)
    out = Guarded(b.shape, dtype)
    assert np.array_equal(pk.matmul(a, b, out.array), expected)
    assert np.array_equal(out.result(), expected)
    for addend in (c[:700], c[::-2], c[0]) if reach == 2 else ():
        assert np.array_equal(pk.addmm(addend, a, b), expected + addend)
    a.indices[...], a.indptr[...] = rng.integers(700, size=a.nnz), np.linspace(0, a.nnz, 701)
    assert np.allclose(pk.matmul(a, b), a @ b, atol=1e-5)  # by the plan for diagonals


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", FORMATS)
@pytest.mark.parametrize("impl", ["parallel", "scipy"])
def test_every_format_on_either_side_is_left_unchanged(layout, kind, impl):
    rng = np.random.default_rng(1)
    full = whole((24, 30), rng, 0.1)
    a = getattr(sp, f"{layout}_{kind}")(full)
    before = pickle.dumps(a)
    for columns in [(), (3,), (17,)]:
        b, x = (
            scrambled(whole((30, *columns), rng), rng),
            scrambled(whole((*columns, 24), rng), rng),
        )
        out, c = Guarded((x @ full).shape, "float32", rng), whole(30, rng)
        np.testing.assert_array_equal(pk.matmul(a, b, impl=impl), full @ b, strict=True)
        pk.addmm(c, x, a, 2, 3, out=out.array, impl=impl)
        assert np.array_equal(out.result(), 2 * c + 3 * (x @ full))
    assert pickle.dumps(a) == before


def test_coo_duplicates_are_summed_first_in_any_order():
    rng = np.random.default_rng(2)
    a = sp.coo_array((whole(5000, rng), rng.integers(0, 40, (2, 5000))), shape=(50, 40))
    b = whole((40, 8), rng)
    assert np.array_equal(pk.matmul(a, b), a.toarray() @ b)
    assert a.nnz == 5000
    cancelling = sp.coo_array((np.float32([1e30, -1e30]), ([0, 0], [0, 0])), shape=(1, 1))
    assert pk.matmul(cancelling, np.float32([1e30])) == 0


@each_impl
def test_zeros_that_are_not_stored_and_zero_factors_do_not_spread_nan(impl):
    a, nan = sp.csr_array([[0.0, 0], [0, 1]]), np.nan
    assert pk.matmul(a, [[nan, 1], [2, 3]], impl=impl).tolist() == [[0, 0], [2, 3]]
    two, poisoned = sp.csr_array([[2.0]]), sp.csr_array([[nan]])
    assert pk.addmm([[nan]], two, [[3.0]], beta=0, impl=impl).tolist() == [[6]]
    assert pk.addmm([[5.0]], poisoned, [[3.0]], alpha=0, impl=impl).tolist() == [[5]]
    assert pk.sspaddmm(poisoned, two, [[3.0]], beta=0, impl=impl).toarray().tolist() == [[6]]
    assert pk.sspaddmm(two, poisoned, [[3.0]], alpha=0, impl=impl).toarray().tolist() == [[2]]


@pytest.mark.parametrize("n", [1, 8])
def test_a_very_long_row_is_accurate_and_the_same_on_any_thread_count(n):
    rng = np.random.default_rng(3)
    starts = np.array([0, 5, 3_000_005, 3_000_005, 3_000_100], np.int32)
    columns = rng.integers(0, 1000, starts[-1], dtype=np.int32)
    a = sp.csr_array((rng.random(starts[-1], np.float32), columns, starts), shape=(4, 1000))
    b, c = rng.random((1000, n), np.float32), np.ones((4, n), np.float32)
    expected = pk.addmm(c, a, b, 1e5, 2, impl="serial")
    np.testing.assert_allclose(expected, 1e5 + 2 * (a @ b.astype(float)), rtol=3e-7)
    for threads in (2, 7):
        pk.set_num_threads(threads)
        assert pk.addmm(c, a, b, 1e5, 2, impl="parallel").tobytes() == expected.tobytes()


def test_threads_get_equal_numbers_of_entries_from_a_power_law():
    starts = np.append(0, np.cumsum(50 + 100_000 // np.arange(10, 5010)))
    cut = jit("object int int")(lambda s, total, k: first_row_of(words_in(s), 5000, total, 8, k))
    loads = np.diff(starts[[cut.call(starts, starts[-1], k) for k in range(9)]])
    assert loads.sum() == starts[-1]
    assert loads.max() < 1.2 * loads.min()


@each_impl
@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    ("array", "place", "value", "cause"),
    [
        ("indices", -1, 1001, "is 1001"),
        ("indices", 3, -1, "is -1"),
        ("indices", 700, -(2**31), "out of range"),
        ("indptr", 0, 1, "starts at 1"),
        ("indptr", 500, 2**31 - 1, "falls"),
        ("indptr", 500, -(2**31), "falls"),
        ("indptr", -1, 10**6, "ends at 1000000"),
    ],
)
def test_arrays_edited_after_a_call_are_refused_with_nothing_written(
    impl, layout, array, place, value, cause
):
    a, b, out = (
        sp.eye_array(1000, format=layout, dtype="f4"),
        np.ones(1000, "f4"),
        np.empty(1000, "f4"),
    )
    calls = [
        lambda: pk.matmul(a, b, impl=impl),
        lambda: pk.matmul(a, b, out, impl=impl),
        lambda: pk.matmul(np.ones((17, 1000), "f4"), a, impl=impl),
        lambda: pk.sspaddmm(sp.csr_array((1000, 1), dtype="f4"), a, b[:, None], impl=impl),
    ]
    for call in calls:
        call()
    getattr(a, array)[place], out[:] = value, 7
    for call in calls:
        with pytest.raises(ValueError, match=cause):
            call()
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("layout", "damage"),
    [
        ("csr", lambda a: setattr(a, "indptr", a.indptr[:-1])),
        ("csr", lambda a: setattr(a, "data", a.data[:2])),
        ("csr", lambda a: setattr(a, "indices", a.indices + 0.5)),
        ("csr", lambda a: setattr(a, "indices", a.indices.astype("i8") + 2**32)),
        ("coo", lambda a: a.row.fill(4)),
        ("coo", lambda a: a.col.fill(-1)),
        ("bsr", lambda a: a.indices.fill(9)),
        ("lil", lambda a: a.data[0].append(1.0)),
        ("lil", lambda a: a.rows[0].__setitem__(0, 99)),
    ],
)
@pytest.mark.parametrize("dtype", [float, complex])
def test_other_damage_is_refused(layout, damage, dtype):
    a = sp.eye_array(4, format=layout, dtype=dtype)
    pk.matmul(a, np.ones(4))
    damage(a)
    with pytest.raises(ValueError, match="sparse matrix is broken"):
        pk.matmul(a, np.ones(4))


def test_out_may_be_the_dense_operand_and_a_wrong_one_is_refused():
    rng = np.random.default_rng(4)
    full, b = whole((40, 40), rng, 0.2), whole((40, 8), rng)
    a, expected = sp.csr_array(full), full @ b
    pk.matmul(a, b, out=b.copy())
    assert np.array_equal(pk.matmul(a, b, out=b), expected)
    with pytest.raises(ValueError, match=r"out has shape \(8, 40\)"):
        pk.matmul(a, b, out=b.T)
    with pytest.raises(ValueError, match=r"\(40, 40\) and \(8, 40\)"):
        pk.matmul(a, b.T)


def test_other_dtypes_vectors_and_empty_operands():
    rng = np.random.default_rng(5)
    for left, right in ["ii", "DD", "if", "fd"]:
        full, b = whole((5, 6), rng, 0.5, left), whole((6, 3), rng, dtype=right)
        np.testing.assert_array_equal(pk.matmul(sp.csr_array(full), b), full @ b, strict=True)
    for layout in ("csr", "coo"):
        assert np.array_equal(pk.matmul(sp.coo_array(full[0]).asformat(layout), b), full[0] @ b)
    assert np.array_equal(pk.matmul(sp.csr_array(full), sp.csc_array(b)).toarray(), full @ b)
    for m, k, n in [(0, 3, 2), (3, 0, 2), (3, 2, 0), (3, 2, 2)]:
        assert np.array_equal(pk.matmul(sp.csr_array((m, k)), np.ones((k, n))), np.zeros((m, n)))


@each_impl
@pytest.mark.parametrize("beta", [0, 1, -2])
def test_sspaddmm(impl, beta):
    rng = np.random.default_rng(6)
    c, a, b = whole((60, 8), rng, 0.2), whole((60, 30), rng, 0.03), whole((30, 8), rng)
    result = pk.sspaddmm(sp.coo_matrix(c), sp.csc_array(a), b, beta, 2, impl=impl)
    assert isinstance(result, sp.csr_matrix)
    np.testing.assert_array_equal(result.toarray(), beta * c + 2 * (a @ b), strict=True)
    target = sp.csr_array(c)
    assert pk.sspaddmm(target, sp.csr_array(a), b, beta, 2, out=target, impl=impl) is target
    assert np.array_equal(target.toarray(), result.toarray())


def test_sspaddmm_needs_memory_only_for_its_result():
    a, b = sp.csr_array(([2.0], ([7], [0])), shape=(100_000, 1)), np.ones((1, 20_000))
    c = sp.csr_array(([5.0], ([9], [3])), shape=(100_000, 20_000))
    pk.sspaddmm(c, a, b)
    tracemalloc.start()
    result = pk.sspaddmm(c, a, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.nnz, result[9, 3], result[7, 19_999]) == (20_001, 5, 2)
    assert peak < 10 << 20


def test_work_counts_entries_and_columns():
    a = sp.eye_array(100, format="csr")
    one, many = (pk.explain(pk.matmul, a, np.ones(shape)) for shape in (100, (100, 7)))
    assert (one.rule, one.work, many.rule, many.work) == ("spmv", 100, "spmm", 700)


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_byte_order_masks_and_a_narrow_c_never_change_the_answer(layout):
    a, b = sp.eye_array(2, format=layout), np.array([1.5, 2.5])
    assert pk.matmul(a, b, out=np.zeros(2, ">f8")).tolist() == [1.5, 2.5]
    for left, impl in [(a, "serial"), (a, "scipy"), (np.eye(2), None)]:
        assert pk.addmm(np.uint8([200, 1]), left, b, 2, impl=impl).tolist() == [401.5, 4.5]
    assert pk.addmm(sp.coo_array(b), np.eye(2), np.eye(2)).tolist() == [[2.5, 2.5], [1.5, 3.5]]
    with pytest.raises(TypeError, match="mask"):
        pk.addmm(np.ma.array(b, mask=[1, 0]), a, b)


def test_a_long_row_stored_by_columns_keeps_its_small_terms():
    a = sp.csc_array(np.float32([[2**24, *[1] * 1000]]))
    assert pk.matmul(a, np.ones(1001, np.float32)) == 2**24 + 1000


@pytest.mark.parametrize("impl", [None, "scipy"])
@pytest.mark.parametrize("dtype", ["i8", "f8"])
def test_coo_duplicates_are_added_in_the_wider_dtype_and_stored_zeros_count(impl, dtype):
    a = sp.coo_array((np.int8([100, 100, 0]), ([0, 0, 1], [0, 0, 1])))
    assert pk.matmul(a, np.ones(2, dtype), impl=impl).tolist() == [200, 0]
    assert np.isnan(pk.matmul(a, np.array([[1, 1], [np.nan, 1]]), impl=impl)[1, 0])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_repeated_call_reads_each_operand_from_its_own_place(layout):
    """The first call of each kind shares arrays that later ones do not."""
    rng, places = np.random.default_rng(0), np.arange(6, dtype=np.int32)
    diagonal = sp.coo_array((whole(6, rng), (places, places)), shape=(6, 6))
    other = sp.coo_array((whole(6, rng), (places, places[::-1] // 2 * 2)), shape=(6, 6))
    x, c = whole(6, rng), whole(6, rng)
    for a, addend, beta in [(diagonal, x, 2), (other, c, 3), (other, 4.0, 3), (other, 5.0, 1)] * 2:
        a, full = a.asformat(layout), a.toarray()
        assert np.array_equal(pk.addmm(addend, a, x, beta, 5), beta * addend + 5 * (full @ x))
        assert np.array_equal(pk.addmm(addend, x, a, beta, 5), beta * addend + 5 * (x @ full))
        assert np.array_equal(pk.matmul(x, a), x @ full)
        expected = beta * c + 2 * (full @ x)
        assert np.array_equal(pk.addmm(out := c.copy(), a, x, beta, 2, out), expected)


def test_sums_by_group():
    x, groups = np.arange(8, dtype=np.int8).reshape(4, 2) * 18, [2, 0, 2, 2]
    for values in (x, x.astype("f4"), x.astype("f2"), x.astype("f8").tolist()):
        found = pk.sum_by(values, groups)
        assert (found.tolist(), found.dtype) == (
            [[36, 54], [0, 0], [180, 234]],
            np.sum(values).dtype,
        )
    assert pk.sum_by(np.full(2**20, 0.1, "f4"), np.zeros(2**20, int), 1) == np.float32(0.1) * 2**20
    assert pk.sum_by([], [], 2).tolist() == [0, 0]
    with pytest.raises(IndexError, match=r"groups\[1\] is -1"):
        pk.sum_by([1.0, 2.0], [0, -1])
    with pytest.raises(ValueError, match="one for each row"):
        pk.sum_by([1.0, 2.0], [0])


@pytest.mark.parametrize("step", [2, -1, 0])
def test_a_vector_with_gaps_is_read_anew_for_each_sum_by_group(step):
    groups, memory = np.arange(40) % 3, np.zeros(200)
    x = np.lib.stride_tricks.as_strided(memory[100:], (40,), (8 * step,))
    for call in range(3):
        memory[:] = np.arange(200) * call
        assert np.array_equal(pk.sum_by(x, groups, 3), np.bincount(groups, x))


@pytest.mark.parametrize("impl", ["serial", "parallel"])
@pytest.mark.parametrize("layout", ["csc", "coo"])
def test_a_few_entries_in_many_rows_leave_the_rest_zero(layout, impl):
    rng = np.random.default_rng(0)
    places = rng.integers(0, 20, 60) * 450, rng.integers(0, 30, 60)
    a = sp.coo_array((whole(60, rng), places), shape=(9000, 30)).asformat(layout)
    for n in (1, 3, 35):
        for _again in range(2):
            b, out = whole((30, n), rng), Guarded((9000, n), "float32")
            pk.matmul(a, b, out=out.array, impl=impl)
            assert np.array_equal(out.result(), a @ b)


@pytest.mark.parametrize(
    ("rows", "columns"),
    [
        ([1, 1, 3], [0, 2, 1]),
        ([1, 1, 3], [2, 2, 1]),
        ([1, 1, 3], [2, 0, 1]),
        ([3, 1, 1], [0, 1, 2]),
    ],
)
def test_coo_in_any_order_multiplies_a_sparse_matrix(rows, columns):
    a = sp.coo_array((np.float32([1, 2, 4]), (rows, columns)), shape=(5, 3))
    b = sp.csr_array(np.arange(1, 10, dtype="f4").reshape(3, 3))
    for found in (pk.matmul(a, b, impl="serial"), pk.sspaddmm(a, a, b.toarray(), 0, impl="serial")):
        assert np.array_equal(found.toarray(), a.toarray() @ b.toarray())
    alone = pk.sspaddmm(a, a, b.toarray(), 1, 0, impl="serial")
    assert np.array_equal(alone.toarray(), a.toarray())
    assert not np.shares_memory(alone.data, a.data)


def test_a_few_rows_among_very_many_groups():
    x, groups = np.arange(12.0).reshape(4, 3), np.array([7, 999_999, 7, 0])
    sums = pk.sum_by(x, groups)
    assert (sums.shape, np.count_nonzero(sums.any(axis=1))) == ((1_000_000, 3), 3)
    assert sums[[0, 7, 999_999]].tolist() == [[9, 10, 11], [6, 8, 10], [3, 4, 5]]
    with pytest.raises(IndexError, match=r"groups\[1\] is 999999"):
        pk.sum_by(x, groups, 900_000)


@pytest.mark.parametrize("block", [1, 2])
def test_blocks_on_either_side_and_again(block):
    dense = np.arange(24.0).reshape(4, 6) % 5
    a, right, left = sp.bsr_array(dense, blocksize=(block,) * 2), np.ones(6), np.ones(4)
    for _ in range(2):
        assert pk.matmul(a, right).tolist() == (dense @ right).tolist()
        assert pk.matmul(left, a).tolist() == (left @ dense).tolist()
        assert pk.matmul(a, a.T).toarray().tolist() == (dense @ dense.T).tolist()
    assert pk.explain(pk.matmul, left, a).impl != "scipy"


@pytest.mark.parametrize(("block", "columns"), [((3, 3), ()), ((1, 2), (3,)), ((4, 1), (70,))])
def test_blocks_are_read_where_they_lie(block, columns):
    rng = np.random.default_rng(0)
    full, b = whole((600, 300), rng, 0.05), whole((300, *columns), rng)
    a, c = sp.bsr_array(full, blocksize=block), whole((600, *columns), rng)
    for _ in range(2):
        out = Guarded(c.shape, "float32")
        pk.addmm(c, a, b, 2, 3, out.array, impl="parallel")
        assert np.array_equal(out.result(), 2 * c + 3 * (full @ b))
    a.indices[-1] = 300 // block[1]
    out.array[...] = 7
    with pytest.raises(ValueError, match="out of range"):
        pk.addmm(c, a, b, 2, 3, out.array, impl="parallel")
    assert (out.result() == 7).all()


@pytest.mark.parametrize(("block", "rows"), [((3, 3), ()), ((2, 1), (3,)), ((1, 4), (18,))])
def test_blocks_on_the_right_are_read_where_they_lie(block, rows):
    rng = np.random.default_rng(0)
    full, x = np.triu(whole((600, 300), rng, 0.2)), whole((*rows, 600), rng)
    a, c = sp.bsr_array(full, blocksize=block), whole((*rows, 300), rng)
    for _ in range(2):
        assert np.array_equal(pk.addmm(c, x, a, 2, 3, impl="parallel"), 2 * c + 3 * (x @ full))
    a.indices[-1], out = 300 // block[1], np.full_like(c, 7)
    with pytest.raises(ValueError, match="out of range"):
        pk.addmm(c, x, a, 2, 3, out, impl="parallel")
    assert (out == 7).all()


@pytest.mark.each_target
def test_one_plan_serves_coo_in_the_order_of_its_rows_and_in_any_other():
    pk.set_num_threads(3)
    rng = np.random.default_rng(0)
    rows = np.sort(np.append(rng.integers(5, 400, 3000) * 2, [77] * 40_000)).astype("i4")
    columns, values = rng.integers(0, 50, len(rows), "i4"), whole(len(rows), rng)
    b, out = whole(50, rng), np.empty(900, "f4")
    for place, row in [(0, 0), (-1, 899), (70, 0), (-2, 3), (20_000, 899), (0, 1)]:
        own = rows.copy()
        own[place] = row
        a = sp.coo_array((values, (own, columns)), shape=(900, 50))
        assert np.array_equal(pk.matmul(a, b, out, impl="parallel"), a @ b)
    for place, row in [(0, -1), (-1, 900), (slice(30_000, 30_100), 2**31 - 1), (99, -(2**31))]:
        a.row[:], out[:] = rows, 7
        a.row[place] = row
        with pytest.raises(ValueError, match="out of range"):
            pk.matmul(a, b, out, impl="parallel")
        assert (out == 7).all()


@pytest.mark.parametrize("layout", ["csc", "coo"])
def test_a_wide_result_and_a_matrix_that_several_threads_turn(layout):
    pk.set_num_threads(3)
    rng, m = np.random.default_rng(0), caches().l2 // 30
    places = rng.integers(0, m, 60_000, "i4"), rng.integers(0, 200, 60_000, "i4")
    a = sp.coo_array((whole(60_000, rng), places), shape=(m, 200)).asformat(layout)
    b, out = whole((200, 40), rng), np.empty((m, 40), "f4")
    assert np.array_equal(pk.matmul(a, b, out), a @ b)
    assert np.array_equal(pk.matmul(b.T, a.T), b.T @ a.T)
    assert_is_canonical(pk.matmul(a.T, sp.csr_array(out[:, :3])), a.T @ out[:, :3])
    (a.row if layout == "coo" else a.indices)[-1], out[:] = m, 7
    with pytest.raises(ValueError, match="out of range"):
        pk.matmul(a, b, out)
    assert (out == 7).all()


@pytest.mark.parametrize("column", [-1, 300, -(2**31), 2**31 - 1])
def test_a_wrong_column_of_the_right_matrix_is_refused(column):
    a, b = sp.eye_array(300, format="csr"), sp.eye_array(300, format="csr")
    b.indices[250] = column
    with pytest.raises(ValueError, match=rf"indices\[250\] is {column}"):
        pk.matmul(a, b, impl="parallel")


def test_the_sign_of_a_sum_that_underflows_is_the_same_on_any_thread_count():
    a, b = sp.eye_array(10_000, format="csc") * 1e-200, np.full(10_000, -1e-200)
    pk.set_num_threads(3)
    assert pk.matmul(a, b, impl="serial").tobytes() == pk.matmul(a, b, impl="parallel").tobytes()


@pytest.mark.parametrize("k", [31, 32, 33, 1000])
def test_columns_that_are_mostly_empty(k):
    columns = np.int32([0, k // 2, k - 1])
    a = sp.csc_array((np.float32([1, 2, 4]), (np.int32([1, 0, 1]), columns)), shape=(2, k))
    assert pk.matmul(a, np.arange(k, dtype="f4")).tolist() == [k // 2 * 2, 4 * (k - 1)]


def test_several_long_rows_are_weighed_in_place():
    rng = np.random.default_rng(0)
    full = rng.integers(1, 4, (5, 40_000)).astype("f4") * np.float32([[1], [0], [1], [1], [0]])
    b, c = whole((40_000, 3), rng), whole((5, 3), rng)
    for _ in range(2):
        found = pk.addmm(out := c.copy(), sp.csr_array(full), b, -2, 3, out, impl="parallel")
        assert np.array_equal(found, 3 * (full @ b) - 2 * c)


def assert_is_canonical(found, expected):
    found.check_format(full_check=True)
    assert np.array_equal(found.indices, expected.nonzero()[1])
    assert np.array_equal(found.toarray(), expected)


@pytest.mark.each_target
@pytest.mark.parametrize(
    ("n", "density"), [(70, 0.5), (3000, 0.002), (40_000, 0.0004), (3000, 0.1)]
)
def test_rows_of_any_length_come_out_sorted_and_without_zeros(n, density):
    pk.set_num_threads(3)
    rng = np.random.default_rng(0)
    a, b = whole((300, 20), rng, 0.3), whole((20, n), rng, density)
    assert_is_canonical(pk.matmul(sp.csr_array(a), sp.csr_array(b), impl="parallel"), a @ b)


@pytest.mark.parametrize(("left", "right"), [((2, 3), (3, 4)), ((1, 2), (2, 1)), ((2, 3), (2, 4))])
def test_two_matrices_of_blocks(left, right):
    rng = np.random.default_rng(0)
    a, b = whole((200, 60), rng, 0.05), whole((60, 400), rng, 0.02)
    operands = sp.bsr_array(a, blocksize=left), sp.bsr_array(b, blocksize=right)
    assert_is_canonical(pk.matmul(*operands, impl="parallel"), a @ b)
    operands[1].indices[0] = 400 // right[1]
    with pytest.raises(ValueError, match="out of range"):
        pk.matmul(*operands)


@pytest.mark.parametrize("layout", ["csc", "csr", "coo"])
@pytest.mark.parametrize("density", [0.002, 0.3])
def test_a_matrix_by_columns_gives_a_whole_matrix_by_rows(density, layout):
    rng = np.random.default_rng(0)
    a, b = whole((40, 900), rng, 0.3), whole((900, 30), rng, density)
    right = sp.csc_matrix(b).asformat(layout)
    first, second = (pk.matmul(sp.csc_matrix(x), right) for x in (a, -a))
    for found, expected in [(first, a @ b), (second, -a @ b)]:
        assert type(found) is sp.csr_matrix
        assert_is_canonical(found, expected)
