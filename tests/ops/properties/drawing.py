"""The random parts of a case: shapes, values and layouts. A name and a seed fix them all."""

import math
import zlib
from typing import NamedTuple

import numpy as np

# Each variant of a kernel has to be compiled, so later seeds draw from more of them.
QUICK_SEEDS, FENCED_SEEDS = 20, 48
HUGE_BYTES = 40 << 20  # more than most caches hold, where kernels write past them
_HUGE_EARLY = ("add", "transpose", "matmul")


class Operand(NamedTuple):
    values: np.ndarray
    strides: tuple[int, ...]
    skew: int = 0  # bytes by which it is out of alignment

    @property
    def span(self):
        """The bytes from its lowest to its highest."""
        x = self.values
        reach = sum(abs(step) * (n - 1) for n, step in zip(x.shape, self.strides, strict=True))
        return reach + x.itemsize if x.size else 0

    def view_of(self, buffer, start):
        x = self.values
        behind = sum(min(step, 0) * (n - 1) for n, step in zip(x.shape, self.strides, strict=True))
        first = start - behind if x.size else start
        return np.ndarray(x.shape, x.dtype, buffer, first, self.strides)

    def __repr__(self):
        return f"{self.values.dtype}{list(self.values.shape)} by {self.strides} + {self.skew}"


class Draw:
    def __init__(self, name, seed):
        self.seed, self.rng = seed, np.random.default_rng([zlib.crc32(name.encode()), seed])
        self.huge = seed % 500 == 499 or (seed == FENCED_SEEDS - 1 and name in _HUGE_EARLY)
        self.large = seed % 4 == 3  # perfkit gives more than two threads only to enough work
        self.whole = self.chance(0.5)  # small integers add up exactly, so one lost term shows
        self._usual_layout = self.pick("C", "C", "F", None, None, None, None)
        if self.huge:
            self._usual_layout = "C"

    def chance(self, probability):
        return bool(self.rng.random() < probability)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def variant(self, quick, fenced=(), others=()):
        """One of the options that this seed may pay to compile."""
        later = [*fenced] * (self.seed >= QUICK_SEEDS) + [*others] * (self.seed >= FENCED_SEEDS)
        return self.pick(*quick, *later)

    def amount(self, small, large):
        """Up to `small`, or for a large case from there to `large`, with each octave as likely."""
        low, high = (small, large) if self.large else (1, small)
        return math.exp(self.rng.uniform(math.log(low), math.log(high)))

    def near(self, length):
        """Often beside 2^k or 3·2^k, where vectors, tiles and blocks end."""
        if not self.large and self.chance(0.015):
            return 0
        if length < 6 or self.chance(0.5):
            return round(length)
        base = self.pick(1, 1, 3)
        return base * 2 ** round(math.log2(length / base)) + self.between(-1, 1)

    def shape(self, size, ndim):
        shares = self.rng.dirichlet([0.9] * ndim) if ndim else []
        return tuple(self.near(size**share) for share in shares)

    def broadcasting_to(self, shape):
        kept = shape[self.pick(0, 0, self.between(0, len(shape))) :]
        return tuple(n if self.chance(0.6) else 1 for n in kept)

    def numbers(self, shape, dtype, specials=()):
        """Any integers, or floats of both signs with a few of `specials` among them."""
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype.kind in "iu":
            return self.any_bits(shape, dtype)
        values = self.rng.integers(-3, 4, shape) if self.whole else self.rng.normal(0, 3, shape)
        values = np.asarray(values).astype(dtype)
        for _ in range(self.between(1, 4) if values.size and specials else 0):
            with np.errstate(all="ignore"):
                values.flat[self.rng.integers(values.size)] = self.pick(*specials)
        return values

    def any_bits(self, shape, dtype):
        content = bytearray(self.rng.bytes(math.prod(shape) * np.dtype(dtype).itemsize))
        return np.frombuffer(content, dtype).reshape(shape)

    def operand(self, values, *, repeats=True):
        """In some layout. With `repeats`, elements may share memory, and then their values."""
        strides = self._strides(values.shape, values.itemsize, repeats)
        operand = Operand(values, strides, self.between(1, 7) if self.chance(0.06) else 0)
        view = operand.view_of(np.empty(operand.span, np.uint8), 0)
        view[...] = values
        return operand._replace(values=view.copy())

    def output(self, shape, dtype):
        """All ones in binary, which is NaN: it shows an element that was read, or not written."""
        blank = np.full(math.prod(shape) * np.dtype(dtype).itemsize, 0xFF, np.uint8)
        return self.operand(blank.view(dtype).reshape(shape), repeats=False)

    def _strides(self, shape, itemsize, repeats):
        layout = self._usual_layout or self.pick("C", "F", "padded", "any", "any")
        axes = list(range(len(shape)))[:: 1 if layout == "F" else -1]
        if layout in ("padded", "any") and self.chance(0.6):
            self.rng.shuffle(axes)
        strides, extent = [0] * len(shape), itemsize
        for axis in axes:
            if layout == "padded" and axis != axes[0]:
                extent += itemsize * self.between(1, 9)
            step = self.pick(1, 1, 1, -1, -1, 2, -2, 3) if layout == "any" else 1
            odd = layout == "any" and self.chance(0.04)  # as in a field of a packed record
            strides[axis] = step * (extent + odd)
            extent = abs(strides[axis]) * max(shape[axis], 1)
        if layout == "any" and repeats and axes and self.chance(0.3):
            # A broadcast, or a sliding window.
            strides[self.pick(*axes)] = self.pick(0, 0, strides[axes[0]])
        return tuple(strides)
