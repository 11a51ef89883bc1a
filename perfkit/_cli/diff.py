"""`perfkit diff`."""

import re
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import perfkit as pk
from perfkit._cli.benchmark_options import Select, Settings, Sizes, parsed_settings, parsed_sizes
from perfkit._cli.files import checked_outputs
from perfkit._cli.gate import SUFFIXES, FailAbove, FailUnclear, Gate, Markdown, Reports
from perfkit._cli.output import Json, Threads

_NO_SIDE = r"^-|(\.py(:.*)?|\.jsonc?|/)$"  # an option, or the benchmark

Target = Annotated[
    str,
    typer.Argument(metavar="BENCHMARK", help="An asv or pytest suite's path, or FILE.py:NAME."),
]
Build = Annotated[
    str | None, typer.Option(metavar="COMMAND", help="Run this in each checkout first.")
]
Why = Annotated[bool, typer.Option("--why", help="Name the lines that gained or lost the time.")]


class WithTwoSides(TyperCommand):
    """Reads `--git A B` as `--git A --git B`, since an option cannot take one value or two."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        for place, word in enumerate(args):
            earlier, last = ["", "", *args[:place]][-2:]
            option = last.partition("=")[0] if re.match(r"--\w+=", last) else earlier
            if option in ("--git", "--python") and not re.search(_NO_SIDE, word):
                spread.append(option)
            spread.append(word)
        return super().parse_args(ctx, spread)


def diff(
    benchmark: Target,
    git: Annotated[
        list[str] | None,
        typer.Option(
            metavar="BEFORE [AFTER]",
            help="Two revisions, or one and the working tree.",
            show_default="main",
        ),
    ] = None,
    python: Annotated[
        list[str] | None,
        typer.Option(metavar="BEFORE [AFTER]", help="Two interpreters, or one and this one."),
    ] = None,
    build: Build = None,
    select: Select = None,
    why: Why = False,
    fail_above: FailAbove = None,
    fail_unclear: FailUnclear = False,
    budget: Annotated[
        float | None,
        typer.Option(help="The most seconds for all but the build.", show_default="30, or more"),
    ] = None,
    sizes: Sizes = None,
    threads: Threads = None,
    settings: Settings = None,
    output: Reports = None,
    markdown: Markdown = False,
    as_json: Json = False,
) -> None:
    """Say whether a commit, or another environment, made a benchmark slower.

    Both versions run the same benchmark, in turns. The repository is only read.

    Example: perfkit diff bench.py:sorting --git main --fail-above 5% -o comment.md

    An existing suite: perfkit diff benchmarks/ --git main -k parse --why

    Two environments: perfkit diff bench.py:sorting --python old/bin/python new/bin/python
    """
    gate = Gate(fail_above, fail_unclear, markdown, as_json)
    targets = checked_outputs(output, SUFFIXES)
    limit: dict[str, Any] = {} if gate.limit is None else {"limit": gate.limit}
    with cleaning_up_when_ended():
        found = pk.diff(
            benchmark,
            git or None,
            python or None,
            build,
            budget,
            n_range=parsed_sizes(sizes),
            threads=threads,
            settings=parsed_settings(settings),
            select=select,
            why=why,
            **limit,
        )
    gate.report(found, targets, is_armed=True)


@contextmanager
def cleaning_up_when_ended() -> Iterator[None]:
    """A cancelled CI job or a closed terminal must leave no checkout behind."""
    with ExitStack() as stack:
        for each in (s for s in signal.Signals if s.name in ("SIGTERM", "SIGHUP")):
            if signal.getsignal(each) == signal.SIG_DFL:  # nohup ignores one on purpose
                signal.signal(each, lambda number, _: sys.exit(128 + number))
                stack.callback(signal.signal, each, signal.SIG_DFL)
        yield
