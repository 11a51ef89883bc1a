"""A sweep's warnings. Each says what happened and, where there is one, the cure."""

import math
from collections.abc import Iterable, Iterator

from perfkit._measure.scheduling.record import Record
from perfkit._measure.timing.timer import UNSEEN_NS
from perfkit._results import ResultWarning, usage
from perfkit._results.stats.estimates import Estimates
from perfkit._results.warning import lacking_cores
from perfkit._results.wording.units import format_size, format_sizes, format_time, join_words

# A time is called noisy when its 95% band reaches this far to either side.
NOISY = 0.15
# A kernel passes the thread limit when it uses this many cores more.
EXTRA_CORES = 0.25

_KEPT = "all that was measured until then is kept."
INTERRUPTED = ResultWarning(f"Interrupted by Ctrl-C; {_KEPT}", "interrupted")
STOPPED = ResultWarning(f"Stopped early; {_KEPT}", "interrupted")


def incidents(record: Record) -> Iterator[ResultWarning]:
    """What has happened so far."""
    failures: dict[int | None, dict[float, str]] = {}
    for (who, size), (kind, cause, holds_above) in record.trust.dropped.items():
        if kind == "failed" and not holds_above:
            failures.setdefault(who, {})[size] = cause
    for who, causes in failures.items():
        name, labels = _name(record, who), _labels(record, [who])
        for cause in list(dict.fromkeys(causes.values()))[:3]:
            sizes = [size for size in causes if causes[size] == cause]
            text = f"{name} failed{_at(record, sizes)} and was skipped: {cause}"
            yield ResultWarning(text, "failed", labels, sizes, cause)
        if len(set(causes.values())) > 3:
            text = f"{name} failed in other ways too, in all{_at(record, causes)}."
            yield ResultWarning(text, "failed", labels, causes)
    for who, limits in record.trust.limits.items():
        kind, cause, _ = record.trust.dropped[who, size := min(limits)]
        text = f"{_name(record, who)} {cause}{_at(record, [size])} and was skipped from there on."
        sizes = [n for n in record.sizes if n >= size]
        yield ResultWarning(text, kind, _labels(record, [who]), sizes, cause)
    if record.changed_input:
        kernels = sorted(record.changed_input)
        names = join_words([_name(record, kernel) for kernel in kernels])
        changed = set().union(*record.changed_input.values())
        text = (
            f"{names} changed the input{_at(record, changed)}, so every call there got a fresh "
            "copy, made outside the timing. fresh=False turns that off."
        )
        yield ResultWarning(text, "changed input", _labels(record, kernels), changed)
    if record.trust.crowded:
        text = (
            f"Another thread of this process kept running during timings"
            f"{_at(record, record.trust.crowded)}. Stop it; if it is an OpenMP pool, set "
            "OMP_WAIT_POLICY=passive."
        )
        yield ResultWarning(text, "busy thread", sizes=record.trust.crowded)
    yield from record.trust.notes.values()


def nothing_timed(record: Record) -> str:
    return " ".join(["Nothing could be timed.", *incidents(record)])


def shortfalls(record: Record, allowed: str, budget: float, unrefined: bool) -> list[ResultWarning]:
    """What the budget did not cover. `allowed` is what to call it."""
    cells = dict(zip(record.sizes, zip(*record.samples(), strict=True), strict=True))
    given = [size for size in record.grid.given if record.runnable(size)]
    untimed = [n for n in given if not all(cells[n][k] for k in record.runnable(n))]
    visits = {n: {visit for cell in cells[n] for visit in cell.visits or ()} for n in given}
    once = [size for size in given if len(visits[size]) == 1 and size not in untimed]
    once *= 2 * len(once) > len(given)
    lacks = []
    if untimed:
        lacks.append(f"some or all kernels were not timed{_at(record, untimed)}")
    if once:
        lacks.append(f"there was only one visit{_at(record, once)}, so the intervals are rough")
    if unrefined:
        lacks.append("refinement was cut short, so an interval is wider than it could be")
    if not lacks or budget == math.inf:
        return []
    cure = "Raise budget=" + (", or use fewer or smaller sizes" if len(given) > 1 else "") + "."
    if record.slowest_first_call > budget / 4 and record.job.processes is None:
        cure += (
            f" One first call took {format_time(record.slowest_first_call)}; if that was "
            "compilation, call the kernel once before the sweep."
        )
    text = f"{allowed} of {format_time(budget)} was too short: {'; '.join(lacks)}. {cure}"
    return [ResultWarning(text, "budget", sizes=[*untimed, *once])]


