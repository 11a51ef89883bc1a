"""Rows of text that print aligned on a terminal, and as a table in HTML or Markdown."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from perfkit._machine.text import html_text, one_line

# These classes keep a notebook from typesetting a label such as $x_$.
LITERAL = 'class="tex2jax_ignore mathjax_ignore"'


@dataclass(frozen=True, repr=False)
class Sheet:
    """Users only print it. The first line is the header, and the notes follow the table."""

    _lines: Sequence[Sequence[str]]
    _notes: Sequence[str] = ()

    def __repr__(self) -> str:
        lines = [[one_line(cell) for cell in line] for line in self._lines]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([*table, *map(one_line, self._notes)])

    def _repr_html_(self) -> str:
        def row(tag: str, line: Sequence[str]) -> str:
            cells = (f'<{tag} style="text-align:left">{html_text(c)}</{tag}>' for c in line)
            return f"<tr>{''.join(cells)}</tr>"

        head, *body = self._lines
        notes = "".join(f"<p>{html_text(note)}</p>" for note in self._notes)
        return (
            f"<div {LITERAL}><table><thead>{row('th', head)}</thead>"
            f"<tbody>{''.join(row('td', line) for line in body)}</tbody></table>{notes}</div>"
        )


def markdown_table(lines: Sequence[Sequence[str]]) -> str:
    head, *body = ([markdown_text(cell) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *body))


def markdown_text(text: str) -> str:
    """Markdown, HTML, maths and table syntax in a label must show as typed."""
    plain = re.sub(r"[\\`*_\[\]|~$#@!]", r"\\\g<0>", one_line(text))
    return plain.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
