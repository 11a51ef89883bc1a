"""The explorer on simulated machines, without a browser."""

import copy
import gc
import math
import pickle
import subprocess
import sys
import threading
import weakref
from dataclasses import replace
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import perfkit as pk
from perfkit._machine.facts import Machine
from perfkit._measure import resuming
from perfkit._widgets import explorer_model, turns
from tests.simulation import LINEAR, SimulatedMachine

THREE = {**LINEAR, "slow": lambda n: 200_000 + 3 * n}


def swept(costs=THREE, **options):
    machine = SimulatedMachine(noise=0.02, visit_noise=0.03)
    return machine.sweep(costs, pk.sizes(1e3, 1e7), budget=1, show_progress=False, **options)


def on_host(host, overhead):
    result = swept({"A": lambda n: n, "B": lambda n: overhead + n / 2})
    return replace(result, machine=Machine(host=host))


def a_map():
    """'A' and 'B' cross at x = 100 y."""
    xs, ys = np.geomspace(10, 1e5, 14).round().astype(int), [1, 4, 16, 64, 256]
    slices = []
    for y in ys:
        costs = [9 * xs + 900 * y, xs, 50 * y + xs / 2]
        cells = [[t * 1e-9 * np.linspace(0.99, 1.01, 9) for t in row] for row in costs]
        slices.append(pk.Result(["slow", "A", "B"], xs, cells))
    return pk.Map(ys, slices, xlabel="rows", ylabel="columns")


def many_kernels():
    """As JMH names them. The last two are the contenders."""
    labels = [f"org.example.benchmarks.{'LongCommonName' * 7}.Case{k}" for k in range(29)]
    times = [[50 - k, 500 - k, 5000 - k] for k in range(27)] + [[1, 30, 900], [9, 30, 90]]
    return pk.Result(labels, [1, 10, 100], times)


def toggle(view, label):
    """As a click on the legend does."""
    view.plot.hear("toggle", label)


def opened(data, **options):
    explorer = pk.explore(data, **options)
    return explorer, explorer._model, explorer._view


@pytest.fixture(scope="module")
def result():
    return swept()


def test_it_opens_on_the_crossover_with_the_best_threshold(result):
    explorer, model, view = opened(result)
    assert explorer.result is result
    assert model.pair == ("A", "B")
    assert explorer.threshold == pytest.approx(100_000, rel=0.15)
    assert bytes(view.plot.scene["image"]).startswith(b"\x89PNG")


def test_hiding_a_kernel_changes_the_verdict_and_the_last_one_stays(result):
    _, model, view = opened(result)
    toggle(view, "A")
    assert model.spots == []
    assert model.pair == ("B", "slow")
    assert model.baseline == "B"
    toggle(view, "B")
    assert view._trial.layout.display == "none"
    toggle(view, "slow")
    assert "at least one kernel" in view.error.value
    assert model.visible == ("slow",)


@pytest.mark.parametrize("hidden", ["A", "slow"])
def test_a_typed_threshold_outlasts_hiding_a_kernel(result, hidden):
    explorer, model, view = opened(result)
    view.steps[0].exact.value = "2,000"
    toggle(view, hidden)
    toggle(view, hidden)
    assert (model.pair, explorer.threshold) == (("A", "B"), 2000)


def test_code_keeps_the_indices_of_the_result_and_names_the_slice():
    explorer, model, view = opened(a_map())
    toggle(view, "slow")
    code = model.code("c", measured=True)
    assert ("return 1; /* 'A' */" in code, "return 2; /* 'B' */" in code) == (True, True)
    assert "Sweep: columns = 16" in explorer.code()


def test_views_baseline_and_values_at_a_size(result):
    _, model, view = opened(result)
    pictures = {model.png()}
    for control, value in [(view.view, "throughput"), (view.view, "ratio"), (view.baseline, "B")]:
        control.value = value
        pictures.add(model.png())
    view.size.value = 0
    assert len(pictures | {model.png()}) == 5
    rows = {row.label: row for row in model.readings[""].rows}
    assert rows["A"].size == 1000
    assert rows["A"].ratio == pytest.approx(1000 / 50_500, rel=0.1)


@pytest.mark.parametrize("step", ["_new_picture", "_follow_controls"])
def test_a_choice_that_is_made_while_another_thread_draws_is_drawn(result, monkeypatch, step):
    _, model, view = opened(result)
    owner = model if step == "_new_picture" else view
    original, draw, chosen = getattr(owner, step), turns.draw, threading.Event()

    def choose():
        view.view.value = "throughput"
        chosen.set()

    def overtaken():
        made = original()
        monkeypatch.setattr(owner, step, original)
        monkeypatch.setattr(turns, "draw", lambda job: (chosen.set(), draw(job)))
        person.start()
        assert chosen.wait(30)
        return made

    person = threading.Thread(target=choose)
    monkeypatch.setattr(owner, step, overtaken)
    model._changed(curves=True)  # as after a resize
    person.join()
    assert (model.picture.look.view, view.view.value) == ("throughput", "throughput")


