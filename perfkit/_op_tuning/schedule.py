"""Sharing one budget among the operations' searches and confirmations."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from perfkit._machine.progress import Draw
from perfkit._machine.threads import get_num_threads
from perfkit._measure.sampling.budget import Budget
from perfkit._op_tuning import doubts, problems, waking
from perfkit._ops.operation import Operation
from perfkit._results.calls import Calls
from perfkit._rules.fitting import TOLERANCE
from perfkit._tuning.tuning_run import TuningRun

Subject = tuple[Operation, str]

_WAKING_SHARE, _MOST_WAKING_S, _ONE_WAKING_S = 0.07, 4.0, 0.8
_MOST_TRIAL_S, _LEAST_TRIAL_S, _ENDING_S = 8.0, 0.3, 0.15
_FIRST_VISITS, _VISITS, _POINTS = 2, 8, 16
_PROBE_INTERVAL_S = 0.05


class Trial:
    """One operation and dtype, from its search to its last confirming visit."""

    def __init__(
        self, subject: Subject, calls: Calls | None, in_worker: bool, show: Callable[[float], None]
    ) -> None:
        self.subject, self._in_worker, self._show = subject, in_worker, show
        self.speedups, self._due_s = [doubts.second_core_speedup()], 0.0
        self._problem, self._options = problems.problem_of(*subject, calls=calls)
        self._visits, self._confirming_s = 0, 0.0

    def prepare(self, seconds: float) -> TuningRun:
        options = {**self._options, **({"processes": 1} if self._in_worker else {})}
        limits, threads = (None, TOLERANCE), get_num_threads()
        self.tuning_run = TuningRun(
            self._problem, seconds, limits, options, self._listen, threads, _POINTS
        )
        return self.tuning_run

    def visit(self) -> None:
        confirmation, self._visits = self.tuning_run.confirmation, self._visits + 1
        if confirmation and not self.is_done:
            start = self.tuning_run.trials.now()
            confirmation.visit(start + self.tuning_run.budget)
            self._confirming_s += self.tuning_run.trials.now() - start

    @property
    def is_done(self) -> bool:
        confirmation = self.tuning_run.confirmation
        is_spent = self._visits > _FIRST_VISITS and self._confirming_s > self.tuning_run.budget / 2
        return not (confirmation and confirmation.is_needed) or is_spent or self._visits > _VISITS

    def _listen(self, done: float) -> None:
        self._show(done)
        if (now := time.perf_counter()) >= self._due_s:
            self._due_s = now + _PROBE_INTERVAL_S
            self.speedups.append(doubts.second_core_speedup())


class Schedule:
    """A confirmation's visits go between later searches, which spreads them over time for free.

    So does the timing of a wake-up, which costs twice as much in one second as in another.
    """

    def __init__(
        self, subjects: list[Subject], calls: Calls | None, budget: float, in_worker: bool,
        draw: Draw, stack: ExitStack,
    ) -> None:  # fmt: skip
        self.wakings: list[float] = []
        self.interrupted = False
        self._queue, self._count, self._calls = deque(subjects), len(subjects), calls
        self._again: deque[Subject] = deque()
        self._in_worker, self._draw, self._stack = in_worker, draw, stack
        self._waking_s = min(budget * _WAKING_SHARE, _MOST_WAKING_S) * (get_num_threads() > 1)
        self._budget = Budget(budget - self._waking_s)

    def try_again(self, subject: Subject) -> None:
        self._again.append(subject)

    @contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.interrupted = True

    def finished(self) -> Iterator[Trial]:
        pending: list[Trial] = []
        with self.catching_interrupts():
            while pending or self._has_next():
                for trial in pending:
                    trial.visit()
                if self._has_next():
                    pending.append(self._search(len(pending)))
                    for _ in range(_FIRST_VISITS):
                        pending[-1].visit()
                while ready := next((trial for trial in pending if trial.is_done), None):
                    pending.remove(ready)
                    ready.tuning_run.close()
                    yield ready
        yield from pending  # they are judged on the visits that they had

    def _has_next(self) -> bool:
        return bool(self._queue or (self._again and self._budget.left() > 2 * _LEAST_TRIAL_S))

    def _search(self, pending: int) -> Trial:
        place, waiting = self._count - len(self._queue), list(self._queue or self._again)
        operation, dtype = subject = (self._queue or self._again).popleft()

        def show(done: float) -> None:
            self._draw(min((place + done) / self._count, 1), f"Tuning {operation.name} {dtype}")

        start, turns = time.perf_counter(), math.ceil(self._waking_s / _ONE_WAKING_S)
        show(0)
        if len(self.wakings) < turns and place * turns >= len(self.wakings) * self._count:
            self.wakings.append(waking.waking_time(self._waking_s / min(turns, self._count)))
        self._budget.exclude(time.perf_counter() - start)
        start = time.perf_counter()
        trial = Trial(subject, self._calls, self._in_worker, show)
        self._budget.exclude(max(time.perf_counter() - start - _LEAST_TRIAL_S, 0))  # compilation
        left = self._budget.left() - _ENDING_S * (len(waiting) + 2 * pending)
        share = left * _weight(operation) / sum(_weight(each) for each, _ in waiting)
        tuning_run = trial.prepare(min(max(share, _LEAST_TRIAL_S), _MOST_TRIAL_S))
        self._stack.enter_context(closing(tuning_run)).propose()
        return trial


def _weight(operation: Operation) -> int:
    """Block sizes multiply the candidates, and BLAS makes others wait for its threads to rest."""
    return 1 + bool(operation.blocks) + (operation.unit == "multiply-adds")
