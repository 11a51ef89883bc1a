"""The output of `go test -bench`."""

import re

from perfkit._formats.foreign.records import Record, Report, split_name, stated
from perfkit._formats.source import Source
from perfkit._machine.facts import Machine

_RESULT = re.compile(r"\s*Benchmark(\S*?)(?:-(\d+))?\s+\d+\s+(?:.*\s)?(\S+)\sns/op\b")
_FACT = re.compile(r"\s*(goos|goarch|cpu|pkg): (.+)")


def read(source: Source) -> Report | None:
    if "ns/op" not in source.text:
        return None
    facts: dict[str, str] = {}
    found = []
    report = Report()
    for number, line in enumerate(source.text.splitlines(), 1):
        if fact := _FACT.match(line):
            facts[fact[1]] = fact[2].strip()
        elif match := _RESULT.match(line[:2000]):
            if not re.fullmatch(r"\d+\.?\d*(e[+-]?\d+)?", match[3]):
                raise ValueError(f"at line {number}, {match[3]!r} is not a time as Go prints it")
            found.append((match, dict(facts)))
        elif "ns/op" in line and re.match(r"\s*(Benchmark|\d+\s)", line):
            report.warn(
                "left out",
                f"Line {number} was left out, as other output is mixed into it. "
                "Keep the benchmark from printing.",
            )
    if not found:
        return None
    endings = {match[2] for match, _ in found}
    for match, setting in found:
        parts = match[1].removeprefix("_").split("/")
        name, parameters, group = split_name([parts[0] or "Benchmark", *parts[1:]])
        parameters = {**setting, "procs": match[2] or "1", **parameters}
        seconds = stated(float(match[3]) * 1e-9)
        report.records.append(Record(name, parameters, seconds, group, repeats=True))
    report.machine = Machine(
        cpu=facts.get("cpu", ""),
        threads=int(endings.pop() or 1) if len(endings) == 1 else 0,
        system=f"{facts.get('goos', '')} {facts.get('goarch', '')}".strip(),
    )
    return report
