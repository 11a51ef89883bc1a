"""The runs that `compare` and `combine` are given."""

import os
from collections.abc import Sequence
from typing import Any

from perfkit._machine.services import serve
from perfkit._results.choosing.choices import as_result
from perfkit._results.map import Map
from perfkit._results.result import Result


def load_runs(given: Sequence[Any], **options: Any) -> list[Result | Map]:
    """From results, maps, perfplot's data or paths. The options are for `load`."""
    return [each if isinstance(each, Map) else as_result(each) for each in loaded(given, **options)]


def loaded(given: Sequence[Any], **options: Any) -> list[Any]:
    """What each path holds, under labels that match. Anything else stays as it is."""
    paths = [each for each in given if isinstance(each, str | os.PathLike)]
    found = iter(serve("load", paths, **options) if paths else ())
    return [next(found) if isinstance(each, str | os.PathLike) else each for each in given]


def refuse_repeats(name: str, runs: Sequence[Result]) -> None:
    timings = [tuple(cell.seconds for row in run.samples for cell in row) for run in runs]
    timed = [each for each in timings if any(each)]
    if len(set(timed)) < len(timed):
        raise ValueError(f"{name} holds the same run twice, which would hide the variation")
