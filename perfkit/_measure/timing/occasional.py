"""Occasional calls: one at a time, each after a pause in which workers park."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from perfkit._machine.facts import this_machine
from perfkit._measure.job import Clock, Function, Subject
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.sampling.sampler import Effort, Sampler
from perfkit._measure.sampling.table import Table
from perfkit._measure.sampling.trust import Trust
from perfkit._measure.timing.bench import Turn
from perfkit._measure.timing.local_bench import LocalBench
from perfkit._results import Process, Result

PAUSE_S = 0.002


def occasional_sweep(
    kernels: Mapping[str, Function],
    n_range: Sequence[int],
    setup: Function,
    visits: int,
    clock: Clock = time.perf_counter_ns,
    pause: Callable[[float], None] = time.sleep,
) -> Result:
    functions, arms = tuple(kernels.values()), range(len(kernels))

    class Pausing(LocalBench):
        def time(self, kernel: int, count: int, within: float, waits: bool = True) -> Turn:
            pause(PAUSE_S)  # and only one call follows it, however many were asked for
            return Turn(
                [self._timer.repeated(functions[kernel], None, self._inputs[kernel].arguments, 1)]
            )

    subject = Subject(
        tuple(kernels), functions, (setup,) * len(arms), True, False, False, False, clock
    )
    sampler = Sampler(table := Table(), Trust(), Budget(clock=clock), lambda: None)
    sampler.begin(Pausing(subject), Process("", None))
    with closing(sampler.bench):
        for size in n_range:
            sampler.load(size)
            for arm in arms:
                sampler.check(arm, size, math.inf)  # it plans, and touches new pages
            for _ in range(visits):
                table.visit_count += 1  # after a pause, no call shares much with the last
                sampler.time(size, arms, Effort(1), math.inf)
    cells = [[table.cell(arm, size) for size in n_range] for arm in arms]
    return Result(kernels, n_range, cells, machine=this_machine())
