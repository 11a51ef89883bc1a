"""Pairs that differ only by rounding, as libraries really compute them."""

import math
import statistics
from itertools import accumulate

import numpy as np
import pandas as pd
import pytest
import scipy.fft
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.sparse
import scipy.special
import scipy.stats
from scipy.spatial.distance import cdist

from tests.simulation import SimulatedMachine

torch = pytest.importorskip("torch")
RNG = np.random.default_rng(0)


def normal(n):
    return RNG.normal(size=n)


def single(n):
    return normal(n).astype(np.float32)


def centred(n):
    return (x := normal(n)) - x.mean()


def mirrored(n):
    return np.concatenate([x := RNG.random(n), -x[::-1]])


def two(make):
    return lambda n: (make(n), make(n))


def square(n, dtype=np.float64):
    return normal((side := 2 + math.isqrt(n), side)).astype(dtype)


def system(n):
    return (a := square(n)), normal(len(a))


def orthogonal(n):
    x, y = normal(n), normal(n)
    return x, y - x * (x @ y) / (x @ x)


def frame(n):
    return pd.DataFrame({"key": RNG.integers(0, 5, n), "value": normal(n)})


def tensor(n):
    return torch.from_numpy(single(n))


def tensors(dtype):
    return two(lambda n: torch.from_numpy(square(n)).to(dtype))


def by_key(df):
    totals = np.bincount(df.key, df.value, 5)[keys := np.unique(df.key)]
    return pd.Series(totals, keys)


def by_hand_softmax(x):
    return (e := (x - x.max()).exp()) / e.sum()


def layer_norm(x):
    return (x - x.mean()) / (x.var(unbiased=False) + 1e-5).sqrt()


def attention(q, k):
    return torch.softmax(q @ k.T / math.sqrt(len(q)), -1) @ k


