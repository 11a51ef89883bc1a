"""Real JupyterLab in a headless browser."""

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

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE_S = 120  # for a slow machine that compiles first; nothing waits this long when it works

pytestmark = [pytest.mark.slow, pytest.mark.skipif(BROWSER is None, reason="no chromium on PATH")]


def write_settings(folder, plugin, **settings):
    path = folder / "@jupyterlab" / "apputils-extension" / f"{plugin}.jupyterlab-settings"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(settings))


# Widget messages reach the kernel on its main thread, or on another while a cell runs.
@pytest.fixture(params=[("Light", "disabled"), ("Dark", "perCommTarget")], ids="-".join)
def lab_url(cells, tmp_path, jupyter_environment, request):
    """A server on loopback with its own settings, serving one notebook of `cells`."""
    theme, subshells = request.param
    settings = Path(jupyter_environment["JUPYTERLAB_SETTINGS_DIR"])
    write_settings(settings, "themes", theme=f"JupyterLab {theme}")
    write_settings(settings, "kernels-settings", commsOverSubshells=subshells)
    write_settings(settings, "notification", fetchNews="false", checkForUpdates=False)
    root = tmp_path / "notebooks"
    root.mkdir()
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, root / "test.ipynb")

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
        yield f"{address[0]}lab/tree/test.ipynb?token={token}"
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


def assert_one_picture_that_fits(cell, widget):
    expect(cell.locator("img")).to_have_count(1)
    expect(cell.locator(".jp-OutputArea-child")).to_have_count(1)
    picture, box = widget.locator("img"), widget.bounding_box()
    assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
    assert widget.evaluate("box => box.scrollWidth <= box.clientWidth")
    assert box["x"] + box["width"] <= 1280
