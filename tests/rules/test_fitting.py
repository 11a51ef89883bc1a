import numpy as np
import pytest

from perfkit._rules.fitting import best_rule, mean_regret
from perfkit._rules.rule import Rule

WORK = np.geomspace(100, 1e7, 35).round()
OWN = ["serial", "parallel"]


def test_a_planted_crossover_survives_one_wild_size():
    times = np.array([WORK, 50_000 + WORK / 2])
    times[1, 3] = times[0, 3] * 0.8
    rule = best_rule(OWN, WORK, times)
    assert [impl for _, impl in rule] == OWN
    assert rule.threshold() == pytest.approx(100_000, rel=0.02)


def test_a_tie_gives_the_simpler_rule_and_a_loser_is_never_chosen():
    noise = np.random.default_rng(0).lognormal(0, 0.01, (3, len(WORK)))
    assert best_rule([*OWN, "numpy"], WORK, WORK * noise) == ((0, "serial"),)
    assert best_rule(OWN, WORK, np.array([WORK, WORK + 500])) == ((0, "serial"),)


def test_three_implementations_with_one_skipped_at_the_end():
    times = np.array([WORK, 1000 + WORK / 2, 100_000 + WORK / 10])
    times[0, -5:] = np.nan
    rule = best_rule([*OWN, "numexpr"], WORK, times)
    assert [impl for _, impl in rule] == [*OWN, "numexpr"]


def test_crowding_sizes_into_one_octave_does_not_give_it_more_weight():
    def regret(work):
        times = np.array([work, 50_000 + work / 2])
        return mean_regret(Rule([(0, "serial")]), OWN, work, times)

    crowded = np.union1d(WORK, np.linspace(5e6, 1e7, 300))
    assert regret(crowded) == pytest.approx(regret(WORK), rel=0.02)


def test_a_core_that_was_briefly_away_leaves_no_hole_in_the_rule():
    times = np.array([WORK, 1000 + WORK / 2])
    times[1, 22] = 3 * times[0, 22]
    assert [impl for _, impl in best_rule(OWN, WORK, times)] == OWN


def test_a_rule_may_return_to_serial_from_another_library():
    times = np.repeat([[1.5, 3, 1], [1, 3, 3], [1.5, 1, 3]], 3, axis=1)
    rule = best_rule([*OWN, "numpy"], 1e3 * 2.0 ** np.arange(9), times)
    assert [impl for _, impl in rule] == ["serial", "numpy", "serial"]
