from types import SimpleNamespace

import numpy as np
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
    assert [cell.median for cell in out.samples[0]] == out.timings_s[0].tolist()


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


def test_relative_to_is_a_position_even_where_labels_are_numbers(script):
    perfplot.plot(**{**script, "labels": ["1", "2"]}, relative_to=1)
    assert curve("2") == pytest.approx(1)
