"""Any SciPy format as checked CSR arrays. The caller's matrix is only ever read."""

import sys
from typing import Any, NamedTuple

import numpy as np

from perfkit._kernels.sparse.assembly import compressor, row_finder, transposer
from perfkit._kernels.sparse.structure import matrix_checker
from perfkit._ops.checks import name_of
from perfkit._runtime import pool

_ARE_SPARSE: dict[type, bool] = {}  # SciPy's own test takes a microsecond
_PART_ENTRIES = 16_384
_INT32_MAX = np.iinfo(np.int32).max


class Compressed(NamedTuple):
    """The arrays of a CSR matrix: contiguous, with one index type, but not yet walked."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def check(self, width: int) -> None:
        entries = min(len(self.columns), len(self.values))
        is_sound = matrix_checker(name_of(self.starts.dtype)).call
        if not is_sound(self.starts, self.columns, len(self.starts) - 1, entries, width):
            raise self.fault(width)

    def widened(self) -> "Compressed":
        starts, columns = (np.asarray(x, np.int64) for x in self[:2])
        return Compressed(starts, columns, self.values)

    def transposed(self, width: int, thread_mode: int) -> "Compressed":
        """Of arrays that have passed their check. Each new row comes out sorted."""
        rows, entries = len(self.starts) - 1, int(self.starts[-1])
        own = self if rows < _INT32_MAX else self.widened()
        index = own.starts.dtype
        new = Compressed(
            *map(np.empty, (width + 1, entries, entries), (index, index, own[2].dtype))
        )
        # Each part counts for every column, which must not outweigh its entries.
        parts = max(1, min(thread_mode & pool.THREADS, entries // max(2 * width, _PART_ENTRIES)))
        pool.prepare()
        transpose = transposer(name_of(self.values.dtype), name_of(index)).call
        transpose(own, new, np.zeros((parts, width), index), rows, thread_mode)
        return new

    def fault(self, width: int) -> ValueError:
        """Why the arrays failed their check."""
        starts, entries = self.starts, min(len(self.columns), len(self.values))
        falls = np.flatnonzero(starts[1:] < starts[:-1])
        if starts[0] != 0:
            return _broken(f"indptr starts at {starts[0]}, not 0")
        if len(falls):
            i = falls[0]
            return _broken(f"indptr falls from {starts[i]} to {starts[i + 1]} at position {i + 1}")
        if starts[-1] > entries:
            return _broken(f"indptr ends at {starts[-1]}, but there are {entries} entries")
        return _outside("indices", self.columns[: starts[-1]], width) or _broken("it changed")


def is_sparse(x: Any) -> bool:
    if (found := _ARE_SPARSE.get(type(x))) is None:
        sparse = sys.modules.get("scipy.sparse")
        found = sparse is not None and bool(sparse.issparse(x))
        if found or type(x) is np.ndarray:
            _ARE_SPARSE[type(x)] = found
    return found


def format_of(matrix: Any) -> str:
    """Blocks of one entry, which SciPy chooses for most matrices, are stored as in CSR."""
    is_csr = matrix.format == "bsr" and np.shape(matrix.data)[1:] == (1, 1)
    return "csr" if is_csr else str(matrix.format)


def compressed_arrays(matrix: Any, dtype: Any) -> Compressed:
    """Of a 2-D CSR or BSR matrix, or of a CSC matrix's transpose. Copied only if need be."""
    starts, columns, values = map(np.asarray, (matrix.indptr, matrix.indices, matrix.data))
    block: tuple[int, ...] = ()
    lines = matrix.shape[matrix.format == "csc"]
    if matrix.format == "bsr":
        block = values.shape[1:]
        if len(block) != 2 or 0 in block or lines % block[0] or matrix.shape[1] % block[1]:
            raise _broken(f"data has shape {values.shape}, so its blocks do not fill the matrix")
        lines //= block[0]
    if starts.shape != (lines + 1,):
        raise _broken(f"indptr has shape {starts.shape}, but ({lines + 1},) is needed")
    if columns.ndim != 1 or columns.shape + block != values.shape:
        raise _broken(f"indices has shape {columns.shape}, but data has shape {values.shape}")
    values = values[:, 0, 0] if block == (1, 1) else values
    index = _index_type(starts, columns)
    return Compressed(*map(np.ascontiguousarray, (starts, columns, values), (index, index, dtype)))


def entry_arrays(matrix: Any, dtype: Any) -> tuple[np.ndarray, ...]:
    """As `compressed_arrays`, the rows, columns and values of a 2-D COO matrix."""
    rows, columns, values = arrays = tuple(map(np.asarray, (*matrix.coords, matrix.data)))
    if values.ndim != 1 or not rows.shape == columns.shape == values.shape:
        raise _broken(
            f"row, col and data have shapes {rows.shape}, {columns.shape}, {values.shape}"
        )
    index = _index_type(rows, columns)
    return tuple(map(np.ascontiguousarray, arrays, (index, index, dtype)))


