"""Functions that people tune, for `perfkit race --choosing`. They need no perfkit kernel."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import scipy.fft
from scipy.spatial.distance import cdist

from perfkit._machine.grid import sizes
from perfkit._tuning.decorator import tunable

_TAPS = 255


def _random(*shape: int) -> Any:
    return np.random.default_rng(shape).random(shape)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


@tunable(
    params={"rows": [16, 64, 256, 1024], "columns": [64, 256, 1024, 4096], "by": ["gap", "dot"]},
    n_range=sizes(10, 3000, 8),
    setup=lambda n: (_random(n, 16), _random(n + 1, 16)),
)
def nearest(a: Any, b: Any, *, rows: int = 256, columns: int = 256, by: str = "dot") -> Any:
    """For each point of `a`, the distance to the nearest of `b`."""
    least, norms = np.full(len(a), np.inf), (b * b).sum(axis=1)
    for i in range(0, len(a), rows):
        own, part = a[i : i + rows], least[i : i + rows]
        for j in range(0, len(b), columns):
            if by == "gap":
                squares = cdist(own, b[j : j + columns], "sqeuclidean").min(axis=1)
            else:
                table = (-2 * own) @ b[j : j + columns].T
                table += norms[j : j + columns]
                squares = table.min(axis=1) + (own * own).sum(axis=1)
            np.minimum(part, squares, out=part)
    return np.sqrt(least)


@nearest.variant
def with_scipy(a: Any, b: Any) -> Any:
    return cdist(a, b).min(axis=1)


@tunable(
    params={"chunk": [2**k for k in range(10, 23)], "threads": [1, 2]},
    n_range=sizes(1e3, 4e6, 10),
    setup=_random,
)
def gelu(x: Any, *, chunk: int = 2**18, threads: int = 1) -> Any:
    out = np.empty_like(x)

    def work(starts: range) -> None:
        for start in starts:
            v = x[start : start + chunk]
            out[start : start + chunk] = 0.5 * v * (1 + np.tanh(0.7979 * (v + 0.0447 * v * v * v)))

    starts = range(0, len(x), chunk)
    others = [_pool(threads).submit(work, starts[k::threads]) for k in range(1, threads)]
    work(starts[::threads])
    for other in others:
        other.result()
    return out


@tunable(
    params={"length": [512, 1024, 2048, 4096, 16384, 65536], "together": [1, 8, 64, 512]},
    n_range=sizes(300, 2e6, 10),
    setup=lambda n: (_random(n), _random(_TAPS)),
)
def filtered(x: Any, taps: Any, *, length: int = 4096, together: int = 1) -> Any:
    """A convolution by overlapping Fourier transforms of `length`, some `together` at a time."""
    step, response = length - len(taps) + 1, scipy.fft.rfft(taps, length)
    out = np.empty((-(-len(x) // step), step))
    padded = np.zeros(out.size + len(taps) - 1)
    padded[len(taps) - 1 :][: len(x)] = x
    blocks = np.lib.stride_tricks.sliding_window_view(padded, length)[::step]
    for k in range(0, len(out), together):
        spectra = scipy.fft.rfft(blocks[k : k + together]) * response
        out[k : k + together] = scipy.fft.irfft(spectra, length)[:, -step:]
    return out.ravel()[: len(x)]


@filtered.variant
def directly(x: Any, taps: Any) -> Any:
    return np.convolve(x, taps)[: len(x)]


FUNCTIONS = {"nearest": nearest, "gelu": gelu, "filtered": filtered}
