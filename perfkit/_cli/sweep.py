"""`perfkit sweep`."""

import re
import sys
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

import perfkit as pk
from perfkit._cli.benchmark_options import Select, Settings, Sizes, parsed_settings, parsed_sizes
from perfkit._cli.files import Outputs, checked_outputs, deliver
from perfkit._cli.output import Json, Threads, print_json
from perfkit._cli.suites import SizeName, measured, suite_named

_KINDS = "a Study, a dict of sweep's arguments, a Result, or a function that returns one"


def sweep(
    study: Annotated[
        str | None,
        typer.Argument(metavar="STUDY", help="A study's name, file.py:name, or a suite."),
    ] = None,
    dtype: Annotated[str | None, typer.Option(help="Short for --set dtype=...")] = None,
    inplace: Annotated[
        bool, typer.Option("--inplace", help="Short for --set inplace=True")
    ] = False,
    settings: Settings = None,
    sizes: Sizes = None,
    select: Select = None,
    size: SizeName = None,
    budget: Annotated[float | None, typer.Option(help="The most seconds to measure for.")] = None,
    threads: Threads = None,
    processes: Annotated[
        int | None, typer.Option(help="Share the sweep among this many new processes.")
    ] = None,
    over: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Spread them over this much time.")
    ] = None,
    output: Outputs = None,
    listing: Annotated[bool, typer.Option("--list", help="Print the studies' names.")] = False,
    as_json: Json = False,
) -> None:
    """Measure a ready-made study, or your own.

    In file.py:name, the name is a Study, a dict of sweep's arguments, a Result, or a function that
    returns one of these.

    Example: perfkit sweep add --dtype float64 --budget 5 -o add.png

    Your own: perfkit sweep bench.py:sorting --sizes 10:1e5 -o run.json

    An asv or pytest suite, over a numeric parameter: perfkit sweep benchmarks/ -k sort
    """
    if listing:
        (print_json if as_json else lambda names: print(*names, sep="\n"))(pk.list_studies())
        return
    if study is None:
        raise ValueError("name a study (--list prints them), or your own as file.py:name")
    from perfkit._formats.saving import SUFFIXES

    targets = checked_outputs(output, SUFFIXES)
    pairs = [
        *(settings or ()),
        *([f"dtype={dtype}"] if dtype else []),
        *(["inplace=True"] if inplace else []),
    ]
    options = parsed_settings(pairs)
    given = {"n_range": parsed_sizes(sizes), "budget": budget}
    given |= {"threads": threads, "processes": processes, "over": over}
    overrides = {name: value for name, value in given.items() if value is not None}
    # What the measured code prints must not end up inside the JSON.
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        is_path = re.search(r"[:./\\]", study) or (
            Path(study).is_dir() and study not in pk.list_studies()
        )
        if suite := suite_named(study if is_path else ":", select, size):
            found = measured(suite, size, False, **options, **overrides)
        elif is_path:
            found = _run_own(study, options, overrides)
        else:
            found = pk.study(study, **options).run(**overrides)
    deliver(found, targets, as_json)
    if any(each.interrupted for each in (found if isinstance(found, list) else [found])):
        raise typer.Exit(130)


def _run_own(target: str, options: dict[str, Any], overrides: dict[str, Any]) -> Any:
    from perfkit._measure import benchmark_file

    file = benchmark_file.file_of(target)
    subject = benchmark_file.load(target, options)
    with benchmark_file.blaming(file):
        return _measured(target, subject, overrides)


def _measured(target: str, subject: Any, overrides: dict[str, Any]) -> Any:
    # Importing Study would load Numba, and whoever made one has imported it.
    studies = sys.modules.get("perfkit._studies.definition")
    if studies and isinstance(subject, studies.Study):
        return subject.run(**overrides)
    if isinstance(subject, Mapping) and not isinstance(subject, pk.Cases):
        if "kernels" not in subject:
            raise ValueError(f"{target} needs the key 'kernels'; it has {list(subject)}")
        arguments = {**subject, **overrides}
        if "y_range" not in arguments:
            return pk.sweep(**arguments)
        if "n_range" in arguments:
            arguments["x_range"] = arguments.pop("n_range")
        return pk.sweep2d(**arguments)
    several = isinstance(subject, list) and subject
    if not all(isinstance(each, pk.Result | pk.Map | pk.Cases) for each in several or [subject]):
        if not hasattr(subject, "timings_s"):
            raise TypeError(f"{target} must be {_KINDS}; got {type(subject).__name__}")
        subject = pk.from_perfplot(subject)
    if overrides:
        print(
            f"perfkit: {target} measured by itself, so --sizes, --budget, --threads, --processes "
            "and --over did nothing; return a dict of sweep's arguments to use them",
            file=sys.stderr,
        )
    return subject
