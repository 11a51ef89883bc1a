"""The tuner of a user's function, without a browser and on a simulated machine."""

import warnings
from types import SimpleNamespace

import pytest

import perfkit as pk
from perfkit._widgets import function_model, rule_model
from tests.tuning.notebook import DEFINITION, VARIANT, Notebook
from tests.tuning.test_search import CROSSING, Case


@pytest.fixture
def opened(monkeypatch):
    def open_on(case):
        tuning_run = function_model.TuningRun

        def simulated(problem, budget, limits, options, listen):
            return tuning_run(problem, budget, limits, {"clock": case.machine.clock}, listen)

        monkeypatch.setattr(function_model, "TuningRun", simulated)
        return pk.tuner(case.f, budget=5)

    return open_on


def test_run_use_best_move_save_and_reset(opened):
    tuner = opened(case := Case(CROSSING))
    view = tuner._view
    view.run.click()
    tuner._model._worker.join()
    assert tuner.answer.startswith("Press Use best, then Apply or Save, to run")
    assert (case.f.rule.source, view.steps[0].exact.value) == ("default", "never")

    view.use_best.click()
    assert tuner.rule == Case(CROSSING).tune(save=False).rule
    view.apply.click()
    assert (case.f.rule.source, tuner.answer[:22]) == ("tuned", "Keep the rule in force")

    overlay = view.plot.overlay
    view.steps[0].exact.value = "2,000"
    assert (view.plot.overlay != overlay, "Not applied" in view.status.value) == (True, True)
    view.save.click()
    pk.thresholds.load()
    assert (case.ways(1999, 2000), case.f.rule.source) == ("ab", "set")
    view.reset.click()
    view.save.click()
    pk.thresholds.load()
    assert (case.f.rule.source, view.error.value) == ("default", "")


def test_a_rule_is_confirmed_against_the_one_in_force_until_it_moves(opened, monkeypatch):
    tuner = opened(case := Case(CROSSING))
    tuning_run, asked = rule_model.TuningRun, []

    def simulated(problem, budget, limits, options, *rest):
        asked.append(options["processes"])
        return tuning_run(problem, budget, limits, {"clock": case.machine.clock}, *rest)

    monkeypatch.setattr(rule_model, "TuningRun", simulated)
    tuner.run()
    tuner.use_best()
    assert (tuner.confirm().startswith("Confirmed."), asked) == (True, [5])
    assert case.f.rule.source == "default"
    tuner.apply()
    tuner._view.steps[0].exact.value = "20"
    assert "Confirmed" not in tuner._view.status.value
    assert tuner.confirm().startswith("Not confirmed.")


def test_the_tuner_takes_the_options_of_tune():
    case = Case(CROSSING, answer=lambda way, n: way)
    tuner = pk.tuner(case.f, budget=5, equality_check=None, clock=case.machine.clock)
    tuner.run()
    tuner.use_best()
    tuner.apply()
    assert case.ways(10**3, 10**6) == "ab"
    with pytest.raises(TypeError, match="unexpected keyword argument 'colour'"):
        pk.tuner(case.f, colour="red")


def test_sizes_below_one_get_fractional_thresholds(opened):
    tuner = opened(Case(CROSSING, size_of=lambda n: n / 1e6))
    tuner.run()
    tuner.use_best()
    assert tuner.rule[1][0] == pytest.approx(0.05, rel=0.1)
    tuner._view.steps[0].exact.value = "0.01"
    tuner._view.plot.hear("nudge", 0, 1)
    assert 0.01 < tuner.rule[1][0] < 0.0105


def test_two_sizes_show_a_map_and_no_sliders(opened):
    costs = {"a": lambda x, y: 20 * x, "b": lambda x, y: 200 * x * y}
    tuner = opened(case := Case(costs, y_range=[0.01, 0.05, 1]))
    assert isinstance(tuner.run(), pk.Map)
    tuner.use_best()
    tuner.apply()
    assert (case.f.choose(5000, 0.01).params, tuner._view.steps) == ({"way": "b"}, [])
    assert "than the fastest on average" in tuner._view.regret.value
    tuner._view.plot.hear("pick_slice", 100, 0.9)
    assert tuner._model.picture.curves[0].ax.get_title() == "y = 1"


def test_a_stopped_run_does_not_replace_a_finished_one(opened):
    tuner = opened(case := Case(CROSSING))
    result, most = tuner.run(), len(case.calls) + 50
    tuner._model.observe(lambda _: len(case.calls) > most and tuner._model.stop(), "progress")
    tuner.run()
    assert (tuner.result is result, tuner._model.status) == (True, "Stopped.")


@pytest.fixture
def notebook(opened):
    """With its tuner, after a run."""
    names = Notebook()
    tuner = opened(SimpleNamespace(f=names["f"], machine=names["machine"]))
    tuner.run()
    tuner.use_best()
    return names, tuner


@pytest.mark.parametrize(
    "cell", [VARIANT.replace("helper(x)", "+helper(x)"), "SCALE = 3", DEFINITION]
)
def test_after_an_edit_save_is_refused_until_the_next_run(notebook, cell):
    names, tuner = notebook
    tuner.save()
    names.run(cell)
    names.run(VARIANT) if cell == DEFINITION else None
    with warnings.catch_warnings(action="error"), pytest.raises(ValueError, match="has changed"):
        tuner.save()
    assert ("has changed" in tuner._view.text(), tuner.result) == (True, None)
    if cell != DEFINITION:
        with pytest.warns(match="runs on its defaults"):  # the widget has not used it up
            assert names.ran() == "f"
    tuner.run()
    tuner.use_best()
    tuner.save()
    pk.thresholds.load()
    assert names.ran() == "quick"


def test_a_typed_threshold_is_refused_where_the_variant_fails(opened, home):
    names = Notebook(VARIANT.replace("return", "assert len(x) <= 20; return"))
    tuner = opened(SimpleNamespace(f=names["f"], machine=names["machine"]))
    tuner.run()
    tuner.use_best()
    assert [to.name for _, to in tuner.rule.branches] == ["quick", "f"]
    assert [each.kind for each in tuner._model.warnings] == ["failed"]
    tuner._view.steps[0].exact.value = "5,000"
    with pytest.raises(ValueError, match="refused, since 'quick' failed"):
        tuner.save()
    assert (names["f"].rule.source, (home / "rules").exists()) == ("default", False)