def too_short(budget: float, lack: str) -> ResultWarning:
    text = f"The budget of {format_time(max(budget, 0))} was too short: {lack}. Raise budget=."
    return ResultWarning(text, "budget")


def lost_process(error: Exception) -> ResultWarning:
    return ResultWarning(
        f"One process is missing from the timings. {error}", "failed", cause=str(error)
    )


def too_few_processes(budget: float, done: int, count: int) -> ResultWarning:
    return too_short(budget, f"only {done} of the {count} processes ran")


def doubts(record: Record) -> Iterator[ResultWarning]:
    """What is wrong with the timings themselves."""
    for kernel, row in enumerate(record.samples()):
        cells = dict(zip(record.sizes, row, strict=True))
        name, labels = _name(record, kernel), _labels(record, [kernel])
        if unseen := [size for size, cell in cells.items() if cell.median < 2e-9 * UNSEEN_NS]:
            text = f"The clock did not advance while {name} ran{_at(record, unseen)}."
            yield ResultWarning(f"{text} Use a finer clock=.", "clock", labels, unseen)
        if record.threads is None:
            continue
        cores = {n: usage.cores(cell) for n, cell in cells.items() if n not in record.trust.crowded}
        if over := [size for size in cores if cores[size] > record.threads + EXTRA_CORES]:
            used = max(cores[size] for size in over)
            text = (
                f"{name} used up to {min(used, record.machine.cores):.1f} cores{_at(record, over)}"
                f", although threads={record.threads}. Limit its library before importing it, "
                "as with POLARS_MAX_THREADS or VECLIB_MAXIMUM_THREADS."
            )
            yield ResultWarning(text, "cores", labels, over)
    yield from lacking_cores(record.labels, record.sizes, record.samples())
    yield from _noise(record)


def refinement_failed(record: Record, who: int | None, size: float, cause: str) -> ResultWarning:
    text = (
        f"Refinement stopped because {_name(record, who)} failed at the added size "
        f"{format_size(size)}: {cause}. Restrict sizes with multiple_of=, or pass refine=False."
    )
    return ResultWarning(text, "refinement", _labels(record, [who]), cause=cause)


def _noise(record: Record) -> Iterator[ResultWarning]:
    samples, sizes = record.samples(), record.sizes
    estimates, wide = Estimates(samples, sizes, 0), math.log1p(NOISY)
    noisy, kernels, shared = set(), set(), len(samples) > 1
    for kernel, row in enumerate(samples):
        for index, size in enumerate(sizes):
            time = estimates.time(kernel, index)
            if time and time.blocks > 1 and time.margin() > wide and not row[index]._lacked_cores:
                noisy.add(size)
                kernels.add(kernel)
                # Its neighbours in the list stand for all, of which there may be hundreds.
                near = range(max(kernel - 2, 0), min(kernel + 3, len(samples)) * shared)
                ratios = (estimates.ratio(kernel, other, index) for other in near)
                shared &= all(ratio.margin() <= wide for ratio in ratios if ratio)
    if noisy:
        comfort = " Ratios are steadier, since the kernels were slowed alike." if shared else ""
        is_endless = record.job.budget == math.inf
        more = "processes" if is_endless or (record.job.processes or 1) > 1 else "budget"
        why = f"the machine was noisy.{comfort} Close other programs, or raise"
        if all(estimates.rare[kernel].share for kernel in kernels):
            why = "a few calls took far longer than the rest, and they count. Raise"
        text = f"Times{_at(record, noisy)} are uncertain by more than {NOISY:.0%}: {why} {more}=."
        yield ResultWarning(text, "noise", _labels(record, sorted(kernels)), noisy)


def _name(record: Record, who: int | None) -> str:
    return "setup" if who is None else f"'{record.labels[who]}'"


def _labels(record: Record, kernels: Iterable[int | None]) -> list[str]:
    return [record.labels[kernel] for kernel in kernels if kernel is not None]


def _at(record: Record, sizes: Iterable[float]) -> str:
    return f" at {format_sizes(sorted(sizes))}" if record.job.subject.sized else ""
