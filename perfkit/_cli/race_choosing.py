"""`perfkit race --choosing`: how good the rules are that tuning and exporting give."""

from functools import partial
from typing import Any

from perfkit._cli.race_checks import Check, run_checks, spread

_RUNS = 3


def check_choosing(only: list[str], seeds: int, as_json: bool) -> None:
    from perfkit._self_checks import choosing, landscapes

    checks = {
        "search": Check(partial(landscapes.measure_search, seeds), _search),
        "equal": Check(partial(landscapes.measure_equal, 5 * seeds), _equal),
        "functions": Check(partial(choosing.measure_functions, _RUNS), _functions),
        "map": Check(partial(choosing.measure_maps, _RUNS), _maps),
        "calls": Check(partial(choosing.measure_overhead, _RUNS), _calls),
    }
    run_checks(checks, only, as_json)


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
        lines.append([name, *map(spread, figures), f"{within} of {len(own)}"])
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
        lines.append([name, str(own[0].candidates), confirmed, *map(spread, figures)])
    return lines


def _maps(rows: list[Any]) -> list[list[str]]:
    head = ["lines of Python", "lines of C", "mean regret", "on a new map"]
    forms = {"python_lines": ".0f", "c_lines": ".0f", "fitted": ".1%", "fresh": ".1%"}
    return [head, [spread((getattr(row, k) for row in rows), form) for k, form in forms.items()]]


def _calls(rows: list[dict[str, float]]) -> list[list[str]]:
    lines = [[name, spread((row[name] for row in rows), ".0f")] for name in rows[0]]
    return [["call", "added ns"], *lines]
