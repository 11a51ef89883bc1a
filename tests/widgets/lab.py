"""Fixtures for tests in real JupyterLab."""

import pytest

from perfkit._self_checks import lab
from perfkit._self_checks.lab import command, run_cell, wait_for_kernel

__all__ = ["command", "run_cell", "wait_for_kernel"]

playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
expect = playwright.expect

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not lab.BROWSER, reason="no chromium on PATH")]

# A theme, a window's width, and whether widget messages reach the kernel while a cell runs.
LIGHT, DARK = ("Light", 1280, "disabled"), ("Dark", 900, "perCommTarget")


def opened(source, *looks):
    """A mark that gives `page` a notebook. Lines of `# ---` part its cells."""
    notebooks = [(source.strip().split("\n# ---\n"), *each) for each in looks]
    return pytest.mark.parametrize("page", notebooks, indirect=True, ids=[e[0] for e in looks])


@pytest.fixture
def page(tmp_path, request):
    cells, theme, width, subshells = request.param
    expect.set_options(timeout=lab.PATIENCE_S * 1000)
    (tmp_path / "lab").mkdir()
    lab.write_notebook(notebook := tmp_path / "lab" / "test.ipynb", cells)
    variables = {"PERFKIT_NUM_THREADS": "2", "PYTHONPATH": str(request.config.rootpath)}
    with (
        lab.served(notebook, theme, subshells, variables) as address,
        lab.browsing(address, width) as page,
    ):
        errors, hosts = [], set()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: hosts.add(request.url.partition("://")[2].split(":")[0]))
        yield page
        page.screenshot(path=tmp_path / "last.png")  # to look at after a failure
        assert not [error for error in errors if "blob:" in error]  # the plot's script is a blob
        assert hosts <= {"127.0.0.1", ""}


def button(widget, name):
    return widget.get_by_role("button", name=name, exact=True)


def drag(page, handle, pixels):
    handle.scroll_into_view_if_needed()
    box = handle.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] * 0.2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + pixels, y, steps=10)
    page.mouse.up()


def wait_for_fit(widget):
    """A picture is drawn again once Python knows its width, which moves and resizes its panels."""
    # It is drawn at 1.5 dots to a pixel, so its text has about its full size.
    picture = widget.locator("img").element_handle()
    widget.page.wait_for_function(
        "i => Math.abs(i.naturalWidth / i.width - 1.5) < 0.15", arg=picture
    )


def assert_one_picture_that_fits(cell, widget):
    expect(cell.locator("img:visible")).to_have_count(1)
    expect(cell.locator(".jp-OutputArea-child:visible")).to_have_count(1)
    wait_for_fit(widget)
    assert widget.evaluate("box => box.scrollWidth <= box.clientWidth")
