"""The tuner in real JupyterLab, driven as a person would."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest

import perfkit as pk

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect

CELLS = (
    "import numpy as np\nimport perfkit as pk\n\ntuner = pk.tuner(budget=3)\ntuner",
    "for n in (tuner.threshold - 1, tuner.threshold):\n"
    "    print(n, pk.explain(pk.sum, np.ones(n, 'float32')).impl)",
)
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE_S = 120  # for a slow machine that compiles first; nothing waits this long when it works

pytestmark = [pytest.mark.slow, pytest.mark.skipif(BROWSER is None, reason="no chromium on PATH")]


def write_settings(folder, plugin, **settings):
    path = folder / "@jupyterlab" / "apputils-extension" / f"{plugin}.jupyterlab-settings"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))


@pytest.fixture
def lab_url(tmp_path, jupyter_environment, request):
    """A server on loopback with its own settings, serving one notebook."""
    theme, subshells = request.param
    settings = Path(jupyter_environment["JUPYTERLAB_SETTINGS_DIR"])
    write_settings(settings, "themes", theme=f"JupyterLab {theme}")
    write_settings(settings, "kernels-settings", commsOverSubshells=subshells)
    write_settings(settings, "notification", fetchNews="false", checkForUpdates=False)
    root = tmp_path / "notebooks"
    root.mkdir()
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, root / "tuner.ipynb")

    token = secrets.token_hex(16)
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--ip=127.0.0.1", "--port=0"]
    command += ["--LabApp.extension_manager=readonly", "--expose-app-in-browser"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")
    environment = {**os.environ, "JUPYTER_TOKEN": token, "PERFKIT_NUM_THREADS": "2"}
    log = tmp_path / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=root, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + PATIENCE_S
        while not (address := re.search(r"http://127\.0\.0\.1:[1-9]\d*/", log.read_text())):
            assert server.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield f"{address[0]}lab/tree/tuner.ipynb?token={token}"
    finally:
        server.terminate()  # which shuts its kernels down
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


@pytest.fixture
def page(lab_url, tmp_path):
    expect.set_options(timeout=PATIENCE_S * 1000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=BROWSER)
        page = browser.new_page(viewport={"width": 1280, "height": 1100})
        page.set_default_timeout(PATIENCE_S * 1000)
        page.goto(lab_url)
        # A cell that is run before the kernel answers is silently dropped.
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'"
        )
        page.locator("#jupyterlab-splash").wait_for(state="detached")
        yield page
        page.screenshot(path=tmp_path / "last.png")  # to look at after a failure
        browser.close()


def run_cell(page, containing):
    cell = page.locator(".jp-CodeCell", has_text=containing)
    cell.locator(".jp-InputPrompt").click()
    page.keyboard.press("Control+Enter")
    return cell


@pytest.mark.parametrize(
    "lab_url", [("Light", "disabled"), ("Dark", "perCommTarget")], indirect=True, ids="-".join
)
def test_sweep_move_the_slider_save_and_the_operation_follows(page, tmp_path):
    pk.set_num_threads(2)
    cell = run_cell(page, "pk.tuner(")
    tuner = cell.locator(".perfkit-tuner")
    status, picture = tuner.get_by_role("status"), tuner.locator("img")
    exact = tuner.get_by_label("exactly").first

    def button(name):
        return tuner.get_by_role("button", name=name, exact=True)

    tuner.get_by_label("Operation").select_option("sum")
    expect(exact).to_have_value(f"{pk.thresholds.heuristic('sum').threshold():,}")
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
    exact.fill("1234")  # between two notches of the slider, which must not round it
    exact.press("Enter")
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

    expect(cell.locator("img")).to_have_count(1)
    expect(cell.locator(".jp-OutputArea-child")).to_have_count(1)
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    assert tuner.evaluate("box => box.scrollWidth <= box.clientWidth")
    assert tuner.bounding_box()["x"] + tuner.bounding_box()["width"] <= 1280
    tuner.screenshot(path=tmp_path / "saved.png")

    explained = run_cell(page, "pk.explain(").locator(".jp-OutputArea")
    expect(explained).to_contain_text(f"{threshold - 1} serial")
    expect(explained).to_contain_text(f"{threshold} parallel")

    # This process has read no rules yet, so it finds only what was stored.
    assert pk.thresholds.get("sum", "float32").threshold("parallel") == threshold
