"""A result with one size, as bars from the fastest kernel down."""

import numpy as np
from matplotlib.axes import Axes

from perfkit._plots import scales, style
from perfkit._plots.names import short_names
from perfkit._plots.series import Series
from perfkit._results import Result
from perfkit._results.wording.units import format_ratio, format_size


def draw_bars(
    ax: Axes, result: Result, shown: Series, logy: scales.Scale, title: str, xlabel: str
) -> None:
    values, low, high = (table[:, 0] for table in (shown.values, shown.low, shown.high))
    ranked = np.argsort(result.timings_s[:, 0], kind="stable").tolist()  # NaN sorts last
    # A bar's length means something only from zero, so the scale is linear unless asked.
    logarithmic = scales.is_logarithmic("logy", logy, values, automatic=False)
    ax.set_xscale("log" if logarithmic else "linear")

    notes = _notes(result)
    lacking = "no baseline" if shown.relative else "unknown"
    longest = float(np.nanmax(values, initial=0))
    for place, kernel in enumerate(ranked):
        end, text = 0.0, "skipped" if np.isnan(result.timings_s[kernel, 0]) else lacking
        if np.isfinite(values[kernel]):
            end, text = values[kernel], shown.format(values[kernel])
            text += "" if shown.relative else notes[result.labels[kernel]]
            ax.barh(place, end, height=0.62, color=style.colour(kernel))
            if np.isfinite(high[kernel]):
                end = min(high[kernel], 1.5 * longest)  # a wild limit must not flatten the bars
                ax.plot([low[kernel], end], [place, place], color=style.ink(ax), lw=1.2, ls="-")
        ax.annotate(
            text,
            (end, place),
            xycoords="data" if end else ax.get_yaxis_transform(),
            xytext=(5, 0),
            textcoords="offset points",
            va="center",
            color=style.ink(ax),
            fontsize=style.SMALL_FONT_SIZE,
        )

    short = short_names(result.labels)
    names = [short[result.labels[kernel]] for kernel in ranked]
    ax.set_yticks(range(len(ranked)), names, **style.LITERAL)
    ax.set_ylim(len(ranked) - 0.4, -0.6)
    ax.margins(x=0.25)
    if shown.relative:
        ax.axvline(1, color=style.GREY, linewidth=0.9)
    where = f" at {xlabel} = {format_size(result.n_range[0].item())}" if xlabel else ""
    style.dress(ax, shown.name + where, "", title)
    scales.set_ticks(ax.xaxis, shown.format, logarithmic)
    ax.yaxis.grid(visible=False)
    ax.tick_params(axis="y", length=0, labelsize=style.FONT_SIZE)


def _notes(result: Result) -> dict[str, str]:
    """How each kernel stands against the fastest."""
    notes = {}
    for row in result.table().rows:
        words = {
            "slower": f"  ({format_ratio(row.ratio)} as long)",
            "tie": "  (tie)",
            "unclear": "  (unclear)",
        }
        notes[row.label] = words.get(row.outcome, "")
    return notes
