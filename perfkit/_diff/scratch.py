"""The temporary folder of a diff."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "perfkit-diff-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It also clears those of runs that were killed, which no longer hold their lock."""
    for mark in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/locked"):
        with suppress(OSError):  # it is in use, or another user's
            with FileLock(mark.with_name("lock"), timeout=0):
                mark.unlink()
            shutil.rmtree(mark.parent, ignore_errors=True)
    place = tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True)
    with place as name, FileLock(Path(name, "lock")):
        Path(name, "locked").touch()
        yield Path(name).resolve()
