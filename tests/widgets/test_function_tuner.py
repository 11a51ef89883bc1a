"""The tuner of a user's function, without a browser and on a simulated machine."""

import math

import pytest

import perfkit as pk
from perfkit._widgets import function_model
from tests.tuning.test_search import CROSSING, Case


@pytest.fixture
def opened(monkeypatch):
    def open_on(case):
        course = function_model.Course

        def simulated(problem, budget, limits, options, listen):
            return course(problem, budget, limits, {"clock": case.machine.clock}, listen)

        monkeypatch.setattr(function_model, "Course", simulated)
        return pk.tuner(case.f, budget=5)

    return open_on


def test_run_use_best_move_save_and_reset(opened):
    tuner = opened(case := Case(CROSSING))
    view = tuner._view
    view.run.click()
    tuner._model._worker.join()
    assert "is confirmed" in view.verdict.value
    assert (case.f.rule.source, view.steps[0].exact.value) == ("default", "never")

    view.use_best.click()
    assert tuner.rule == Case(CROSSING).tune(save=False).rule
    view.apply.click()
    assert case.f.rule.source == "tuned"

    picture = view.picture.value
    view.steps[0].exact.value = "2,000"
    assert (view.picture.value != picture, "Not applied" in view.status.value) == (True, True)
    view.save.click()
    pk.thresholds.load()
    assert (case.ways(1999, 2000), case.f.rule.source) == ("ab", "set")
    view.reset.click()
    view.save.click()
    pk.thresholds.load()
    assert (case.f.rule.source, view.error.value) == ("default", "")


def test_sizes_below_one_get_fractional_thresholds(opened):
    tuner = opened(Case(CROSSING, size_of=lambda n: n / 1e6))
    tuner.run()
    tuner.use_best()
    assert tuner.rule[1][0] == pytest.approx(0.05, rel=0.1)
    tuner._view.steps[0].slider.value = -100
    assert tuner.rule[1][0] == 0.01


def test_two_sizes_show_a_map_and_no_sliders(opened):
    costs = {"a": lambda x, y: 20 * x, "b": lambda x, y: 200 * x * y}
    tuner = opened(case := Case(costs, y_range=[0.01, 0.05, 1]))
    assert isinstance(tuner.run(), pk.Map)
    tuner.use_best()
    tuner.apply()
    assert (case.f.choose(5000, 0.01).params, tuner._view.steps) == ({"way": "b"}, [])
    assert "Regret: mean" in tuner._view.regret.value


def test_a_stopped_run_does_not_replace_a_finished_one(opened):
    stop_after = [math.inf]
    case = Case(CROSSING, lambda *_: bool(len(case.calls) > stop_after[0] and tuner._model.stop()))
    tuner = opened(case)
    result = tuner.run()
    stop_after[0] = len(case.calls) + 50
    tuner.run()
    assert (tuner.result is result, tuner._model.status) == (True, "Stopped.")
