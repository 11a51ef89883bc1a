"""Colours, line styles and text. All of it is set on artists, never through rcParams."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from perfkit._machine.text import one_line

INK = "#1f2328"
PAPER = "#ffffff"
GREY = "#808080"

FONT_SIZE = 10
SMALL_FONT_SIZE = 9
NAME_WIDTH = 32  # characters on a line

# Text properties under which a label such as $x_$ is drawn as it is written.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

# Okabe and Ito's colour-blind-safe set, less yellow and black, which vanish on some backgrounds.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#707070")
COLOUR_COUNT = len(_COLOURS)
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "os^DvPX*<>hp"


def colour(kernel: int) -> str:
    return _COLOURS[kernel % len(_COLOURS)]


def line_style(kernel: int) -> dict[str, Any]:
    """Colour, dashes and marker, so that colour is never the only cue."""
    return {
        "color": colour(kernel),
        "linestyle": _DASHES[kernel // len(_COLOURS) % len(_DASHES)],
        "marker": _MARKERS[kernel % len(_MARKERS)],
        "linewidth": 1.6,
        "markersize": 4,
    }


def ink(ax: Axes) -> Any:
    """The colour of text on these axes, which a caller's dark style may have made light."""
    return ax.xaxis.label.get_color()


def printable(text: str, width: int = 90) -> str:
    """`text` on at most three lines, with control characters (invalid in SVG) spelt out."""
    lines = [part for line in text.split("\n") for part in textwrap.wrap(one_line(line), width)]
    return "\n".join(lines[:3]) + ("…" if len(lines) > 3 else "")


def dress(ax: Axes, xlabel: str, ylabel: str, title: str, ylabel_width: int = 45) -> None:
    ax.set_xlabel(printable(xlabel), fontsize=FONT_SIZE, **LITERAL)
    ax.set_ylabel(printable(ylabel, ylabel_width), fontsize=FONT_SIZE, **LITERAL)
    if title:
        ax.set_title(printable(title, 70), fontsize=FONT_SIZE + 1, color=ink(ax), **LITERAL)
    ax.tick_params(labelsize=SMALL_FONT_SIZE)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(visible=True, which="major", color=GREY, alpha=0.2, linewidth=0.6)
    ax.set_axisbelow(True)


def paper(size: tuple[float, float], dpi: float, panels: int = 1) -> tuple[Figure, list[Axes]]:
    """A figure that pyplot does not know, dark on white whatever style is in force.

    It is opaque, so that it stays legible on a dark page.
    """
    figure = Figure(figsize=size, dpi=dpi, facecolor=PAPER, layout="constrained")
    FigureCanvasAgg(figure)
    return figure, [on_paper(figure.add_subplot(1, panels, place + 1)) for place in range(panels)]


def on_paper(ax: Axes) -> Axes:
    ax.set_facecolor(PAPER)
    ax.tick_params(which="both", color=GREY, labelcolor=INK)
    ax.spines[:].set_color(GREY)
    ax.xaxis.label.set_color(INK)
    ax.yaxis.label.set_color(INK)
    return ax


def legend(
    owner: Axes | Figure, handles: Sequence[Artist], labels: Sequence[str], **looks: Any
) -> Any:
    # Named afterwards: matplotlib may drop a label that starts with _.
    made = owner.legend(
        handles, ["kernel"] * len(handles), frameon=False, fontsize=SMALL_FONT_SIZE, **looks
    )
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set(text=printable(label, NAME_WIDTH), **LITERAL)
    return made


def name_lines(labels: Iterable[str]) -> list[str]:
    """The lines that these names take in a legend."""
    return [line for label in labels for line in printable(label, NAME_WIDTH).split("\n")]
