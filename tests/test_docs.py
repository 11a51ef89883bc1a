"""The Python examples of the README and of each page run, in order, as one program."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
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
def test_the_examples_run(page, python, tmp_path):
    examples = "\n".join(BLOCK.findall(page.read_text()))
    if "distributed" in examples:
        pytest.importorskip("distributed")
    write_files_of_other_tools(tmp_path)
    program = f"import os; os.chdir({str(tmp_path)!r})\n{GIVEN}\n{examples}\nprint('finished')"
    assert "finished" in python(program, MPLBACKEND="agg").splitlines()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []
