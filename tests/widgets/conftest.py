import sys

import pytest

from perfkit._self_checks import lab
from perfkit._widgets import cells


@pytest.fixture(autouse=True)
def _forget_tuners():
    """ipywidgets keeps them alive, and each would redraw when a later test applies a rule."""
    yield
    cells.after_each.clear()
    if module := sys.modules.get("perfkit._widgets.model"):
        module.open_models.clear()


@pytest.fixture
def jupyter_environment(tmp_path, monkeypatch):
    for name, folder in lab.own_folders(tmp_path).items():
        monkeypatch.setenv(name, folder)
