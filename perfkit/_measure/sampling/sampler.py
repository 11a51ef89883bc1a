"""A visit to a point: set up, make the first calls, then time the arms in turns.

Sweeps, tuning and `diff` all measure through this. Their plans only choose the next visit.
"""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from statistics import median
from typing import Any, NamedTuple

from perfkit._measure.sampling.budget import Budget
from perfkit._measure.sampling.table import Table
from perfkit._measure.sampling.trust import Drop, Trust, Who
from perfkit._measure.timing.bench import Bench, Checked, Failure
from perfkit._measure.timing.local_bench import SHORT_NS
from perfkit._measure.timing.timer import Batch
from perfkit._results import Process, ResultWarning
from perfkit._results.wording.units import format_time

FEWEST_ROUNDS, ROUNDS = 3, 9  # in a brief visit, and in a full one
# A turn of short calls follows its warm-up with this many samples. Were the number fixed, a call
# that is slow at regular intervals could always fall into the warm-up.
_IN_A_TURN = (2, 4)
# Once this share of the time has gone to waiting for spinning threads, arms change less often.
_WAITING_SHARE = 0.1
# The share of a budget by which a round may overrun, so that it is complete.
GRACE = 0.05


class Effort(NamedTuple):
    """The samples that a visit takes of each arm: `most`, or `fewest` if `seconds` are up."""

    most: int
    fewest: int = 1
    seconds: float = math.inf


