"""The operations: each validates its arguments, chooses an implementation, and calls it."""

from perfkit._ops.dtypes import is_float, is_int
from perfkit._ops.elementwise import add, divide, exp, multiply, relu, sigmoid, subtract, tanh
from perfkit._ops.explain import implementations
from perfkit._ops.expressions import evaluate
from perfkit._ops.groups import sum_by
from perfkit._ops.layout import at, transpose
from perfkit._ops.optimisers import adamw_step, sgd_step
from perfkit._ops.parallel import parallel_for
from perfkit._ops.products import addmm, matmul, sspaddmm
from perfkit._ops.statistics import argmax, argmin, logsumexp, max, mean, min, softmax, sum, var

__all__ = [
    "adamw_step",
    "add",
    "addmm",
    "argmax",
    "argmin",
    "at",
    "divide",
    "evaluate",
    "exp",
    "implementations",
    "is_float",
    "is_int",
    "logsumexp",
    "matmul",
    "max",
    "mean",
    "min",
    "multiply",
    "parallel_for",
    "relu",
    "sgd_step",
    "sigmoid",
    "softmax",
    "sspaddmm",
    "subtract",
    "sum",
    "sum_by",
    "tanh",
    "transpose",
    "var",
]
