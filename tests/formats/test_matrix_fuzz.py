"""A damaged matrix file is refused clearly, or gives a sound matrix."""

import gzip
import io
import zipfile
import zlib
from decimal import InvalidOperation
from functools import partial

import numpy as np
import pytest
import scipy.sparse

import perfkit as pk
from perfkit._formats.matrices import limits
from tests.formats.test_matrices import market
from tests.fuzzing import damaged, damaged_bytes, fuzz, require_clear

MARKET = [
    market("coordinate real general", "% note\n3 4 3\n1 1 1.5\n2 4 -2e3\n3 2 .25\n"),
    market("coordinate integer skew-symmetric", "3 3 3\n2 1 7\n3 1 -2\n3 1 5\n"),
    market("coordinate complex hermitian", "2 2 2\n1 1 1 0\n2 1 2.5 -1\n"),
    market("coordinate pattern symmetric", "3 3 2\n2 1\n3 3\n"),
    market("array real general", "2 2\n1\n2.5\n3\n4\n"),
    market("array integer symmetric", "2 2\n1\n2\n3\n"),
    "%%MatrixMarket vector coordinate real general\n4 2\n1 1,5\n3 2\n",
]
ARRAYS = (0, -1, 2.5, "csr", b"\xff", [], [[]], [1, 2], [-1, 2**62], [2**63, 3], [np.nan], [[1, 0]])
DTYPES = ("i1", "u1", ">i4", "u8", "f2", "g", "c8", "?", "U3", "S3", "m8[s]", "i4,i4", "O")
WORDED = (
    EOFError,
    OSError,
    zlib.error,
    zipfile.BadZipFile,
    RuntimeError,
    UnicodeError,
    InvalidOperation,
)


@pytest.fixture(autouse=True)
def _little_memory(monkeypatch):
    monkeypatch.setattr(limits, "free_memory", lambda: 10**7)


def check_read(content, scratch):
    path = scratch / "damaged"
    path.write_bytes(content)
    try:
        matrix = pk.read_matrix(path)
    except ValueError as error:
        assert str(path) in str(error)  # noqa: PT017 - either outcome may be right
        require_clear(error, Exception if "the header of" in str(error) else WORDED)
        return "refused"
    assert matrix.ndim == 2
    if scipy.sparse.issparse(matrix):
        matrix.check_format(full_check=True)
        assert matrix.has_canonical_format
    return "loaded"


def check_market(scratch, rng, seeds=MARKET):
    content = rng.choice(seeds).encode()
    if rng.random() < 0.1:
        return check_read(damaged_bytes(gzip.compress(content, mtime=0), rng), scratch)
    return check_read(damaged(content, rng), scratch)


def damaged_array(array, rng):
    kind = rng.randrange(4)
    if kind == 0 and array.dtype.kind != "S":
        return array.astype(rng.choice(DTYPES))
    if kind == 1 and array.ndim:
        array.flat[rng.randrange(array.size)] = rng.choice([-1, 0, 1, 5, 2**31 - 1, -(2**31)])
        return array
    return np.array(rng.choice([*ARRAYS, array[None], array.ravel()[1:], array.ravel()[::-1]]))


def check_npz(scratch, rng):
    matrix = scipy.sparse.coo_array(np.arange(24.0).reshape(4, 6) % 5)
    layout = rng.choice(["csr", "csc", "bsr", "coo", "dia"])
    scipy.sparse.save_npz(whole := io.BytesIO(), matrix.asformat(layout))
    whole.seek(0)
    arrays = dict(np.load(whole))
    victim, level = rng.choice(list(arrays)), rng.choice(["array", "array", "member", "archive"])
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, array in arrays.items():
            hit = level if name == victim else None
            np.save(member := io.BytesIO(), damaged_array(array, rng) if hit == "array" else array)
            content = (
                damaged_bytes(member.getvalue(), rng) if hit == "member" else member.getvalue()
            )
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), content, zipfile.ZIP_DEFLATED)
    content = packed.getvalue()
    return check_read(damaged_bytes(content, rng) if level == "archive" else content, scratch)


@pytest.mark.parametrize(("check", "count"), [(check_market, 800), (check_npz, 250)])
def test_damaged_matrices(check, count, tmp_path):
    assert set(fuzz(partial(check, tmp_path), count)) == {"loaded", "refused"}
