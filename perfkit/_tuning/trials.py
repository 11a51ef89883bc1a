"""Timing chosen candidates at chosen points, and keeping what that shows."""

import math
import mmap
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from statistics import median, median_low
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfkit._measure.checks.outcomes import MismatchError
from perfkit._measure.job import checked_job
from perfkit._measure.sampling.budget import Budget
from perfkit._measure.sampling.sampler import Effort, Sampler
from perfkit._measure.sampling.table import Table
from perfkit._measure.sampling.trust import Drop, Trust, Who
from perfkit._measure.scheduling.advice import lost_process
from perfkit._measure.scheduling.share import Share
from perfkit._measure.timing.bench import Failure, users_code
from perfkit._measure.timing.local_bench import SHORT_NS
from perfkit._measure.timing.timer import Batch
from perfkit._measure.workers.worker import Hang, NoWorker
from perfkit._results import ResultWarning, Samples
from perfkit._results.explaining.steps import BEYOND_DRIFT
from perfkit._results.stats.blocks import RareCalls
from perfkit._results.warning import FALSE_TIMES, distrust
from perfkit._results.wording.units import format_size
from perfkit._rules.timings import Floats
from perfkit._tuning.page_faults import could_decide
from perfkit._tuning.problem import Point, Problem, as_size

# Raising declares a limit. Any of these says that the candidate cannot be trusted at any size.
BANNING = ("mismatch", "unchecked", *FALSE_TIMES)
_DISPUTED = "two candidates disagree, and the defaults could not be run to say which is right."


