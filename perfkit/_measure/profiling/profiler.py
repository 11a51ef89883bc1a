"""The plan of a profile: a plain sweep for the times, and traced calls for each line's share."""

import linecache
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

import numpy as np

from perfkit._measure.events import Listener, Reporter
from perfkit._measure.job import Job
from perfkit._measure.profiling.attribution import has_source, lines_of
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.sampling.trust import describe_error
from perfkit._measure.scheduling.advice import too_short
from perfkit._measure.scheduling.allowance import TimeAllowance
from perfkit._measure.scheduling.engine import Engine
from perfkit._measure.scheduling.series import run_parts
from perfkit._measure.scheduling.share import Share
from perfkit._measure.timing.bench import Failure
from perfkit._measure.timing.lines import Trace, require_no_tracer
from perfkit._results import Result, ResultWarning, usage
from perfkit._results.profiles.profile import Profile
from perfkit._results.wording.units import format_share, format_size, format_sizes

DEFAULT_S = 12.0
_PARTS = 4  # of the budget, of which the untraced sweep gets one
_MOST_TRACES = 5  # at each size
_WEIGHING_COST = 5  # over a timed trace, until one has shown it
_LEAST_BUSY = 0.5  # of a call's time on a core, below which it mostly waits


class Profiler:
    """A `Measurement` of a job with one kernel."""

    def __init__(self, job: Job, reporter: Reporter) -> None:
        self._job, self._reporter, self._engine = job, reporter, Engine(job, reporter)
        self._timed: dict[float, list[Trace]] = defaultdict(list)
        self._weighed: dict[float, Trace] = {}
        self._failures: dict[float, str] = {}
        self._total_s = 0.0

    @property
    def error(self) -> BaseException | None:
        return self._engine.error

    def measure(self, share: Share, allowance: TimeAllowance) -> None:
        """Without a budget, each size is traced once however long that takes."""
        seconds = min(allowance.planned or DEFAULT_S * allowance.scale, 1e9)
        self._budget, self._total_s = Budget(seconds, whole=share.budget), self._total_s + seconds
        with self._reporter.part(0, _PARTS):
            self._engine.measure(share, TimeAllowance(seconds / _PARTS, allowance.limit / 2))
        result = self._engine.partial()
        sizes = result.n_range[np.isfinite(result.timings_s[0])].tolist()
        self._bench, self._checked = share.bench(self._job), set[float]()
        with closing(self._bench):
            costs = self._trace_each(sizes, is_needed=allowance.planned is None)
            self._weigh_each(costs)
            traces = dict.fromkeys(costs, 1)
            while traces:  # the size that has had the least time goes next
                size = min(traces, key=lambda n: traces[n] * costs[n])
                if traces[size] == _MOST_TRACES or costs[size] > self._budget.left():
                    del traces[size]
                else:
                    traces[size] += 1
                    self._trace(size, weighs=False)

    def partial(self) -> Profile:
        return self._profile(self._engine.partial(), [])

    def final(self, notes: Sequence[ResultWarning], interrupted: bool) -> Profile:
        result = self._engine.final(notes, interrupted)
        own = [each for each in result.warnings if each.kind != "budget"]  # which had only a part
        timed = result.n_range[np.isfinite(result.timings_s[0])].tolist()
        failed = {n for each in own if each.kind != "noise" for n in each.sizes if n not in timed}
        sizes = [n for n in result.n_range.tolist() if n not in failed | self._failures.keys()]
        for done, verb in [({*self._timed}, "traced"), ({*self._weighed}, "weighed")]:
            if not interrupted and (left := [n for n in sizes if n not in done]):
                own.append(too_short(self._total_s, f"no line was {verb} at {format_sizes(left)}"))
                break
        for size, cause in self._failures.items():
            text = f"The call failed under tracing at size {format_size(size)}: {cause}"
            own.append(ResultWarning(text, "failed", result.labels, [size], cause))
        return self._profile(replace(result, warnings=tuple(own)), list(_unseen(result)))

    def _trace_each(self, sizes: Sequence[float], is_needed: bool) -> dict[float, float]:
        """Returns the seconds that it took at each."""
        costs: dict[float, float] = {}
        for size in sizes:
            expected = max((cost * size / (n or size or 1) for n, cost in costs.items()), default=0)
            if (
                not is_needed
                and min(expected, 2 * max(costs.values(), default=0)) > self._budget.left()
            ):
                break
            if seconds := self._trace(size, weighs=False):
                costs[size] = seconds
        return costs

    def _weigh_each(self, costs: dict[float, float]) -> None:
        factor: float = _WEIGHING_COST
        if costs and not self._weighed:  # the first one also holds what the interpreter sets up
            self._trace(min(costs), weighs=True)
            self._weighed.clear()
        for size, cost in costs.items():
            if size not in self._weighed and factor * cost < self._budget.left():
                factor = self._trace(size, weighs=True) / cost

    def _trace(self, size: float, weighs: bool) -> float:
        """Returns the seconds of setting up and tracing, or 0 after a failure."""
        self._reporter.tell("refine", max(self._budget.elapsed() / self._budget.total, 0), size)
        start, bench = self._budget.elapsed(), self._bench
        try:
            bench.load(size)
            if size not in self._checked:  # which finds the inputs that a call uses up
                self._checked.add(size)
                bench.check(0, math.inf)
            trace = bench.trace(0, weighs)
        except Failure as failure:
            self._failures[size] = describe_error(failure.error)
            return 0.0
        if not (self._timed or has_source(trace)):
            raise ValueError(
                f"{self._job.subject.labels[0]} runs no Python source, so it has no lines to "
                "profile. Define it in a file or a notebook cell, or time it whole with sweep()"
            )
        if weighs:
            self._weighed[size] = trace
        else:
            self._timed[size].append(trace)
        return max(self._budget.elapsed() - start, 1e-9)

    def _profile(self, result: Result, notes: list[ResultWarning]) -> Profile:
        kept = [i for i, size in enumerate(result.n_range.tolist()) if size in self._timed]
        result = replace(result, warnings=(*result.warnings, *notes))
        if not kept:
            return Profile(result, ())
        result = result._only_at(kept)
        return Profile(result, lines_of(result, self._timed, self._weighed))


def profiles_of(
    jobs: Iterable[Job], threads: int | None, listener: Listener | None, show_progress: bool
) -> list[Profile]:
    """Each job has one kernel. They share the budget."""
    parts = [
        (replace(job, grid=replace(job.grid, refine=False), memory=False), threads) for job in jobs
    ]
    if not parts[0][0].in_worker:
        require_no_tracer()
    linecache.checkcache()  # a file may have been edited and imported again
    return run_parts(Profiler, parts, listener, show_progress)


def _unseen(result: Result) -> Iterator[ResultWarning]:
    warning = partial(ResultWarning, kind="unseen", kernels=result.labels)
    for cell in [cell for cell in result.samples[0] if cell][-1:]:
        if usage.is_helped(cell):
            yield warning(
                "Other threads did part of the work. Their lines are unseen, and their time counts "
                "for the line that waited."
            )
        elif (busy := usage.cores(cell)) < _LEAST_BUSY:
            yield warning(
                f"The call waits for {format_share(1 - busy)} of its time. Work in other processes "
                "is unseen, and counts for the line that waited."
            )
