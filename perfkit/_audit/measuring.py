"""The timings of an audit, and what keeps them from deciding by themselves."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from perfkit._machine.grid import Grid
from perfkit._measure import MismatchError, sweep, sweep2d
from perfkit._measure.job import Function, Kernels
from perfkit._results.calls import Calls
from perfkit._results.cases import Cases
from perfkit._results.choosing.parts import Part, parts_of
from perfkit._results.warning import unfit
from perfkit._results.wording.sharing import shared_warnings

_SECONDS = 20


class Plan(NamedTuple):
    """What the two kinds of audit share."""

    setups: Mapping[str, Function | None]  # by case, which is "" if there are none
    ranges: Sequence[Any]
    grid: Grid
    options: Mapping[str, Any]
    results: Any
    weights: Calls | None
    tolerance: float
    limit: float | None


def measured(kernels: Kernels, ranges: Sequence[Any], setup: Function | None, options: Any) -> Any:
    """Answers that differ are a finding, so the timing goes on without comparing them."""
    run: Any = sweep2d if ranges[1:] else sweep
    try:
        return run(kernels, *ranges, setup, **options)
    except MismatchError as error:
        differences = [each for each in error.result.warnings if each.kind == "mismatch"]
    found = run(kernels, *ranges, setup, **{**options, "equality_check": None})
    return replace(found, warnings=(*differences, *found.warnings))


def gathered(
    plan: Plan, cases: list[str], measure: Callable[[str, float], Any], labels: Sequence[str]
) -> tuple[tuple[Any, ...], list[Part], str]:
    """Each machine's timings, their parts as time alone sees them, and what else must decide."""
    given = plan.results
    if given is None:
        own, budget = {}, plan.options["budget"] or _SECONDS * min(len(cases), 2)
        for case in cases:
            own[case] = measure(case, budget / len(cases))
            if own[case].interrupted:
                break
        given = own.get("") or Cases(own)
    is_one = isinstance(given, Cases) or not isinstance(given, Iterable)
    given = [given] if is_one else given if isinstance(given, Mapping) else list(given)
    parts, obstacles = [], []
    for part in parts_of(given, takes_maps=True):
        found, where = part.found, f" for '{part.case}'" * bool(part.case)
        if (
            part.case not in cases
            or {*found.labels} != {*labels}
            or hasattr(found, "slices") != bool(plan.ranges[1:])
        ):
            raise ValueError(
                f"{part.name!r} in results= must have this audit's kernels, axes and cases"
            )
        rows = found.slices if plan.ranges[1:] else [found]
        if all((np.isfinite(row.timings_s).sum(axis=0) < 2).all() for row in rows):
            if found.interrupted and plan.results is None:
                raise KeyboardInterrupt
            raise ValueError(
                " ".join([f"two sides were timed at no size{where}.", *found.warnings])
            )
        for each in (w for w in shared_warnings(found, found.machine) if w.kind == "mismatch"):
            cure = "If that is acceptable, pass your own equality_check=."
            obstacles.append(
                f"The answers differ{where}, so speed alone cannot decide. {each} {cure}"
            )
        for label, cause in unfit(found.warnings, labels).items():
            obstacles.append(f"Cannot tell{where}: '{label}' is left out, since {cause}.")
        if found.interrupted:
            obstacles.append("Cannot tell, since only a part was measured; audit again to the end.")
        timed = replace(
            found, warnings=[each for each in found.warnings if each.kind != "mismatch"]
        )
        parts.append(part._replace(found=timed))
    results = tuple(given.values() if isinstance(given, Mapping) else given)
    return results, parts, min(obstacles, key=lambda text: text.startswith("Cannot"), default="")
