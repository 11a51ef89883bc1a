"""SciPy's sparse .npz. Its own loader trusts the indices, and bad ones crash its conversions."""

import io
import math
import tokenize
import zipfile
import zlib
from typing import IO, Any

import numpy as np
import scipy.sparse
from numpy.lib import format as npy
from numpy.typing import NDArray

from perfkit._formats.matrices import limits

_NAMES = ("format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, UnicodeError)
# NumPy reads an array's header as Python source.
_BAD_HEADER = (ValueError, TypeError, SyntaxError, tokenize.TokenError)


class _Arrays(dict[str, NDArray[Any]]):
    def __missing__(self, name: str) -> NDArray[Any]:
        raise ValueError(f"the archive has no {name!r}; write it with scipy.sparse.save_npz")

    def integers(self, name: str, ndim: int = 1) -> NDArray[Any]:
        array = self[name]
        if array.dtype.kind not in "iu" or array.ndim != ndim:
            raise ValueError(f"{name!r} must hold integers in {ndim} dimension(s)")
        return array


def read_npz(file: io.BufferedReader) -> Any:
    try:
        arrays = _unpack(file)
    except _DAMAGE as error:
        raise ValueError(f"the zip archive is cut short or damaged ({error!s:.200})") from None
    if arrays["format"].size != 1 or arrays["format"].dtype.kind not in "SU":
        raise ValueError("'format' must hold one name, such as csr")
    layout = arrays["format"].item()
    layout = layout.decode("ascii", "replace") if isinstance(layout, bytes) else layout
    shape = tuple(arrays.integers("shape").tolist())
    if len(shape) != 2 or min(shape) < 0 or max(shape) > limits.LARGEST_INDEX:
        raise ValueError(f"the shape {shape[:8]} is not that of a matrix")
    data = arrays["data"]
    if data.dtype.kind not in "biufc":
        raise ValueError(f"'data' holds {data.dtype}, not numbers")
    if data.dtype.char == "e":
        raise ValueError("'data' holds float16, which SciPy's sparse arrays do not support")
    data = data.astype(data.dtype.newbyteorder("="), copy=False)
    size = data.size * limits.BYTES_PER_ENTRY + shape[0] * limits.BYTES_PER_ROW
    limits.require_room(size, f"{shape[0]:,} x {shape[1]:,} with {data.size:,} entries")
    if data.ndim != (ndim := {"bsr": 3, "dia": 2}.get(layout, 1)):
        raise ValueError(f"'data' has {data.ndim} dimension(s), not {ndim}")
    if layout in ("csr", "csc", "bsr"):
        matrix = _compressed(layout, arrays, data, shape)
    elif layout == "coo":
        matrix = _coordinates(arrays, data, shape)
    elif layout == "dia":
        matrix = _diagonals(arrays, data, shape)
    else:
        raise ValueError(f"the format {layout!r:.40} is not one of csr, csc, bsr, coo, dia")
    matrix = matrix.tocsr()
    matrix.sum_duplicates()
    return matrix


def _unpack(file: io.BufferedReader) -> _Arrays:
    arrays = _Arrays()
    with zipfile.ZipFile(file) as archive:
        present = set(archive.namelist())
        members = {n: archive.getinfo(f"{n}.npy") for n in _NAMES if f"{n}.npy" in present}
        limits.require_room(sum(m.file_size for m in members.values()), "the unpacked archive")
        for name, member in members.items():
            with archive.open(member) as stream:
                arrays[name] = _array(name, stream, member.file_size)
    return arrays


def _array(name: str, stream: IO[bytes], length: int) -> NDArray[Any]:
    try:
        version = npy.read_magic(stream)
        header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = header(stream)
    except _BAD_HEADER as error:
        raise ValueError(f"the header of {name!r} is damaged ({error!s:.200})") from None
    if dtype.hasobject:
        raise ValueError(f"{name!r} holds pickled objects, which are never loaded")
    # Exactly, since an archive tests a member's checksum only when all of it is read.
    declared, held = math.prod(shape) * max(dtype.itemsize, 1), length - stream.tell()
    if declared != held or not all(0 <= side <= limits.LARGEST_INDEX for side in shape):
        raise ValueError(
            f"{name!r} declares the shape {shape} of {dtype}, but holds {held:,} bytes"
        )
    stream.seek(0)
    array: NDArray[Any] = npy.read_array(stream, allow_pickle=False)
    return array


def _check_indices(name: str, indices: NDArray[Any], size: int, count: int) -> None:
    if len(indices) != count:
        raise ValueError(f"{name!r} has {len(indices):,} entries, but 'data' has {count:,}")
    for at in np.flatnonzero((indices < 0) | (indices >= size))[:1]:
        raise ValueError(f"{name}[{at}] is {indices[at]}, outside 0 to {size - 1}")


def _compressed(layout: str, arrays: _Arrays, data: NDArray[Any], shape: tuple[int, ...]) -> Any:
    major, minor = shape[::-1] if layout == "csc" else shape
    if layout == "bsr":
        height, width = data.shape[1:]
        if not height or not width or major % height or minor % width:
            raise ValueError(f"blocks of {height} x {width} do not tile the shape {shape}")
        major, minor = major // height, minor // width
    indptr, indices = arrays.integers("indptr"), arrays.integers("indices")
    if len(indptr) != major + 1:
        raise ValueError(f"'indptr' has {len(indptr):,} entries, not {major + 1:,}")
    if indptr[0] != 0 or indptr[-1] != len(data) or (indptr[1:] < indptr[:-1]).any():
        raise ValueError(f"'indptr' must run from 0 to {len(data):,} without falling")
    _check_indices("indices", indices, minor, len(data))
    return getattr(scipy.sparse, f"{layout}_array")((data, indices, indptr), shape=shape)


def _coordinates(arrays: _Arrays, data: NDArray[Any], shape: tuple[int, ...]) -> Any:
    if "coords" in arrays:
        axes = tuple(arrays.integers("coords", 2))
        if len(axes) != 2:
            raise ValueError(f"'coords' has {len(axes)} rows, not 2")
    else:
        axes = (arrays.integers("row"), arrays.integers("col"))
    for name, indices, size in zip(("row", "col"), axes, shape, strict=True):
        _check_indices(name, indices, size, len(data))
    return scipy.sparse.coo_array((data, axes), shape=shape)


def _diagonals(arrays: _Arrays, data: NDArray[Any], shape: tuple[int, ...]) -> Any:
    offsets = arrays.integers("offsets")
    if len(offsets) != len(data):
        raise ValueError(f"'offsets' has {len(offsets):,} entries, but 'data' has {len(data):,}")
    if len(np.unique(offsets)) < len(offsets):
        raise ValueError("'offsets' names a diagonal twice")
    # SciPy allows diagonals outside the matrix, but narrowing their offsets could wrap them in.
    inside = (offsets > -shape[0]) & (offsets < shape[1])
    return scipy.sparse.dia_array((data[inside], offsets[inside]), shape=shape)
