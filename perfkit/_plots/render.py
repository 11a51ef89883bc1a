"""A result as the bytes of an image. No pyplot, so it needs no screen and no main thread."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

from perfkit._plots import style
from perfkit._plots.curves import figure_size, plot
from perfkit._results import Result

DPI = 150

METADATA: dict[str, dict[str, Any]] = {"png": {}, "svg": {"Date": None}}


def render(
    result: Result,
    format: str = "png",
    *,
    dpi: float = DPI,
    transparent: bool = False,
    **keywords: Any,
) -> bytes:
    """The picture that `plot(result, **keywords)` draws, as "png" or "svg"."""
    draw = partial(plot, result, **keywords)
    return image_of(draw, figure_size(result), format, dpi, transparent)


def image_of(
    draw: Callable[[Any], object],
    size: tuple[float, float],
    format: str,
    dpi: float,
    transparent: bool,
) -> bytes:
    """What `draw(ax)` draws on a figure of its own."""
    if format not in METADATA:
        raise ValueError(f"format must be 'png' or 'svg', got {format!r}")
    figure, (ax,) = style.paper(size, dpi)
    draw(ax)
    image = io.BytesIO()
    figure.savefig(
        image,
        format=format,
        dpi=dpi,
        transparent=transparent,
        facecolor="none" if transparent else style.PAPER,
        metadata=METADATA[format],
    )
    return image.getvalue()
