"""The tuner without a browser: the real engine, rules and controls, on a simulated machine."""

import io
import math
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from IPython.core.events import EventManager, available_events
from matplotlib.image import imread

import perfkit as pk
from perfkit._studies import Study
from perfkit._widgets import tuner_model, tuner_view


class Machine:
    """A simulated one, on which threads pay from 100,000 elements."""

    def __init__(self):
        self.now = self.calls = 0
        self.threads = None
        self.during_call = lambda n: None

    def kernel(self, cost):
        def call(n):
            self.calls += 1
            self.threads = pk.get_num_threads()
            self.during_call(n)
            self.now += 100 * cost(n)

        return call

    def study(self, name, **options):
        costs = {"serial": lambda n: 1000 + n, "parallel": lambda n: 51_000 + n / 2}
        kernels = {impl: self.kernel(cost) for impl, cost in costs.items()}
        clock = {"clock": lambda: self.now}
        return Study(name, kernels, lambda n: (n,), pk.sizes(1e3, 1e6), "elements", clock)


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(tuner_model, "study", machine.study)
    pk.set_num_threads(2)
    return machine


@pytest.fixture
def tuner(machine):
    return pk.tuner(budget=20)


@pytest.fixture
def view(tuner):
    return tuner._view


def press_run(tuner):
    tuner._view.run.click()
    tuner._model._worker.join()


def impl_at(n):
    x = np.ones(n, "float32")
    return pk.explain(pk.add, x, x).impl


def test_it_opens_on_the_rule_in_force_with_a_picture(machine):
    pk.thresholds.set("sum", "float64", 12_345)
    tuner = pk.tuner(pk.sum, np.float64)
    view = tuner._view
    assert (view.operation.value, view.dtype.value, view.threads.value) == ("sum", "float64", 2)
    assert (tuner.threshold, view.exact.value, view.slider.value) == (12_345, "12,345", 205)
    assert imread(io.BytesIO(view.picture.value))[..., :3].min() < 0.5
    assert (tuner.result, machine.calls) == (None, 0)


def test_run_shows_points_and_progress_before_it_ends(tuner, view, machine):
    seen = []
    machine.during_call = lambda n: seen.append(
        (tuner.result is not None, view.progress.value, view.stop.disabled, view.save.disabled)
    )
    press_run(tuner)
    assert not seen[0][0]
    assert seen[-1][0]
    assert seen[-1][1] > 0.2
    assert {state[2:] for state in seen} == {(False, True)}
    assert "Measured" in view.status.value
    assert "95% interval" in view.verdict.value
    assert (view.run.disabled, view.stop.disabled) == (False, True)

    view.use_crossover.click()
    assert tuner.threshold == pytest.approx(100_000, rel=0.05)


def test_stop_keeps_the_points(tuner, view, machine):
    machine.during_call = lambda n: n > 20_000 and view.stop.click()
    press_run(tuner)
    assert tuner.result.interrupted
    assert np.isfinite(tuner.result.timings_s[:, 0]).all()
    assert "Stopped after" in view.status.value
    assert view.use_crossover.disabled

    machine.during_call = lambda n: None
    assert not tuner.run().interrupted


def test_stop_before_the_first_point_keeps_the_last_sweep(tuner, view, machine):
    result = tuner.run()
    machine.during_call = lambda n: view.stop.click()
    press_run(tuner)
    assert tuner.result is result


def test_the_slider_redraws_without_measuring_or_applying(tuner, view, machine):
    tuner.run()
    calls, rule = machine.calls, pk.thresholds.get("add")
    pictures = set()
    for notch in range(154, 251, 4):  # 50 to a decade
        view.slider.value = notch
        pictures.add(view.picture.value)
    assert len(pictures) == 25
    assert (tuner.threshold, view.exact.value) == (100_000, "100,000")
    assert (machine.calls, pk.thresholds.get("add")) == (calls, rule)
    assert "Not applied" in view.status.value


@pytest.mark.parametrize(
    ("text", "work"),
    [("12,345", 12_345), ("5e4", 50_000), ("0", 0), (" Never", math.inf), ("1_000.5", 1001)],
)
def test_the_box_takes_exact_values_even_beyond_the_slider(tuner, view, text, work):
    view.exact.value = text
    view.apply.click()
    assert tuner.threshold == pk.thresholds.get("add").threshold() == work


