"""Runs kernels in this process."""

import inspect
import io
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from perfkit._measure.bench import Checked, Failure, Turn
from perfkit._measure.copies import copy_of
from perfkit._measure.equality import (
    MismatchError,
    Outcome,
    difference,
    outcomes_differ,
    user_compare,
)
from perfkit._measure.inputs import Changes, Inputs, elements
from perfkit._measure.job import Function, Subject
from perfkit._measure.memory import peak_bytes
from perfkit._measure.other_threads import watch_threads
from perfkit._measure.sync import Wait, detect_wait, finish, is_promise, refuse_coroutine, user_wait
from perfkit._measure.timer import UNSEEN_NS, Timer
from perfkit._results.units import format_size

# Calls shorter than this are warmed up in every turn: they feel cold caches and parked workers.
SHORT_NS = 2e6
# Calls shorter than this are warmed up on new inputs and after a long wait.
MEDIUM_NS = 50e6
# Batches of warm-up then, and the wait that counts as long.
COLD_BATCHES = 4
LONG_WAIT_S = 0.001
# A kernel that compiled on its first call often needs some more to reach its pace.
COMPILE_NS = 20e6
CALLS_AFTER_COMPILING = 20
# An argument of this many elements that proved to be an output is not probed at further sizes.
CONVINCING_ELEMENTS = 1000
LONGEST_ITERATOR = 1_000_000

_FAILURES = (Exception, SystemExit)


@dataclass
class _Habits:
    """What has been learnt about one kernel at one size."""

    call_ns: float = math.inf
    timed: bool = False
    wait: Wait | None = None
    pool: set[int] = field(default_factory=set)  # the threads that it leaves spinning


