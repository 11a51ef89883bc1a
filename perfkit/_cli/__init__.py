"""The `perfkit` command."""

import io
import os
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any

import typer

from perfkit._cli import bisect, compare, diff, info, lab, profile, race, show, sweep, tune

# Errors whose message says it all; any other is named by its type too.
_EXPECTED = (ValueError, TypeError, OSError, ImportError, RuntimeError, MemoryError)


def _reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Typer would turn some failures into exit code 1, which is kept for a regression."""

    @wraps(command)
    def run(**arguments: Any) -> None:
        try:
            try:
                command(**arguments)
            finally:
                if sys.stdout is not None:
                    sys.stdout.flush()
        except typer.Exit:
            raise
        except KeyboardInterrupt:
            raise typer.Exit(130) from None
        except BrokenPipeError:
            # Python flushes again as it exits, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(141) from None
        except Exception as error:
            if os.environ.get("PERFKIT_TRACEBACK"):
                raise
            kind = "" if isinstance(error, _EXPECTED) and str(error) else type(error).__name__
            print("perfkit", *filter(None, [kind, str(error)]), sep=": ", file=sys.stderr)
            raise typer.Exit(2) from None

    return run


app = typer.Typer(
    help="Find where implementations cross over, tune the threshold, and dispatch by it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    sweep.sweep,
    profile.profile,
    show.show,
    compare.compare,
    diff.diff,
    bisect.bisect,
    tune.tune,
    race.race,
    info.info,
):
    app.command(cls=diff.WithTwoSides if _command is diff.diff else None)(_reporting(_command))
app.command(context_settings={"ignore_unknown_options": True})(_reporting(lab.lab))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every encoding has the µ of µs
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="perfkit")
