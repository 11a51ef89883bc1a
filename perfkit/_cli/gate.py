"""How `compare` and `diff` report, and when they exit with 1."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from perfkit._results.comparing.changes import Change
    from perfkit._results.comparing.comparison import Comparison

SUFFIXES = (".md", ".json", ".txt")

FailAbove = Annotated[
    str | None,
    typer.Option(
        metavar="PERCENT",
        help="Exit with 1 if a whole interval is this much slower, or a kernel now fails.",
    ),
]
FailUnclear = Annotated[
    bool, typer.Option("--fail-unclear", help="Exit with 1 also if a row is too noisy to tell.")
]
Reports = Annotated[
    list[Path] | None,
    typer.Option("--output", "-o", help="Save as .md, .json or .txt. Repeatable."),
]
Markdown = Annotated[bool, typer.Option("--markdown", help="Print Markdown.")]


class Gate:
    """It checks its options before anything is measured."""

    def __init__(
        self, fail_above: str | None, fail_unclear: bool, markdown: bool, as_json: bool
    ) -> None:
        if markdown and as_json:
            raise ValueError("give --markdown or --json, not both; -o saves the other")
        self.limit = None if fail_above is None else _fraction(fail_above)
        self._fail_unclear = fail_unclear
        self._printed = ".json" if as_json else ".md" if markdown else ".txt"

    def report(self, found: "Comparison", files: Sequence[Path], is_armed: bool = False) -> None:
        """`is_armed` makes failures count even with no option that asks for a gate."""
        from perfkit._machine.files import write_atomically
        from perfkit._machine.text import one_line
        from perfkit._results.comparing.comparison import as_fields
        from perfkit._results.wording.sheet import markdown_text

        document, sentence, failing = found.to_dict(), "", []
        if self.limit is not None or self._fail_unclear or (is_armed and found.failures):
            worse = list(found.failures) if self.limit is None else found.regressions(self.limit)
            unclear = [row for row in found.unclear(self.limit) if row not in worse]
            failing = worse + (unclear if self._fail_unclear else [])
            sentence = self._sentence(worse, unclear)
            rows = {"regressions": worse, "unclear": unclear}
            document |= {"fail_above": self.limit, "passed": not failing}
            document |= {name: list(map(as_fields, own)) for name, own in rows.items()}
        texts = {
            ".json": json.dumps(document, indent=2) + "\n",
            ".md": (f"**{markdown_text(sentence)}**\n\n" if sentence else "") + found.to_markdown(),
            ".txt": f"{found!r}\n" + (f"{one_line(sentence)}\n" if sentence else ""),
        }
        for file in files:
            write_atomically(file, texts[file.suffix.lower()].encode("utf-8", "backslashreplace"))
        print(texts[self._printed], end="")
        if failing:
            raise typer.Exit(1)

    def _sentence(self, worse: Sequence["Change"], unclear: Sequence["Change"]) -> str:
        percent = f"{100 * (self.limit or 0):g}%"
        reasons = {"failed": "no longer runs", "differs": "gives another answer"}
        groups: dict[str, list[Change]] = {}
        for row in worse:
            reason = reasons.get(row.outcome, f"slower by more than {percent}")
            groups.setdefault(reason, []).append(row)
        if unclear and self._fail_unclear:
            groups["unclear"] = list(unclear)
        if groups:
            return f"Failed: {'; '.join(f'{why}: {_names(rows)}' for why, rows in groups.items())}."
        if self.limit is None:
            return "Passed: no row is unclear."
        doubt = f" That is no proof, since these are unclear: {_names(unclear)}." if unclear else ""
        return f"Passed: no interval lies wholly above +{percent}.{doubt}"


def _names(rows: Sequence["Change"]) -> str:
    from perfkit._results.wording.units import format_size, some_of

    def place(row: "Change") -> str:
        return " overall" if row.size is None else f" at {format_size(row.size)}"

    has_sizes = any(row.size != 1 for row in rows)
    in_order = sorted(rows, key=lambda row: row.size is not None)
    return some_of([f"{row.label!r}{place(row) * has_sizes}" for row in in_order], 3)


def _fraction(text: str) -> float:
    """The sign is required: a bare 10 or 0.1 could mean either, and a lax gate goes unnoticed."""
    match = re.fullmatch(r"\s*\+?(\d{1,9}(?:\.\d*)?|\.\d+)\s*%\s*", text)
    if not match:
        raise ValueError(f"--fail-above takes a percentage such as 10%, got {text!r}")
    return float(match[1]) / 100
