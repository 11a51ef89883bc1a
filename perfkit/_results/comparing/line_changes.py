"""A line that gained or lost time between two versions."""

from collections.abc import Sequence
from dataclasses import dataclass

from perfkit._results.stats.growth import Figure
from perfkit._results.wording.units import MISSING, format_size, format_time


@dataclass(frozen=True)
class LineChange:
    """Its times are for one call of the row with this `label` and `size`.

    Attributes:
        file, number, text: As they are after the change, or before it if the line no longer runs.
        before_s, after_s: 0 on a side where it does not run.
        growth_before, growth_after: As a profile's `growth`, where the row has enough sizes.
    """

    label: str
    size: float | None
    file: str
    number: int
    text: str
    before_s: float
    after_s: float
    growth_before: Figure | None
    growth_after: Figure | None


def line_table(lines: Sequence[LineChange]) -> list[list[str]]:
    rows = [["kernel", "line", "source", "before", "after", "growth"]]
    for each in lines:
        name = each.label if each.size == 1 else f"{each.label} at {format_size(each.size or 0)}"
        times = [format_time(s) if s else MISSING for s in (each.before_s, each.after_s)]
        where = f"{each.file}:{each.number}" if each.file else ""
        rows.append([name, where, each.text, *times, _growth(each)])
    return rows if any(row[-1] for row in rows[1:]) else [row[:-1] for row in rows]


def _growth(line: LineChange) -> str:
    old, new = line.growth_before, line.growth_after
    if old and new:
        has_changed = new.low > old.high or new.high < old.low
        return f"from n^{old.value:z.1f} to n^{new.value:z.1f}" * has_changed
    return (
        f"n^{known.value:z.1f}"
        if (known := old or new) and not line.before_s * line.after_s
        else ""
    )
