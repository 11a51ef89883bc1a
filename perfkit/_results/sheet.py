"""Rows of text that print aligned on a terminal, and as a table in a notebook."""

import html
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Sheet:
    """The first of `lines` is the header. `notes` follow the table."""

    lines: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        lines = [[one_line(cell) for cell in line] for line in self.lines]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([*table, *map(one_line, self.notes)])

    def _repr_html_(self) -> str:
        def row(tag: str, line: Sequence[str]) -> str:
            cells = (f'<{tag} style="text-align:left">{html.escape(c)}</{tag}>' for c in line)
            return f"<tr>{''.join(cells)}</tr>"

        head, *body = self.lines
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        # The classes keep a notebook from typesetting a label such as $x_$.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table><thead>{row("th", head)}</thead>'
            f"<tbody>{''.join(row('td', line) for line in body)}</tbody></table>{notes}</div>"
        )


def one_line(text: str) -> str:
    """A label from a file must not move the cursor or colour the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
