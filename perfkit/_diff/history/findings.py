"""What a bisection has measured so far, kept in the cache so that it can go on."""

import hashlib
import json
import platform
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from perfkit._diff.history.search import Evidence, Gap
from perfkit._machine.files import cache_directory, write_atomically
from perfkit._results.comparing.changes import Change
from perfkit._results.comparing.line_changes import LineChange
from perfkit._results.stats.growth import Figure


@dataclass
class Findings:
    evidence: Evidence = field(default_factory=Evidence)
    failures: dict[str, str] = field(default_factory=dict)  # the first of each commit
    changes: dict[Gap, list[Change]] = field(default_factory=dict)  # every compared row's
    drifts: dict[Gap, list[Change]] = field(default_factory=dict)
    lines: dict[Gap, list[LineChange]] = field(default_factory=dict)

    def save(self, file: Path) -> None:
        def plain(by_gap: dict[Gap, list[Any]]) -> list[Any]:
            return [(gap, list(map(astuple, own))) for gap, own in by_gap.items()]

        compared = {row: list(own.items()) for row, own in self.evidence.compared.items()}
        tables = plain(self.changes), plain(self.drifts), plain(self.lines)
        with suppress(OSError):  # it only saves time
            file.parent.mkdir(parents=True, exist_ok=True)
            parts = [self.evidence.levels, compared, self.failures, *tables]
            write_atomically(file, json.dumps(parts).encode())


def file_for(*facts: object) -> Path:
    """Whatever may change the timings is among the facts."""
    text = repr([1, platform.node(), *facts])  # 1 is the version of the layout
    name = hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()[:24]
    return cache_directory() / "bisect" / f"{name}.json"


def loaded(file: Path) -> Findings:
    """Empty if there is no such file, or a damaged one."""

    def line(*fields: Any) -> LineChange:
        own: list[Any] = [Figure(*each) if isinstance(each, list) else each for each in fields]
        return LineChange(*own)

    def table(rows: Any, make: Any) -> dict[Gap, list[Any]]:
        return {Gap(*gap): [make(*each) for each in own] for gap, own in rows}

    with suppress(OSError, ValueError, TypeError, AttributeError):
        levels, compared, failures, changes, drifts, lines = json.loads(file.read_bytes())
        evidence = Evidence()
        evidence.levels |= {int(row): own for row, own in levels.items()}
        for row, own in compared.items():
            evidence.compared[int(row)] = {Gap(*gap): ratio for gap, ratio in own}
        tables = table(changes, Change), table(drifts, Change), table(lines, line)
        return Findings(evidence, dict(failures), *tables)
    return Findings()
