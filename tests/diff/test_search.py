"""The search of `bisect`, on simulated commits."""

import math
import random

import pytest

from perfkit._diff.history.commits import Commits
from perfkit._diff.history.search import Evidence, Probe, Search

STEP = math.log(1.1)


def history(merged_at=30):
    """m0 to m50, of which one merges b1 to b8, a branch from m20."""
    parents = {}
    for n in range(1, 51):
        if n == merged_at:
            parents |= {f"b{k}": [f"b{k - 1}" if k > 1 else "m20"] for k in range(1, 9)}
        parents[f"m{n}"] = [f"m{n - 1}", *["b8"] * (n == merged_at)]
    return Commits(parents, {}, "m0")


def searched(changes, broken=(), seed=0, spread=0.015, commits=None):
    """The confirmed steps and drifts. A comparison is exact."""
    commits, evidence, noise = commits or history(), Evidence(), random.Random(seed)
    search, drifts = Search(commits, 2, 0.03, evidence), []

    def level(row, commit):
        own = (change for where, change in changes.items() if commit in commits.containing(where))
        return math.nan if commit in broken else sum(own) * (row == 0)

    for _ in range(400):
        if not (move := search.lead() or search.fill() or search.drift()):
            gaps = (gap for gap in evidence.compared[0] if search.is_step(0, gap))
            return {gap.later: gap.earlier for gap in gaps}, drifts
        for row in move.rows:
            if isinstance(move, Probe):
                odd = 0.2 * (noise.random() < 0.03)
                evidence.add(row, move.commit, level(row, move.commit) + noise.gauss(odd, spread))
                continue
            ratio = level(row, move.gap.later) - level(row, move.gap.earlier)
            ratio *= abs(ratio) > 0.04
            evidence.compared[row][move.gap] = ratio * (not move.is_drift)
            drifts += [move.gap] * bool(ratio and move.is_drift)
    raise AssertionError("the search does not end")


@pytest.mark.parametrize(
    ("changes", "broken", "expected"),
    [
        ({}, (), {}),
        ({"m7": STEP, "b3": STEP}, ("m12",), {"m7": "m6", "b3": "b2"}),
        ({"m40": STEP, "m42": -STEP}, (), {"m40": "m39", "m42": "m41"}),  # the ends agree
        ({"b2": STEP, "b6": -STEP}, (), {"b2": "b1", "b6": "b5"}),  # and the main line too
        ({"m30": STEP}, (), {"m30": "m29"}),  # the merge itself
        ({"b1": STEP, "m30": 1}, (), {"b1": "m20", "m30": "m29"}),
        ({"m10": -1}, ("m0", "m10", "m11", "m50"), {"m12": "m9"}),
    ],
)
def test_every_step_is_found_and_no_other(changes, broken, expected):
    found = [searched(changes, broken, seed) for seed in range(10)]
    assert sum(each == (expected, []) for each in found) >= 9


def test_many_small_changes_are_a_drift_beside_a_step():
    changes = {f"m{n}": 0.006 for n in range(1, 40)} | {"m40": 0.5}
    for seed in range(5):
        steps, drifts = searched(changes, seed=seed, commits=history(None))
        assert (steps, drifts) == ({"m40": "m39"}, [("m0", "m39")])


@pytest.mark.parametrize(("own", "blamed"), [(0, None), (3, ("b1", "b2"))])
def test_a_branch_that_merges_an_older_step_is_blamed_only_for_more(own, blamed):
    parents = {"b1": ["older"], "b2": ["b1", "m0"]}
    commits, evidence = Commits(parents, {}, "m0"), Evidence()
    for commit, level in [("older", 1), ("b1", 1), ("m0", 0), ("b2", own)] * 2:
        evidence.add(0, commit, level)
    move = Search(commits, 1, 0.03, evidence).lead()
    assert (move and move.gap) == blamed
