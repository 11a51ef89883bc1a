"""How a notebook shows a result: the answer, the plot, and the details."""

import base64

from perfkit._plots.curves import figure_size
from perfkit._plots.render import render
from perfkit._results import Result
from perfkit._results.wording.answer import Answer

PIXELS_PER_INCH = 96


def mimebundle(result: Result) -> dict[str, str]:
    picture, inches = render(result), figure_size(result)[0]
    return bundle(picture, inches, "Plot of the timings", result._answer, repr(result))


def bundle(image: bytes, inches: float, alt: str, answer: Answer, text: str) -> dict[str, str]:
    """Alternatives for one output. The bare PNG serves exports that cannot use HTML."""
    png, width = base64.b64encode(image).decode("ascii"), round(inches * PIXELS_PER_INCH)
    picture = (
        f'<img src="data:image/png;base64,{png}" alt="{alt}" width="{width}" '
        'style="max-width:100%;height:auto">'
    )
    page = f"<div>{answer.html(picture)}</div>"
    return {"text/html": page, "image/png": png, "text/plain": text}
