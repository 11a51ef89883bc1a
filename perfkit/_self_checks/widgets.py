"""How quickly the widgets answer in JupyterLab, and what their drawing does to timings."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from perfkit._machine.progress import Draw as Progress
from perfkit._self_checks import lab

Figures = dict[str, float]

_MOVES, _BETWEEN_MOVES_MS = 40, 100
_TUNER = 'import perfkit as pk\npk.tuner("sigmoid", budget=4)'
_SWEEP = """import numpy as np, perfkit as pk
result = pk.sweep({"sum": sum, "np.sum": np.sum}, pk.sizes(1, 1e4), np.random.rand, budget=2)
print("swept")"""
_LIVE = """import json, numpy as np, perfkit as pk
kernels = {"Python": lambda x: sum(range(len(x) // 100)), "NumPy": np.tanh, "threads": pk.tanh}
setup = lambda n: np.ones(n, "float32")
options = dict(kernels=kernels, n_range=pk.sizes(1e5, 1e6, 6), setup=setup, refine=False,
               target_time_per_measurement=0.1, equality_check=None, show_progress=False)
def times(run):
    ends = []
    run(**options, on_event=lambda event: event.stage == "done" and ends.append(event.result()))
    return np.log(ends[0].timings_s).mean(axis=1)
times(pk.perfplot.bench)
runs = np.array([[times(run) for run in (pk.perfplot.bench, pk.perfplot.live, pk.perfplot.bench)]
                 for _ in range(9)])
before, live, after = runs.transpose(1, 2, 0)
ratios = {"drawing over none": live - before, "none over none": after - before}
print("ratios", json.dumps({f"{kernel}, {name}": np.exp(np.median(row))
    for name, rows in ratios.items() for kernel, row in zip(kernels, rows)}))"""

# Resolves to the milliseconds from the next such event to the frame in which the page matches.
_WATCH = """([event, selector, pattern]) => {
  const read = () => [...document.querySelectorAll(selector)].at(-1);
  const state = (found) => found && found.style.left + found.textContent;
  const before = state(read());
  const isDone = (found) => found && (found.tagName === "IMG" ? found.naturalWidth :
    state(found) !== before && state(found).match(pattern));
  window.elapsed = new Promise((resolve) => addEventListener(event, ({timeStamp}) => {
    const look = () => isDone(read()) ? resolve(performance.now() - timeStamp) :
      requestAnimationFrame(look);
    requestAnimationFrame(look);
  }, {once: true, capture: true}));
}"""


def repeated(check: Callable[[], Figures], count: int, on_progress: Progress) -> list[Figures]:
    """Each time with a new server, kernel and browser."""
    found = []
    for number in range(count):
        on_progress(number / count, "Driving JupyterLab")
        found.append(check())
    return found


def tuner() -> Figures:
    with _notebook([_TUNER]) as page:
        shown = _time(
            page, "keydown", ".perfkit-plot .message", lambda: lab.run_cell(page, "tuner")
        )
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_text("Measured").wait_for()
        return {"appears, imports included (ms)": shown, **_drag(page)}


def explorer() -> Figures:
    with _notebook([_SWEEP, "pk.explore(result)"]) as page:
        lab.run_cell(page, "pk.sweep").get_by_text("swept", exact=True).wait_for()
        shown = _time(page, "keydown", ".stage img", lambda: lab.run_cell(page, "pk.explore"))
        return {"appears, imports included (ms)": shown, **_drag(page)}


def stop_while_compiling() -> Figures:
    cell = _TUNER.replace("sigmoid", "matmul")
    with tempfile.TemporaryDirectory() as empty, _notebook([cell], {"PERFKIT_HOME": empty}) as page:
        lab.run_cell(page, "tuner").get_by_role("button", name="Run", exact=True).click()
        page.get_by_text("Compiling").wait_for()
        page.wait_for_timeout(2000)
        stop = page.get_by_role("button", name="Stop", exact=True)
        status = ".perfkit-tuner [role=status]"
        return {"Stop while compiling (ms)": _time(page, "click", status, stop.click, "Stopped")}


def live() -> Figures:
    # Waiting in the page, since a test of its text would keep the browser busy too.
    with _notebook([_LIVE]) as page:
        lab.command(page, "notebook:run-all-cells")
        output = page.locator(".jp-OutputArea-output pre", has_text="ratios {").inner_text()
        return dict(json.loads(output.partition("ratios ")[2]))


def saved_tour(tour: Path) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(shutil.copy(tour, folder))
        with lab.served(path) as address, lab.browsing(address) as page:
            lab.command(page, "notebook:run-all-cells")
            lab.command(page, "docmanager:save")
        return {"saved tour (MB)": path.stat().st_size / 1e6}


def _drag(page: Any) -> Figures:
    """Medians, from a move of the mouse to the frame that shows its effect."""
    page.wait_for_timeout(2000)
    frame = page.get_by_label("Regret", exact=True).bounding_box()
    page.locator(".perfkit-plot .handle:not(.outside)").last.hover()
    page.mouse.down()
    found = {}
    for name, selector in (("threshold", ".handle.held"), ("regret", ".perfkit-regret")):
        times = []
        for move in range(_MOVES):
            x = frame["x"] + frame["width"] * (0.1 + 0.8 * (move * 7 % _MOVES) / _MOVES)
            step = partial(page.mouse.move, x, frame["y"] + 10)
            times.append(_time(page, "pointermove", selector, step))
            page.wait_for_timeout(_BETWEEN_MOVES_MS)
        found[f"a drag moves the {name} (ms)"] = median(times)
    page.mouse.up()
    return found


def _time(page: Any, event: str, selector: str, act: Callable[[], Any], text: str = ".") -> float:
    page.evaluate(_WATCH, [event, selector, text])
    act()
    return float(page.wait_for_function("window.elapsed").json_value())


@contextmanager
def _notebook(cells: list[str], variables: Mapping[str, str] = {}) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        lab.write_notebook(path := Path(folder, "race.ipynb"), cells)
        with lab.served(path, variables=variables) as address, lab.browsing(address) as page:
            yield page
