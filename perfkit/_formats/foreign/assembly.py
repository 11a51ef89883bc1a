"""Records become a result: filter them, find the size, and label whatever else differs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from perfkit._formats.foreign.names import as_number, some
from perfkit._formats.foreign.records import Record, Report
from perfkit._formats.foreign.sizes import (
    FROM_NAME,
    find_size,
    values_of,
    with_sizes_from_names,
)
from perfkit._formats.limits import MOST_CELLS, MOST_KERNELS, too_many
from perfkit._formats.source import Asked
from perfkit._machine.facts import Machine
from perfkit._machine.privacy import names_host, without_home
from perfkit._results import Result, ResultWarning, Samples

_Rows = list[tuple[str, Record]]  # each record with the name of its file
_Cells = dict[tuple[str, float], list[Record]]
# Beside the parameters, these may tell records apart.
_NAME, _GROUP, _GROUP_ALONE = ("name",), ("group",), ("group alone",)


class Selection(NamedTuple):
    """The rows of one result, each with its size."""

    rows: _Rows
    size: str | None
    sizes: list[float]
    whole: Report
    machines: list[Machine]


def select(reports: Mapping[Path, Report], asked: Asked) -> Selection:
    whole, rows = Report(), []
    for file, (path, report) in zip(_file_names(reports), reports.items(), strict=True):
        rows += [(file, record) for record in report.records]
        whole.warnings += report.warnings
        whole.settings += report.settings
        lines = [f"line {number} ({text[:60]!r})" for number, text in report.unread.items()]
        whole.leave_out(f"as unreadable results in {path.name}", lines)
    for name, wanted in asked.where.items():
        rows = _matching(rows, name, wanted)
    rows, size = _with_size(rows, asked.size, whole)
    sizes = [as_number(record.parameters[size]) or 0 if size else 1 for _, record in rows]
    machines = [report.machine for report in reports.values() if report.machine != Machine()]
    return Selection(rows, size, sizes, whole, machines)


def assemble(selection: Selection, alike: Sequence[Selection]) -> Result:
    """Its labels say all that any of `alike` needs said, so that they match when compared."""
    rows, size, sizes, whole, machines = selection
    labels = _labels(rows, set().union(*map(_what_differs, alike)))
    kernels, n_range = list(dict.fromkeys(labels)), sorted(set(sizes))
    if len(kernels) > MOST_KERNELS or len(kernels) * len(n_range) > MOST_CELLS:
        error = too_many(f"{len(kernels):,} kernels at {len(n_range):,} sizes")
        raise ValueError(f"{error}; choose some with where=")
    if not any(record.samples for _, record in rows):
        raise ValueError("none of its benchmarks has a time")
    cells: _Cells = {}
    for label, n, (_, record) in zip(labels, sizes, rows, strict=True):
        cells.setdefault((label, n), []).append(record)
    _warn_of_failures(cells, whole)
    groups = [record.group for _, record in rows if record.group]
    if 1 < len(set(groups)) < len(kernels):
        whole.warn(
            "conditions",
            f"The groups {some(groups)} may do different work. "
            f"Compare within one, as in where={{'group': {groups[0]!r}}}.",
        )
    if len({(m.host, m.cpu, m.cores, m.system) for m in machines}) > 1:
        text = "The files come from different machines, which may explain a difference."
        whole.warn("conditions", text)
        machines = []
    return Result(
        kernels,
        n_range,
        [[_pooled(cells.get((k, n), []), k, n) for n in n_range] for k in kernels],
        xlabel="size" if size == "arg1" else size,
        warnings=dict.fromkeys(whole.warnings),
        machine=machines[0] if machines else None,
    )


def _with_size(rows: _Rows, asked: str | None, whole: Report) -> tuple[_Rows, str | None]:
    """The rows that have the size parameter, and its name."""
    files, records = [file for file, _ in rows], [record for _, record in rows]
    size = find_size(records, asked, whole.settings)
    if size is None and (split := with_sizes_from_names(records)):
        sized = [old.name for old, new in zip(records, split, strict=True) if old is not new]
        if joined := [name for name in sized if re.search(r"[^\W\d_]\d+$", name[-40:])]:
            whole.warn(
                "conditions", f"The numbers in names such as {joined[0]} were taken as sizes."
            )
        records, size = split, FROM_NAME
    rows = list(zip(files, records, strict=True))
    if size is None:
        return rows, None
    whole.leave_out(f"for having no {size}", [r.name for r in records if size not in r.parameters])
    return [row for row in rows if size in row[1].parameters], size


def _warn_of_failures(cells: _Cells, whole: Report) -> None:
    empty = [key for key, found in cells.items() if not all(r.samples for r in found)]
    failed = [key for key, found in cells.items() if any(r.failed_runs for r in found)]
    for kind, keys, text in (
        ("no time", empty, "Some times are missing or zero, and were skipped, for {}."),
        ("exit status", failed, "Some runs of {} ended with an error, and may have done no work."),
    ):
        if labels := list(dict.fromkeys(label for label, _ in keys)):
            sizes = {n for _, n in keys}
            whole.warnings.append(ResultWarning(text.format(some(labels)), kind, labels, sizes))


def _file_names(reports: Mapping[Path, Report]) -> list[str]:
    """They become labels, which are published. asv names its folders after the host."""
    hosts = [report.machine.host for report in reports.values()]
    for names in (
        [path.stem for path in reports],
        [f"{path.parent.name}/{path.stem}" for path in reports],
        [without_home(str(path)) for path in reports],
    ):
        if len(set(names)) == len(names) and not any(map(names_host, names, hosts)):
            return names
    return [f"file {number + 1}" for number in range(len(reports))]


def _matching(rows: _Rows, name: str, wanted: object) -> _Rows:
    fields = [{"name": r.name, "group": r.group, **r.parameters} for _, r in rows]
    if not (present := {each[name]: None for each in fields if name in each}):
        known = some([key for each in fields for key in each], 60)
        raise ValueError(f"where= names {name!r}, but the parameters are {known}")
    choices = set(map(str, wanted if isinstance(wanted, list | tuple | set | range) else [wanted]))
    # The exact spelling comes first, so that "3.10" does not bring 3.1 along.
    keys = set(map(_key, choices - present.keys()))
    values = {value for value in present if value in choices or _key(value) in keys}
    if not values:
        raise ValueError(f"no benchmark has {name}={wanted!r}; the values are {some(present, 20)}")
    return [row for row, each in zip(rows, fields, strict=True) if each.get(name) in values]


def _key(value: str) -> str | float:
    if (number := as_number(value)) is not None:
        return number
    return value.lower() if value.lower() in ("true", "false") else value


def _what_differs(selection: Selection) -> set[object]:
    """All that tells its records apart, but the size."""
    records, sizes, found = [record for _, record in selection.rows], selection.sizes, set[object]()
    for name, values in values_of(records).items():
        column = [record.parameters.get(name) for record in records]
        restates_size = len(set(zip(column, sizes, strict=True))) == len(values) == len(set(sizes))
        restates_size = restates_size and all(as_number(value) is not None for value in values)
        if name != selection.size and len(set(column)) > 1 and not restates_size:
            found.add(name)
    # A group for each size, which pytest's users like, must not split a kernel.
    grouped = {(r.group, r.name, n) for r, n in zip(records, sizes, strict=True)}
    differs = {
        _NAME: len({record.name for record in records}) > 1,
        _GROUP: len({record.group for record in records}) > 1,
        _GROUP_ALONE: len(grouped) > len({key[1:] for key in grouped}),
    }
    return found | set(filter(differs.get, differs))


def _labels(rows: _Rows, differs: set[object]) -> list[str]:
    records = [record for _, record in rows]
    differing = [name for name in values_of(records) if name in differs]
    several_names, groups_needed = _NAME in differs, _GROUP_ALONE in differs
    if _GROUP not in differs:
        records = [replace(r, name=r.name.removeprefix(r.group and f"{r.group}/")) for r in records]

    def label(record: Record) -> str:
        given = [(key, record.parameters[key]) for key in differing if key in record.parameters]
        prefix = f"{record.group}/" if groups_needed else ""
        if not several_names and len(differing) == len(given) == 1:
            value = given[0][1]
            if isinstance(_key(value), str) and _key(value) not in ("true", "false", ""):
                return prefix + value
        shown = [prefix + record.name] if several_names or groups_needed or not given else []
        return " ".join([*shown, *(f"{key}={value}" for key, value in given)])

    labels = list(map(label, records))
    pairs = list(zip([file for file, _ in rows], labels, strict=True))
    if len(set(pairs)) == len(set(labels)):
        return labels
    return [file for file, _ in pairs] if len(set(labels)) == 1 else list(map(": ".join, pairs))


def _pooled(records: list[Record], label: str, size: float) -> Samples:
    if len(records) == 1:
        return records[0].samples
    identities = {(r.repeat_of, r.name, frozenset(r.parameters.items())) for r in records}
    if len(identities) > 1 or any(record.repeat_of is None for record in records):
        raise ValueError(
            f"{label!r} appears {len(records)} times at size {size}, and nothing tells the runs "
            "apart; give them different names, or keep each in a file of its own"
        )
    return Samples(time for record in records for time in record.samples.seconds)
