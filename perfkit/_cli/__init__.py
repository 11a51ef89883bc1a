"""The `perfkit` command."""

import sys

import typer

from perfkit._cli import lab, race, tune

app = typer.Typer(
    help="Find where implementations cross over, tune the threshold, and dispatch by it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(tune.tune)
app.command()(race.race)
app.command(context_settings={"ignore_unknown_options": True})(lab.lab)


def main() -> None:
    try:
        app(prog_name="perfkit")
    except (ValueError, TypeError, OSError, ImportError, RuntimeError, MemoryError) as error:
        print(f"perfkit: {error or type(error).__name__}", file=sys.stderr)
        sys.exit(2)
