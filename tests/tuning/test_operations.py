import math
import re
import threading
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numexpr
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import perfkit as pk
from perfkit._measure.timing.occasional import occasional_sweep
from perfkit._op_tuning import doubts, problems, waking
from perfkit._ops.registry import OPERATIONS
from perfkit._results import Samples
from perfkit._rules.rule import Rule
from perfkit._self_checks.regret import chosen, fresh_sizes, measure_regret
from perfkit._widgets.tuner_scores import SweepScores
from tests.simulation import SimulatedMachine

PLANTED = {"serial": lambda n: 1000 + n, "parallel": lambda n: 101_000 + n / 2}


@pytest.fixture
def machine(monkeypatch):
    """Puts the tuner on a simulated machine; returns a function that sets its costs and noise."""
    pk.set_num_threads(2)
    monkeypatch.setattr(waking, "waking_time", lambda budget: 401e-6)
    monkeypatch.setattr(waking, "is_gain", lambda *_: True)
    monkeypatch.setattr(doubts, "second_core_speedup", lambda: 2.0)

    def plant(costs, **noise):
        def candidates(operation, dtype, extra, listen):
            simulated = SimulatedMachine(**{"noise": 0.01, **noise})
            named = {k if isinstance(k, pk.Choice) else pk.Choice(k): c for k, c in costs.items()}
            kernels = {choice: simulated.kernel(cost) for choice, cost in named.items()}
            options = {"clock": simulated.clock}
            return replace(
                pk.study("add"), kernels=kernels, setup=simulated.setup, _options=options
            )

        monkeypatch.setattr(problems, "candidates", candidates)

    return plant


def tune(ops="add"):
    return pk.tune(ops, budget=5, dtypes="float32")


def test_a_planted_crossover_and_waking_cost_are_recovered_and_stored(machine):
    machine({**PLANTED, "numpy": lambda n: 5000 + 2 * n})
    (row,) = (tuning := tune()).rows
    pk.thresholds.load()
    rule = pk.thresholds.get("add")
    assert (rule, rule.source, tuning.warnings) == (row.rule, "tuned", ())
    assert rule.threshold() == 200_000
    assert row.interval[0] <= 200_000 <= row.interval[1]
    assert rule.wake == pytest.approx(400_000, rel=0.05)
    assert row.gains["numexpr"] > row.gains["PyTorch"] > 0
    assert str(rule) in repr(tuning)
    assert (row.decision, row.replaced, row.gain.low > 0.1) == ("change", True, True)


def test_use_best_gives_the_same_implementations_at_the_recommended_thresholds(machine):
    machine({**PLANTED, "numexpr": lambda n: 411_000 + n / 10}, noise=0.05)
    (row,) = tune().rows
    best = SweepScores(row.result, map(pk.Choice, row.result.labels), OPERATIONS["add"]).best
    assert (
        [name for _, name in best]
        == [name for _, name in row.rule]
        == ["serial", "parallel", "numexpr"]
    )
    assert best[2][0] == pk.best_threshold(row.result, below="parallel", above="numexpr").value
    assert [n for n, _ in best] == pytest.approx([n for n, _ in row.rule], rel=0.1)


def test_without_a_shown_gain_the_steps_stay(machine, monkeypatch):
    heuristic = pk.thresholds.heuristic("add")
    machine({**PLANTED, "parallel": lambda n: 700 + (heuristic.threshold() * 1.1 + n) / 2})
    monkeypatch.setattr(waking, "is_gain", lambda *_: False)
    (row,) = tune().rows
    assert (row.decision, row.replaced) == ("keep", False)
    assert (row.rule, row.rule.wake, row.rule.source) == (heuristic, heuristic.wake, "tuned")


def test_an_operation_is_tuned_for_recorded_calls(machine):
    machine({**PLANTED, "numpy": lambda n: 5000 + 2 * n})
    pk.thresholds.set("add", "float32", math.inf)

    def tuned_for(n):
        x = np.ones(n, np.float32)
        with pk.record(pk.add, size_of=lambda a, b: a.size) as calls:
            pk.add(x, x)
        calls.seconds = PLANTED["serial"](n) * 1e-9
        with pytest.raises(ValueError, match="calls of one operation"):
            pk.tune(weights=calls)
        return pk.tune("add", budget=5, dtypes="float32", weights=calls), calls

    (row,) = (found := tuned_for(2000))[0].rows
    assert (row.decision, row.rule.threshold()) == ("keep", math.inf)
    for calls, word in ((found[1], "keep"), (None, "change")):
        scores = SweepScores(
            row.result, map(pk.Choice, row.result.labels), OPERATIONS["add"], calls=calls
        )
        assert scores.decision(row.rule).word == word
    with pk.record(pk.add, size_of=lambda a, b: 1e12) as far:
        pk.add(1.0, 1.0)
    scores = SweepScores(row.result, scores.timings.choices, OPERATIONS["add"], calls=far)
    assert scores.decision(row.rule)[::2] == (
        "undecided",
        "None of the recorded calls lies within the measured sizes.",
    )
    tuning, _ = tuned_for(2_000_000)
    assert tuning.rows[0].rule.choice(2e6).name == "parallel"
    assert re.search(r"would save \d{3} µs of the 2 ms that your program", repr(tuning))


def test_a_block_is_chosen_where_it_pays_and_not_far_beyond(machine):
    blocked = pk.Choice("parallel", {"rows": 128})
    machine({**PLANTED, blocked: lambda n: 301_000 + n / 4})
    rule = tune().rows[0].rule
    pk.thresholds.load()
    assert pk.thresholds.get("add") == rule
    assert [rule.choice(n).params for n in (5e5, 2e6, 1e8)] == [{}, {"rows": 128}, {}]


