"""`perfkit race`."""

from dataclasses import asdict
from importlib import import_module
from statistics import mean
from typing import Annotated

import typer

from perfkit._cli.output import Json, Threads, print_json, print_table
from perfkit._cli.race_answers import check_answers
from perfkit._cli.race_causes import check_causes
from perfkit._cli.race_choosing import check_choosing
from perfkit._cli.race_first_calls import check_first_calls
from perfkit._cli.race_widgets import check_widgets


def race(
    only: Annotated[
        list[str] | None, typer.Argument(help="Run the rows whose family or name has this text.")
    ] = None,
    threads: Threads = None,
    processes: Annotated[int, typer.Option(min=1, help="Fresh processes to time in.")] = 3,
    budget: Annotated[
        float, typer.Option(min=0.1, help="Seconds per row and process; slow rows take more.")
    ] = 2.0,
    matrices: Annotated[
        str | None, typer.Option(help="A folder of matrix files for the sparse rows.")
    ] = None,
    regret: Annotated[
        bool,
        typer.Option("--regret", help="Measure what thresholds cost instead; name operations."),
    ] = False,
    dtype: Annotated[str, typer.Option(help="For --regret.")] = "float32",
    as_json: Json = False,
    answers: Annotated[
        bool,
        typer.Option(
            "--answers",
            help="Check intervals, decisions and warnings instead; name some of default, "
            "processes, spread, decisions, warnings and diff.",
        ),
    ] = False,
    runs: Annotated[
        int, typer.Option(min=2, help="For --answers: runs of each sweep. For --choosing: seeds.")
    ] = 20,
    choosing: Annotated[
        bool,
        typer.Option(
            "--choosing",
            help="Check tuned and exported rules instead; name some of search, equal, functions, "
            "map and calls.",
        ),
    ] = False,
    causes: Annotated[
        bool,
        typer.Option(
            "--causes",
            help="Check cliffs and their causes instead; name some of planted, real, smooth and "
            "recording.",
        ),
    ] = False,
    widgets: Annotated[
        bool,
        typer.Option(
            "--widgets",
            help="Time the widgets in a browser instead; name some of tuner, explorer, stop, "
            "live and tour.",
        ),
    ] = False,
    first_calls: Annotated[
        bool,
        typer.Option(
            "--first-calls", help="Time first calls in new processes instead; name add or matmul."
        ),
    ] = False,
) -> None:
    """Race perfkit's own kernels against every installed peer.

    A ratio is the fastest peer's time over perfkit's: the median of the processes, with their
    range. "Of limit" is perfkit's rate over the best that any probe or peer reached.
    "Of roof" is the fastest one's share of the stored roof that bounds the row.

    Example: perfkit race sigmoid sum --threads 2
    """
    if regret + answers + choosing + widgets + causes + first_calls > 1:
        raise ValueError(
            "give only one of --regret, --answers, --choosing, --causes, --widgets and "
            "--first-calls"
        )
    import_module("perfkit._runtime")  # a missing Numba is named here, and not by a worker
    if first_calls:
        check_first_calls(only or [], processes, threads, as_json)
        return
    if causes:
        check_causes(only or [], processes, as_json)
        return
    if widgets:
        check_widgets(only or [], processes, as_json)
        return
    if choosing:
        check_choosing(only or [], runs, as_json)
        return
    if answers:
        check_answers(only or [], runs, as_json)
        return
    if regret:
        _regret(only or [], dtype, threads, as_json)
        return
    from perfkit._cli.race_standings import print_standings
    from perfkit._machine.progress import drawn_progress
    from perfkit._race import standings

    with drawn_progress() as draw:
        rows = standings.race(only or (), threads, processes, budget, matrices, draw)
    print_standings(rows, as_json)


def _regret(ops: list[str], dtype: str, threads: int | None, as_json: bool) -> None:
    from perfkit._machine.progress import drawn_progress
    from perfkit._machine.threads import set_num_threads
    from perfkit._self_checks.regret import measure_regret

    if threads is not None:
        set_num_threads(threads)
    with drawn_progress() as draw:
        found = measure_regret(ops, dtype, draw)
    if as_json:
        print_json([asdict(each) for each in found])
        return
    lines = [["calls", "rule", "operations", "mean regret", "worst", "where"]]
    for calls, rule in sorted({(each.calls, each.rule) for each in found}, reverse=True):
        rows = [each for each in found if (each.calls, each.rule) == (calls, rule)]
        worst, average = max(rows, key=lambda row: row.worst), mean(row.mean for row in rows)
        where = f"{worst.operation}, work {worst.worst_work:,}"
        lines.append([calls, rule, str(len(rows)), f"{average:.1%}", f"{worst.worst:.0%}", where])
    print_table(lines)
