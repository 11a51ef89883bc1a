"""Vectors of complex numbers, with NumPy's formulas."""

import numpy as np

from perfkit._runtime.vectors import Vec, constant, fma, shuffle, where


class Complex:
    def __init__(self, real: Vec, imag: Vec) -> None:
        self.real, self.imag = real, imag
        self.dtype, self.lanes = np.dtype(f"c{2 * real.dtype.itemsize}"), real.lanes

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def __neg__(self) -> "Complex":
        return Complex(-self.real, -self.imag)

    def __mul__(self, other: "Complex") -> "Complex":
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(fma(a, c, -(b * d)), fma(a, d, b * c))

    def __truediv__(self, other: "Complex") -> "Complex":
        """Smith's method, which divides by the larger part so that no square overflows."""
        a, b, c, d = self.real, self.imag, other.real, other.imag
        is_real = abs(c) >= abs(d)
        large, little = where(is_real, c, d), where(is_real, d, c)
        is_zero = is_real & c.equals(0)
        ratio = where(is_zero, 0, little / large)
        scale = 1 / where(is_zero, 0, large + little * ratio)
        real = where(is_real, a + b * ratio, a * ratio + b)
        imag = where(is_real, b - a * ratio, b * ratio - a)
        return Complex(where(is_zero, a, real) * scale, where(is_zero, b, imag) * scale)

    def conjugate(self) -> "Complex":
        return Complex(self.real, -self.imag)

    def splat(self, lanes: int) -> "Complex":
        return Complex(self.real.splat(lanes), self.imag.splat(lanes))


def part_of(dtype: np.dtype) -> np.dtype:
    """The dtype of a real part."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def parts_swapped(x: Vec) -> Vec:
    """Here and in `times_i`, the real and imaginary parts take turns in one vector."""
    return shuffle(x, x, [lane ^ 1 for lane in range(x.lanes)])


def times_i(x: Vec) -> Vec:
    return parts_swapped(x) * constant([-1, 1] * (x.lanes // 2), x.dtype)


def converted(value: Vec | Complex, dtype: np.dtype) -> Vec | Complex:
    part = part_of(dtype)
    if isinstance(value, Complex):
        return Complex(value.real.astype(part), value.imag.astype(part))
    if dtype.kind == "c":
        return Complex(value.astype(part), constant(0, part, value.lanes))
    return value.astype(dtype)
