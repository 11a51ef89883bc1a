"""The operations: each validates its arguments, chooses an implementation, and calls it."""

from perfkit._ops.elementwise import add, multiply, relu, sigmoid
from perfkit._ops.explain import explain, implementations
from perfkit._ops.layout import at, transpose
from perfkit._ops.parallel import parallel_for
from perfkit._ops.products import addmm, matmul, sspaddmm
from perfkit._ops.reductions import mean, sum

__all__ = [
    "add",
    "addmm",
    "at",
    "explain",
    "implementations",
    "matmul",
    "mean",
    "multiply",
    "parallel_for",
    "relu",
    "sigmoid",
    "sspaddmm",
    "sum",
    "transpose",
]
