import json
import math
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

import perfkit as pk
from perfkit._machine.facts import Machine
from tests.simulation import LINEAR, SimulatedMachine

SIZES = [10_000, 20_000, 50_000, 80_000, 130_000, 200_000, 500_000, 1_000_000]
QUIET = {"noise": 0.02, "visit_noise": 0.01, "process_noise": 0.01}
LOUD = {"noise": 0.05, "visit_noise": 0.10, "process_noise": 0.07}
SHIFTY = {"noise": 0.02, "visit_noise": 0.01, "process_noise": 0.05}


def run(seed, machine=QUIET, slowdown=1.0, sizes=SIZES, costs=LINEAR):
    costs = {**costs, "A": lambda n, cost=costs["A"]: slowdown * cost(n)}
    return SimulatedMachine(seed, **machine).sweep(costs, sizes, budget=0.3)


def failures(machine, slowdown, seeds=40):
    """How many of the seeded comparisons fail a gate at 10%."""
    count = 0
    for seed in range(0, 100 * seeds, 100):
        before, after = run(seed, machine), run(seed + 50, machine, slowdown)
        count += bool(pk.compare(before, after).regressions(0.1))
    return count


def table(rows, sizes=(1, 2, 3), seed=0, **options):
    gauss = random.Random(seed).gauss
    cells = [
        [t and [t * math.exp(gauss(0, 0.01)) for _ in range(10)] for t in row]
        for row in rows.values()
    ]
    return pk.Result(rows, sizes, cells, **options)


@pytest.mark.slow
@pytest.mark.parametrize("machine", [QUIET, LOUD])
def test_two_runs_of_the_same_code_pass(machine):
    assert failures(machine, 1.0, seeds=12) == 0


def test_a_planted_slowdown_fails():
    assert failures(QUIET, 1.2, seeds=12) == 12


def test_repeated_runs_reveal_a_variation_that_visits_do_not_show():
    before, after = ([run(seed + k, SHIFTY) for k in range(5)] for seed in (0, 50))
    single, repeated = pk.compare(before[0], after[0]), pk.compare(before, after)
    for one, many in zip(single.overall, repeated.overall, strict=True):
        assert many.low < 1 < many.high
        assert many.high / many.low > one.high / one.low
    slowed = [run(50 + k, SHIFTY, 1.4) for k in range(5)]
    assert {row.label for row in pk.compare(before, slowed).regressions()} == {"A"}


def test_a_noisy_machine_is_not_called_unchanged_with_confidence():
    found = pk.compare(run(1, LOUD), run(2, LOUD))
    assert "Too noisy to rule out" in found.verdict
    assert {change.outcome for change in found.changes} == {"unclear"}


def test_a_kernel_that_now_raises_is_a_regression(tmp_path):
    def breaks(n):
        return n / (n != SIZES[3])

    before, after = run(1), run(2, costs={**LINEAR, "A": breaks})
    for suffix, cause in ((".json", "ZeroDivisionError"), (".csv", "it has no time")):
        after.save(tmp_path / f"after{suffix}")
        found = pk.compare(before, tmp_path / f"after{suffix}")
        assert [(r.label, r.size, r.outcome) for r in found.regressions()] == [
            ("A", SIZES[3], "failed")
        ]
        assert found.verdict.startswith(f"No longer runs: 'A' at size 80,000 ({cause}")
        assert json.dumps(found.to_dict(), allow_nan=False)
    assert pk.compare(after, before).regressions() == pk.compare(after, after).regressions() == []


@pytest.mark.parametrize(
    ("options", "cause"), [({"max_time": 0.01}, "max_time"), ({"budget": 0.05}, "budget ran out")]
)
def test_a_kernel_that_is_cut_off_for_slowness_is_a_regression(options, cause):
    def swept(cost):
        machine = SimulatedMachine(noise=0.01)
        return pk.sweep({"f": machine.kernel(cost)}, [1, 2, 3], clock=machine.clock, **options)

    found = pk.compare(swept(lambda n: 1000), swept(lambda n: 1000 if n < 2 else 10**8))
    assert (3, "failed") in [(row.size, row.outcome) for row in found.regressions()]
    assert cause in found.verdict