class LocalBench:
    """The `Bench` that calls kernels directly."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._timer = Timer(subject.clock)
        self._others = watch_threads(self._timer.is_real)
        self._habits: dict[tuple[float, int], _Habits] = defaultdict(_Habits)
        self._used_up: dict[float, set[int]] = defaultdict(set)  # argument positions, by size
        self._is_output: dict[tuple[int, int], bool] = {}  # by kernel and argument position
        self._warmed_up: set[int] = set()
        self._size = math.nan
        self._inputs: list[Inputs] = []
        self._reference: tuple[int, Outcome] | None = None
        self._touched: set[int] = set()  # kernels that have run on these inputs

    def load(self, size: float) -> None:
        same = size == self._size and type(size) is type(self._size) and self._inputs
        if same and self._used_up[size]:
            return  # every call gets newly allocated inputs as it is
        self.close()
        self._size = size
        made: dict[int, Inputs] = {}
        try:
            for setup in self._subject.setups:
                if id(setup) not in made:
                    made[id(setup)] = self._set_up(setup)
        except _FAILURES as error:
            raise Failure(error) from None
        self._inputs = [made[id(setup)] for setup in self._subject.setups]
        if self._subject.fresh:
            self._used_up[size].update(*(range(len(each.arguments)) for each in made.values()))

    def close(self) -> None:
        self._inputs, self._reference, self._touched = [], None, set()

    def check(self, kernel: int, within: float) -> Checked:
        subject, inputs = self._subject, self._inputs[kernel]
        deadline = self._timer.seconds() + within
        refused = inputs.save() if subject.equality_check or subject.fresh is not False else []
        if refused and subject.fresh:
            raise TypeError(f"fresh=True cannot copy an argument of type {refused[0]}")
        warnings = [
            f"An argument of type {name} cannot be copied, so a kernel that changes it would go "
            "unnoticed. If none does, pass fresh=False."
            for name in refused
            if subject.fresh is None
        ]
        habits = self._habits[self._size, kernel]
        changes: Changes | None = None
        try:
            start = self._timer.clock()
            returned = self._first_call(kernel)
            habits.call_ns = max(self._timer.clock() - start, UNSEEN_NS)
            if isinstance(returned, Iterator) and not isinstance(returned, io.IOBase):
                returned = _drained(returned)
                if not callable(subject.sync):
                    warnings.append(
                        f"'{subject.labels[kernel]}' returns an iterator, and the work of running "
                        "through it is not timed. Return a list to include it."
                    )
            elif subject.sync in (None, True) and not habits.wait and is_promise(returned):
                warnings.append(
                    f"'{subject.labels[kernel]}' returns a {type(returned).__name__}, whose work "
                    "is not waited for. Finish it in the kernel, or pass sync=."
                )
            changes = inputs.changes()
            if subject.equality_check:
                written = {place: inputs.arguments[place] for place in changes}
                self._compare(kernel, Outcome(returned, written, inputs.saved))
            used_up = [
                place
                for place in changes
                if subject.fresh is None
                and not self._only_written(kernel, place, changes, returned, deadline)
            ]
        finally:
            inputs.restore(inputs.changes() if changes is None else changes)
        self._used_up[self._size].update(used_up)
        self._touched.add(kernel)
        return Checked(habits.call_ns * 1e-9, bool(used_up), tuple(warnings))

    def time(self, kernel: int, count: int, within: float) -> Turn:
        habits = self._habits[self._size, kernel]
        self._reference = None
        self._inputs[kernel].saved = {}
        start = self._timer.seconds()
        deadline, quiet, waited = start + within, True, 0.0
        if self._others:
            quiet = self._others.settle(habits.pool, within)
            waited = self._timer.seconds() - start
            if waited > within:
                return Turn([], waited)
        try:
            times = self._warm_up(kernel, habits, waited > LONG_WAIT_S, deadline)
            while len(times) < count and self._timer.seconds() <= deadline:
                times.append(self._batch(kernel, habits))
        except _FAILURES as error:
            raise Failure(error) from None
        if self._others and quiet and not habits.timed:
            habits.pool = self._others.native_pool()
        habits.timed = True
        return Turn([time * 1e-9 for time in times], waited, not quiet)

    def peak_bytes(self, kernel: int) -> int:
        arguments = self._inputs[kernel].fresh(self._used_up[self._size])
        function, wait = self._subject.kernels[kernel], self._habits[self._size, kernel].wait
        try:
            return peak_bytes(lambda: wait(function(*arguments)) if wait else function(*arguments))
        except _FAILURES as error:
            raise Failure(error) from None

    def _set_up(self, setup: Function | None) -> Inputs:
        size = (self._size,) if self._subject.sized else ()
        inputs = Inputs(size if setup is None else setup(*size))
        if self._subject.sync is not False:
            finish(inputs.arguments)
        return inputs

    def _first_call(self, kernel: int) -> Any:
        sync, arguments = self._subject.sync, self._inputs[kernel].arguments
        habits = self._habits[self._size, kernel]
        try:
            returned = self._subject.kernels[kernel](*arguments)
            if callable(sync):
                habits.wait = user_wait(sync)
            elif sync is not False:
                refuse_coroutine(returned)
                habits.wait = detect_wait(returned, arguments)
            if habits.wait:
                finished = habits.wait(returned)
                if inspect.iscoroutine(returned):
                    return finished  # its value, which is what the kernels must agree on
        except _FAILURES as error:
            raise Failure(error) from None
        return returned

    def _compare(self, kernel: int, outcome: Outcome) -> None:
        subject = self._subject
        if len(subject.kernels) == 1:
            return
        if self._reference is None:
            self._reference = kernel, _kept(outcome)
            return
        first, expected = self._reference
        check = subject.equality_check
        compare = user_compare(check) if callable(check) else difference
        if found := outcomes_differ(expected, outcome, compare):
            size = f" at size {format_size(self._size)}" * subject.sized
            raise MismatchError(
                f"'{subject.labels[first]}' and '{subject.labels[kernel]}' differ{size}, in "
                f"{found.place}: {found.detail}. If that is expected, pass your own "
                "equality_check=, or None."
            )

    def _only_written(
        self, kernel: int, place: int, changes: Changes, returned: object, deadline: float
    ) -> bool:
        if (kernel, place) in self._is_output:
            return self._is_output[kernel, place] and changes[place] is not None
        if self._timer.seconds() > deadline:
            return True  # nothing more will be timed
        inputs = self._inputs[kernel]
        answer = inputs.is_output(place, changes, returned, lambda: self._first_call(kernel))
        if elements(changes[place]) >= CONVINCING_ELEMENTS:
            self._is_output[kernel, place] = answer
        return answer

    def _warm_up(self, kernel: int, habits: _Habits, rested: bool, deadline: float) -> list[float]:
        """Run until calls are as in a hot loop. Returns a time that can count as a sample."""
        cold = rested or kernel not in self._touched
        self._touched.add(kernel)
        batches = 0
        if not habits.timed:
            first_ns = habits.call_ns
            second_ns = self._batch(kernel, habits)
            if kernel not in self._warmed_up and first_ns > max(COMPILE_NS, 5 * second_ns):
                spare_ns = min(first_ns, (deadline - self._timer.seconds()) * 1e9) / 5
                batches = int(min(CALLS_AFTER_COMPILING, spare_ns / second_ns))
            self._warmed_up.add(kernel)
            if not batches and second_ns >= (MEDIUM_NS if cold else SHORT_NS):
                return [second_ns]
            cold = second_ns < SHORT_NS  # the batch length is still finding its level
        if habits.call_ns < SHORT_NS:
            several = cold and habits.call_ns < self._timer.batch_ns
            batches = max(batches, COLD_BATCHES if several else 1)
        elif cold and habits.call_ns < MEDIUM_NS:
            batches = max(batches, 1)
        for _ in range(batches):
            if self._timer.seconds() <= deadline:
                self._batch(kernel, habits)
        return []

    def _batch(self, kernel: int, habits: _Habits) -> float:
        """Time one batch, of a length that suits the pace of the last."""
        function, inputs = self._subject.kernels[kernel], self._inputs[kernel]
        calls = self._timer.calls_for(habits.call_ns)
        if not (places := self._used_up[self._size]):
            habits.call_ns = self._timer.repeated(function, habits.wait, inputs.arguments, calls)
            return habits.call_ns
        # Copying lets caches cool and workers park, so one more copy serves to warm up again.
        spare = [inputs.fresh(places)] if habits.call_ns < SHORT_NS else []
        copies = [inputs.fresh(places) for _ in range(min(calls, inputs.copies_per_batch(places)))]
        if self._subject.sync is not False and habits.wait:
            finish(copies)
        if spare:
            self._timer.each(function, habits.wait, spare)
        habits.call_ns = self._timer.each(function, habits.wait, copies)
        return habits.call_ns


def _drained(iterator: Iterator[Any]) -> list[Any]:
    try:
        return list(islice(iterator, LONGEST_ITERATOR))
    except _FAILURES as error:
        raise Failure(error) from None


def _kept(outcome: Outcome) -> Outcome:
    """A copy that the next kernel cannot overwrite through a shared buffer."""
    try:
        if outcome.returned is None:
            return outcome._replace(written=copy_of(outcome.written))
        return outcome._replace(returned=copy_of(outcome.returned), written={})
    except Exception:  # what cannot be copied is compared as it stands
        return outcome
