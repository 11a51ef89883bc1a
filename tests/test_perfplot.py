import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from perfkit import perfplot
from perfkit._formats import from_perfplot, load, to_perfplot
from perfkit._measure import MismatchError
from perfkit._plots import curves
from tests.simulation import LINEAR, SimulatedMachine

SIZES = [10**3, 10**4, 10**6, 10**7]


@pytest.fixture(autouse=True)
def _no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture
def machine():
    return SimulatedMachine(noise=0.01)


@pytest.fixture
def script(machine):
    return {
        "setup": machine.setup,
        "kernels": [machine.kernel(cost) for cost in LINEAR.values()],
        "labels": ["A", "B"],
        "n_range": SIZES,
        "clock": machine.clock,
    }


def curve(label):
    return next(line.get_ydata() for line in pyplot.gca().lines if line.get_label() == label)


def test_signatures_keep_perfplots_order_and_its_import_keeps_the_style(python):
    program = """
        import inspect, sys, matplotlib
        from perfkit import Result, perfplot as ours
        assert "perfplot" not in sys.modules
        before = dict.copy(matplotlib.rcParams)
        data = Result(["a"], [1, 2], [[1.0, 2.0]]).to_perfplot()
        assert dict.copy(matplotlib.rcParams) == before
        import perfplot as real
        def order(f):
            given = inspect.signature(f).parameters.values()
            return [p.name for p in given if p.kind == p.POSITIONAL_OR_KEYWORD]
        for name in ("bench", "live", "save", "plot", "show"):
            assert order(getattr(ours, name)) == order(getattr(real, name)), name
        for name in ("plot", "show", "save"):
            assert order(getattr(ours.PerfplotData, name)) == order(getattr(type(data), name))
        assert order(ours.PerfplotData) == order(type(data))
        assert all(hasattr(ours, name) for name in real.__all__)
        data.plot()
        print(type(data).__module__)
    """
    assert python(program, MPLBACKEND="agg") == "perfplot._main"


def test_bench_keeps_the_order_of_sizes_and_cuts_them_to_ints(script):
    out = perfplot.bench(**script | {"n_range": np.array([1e6, 1000.7, 1000.2])})
    assert out.n_range.tolist() == [10**6, 1000, 1000]
    assert out.timings_s[0] == pytest.approx([1e-3, 1e-6, 1e-6], rel=0.03)
    assert len(out.crossovers()) == 1
    assert out.verdict in repr(out)
    assert ((out.low_s <= out.timings_s) & (out.timings_s <= out.high_s)).all()
    assert out.work.tolist() == out.n_range.tolist()
    assert [cell.median for cell in out.samples[0]] == pytest.approx(out.timings_s[0], rel=0.01)


def test_a_script_may_edit_what_bench_returned(script):
    out = perfplot.bench(**script | {"labels": ["f", "f"]}, target_time_per_measurement=0)
    assert out.labels == ["f", "f (2)"]
    out.labels[0], out.title = "g", "Edited"
    out.timings_s *= 2
    assert out.plot().get_title() == "Edited"
    assert curve("g") == pytest.approx(2 * out.result.timings_s[0])


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"time_unit": "us"}, 1e4),
        ({"relative_to": 1}, 1.98),
        ({"flops": lambda n: 2 * n}, 2e9),
        ({"flops": lambda n: 2 * n, "relative_to": 1}, 1 / 1.98),
    ],
)
def test_plot_draws_on_the_current_axes(script, keywords, expected):
    _, (_, ax) = pyplot.subplots(1, 2)
    ax.plot(SIZES, [1] * 4)
    perfplot.plot(**script, logx=False, logy=True, **keywords)
    assert pyplot.gca() is ax
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "log")
    assert curve("A")[-1] == pytest.approx(expected, rel=0.03)


def test_save_and_show(script, tmp_path, monkeypatch):
    perfplot.save(tmp_path / "out.pdf", **script)
    assert (tmp_path / "out.pdf").read_bytes().startswith(b"%PDF")
    assert not pyplot.get_fignums()
    perfplot.save(tmp_path / "out.json", **script)
    assert load(tmp_path / "out.json").labels == ("A", "B")
    shown = []
    monkeypatch.setattr(pyplot, "show", lambda: shown.append(len(curve("B"))))
    perfplot.show(**script)
    assert shown == [4]


