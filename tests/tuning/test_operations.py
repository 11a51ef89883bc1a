import math
from dataclasses import replace

import pytest

import perfkit as pk
from perfkit._measure.lone import lone_sweep
from perfkit._op_tuning import trials
from perfkit._ops.registry import OPERATIONS
from perfkit._race.regret import chosen, fresh_sizes, measure_regret
from perfkit._rules.rule import Rule
from tests.simulation import SimulatedMachine

PLANTED = {"serial": lambda n: 1000 + n, "parallel": lambda n: 11_000 + n / 2}


@pytest.fixture
def machine(monkeypatch):
    """Puts the tuner on a simulated machine; returns a function that sets its costs and noise."""
    pk.set_num_threads(2)
    monkeypatch.setattr(trials, "waking_time", lambda budget: 401e-6)
    monkeypatch.setattr(trials, "watch_other_programs", lambda: lambda: 2.0)
    monkeypatch.setattr(trials, "second_core_speedup", lambda: 2.0)

    def plant(costs, **noise):
        def candidates(operation, dtype):
            simulated = SimulatedMachine(**{"noise": 0.01, **noise})
            kernels = {name: simulated.kernel(cost) for name, cost in costs.items()}
            study = pk.study("add")
            options = {"clock": simulated.clock, "show_progress": False}
            return replace(study, kernels=kernels, setup=simulated.setup, _options=options)

        monkeypatch.setattr(trials, "candidates", candidates)

    return plant


def tune(ops="add"):
    return pk.tune(ops, budget=5, dtypes="float32")


def test_a_planted_crossover_and_waking_cost_are_recovered_and_stored(machine):
    machine({**PLANTED, "numpy": lambda n: 5000 + 2 * n})
    (row,) = (tuning := tune()).rows
    pk.thresholds.load()
    rule = pk.thresholds.get("add")
    assert (rule, rule.source, tuning.warnings) == (row.rule, "tuned", ())
    assert rule.threshold() == 20_000
    assert row.interval[0] <= 20_000 <= row.interval[1]
    assert rule.wake == pytest.approx(400_000, rel=0.05)
    assert row.gains["numexpr"] > row.gains["PyTorch"] > 0
    assert str(rule) in repr(tuning)


def test_the_answer_can_be_never_or_another_library(machine):
    machine({**PLANTED, "parallel": lambda n: 2000 + n})
    assert tune().rows[0].rule.threshold() == math.inf
    machine({**PLANTED, "numexpr": lambda n: 211_000 + n / 10})
    assert tune().rows[0].rule.threshold("numexpr") == pytest.approx(500_000, rel=0.1)


@pytest.mark.parametrize("trouble", ["noise", "neighbour", "shared core"])
def test_a_doubtful_measurement_does_not_replace_a_sound_rule(machine, monkeypatch, trouble):
    machine(PLANTED)
    sound = tune().rows[0].rule
    machine({**PLANTED, "parallel": PLANTED["serial"]}, visit_noise=2.0 * (trouble == "noise"))
    if trouble == "neighbour":
        monkeypatch.setattr(trials, "watch_other_programs", lambda: lambda: 1.0)
    if trouble == "shared core":
        monkeypatch.setattr(trials, "second_core_speedup", lambda: 1.0)
    (warning,) = tune().warnings
    pk.thresholds.load()
    assert "were kept" in warning
    assert pk.thresholds.get("add") == sound


def test_a_doubtful_never_does_not_replace_the_heuristic(machine, monkeypatch):
    machine({**PLANTED, "parallel": lambda n: 2000 + n})
    monkeypatch.setattr(trials, "second_core_speedup", lambda: 1.0)
    assert "were kept" in tune().warnings[0]
    assert pk.thresholds.get("add").source == "heuristic"


def test_what_was_in_doubt_is_measured_again(machine, monkeypatch):
    machine(PLANTED)
    free_cores = iter([1.0, 2.0])
    monkeypatch.setattr(trials, "watch_other_programs", lambda: lambda: next(free_cores))
    assert pk.tune("add", budget=30, dtypes="float32").warnings == ()
    assert not pk.thresholds.get("add").evidence["doubt"]


def test_an_interrupted_run_keeps_what_is_done(machine, monkeypatch):
    machine(PLANTED)
    prepare = trials.candidates

    def until_relu(operation, dtype):
        if operation.name == "relu":
            raise KeyboardInterrupt
        return prepare(operation, dtype)

    monkeypatch.setattr(trials, "candidates", until_relu)
    assert tune(["add", "relu"]).interrupted
    pk.thresholds.load()
    assert [pk.thresholds.get(op).source for op in ("add", "relu")] == ["tuned", "heuristic"]


def test_lone_calls_are_timed_after_a_pause_that_is_not_counted():
    simulated, parked = SimulatedMachine(), [False]

    def pause(seconds):
        simulated.spend(seconds * 1e9)
        parked[0] = True

    def kernel(n):
        simulated.spend(n + 50_000 * parked[0])
        parked[0] = False

    result = lone_sweep({"k": kernel}, [1000], lambda n: (n,), 3, simulated.clock, pause)
    assert result.timings_s[0, 0] == pytest.approx(51e-6)


def test_regret_is_judged_on_new_sizes_and_lone_calls_follow_the_waking_threshold():
    rule = Rule([(0, "serial"), (10_000, "parallel")], wake=300_000)
    first = fresh_sizes(OPERATIONS["add"], [rule], ())
    again = fresh_sizes(OPERATIONS["add"], [rule], first[:5])
    assert again == first[5:]
    assert sum(2**14 <= n < 2**17 for n in first) == 12
    assert {9700, 10_300, 291_000} <= set(first)
    assert [chosen(rule, 10**5, lone).name for lone in (False, True)] == ["parallel", "serial"]


def test_the_regret_table_covers_both_kinds_of_call_and_every_rule(monkeypatch):
    pk.set_num_threads(2)
    monkeypatch.setitem(OPERATIONS, "sum", replace(OPERATIONS["sum"], sizes=(20_000, 60_000)))
    found = measure_regret(["sum"], "float32", lambda fraction, label: None)
    assert len({(each.calls, each.rule) for each in found}) == 2 * 6
    assert all(0 <= each.mean <= each.worst for each in found)


def test_every_rule_gets_the_median_cost_of_waking(machine, monkeypatch):
    machine(PLANTED)
    wakings = iter([900e-6, 200e-6, 100e-6])
    monkeypatch.setattr(trials, "waking_time", lambda budget: next(wakings))
    tuning = pk.tune(["add", "multiply", "relu"], budget=30, dtypes="float32")
    pk.thresholds.load()
    for row in tuning.rows:
        stored = pk.thresholds.get(row.operation)
        assert row.rule.wake == stored.wake == pytest.approx(200_000, rel=0.05)
