"""How a kernel's time changed between runs, with an interval. docs/method.md gives the model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from statistics import fmean, geometric_mean, median

from perfkit._results.result import Result
from perfkit._results.stats.interval import (
    MISS,
    SAMPLE_SPREAD,
    Estimate,
    difference,
    equal_limit,
    estimate,
    mean,
    moderated,
    outcome,
)

# On a shared machine, one process can take this much longer than the next throughout.
_ONE_PROCESS = math.log(2)
_CUT_OFF = {
    "too slow": "cut off by max_time",
    "budget": "the budget ran out",
    "interrupted": "the sweep was interrupted",
}


@dataclass(frozen=True)
class Change:
    """One kernel at one size, or over all shared sizes where `size` is None.

    Attributes:
        before_s, after_s: Seconds per call; a geometric mean over several sizes or runs.
        ratio: The time after over the time before, so above 1 is slower.
        low, high: Limits of the ratio that allow for another process and for the other rows.
        outcome: "faster" or "slower" if the whole interval clears the noise band, "same" if it
            rules out a change of 10%, and else "unclear". "failed" is for a kernel that no longer
            runs at this size, and "differs" for one to which `diff` got another answer. Their
            time after and their ratios are infinite.
    """

    label: str
    size: float | None
    before_s: float
    after_s: float
    ratio: float
    low: float
    high: float
    outcome: str


def change(
    label: str, size: float | None, before: float, ratio: float, margin: float, band: float
) -> Change:
    """From logs: of the time before, of the ratio and its margin, and of the noise band."""
    margin, word = min(margin, 100.0), outcome(ratio, margin, band).replace("tie", "same")
    logs = (before, before + ratio, ratio, ratio - margin, ratio + margin)
    before_s, after_s, ratio, low, high = map(math.exp, logs)
    return Change(label, size, before_s, after_s, ratio, low, high, word)


def timed_sizes(runs: Sequence[Result], label: str) -> list[float]:
    """The sizes at which every one of the runs timed this kernel."""
    found = [
        {n for n, cell in zip(run.n_range.tolist(), _row(run, label), strict=True) if cell}
        for run in runs
    ]
    return sorted(set.intersection(*found))


def _row(run: Result, label: str) -> Sequence[object]:
    return run.samples[run.labels.index(label)]


def find_changes(
    before: Sequence[Result], after: Sequence[Result], shared: dict[str, list[float]], band: float
) -> tuple[tuple[Change, ...], tuple[Change, ...]]:
    """The changes at each shared size, and each kernel's change over all of them."""
    rows: dict[tuple[str, float | None], tuple[float, float, float]] = {}
    for label, sizes in shared.items():
        old, new = ([_times(run, label, sizes) for run in runs] for runs in (before, after))
        for size in [*sizes, None]:
            was, now = _of_runs([run[size] for run in old]), _of_runs([run[size] for run in new])
            count = len(shared) if size is None else sum(map(len, shared.values()))
            ratio = difference(now, was)
            rows[label, size] = was.value, ratio.value, ratio.margin(MISS / count, elsewhere=True)
    # One process can stand for others only on a machine that is seen to be steady.
    has_one = any(len(runs) == 1 and len(runs[0].processes) < 2 for runs in (before, after))
    is_steady = not rows or median(margin for *_, margin in rows.values()) <= equal_limit(band)
    least = _ONE_PROCESS if has_one and not is_steady else 0.0
    found = [
        change(*row, was, r, max(margin, least), band) for row, (was, r, margin) in rows.items()
    ]
    return tuple(c for c in found if c.size is not None), tuple(c for c in found if c.size is None)


def find_failures(before: Sequence[Result], after: Sequence[Result]) -> dict[Change, str]:
    """The kernels and sizes that always ran before and broke in some run after, with the cause."""
    found = {}
    for label in before[0].labels:
        if not all(label in run.labels for run in before):
            continue
        for size in timed_sizes(before, label):
            causes = [cause for run in after if (cause := _failure(run, label, size))]
            if causes and not any(_failure(run, label, size) for run in before):
                times = [run.timings_s[run._index(label), _place(run, size)] for run in before]
                lost = Change(label, size, geometric_mean(times), inf, inf, inf, inf, "failed")
                found[lost] = causes[0]
    return found


def _failure(run: Result, label: str, size: float) -> str:
    if label not in run.labels or size not in run.n_range:
        return ""
    # One that names no kernel is about setup, or about them all.
    own = [w for w in run.warnings if size in w.sizes and label in (w.kernels or [label])]
    if failed := [each for each in own if each.kind == "failed"]:
        return failed[0].cause or "it failed"
    if _row(run, label)[_place(run, size)]:
        return ""
    kinds = {each.kind for each in own} | {w.kind for w in run.warnings if not w.sizes}
    if reasons := [reason for kind, reason in _CUT_OFF.items() if kind in kinds]:
        return reasons[0]
    # A file that cannot say why a time is missing must not pass a gate for that.
    return (
        "it has no time"
        if any(each.kind in ("other", "csv", "no time") for each in run.warnings)
        else ""
    )


def _place(run: Result, size: float) -> int:
    return int(run.n_range.searchsorted(size))


def _times(run: Result, label: str, sizes: Sequence[float]) -> dict[float | None, Estimate]:
    """At each size, and under None their mean."""
    found = [run._ranking.estimates.time(run._index(label), _place(run, size)) for size in sizes]
    times = [t if t.has_spread else t._replace(error=SAMPLE_SPREAD) for t in found if t]
    # A size whose few visits happened to agree is as exposed to the machine as the others.
    typical = median(time.unseen for time in times)
    times = [time._replace(unseen=max(time.unseen, typical)) for time in times]
    return {**dict(zip(sizes, times, strict=True)), None: mean(times)}


def _of_runs(times: Sequence[Estimate]) -> Estimate:
    """Repeated runs are blocks. What each allows for another may only raise their spread."""
    if len(times) == 1:
        return times[0]
    seen = estimate(dict(enumerate(time.value for time in times)))
    allowed = fmean(time.error**2 + time.unseen**2 for time in times)
    return moderated(seen, allowed)._replace(slack=fmean(time.slack for time in times))
