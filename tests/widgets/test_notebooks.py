import re
from types import SimpleNamespace

import nbformat
import pytest

import perfkit as pk
from tests.benchmarks.busy import busy_processes
from tests.widgets.notebooks import CHECKS, NOTEBOOKS, checked_answer, executed, printed

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

# Cells before the answer, and what they say whichever way the timings fall.
FINDINGS = {
    "01-tour": {"threshold": r"the threshold|needs a single crossover"},
    "02-threads": {"explain": "heuristic rule"},
    "04-matmul": {"costs": r"Size: .*\n(Shape: .*\d% of what .*\n){2}Layout: .*\nWrappers: .*\d"},
    "05-sparse": {"conclusion": r"For this matrix: .*'(sparse|dense)'"},
    "07-perfplot": {"conclusion": r"on average|loses nothing"},
    "08-your-function": {"conclusion": r"(same answer as SciPy: True(.|\n)*){3}"},
}


def test_every_notebook_is_checked():
    assert [path.stem for path in NOTEBOOKS] == list(CHECKS)


@each_notebook
def test_notebooks_are_committed_without_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert ("widgets" in notebook.metadata, notebook.cells[-1].id) == (False, "answer")


@each_notebook
def test_notebooks_use_public_names_and_link_to_files_that_exist(path):
    text = "\n".join(cell.source for cell in nbformat.read(path, as_version=4).cells)
    assert set(re.findall(r"\bpk\.(\w+)", text)) <= set(pk.__all__)
    assert not re.search(r"\w\._[a-z]", text)  # the audited constant is not ours
    assert set(re.findall(r"\]\((\S+\.ipynb)\)", text)) <= {each.name for each in NOTEBOOKS}


@pytest.mark.slow
@each_notebook
def test_notebooks_finish_unattended(path, jupyter_environment, tmp_path, home):
    outputs, found = executed(path, tmp_path)
    checked_answer(path, outputs, found)
    for cell, expected in FINDINGS.get(path.stem, {}).items():
        assert re.search(expected, printed(outputs[cell]))
    figures = [sum(map(is_figure, each)) for each in outputs.values()]
    assert max(figures) == 1  # some cell draws, and none draws twice
    errors = [o.text for each in outputs.values() for o in each if o.get("name") == "stderr"]
    # The perfplot front door prints a result's warnings there.
    assert all(line.startswith("perfkit: ") for line in "".join(errors).splitlines()), errors
    assert {each.name for each in home.iterdir()} <= {"cache", "roofs"}  # no rule without Save


@pytest.mark.slow
def test_a_notebook_answers_truly_on_a_busy_machine(jupyter_environment, tmp_path):
    """`python -m tests.benchmarks.notebooks` does this for all of them."""
    with busy_processes(1):
        outputs, found = executed(NOTEBOOKS[7], tmp_path)
    checked_answer(NOTEBOOKS[7], outputs, found)


def test_the_answer_on_threads_names_what_was_measured(capsys):
    result = pk.Result(["serial"], [10], [[1]], title="add, float32")
    tuner = SimpleNamespace(result=None, operation="tanh", dtype="float32", threads=2)
    exec(nbformat.read(NOTEBOOKS[1], as_version=4).cells[-1].source, {"pk": pk, **locals()})
    assert capsys.readouterr().out.startswith("For add, float32 with")


def is_figure(output):
    data = output.get("data", {})
    return "image/png" in data or "<img" in data.get("text/html", "")
