"""pytest-benchmark's JSON."""

import re
from dataclasses import replace

from perfkit._formats.fields import Fields
from perfkit._formats.foreign.names import as_number, plain_value
from perfkit._formats.foreign.records import Record, Report, are_samples, one_visit
from perfkit._formats.source import Source
from perfkit._machine.facts import Machine

_OBJECT = "UNSERIALIZABLE["


def read(source: Source) -> Report | None:
    if not source.has_keys("machine_info", "benchmarks"):
        return None
    info = Fields(source.json).child("machine_info")
    cpu = info.child("cpu", "object?")
    machine = Machine(
        host=info.remark("node"),
        cpu=cpu.remark("brand_raw") or cpu.remark("brand"),
        cores=cpu.one("count", "whole number?") or 0,
        system=f"{info.remark('system')} {info.remark('machine')}".strip(),
    )
    report, runs = Report(machine=machine), Fields(source.json).children("benchmarks")
    for run, name in zip(runs, _names(runs), strict=True):
        stats = run.child("stats")
        if are_samples(times := stats.many("data", "figure", "list?") or []):
            samples = one_visit(times)
        else:
            rounds = stats.one("rounds", "whole number")
            deviation = stats.one("stddev", "figure") if rounds > 1 else None
            samples = report.mean_of(stats.one("mean", "figure"), deviation, rounds)
        parameters = {k: _plain(str(v)) for k, v in run.child("params", "object?").values.items()}
        report.records.append(Record(name, parameters, samples, run.remark("group")))
    ids = [run.one("name", "text").partition("[")[2].removesuffix("]") for run in runs]
    return replace(report, records=_with_objects_named(report.records, ids))


def _plain(value: str) -> str:
    """NumPy's integers are saved as objects."""
    inner = plain_value(value.removeprefix(_OBJECT)[:-1])
    return inner if value.startswith(_OBJECT) and as_number(inner) is not None else value


def id_parts(test_id: str) -> list[str]:
    """pytest joins them with dashes, which also stand in -1 and 1e-05."""
    return re.split(r"(?<=[^-])(?<!\de)-", test_id) if test_id else []


def _names(runs: list[Fields]) -> list[str]:
    """Each test's name, with its class or file if another test is called the same."""
    paths = [
        (*run.remark("fullname").partition("[")[0].split("::")[:-1], name.partition("[")[0])
        for run in runs
        for name in [run.one("name", "text")]
    ]
    namesakes: dict[str, set[tuple[str, ...]]] = {}
    for path in paths:
        namesakes.setdefault(path[-1], set()).add(path)
    lengths = {
        name: next(n for n in (1, 2, None) if not n or len({p[-n:] for p in own}) == len(own))
        for name, own in namesakes.items()
    }
    return ["::".join(path[-(lengths[path[-1]] or len(path)) :]) for path in paths]


def _with_objects_named(records: list[Record], ids: list[str]) -> list[Record]:
    """A function or object is saved with its address. Its name is what all of its ids share."""
    shared: dict[tuple[str, str, str], list[str]] = {}
    for record, test_id in zip(records, ids, strict=True):
        given = record.parameters
        others = {as_number(value) or value for value in given.values()}
        parts = [part for part in id_parts(test_id) if (as_number(part) or part) not in others]
        for key, value in given.items():
            if value.startswith(_OBJECT):
                seen = shared.get((record.name, key, value), parts)
                shared[record.name, key, value] = [part for part in seen if part in parts]
    names: dict[tuple[str, str, str], str] = {}
    uses: dict[tuple[str, str, str], int] = {}
    for (test, key, value), parts in shared.items():
        name = "-".join(parts) or re.sub(r" at 0x\w+", "", value[len(_OBJECT) : -1])
        count = uses[test, key, name] = uses.get((test, key, name), 0) + 1
        names[test, key, value] = name if count == 1 else f"{name} ({count})"  # as for lambdas
    return [
        replace(r, parameters={k: names.get((r.name, k, v), v) for k, v in r.parameters.items()})
        for r in records
    ]
