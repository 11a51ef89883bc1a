"""A sweep's warnings. Each says what happened and, where there is one, the cure."""

import math
from collections.abc import Iterable, Iterator

from perfkit._measure.record import Record
from perfkit._measure.timer import UNSEEN_NS
from perfkit._results.estimates import Estimates
from perfkit._results.units import format_size, format_sizes, format_time, join_words

# A time is called noisy when its 95% band reaches this far to either side.
NOISY = 0.15

INTERRUPTED = "Interrupted by Ctrl-C; all that was measured until then is kept."
STOPPED = "Stopped early; all that was measured until then is kept."
NOTHING_TIMED = "Nothing could be timed."


def incidents(record: Record) -> Iterator[str]:
    """What has happened so far."""
    for who, causes in record.failures.items():
        for cause in list(dict.fromkeys(causes.values()))[:3]:
            sizes = [size for size in causes if causes[size] == cause]
            yield f"{_name(record, who)} failed{_at(record, sizes)} and was skipped: {cause}"
        if len(set(causes.values())) > 3:
            yield f"{_name(record, who)} failed in other ways too, in all{_at(record, causes)}."
    for who, (size, cause) in record.limits.items():
        yield f"{_name(record, who)} {cause}{_at(record, [size])} and was skipped from there on."
    if record.changed_input:
        names = join_words([_name(record, kernel) for kernel in sorted(record.changed_input)])
        changed = set().union(*record.changed_input.values())
        yield (
            f"{names} changed the input{_at(record, changed)}, so every call there got a fresh "
            "copy, made outside the timing. fresh=False turns that off."
        )
    if record.crowded:
        where = _at(record, record.crowded)
        yield (
            f"Another thread of this process kept running during timings{where}. "
            "Stop it; if it is an OpenMP pool, set OMP_WAIT_POLICY=passive."
        )
    yield from record.notes


def shortfalls(record: Record, budget: float, unrefined: bool, slowest_first: float) -> list[str]:
    """What the budget did not cover."""
    given = [size for size in record.grid.given if record.runnable(size)]
    untimed = [n for n in given if not all(record.times(k, n) for k in record.runnable(n))]
    once = [size for size in given if record.visits[size] == 1 and size not in untimed]
    lacks = []
    if untimed:
        lacks.append(f"some or all kernels were not timed{_at(record, untimed)}")
    if 2 * len(once) > len(given):
        lacks.append(f"there was only one visit{_at(record, once)}, so the intervals are rough")
    if unrefined:
        lacks.append("refinement was cut short, so an interval is wider than it could be")
    if not lacks:
        return []
    cure = "Raise budget=" + ", or use fewer or smaller sizes" * (len(given) > 1) + "."
    if slowest_first > budget / 4:
        cure += (
            f" One first call took {format_time(slowest_first)}; if that was compilation, call "
            "the kernel once before the sweep."
        )
    return [f"The budget of {format_time(budget)} was too short: {'; '.join(lacks)}. {cure}"]


def doubts(record: Record) -> Iterator[str]:
    """What is wrong with the timings themselves."""
    samples, sizes = record.samples(), record.sizes
    estimates = Estimates(samples)
    noisy, shared = set(), len(samples) > 1
    for kernel, row in enumerate(samples):
        unseen = [n for n, cell in zip(sizes, row, strict=True) if cell.median < 2e-9 * UNSEEN_NS]
        if unseen:
            name, where = _name(record, kernel), _at(record, unseen)
            yield f"The clock did not advance while {name} ran{where}. Use a finer clock=."
        for index, size in enumerate(sizes):
            time = estimates.time(kernel, index)
            if time and time.visits > 1 and time.margin() > math.log1p(NOISY):
                noisy.add(size)
                ratios = (estimates.ratio(kernel, other, index) for other in range(len(samples)))
                if any(ratio.margin() > math.log1p(NOISY) for ratio in ratios if ratio):
                    shared = False
    if noisy:
        comfort = " Ratios are steadier, since the kernels were slowed alike." * shared
        yield (
            f"Times{_at(record, noisy)} are uncertain by more than {NOISY:.0%}: the machine was "
            f"noisy.{comfort} Close other programs, or raise budget=."
        )


def refinement_failed(record: Record, who: int | None, size: float, cause: str) -> str:
    return (
        f"Refinement stopped because {_name(record, who)} failed at the added size "
        f"{format_size(size)}: {cause}. Restrict sizes with multiple_of=, or pass refine=False."
    )


def _name(record: Record, who: int | None) -> str:
    return "setup" if who is None else f"'{record.labels[who]}'"


def _at(record: Record, sizes: Iterable[float]) -> str:
    return f" at {format_sizes(sorted(sizes))}" if record.job.subject.sized else ""
