"""`read_matrix`: picks the reader by the file's content."""

import os
from pathlib import Path
from typing import Any


def read_matrix(path: str | os.PathLike[str]) -> Any:
    """Read a Matrix Market file, gzipped or not, or a sparse matrix from SciPy's `save_npz`.

    A sparse file gives a `scipy.sparse.csr_array`, with duplicates summed, explicit zeros kept and
    symmetry expanded. Matrix Market's `array` format gives an ndarray.

    Raises:
        OSError: the file cannot be opened.
        ValueError: it is damaged, ambiguous or too large for the free memory.
    """
    # Imported here, because SciPy would slow down `import perfkit`.
    from perfkit._formats.matrices.market import read_market
    from perfkit._formats.matrices.npz import read_npz

    with Path(path).expanduser().open("rb") as file:
        try:
            return read_npz(file) if file.peek(2).startswith(b"PK") else read_market(file)
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None