def as_rows(matrix: Any, dtype: Any, thread_mode: int, summed: bool = False) -> Compressed:
    """CSR arrays. Those of a CSR matrix are its own and unchecked, unless `summed` is asked."""
    if format_of(matrix) == "csr" and not summed:
        return compressed_arrays(matrix, dtype)
    if matrix.format == "csc" and not summed:
        (by_columns := compressed_arrays(matrix, dtype)).check(matrix.shape[0])
        return by_columns.transposed(matrix.shape[0], thread_mode)
    if matrix.format == "bsr" and not summed:
        return compressed_arrays(checked(matrix).tocsr(), dtype)
    rows, columns, values = entries_of(matrix)
    (m, width), count = matrix.shape, len(values)
    index = np.dtype(np.int32 if max(m, width, count) < _INT32_MAX else np.int64)
    coo = tuple(map(np.ascontiguousarray, (rows, columns, values), (index, index, dtype)))
    starts = np.zeros(m + 1, index)
    if row_finder(name_of(index)).call(*coo[:2], starts, count, m):
        return Compressed(starts, *coo[1:])
    csr = (starts, np.empty(count, index), np.empty(count, dtype))
    compress = compressor(name_of(np.dtype(dtype)), name_of(index)).call
    kept = compress(coo, csr, np.zeros(width, index), count, m)
    return Compressed(csr[0], csr[1][:kept], csr[2][:kept])


def as_columns(matrix: Any, dtype: Any, thread_mode: int) -> Compressed:
    """As `as_rows`, of the transpose."""
    if matrix.format == "csc":
        return compressed_arrays(matrix, dtype)
    (by_rows := as_rows(matrix, dtype, thread_mode)).check(matrix.shape[1])
    return by_rows.transposed(matrix.shape[1], thread_mode)


def entries_of(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The checked rows, columns and values of a 2-D matrix in any format."""
    if matrix.format in ("csr", "csc"):
        by_column = matrix.format == "csc"
        starts, minor, values = arrays = compressed_arrays(matrix, None)
        arrays.check(matrix.shape[not by_column])
        major = np.repeat(np.arange(len(starts) - 1, dtype=starts.dtype), np.diff(starts))
        minor, values = minor[: len(major)], values[: len(major)]
        return (minor, major, values) if by_column else (major, minor, values)
    if matrix.format != "coo":
        return entries_of(converted(matrix))
    rows, columns, values = entry_arrays(matrix, None)
    if fault := _outside("row", rows, matrix.shape[0]) or _outside("col", columns, matrix.shape[1]):
        raise fault
    return rows, columns, values


def as_matrix(x: Any, as_row: bool) -> Any:
    """A sparse vector as one row or column."""
    if x.ndim == 2:
        return x
    from scipy.sparse import coo_array

    if x.ndim != 1:
        raise ValueError(f"a sparse operand must have one or two axes, got shape {x.shape}")
    if x.format == "csr":
        starts, places, values = arrays = compressed_arrays(_OneRow(x), None)
        arrays.check(x.shape[0])
        places, values = places[: starts[-1]], values[: starts[-1]]
    else:
        (places,), values = (coo := x.tocoo()).coords, coo.data
    row = coo_array((values, (np.zeros_like(places), places)), shape=(1, x.shape[0]))
    return row if as_row else row.T


class _OneRow:
    def __init__(self, vector: Any) -> None:
        self.indptr, self.indices, self.data = vector.indptr, vector.indices, vector.data
        self.format, self.shape = "csr", (1, *vector.shape)


def checked(matrix: Any) -> Any:
    """The matrix in a form that SciPy's own kernels, which check nothing, can safely take."""
    if matrix.format in ("csr", "csc"):
        compressed_arrays(matrix, None).check(matrix.shape[matrix.format == "csr"])
    elif matrix.format == "coo":
        entries_of(matrix)
    elif matrix.format == "bsr":
        compressed_arrays(matrix, None).check(matrix.shape[1] // matrix.blocksize[1])
    else:
        return checked(converted(matrix))
    return matrix


def converted(matrix: Any) -> Any:
    """By SciPy, after checking what its compiled conversions take on trust."""
    if matrix.format == "lil":
        lengths = [list(map(len, lists)) for lists in (matrix.rows, matrix.data)]
        if lengths[0] != lengths[1] or len(lengths[0]) != matrix.shape[0]:
            raise _broken("its lists of rows and of data differ in length")
        return matrix.tocsr()
    if matrix.format == "dia" and np.shape(matrix.data)[:1] != np.shape(matrix.offsets):
        raise _broken("it has not one offset for each diagonal")
    return (checked(matrix) if matrix.format == "bsr" else matrix).tocoo()


def _index_type(*arrays: np.ndarray) -> Any:
    if all(x.dtype == np.int32 for x in arrays):
        return np.int32
    for x in arrays:
        if x.dtype.kind not in "iu":
            raise _broken(f"its indices have dtype {x.dtype}")
    return np.int32 if all(np.can_cast(x.dtype, np.int32) for x in arrays) else np.int64


def _outside(name: str, indices: np.ndarray, length: int) -> ValueError | None:
    if not indices.size or (indices.min() >= 0 and indices.max() < length):
        return None
    p = np.flatnonzero((indices < 0) | (indices >= length))[0]
    return _broken(f"{name}[{p}] is {indices[p]}, which is out of range for length {length}")


def _broken(cause: str) -> ValueError:
    return ValueError(f"the sparse matrix is broken: {cause}")
