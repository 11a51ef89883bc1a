"""Faults that live plots are known for: blank frames, stray output, and a figure per update."""

import io
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import nbformat
import pytest
from IPython.core.events import EventManager, available_events
from matplotlib.image import imread
from nbclient import NotebookClient

import perfkit as pk
from perfkit._widgets import cells
from tests.simulation import LINEAR, SimulatedMachine


def outputs_of(*sources):
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(dedent(c)) for c in sources]
    )
    root = {"metadata": {"path": Path(__file__).parents[2]}}
    return [
        c.outputs for c in NotebookClient(notebook, timeout=200, resources=root).execute().cells
    ]


def test_25_moves_of_a_slider_redraw_one_picture_that_is_never_blank_and_measure_nothing():
    machine = SimulatedMachine(noise=0.02)
    view = pk.explore(machine.sweep(LINEAR, pk.sizes(1e3, 1e7, 5), budget=0.3))._view
    calls, scene, frames = machine.calls, view.plot.scene, []
    view.plot.observe(lambda change: frames.append(repr(change.new)), "overlay")
    for notch in range(5, 280, 11):
        view.steps[0].slider.value = notch
    assert len(frames) == len(set(frames)) == 25
    assert (imread(io.BytesIO(scene["image"]))[..., :3] < 0.5).mean() > 0.005
    assert view.plot.scene is scene
    assert machine.calls == calls


def test_a_cell_that_runs_while_the_explorer_measures_is_flagged(monkeypatch):
    shell = SimpleNamespace(events=EventManager(None, available_events))
    monkeypatch.setattr(cells, "get_ipython", lambda: shell)
    monkeypatch.setattr(cells, "_running", False)

    def interrupted(n):
        shell.events.trigger("pre_run_cell", None)
        shell.events.trigger("post_run_cell", None)
        return n

    result = SimulatedMachine().sweep({**LINEAR, "A": interrupted}, [10**4, 10**6], budget=0.1)
    explorer = pk.explore(result)
    assert not any("Another cell" in warning for warning in explorer._model.answer.warnings)
    explorer._view.more.click()
    explorer._model._worker.join()
    assert any("Another cell" in warning for warning in explorer._model.answer.warnings)


@pytest.mark.slow
def test_a_live_sweep_stays_in_its_widget_while_another_cell_runs(jupyter_environment):
    started, meanwhile, after = outputs_of(
        """
        import threading, perfkit as pk
        from perfkit._widgets import tuner_model
        from tests.widgets.test_tuner import Machine

        machine, timing, resume = Machine(), threading.Event(), threading.Event()
        machine.during_call = lambda n: (timing.set(), resume.wait())
        tuner_model.candidates, tuner_model.second_core_speedup = machine.candidates, lambda: 2
        tuner = pk.tuner(threads=2, budget=20)
        display(tuner)
        tuner._view.run.click()
        assert timing.wait(100)
        """,
        """
        resume.set()
        tuner._model._worker.join()
        print("only this")
        """,
        "print(tuner._view.text())",
    )
    assert ["application/vnd.jupyter.widget-view+json" in o.data for o in started] == [True, False]
    assert [output.get("text") for output in meanwhile] == ["only this\n"]
    assert "Another cell ran" in after[0].text


@pytest.mark.slow
def test_a_saved_notebook_keeps_one_progress_output_and_one_figure(jupyter_environment):
    _, *sweeps = outputs_of(
        """
        import perfkit as pk
        from tests.simulation import LINEAR, SimulatedMachine

        machine, sizes = SimulatedMachine(), [10**3, 10**4, 10**6, 10**7]
        kernels = [machine.kernel(cost) for cost in LINEAR.values()]
        """,
        "pk.sweep(kernels, sizes, clock=machine.clock)",
        "pk.perfplot.live(None, kernels, sizes, clock=machine.clock)",
    )
    for outputs in sweeps:
        shown = [output.get("data", {}) for output in outputs]
        figures = ["image/png" in data or "<img" in data.get("text/html", "") for data in shown]
        assert figures.count(True) == 1
        assert figures.count(False) <= 2  # progress, and a widget
