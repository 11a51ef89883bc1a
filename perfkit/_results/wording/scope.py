"""What the intervals of a result cover: only that which was varied."""

from collections.abc import Sequence

from perfkit._results.samples import Samples, most_processes

_MINUTES_S = 120
ONE_PROCESS = "The interval covers this process only; confirm it with processes=8."
MEDIANS = (
    "No waiting for a core was recorded, so times are medians: they include a steady load, and "
    "can miss a cost that few calls pay."
)


def scope(samples: Sequence[Sequence[Samples]]) -> list[str]:
    """Given each kernel's cells. Nothing is said of timings that perfkit did not take."""
    # Only perfkit's sweeps have rounds, and files of version 1 name no process.
    if not any(cell.rounds for row in samples for cell in row):
        return []
    is_known = all(cell.waited_seconds for row in samples for cell in row if cell)
    return [_processes(samples), *([] if is_known else [MEDIANS])]


def _processes(samples: Sequence[Sequence[Samples]]) -> str:
    # A comparison covers no more processes than the kernel that ran in the fewest.
    processes = min((most_processes([row]) for row in samples if any(row)), key=len)
    interpreters = len({process.interpreter for process in processes})
    if interpreters < 2:
        return ONE_PROCESS
    starts = [process.started for process in processes if process.started is not None]
    if len(starts) < len(processes):
        return f"The interval covers {interpreters} processes."
    span = max(starts) - min(starts)
    covers = f"The interval covers {interpreters} processes over {_duration(span)}"
    if span < _MINUTES_S:
        return f"{covers}, and allows for slower drift; over=300 measures that too."
    return f"{covers}."


def _duration(seconds: float) -> str:
    for length, name in ((86_400, "days"), (3_600, "hours"), (60, "minutes")):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {name}"
    return f"{max(seconds, 1):.0f} s"
