"""Timing chosen candidates at chosen points, and keeping what that shows."""

import math
import operator
import random
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from statistics import median
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from perfkit._measure.checks.outcomes import MismatchError
from perfkit._measure.job import checked_job
from perfkit._measure.scheduling.budget import Stopwatch
from perfkit._measure.scheduling.share import Share
from perfkit._measure.scheduling.visits import COSTLY_S, describe_error
from perfkit._measure.timing.bench import Failure, users_code
from perfkit._measure.timing.local_bench import SHORT_NS
from perfkit._measure.workers.worker import Hang
from perfkit._results import Process, ResultWarning, Samples
from perfkit._results.warning import FALSE_TIMES, distrust, reworded
from perfkit._results.wording.units import format_size
from perfkit._rules.timings import Floats
from perfkit._tuning.page_faults import PageFaults
from perfkit._tuning.problem import Point, Problem, as_size

Cell = tuple[int, Point]  # a candidate, by its place, and a point

# Waiting for the threads that another candidate of the same function left spinning may take this
# share of the search.
_WAITING_SHARE = 0.1
# A first call is cold, so a sample that takes this many times as long was held up.
_HELD_UP = 1.5
# A larger change of pace is that candidate's own, and must not make the others look quick.
_MOST_DRIFT = 2.5


class Drop(NamedTuple):
    kind: str  # of its warning
    cause: str
    holds_above: bool = False  # whether larger sizes are not tried either


# Raising declares a limit. Any of these says that the candidate cannot be trusted at any size.
BANNING = ("mismatch", "unchecked", *FALSE_TIMES)
_DISPUTED = "two candidates disagree, and the defaults could not be run to say which is right."


class _Sample(NamedTuple):
    seconds: float
    visit: int
    round: int
    process: Process


