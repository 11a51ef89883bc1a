import shutil
import tempfile
from pathlib import Path

import pytest

from tests.diff.repository import Repository


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """Afterwards, no checkout may be left."""
    scratch = Path(tempfile.mkdtemp())  # short, since a forkserver's socket goes there
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.chdir(tmp_path)
    # The fewest pairs must run however busy the machine is.
    monkeypatch.setattr("perfkit._diff.diffing._GRACE_S", 600)
    yield Repository(tmp_path / "a repo")
    left = [each for each in scratch.iterdir() if not each.name.startswith("pymp-")]
    shutil.rmtree(scratch)
    assert not left
