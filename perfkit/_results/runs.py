"""The runs that `compare` and `combine` are given."""

import os
from collections.abc import Sequence
from typing import Any

from perfkit._machine.services import serve
from perfkit._results.choosing.choices import as_result
from perfkit._results.map import Map
from perfkit._results.result import Result


def load_run(given: Any, **options: Any) -> Result | Map:
    """From a result, a map, perfplot's data or a path. The options are for `load`."""
    given = loaded(given, **options)
    return given if isinstance(given, Map) else as_result(given)


def loaded(given: Any, **options: Any) -> Any:
    """What a path holds. Anything else stays as it is."""
    return serve("load", given, **options) if isinstance(given, str | os.PathLike) else given


def refuse_repeats(name: str, runs: Sequence[Result]) -> None:
    timings = [tuple(cell.seconds for row in run.samples for cell in row) for run in runs]
    timed = [each for each in timings if any(each)]
    if len(set(timed)) < len(timed):
        raise ValueError(f"{name} holds the same run twice, which would hide the variation")
