"""`perfkit bisect`."""

from pathlib import Path
from typing import Annotated

import typer

import perfkit as pk
from perfkit._cli.benchmark_options import Select, Settings, Sizes, parsed_settings, parsed_sizes
from perfkit._cli.diff import Build, Target, Why, cleaning_up_when_ended
from perfkit._cli.files import checked_outputs
from perfkit._cli.output import Json, Threads, print_json


def bisect(
    benchmark: Target,
    commits: Annotated[str, typer.Argument(metavar="OLD..NEW", help="NEW is HEAD if left out.")],
    python: Annotated[str | None, typer.Option(help="The interpreter, if not this one.")] = None,
    build: Build = None,
    select: Select = None,
    why: Why = False,
    budget: Annotated[
        float | None,
        typer.Option(help="The seconds for all but the builds.", show_default="240, or more"),
    ] = None,
    sizes: Sizes = None,
    threads: Threads = None,
    settings: Settings = None,
    output: Annotated[
        list[Path] | None,
        typer.Option("--output", "-o", help="Save as .md, .json, .txt, .png or .svg. Repeatable."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Find each commit that made a benchmark slower or faster.

    The repository is only read. After Ctrl-C, the same command goes on.

    Example: perfkit bisect tests/test_speed.py v1.2..main --why -o history.png
    """
    from perfkit._results.comparing.history import SUFFIXES

    old, dots, new = commits.partition("..")
    if not (old and dots) or new.startswith("."):
        raise ValueError(f"give the commits as OLD..NEW, such as v1.2..main; got {commits!r}")
    targets = checked_outputs(output, SUFFIXES)
    with cleaning_up_when_ended():
        found = pk.bisect(
            benchmark,
            old,
            new or "HEAD",
            python=python,
            build=build,
            budget=budget,
            n_range=parsed_sizes(sizes),
            threads=threads,
            settings=parsed_settings(settings),
            select=select,
            why=why,
        )
    try:
        for file in targets:
            found.save(file)
    finally:
        print_json(found.to_dict()) if as_json else print(found)
    if found.interrupted:
        raise typer.Exit(130)
