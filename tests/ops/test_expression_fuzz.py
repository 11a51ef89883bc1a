"""Random and damaged expressions give a result or a clear refusal, and nothing else."""

import random
import re

import numpy as np
import pytest

import perfkit as pk
from perfkit._ops.expressions.parser import ARITY, INFIX, PREFIX

pytestmark = pytest.mark.filterwarnings("error")

OPERANDS = {
    "a": np.float32([-1.5, 0, np.nan]), "b": np.array([np.inf, 2, -0.0]), "i": np.int8([-9, 0, 3]),
    "u": np.uint64([0, 1, 2**63]), "m": np.array([True, False, True]), "z": np.array([1j, 0, 2]),
    "h": np.float16([1, 0, 6e4]), "k": 3, "s": -0.5, "c": 2j, "t": True, "w": np.uint8(200),
}  # fmt: skip
NUMBERS = ("0", "1", "2", "300", ".5", "1e308", "1e999", "1_0", "007", "True", "9" * 20, "9" * 300)
DEBRIS = (*"()[],.'\"\\#=^%@!_e \t\n\0é²٣\ud800", "**", "//", "if", "out", "0x1", "1j", "(" * 40)
CLEAR = re.compile("^evaluate: |position|negative integer powers")


def random_expression(rng, depth):
    def part():
        return random_expression(rng, depth - 1)

    kind = rng.random()
    if not depth or kind < 0.15:
        return rng.choice(rng.choice([list(OPERANDS), NUMBERS]))
    if kind < 0.25:
        return rng.choice(list(PREFIX)) + part()
    if kind < 0.7:
        return f"({part()} {rng.choice(list(INFIX))} {part()})"
    name = rng.choice(list(ARITY))
    return f"{name}({', '.join(part() for _ in range(ARITY[name]))})"


def damaged(text, rng):
    start = rng.randrange(len(text) + 1)
    filling = rng.choice(["", rng.choice(DEBRIS), text[start:] * rng.randrange(30)])
    return text[:start] + filling + text[start + rng.randrange(3) :]


def sample(seed):
    rng = random.Random(seed)
    text = random_expression(rng, rng.randrange(1, 5))
    return damaged(text, rng) if seed % 2 else text


def test_any_text_gives_numbers_or_a_refusal_that_is_clear():
    results, refusals = [], []
    for text in map(sample, range(6000)):
        try:
            results.append(pk.evaluate(text, impl="numpy", **OPERANDS))
        except (ValueError, TypeError) as error:
            refusals.append(str(error))
    assert min(len(results), len(refusals)) > 1000
    assert all(type(x) is int or x.dtype.kind in "biufc" for x in results)
    assert [text for text in refusals if not CLEAR.search(text)] == []


@pytest.mark.parametrize("impl", [None, "numpy"])
@pytest.mark.parametrize("text", ["i + 300", "u * -1", "sqrt(10**20)", "a * (10**300 * 10**300)"])
def test_an_integer_out_of_range_is_refused_with_a_cure(text, impl):
    with pytest.raises(ValueError, match=r"out of range for \w+; write it as a float"):
        pk.evaluate(text, impl=impl, **OPERANDS)
