"""What the commands that read and write results share."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from perfkit._cli.output import print_json

Size = Annotated[
    str | None, typer.Option(metavar="NAME", help="The parameter that is the size, if unclear.")
]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="Keep only these benchmarks. May be repeated."),
]
Time = Annotated[
    list[str] | None,
    typer.Option(metavar="HEADING", help="A table's column of times, if unclear. May be repeated."),
]
Outputs = Annotated[
    list[Path] | None,
    typer.Option("--output", "-o", help="Save as .json, .csv, .html, .png or .svg. Repeatable."),
]


def key_values(option: str, pairs: Sequence[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in pairs or ():
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not key or not equals:
            raise ValueError(f"{option} takes KEY=VALUE, got {pair!r}")
        if key in found:
            raise ValueError(f"{option} gives {key} twice")
        found[key] = value
    return found


def load_options(size: str | None, where: Sequence[str] | None, time: Any) -> dict[str, Any]:
    return {"size": size, "where": key_values("--where", where), "time": time}


def checked_outputs(
    paths: Sequence[Path] | None, suffixes: Sequence[str], inputs: Sequence[Path] = ()
) -> list[Path]:
    """Refuse now what could not be written after minutes of measuring."""
    # Absolute, since the user's own code may change the working directory.
    files = [path.expanduser().absolute() for path in paths or ()]
    sources = [source for path in inputs if (source := path.expanduser()).exists()]
    for file in files:
        folder = file.resolve().parent
        if file.suffix.lower() not in suffixes:
            cause = f"the name must end in one of {', '.join(suffixes)}"
        elif file.is_dir():
            cause = "it is a folder"
        elif not folder.is_dir():
            cause = f"there is no folder {folder}"
        elif not os.access(folder, os.W_OK):
            cause = f"{folder} is not writable"
        elif file.exists() and any(map(file.samefile, sources)):
            cause = "it is one of the inputs"
        else:
            continue
        raise ValueError(f"cannot save {file}: {cause}")
    return files


def deliver(found: Any, files: Sequence[Path], as_json: bool) -> None:
    """Save first and print in any case, so that neither failure loses the measurements."""
    from perfkit._machine.text import one_line

    several = isinstance(found, list)
    results = found if several else [found]
    try:
        for file in files:
            for number, result in enumerate(results, 1):
                result.save(file.with_stem(f"{file.stem}-{number}") if several else file)
    finally:
        if as_json:
            print_json(list(map(_document, results)) if several else _document(found))
        else:
            text = "\n\n".join(map(repr, results))
            print("\n".join(map(one_line, text.split("\n"))))


def _document(result: Any) -> dict[str, Any]:
    """The saved form, which loads again, and the answers."""
    from perfkit._formats import own_json
    from perfkit._results import Result
    from perfkit._results.cases import Cases

    answers = {"verdict": result.verdict} if hasattr(result, "verdict") else {}
    if isinstance(result, Result):
        answers["crossovers"] = list(map(asdict, result.crossovers()))
        answers["cliffs"] = [
            {name: value for name, value in asdict(cliff).items() if not name.startswith("_")}
            for cliff in result.cliffs()
        ]
    elif isinstance(result, Cases):
        answers["disagreements"] = list(map(asdict, result.disagreements()))
    return {**json.loads(own_json.write(result)), **answers}