def test_a_threshold_counts_work_and_its_code_runs():
    explorer, model, view = opened(swept(work=lambda n: 8 * n))
    assert explorer.threshold == pytest.approx(800_000, rel=0.15)
    view.steps[0].exact.value = "12,345"
    assert (
        f"takes {1 + pk.regret(explorer.result, 12_345).mean:.1f} times as long as"
        in view.regret.value
    )
    for threshold, expected in [(12_345, "AB"), (math.inf, "AA")]:
        explorer.threshold, names = threshold, {}
        exec(explorer.code(), names)
        assert names["choose"](12_344) + names["choose"](12_345) == expected
    view.steps[0].slider.value = 0
    assert explorer.threshold == 8000
    view.below.value = "B"
    assert model.pair == ("B", "A")
    assert model.code("c", measured=True) == explorer.result.export("c")


@pytest.mark.parametrize("typed", ["many", "-1", "nan", "1,5", "1,5e4", "0,125"])
def test_a_bad_threshold_is_refused_in_the_widget(result, typed):
    explorer, _, view = opened(result)
    before = explorer.threshold
    view.steps[0].exact.value = typed
    assert "a threshold" in view.error.value
    assert explorer.threshold == before


def test_measuring_more_adds_distinct_visits_and_keeps_the_pairs(result):
    explorer, model, view = opened(result)
    view.zoom.value = 0
    low, high = model.window
    assert 1000 < low < 100_000 < high < 1e7
    view.more.click()
    model._worker.join()
    assert not model.error
    assert model.spot is not None
    merged, grown = explorer.result, 0
    for index, size in enumerate(result.n_range):
        old = result.samples[0][index]
        new, partner = (row[merged.n_range.tolist().index(size)] for row in merged.samples[:2])
        assert new.seconds[: len(old)] == old.seconds
        assert (len(new) > len(old)) == (low <= size <= high)
        assert not set(new.visits[len(old) :]) & set(old.visits)
        assert new.rounds[len(old) :] == partner.rounds[len(old) :]
        grown += len(new) > len(old)
    assert grown
    (before,), (after,) = result.crossovers(), merged.crossovers()
    assert after.low <= 100_000 <= after.high
    assert after.high / after.low < before.high / before.low
    assert not view.more.disabled


def test_a_kernel_that_changed_since_is_a_warning():
    factor = [1]
    explorer, *_ = opened(swept({**LINEAR, "A": lambda n: factor[0] * n}))
    factor[0] = 2
    assert any("'A' took" in warning for warning in explorer.measure_more().warnings)


def test_a_skipped_kernel_is_not_run_again():
    seen = []
    costs = {**LINEAR, "slow": lambda n: seen.append(n) or 1000 * n}
    explorer, _, view = opened(swept(costs, max_time=0.003, equality_check=None))
    view.zoom.value = 0
    seen.clear()
    explorer.measure_more()
    assert seen == []


def test_stop_ends_it_and_nothing_is_drawn_during_a_timing(result):
    hold, entered, release = threading.Event(), threading.Event(), threading.Event()

    def cost(n):
        if hold.is_set():
            entered.set()
            release.wait()
        return n

    _, model, view = opened(swept({**LINEAR, "A": cost}))
    _, other, other_view = opened(result)
    before = other.png()
    hold.set()
    view.more.click()
    try:
        assert entered.wait(30)
        other_view.view.value = "ratio"
        assert other.png() == before
        view.stop.click()
    finally:
        release.set()
        model._worker.join()
    assert other.png() != before
    assert any("Stopped early" in warning for warning in model.answer.warnings)
    with turns.timing():
        assert not model.running


def test_the_link_to_the_kernels_is_not_copied_and_holds_no_input(result, tmp_path):
    result.save(tmp_path / "run.json")
    loaded = pk.load(tmp_path / "run.json")
    assert not any(
        map(resuming.can_resume, [pickle.loads(pickle.dumps(result)), copy.copy(result)])
    )
    explorer, _, view = opened(loaded)
    assert view.more.disabled
    assert "without their kernels" in view.text()
    with pytest.raises(ValueError, match="without their kernels"):
        explorer.measure_more()

    machine, inputs = SimulatedMachine(), []

    def setup(n):
        inputs.append(weakref.ref(array := np.zeros(n)))
        return array

    fresh = machine.run([machine.taking(1000, len)], [1, 2], setup=setup, budget=0.01)
    gc.collect()
    assert resuming.can_resume(fresh)
    assert inputs
    assert all(reference() is None for reference in inputs)


