"""Studies of sparse products."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from perfkit._backends.with_pytorch import pytorch, sparse_tensor
from perfkit._formats.matrices import read_matrix
from perfkit._measure import sizes
from perfkit._ops import addmm, matmul, multiply
from perfkit._ops.operation import random_array
from perfkit._ops.registry import OPERATIONS, find_dtype
from perfkit._ops.sparse import STUDY_COLUMNS, random_rows
from perfkit._ops.sparse_formats import checked, is_sparse
from perfkit._studies.agreement import agree
from perfkit._studies.definition import Study
from perfkit._studies.operations import Kernels, checked_extra, operation_study

_CUSTOMARY_ENTRIES = 10_000
_SPMM = OPERATIONS["spmm"]


def entries_study(
    name: str,
    *,
    dtype: DTypeLike = "float32",
    extra: Kernels | None = None,
    dispatched: bool = False,
) -> Study:
    study = operation_study(OPERATIONS[name], dtype=dtype, extra=extra, dispatched=dispatched)
    study = replace(study, _marks={"customary threshold": _CUSTOMARY_ENTRIES})
    return study if dispatched else _with_pytorch(study)


def spmm_study(
    *,
    dtype: DTypeLike = "float32",
    matrix: Any = None,
    extra: Kernels | None = None,
    dispatched: bool = False,
) -> Study:
    """Over stored entries or, with `matrix` (a path or a SciPy matrix), over dense columns."""
    if matrix is None:
        return entries_study("spmm", dtype=dtype, extra=extra, dispatched=dispatched)
    from scipy.sparse import csr_array

    from_file = isinstance(matrix, str | os.PathLike)
    given = read_matrix(matrix) if from_file else matrix
    if not from_file and not is_sparse(given):
        raise TypeError(
            f"matrix must be a path or a SciPy sparse matrix, got {type(given).__name__}"
        )
    if given.dtype.kind == "c":
        raise ValueError("the matrix is complex, and perfkit's kernels take real values")
    a = csr_array(checked(given) if is_sparse(given) else given).astype(find_dtype(_SPMM, dtype))

    def setup(n: int) -> tuple[Any, ...]:
        b = random_array((a.shape[1], n), a.dtype, np.random.default_rng(n))
        return a, b, np.empty((a.shape[0], n), a.dtype)

    study = operation_study(_SPMM, dtype=dtype, extra=extra, dispatched=dispatched)
    name = Path(matrix).name if from_file else "a matrix"
    return _with_pytorch(
        replace(
            study,
            title=f"{name} ({a.nnz:,} entries) times dense columns, {a.dtype}",
            setup=setup,
            n_range=sizes(1, 128),
            xlabel="columns",
            _options={
                "work": lambda n: a.nnz * n,
                "flops": lambda n: 2 * a.nnz * n,
                "equality_check": agree,
            },
        )
    )


class _Tensors:
    """PyTorch's views of the operands, made outside the timing."""

    def __init__(self, a: Any, b: np.ndarray, out: np.ndarray) -> None:
        torch = pytorch()
        self.add = torch.addmm if b.ndim == 2 else torch.addmv
        self.a, self.b, self.out = sparse_tensor(a), torch.from_numpy(b), torch.from_numpy(out)

    def __deepcopy__(self, memo: Any) -> "_Tensors":
        return self  # they are the other arguments over again


def _with_pytorch(study: Study) -> Study:
    if not pytorch():
        return study

    def setup(n: int) -> tuple[Any, ...]:
        arrays = study.setup(n)
        return *arrays, _Tensors(*arrays)

    def in_pytorch(a: Any, b: Any, out: Any, t: _Tensors) -> Any:
        t.add(t.out, t.a, t.b, beta=0, out=t.out)
        return out

    kernels = {name: lambda a, b, out, _, f=f: f(a, b, out) for name, f in study.kernels.items()}
    return replace(
        study, setup=setup, kernels={**kernels, **checked_extra({"torch": in_pytorch}, kernels)}
    )


def density_study(
    *,
    dtype: DTypeLike = "float32",
    size: int = 512,
    columns: int = 64,
    conversion: bool = False,
    as_map: bool = False,
) -> Study:
    """A square matrix times dense columns. With `conversion`, the sparse side starts from dense."""
    from scipy.sparse import csr_array

    found = find_dtype(_SPMM, dtype)

    def setup(n: int, density: float) -> tuple[Any, ...]:
        rng = np.random.default_rng(n)
        full = random_array((n, n), found, rng) * (rng.random((n, n), np.float32) < density)
        b = random_array((n, columns), found, rng)
        return csr_array(full), full, b, np.empty_like(b)

    kernels: dict[str, Any] = {
        "sparse": lambda a, full, b, out: matmul(a, b, out),
        "dense": lambda a, full, b, out: matmul(full, b, out),
    }
    if conversion:
        kernels["sparse"] = lambda a, full, b, out: matmul(csr_array(full), b, out)
    note = f"{columns} columns, {found.name}, conversion {'timed' if conversion else 'not timed'}"
    densities, options = sizes(0.002, 0.9), {"equality_check": agree}
    if as_map:
        title, axes = f"Sparse or dense: {note}", {**options, "ylabel": "density"}
        return Study(title, kernels, setup, sizes(16, 512), "rows", axes, y_range=densities)
    title = f"Sparse or dense: {size} rows, {note}"
    return Study(title, kernels, lambda d: setup(size, d), densities, "density", options)


def beta_study(*, dtype: DTypeLike = "float32") -> Study:
    """What beta = 0 saves by skipping c, against multiplying c by zero."""
    found = find_dtype(_SPMM, dtype)

    def setup(entries: int) -> tuple[Any, ...]:
        rng = np.random.default_rng(entries)
        a = random_rows(entries, found, rng)
        b, c = (random_array((a.shape[0], 4 * STUDY_COLUMNS), found, rng) for _ in range(2))
        return c, a, b, np.empty_like(c)

    kernels = {
        "skip c": lambda c, a, b, out: addmm(c, a, b, 0, 1, out),
        "multiply c by 0": lambda c, a, b, out: addmm(multiply(c, 0, out), a, b, 1, 1, out),
    }
    title, options = f"addmm with beta = 0, {found.name}", {"equality_check": agree}
    return Study(title, kernels, setup, sizes(1000, 1_000_000), "stored entries", options)
