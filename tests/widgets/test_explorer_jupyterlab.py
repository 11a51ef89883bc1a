"""The explorer and live sweeps in real JupyterLab, driven as a person would."""

import io
import re

from matplotlib.image import imread

from tests.widgets import lab
from tests.widgets.lab import button

expect, page, pytestmark = lab.expect, lab.page, lab.pytestmark

# A simulated clock plants the crossover at 100,000.
SWEEP = """
import perfkit as pk
now = [0]
def spend(ns): now[0] += ns
kernels = {"slow": lambda n: spend(100_000 + 3 * n), "lean": spend}
kernels["<b>wide"] = lambda n: spend(50_000 + n / 2)
result = pk.sweep(kernels, pk.sizes(1e3, 1e7), clock=lambda: now[0], budget=1, show_progress=False)
pk.explore(result, budget=0.5)
"""


@lab.opened(SWEEP, lab.DARK)
def test_read_drag_hide_zoom_copy_and_reopen(page, tmp_path):
    cell = lab.run_cell(page, "pk.explore(")
    box = cell.locator(".perfkit-explorer")
    curves, tip, exact = (
        box.get_by_label("Curves"),
        box.locator(".tip"),
        box.get_by_label("exactly"),
    )
    zoom = box.locator(".widget-dropdown", has_text="Zoom").locator("select")
    lab.assert_one_picture_that_fits(cell, box)
    assert imread(io.BytesIO(curves.screenshot()))[..., :3].mean() < 0.3

    curves.hover(position={"x": 3, "y": 50})
    expect(tip).to_contain_text(re.compile(r"size = 1,000.*lean1 µs.*<b>wide50.5 µs \(.+\)50.5x"))
    handle = box.get_by_role("slider", name="<b>wide from")
    lab.drag(page, handle, 120)
    expect(exact).to_have_value(re.compile(r"^\d,\d\d0,000$"))
    expect(box).to_contain_text(re.compile(r"on average, and at worst takes [89]\d% more"))
    handle.press("PageUp")
    expect(exact).to_have_value(re.compile(r"^[3-9],\d\d0,000$"))

    exact.fill("many")
    exact.press("Enter")
    alert = box.get_by_role("alert")
    expect(alert).to_contain_text("'many'")
    assert 0 < alert.bounding_box()["y"] - exact.bounding_box()["y"] < 200
    exact.fill("2,000")  # between two notches of the slider, which must not round it
    exact.press("Enter")
    for shown in ("false", "true"):
        button(box, "lean").click()
        expect(button(box, "lean")).to_have_attribute("aria-pressed", shown)
    expect(exact).to_have_value("2,000")
    expect(box).to_contain_text(
        re.compile("worst takes 26 times as long, at 2,000")
    )  # 51 us over 2 us

    button(box, "slow").press("Enter")
    expect(box.get_by_role("cell", name="slow", exact=True)).to_have_count(0)
    box.get_by_label("Code").select_option("every crossover, C")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(box, "Copy").click()
    expect(button(box, "Copied")).to_be_visible()
    assert "return 1; /* 'lean' */" in page.evaluate("navigator.clipboard.readText()")

    lab.drag(page, curves, 80)
    expect(zoom).to_have_value(re.compile(r"^[\d,]+ to [\d,]+$"))
    curves.press("0")
    expect(zoom).to_have_value("all sizes")
    curves.press("ArrowRight")
    expect(tip).to_contain_text("size = ")
    curves.press("+")
    expect(button(box, "Zoom out")).to_be_visible()
    button(box, "Measure more").click()
    expect(box.get_by_role("status")).to_contain_text("Added")
    button(box, "Use best").click()
    expect(exact).to_have_value("100,000")
    expect(alert).to_have_count(0)
    box.screenshot(path=tmp_path / "explorer.png")

    expect(cell.locator(".perfkit-still")).to_contain_text("work >= 100,000")
    lab.command(page, "docmanager:save")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    with page.expect_console_message(lambda message: "model not found" in message.text):
        page.reload()
    expect(cell.locator("img")).to_be_visible()
    expect(cell.get_by_text("'<b>wide' from there on").first).to_be_visible()
    expect(cell.get_by_text("model not found")).to_be_hidden()


OTHERS = """
import numpy as np, perfkit as pk
from tests.widgets.test_explorer import a_map, many_kernels
pk.explore(a_map())
# ---
pk.explore(many_kernels())
# ---
from tests.simulation import LINEAR, SimulatedMachine
machine = SimulatedMachine()
kernels = [machine.kernel(cost) for cost in LINEAR.values()]
pk.perfplot.live(None, kernels, pk.sizes(1e3, 1e7, 5), labels=["A", "B"],
                 clock=machine.clock, target_time_per_measurement=0.02)
get_ipython().run_line_magic("load_ext", "perfkit")
# ---
%%sweep 10 1e4 --budget 0.5
---
sort (full): min(n, 500)
other: n
# ---
%%sweep 10 100
---
typo: lenn(n)
"""


@lab.opened(OTHERS, lab.LIGHT)
def test_a_map_many_kernels_a_live_sweep_and_the_magic(page, tmp_path):
    box = lab.run_cell(page, "a_map()").locator(".perfkit-explorer")
    map_, tip = box.get_by_label("Map"), box.locator(".tip")
    lab.wait_for_fit(box)
    map_.hover(position={"x": 10, "y": 10})
    expect(tip).to_contain_text("A is fastest")
    frame = map_.bounding_box()
    map_.click(position={"x": frame["width"] - 10, "y": frame["height"] - 5})
    expect(tip).to_contain_text("B is fastest")
    expect(box).to_contain_text("columns = 1: Use 'A' below 100 and 'B'")
    box.get_by_label("Code").select_option("this threshold, C")
    expect(box.locator("pre")).to_contain_text("Sweep: columns = 1")
    lab.drag(page, map_, 60)
    expect(button(box, "Zoom out")).to_be_visible()
    box.screenshot(path=tmp_path / "map.png")

    box = lab.run_cell(page, "explore(many_kernels())").locator(".perfkit-explorer")
    keys = box.locator(".key")
    expect(keys).to_have_count(29)
    expect(keys.first).to_have_attribute("title", re.compile("Case2[78]"))
    lab.wait_for_fit(box)
    panel = box.get_by_label("Regret", exact=True).bounding_box()
    assert min(key.bounding_box()["y"] for key in keys.all()) > panel["y"] + panel["height"]

    cell = lab.run_cell(page, "perfplot.live")
    expect(cell.locator(".perfkit-live")).to_contain_text("below 100,000 and 'B' from there on")
    cell.get_by_label("Curves").hover()
    expect(cell.locator(".tip")).to_contain_text("time (95%)")
    lab.assert_one_picture_that_fits(cell, cell.locator(".perfkit-live"))

    output = lab.run_cell(page, "sort (full)").locator(".jp-OutputArea")
    expect(output).to_contain_text("add --no-check")
    expect(output).to_contain_text("This is only a part")
    expect(output.locator("img")).to_be_visible()
    output = lab.run_cell(page, "lenn").locator(".jp-OutputArea")
    expect(output).to_have_text(
        re.compile(r"^UsageError: line \d of the cell: NameError[^\n]*\s*$")
    )
