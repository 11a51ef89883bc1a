"""The `%%sweep` cell magic."""

import argparse
import keyword
import re
import shlex
import sys
import traceback
from dataclasses import replace
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.display import display

from perfkit._measure import MismatchError, sizes, sweep
from perfkit._measure.profiling.profiling import profile
from perfkit._results import Result, ResultWarning
from perfkit._results.profiles.profile import Profile
from perfkit._widgets import threshold_text
from perfkit._widgets.magic_cell import FILE, compiled

_DEFAULT_RANGE = (10, 100_000)
_OPTIONS = {name: f"--{name} {{}}" for name in ("budget", "processes", "over")}
_SHARED = ("xlabel", "title", "max_time", "threads", "budget", "processes", "over", "gc")
_ABOUT = """Compare statements over a range of n, and find where the fastest one changes.

    %%sweep 10 1e5 -v result
    x = np.random.default_rng(0).random(n)
    ---
    builtin: sum(x)
    numpy: x.sum()

The lines above --- are setup, and are not timed. Below it, each statement is one kernel, with an
optional label. Indent several lines under a label to time them together.
"""


Found = Result | Profile


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. For help, run: %%sweep?")


def _parser() -> _Parser:
    parser = _Parser(
        "%%sweep",
        description=_ABOUT,
        add_help=False,
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("range", nargs="*", help="START STOP, or one size; 10 100000 by default")
    add("-n", "--sizes", metavar="EXPRESSION", help="the sizes, in place of START STOP")
    add("-b", "--budget", type=float, metavar="SECONDS", help="for the whole sweep")
    add("-t", "--threads", type=int, help="the thread count")
    add("-p", "--processes", type=int, help="share the sweep among this many new processes")
    add("--over", type=float, metavar="SECONDS", help="spread them over this much time")
    add("-o", dest="returns", action="store_true", help="return the result")
    add("-v", dest="variable", metavar="NAME", help="store the result in this variable")
    add("-q", dest="quiet", action="store_true", help="show neither progress nor the result")
    add("--max-time", type=float, metavar="SECONDS", help="drop a statement once it takes this")
    add("--work", metavar="EXPRESSION", help="the number that your code tests, in terms of n")
    add("--no-check", action="store_true", help="do not compare the statements' results")
    add(
        "--gc", action=argparse.BooleanOptionalAction, help="time with the garbage collector or not"
    )
    add("--profile", action="store_true", help="run the statements as one, and find the slow line")
    add("--title", help="for the plot")
    add("--xlabel", default="n", help="for the plot")
    return parser


def register(shell: Any) -> None:
    def magic(line: str, cell: str) -> Found | None:
        return run_cell(line, cell, shell.user_ns)

    magic.__doc__ = _parser().format_help()
    shell.register_magic_function(magic, "cell", "sweep")


def run_cell(line: str, cell: str, namespace: dict[str, Any]) -> Found | None:
    try:
        options = _parser().parse_intermixed_args(shlex.split(line))
        name = options.variable
        if name is not None and (not name.isidentifier() or keyword.iskeyword(name)):
            raise ValueError(f"-v needs the name of a variable, got {name!r}")
        n_range = _sizes(options, namespace)
        work = options.work and eval(f"lambda n: ({options.work})", namespace)
        setup, kernels = compiled(cell, namespace, options.profile)
    except SyntaxError as error:
        where = f"line {error.lineno} of the cell" if error.filename == FILE else repr(line)
        raise UsageError(f"{where}: {error.msg}") from None
    except ValueError as error:
        raise UsageError(str(error)) from None
    shared: dict[str, Any] = {name: getattr(options, name) for name in _SHARED}
    shared["show_progress"] = not options.quiet
    try:
        result: Found
        if options.profile:
            result = profile(kernels["the cell"], n_range, setup, **shared)
        else:
            check = not options.no_check
            result = sweep(kernels, n_range, setup, equality_check=check, work=work, **shared)
    except MismatchError as error:
        found, kept = str(error).partition(" If that is expected")[0], error.result
        if kept is not None and any(map(any, kept.samples)):
            ending = ResultWarning("This is only a part, since two answers differ.", "interrupted")
            kept = replace(kept, interrupted=True, warnings=(ending, *kept.warnings))
            _hand_over(kept, name, namespace, not options.quiet)
        raise UsageError(f"{found} If that is expected, add --no-check.") from None
    except Exception as error:
        # A worker's traceback arrives as text.
        lines = re.findall(f'"{FILE}", line (\\d+)', "".join(traceback.format_exception(error)))
        where = f"line {lines[-1]} of the cell: {type(error).__name__}: " if lines else ""
        raise UsageError(f"{where}{error}") from None
    # The notebook shows what is returned.
    _hand_over(result, name, namespace, not (options.quiet or options.returns))
    return result if options.returns else None


def _hand_over(result: Found, name: str | None, namespace: dict[str, Any], shows: bool) -> None:
    vars(result)["_options"] = _OPTIONS
    earlier = namespace.get(name or "")
    if result.interrupted and isinstance(earlier, Found) and not earlier.interrupted:
        print(f"This sweep did not finish, so {name} keeps its earlier result.", file=sys.stderr)
    elif name is not None:
        namespace[name] = result
    if shows and (isinstance(result, Profile) or any(map(any, result.samples))):
        display(result)  # type: ignore[no-untyped-call]


def _sizes(options: argparse.Namespace, namespace: dict[str, Any]) -> Any:
    if options.sizes is not None:
        if options.range:
            raise ValueError("give START STOP or --sizes, not both")
        try:
            return eval(options.sizes, namespace)
        except SyntaxError:
            raise
        except Exception as error:
            raise ValueError(f"in --sizes: {type(error).__name__}: {error}") from None
    if len(options.range) > 2:
        raise ValueError('give START STOP, or list the sizes as --sizes "[10, 100, 1000]"')
    ends = [threshold_text.parse(each, "a size") for each in options.range]
    return ends if len(ends) == 1 else sizes(*ends or _DEFAULT_RANGE)
