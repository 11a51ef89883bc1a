"""How large a loaded result may be, and the numbers on which its statistics would overflow."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from perfkit._results import Result
from perfkit._results.calls import Calls
from perfkit._results.cases import Cases
from perfkit._results.map import Map
from perfkit._results.profiles.profile import Profile

MOST_KERNELS = 1000
MOST_CELLS = 200_000
LEAST, GREATEST = 1e-100, 1e100

Saved = Result | Map | Cases | Profile | Calls
Loaded = TypeVar("Loaded", bound=Saved)


def too_many(what: str) -> ValueError:
    return ValueError(f"{what} pass the limit of {MOST_KERNELS:,} kernels or {MOST_CELLS:,} cells")


def in_range(loaded: Loaded) -> Loaded:
    if isinstance(loaded, Calls):
        _check("a size", loaded._demand.points.ravel().tolist())
        _check("the time", [loaded.seconds])
        return loaded
    if isinstance(loaded, Profile):
        in_range(loaded.result)
        return loaded
    if isinstance(loaded, Cases):
        for sweep in loaded.values():
            in_range(sweep)
        return loaded
    if isinstance(loaded, Map):
        _check("y", loaded.y_range.tolist())
        for sweep in loaded.slices:
            in_range(sweep)
        return loaded
    sizes = loaded.n_range.tolist()
    _check("a size", sizes)
    for name in ("work", "flops", "bytes", "peak_bytes"):
        if (values := getattr(loaded, name)) is not None:
            _check(name, values[~np.isnan(values)].tolist())
    for label, row in zip(loaded.labels, loaded.samples, strict=True):
        for size, cell in zip(sizes, row, strict=True):
            _check(f"a time of {label!r} at size {size}", cell.seconds)
            _check(f"the error of {label!r} at size {size}", [cell.error or 0])
            _check(f"the CPU time of {label!r} at size {size}", cell.cpu_seconds or ())
            used = [*(cell.page_faults or ()), *(cell.gc_seconds or ()), cell.data_bytes or 0]
            _check(f"what {label!r} used at size {size}", used)
    _check("the size of a cache", loaded.machine.caches)
    for roof in loaded.roofs.rows if loaded.roofs else ():
        _check(f"the roof {roof.name!r}", [roof.threads, roof.per_second, roof.capacity or 0])
    _check("the start of a process", [process.started or 0 for process in loaded.processes])
    return loaded


def _check(name: str, values: Sequence[float]) -> None:
    magnitudes = list(filter(None, map(abs, values)))
    for value in (min(magnitudes), max(magnitudes)) if magnitudes else ():
        if not LEAST <= value <= GREATEST:
            raise ValueError(f"{name} is {value:g}, outside the range of {LEAST:g} to {GREATEST:g}")
