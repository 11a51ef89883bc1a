"""Cliffs in timings that are given, and the causes that their counts support."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest

import perfkit as pk
from perfkit._machine.facts import Machine
from perfkit._results import ResultWarning, Samples
from perfkit._results.samples import USAGE

MACHINE = Machine(caches=(32 << 10, 1 << 20, 32 << 20))
DOUBLINGS = [2**k for k in range(8, 26)]
AROUND = [100, 300, 1000, 2000, 2040, 4000, 10_000, 30_000]


def swept(sizes, nanoseconds, visits=5, slowed=lambda visit, n: 1, **counts):
    """As a sweep that goes through the sizes again and again. A count is a function of the size."""
    given = {"cores": lambda n: 1, "faults": lambda n: 0, "gc": lambda n: 0}
    given |= {"helpers": lambda n: 0, **counts}
    data, cells = given.get("data", lambda n: None), []
    for place, n in enumerate(sizes):
        order = [visit * len(sizes) + place for visit in range(visits) for _ in range(3)]
        times = np.array([1e-9 * nanoseconds(n) * slowed(visit, n) for visit in order])
        rounds = [3 * visit + k % 3 for k, visit in enumerate(order)]
        used = times * given["cores"](n), [given["faults"](n)] * len(order), times * given["gc"](n)
        usage = dict(zip(USAGE, [*used, times * given["helpers"](n)], strict=False))
        cells.append(Samples(times, order, rounds, data_bytes=data(n), **usage))
    return pk.Result(["f"], sizes, [cells], machine=MACHINE)


def step(at, factor, cost=lambda n: 100 * n):
    return lambda n: cost(n) * (factor if n >= at else 1)


def above(at, value, below=0):
    return lambda n: value if n >= at else below


@pytest.mark.parametrize("factor", [1.5, 4, 0.5])
def test_a_jump_has_its_place_and_factor(factor):
    (cliff,) = swept(AROUND, step(2020, factor)).cliffs()
    assert (cliff.label, cliff.low, cliff.size, cliff.high) == ("f", 2000, 2020, 2040)
    assert (cliff.factor, cliff.cause) == (pytest.approx(factor), None)
    assert "No cause was seen in page faults" in str(cliff)


@pytest.mark.parametrize("ratio", [1.1, 2, 3, 10])
@pytest.mark.parametrize(
    "cost",
    [
        lambda n: 500 + n,
        lambda n: 50 + n * np.log(n),
        lambda n: 1e5 + n**2,
        lambda n: 1e6 + n**3,
        lambda n: 10 + np.log(n),
        lambda n: 1e4 / n + n,
        lambda n: max(3000, n),
        lambda n: min(3000, n),
        lambda n: 2 ** np.sqrt(min(n, 2500)) * max(n / 2500, 1) ** 17,
    ],
)
def test_a_curve_that_only_bends_has_none(cost, ratio):
    for count in (3, 4, 7, 12):
        for start in (2, 30, 700):
            sizes = start * ratio ** np.arange(count)
            if sizes[-1] < 1e6:
                assert pk.Result(["f"], sizes, [list(map(cost, sizes))]).cliffs() == []


@pytest.mark.parametrize("stop", [10, 14, 23, 34])
@pytest.mark.parametrize(
    "cost", [lambda n: 1e5 + 2.0**n, lambda n: 200 + math.factorial(n), lambda n: 5e3 + n**6 / 100]
)
def test_steep_growth_is_none(cost, stop):
    sizes = list(range(1, stop))
    assert swept(sizes, lambda n: float(cost(n))).cliffs() == []


@pytest.mark.parametrize("sizes", [[1023, 1024, 1025], list(range(1020, 1029))])
def test_one_fast_size(sizes):
    (cliff,) = swept(sizes, lambda n: 1000 if n == 1024 else 5000, data=lambda n: 24 * n).cliffs()
    assert (cliff.size, cliff.factor, cliff.cause) == (1024, pytest.approx(0.2), None)


def test_two_jumps_and_a_gradual_rise_are_told_apart():
    sizes = np.geomspace(100, 1e6, 100).round().astype(int).tolist()
    ramp = lambda n: n * np.interp(np.log(n), np.log([1e5, 2e5]), [1, 2])  # noqa: E731
    cliffs = swept(sizes, step(1000, 2, step(1500, 3, ramp))).cliffs()
    assert [c.low < n <= c.high for c, n in zip(cliffs, (1000, 1500, 1.4e5), strict=True)] == [
        True
    ] * 3
    assert [c.factor for c in cliffs] == pytest.approx([2, 3, 2], rel=0.15)


def test_a_jump_in_the_work_itself_is_none():
    result = swept(AROUND, step(2020, 3))
    assert replace(result, work=list(map(step(2020, 3), AROUND))).cliffs() == []


def test_a_spell_of_load_is_no_cliff():
    """One pass, during which the machine slows; and many, of which the first is like that."""
    assert swept(AROUND, step(0, 1), 1, lambda visit, n: 1.8 if visit >= 4 else 1).cliffs() == []
    assert swept(AROUND, step(0, 1), 5, lambda visit, n: 1.8 if visit >= 4 else 1).cliffs() == []
    assert len(swept(AROUND, step(2020, 3), visits=1).cliffs()) == 1


def test_a_slow_size_does_not_inflate_the_rise_after_it():
    sizes = [250, 500, 700, 1000, 1024, 1200, 1450, 2000]
    result = swept(sizes, lambda n: n * n * (4 if n > 1300 else 1) * (2 if n == 1024 else 1))
    assert [cliff.factor for cliff in result.cliffs()] == pytest.approx([2, 4], rel=0.05)


@pytest.mark.parametrize(
    ("factor", "counts", "cause", "words"),
    [
        (2, {"faults": above(2020, 929)}, "page faults", r"from 0 to 929 a call.*out="),
        (0.5, {"faults": above(2020, 0, 500)}, "page faults", "from 500 to 0 a call"),
        (2, {"faults": above(2020, 1)}, None, "No cause"),  # too few to cost so much
        (2, {"faults": lambda n: n / 4}, None, "No cause"),  # they do not begin there
        (0.5, {"cores": above(2020, 2, 1)}, "threads", r"from 1.0 to 2.0.*would pay"),
        (3, {"cores": above(2020, 2, 1)}, "threads", "cost more there than they save"),
        (0.01, {"cores": above(2020, 2, 1)}, None, "No cause"),  # two cores cannot gain so much
        (2, {"cores": above(2020, 0.5, 1)}, None, "No cause"),  # it sleeps
        (2, {"gc": above(2020, 0.5)}, "garbage collection", r"from 0 ns to 204 µs.*gc.freeze"),
        (2, {"gc": above(2020, 0.02)}, None, "No cause"),
        (2, {"data": lambda n: 520 * n}, "cache", r"fills the L2 cache \(1 MiB\)"),
        (2, {"data": lambda n: 200 * n}, None, "No cause"),  # it passes no level
        (2, {"data": lambda n: 16 * n}, None, "No cause"),  # missing L1 cannot cost so much
        (2, {"data": lambda n: 400 * n}, None, "No cause"),  # sharp, and only near a level
        (0.5, {"data": lambda n: 520 * n}, None, "No cause"),
    ],
)
def test_a_cause_needs_its_evidence(factor, counts, cause, words):
    (cliff,) = swept(AROUND, step(2020, factor), **counts).cliffs()
    assert cliff.cause == cause
    assert re.search(words, str(cliff))


def test_bytes_stand_in_for_unknown_data_and_a_busy_thread_is_no_evidence():
    result = swept(AROUND, step(2020, 2))
    assert replace(result, bytes=520 * result.n_range).cliffs()[0].cause == "cache"
    result = swept(AROUND, step(2020, 2), cores=above(2020, 2, 1))
    (cliff,) = replace(result, warnings=[ResultWarning("", "busy thread", sizes=[2040])]).cliffs()
    assert (cliff.cause, "nothing is known of cores in use" in str(cliff)) == (None, True)


def test_threads_that_mostly_sleep_are_not_taken_for_a_cache():
    counts = {"helpers": above(2020, 0.1), "cores": above(2020, 1.1, 1), "data": lambda n: 16 * n}
    (cliff,) = swept(AROUND, step(2020, 2, lambda n: 10_000), **counts).cliffs()
    assert (cliff.cause, "Threads start" in str(cliff)) == ("threads", True)


def test_a_stalled_batch_does_not_hide_the_threads():
    result = swept(AROUND, step(2020, 0.5), cores=above(2020, 2, 1))
    row = [
        replace(cell, seconds=[50 * cell.seconds[0], *cell.seconds[1:]])
        for cell in result.samples[0]
    ]
    assert replace(result, samples=[row]).cliffs()[0].cause == "threads"


def test_page_faults_vouch_for_a_jump_that_few_visits_saw():
    cost = step(2**22, 1.6, lambda n: n)
    assert swept(DOUBLINGS, cost, visits=1).cliffs() == []
    (cliff,) = swept(DOUBLINGS, cost, visits=1, faults=above(2**22, 600)).cliffs()
    assert (cliff.low, cliff.high, cliff.cause) == (2**21, 2**22, "page faults")


@pytest.mark.parametrize(("size", "cause"), [(1024, "stride"), (768, "stride"), (1009, None)])
def test_one_slow_size(size, cause):
    (cliff,) = swept([size - 1, size, size + 1], lambda n: n * n * (3 if n == size else 1)).cliffs()
    assert (cliff.low, cliff.size, cliff.high, cliff.cause) == (size - 1, size, size + 1, cause)
    assert cliff.factor == pytest.approx(3)


def test_a_last_size_that_may_be_a_stride_is_not_blamed_on_a_cache():
    cost, data = step(2048, 5, lambda n: n * n), lambda n: 8 * n * n
    assert swept([500, 1000, 1500, 2000, 2048], cost, data=data).cliffs()[0].cause is None
    assert swept([500, 1000, 2000, 2048, 2100], cost, data=data).cliffs()[0].cause == "cache"


def test_timings_from_elsewhere_say_that_they_have_no_counts():
    (cliff,) = pk.Result(["f"], AROUND, [list(map(step(2020, 2), AROUND))]).cliffs()
    assert "nothing that could show a cause" in str(cliff)


def test_the_verdict_and_the_report_tie_a_crossover_to_its_cliff(tmp_path):
    jumping = swept(AROUND, step(2020, 4), faults=above(2020, 929))
    rows = [*jumping.samples, *swept(AROUND, step(0, 2)).samples]
    result = pk.Result(["<a>", "b"], AROUND, rows, machine=MACHINE)
    assert "The cost of '<a>' jumps by 4.00x between 2,000 and 2,040. Page faults" in result.verdict
    assert result.verdict.endswith("lies on this cliff.")
    result.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    parts = ["Which of", "<strong>", "Machine:", "<img", "lies on this", "<summary>Timings"]
    assert [page.index(part) for part in parts] == sorted(map(page.index, parts))
    assert "<a>" not in page
