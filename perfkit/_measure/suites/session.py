"""In a worker: a suite, of which one benchmark at a time is open for timing.

A test holds what it benchmarks only while it runs, so requests are served from inside it.
"""

import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from perfkit._measure.job import Subject
from perfkit._measure.suites.entries import Call, Entry, Listing, Runner
from perfkit._measure.suites.finding import Suite
from perfkit._measure.timing.bench import Checked, Failure, Turn
from perfkit._measure.timing.lines import Trace, Tracer
from perfkit._measure.timing.local_bench import LocalBench
from perfkit._measure.timing.timer import Timer
from perfkit._measure.workers import serving


class Session:
    """A method may end in a `Detour`, after which the worker makes the same request again."""

    def __init__(self, suite: Suite, scratch: Path, seed: Callable[[], None]) -> None:
        self._runner = _runner_for(suite)(suite, scratch, seed)
        self._listing: Listing | None = None
        self._label, self._is_inside = "", False
        self.checked = Checked(0)

    def listing(self, wanted: list[Entry] | None) -> Listing:
        """The first request decides what is collected."""
        if self._listing is None:
            self._runner.collect(wanted, self._stay_collected)
        assert self._listing
        return self._listing

    def ready(self, label: str) -> None:
        self.finish()
        self._runner.ready(self._entry(label))

    def run_through(self, label: str) -> tuple[float, float]:
        """The seconds of a call, and those that each further one needs besides."""
        self.finish()
        seen, start = [], time.monotonic()

        def use(call: Call) -> None:
            arguments = call.setup()
            besides = (time.monotonic() - start) * call.renews
            seen.append((1e-9 * Timer(call.clock).once(call.function, arguments)[1], besides))

        self._runner.run(self._entry(label), use)
        return seen[0]

    def opened(self, label: str, is_single: bool = False) -> "LocalBench | _EachAnew":
        """A bench with the one kernel, which has been checked. `is_single` is as for a `Call`."""
        if label == self._label:
            return self._bench
        self.finish()
        try:
            self._runner.run(self._entry(label), partial(self._stay_open, label, is_single))
        except BaseException as error:
            if not self._is_inside:  # or else the request in hand is not this benchmark's
                self._label = ""
                raise (error.error if isinstance(error, Failure) else error) from None
        if self._is_inside:
            self._label, self._is_inside = "", False
        raise serving.Again

    def finish(self) -> None:
        """Let the open benchmark go on to its end."""
        if self._is_inside:
            raise serving.Leave
        self._label = ""

    def _entry(self, label: str) -> Entry:
        assert self._listing
        if found := [entry for entry in self._listing.entries if entry.label == label]:
            return found[0]
        raise LookupError(next(iter(self._listing.broken.values()), "the suite does not have it"))

    def _stay_collected(self, listing: Listing) -> None:
        self._listing = listing
        serving.go_on_here()

    def _stay_open(self, label: str, is_single: bool, call: Call) -> None:
        self._bench: LocalBench | _EachAnew
        if is_single or call.is_single:
            self.checked = Checked(1e-9 * Timer(call.clock).once(call.function, call.setup())[1])
            self._bench = _EachAnew(partial(self._runner.run, self._entry(label)))
            self._label = label
            return
        # As in the suite's own runner, nothing is copied, compared or waited for.
        given = (label,), (call.function,), (call.setup,), False, False, False, False, call.clock
        self._bench = bench = LocalBench(Subject(*given, gc=call.gc, renews=call.renews))
        try:
            bench.load(1)
            self.checked = bench.check(0, math.inf)._replace(warnings=())
            self._label, self._is_inside = label, True
            serving.go_on_here()
        finally:
            bench.close()


class _EachAnew:
    """Runs the whole benchmark for each call."""

    def __init__(self, run: Callable[[Callable[[Call], object]], None]) -> None:
        self._run, self._tracer = run, Tracer()

    def time(self, kernel: int, count: int, within: float, waits: bool = True) -> Turn:
        def timed(call: Call) -> Any:
            return Timer(call.clock, call.gc).each(call.function, None, [call.setup()])

        return Turn([self._result_of(timed) for _ in range(count)])

    def trace(self, kernel: int, weighs: bool) -> Trace:
        found: Trace = self._result_of(lambda c: self._tracer.trace(c.function, c.setup(), weighs))
        return found

    def _result_of(self, use: Callable[[Call], Any]) -> Any:
        results = []
        self._run(lambda call: results.append(use(call)))
        return results[0]


def _runner_for(suite: Suite) -> Callable[..., Runner]:
    if suite.kind == "asv":
        from perfkit._measure.suites.from_asv import AsvRunner

        return AsvRunner
    from perfkit._measure.suites.from_pytest import PytestRunner

    return PytestRunner