def test_live_draws_before_the_end_in_one_figure(script, monkeypatch):
    drawn, plot = [], curves.plot

    def counting(result, *arguments, **keywords):
        drawn.append(np.isfinite(result.timings_s[0]).sum())
        return plot(result, *arguments, **keywords)

    monkeypatch.setattr(curves, "plot", counting)
    monkeypatch.setattr(pyplot, "show", lambda: None)
    perfplot.live(**script, target_time_per_measurement=0.02)
    assert drawn[0] < drawn[-1] == len(curve("A")) == 4
    assert len(pyplot.get_fignums()) == 1


def test_setup_lists_and_the_users_equality_check(machine):
    kernels = [machine.taking(1000, lambda x: (x, "same"))] * 2
    setups, seen = [lambda n: n, lambda n: -n], []
    perfplot.bench(
        kernels, [3], setups, equality_check=lambda *ab: not seen.append(ab), clock=machine.clock
    )
    assert seen[:2] == [(3, -3), ("same", "same")]
    with pytest.raises(MismatchError):
        perfplot.bench(kernels, [3], setups, clock=machine.clock)


def test_a_failing_kernel_is_reported(script, capsys):
    script["kernels"][1] = lambda n: 1 / 0
    assert np.isnan(perfplot.bench(**script).timings_s[1]).all()
    assert "ZeroDivisionError" in capsys.readouterr().err


def test_a_round_trip_finds_the_crossover_and_admits_to_no_spread(machine):
    result = machine.sweep(LINEAR, SIZES, flops=lambda n: n, title="T")
    back = from_perfplot(to_perfplot(result))
    assert back.timings_s.tolist() == result.timings_s.tolist()
    assert (back.flops.tolist(), back.title) == (SIZES, "T")
    (crossover,) = back.crossovers()
    assert crossover.low <= 100_000 <= crossover.high
    assert "no spread" in back.verdict


def test_from_perfplot_takes_repeats_and_gaps():
    times = [[2.0, 1.0, 3.0], [4.0, 5.0, np.nan]]
    result = from_perfplot(SimpleNamespace(n_range=[1, 1, 2], timings_s=times, labels=["f", "f"]))
    np.testing.assert_array_equal(result.timings_s, [[1, 3], [4, np.nan]])
    with pytest.raises(TypeError, match="got dict"):
        from_perfplot({})


@pytest.mark.parametrize("place", [1, np.int64(1), -1])
def test_relative_to_is_a_position_even_where_labels_are_numbers(script, place):
    perfplot.plot(**{**script, "labels": [str(place), "2"]}, relative_to=place)
    assert curve("2") == pytest.approx(1)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([], ["run #1", "run #2"]),
        (["A"], ["A", "run #2"]),
        (np.array(["A", "B", "C"]), ["A", "B"]),
        ("AB", ["A", "B"]),
    ],
)
def test_every_kernel_is_drawn_however_many_labels_there_are(script, labels, expected):
    out = perfplot.bench(**script | {"labels": labels})
    assert out.labels == expected
    out.labels = ["first"]
    out.plot()
    assert curve("first")[0] < curve(expected[1])[0]


def test_a_string_names_a_single_kernel(script):
    single = script | {"kernels": script["kernels"][:1]}
    assert perfplot.bench(**single | {"labels": "sum"}).labels == ["sum"]
    with pytest.raises(TypeError, match="labels must be a list"):
        perfplot.bench(**single | {"labels": 3})


def test_data_is_built_from_a_scripts_own_times():
    times = np.zeros((2, 3))
    out = perfplot.PerfplotData(
        n_range=[4, 1, 2], timings_s=times, flop=None, labels=["A"], xlabel="n", title="T"
    )
    times[:] = [[4, 1, 2], [3, 3, 3]]
    out = pickle.loads(pickle.dumps(out))
    assert out.plot(time_unit="ms").get_title() == "T"
    assert curve("A").tolist() == [1000, 2000, 4000]
    assert out.labels == ["A", "kernel 2"]
    assert out.work.tolist() == [4, 1, 2]
    assert "no spread" in repr(out)
    assert from_perfplot(out).timings_s[0].tolist() == [1, 2, 4]
    perfplot.PerfplotData([1, 2], [[2, 4]], 8, ["C"]).plot(ax=pyplot.figure().gca())
    assert curve("C").tolist() == [4, 2]