def test_outcomes_and_a_moved_crossover():
    before, after = run(1, sizes=pk.sizes(1e4, 1e6)), run(2, QUIET, 1.5, pk.sizes(1e4, 1e6))
    found = pk.compare(before, after)
    a, b = found.overall
    assert (a.outcome, b.outcome) == ("slower", "same")
    assert a.low < 1.5 < a.high
    assert {c.size for c in found.changes} == set(before.n_range) & set(after.n_range)
    assert any("crossovers only" in note for note in found.warnings)
    (move,) = found.moves
    assert move.outcome == "down"
    assert move.after.size == pytest.approx(50_000, rel=0.06)  # its process is a little off
    back = pk.compare(after, before)
    assert (back.overall[0].outcome, back.moves[0].outcome) == ("faster", "up")
    assert pk.compare(before, before).moves[0].outcome == "same"


def test_crossovers_that_only_one_side_has():
    crossing, apart = run(1), run(2, slowdown=0.3)
    assert [m.outcome for m in pk.compare(crossing, apart).moves] == ["gone"]
    assert [m.outcome for m in pk.compare(apart, crossing).moves] == ["new"]
    short = run(2, sizes=SIZES[:3])
    assert [m.outcome for m in pk.compare(crossing, short).moves] == ["out of range"]
    third = pk.compare(crossing, run(2, costs={"C": lambda n: n / 9, **LINEAR}))
    assert [m.outcome for m in third.moves] == ["same"]
    assert "Not compared, since only after has them: 'C'." in third.warnings


def test_a_crossover_is_not_gone_from_a_run_that_could_not_see_it():
    def stop(event):
        if event.size == SIZES[2]:
            event.stop()

    stopped = SimulatedMachine().sweep(LINEAR, SIZES, on_event=stop)
    noisy = run(2, {"visit_noise": 1.0})
    for other, outcome in ((stopped, "out of range"), (noisy, "unclear")):
        assert [m.outcome for m in pk.compare(run(1), other).moves] == [outcome]
        assert [m.outcome for m in pk.compare(other, run(1)).moves] == [outcome]


def test_one_slow_size_fails_and_a_skipped_one_is_said():
    before = table({"a": [1, 1, 1], "b": [1, 1, 1]})
    found = pk.compare(before, table({"a": [1, 1.3, 1], "b": [1, 1, None]}, seed=1))
    assert [(row.label, row.size) for row in found.regressions()] == [("a", 2)]
    assert "'b' was timed only before at size 3: not compared there." in found.warnings


def test_more_comparisons_widen_each_interval():
    few, many = (table({str(k): [1, 1, 1] for k in range(count)}) for count in (1, 30))
    assert pk.compare(many, many).changes[0].high > pk.compare(few, few).changes[0].high


def test_paths_perfplot_data_and_machines(tmp_path):
    table({"a": [1, 2, 3]}, machine=Machine(cpu="Old")).save(tmp_path / "old.json")
    data = SimpleNamespace(n_range=[1, 2, 3], timings_s=[[3, 6, 9]], labels=["a"])
    found = pk.compare(str(tmp_path / "old.json"), data)
    assert found.overall[0].outcome == "slower"
    assert any("spread is assumed" in note for note in found.warnings)
    assert not any("Different" in note for note in found.warnings)
    other = replace(pk.load(tmp_path / "old.json"), machine=Machine(cpu="New"))
    assert "cpu Old before, New after" in pk.compare(tmp_path / "old.json", other).warnings[0]


def test_labels_stay_text():
    result = table({"<b>|*\x1b": [1, 2, 3]})
    found = pk.compare(result, result)
    assert r"| &lt;b&gt;\|\*" in found.to_markdown()
    assert "<b>" not in found._repr_html_()
    assert "\x1b" not in repr(found)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["overall"][0]["ratio"] == 1


def test_what_cannot_be_compared_is_refused():
    result = table({"a": [1, 2, 3]})
    for other, message in [
        (table({"b": [1, 2, 3]}), "no kernel is in every run"),
        (table({"a": [1, 2, 3]}, sizes=(4, 5, 6)), "same size"),
        ([], "empty list"),
        ([result, result], "same run twice"),
    ]:
        with pytest.raises(ValueError, match=message):
            pk.compare(result, other)
    with pytest.raises(ValueError, match="fraction"):
        pk.compare(result, result).regressions("10%")


if __name__ == "__main__":
    for name, machine in {"quiet": QUIET, "loud": LOUD, "shifty": SHIFTY}.items():
        print(name, [failures(machine, factor) for factor in (1, 1.2, 1.5)], flush=True)
