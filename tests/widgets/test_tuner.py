"""The tuner without a browser: the real engine, rules and controls, on a simulated machine."""

import math
import re
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from IPython.core.events import EventManager, available_events

import perfkit as pk
from perfkit._ops.registry import OPERATIONS
from perfkit._rules import book
from perfkit._rules.rule import Rule
from perfkit._studies.definition import Study
from perfkit._widgets import cells, still, tuner_model, tuner_rules


class Machine:
    """A simulated one, on which threads pay from 100,000 elements."""

    def __init__(self):
        self.now = self.calls = 0
        self.threads, self.speedup = None, 2
        self.costs = {"serial": lambda n: 1000 + n, "parallel": lambda n: 51_000 + n / 2}
        self.during_call = lambda n: None
        self.while_compiling = lambda: None

    def kernel(self, cost):
        def call(n):
            self.calls += 1
            self.threads = pk.get_num_threads()
            self.during_call(n)
            self.now += 100 * cost(n)

        return call

    def candidates(self, operation, dtype, extra, listen):
        self.while_compiling()
        kernels = {pk.Choice(impl): self.kernel(cost) for impl, cost in self.costs.items()}
        if pk.get_num_threads() == 1:
            del kernels[pk.Choice("parallel")]
        options = {"clock": lambda: self.now, "show_progress": False, "work": operation.work}
        n_range = pk.sizes(1e3, 1e6, 8) if operation.work(9) == 9 else pk.sizes(10, 100, 8)
        study = Study("", kernels, lambda n: (operation.work(n),), n_range, "size", options)
        return replace(study, _is_compiled=True)


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(tuner_model, "candidates", machine.candidates)
    monkeypatch.setattr(tuner_model, "second_core_speedup", lambda: machine.speedup)
    monkeypatch.setattr(tuner_model, "libraries_use", lambda threads: True)
    monkeypatch.setattr(tuner_model, "_TIMING_PER_DRAWING", 1e6)  # one live picture is enough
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


def drawn(view):
    return repr(view.plot.overlay), view.plot.scene.get("image")


def impl_at(n):
    x = np.ones(n, "float32")
    return pk.explain(pk.add, x, x).impl


def test_it_opens_on_the_rule_in_force(machine):
    pk.thresholds.set("sum", "float64", 12_345)
    tuner = pk.tuner(pk.sum, np.float64)
    view = tuner._view
    assert (view.operation.value, view.dtype.value, view.threads.value) == ("sum", "float64", 2)
    assert (tuner.threshold, view.steps[0].exact.value) == (12_345, "12,345")
    assert tuner._model.scale.work_at(view.steps[0].slider.value) == pytest.approx(12_345, rel=0.03)
    assert view.plot.scene == {"message": "Press Run to measure sum of float64"}
    assert (tuner.result, machine.calls, view.use_best.disabled) == (None, 0, True)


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
    assert "95% interval" in view.text()
    assert (view.run.disabled, view.stop.disabled) == (False, True)

    view.use_best.click()
    assert tuner.threshold == pytest.approx(100_000, rel=0.05)
    assert tuner.threshold == pk.best_threshold(tuner.result).value
    assert tuner.answer.startswith(
        f"Press Use best, then Apply or Save, to run 'serial' below {tuner.threshold:,} and "
    )


def test_stop_keeps_the_points(tuner, view, machine):
    machine.during_call = lambda n: n > 20_000 and view.stop.click()
    press_run(tuner)
    assert tuner.result.interrupted
    assert np.isfinite(tuner.result.timings_s[:, 0]).all()
    assert ("Stopped after" in view.status.value, view.use_best.disabled) == (True, True)

    machine.during_call = lambda n: None
    assert not tuner.run().interrupted


@pytest.mark.parametrize("by_button", [True, False])
def test_another_tuner_stops_a_sweep_whose_widget_has_left_the_page(tuner, machine, by_button):
    began = threading.Event()

    def until_stopped(n):
        began.set()
        deadline = time.monotonic() + 30
        while not tuner._model._stopping and time.monotonic() < deadline:
            time.sleep(0.01)

    machine.during_call = until_stopped
    tuner._view.run.click()
    assert began.wait(30)
    other = pk.tuner("tanh")
    assert not other._view.stop.disabled
    if by_button:
        other._view.stop.click()
        tuner._model.wait()
    else:
        other.stop()
    assert not tuner._model.running
    assert "Stopped after" in tuner._view.status.value


