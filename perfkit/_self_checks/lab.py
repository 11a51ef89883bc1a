"""Real JupyterLab on loopback, in a headless Chromium that Playwright drives."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
PATIENCE_S = 120  # for a slow machine that compiles first; nothing waits this long when it works

_OWN_FOLDERS = (
    "IPYTHONDIR",
    "JUPYTER_CONFIG_DIR",
    "JUPYTER_DATA_DIR",
    "JUPYTER_RUNTIME_DIR",
    "JUPYTERLAB_SETTINGS_DIR",
    "JUPYTERLAB_WORKSPACES_DIR",
)
_IS_READY = (
    "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
)


def own_folders(root: Path) -> dict[str, str]:
    """An environment with empty folders in place of the user's settings, kernels and workspaces."""
    for name in _OWN_FOLDERS:
        (root / name.lower()).mkdir(exist_ok=True)
    return {name: str(root / name.lower()) for name in _OWN_FOLDERS}


def write_notebook(path: Path, cells: Sequence[str]) -> None:
    formats: Any = nbformat
    notebook = formats.v4.new_notebook(cells=list(map(formats.v4.new_code_cell, cells)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    formats.write(notebook, path)


@contextmanager
def served(
    notebook: Path,
    theme: str = "Light",
    subshells: str = "perCommTarget",
    variables: Mapping[str, str] = {},
) -> Iterator[str]:
    """The notebook's address, on a server that keeps its settings beside it."""
    folders, token = own_folders(notebook.parent), secrets.token_hex(16)
    settings = Path(folders["JUPYTERLAB_SETTINGS_DIR"], "@jupyterlab", "apputils-extension")
    settings.mkdir(parents=True, exist_ok=True)
    for plugin, values in {
        "themes": {"theme": f"JupyterLab {theme}"},
        "kernels-settings": {"commsOverSubshells": subshells},
        "notification": {"fetchNews": "false", "checkForUpdates": False},
    }.items():
        (settings / f"{plugin}.jupyterlab-settings").write_text(json.dumps(values), "utf-8")

    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--ip=127.0.0.1", "--port=0"]
    command += ["--LabApp.extension_manager=readonly", "--expose-app-in-browser", "--allow-root"]
    environment = {**os.environ, **folders, "JUPYTER_TOKEN": token, **variables}
    log = notebook.with_name("server.log")
    with log.open("wb") as output:
        server = subprocess.Popen(
            command, cwd=notebook.parent, env=environment, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + PATIENCE_S
        while not (address := re.search(rb"http://127\.0\.0\.1:[1-9]\d*/", log.read_bytes())):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(
                    f"JupyterLab did not start:\n{log.read_text('utf-8', 'replace')}"
                )
            time.sleep(0.1)
        yield f"{address[0].decode()}lab/tree/{notebook.name}?token={token}"
    finally:
        server.terminate()  # which shuts its kernels down
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()


@contextmanager
def browsing(address: str, width: int = 1280) -> Iterator[Any]:
    """A page whose kernel is ready."""
    try:
        from playwright.sync_api import sync_playwright
    except ImportError as error:
        raise ImportError("driving the widgets needs Playwright: pip install playwright") from error
    if BROWSER is None:
        raise FileNotFoundError("driving the widgets needs `chromium` on PATH")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=BROWSER) as browser:
        page = browser.new_page(viewport={"width": width, "height": 1400})
        page.set_default_timeout(PATIENCE_S * 1000)
        page.goto(address)
        wait_for_kernel(page)
        yield page


def wait_for_kernel(page: Any) -> None:
    """A cell that is run before the kernel answers is silently dropped."""
    page.wait_for_function(_IS_READY)
    page.locator("#jupyterlab-splash").wait_for(state="detached")


def command(page: Any, name: str) -> None:
    """One of JupyterLab's commands, to its end."""
    page.evaluate("name => jupyterapp.commands.execute(name).then(() => null)", name)


def run_cell(page: Any, containing: str) -> Any:
    cell = page.locator(".jp-CodeCell").filter(
        has=page.locator(".jp-InputArea", has_text=containing)
    )
    cell.locator(".jp-InputPrompt").click()
    page.keyboard.press("Control+Enter")
    return cell
