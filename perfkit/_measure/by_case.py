"""A sweep for each kind of input, one after another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

from perfkit._measure.checks.outcomes import MismatchError
from perfkit._measure.events import Listener, Reporter
from perfkit._measure.job import Job, Setup, setups_for
from perfkit._measure.resuming import link
from perfkit._measure.scheduling.engine import Engine
from perfkit._measure.scheduling.series import run_parts
from perfkit._results import Result, ResultWarning
from perfkit._results.cases import Cases, checked_names


class _CaseEngine(Engine):
    def final(self, notes: Sequence[ResultWarning], interrupted: bool) -> Result:
        """A case in which nothing could be timed must not cost the others their results."""
        return self.result(notes, interrupted)


def sweep_cases(
    job: Job,
    cases: Mapping[Any, Setup],
    counts: Sequence[int | None],
    listener: Listener | None,
    show_progress: bool,
) -> list[Cases]:
    """One mapping for each thread count."""
    jobs = jobs_by_case(job, cases)
    names, parts = list(jobs), [(each, count) for count, each in product(counts, jobs.values())]
    engines: list[Engine] = []

    def start(job: Job, reporter: Reporter) -> Engine:
        engines.append(_CaseEngine(job, reporter))
        return engines[-1]

    def grouped(results: Sequence[Result]) -> list[Cases]:
        each = (results[first : first + len(names)] for first in range(0, len(results), len(names)))
        return [Cases(dict(zip(names, own, strict=False)), job.title) for own in each]

    try:
        results = run_parts(start, parts, listener, show_progress)
    except MismatchError as error:
        error.args = (f"In the case '{names[(len(engines) - 1) % len(names)]}', {error}",)
        error.result = grouped([engine.partial() for engine in engines])[-1]
        raise
    if all(engine.error for engine in engines):
        Engine.final(engines[0], (), results[-1].interrupted)  # raises its error
    for result, part in zip(results, parts, strict=False):
        link(result, *part)
    return grouped(results)


def jobs_by_case(job: Job, cases: Mapping[Any, Setup]) -> dict[str, Job]:
    if not isinstance(cases, Mapping):
        raise TypeError(f"cases must be a dict from name to setup, got {type(cases).__name__}")
    if any(job.subject.setups):
        raise ValueError("cases= gives a setup for each case, so leave setup= out")
    jobs = {}
    for name, setup in zip(checked_names(cases), cases.values(), strict=True):
        try:
            subject = replace(job.subject, setups=setups_for(setup, len(job.subject.kernels)))
        except (TypeError, ValueError) as error:
            raise type(error)(f"in the case {name!r}, {error}") from None
        title = f"{job.title}, {name}" if job.title else name
        jobs[name] = replace(job, subject=subject, title=title)
    return jobs
