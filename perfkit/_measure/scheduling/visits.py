"""One visit to a size: set up, check on the first occasion, then time the kernels in turns."""

import random
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from statistics import median

from perfkit._machine.privacy import without_home
from perfkit._measure.checks.outcomes import MismatchError
from perfkit._measure.scheduling import advice
from perfkit._measure.scheduling.budget import Budget
from perfkit._measure.scheduling.record import Record
from perfkit._measure.scheduling.share import Share
from perfkit._measure.timing.bench import Bench, Failure
from perfkit._measure.timing.timer import Batch
from perfkit._measure.workers.worker import Crash, Hang
from perfkit._results import ResultWarning
from perfkit._results.wording.units import format_time

# Rounds in a visit. It takes more where setting up and waiting cost more than the rounds do.
FEWEST_ROUNDS = 3
ROUNDS = 7
ROUNDS_IF_COSTLY = 21
COSTLY_S = 0.01
# A kernel this many times slower than the fastest is not worth much time.
HOPELESS = 4
_SHORTEST_SAMPLE_S = 0.0005


class SuspectFailed(Exception):
    """A kernel, or setup (None), failed where the type of the sizes may be to blame."""

    def __init__(self, who: int | None) -> None:
        self.who = who


def describe_error(error: BaseException) -> str:
    # Only the machine that it happened on knows its home folder.
    return without_home(f"{type(error).__name__}: {error}").strip(": ").partition("\n")[0][:200]


