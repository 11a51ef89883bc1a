"""What both kinds of sparse product do with a sum: out = alpha·total + beta·c.

Their operands are out, the matrix's three arrays and b, and then perhaps c, alpha and beta.
"""

from typing import Any

import numpy as np

from perfkit._runtime.tracing import traced
from perfkit._runtime.vectors import FLOAT64, Pointer, Vec, constant, fma, pointer_at, when

DONE, BROKEN = range(2)
IGNORE_C, ADD_C, SCALE_C = range(3)
# A row with this many entries is too long to add up one after another in float32.
LONG_ROW = 32_768


def blend_for(beta: float | None) -> int:
    """None is for a product that has no factors."""
    return IGNORE_C if not beta else ADD_C if beta == 1 else SCALE_C


def operands_for(beta: float | None) -> range:
    return range(5 if beta is None else 8)


def factors_as(dtype: np.dtype) -> Any:
    """A function that gives alpha and beta, from the addresses and whether they are among them."""

    def read(addresses: Pointer, are_given: Vec) -> Any:
        def given() -> list[Vec]:
            return [pointer_at(addresses[k], FLOAT64).load().astype(dtype) for k in (6, 7)]

        return when(are_given.differs(0), given, [constant(1, dtype), constant(0, dtype)])

    return traced(read)


def weighed(blend: int, total: Vec, factors: Any, old: Any) -> Vec:
    """`old` gives the values of c."""
    alpha, beta = factors
    if blend == IGNORE_C:
        result: Vec = total * alpha
        return result
    return fma(total, alpha, old().astype(total.dtype) * (1 if blend == ADD_C else beta))
