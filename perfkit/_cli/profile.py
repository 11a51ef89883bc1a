"""`perfkit profile`."""

import sys
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stdout
from typing import Annotated, Any

import typer

import perfkit as pk
from perfkit._cli.benchmark_options import Select, Settings, Sizes, parsed_settings, parsed_sizes
from perfkit._cli.files import Outputs, checked_outputs, deliver
from perfkit._cli.output import Json
from perfkit._cli.suites import SizeName, measured, suite_named


def profile(
    study: Annotated[str, typer.Argument(metavar="BENCHMARK", help="file.py:name, or a suite.")],
    kernel: Annotated[str | None, typer.Option(help="Its label; by default the first.")] = None,
    settings: Settings = None,
    sizes: Sizes = None,
    select: Select = None,
    size: SizeName = None,
    budget: Annotated[float | None, typer.Option(help="The most seconds to measure for.")] = None,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Find the line of a function that will take over as the size grows.

    Example: perfkit profile bench.py:cleaning --sizes 200:2e4 -o profile.html
    """
    from perfkit._formats.saving import PROFILE_SUFFIXES

    targets, options = checked_outputs(output, PROFILE_SUFFIXES), parsed_settings(settings)
    given = {"n_range": parsed_sizes(sizes), "budget": budget}
    overrides = {name: value for name, value in given.items() if value is not None}
    # What the measured code prints must not end up inside the JSON.
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        if suite := suite_named(study, select, size):
            options |= {"kernel": kernel} if kernel else {}  # which is refused too
            found = measured(suite, size, True, **options, **overrides)
        else:
            found = _of_file(study, options, overrides, kernel)
    deliver(found, targets, as_json)
    several = found if isinstance(found, list) else [found]
    if any(each.interrupted for each in several):
        raise typer.Exit(130)


def _of_file(
    target: str, options: dict[str, Any], overrides: dict[str, Any], kernel: str | None
) -> Any:
    from perfkit._measure import benchmark_file

    file, subject = benchmark_file.file_of(target), benchmark_file.load(target, options)
    if not isinstance(subject, Mapping) or "kernels" not in subject or "y_range" in subject:
        raise ValueError(f"{target} must be a dict of sweep's arguments, with one size")
    with benchmark_file.blaming(file):
        found = _profiled({**subject, **overrides}, kernel)
    return list(found.values()) if isinstance(found, dict) else found


def _profiled(arguments: Mapping[str, Any], kernel: str | None) -> Any:
    from perfkit._measure.job import named_kernels, setups_for
    from perfkit._measure.profiling.profiling import OPTIONS

    labels, functions = named_kernels(arguments["kernels"], arguments.get("labels"))
    if kernel not in (None, *labels):
        raise ValueError(f"no kernel is labelled {kernel!r}; the labels are {list(labels)}")
    if arguments.get("n_range") is None:
        raise ValueError("a profile needs sizes: give --sizes, or n_range in the dict")
    place = labels.index(kernel) if kernel else 0
    options = {k: v for k, v in arguments.items() if k in {*OPTIONS, "cases", "threads"}}
    setup = setups_for(arguments.get("setup"), len(labels))[place]
    return pk.profile(
        functions[place], arguments["n_range"], setup, **{"title": labels[place], **options}
    )
