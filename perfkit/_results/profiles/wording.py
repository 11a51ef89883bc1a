"""A profile in words."""

from typing import TYPE_CHECKING

import numpy as np

from perfkit._results.profiles.line import BENT_LINE, OTHER_LINES, Line
from perfkit._results.stats.growth import LEAST_SPAN, Growth
from perfkit._results.warning import falsely_timed
from perfkit._results.wording.answer import Answer
from perfkit._results.wording.sheet import Sheet
from perfkit._results.wording.table import with_interval
from perfkit._results.wording.units import (
    MISSING,
    format_bytes,
    format_share,
    format_size,
    format_time,
)

if TYPE_CHECKING:
    from perfkit._results.profiles.profile import Profile

_FURTHER = 10  # times the largest size, for the prediction that a verdict quotes
_NEAR_LINEAR = 1.2
_MOST_LISTED, _WIDEST_TEXT = 10, 60
_LEAST_BYTES = 1 << 20  # that are worth a sentence


def answer(found: "Profile") -> Answer:
    if not found.lines:
        return Answer(
            "No line was traced; raise budget=, and run it to the end.", (), found.warnings
        )
    if falsely_timed(found.warnings, found.result.labels):
        return Answer("Cannot tell, since the times may leave out the work.", (), found.warnings)
    line, last = found.lines[0], found.n_range[-1].item()
    now = max(found.lines, key=lambda each: (each.text != OTHER_LINES, each.seconds[-1]))
    most = f"{_subject(now)} takes the most, {_share(found, now)} at {format_size(last)}"
    if not found._has_growth:
        lead = f"Cannot tell how lines grow without three sizes that span a factor of {LEAST_SPAN}"
        return Answer(f"{lead}; {most}.", _whereabouts(now), found.warnings)
    details = []
    if (power := _power(line._time)) <= _NEAR_LINEAR:
        line, lead = now, f"No line that matters is seen to grow much faster than the size; {most}."
    elif power <= BENT_LINE:
        lead = f"{_capital(_subject(line))} grows as about {line._time.leading}, but caches can do "
        lead += "that to a linear line too; larger sizes would tell."
    else:
        lead = f"{_capital(_subject(line))} grows as {line._time.leading}"
        if (start := line.dominates_from) is None:
            lead += f", and takes {_share(found, line)} of the time at {format_size(last)}."
        elif start <= found._least * 1.1:
            lead += " and takes most of the time at every size."
        else:
            lead += f" and takes over from about {format_size(start)}."
        details.append(_reason(line))
    details += [*_whereabouts(line), *_memory(found), repr(found.predict(_FURTHER * last))]
    return Answer(lead, list(filter(None, details)), found.warnings)


def table(found: "Profile") -> Sheet:
    at = format_size(found.n_range[-1].item())
    rows = [["where", "source", f"time at {at}", "share", "growth (95%)", "runs", "memory"]]
    for line in found.lines[:_MOST_LISTED]:
        growth = with_interval("{:z.1f}".format, *line.growth) if line.growth else MISSING
        peak = line.peak_bytes[-1] if line.file else np.nan
        rows.append(
            [
                line.path[-1]._where.removeprefix("line ") if line.file else "",
                line.text
                if len(line.text) <= _WIDEST_TEXT
                else line.text[: _WIDEST_TEXT - 1] + "…",
                format_time(line.seconds[-1]),
                _share(found, line),
                growth,
                format_size(line.hits[-1]) if line.file else MISSING,
                format_bytes(peak),
            ]
        )
    return Sheet(rows)


def _subject(line: Line) -> str:
    return f"{line.path[-1]}," if line.file else line.text


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]


def _share(found: "Profile", line: Line) -> str:
    return format_share(line.seconds[-1] / found.seconds[-1])


def _power(growth: Growth) -> float:
    return 0 if growth.obstacle else growth.leading.power


def _reason(line: Line) -> str:
    if not line.file:
        return ""
    runs = _power(line._runs)
    if runs < 0.3:
        return "It runs no more often as the size grows, but costs more each time."
    is_dearer = _power(line._time) - runs > 0.5
    each = "it also costs more each time" if is_dearer else "it costs about the same each time"
    return f"How often it runs grows as {line._runs.leading}, and {each}."


def _whereabouts(line: Line) -> list[str]:
    steps = dict.fromkeys(str(step) for step in line.path if step.text)  # as of a comprehension
    callers = [step for step in steps if step != str(line.path[-1])]
    return [
        f"It is reached from {', then '.join(callers)}." * bool(callers),
        f"Much of its time is spent in {line.inner}." * bool(line.inner),
    ]


def _memory(found: "Profile") -> list[str]:
    lines = [line for line in found.lines if line.file and not line._memory.obstacle]
    far = [_FURTHER * found.n_range[-1]]
    line = max(lines, key=lambda each: each._memory.values(far)[0], default=None)
    if line is None or line._memory.values(far)[0] < _LEAST_BYTES or not line._memory.at(far[0]):
        return []
    return [
        f"{_capital(_subject(line))} needs the most memory, which grows as {line._memory.leading}."
    ]
