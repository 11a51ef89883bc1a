"""The explorer in real JupyterLab, driven as a person would."""

import pytest

from tests.widgets import lab

expect, lab_url, page, pytestmark = lab.expect, lab.lab_url, lab.page, lab.pytestmark

# A simulated clock plants the crossover at 100,000.
CELL = """
import perfkit as pk
now = [0]
def spend(ns): now[0] += ns
kernels = {"lean": spend, "wide": lambda n: spend(50_000 + n / 2)}
kernels["slow"] = lambda n: spend(100_000 + 3 * n)
result = pk.sweep(kernels, pk.sizes(1e3, 1e7), clock=lambda: now[0], budget=1, show_progress=False)
pk.explore(result, budget=0.5)
"""


@pytest.mark.parametrize("cells", [[CELL.strip()]], ids=["explorer"])
def test_zoom_measure_more_and_copy_a_threshold(page, tmp_path):
    cell = lab.run_cell(page, "pk.explore(")
    box = cell.locator(".perfkit-explorer")
    picture, exact = box.locator("img"), box.get_by_label("exactly")

    box.get_by_label("slow", exact=True).uncheck()
    expect(box.get_by_role("cell", name="slow", exact=True)).to_have_count(0)
    before = picture.get_attribute("src")
    box.get_by_label("Zoom").select_option(index=1)
    expect(picture).not_to_have_attribute("src", before)
    box.get_by_role("button", name="Measure more").click()
    expect(box.get_by_role("status")).to_contain_text("Added")

    exact.fill("many")
    exact.press("Enter")
    expect(box.get_by_role("alert")).to_contain_text("'many'")
    exact.fill("71234")  # between two notches of the slider, which must not round it
    exact.press("Enter")
    box.get_by_label("Code").select_option("this threshold, Python")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    box.get_by_role("button", name="Copy").click()
    expect(box.get_by_role("button", name="Copied")).to_be_visible()
    assert "THRESHOLD = 71234\n" in page.evaluate("navigator.clipboard.readText()")
    box.locator(".noUi-handle").first.press("ArrowRight")
    expect(exact).not_to_have_value("71,234")

    expect(box.get_by_role("alert")).to_have_count(0)
    lab.assert_one_picture_that_fits(cell, box)
    box.screenshot(path=tmp_path / "explorer.png")
