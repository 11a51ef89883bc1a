"""`perfkit race --choosing`: how good the rules are that tuning and exporting give."""

import math
from collections.abc import Iterable
from dataclasses import asdict, is_dataclass
from statistics import median
from typing import Any

from perfkit._cli.output import print_json, print_table

_RUNS = 3


def check_choosing(only: list[str], seeds: int, as_json: bool) -> None:
    from perfkit._machine.facts import this_machine
    from perfkit._measure.progress import drawn_progress
    from perfkit._race import choosing, landscapes

    checks: dict[str, tuple[Any, int, Any]] = {
        "search": (landscapes.measure_search, seeds, _search),
        "equal": (landscapes.measure_equal, 5 * seeds, _equal),
        "functions": (choosing.measure_functions, _RUNS, _functions),
        "map": (choosing.measure_maps, _RUNS, _maps),
        "calls": (choosing.measure_overhead, _RUNS, _calls),
    }
    if unknown := [name for name in only if name not in checks]:
        raise ValueError(f"there is no check {unknown[0]!r}; the checks are {', '.join(checks)}")
    with drawn_progress() as draw:
        found = {name: checks[name][0](checks[name][1], draw) for name in only or checks}
    if as_json:
        plain = {name: list(map(_plain, rows)) for name, rows in found.items()}
        print_json({"machine": asdict(this_machine()), **plain})
        return
    print(this_machine().cpu)
    for name, rows in found.items():
        print(f"\n{name}\n")
        print_table(checks[name][2](rows))


def _plain(row: Any) -> Any:
    return asdict(row) if is_dataclass(row) and not isinstance(row, type) else row


def _spread(values: Iterable[float], form: str = ".1%") -> str:
    """The median and the range."""
    known = [value for value in values if not math.isnan(value)]
    return f"{median(known):{form}} ({min(known):{form}} to {max(known):{form}})" if known else "-"


def _search(rows: list[Any]) -> list[list[str]]:
    lines = [
        ["landscape", "share of a sweep's time", "untuned", "mean regret", "worst", "within 10%"]
    ]
    for name in dict.fromkeys(row.landscape for row in rows):
        own = [row for row in rows if row.landscape == name]
        figures = (
            [getattr(row, key) for row in own] for key in ("share", "untuned", "mean", "worst")
        )
        within = sum(row.worst < 0.1 for row in own)
        lines.append([name, *map(_spread, figures), f"{within} of {len(own)}"])
    return lines


def _equal(decisions: list[str]) -> list[list[str]]:
    words = ["change", "keep", "undecided"]
    return [words, [str(decisions.count(word)) for word in words]]


def _functions(rows: list[Any]) -> list[list[str]]:
    lines = [["function", "candidates", "confirmed", "untuned", "tuned", "Optuna"]]
    for name in dict.fromkeys(row.function for row in rows):
        own = [row for row in rows if row.function == name]
        figures = ([getattr(row, key) for row in own] for key in ("untuned", "tuned", "optuna"))
        confirmed = f"{sum(row.decision == 'change' for row in own)} of {len(own)}"
        lines.append([name, str(own[0].candidates), confirmed, *map(_spread, figures)])
    return lines


def _maps(rows: list[Any]) -> list[list[str]]:
    head = ["lines of Python", "lines of C", "mean regret", "on a new map"]
    forms = {"python_lines": ".0f", "c_lines": ".0f", "fitted": ".1%", "fresh": ".1%"}
    return [head, [_spread((getattr(row, k) for row in rows), form) for k, form in forms.items()]]


def _calls(rows: list[dict[str, float]]) -> list[list[str]]:
    lines = [[name, _spread((row[name] for row in rows), ".0f")] for name in rows[0]]
    return [["call", "added ns"], *lines]