@pytest.mark.parametrize("ending", ["compiling", "stop", "error"])
def test_a_stopped_or_failed_run_keeps_the_finished_one(tuner, view, machine, ending):
    result, end = tuner.run(), (lambda: 1 / 0) if ending == "error" else view.stop.click
    if ending == "compiling":
        machine.while_compiling = end
    hear = tuner._model._hear
    tuner._model._hear = lambda event: (hear(event), tuner.result is not result and end())
    press_run(tuner)
    assert (tuner.result is result, view.use_best.disabled) == (True, False)


def test_a_result_that_is_taken_during_a_sweep_says_so(tuner, machine):
    seen = set()
    machine.during_call = lambda n: seen.add(tuner.result)
    assert not tuner.run().interrupted
    (part,) = seen - {None}
    assert (part.interrupted, "only a part" in part.warnings[0]) == (True, True)


def test_a_typed_threshold_stays_with_its_dtype_until_reset(tuner, view):
    heuristic = tuner.threshold
    view.steps[0].exact.value, view.wake.exact.value = "777", "999"
    view.dtype.value = "float64"
    assert tuner.rule == pk.thresholds.get("add", "float64")
    view.dtype.value = "float32"
    assert (view.steps[0].exact.value, tuner.rule.wake) == ("777", 999)
    view.reset.click()
    assert tuner.threshold == heuristic


def test_other_tuners_show_what_one_saved(tuner):
    unmoved, moved = pk.tuner(), pk.tuner()
    moved.threshold, tuner.threshold = 555, 777
    tuner.save()
    assert (unmoved.threshold, unmoved._model.status) == (777, "")
    assert (moved.threshold, moved._model.status) == (555, "Not applied yet.")
    assert "parallel from 777" in moved._view.text()


def test_the_slider_redraws_without_measuring_or_applying(tuner, view, machine):
    tuner.run()
    calls, rule = machine.calls, pk.thresholds.get("add")
    pictures = set()
    for notch in range(100, 200, 4):
        view.steps[0].slider.value = notch
        pictures.add(drawn(view))
    assert (len(pictures), len({image for _, image in pictures})) == (25, 1)
    view.plot.hear("drag", 0, 2, 100_049.0)
    assert (tuner.threshold, view.steps[0].exact.value) == (100_000, "100,000")
    assert (machine.calls, pk.thresholds.get("add")) == (calls, rule)
    assert "Not applied" in view.status.value


@pytest.mark.parametrize(
    ("text", "work"),
    [
        ("12,345", 12_345),
        ("5e4", 50_000),
        ("0", 0),
        (" Never", math.inf),
        ("1_000.5", 1001),
        ("50k", 50_000),
        ("1.1 K", 1100),
        ("2.5M", 2_500_000),
    ],
)
def test_the_box_takes_exact_values_even_beyond_the_slider(tuner, view, text, work):
    view.steps[0].exact.value = text
    view.apply.click()
    assert tuner.threshold == pk.thresholds.get("add").threshold() == work


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<b>", "got &#x27;&lt;b&gt;"),
        ("-1", "0 or more"),
        ("0,125", "0,125"),
        ("nan", "0 or more"),
        ("5m", "5m"),
    ],
)
def test_bad_text_stays_in_its_box_and_nothing_is_saved(tuner, view, text, message):
    before = tuner.threshold
    view.steps[0].exact.value = text
    assert message in view.error.value
    assert tuner.threshold == before
    view.save.click()
    assert (message in view.error.value, view.steps[0].exact.value) == (True, text)
    assert "Saved" not in view.status.value
    view.steps[0].exact.value = "777"
    view.save.click()
    assert (view.error.value, pk.thresholds.get("add").threshold()) == ("", 777)


def test_regret_follows_the_slider(tuner, view):
    tuner.run()
    view.steps[0].slider.value = view.steps[0].slider.max
    assert tuner.rule == ((0, "serial"),)
    assert (
        "at worst takes 82% more time, at 1,000,000" in view.regret.value
    )  # 1,001,000 over 551,000
    tuner.threshold = 0
    assert "at worst takes 26 times as long, at 1,000" in view.regret.value  # 51,500 over 2,000
    tuner.use_best()
    assert "it loses nothing" in view.regret.value


