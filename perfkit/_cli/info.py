"""`perfkit info`."""

from dataclasses import asdict
from typing import Annotated, Any

import typer

import perfkit as pk
from perfkit._cli.output import Json, Threads, print_json
from perfkit._machine.missing_numba import is_about_numba


def info(
    dtype: Annotated[
        list[str] | None, typer.Option(help="May be repeated.", show_default="float32, float64")
    ] = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Print the machine, the backends and the rules in force.

    Example: perfkit info --dtype float32 --threads 2
    """
    from perfkit._machine.facts import this_machine
    from perfkit._machine.files import cache_directory
    from perfkit._results.wording.sheet import Sheet
    from perfkit._rules.store import own_path

    operations, why_none = _operations()
    known = sorted({name for operation in operations for name in operation.dtypes})
    if operations and (unknown := [name for name in dtype or () if name not in known]):
        raise ValueError(f"there are no rules for {unknown[0]!r}; there are {', '.join(known)}")
    if threads is not None:
        pk.set_num_threads(threads)
    machine, stored, functions = this_machine(), own_path(), own_path(of_functions=True)
    peers = {name: peer for op in operations for name, peer in op.backends.items()}
    missing = {name: peers[name].missing() for name in sorted(peers)}
    rules = [
        (operation.name, name, pk.thresholds.get(operation.name, name))
        for operation in operations
        for name in operation.dtypes
        if name in (dtype or ("float32", "float64"))
    ]
    if as_json:
        print_json({
            "machine": asdict(machine),
            "kernels": {"available": not why_none, "reason": why_none},
            "backends": {k: {"available": not why, "reason": why} for k, why in missing.items()},
            "rules": [
                {"operation": op, "dtype": name, "rule": rule, "source": rule.source}
                for op, name, rule in rules
            ],
            "paths": {"rules": stored, "functions": functions, "cache": cache_directory()},
        })  # fmt: skip
        return
    facts = [
        ["machine", f"{machine.host}, {machine}"],
        ["system", f"{machine.system}, {machine.cores} usable cores"],
        ["versions", ", ".join(f"{name} {number}" for name, number in machine.versions.items())],
        ["stored rules", str(stored) if stored.exists() else "none; `perfkit tune` measures them"],
        ["rules of your functions", str(functions) if functions.exists() else "none"],
        ["compiled code", str(cache_directory())],
    ]
    if why_none:
        print(Sheet(facts), why_none, sep="\n\n")
        return
    backends = [["backend", "state"], *([k, why or "available"] for k, why in missing.items())]
    lines = [["operation", "dtype", "source", "rule (by work)"]]
    lines += [[op, name, rule.source, str(rule)] for op, name, rule in rules]
    print(Sheet(facts), Sheet(backends), Sheet(lines), sep="\n\n")


def _operations() -> tuple[list[Any], str | None]:
    """All of them; or none, and why."""
    try:
        from perfkit._ops.registry import OPERATIONS
    except ImportError as error:
        if not is_about_numba(error):
            raise
        return [], str(error)
    return list(OPERATIONS.values()), None
