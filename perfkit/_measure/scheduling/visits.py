"""A sweep's visit to a size: every kernel is checked on the first occasion, and all take turns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from perfkit._measure.checks.outcomes import MismatchError
from perfkit._measure.sampling.sampler import FEWEST_ROUNDS, GRACE, ROUNDS, Effort, Sampler
from perfkit._measure.sampling.trust import Drop, Who
from perfkit._measure.scheduling import advice
from perfkit._measure.scheduling.allowance import SweepBudget
from perfkit._measure.scheduling.record import Record
from perfkit._measure.scheduling.share import Share
from perfkit._measure.timing.bench import Bench, Failure
from perfkit._measure.timing.timer import BATCH_NS, Batch
from perfkit._measure.workers.worker import Crash, Hang
from perfkit._results import ResultWarning

# A visit takes three times as many rounds where setting up costs more than the rounds do.
COSTLY_S = 0.01
# A kernel this many times slower than the fastest is not worth much time.
HOPELESS = 4


class SuspectFailed(Exception):
    """A kernel, or setup (None), failed where the type of the sizes may be to blame."""

    def __init__(self, who: Who) -> None:
        self.who = who


class Visitor(Sampler):
    """Makes the visits of one process."""

    budget: SweepBudget

    def __init__(
        self,
        record: Record,
        bench: Bench,
        budget: SweepBudget,
        share: Share,
        listen: Callable[[], None],
    ) -> None:
        super().__init__(record.table, record.trust, budget, listen)
        self.begin(bench, share.process)
        self.record, self._share = record, share
        self.max_time = record.job.max_time or math.inf
        self.suspects: set[Who] = set()  # whose failure raises SuspectFailed
        self._earlier: dict[tuple[int, float], int] = {}  # how many samples other processes took

    def visit(self, size: float, allowance: float, ceiling: float) -> None:
        """Aim at `allowance` seconds of timing, and give up the fewest rounds at `ceiling`."""
        record, first = self.record, not self.record.visits[size]
        record.visits[size] += 1
        if not self.load(size):
            return
        counted = self._check_all(size) if first else []
        kernels = record.runnable(size) * bool(record.visits[size])
        start, setup_s = self.budget.elapsed(), self.setup_s[size]
        affordable = ceiling / (sum(self.pace(kernel, size) for kernel in kernels) or 1)
        fewest = int(min(max(affordable, 1), FEWEST_ROUNDS))
        most = ROUNDS * (FEWEST_ROUNDS if setup_s > COSTLY_S or self._is_waiting else 1)
        self.time(
            size, kernels, Effort(most, fewest, max(allowance, setup_s / 2)), self.budget.total
        )
        record.durations[size] = setup_s + self.budget.elapsed() - start
        for kernel in counted:
            if self.checked[kernel, size] > 5 * min(
                self.table.times(kernel, size), default=math.inf
            ):
                self.budget.note_compilation(self.checked[kernel, size])
        if first:
            self._examine(size)

    def goes_on(self, arm: int, point: float) -> bool:
        """Not if a far slower kernel has had its share: twice the time of the fastest."""
        if not (self.record.grid.refine or point in self.record.sizes):
            return False  # a kernel failed at this added size, which would only leave a hole
        if not self.may_run(arm, point):
            return False
        times, shortest = self._own_times(arm, point), 2e-9 * BATCH_NS
        if len(times) < (FEWEST_ROUNDS if point in self.record.grid.given else 1):
            return True
        fastest = min(self.record.runnable(point), key=lambda kernel: self.pace(kernel, point))
        best = self.pace(fastest, point) * (1 + self.table.rare_calls(fastest).share)
        share = 2 * len(self._own_times(fastest, point)) * max(best, shortest)
        return min(times) <= max(HOPELESS * best, 2 * shortest) or len(times) * min(times) <= share

    def keep(self, point: float, arms: Sequence[int], taken: dict[int, list[Batch]]) -> None:
        """A kernel that is missing at a size reads as one that cannot run there, so an opening
        round that was cut short is dropped. A single size has no winner to change.
        """
        record = self.record
        expected = [k for k in arms if self.may_run(k, point) or point not in record.grid.given]
        if all(taken.get(k) or (k, point) in self.table for k in expected) or not record.sizes[1:]:
            record.add_size(point)
            super().keep(point, arms, taken)

    def fail(self, who: Who, point: float, error: BaseException) -> None:
        record = self.record
        if who in self.suspects:
            raise SuspectFailed(who)
        if isinstance(error, Hang):
            self.budget.exclude(error.seconds)
        drop = self.trust.judge(error)
        earlier = [(other, each.kind) for (other, _), each in self.trust.dropped.items()]
        if point not in record.sizes and record.has_worked_around(who, point):
            self.note([advice.refinement_failed(record, who, point, drop.cause)], point)
            record.grid = replace(record.grid, refine=False)
            drop = Drop("refinement", drop.cause)
        elif type(error) is Crash and (who, "failed") in earlier:
            drop = Drop("failed", f"crashed again ({error})", True)  # each new worker costs time
        elif self._share.number and record.has_worked(who, point) and not drop.holds_above:
            drop = Drop("failed", f"{drop.cause} (in a later process)")
        self.trust.drop(who, point, drop)

    def _own_times(self, kernel: int, size: float) -> Sequence[float]:
        """Those of this process."""
        return self.table.times(kernel, size)[self._earlier.get((kernel, size), 0) :]

    def _check_all(self, size: float) -> list[int]:
        """Returns the kernels whose first call has counted against the budget."""
        record, counted = self.record, []
        for kernel in record.runnable(size):
            if self.budget.left() <= 0:
                record.visits[size] = 0  # so that nothing is ever timed here unchecked
                return []
            try:
                checked = self.check(kernel, size, self.budget.total)
            except MismatchError as error:
                text = str(error).partition(" If that is expected")[0]
                labels = [record.labels[each] for each in error._kernels]
                self.note([ResultWarning(text, "mismatch", labels)], size)
                raise
            if checked is None:
                continue
            self._earlier[kernel, size] = len(self.table.times(kernel, size))
            if not self._share.excuses(kernel, checked.seconds):
                counted.append(kernel)
            record.slowest_first_call = max(record.slowest_first_call, checked.seconds)
            if checked.changes_input:
                record.changed_input[kernel].add(size)
        return counted

    def _examine(self, size: float) -> None:
        """What takes further, untimed calls."""
        record = self.record
        timed = [kernel for kernel in record.runnable(size) if self._own_times(kernel, size)]
        for kernel in timed if record.job.memory else ():
            has_time = self.budget.elapsed() < (1 + GRACE) * self.budget.total
            if (kernel, size) not in record.peak_bytes and has_time:
                try:
                    record.peak_bytes[kernel, size], warnings = self.bench.weigh(kernel)
                    self.note(warnings, size)
                except Failure as failure:
                    self.fail(kernel, size, failure.error)
        if timed and not self._share.number:
            self.look_for_caches(timed, size)
