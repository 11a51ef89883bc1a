"""`perfkit tune`."""

from typing import Annotated

import typer

import perfkit as pk
from perfkit._cli.output import Json, Threads, print_json


def tune(
    ops: Annotated[list[str] | None, typer.Argument(help="Operations; all by default.")] = None,
    dtype: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    budget: Annotated[float, typer.Option(help="Seconds, not counting compilation.")] = 60,
    save: Annotated[bool, typer.Option(help="Store the rules for this machine.")] = True,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Measure this machine and store its thresholds.

    Example: perfkit tune add sigmoid --dtype float32 --budget 10
    """
    if threads is not None:
        pk.set_num_threads(threads)
    tuning = pk.tune(ops or None, budget, save, dtypes=dtype or ("float32", "float64"))
    if as_json:
        fields = ("operation", "dtype", "rule", "interval", "gains", "doubt", "replaced")
        rules = [
            {**{f: getattr(row, f) for f in fields}, "wake": row.rule.wake} for row in tuning.rows
        ]
        print_json({"rules": rules, "warnings": tuning.warnings, "path": tuning.path})
    else:
        print(tuning)
    if tuning.interrupted:
        raise typer.Exit(130)