class Sampler:
    """`listen` is called between timings, and may raise. A plan may override the last methods."""

    def __init__(
        self, table: Table, trust: Trust, budget: Budget, listen: Callable[[], None]
    ) -> None:
        self.table, self.trust, self.budget, self._listen = table, trust, budget, listen
        self.max_time = math.inf
        self.setup_s: dict[Any, float] = {}
        self._random = random.Random(table.visit_count)
        self._last_arm: int | None = None
        self._waited_s = 0.0
        self._spinners: set[int] = set()

    def begin(self, bench: Bench, process: Process) -> None:
        """What is measured from now on comes from this process."""
        self.bench, self._process = bench, process
        self.checked: dict[tuple[int, Any], float] = {}  # the seconds of its first calls

    def may_run(self, who: Who, point: Any) -> bool:
        return self.trust.allows(who, point)

    def load(self, point: Any) -> bool:
        """Begin a visit. False if setup failed."""
        self.table.visit_count += 1
        start = self.budget.elapsed()
        try:
            self.bench.load(point)
        except Failure as failure:
            self.fail(None, point, failure.error)
            return False
        self.setup_s[point] = self.budget.elapsed() - start
        return True

    def check(self, arm: int, point: Any, deadline: float) -> Checked | None:
        """Make an arm's first call, which is never a sample. It may raise MismatchError."""
        self._last_arm = arm
        try:
            checked = self.bench.check(arm, deadline - self.budget.elapsed())
        except Failure as failure:
            self.fail(arm, point, failure.error)
            return None
        self.checked[arm, point], self.table.data[arm, point] = checked.seconds, checked.data
        self.trust.libraries.update(checked.libraries)
        self.note(checked.warnings, point)
        self._listen()
        return checked

    def look_for_caches(self, arms: list[int], point: Any) -> None:
        with suppress(Failure):  # the next turn meets the same, and names the arm
            self.note(self.bench.look_for_caches(arms), point)

    def time(self, point: Any, arms: Sequence[int], effort: Effort, deadline: float) -> None:
        """Rounds of the arms, which have been checked here. None starts after the deadline."""
        done, spent, is_revisit = 0, 0.0, any((arm, point) in self.table for arm in arms)
        while done < effort.most and self.budget.elapsed() < deadline:
            if not (arms := [arm for arm in arms if self.goes_on(arm, point)]):
                break
            paces = [max(self.pace(arm, point), 1e-9) for arm in arms]
            round_s = max(sum(paces), spent / (done or math.inf))
            wanted = max(effort.fewest - done, min((effort.seconds - spent) / round_s, effort.most))
            in_a_row = self._random.randint(*_IN_A_TURN) if min(paces) < 1e-9 * SHORT_NS else 1
            in_time = max((deadline - self.budget.elapsed()) / round_s, 1)
            count = int(
                min(wanted, effort.most - done, in_time, math.inf if self._is_waiting else in_a_row)
            )
            if count < 1:
                break
            spent += self._take_turns(point, arms, count, deadline)
            done += count
            if self._is_waiting and done >= effort.fewest:
                break  # another wait is better spent on another visit
        if done and is_revisit:
            self._meet_rare_calls(point, arms, done, deadline)

    def pace(self, arm: int, point: Any) -> float:
        """The usual seconds of a call, as far as they are known."""
        return median(self.table.times(arm, point)[-9:] or [self.checked.get((arm, point)) or 1e-9])

    @property
    def _is_waiting(self) -> bool:
        return self._waited_s > _WAITING_SHARE * self.budget.elapsed()

    def _meet_rare_calls(self, point: Any, arms: Sequence[int], done: int, deadline: float) -> None:
        """A cost that few calls pay shows only in a long visit, so it is made to hold two."""
        found = {arm: self.table.rare_calls(arm) for arm in arms}
        for arm, rare in found.items():
            others = (found[other] for other in arms if other != arm and found[other].share)
            if rare.share and not any(map(rare.is_like, others)) and self.may_run(arm, point):
                here = rare.at(pace := self.pace(arm, point))
                seconds = min(deadline - self.budget.elapsed(), self.budget.left()) / 4
                if (count := min(2 * here.gap - done, seconds / (1 + here.share) / pace)) >= 1:
                    self._take_turns(point, [arm], int(count), deadline)

    def _take_turns(self, point: Any, arms: Sequence[int], count: int, deadline: float) -> float:
        """Give each arm `count` rounds in a row. Returns the seconds of that, without waiting."""
        order, start = self._random.sample(arms, len(arms)), self.budget.elapsed()
        if self._is_waiting:
            # After the first calls, those that leave threads spinning go last, to save a wait.
            last, is_new = self.family(self._last_arm), (order[0], point) not in self.table
            order.sort(key=lambda arm: (self.family(arm) != last, self.family(arm)))
            order.sort(key=lambda arm: is_new and arm in self._spinners)
        deadline += GRACE * min(self.budget.total, deadline)
        taken: dict[int, list[Batch]] = {}
        waited_before = self._waited_s
        try:
            for arm in order:
                if (left := deadline - self.budget.elapsed()) > 0:
                    taken[arm] = self._turn(arm, point, count, left)
        finally:
            self.keep(point, arms, taken)
            self.table.round_count += count
        spent = self.budget.elapsed() - start - (self._waited_s - waited_before)
        self._listen()
        return spent

    def _turn(self, arm: int, point: Any, count: int, within: float) -> list[Batch]:
        is_suspect = (arm, point) not in self.table and self.pace(arm, point) > self.max_time
        is_kin = arm != self._last_arm and self.family(arm) == self.family(self._last_arm)
        try:
            waits = not (is_kin and self._is_waiting)
            turn = self.bench.time(arm, 1 if is_suspect else count, within, waits)
        except Failure as failure:
            self.fail(arm, point, failure.error)
            return []
        self._last_arm = arm
        self._waited_s += turn.waited * (turn.waited > 1e-9 * SHORT_NS)
        self._spinners.update([arm] * turn.spins)
        if turn.crowded:
            self.trust.crowded.add(point)
        if is_suspect and turn.batches and turn.batches[0].seconds > self.max_time:
            cause = f"passed max_time ({format_time(self.max_time)})"
            self.trust.drop(arm, point, Drop("too slow", cause, True))
        return turn.batches

    def goes_on(self, arm: int, point: Any) -> bool:
        """Whether it takes part in the next round."""
        return self.may_run(arm, point)

    def family(self, arm: int | None) -> str:
        """Arms of one family may run beside the threads that each other left spinning."""
        return str(arm)

    def keep(self, point: Any, arms: Sequence[int], taken: dict[int, list[Batch]]) -> None:
        for arm, batches in taken.items():
            self.table.add(arm, point, self._process, batches)

    def note(self, warnings: Iterable[ResultWarning], point: Any) -> None:
        self.trust.note(warnings, point)

    def fail(self, who: Who, point: Any, error: BaseException) -> None:
        """A plan that can go on without the arm, or the setup, drops it instead."""
        raise error
