"""How a notebook shows a result: the plot, the verdict in words, and any warnings."""

import base64
from collections.abc import Iterable

from perfkit._machine.text import html_text
from perfkit._plots.curves import figure_size
from perfkit._plots.render import render
from perfkit._results import Result

# These classes keep a notebook from typesetting a label such as $x_$.
LITERAL = 'class="tex2jax_ignore mathjax_ignore"'

PIXELS_PER_INCH = 96


def mimebundle(result: Result) -> dict[str, str]:
    below = words([result.verdict, result.advice], result.warnings)
    return bundle(
        render(result), figure_size(result)[0], "Plot of the timings", below, repr(result)
    )


def bundle(image: bytes, inches: float, alt: str, below: str, text: str) -> dict[str, str]:
    """Alternatives for one output. The bare PNG serves exports that cannot use HTML."""
    png, width = base64.b64encode(image).decode("ascii"), round(inches * PIXELS_PER_INCH)
    picture = (
        f'<img src="data:image/png;base64,{png}" alt="{alt}" width="{width}" '
        'style="max-width:100%;height:auto">'
    )
    return {"text/html": f"<div>{picture}{below}</div>", "image/png": png, "text/plain": text}


def words(sentences: Iterable[str], warnings: Iterable[str] = ()) -> str:
    """Text as HTML that takes its colours from the page."""
    layout = "margin:0.4em 0;line-height:1.45;max-width:60em;overflow-wrap:anywhere"
    warning_layout = f"{layout};border-left:3px solid #E69F00;padding-left:0.6em"
    paragraphs = [f'<p style="{layout}">{html_text(text)}</p>' for text in sentences if text]
    paragraphs += [
        f'<p style="{warning_layout}"><b>Warning:</b> {html_text(text)}</p>' for text in warnings
    ]
    return f"<div {LITERAL}>{''.join(paragraphs)}</div>"
