import os
from pathlib import Path

import pytest

# Compiled code is shared by all tests and kept between runs; rules never are.
COMPILED = Path(__file__).parent.parent / ".compiled_cache"


def _home_in(folder):
    COMPILED.mkdir(exist_ok=True)
    (folder / "cache").symlink_to(COMPILED)
    return str(folder)


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    os.environ["PERFKIT_HOME"] = _home_in(tmp_path_factory.mktemp("home"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty PERFKIT_HOME, so that no test reads or writes the user's rules."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("PERFKIT_HOME", _home_in(folder))
    return folder
