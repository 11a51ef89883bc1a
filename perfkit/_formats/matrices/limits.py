"""What a file may ask of the machine, checked before anything is allocated."""

from pathlib import Path

import psutil

# Peak bytes while reading: the parsed entries, their mirror images and the CSR arrays.
BYTES_PER_ENTRY = 64
BYTES_PER_ROW = 16
LARGEST_INDEX = 2**63 - 1

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_memory() -> int:
    """Bytes available now, and no more than the container allows."""
    free = int(psutil.virtual_memory().available)
    for name in _CONTAINER_LIMITS:
        try:
            free = min(free, int(Path(name).read_text()))
        except (OSError, ValueError):
            continue
    return free


def require_room(size: int, what: str) -> None:
    free = free_memory()
    if size > free:
        raise ValueError(
            f"{what} would take about {size / 1e9:,.1f} GB to read, and the limit is the "
            f"{free / 1e9:,.1f} GB of memory that is free"
        )
