"""`perfkit show`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from perfkit._cli.files import Outputs, Size, Time, Where, checked_outputs, deliver, load_options
from perfkit._cli.output import Json


def show(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Several load as one comparison.")
    ],
    size: Size = None,
    where: Where = None,
    time: Time = None,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Print the timings and crossovers in a result file.

    It may be perfkit's own, a CSV table, or from pytest-benchmark, pyperf, asv, %timeit,
    hyperfine, Google Benchmark, Go, Criterion, cargo bench, JMH or BenchmarkDotNet.

    Example: perfkit show bench.txt --size n --where align=0 -o plot.png
    """
    from perfkit._formats.loading import load
    from perfkit._formats.saving import SUFFIXES

    targets = checked_outputs(output, SUFFIXES, files)
    source: Any = files if len(files) > 1 else files[0]
    deliver(load(source, **load_options(size, where, time)), targets, as_json)