def test_each_step_has_a_slider(tuner, view, machine):
    machine.costs["numpy"] = lambda n: 201_000 + n / 8
    tuner.run()
    assert [row.exact.value for row in view.steps][1:] == ["never"]
    view.use_best.click()
    assert [row.slider.description for row in view.steps] == ["parallel from", "numpy from"]
    assert [work for work, _ in tuner.rule] == pytest.approx([0, 100_000, 400_000], rel=0.05)

    view.steps[0].exact.value, view.steps[1].exact.value = "9,000", "70"
    view.wake.exact.value = "123,456"
    view.save.click()
    pk.thresholds.load()
    rule = pk.thresholds.get("add")
    assert (rule, rule.wake) == (((0, "serial"), (70, "numpy"), (9000, "parallel")), 123_456)


def test_a_rule_that_chooses_something_unmeasured_has_no_regret(machine):
    pk.thresholds.set("add", "float32", [(0, "numpy"), (50, "serial"), (5000, "numexpr")])
    tuner = pk.tuner()
    tuner.run()
    assert tuner.rule == pk.thresholds.get("add")
    assert "what failed or was not timed" in tuner._view.regret.value


def test_heuristic_tuned_and_constants_are_marked_and_listed(machine, monkeypatch):
    tuned = Rule([(0, "serial"), (7000, "parallel")], "tuned", 9000, {"date": "2020-01-02"})
    book.change({("add", "float32"): tuned})
    tuner = pk.tuner()
    view = tuner._view
    view.apply.click()  # nothing moved, so it stays a tuned rule
    view.all_rules.value = True
    assert "tuned on 2020-01-02" in view.overview.value
    assert all(f">{name}<" in view.overview.value for name in OPERATIONS)
    tuner.threshold = 5
    view.apply.click()
    assert ">set<" in view.overview.value

    marked, strip = {}, tuner_model.Strip
    monkeypatch.setattr(tuner_model, "Strip", lambda *a: marked.update(a[-1]) or strip(*a))
    tuner.run()
    assert marked == {
        "best here": pytest.approx(100_000, rel=0.05),
        "tuned": 7000,
        "heuristic": pk.thresholds.heuristic("add").threshold(),
        **OPERATIONS["add"].customary,
    }
    assert all(f">{name}" in view.details.value for name in marked)


def test_thresholds_count_work_where_that_is_not_the_size(machine):
    tuner = pk.tuner("matmul")
    assert tuner.run().n_range.max() == 100
    tuner.use_best()
    assert tuner.threshold == pytest.approx(100_000, rel=0.07)
    assert "count multiply-adds" in tuner._view.text()


def test_every_operation_and_dtype_opens_on_its_rule(tuner, view, monkeypatch):
    monkeypatch.setattr(tuner_rules, "overview", lambda: None)
    for name, operation in OPERATIONS.items():
        view.operation.value = name
        for dtype in operation.dtypes:
            view.dtype.value = dtype
            rule = pk.thresholds.get(name, dtype)
            assert (tuner.rule, view.error.value, tuner._model.status) == (rule, "", "")
            assert view.wake.exact.value == f"{rule.wake:,}"


def test_one_thread_has_no_parallel_slider(machine):
    tuner = pk.tuner(threads=1)
    assert tuner.run().labels == ("serial",)
    tuner.use_best()
    assert tuner.rule == ((0, "serial"),)
    with pytest.raises(ValueError, match="choose more threads"):
        tuner.threshold = 5


def test_a_missing_second_core_is_flagged(tuner, view, machine):
    machine.speedup = 1
    machine.costs["parallel"] = lambda n: 2000 + n / 2
    tuner.run()
    assert "hardly faster" not in view.text()  # the sweep itself shows threads paying
    machine.costs["parallel"] = lambda n: 51_000 + 0.9 * n
    tuner.run()
    assert "hardly faster" in view.text()


def test_the_second_core_is_tried_before_the_browser_has_news_to_draw(tuner, view, monkeypatch):
    shown = []
    monkeypatch.setattr(
        tuner_model, "second_core_speedup", lambda: shown.append(view.progress.value) or 2
    )
    tuner.run()
    assert shown[0] == 0


