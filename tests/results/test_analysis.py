import math
from dataclasses import replace

import numpy as np
import pytest

from perfkit._measure import sizes
from perfkit._results import Result, Samples
from perfkit._results.explaining.analysis import analyse
from tests.simulation import SimulatedMachine


def analysed(cost, start=10, stop=1e6, seed=0, **options):
    machine = SimulatedMachine(seed, noise=0.02)
    return analyse(machine.sweep({"f": cost}, list(sizes(start, stop)), **options))["f"]


def holds(figure, planted):
    return figure.low <= planted <= figure.high


@pytest.mark.slow
def test_intervals_hold_a_planted_line():
    runs = [analysed(lambda n: 5000 + 2 * n, seed=seed) for seed in range(20)]
    for name, planted in {"overhead_s": 5e-6, "per_element_s": 2e-9, "order": 1}.items():
        figures = [getattr(run, name) for run in runs]
        assert sum(holds(figure, planted) for figure in figures) >= 18
        assert np.median([figure.high / figure.low for figure in figures]) < 1.15


@pytest.mark.parametrize(
    ("cost", "stop", "law", "order"),
    [
        (lambda n: 5000 + 2 * n, 1e6, "linear", 1),
        (lambda n: 5000 + n * math.log(n), 1e6, "n log n", 1.08),
        (lambda n: 5000 + n * n / 10, 1e4, "quadratic", 2),
        (lambda n: 5000, 1e6, "constant", 0),
    ],
)
def test_growth_is_named(cost, stop, law, order):
    kernel = analysed(cost, stop=stop)
    assert kernel.growth == law
    assert kernel.order.value == pytest.approx(order, abs=0.03)
    assert kernel.overhead_s.value == pytest.approx(5e-6, rel=0.04)
    assert (kernel.per_element_s is None) == (law in ("quadratic", "constant"))


def test_a_cache_cliff_among_the_largest_sizes_is_not_taken_for_growth():
    kernel = analysed(lambda n: 5000 + n * (1 if n < 300_000 else 4))
    assert (kernel.order, kernel.per_element_s) == (None, None)
    assert "bends" in kernel.notes[0]


def test_an_earlier_cache_cliff_leaves_the_cost_beyond_it():
    kernel = analysed(lambda n: 5000 + n * (1 if n < 20_000 else 4))
    assert kernel.growth == "linear"
    assert kernel.per_element_s.value == pytest.approx(4e-9, rel=0.03)


def test_large_sizes_cannot_tell_the_overhead():
    kernel = analysed(lambda n: 500 + n, start=1e4)
    assert kernel.overhead_s is None
    assert "add smaller" in kernel.notes[0]


@pytest.mark.parametrize("stop", [20, 300])
def test_small_sizes_cannot_tell_the_growth(stop):
    assert analysed(lambda n: 5000 + n, stop=stop).order is None


@pytest.mark.parametrize("stop", [3000, 10_000, 30_000])
def test_growth_is_told_apart_from_an_overhead_of_like_size(stop):
    assert holds(analysed(lambda n: 5000 + n, stop=stop).order, 1)


def test_throughput_and_memory():
    result = SimulatedMachine(noise=0.01).sweep(
        {"f": lambda n: n}, [10**4, 10**5], flops=lambda n: 2 * n, bytes=lambda n: 8 * n
    )
    analysis = analyse(replace(result, peak_bytes=[[2048, math.nan]]))
    assert analysis["f"].flops_per_s.value == pytest.approx(2e9, rel=0.02)
    assert analysis["f"].bytes_per_s.value == pytest.approx(8e9, rel=0.02)
    assert all(text in repr(analysis) for text in ("GFLOP/s", "GB/s", "2 KiB", "cannot tell"))


def test_timings_without_spread_give_no_limits_and_labels_stay_text():
    ns = [10**k for k in range(7)]
    analysis = analyse(Result(["<script>", "idle"], ns, [[n * 1e-9 for n in ns], [None] * 7]))
    assert analysis[0].order.value == pytest.approx(1)
    assert math.isnan(analysis[0].order.low)
    assert analysis["idle"].notes == ("nothing was timed.",)
    assert "<script>" not in analysis._repr_html_()


def test_linear_growth_under_a_large_overhead_is_not_called_logarithmic():
    microseconds = {1: 3.08, 5: 2.93, 100: 2.98, 1000: 3.28, 2154: 3.59, 4642: 4.26, 10_000: 5.34}
    cells = [Samples([t * 1e-6], error=t * 3e-8) for t in microseconds.values()]
    kernel = Result(["np.sum"], list(microseconds), [cells]).analysis()["np.sum"]
    assert kernel.growth == "linear or n log n"


def test_a_largest_size_that_falls_back_to_the_overhead_has_no_growth():
    microseconds = {1: 3, 10: 3, 100: 90, 1000: 2.9, 10_000: 400}
    cells = [Samples([t * 1e-6], error=t * 3e-8) for t in microseconds.values()]
    kernel = Result(["f"], list(microseconds), [cells]).analysis()["f"]
    assert kernel.order is None
    assert "bends" in kernel.notes[0]


def test_wild_curves_give_ordered_figures_or_none():
    random = np.random.default_rng(0)
    figures = []
    for _ in range(300):
        ns = np.unique(np.geomspace(1, 10 ** random.uniform(1, 7), random.integers(2, 16)).round())
        stalls = np.where(random.random(len(ns)) < 0.15, random.uniform(1, 200), 1)
        times = (1e-6 + 1e-9 * ns * random.choice([0, 0.01, 1])) * stalls
        cells = [t * random.lognormal(0, random.choice([0.02, 0.3]), 9) for t in times]
        kernel = analyse(Result(["f"], ns, [cells]))["f"]
        figures += filter(None, [kernel.overhead_s, kernel.order, kernel.per_element_s])
    assert len(figures) > 100
    assert all(figure.low <= figure.value <= figure.high for figure in figures)


def mixed(n):
    return 5000 + 40 * n + n * n / 500


def test_a_mixed_curve_gets_its_leading_term():
    kernel = analysed(mixed, stop=2e4)
    assert kernel.growth.startswith("quadratic")
    assert (holds(kernel.order, 2), kernel.per_element_s) == (True, None)


def test_a_prediction_holds_widens_with_distance_and_declines():
    result = SimulatedMachine(noise=0.02).sweep({"f": mixed}, list(sizes(10, 2e4)))
    near, far = (result.predict(n)["f"].seconds for n in (4e4, 2e5))
    assert far.value == pytest.approx(1e-9 * mixed(2e5), rel=0.2)
    assert holds(near, 1e-9 * mixed(4e4))
    assert 1 < near.high / near.low < far.high / far.low
    assert [result.predict(n)["f"].seconds for n in (1, 1e12)] == [None, None]
    assert "time is unknown" in repr(result.predict(1e12))
    with pytest.raises(ValueError, match="above 0"):
        result.predict(math.nan)


def test_a_prediction_says_when_the_memory_would_not_fit():
    ns = np.array([10, 20, 40, 80, 160, 320])
    result = Result(["f"], ns, [1e-6 * ns], peak_bytes=[900 + 8e6 * ns**2])
    assert result.predict(3200)["f"].peak_bytes.value == pytest.approx(8e6 * 3200**2, rel=0.01)
    assert (result.predict(10)["f"].fits_in_memory, result.predict(3200)["f"].fits_in_memory) == (
        True,
        False,
    )
    assert "this machine has only" in repr(result.predict(3200))
