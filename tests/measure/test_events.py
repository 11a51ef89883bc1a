import io
import sys

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

from perfkit._measure import sizes
from tests.simulation import LINEAR, SimulatedMachine


def test_progress_rises_to_one_and_the_result_grows():
    seen = []

    def listen(event):
        seen.append((event.stage, event.progress, np.isfinite(event.result().timings_s).sum()))

    result = SimulatedMachine().sweep(LINEAR, sizes(1e4, 1e6), budget=0.2, on_event=listen)
    stages, progress, points = zip(*seen, strict=True)
    assert list(dict.fromkeys(stages)) == ["survey", "refine", "done"]
    assert list(progress) == sorted(progress)
    assert (progress[0], progress[-1]) == (0, 1)
    assert (points[0], points[1], points[-1]) == (0, 2, result.timings_s.size)


def test_a_listener_stops_the_sweep_and_keeps_what_was_measured():
    def listen(event):
        if event.size == 2:
            event.stop()

    results = SimulatedMachine().sweep(LINEAR, [1, 2, 3], on_event=listen, threads=[1, 2])
    (result,) = results
    assert np.isfinite(result.timings_s).tolist() == [[True, True, False]] * 2
    assert result.interrupted


def test_a_long_visit_can_be_stopped():
    machine = SimulatedMachine()
    machine.sweep({"a": lambda n: 1e9}, [1], on_event=lambda e: e.elapsed_s > 1.5 and e.stop())
    assert machine.seconds == pytest.approx(2)


def test_a_listener_is_outside_the_timings_but_inside_the_budget():
    machine = SimulatedMachine()
    result = machine.sweep(LINEAR, [10**5], budget=0.2, on_event=lambda _: machine.spend(1e7))
    np.testing.assert_allclose(result.timings_s, 1e-4)
    assert machine.seconds < 0.24


def test_an_error_in_a_listener_is_not_swallowed():
    with pytest.raises(ZeroDivisionError):
        SimulatedMachine().sweep(LINEAR, [1], on_event=lambda event: event.size and 1 / 0)


@pytest.mark.parametrize(("terminal", "wanted"), [(True, True), (True, False), (False, True)])
def test_the_bar_shows_only_on_a_terminal(monkeypatch, terminal, wanted):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda _: terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    SimulatedMachine().sweep({"a": lambda n: 1e7}, [7], show_progress=wanted)
    assert ("size 7" in stream.getvalue()) == (terminal and wanted)
    assert bool(stream.getvalue()) == (terminal and wanted)


def test_a_notebook_keeps_one_blank_output():
    code = (
        "import itertools, perfkit\n"
        "ticks = itertools.count(0, 10**6)\n"
        "result = perfkit.sweep([abs], [1, 2], clock=lambda: next(ticks))"
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    NotebookClient(notebook, timeout=120).execute()
    assert [output["data"] for output in notebook.cells[0].outputs] == [{"text/plain": ""}]
