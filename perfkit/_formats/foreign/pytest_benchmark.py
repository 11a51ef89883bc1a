"""pytest-benchmark's JSON."""

import math

from perfkit._formats.foreign.records import Record, Report, stated
from perfkit._formats.source import Source
from perfkit._machine.facts import Machine
from perfkit._results import Samples


def read(source: Source) -> Report | None:
    content = source.json
    if not isinstance(content, dict) or not {"machine_info", "benchmarks"} <= content.keys():
        return None
    info = content["machine_info"]
    cpu = info.get("cpu") or {}
    machine = Machine(
        host=str(info.get("node", "")),
        cpu=str(cpu.get("brand_raw") or cpu.get("brand") or ""),
        cores=int(cpu.get("count") or 0),
        system=f"{info.get('system', '')} {info.get('machine', '')}".strip(),
    )
    report = Report(machine=machine)
    for run in content["benchmarks"]:
        stats = run["stats"]
        if len(times := stats.get("data") or []) > 1 and min(times) > 0:
            samples = Samples(times, [0] * len(times))
        else:
            rounds = stats["rounds"]
            error = stats["stddev"] / math.sqrt(rounds) if rounds > 1 else None
            samples = stated(stats["mean"], error)
            report.note_sample_count(rounds)
        parameters = {name: str(value) for name, value in (run.get("params") or {}).items()}
        name = run["name"].partition("[")[0]
        report.records.append(Record(name, parameters, samples, str(run.get("group") or "")))
    return report
