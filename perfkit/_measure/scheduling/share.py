"""One process's part in a sweep or a map: where its kernels run, and under which name."""

import os
import time
from contextlib import ExitStack

from perfkit._measure.job import Job
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.timing.bench import Bench
from perfkit._measure.timing.local_bench import LocalBench
from perfkit._measure.workers.isolated_bench import IsolatedBench, Workers
from perfkit._results import Process
from perfkit._results.samples import new_interpreter

_OWN_NAME = new_interpreter()


class Share(ExitStack):
    """Process `number` of `count`, which ends with the `with` block."""

    def __init__(self, job: Job, threads: int | None, budget: Budget, number: int) -> None:
        super().__init__()
        self.number, self.count = number, job.processes or 1
        self.threads = threads
        self.budget = budget
        self.called: set[int] = set()  # the kernels that have run in it
        self._is_new = job.processes is not None
        self._workers = None
        name = f"{_OWN_NAME}-{os.getpid()}"  # a forked child is another process
        if job.in_worker:
            self._workers = Workers(varied=job.processes is not None)
            self.callback(self._workers.discard)
        if job.in_worker or job.subject.clock is not time.perf_counter_ns:
            name = new_interpreter()  # another clock is another machine each time
        self.process = Process(name, round(time.time(), 3))

    def excuses(self, kernel: int, seconds: float) -> bool:
        """Take note of a first call. In a new process it may compile, which is not counted."""
        is_excused = self._is_new and kernel not in self.called
        self.budget.exclude(seconds * is_excused)
        self.called.add(kernel)
        return is_excused

    def bench(self, job: Job) -> Bench:
        if self._workers is None:
            return LocalBench(job.subject)
        return IsolatedBench(job, self.threads, self._workers, self.budget)
