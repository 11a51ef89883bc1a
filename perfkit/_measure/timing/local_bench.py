"""Runs kernels in this process."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, tee
from typing import Any

from perfkit._machine.load import reports_waiting
from perfkit._machine.threads import limit_late_pools
from perfkit._measure.arguments.contents import items_in, objects_used
from perfkit._measure.arguments.data_size import data_of
from perfkit._measure.arguments.inputs import Changes, Inputs, elements, refuse_spent, streams_in
from perfkit._measure.checks import unfinished
from perfkit._measure.checks.answers import Answers, Witness
from perfkit._measure.checks.caches import CacheFinder, Pace
from perfkit._measure.checks.outcomes import Outcome
from perfkit._measure.job import Function, Subject
from perfkit._measure.libraries import libraries_of
from perfkit._measure.timing import heap
from perfkit._measure.timing.bench import Checked, Turn, Weighed, users_code
from perfkit._measure.timing.contest import Contest
from perfkit._measure.timing.lines import Trace, Tracer
from perfkit._measure.timing.memory import peak_bytes, peak_or_reason
from perfkit._measure.timing.other_threads import watch_threads
from perfkit._measure.timing.sync import HiddenWork, Wait, finish, in_turn, user_wait
from perfkit._measure.timing.timer import UNSEEN_NS, Batch, Timer
from perfkit._results import ResultWarning

# Calls shorter than this are warmed up in every turn: they feel cold caches and parked workers.
SHORT_NS = 2e6
# Calls shorter than this are warmed up on new inputs and after a long wait.
MEDIUM_NS = 50e6
# Batches of warm-up then, and the wait that counts as long.
COLD_BATCHES = 4
LONG_WAIT_S = 0.001
# Large inputs take several calls to return to a shared cache. So warming up goes on while batches
# are this much slower than the kernel's best, and each is this much faster than the last.
ABOVE_BEST, STILL_FALLING = 1.25, 0.9
# It also lasts this share of a wait, during which other processes have taken over that cache.
SHARE_OF_WAIT = 0.15
# A kernel that compiled on its first call often needs some more to reach its pace.
COMPILE_NS = 20e6
CALLS_AFTER_COMPILING = 20
# An argument of this many elements that proved to be an output is not probed at further sizes.
CONVINCING_ELEMENTS = 1000
LONGEST_ITERATOR = 1_000_000


@dataclass
class _KernelFacts:
    """What has been learnt about one kernel at one size."""

    first_ns: float = math.inf
    call_ns: float = math.inf
    usual_ns: float = math.inf  # the less of the last two, so that one slow call changes nothing
    best_ns: float = math.inf
    timed: bool = False
    wait: Wait | None = None
    is_consumed: bool = False  # it returns an iterator, and `sync` runs through it
    needs_setup: bool = False  # its input is used up and cannot be copied
    pool: set[int] | None = None  # the threads that it leaves spinning


class LocalBench:
    """The `Bench` that calls kernels directly. A `witness` is given the answers to compare."""

    def __init__(self, subject: Subject, witness: Witness | None = None) -> None:
        self._subject, self._answers = subject, Answers(subject, self._rerun, witness)
        self._timer = Timer(subject.clock, subject.gc)
        self._others = watch_threads(self._timer.is_real)
        self._contest = Contest(self._others) if self._others and reports_waiting() else None
        self._caches, self._tracer = CacheFinder(subject), Tracer()
        self._facts: dict[tuple[float, int], _KernelFacts] = defaultdict(_KernelFacts)
        self._used_up: dict[float, set[int]] = defaultdict(set)  # argument positions, by size
        self._is_output: dict[tuple[int, int], bool] = {}  # by kernel and argument position
        self._warmed_up: set[int] = set()
        self._synchronous: set[tuple[int, float]] = set()  # setups and sizes that need no wait
        self._size = math.nan
        self._inputs: list[Inputs] = []
        self._last_setup: Function | None = None
        self._touched: set[int] = set()  # kernels that have run on these inputs

    def load(self, size: float) -> None:
        same = size == self._size and type(size) is type(self._size) and bool(self._inputs)
        if same and self._used_up[size]:
            return  # every call gets newly allocated inputs as it is
        self._size = size
        self._set_up_all()
        if self._subject.fresh:
            self._used_up[size].update(*(range(len(each.arguments)) for each in self._inputs))

    def close(self) -> None:
        self._drop_inputs()
        heap.reveal()

    def check(self, kernel: int, within: float) -> Checked:
        subject, facts = self._subject, self._facts[self._size, kernel]
        deadline = self._timer.seconds() + within
        self._activate(kernel)
        facts.needs_setup |= subject.renews
        warnings = self._save_inputs(kernel)
        inputs = self._inputs[kernel]
        changes: Changes | None = None
        try:
            with self._answers.without_leftovers(kernel, inputs):
                returned = self._first_call(kernel, inputs.arguments)
                with users_code():
                    items = list(items_in(returned))
                    is_deferred, answer = unfinished.is_deferred(items), self._drained(returned)
                changes = inputs.changes()
                outcome = None if is_deferred else self._answers.kept(answer, inputs, changes)
            reads = self._answers.reads(kernel)
            used = libraries_of(reads, inputs.arguments, returned)
            self._caches.note(kernel, self._size, returned, reads)
            with users_code():
                data = data_of(inputs.arguments, returned)
                warnings += self._unfinished(kernel, returned, items)
            used_up = [
                place
                for place in changes
                if subject.fresh is None
                and not facts.needs_setup
                and not self._only_written(kernel, place, changes, answer, deadline)
            ]
        finally:
            inputs.restore(inputs.changes() if changes is None else changes)
        warnings.append(self._answers.compare(kernel, self._size, inputs, outcome))
        self._used_up[self._size].update(used_up)
        self._touched.add(kernel)
        notes = tuple(filter(None, warnings))
        return Checked(facts.first_ns * 1e-9, bool(used_up), notes, data, used)

    def time(self, kernel: int, count: int, within: float, waits: bool = True) -> Turn:
        facts = self._facts[self._size, kernel]
        self._answers.forget()
        self._inputs[kernel].saved = {}
        start = self._timer.seconds()
        self._activate(kernel)
        deadline, quiet, waited = start + within, True, self._timer.seconds() - start
        if self._subject.inherits_pools and facts.pool is None:
            smaller = (
                own.pool for (n, k), own in self._facts.items() if k == kernel and n < self._size
            )
            facts.pool = next(filter(None, smaller), None)
        if self._others and waits:
            quiet = self._others.settle(facts.pool or set(), within)
            waited = self._timer.seconds() - start
            if waited > within:
                return Turn([], waited)
        if kernel not in self._touched or not facts.timed:  # once in a visit is enough
            self._timer.find_threads()
        if self._contest:
            self._contest.before_turn()
        with users_code():
            batches = self._warm_up(kernel, facts, waited, deadline)
            while len(batches) < count and self._timer.seconds() <= deadline:
                batches.append(self._batch(kernel, facts))
        if self._others and waits and quiet and facts.pool is None:
            facts.pool = self._others.native_pool()
        if self._contest:
            batches = self._contest.marked(kernel, self._size, batches)
        facts.timed = True
        return Turn(batches, waited, not quiet, bool(facts.pool))

    def weigh(self, kernel: int) -> Weighed:
        self._activate(kernel)
        label, function = self._subject.labels[kernel], self._subject.kernels[kernel]
        with users_code():
            involved = [*items_in(self._inputs[kernel].arguments), *objects_used(function)]
            peak, reason = peak_or_reason(lambda: self._ready_call(kernel), involved)
        self._touched.clear()  # freed memory has gone back to the system
        text = f"The memory of '{label}' is unknown, since {reason}."
        return Weighed(peak, (ResultWarning(text, "memory", [label]),) if reason else ())

    def traced_bytes(self, kernel: int) -> int:
        with users_code():
            return peak_bytes(self._ready_call(kernel))

    def trace(self, kernel: int, weighs: bool) -> Trace:
        function, wait = self._subject.kernels[kernel], self._facts[self._size, kernel].wait
        call = function if wait is None else lambda *given: wait(function(*given))
        with users_code():
            return self._tracer.trace(call, self._fresh_arguments(kernel), weighs)

    def look_for_caches(self, kernels: list[int]) -> list[ResultWarning]:
        facts = {kernel: self._facts[self._size, kernel] for kernel in kernels}
        paces = {k: Pace(own.first_ns, own.usual_ns) for k, own in facts.items()}
        suspects = [k for k in self._caches.suspects(self._size, paces) if not facts[k].needs_setup]
        if not suspects:
            return []
        if not (is_fresh := bool(self._used_up[self._size])):
            self._set_up_all()
        with users_code():
            found = [
                self._caches.examine(
                    k, self._size, self._activate(k).arguments, partial(self._call, k), is_fresh
                )
                for k in suspects
            ]
        return list(filter(None, found))

    def _drop_inputs(self) -> None:
        self._inputs, self._touched = [], set()
        self._answers.forget()

    def _set_up_all(self) -> None:
        self._drop_inputs()
        if not self._timer.is_simulated:
            heap.hide()
        made: dict[int, Inputs] = {}
        for setup in self._subject.setups:
            if id(setup) not in made:
                made[id(setup)] = self._set_up(setup)
        self._inputs = [made[id(setup)] for setup in self._subject.setups]
        if not self._timer.is_simulated:
            heap.age_inputs()

    def _set_up(self, setup: Function | None) -> Inputs:
        size = (self._size,) if self._subject.sized else ()
        with users_code():
            self._last_setup = setup or self._last_setup
            inputs = Inputs(size if setup is None else setup(*size))
            # Looking through large inputs is slow, so it is repeated only where it found work.
            key, waits = (id(setup), self._size), self._subject.sync is not False
            if waits and key not in self._synchronous and not finish(inputs.arguments):
                self._synchronous.add(key)
        return inputs

    def _save_inputs(self, kernel: int) -> list[ResultWarning | None]:
        """Copy the arguments before a first call, and deal with those that cannot be copied."""
        subject, inputs = self._subject, self._inputs[kernel]
        if subject.equality_check or subject.fresh is not False:
            inputs.save()
        if subject.fresh is False or not inputs.uncopied:
            return []
        kind = type(inputs.uncopied[0]).__name__
        if subject.fresh or streams_in(inputs.uncopied):
            self._facts[self._size, kernel].needs_setup = True
            self._renew(kernel).save()
            text = (
                f"An argument of type {kind} cannot be copied, so setup ran before every call, "
                "which leaves a short call cold. If no kernel uses it up, pass fresh=False."
            )
            return [ResultWarning(text, "changed input")]
        text = (
            f"An argument of type {kind} cannot be copied, so a kernel that changes it would go "
            "unnoticed. If none does, pass fresh=False; fresh=True runs setup for every call."
        )
        return [ResultWarning(text, "uncopied input")]

    def _activate(self, kernel: int) -> Inputs:
        """A setup may set a global or an option, so the kernel's own must be the last to run."""
        if (setup := self._subject.setups[kernel]) not in (None, self._last_setup):
            self._touched -= {k for k, own in enumerate(self._subject.setups) if own is setup}
            self._renew(kernel)
        return self._inputs[kernel]

    def _renew(self, kernel: int) -> Inputs:
        """Run `setup` again."""
        old = self._inputs[kernel]
        new = self._set_up(self._subject.setups[kernel])
        with users_code():
            refuse_spent(old.arguments, new.arguments)
        self._inputs = [new if inputs is old else inputs for inputs in self._inputs]
        return new

    def _first_call(self, kernel: int, arguments: Sequence[Any]) -> Any:
        """Also finds out how to wait for the kernel, and times the call with that wait."""
        sync = self._subject.sync
        facts, clock = self._facts[self._size, kernel], self._timer.clock
        with users_code():
            hidden = HiddenWork(clock) if sync in (None, True) else None
            returned, call_ns = self._timer.once(self._subject.kernels[kernel], arguments)
            limit_late_pools()
            items = list(items_in(returned))
            wait = user_wait(sync) if callable(sync) else None
            if hidden:
                unfinished.refuse_coroutine(items)
                wait = hidden.wait_for(returned, arguments)
                call_ns += hidden.waited_ns
            waited_for = returned
            if callable(sync) and unfinished.is_iterator(returned):
                returned, waited_for = tee(returned)  # its items are the answer
            finished, wait_ns = self._timer.once(wait, [waited_for]) if wait else (None, 0)
            facts.call_ns = facts.usual_ns = max(call_ns + wait_ns, UNSEEN_NS)
            facts.first_ns = facts.call_ns if facts.first_ns == math.inf else facts.first_ns
            if unfinished.commands_in(items):
                unfinished.check_commands(returned)
                wait = in_turn([*filter(None, [wait]), unfinished.check_commands])
            facts.wait = wait
            facts.is_consumed = waited_for is not returned and not any(1 for _ in waited_for)
            # What the user's wait makes of a plan or a coroutine is the answer to compare.
            is_value = callable(sync) and finished is not None and unfinished.is_deferred(items)
        return finished if is_value else returned

    def _ready_call(self, kernel: int) -> Callable[[], object]:
        """One call, on arguments that are made now."""
        arguments = self._fresh_arguments(kernel)
        return lambda: self._call(kernel, arguments)[0]

    def _fresh_arguments(self, kernel: int) -> Sequence[Any]:
        if self._facts[self._size, kernel].needs_setup:
            return self._renew(kernel).arguments
        return self._inputs[kernel].fresh(self._used_up[self._size])

    def _call(self, kernel: int, arguments: Sequence[Any]) -> tuple[Any, float]:
        returned, call_ns = self._timer.once(self._subject.kernels[kernel], arguments)
        wait = self._facts[self._size, kernel].wait
        return returned, call_ns + (self._timer.once(wait, [returned])[1] if wait else 0)

    def _unfinished(
        self, kernel: int, returned: Any, items: list[Any]
    ) -> list[ResultWarning | None]:
        subject, label = self._subject, self._subject.labels[kernel]
        if callable(subject.sync):  # which finishes anything but an iterator that it leaves alone
            is_left = not self._facts[self._size, kernel].is_consumed
            items = [returned] if is_left and unfinished.is_iterator(returned) else []
        return [
            unfinished.lazy_warning(label, items, subject.sync is not False),
            unfinished.status_warning(label, subject.kernels[kernel], returned),
        ]

    def _answer(self, kernel: int, inputs: Inputs) -> Any:
        with users_code():
            return self._drained(self._first_call(kernel, inputs.arguments))

    def _drained(self, returned: Any) -> Any:
        """An iterator's items, or none of them if nothing will compare them."""
        if not unfinished.is_iterator(returned):
            return returned
        items = deque(islice(returned, LONGEST_ITERATOR), None if self._answers.are_wanted else 0)
        is_typed = self._subject.is_strict and self._subject.equality_check is True
        return items if is_typed else list(items)  # an iterator cannot stand for a list

    def _rerun(self, kernel: int, arguments: Sequence[Any] | None) -> Outcome:
        """On these arguments, or on those of a new `setup`."""
        self._activate(kernel)
        inputs = self._renew(kernel) if arguments is None else Inputs(tuple(arguments))
        inputs.save()
        returned, changes = self._answer(kernel, inputs), inputs.changes()
        outcome = self._answers.kept(returned, inputs, changes)
        inputs.restore(changes)
        return outcome

    def _only_written(
        self, kernel: int, place: int, changes: Changes, returned: object, deadline: float
    ) -> bool:
        if (kernel, place) in self._is_output:
            return self._is_output[kernel, place] and changes[place] is not None
        if self._timer.seconds() > deadline:
            return True  # nothing more will be timed
        inputs = self._inputs[kernel]
        answer = inputs.is_output(place, changes, returned, lambda: self._answer(kernel, inputs))
        if elements(changes[place]) >= CONVINCING_ELEMENTS:
            self._is_output[kernel, place] = answer
        return answer

    def _warm_up(
        self, kernel: int, facts: _KernelFacts, waited: float, deadline: float
    ) -> list[Batch]:
        """Run until calls are as in a hot loop. Returns a batch that can count as a sample."""
        cold = waited > LONG_WAIT_S or kernel not in self._touched
        self._touched.add(kernel)
        if self._subject.renews:  # each call follows a setup anyway
            return []
        batches = 0
        if not facts.timed:
            first_ns = facts.call_ns
            second, second_ns = self._batch(kernel, facts), facts.call_ns
            is_late = second_ns > max(SHORT_NS, 5 * first_ns)  # some compile on their second call
            if is_late and self._timer.seconds() <= deadline:
                first_ns, second, second_ns = second_ns, self._batch(kernel, facts), facts.call_ns
            if kernel not in self._warmed_up and first_ns > max(COMPILE_NS, 5 * second_ns):
                spare_ns = min(first_ns, (deadline - self._timer.seconds()) * 1e9) / 5
                batches = int(min(CALLS_AFTER_COMPILING, spare_ns / second_ns))
            self._warmed_up.add(kernel)
            if not batches and second_ns >= (MEDIUM_NS if cold else SHORT_NS):
                return [second]
            cold = second_ns < SHORT_NS  # the batch length is still finding its level
        if facts.usual_ns < SHORT_NS:
            several = cold and facts.usual_ns < self._timer.batch_ns
            batches = max(batches, COLD_BATCHES if several else 1)
        elif cold and facts.usual_ns < MEDIUM_NS:
            batches = max(batches, 1)
        before_ns, until = math.inf, self._timer.seconds() + SHARE_OF_WAIT * waited
        while batches and self._timer.seconds() <= deadline:
            self._batch(kernel, facts)
            now_ns, batches = facts.call_ns, batches - 1
            if not batches and self._subject.warms_fully:
                is_falling = ABOVE_BEST * facts.best_ns < now_ns < STILL_FALLING * before_ns
                is_short = facts.best_ns < SHORT_NS
                batches = int((is_falling and is_short) or self._timer.seconds() < until)
            before_ns = now_ns
        return []

    def _batch(self, kernel: int, facts: _KernelFacts) -> Batch:
        """Time one batch, of a length that suits the pace of the last."""
        function, inputs = self._subject.kernels[kernel], self._inputs[kernel]
        calls, places = self._timer.calls_for(facts.usual_ns), self._used_up[self._size]
        if facts.needs_setup:  # one call, since kernels may rely on the latest setup
            batch = self._timer.each(function, facts.wait, [self._renew(kernel).arguments])
        elif not places:
            batch = self._timer.repeated(function, facts.wait, inputs.arguments, calls)
        else:
            # Copying lets caches cool and workers park, so one more copy serves to warm up again.
            spare = [inputs.fresh(places)] if facts.usual_ns < SHORT_NS else []
            count = min(calls, inputs.copies_per_batch(places))
            copies = [inputs.fresh(places) for _ in range(count)]
            if self._subject.sync is not False and facts.wait:
                finish(copies)
            if spare:
                self._timer.each(function, facts.wait, spare)
            batch = self._timer.each(function, facts.wait, copies)
        facts.usual_ns, facts.call_ns = min(facts.call_ns, batch.seconds * 1e9), batch.seconds * 1e9
        facts.best_ns = min(facts.best_ns, facts.call_ns)
        return batch