def test_the_drawn_regret_peaks_at_the_worst_that_is_stated(result):
    explorer, model, view = opened(result)
    explorer.threshold = 1500  # between two sizes, where the loss is greatest
    worst = pk.regret(result, 1500, below="A", above="B").worst
    sizes, regrets = model._pointers.regret
    assert (sizes[regrets.argmax()], regrets.max()) == pytest.approx((1500, worst))
    assert f"at worst takes {1 + worst:.0f} times as long, at 1,500" in view.regret.value


def test_a_drag_counts_work_and_its_handle_stands_at_that_size():
    explorer, _, view = opened(swept(work=lambda n: n * n))
    view.plot.hear("drag", 0, 0, 20_000.0)
    assert explorer.threshold == 400_000_000
    assert [h["size"] for h in view.plot.overlay["handles"]] == pytest.approx([20_000] * 2)
    explorer.threshold = math.inf
    assert {(h["size"], h["isAbove"]) for h in view.plot.overlay["handles"]} == {(None, True)}


def test_hover_gives_the_numbers_of_the_table(result):
    _, _, view = opened(result)
    first = view.plot.scene["panels"][0]["readings"][0]
    assert first["head"] == ["size = 1,000", "time (95%)", "ratio to A"]
    assert [row[1] for row in first["rows"]] == ["A", "B", "slow"]
    assert all(cell in repr(result.table()) for row in first["rows"] for cell in row[2:])


def test_hover_on_a_map_agrees_with_its_winner():
    found = a_map()
    _, model, view = opened(found)
    panel, cells = view.plot.scene["panels"][-1], model.picture.cells
    for row in range(5, 240, 47):
        texts = [panel["texts"][text] for length, text in panel["runs"][row] for _ in range(length)]
        for column in range(5, 240, 23):
            winner = found.winner(cells.xs[column], cells.ys[row])
            assert texts[column].startswith(f"{winner} is" if winner else ("tie", "unclear"))


@pytest.mark.parametrize("span", [(2000, 2001), (-5, 0), (1e9, 1e10), (1e7, 1e7)])
def test_any_zoom_leaves_two_sizes_in_view(result, span):
    _, model, view = opened(result)
    view.plot.hear("zoom", *span)
    assert (len(model.sizes), view.error.value) == (2, "")
    view.plot.hear("zoom_out")
    assert (model.window, view.zoom.label) == (None, "all sizes")


def test_many_kernels_have_names_that_differ_and_keep_their_indices():
    result = many_kernels()
    _, model, _ = opened(result)
    assert set(model.labels[:2]) == set(result.labels[-2:])
    assert len({name for name in model.names.values() if len(name) <= 32}) == 29
    assert model.code("c", measured=True) == result.export("c")


def test_a_part_of_a_sweep_is_marked_and_supports_no_best(result):
    explorer, model, view = opened(replace(result, interrupted=True))
    assert (view.use_best.disabled, explorer.threshold) == (True, math.inf)
    assert model.picture.curves[0].ax.get_title() == "a part of a sweep"
    with pytest.raises(ValueError, match="a part of a sweep supports no best"):
        explorer.use_best()


@pytest.mark.slow
def test_a_threshold_is_judged_in_new_processes_whose_timings_are_kept(monkeypatch):
    monkeypatch.setattr(explorer_model, "CONFIRMING_PROCESSES", 2)
    explorer, _, view = opened(SimulatedMachine().sweep(LINEAR, pk.sizes(1e3, 1e7), budget=0.3))
    explorer.threshold = 2000
    assert explorer.confirm().startswith("Not confirmed in 2 new processes.")
    assert (explorer.threshold, len(explorer.result.processes)) == (2000, 3)
    explorer.use_best()
    assert "confirmed" not in view.status.value


def sparse_or_dense():
    """Along the rows 'dense' wins first, and along the density 'sparse' does, up to about 0.18."""
    rows, densities = np.geomspace(4, 4096, 11).round(), np.geomspace(0.001, 0.9, 12)
    spread = 1e-9 * np.linspace(0.99, 1.01, 9)
    costs = ([1000 + rows**2, 9000 + rows**2 * density / 0.18] for density in densities)
    slices = [pk.Result(["dense", "sparse"], rows, np.multiply.outer(c, spread)) for c in costs]
    return pk.Map(densities, slices, xlabel="rows", ylabel="density")