class Trials:
    """`options` are those of `sweep`. `listen` is called between timings, and may raise."""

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
        self.job = replace(job, subject=subject)
        self._stopwatch = self._uncounted = Stopwatch(self.job.subject.clock)
        self.is_real = self.job.subject.clock is time.perf_counter_ns
        self.samples: dict[Cell, list[_Sample]] = defaultdict(list)
        self.ever_called: set[int] = set()
        self.setup_s: dict[Point, float] = {}
        self.dropped: dict[tuple[int | None, Point], Drop] = {}  # None is the setup
        self.banned: set[int] = set()
        self.libraries: dict[str, str] = {}
        self.notes: dict[str, ResultWarning] = {}
        self.faults = PageFaults()
        # Those whose answer is known to be the default's, and those that matched any other's.
        self.agreed: dict[Point, set[int]] = defaultdict(set)
        self.compared: dict[Point, set[int]] = defaultdict(set)
        self.first_error: BaseException | None = None
        self._listen, self._threads = listen, threads
        self._unknown = np.full(len(self.choices), np.nan)
        self._seconds: dict[Point, Floats] = {}
        self._level: dict[Cell, list[float]] = defaultdict(list)  # times, less the drift
        self._least = np.array([problem.least_sizes.get(c, -math.inf) for c in self.choices], float)
        self._features: dict[Point, Point] = {}
        self._limits: dict[int | None, list[Point]] = defaultdict(list)
        self._random = random.Random(0)
        self._visits = self._rounds = self._processes = 0
        self._waited_s = self._hung_s = 0.0
        self._last = ""  # the name of the candidate that ran last
        self._share: Share | None = None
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
        self.close()
        self._share = Share(self.job, self._threads, self._uncounted, self._processes)
        self._process, self._bench = self._share.process, self._share.bench(self.job)
        self._processes += 1
        self._checked: set[Cell] = set()
        self._called: set[int] = set()

    def move_to_workers(self, processes: int, point: Point) -> bool:
        """If the default runs in one. Nobody asked for them, so starting them is counted."""
        before = self.job, self._uncounted
        self.job = replace(self.job, processes=processes)
        self._uncounted = Stopwatch(self.job.subject.clock)
        try:
            self.new_process()
            self._bench.load(point)  # type: ignore[arg-type]
            self._bench.check(0, math.inf)
        except (TypeError, RuntimeError, Failure):
            self.job, self._uncounted = before
            self.new_process()
        return self.job.processes is not None

    def close(self) -> None:
        if self._share is not None:
            self._bench.close()
            self._share.close()

    def release(self) -> None:
        """Drop the inputs, until the next visit."""
        if not self.job.in_worker:
            self._bench.close()

    def now(self) -> float:
        return self._stopwatch.elapsed()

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
                self._drop(None, point, failure.error)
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

    def may_run(self, who: int | None, point: Point) -> bool:
        limits = self._limits.get(who, ())
        is_above = any(all(map(operator.ge, point, limit)) for limit in limits)
        is_below = who is not None and point[0] < self._least[who]
        return not (is_above or is_below) and (who, point) not in self.dropped

    def ban(self, candidates: Iterable[int]) -> None:
        """Drop them at every size."""
        for candidate in candidates:
            self.banned.add(candidate)
            self._least[candidate] = math.inf
            for seconds in self._seconds.values():
                seconds[candidate] = math.nan

    def distrust(self) -> str:
        """Why nothing can be compared with the defaults; empty if it can."""
        return "".join(distrust(self.notes.values(), [str(self.choices[0])]))

    def seconds(self, point: Point) -> Floats:
        """For each candidate, the best guess from this point alone; NaN if it did not run."""
        return self._seconds.get(point, self._unknown)

    def allowed(self, point: Point) -> NDArray[np.bool_]:
        allowed: NDArray[np.bool_] = point[0] >= self._least
        allowed[[k for k in self._limits if k is not None and not self.may_run(k, point)]] = False
        return allowed

    def cell(self, candidate: int, point: Point, since: int = 0) -> Samples:
        """The samples from visit number `since` on."""
        taken = [each for each in self.samples.get((candidate, point), ()) if each.visit >= since]
        if not taken or not self.may_run(candidate, point):
            return Samples()
        seconds, visits, rounds, processes = zip(*taken, strict=True)
        return Samples(seconds, visits, rounds, None, processes)

    @property
    def next_visit(self) -> int:
        return self._visits + 1

    def visit(
        self,
        point: Point,
        entrants: Sequence[int],
        rounds: int,
        deadline: float,
        *,
        references: Sequence[int] = (0,),
        hopeless: float = math.inf,
        is_strict: bool = False,
    ) -> None:
        """Set up, check those that are new here, and time the entrants in turns.

        Answers are compared with the default's if that is among `references`, else with one that
        agreed with it here, else with the first of `references`. A long first call that
        takes `hopeless` times the quickest one's is all the timing that its candidate gets.
        `is_strict` waits for every spinning thread, looks for cached answers, and charges nothing.
        """
        entrants = [k for k in dict.fromkeys(entrants) if self.may_run(k, point)]
        if not entrants or self.features(point) is None or not self.may_run(None, point):
            return
        self._listen()
        self._visits += 1
        start = self.now()
        try:
            self._bench.load(point)  # type: ignore[arg-type]
        except Failure as failure:
            self._drop(None, point, failure.error)
            return
        self.setup_s[point] = self.now() - start
        new = [k for k in entrants if (k, point) not in self._checked]
        warm = self._called & {*new}
        if new:
            self._check(point, new, references, deadline)
        entrants = [k for k in entrants if (k, point) in self._checked and self.may_run(k, point)]
        seconds = self.seconds(point)
        too_slow = max(hopeless * seconds[entrants].min(initial=math.inf), SHORT_NS * 1e-9)
        entrants = [k for k in entrants if k not in warm or seconds[k] <= too_slow]
        first_calls = {k: seconds[k] for k in entrants if not self.samples.get((k, point))}
        done = 0
        while done < rounds and entrants:
            # Where switching means waiting, each takes all its rounds in one turn.
            count = rounds - done if self._waited_s > _WAITING_SHARE * self.now() else 1
            entrants = self._take_turns(point, entrants, count, deadline, is_strict)
            done += count
        if rounds == 1 and not is_strict:
            self._repeat_held_up(point, first_calls, deadline)
        if is_strict and new and entrants:
            with suppress(Failure):
                self._note(self._bench.look_for_caches(entrants), point)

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
        """Right after a visit to the point."""
        for candidate in entrants if self.is_real and self.problem.allocates else ():
            if (candidate, point) in self._checked and self.may_run(candidate, point):
                with suppress(Failure):  # its next turn meets the same
                    self.faults.peaks[candidate, point] = self._bench.traced_bytes(candidate)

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
        for candidate in dict.fromkeys([*first, *sorted(new, key=self._name)]):
            if (reference is not None and candidate not in new) or not self.may_run(
                candidate, point
            ):
                continue
            is_sure = (candidate if reference is None else reference) in (0, *agreed)
            if self.now() >= deadline:
                return
            self._last = self._name(candidate)
            try:
                checked = self._bench.check(candidate, deadline - self.now())
            except (Failure, MismatchError) as problem:
                if isinstance(problem, MismatchError) and not is_sure:
                    for each in range(1, len(self.choices)):
                        self.exclude(each, point, Drop("disputed", f"{_DISPUTED} {problem}", True))
                    return
                self._drop(candidate, point, getattr(problem, "error", problem))
                continue
            if reference is not None or not is_compared:
                self.compared[point] |= {candidate, candidate if reference is None else reference}
            reference = candidate if reference is None else reference
            if is_sure or not is_compared:
                self.agreed[point].add(candidate)
            if self.job.processes and candidate not in self._called:
                self._uncounted.exclude(checked.seconds)  # it may have to compile anew
            self._called.add(candidate)
            self._checked.add((candidate, point))
            self.ever_called.add(candidate)
            if not self.samples.get((candidate, point)):
                self._set_seconds(candidate, point, checked.seconds)
            self._note(checked.warnings, point)
            self.libraries.update(checked.libraries)
            self._listen()

    def _take_turns(
        self, point: Point, entrants: list[int], count: int, deadline: float, is_strict: bool
    ) -> list[int]:
        """Returns those that were timed."""
        order = self._random.sample(entrants, len(entrants))
        timed: dict[int, list[float]] = {}
        if is_costly := self._waited_s > _WAITING_SHARE * self.now():
            last = self._last
            order.sort(key=lambda k: (self._name(k) != last, self._name(k)))
        for candidate in order:
            if (left := deadline - self.now()) <= 0:
                break
            waits = is_strict or not is_costly or self._name(candidate) != self._last
            try:
                turn = self._bench.time(candidate, count, left, waits)
            except Failure as failure:
                self._drop(candidate, point, failure.error)
                continue
            self._last = self._name(candidate)
            self._waited_s += turn.waited * (turn.waited > COSTLY_S)
            for number, batch in enumerate(turn.batches, self._rounds):
                self.faults.note(candidate, point, batch)
                spared = 0 if is_strict else self.faults.spared_seconds(candidate, point, batch)
                seconds = batch.seconds + spared
                self.samples[candidate, point].append(
                    _Sample(seconds, self._visits, number, self._process)
                )
                timed.setdefault(candidate, []).append(seconds)
        self._rounds += count
        self._estimate(point, timed)
        return list(timed)

    def _repeat_held_up(
        self, point: Point, first_calls: Mapping[int, float], deadline: float
    ) -> None:
        """One stall must not be all that is known of a candidate."""
        for candidate, seconds in first_calls.items():
            taken = self.samples.get((candidate, point))
            if taken and _HELD_UP * seconds < taken[0].seconds < deadline - self.now():
                taken.clear()
                self._level[candidate, point].clear()
                self._set_seconds(candidate, point, seconds)
                self._take_turns(point, [candidate], 1, deadline, is_strict=False)

    def _estimate(self, point: Point, timed: Mapping[int, list[float]]) -> None:
        """The machine's pace drifts. Those that were timed here before show by how much."""
        before, counts = self.seconds(point), {k: len(self._level[k, point]) for k in timed}
        enough = 1 + (max(counts.values(), default=0) > 1)  # a single sample may be far out
        drifts = [median(new) / before[k] for k, new in timed.items() if counts[k] >= enough]
        drift = median([each for each in drifts if 1 / _MOST_DRIFT < each < _MOST_DRIFT] or [1])
        for candidate, new in timed.items():
            self._level[candidate, point] += [seconds / drift for seconds in new]
            self._set_seconds(candidate, point, median(self._level[candidate, point]))

    def _set_seconds(self, candidate: int, point: Point, seconds: float) -> None:
        self._seconds.setdefault(point, self._unknown.copy())[candidate] = seconds

    def _name(self, candidate: int) -> str:
        return self.choices[candidate].name

    def _note(self, warnings: Iterable[ResultWarning], point: Point) -> None:
        for warning in warnings:
            sizes = {*self.notes.get(warning, warning).sizes, as_size(point)}
            self.notes[warning] = reworded(warning, warning, sizes)
            for candidate, choice in enumerate(self.choices if warning.kernels else ()):
                if candidate and warning.kind in BANNING and str(choice) in warning.kernels:
                    self.exclude(candidate, point, Drop(warning.kind, str(warning)))

    def _drop(self, who: int | None, point: Point, error: BaseException) -> None:
        traceback.clear_frames(error.__traceback__)  # they hold the inputs
        cause = describe_error(error)
        if isinstance(error, MismatchError):
            drop = Drop("mismatch", str(error))
        elif isinstance(error, Hang):
            drop = Drop("failed", f"hung ({error})", True)
            self._hung_s += error.seconds
            if self._hung_s <= (self.job.budget or 0):  # or many hangs would never end
                self._stopwatch.exclude(error.seconds)
        else:
            drop = Drop("failed", cause, isinstance(error, MemoryError))
        self.first_error = self.first_error or error
        self.exclude(who, point, drop)

    def exclude(self, who: int | None, point: Point, drop: Drop) -> None:
        self.dropped[who, point] = drop
        if who is not None:
            self._set_seconds(who, point, math.nan)
        if who and drop.kind in BANNING:
            self.ban([who])
        if drop.holds_above:
            self._limits[who].append(point)


def _arguments(setup: Callable[..., Any], point: Point) -> Any:
    return setup(*point)
