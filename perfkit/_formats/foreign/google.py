"""Google Benchmark's JSON."""

import math
import re

from perfkit._formats.fields import Fields
from perfkit._formats.foreign.records import Record, Report, in_seconds, split_name, stated
from perfkit._formats.source import Source
from perfkit._machine.facts import Machine
from perfkit._results import Samples

_AGGREGATE = re.compile(r"(.+)_(mean|median|stddev|cv|BigO|RMS)")
_SETTING = re.compile(r"(real|manual|process)_time|(repeats|iterations|min_(warmup_)?time):.*")


def read(source: Source) -> Report | None:
    content = source.json
    if not isinstance(content, dict) or not {"context", "benchmarks"} <= content.keys():
        return None
    context, runs = Fields(content).child("context"), Fields(content).children("benchmarks")
    host, cores = context.remark("host_name"), context.one("num_cpus", "whole number?") or 0
    report = Report(machine=Machine(host=host, cores=cores))
    if context.values.get("cpu_scaling_enabled"):
        report.warn("noise", "CPU scaling was on, which adds noise. Fix the CPU's frequency.")
    names = {run.one("name", "text") for run in runs}
    measured, summaries = set(), dict[str, dict[str, Fields]]()
    for run in runs:
        name, kind = run.one("name", "text"), run.one("run_type", "text?")
        # Old files do not mark aggregates, and a benchmark may itself be called BM_mean.
        old = None if kind else _AGGREGATE.fullmatch(name)
        if kind == "aggregate":
            summary = summaries.setdefault(run.one("run_name", "text"), {})
            summary[run.one("aggregate_name", "text")] = run
        elif old and names & {f"{old[1]}_stddev", f"{old[1]}_BigO"}:
            summaries.setdefault(old[1], {})[old[2]] = run
        else:
            failed = any(run.one(key, "true or false?") for key in ("error_occurred", "skipped"))
            report.records.append(_record(name, Samples() if failed else stated(_seconds(run))))
            measured.add(name)
    for name, summary in summaries.items():
        if name not in measured and "mean" in summary:
            count, error = summary["mean"].one("repetitions", "whole number?") or 0, None
            if count > 1 and "stddev" in summary:
                error = _seconds(summary["stddev"]) / math.sqrt(count)
                report.note_sample_count(count)
            report.records.append(_record(name, stated(_seconds(summary["mean"]), error)))
    return report


def _seconds(run: Fields) -> float:
    return in_seconds(run.one("real_time", "figure"), run.one("time_unit", "text?") or "ns")


def _record(path: str, samples: Samples) -> Record:
    first, *rest = path.split("/")
    name, parameters, group = split_name([first, *(p for p in rest if not _SETTING.fullmatch(p))])
    return Record(name, parameters, samples, group, repeats=samples.error is None)
