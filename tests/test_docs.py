"""The examples of the README and the manual run, and their links lead somewhere."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import perfkit as pk
from perfkit._cli import app

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^perfkit (.*)", re.MULTILINE)
SHELL = re.compile(r"^```sh\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# What a page that starts from "a result" takes for granted.
GIVEN = """
import os, numpy as np, perfkit as pk
from matplotlib.figure import Figure
f, g, data, other_axes = sorted, np.sort, [3.0, 1.0], Figure().subplots()
n = np.geomspace(10, 1e5, 13).round()
result = pk.Result(["sorted", "numpy"], n.astype(int), [1e-8 * n, 2e-6 + 5e-9 * n])
for name in ("laptop", "server", "before", "after"):
    result.save(f"{name}.json")
"""


def write_files_of_other_tools(folder):
    go = "BenchmarkSum/size=8-2 100 50 ns/op\nBenchmarkSum/size=64-2 100 400 ns/op\n"
    for name in ("bench.txt", "list.txt", "ring.txt"):
        (folder / name).write_text(go)
    criterion = folder / "target/criterion/sum/8/new"
    criterion.mkdir(parents=True)
    (criterion / "benchmark.json").write_text('{"full_id": "sum/8"}')
    (criterion / "sample.json").write_text('{"iters": [2, 4], "times": [20, 60]}')
    run = {"benchmark": "A.sum", "mode": "avgt", "params": {"rows": 4, "cols": 8}}
    metric = {"scoreUnit": "ns/op", "rawData": [[50, 51]]}
    (folder / "jmh.json").write_text(json.dumps([{**run, "primaryMetric": metric}]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path):
    """A page's Python blocks run in order, as one program."""
    examples = "\n".join(BLOCK.findall(page.read_text()))
    if "distributed" in examples:
        pytest.importorskip("distributed")
    write_files_of_other_tools(tmp_path)
    (tmp_path / "page.py").write_text(f"{GIVEN}\n{examples}\nprint('finished')")
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, env=os.environ | {"MPLBACKEND": "agg"},
        capture_output=True, text=True,
    )  # fmt: skip
    assert "finished" in done.stdout.splitlines(), done.stderr


def commands(page):
    lines = COMMAND.findall("".join(SHELL.findall(page.read_text())))
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("words", [w for page in PAGES for w in commands(page)], ids=" ".join)
def test_the_commands_parse(words):
    name, *arguments = words
    context = typer.main.get_command(app).commands[name].make_context(name, arguments)
    assert context.args == []


@pytest.mark.slow
def test_the_commands_that_measure_and_read_run(tmp_path, monkeypatch):
    """Those that take minutes or start a server are only parsed."""
    page = ROOT / "docs/command-line.md"
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # so that it is restored, like the arguments
    monkeypatch.setattr("sys.argv", ["perfkit"])
    Path("bench.py").write_text(BLOCK.search(page.read_text())[1])
    runs = (f"BenchmarkSum/n={n}/align={a}-2 100 {n} ns/op\n" for n in (8, 64) for a in (0, 1))
    Path("bench.txt").write_text("".join(runs))
    for name in ("scalar", "simd"):
        Path(f"{name}.csv").write_text(f"n,{name}_us\n8,1\n64,8\n")
    for place, name in enumerate(["old", "new", "old-1", "old-2", "new-1", "new-2"]):
        pk.Result(["f"], [8], [[1 + place / 100]]).save(f"{name}.json")
    for words in commands(page):
        if words[0] not in ("tune", "race", "lab"):
            done = CliRunner().invoke(app, words)
            assert done.exit_code == 0, (words, done.output)


def links(page):
    """Each local link as a path and an anchor."""
    targets = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text()))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        assert path.exists()
        assert not anchor or anchor in anchors(path)


def test_the_readme_links_to_every_page():
    readme, *manual = PAGES
    assert {page.resolve() for page in manual} - {path for path, _ in links(readme)} == set()