@pytest.mark.parametrize(
    ("text", "message"), [("<b>", "got &#x27;&lt;b&gt;"), ("-1", "0 or more"), ("nan", "0 or more")]
)
def test_bad_text_shows_in_the_widget_until_the_next_action(tuner, view, text, message):
    before = tuner.threshold
    view.exact.value = text
    assert message in view.error.value
    assert tuner.threshold == before
    view.apply.click()
    assert view.error.value == ""


def test_apply_lasts_for_the_process_and_save_beyond_it(tuner, view):
    tuner.threshold = 777_000
    view.apply.click()
    assert impl_at(776_999) != impl_at(777_000) == "parallel"
    pk.thresholds.load()
    assert pk.thresholds.get("add").source == "heuristic"

    pk.thresholds.set("sum", "float32", 5)
    view.save.click()
    pk.thresholds.load()
    assert impl_at(776_999) != impl_at(777_000) == "parallel"
    assert pk.thresholds.get("sum").source == "heuristic"  # Save stores only its own rule


def test_reset_returns_to_the_heuristic_and_save_makes_that_last(tuner, view):
    heuristic = tuner.threshold
    tuner.threshold = 777_000
    tuner.save()
    view.reset.click()
    assert tuner.threshold == pk.thresholds.get("add").threshold() == heuristic
    view.save.click()
    pk.thresholds.load()
    assert pk.thresholds.get("add").source == "heuristic"


def test_each_thread_count_has_its_own_result_and_rule(machine):
    tuner = pk.tuner(threads=3)
    result = tuner.run()
    tuner.threshold = 777_000
    tuner.apply()
    assert (machine.threads, pk.get_num_threads()) == (3, 2)
    assert "set_num_threads(3)" in tuner._view.rules.value

    tuner._view.threads.value = 2
    assert (tuner.result, tuner.threshold) == (None, pk.thresholds.heuristic("add").threshold())
    tuner._view.threads.value = 3
    assert (tuner.result, tuner.threshold) == (result, 777_000)


def test_a_failed_sweep_shows_in_the_widget_and_raises_from_code(tuner, view, machine, capsys):
    machine.during_call = lambda n: 1 / 0
    press_run(tuner)
    assert "division by zero" in view.error.value
    assert not view.run.disabled
    assert capsys.readouterr() == ("", "")
    with pytest.raises(ZeroDivisionError):
        tuner.run()


def test_a_failed_save_shows_in_the_widget(tuner, view, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("PERFKIT_HOME", str(tmp_path / "file"))
    tuner.threshold = 777_000
    view.save.click()
    assert str(tmp_path / "file") in view.error.value
    assert "Saved" not in view.status.value


def test_no_widget_draws_or_measures_during_a_timing(tuner, machine):
    other = pk.tuner()
    other.run()
    timing, resume = threading.Event(), threading.Event()
    machine.during_call = lambda n: (timing.set(), resume.wait())
    before = other._view.picture.value
    tuner._view.run.click()
    try:
        timing.wait()
        other.threshold = 5000
        assert other._view.picture.value == before
        with pytest.raises(RuntimeError, match="another widget is measuring"):
            other.run()
        with pytest.raises(RuntimeError, match="the tuner is measuring"):
            tuner.threshold = 5000
    finally:
        resume.set()
        result = tuner.run()
    assert result is tuner.result
    assert other._view.picture.value != before


def test_a_cell_that_runs_during_a_sweep_is_flagged(tuner, view, machine, monkeypatch):
    shell = SimpleNamespace(events=EventManager(None, available_events))
    monkeypatch.setattr(tuner_view, "get_ipython", lambda: shell)
    machine.during_call = lambda n: shell.events.trigger("pre_run_cell", None)
    press_run(tuner)
    assert "Another cell ran" in view.verdict.value
    machine.during_call = lambda n: None
    assert not any("Another cell" in warning for warning in tuner.run().warnings)


def test_display_has_a_static_picture_once_there_is_one(tuner):
    assert "image/png" not in tuner._repr_mimebundle_()
    result = tuner.run()
    bundle = tuner._repr_mimebundle_()
    assert {"application/vnd.jupyter.widget-view+json", "image/png"} <= set(bundle)
    assert result.verdict in bundle["text/plain"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"op": "ad"}, "unknown operation 'ad'"),
        ({"dtype": "str"}, "no kernel for dtype 'str'"),
        ({"threads": 0}, "threads must be from 1"),
        ({"budget": -1}, "budget"),
    ],
)
def test_bad_arguments_are_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        pk.tuner(**keywords)
