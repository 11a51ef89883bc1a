"""A picture as the browser needs it, to hover, zoom and drag without asking Python.

Places are in points from the top left corner. _widgets/plot.js reads these dictionaries.
"""

from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from perfkit._plots import maps, style
from perfkit._plots.panels import Curves, Look
from perfkit._plots.picture import Picture
from perfkit._plots.pointers import LOOKS, Pointers, sizes_at
from perfkit._results.wording.table import why_ratios_differ, with_interval
from perfkit._results.wording.units import format_ratio, format_size, format_time, join_words

_DASHES = {"--": "6 2.5", "-.": "9 2.2 1.4 2.2"}


def scene(picture: Picture) -> dict[str, Any]:
    """All that stands still."""
    look, (width, height) = picture.look, picture.figure.get_size_inches() * 72
    panels = [_panel(picture, each.ax, each) for each in picture.curves]
    if picture.strip_ax and picture.curves:
        panels += [{**panels[0], **frame_of(picture.figure, picture.strip_ax), "isStrip": True}]
    if picture.map_ax:
        panels += [{**frame_of(picture.figure, picture.map_ax), **_cells(picture)}]
    keys = [
        {
            "label": label,
            "shown": label not in look.hidden,
            "box": _box(picture.figure, Bbox.union([part.get_window_extent() for part in parts])),
        }
        for label, parts in picture.keys.items()
    ]
    return {
        "image": picture.png(),
        "size": [width, height],
        "panels": panels,
        "keys": keys,
        "isZoomed": bool(look.window or look.map_window),
    }


def overlay(picture: Picture, moving: Pointers) -> dict[str, Any]:
    """All that moves. Panels are counted as in `scene`."""
    axes = [each.ax for each in picture.curves]
    results = [each.result for each in picture.curves]
    if picture.strip_ax and axes:
        axes, results = [*axes, picture.strip_ax], [*results, results[0]]
    handles = [
        {
            "panel": panel,
            "step": step,
            "name": f"{name} from",
            "text": format_size(work) if work < np.inf else "never",
            # One that is out of the measured range waits at the edge, to be dragged in.
            "size": next(iter(sizes_at(result, work)), None),
            "isAbove": bool(work > result.work[0]) == bool(result.work[-1] > result.work[0]),
        }
        for panel, result in enumerate(results)
        for step, (name, work) in enumerate(moving.thresholds)
    ]
    strokes = []
    for ax, line in picture.lines(moving):
        looks = LOOKS[str(line.get_gid())]
        places = points_of(picture.figure, line.get_transform().transform(line.get_xydata()))
        strokes.append(
            {
                "kind": line.get_gid(),
                "clip": _box(picture.figure, ax.bbox),
                "path": path_of(places, looks.get("ms", 0) / 2),
                "width": looks.get("lw", 1),
                "opacity": looks.get("alpha", 1),
                "dashes": _DASHES.get(looks["ls"], "none"),
            }
        )
    return {"strokes": strokes, "handles": handles}


def _panel(picture: Picture, ax: Axes, curves: Curves) -> dict[str, Any]:
    result, look, (left, right) = curves.result, picture.look, ax.get_xlim()
    rows, count, shown = result.table(curves.baseline).rows, len(result.labels), curves.shown
    readings = []
    for index, size in enumerate(result.n_range.tolist()):
        here = rows[index * count : (index + 1) * count]
        if not left <= size <= right:
            continue
        title = f"{result.xlabel or 'size'} = {format_size(size)}"
        if (work := result.work[index].item()) != size:
            title += f", work {format_size(work)}"
        note = "".join(why_ratios_differ(here))
        against = f"ratio to {look.names[here[0].relative_to]}"
        here = tuple(row for row in here if row.label not in look.hidden)
        head, lines = [title, "time (95%)", against], [_reading(row, look) for row in here]
        if look.view not in ("time", "ratio"):
            head.append(shown.name.partition(" (")[0])
            for line, row in zip(lines, here, strict=True):
                line.append(shown.format(shown.values[result._index(row.label), index]))
        readings.append({"size": size, "head": head, "rows": lines, "note": note})
    return {**frame_of(picture.figure, ax), "readings": readings}


def _reading(row: Any, look: Look) -> list[str]:
    time = with_interval(format_time, row.time_s, row.time_low_s, row.time_high_s)
    ratio = with_interval(format_ratio, row.ratio, row.ratio_low, row.ratio_high)
    if row.outcome == "baseline":
        ratio = format_ratio(1)
    elif row.outcome in ("tie", "unclear"):
        ratio += f", {row.outcome}"
    colour = style.colour(look.styles([row.label])[0])
    return [colour, look.names[row.label], "skipped" if row.outcome == "skipped" else time, ratio]


def _cells(picture: Picture) -> dict[str, Any]:
    """Who wins in each cell of the map: for each row, runs of a length and a text."""
    assert picture.map is not None
    cells: maps.Cells = picture.cells
    map_, (standing, ran, _, tied) = picture.map, cells.judgement
    facts = np.concatenate([standing, [tied, ran.sum(axis=0) == 1]])
    # As bytes, equal cells are found quickly.
    packed = np.ascontiguousarray(np.packbits(facts, axis=0).transpose(1, 2, 0))
    codes = packed.view(f"V{packed.shape[-1]}")[..., 0]
    _, firsts, which = np.unique(codes.ravel(), return_index=True, return_inverse=True)
    texts = []
    for *stands, is_tie, is_alone in facts.reshape(len(facts), -1).T[firsts].tolist():
        names = [picture.look.names[k] for k, on in zip(map_.labels, stands, strict=True) if on]
        if len(names) == 1:
            texts.append(f"only {names[0]} ran" if is_alone else f"{names[0]} is fastest")
        else:
            word = "tie" if is_tie else "unclear"
            texts.append(f"{word}: {join_words(names)}" if names else "not timed")
    rows: Any = which.reshape(codes.shape).tolist()
    return {
        "texts": texts,
        "runs": [[[len(list(run)), text] for text, run in groupby(row)] for row in rows],
        "xs": [f"{map_.xlabel} = {format_size(_rounded(x))}" for x in cells.xs],
        "ys": [f"{map_.ylabel} = {format_size(_rounded(y))}" for y in cells.ys],
    }


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def frame_of(figure: Figure, ax: Axes) -> dict[str, Any]:
    return {
        "box": _box(figure, ax.bbox),
        "x": [*map(float, ax.get_xlim()), ax.get_xscale() == "log"],
        "y": [*map(float, ax.get_ylim()), ax.get_yscale() == "log"],
    }


def points_of(figure: Figure, pixels: Any) -> Any:
    return (np.reshape(pixels, (-1, 2)) - (0, figure.bbox.height)) * (72, -72) / figure.dpi


def _box(figure: Figure, box: Any) -> list[float]:
    (left, bottom), (right, top) = points_of(figure, box.get_points()).tolist()
    return [round(value, 2) for value in (left, top, right - left, bottom - top)]


def path_of(places: Any, radius: float) -> str:
    """For SVG: a line with gaps, or a ring around each place."""
    parts, command = [], "M"
    for x, y in places.tolist():
        if not np.isfinite(x + y):
            command = "M"
        elif radius:
            parts.append(f"M{x:.1f} {y - radius:.1f}a{radius} {radius} 0 1 0 0.01 0")
        else:
            parts.append(f"{command}{x:.1f} {y:.1f}")
            command = "L"
    return "".join(parts)
