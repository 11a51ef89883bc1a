"""How the race sums up its timings, and that its rows compare like with like."""

import numpy as np
import pytest

from perfkit._backends import writing
from perfkit._race import row_timing
from perfkit._race.case import Case
from perfkit._race.standings import families, summarise


def run(ours, probe=None, left_out=(), **peers):
    return {"ours": ours, "peers": peers, "probe": probe, "left_out": dict(left_out)}


def test_a_rows_ratio_is_the_median_against_each_processs_fastest_peer():
    runs = [run(2.0, 1.0, a=4.0, b=3.0), run(2.0, 4.0, a=1.0, b=3.0), run(1.0, 2.0, a=4.0, b=3.0)]
    row = summarise(Case("family", "name", print), runs, 2)
    assert (row.ratio, row.low, row.high, row.peer) == (1.5, 0.5, 3.0, "b")
    assert row.share_of_limit == 0.5


def test_perfkit_has_no_part_in_the_limit():
    row = summarise(Case("family", "name", print), [run(1.0, 1.2, a=1.5)], 2)
    assert row.share_of_limit == 1.2


def test_a_family_is_judged_by_its_mean_and_by_its_worst_row():
    rows = [
        summarise(Case("fused", name, print), [run(1.0, a=seconds)], 2)
        for name, seconds in (("good", 8.0), ("bad", 0.5))
    ]
    (family,) = families(rows)
    assert (family.mean, family.worst_row, family.worst) == (pytest.approx(2), "bad", 0.5)


def test_a_peer_that_could_not_run_is_named():
    runs = [run(1.0, a=2.0, b=3.0), run(1.0, left_out={"b": "no compiler"}, a=2.0)]
    row = summarise(Case("fused", "name", print), runs, 2)
    assert (row.peer_seconds, row.left_out) == ({"a": 2.0}, {"b": "no compiler"})


def test_rows_have_distinct_names():
    cases = row_timing.select([], None)
    assert len({(case.family, case.name, case.threads) for case in cases}) == len(cases)


def test_a_peer_that_writes_nothing_is_caught():
    x, out = np.full(5, 1e-20), np.zeros(5)

    def ours():
        return np.add(x, x, out)

    row_timing.check("row", ours, {"fine": lambda: x * 2})
    with pytest.raises(RuntimeError, match="idle"):
        row_timing.check("row", ours, {"idle": writing(out, lambda: None)})
    with pytest.raises(RuntimeError, match="idle"):
        row_timing.check("row", lambda: 2.0, {"idle": writing(np.array(2.0), lambda: None)})


ROWS = ["gradients 256", "batch 32", "a*b + c 200", "100x100x2 uint8 to", "matmul 256 bfloat16"]
ROWS += ["k-means 1,000x", "PageRank 1,000 ", "regression 1,000x"]
ROWS += ["coo stencil by 1 ", "stencil by its transpose"]


@pytest.mark.parametrize("name", ROWS)
def test_a_rows_contestants_agree(name):
    (case,) = row_timing.select([name], None)
    row_calls = case.build(np.random.default_rng(0))
    peers = {name: peer for name, peer in row_calls.peers.items() if callable(peer)}
    assert peers
    row_timing.check(name, row_calls.ours, peers)