class Visitor:
    """Makes the visits of one process."""

    def __init__(
        self, record: Record, bench: Bench, budget: Budget, share: Share, pause: Callable[[], None]
    ) -> None:
        self.record = record
        self.suspects: set[int | None] = set()  # whose failure raises SuspectFailed
        self._bench = bench
        self._budget = budget
        self._share = share
        self._pause = pause  # lets listeners run, and may end the sweep
        self._random = random.Random(share.number)
        self._last_kernel = 0
        self._waits: deque[float] = deque([0.0], maxlen=2)  # the longest of each recent visit
        self._spinners: set[int] = set()  # kernels after which there was a long wait
        self._excluded: set[int] = set()  # kernels whose first call in this visit was not counted

    def visit(self, size: float, allowance: float, ceiling: float) -> None:
        """Aim at `allowance` seconds of timing, and give up the fewest rounds at `ceiling`."""
        record, start = self.record, self._budget.elapsed()
        first = not record.visits[size]
        record.visits[size] += 1
        record.visit_count += 1
        try:
            self._bench.load(size)
        except Failure as failure:
            self._fail(None, size, failure.error)
            return
        overhead = self._budget.elapsed() - start
        if first:
            costs = self._check(size)
        else:
            costs = {k: median(record.times(k, size) or [0]) for k in record.runnable(size)}
        checked = self._budget.elapsed()
        first_calls = {k: costs[k] for k in costs if first and k not in self._excluded}
        self._time(size, costs, first, overhead, allowance, ceiling)
        record.durations[size] = overhead + self._budget.elapsed() - checked
        for kernel, seconds in first_calls.items():
            if (times := record.times(kernel, size)) and seconds > 5 * min(times):
                self._budget.note_compilation(seconds)
        if first:
            self._examine(size)

    def _examine(self, size: float) -> None:
        """What takes further, untimed calls."""
        record = self.record
        timed = [kernel for kernel in record.runnable(size) if record.times(kernel, size)]
        for kernel in timed if record.job.memory else ():
            if (kernel, size) not in record.peak_bytes and self._budget.left_with_grace() > 0:
                try:
                    record.peak_bytes[kernel, size], warnings = self._bench.weigh(kernel)
                    record.note(warnings, size)
                except Failure as failure:
                    self._fail(kernel, size, failure.error)
        if timed and not self._share.number:
            with suppress(Failure):  # the next visit meets the same, and names the kernel
                record.note(self._bench.look_for_caches(timed), size)

    def _check(self, size: float) -> dict[int, float]:
        """The seconds of each kernel's first call."""
        record, seconds, self._excluded = self.record, {}, set()
        for kernel in record.runnable(size):
            if self._budget.left() <= 0:
                record.visits[size] = 0  # so that nothing is ever timed here unchecked
                return {}
            try:
                checked = self._bench.check(kernel, self._budget.left())
            except Failure as failure:
                self._fail(kernel, size, failure.error)
                continue
            except MismatchError as error:
                text = str(error).partition(" If that is expected")[0]
                labels = [record.labels[each] for each in error._kernels]
                record.note([ResultWarning(text, "mismatch", labels)], size)
                raise
            seconds[kernel] = checked.seconds
            if record.job.processes and kernel not in self._share.called:
                self._budget.exclude(checked.seconds)  # it may have to compile anew
                self._excluded.add(kernel)
            self._share.called.add(kernel)
            record.slowest_first_call = max(record.slowest_first_call, checked.seconds)
            record.note(checked.warnings, size)
            record.first_calls[kernel, size] = checked
            record.libraries.update(checked.libraries)
            if checked.changes_input:
                record.changed_input[kernel].add(size)
            self._pause()
        if size not in record.grid.given and not record.grid.refine:
            return {}  # a kernel failed at an added size, which would only leave a hole
        return seconds

    def _time(
        self,
        size: float,
        costs: dict[int, float],
        first: bool,
        overhead: float,
        allowance: float,
        ceiling: float,
    ) -> None:
        """Run rounds of the kernels in `costs`, which holds their seconds per sample."""
        wait, longest_wait, spent, done = max(self._waits), 0.0, 0.0, 0
        while self._budget.left() > 0:
            for kernel in [k for k in costs if self._has_enough(k, size)]:
                del costs[kernel]
            if not costs:
                break
            cost = sum(max(each, 1e-9) for each in costs.values())
            most = ROUNDS_IF_COSTLY if overhead + wait > COSTLY_S else ROUNDS
            affordable = int((max(allowance, (overhead + wait) / 2) - spent) / cost)
            fewest = max(1 - done, min(FEWEST_ROUNDS - done, int((ceiling - spent) / cost)))
            # Where switching kernels means waiting, each takes several rounds in one turn.
            in_a_row = 1 + int(wait / max(cost / len(costs), _SHORTEST_SAMPLE_S))
            count = min(in_a_row, most - done, max(fewest, affordable))
            if count <= 0:
                break
            start = self._budget.elapsed()
            waits = self._take_turns(size, costs, count, first and not done, in_a_row > 1)
            spent += self._budget.elapsed() - start - sum(waits)
            done += count
            longest_wait = max([longest_wait, *waits])
            wait = max(wait, longest_wait)
            self._pause()
            if wait > COSTLY_S and done >= FEWEST_ROUNDS:
                break  # another wait is better spent on another visit
            if first and size not in self.record.sizes:
                break  # the first round at an added size was not completed
        self._waits.append(longest_wait)

    def _take_turns(
        self, size: float, costs: dict[int, float], count: int, opening: bool, waiting: bool
    ) -> list[float]:
        """Give each kernel a turn of `count` rounds, and return the waits before the turns."""
        record, max_time = self.record, self.record.job.max_time
        order = list(costs)
        self._random.shuffle(order)
        if waiting and opening:
            order.sort(key=self._spinners.__contains__)  # the checks have left their pools spinning
        elif waiting:
            order.sort(key=lambda kernel: kernel != self._last_kernel)
        waits: list[float] = []
        taken: dict[int, list[Batch]] = {}
        try:
            for kernel in order:
                start = self._budget.elapsed()
                if self._budget.left_with_grace() <= 0:
                    break
                suspect = opening and max_time is not None and costs[kernel] > max_time
                try:
                    turn = self._bench.time(
                        kernel, 1 if suspect else count, self._budget.left_with_grace()
                    )
                except Failure as failure:
                    self._fail(kernel, size, failure.error)
                    del costs[kernel]
                    continue
                if turn.waited > COSTLY_S and waits:
                    self._spinners.add(self._last_kernel)
                self._last_kernel = kernel
                waits.append(turn.waited)
                taken[kernel] = turn.batches
                if turn.crowded:
                    record.crowded.add(size)
                if not (seconds := [batch.seconds for batch in turn.batches]):
                    continue
                busy = self._budget.elapsed() - start - turn.waited
                costs[kernel] = min(seconds) if opening else busy / len(seconds)
                if suspect and max_time is not None and seconds[0] > max_time:
                    cause = f"passed max_time ({format_time(max_time)})"
                    record.limit(kernel, size, "too slow", cause)
                    del costs[kernel]
        finally:
            # A kernel that is missing at a size reads as one that cannot run there, so an opening
            # round that was cut short is dropped. A single size has no winner to change.
            expected = costs if size in record.grid.given else order
            complete = all(taken.get(kernel) for kernel in expected)
            if complete or not opening or len(record.sizes) == 1:
                for kernel, batches in taken.items():
                    record.add(kernel, size, batches)
            record.round_count += count
        return waits

    def _has_enough(self, kernel: int, size: float) -> bool:
        """Whether a far slower kernel has had its share: twice the time of the fastest."""
        times = self.record.times(kernel, size)
        if len(times) < (FEWEST_ROUNDS if size in self.record.grid.given else 1):
            return False
        if times[-1] < 2 * _SHORTEST_SAMPLE_S:
            return False
        timed = filter(None, (self.record.times(k, size) for k in self.record.runnable(size)))
        fastest = min(timed, key=median, default=times)
        pace, best = min(times), median(fastest)
        share = 2 * len(fastest) * max(best, _SHORTEST_SAMPLE_S)
        return pace > HOPELESS * best and len(times) * pace > share

    def _fail(self, who: int | None, size: float, error: BaseException) -> None:
        record = self.record
        if who in self.suspects:
            raise SuspectFailed(who)
        traceback.clear_frames(error.__traceback__)  # they hold the inputs
        record.first_error = record.first_error or error
        cause = describe_error(error)
        if isinstance(error, Hang):
            self._budget.exclude(error.seconds)
        if size not in record.sizes:
            record.note([advice.refinement_failed(record, who, size, cause)], size)
            record.grid = replace(record.grid, refine=False)
        elif isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
            record.limit(who, size, "failed", f"ran out of memory ({cause})")
        elif isinstance(error, Hang):
            record.limit(who, size, "failed", f"hung ({error})")
        elif isinstance(error, Crash) and record.failures.get(who):
            # Each new worker costs time.
            record.limit(who, size, "failed", f"crashed again ({error})")
        else:
            record.fail(who, size, cause)
