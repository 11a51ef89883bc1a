"""The tuner in real JupyterLab, driven as a person would."""

import re

import perfkit as pk
from tests.widgets import lab
from tests.widgets.lab import button

expect, page, pytestmark = lab.expect, lab.page, lab.pytestmark

CELLS = """
import numpy as np
import perfkit as pk

tuner = pk.tuner(budget=3)
tuner
# ---
for n in (tuner.threshold - 1, tuner.threshold):
    print(n, pk.explain(pk.sum, np.ones(n, 'float32')).impl)
# ---
other = pk.tuner("sum")
other.threshold = 777
other
"""
# The sweep waits for the second cell, which waits for the sweep: they overlap whatever the speed.
OVERLAPPING = """
import threading
import perfkit as pk
from perfkit._widgets import tuner_model
gate, candidates = threading.Event(), tuner_model.candidates
tuner_model.candidates = lambda *choice: gate.wait() and candidates(*choice)
tuner = pk.tuner("sum", budget=3)
tuner
# ---
print("before")
gate.set()
tuner.run()
print("after")
"""


@lab.opened(CELLS, lab.LIGHT)
def test_sweep_move_the_slider_save_and_the_operation_follows(page, tmp_path):
    pk.set_num_threads(2)
    cell = lab.run_cell(page, "pk.tuner(budget")
    tuner = cell.locator(".perfkit-tuner")
    status, picture = tuner.get_by_role("status"), tuner.locator("img")
    exact = tuner.get_by_label("exactly").first

    # Their sliders have other ranges, which must move no threshold.
    for name in ("matmul", "tanh", "matmul", "sum"):
        tuner.get_by_label("Operation").select_option(name)
        rule = pk.thresholds.heuristic(name)
        expect(exact).to_have_value(f"{rule.threshold():,}")
        button(tuner, "Apply").click()
        expect(status).to_contain_text("Applied")
        expect(tuner.get_by_label("exactly").last).to_have_value(f"{rule.wake:,}")
        expect(tuner).to_contain_text("in force (heuristic)")
    button(tuner, "Run").click()
    expect(button(tuner, "Stop")).to_be_enabled()
    expect(picture).to_be_visible()
    expect(status).to_contain_text("Measured")
    expect(button(tuner, "Run")).to_be_enabled()
    expect(tuner).to_contain_text("As set, it ")
    tuner.get_by_label("Curves").first.hover()
    expect(tuner.locator(".tip")).to_contain_text(re.compile(r"time \(95%\).*serial\d"))
    tuner.screenshot(path=tmp_path / "measured.png")

    exact.fill("many")
    exact.press("Enter")
    expect(tuner.get_by_role("alert")).to_contain_text("'many'")
    button(tuner, "Save").click()
    expect(tuner.get_by_role("alert")).to_contain_text("parallel from: ")
    exact.fill("1.234k")  # between two notches of the slider, which must not round it
    button(tuner, "Apply").click()
    expect(status).to_contain_text("Applied")
    expect(tuner).to_contain_text(re.compile(r"\(set\)\s*serial, parallel from 1,234"))
    expect(exact).to_have_value("1,234")
    expect(tuner.get_by_role("alert")).to_have_count(0)

    exact.fill("50k")
    exact.press("Enter")
    tuner.get_by_label("dtype").select_option("float64")
    expect(tuner).to_contain_text("Press Run to measure sum of float64")
    tuner.get_by_label("dtype").select_option("float32")
    expect(exact).to_have_value("50,000")

    lab.wait_for_fit(tuner)
    lab.drag(page, tuner.get_by_role("slider", name="parallel from").first, 40)
    expect(exact).not_to_have_value("50,000")
    tuner.locator(".noUi-handle").first.press("ArrowRight")
    button(tuner, "Save").click()
    expect(status).to_contain_text("Saved")
    threshold = int(exact.input_value().replace(",", ""))
    assert threshold > 50_000

    button(tuner, "All rules").press("Enter")
    expect(tuner.locator("table:visible", has_text="dtypes")).to_contain_text("matmul")

    lab.assert_one_picture_that_fits(cell, tuner)
    tuner.screenshot(path=tmp_path / "saved.png")

    explained = lab.run_cell(page, "pk.explain(").locator(".jp-OutputArea")
    expect(explained).to_contain_text(f"{threshold - 1} serial")
    expect(explained).to_contain_text(f"{threshold} parallel")

    # This process has read no rules yet, so it finds only what was stored.
    assert pk.thresholds.get("sum", "float32").threshold("parallel") == threshold

    button(lab.run_cell(page, "other = "), "Save").click()
    expect(tuner).to_contain_text(re.compile(r"\(set\)\s*serial, parallel from 777"))


FUNCTION = """
import time
import perfkit as pk

@pk.tunable(params={"batch": [1, 50], "mode": ["plain"]}, n_range=pk.sizes(10, 1000, 5))
def send(n, *, batch=1, mode="plain"):
    time.sleep(2e-5 * (batch + n / batch))

pk.tuner(send, budget=4)
# ---
print("batch", send.choose(1000).params["batch"])
"""


@lab.opened(FUNCTION, lab.DARK)
def test_a_function_is_tuned_and_follows(page, tmp_path):
    cell = lab.run_cell(page, "pk.tuner(")
    tuner = cell.locator(".perfkit-tuner")
    for name, news in [
        ("Run", "Measured"),
        ("Use best", "Not applied"),
        ("Confirm in new processes", re.compile(r"In \d new processes, this rule (is|takes)")),
        ("Apply", "Applied"),
    ]:
        button(tuner, name).click()
        expect(tuner).to_contain_text(news)
    lab.assert_one_picture_that_fits(cell, tuner)
    tuner.screenshot(path=tmp_path / "function.png")
    expect(lab.run_cell(page, "send.choose(").locator(".jp-OutputArea")).to_have_text("batch 50")


@lab.opened(OVERLAPPING, lab.DARK)
def test_a_sweep_stays_in_its_widget_while_another_cell_runs(page):
    cell = lab.run_cell(page, "pk.tuner(")
    tuner = cell.locator(".perfkit-tuner")
    for name, news in [("Run", "Compiling"), ("Stop", "Stopped"), ("Run", "Waiting")]:
        button(tuner, name).click()
        expect(tuner.get_by_role("status")).to_contain_text(news)

    output = lab.run_cell(page, "gate.set()").locator(".jp-OutputArea")
    expect(output).to_have_text("before after")
    expect(output.locator("img, .jupyter-widgets")).to_have_count(0)
    expect(tuner.get_by_role("status")).to_contain_text("Measured")
    expect(tuner).to_contain_text("Another cell ran meanwhile")
    lab.assert_one_picture_that_fits(cell, tuner)
