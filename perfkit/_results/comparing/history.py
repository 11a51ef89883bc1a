"""What `bisect` returns."""

import base64
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from textwrap import shorten
from typing import Any

from perfkit._machine.files import write_atomically
from perfkit._machine.privacy import without_home
from perfkit._machine.services import serve
from perfkit._results.comparing.changes import Change
from perfkit._results.comparing.comparison import as_markdown, change_table, described, in_texts
from perfkit._results.comparing.line_changes import LineChange, line_table
from perfkit._results.warning import ResultWarning
from perfkit._results.wording.answer import Answer, merged
from perfkit._results.wording.sheet import Sheet, markdown_text
from perfkit._results.wording.units import format_size, some_of

SUFFIXES = (".md", ".json", ".txt", ".png", ".svg")
_MOST_NAMED = 5


@dataclass(frozen=True)
class Step:
    """A commit that was confirmed, on new timings, to differ from its parent.

    Attributes:
        commit, subject: Its full hash, and the first line of its message.
        parent: What it was compared with: its first parent, or the last commit that ran.
        changes: The rows that are slower or faster, as in a comparison, the largest first.
        skipped: The commits between the two, any of which may be the cause instead.
        lines: With `why`, those that gained or lost the time.
    """

    commit: str
    parent: str
    subject: str
    changes: tuple[Change, ...]
    skipped: tuple[str, ...]
    lines: tuple[LineChange, ...]


@dataclass(frozen=True)
class Drift:
    """The confirmed `changes` from commit `old` to `new`, which grew little by little."""

    old: str
    new: str
    changes: tuple[Change, ...]


