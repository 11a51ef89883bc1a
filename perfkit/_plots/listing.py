"""A profile's source as HTML, with each line's rank and share at one size."""

import textwrap
from pathlib import PureWindowsPath

from perfkit._machine.text import html_text
from perfkit._plots import style
from perfkit._plots.stack import bands
from perfkit._results.profiles.line import OTHER_LINES, Line
from perfkit._results.profiles.profile import Profile
from perfkit._results.wording.sheet import LITERAL
from perfkit._results.wording.units import format_share

_LEAST_SHARE = 0.005
_LAYOUT = "font:12px/1.5 monospace;white-space:pre;overflow:auto;max-height:36em"


def listing(found: Profile, size: float) -> str:
    """The function with the dearest line comes first."""
    times, colours = found._times_at([size])[:, 0], bands(found)
    shares = dict(zip(found.lines, (times / times.sum()).tolist(), strict=True))
    ranked = sorted((e for e in shares if e.text != OTHER_LINES), key=lambda line: -shares[line])
    # The lines that have a colour stay in view at every size, so that the source stands still.
    shown = [
        e for e in found.lines if shares[e] >= _LEAST_SHARE or colours[e] < style.COLOUR_COUNT - 1
    ]

    def row(line: Line | None, number: int | str, text: str) -> str:
        if line is None or line not in shown:
            return f'<div style="opacity:0.6">{"":10} {number:>4} {html_text(text)}</div>'
        rank = f"#{ranked.index(line) + 1}" if line in ranked else ""
        colour, end = style.colour(colours[line]), f"{shares[line]:.1%}"
        bar = f"background:linear-gradient(to right,{colour}66 {end},transparent {end})"
        mark = f'<b style="color:{colour}">■</b> {rank:3} {format_share(shares[line]):>4}'
        return (
            f'<div data-band="{colours[line]}" tabindex="0" style="{bar}">'
            f"{mark} {number:>4} {html_text(text)}</div>"
        )

    rows = []
    for file in dict.fromkeys(line.file for line in shown if line.file):
        own = {line.number: line for line in shown if line.file == file}
        source = dict(sorted(pair for line in own.values() for pair in line._source.items()))
        texts = textwrap.dedent("\n".join(each.expandtabs() for each in source.values())).split(
            "\n"
        )
        if " of " in next(iter(own.values())).path[-1]._where:
            rows.append(f"<div><b>{html_text(PureWindowsPath(file).name)}</b></div>")
        for number, text in zip(source, texts, strict=False):
            if number - 1 not in source and number > min(source):
                rows.append(row(None, "…", ""))
            rows.append(row(own.get(number), number, text))
    rows += [row(line, "", line.text) for line in shown if not line.file]
    return f'<div {LITERAL} style="{_LAYOUT}">{"".join(rows)}</div>'
