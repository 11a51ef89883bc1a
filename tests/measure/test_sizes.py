import numpy as np
import pytest

from perfkit._measure import sizes
from tests.simulation import LINEAR, SimulatedMachine


def sizes_seen(n_range, make=lambda n: None, costs=LINEAR, **options):
    seen = []

    def setup(n):
        make(n)
        seen.append(n)
        return n

    return seen, SimulatedMachine().sweep(costs, n_range, setup=setup, budget=0.2, **options)


def test_sizes():
    assert sizes(10, 1e4, 4) == (10, 100, 1000, 10_000)
    assert len(sizes(10, 1e6)) == 16
    assert {type(n) for n in sizes(10, 1e6)} == {int}
    assert sizes(1, 3) == (1, 2, 3)
    assert sizes(0.01, 1, 3) == pytest.approx((0.01, 0.1, 1))
    assert sizes(10, 100, 3, multiple_of=16) == (16, 32, 96)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 10), "0 < start"),
        ((10, 1), "start <= stop"),
        ((1, 9, 1), "count"),
        ((1, np.inf), "fin"),
    ],
)
def test_bad_sizes(arguments, message):
    with pytest.raises(ValueError, match=message):
        sizes(*arguments)


def test_fractions_reach_setup_exactly():
    seen, result = sizes_seen([0.1, 0.4, 1.5], costs={"a": lambda n: 1e5})
    assert set(seen) == {0.1, 0.4, 1.5}
    assert result.n_range.tolist() == [0.1, 0.4, 1.5]


def test_whole_floats_become_ints_and_so_do_refined_sizes():
    costs = {"a": lambda n: 30 * n, "b": lambda n: 100_000}
    seen, result = sizes_seen([1e3, 1e4], np.random.default_rng(0).random, costs, refine=True)
    assert {type(n) for n in seen} == {int}
    assert len(result.n_range) > 2


def test_logspace_works_with_a_setup_that_needs_ints():
    _, result = sizes_seen(np.logspace(1, 3, 6), np.zeros)
    assert result.n_range.tolist() == [10, 25, 63, 158, 398, 1000]
    assert np.isfinite(result.timings_s).all()
    assert not result.warnings


def test_logspace_works_with_a_kernel_that_needs_ints():
    machine = SimulatedMachine()
    result = machine.run([machine.taking(1e6, range)], np.logspace(1, 2, 3))
    assert result.n_range.tolist() == [10, 31, 100]


def test_a_broken_kernel_does_not_cost_the_others_their_fractions():
    _, result = sizes_seen([1.5, 2.5], costs={"a": lambda n: 1e5, "broken": len})
    assert result.n_range.tolist() == [1.5, 2.5]


def test_a_list_is_sorted_and_not_refined():
    _, result = sizes_seen([10**6, 10**4, 10**4])
    assert result.n_range.tolist() == [10**4, 10**6]
    assert [(c.low, c.high) for c in result.crossovers()] == [(10**4, 10**6)]


@pytest.mark.parametrize(
    ("n_range", "options"),
    [(sizes(1e4, 1e6, multiple_of=512), {}), ([10_240, 512_000], {"multiple_of": 512})],
)
def test_refined_sizes_are_multiples(n_range, options):
    seen, result = sizes_seen(n_range, refine=True, **options)
    assert len(result.n_range) > len(n_range)
    assert all(n % 512 == 0 for n in seen)


def test_refinement_stops_at_neighbouring_ints():
    _, result = sizes_seen(
        sizes(1, 100), costs={"a": lambda n: 1e5 * (1 + 2 * (n >= 13)), "b": lambda n: 2e5}
    )
    assert [(c.size, c.low, c.high) for c in result.crossovers()] == [(13, 12, 13)]


def test_a_failure_at_an_added_size_ends_refinement_only():
    def powers_of_two(n):
        if n & (n - 1):
            raise ValueError("not a power of two")

    _, result = sizes_seen([2**15, 2**16, 2**17, 2**18], powers_of_two, refine=True)
    assert len(result.n_range) == 4
    assert len(result.crossovers()) == 1
    assert "multiple_of=" in result.warnings[0]
