"""Seeded random calls of every operation, against the plain NumPy or SciPy spelling.

`python -m tests.benchmarks.corners [SEED [CALLS [FAMILY...]]]` prints the worst, as the peer's time
over perfkit's. A call under 0.8 is timed again for longer, and that second figure counts.
"""

import math
import random
import sys
import time
from collections import defaultdict
from statistics import geometric_mean

import ml_dtypes
import numpy as np
import pandas as pd
import scipy.sparse as sp
import scipy.special

import perfkit as pk
from perfkit._machine.facts import this_machine
from perfkit._measure.timing.other_threads import OtherThreads

FLOOR = 0.8
FLOATS = ["float32"] * 4 + ["float64"] * 4
ANY = [*FLOATS, "float16", "int32", "int64", "uint8", "complex128"]
UNARY = {
    "exp": np.exp,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}
EXPRESSIONS = {
    "a*b + 2.5*a": lambda a, b: a * b + 2.5 * a,
    "where(a > b, a, 0)": lambda a, b: np.where(a > b, a, 0),
    "sqrt(a*a + b*b)": lambda a, b: np.sqrt(a * a + b * b),
    "sin(a) * exp(-b)": lambda a, b: np.sin(a) * np.exp(-b),
    "sum((a - b)**2)": lambda a, b: np.sum((a - b) ** 2),
    "a * b / sum(a)": lambda a, b: a * b / np.sum(a),
    "sqrt(sum(a*b, axis=-1))": lambda a, b: np.sqrt(np.sum(a * b, axis=-1)),
}


