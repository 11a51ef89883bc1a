"""One of the result files that airspeed velocity (asv) keeps for each commit and machine."""

import math
import re
from collections.abc import Iterator
from itertools import product
from typing import Any

from perfkit._formats.fields import Fields, checked, each_checked
from perfkit._formats.foreign.names import as_number, plain_value
from perfkit._formats.foreign.records import Record, Report, are_samples, one_visit, stated
from perfkit._formats.source import Source, read_source
from perfkit._machine.facts import Machine

_TIMED = re.compile(r"(.*\.)?(time(raw)?_|Time(raw)?[A-Z_])[^.]+")
_LIMITS = ("stats_ci_99_a", "stats_ci_99_b")
_ERRORS_IN_99 = 2 * 2.576


def read(source: Source) -> Report | None:
    if not source.has_keys("commit_hash", "results"):
        return None
    content = Fields(source.json)
    if (version := content.one("version", "whole number")) != 2:
        cure = "; convert it with `asv update`" if version < 2 else ""
        raise ValueError(f"it has asv's format {version}, and perfkit reads format 2{cure}")
    host, results = content.child("params"), content.child("results")
    cores = host.remark("num_cpu")
    report = Report(
        machine=Machine(
            host=host.remark("machine"),
            cpu=host.remark("cpu"),
            cores=int(cores) if re.fullmatch("[0-9]{1,6}", cores) else 0,
            system=host.remark("os"),
        )
    )
    columns, index, untimed = content.many("result_columns", "text"), _index(source), []
    for name in results.values:
        # asv leaves out the empty columns at the end.
        row = Fields(
            dict(zip(columns, results.one(name, "list"), strict=False)), results.name(name)
        )
        about = index.child(name, "object?")
        if _TIMED.fullmatch(name) or about.remark("unit") == "seconds":
            # The index describes today's code, whose parameters may be in another order.
            is_same = about.remark("version") == row.remark("version")
            names = about.many("param_names", "text", "list?") if is_same else None
            report.records += _records(name, row, names or [])
        else:
            untimed.append(name)
    report.leave_out("for not being times", untimed)
    return report


def _index(source: Source) -> Fields:
    """Only this file, one folder up, has the names of the parameters."""
    path = source.path.absolute().parent.parent / "benchmarks.json"
    if not (path.is_file() and source.path.with_name("machine.json").is_file()):
        return Fields({})
    try:
        return Fields(read_source(path).json)
    except ValueError as error:
        raise ValueError(f"in {path}, {error}") from None


def _records(benchmark: str, row: Fields, names: list[str]) -> Iterator[Record]:
    listed = row.one("params", "list?") or []
    axes = [list(map(plain_value, each_checked(axis, "text", row.place))) for axis in listed]
    count = math.prod(map(len, axes))

    def column(key: str, kind: str) -> list[Any]:
        values = row.many(key, kind, "list?")
        if values is not None and len(values) != count:
            raise ValueError(f"{row.name(key)} has {len(values)} entries for {count} combinations")
        return values or [None] * count

    if row.values.get("result") is None:  # it failed as a whole
        axes, count = [], 1
        row = Fields({})
    if len(names) != len(axes):
        # As in other tools' names, the numbers are arg1, arg2..., and the words name the kernel.
        numbered = [all(as_number(value) is not None for value in axis) for axis in axes]
        names = [f"arg{sum(numbered[: i + 1])}" if n else "" for i, n in enumerate(numbered)]
    figures = [column(key, "figure?") for key in ("result", *_LIMITS)]
    for values, raw, median, low, high in zip(
        product(*axes), column("samples", "list?"), *figures, strict=True
    ):
        times = [checked(time, "figure", row.name("samples")) for time in raw or ()]
        width = high - low if low is not None and high is not None else math.nan
        if are_samples(times):
            samples = one_visit(times)
        else:
            samples = stated(median or 0.0, width / _ERRORS_IN_99 if 0 < width < math.inf else None)
        pairs = list(zip(names, values, strict=True))
        name = "/".join([benchmark, *(value for key, value in pairs if not key)])
        yield Record(name, {key: value for key, value in pairs if key}, samples, benchmark)
