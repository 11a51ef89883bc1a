"""`perfkit race --answers`: how often perfkit's own intervals, decisions and warnings are right."""

from dataclasses import asdict
from statistics import median
from typing import Any

from perfkit._cli.output import print_json, print_table

_CHECKS = ("default", "processes", "spread", "decisions", "warnings")


def check_answers(only: list[str], runs: int, as_json: bool) -> None:
    from perfkit._machine.facts import this_machine
    from perfkit._measure.progress import drawn_progress
    from perfkit._race.coverage import MODES, RUNS_TOGETHER, measure_coverage

    if unknown := [name for name in only if name not in _CHECKS]:
        raise ValueError(f"there is no check {unknown[0]!r}; the checks are {', '.join(_CHECKS)}")
    names = list(dict.fromkeys(only or _CHECKS))
    if "spread" in names and runs <= RUNS_TOGETHER:
        raise ValueError(f"spread needs more than {RUNS_TOGETHER} runs, since that many take turns")
    found: dict[str, list[Any]] = {}
    with drawn_progress() as draw:
        for name in names:
            if name in MODES:
                found[name] = measure_coverage(name, runs, draw)
            elif name == "decisions":
                from perfkit._race.decisions import measure_decisions

                found[name] = measure_decisions(draw)
            else:
                from perfkit._race.honest import measure_false_alarms

                found[name] = measure_false_alarms(runs, draw)
    if as_json:
        checks = {name: list(map(asdict, rows)) for name, rows in found.items()}
        print_json({"machine": asdict(this_machine()), **checks})
        return
    print(this_machine().cpu)
    for name, rows in found.items():
        print(f"\n{name}\n")
        print_table({"decisions": _decisions, "warnings": _warnings}.get(name, _coverage)(rows))


def _coverage(rows: list[Any]) -> list[list[str]]:
    lines = [["pair", "crossover", "intervals that hold", "high/low", "seconds"]]
    for row in rows:
        size, width = (f"{row.crossover:,.0f}", f"{row.width:.2f}") if row.width else ("none", "")
        lines.append([row.pair, size, f"{row.held} of {row.runs}", width, f"{row.seconds:.1f}"])
    held, runs = sum(row.held for row in rows), sum(row.runs for row in rows)
    widths = [row.width for row in rows if row.width]
    width, seconds = f"{median(widths):.2f}" if widths else "", median(r.seconds for r in rows)
    return [*lines, ["all", "", f"{held} of {runs} ({held / runs:.0%})", width, f"{seconds:.1f}"]]


def _decisions(rows: list[Any]) -> list[list[str]]:
    lines = [["kernels", "noise", "samples", "change", "keep", "undecided"]]
    for row in rows:
        counts = map(str, (row.samples, row.change, row.keep, row.undecided))
        lines.append([row.case, f"{row.noise:.0%}", *counts])
    return lines


def _warnings(rows: list[Any]) -> list[list[str]]:
    lines = [["library", "sweeps", "with a false warning", "the first of them"]]
    return lines + [
        [r.library, str(r.sweeps), str(r.warned), "".join(r.warnings[:1])] for r in rows
    ]
