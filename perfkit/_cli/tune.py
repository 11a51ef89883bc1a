"""`perfkit tune`."""

import importlib
import sys
from contextlib import nullcontext, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import perfkit as pk
from perfkit._cli.output import Json, Threads, print_json

_DTYPES = ("float32", "float64")
_FOR_FUNCTIONS = "For module:function."


def tune(
    ops: Annotated[
        list[str] | None,
        typer.Argument(help="Operations, by default all. Or module:function, or file.py:function."),
    ] = None,
    dtype: Annotated[list[str] | None, typer.Option(help="May be repeated.")] = None,
    budget: Annotated[
        float, typer.Option(help="Seconds, not counting perfkit's compilation.")
    ] = 60,
    save: Annotated[bool, typer.Option(help="Store the rules for this machine.")] = True,
    threads: Threads = None,
    as_json: Json = False,
    isolate: Annotated[
        bool, typer.Option("--isolate", help=f"Survive a crash or a hang. {_FOR_FUNCTIONS}")
    ] = False,
    processes: Annotated[
        int | None, typer.Option(help=f"Confirm in this many new processes. {_FOR_FUNCTIONS}")
    ] = None,
    max_branches: Annotated[
        int | None, typer.Option(help=f"The most branches of the rule. {_FOR_FUNCTIONS}")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(help=f"Regret to accept for a smaller rule. {_FOR_FUNCTIONS}")
    ] = None,
    compile: Annotated[
        bool, typer.Option("--compile", help="Only compile the operations' kernels ahead.")
    ] = False,
) -> None:
    """Measure this machine, and store the rules that show a gain.

    Example: perfkit tune add sigmoid --dtype float32 --budget 10

    Your own @perfkit.tunable: perfkit tune geometry:distances --budget 30
    """
    if threads is not None:
        pk.set_num_threads(threads)
    given = {"processes": processes, "max_branches": max_branches, "tolerance": tolerance}
    options = {name: value for name, value in given.items() if value is not None}
    options |= {"isolate": True} if isolate else {}
    if any(":" in name or name.endswith(".py") for name in ops or ()):
        if dtype or compile:
            flag = "--dtype" if dtype else "--compile"
            raise ValueError(f"{flag} is for perfkit's operations, not for a function")
        interrupted = _tune_functions(ops or [], budget, save, options, as_json)
    elif options:
        flag = next(iter(options)).replace("_", "-")
        raise ValueError(f"--{flag} is for a function, named as module:function")
    elif compile:
        _compile(ops, dtype, as_json)
        return
    else:
        interrupted = _tune_operations(ops, dtype, budget, save, as_json)
    if interrupted:
        raise typer.Exit(130)


def _compile(ops: Any, dtypes: Any, as_json: bool) -> None:
    from perfkit._machine.files import cache_directory
    from perfkit._op_tuning.compiling import compile_ahead
    from perfkit._op_tuning.tuning import subjects_of

    count = compile_ahead(subjects_of(ops or None, dtypes or _DTYPES))
    if as_json:
        print_json({"compiled": count, "path": cache_directory()})
    else:
        print(f"The kernels are compiled, in {cache_directory()}.")


def _tune_operations(ops: Any, dtypes: Any, budget: float, save: bool, as_json: bool) -> bool:
    tuning = pk.tune(ops or None, budget, save, dtypes=dtypes or _DTYPES)
    if as_json:
        fields = (
            "operation",
            "dtype",
            "rule",
            "interval",
            "gains",
            "doubt",
            "replaced",
            "decision",
        )
        rules = [
            {name: getattr(row, name) for name in fields}
            | {"wake": row.rule.wake, "gain": asdict(row.gain), "branches": row.rule.branches}
            for row in tuning.rows
        ]
        print_json({"rules": rules, "warnings": tuning.warnings, "path": tuning.path})
    else:
        print(tuning)
    return tuning.interrupted


def _tune_functions(
    targets: list[str], budget: float, save: bool, options: dict[str, Any], as_json: bool
) -> bool:
    from perfkit._rules.store import encode_branch

    reports = []
    # What the measured code prints must not end up inside the JSON.
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        for function in [_imported(target) for target in targets]:
            reports.append(function.tune(budget / len(targets), save, **options))
            if not as_json:
                print(reports[-1])
            if reports[-1].interrupted:
                break
    if as_json:
        fields = ("name", "decision", "dropped", "warnings", "path")
        functions = [
            {name: getattr(each, name) for name in fields}
            | {"gain": asdict(each.gain), "rule": encode_branch(each.rule)}
            for report in reports
            for each in report._distinct()
        ]
        print_json({"functions": functions})
    return bool(reports[-1].interrupted)


def _imported(target: str) -> Any:
    """A file is imported under the name that a program would use, since that names its rule."""
    from perfkit._tuning.tunable import Tunable

    module, _, name = target.rpartition(":")
    if not module or not name:
        raise ValueError(f"name a function as module:function, with no operations; got {target!r}")
    folder = Path.cwd()
    if module.endswith(".py"):
        file = Path(module).expanduser().resolve()
        if not file.is_file():
            raise FileNotFoundError(f"there is no file {file}")
        folder = next(each for each in file.parents if not (each / "__init__.py").exists())
        module = ".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
    sys.path.insert(0, str(folder))
    sys.argv = [module]
    found: Any = importlib.import_module(module)
    for part in name.split("."):
        if not hasattr(found, part):
            own = [key for key, value in vars(found).items() if isinstance(value, Tunable)]
            raise ValueError(
                f"{module} has no {name!r}; its tunables are {', '.join(own) or 'none'}"
            )
        found = getattr(found, part)
    if not isinstance(found, Tunable):
        raise TypeError(f"{target} is not tunable: decorate it with @perfkit.tunable(...)")
    return found
