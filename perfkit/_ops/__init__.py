"""The operations: each validates its arguments, chooses an implementation, and calls it."""

from perfkit._ops.dtypes import is_float, is_int
from perfkit._ops.elementwise import add, divide, exp, multiply, relu, sigmoid, subtract, tanh
from perfkit._ops.explain import implementations
from perfkit._ops.expressions import evaluate
from perfkit._ops.layout import at, transpose
from perfkit._ops.optimisers import adamw_step, sgd_step
from perfkit._ops.parallel import parallel_for
from perfkit._ops.products import addmm, matmul, sspaddmm
from perfkit._ops.reductions import mean, sum

__all__ = [
    "adamw_step",
    "add",
    "addmm",
    "at",
    "divide",
    "evaluate",
    "exp",
    "implementations",
    "is_float",
    "is_int",
    "matmul",
    "mean",
    "multiply",
    "parallel_for",
    "relu",
    "sgd_step",
    "sigmoid",
    "sspaddmm",
    "subtract",
    "sum",
    "tanh",
    "transpose",
]
