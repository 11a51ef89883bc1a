import gzip
import io
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from perfkit._formats.matrices import read_matrix, text

REAL = "coordinate real general"
INTEGER = "coordinate integer general"


def market(kind, body):
    return f"%%MatrixMarket matrix {kind}\n{body}"


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "matrix"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_matrix(path)

    return read


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
def test_what_scipy_writes(tmp_path, form, symmetry):
    a = np.random.default_rng(0).random((5, 10)).view(complex)
    a = a + {"general": 0, "symmetric": a.T, "skew-symmetric": -a.T}.get(symmetry, a.T.conj())
    scipy.io.mmwrite(tmp_path / "a.mtx", form(a), symmetry=symmetry)
    found = read_matrix(tmp_path / "a.mtx")
    np.testing.assert_array_equal(found if form is np.asarray else found.toarray(), a)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_encodings_duplicates_and_zeros(read, pack, encoding):
    content = market(REAL, "% é\n2 2 3\n\n1\t2 1\n1 2 2\n2 1 0").replace("\n", "\r\n")
    matrix = read(pack(content.encode(encoding)))
    assert (matrix.nnz, matrix.toarray().tolist()) == (2, [[0, 3], [0, 0]])


@pytest.mark.parametrize(
    ("kind", "word", "value"),
    [
        (REAL, "+1.5", 1.5),
        (REAL, "1.5D+03", 1500.0),
        (REAL, "1.5-100", 1.5e-100),
        (REAL, "1,5", 1.5),
        (REAL, "0,125", 0.125),
        (REAL, "-Infinity", -np.inf),
        (REAL, "NaN", np.nan),
        (INTEGER, "9223372036854775807", 2**63 - 1),
        (INTEGER, "3.0", 3),
        (INTEGER, "inf", np.inf),
    ],
)
def test_spellings(read, kind, word, value):
    found = read(market(kind, f"1 1 1\n1 1 {word}\n")).data
    np.testing.assert_array_equal(found, np.array([value]), strict=True)


@pytest.mark.parametrize(
    ("kind", "body", "message"),
    [
        (REAL, "2 2 2\n1 1 1\n", "ends at line 3 after 1"),
        (REAL, "2 2 1\n1 1 1\n\n2 2 1\n", "line 5: more entries"),
        (REAL, "2 2 1\n1 1 1 1\n", "line 3: expected 3 fields"),
        (REAL, "2 2 1\n0 1 1\n", "line 3: row 0 .* counts from 1"),
        (REAL, "2 2 1\n1 3 1\n", "line 3: column 3"),
        (REAL, "2 2 1\n1 1 1x\n", "line 3: the value '1x'"),
        (REAL, "2 2 1\n1 1 1e999\n", "line 3: .* too large"),
        (REAL, "2 2 1\n1 1 1,500\n", "line 3: .* thousands"),
        (REAL, "2 2 2\n1 1 1,5\n2 2 1.5\n", "line 3 has a comma"),
        (REAL, f"2 2 {10**15}\n", "line 2: .* limit"),
        (REAL, f"{10**15} 2 0\n", "line 2: .* limit"),
        (INTEGER, "2 2 1\n1 1 1.5\n", "line 3: .* fraction"),
        (INTEGER, "2 2 2\n" + f"1 1 {2**62}\n" * 2, "add up"),
        ("coordinate real symmetric", "2 2 2\n2 1 1\n1 2 1\n", "line 4: .* line 3"),
        ("coordinate real skew-symmetric", "2 2 1\n1 1 1\n", "line 3: the diagonal"),
    ],
)
def test_refusals(read, kind, body, message):
    with pytest.raises(ValueError, match=message):
        read(market(kind, body))


def test_lines_are_counted_across_blocks(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK", 64)
    with pytest.raises(ValueError, match="line 203: row 3"):
        read(market(REAL, "2 2 101\n" + "1 1 1\n\n" * 100 + "3 1 1\n"))


def test_bad_gzip(read, monkeypatch):
    packed = gzip.compress(market(REAL, "1 1 1\n1 1 1" + "\n" * 5000).encode())
    with pytest.raises(ValueError, match="cut short"):
        read(packed[:-9])
    monkeypatch.setattr(text, "SPARE_CHARACTERS", 1000)
    with pytest.raises(ValueError, match="limit"):
        read(packed)


@pytest.mark.parametrize("layout", ["csr", "csc", "bsr", "coo", "dia"])
def test_npz(tmp_path, layout):
    a = np.arange(24, dtype=np.float32).reshape(4, 6) % 5
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.coo_array(a).asformat(layout))
    np.testing.assert_array_equal(read_matrix(tmp_path / "a.npz").toarray(), a, strict=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"indices": [2]}, r"indices\[0\] is 2"),
        ({"indptr": [0, 5, 1]}, "without falling"),
        ({"data": np.array([None])}, "pickled"),
        ({"shape": [10**15, 2]}, "limit"),
        ({"format": "coo"}, "no 'row'"),
        ({"format": ["csr", "csc"]}, "'format' must hold one name"),
        ({"data": np.float16([1])}, "holds float16"),
        ({"format": "dia", "data": np.ones((2, 2)), "offsets": [0, 0]}, "a diagonal twice"),
    ],
)
def test_bad_npz(tmp_path, change, message):
    good = {"format": "csr", "shape": [2, 2], "data": [1.0], "indices": [0], "indptr": [0, 1, 1]}
    np.savez(tmp_path / "a.npz", **good | change)
    with pytest.raises(ValueError, match=message):
        read_matrix(tmp_path / "a.npz")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"<f8", b"\xf3f8", "header of 'data' is damaged"),
        (b"<f8", b"f8)", "header of 'data' is damaged"),
        (b"<f8", b"<f4", "'data' declares .* but holds 8 bytes"),  # would read half of a number
    ],
)
def test_a_damaged_array_header(read, old, new, message):
    good = {"format": "csr", "shape": [1, 1], "data": [1.0], "indices": [0], "indptr": [0, 1]}
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, array in good.items():
            np.save(member := io.BytesIO(), array)
            archive.writestr(f"{name}.npy", member.getvalue().replace(old, new))
    with pytest.raises(ValueError, match=message):
        read(packed.getvalue())
