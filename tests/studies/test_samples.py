import numpy as np
import pytest

from perfkit._formats.matrices import read_matrix
from perfkit._studies import samples


@pytest.mark.parametrize("name", samples.SAMPLES)
def test_shipped_files_are_what_the_generators_make(name):
    path = samples.sample_matrix(name)
    made = samples.SAMPLES[name](samples.SAMPLE_SIZE)
    assert path.stat().st_size < 100_000
    np.testing.assert_array_equal(read_matrix(path).toarray(), made.toarray())


@pytest.mark.parametrize("size", [1, 2, 13, 100])
@pytest.mark.parametrize("name", samples.SAMPLES)
def test_any_size_has_no_empty_matrix(name, size):
    matrix = samples.SAMPLES[name](size)
    assert (matrix.format, matrix.shape) == ("csr", (size, size))
    assert matrix.nnz > 0


def test_structures():
    assert samples.stencil(9).toarray()[4].tolist() == [0, -1, 0, -1, 4, -1, 0, -1, 0]
    lengths = np.diff(samples.power_law(4096).indptr)
    assert lengths.max() > 100 * np.median(lengths)


def test_an_installed_copy_looks_inside_the_package(tmp_path, monkeypatch):
    folder = tmp_path / "perfkit" / "_data"
    folder.mkdir(parents=True)
    samples.write_samples(folder)
    monkeypatch.setattr(samples, "__file__", str(tmp_path / "perfkit/_studies/samples.py"))
    assert samples.sample_matrix("block").samefile(folder / "block.mtx.gz")


def test_unknown_name():
    with pytest.raises(ValueError, match="stencil, banded"):
        samples.sample_matrix("band")
