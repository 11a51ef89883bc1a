import functools
import inspect
import json
import math
import pickle
import re
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from numpy import isin

import perfkit as pk
from tests.simulation import LINEAR, SimulatedMachine
from tests.tuning.test_search import CROSSING, Case

SAMPLE = Path(__file__).parents[1] / "formats/record-v4.json"


def plain(values, /, scale=2, *more, shift=0, **rest):
    return len(values) * scale + shift, more, rest


def calls_of(sizes):
    def function(size):
        pass

    with pk.record(function, size_of=lambda size: size) as calls:
        for size in sizes:
            function(size)
    return calls


def test_a_function_stays_what_it_was_under_every_name():
    table, code, signature = {"f": plain}, plain.__code__, inspect.signature(plain)
    with pytest.raises(TypeError), pk.record(f"{__name__}.plain") as calls:  # noqa: PT012
        assert table["f"]("abc", 3, 4, shift=1, values=5) == (10, (4,), {"values": 5})
        assert plain([0]) == (2, (), {})
        assert inspect.signature(plain) == signature
        assert inspect.getsource(plain).startswith("def plain")
        plain(None)
    assert (dict(calls), calls.missed, plain.__code__) == ({1: 1, 3: 1}, 1, code)
    assert "no size for 1 of the calls" in repr(calls)


def test_closures_methods_and_libraries():
    class Index(list):
        def find(self, values):
            return super().count(values) + len(index)

        def count_all(self, values):
            return 0

    index = Index()
    with (
        pk.record(Index.count_all, size_of=lambda self, values: len(values)) as unbound,
        pk.record(index.find) as bound,
        pk.record(np.isin, size_of=lambda a, b: (len(a), len(b))) as dispatched,
        pk.record("math.fsum") as compiled,
    ):
        assert (index.find(values="ab"), math.fsum([1, 2, 3])) == (0, 6)
        assert index.count_all("ab") == 0
        assert isin([1], test_elements=[1, 2]).all()
        assert pickle.loads(pickle.dumps(math.fsum))([1]) == 1
        assert cloudpickle.loads(cloudpickle.dumps(Index.find))
    assert [dict(each) for each in (unbound, bound, dispatched)] == [{2: 1}, {2: 1}, {(1, 2): 1}]
    assert (dict(compiled), inspect.isbuiltin(math.fsum)) == ({1: 1, 3: 1}, True)


def test_a_record_counts_only_the_programs_calls_and_can_import():
    with pk.record(np.size, size_of=lambda a: np.size(a)) as calls, pk.record("pickle.loads"):
        assert np.size(pickle.loads(pickle.dumps(np.ones(3)))) == 3
        for again in (np.size, pickle.loads):
            with pytest.raises(RuntimeError, match="already"), pk.record(again):
                pass
    assert (dict(calls), calls.missed) == ({3: 1}, 0)


async def later():
    pass


@pytest.mark.parametrize(
    "function",
    [
        np.add,
        np.dot,
        eval,
        "pandas.eval",
        dict,
        later,
        "numexpr.evaluate",
        functools.partial(abs, 1).__call__,
        3,
    ],
)
def test_what_recording_could_break_is_refused(function):
    with (
        pytest.raises(TypeError, match=r"cannot be recorded|must be a function"),
        pk.record(function),
    ):
        pass


def test_memory_is_bounded_and_no_argument_is_kept():
    sizes = [*range(1, 100_001), *[1_000_000] * 50]
    calls = calls_of(sizes)
    assert (len(calls) <= 4096, calls.total, calls[1_000_000], calls[7]) == (True, 100_050, 50, 1)
    assert sum(n * count for n, count in calls.items()) == pytest.approx(sum(sizes), rel=1e-4)

    class Argument:
        pass

    with pk.record(plain, size_of=lambda values, scale: scale) as calls:
        seen = weakref.ref(argument := Argument())
        with pytest.raises(TypeError):
            plain([], argument)
        del argument
        assert seen() is None
    odd = calls_of([1, "2", math.nan, -1, (1, 2), np.int8(1), 0.5])
    assert (dict(odd), odd.missed) == ({0.5: 1, 1: 2}, 4)


def test_threads_lose_no_call_and_nested_calls_count_their_time_once():
    def down(n):
        return down(n - 1) if n else time.sleep(0.01)

    start = time.perf_counter()
    with pk.record(down, size_of=abs) as calls:
        down(20)
    assert 0.01 <= calls.seconds <= time.perf_counter() - start
    with pk.record(plain) as calls, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: [plain(range(n)) for n in range(30_000)], range(4)))
    assert calls.total == 120_000


