"""One recommended threshold, wherever it is asked for."""

import math
from dataclasses import replace

import numpy as np
import pytest

import perfkit as pk

SIZES = np.array(pk.sizes(4, 1e6, 18))


def noisy(costs, noise=0.1, seed=0):
    random = np.random.default_rng(seed)
    cells = [[t * 1e-9 * np.exp(random.normal(0, noise, 9)) for t in row] for row in costs]
    return pk.Result(list("ABC"[: len(costs)]), SIZES, cells)


@pytest.mark.parametrize("kernels", [2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_advice_best_threshold_dispatcher_and_export_agree(kernels, seed):
    result = noisy([SIZES + 50, 437 + SIZES / 2, 9000 + SIZES / 4][:kernels], seed=seed)
    best = pk.best_threshold(result, below="A", above="B")
    assert best.plateau[0] <= best.value <= best.plateau[1]
    words = f"'A' below {best.value:,} and" if kernels == 2 else f"'B' from {best.value:,}"
    assert all(words in text for text in (result.advice, result.answer, result.export()))
    exec(result.export(), exported := {})
    functions = {label: lambda n, label=label: label for label in result.labels}
    for choose in (exported["choose"], pk.dispatcher(functions, result, size_of=lambda n: n)):
        assert choose(best.value - 1) + choose(best.value) == "AB"


def test_one_sentence_says_why_it_is_not_the_crossover():
    result = noisy([SIZES + 50, 437 + SIZES / 2], noise=0.01)
    assert pk.best_threshold(result).value != result.crossovers()[0].work
    for text in (repr(result), repr(pk.best_threshold(result)), result.export()):
        assert text.count("differs from its crossover") == 1


def test_a_crossover_that_saves_too_little_gets_no_threshold_anywhere():
    result = noisy([SIZES, SIZES * np.where(SIZES > 2e5, 0.94, 1.5)], noise=0.001)
    assert result.crossovers()
    assert pk.best_threshold(result).value == math.inf
    assert result.advice.startswith(
        "Recommended: 'A' at every size. A threshold at the crossover is not"
    )


def test_a_part_of_a_sweep_or_one_with_no_crossover_gives_no_advice():
    assert replace(noisy([SIZES + 50, 437 + SIZES / 2]), interrupted=True).advice == ""
    assert noisy([SIZES, 2 * SIZES]).advice == ""
