"""What is drawn over the curves: crossovers with their intervals, and who wins where."""

from collections.abc import Iterable, Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from perfkit._plots import style
from perfkit._plots.regions import Region, is_tie, regions
from perfkit._results import Crossover, Result
from perfkit._results.wording.units import format_size

STRIP_HEIGHT = 0.065  # of the axes
UPRIGHT_SPAN = (0.08, 1 - STRIP_HEIGHT)  # clear of the crossovers' labels and the winners

_CHARACTER_WIDTH = 0.62 * style.SMALL_FONT_SIZE  # points, on average
_LABEL_ROWS = 3


def remove_marks(ax: Axes) -> None:
    for artist in ax.get_children():
        if artist.get_gid() in ("interval", "crossover", "winner", "caption", "cliff"):
            artist.remove()


def mark_crossovers(
    ax: Axes, crossovers: Iterable[Crossover], first_row: int = 0, note: str = ""
) -> None:
    """A dashed line at each crossover, over a band from `low` to `high`."""
    row_ends = [float("-inf")] * _LABEL_ROWS
    top = 1 - STRIP_HEIGHT
    for crossover in crossovers:
        size, low, high = crossover.size, crossover.low, crossover.high
        ax.axvspan(low, high, ymax=top, color=style.GREY, alpha=0.18, lw=0, gid="interval")
        ax.axvline(size, ymax=top, color=style.ink(ax), ls="--", lw=0.9, gid="crossover")

        text = f"{format_size(size)} {note}".rstrip()
        width = (len(text) + 1) * _CHARACTER_WIDTH
        leftward = _points_at(ax, size) + width > _width(ax)
        start = _points_at(ax, size) - width * leftward
        row = next((row for row, end in enumerate(row_ends) if end <= start), None)
        if row is None:
            continue  # no room; the verdict names every crossover
        row_ends[row] = start + width
        ax.annotate(
            text,
            (size, 0),
            xycoords=ax.get_xaxis_transform(),
            xytext=(-3 if leftward else 3, 4 + (first_row + row) * (style.SMALL_FONT_SIZE + 3)),
            textcoords="offset points",
            ha="right" if leftward else "left",
            color=style.ink(ax),
            fontsize=style.SMALL_FONT_SIZE,
            fontweight="bold",
            in_layout=False,
            gid="caption",
            **style.LITERAL,
        )


def mark_sizes(ax: Axes, result: Result, named: Iterable[tuple[str, float]]) -> None:
    """A dotted line, with its name, at each of these sizes that is in view."""
    (left, right), sizes = ax.get_xlim(), result.n_range
    top, ink = 1 - STRIP_HEIGHT, style.ink(ax)
    for name, size in named:
        if max(sizes[0], left) <= size <= min(sizes[-1], right):
            ax.axvline(size, ymax=top, color=ink, ls=":", lw=0.9, gid="mark")
            ax.annotate(
                style.printable(name),
                (size, top),
                xycoords=ax.get_xaxis_transform(),
                xytext=(-2, -4),
                textcoords="offset points",
                rotation=90,
                ha="right",
                va="top",
                color=ink,
                fontsize=style.SMALL_FONT_SIZE,
                **style.LITERAL,
            )


def mark_winners(ax: Axes, result: Result, looks: Sequence[int], names: Mapping[str, str]) -> None:
    """A strip along the top, in the colour and with the name of the fastest kernel."""
    along_x, in_view = ax.get_xaxis_transform(), sorted(ax.get_xlim())
    for region in regions(result) if len(looks) > 1 else ():
        start, stop = max(region.start, in_view[0]), min(region.stop, in_view[1])
        if start >= stop:
            continue
        won = region.contested and len(region.kernels) == 1
        strip = Rectangle(
            (start, 1 - STRIP_HEIGHT),
            stop - start,
            STRIP_HEIGHT,
            transform=along_x,
            facecolor=style.colour(looks[region.kernels[0]]) if won else style.GREY,
            alpha=0.35 if won else 0.15,
            linewidth=0,
            gid="winner",
        )
        ax.add_artist(strip)
        left, right = _points_at(ax, start), _points_at(ax, stop)
        captions = _captions_for(result, region, names)
        fitting = [text for text in captions if len(text) * _CHARACTER_WIDTH <= right - left]
        if fitting:
            scale = ax.xaxis.get_transform()
            middle = scale.inverted().transform([scale.transform([start, stop]).mean()])[0]
            ax.text(
                middle,
                1 - STRIP_HEIGHT / 2,
                fitting[0],
                transform=along_x,
                ha="center",
                va="center_baseline",
                color=style.ink(ax),
                fontsize=style.SMALL_FONT_SIZE,
                clip_on=True,
                gid="caption",
                in_layout=False,
                **style.LITERAL,
            )


def _captions_for(result: Result, region: Region, short: Mapping[str, str]) -> list[str]:
    """Ways to name a region, the longest first."""
    labels = [result.labels[kernel] for kernel in sorted(region.kernels)]
    names = [style.printable(short.get(label, label)).replace("\n", " ") for label in labels]
    if not region.contested:
        return [f"only {names[0]} ran"]
    if len(names) > 1:
        word = "tie" if is_tie(result, region) else "unclear"
        return [f"{word}: {', '.join(names)}", word]
    return [f"{names[0]} is fastest", names[0]]


def _width(ax: Axes) -> float:
    """In points. The layout has not run yet, and a legend may still take its share."""
    return 0.9 * ax.bbox.width * 72 / ax.figure.dpi


def _points_at(ax: Axes, size: float) -> float:
    """How far a size lies from the left edge."""
    left, right, place = ax.xaxis.get_transform().transform([*ax.get_xlim(), size])
    return float((place - left) / (right - left)) * _width(ax)
