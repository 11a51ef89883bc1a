"""`perfkit race --causes`: how well cliffs are found and named."""

from functools import partial
from typing import Any

from perfkit._cli.race_checks import Check, figures_table, run_checks


def check_causes(only: list[str], processes: int, as_json: bool) -> None:
    from perfkit._self_checks.planted_cliffs import measure_planted
    from perfkit._self_checks.real_cliffs import measure_known, measure_recording, measure_smooth

    checks = {
        "planted": Check(measure_planted, _planted),
        "real": Check(partial(measure_known, processes), _known),
        "smooth": Check(partial(measure_smooth, processes), _smooth),
        "recording": Check(partial(measure_recording, processes), figures_table),
    }
    run_checks(checks, only, as_json)


def _planted(rows: list[Any]) -> list[list[str]]:
    lines = [["machine", "jump", "curve", "found", "runs with a false cliff"]]
    for row in rows:
        machine = "with a neighbour" if row.has_neighbour else "quiet"
        jump, found = (
            ("none", "")
            if row.factor == 1
            else (f"{row.factor:.2f}x", f"{row.found} of {row.runs}")
        )
        lines.append([machine, jump, row.curve, found, f"{row.false} of {row.runs}"])
    return lines


def _known(rows: list[Any]) -> list[list[str]]:
    lines = [["process", "cliffs"]]
    for row in rows:
        for place, cliff in enumerate(row.cliffs or ["none"]):
            lines.append(["" if place else row.code, cliff])
    return lines


def _smooth(rows: list[Any]) -> list[list[str]]:
    head = ["code", "runs with a cliff", "the first of them"]
    return [head, *([r.code, f"{len(r.cliffs)} of {r.runs}", "".join(r.cliffs[:1])] for r in rows)]
