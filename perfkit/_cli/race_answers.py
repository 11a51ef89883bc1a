"""`perfkit race --answers`: how often perfkit's own intervals, decisions and warnings are right."""

from functools import partial
from statistics import median
from typing import Any

from perfkit._cli.race_checks import Check, run_checks


def check_answers(only: list[str], runs: int, as_json: bool) -> None:
    from perfkit._self_checks.coverage import MODES, RUNS_TOGETHER, measure_coverage
    from perfkit._self_checks.decisions import measure_decisions
    from perfkit._self_checks.diffs import measure_diffs
    from perfkit._self_checks.false_warnings import measure_false_alarms

    checks = {mode: Check(partial(measure_coverage, mode, runs), _coverage) for mode in MODES}
    checks["decisions"] = Check(measure_decisions, _decisions)
    checks["warnings"] = Check(partial(measure_false_alarms, runs), _warnings)
    checks["diff"] = Check(partial(measure_diffs, runs), _diffs)
    if "spread" in (only or checks) and runs <= RUNS_TOGETHER:
        raise ValueError(f"spread needs more than {RUNS_TOGETHER} runs, since that many take turns")
    run_checks(checks, only, as_json)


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


def _diffs(rows: list[Any]) -> list[list[str]]:
    head = ["function", "machine", "more work", "measured", "gate", "failed", "slower", "unclear"]
    lines = [[*head, "seconds (longest)"]]
    for row in rows:
        case = [row.function, "busy" if row.is_busy else "idle", f"{row.percent}%"]
        counts = (f"{count} of {row.runs}" for count in (row.failed, row.slower, row.unclear))
        seconds = f"{row.seconds:.1f} ({row.longest_s:.1f})"
        lines.append([*case, f"{row.change:+.1%}", f"{row.limit:.0%}", *counts, seconds])
    return lines
