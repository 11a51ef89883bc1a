"""What it costs that each thread of a product packs its own panels.

`python -m tests.benchmarks.packing` cuts a product as for 16 or 64 threads, and runs all the pieces
on one. It prints their time over that of the uncut product: the median of the turns.
"""

import time
from statistics import median

import numpy as np

from perfkit._kernels.dense.driver import TASKS
from perfkit._kernels.plans import Plan
from perfkit._machine.facts import this_machine
from perfkit._ops.dense_steps import step_for

SHAPES = [(256,) * 3, (512,) * 3, (1024,) * 3, (2048,) * 3, (12, 2048, 4096), (100, 100_000, 100)]
THREADS = (1, 16, 64)


def seconds(plan, arrays):
    start = time.perf_counter()
    plan.run(*arrays)
    return time.perf_counter() - start


print(this_machine({}))
for m, k, n in SHAPES:
    out, a, b = (np.ones(shape, np.float32) for shape in ((m, n), (m, k), (k, n)))
    steps = [step_for(a, b, out, threads) for threads in THREADS]
    plans = [Plan([step], 1) for step in steps]
    turns = [[seconds(plan, (out, a, b)) for plan in plans] for _ in range(15)]
    figures = (
        f"{THREADS[i]} threads: {median(t[i] / t[0] for t in turns):.2f} in "
        f"{steps[i].program[TASKS]} pieces"
        for i in (1, 2)
    )
    print(f"{m}x{k} by {k}x{n}:", "; ".join(figures))
