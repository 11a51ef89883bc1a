"""The options with which `sweep` and `diff` adjust a benchmark."""

import ast
from collections.abc import Sequence
from typing import Annotated, Any

import typer

import perfkit as pk
from perfkit._cli.files import key_values

Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="An option of the study or function."),
]
Select = Annotated[
    str | None,
    typer.Option("-k", "--select", metavar="TEXT", help="Only the benchmarks with this name."),
]
Sizes = Annotated[
    str | None, typer.Option(help="START:STOP or START:STOP:COUNT, or a list: 8,64,512.")
]


def parsed_settings(pairs: Sequence[str] | None) -> dict[str, Any]:
    return {key: _literal(text) for key, text in key_values("--set", pairs).items()}


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def parsed_sizes(text: str | None) -> Any:
    if text is None:
        return None
    try:
        numbers = [float(part) for part in text.split(":" if ":" in text else ",")]
    except ValueError:
        numbers = []
    if not numbers or text.count(":") > 2:
        raise ValueError(f"--sizes takes START:STOP, START:STOP:COUNT or A,B,C; got {text!r}")
    values: list[Any] = [int(number) if number.is_integer() else number for number in numbers]
    return pk.sizes(*values) if ":" in text else values
