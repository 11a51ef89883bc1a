"""Where perfkit keeps things for this user, and how it writes a file."""

import os
import stat
from contextlib import suppress
from pathlib import Path

import platformdirs


def cache_directory() -> Path:
    """Compiled code. Safe to delete at any time."""
    home = os.environ.get("PERFKIT_HOME")
    return Path(home).expanduser() / "cache" if home else platformdirs.user_cache_path("perfkit")


def data_directory() -> Path:
    """Stored rules."""
    home = os.environ.get("PERFKIT_HOME")
    return Path(home).expanduser() if home else platformdirs.user_data_path("perfkit")


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` in one step: a reader, or a kill, finds the old file or the new one."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".perfkit-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        draft.replace(target)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
