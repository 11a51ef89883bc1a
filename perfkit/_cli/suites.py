"""`perfkit sweep` and `perfkit profile` on an asv or a pytest suite."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from perfkit._measure.suites.finding import Suite

SizeName = Annotated[
    str | None,
    typer.Option("--size", metavar="NAME", help="The suite's parameter that is the size."),
]


def suite_named(target: str, select: str | None, size: str | None) -> "Suite | None":
    from perfkit._measure.suites.finding import suite_at

    if not (suite := suite_at(target, select)) and (select or size):
        raise ValueError("-k and --size are for an asv or a pytest suite")
    return suite


def measured(suite: "Suite", size: str | None, profiles: bool, **options: Any) -> Any:
    """One result or profile, or a list of them."""
    from perfkit._machine.text import one_line
    from perfkit._measure.profiling.profiler import profiles_of
    from perfkit._measure.scheduling.engine import Engine
    from perfkit._measure.scheduling.series import run_parts
    from perfkit._measure.suites.sized import jobs_of

    threads = options.pop("threads", None)
    if options.keys() - {"budget", "processes", "over"}:
        raise ValueError("a suite has its own sizes and settings; choose among them with -k")
    with jobs_of(suite, size, profiles, **options) as (jobs, notes):
        for note in notes:
            print(f"perfkit: {one_line(note)}", file=sys.stderr)
        if profiles:
            found = profiles_of(jobs, threads, None, True)
        else:
            found = run_parts(Engine, [(job, threads) for job in jobs], None, True)
    return found if jobs[1:] else found[0]