def test_each_slice_puts_the_pair_in_its_own_order():
    explorer, model, _ = opened(found := sparse_or_dense())
    model.slice_at("x", 4)
    explorer.use_best()
    assert model.pair == ("dense", "sparse")
    model.pick_slice(4096, 0.1)
    explorer.use_best()
    best = pk.best_threshold(found.slice(x=4096))
    assert (model.pair, explorer.threshold) == (("sparse", "dense"), best.value)
    assert f"Use 'sparse' below {best.value} and 'dense'" in explorer.answer


def test_cases_with_no_crossover_are_all_measured_more():
    cases, costs = (
        {"small": lambda n: n, "large": lambda n: 2 * n},
        {"A": abs, "B": lambda n: 3 * n},
    )
    found = SimulatedMachine().sweep(costs, [1e3, 1e4], setup=None, cases=cases)
    explorer = pk.explore(found, budget=0.2)
    assert explorer.answer == "Use 'A' at every size: it is up to 3.0 times as fast as 'B'."
    more = explorer.measure_more()
    assert all(len(more[case].samples[0][0]) > len(found[case].samples[0][0]) for case in cases)


def test_machines_keep_their_own_crossovers_and_regrets():
    results = [on_host("laptop", 5_000), on_host("server", 200_000)]
    explorer, model, view = opened(results)
    assert explorer.result == results
    crossovers = {name: crossover.size for name, crossover in model.spots}
    assert crossovers == pytest.approx({"machine 1": 10_000, "machine 2": 400_000}, rel=0.2)
    assert explorer.threshold == pk.best_threshold(results).value
    assert [line.split(":")[0] for line in model.costs] == ["machine 1", "machine 2"]
    view.zoom.value = 0
    view.view.value = "ratio"
    assert not model.error


def test_results_need_not_share_kernels_or_sizes(result):
    single = pk.Result(["x", "y"], [5], [[1e-6], [2e-6]])
    _, model, view = opened({"one": result, "two": single, "three": on_host("", 9000)})
    view.view.value = "ratio"
    view.zoom.value = 0
    model.show_only(["x"])
    assert not model.error
    assert list(model.readings) == ["two"]


def test_a_map_is_sliced_along_either_axis():
    _, model, view = opened(a_map())
    assert view.more.disabled
    toggle(view, "slow")
    for place, y in enumerate(model.cuts):
        before, view.cut.value = model.png(), place
        assert model.png() != before
        assert model.spots[0].crossover.size == pytest.approx(100 * y, rel=0.15)
    view.held.value = "x"
    assert not model.error
    assert model.spots[0].crossover.size == pytest.approx(model.cut / 100, rel=0.15)
    assert model.pair == ("B", "A")


def test_perfplot_data_with_awkward_labels():
    times = [[1, 2, 8], [2, 3, 4]]
    data = SimpleNamespace(n_range=[0, 1, 2], timings_s=times, labels=["<b>$x_$", "_y\nz"])
    explorer, _, view = opened(data)
    view.language.value = "this threshold, Python"
    assert all(
        "<b>$" not in w.value
        for w in (view.code, view.readings, view.regret, view.answer, view.details)
    )
    exec(explorer.code(), names := {})
    assert names["choose"](2) == "_y\nz"


def test_the_save_button_overwrites_nothing(result, tmp_path):
    explorer, _, view = opened(result)
    assert b"<svg" in explorer.save(tmp_path / "a.svg").read_bytes()
    (taken := tmp_path / "a.png").write_text("mine")
    view.file.value = str(taken)
    view.save.click()
    assert "exists already" in view.error.value
    assert taken.read_text() == "mine"
    with pytest.raises(ValueError, match=r"\.png or \.svg"):
        explorer.save(tmp_path / "a.jpg")


@pytest.mark.parametrize(
    ("data", "cause"),
    [("run.json", "pk.load"), ([], "1 to 12"), (3, "got int"), ([a_map()], "one map at a time")],
)
def test_other_things_are_refused(data, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        pk.explore(data)


BUILT = "import perfkit as pk; explorer = pk.explore(pk.Result(['a'], [1, 2], [[1, 2]]))"


def test_it_needs_no_numba():
    code = f"{BUILT}; import sys; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_nbclient_keeps_one_static_picture(jupyter_environment):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(f"{BUILT}\nexplorer")])
    widget, still = NotebookClient(notebook, timeout=120).execute().cells[0].outputs
    assert ("image/png" in widget.data, "image/png" in still.data) == (False, True)


def test_a_plot_names_and_colours_many_kernels_as_the_explorer_does():
    _, model, _ = opened(result := many_kernels())
    legends = result.plot().get_legend(), model.picture.figure.legends[0]
    plain, explored = (
        [
            (text.get_text(), line.get_color())
            for text, line in zip(e.texts, e.legend_handles, strict=True)
        ]
        for e in legends
    )
    assert plain == explored[:29]