def test_apply_lasts_for_the_process_and_save_beyond_it(tuner, view):
    tuner.threshold = 777_000
    view.apply.click()
    assert impl_at(776_999) != impl_at(777_000) == "parallel"
    pk.thresholds.load()
    assert pk.thresholds.get("add").source == "heuristic"

    pk.thresholds.set("sum", "float32", 5)
    tuner._model.refresh()
    tuner.threshold = 777_000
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
    assert "set_num_threads(3)" in tuner._view.text()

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
    before = drawn(other._view)
    tuner._view.run.click()
    try:
        timing.wait()
        other.threshold = 5000
        assert drawn(other._view) == before
        with pytest.raises(RuntimeError, match="another widget is measuring"):
            other.run()
        with pytest.raises(RuntimeError, match="the tuner is measuring"):
            tuner.threshold = 5000
    finally:
        resume.set()
        result = tuner.run()
    assert result is tuner.result
    assert drawn(other._view) != before


@pytest.fixture
def cell_events(monkeypatch):
    shell = SimpleNamespace(events=EventManager(None, available_events))
    monkeypatch.setattr(cells, "get_ipython", lambda: shell)
    monkeypatch.setattr(cells, "_running", False)
    cells.watch()
    shell.events.trigger("post_run_cell", None)
    return shell.events


def test_a_cell_that_runs_during_a_sweep_is_flagged(cell_events, tuner, view, machine):
    machine.during_call = lambda n: cell_events.trigger("pre_run_cell", None)
    press_run(tuner)
    assert "Another cell ran" in view.text()
    machine.during_call = lambda n: None
    assert not any("Another cell" in warning for warning in tuner.run().warnings)


def test_so_is_a_cell_that_was_running_when_run_was_pressed(cell_events, tuner, view):
    cell_events.trigger("pre_run_cell", None)
    press_run(tuner)
    assert "Another cell ran" in view.text()
    cell_events.trigger("post_run_cell", None)
    press_run(tuner)
    assert "Another cell ran" not in view.text()


def test_the_still_picture_follows_before_the_next_cell(cell_events, tuner, monkeypatch):
    shown = []
    monkeypatch.setattr(still, "_display", lambda bundle, **_: shown.append(bundle))
    tuner._ipython_display_()
    assert "application/vnd.jupyter.widget-view+json" in shown[0]
    assert "image/png" not in shown[1]
    cell_events.trigger("pre_run_cell", None)
    tuner.run()
    tuner.threshold = 777_000
    assert len(shown) == 2  # the cell may be timing something
    cell_events.trigger("post_run_cell", None)
    (last,) = shown[2:]
    assert (tuner.answer in last["text/plain"], "777,000" in last["text/html"]) == (True, True)
    assert last["image/png"]


@pytest.mark.slow
@pytest.mark.parametrize("stuck", ["while_compiling", "during_call"])
def test_stop_does_not_wait_for_a_step_that_cannot_be_interrupted(tuner, view, machine, stuck):
    result, entered, release = tuner.run(), threading.Event(), threading.Event()
    setattr(machine, stuck, lambda *_: (entered.set(), release.wait()))
    view.run.click()
    try:
        assert entered.wait(30)
        view.stop.click()
        tuner._model._worker.join(30)
        assert ("Stopped" in view.status.value, view.run.disabled) == (True, False)
    finally:
        release.set()
        tuner.stop()
    assert (tuner.result is result, view.error.value) == (True, "")
    assert not tuner.run().interrupted


def test_every_stop_button_knows_whether_anything_measures(tuner, machine):
    other, seen = pk.tuner("tanh"), set()
    machine.during_call = lambda n: seen.add(other._view.stop.disabled)
    tuner.run()
    assert (seen, other._view.stop.disabled) == ({False}, True)


def test_the_budget_box_sets_the_time_and_refused_text_runs_nothing(tuner, view, machine):
    for text in ("soon", "-1"):
        view.budget.text.value = text
        view.run.click()
        assert ("budget" in view.error.value, machine.calls) == (True, 0)
    view.budget.text.value = "0.5"
    tuner.run()
    assert (tuner.budget, 0.1e9 < machine.now < 1.5e9) == (0.5, True)


