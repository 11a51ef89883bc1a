"""What people do besides pressing buttons: reload, restart, interrupt, mistype and click fast."""

import json
import re
from pathlib import Path

from tests.widgets import lab
from tests.widgets.lab import button

expect, page, pytestmark = lab.expect, lab.page, lab.pytestmark

TUNER = """
import perfkit as pk
from perfkit._widgets import tuner_model
from tests.widgets.test_tuner import Machine
tuner_model.candidates, tuner_model.second_core_speedup = Machine().candidates, lambda: 2
tuner_model.libraries_use = lambda threads: True
pk.thresholds.set("add", "float32", 2000)
pk.tuner()
# ---
pk.thresholds.set("add", "float32", 4321)
# ---
pk.tuner(sorted)
"""


def output_of(page, containing):
    return lab.run_cell(page, containing).locator(".jp-OutputArea")


def interrupt(page):
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.interrupt()")


@lab.opened(TUNER, lab.DARK)
def test_a_tuner_outlasts_a_reload_and_a_restart(page, tmp_path):
    cell = lab.run_cell(page, "Machine().candidates")
    tuner = cell.locator(".perfkit-tuner")
    status, exact = tuner.get_by_role("status"), tuner.get_by_label("exactly").first
    expect(exact).to_have_value("2,000")
    lab.command(page, "docmanager:save")
    page.reload()
    lab.wait_for_kernel(page)

    button(tuner, "Run").dblclick()
    expect(status).to_contain_text("Measured")
    expect(tuner.get_by_role("alert")).to_have_count(0)
    expect(tuner.locator(".answer")).to_contain_text(re.compile(r"^Press Use best.*times as fast"))
    expect(tuner.get_by_text("in force (set)")).to_be_hidden()
    assert min(track.bounding_box()["width"] for track in tuner.locator(".noUi-base").all()) > 150
    button(tuner, "Save").click()
    expect(status).to_contain_text(re.compile("Saved your rule.*below 2,000.*not the recommended"))

    lab.wait_for_fit(tuner)
    place = button(tuner, "Save").bounding_box()
    exact.fill("many")
    exact.press("Enter")
    expect(tuner.get_by_role("alert")).to_be_visible()
    assert button(tuner, "Save").bounding_box() == place

    lab.run_cell(page, "4321")
    expect(exact).to_have_value("4,321")
    expect(output_of(page, "sorted")).to_contain_text("put @pk.tunable")

    expect(cell.locator(".perfkit-still")).to_contain_text("parallel from 4,321")
    lab.command(page, "docmanager:save")
    still = json.loads((tmp_path / "lab" / "test.ipynb").read_text("utf-8"))["cells"][0]["outputs"]
    assert "image/png" in still[-1]["data"]
    assert "parallel from 4,321" in "".join(still[-1]["data"]["text/plain"])

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(cell.locator(".perfkit-still img")).to_be_visible()
    expect(cell.locator(".jupyter-widgets-disconnected:visible")).to_have_count(0)


MANUAL = (Path(__file__).parents[2] / "docs" / "widgets.md").read_text("utf-8")
EXAMPLE = MANUAL.partition("```text\n")[2].partition("```")[0].replace("1e5", "10k -b 0.5", 1)
EXPLORER = f"""
import time, numpy as np, perfkit as pk
from perfkit._widgets import explorer_model
from tests.widgets.test_explorer import many_kernels, sparse_or_dense
explorer_model.CONFIRMING_PROCESSES = 2
get_ipython().run_line_magic("load_ext", "perfkit")
pk.explore(many_kernels())
# ---
pk.explore(sparse_or_dense())
# ---
{EXAMPLE.strip()}
# ---
pk.explore(result, budget=1)
# ---
%%sweep 10 100 -v result
print("setting up", flush=True); time.sleep(100)
---
n
# ---
print("kept:", result.labels[0])
# ---
naps = {{"a": lambda n: time.sleep(1e-4), "b": lambda n: time.sleep(nap)}}
nap = 3e-3
cases = pk.sweep(naps, [1, 2], cases={{"x": int, "y": float}}, budget=0.3, show_progress=False)
nap = 0.1  # so that it would go on for minutes
pk.explore(cases, budget=1000)
# ---
%%sweep -n "np.logspce(1, 3)"
n
# ---
pk.sweep([abs, str], [1, 2], show_progress=False)
"""


@lab.opened(EXPLORER, lab.LIGHT)
def test_fast_clicks_slices_interrupts_and_mistakes(page):
    box = lab.run_cell(page, "explore(many_kernels())").locator(".perfkit-explorer")
    expect(box.locator(".key")).to_have_count(29)
    box.locator(".key").evaluate_all("keys => keys.slice(2, 7).forEach(key => key.click())")
    expect(box.locator(".key[aria-pressed=false]")).to_have_count(5)

    box = lab.run_cell(page, "explore(sparse_or_dense())").locator(".perfkit-explorer")
    box.get_by_label("Hold").select_option("rows")
    expect(box.locator(".answer")).to_contain_text("rows = ")
    lab.wait_for_fit(box)
    frame = box.get_by_label("Map").bounding_box()
    for across, slice_ in [(2, "rows = 4:"), (frame["width"] - 2, "rows = 4,096: Use 'sparse'")]:
        box.get_by_label("Map").click(position={"x": across, "y": 20})
        expect(box.locator(".answer")).to_contain_text(slice_)
        button(box, "Use best").click()
    expect(box.get_by_label("exactly")).to_have_value("0.18")

    expect(output_of(page, "builtin: sum").locator("img")).to_be_visible()
    box = lab.run_cell(page, "explore(result").locator(".perfkit-explorer")
    button(box, "Confirm in new processes").click()
    expect(box.get_by_role("status")).to_contain_text("in 2 new processes.")

    expect(output := output_of(page, "setting up")).to_contain_text("setting up")
    interrupt(page)
    expect(output).to_contain_text("result keeps its earlier result")
    expect(output_of(page, "kept:")).to_have_text("kept: builtin")

    box = lab.run_cell(page, "naps = ").locator(".perfkit-explorer")
    button(box, "Measure more").click()
    expect(box.get_by_role("status")).to_contain_text("Measuring")
    interrupt(page)
    expect(box.get_by_role("status")).to_contain_text(re.compile("Added|Stopped"))

    expect(output_of(page, "logspce")).to_have_text(re.compile(r"^UsageError: [^\n]*logspce.*\s*$"))
    expect(output_of(page, "abs, str")).to_have_text(re.compile(r"^MismatchError: [^\n]*\s*$"))


PROFILE = f"""
import perfkit as pk
pk.load({str(Path(__file__).parents[1] / "formats" / "profile-v4.json")!r})
"""


@lab.opened(PROFILE, lab.DARK)
def test_a_profile_ranks_its_lines_anew_and_picks_a_band(page, tmp_path):
    shown = lab.run_cell(page, "pk.load").locator(".perfkit-profile")
    first = shown.locator("[data-band]", has_text="#1")
    expect(shown.locator(".answer")).to_contain_text("grows as n²")
    expect(first).to_contain_text("5e-4")
    shown.locator(".noUi-handle").press("End")
    expect(shown).to_contain_text("Predicted: At 5,000")
    expect(first).to_contain_text("<b>bad")
    band = shown.locator(f'path[data-kind="band {first.get_attribute("data-band")}"]')
    unpicked = band.evaluate("each => getComputedStyle(each).fill")
    first.hover()
    expect(band).not_to_have_css("fill", unpicked)
