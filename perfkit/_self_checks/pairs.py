"""Real pairs of kernels that cross once, for checking the intervals. Workers import this."""

import heapq
import random
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np


class Pair(NamedTuple):
    below: Callable[..., Any]  # the faster one at small sizes
    above: Callable[..., Any]
    setup: Callable[[int], Any]
    ends: tuple[int, int]


def _floats(n: int) -> list[float]:
    draw = random.Random(n).random
    return [draw() for _ in range(n)]


def _array(n: int) -> Any:
    return np.random.default_rng(n).random(n)


def _words(n: int) -> list[str]:
    draw = random.Random(n).randrange
    return [f"word{draw(20)}" for _ in range(n)]


def _counted_in_a_loop(words: list[str]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for word in words:
        counts[word] = counts.get(word, 0) + 1
    return counts


def _convolve_by_fft(x: Any) -> Any:
    padded = 1 << (2 * len(x) - 2).bit_length()
    spectrum = np.fft.rfft(x, padded)
    return np.fft.irfft(spectrum * spectrum, padded)[: 2 * len(x) - 1]


def _matrices(n: int) -> tuple[Any, ...]:
    draw = np.random.default_rng(n).random
    return draw((n, n)), draw((n, n)), draw((n, 1))


@cache
def _helper() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)


def _sine_on_two_threads(x: Any, out: Any) -> Any:
    half = len(x) // 2
    other = _helper().submit(np.sin, x[:half], out[:half])
    np.sin(x[half:], out[half:])
    other.result()
    return out


PAIRS = {
    "Python: sorting or a heap for the least ten": Pair(
        lambda x: sorted(x)[:10], lambda x: heapq.nsmallest(10, x), _floats, (30, 10_000)
    ),
    "Python: a loop or Counter": Pair(_counted_in_a_loop, Counter, _words, (2, 5_000)),
    "NumPy: sum or np.sum": Pair(sum, np.sum, _array, (2, 2_000)),
    "NumPy: convolution, direct or by FFT": Pair(
        lambda x: np.convolve(x, x), _convolve_by_fft, _array, (20, 4_000)
    ),
    "BLAS: a @ b @ v or multi_dot": Pair(
        lambda a, b, v: a @ b @ v, lambda *each: np.linalg.multi_dot(each), _matrices, (3, 96)
    ),
    "Threaded: sine on one thread or two": Pair(
        np.sin, _sine_on_two_threads, lambda n: (_array(n), np.zeros(n)), (500, 200_000)
    ),
}
