"""Cases for `matmul`, `addmm` and `sspaddmm`, dense and sparse."""

import math
import warnings

import numpy as np
import scipy.sparse as sp

import perfkit as pk
from tests.ops.properties.checking import Case, assert_within
from tests.ops.properties.drawing import HUGE_BYTES, Operand
from tests.ops.properties.pointwise import FLOATS, wider

PRODUCT_EPSILONS = 16
THIN = 8
FORMATS = ("csr",) * 7 + ("csc", "csc", "coo", "coo", "bsr", "dia", "lil", "dok")


def _factors(draw):
    """beta and alpha. Those for small integers keep the result exact."""
    beta = draw.pick(0, 1, 1, -2, 0.5 if draw.whole else 0.3)
    return beta, draw.pick(*[1] * 4, -1, 0.5, 2 if draw.whole else -1.7, 1 if draw.large else 0)


def _verifier(draw, product, terms, c, beta, alpha, dtype):
    """For beta·c + alpha·product. What has a factor of 0 is left out, NaN and all."""
    exact = bound = np.zeros(np.shape(product), np.longdouble)
    with np.errstate(all="ignore"):
        if alpha:
            exact, bound = exact + alpha * product, bound + abs(alpha) * terms
        if beta:
            exact, bound = exact + beta * wider(c), bound + abs(beta * wider(c))
        bound = 0 if draw.whole else PRODUCT_EPSILONS * np.finfo(dtype).eps * bound
    return lambda actual, own: assert_within(actual, exact, bound, dtype)


def _product_case(draw, operands, pair, product, terms, dtype, **options):
    """As `matmul` or as `addmm`. `pair` makes a and b from the other operands."""
    shape, note = np.shape(product), options.pop("note", "")
    operands = {**operands, "out": draw.output(shape, dtype)}
    function, c, (beta, alpha) = pk.matmul, None, (0, 1)
    if options.pop("adds", True) and draw.chance(0.55):
        function, c, (beta, alpha) = pk.addmm, 2.0, _factors(draw)
        if draw.chance(0.9):
            own = draw.broadcasting_to(shape) if draw.chance(0.3) else shape
            specials = (np.nan, np.inf) if beta == 0 or draw.chance(0.1) else ()
            narrower = draw.pick(*[dtype] * 7, "float32")
            operands["c"] = draw.operand(draw.numbers(own, narrower, specials))
            c = operands["c"].values

    def arguments(c=c, **others):
        a, b = pair(**others)
        return ((a, b) if function is pk.matmul else (c, a, b, beta, alpha)), {}

    verify = _verifier(draw, product, terms, c, beta, alpha, dtype)
    note = f"{note} {beta=} {alpha=}"
    return Case(function, operands, arguments, verify, ordered_by_layout=True, note=note, **options)


def _dense_sizes(rule, draw):
    if rule == "matmul":
        m, n, k = draw.shape(draw.amount(1e6, 2e7 if draw.whole else 4e6), 3)
        if draw.huge:
            m, n, k = draw.near(2000), draw.near(60), draw.near(1500)
        return max(m, THIN + draw.between(1, 30)), max(n, THIN + draw.between(1, 30)), k
    size = HUGE_BYTES / 16 if draw.huge else draw.amount(150_000, 600_000)
    long, k = draw.shape(size, 2)
    if rule == "matmul-thin":
        return *(max(long, 2), draw.between(2, THIN))[:: draw.pick(1, -1)], k
    return (long, 1, k) if rule == "matvec" else (1, max(long, 2), k)