def test_data_is_built_from_a_result(machine):
    result = machine.sweep(LINEAR, SIZES)
    assert perfplot.PerfplotData(result=result, sizes=SIZES[:1]).timings_s.shape == (2, 1)


def test_bad_data_is_named():
    with pytest.raises(TypeError, match="needs n_range and timings_s"):
        perfplot.PerfplotData([1, 2])
    with pytest.raises(ValueError, match="a row for each kernel"):
        perfplot.PerfplotData([1, 2], [[1.0], [2.0]])
    with pytest.raises(ValueError, match="flop has shape"):
        perfplot.PerfplotData([1, 2], [[1.0, 2.0]], [1, 2, 3])
    with pytest.raises(ValueError, match="must be positive"):
        perfplot.PerfplotData([1, 2], [[1.0, -2.0]]).plot()
    with pytest.raises(AttributeError, match="timings_s, in seconds"):
        _ = perfplot.PerfplotData([1], [[1.0]]).timings


@pytest.mark.parametrize(("empty", "shape"), [("kernels", (0, 4)), ("n_range", (2, 0))])
def test_nothing_to_time_gives_empty_axes(script, empty, shape, capsys, monkeypatch):
    out = perfplot.bench(**script | {empty: []})
    assert out.timings_s.shape == shape
    assert not out.plot().has_data()
    assert repr(out) in capsys.readouterr().err
    monkeypatch.setattr(pyplot, "show", lambda: None)
    perfplot.live(**script | {empty: []})


def test_zero_is_a_time_limit_and_turns_the_check_off(machine):
    kernels = [machine.taking(10**7, abs), machine.taking(10**7, str)]
    out = perfplot.bench(kernels, [1, 2], max_time=0, equality_check=0, clock=machine.clock)
    assert np.isnan(out.timings_s).tolist() == [[False, True]] * 2


def test_live_draws_throughput_and_takes_numbers_for_scales(script, monkeypatch):
    monkeypatch.setattr(pyplot, "show", lambda: None)
    perfplot.live(**script, flops=lambda n: 2 * n, logx=0, target_time_per_measurement=0.02)
    assert curve("A")[-1] == pytest.approx(2e9, rel=0.03)
    assert pyplot.gca().get_xscale() == "linear"


@pytest.mark.parametrize(
    "pair",
    [
        (lambda n: n, lambda n: np.array([n])),
        (lambda n: pd.Series([n]), lambda n: pd.Series([n], index=["other"])),
    ],
)
def test_results_that_only_allclose_accepts_get_a_warning(machine, pair, capsys):
    kernels = [machine.taking(10**7, kernel) for kernel in pair]
    assert np.isfinite(perfplot.bench(kernels, [1, 2], clock=machine.clock).timings_s).all()
    assert "pass np.allclose" in capsys.readouterr().err


@pytest.mark.parametrize("other", [lambda n: np.zeros(n), lambda n: np.ones((n, 1)), str])
def test_a_mismatch_keeps_its_explanation(machine, other):
    kernels = [machine.taking(10**7, kernel) for kernel in (np.ones, other)]
    with pytest.raises(MismatchError, match="differ at size 3") as caught:
        perfplot.bench(kernels, [3], clock=machine.clock)
    assert "refuses" not in str(caught.value)


def test_older_releases_gave_bench_the_plots_keywords(script, capsys):
    out = perfplot.bench(**script, logx=False, time_unit="us", colors=["r", "g"], repeat=5)
    assert out.plot().get_xscale() == "linear"
    assert curve("A")[-1] == pytest.approx(1e4, rel=0.03)
    pyplot.close()
    assert out.plot(logx=True).get_xscale() == "log"
    assert capsys.readouterr().err.count("has no effect") == 2
    with pytest.raises(TypeError, match="xlable"):
        perfplot.bench(**script, xlable="n")


def test_older_releases_took_setup_first_and_kept_a_tuple_whole(machine):
    seen = set()

    def whole(data):
        machine.spend(10**7)
        seen.add(data)

    def spread(a, b=None):
        whole((b, a))

    perfplot.bench(lambda n: (n, -n), [whole], [3], clock=machine.clock)
    perfplot.bench([whole], [4], lambda n: (n,), clock=machine.clock)
    perfplot.bench([spread], [5], lambda n: (n, -n), clock=machine.clock)
    assert seen == {(3, -3), 4, (-5, 5)}
