"""Every operation's cases, and the program that checks them behind fences.

    python -m tests.ops.properties.running SEEDS [NAME...]

SEEDS is a count, or START:STOP. Each case is printed before it runs, so the last names a fault.
"""

import faulthandler
import sys
import warnings
from functools import partial

from tests.ops.properties import gathering, pointwise, products
from tests.ops.properties.checking import Checker
from tests.ops.properties.drawing import Draw

STATISTICS = ("max", "min", "argmax", "argmin", "var", "logsumexp", "softmax")
# By the name of the rule that the cases follow, or else of the function.
GENERATORS = {
    **{name: partial(pointwise.exact, name) for name in pointwise.EXACT},
    **{name: partial(pointwise.approximate, name) for name in pointwise.APPROXIMATE},
    "evaluate": pointwise.evaluate,
    "sgd_step": pointwise.sgd_step,
    "adamw_step": pointwise.adamw_step,
    **{name: partial(gathering.reduction, name) for name in ("sum", "mean")},
    **{name: partial(gathering.statistic, name) for name in STATISTICS},
    "transpose": gathering.transpose,
    "at": gathering.at,
    **{
        name: partial(products.dense, name)
        for name in ("matmul", "matvec", "vecmat", "matmul-thin")
    },
    **{name: partial(products.sparse, name) for name in ("spmv", "spmm")},
    "sspaddmm": products.sspaddmm,
    "spmm-of-two": products.two_sparse,
    "sum_by": gathering.sum_by,
}


def seeds_in(text):
    return range(*map(int, text.split(":")))


def check_seeds(name, seeds, *, fenced=False):
    """Returns the pairs of rule and thread count that the cases reached."""
    reached = set()
    for seed in seeds:
        if fenced:
            print(name, seed, flush=True)
        draw = Draw(name, seed)
        checker = Checker(draw.rng, fenced)
        try:
            checker.check(GENERATORS[name](draw))
        except BaseException as error:
            error.add_note(f"{name}: repeat it with PERFKIT_TEST_SEEDS={seed}:{seed + 1}")
            raise
        reached |= checker.reached
    return reached


if __name__ == "__main__":
    faulthandler.enable()
    warnings.simplefilter("error")
    for name in sys.argv[2:] or GENERATORS:
        check_seeds(name, seeds_in(sys.argv[1]), fenced=True)