@dataclass(frozen=True, repr=False, eq=False)
class History:
    """Commits are full hashes, and come oldest first.

    Attributes:
        steps, drifts: The changes that were confirmed, in one commit and over many.
        skipped: Why each commit that was tried could not be built, imported or run.
        commits: Those of the range, after the one that it begins with.
        seconds: By label and size, a rough time for each commit; NaN where none was taken.
    """

    steps: tuple[Step, ...]
    drifts: tuple[Drift, ...]
    skipped: Mapping[str, str]
    commits: tuple[str, ...]
    seconds: Mapping[tuple[str, float], tuple[float, ...]]
    warnings: tuple[ResultWarning, ...]
    _main_line: frozenset[str]

    @property
    def interrupted(self) -> bool:
        return any(each.kind == "interrupted" for each in self.warnings)

    @property
    def verdict(self) -> str:
        """The answer in words."""
        parts = [
            f"{step.commit[:9]}{_or_skipped(step)} {self._did(step.changes)}."
            for step in self._largest_steps()
        ]
        if more := len(self.steps) - len(parts):
            parts.append(f"{more} more commit{'s' * (more > 1)} made smaller changes.")
        parts += [
            f"From {each.old[:9]} to {each.new[:9]}, a drift with no single cause "
            f"{self._did(each.changes)}."
            for each in self.drifts
        ]
        parts = parts or ["No commit was shown to change the time."]
        if untimed := len(self.commits) - len(self._timed) - len(self.skipped):
            parts.append(f"{untimed} of the {len(self.commits)} commits were not timed.")
        return " ".join(parts)

    def plot(self, ax: Any = None) -> Any:
        """Draw time over commits on these matplotlib axes, or on the current ones."""
        return serve("plot history", self, ax)

    def to_markdown(self) -> str:
        """The findings, for an issue or a pull request."""
        notes = "\n".join(f"- {markdown_text(note)}" for note in [*self._notes, *self.warnings])
        return as_markdown([f"**{markdown_text(self.verdict)}**", *self._tables(), notes])

    def to_dict(self) -> dict[str, Any]:
        """The attributes and the verdict, ready for `json.dump`."""
        seconds = [
            {"label": label, "size": size, "seconds": [None if math.isnan(s) else s for s in own]}
            for (label, size), own in self.seconds.items()
        ]
        fields = {name: value for name, value in asdict(self).items() if name[0] != "_"}
        return dict(in_texts(without_home, {"verdict": self.verdict, **fields, "seconds": seconds}))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a report as .md, .json or .txt, or the plot as .png or .svg."""
        file = Path(path).expanduser()
        texts = {".md": self.to_markdown(), ".txt": f"{self!r}\n"}
        texts[".json"] = json.dumps(self.to_dict(), indent=2) + "\n"
        if (suffix := file.suffix.lower()) not in SUFFIXES:
            raise ValueError(
                f"cannot save {file}: the name must end in one of {', '.join(SUFFIXES)}"
            )
        text = texts.get(suffix, "").encode("utf-8", "backslashreplace")
        write_atomically(file, text or serve("draw history", self, suffix[1:]))

    def __repr__(self) -> str:
        tables = "".join(f"\n{Sheet(each)!r}\n" for each in self._tables())
        return "\n".join(Answer(self.verdict, self._notes, self.warnings).lines(tables))

    def _repr_html_(self) -> str:
        image = base64.b64encode(serve("draw history", self, "png")).decode()
        picture = f'<img src="data:image/png;base64,{image}" width="760" alt="Time over commits">'
        tables = "".join(Sheet(each)._repr_html_() for each in self._tables())
        return Answer(self.verdict, self._notes, merged(self.warnings)).html(picture + tables)

    @property
    def _timed(self) -> set[str]:
        rows = self.seconds.values()
        return {c for own in rows for c, s in zip(self.commits, own, strict=True) if s > 0}

    @property
    def _has_sizes(self) -> bool:
        return any(size != 1 for _, size in self.seconds)

    @property
    def _notes(self) -> list[str]:
        causes: dict[str, list[str]] = {}
        for commit, cause in self.skipped.items():
            causes.setdefault(without_home(cause), []).append(commit[:9])
        return [f"Skipped {some_of(own, _MOST_NAMED)}: {cause}" for cause, own in causes.items()]

    @cached_property
    def _common(self) -> str:
        """The folders, file or class with which all labels begin."""
        labels = [label for label, _ in self.seconds]
        start = os.path.commonprefix(labels).partition("(")[0]  # noqa: RUF071 (they are no paths)
        return "".join(re.findall(r"^[^\[]*(?:::|/|\.(?=time))", start))

    def _name(self, label: str, size: float | None) -> str:
        at = f" at {format_size(size or 0)}" * self._has_sizes
        return f"{label.removeprefix(self._common)!r}{at}"

    def _largest_steps(self) -> list[Step]:
        by_change = sorted(self.steps, key=lambda step: -abs(math.log(step.changes[0].ratio)))
        return [step for step in self.steps if step in by_change[:_MOST_NAMED]]

    def _did(self, changes: Sequence[Change]) -> str:
        first, *rest = changes
        words = f"made {self._name(first.label, first.size)} {first.outcome}: {described(first)}"
        return words + f", and changed {len(rest)} more row{'s' * bool(rest[1:])}" * bool(rest)

    def _tables(self) -> list[list[list[str]]]:
        def short(rows: Sequence[Any]) -> list[Any]:
            return [replace(row, label=row.label.removeprefix(self._common)) for row in rows]

        named = [
            (step.commit[:9], shorten(step.subject, 50, placeholder="…"), step.changes)
            for step in self.steps
        ]
        named += [(f"{d.old[:9]}..{d.new[:9]}", "(a drift)", d.changes) for d in self.drifts]
        changes = [["commit", "subject", *change_table([], self._has_sizes)[0]]]
        for commit, subject, own in named:
            first, *rest = change_table(short(own[:_MOST_NAMED]), self._has_sizes)[1:]
            if more := len(own[_MOST_NAMED:]):
                rest.append([f"and {more} more", *[""] * len(first[1:])])
            changes += [[commit, subject, *first], *(["", "", *row] for row in rest)]
        head, *rows = line_table(short([line for step in self.steps for line in step.lines]))
        commits = (step.commit[:9] for step in self.steps for _ in step.lines)
        lines = [["commit", *head], *([c, *row] for c, row in zip(commits, rows, strict=True))]
        return [table for table in (changes, lines) if table[1:]]


def _or_skipped(step: Step) -> str:
    return ", or a commit that was skipped just before it," * bool(step.skipped)
