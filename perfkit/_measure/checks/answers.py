"""Comparing each kernel's answer at a size with that of the first."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from perfkit._machine.reads import Reads
from perfkit._measure.arguments.copies import copy_of
from perfkit._measure.arguments.inputs import Changes, Inputs
from perfkit._measure.checks.leftovers import Buffers, spoil_freed_memory
from perfkit._measure.checks.outcomes import MismatchError, Outcome, Rerun, outcomes_differ
from perfkit._measure.job import Subject
from perfkit._results import ResultWarning
from perfkit._results.wording.units import format_size

Witness = Callable[[Outcome, Rerun], None]


class _Reference(NamedTuple):
    kernel: int
    inputs: Inputs
    outcome: Outcome


class Answers:
    """`rerun` calls a kernel on some arguments, or on those of a new `setup` for None.

    A `witness` is given each answer, and compares it with one from elsewhere.
    """

    def __init__(
        self,
        subject: Subject,
        rerun: Callable[[int, Sequence[Any] | None], Outcome],
        witness: Witness | None,
    ) -> None:
        self.are_wanted = bool(subject.equality_check and (witness or subject.kernels[1:]))
        self._subject, self._run, self._witness = subject, rerun, witness
        self._reference: _Reference | None = None
        self._buffers = Buffers()
        self._reads: dict[int, Reads] = {}
        self._outputs: set[tuple[object, int]] = set()  # setups, and places among their arguments

    def reads(self, kernel: int) -> Reads:
        if kernel not in self._reads or not self._reads[kernel].is_current():
            self._reads[kernel] = Reads([self._subject.kernels[kernel]])
        return self._reads[kernel]

    def forget(self) -> None:
        self._reference, self._reads = None, {}  # which may hold what `setup` made

    @contextmanager
    def without_leftovers(self, kernel: int, inputs: Inputs) -> Iterator[None]:
        """For the kernel's first call, until its outcome is kept."""
        if not self.are_wanted:
            yield
            return
        setup = id(self._subject.setups[kernel])
        inputs.spoil(place for own, place in self._outputs if own == setup)
        with self._buffers.cleared(self.reads(kernel)):
            spoil_freed_memory([self._reference and self._reference.outcome[:2], inputs.arguments])
            yield

    def kept(self, returned: Any, inputs: Inputs, changes: Changes) -> Outcome:
        outcome = Outcome(returned, {p: inputs.arguments[p] for p in changes}, inputs.saved)
        return outcome.kept() if self.are_wanted else outcome

    def compare(
        self, kernel: int, size: float, inputs: Inputs, outcome: Outcome | None
    ) -> ResultWarning | None:
        """`outcome` is None for a plan, which is no answer yet."""
        subject = self._subject
        if not self.are_wanted:
            return None
        if outcome is None:
            is_said = subject.sync in (None, True)  # as being lazy
            return None if is_said else self._unchecked(kernel, "sync= does not return it")
        again = partial(self._rerun, kernel)
        shared = self._buffers.written_by(
            self.reads(kernel),
            inputs.arguments,
            lambda: again(copy_of(list(inputs.saved.values()))),
        )
        outcome = outcome._replace(shared=shared)
        if self._witness:
            self._witness(outcome, again)
            return None
        if self._reference is None:
            self._reference = _Reference(kernel, inputs, outcome)
            self._outputs |= {(id(subject.setups[kernel]), place) for place in inputs.overwritten}
            return None
        return self._judge(kernel, size, inputs, outcome)

    def _judge(
        self, kernel: int, size: float, inputs: Inputs, outcome: Outcome
    ) -> ResultWarning | None:
        assert self._reference
        subject, (first, first_inputs, expected) = self._subject, self._reference
        differ = partial(
            outcomes_differ,
            expected,
            check=subject.equality_check,
            rerun=partial(self._rerun, first),
            is_strict=subject.is_strict,
        )
        if not (found := differ(outcome)):
            return None
        if not found.is_sure:
            return self._unchecked(kernel, f"{found.detail}; pass your own equality_check=")
        is_renewed = subject.setups[kernel] is subject.setups[first] and inputs is not first_inputs
        if is_renewed and differ(self._run(first, None)):
            cause = "setup had to run again and gives other data each time; seed it"
            return self._unchecked(kernel, cause)
        at = f" at size {format_size(size)}" if subject.sized else ""
        error = MismatchError(
            f"'{subject.labels[first]}' and '{subject.labels[kernel]}' differ{at}, in "
            f"{found.place}: {found.detail}. If that is expected, pass your own "
            "equality_check=, or None."
        )
        # Where the first kernel did not run, either may be the wrong one.
        error._kernels = [kernel, first] if first else [kernel]
        raise error

    def _rerun(self, kernel: int, arguments: Sequence[Any]) -> Outcome:
        with warnings.catch_warnings(action="ignore"):  # they are about our inputs, not the user's
            return self._run(kernel, arguments)

    def _unchecked(self, kernel: int, cause: str) -> ResultWarning:
        label = self._subject.labels[kernel]
        text = f"The answer of '{label}' was not compared, since {cause}."
        return ResultWarning(text, "unchecked", [label])