PAIRS = {
    # NumPy
    "sum": (normal, np.sum, math.fsum),
    "sum that cancels": (centred, np.sum, math.fsum),
    "sum that is exactly 0": (mirrored, math.fsum, lambda x: sum(x.tolist())),
    "list that cancels": (lambda n: centred(n).tolist(), math.fsum, sum),
    "cancels inside": (
        normal,
        lambda x: (x - x.mean()).sum(),
        lambda x: sum(x - math.fsum(x) / len(x)),
    ),
    "float32 sum that cancels": (
        lambda n: centred(n).astype("f4"),
        np.sum,
        lambda x: x.cumsum()[-1],
    ),
    "float32 sum as a float": (single, lambda x: float(x.sum()), lambda x: math.fsum(x.tolist())),
    "orthogonal dot": (orthogonal, np.dot, lambda x, y: (x * y).sum()),
    "float32 product": (
        two(lambda n: square(n, "f4")),
        np.matmul,
        lambda a, b: np.einsum("ij,jk", a, b),
    ),
    "variance": (
        lambda n: 1000 + normal(n),
        np.var,
        lambda x: np.float64(statistics.pvariance(x.tolist())),
    ),
    "variance of a constant": (
        lambda n: np.full(n, 0.1),
        np.var,
        lambda x: statistics.pvariance(x.tolist()),
    ),
    "running sum": (single, np.cumsum, lambda x: np.float32([*accumulate(x.tolist())])),
    "norm of tiny values": (lambda n: 1e-120 * normal(n), np.linalg.norm, lambda x: math.hypot(*x)),
    "polynomial": (normal, lambda x: np.polyval([1, -3, 3, -1], x), lambda x: (x - 1) ** 3),
    "solve": (system, np.linalg.solve, lambda a, b: np.linalg.inv(a) @ b),
    "residual": (
        system,
        lambda a, b: a @ np.linalg.solve(a, b) - b,
        lambda a, b: a @ scipy.linalg.lstsq(a, b)[0] - b,
    ),
    # SciPy
    "transform": (single, np.fft.fft, scipy.fft.fft),
    "transform of ones": (np.ones, np.fft.fft, lambda x: np.conj(scipy.fft.ifft(x)) * len(x)),
    "convolution": (two(normal), np.convolve, scipy.signal.fftconvolve),
    "float32 convolution": (two(single), np.convolve, scipy.signal.oaconvolve),
    "filter": (
        normal,
        lambda x: scipy.ndimage.uniform_filter1d(x, 3, mode="constant"),
        lambda x: np.convolve(x, np.ones(3) / 3, "same"),
    ),
    "distances": (
        two(square),
        cdist,
        lambda a, b: np.sqrt((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T),
    ),
    "logsumexp": (normal, scipy.special.logsumexp, np.logaddexp.reduce),
    "sigmoid": (lambda n: 100 * normal(n), scipy.special.expit, lambda x: 1 / (1 + np.exp(-x))),
    "sparse by a vector": (system, np.matmul, lambda a, b: scipy.sparse.csr_array(a) @ b),
    "sparse by sparse": (
        lambda n: scipy.sparse.csr_array(square(n).clip(1) - 1),
        lambda a: a @ a,
        lambda a: scipy.sparse.csr_array(a.toarray() @ a.toarray()),
    ),
    "eigenvalues": (
        lambda n: (a := square(n)) + a.T,
        np.linalg.eigvalsh,
        lambda a: scipy.linalg.eigh(a, driver="evr")[0],
    ),
    "z-score": (normal, scipy.stats.zscore, lambda x: x / x.std() - x.mean() / x.std()),
    # pandas
    "sum by group": (frame, lambda df: df.groupby("key").value.sum(), by_key),
    "mean that cancels": (lambda n: pd.Series(centred(n)), pd.Series.mean, statistics.fmean),
    "columns that cancel": (
        lambda n: (df := frame(n)) - df.mean(),
        pd.DataFrame.sum,
        lambda df: df.apply(math.fsum),
    ),
    "rolling mean": (
        frame,
        lambda df: df.value.rolling(3).mean(),
        lambda df: (df.value + df.value.shift() + df.value.shift(2)) / 3,
    ),
    "correlation": (frame, pd.DataFrame.corr, lambda df: df.cov() / np.outer(df.std(), df.std())),
    "query": (
        frame,
        lambda df: df.eval("value * 3 + key / 7"),
        lambda df: (21 * df.value + df.key) / 7,
    ),
    # PyTorch
    "softmax": (tensor, lambda x: x.softmax(0), by_hand_softmax),
    "layer norm": (tensor, lambda x: torch.nn.functional.layer_norm(x, x.shape), layer_norm),
    "attention": (
        tensors(torch.float32),
        attention,
        lambda q, k: torch.nn.functional.scaled_dot_product_attention(q[None], k[None], k[None])[0],
    ),
    "bfloat16 product": (
        tensors(torch.bfloat16),
        torch.matmul,
        lambda a, b: (a[:, :, None] * b).sum(1),
    ),
    "gelu": (tensor, torch.nn.functional.gelu, lambda x: x / 2 * (1 + torch.erf(x / 2**0.5))),
    "tensor that cancels": (
        lambda n: (x := tensor(n)) - x.mean(),
        lambda x: x.sum().item(),
        lambda x: x.cumsum(0)[-1].item(),
    ),
}


def check(name, sizes=(10, 333, 4099)):
    setup, *kernels = PAIRS[name]
    machine = SimulatedMachine()
    timed = [machine.taking(1e9, kernel) for kernel in kernels]
    options = {"target_time_per_measurement": 1e-9, "show_progress": False}
    return machine.run(timed, list(sizes), setup=setup, **options)


@pytest.mark.parametrize("name", PAIRS)
def test_it_passes(name):
    assert len(PAIRS) == 40
    result = check(name)
    assert np.isfinite(result.timings_s).all()
    assert "unchecked" not in {each.kind for each in result.warnings}
