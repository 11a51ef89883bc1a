"""`perfkit compare`."""

import glob
from pathlib import Path
from typing import Annotated

import typer

from perfkit._cli.files import Size, Time, Where, checked_outputs, load_options
from perfkit._cli.gate import SUFFIXES, FailAbove, FailUnclear, Gate, Markdown, Reports
from perfkit._cli.output import Json

_SIDE = "A result file, or a quoted pattern for repeated runs."


def compare(
    before: Annotated[str, typer.Argument(help=_SIDE)],
    after: Annotated[str, typer.Argument(help=_SIDE)],
    fail_above: FailAbove = None,
    size: Size = None,
    where: Where = None,
    time: Time = None,
    output: Reports = None,
    markdown: Markdown = False,
    as_json: Json = False,
    fail_unclear: FailUnclear = False,
) -> None:
    """Say what got faster or slower, and how crossovers moved.

    Example: perfkit compare old.json new.json --fail-above 10%

    With repeated runs: perfkit compare 'old-*.json' 'new-*.json'
    """
    from perfkit._results.comparing import comparison

    gate = Gate(fail_above, fail_unclear, markdown, as_json)
    old, new = _matching(before), _matching(after)
    if len(old + new) > 2 and (twice := set(old) & set(new)):
        raise ValueError(f"{min(twice)} is on both sides; narrow the patterns")
    targets = checked_outputs(output, SUFFIXES, old + new)
    gate.report(comparison.compare(old, new, **load_options(size, where, time)), targets)


def _matching(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.exists() or not glob.has_magic(pattern):
        return [path]
    if found := sorted(glob.glob(str(path))):  # noqa: PTH207 (Path.glob takes no absolute pattern)
        return list(map(Path, found))
    raise FileNotFoundError(f"no file matches {pattern}")
