"""Users' text, made safe to print and to pass on."""

import html

from perfkit._machine.privacy import without_home


def one_line(text: str) -> str:
    """A label from a file must not move the cursor or colour the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in without_home(text))


def html_text(text: str) -> str:
    return html.escape(without_home(text))
