"""`processes=`: on simulated machines for the statistics, and in real interpreters for the rest."""

import functools
import math
import os
import random
import time
from dataclasses import replace
from statistics import median

import numpy as np
import psutil
import pytest

import perfkit as pk
from perfkit._measure.scheduling import series, share
from perfkit._measure.timing.local_bench import LocalBench
from tests.simulation import LINEAR, SimulatedMachine


@pytest.fixture
def simulate(monkeypatch):
    """Sweeps in processes that exist only as a factor on the cost of kernel B."""

    def run(seed, factor, how=pk.sweep, *ranges, **options):
        machine, draw, factors = SimulatedMachine(seed, noise=0.02), random.Random(seed), {}

        def bench(self, job):
            factors["now"] = factors.setdefault(self.number, factor(draw, self.number))
            return LocalBench(job.subject)

        def on_its_clock(start, job, *rest):
            job = replace(job, subject=replace(job.subject, clock=machine.clock))
            return series.run_each(start, job, *rest)

        monkeypatch.setattr(share.Share, "bench", bench)
        for module in ("sweeping", "mapping"):
            monkeypatch.setattr(f"perfkit._measure.{module}.run_each", on_its_clock)
        kernels = {
            "A": machine.kernel(LINEAR["A"]),
            "B": machine.kernel(lambda n: factors["now"] * LINEAR["B"](n)),
        }
        ranges = ranges or [pk.sizes(1e4, 1e6, 7)]
        defaults = {"processes": 8, "budget": 0.6, "setup": lambda x, y=1: x * y}
        return how(kernels, *ranges, **{**defaults, **options})

    return run


def varied(draw, number):
    return math.exp(draw.gauss(0, 0.06))


@pytest.mark.slow
def test_the_interval_holds_where_one_process_cannot(simulate):
    def held(**options):
        found = [simulate(seed, varied, **options).crossovers() for seed in range(30)]
        spans = [(c.low, c.high) for each in found for c in each]
        return sum(low <= 1e5 <= high for low, high in spans), median(h / low for low, h in spans)

    hits, width = held()
    assert hits >= 28
    assert width < 1.6
    assert held(processes=1, budget=0.2)[0] < 20


def test_every_process_times_the_sizes_that_the_earlier_ones_added(simulate):
    result = simulate(1, varied)
    (crossover,) = result.crossovers()
    counts = {
        n: len(set(c.processes)) for n, c in zip(result.n_range, result.samples[0], strict=True)
    }
    assert len(result.processes) == 8
    assert all(counts[n] == 8 for n in pk.sizes(1e4, 1e6, 7))
    assert sum(count == 8 for count in counts.values()) > 9
    assert min(counts[crossover.low], counts[crossover.high]) >= 2
    assert "covers 8 processes" in result.verdict
    assert "groups" not in result.verdict


@pytest.mark.parametrize("seed", range(3))
def test_groups_that_disagree_are_named_and_the_interval_spans_both(simulate, seed):
    result = simulate(seed, lambda draw, number: 1.25 if number in (1, 4, 6) else 1)
    (crossover,) = result.crossovers()
    assert crossover.low < 110_000
    assert crossover.high > 150_000  # those three cross at 166,667
    assert "groups that disagree" in result.verdict
    assert "'A' is faster in 3 of them and 'B' in 5" in result.verdict


def test_a_budget_too_short_for_all_processes_says_so(simulate):
    result = simulate(0, varied, budget=0.1)
    assert 1 <= len(result.processes) < 8
    assert np.isfinite(result.timings_s).all()
    assert result.warnings[0].kind == "budget"
    assert "of the 8 processes ran" in result.warnings[0]


def test_a_map_is_shared_among_the_same_processes(simulate):
    ranges = pk.sizes(1e4, 1e6, 5), pk.sizes(1, 8, 3)
    found = simulate(0, varied, pk.sweep2d, *ranges, processes=4, budget=6)
    assert len({p for row in found.slices for p in row.processes}) == 4
    assert len(found.y_range) > 3
    assert all(len(row.processes) >= 3 for row in found.slices)
    assert (found.winner(2e4, 1), found.winner(9e5, 8)) == ("A", "B")
    assert found.verdict.count("covers 4 processes") == 1