def test_the_answer_can_be_never_or_another_library(machine):
    machine({**PLANTED, "parallel": lambda n: 2000 + 1.2 * n})
    assert tune().rows[0].rule.threshold() == math.inf
    machine({**PLANTED, "numexpr": lambda n: 301_000 + n / 10})
    assert tune().rows[0].rule.threshold("numexpr") == pytest.approx(500_000, rel=0.1)


@pytest.mark.parametrize("trouble", ["noise", "neighbour", "shared core"])
def test_a_doubtful_measurement_does_not_replace_a_sound_rule(machine, monkeypatch, trouble):
    machine(PLANTED)
    sound = tune().rows[0].rule
    machine({**PLANTED, "parallel": PLANTED["serial"]}, visit_noise=2.0 * (trouble == "noise"))
    if trouble == "neighbour":
        monkeypatch.setattr(Samples, "_lacked_cores", property(bool))
    if trouble == "shared core":
        monkeypatch.setattr(doubts, "second_core_speedup", lambda: 1.0)
    (warning,) = tune().warnings
    pk.thresholds.load()
    assert "were kept" in warning
    assert pk.thresholds.get("add") == sound


def test_a_doubtful_never_does_not_replace_the_heuristic(machine, monkeypatch):
    machine({**PLANTED, "parallel": lambda n: 2000 + n})
    monkeypatch.setattr(doubts, "second_core_speedup", lambda: 1.0)
    assert "were kept" in tune().warnings[0]
    assert pk.thresholds.get("add").source == "heuristic"


def test_what_was_in_doubt_is_measured_again(machine, monkeypatch):
    machine(PLANTED)
    found = iter(["other programs were using the cores", ""])
    monkeypatch.setattr(doubts, "machine_doubt", lambda *_: next(found))
    assert pk.tune("add", budget=30, dtypes="float32").warnings == ()
    assert pk.thresholds.get("add").threshold() == 200_000


def test_an_interrupted_run_keeps_what_is_done(machine, monkeypatch):
    machine(PLANTED)
    prepare = problems.candidates

    def until_relu(operation, *rest):
        if operation.name == "relu":
            raise KeyboardInterrupt
        return prepare(operation, *rest)

    monkeypatch.setattr(problems, "candidates", until_relu)
    assert tune(["add", "relu"]).interrupted
    pk.thresholds.load()
    assert [pk.thresholds.get(op).source for op in ("add", "relu")] == ["tuned", "heuristic"]


def test_occasional_calls_are_timed_after_a_pause_that_is_not_counted():
    simulated, parked = SimulatedMachine(), [False]

    def pause(seconds):
        simulated.spend(seconds * 1e9)
        parked[0] = True

    def kernel(n):
        simulated.spend(n + 50_000 * parked[0])
        parked[0] = False

    result = occasional_sweep({"k": kernel}, [1000], lambda n: (n,), 3, simulated.clock, pause)
    assert result.timings_s[0, 0] == pytest.approx(51e-6)


def test_regret_is_judged_on_new_sizes_and_occasional_calls_follow_the_waking_threshold():
    rule = Rule([(0, "serial"), (10_000, "parallel")], wake=300_000)
    first = fresh_sizes(OPERATIONS["add"], [rule], ())
    again = fresh_sizes(OPERATIONS["add"], [rule], first[:5])
    assert again == first[5:]
    assert sum(2**14 <= n < 2**17 for n in first) == 12
    assert {9700, 10_300, 291_000} <= set(first)
    assert [chosen(rule, 10**5, occasional).name for occasional in (False, True)] == [
        "parallel",
        "serial",
    ]


@pytest.mark.slow
def test_the_regret_table_covers_both_kinds_of_call_and_every_rule(monkeypatch):
    pk.set_num_threads(2)
    monkeypatch.setitem(OPERATIONS, "sum", replace(OPERATIONS["sum"], sizes=(20_000, 60_000)))
    found = measure_regret(["sum"], "float32", lambda fraction, label: None)
    assert len({(each.calls, each.rule) for each in found}) == 2 * 6
    assert all(0 <= each.mean <= each.worst for each in found)


@pytest.mark.parametrize(("new", "expected"), [(100_000, False), (900_000, True)])
def test_a_waking_threshold_moves_only_for_a_gain_on_occasional_calls(monkeypatch, new, expected):
    simulated = SimulatedMachine(noise=0.03)
    costs = {"serial": lambda n: n, "parallel": lambda n: 500_000 + n / 2}
    kernels = {pk.Choice(name): simulated.kernel(cost) for name, cost in costs.items()}
    problem = SimpleNamespace(kernels=kernels, setup=lambda n: (n,))
    occasional = partial(occasional_sweep, clock=simulated.clock, pause=lambda seconds: None)
    monkeypatch.setattr(waking, "occasional_sweep", occasional)
    assert waking.is_gain(OPERATIONS["add"], problem, 300_000, new) is expected


@pytest.mark.parametrize("way", ["tune", "tuner"])
def test_tuning_in_the_background_leaves_the_threads_of_other_cells_alone(way):
    def counts():
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        return pk.get_num_threads(), numexpr.get_num_threads(), *map(pools.get, known)

    known, found = [pool["filepath"] for pool in threadpool_info()], []
    pk.set_num_threads(1 if way == "tune" else 2)
    before = counts()
    if way == "tune":
        worker = threading.Thread(target=lambda: found.extend(pk.tune("sum", 1, dtypes="f4").rows))
        worker.start()
    else:
        found.append(pk.tuner("sum", threads=1, budget=1))
        found[0]._view.run.click()
        worker = found[0]._model._worker
    while worker.is_alive():
        assert counts() == before
        worker.join(0.02)
    assert found[0].result.machine.threads == 1
