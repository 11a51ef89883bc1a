"""Matrix Market: from a file's entries to the whole matrix."""

import io
from contextlib import closing
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from perfkit._formats.matrices.entries import Entries
from perfkit._formats.matrices.header import Header, read_header
from perfkit._formats.matrices.text import Text


def read_market(file: io.BufferedReader) -> Any:
    with closing(Text(file)) as text:
        header = read_header(text)
        entries = Entries(text, header)
    if header.symmetry == "skew-symmetric" and header.field == "integer":
        for at in np.flatnonzero(entries.values == -(2**63))[:1]:
            entries.refuse(int(at), "the value's negative does not fit a 64-bit integer")
    return _sparse(header, entries) if header.sparse else _dense(header, entries.values)


def _mirrored(values: NDArray[Any], symmetry: str) -> NDArray[Any]:
    if symmetry == "skew-symmetric":
        return -values
    return values.conj() if symmetry == "hermitian" else values


def _dense(header: Header, values: NDArray[Any]) -> NDArray[Any]:
    if header.symmetry == "general":
        return np.ascontiguousarray(values.reshape((*header.shape, 1)[:2], order="F"))
    matrix = np.zeros(header.shape, values.dtype)
    columns, rows = np.triu_indices(len(matrix), int(header.symmetry == "skew-symmetric"))
    matrix[columns, rows] = _mirrored(values, header.symmetry)
    matrix[rows, columns] = values
    return matrix


def _sparse(header: Header, entries: Entries) -> Any:
    values, rows = entries.values, entries.indices[0]
    columns = entries.indices[1] if len(header.shape) == 2 else np.zeros_like(rows)
    if header.symmetry != "general":
        _check_triangle(header, entries)
        off = rows != columns
        values = np.concatenate([values, _mirrored(values[off], header.symmetry)])
        rows, columns = np.concatenate([rows, columns[off]]), np.concatenate([columns, rows[off]])
    shape = (*header.shape, 1)[:2]
    matrix = scipy.sparse.csr_array((values, (rows, columns)), shape=shape)
    if values.dtype.kind == "i" and matrix.nnz < len(values):
        sums = scipy.sparse.csr_array((values.astype(float), (rows, columns)), shape=shape)
        if (abs(sums.data - matrix.data) > 2.0**63).any():
            raise ValueError("duplicate entries add up to more than a 64-bit integer holds")
    return matrix


def _check_triangle(header: Header, entries: Entries) -> None:
    rows, columns = entries.indices
    if header.symmetry == "skew-symmetric":
        for at in np.flatnonzero((rows == columns) & (entries.values != 0))[:1]:
            entries.refuse(int(at), "the diagonal of a skew-symmetric matrix must be zero")
    lower, upper = rows > columns, rows < columns
    if not (lower.any() and upper.any()):
        return
    # An entry that is given on both sides would be doubled by mirroring.
    pairs = np.maximum(rows, columns).astype(np.int64) * header.shape[0] + np.minimum(rows, columns)
    for at in np.flatnonzero(upper & np.isin(pairs, pairs[lower]))[:1]:
        twin = entries.line_of(int(np.argmax(lower & (pairs == pairs[at]))))
        entries.refuse(
            int(at),
            f"this entry mirrors the one on line {twin}, but a {header.symmetry} file holds only "
            "one triangle; if it lists the whole matrix, change the banner to general",
        )
