"""`perfkit compare`."""

import glob
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from perfkit._cli.files import Size, Where, checked_outputs, load_options
from perfkit._cli.output import Json

_SIDE = "A result file, or a quoted pattern for repeated runs."


def compare(
    before: Annotated[str, typer.Argument(help=_SIDE)],
    after: Annotated[str, typer.Argument(help=_SIDE)],
    fail_above: Annotated[
        str | None,
        typer.Option(
            metavar="PERCENT",
            help="Exit with 1 if a whole interval is this much slower, or a kernel now fails.",
        ),
    ] = None,
    size: Size = None,
    where: Where = None,
    output: Annotated[
        list[Path] | None,
        typer.Option("--output", "-o", help="Save as .md, .json or .txt. Repeatable."),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    as_json: Json = False,
) -> None:
    """Say what got faster or slower, and how crossovers moved.

    Example: perfkit compare old.json new.json --fail-above 10%

    With repeated runs: perfkit compare 'old-*.json' 'new-*.json'
    """
    from perfkit._machine.files import write_atomically
    from perfkit._results import comparison
    from perfkit._results.sheet import markdown_text

    if markdown and as_json:
        raise ValueError("give --markdown or --json, not both; -o saves the other")
    limit = None if fail_above is None else _fraction(fail_above)
    old, new = _matching(before), _matching(after)
    if len(old + new) > 2 and (twice := set(old) & set(new)):
        raise ValueError(f"{min(twice)} is on both sides; narrow the patterns")
    targets = checked_outputs(output, (".md", ".json", ".txt"), old + new)
    found = comparison.compare(old, new, **load_options(size, where))
    document, gate, failures = found.to_dict(), "", []
    if limit is not None:
        failures = found.regressions(limit)
        document |= {"fail_above": limit, "regressions": list(map(comparison.as_fields, failures))}
        gate = _gate(failures, limit)
    texts = {
        ".json": json.dumps(document, indent=2) + "\n",
        ".md": found.to_markdown() + f"\n{markdown_text(gate)}\n" * bool(gate),
        ".txt": f"{found!r}\n" + f"{gate}\n" * bool(gate),
    }
    for file in targets:
        write_atomically(file, texts[file.suffix.lower()].encode("utf-8", "backslashreplace"))
    print(texts[".json" if as_json else ".md" if markdown else ".txt"], end="")
    if failures:
        raise typer.Exit(1)


def _gate(failures: Sequence[Any], limit: float) -> str:
    from perfkit._results.units import format_size, join_words

    if not failures:
        return f"Passed: no interval lies wholly above +{100 * limit:g}%."
    reasons = []
    for reason, is_lost in (
        ("no longer runs", True),
        (f"slower by more than {100 * limit:g}%", False),
    ):
        names = [
            f"{row.label!r} " + ("overall" if row.size is None else f"at {format_size(row.size)}")
            for row in sorted(failures, key=lambda row: row.size is not None)
            if (row.outcome == "failed") == is_lost
        ]
        if len(names) > 3:
            names[3:] = [f"{len(names) - 3} more"]
        reasons += [f"{reason}: {join_words(names)}"] * bool(names)
    return f"Failed: {'; '.join(reasons)}."


def _fraction(text: str) -> float:
    """The sign is required: a bare 10 or 0.1 could mean either, and a lax gate goes unnoticed."""
    match = re.fullmatch(r"\s*\+?(\d{1,9}(?:\.\d*)?|\.\d+)\s*%\s*", text)
    if not match:
        raise ValueError(f"--fail-above takes a percentage such as 10%, got {text!r}")
    return float(match[1]) / 100


def _matching(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser()
    if path.exists() or not glob.has_magic(pattern):
        return [path]
    if found := sorted(glob.glob(str(path))):  # noqa: PTH207 (Path.glob takes no absolute pattern)
        return list(map(Path, found))
    raise FileNotFoundError(f"no file matches {pattern}")
