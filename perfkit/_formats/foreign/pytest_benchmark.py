"""pytest-benchmark's JSON."""

import math

from perfkit._formats.fields import Fields
from perfkit._formats.foreign.records import Record, Report, stated
from perfkit._formats.source import Source
from perfkit._machine.facts import Machine
from perfkit._results import Samples


def read(source: Source) -> Report | None:
    content = source.json
    if not isinstance(content, dict) or not {"machine_info", "benchmarks"} <= content.keys():
        return None
    info = Fields(content).child("machine_info")
    cpu = info.child("cpu", "object?")
    machine = Machine(
        host=info.remark("node"),
        cpu=cpu.remark("brand_raw") or cpu.remark("brand"),
        cores=cpu.one("count", "whole number?") or 0,
        system=f"{info.remark('system')} {info.remark('machine')}".strip(),
    )
    report = Report(machine=machine)
    for run in Fields(content).children("benchmarks"):
        stats = run.child("stats")
        if len(times := stats.many("data", "figure", "list?") or []) > 1 and min(times) > 0:
            samples = Samples(times, [0] * len(times))
        else:
            rounds = stats.one("rounds", "whole number")
            error = stats.one("stddev", "figure") / math.sqrt(rounds) if rounds > 1 else None
            samples = stated(stats.one("mean", "figure"), error)
            report.note_sample_count(rounds)
        parameters = {
            name: str(value) for name, value in run.child("params", "object?").values.items()
        }
        name = run.one("name", "text").partition("[")[0]
        report.records.append(Record(name, parameters, samples, run.remark("group")))
    return report
