"""The rows for sparse products."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from perfkit._backends import Peers, with_mkl
from perfkit._backends.with_pytorch import pytorch, sparse_tensor
from perfkit._formats.matrices import read_matrix
from perfkit._kernels.probe_calls import traffic_probes
from perfkit._ops import matmul
from perfkit._ops.operation import random_array
from perfkit._ops.sparse import arrays_in
from perfkit._race.case import Case, RowCalls, touching
from perfkit._studies import samples

_SUFFIXES = (".mtx", ".mtx.gz", ".npz")


@cache
def _load(path: Path) -> Any:
    from scipy.sparse import csr_array

    return csr_array(read_matrix(path))


def _product(
    path: Path, form: str, n: int, dtype: str, use_out: bool, rng: np.random.Generator
) -> RowCalls:
    a = _load(path).astype(dtype).asformat(form)
    columns = (n,) if n > 1 else ()
    b = random_array((a.shape[1], *columns), a.dtype, rng)
    out = np.zeros((a.shape[0], *columns), dtype)
    peers: Peers = {"scipy": partial(a.__matmul__, b)}
    if torch := pytorch():
        operands, target = (sparse_tensor(a), torch.from_numpy(b)), torch.from_numpy(out)
        if use_out and form == "csr":  # with beta = 0 it neither clears nor reads its output
            add = torch.addmm if columns else torch.addmv
            peers["torch"] = partial(add, target, *operands, beta=0, out=target)
        else:
            peers["torch"] = partial(torch.matmul, *operands)
    peers |= with_mkl.sparse_product(a, b, out)
    # Every byte that a product must touch at least once, read as one array.
    least = touching([*arrays_in(a), b, out], 2 * a.nnz * n)
    probes = traffic_probes([np.ones(int(least.traffic), np.uint8)], [])
    return RowCalls(partial(matmul, a, b, out if use_out else None), peers, probes, least)


def _by_its_transpose(path: Path, _: np.random.Generator) -> RowCalls:
    """PyTorch's product is MKL's on x86-64. Unlike perfkit, neither peer sorts the columns."""
    a = _load(path).astype(np.float32)
    b = a.T.tocsr()
    peers: Peers = {"scipy": partial(a.__matmul__, b)}
    if torch := pytorch():
        peers["torch"] = partial(torch.matmul, sparse_tensor(a), sparse_tensor(b))
    least = touching([*arrays_in(a), *arrays_in(b), *arrays_in(a @ b)])
    return RowCalls(partial(matmul, a, b), peers, {}, least)


def _row(
    path: Path, n: int, dtype: str = "float32", out: bool = True, threads: int | None = None,
    form: str = "csr",
) -> Case:  # fmt: skip
    label = f"{path.name.split('.')[0]} by {n} {dtype}{'' if out else ' no out'}"
    label += f" as {form.upper()}" * (form != "csr")
    build = partial(_product, path, form, n, dtype, out)
    return Case("sparse" if form == "csr" else f"sparse {form}", label, build, threads=threads)


def _real_matrices(folder: str) -> list[Path]:
    files = sorted(path for path in Path(folder).iterdir() if path.name.endswith(_SUFFIXES))
    real = [path for path in files if _load(path).dtype.kind != "c" and _load(path).nnz]
    if not real:
        raise ValueError(f"{folder} has no real-valued matrix in a {', '.join(_SUFFIXES)} file")
    return real


def cases(folder: str | None) -> Iterator[Case]:
    shipped = [samples.sample_matrix(name) for name in ("stencil", "power-law")]
    for path in shipped if folder is None else _real_matrices(folder):
        for n in (1, 3, 8, 17, 64):
            yield _row(path, n)
        for form, n in product(("csc", "coo"), (1, 16)):
            yield _row(path, n, form=form)
        label = f"{path.name.split('.')[0]} by its transpose float32"
        yield Case("sparse by sparse", label, partial(_by_its_transpose, path))
    for path in shipped:
        yield _row(path, 8, "float64", out=False)
        yield _row(path, 1, "float64", threads=1)