def test_an_error_stands_near_its_control_and_nowhere_else(view):
    view.steps[0].exact.value = "many"
    assert ("many" in view._errors.value, view._upper_errors.value) == (True, "")
    view.budget.text.value = "long"
    assert ("long" in view._upper_errors.value, view._errors.value) == (True, "")


def test_the_answer_is_to_change_then_to_keep_and_save_says_what_it_saved(tuner, view):
    pk.thresholds.set("add", "float32", 2000)
    assert tuner.answer == ""
    tuner.run()
    assert re.fullmatch(
        r"Press Use best, then Apply or Save, to run 'serial' below [\d,]+ and 'parallel' from "
        r"there on\. It is \d\.\d times as fast as your rule, averaged over sizes \(95% .*\)\.",
        tuner.answer,
    )
    view.save.click()
    assert "Saved your rule for this machine: 'serial' below 2,000 " in tuner._model.status
    assert "not the recommended rule" in tuner._model.status
    tuner.use_best()
    view.save.click()
    assert "not the recommended" not in tuner._model.status
    assert tuner.answer.startswith("Keep the rule in force")
    assert not re.search(r"\w=\d*[ .]", tuner._view.details.value.partition("<table")[0])


def test_a_machine_without_its_second_core_gets_no_advice(tuner, machine):
    machine.speedup, machine.costs["parallel"] = 1, lambda n: 51_000 + n
    tuner.run()
    assert re.match("Cannot tell .* keep the one in force. Two threads ran hardly", tuner.answer)


def test_it_follows_a_rule_that_a_cell_sets(cell_events, tuner, view):
    pk.thresholds.set("add", "float32", 4321)
    cell_events.trigger("post_run_cell", None)
    assert view.steps[0].exact.value == "4,321"
    revision = tuner._model.revision
    cell_events.trigger("post_run_cell", None)
    assert tuner._model.revision == revision  # or every cell would redraw every tuner
    pk.thresholds.set("add", "float32", 1234)
    tuner.save()
    pk.thresholds.load()
    assert pk.thresholds.get("add").threshold() == 1234


def test_a_second_click_on_run_is_ignored(tuner, view, machine):
    clicks = iter([view.run.click])
    machine.during_call = lambda n: next(clicks, int)()
    press_run(tuner)
    assert (tuner._model.error, tuner.result.interrupted) == ("", False)


def test_a_plain_function_is_pointed_to_the_decorator():
    with pytest.raises(TypeError, match=r"sorted has nothing to tune yet: put @pk.tunable"):
        pk.tuner(sorted)
    with pytest.raises(TypeError, match="equality_check= is for a tunable function"):
        pk.tuner("add", equality_check=None)


def test_hiding_a_curve_changes_neither_the_regret_nor_the_rule(tuner, view, machine):
    machine.costs["numpy"] = lambda n: 201_000 + n / 8
    tuner.run()
    before = view.regret.value, tuner.rule
    assert "numpy via perfkit" in repr(view.plot.scene["panels"][0]["readings"])
    view.plot.hear("hide", ["numpy"])
    assert "'numpy" not in repr([each["rows"] for each in view.plot.scene["panels"][0]["readings"]])
    assert (view.regret.value, tuner.rule) == before


def test_arrow_keys_reach_never_and_come_back(tuner, view):
    tuner.run()
    tuner.threshold = 5  # below the slider
    view.plot.hear("nudge", 0, -1)
    assert tuner.threshold == 5
    view.plot.hear("nudge", 0, 1000)
    assert tuner.threshold == math.inf
    view.plot.hear("nudge", 0, -1)
    assert tuner.threshold == pytest.approx(tuner._model.scale.high, rel=0.01)


@pytest.mark.slow
def test_an_operation_is_confirmed_in_new_processes():
    pk.set_num_threads(2)
    pk.thresholds.set("add", "float32", [(0, "numexpr")])
    tuner = pk.tuner("add", budget=2)
    with pytest.raises(ValueError, match="in force already"):
        tuner.confirm()
    tuner._model.move(0, math.inf)
    assert re.search(r"In \d new processes, this rule is [\d,.]+ times as fast", tuner.confirm())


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