class Trials(Sampler):
    """The arms are candidates, by their place. `options` are those of `sweep`."""

    def __init__(
        self,
        problem: Problem,
        options: Mapping[str, Any],
        listen: Callable[[], None],
        threads: int | None = None,
    ) -> None:
        self.problem, self.choices, self._options = problem, list(problem.kernels), options
        self._setup = partial(_arguments, problem.setup)
        labels = map(str, self.choices)
        job = checked_job(problem.kernels, problem.grids[0], self._setup, labels, **options)
        subject = replace(job.subject, inherits_pools=True, warms_fully=False, is_strict=True)
        self.job, self.is_real = (
            replace(job, subject=subject),
            subject.clock is time.perf_counter_ns,
        )
        super().__init__(Table(), Trust(), Budget(job.budget or math.inf, subject.clock), listen)
        self.dropped, self.now = self.trust.dropped, self.budget.elapsed
        self.banned: set[int] = set()
        self.depends_on_memory, self._compares = False, True
        # Those whose answer is known to be the default's, and those that matched any other's.
        self.agreed: dict[Point, set[int]] = defaultdict(set)
        self.compared: dict[Point, set[int]] = defaultdict(set)
        self._threads, self._uncounted = threads, self.budget
        self._unknown = np.full(len(self.choices), np.nan)
        self._usual: dict[Point, Floats] = {}  # the seconds of most calls
        self._rare: dict[int, RareCalls] = {}  # of the candidates that have them
        self._level: dict[tuple[int, Point], list[float]] = defaultdict(list)  # less the drift
        self._least = np.array([problem.least_sizes.get(c, -math.inf) for c in self.choices], float)
        self._features: dict[Point, Point] = {}
        self._processes, self._hung_s, self._is_confirming = 0, 0.0, False
        for choice, (point, kind, cause) in problem.wrong.items():
            if choice in problem.kernels:
                self.exclude(self.choices.index(choice), point, Drop(kind, cause))
        self.new_process()

    def twin(self, problem: Problem) -> "Trials":
        """For the same candidates on other inputs."""
        return Trials(problem, self._options, self._listen, self._threads)

    def adopt(self, twin: "Trials") -> None:
        for (who, point), drop in twin.dropped.items():
            self.exclude(who, point, drop)

    def new_process(self) -> None:
        """In a worker, the next visit starts another one."""
        if self._processes:
            self.close()
        self._share = Share(self.job, self._threads, self._uncounted, self._processes)
        self.begin(self._share.bench(self.job), self._share.process)
        self._processes += 1

    @contextmanager
    def in_workers(self, processes: int, compares: bool = True) -> Iterator[bool]:
        """Gives whether the first has started and run the default. Otherwise nothing has moved.

        Comparing answers takes large blocks of memory, after which no process is like a new one.
        """
        own, uncounted = self.job, self._uncounted
        if not own.processes:  # nobody asked for them, so starting them is counted
            self._uncounted = Budget()
        subject = own.subject if compares else replace(own.subject, equality_check=False)
        self.job = replace(own, subject=subject, processes=own.processes or processes)
        self._compares = compares
        try:
            try:
                self.new_process()
                self.bench.load(min(point for arm, point in self.table.data if not arm))
                self.bench.check(0, math.inf)
            except (TypeError, ValueError, RuntimeError, Failure):
                self.job, self._compares = own, True
                self.new_process()
            yield self.job.processes is not None
        finally:
            self.job, self._uncounted, self._compares = own, uncounted, True
            self.new_process()

    def close(self) -> None:
        self.bench.close()
        self._share.close()

    def release(self) -> None:
        """Drop the inputs, until the next visit."""
        if not self.job.in_worker:
            self.bench.close()

    def features(self, point: Point) -> Point | None:
        """The numbers that a rule tests there; None if `setup` fails."""
        problem = self.problem
        if point not in self._features and self.may_run(None, point):
            if problem.work_at:
                return (problem.work_at(*point),)
            try:
                with users_code():
                    made = self._setup(point)
            except Failure as failure:
                self.fail(None, point, failure.error)
                return None
            assert problem.size_of
            found = problem.size_of(made if isinstance(made, tuple) else (made,))
            if not all(map(math.isfinite, found)):
                raise ValueError(f"size_of gave {found} at size {format_size(point)}")
            self._features[point] = tuple(
                int(n) if isinstance(n, Integral) and abs(int(n)) < 2**62 else float(n)
                for n in found
            )
        return self._features.get(point)

    def may_run(self, who: Who, point: Point) -> bool:
        return self.trust.allows(who, point) and (who is None or point[0] >= self._least[who])

    def ban(self, candidates: Iterable[int]) -> None:
        """Drop them at every size."""
        for candidate in candidates:
            self.banned.add(candidate)
            self._least[candidate] = math.inf
            for seconds in self._usual.values():
                seconds[candidate] = math.nan

    def distrust(self) -> str:
        """Why nothing can be compared with the defaults; empty if it can."""
        return "".join(distrust(self.trust.notes.values(), [str(self.choices[0])]))

    def seconds(self, point: Point) -> Floats:
        """For each candidate, a quick guess to steer the search by; NaN if it did not run here."""
        seconds = self._usual.get(point, self._unknown).copy()
        for candidate, rare in self._rare.items():
            seconds[candidate] *= 1 + rare.at(seconds[candidate]).share
        return seconds

    def allowed(self, point: Point) -> NDArray[np.bool_]:
        allowed: NDArray[np.bool_] = point[0] >= self._least
        allowed[[k for k in self.trust.limits if k is not None and not self.may_run(k, point)]] = (
            False
        )
        return allowed

    def cell(self, candidate: int, point: Point, since: int = 0) -> Samples:
        """The samples from visit number `since` on."""
        return (
            self.table.cell(candidate, point, since)
            if self.may_run(candidate, point)
            else Samples()
        )

    def visit(
        self,
        point: Point,
        entrants: Sequence[int],
        rounds: int,
        deadline: float,
        *,
        references: Sequence[int] = (0,),
        hopeless: float = math.inf,
        is_confirming: bool = False,
    ) -> None:
        """Set up, check those that are new here, and time the entrants in turns.

        Answers are compared with the default's if that is among `references`, else with one that
        agreed with it here, else with the first of `references`. A long first call that
        takes `hopeless` times the quickest one's is all the timing that its candidate gets.
        A confirmation waits for every spinning thread, and looks for cached answers.
        """
        entrants = [k for k in dict.fromkeys(entrants) if self.may_run(k, point)]
        if not entrants or self.features(point) is None or not self.may_run(None, point):
            return
        self._listen()
        self._is_confirming = is_confirming
        try:
            if self.load(point):
                self._visit(point, entrants, rounds, deadline, references, hopeless)
        except NoWorker as error:
            if not self.table:
                raise
            self.trust.notes["lost"] = lost_process(error)

    def _visit(
        self,
        point: Point,
        entrants: list[int],
        rounds: int,
        deadline: float,
        references: Sequence[int],
        hopeless: float,
    ) -> None:
        new = [k for k in entrants if (k, point) not in self.checked]
        warm = self._share.called & {*new}
        if new and self._compares:
            self._check(point, new, references, deadline)
        for candidate in () if self._compares else new:
            self.check(candidate, point, deadline)
        entrants = [k for k in entrants if (k, point) in self.checked and self.may_run(k, point)]
        seconds = self.seconds(point)
        too_slow = max(hopeless * seconds[entrants].min(initial=math.inf), SHORT_NS * 1e-9)
        entrants = [k for k in entrants if k not in warm or seconds[k] <= too_slow]
        self.time(point, entrants, Effort(rounds), deadline)
        if self._is_confirming and new and (timed := [k for k in entrants if self.cell(k, point)]):
            self.look_for_caches(timed, point)

    def try_out(self, point: Point, candidate: int, witnesses: Sequence[int]) -> None:
        """Only check it, at a size that was not asked for, and that the function may not allow."""
        before = set(self.dropped)
        try:
            self.features(point)
        except Exception:  # from size_of
            return
        self.visit(point, [*witnesses, candidate], 0, math.inf, references=witnesses)
        if {(None, point), (0, point)} & self.dropped.keys():
            for cell in self.dropped.keys() - before:
                del self.dropped[cell]

    def weigh(self, point: Point, entrants: Sequence[int]) -> None:
        """Right after a visit to the point, find out whether the ranking depends on memory."""
        if self.depends_on_memory or not (self.is_real and self.problem.allocates):
            return
        peaks = []
        for candidate in dict.fromkeys(entrants):
            if (candidate, point) in self.checked and (cell := self.cell(candidate, point)):
                faulted = mmap.PAGESIZE * median(cell.page_faults or [0])
                with suppress(Failure):  # its next turn meets the same
                    peaks.append(max(self.bench.traced_bytes(candidate), faulted))
        self.depends_on_memory = could_decide(peaks, np.fmin.reduce(self.seconds(point)))

    def _check(
        self, point: Point, new: list[int], references: Sequence[int], deadline: float
    ) -> None:
        """The first that runs gives the answer with which the others' are compared."""
        is_compared, reference = bool(self.job.subject.equality_check), None
        agreed = sorted(self.agreed[point] - {0}, key=self.seconds(point).__getitem__)
        first = (
            ([0] if 0 in (*references, *new) else []) + (agreed or list(references))
            if is_compared
            else []
        )
        for candidate in dict.fromkeys([*first, *sorted(new, key=self.family)]):
            if (reference is not None and candidate not in new) or not self.may_run(
                candidate, point
            ):
                continue
            is_sure = (candidate if reference is None else reference) in (0, *agreed)
            if self.now() >= deadline:
                return
            try:
                if not (checked := self.check(candidate, point, deadline)):
                    continue
            except MismatchError as error:
                if is_sure:
                    self.fail(candidate, point, error)
                    continue
                for each in range(1, len(self.choices)):
                    self.exclude(each, point, Drop("disputed", f"{_DISPUTED} {error}", True))
                return
            if reference is not None or not is_compared:
                self.compared[point] |= {candidate, candidate if reference is None else reference}
            reference = candidate if reference is None else reference
            if is_sure or not is_compared:
                self.agreed[point].add(candidate)
            self._share.excuses(candidate, checked.seconds)
            if (candidate, point) not in self.table and self.may_run(candidate, point):
                self._set_usual(candidate, point, checked.seconds)

    def family(self, arm: int | None) -> str:
        return str(arm) if arm is None or self._is_confirming else self.choices[arm].name

    def keep(self, point: Point, arms: Sequence[int], taken: dict[int, list[Batch]]) -> None:
        """The machine's pace drifts. Those that were timed here before show by how much."""
        super().keep(point, arms, taken)
        timed = {k: [batch.seconds for batch in own] for k, own in taken.items() if own}
        before = self._usual.get(point, self._unknown)
        counts = {k: len(self._level[k, point]) for k in timed}
        enough = 1 + (max(counts.values(), default=0) > 1)  # a single sample may be far out
        drifts = [median(new) / before[k] for k, new in timed.items() if counts[k] >= enough]
        # A larger change of pace is that candidate's own, and must not make the others look quick.
        drift = median([each for each in drifts if abs(math.log(each)) < BEYOND_DRIFT] or [1])
        for candidate, new in timed.items():
            self._level[candidate, point] += [seconds / drift for seconds in new]
            self._set_usual(candidate, point, median_low(self._level[candidate, point]))
            if (rare := self.table.rare_calls(candidate)).share or candidate in self._rare:
                self._rare[candidate] = rare

    def note(self, warnings: Iterable[ResultWarning], point: Point) -> None:
        for warning in warnings:
            self.trust.note([warning], as_size(point))
            for candidate, choice in enumerate(self.choices if warning.kernels else ()):
                if candidate and warning.kind in BANNING and str(choice) in warning.kernels:
                    self.exclude(candidate, point, Drop(warning.kind, str(warning)))

    def fail(self, who: Who, point: Point, error: BaseException) -> None:
        drop = self.trust.judge(error)
        if isinstance(error, MismatchError):
            drop = Drop("mismatch", str(error))
        elif isinstance(error, Hang):
            self._hung_s += error.seconds
            if self._hung_s <= self.budget.total:  # or many hangs would never end
                self.budget.exclude(error.seconds)
        self.exclude(who, point, drop)

    def exclude(self, who: Who, point: Point, drop: Drop) -> None:
        self.trust.drop(who, point, drop)
        if who is not None:
            self._set_usual(who, point, math.nan)
        if who and drop.kind in BANNING:
            self.ban([who])

    def _set_usual(self, candidate: int, point: Point, seconds: float) -> None:
        self._usual.setdefault(point, self._unknown.copy())[candidate] = seconds


def _arguments(setup: Callable[..., Any], point: Point) -> Any:
    return setup(*point)