class Draw(random.Random):
    """It notes what it has made, for the call's label."""

    def __init__(self, seed):
        super().__init__(seed)
        self.rng, self.notes = np.random.default_rng(self.getrandbits(32)), []

    def size(self, low, high):
        return round(math.exp(self.uniform(math.log(low), math.log(high))))

    def shape(self, most=2e6):
        count = self.size(4, most)
        rows = self.size(1, count)
        return self.choice([(count,), (rows, count // rows), (rows, count // rows)])

    def values(self, shape, dtype):
        dtype = np.dtype(ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)
        return ((self.rng.random(shape) + 0.5) * (4 if dtype.kind in "iu" else 1)).astype(dtype)

    def array(self, shape, dtype, may_wrap=True):
        kind = self.choice(["C"] * 6 + ["F", "F", "strided", "list", "pandas"][: 3 + 2 * may_wrap])
        x = self.values(shape, dtype)
        if kind == "F":
            x = np.asfortranarray(x)
        elif kind == "strided":
            x = np.repeat(x, 2, axis=-1)[..., ::2]
        elif kind == "list" and x.size < 1e4:
            x = x.tolist()
        elif kind == "pandas" and x.ndim == 1 and dtype != "bfloat16":
            x = pd.Series(x)
        else:
            kind = "C"
        self.notes.append(f"{dtype}{list(shape)} {kind}")
        return x

    def sparse(self, m, k, dtype):
        entries = min(self.size(m, 60 * m), m * k, 1_000_000)
        rows, is_banded = np.sort(self.rng.integers(m, size=entries)), self.random() < 0.5
        near = rows * k // m + self.rng.integers(100, size=entries)
        columns = near % k if is_banded else self.rng.integers(k, size=entries)
        kind = self.choice(["csr"] * 3 + ["csc"] * 3 + ["coo"] * 2 + ["bsr"])
        places = rows.astype(np.int32), columns.astype(np.int32)
        a = sp.csr_array((self.values(entries, dtype), places), shape=(m, k)).asformat(kind)
        if kind == "bsr" and not (m % 2 or k % 2):
            a, kind = a.tobsr((2, 2)), "bsr 2x2"
        self.notes.append(f"{kind} {dtype}[{m}, {k}] of {a.nnz}{' banded' * is_banded}")
        return a


def binary(draw):
    name, shape = draw.choice(["add", "subtract", "multiply", "divide"]), draw.shape()
    a = draw.array(shape, dtype := draw.choice(ANY))
    other = draw.choice([shape] * 3 + [shape[-1:], (shape[0], 1)[: len(shape)], None])
    b = draw.array(other, draw.choice([dtype] * 5 + ["float64"]), other == shape) if other else 3
    return name, getattr(pk, name), getattr(np, name), (a, b)


def unary(draw):
    name, x = draw.choice(list(UNARY)), draw.array(draw.shape(), draw.choice([*FLOATS, "float16"]))
    peer = (lambda x: UNARY[name](np.asarray(x))) if isinstance(x, list) else UNARY[name]
    return name, getattr(pk, name), peer, (x,)


def reduction(draw):
    name = draw.choice("sum mean max min argmax argmin var logsumexp softmax".split())  # noqa: SIM905
    shape, is_special = draw.shape(), name in ("logsumexp", "softmax")
    x = draw.array(shape, draw.choice(FLOATS if is_special else ANY[:-1]))
    peer = getattr(scipy.special if is_special else np, name)
    axis = draw.choice([None, *range(len(shape))])
    return f"{name} over {axis}", getattr(pk, name), peer, (x, axis)


def expression(draw):
    text, shape, dtype = draw.choice(list(EXPRESSIONS)), draw.shape(), draw.choice(FLOATS)
    operands = [draw.array(shape, dtype, may_wrap=False) for _ in "ab"]
    if draw.random() < 0.25:
        return f"{text} of variables", lambda a, b: pk.evaluate(text), EXPRESSIONS[text], operands
    return (
        text,
        lambda a, b: pk.evaluate(text, a=a, b=b),
        lambda a, b: EXPRESSIONS[text](a, b),
        operands,
    )


def dense(draw):
    dtype = draw.choice([*FLOATS, *FLOATS, "float16", "bfloat16", "int64", "complex128"])
    m, k, n = (draw.size(2, 200 if dtype in ("float16", "int64") else 1000) for _ in "mkn")
    batch = (draw.size(2, 500),) * (m * k * n < 1e5 and draw.random() < 0.3)
    shapes = draw.choice([[(*batch, m, k), (*batch, k, n)]] * 4 + [[(m, k), (k,)], [(k,), (k, n)]])
    shapes = [(k * n,)] * 2 if draw.random() < 0.08 else shapes
    a = draw.array(shapes[0], dtype, may_wrap=False)
    b = draw.array(shapes[1], draw.choice([dtype] * 9 + ["float64"]), may_wrap=False)
    if draw.random() < 0.75:
        return "matmul", pk.matmul, np.matmul, (a, b)
    c = draw.values(np.shape(a @ b), np.result_type(a @ b))
    return "addmm", lambda: pk.addmm(c, a, b, 2, 3), lambda: 2 * c + 3 * (a @ b), ()


def sparse(draw):
    dtype, m, form = draw.choice(FLOATS), draw.size(10, 1e5), draw.random()
    a = draw.sparse(m, k := draw.choice([m, m, draw.size(10, 1e5)]), dtype)
    columns = draw.choice([(), (), (draw.size(2, min(100, 2 + 2e7 // a.nnz)),)])
    if form < 0.2:
        b = draw.sparse(k, m, dtype)
        if a.nnz * b.nnz < 3e6 * k:
            return "sparse by sparse", pk.matmul, lambda a, b: a @ b, (a, b)
    if form < 0.45:
        x = draw.array((*columns, m), dtype, may_wrap=False)
        return "dense by sparse", pk.matmul, lambda a, b: a @ b, (x, a)
    x = draw.array((k, *columns), dtype, may_wrap=False)
    if form < 0.8:
        return "sparse by dense", pk.matmul, lambda a, b: a @ b, (a, x)
    c = draw.values((m, *columns), dtype)
    return "sparse addmm", lambda: pk.addmm(c, a, x, 0.2, 0.8), lambda: 0.2 * c + 0.8 * (a @ x), ()


def layout(draw):
    shape = (*draw.shape(), 1)[:2]
    x = draw.array(shape, draw.choice(ANY), may_wrap=False)
    if draw.random() < 0.5:
        return "transpose", pk.transpose, lambda x: x.T.copy(), (x,)
    places = draw.rng.integers(shape, size=(count := draw.size(1, 1e6), 2))
    return f"at {count}", pk.at, lambda x, p: x[p[:, 0], p[:, 1]], (x, places)


def groups(draw):
    shape = draw.shape()
    count = min(draw.size(2, 1e4), 10**8 // math.prod(shape[1:]))  # the result must fit in memory
    x, labels = (
        draw.array(shape, draw.choice(FLOATS), False),
        draw.rng.integers(count, size=shape[0]),
    )

    def in_numpy(x, labels, count):
        if x.ndim == 1:
            return np.bincount(labels, x, count)
        np.add.at(sums := np.zeros((count, x.shape[1]), x.dtype), labels, x)
        return sums

    return f"sum_by into {count}", pk.sum_by, in_numpy, (x, labels, count)


def optimiser(draw):
    dtype, shapes = draw.choice(FLOATS), [draw.shape(1e6) for _ in range(draw.choice([1, 1, 4]))]
    params, grads = ([draw.values(shape, dtype) for shape in shapes] for _ in "pg")
    moments, state = [np.zeros((2, *shape), dtype) for shape in shapes], {}
    draw.notes.append(f"{dtype}{shapes}")

    def sgd():
        for p, g in zip(params, grads, strict=True):
            p -= 1e-9 * g

    def adamw():
        for p, g, (mean, square) in zip(params, grads, moments, strict=True):
            mean += 0.1 * (g - mean)
            square += 0.001 * (g * g - square)
            p -= 1e-9 * (mean / (np.sqrt(square / 0.5) + 1e-8) + 0.01 * p)

    if draw.random() < 0.5:
        return "sgd_step", lambda: pk.sgd_step(params, grads, 1e-9), sgd, ()
    return "adamw_step", lambda: pk.adamw_step(params, grads, state, 1e-9), adamw, ()


FAMILIES = [binary, unary, reduction, expression, dense, sparse] * 3 + [layout, groups, optimiser]


def ratio(ours, peer, arguments, turns):
    """Of the best batches, taken in turns. No side runs while the other's threads still spin."""
    best, counts = [math.inf, math.inf], [1, 1]
    for _ in range(turns):
        for side, function in enumerate((ours, peer)):
            OtherThreads().settle(set(), 0.5)
            for _ in range(4):
                start = time.perf_counter()
                for _ in range(counts[side]):
                    function(*arguments)
                best[side] = min(best[side], (time.perf_counter() - start) / counts[side])
                counts[side] = math.ceil(5e-4 / best[side])
    return best[1] / best[0], best[0]


def main(seed=0, count=500, *names):
    families, rows = [each for each in FAMILIES if each.__name__ in names or not names], []
    for number in range(int(count)):
        draw = Draw(f"{seed} {number}")
        name, ours, peer, arguments = (family := draw.choice(families))(draw)
        label = f"{number}: {name}, {', '.join(draw.notes)}"
        got, wanted = (function(*arguments) for function in (ours, peer))
        if wanted is not None and "float16" not in label:
            both = [x.sum() if sp.issparse(x) else np.asarray(x) for x in (got, wanted)]
            assert np.allclose(*both, rtol=0.01, atol=1e-5), label
        found = ratio(ours, peer, arguments, 2)
        found = ratio(ours, peer, arguments, 8) if found[0] < FLOOR else found
        rows.append((*found, family.__name__, label))
    by_family = defaultdict(list)
    for value, _, family, _ in rows:
        by_family[family].append(value)
    slow = sum(row[0] < FLOOR for row in rows)
    for value, seconds, _, label in sorted(rows)[: max(slow, 10)]:
        print(f"{value:5.2f} {1e6 * seconds:9.1f} µs  {label}")
    print(", ".join(f"{name} {geometric_mean(own):.2f}" for name, own in sorted(by_family.items())))
    mean = geometric_mean(row[0] for row in rows)
    print(f"{this_machine({})}: mean {mean:.2f}; {slow} of {len(rows)} under {FLOOR}")


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main(*sys.argv[1:])
