"""In a side's worker: a benchmark that is a dict of `sweep`'s arguments."""

import math
import pickle
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from perfkit._diff import sharing
from perfkit._machine.functions import plain_signature
from perfkit._machine.grid import make_grid
from perfkit._machine.threads import checked_count
from perfkit._measure import benchmark_file, sweep
from perfkit._measure.arguments.inputs import Inputs
from perfkit._measure.checks.answers import Witness
from perfkit._measure.checks.outcomes import Outcome, Rerun, outcomes_differ, spoilt
from perfkit._measure.checks.unfinished import check_commands
from perfkit._measure.job import Job, checked_job, checked_seconds
from perfkit._measure.sampling.trust import describe_error
from perfkit._measure.suites.finding import is_selected
from perfkit._measure.timing.local_bench import LocalBench

_USED = ("gc", "equality_check", "fresh", "sync", "clock", "noise_band", "max_time", "xlabel")


class HostedKernels:
    def __init__(
        self, target: str, settings: dict[str, Any], overrides: dict[str, Any], select: str | None
    ) -> None:
        self._arguments = {**_arguments_of(target, settings), **overrides}
        self._job, self._select = _job_of(self._arguments), select
        self._answer: dict[str, Any] = {}
        self.bench: LocalBench | None = None
        self.used: dict[str, str] = {}

    def describe(self, wanted: object) -> dict[str, Any]:
        job, arguments = self._job, self._arguments
        return {
            "labels": [each for each in job.subject.labels if is_selected(self._select, each)],
            "has_own_labels": isinstance(arguments["kernels"], Mapping)
            or arguments.get("labels") is not None,
            "sizes": job.grid.given,
            "noise_band": job.noise_band,
            "max_time": job.max_time or math.inf,
            "meant": {"lazy": job.subject.sync is False, "cached": job.subject.fresh is False},
            "timeout": checked_seconds("timeout", arguments.get("timeout")),
            "threads": arguments.get("threads") and checked_count(arguments["threads"], "threads"),
        }

    def call_plainly(self, label: str, size: float, checks_status: bool) -> None:
        """As the user would, with nothing copied or looked into."""
        subject = self._job.subject
        place, given = subject.labels.index(label), (size,) if subject.sized else ()
        made = setup(*given) if (setup := subject.setups[place]) else given
        returned = subject.kernels[place](*(made if isinstance(made, tuple) else [made]))
        if checks_status:
            check_commands(returned)

    def plain_inputs(self, label: str, size: float) -> dict[int, bytes]:
        return sharing.plain_arguments(self._inputs(label, {}, size))

    def differing_inputs(self, label: str, size: float, theirs: dict[int, bytes]) -> list[int]:
        return sharing.differing(theirs, self._inputs(label, {}, size))

    def prepare(self, label: str, size: float, shared: dict[int, bytes]) -> None:
        """Set up, and make the first call."""
        self._begin(label, size, shared, None)

    def examine(
        self, label: str, size: float, shared: dict[int, bytes], expected: bytes | None
    ) -> dict[str, Any]:
        """As `prepare`. Gives the answer, or how it differs from one that was given before."""
        self._answer = {}
        warnings = self._begin(label, size, shared, partial(self._witness, expected))
        assert self.bench
        seconds = self.bench.time(0, 1, math.inf).batches[0].seconds
        warnings += self.bench.look_for_caches([0])
        return {**self._answer, "seconds": seconds, "warnings": [(w.kind, w[:]) for w in warnings]}

    def _inputs(self, label: str, shared: dict[int, bytes], *size: float) -> tuple[Any, ...]:
        subject = self._job.subject
        setup, given = subject.setups[subject.labels.index(label)], size if subject.sized else ()
        sharing.seed()
        arguments = Inputs(setup(*given) if setup else given).arguments
        return tuple(
            pickle.loads(shared[place]) if place in shared else argument
            for place, argument in enumerate(arguments)
        )

    def _begin(
        self,
        label: str,
        size: float,
        shared: dict[int, bytes],
        witness: Witness | None,
    ) -> list[Any]:
        """Each kernel stands alone, since it is compared with itself on the other side."""
        subject = self._job.subject
        alone = replace(
            subject,
            labels=(label,),
            kernels=(subject.kernels[subject.labels.index(label)],),
            setups=(partial(self._inputs, label, shared),),
        )
        self.bench = LocalBench(alone, witness)
        self.bench.load(size)
        checked = self.bench.check(0, math.inf)
        self.used.update(checked.libraries)
        return list(checked.warnings)

    def _witness(self, expected: bytes | None, outcome: Outcome, rerun: Rerun) -> None:
        try:
            if expected is None:
                self._answer = {"answer": sharing.pickled((*outcome[:2], outcome.shared))}
                return
            returned, written, shared = pickle.loads(expected)
        except Exception as error:
            cause = describe_error(error)
            self._answer = {"obstacle": f"one could not be sent to the other side ({cause})"}
            return
        check = self._job.subject.equality_check
        theirs = Outcome(returned, written, outcome.given, shared)
        self._answer = {"is_other_type": type(returned) is not type(outcome.returned)}
        try:
            found = outcomes_differ(theirs, outcome, check)
            # Only this side's kernel is at hand, to show how far rounding moves the answer.
            if found and not (callable(check) or outcomes_differ(outcome, theirs, check, rerun)):
                found = None
            if not (found or callable(check) or outcome.returned is None):
                # Any other object may only have filled a cache of its own.
                found = spoilt(theirs, outcome, (list, dict, set, np.ndarray))
            if found and not found.is_sure:
                self._answer["obstacle"] = found.detail
            elif found:
                self._answer["difference"] = f"{found.place}: {found.detail}"[:200]
        except Exception as error:
            text = f"equality_check raised {describe_error(error)}"
            self._answer |= {"difference": text, "check_failed": callable(check)}


def _arguments_of(target: str, settings: dict[str, Any]) -> Mapping[str, Any]:
    subject = benchmark_file.load(target, settings, is_importable=True)
    if hasattr(subject, "perfplot_args"):  # a Study, perhaps of another version of perfkit
        own = {name: getattr(subject, name) for name in ("kernels", "setup", "n_range", "y_range")}
        subject = {**own, **subject._options}
    if not isinstance(subject, Mapping) or "kernels" not in subject:
        raise TypeError(
            f"{target} must be a dict of sweep's arguments with the key 'kernels', a Study, or a "
            f"function that returns one; got {type(subject).__name__}"
        )
    if subject.get("y_range") is not None:
        raise ValueError(f"{target} is a map: give diff one slice of it, with n_range alone")
    if subject.get("cases") is not None:
        raise ValueError(f"{target} has cases: give diff one of them as its setup")
    if unknown := subject.keys() - plain_signature(sweep).parameters - {"y_range"}:
        raise ValueError(f"{target} has the key {min(unknown)!r}, which sweep does not take")
    return subject


def _job_of(arguments: Mapping[str, Any]) -> Job:
    n_range = arguments.get("n_range")
    return checked_job(
        arguments["kernels"],
        make_grid(1 if n_range is None else n_range, False, arguments.get("multiple_of")),
        arguments.get("setup"),
        arguments.get("labels"),
        sized=n_range is not None,
        **{name: arguments[name] for name in _USED if name in arguments},
    )
