import sys

import pytest

_FOLDERS = (
    "IPYTHONDIR",
    "JUPYTER_CONFIG_DIR",
    "JUPYTER_DATA_DIR",
    "JUPYTER_RUNTIME_DIR",
    "JUPYTERLAB_SETTINGS_DIR",
    "JUPYTERLAB_WORKSPACES_DIR",
)


@pytest.fixture(autouse=True)
def _forget_tuners():
    """ipywidgets keeps them alive, and each would redraw when a later test applies a rule."""
    yield
    if module := sys.modules.get("perfkit._widgets.rule_model"):
        module._open.clear()


@pytest.fixture
def jupyter_environment(tmp_path, monkeypatch):
    """Empty folders in place of the user's Jupyter settings, kernels and workspaces."""
    folders = {name: tmp_path / name.lower() for name in _FOLDERS}
    for name, folder in folders.items():
        folder.mkdir()
        monkeypatch.setenv(name, str(folder))
    return folders
