import math
from dataclasses import replace
from statistics import median

import numpy as np
import pytest

import perfkit as pk
from perfkit._results import Process
from perfkit._results.stats.pooling import measured_by
from tests.simulation import LINEAR, SimulatedMachine


def run(seed, spread=0.05, **options):
    machine = SimulatedMachine(seed, noise=0.02, process_noise=spread)
    return machine.sweep(LINEAR, pk.sizes(1e4, 1e6, 7), budget=0.08, **options)


def width(result):
    (crossover,) = result.crossovers()
    return crossover.high / crossover.low


@pytest.mark.slow
def test_runs_with_sizes_of_their_own_give_one_interval_that_holds():
    pooled = [pk.combine([run(8 * seed + k) for k in range(8)]) for seed in range(20)]
    assert sum(c.low <= 1e5 <= c.high for each in pooled for c in each.crossovers()) >= 19
    assert median(map(width, pooled)) < 1.7
    assert sum("groups" in each.verdict for each in pooled) <= 1


def test_every_sample_is_kept_and_stays_paired(tmp_path):
    first, second = (run(seed, work=lambda n: 2 * n) for seed in (0, 1))
    swapped = replace(second, labels=second.labels[::-1], samples=second.samples[::-1])
    swapped.save(tmp_path / "evening.json")
    both = pk.combine([first, tmp_path / "evening.json"])
    assert set(both.n_range) == {*first.n_range, *second.n_range}
    assert both.work.tolist() == (2 * both.n_range).tolist()
    assert both.samples[1][0].seconds == first.samples[1][0].seconds + second.samples[1][0].seconds
    assert both.samples[0][0].rounds == both.samples[1][0].rounds
    assert set(both.processes) == {*first.processes, *second.processes}
    for suffix in (".json", ".csv"):
        both.save(tmp_path / f"both{suffix}")
        assert pk.load(tmp_path / f"both{suffix}").verdict == both.verdict


def test_a_short_run_allows_for_drift_and_one_interpreter_for_other_processes():
    runs = [run(seed, 0.02) for seed in range(8)]

    def pooled(seconds_apart, name=str):
        processes = (Process(name(k), seconds_apart * k) for k in range(8))
        return pk.combine(map(measured_by, runs, processes))

    def error(result):
        gain = pk.best_threshold(result, current=20_000).gain
        return math.log(gain.high / gain.low)

    short, long, one = pooled(1), pooled(3600), pooled(3600, lambda k: "notebook")
    assert error(long) < min(error(short), error(one)) / 1.1
    assert "8 processes over 7 s, and allows for slower drift" in short.verdict
    assert long.verdict.endswith("covers 8 processes over 7 hours.")
    assert "this process only" in one.verdict


def test_a_process_with_many_samples_has_one_vote():
    cells = ([1.0] * 99, [2.0, 2.0], [2.1])
    both = pk.combine(pk.Result(["a"], [1], [[cell]]) for cell in cells)
    assert both.timings_s[0, 0] == 2
    assert both.low_s[0, 0] < 1.5


def test_maps_are_pooled_slice_by_slice():
    maps = [pk.Map(ys, [run(seed + y) for y in ys]) for seed, ys in ((0, [1, 2]), (9, [2, 3]))]
    both = pk.combine(maps)
    assert both.y_range.tolist() == [1, 2, 3]
    assert [len(row.processes) for row in both.slices] == [1, 2, 1]


def test_what_cannot_be_pooled_is_refused():
    one, other = run(0), run(1)
    for runs, message in [
        ([], "nothing to combine"),
        (one, "takes a list"),
        ([one, one], "same run twice"),
        ([one, pk.combine([one, other])], "share a run"),
        ([one, replace(other, labels=["A", "C"])], "same kernels"),
        ([one, replace(other, work=other.work + np.int64(1))], "disagree on the work"),
        ([one, replace(other, machine=replace(other.machine, cpu="X"))], "different machines"),
        ([one, pk.Map([1], [other])], "map cannot be combined"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            pk.combine(runs)


def test_a_map_of_separate_sweeps_covers_one_process_at_each_point():
    found = pk.Map([1, 2], [run(0), run(1)])
    assert "this process only" in found.verdict
    assert "this process only" in found.slice(x=found.x_range[0]).verdict