def dense(rule, draw):
    dtype = np.dtype(draw.pick(*FLOATS))
    m, n, k = _dense_sizes(rule, draw)
    k = min(k, int(3e7 if draw.whole else 1e7) // max(m * n, 1) + 1) if not draw.huge else k
    batch = draw.shape(12, draw.between(1, 2)) if m * n * k < 1e5 and draw.chance(0.25) else ()
    a_batch, b_batch = (draw.pick(batch, draw.broadcasting_to(batch)) for _ in "ab")
    a_shape = (k,) if m == 1 and draw.chance(0.6) else (*a_batch, m, k)
    b_shape = (k,) if n == 1 and draw.chance(0.6) else (*b_batch, k, n)
    specials = (np.nan, np.inf, -np.inf) if draw.chance(0.15) else ()
    dtypes = [dtype, draw.pick(*[dtype] * 9, "float32")][:: draw.pick(1, -1)]
    a, b = (
        draw.operand(draw.numbers(shape, own, specials))
        for shape, own in zip((a_shape, b_shape), dtypes, strict=True)
    )
    precise = np.longdouble if dtype == np.float64 and not draw.whole else np.float64
    x, y = a.values.astype(precise), b.values.astype(precise)
    with np.errstate(all="ignore"):
        product, terms = x @ y, abs(x).astype(float) @ abs(y).astype(float)
    return _product_case(draw, {"a": a, "b": b}, lambda a, b: (a, b), product, terms, dtype)


class Sparse:
    """A random matrix whose arrays are operands, named `prefix` and the attribute."""

    def __init__(self, draw, prefix, shape, entries, dtype, index, layout, long_row=False):
        self._prefix, self._shape, self.layout = prefix, shape, layout
        self._kind = getattr(sp, f"{layout}_{draw.pick('array', 'array', 'matrix')}")
        m, k = shape
        entries = round(entries) if m and k else 0
        if layout in ("dia", "lil", "dok", "bsr"):
            entries = min(entries, 300 if layout != "dia" or max(shape) < 2000 else 10)
        # From even rows to a few long ones among many that are empty.
        rows = (draw.rng.random(entries) ** draw.pick(1, 1, 3, 12) * m).astype(int)
        rows = draw.rng.permutation(m)[rows] if draw.chance(0.5) else rows
        if long_row:
            rows[: draw.pick(32_768, 32_769, 36_864, 36_865, 50_000)] = draw.pick(0, m // 2, m - 1)
        columns = draw.rng.integers(0, max(k, 1), entries)
        columns[:2] = [k - 1, 0][:entries]  # they reach the rows of b that lie next to the guards
        values = draw.numbers((entries,), dtype)
        if layout in ("csr", "csc"):
            major, minor = (rows, columns) if layout == "csr" else (columns, rows)
            order = np.lexsort((minor, major) if draw.chance(0.3) else (major,))
            starts = np.searchsorted(major[order], np.arange(shape[layout == "csc"] + 1))
            arrays = {"indptr": starts, "indices": minor[order], "data": values[order]}
        else:
            arrays = {"row": rows, "col": columns, "data": values}
        self.entries = sp.coo_array((wider(values), (rows, columns)), shape)
        if layout not in ("csr", "csc", "coo"):
            arrays = self._convert(draw, sp.coo_array((values, (rows, columns)), shape))
        self.operands = {}
        for name, x in arrays.items():
            x = x if name == "data" else x.astype(index)
            strided = x.ndim == 1 and draw.chance(0.08)
            operand = draw.operand(x, repeats=False) if strided else Operand(x, x.strides)
            self.operands[prefix + name] = operand

    def _convert(self, draw, coo):
        options = {}
        if self.layout == "bsr":
            options["blocksize"] = tuple(math.gcd(n, draw.pick(1, 2, 6)) for n in self._shape)
        with warnings.catch_warnings(action="ignore", category=sp.SparseEfficiencyWarning):
            self._whole = self._kind(coo, **options)
        stored = self._whole.tocoo(copy=True)
        self.entries = sp.coo_array((wider(stored.data), stored.coords), self._shape)
        names = {"bsr": ("indptr", "indices", "data"), "dia": ("offsets", "data")}
        return {name: getattr(self._whole, name).copy() for name in names.get(self.layout, ())}

    @property
    def sizes(self):
        """The entries' magnitudes. SciPy's `abs` would add the duplicates first."""
        return sp.coo_array((abs(self.entries.data), self.entries.coords), self._shape)

    def damage(self, draw):
        """Point one index outside its array. Returns whether there was one."""
        name = draw.pick(*[name for name in self.operands if name != f"{self._prefix}data"])
        x = self.operands[name].values
        minor = self._shape[self.layout == "csr" or name.endswith("col")]
        beyond = self.entries.nnz + 1 if name.endswith("indptr") else minor
        if x.size:
            limits = np.iinfo(x.dtype)
            place = draw.pick(0, x.size - 1, draw.between(0, x.size - 1))
            x[place] = draw.pick(beyond, beyond, -1, limits.max, limits.min)
        return bool(x.size)

    def built(self, arrays):
        """Around the very arrays, which SciPy's constructors would check, narrow and copy."""
        own = {name.removeprefix(self._prefix): arrays[name] for name in self.operands}
        if self.layout in ("csr", "csc", "coo"):
            matrix = self._kind(self._shape, dtype=own["data"].dtype)
        else:
            matrix = self._whole.copy()
        if self.layout == "coo":
            own["coords"], matrix.has_canonical_format = (own.pop("row"), own.pop("col")), False
        vars(matrix).update(own)
        return matrix


def _sparse_kind(draw, rule):
    """The dtypes of values and indices, the dense operand's columns, and whether to add c."""
    narrow, wide = ("float32", "int32"), ("float64", "int64")
    if rule == "spmv":
        mixed = [("float32", "int64", 1, True), ("float64", "int32", 1, True)]
        return draw.variant([(*narrow, 1, False), (*wide, 1, False)], [(*narrow, 1, True)], mixed)
    quick = [(*narrow, 3, True), (*narrow, 17, True), (*narrow, 8, False)]
    fenced = [(*wide, 33, False), (*narrow, 130, False), (*narrow, 7, False)]
    n = draw.pick(draw.between(2, 9), draw.near(draw.rng.uniform(8, 140)) or 2)
    return draw.variant(quick, fenced, [(*draw.pick(narrow, wide), n, draw.chance(0.4))] * 6)


def _sparse_sizes(draw, n, layout):
    long_row = draw.large and layout in ("csr", "csc", "coo") and n <= 17 and draw.chance(0.4)
    entries = draw.between(52_000, 70_000) if long_row else draw.amount(60_000, 300_000) / n
    m = draw.near(max(1, entries / draw.pick(0.5, 2, 3, 7, 9, 40, 500)))
    return min(m, 200_000 // n), draw.near(2 ** draw.rng.uniform(0, 11)), entries, long_row


def sparse(rule, draw):
    dtype, index, n, adds = _sparse_kind(draw, rule)
    layout, on_left = draw.pick(*FORMATS), draw.chance(0.75)
    m, k, entries, long_row = _sparse_sizes(draw, n, layout)
    shape = (m, k) if on_left else (k, m)
    a = Sparse(draw, "a_", shape, entries, dtype, index, layout, long_row)
    # Other formats' conversions differ in which zeros they store.
    plain = layout in ("csr", "csc", "coo")
    specials = [np.nan] if plain and draw.chance(0.15) else ()
    b_shape = (k,) if n == 1 and draw.chance(0.6) else (k, n) if on_left else (n, k)
    b = draw.operand(draw.numbers(b_shape, dtype, specials))
    x, left = wider(b.values), (a.entries, a.sizes) if on_left else (a.entries.T, a.sizes.T)
    columns = (x if on_left else x.T).reshape(k, n)
    product, terms = (
        (y if on_left else y.T).reshape((m,) if x.ndim == 1 else (m, n) if on_left else (n, m))
        for y in (left[0].tocsr() @ columns, left[1] @ abs(columns))  # COO would skip stored zeros
    )
    refusal = ValueError if plain and draw.chance(0.1) and a.damage(draw) else None

    def pair(b, **arrays):
        return (a.built(arrays), b)[:: 1 if on_left else -1]

    return _product_case(
        draw, {**a.operands, "b": b}, pair, product, terms, np.dtype(dtype),
        adds=adds, refusal=refusal, note=f"{layout}{shape} {on_left=}",
    )  # fmt: skip


def sspaddmm(draw):
    dtype, index, n, _ = _sparse_kind(draw, draw.pick("spmv", "spmm", "spmm", "spmm"))
    layout, c_layout = draw.pick(*FORMATS), draw.pick(*FORMATS)
    m, k, entries, long_row = _sparse_sizes(draw, n, layout)
    a = Sparse(draw, "a_", (m, k), entries, dtype, index, layout, long_row)
    c = Sparse(draw, "c_", (m, n), m * n * draw.pick(0, 0.02, 0.3, 1.5), dtype, index, c_layout)
    (beta, alpha), b = _factors(draw), draw.operand(draw.numbers((k, n), dtype))
    target = draw.pick(None, None, "new", "c" if c_layout == "csr" else None)
    with np.errstate(all="ignore"):
        exact = alpha * (a.entries @ wider(b.values)) + beta * c.entries.toarray()
        terms = abs(alpha) * (a.sizes @ abs(wider(b.values))) + abs(beta) * c.sizes.toarray()

    def arguments(b, **arrays):
        addend = c.built(arrays)
        out = {None: None, "new": sp.csr_array((m, n), dtype=dtype), "c": addend}[target]
        return (addend, a.built(arrays), b, beta, alpha), {"out": out}

    def results(returned, arguments):
        assert (returned.format, returned.shape) == ("csr", (m, n))
        return [returned.data, returned.indices, returned.indptr]

    def verify(values, columns, starts, own):
        matrix = sp.csr_array((values, columns, starts), (m, n))
        matrix.check_format()
        assert matrix.has_canonical_format
        check(matrix.toarray(), own)

    check = _verifier(draw, exact, terms, None, 0, 1, np.dtype(dtype))
    note = f"{c_layout} + {layout}{m, k} {beta=} {alpha=} out={target}"
    operands = {**a.operands, **c.operands, "b": b}
    return Case(pk.sspaddmm, operands, arguments, verify, results, note=note)


def two_sparse(draw):
    dtype, index, most = draw.variant(
        [("float32", "int32", 4000)], [("float64", "int64", 200_000)], [("float32", "int32", 10**6)]
    )
    m, k, entries, _ = _sparse_sizes(draw, 8, "")
    n, (left, right) = draw.between(most // 2, most), (draw.pick("csr", "csc", "coo") for _ in "ab")
    a = Sparse(draw, "a_", (m, k), entries, dtype, index, left)
    b = Sparse(draw, "b_", (k, n), k * draw.pick(0.5, 3, 9), dtype, index, right)
    exact, terms = a.entries.tocsr() @ b.entries.tocsr(), a.sizes @ b.sizes

    def verify(values, columns, starts, own):
        matrix = sp.csr_array((values, columns, starts), (m, n))
        matrix.check_format()
        assert matrix.has_canonical_format
        assert values.all()
        assert ((abs(matrix - exact) - 200 * np.finfo(dtype).eps * terms).data <= 0).all()

    return Case(
        pk.matmul, {**a.operands, **b.operands}, lambda **own: ((a.built(own), b.built(own)), {}),
        verify, lambda returned, _: [returned.data, returned.indices, returned.indptr],
        note=f"{left}{m, k} by {right}{k, n}",
    )  # fmt: skip
