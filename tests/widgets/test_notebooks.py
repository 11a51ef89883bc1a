from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[2] / "notebooks"
WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_are_committed_without_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    assert "widgets" not in notebook.metadata


def test_the_first_notebook_finishes_unattended(jupyter_environment, tmp_path, home):
    notebook = nbformat.read(FOLDER / "01-tune-a-threshold.ipynb", as_version=4)
    NotebookClient(notebook, timeout=240, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = {cell.id: cell.outputs for cell in notebook.cells if cell.cell_type == "code"}

    (tuner,), (result,) = outputs["tuner"], outputs["result"]
    assert WIDGET in tuner.data
    assert result.data["text/html"].count("<img") == 1
    assert "parallel" in result.data["text/plain"]
    assert "heuristic rule" in "".join(output.text for output in outputs["explain"])
    assert not [o for cell in outputs.values() for o in cell if o.get("name") == "stderr"]

    (widgets,) = notebook.metadata.widgets.values()
    pages = [widget["state"].get("value") for widget in widgets["state"].values()]
    assert any("Measured" in str(page) for page in pages)
    assert [path.name for path in home.iterdir()] == ["cache"]  # nothing stored without Save
