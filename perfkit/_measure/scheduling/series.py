"""A sweep or a map from start to end: for each thread count, one process after another."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from typing import Any, Protocol

from perfkit._machine.threads import limit_threads, own_count
from perfkit._measure.checks.outcomes import MismatchError
from perfkit._measure.events import Listener, Reporter, Stopped
from perfkit._measure.job import Job, require_function
from perfkit._measure.progress import progress_bar
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.scheduling import advice
from perfkit._measure.scheduling.allowance import TimeAllowance
from perfkit._measure.scheduling.share import Share
from perfkit._measure.workers.worker import NoWorker
from perfkit._results import ResultWarning

# Without a budget, each of many processes gets at least this share of the default time.
LEAST_SCALE = 0.2
# The first process gets this many shares, since it has to find the crossovers by itself.
FIRST_SHARES = 2
_NAP_S = 0.25


class Measurement(Protocol):
    """An `Engine` or a `Mapper`."""

    @property
    def error(self) -> BaseException | None:
        """Why nothing could be timed."""

    def measure(self, share: Share, allowance: TimeAllowance) -> None: ...

    def partial(self) -> Any: ...

    def final(self, notes: Sequence[ResultWarning], interrupted: bool) -> Any:
        """Raises `error`, if there is one."""


Start = Callable[[Job, Reporter], Measurement]


class Series:
    """The processes of one measurement at one thread count."""

    def __init__(
        self,
        start: Start,
        job: Job,
        threads: int | None,
        reporter: Reporter,
        budget: Budget,
    ) -> None:
        self._job, self._threads = job, threads
        self._reporter, self._budget = reporter, budget
        self._notes: list[ResultWarning] = []
        self._count, self._done = job.processes or 1, 0
        with self._limited():  # so that the result records this thread count
            self._measurement = start(job, reporter)

    def run(self, over: float) -> Any:
        self._reporter.known = self._measurement.partial
        began = time.monotonic()
        try:
            self.run_process()
            while (
                self._done < self._count and self._budget.left() > 0 and not self._measurement.error
            ):
                self._wait_until(began + over * self._done / (self._count - 1))
                self.run_process()
        except KeyboardInterrupt:
            return self.result(advice.INTERRUPTED)
        except Stopped:
            return self.result(advice.STOPPED)
        except MismatchError as error:
            error.result = self._measurement.partial()
            raise
        return self.result()

    def run_process(self) -> None:
        number = self._done
        self._done += 1
        with (
            self._limited(),
            self._reporter.part(number, self._count),
            Share(self._job, self._threads, self._budget, number) as share,
        ):
            try:
                self._measurement.measure(share, self._allotment(number))
            except NoWorker as error:
                if not (number or self._measurement.partial()._scope):  # nothing was measured
                    raise
                self._notes.append(advice.lost_process(error))

    def result(self, ending: ResultWarning | None = None) -> Any:
        notes = [*filter(None, [ending]), *dict.fromkeys(self._notes)]
        if not ending and self._done < self._count:
            notes.append(advice.too_few_processes(self._budget.total, self._done, self._count))
        return self._measurement.final(notes, interrupted=ending is not None)

    def _allotment(self, number: int) -> TimeAllowance:
        shares = 1 if number else FIRST_SHARES
        if self._job.budget is None:
            scale = shares * max(1 / (self._count - 1 + FIRST_SHARES), LEAST_SCALE)
            return TimeAllowance(None, math.inf, scale)
        left = max(self._budget.left(), 1e-9)
        return TimeAllowance(left * shares / (self._count - number - 1 + shares), left)

    def _limited(self) -> Any:
        if self._threads is None:
            return nullcontext()
        return (own_count if self._job.in_worker else limit_threads)(self._threads)

    def _wait_until(self, moment: float) -> None:
        start = time.monotonic()
        while (left := moment - time.monotonic()) > 0:
            self._reporter.tell("wait", self._done / self._count)
            time.sleep(min(left, _NAP_S))
        if moment > start:
            self._budget.exclude(time.monotonic() - start)


def _with_caches_of(earlier: Sequence[Any], result: Any) -> Any:
    """A cache that an earlier thread count filled no longer shows itself by a slow first call."""
    known = {each.kernels for each in result.warnings if each.kind == "cached"}
    cached = (each for other in earlier[-1:] for each in other.warnings if each.kind == "cached")
    missing = [each for each in cached if each.kernels not in known]
    return replace(result, warnings=(*result.warnings, *missing)) if missing else result


def run_each(
    start: Start,
    job: Job,
    counts: Sequence[int | None],
    listener: Listener | None,
    show_progress: bool,
    is_map: bool = False,
) -> list[Any]:
    """One measurement for each thread count."""
    return run_parts(start, [(job, count) for count in counts], listener, show_progress, is_map)


def run_parts(
    start: Start,
    parts: Sequence[tuple[Job, int | None]],
    listener: Listener | None,
    show_progress: bool,
    is_map: bool = False,
) -> list[Any]:
    """One measurement for each job and thread count. They share the budget, and `over`."""
    if listener is not None:
        require_function("on_event", listener)
    whole = Budget(clock=parts[0][0].subject.clock)
    found: list[Any] = []
    with ExitStack() as stack:
        bar = stack.enter_context(progress_bar()) if show_progress else None
        reporter = Reporter([each for each in (listener, bar) if each], whole.wall, is_map)
        for place, (job, threads) in enumerate(parts):
            left = max((job.budget or math.inf) - whole.elapsed() * bool(place), 1e-9)
            with reporter.part(place, len(parts)):
                share = Budget(left / (len(parts) - place), whole=whole)
                series = Series(start, job, threads, reporter, share)
                earlier = [each for each, (own, _) in zip(found, parts, strict=False) if own is job]
                found.append(_with_caches_of(earlier, series.run(job.over / len(parts))))
            if found[-1].interrupted:
                break
        reporter.finish(found[-1])
    return found
