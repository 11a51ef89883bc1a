"""`perfkit race --first-calls`: how long a new process waits for its first result."""

from functools import partial
from typing import Any

from perfkit._cli.race_checks import Check, run_checks, spread


def check_first_calls(only: list[str], processes: int, threads: int | None, as_json: bool) -> None:
    from perfkit._machine.threads import checked_count, get_num_threads
    from perfkit._race.first_calls import NAMES, measure_first_call

    count = get_num_threads() if threads is None else checked_count(threads)
    checks = {
        name: Check(partial(measure_first_call, name, processes, count), _table) for name in NAMES
    }
    run_checks(checks, only, as_json)


def _table(rows: list[Any]) -> list[list[str]]:
    (row,) = rows
    return [
        ["cache", "seconds (range)"],
        ["empty", spread(row.empty_cache, ".2f")],
        ["warm", spread(row.warm_cache, ".2f")],
    ]