@pytest.mark.slow
def test_new_interpreters_run_one_after_another(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    log, events = tmp_path / "log", []

    def setup(n):
        others = [p for p in psutil.Process().parent().children() if "serve()" in str(p.cmdline())]
        with log.open("a") as file:
            print(os.getpid(), hash("word"), len(others), file=file)
        return n

    start = time.monotonic()
    kernels = [lambda n: n + 1, lambda n: 1 + n]
    result = pk.sweep(kernels, [1, 2], setup, processes=3, over=3, budget=1, on_event=events.append)
    pids, hashes, alive = map(set, zip(*map(str.split, log.read_text().splitlines()), strict=True))
    assert (len(pids), len(hashes), alive) == (3, 3, {"1"})
    assert str(os.getpid()) not in pids
    assert not any(psutil.pid_exists(int(pid)) for pid in pids)
    assert all(len(set(cell.processes)) == 3 for row in result.samples for cell in row)
    assert time.monotonic() - start > 3
    assert result.processes[-1].started - result.processes[0].started > 2.5
    assert [event.progress for event in events] == sorted(event.progress for event in events)


@pytest.mark.slow
def test_a_worker_that_is_killed_while_it_imports_loses_no_other_timings(tmp_path):
    def rebuilt():
        with (tmp_path / "starts").open("a") as file:
            file.write("x")
        return os._exit(9) if (tmp_path / "starts").read_text() == "xxx" else abs

    class Kernel:
        def __call__(self, n): ...

        def __reduce__(self):
            return rebuilt, ()

    result = pk.sweep([Kernel()], [1], processes=4, target_time_per_measurement=0.1)
    assert len(result.processes) == 3
    assert any("One process is missing" in each for each in result.warnings)


def test_a_sweep_can_be_stopped_while_it_idles():
    def stop_when_idle(event):
        if event.stage == "wait":
            event.stop()

    result = pk.sweep([abs], [1], processes=2, over=1e4, budget=0.3, on_event=stop_when_idle)
    assert (result.interrupted, len(result.processes)) == (True, 1)


def test_compiling_in_each_process_is_not_counted():
    def compiles(n, done=[]):  # noqa: B006
        time.sleep(0 if done else 0.7)
        done[:] = [True]

    result = pk.sweep([compiles], [1], processes=2, budget=0.5)
    assert len(result.processes) == 2
    assert result.timings_s[0, 0] < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"processes": 0}, "processes must be from 1"),
        ({"processes": 2.5}, "processes must be a whole number"),
        ({"processes": True}, "processes must be a whole number"),
        ({"over": 5}, "needs processes=2"),
        ({"processes": 2, "over": -1}, "over must be more than 0"),
        ({"processes": 2, "over": math.inf}, "over must be a finite"),
        ({"processes": 2, "clock": lambda: 0}, "clock= cannot be shared"),
        ({"processes": 2, "kernels": [functools.cache(lambda n: n)]}, "processes= cannot send"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pk.sweep(**{"kernels": [abs], "n_range": [1], **options})


def test_a_kernel_that_the_worker_cannot_rebuild_is_named():
    class Unsendable:
        def __call__(self, n):
            return n

        def __reduce__(self):
            return __import__, ("no_such_module",)

    with pytest.raises(TypeError, match=r"cannot rebuild.*no_such_module"):
        pk.sweep([Unsendable()], [1], processes=2)


def test_a_failure_in_later_processes_is_named_and_not_counted_as_covered(simulate):
    def breaks_in(numbers):
        return lambda draw, number: math.nan if number in numbers else 1

    once, always = simulate(0, breaks_in({1})), simulate(0, breaks_in(range(1, 8)))
    assert "covers 7 processes" in once.verdict
    assert "this process only" in always.verdict
    assert any("(in a later process)" in warning for warning in always.warnings)


@pytest.mark.parametrize("how", [pk.sweep, functools.partial(pk.sweep2d, y_range=[1, 2])])
def test_an_error_in_every_kernel_is_raised_without_waiting_for_the_other_processes(how):
    with pytest.raises(ZeroDivisionError):
        how([lambda *_: 1 / 0], [1], processes=2, over=1e4)
