"""Git LFS, without its filter, which downloads into the repository and ignores what is there."""

import hashlib
import re
import shutil
from pathlib import Path

FILTER_OFF = [f"filter.lfs.{key}" for key in ("process=", "smudge=", "clean=", "required=false")]

_POINTER = re.compile(rb"version https://git-lfs\.\S+\s+oid sha256:([0-9a-f]{64})\s+size \d+\s*")
_LONGEST_POINTER = 1024


def pointed_to(file: Path) -> str:
    """The digest of what the file stands for, if it is a pointer."""
    if file.is_symlink() or not file.is_file() or file.stat().st_size > _LONGEST_POINTER:
        return ""
    found = _POINTER.fullmatch(file.read_bytes())
    return found[1].decode() if found else ""


def digest_of(file: Path) -> str:
    if not file.is_file():
        return ""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def fill(file: Path, store: Path, twin: Path) -> None:
    """Replace a pointer by its content, if the store or the `twin` in the work tree has that."""
    if digest := pointed_to(file):
        stored = store / "objects" / digest[:2] / digest[2:4] / digest
        if stored.is_file() or digest_of(twin) == digest:
            shutil.copyfile(stored if stored.is_file() else twin, file)
