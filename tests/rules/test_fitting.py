import copy
import itertools
import math
import pickle

import numpy as np
import pytest

from perfkit._rules.fitting import fit
from perfkit._rules.regret import cost
from perfkit._rules.rule import Choice, Rule, leaves
from perfkit._rules.timings import measured, stacked

WORK = np.geomspace(100, 1e7, 35).round().astype(int)


def line(*times, x=WORK, doubt=0.0, error=0.0):
    choices = [Choice(name) for name in "ABCDEF"[: len(times)]]
    logs = np.log(np.array(times, float))
    return measured(choices, x, logs, np.full_like(logs, doubt), np.full_like(logs, error))


def plane(*costs, xs=WORK[::3], ys=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)):
    rows = [line(*([each(x, y) for x in xs] for each in costs), x=xs) for y in ys]
    return [row._replace(y=np.full(len(xs), y)) for row, y in zip(rows, ys, strict=True)]


def names(rule):
    return "".join(choice.name for choice in leaves(rule))


def test_a_planted_crossover_survives_one_wild_size():
    times = np.array([WORK, 50_000 + WORK / 2])
    times[1, 3] = times[0, 3] * 0.95
    assert fit([line(*times)]) == ((-math.inf, "A"), (100_000, "B"))


def test_a_tie_gives_the_simpler_rule_and_a_loser_is_never_chosen():
    noise = np.random.default_rng(0).lognormal(0, 0.01, (3, len(WORK)))
    assert len(fit([line(*noise)])) == 1
    assert len(fit([line(*noise**30, doubt=1.0, error=0.3)])) == 1


def test_a_lag_that_no_one_size_shows_earns_a_branch_where_many_have_it():
    times = np.where(WORK < 30_000, 1, 1.3), np.where(WORK < 30_000, 1.3, 1)
    assert len(fit([line(*times, doubt=0.5, error=0.05)])) == 2
    assert len(fit([line(*times, doubt=0.9, error=0.3)])) == 1
    assert names(fit([line(WORK, WORK + 500)])) == "A"


def test_a_large_loss_earns_a_branch_even_where_it_hardly_moves_the_mean():
    slow_at_the_end = np.where(WORK[-1] > WORK, 1.0, 1.5)
    assert names(fit([line(slow_at_the_end, np.full(35, 1.1))])) == "AB"


def test_limits_on_branches_and_tolerance():
    timings = line(WORK, 1000 + WORK / 2, 100_000 + WORK / 10)
    assert [names(fit([timings], most)) for most in (None, 3, 2, 1)] == ["ABC", "ABC", "AC", "B"]
    assert names(fit([timings], tolerance=10)) == "B"
    for bad in ({"max_branches": 0}, {"max_branches": 2.5}, {"tolerance": -1}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            fit([timings], **bad)


@pytest.mark.parametrize("seed", range(5))
def test_no_rule_with_as_many_branches_is_better(seed):
    x = 10 * 2 ** np.arange(7)
    timings = line(*np.random.default_rng(seed).uniform(1, 2, (3, 7)), x=x)
    fine = timings.at(np.unique(np.geomspace(10, 640, 200).round().astype(int)))
    others = (
        Rule([(0, a), (first, b), (second, c)])
        for first, second in itertools.combinations([15, 20, 28, 57, 80, 113, 226, 452], 2)
        for a, b, c in itertools.product("ABC", repeat=3)
    )
    least = min(cost(rule.choice, fine, False).mean for rule in others)
    assert cost(fit([timings], 3, 0).choice, fine).mean <= least + 0.002


def test_crowding_sizes_into_one_octave_does_not_give_it_more_weight():
    def regret(x):
        return cost(lambda _: Choice("A"), line(x, 50_000 + x / 2, x=x)).mean

    crowded = np.union1d(WORK, np.linspace(5e6, 1e7, 300))
    assert regret(crowded) == pytest.approx(regret(WORK), rel=0.02)


@pytest.mark.parametrize(
    ("on", "cut", "load"),
    [
        ("x", 100_000, lambda x, y: x),
        ("y", 0.02, lambda x, y: 5e6 * y),
        ("x * y", 1000, lambda x, y: 100 * x * y),
    ],
)
def test_a_map_is_cut_on_the_number_that_matters(on, cut, load):
    rule = fit(plane(load, lambda x, y: 1e5))
    assert (rule.on, rule) == (on, ((-math.inf, "A"), (cut, "B")))


def test_a_curved_boundary_gets_a_short_tree():
    costs = (lambda x, y: 1000 + 10 * x * y, lambda x, y: 300 + x)
    rule = fit(plane(*costs))
    unseen = plane(*costs, xs=WORK[1::2], ys=np.geomspace(0.001, 1, 17))
    assert len(leaves(rule)) <= 8
    assert cost(rule.choice, stacked(unseen)).mean < 0.005


@pytest.mark.parametrize("seed", range(6))
def test_no_choice_is_made_beside_a_point_where_it_did_not_run(seed):
    rng, xs, ys = np.random.default_rng(seed), WORK[::6], [0.01, 0.1, 0.5, 1.0]
    failed = {(x, y) for x in xs for y in ys if rng.random() < 0.15}
    rule = fit(plane(lambda x, y: math.nan if (x, y) in failed else 1, lambda *_: 2, xs=xs, ys=ys))
    assert "A" in names(rule)
    assert all(rule.choose(*point) == "B" for point in failed)
    for x, y in zip(10 ** rng.uniform(2, 6.4, 2000), 10 ** rng.uniform(-2, 0, 2000), strict=True):
        i, j = np.searchsorted(xs, round(x)), np.searchsorted(ys, y)
        if round(x) not in xs and failed & set(
            itertools.product(xs[i - 1 : i + 1], ys[j - 1 : j + 1])
        ):
            assert rule.choose(round(x), y) == "B"


def test_too_few_branches_to_avoid_failures_is_an_error():
    timings = line(np.where(WORK < 5000, 1, np.nan), np.where(WORK > 1000, 2, np.nan))
    with pytest.raises(ValueError, match="raise max_branches"):
        fit([timings], 1)


def test_rules_differ_by_their_parameters_and_survive_copying():
    small, large = (Rule([(0, "a"), (0.5, Choice("a", {"k": k}))], on="x") for k in (1, 2))
    assert small != large
    assert (small.choose(0.5), small.choice(0.5).params) == ("a", {"k": 1})
    assert pickle.loads(pickle.dumps(small)) == copy.deepcopy(small) == small
