"""Runs kernels in a worker process, and replaces it when one of them crashes or hangs.

All kernels share the worker, so they are still interleaved on the same inputs.
"""

import math
import pickle
from collections import defaultdict
from contextlib import ExitStack, suppress
from typing import Any

from perfkit._machine.functions import pickled
from perfkit._machine.threads import get_num_threads, limit_threads, set_num_threads
from perfkit._measure.job import Job
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.timing.bench import Checked, Failure, Turn, Weighed
from perfkit._measure.timing.lines import Trace
from perfkit._measure.timing.local_bench import LocalBench
from perfkit._measure.timing.other_threads import LONGEST_WAIT_S, OtherThreads
from perfkit._measure.workers.worker import SLACK, Crash, Hang, NoWorker, Worker, varied_environment
from perfkit._results import ResultWarning

DEFAULT_PATIENCE_S = 20.0
LEAST_PATIENCE_S = 2.0
_CALLS_BESIDE_SAMPLES = 4  # a turn also warms up

_limits = ExitStack()  # in a worker, these last until it ends


def patience_for(job: Job) -> float:
    """The seconds after which a first call counts as hung."""
    if job.timeout is not None:
        return job.timeout
    if not job.isolate:
        return math.inf
    if job.max_time is not None:
        return LEAST_PATIENCE_S + SLACK * job.max_time
    if job.budget is None or job.budget == math.inf:
        return DEFAULT_PATIENCE_S
    return max(LEAST_PATIENCE_S, job.budget / 2)


class Workers:
    """The worker that the slices of a map share, started when it is first needed."""

    def __init__(self, varied: bool) -> None:
        self._varied = varied
        self._worker: Worker | None = None

    def current(self) -> Worker:
        self._worker = self._worker or Worker(varied_environment() if self._varied else None)
        return self._worker

    def discard(self) -> None:
        if self._worker:
            self._worker.close()
        self._worker = None


class IsolatedBench:
    """The `Bench` for `isolate=` and `processes=`."""

    def __init__(self, job: Job, threads: int | None, workers: Workers, budget: Budget):
        self._option = "processes=" if job.processes else "isolate=True"
        try:
            subject = pickled(job.subject)
        except Exception as error:
            message = f"{self._option} cannot send the kernels or setup to a worker process"
            raise TypeError(f"{message}: {error}") from error
        self._greeting = (subject, get_num_threads(), threads)
        self._patience = patience_for(job)
        self._workers = workers
        self._budget = budget
        self._start_is_free = job.processes is not None
        self._worker: Worker | None = None
        self._size = math.nan
        # Seconds of each kernel's first call, by size, and which of them this worker has made.
        self._first_calls: dict[float, dict[int, float]] = defaultdict(dict)
        self._known: set[tuple[float, int]] = set()

    def load(self, size: float) -> None:
        self._size = size
        if self._worker is None:
            self._start()
        self._ask("load", (size,), max(self._patience, DEFAULT_PATIENCE_S))

    def check(self, kernel: int, within: float) -> Checked:
        self._catch_up()
        checked: Checked = self._run("check", kernel, (within,), calls=0)
        self._first_calls[self._size][kernel] = checked.seconds
        self._known.add((self._size, kernel))
        return checked

    def time(self, kernel: int, count: int, within: float, waits: bool = True) -> Turn:
        self._catch_up()
        turn: Turn = self._run("time", kernel, (count, within, waits), calls=count)
        return turn

    def weigh(self, kernel: int) -> Weighed:
        self._catch_up()
        weighed: Weighed = self._run("weigh", kernel, (), calls=2)
        return weighed

    def traced_bytes(self, kernel: int) -> int:
        self._catch_up()
        return int(self._run("traced_bytes", kernel, (), calls=10))

    def trace(self, kernel: int, weighs: bool) -> Trace:
        self._catch_up()
        found: Trace = self._run("trace", kernel, (weighs,), calls=100)  # a tight loop is so slowed
        return found

    def look_for_caches(self, kernels: list[int]) -> list[ResultWarning]:
        if self._worker is None:
            return []  # what the first calls showed has died with it
        seconds = SLACK * _CALLS_BESIDE_SAMPLES * sum(self._first_calls[self._size].values())
        patience = max(self._patience, DEFAULT_PATIENCE_S) + seconds
        found: list[ResultWarning] = self._ask("look_for_caches", (kernels,), patience)
        return found

    def close(self) -> None:
        self._worker = None  # the share ends it

    def _start(self) -> None:
        start = self._budget.elapsed()
        self._worker, self._known = self._workers.current(), set()
        try:
            self._worker.keep(_bench_for, *self._greeting)
        except Crash as crash:
            self._worker = None
            self._workers.discard()
            raise NoWorker(f"{self._option} could not start: {crash}") from None
        except Exception as error:
            raise TypeError(
                f"{self._option} cannot rebuild the kernels or setup in a worker process: {error}. "
                "Put them in a module that it can import"
            ) from error
        if self._start_is_free:
            self._budget.exclude(self._budget.elapsed() - start)

    def _catch_up(self) -> None:
        """A new worker has to learn again which kernels change their inputs or need a wait."""
        while True:
            if self._worker is None:
                self.load(self._size)
            passed = self._first_calls[self._size]
            kernel = next((k for k in passed if (self._size, k) not in self._known), None)
            if kernel is None:
                return
            with suppress(Failure):  # it is reported when that kernel's own turn comes
                self._run("check", kernel, (math.inf,), calls=1)
                self._known.add((self._size, kernel))

    def _run(self, method: str, kernel: int, arguments: tuple[Any, ...], calls: int) -> Any:
        passed = self._first_calls[self._size]
        if calls and kernel not in passed:
            raise Failure(Crash("it failed when it was run again in a new worker process"))
        expected = (calls + _CALLS_BESIDE_SAMPLES) * passed.get(kernel, 0)
        try:
            return self._ask(method, (kernel, *arguments), self._patience + SLACK * expected)
        except Failure:
            passed.pop(kernel, None)
            raise

    def _ask(self, method: str, arguments: tuple[Any, ...], seconds: float) -> Any:
        assert self._worker
        try:
            return self._worker.call(method, *arguments, timeout=seconds)
        except Crash as crash:
            self._worker = None
            self._workers.discard()
            if isinstance(crash, Hang):
                crash.args = (f"{crash}; timeout= allows more",)
            raise Failure(crash) from None


def _bench_for(pickled_subject: bytes, own_threads: int, limit: int | None) -> LocalBench:
    """Runs in the worker. The limit comes last, to reach the libraries that the kernels import."""
    subject = pickle.loads(pickled_subject)
    bench: LocalBench = subject.bench() if subject.bench else LocalBench(subject)
    set_num_threads(own_threads)
    if limit is not None:
        _limits.enter_context(limit_threads(limit))
    OtherThreads().settle(set(), LONGEST_WAIT_S)  # a pool spins for a while after it is started
    return bench