@pytest.mark.parametrize("sizes", [[], [3, 3, 0.5], [(1, 2), (1, 2.5)]])
def test_a_record_saves_and_loads(sizes, tmp_path):
    (calls := calls_of([*sizes, None])).save(tmp_path / "calls.json")
    loaded = pk.load(tmp_path / "calls.json")
    assert (loaded, loaded.seconds, repr(loaded)) == (calls, calls.seconds, repr(calls))
    with pytest.raises(ValueError, match=r"must end in one of \.json$"):
        calls.save(tmp_path / "calls.csv")


@pytest.mark.parametrize("damage", [{"x": [1]}, {"counts": [0, 1]}, {"seconds": -1}, {"y": []}])
def test_a_stored_record_opens_and_a_damaged_one_is_refused(damage, tmp_path):
    assert dict(pk.load(SAMPLE)) == {10: 3, 5000: 1}
    (path := tmp_path / "calls.json").write_text(
        json.dumps(json.loads(SAMPLE.read_text()) | damage)
    )
    with pytest.raises(ValueError, match=r"cannot load .* must"):
        pk.load(path)


def test_calls_weigh_by_their_time():
    result = SimulatedMachine(noise=0.01).sweep(LINEAR, pk.sizes(1e3, 1e7))
    calls = calls_of([2000] * 1000 + [5e6] + [1e9])
    cost = pk.regret(result, math.inf, weights=calls)
    assert cost.low < 2.45e6 / (2e6 + 2.55e6) < cost.high < 0.7
    assert (cost.worst_size, "1 of the 1,002 recorded calls lie" in repr(cost)) == (5e6, True)
    with pytest.raises(ValueError, match="must return one number"):
        pk.regret(result, 5, weights=calls_of([(1, 2)]))


@pytest.mark.parametrize("outside", [[], [1e9]])
@pytest.mark.parametrize("seconds", [0.001, 0.007, 0.1])
def test_the_percentage_is_that_of_the_seconds_beside_it(seconds, outside):
    result = SimulatedMachine(noise=0.01).sweep(LINEAR, pk.sizes(1e3, 1e7))
    (calls := calls_of([5e6, *outside])).seconds = seconds
    text = pk.best_threshold(result, current=1e8, below="A", weights=calls).answer
    saved, unit, percent = re.search(r"save ([\d.]+) (.s) of .* here \(([\d.]+)%", text).groups()
    share = float(saved) * {"ms": 1e-3, "µs": 1e-6}[unit] / seconds
    assert float(percent) == pytest.approx(100 * share, abs=0.6)


def test_a_threshold_moves_no_call_that_was_not_timed():
    result = SimulatedMachine(noise=0.01).sweep(LINEAR, pk.sizes(2e5, 1e7))
    best = pk.best_threshold(result, current=5e6, below="A", weights=calls_of([10, 1e6]))
    assert (best.decision, 10 < best.value <= 1e6) == ("change", True)


def test_a_tunable_is_recorded_and_tuned_for_its_calls():
    case = Case(CROSSING, size_of=lambda n: n)
    with pk.record(case.f) as small:
        case.f(2000)
    with pk.record(case.f) as calls:
        for size in [2000] * 100 + [800_000] * 10:
            case.f(size)
    calls.seconds = 0.164
    assert (dict(small), case.tune(weights=small).decision) == ({2000: 1}, "keep")
    report = case.tune(weights=calls)
    assert (report.decision, case.ways(2000, 800_000)) == ("change", "ab")
    assert report.gain.low < 0.075 / 0.089 < report.gain.high
    assert "ms of the 164 ms that your program spent here" in report.answer


def test_widgets_draw_the_calls_and_judge_by_them():
    def drawn(widget):
        return len(widget._model.picture.figure.findobj(lambda each: each.get_gid() == "calls"))

    result = SimulatedMachine(noise=0.01).sweep(LINEAR, pk.sizes(1e3, 1e7))
    explorer = pk.explore(result, weights=calls_of([2000]))
    explorer.threshold = math.inf
    assert (drawn(explorer), drawn(pk.explore(result))) == (1, 0)
    assert "on your calls, it loses nothing" in explorer._model.costs[0]
    assert drawn(pk.explore(pk.Map([1, 2], [result] * 2), weights=calls_of([(2000, 1)]))) == 1
    case = Case(CROSSING, size_of=lambda n: n)
    tuner = pk.tuner(case.f, budget=5, weights=calls_of([800_000]), clock=case.machine.clock)
    tuner.run()
    assert drawn(tuner) == 2
    assert "on the recorded calls (95%" in tuner._model._lead()
