"""The tuner in real JupyterLab, driven as a person would."""

import re

import pytest

import perfkit as pk
from tests.widgets import lab

expect, lab_url, page, pytestmark = lab.expect, lab.lab_url, lab.page, lab.pytestmark

CELLS = (
    "import numpy as np\nimport perfkit as pk\n\ntuner = pk.tuner(budget=3)\ntuner",
    "for n in (tuner.threshold - 1, tuner.threshold):\n"
    "    print(n, pk.explain(pk.sum, np.ones(n, 'float32')).impl)",
)
# The sweep waits for the second cell, which waits for the sweep: they overlap whatever the speed.
OVERLAPPING = """
import threading
import perfkit as pk
from perfkit._widgets import tuner_model
gate, candidates = threading.Event(), tuner_model.candidates
tuner_model.candidates = lambda *choice: gate.wait() and candidates(*choice)
tuner = pk.tuner("sum", budget=3)
tuner
---
print("before")
gate.set()
tuner.run()
print("after")
"""


@pytest.mark.parametrize("cells", [CELLS], ids=["tuner"])
def test_sweep_move_the_slider_save_and_the_operation_follows(page, tmp_path):
    pk.set_num_threads(2)
    cell = lab.run_cell(page, "pk.tuner(")
    tuner = cell.locator(".perfkit-tuner")
    status, picture = tuner.get_by_role("status"), tuner.locator("img")
    exact = tuner.get_by_label("exactly").first

    def button(name):
        return tuner.get_by_role("button", name=name, exact=True)

    # Their sliders have other ranges, which must move no threshold.
    for name in ("matmul", "tanh", "matmul", "sum"):
        tuner.get_by_label("Operation").select_option(name)
        rule = pk.thresholds.heuristic(name)
        expect(exact).to_have_value(f"{rule.threshold():,}")
        button("Apply").click()
        expect(status).to_contain_text("Applied")
        expect(tuner.get_by_label("exactly").last).to_have_value(f"{rule.wake:,}")
        expect(tuner).to_contain_text("in force (heuristic)")
    empty = picture.get_attribute("src")
    button("Run").click()
    expect(button("Stop")).to_be_enabled()
    expect(picture).not_to_have_attribute("src", empty)
    expect(status).to_contain_text("Measured")
    expect(button("Run")).to_be_enabled()
    expect(tuner).to_contain_text("Regret: mean")
    tuner.screenshot(path=tmp_path / "measured.png")

    exact.fill("many")
    exact.press("Enter")
    expect(tuner.get_by_role("alert")).to_contain_text("'many'")
    button("Save").click()
    expect(tuner.get_by_role("alert")).to_contain_text("parallel from: ")
    exact.fill("1.234k")  # between two notches of the slider, which must not round it
    button("Apply").click()
    expect(status).to_contain_text("Applied")
    expect(tuner).to_contain_text(re.compile(r"\(set\)\s*serial, parallel from 1,234"))
    expect(exact).to_have_value("1,234")
    expect(tuner.get_by_role("alert")).to_have_count(0)

    before = picture.get_attribute("src")
    track = tuner.locator(".noUi-base").first.bounding_box()
    tuner.locator(".noUi-handle").first.hover()
    page.mouse.down()
    page.mouse.move(track["x"] + 0.7 * track["width"], track["y"], steps=25)
    page.mouse.up()
    expect(picture).not_to_have_attribute("src", before)
    button("Save").click()
    expect(status).to_contain_text("Saved")
    threshold = int(exact.input_value().replace(",", ""))
    assert threshold > 1234

    button("All rules").press("Enter")
    expect(tuner.locator("table")).to_have_count(2)

    lab.assert_one_picture_that_fits(cell, tuner)
    tuner.screenshot(path=tmp_path / "saved.png")

    explained = lab.run_cell(page, "pk.explain(").locator(".jp-OutputArea")
    expect(explained).to_contain_text(f"{threshold - 1} serial")
    expect(explained).to_contain_text(f"{threshold} parallel")

    # This process has read no rules yet, so it finds only what was stored.
    assert pk.thresholds.get("sum", "float32").threshold("parallel") == threshold


FUNCTION = """
import time
import perfkit as pk

@pk.tunable(params={"batch": [1, 50], "mode": ["plain"]}, n_range=pk.sizes(10, 1000, 5))
def send(n, *, batch=1, mode="plain"):
    time.sleep(2e-5 * (batch + n / batch))

pk.tuner(send, budget=4)
---
print("batch", send.choose(1000).params["batch"])
"""


@pytest.mark.parametrize("lab_url", [("Light", "perCommTarget")], indirect=True, ids=["Light"])
@pytest.mark.parametrize("cells", [FUNCTION.strip().split("\n---\n")], ids=["function"])
def test_a_function_is_tuned_and_follows(page, tmp_path):
    cell = lab.run_cell(page, "pk.tuner(")
    tuner = cell.locator(".perfkit-tuner")
    for button, status in [("Run", "Measured"), ("Use best", "Not applied"), ("Apply", "Applied")]:
        tuner.get_by_role("button", name=button, exact=True).click()
        expect(tuner.get_by_role("status")).to_contain_text(status)
    lab.assert_one_picture_that_fits(cell, tuner)
    tuner.screenshot(path=tmp_path / "function.png")
    expect(lab.run_cell(page, "send.choose(").locator(".jp-OutputArea")).to_have_text("batch 50")


@pytest.mark.parametrize("cells", [OVERLAPPING.strip().split("\n---\n")], ids=["tuner"])
def test_a_sweep_stays_in_its_widget_while_another_cell_runs(page):
    cell = lab.run_cell(page, "pk.tuner(")
    tuner = cell.locator(".perfkit-tuner")
    tuner.get_by_role("button", name="Run", exact=True).click()
    expect(tuner.get_by_role("status")).to_contain_text("Compiling")
    waiting = tuner.locator("img").get_attribute("src")

    output = lab.run_cell(page, "gate.set()").locator(".jp-OutputArea")
    expect(output).to_have_text("before after")
    expect(output.locator("img, .jupyter-widgets")).to_have_count(0)
    expect(tuner.get_by_role("status")).to_contain_text("Measured")
    expect(tuner).to_contain_text("Another cell ran during this sweep")
    expect(tuner.locator("img")).not_to_have_attribute("src", waiting)
    lab.assert_one_picture_that_fits(cell, tuner)
