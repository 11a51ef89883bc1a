"""Records become a result: filter them, find the size, and label whatever else differs."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from perfkit._formats.foreign.records import Record, Report, as_number
from perfkit._machine.facts import Machine
from perfkit._results import Result, ResultWarning, Samples
from perfkit._results.units import join_words

MOST_KERNELS = 1000
MOST_CELLS = 200_000

_SIZE_NAME = re.compile(r"n|.*size.*|(.*[_ ])?(len|length|count|dim|elements|items|bytes)", re.I)
# These say how a benchmark ran, and are the size only when asked for.
_SETTINGS = (
    "procs",
    "threads",
    "IterationCount",
    "LaunchCount",
    "WarmupCount",
    "UnrollFactor",
    "InvocationCount",
    "Affinity",
)


def is_size_name(name: str) -> bool:
    return bool(_SIZE_NAME.fullmatch(name))


def assemble(
    reports: Mapping[Path, Report], size: str | None, where: Mapping[str, object]
) -> Result:
    warnings = [warning for report in reports.values() for warning in report.warnings]
    rows = [
        (file, record)
        for file, report in zip(_file_names(list(reports)), reports.values(), strict=True)
        for record in report.records
    ]
    for name, wanted in where.items():
        rows = _matching(rows, name, wanted)
    size = _size(_values([record for _, record in rows]), size)
    if size is None and (split := _sizes_from_names(rows)):
        rows, size = split, "number in the name"
    if size and (sizeless := [r.name for _, r in rows if size not in r.parameters]):
        text = f"Left out for having no {size}: {_some(sizeless)}."
        warnings.append(ResultWarning(text, "left out"))
        rows = [row for row in rows if size in row[1].parameters]
    records = [record for _, record in rows]
    sizes = [as_number(record.parameters[size]) or 0 if size else 1 for record in records]
    cells: dict[tuple[str, float], list[Record]] = {}
    labels = _labels(rows, size, sizes)
    for label, n, record in zip(labels, sizes, records, strict=True):
        cells.setdefault((label, n), []).append(record)
    kernels, n_range = list(dict.fromkeys(labels)), sorted(set(sizes))
    if len(kernels) > MOST_KERNELS or len(kernels) * len(n_range) > MOST_CELLS:
        raise ValueError(
            f"{len(kernels):,} kernels at {len(n_range):,} sizes pass the limit of "
            f"{MOST_KERNELS:,} kernels or {MOST_CELLS:,} cells; choose some with where="
        )
    if not any(record.samples for record in records):
        raise ValueError("none of its benchmarks has a time")
    if empty := [key for key, found in cells.items() if not all(r.samples for r in found)]:
        failed = list(dict.fromkeys(label for label, _ in empty))
        text = f"Some times are missing or zero, and were skipped, for {_some(failed)}."
        warnings.append(ResultWarning(text, "no time", failed, {n for _, n in empty}))
    groups = [record.group for record in records if record.group]
    if 1 < len(set(groups)) < len(kernels):
        text = (
            f"The groups {_some(groups)} may do different work. "
            f"Compare within one, as in where={{'group': {groups[0]!r}}}."
        )
        warnings.append(ResultWarning(text, "conditions"))
    machines = [report.machine for report in reports.values() if report.machine != Machine()]
    if len({(m.host, m.cpu, m.cores, m.system) for m in machines}) > 1:
        text = "The files come from different machines, which may explain a difference."
        warnings.append(ResultWarning(text, "conditions"))
        machines = []
    return Result(
        kernels,
        n_range,
        [[_pooled(cells.get((k, n), []), k, n) for n in n_range] for k in kernels],
        xlabel="size" if size == "arg1" else size,
        warnings=dict.fromkeys(warnings),
        machine=machines[0] if machines else None,
    )


def _file_names(paths: list[Path]) -> list[str]:
    for names in ([p.stem for p in paths], [f"{p.parent.name}/{p.stem}" for p in paths]):
        if len(set(names)) == len(paths):
            return names
    return list(map(str, paths))


def _values(records: list[Record]) -> dict[str, list[str]]:
    """The distinct values of each parameter."""
    values: dict[str, dict[str, None]] = {}
    for record in records:
        for name, value in record.parameters.items():
            values.setdefault(name, {})[value] = None
    return {name: list(each) for name, each in values.items()}


def _matching(
    rows: list[tuple[str, Record]], name: str, wanted: object
) -> list[tuple[str, Record]]:
    fields = [{"name": r.name, "group": r.group, **r.parameters} for _, r in rows]
    if not (present := [each[name] for each in fields if name in each]):
        known = _some([key for each in fields for key in each], 60)
        raise ValueError(f"where= names {name!r}, but the parameters are {known}")
    choices = wanted if isinstance(wanted, list | tuple | set | range) else [wanted]
    keys = {_key(str(choice)) for choice in choices}
    kept = [
        row
        for row, each in zip(rows, fields, strict=True)
        if name in each and _key(each[name]) in keys
    ]
    if not kept:
        raise ValueError(f"no benchmark has {name}={wanted!r}; the values are {_some(present, 20)}")
    return kept


def _key(value: str) -> str | float:
    if (number := as_number(value)) is not None:
        return number
    return value.lower() if value.lower() in ("true", "false") else value


def _size(values: dict[str, list[str]], asked: str | None) -> str | None:
    words = {name: [v for v in each if as_number(v) is None] for name, each in values.items()}
    numeric = [name for name in values if not words[name]]
    varying = [name for name in numeric if len(values[name]) > 1]

    def listed(names: list[str]) -> str:
        return join_words([f"{name} ({_some(values[name], 4)})" for name in names]) or "none"

    if asked is not None:
        if words.get(asked):
            raise ValueError(f"{asked} cannot be the size: {words[asked][0]!r} is not a number")
        if asked not in values:
            raise ValueError(f"size= names {asked!r}, but the candidates are {listed(numeric)}")
        return asked
    for name in filter(is_size_name, values):
        if 0 < len(words[name]) < len(values[name]):
            raise ValueError(
                f"{name} has the value {words[name][0]!r} among its numbers; correct it, "
                "or choose values with where="
            )
    varying = [name for name in varying if name not in _SETTINGS]
    named = [name for name in numeric if is_size_name(name) and name not in _SETTINGS]
    if not varying:
        named = named or [name for name in numeric if re.fullmatch(r"arg\d+", name)]
        return named[0] if len(named) == 1 else None
    if len(varying) == 1:
        is_switch = len(values[varying[0]]) == 2 and varying[0] not in [*named, "arg1"]
        return named[0] if is_switch and len(named) == 1 else varying[0]
    plain = [name for name in varying if name in named]
    # A parameter with more values than the one that is called a size leaves room for doubt.
    if len(plain) == 1 and len(values[plain[0]]) == max(len(values[name]) for name in varying):
        return plain[0]
    raise ValueError(
        f"the size could be any of {listed(varying)}; choose one with size={varying[0]!r}, "
        "and keep one value of another with where="
    )


def _sizes_from_names(rows: list[tuple[str, Record]]) -> list[tuple[str, Record]] | None:
    """Reads Fib10, Fib20 and Fib30 as sizes. Sha256 and Sha512 are too few to be a series."""
    split, series = [], dict[str, set[str]]()
    for file, record in rows:
        match = re.search(r"[_ -]?(?<!\d)(\d{1,18}(?:[kKMG]i?B?)?)$", record.name)
        if not match or not match.start():
            return None
        name, parameters = record.name[: match.start()], {"number in the name": match[1]}
        series.setdefault(name, set()).add(match[1])
        split.append((file, replace(record, name=name, parameters=record.parameters | parameters)))
    return split if min(map(len, series.values())) >= 3 else None


def _labels(rows: list[tuple[str, Record]], size: str | None, sizes: list[float]) -> list[str]:
    """A label for each record, which holds everything but the size that tells records apart."""
    records = [record for _, record in rows]
    differing = []
    for name, values in _values(records).items():
        column = [record.parameters.get(name) for record in records]
        restates_size = len(set(zip(column, sizes, strict=True))) == len(values) == len(set(sizes))
        restates_size &= all(as_number(value) is not None for value in values)
        if name != size and len(set(column)) > 1 and not restates_size:
            differing.append(name)
    if len({record.group for record in records}) == 1:
        records = [replace(r, name=r.name.removeprefix(f"{r.group}/")) for r in records]
    several_names = len({record.name for record in records}) > 1
    groups_needed = len({(r.group, r.name) for r in records}) > len({r.name for r in records})

    def label(record: Record) -> str:
        given = [(key, record.parameters[key]) for key in differing if key in record.parameters]
        if not several_names and len(differing) == len(given) == 1:
            value = given[0][1]
            if isinstance(_key(value), str) and _key(value) not in ("true", "false", ""):
                return f"{record.group}/" * groups_needed + value
        name = f"{record.group}/" * groups_needed + record.name
        shown = [name] if several_names or groups_needed or not given else []
        return " ".join([*shown, *(f"{key}={value}" for key, value in given)])

    labels = list(map(label, records))
    pairs = list(zip([file for file, _ in rows], labels, strict=True))
    if len(set(pairs)) == len(set(labels)):
        return labels
    return [file if len(set(labels)) == 1 else f"{file}: {text}" for file, text in pairs]


def _pooled(records: list[Record], label: str, size: float) -> Samples:
    if len(records) == 1:
        return records[0].samples
    if not all(record.repeats for record in records):
        raise ValueError(
            f"{label!r} appears {len(records)} times at size {size}, and nothing tells the runs "
            "apart; keep each run in a file of its own"
        )
    return Samples(time for record in records for time in record.samples.seconds)


def _some(words: list[str], most: int = 6) -> str:
    distinct = list(dict.fromkeys(words))
    more = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more
