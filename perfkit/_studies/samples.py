"""Sparse matrices of four common structures, and the small copies of them that ship as files."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


def stencil(size: int) -> Any:
    """The five-point Laplacian on `size` points, laid out as a nearly square grid."""
    width = math.isqrt(_checked(size))
    points = np.arange(size)
    right = points[(points % width < width - 1) & (points + 1 < size)]
    down = points[: size - width]
    rows = np.concatenate([points, right, right + 1, down, down + width])
    columns = np.concatenate([points, right + 1, right, down + width, down])
    return _csr(np.where(rows == columns, 4.0, -1.0), rows, columns, size)


def banded(size: int, *, reach: int = 5, seed: int = 0) -> Any:
    """`size` rows, each filled up to `reach` places either side of the diagonal."""
    rows = np.repeat(np.arange(_checked(size)), 2 * reach + 1)
    columns = rows + np.tile(np.arange(-reach, reach + 1), size)
    inside = (columns >= 0) & (columns < size)
    return _filled(rows[inside], columns[inside], size, np.random.default_rng(seed))


def power_law(size: int, *, degree: int = 8, seed: int = 0) -> Any:
    """A graph on `size` nodes with about `degree` edges each, where the first rows are hubs."""
    random = np.random.default_rng(seed)
    draws = random.random((2, _checked(size) * degree))
    # The cube gives row i a share of i ** (-2/3): degrees follow a power law with exponent 2.5.
    rows = (draws[0] * draws[0] * draws[0] * size).astype(np.int64)
    return _filled(rows, (draws[1] * size).astype(np.int64), size, random)


def block(size: int, *, width: int = 8, seed: int = 0) -> Any:
    """`size` rows in dense square blocks: one on the diagonal and one at random per block row."""
    random = np.random.default_rng(seed)
    count = -(-_checked(size) // width)
    partners = (random.random(count) * count).astype(np.int64)
    points = np.arange(size)
    corners = width * np.column_stack([points // width, partners[points // width]])
    columns = (corners[:, :, None] + np.arange(width)).ravel()
    rows = np.repeat(points, 2 * width)
    return _filled(rows[columns < size], columns[columns < size], size, random)


SAMPLES = {"stencil": stencil, "banded": banded, "power-law": power_law, "block": block}
SAMPLE_SIZE = 1024


def sample_matrix(name: str) -> Path:
    """The path of a small Matrix Market file: "stencil", "banded", "power-law" or "block"."""
    if name not in SAMPLES:
        raise ValueError(f"There is no sample matrix {name!r}. Choose from {', '.join(SAMPLES)}.")
    package = Path(__file__).resolve().parent.parent
    for folder in (package / "_data", package.parent / "data"):
        if (path := folder / f"{name}.mtx.gz").is_file():
            return path
    raise FileNotFoundError(f"{name}.mtx.gz is missing from this copy of perfkit; reinstall it.")


def write_samples(folder: str | Path) -> None:
    """Make the shipped files again."""
    import gzip
    import io

    import scipy.io

    for name, generate in SAMPLES.items():
        text = io.BytesIO()
        scipy.io.mmwrite(text, generate(SAMPLE_SIZE), comment=f" perfkit sample: {name}")
        Path(folder, f"{name}.mtx.gz").write_bytes(gzip.compress(text.getvalue(), mtime=0))


def _checked(size: int) -> int:
    if size < 1:
        raise ValueError(f"A matrix needs at least one row, not {size}.")
    return size


def _filled(
    rows: NDArray[Any], columns: NDArray[Any], size: int, random: np.random.Generator
) -> Any:
    # Sixteenths are exact in float32 and short as text.
    return _csr((np.floor(random.random(len(rows)) * 16) + 1) / 16, rows, columns, size)


def _csr(values: NDArray[Any], rows: NDArray[Any], columns: NDArray[Any], size: int) -> Any:
    import scipy.sparse

    index = np.int32 if size < 2**31 else np.int64
    places = (rows.astype(index), columns.astype(index))
    return scipy.sparse.csr_array((values, places), shape=(size, size))
